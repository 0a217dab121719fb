//! Short rows, such as points in space: a vector takes elements of several.

use super::{Formula, Planner, Vectors};
use crate::model::{Access, Kind, Nest, NodeId, Ty};

/// A row of this many vectors repays its own loop and tail.
pub(crate) const MOST_VECTORS: i64 = 8;
/// Each number of columns up to this has shuffles of its own.
pub(crate) const MOST_COLUMNS: u32 = 4;
/// Fewer rows do not repay making the tables of a flat loop.
const FEWEST_ROWS: i64 = 12;

/// A nest's two innermost loops, where the rows of `columns` are too short to fill vectors.
#[derive(Clone, Debug)]
pub(crate) struct ShortRows {
    pub rows: usize,
    pub columns: usize,
    pub lanes: u32,
    /// Whether the nest is elementwise and transposes nothing, so that its rows run as one.
    pub flat: bool,
    /// Roughly the cycles of one row.
    pub cycles: Formula,
}

impl Planner<'_> {
    /// Each way in which the nest may have short rows, with the test for it.
    pub(super) fn short_rows(&self, nest: &Nest, plan: &Vectors) -> Vec<(Formula, ShortRows)> {
        let pairs = match (&plan.parallel[..], &plan.reduced[..]) {
            (&[.., rows], &[columns]) if plan.combiners.is_some() => vec![[rows, columns]],
            (&[.., a, b], []) => vec![[a, b], [b, a]],
            _ => Vec::new(),
        };
        (pairs.into_iter())
            .filter_map(|loops| self.short_rows_along(nest, plan, loops))
            .collect()
    }

    fn short_rows_along(
        &self,
        nest: &Nest,
        plan: &Vectors,
        [rows, columns]: [usize; 2],
    ) -> Option<(Formula, ShortRows)> {
        let operands = &self.kernel.operands;
        let is_unit = |access: &Access, level| access.likely_stride(level, operands) == 1;
        let is_packed =
            |access: &Access| access.runs_on(rows, columns, operands) && is_unit(access, columns);
        let fits = |access: &Access| {
            let by_rows = is_unit(access, rows) && !(access.uses(columns) && nest.is_reduction());
            is_packed(access) || by_rows || !access.uses(rows)
        };
        let counts = |id| matches!(nest.graph[id].kind, Kind::Position(_));
        let possible = nest.is_straight()
            && nest.accesses().all(fits)
            && nest.accesses().any(is_packed)
            && !nest.live().into_iter().any(counts);
        let transposes = (nest.accesses())
            .any(|access| access.uses(rows) && access.uses(columns) && !is_packed(access));
        let (flat, length) = (
            !(transposes || nest.is_reduction()),
            self.extent(nest, columns),
        );
        let (lanes, guard) = if flat {
            let lanes = plan.width.tail.min(self.target.lanes(Ty::I32));
            (lanes, self.runs_flat(nest, [rows, columns], lanes))
        } else {
            (plan.width.tail, length.is_up_to(i64::from(MOST_COLUMNS)))
        };
        let short = ShortRows {
            rows,
            columns,
            lanes,
            flat,
            cycles: (self.cycles_per_vector(nest, plan) * length).div_ceil(i64::from(lanes)),
        };
        possible.then_some((guard, short))
    }

    /// Whether the rows are better run as one.
    fn runs_flat(&self, nest: &Nest, [rows, columns]: [usize; 2], lanes: u32) -> Formula {
        let is_slow = |id: NodeId| matches!(nest.graph[id].kind, Kind::Apply(operation, _) if operation.opcode.is_costly() || operation.opcode.divides());
        let is_for_row = |id| {
            let mut reads = nest.reads_among(nest.graph.needed([id]));
            reads.all(|read| !read.1.uses(columns))
        };
        // What a row computes once would be computed for each vector.
        let repeats = (nest.live().into_iter()).any(|id| is_slow(id) && is_for_row(id));
        let vectors = if repeats { 2 } else { MOST_VECTORS };
        let spreads_rows = (nest.reads()).any(|read| read.1.uses(rows) && !read.1.uses(columns));
        !self.extent(nest, rows).lt(FEWEST_ROWS)
            & self
                .extent(nest, columns)
                .is_up_to(vectors * i64::from(lanes) - 1)
            & (self.target.permutes_lanes || !spreads_rows)
    }
}
