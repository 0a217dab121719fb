//! Variants of [`Vectors`] that suit only some sizes or strides.

use super::{Formula, Planner, Vectors, Width};
use crate::model::{Kind, Nest, NodeId, Output};

/// The rows that a reduction runs side by side.
pub(crate) const ROWS_ABREAST: i64 = 4;
/// A row of more vectors hides the cost of its own loop and tail.
const MOST_VECTORS_ABREAST: i64 = 32;
/// A body of more nodes takes longer than its accesses and its loops do.
const MOST_LIGHT_NODES: usize = 12;

impl Planner<'_> {
    /// `plan` for rows of one vector, with the test for them, if the nest gains by that.
    pub(super) fn one_vector(&self, nest: &Nest, plan: &Vectors) -> Option<(Formula, Vectors)> {
        let gains = nest.extents.len() > 1
            && nest.is_straight()
            && plan.search.is_none()
            && (plan.staged.is_none() || plan.reduced.is_empty());
        let length = self.extent(nest, plan.vector.filter(|_| gains)?);
        let short = Vectors {
            is_one_vector: true,
            ..plan.clone()
        };
        Some((length.is_up_to(i64::from(plan.width.tail)), short))
    }

    /// Scalar loops, with the test for them, if filling and emptying vectors may cost more than it saves.
    pub(super) fn scattered(&self, nest: &Nest, plan: &Vectors) -> Option<(Formula, Vectors)> {
        let vector = plan.vector.filter(|_| !nest.is_reduction())?;
        let stride = self.kernel.stride(nest.writes().next()?, vector);
        // One scalar instruction does not compute the narrow floats.
        let is_native = |id: NodeId| nest.graph[id].ty == nest.graph[id].ty.computed_as();
        let few_operations = nest.live().len() <= 2 * nest.accesses().count();
        (stride.known().is_none()
            && is_light(nest)
            && few_operations
            && nest.live().into_iter().all(is_native))
        .then(|| (!stride.equals(1) & !stride.equals(-1), self.scalar(nest, 0)))
    }

    /// `plan` for rows side by side in `lanes`, with the test for them, if the nest gains by that.
    pub(super) fn abreast(
        &self,
        nest: &Nest,
        plan: &Vectors,
        lanes: u32,
    ) -> Option<(Formula, Vectors)> {
        let (&[.., rows], &[columns]) = (&plan.parallel[..], &plan.reduced[..]) else {
            return None;
        };
        let lanes = lanes << u32::from(plan.pairs.is_some() && lanes == plan.width.tail);
        let parts = |output: &Output| nest.graph[output.value].ty.parts();
        let gains = plan.reduces_lanes()
            && plan.combiners.is_some()
            && plan.staged.is_none()
            && is_light(nest)
            && nest.accumulators().count() == nest.outputs.len()
            && nest.outputs.iter().map(parts).sum::<u32>() <= 2
            && i64::from(lanes) >= ROWS_ABREAST;
        let (length, width) = (self.extent(nest, columns), i64::from(lanes));
        let guard = !self.extent(nest, rows).lt(ROWS_ABREAST)
            & !length.lt(width)
            & (!length.gt(MOST_VECTORS_ABREAST * width) | rows_share_a_read(nest, plan));
        let abreast = Vectors {
            is_abreast: true,
            width: Width::masked(lanes, lanes),
            ..plan.clone()
        };
        gains.then_some((guard, abreast))
    }
}

/// Whether every row of a reduction reads one same row, as in a matrix times a vector.
pub(super) fn rows_share_a_read(nest: &Nest, plan: &Vectors) -> bool {
    let loops = plan.parallel.last().zip(plan.vector);
    loops.is_some_and(|(&rows, columns)| {
        (nest.reads()).any(|read| read.1.uses(columns) && !read.1.uses(rows))
    })
}

fn is_light(nest: &Nest) -> bool {
    let takes_long = |&id: &NodeId| match nest.graph[id].kind {
        Kind::Apply(operation, _) => operation.opcode.is_slow(),
        _ => false,
    };
    let live = nest.live();
    nest.is_straight() && live.len() <= MOST_LIGHT_NODES && !live.iter().any(takes_long)
}
