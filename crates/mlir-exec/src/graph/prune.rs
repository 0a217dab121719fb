//! Drops the work whose result is never used.

use super::program::{Memory, Program};
use crate::model::{Access, BufferId, Index, Kind, Nest, Output, Size};

/// Keeps the outputs that are `wanted`, and the accumulators that those depend on.
fn keep_outputs(nest: &mut Nest, wanted: impl Fn(&Output) -> bool) {
    let (mut kept, mut rest): (Vec<_>, Vec<_>) = nest.outputs.iter().cloned().partition(wanted);
    while !rest.is_empty() {
        let (uses, count) = (
            nest.graph.uses(
                kept.iter()
                    .map(|output| output.value)
                    .chain(nest.graph.statements(&nest.body)),
            ),
            kept.len(),
        );
        kept.extend(rest.extract_if(.., |output| {
            count > 0 && output.accumulator.is_some_and(|sum| uses[sum.current] > 0)
        }));
        if kept.len() == count {
            nest.outputs = kept;
            return;
        }
    }
}

/// The first and the last value of `index`, if they are known.
fn range(index: &Index, nest: &Nest) -> Option<[i64; 2]> {
    index
        .terms
        .iter()
        .try_fold([index.constant; 2], |[low, high], &(level, coefficient)| {
            let reach = (nest.extents[level].known()? - 1).checked_mul(coefficient)?;
            Some([
                low.checked_add(reach.min(0))?,
                high.checked_add(reach.max(0))?,
            ])
        })
}

impl Program {
    pub fn drop_unused_steps(&mut self) {
        let is_result = |(memory, _): &(Memory, _)| matches!(memory, Memory::Result(_));
        let mut is_used: Vec<_> = self.memories.iter().map(is_result).collect();
        for step in self.steps.iter_mut().rev() {
            let buffers = &self.operands.buffers;
            keep_outputs(&mut step.nest, |output| {
                is_used[buffers[output.access.buffer].origin]
            });
            if !step.nest.outputs.is_empty() {
                (step.nest.buffers_read().into_iter())
                    .for_each(|array| is_used[buffers[array].origin] = true);
            }
        }
        self.remove_idle_steps();
    }

    /// Computes only the box of each temporary that is read, such as the last row of a decoder.
    pub fn drop_unused_rows(&mut self) {
        let (readers, is_lone) = (self.readers(), self.lone_temporaries());
        for at in (0..self.steps.len()).rev() {
            let array = self.steps[at].written();
            if !is_lone[array] || self.steps[at].nest.outputs.len() > 1 {
                continue;
            }
            for dim in (0..self.buffer(array).shape.len()).rev() {
                if let Some(used) = self.used_range(array, dim, &readers[array]) {
                    self.narrow(at, dim, used, &readers[array]);
                }
            }
        }
    }

    /// The first and the last index of `dim` that is read, if that leaves some out.
    fn used_range(&self, array: BufferId, dim: usize, readers: &[usize]) -> Option<[i64; 2]> {
        let mut used = [i64::MAX, i64::MIN];
        for nest in readers.iter().map(|&reader| &self.steps[reader].nest) {
            for id in nest.live() {
                match &nest.graph[id].kind {
                    Kind::Load(buffer, _) if *buffer == array => return None,
                    Kind::Read(access) if access.buffer == array => {
                        let [low, high] = range(&access.indices[dim], nest)?;
                        used = [used[0].min(low), used[1].max(high)];
                    }
                    _ => {}
                }
            }
        }
        // A window that skips the last row saves little, and would leave an awkward size.
        let size = self.buffer(array).shape[dim].known()?;
        (0 <= used[0]
            && used[0] <= used[1]
            && used[1] < size
            && (used[1] - used[0] + 1) * 4 <= size * 3)
            .then_some(used)
    }

    fn narrow(&mut self, writer: usize, dim: usize, [first, last]: [i64; 2], readers: &[usize]) {
        let (nest, size) = (&mut self.steps[writer].nest, Size::Known(last - first + 1));
        let (array, level) = (
            nest.outputs[0].access.buffer,
            nest.outputs[0].access.indices[dim].terms[0].0,
        );
        let (mut loops, mut extents) = (
            Vec::from_iter(nest.loops().map(Index::of)),
            nest.extents.clone(),
        );
        (loops[level].constant, extents[level]) = (first, size.clone());
        *nest = nest.moved(&loops, extents);
        let shape = &mut self.operands.buffers[array].shape;
        shape[dim] = size;
        if first == last {
            nest.remove_loop(level);
            shape.remove(dim);
        }
        self.set_strides(array, None);
        for &at in readers.iter().chain([&writer]) {
            self.steps[at]
                .nest
                .edit_accesses(|access: &mut Access| match () {
                    () if access.buffer != array => {}
                    () if first == last => drop(access.indices.remove(dim)),
                    () => access.indices[dim].constant -= first,
                });
        }
    }
}
