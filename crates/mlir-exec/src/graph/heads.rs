//! Runs attention head by head, so that each head's scores stay in one core's cache.
//!
//! It takes any two batches of products with only elementwise steps and reductions between them.

use super::bands::{in_bands, move_to_band};
use super::program::{Program, Step, likely};
use crate::Target;
use crate::model::{Access, BufferId, Contraction, Index, Kind, Nest, Role, Size, Ty};

/// With fewer heads than this, sharing out each step by itself keeps more threads busy.
const FEWEST_HEADS: i64 = 6;
/// Fewer rows in a band do not repay packing the right factors again.
const FEWEST_ROWS: i64 = 64;
const MOST_BANDS: usize = 1 << 10;
const MOST_STEPS: usize = 8;

/// The loops of `access` along these dimensions, if it has one for each and for no other.
fn loops_along(access: &Access, dims: &[usize]) -> Option<Vec<usize>> {
    let along = |&dim: &usize| {
        access.indices[dim]
            .as_loop()
            .filter(|&level| access.dim_of(level) == Some(dim))
    };
    dims.iter().map(along).collect()
}

fn with_epilogue(nest: &Nest) -> impl Iterator<Item = &Nest> {
    std::iter::once(nest).chain(nest.epilogue.as_deref())
}

/// Steps that can take turns on one head.
struct Heads {
    /// For each step, its loops over the heads.
    loops: Vec<Vec<usize>>,
    /// What passes between the steps, each with its dimensions over the heads.
    passed: Vec<(BufferId, Vec<usize>)>,
    /// If a head is too large, the last of those loops is one over its rows, which are cut into bands of this many.
    band_rows: Option<i64>,
}

impl Program {
    pub fn run_by_heads(&mut self, is_constant: &[bool], target: &Target) {
        let (readers, is_lone) = (self.readers(), self.lone_temporaries());
        let mut first = 0;
        while first < self.steps.len() {
            let is_private = |heads: &Heads| {
                let end = first + heads.loops.len();
                (heads.passed.iter()).all(|(array, _)| {
                    is_lone[*array] && readers[*array].iter().all(|&reader| reader < end)
                })
            };
            let step = Some(&self.steps[first]).filter(|step| step.is_unconstrained());
            let opening = step.and_then(|step| self.product(step, is_constant, target));
            let heads = [false, true].into_iter().find_map(|by_rows| {
                self.heads((first, opening.as_ref()?), by_rows, is_constant, target)
            });
            let count = heads
                .filter(is_private)
                .map_or(1, |heads| self.put_heads_first(first, &heads));
            first += count;
        }
    }

    /// The loops of `step`, if it is a product of floats that a register tile suits.
    fn product(&self, step: &Step, is_constant: &[bool], target: &Target) -> Option<Contraction> {
        let (nest, factors) = (&step.nest, step.nest.factors()?);
        let shape = Contraction::recognize(nest, &self.operands)?;
        let left = &nest.graph[shape.left];
        let suits = matches!(left.kind, Kind::Read(_))
            && matches!(left.ty, Ty::F32 | Ty::F64)
            && shape.n.len() == 1
            && 2 * likely(&nest.extents[shape.column_loop()]) >= target.lanes(left.ty).into()
            && !factors
                .iter()
                .any(|factor| self.is_weights(nest, factor, is_constant));
        suits.then_some(shape)
    }

    fn heads(
        &self,
        (first, opening): (usize, &Contraction),
        by_rows: bool,
        is_constant: &[bool],
        target: &Target,
    ) -> Option<Heads> {
        let extents = &self.steps[first].nest.extents;
        let count = (opening.batch.iter().map(|&level| likely(&extents[level])))
            .fold(1, i64::saturating_mul);
        let mut loops = opening.batch.clone();
        loops.extend(by_rows.then(|| opening.row_loop()));
        let mut heads = Heads {
            loops: Vec::new(),
            passed: Vec::new(),
            band_rows: None,
        };
        for (number, step) in self.steps[first..].iter().take(MOST_STEPS).enumerate() {
            let nest = &step.nest;
            step.condition.is_none().then_some(())?;
            if number > 0 {
                let accesses = with_epilogue(nest).flat_map(Nest::accesses);
                let dims =
                    |access: &Access| heads.passed.iter().find(|passed| passed.0 == access.buffer);
                let mut found =
                    accesses.filter_map(|access| Some(loops_along(access, &dims(access)?.1)));
                loops = found.next()??;
                found
                    .all(|other| other.as_ref() == Some(&loops))
                    .then_some(())?;
            }
            let has_more = nest
                .loops()
                .any(|level| !nest.reduces(level) && !loops.contains(&level))
                || by_rows;
            (nest.is_straight() && has_more && !loops.iter().any(|&level| nest.reduces(level)))
                .then_some(())?;
            heads.loops.push(loops.clone());
            if number > 0
                && (nest.epilogue.is_some()
                    || Contraction::recognize(nest, &self.operands).is_some())
            {
                let closing = self.product(step, is_constant, target)?;
                let mut own = closing.batch.clone();
                own.extend(by_rows.then(|| closing.row_loop()));
                loops
                    .iter()
                    .all(|level| own.contains(level))
                    .then_some(())?;
                let bytes = heads
                    .passed
                    .iter()
                    .filter(|passed| self.buffer(passed.0).role != Role::Scratch);
                let bytes = bytes
                    .map(|passed| self.likely_bytes(passed.0))
                    .fold(0, i64::saturating_add);
                let pays = |bands: i64| {
                    let all = count.saturating_mul(bands);
                    all >= FEWEST_HEADS && bytes / all <= target.level2_bytes * 5 / 8
                };
                if by_rows {
                    let height = extents[opening.row_loop()].known()?;
                    let bands = (2..=height / FEWEST_ROWS)
                        .take(MOST_BANDS)
                        .find(|&bands| height % bands == 0 && pays(bands))?;
                    heads.band_rows = Some(height / bands);
                }
                return (by_rows || pays(1)).then_some(heads);
            }
            let is_folded = is_constant[self.buffer(step.written()).origin];
            (!is_folded && self.weighted(nest, is_constant, target).is_none()).then_some(())?;
            for access in with_epilogue(nest).flat_map(Nest::writes) {
                let dims = loops
                    .iter()
                    .map(|&level| access.dim_of(level))
                    .collect::<Option<_>>()?;
                heads.passed.push((access.buffer, dims));
            }
        }
        None
    }

    fn put_heads_first(&mut self, first: usize, heads: &Heads) -> usize {
        let moved_first = |some: &[usize], count: usize| {
            Vec::from_iter(
                some.iter()
                    .copied()
                    .chain((0..count).filter(|other| !some.contains(other))),
            )
        };
        let mut orders = Vec::new();
        for (array, dims) in &heads.passed {
            let buffer = &mut self.operands.buffers[*array];
            let order = moved_first(dims, buffer.shape.len());
            buffer.shape = order.iter().map(|&dim| buffer.shape[dim].clone()).collect();
            if buffer.role != Role::Scratch {
                buffer.role = Role::Band;
            }
            self.set_strides(*array, None);
            orders.push((*array, order));
        }
        let reorder = |access: &mut Access| {
            if let Some((_, order)) = orders.iter().find(|order| order.0 == access.buffer) {
                access.indices = order
                    .iter()
                    .map(|&dim| access.indices[dim].clone())
                    .collect();
            }
        };
        for (number, (step, shared)) in self.steps[first..].iter_mut().zip(&heads.loops).enumerate()
        {
            let order = moved_first(shared, step.nest.extents.len());
            let mut loops = vec![Index::default(); order.len()];
            (0..)
                .zip(&order)
                .for_each(|(new, &old)| loops[old] = Index::of(new));
            step.nest = step.nest.moved(
                &loops,
                order
                    .iter()
                    .map(|&old| step.nest.extents[old].clone())
                    .collect(),
            );
            step.nest.edit_accesses(reorder);
            (step.nest.epilogue.iter_mut()).for_each(|epilogue| epilogue.edit_accesses(reorder));
            (step.shared_loops, step.follows) = (shared.len(), number > 0);
        }
        if let Some(rows) = heads.band_rows {
            self.cut_rows(first, heads, rows);
        }
        heads.loops.len()
    }

    fn cut_rows(&mut self, first: usize, heads: &Heads, rows: i64) {
        let outer: Vec<_> = (0..heads.loops[0].len()).collect();
        let dim = outer.len() - 1;
        let bands = likely(&self.steps[first].nest.extents[dim]) / rows;
        for &(array, _) in &heads.passed {
            (self.operands.buffers[array].shape).splice(dim..=dim, [bands, rows].map(Size::Known));
            self.set_strides(array, None);
        }
        let localize = |access: &mut Access| {
            if heads.passed.iter().any(|passed| passed.0 == access.buffer) {
                move_to_band(access, access.buffer, dim);
            }
        };
        for at in first..first + heads.loops.len() {
            let (loops, extents) = in_bands(&self.steps[at].nest, &outer, bands, [0, rows, rows]);
            let mut nest = self.steps[at].nest.moved(&loops, extents);
            nest.edit_accesses(localize);
            (nest.epilogue.iter_mut()).for_each(|epilogue| epilogue.edit_accesses(localize));
            self.mark_partial_indices(&mut nest);
            self.steps[at].nest = nest;
        }
    }
}
