//! Fuses a series of nests, so that data passes through memory as few times as possible.

mod chain;
mod merge;

use super::{Access, BufferId, Contraction, Nest, Operands};

/// Nests that become one function.
pub(crate) struct Group {
    pub nests: Vec<Nest>,
    /// For each nest, the positions in the series of the operations that it stands for.
    pub members: Vec<Vec<usize>>,
    /// How many outer loops several nests have in common.
    pub shared_loops: usize,
    /// Temporaries that need only one block of rows, each with the dimension that counts rows.
    pub block_local: Vec<(BufferId, usize)>,
}

struct Step {
    nest: Nest,
    members: Vec<usize>,
}

struct Series<'a> {
    steps: Vec<Step>,
    operands: &'a Operands,
    /// Buffers that nothing outside the series uses.
    temporaries: &'a [BufferId],
    strict: bool,
}

/// The groups that do the work of `nests`, in order. A nest that is in none had no effect left.
pub(crate) fn fuse(
    nests: Vec<Nest>,
    operands: &Operands,
    temporaries: &[BufferId],
    strict: bool,
) -> Vec<Group> {
    let steps = nests
        .into_iter()
        .enumerate()
        .map(|(member, nest)| Step {
            nest,
            members: vec![member],
        })
        .collect();
    let mut series = Series {
        steps,
        operands,
        temporaries,
        strict,
    };
    if series.steps.iter().any(|step| !step.nest.doubts.is_empty()) {
        return series.into_groups();
    }
    series.inline_producers();
    series.drop_dead_outputs();
    series.pair_up(Series::with_first_values);
    series.pair_up(Series::merged);
    series.drop_dead_outputs();
    series.pair_up(Series::with_epilogue);
    series.into_groups()
}

fn touched(nest: &Nest) -> Vec<BufferId> {
    [nest.buffers_read(), nest.buffers_written()].concat()
}

/// Whether an output is written in every element, once.
fn covers(access: &Access) -> bool {
    let once = |dim: usize| match access.indices[dim].as_loop() {
        Some(level) => access.dim_of(level) == Some(dim),
        None => !access.indices[dim].partial,
    };
    (0..access.indices.len()).all(once)
}

impl Series<'_> {
    fn overlap(&self, some: &[BufferId], others: &[BufferId]) -> bool {
        some.iter()
            .any(|&a| others.iter().any(|&b| self.operands.may_overlap(a, b)))
    }

    /// Whether the order of two nests matters.
    fn conflict(&self, a: &Nest, b: &Nest) -> bool {
        self.overlap(&a.buffers_written(), &touched(b))
            || self.overlap(&a.buffers_read(), &b.buffers_written())
    }

    fn is_contraction(&self, nest: &Nest) -> bool {
        !self.strict && Contraction::recognize(nest, self.operands).is_some()
    }

    /// Removes the elementwise outputs that nothing reads, and the nests left without effect.
    fn drop_dead_outputs(&mut self) {
        for at in (0..self.steps.len()).rev() {
            let (this, later) = self.steps[at..].split_first().expect("the step exists");
            let is_dead = |buffer: BufferId| match later
                .iter()
                .find(|next| self.overlap(&[buffer], &touched(&next.nest)))
            {
                None => self.temporaries.contains(&buffer),
                Some(next) => {
                    !self.overlap(&[buffer], &next.nest.buffers_read())
                        && next
                            .nest
                            .writes()
                            .any(|access| access.buffer == buffer && covers(access))
                }
            };
            let mut outputs = this.nest.outputs.clone();
            outputs.retain(|output| output.accumulator.is_some() || !is_dead(output.access.buffer));
            self.steps[at].nest.outputs = outputs;
            if self.steps[at].nest.buffers_written().is_empty() && !self.steps[at].nest.has_checks()
            {
                self.steps.remove(at);
            }
        }
    }

    /// Joins each step with earlier ones that it depends on, where `join` can.
    fn pair_up(&mut self, join: fn(&Self, &Nest, &Nest) -> Option<Nest>) {
        let mut at = 1;
        while at < self.steps.len() {
            let joined = (0..at).rev().find_map(|earlier| {
                let (first, second) = (&self.steps[earlier].nest, &self.steps[at].nest);
                let (nest, between) = (join(self, first, second)?, &self.steps[earlier + 1..at]);
                let movable = between.iter().all(|step| !self.conflict(first, &step.nest));
                movable.then_some((earlier, nest))
            });
            if let Some((earlier, nest)) = joined {
                let members = [&self.steps[earlier].members[..], &self.steps[at].members].concat();
                self.steps[at] = Step { nest, members };
                self.steps.remove(earlier);
                at = (at - 1).max(1);
            } else {
                at += 1;
            }
        }
    }
}
