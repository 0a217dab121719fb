//! Cuts the steps into kernels.

use super::program::{Memory, Program, Step};
use crate::model::{Contraction, Group, Role, ScalarId, fuse};
use crate::report::Origin;

/// Fusion compares each pair of a series, so a longer one is cut.
const LONGEST_SERIES: usize = 32;

/// One call of a kernel.
pub(super) struct Launch {
    pub group: Group,
    /// For each nest, the ops that it stands for.
    pub origins: Vec<Vec<Origin>>,
    pub condition: Option<ScalarId>,
    /// Whether it runs when the program is loaded.
    pub is_folded: bool,
}

impl Program {
    fn stands_alone(&self, step: &Step, strict: bool) -> bool {
        let is_packed = |&array: &usize| self.buffer(array).role == Role::Panels;
        step.condition.is_some()
            || step.shared_loops > 0
            || step.nest.outputs.is_empty()
            || step.nest.buffers_read().iter().any(is_packed)
            || (!strict && Contraction::recognize(&step.nest, &self.operands).is_some())
    }

    pub fn take_launches(&mut self, strict: bool) -> Vec<Launch> {
        let is_folded = |step: &Step| *self.memory(step.written()) == Memory::Folded;
        let (folded, others): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|step| is_folded(step));
        let (mut touches, is_lone) = (vec![0; self.places.len()], self.lone_temporaries());
        let touched =
            |step: &&Step| [step.nest.buffers_read(), step.nest.buffers_written()].concat();
        others
            .iter()
            .flat_map(touched)
            .for_each(|array| touches[array] += 1);

        let (mut launches, mut absorbed) = (Vec::new(), Vec::new());
        let joins = |a: &&Step, b: &&Step| {
            b.follows || !(self.stands_alone(a, strict) || self.stands_alone(b, strict))
        };
        for series in folded.chunks(1).chain(
            others
                .chunk_by(joins)
                .flat_map(|all| all.chunks(LONGEST_SERIES)),
        ) {
            let nests: Vec<_> = series.iter().map(|step| step.nest.clone()).collect();
            let inside: Vec<_> = series.iter().flat_map(touched).collect();
            let is_private = |array: &usize| {
                is_lone[*array]
                    && inside.iter().filter(|other| *other == array).count() == touches[*array]
            };
            let temporaries: Vec<_> = inside.iter().copied().filter(is_private).collect();
            let groups = match self.stands_alone(series[0], strict) {
                true => vec![Group {
                    nests,
                    members: (0..series.len()).map(|step| vec![step]).collect(),
                    shared_loops: series[0].shared_loops,
                    block_local: Vec::new(),
                }],
                false => fuse(nests, &self.operands, &temporaries, strict),
            };
            let mut origins: Vec<_> = series.iter().map(|step| step.origins.clone()).collect();
            for group in groups {
                let take = |members: &Vec<usize>| {
                    members
                        .iter()
                        .flat_map(|&member| std::mem::take(&mut origins[member]))
                        .collect()
                };
                let origins = group.members.iter().map(take).collect();
                launches.push(Launch {
                    group,
                    origins,
                    condition: series[0].condition,
                    is_folded: is_folded(series[0]),
                });
            }
            absorbed.extend(origins.into_iter().flatten());
        }
        self.absorbed.extend(absorbed);
        launches
    }
}
