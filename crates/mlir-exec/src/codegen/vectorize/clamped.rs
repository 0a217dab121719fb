//! Indices that are clamped or wrapped, as at the edges of a stencil.
//!
//! Such an index grows by at most one from each lane to the next. So if the last lane's is as far
//! from the first's as it can be, they are all consecutive, and a plain load replaces a gather.

use super::{Datum, Frame};
use crate::codegen::emit::Value;
use crate::model::{BufferId, Kind, NodeId, Opcode, Ty};

/// Longer computations are not followed.
const MOST_STEPS: usize = 8;

/// An operation, and its operand that is the same in every lane.
type Step<'e> = (Opcode, Value<'e>);

impl<'e> Frame<'e> {
    /// Whether `id` is such an index. It is then computed only where every lane's is needed.
    pub(super) fn is_clamped(&self, id: NodeId) -> bool {
        self.clamping(id).is_some()
    }

    /// The first lane of the counter that `id` comes from, and the steps that follow, last first.
    fn clamping(&self, mut id: NodeId) -> Option<(Value<'e>, Vec<Step<'e>>)> {
        let graph = &self.nest.graph;
        let uniform = |id: NodeId| match graph[id].kind {
            Kind::Int(_) | Kind::Scalar(_) | Kind::Size(_) => Some(self.clone().get(id).real()),
            _ => self.values[id]
                .filter(|value| value.is_uniform())
                .map(Datum::real),
        };
        let mut steps: Vec<Step<'e>> = Vec::new();
        while steps.len() <= MOST_STEPS && graph[id].ty == Ty::I64 {
            let known = match graph[id].kind {
                Kind::Position(level) => Some(self.position(level)),
                _ => self.values[id],
            };
            if let Some(Datum::Linear { base, step }) = known {
                let limits = |step: &Step<'e>| !matches!(step.0, Opcode::AddI | Opcode::SubI);
                let clamps = step.known() == Some(1) && steps.iter().any(limits);
                return clamps.then_some((base, steps));
            }
            // The remainder of a value that has dropped may jump up.
            let wraps = steps
                .last()
                .is_some_and(|step| matches!(step.0, Opcode::RemSI | Opcode::RemUI));
            let (Kind::Apply(operation, operands), false) = (&graph[id].kind, wraps) else {
                return None;
            };
            let commutes = match operation.opcode {
                Opcode::AddI | Opcode::MinSI | Opcode::MaxSI => true,
                Opcode::SubI => false,
                Opcode::RemSI | Opcode::RemUI if self.lanes.mask.is_none() => false,
                _ => return None,
            };
            let other;
            (id, other) = match uniform(operands[1]) {
                Some(other) => (operands[0], other),
                None => (operands[1], uniform(operands[0]).filter(|_| commutes)?),
            };
            steps.push((operation.opcode, other));
        }
        None
    }

    pub(super) fn run_load(&mut self, buffer: BufferId, indices: &[NodeId]) -> Datum<'e> {
        if let Some(loaded) = self.load_repeated(buffer, indices) {
            return loaded;
        }
        let load = |frame: &mut Self| {
            let offset = frame.indexed(buffer, indices);
            frame.load_at(buffer, offset)
        };
        let clamped = indices
            .last()
            .and_then(|&id| Some((id, self.clamping(id)?)));
        let Some((id, (counter, steps))) = clamped else {
            return load(self);
        };
        let (count, last_lane) = (self.lanes.count, i64::from(self.lanes.count) - 1);
        let [first, last] = [counter, counter + last_lane].map(|start| {
            (steps.iter().rev()).fold(start, |index, &(opcode, other)| index.binary(opcode, other))
        });
        let (mut inside, mut edge) = (self.clone(), self.clone());
        inside.bind(id, Datum::counting_from(first));
        let parts = self.codegen.emitter.choose(
            (last - first).eq(last_lane) & first.lt(last),
            || Datum::flatten(&[load(&mut inside)], count),
            || Datum::flatten(&[load(&mut edge)], count),
        );
        Datum::unflatten(&[self.element(buffer)], &parts)[0]
    }
}
