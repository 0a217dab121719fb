//! Finds nests that can take turns on one block of rows, such as the steps of a softmax.

use super::{Group, Series, Step, touched};
use crate::model::{Access, Index, Nest};

/// With fewer rows than this, sharing out each nest by itself keeps more threads busy.
const FEWEST_ROWS: i64 = 8;

/// The first `depth` dimensions of an access that are longer than one, if a loop runs over each.
fn leading(access: &Access, depth: usize) -> Option<Vec<usize>> {
    let long = access
        .indices
        .iter()
        .filter(|index| **index != Index::default())
        .take(depth);
    let loops: Option<Vec<_>> = long
        .map(|index| {
            index
                .as_loop()
                .filter(|&level| access.dim_of(level).is_some())
        })
        .collect();
    loops.filter(|loops| loops.len() == depth)
}

/// The loops of `nest` that would count the rows.
fn row_loops(nest: &Nest, depth: usize) -> Option<Vec<usize>> {
    leading(nest.writes().next()?, depth)
        .filter(|loops| loops.iter().all(|&level| !nest.reduces(level)))
}

impl Series<'_> {
    pub(super) fn into_groups(self) -> Vec<Group> {
        let mut groups = Vec::new();
        let mut start = 0;
        while start < self.steps.len() {
            let (mut end, mut depth) = (start + 1, 0);
            while let Some(deepest) = self
                .steps
                .get(start..=end)
                .and_then(|steps| self.deepest(steps))
            {
                (end, depth) = (end + 1, deepest);
            }
            groups.push(self.group(start..end, depth));
            start = end;
        }
        groups
    }

    fn deepest(&self, steps: &[Step]) -> Option<usize> {
        let suits = |step: &Step| step.nest.is_straight() && !self.is_contraction(&step.nest);
        let depths = 1..=steps[0].nest.extents.len();
        steps.iter().all(suits).then(|| {
            depths
                .rev()
                .find(|&depth| self.chains(steps, depth).is_some())
        })?
    }

    /// Checks that each row of every nest needs only the same row of the others.
    fn chains(&self, steps: &[Step], depth: usize) -> Option<()> {
        let all_written: Vec<_> = steps
            .iter()
            .flat_map(|step| step.nest.buffers_written())
            .collect();
        let mut by_row: Vec<(usize, Vec<_>)> = Vec::new();
        for (number, Step { nest, .. }) in steps.iter().enumerate() {
            let rows = row_loops(nest, depth)?;
            let mut connected = number == 0;
            let earlier = by_row.len();
            for access in nest.accesses() {
                let in_rows = leading(access, depth).as_ref() == Some(&rows);
                let others = all_written
                    .iter()
                    .filter(|&&buffer| self.operands.may_overlap(buffer, access.buffer));
                let apart = others
                    .into_iter()
                    .all(|&buffer| in_rows && buffer == access.buffer);
                // Rows that lie side by side in memory are better done together, in the lanes.
                let has_columns = nest
                    .loops()
                    .any(|level| !rows.contains(&level) && access.uses(level));
                let interleaved =
                    has_columns && access.likely_stride(rows[depth - 1], self.operands) == 1;
                (apart && !interleaved).then_some(())?;
                if in_rows {
                    // A buffer in common is what proves that the rows are as many.
                    // A nest has no loop over a dimension that it knows to be of size one, which
                    // another may not know.
                    let dims: Vec<_> = rows.iter().map(|&level| access.dim_of(level)).collect();
                    let mut before = by_row[..earlier]
                        .iter()
                        .filter(|(buffer, _)| *buffer == access.buffer)
                        .peekable();
                    connected |= before.peek().is_some();
                    before.all(|(_, known)| *known == dims).then_some(())?;
                    by_row.push((access.buffer, dims));
                }
            }
            let count: Option<i64> = rows
                .iter()
                .map(|&level| nest.extents[level].known())
                .product();
            (connected && count.is_none_or(|count| count >= FEWEST_ROWS)).then_some(())?;
        }
        Some(())
    }

    fn group(&self, range: std::ops::Range<usize>, depth: usize) -> Group {
        let steps = &self.steps[range.clone()];
        let arrange = |step: &Step| {
            let mut nest = step.nest.clone();
            if !nest.doubts.is_empty() {
                return nest;
            }
            let mut order = row_loops(&nest, depth).unwrap_or_default();
            order.extend(
                nest.loops()
                    .filter(|level| !order.contains(level))
                    .collect::<Vec<_>>(),
            );
            let new: Vec<_> = nest
                .loops()
                .map(|level| order.iter().position(|&old| old == level))
                .collect();
            nest.renumber(
                &new,
                order.iter().map(|&old| nest.extents[old].clone()).collect(),
            );
            nest.collapse(depth, self.operands);
            nest
        };
        let nests: Vec<_> = steps.iter().map(arrange).collect();

        let outside = self.steps[..range.start]
            .iter()
            .chain(&self.steps[range.end..]);
        let used_outside: Vec<_> = outside.flat_map(|step| touched(&step.nest)).collect();
        let mut block_local = Vec::new();
        for access in nests.iter().flat_map(Nest::writes).filter(|_| depth > 0) {
            let buffer = access.buffer;
            if self.temporaries.contains(&buffer)
                && self.operands.buffers[buffer].dense
                && !used_outside.contains(&buffer)
            {
                block_local.extend(access.dim_of(depth - 1).map(|dim| (buffer, dim)));
            }
        }
        block_local.sort_unstable();
        block_local.dedup();
        Group {
            nests,
            members: steps.iter().map(|step| step.members.clone()).collect(),
            shared_loops: depth,
            block_local,
        }
    }
}
