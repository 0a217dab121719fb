//! Runs products and their neighbours on one band of their data after another, within one task.

use super::tiled::Packing;
use super::{Choice, Formula, Planner, Schedule, Tiled, Vectors};
use crate::model::{BufferId, Contraction, Nest, Role};

/// A band is one position of each of the kernel's shared loops.
#[derive(Clone, Debug)]
pub(crate) struct Bands {
    pub stages: Vec<Stage>,
    /// The buffers of which a task keeps one band in memory of its own, each with the bytes of that.
    pub local: Vec<(BufferId, Formula)>,
    /// Roughly the cycles of one band.
    pub cycles: Formula,
}

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    Vectors(Vectors),
    Tiled(Tiled),
}

impl Planner<'_> {
    pub(super) fn bands(&self) -> Option<Choice> {
        let (kernel, shared) = (self.kernel, self.kernel.shared_loops);
        let is_local = |&buffer: &BufferId| kernel.operands.buffers[buffer].role == Role::Band;
        let bytes = |buffer: BufferId| {
            let sizes = kernel
                .dimensions(buffer)
                .into_iter()
                .skip(shared)
                .map(|(size, _)| size);
            (
                buffer,
                (Formula::product(sizes) * kernel.element_bytes(buffer)).round_up(64),
            )
        };
        let local: Vec<_> = (0..kernel.operands.buffers.len())
            .filter(is_local)
            .map(bytes)
            .collect();
        if local.is_empty() {
            return None;
        }
        let stage = |nest: &Nest| {
            let iterations = self.total(nest, nest.loops().skip(shared));
            let in_each_call = || {
                let tiled =
                    self.packing_panels(nest, &Contraction::recognize(nest, &kernel.operands)?)?;
                let packing = tiled.packing.map(|packing| Packing {
                    parts: 1.into(),
                    ..packing
                });
                Some(Tiled { packing, ..tiled })
            };
            match self.with_panels(nest).or_else(in_each_call) {
                Some(tiled) => (
                    iterations / (2 * i64::from(tiled.lanes)),
                    Stage::Tiled(tiled),
                ),
                None => {
                    assert!(nest.epilogue.is_none(), "only a product has an epilogue");
                    // This leaves the lanes no shared loop.
                    let plan = self.vectors(nest, shared + 1);
                    (
                        iterations * self.cycles_per_vector(nest, &plan)
                            / i64::from(plan.width.tail),
                        Stage::Vectors(plan),
                    )
                }
            }
        };
        let (cycles, stages): (Vec<_>, _) = kernel.nests.iter().map(stage).unzip();
        let bands = Bands {
            stages,
            local,
            cycles: Formula::sum(cycles) + 1,
        };
        Some(self.choice(true.into(), "", Schedule::Bands(bands)))
    }
}
