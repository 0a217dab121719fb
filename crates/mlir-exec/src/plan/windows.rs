//! Pooling, filters and upsampling over pixels with few channels: a vector holds several pixels of the result.

use super::vectors::slides;
use super::{Formula, Pass, Planner, Vectors};
use crate::model::{Access, Index, Kind, Nest, NodeId, Ty};

/// Each read takes two registers' worth of memory, from which a permutation picks the lanes.
#[derive(Clone, Debug)]
pub(crate) struct Windows {
    /// The loops that are shared out. They end with that over the pixels.
    pub shared: Vec<usize>,
    pub channels: usize,
    pub reduced: Vec<usize>,
    /// Each load, with how many neighbouring pixels share what it loads.
    pub repeated: Vec<(NodeId, i64)>,
    pub lanes: u32,
    /// How many pixels a vector holds.
    pub pixels: Formula,
    /// Whether a vector may be stored whole, if the next one then overwrites its spare lanes.
    pub may_overrun: bool,
    /// Roughly the cycles of one pixel.
    pub cycles: Formula,
}

impl Planner<'_> {
    pub(super) fn windows(
        &self,
        nest: &Nest,
        plan: &Vectors,
    ) -> Option<(Formula, &'static str, Pass)> {
        let (operands, written, live) = (&self.kernel.operands, nest.writes().next()?, nest.live());
        let (words, mut shared) = (self.target.lanes(Ty::I32), plan.parallel.clone());
        let channels = *shared
            .iter()
            .find(|&&level| written.likely_stride(level, operands) == 1)?;
        let pixels = *shared
            .iter()
            .find(|&&level| written.runs_on(level, channels, operands))?;
        let is_packed = |access: &Access| {
            access.runs_on(pixels, channels, operands)
                && self.kernel.stride(access, channels).known() == Some(1)
        };
        let loads = nest.graph.statements(&nest.body);
        let repeated: Vec<_> = loads
            .map(|id| Some((id, repeats(nest, id, [pixels, channels])?)))
            .collect::<Option<_>>()?;
        let lanes = plan.width.tail.min(words);
        let possible = self.target.permutes_lanes
            && lanes >= words / 2
            && nest.writes().all(is_packed)
            && live.iter().all(|&id| !nest.graph[id].ty.is_complex())
            && (nest.is_reduction() || !repeated.is_empty())
            && plan.reduced.iter().all(|&level| slides(nest, level));
        possible.then_some(())?;

        let (length, reach) = (self.extent(nest, channels), 2 * i64::from(lanes) - 1);
        let (mut guard, mut count) = (
            length.is_up_to(i64::from(lanes / 2)),
            Formula::from(i64::from(lanes)) / length.max(1),
        );
        for access in live
            .iter()
            .filter_map(|&id| window_access(nest, id, [pixels, channels]))
        {
            let [down, across] = [pixels, channels].map(|level| self.kernel.stride(&access, level));
            let spare = Formula::from(reach) - (&length - 1) * &across;
            guard = guard & !down.min(&across).lt(0) & !across.gt(reach) & !down.gt(&spare);
            count = count.min(spare / down.max(1) + 1);
        }
        shared.retain(|level| ![pixels, channels].contains(level));
        shared.push(pixels);
        let steps = self.total(nest, plan.reduced.iter().copied());
        // A read with the output's indices may be of the output itself.
        let is_harmless = |&id: &NodeId| match &nest.graph[id].kind {
            Kind::Apply(operation, _) => {
                !operation.opcode.may_trap() || nest.graph.quotient(id).is_some()
            }
            Kind::Read(read) => nest.writes().all(|write| write.indices != read.indices),
            _ => true,
        };
        let windows = Windows {
            may_overrun: live.iter().all(is_harmless),
            shared,
            channels,
            reduced: plan.reduced.clone(),
            repeated,
            lanes,
            cycles: steps * (self.cycles_per_vector(nest, plan) + 2) / count.max(1) + 1,
            pixels: count,
        };
        Some((guard, "it has few channels", Pass::Windows(windows)))
    }
}

/// The divisor, if `id` loads a channel of the pixel whose number is a quotient of that of the loop.
fn repeats(nest: &Nest, id: NodeId, [pixels, channels]: [usize; 2]) -> Option<i64> {
    let graph = &nest.graph;
    let (Kind::Load(..), &[ref outer @ .., pixel, channel]) =
        (&graph[id].kind, graph[id].kind.operands())
    else {
        return None;
    };
    let (counter, divisor) = graph.quotient(pixel)?;
    let varies = |&id: &NodeId| {
        matches!(graph[id].kind, Kind::Read(_) | Kind::Load(..))
            || [pixels, channels]
                .map(Kind::Position)
                .contains(&graph[id].kind)
    };
    (graph[counter].kind == Kind::Position(pixels)
        && graph[channel].kind == Kind::Position(channels)
        && !graph.needed(outer.iter().copied()).iter().any(varies))
    .then_some(divisor)
}

/// An access with the strides that a read or a repeated load has along the pixels and the channels.
pub(crate) fn window_access(nest: &Nest, id: NodeId, loops: [usize; 2]) -> Option<Access> {
    match &nest.graph[id].kind {
        Kind::Read(access) => Some(access.clone()),
        Kind::Load(buffer, at) => {
            let indices = [
                vec![Index::default(); at.len() - 2],
                loops.map(Index::of).into(),
            ]
            .concat();
            Some(Access {
                buffer: *buffer,
                indices,
            })
        }
        _ => None,
    }
}
