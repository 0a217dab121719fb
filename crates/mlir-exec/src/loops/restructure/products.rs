//! Gives a matrix product that is spelled as loops a perfect nest of its own.
//!
//! If it can go straight to its output, the loops are only distributed. Otherwise its sums are
//! computed first, into a temporary for a block of rows, and the source's loops then load them.

use std::collections::HashSet;

use mlir_core::{InsertionPoint, Op, OpId, Value, ValueId};

use super::edit::{self, Loop, counted};
use super::triangles::Diagonal;
use super::{Rewritten, distribute, views};
use crate::ir::{Emitter, Expr, Module, is_check};
use crate::model::Opcode;
use crate::read::{
    Counted, Dependences, LEFT_PLAIN, Reduction, Touch, has_loops, is_inside, may_overlap,
};
use crate::{Options, Result};

/// A sum that is known to be shorter gains nothing from a register tile.
const FEWEST_STEPS: i64 = 8;
/// The most elements of a temporary, unless one iteration of the outermost loop needs more.
const MOST_SUMS: i64 = 1 << 21;

#[derive(Clone)]
struct Product {
    /// From the outermost, each with whether the sum runs over it.
    loops: Vec<(OpId, bool)>,
    diagonal: Option<Diagonal>,
    sum: Reduction,
    /// The load and the store of a sum in memory. Otherwise the loops that it runs over carry it.
    in_memory: Option<[OpId; 2]>,
    /// The store that takes each sum as it is to an element of its own.
    direct: Option<OpId>,
}

/// The loads that `term` is computed from, unless it depends on anything else that changes in `root`.
fn factors<'c>(term: Value<'c>, root: Op<'c>) -> Option<Vec<Touch<'c>>> {
    let (mut pending, mut seen, mut loads) = (vec![term], HashSet::new(), Vec::new());
    while let Some(value) = pending.pop() {
        if is_inside(value, root) && seen.insert(value) {
            let op = value.defining_op()?;
            match Touch::of_element(op) {
                Some(load) => loads.push(load),
                None if Opcode::named(op.name())?.may_trap() => return None,
                None => pending.extend(op.operands()),
            }
        }
    }
    Some(loads)
}

fn stores(op: Op<'_>) -> usize {
    op.descendants()
        .filter(|op| op.name() == "memref.store")
        .count()
}

impl Product {
    fn find(root: Op<'_>) -> Option<Self> {
        let innermost = root
            .descendants()
            .filter(|&op| op.name() == "scf.for" && !has_loops(op));
        innermost.into_iter().find_map(|innermost| {
            let around = [innermost].into_iter().chain(innermost.ancestors());
            let loops = around.take_while(|&op| root.contains(op)).map(Counted::of);
            let mut loops: Vec<_> = loops.collect::<Option<_>>()?;
            loops.reverse();
            (loops.len() > 2 && loops.iter().all(|around| around.steps_by_one())).then_some(())?;
            Self::carried(&loops).or_else(|| Self::in_memory(&loops))
        })
    }

    fn carried(loops: &[Counted<'_>]) -> Option<Self> {
        let carries_sum = |around: &Counted<'_>| {
            around.op.result_count() == 1 && Reduction::carried(around.op, 0).is_some()
        };
        let (innermost, mut first) = (
            Reduction::carried(loops[loops.len() - 1].op, 0)?,
            loops.len(),
        );
        while first > 1
            && carries_sum(&loops[first - 1])
            && Reduction::carried(loops[first - 1].op, 0)? == innermost
        {
            first -= 1;
        }
        let (outer, sum) = (
            loops.get(first).filter(|outer| stores(outer.op) == 0)?.op,
            innermost,
        );
        let result = outer.result(0).ok()?;
        let is_direct = |store: &Touch<'_>| {
            store.op.operand(0).ok() == Some(result)
                && store.op.block() == outer.block()
                && result.uses().count() == 1
                && loops[..first]
                    .iter()
                    .all(|around| around.op.result_count() == 0)
                && outer
                    .operand(3)
                    .is_ok_and(|initial| !is_inside(initial, loops[0].op))
        };
        let store = result
            .uses()
            .find_map(|usage| Touch::of_element(usage.user));
        let reduced: Vec<_> = (0..loops.len()).map(|level| level >= first).collect();
        Self::new(loops, &reduced, sum, store.filter(is_direct))
    }

    fn in_memory(loops: &[Counted<'_>]) -> Option<Self> {
        let innermost = loops[loops.len() - 1].op;
        let store = innermost
            .children()
            .find(|op| op.name() == "memref.store")?;
        let ((load, sum), written) = (Reduction::in_memory(store)?, Touch::of_element(store)?);
        let is_reduced =
            |around: &Counted<'_>| !written.uses(around.counter) && stores(around.op) == 1;
        let reduced: Vec<_> = loops.iter().map(is_reduced).collect();
        let outer = loops[reduced.iter().position(|&is_reduced| is_reduced)?].op;
        let mut loads = outer.descendants().filter_map(Touch::of_element);
        let is_apart = |other: Touch<'_>| {
            [load, store].contains(&other.op) || !may_overlap(other.buffer, written.buffer)
        };
        (loads.all(is_apart)
            && views::is_linear(&written, loops)
            && loops.iter().all(|around| around.op.result_count() == 0))
        .then_some(())?;
        Some(Self {
            in_memory: Some([load.id(), store.id()]),
            ..Self::new(loops, &reduced, sum, Some(written))?
        })
    }

    fn new(
        loops: &[Counted<'_>],
        reduced: &[bool],
        sum: Reduction,
        output: Option<Touch<'_>>,
    ) -> Option<Self> {
        let (root, &[(step, side)]) = (loops[0], &sum.steps[..]) else {
            return None;
        };
        let step = root.op.context().op(step).ok()?;
        let is_plain = |around: &Counted<'_>| {
            around
                .op
                .children()
                .all(|op| op.region_count() == 0 || op.name() == "scf.for")
        };
        let group = |is_reduced| {
            (loops.iter().zip(reduced))
                .filter(move |pair| *pair.1 == is_reduced)
                .map(|pair| pair.0)
        };
        (step.parent() == Some(loops[loops.len() - 1].op) && group(true).all(is_plain))
            .then_some(())?;
        let factors = factors(step.operand(side).ok()?, root.op)?;
        let has_own = |a: &Counted<'_>, b: &Counted<'_>| {
            factors
                .iter()
                .any(|load| load.uses(a.counter) && !load.uses(b.counter))
        };
        let is_used = |around: &Counted<'_>| factors.iter().any(|load| load.uses(around.counter));
        let steps = Expr::product(group(true).map(|&around| Loop::of(around).trips()));
        (group(false).any(|a| group(false).any(|b| has_own(a, b) && has_own(b, a)))
            && loops.iter().all(is_used)
            && factors.iter().all(|load| views::is_linear(load, loops))
            && steps.known().is_none_or(|steps| steps >= FEWEST_STEPS))
        .then_some(())?;
        let varying = (0..loops.len()).filter(|&level| !loops[level].is_fixed_in(root.op));
        let diagonal = match Vec::from_iter(varying)[..] {
            [] => None,
            [level] if !reduced[level] && !reduced[0] => {
                // The rectangles must read nothing that the triangle does not.
                let uses_both =
                    |load: &Touch<'_>| load.uses(root.counter) && load.uses(loops[level].counter);
                Some(Diagonal::of(loops, level).filter(|_| !factors.iter().any(uses_both))?)
            }
            [level] if !reduced[0] => Some(Diagonal::of(loops, level)?),
            _ => return None,
        };
        let is_direct = |output: &Touch<'_>| {
            diagonal.is_none()
                && views::is_linear(output, loops)
                && group(false).all(|around| output.uses(around.counter))
        };
        Some(Self {
            loops: (loops.iter().map(|around| around.op.id()))
                .zip(reduced.iter().copied())
                .collect(),
            diagonal,
            sum,
            in_memory: None,
            direct: output.filter(is_direct).map(|store| store.op.id()),
        })
    }

    /// The loops that the sum runs over, or else the others.
    fn group(&self, ctx: &mlir_core::Context, is_reduced: bool) -> Result<Vec<Loop>> {
        let chosen = self.loops.iter().filter(|level| level.1 == is_reduced);
        chosen.map(|level| Loop::at(ctx, level.0)).collect()
    }

    /// The range of each loop that counts results, while the outermost has the range `rows`.
    fn rectangle(&self, ctx: &mlir_core::Context, rows: &[Expr; 2]) -> Result<Vec<[Expr; 2]>> {
        let mut ranges = Vec::new();
        for (level, &(id, _)) in self.loops.iter().enumerate().filter(|level| !level.1.1) {
            let Loop { start, end, .. } = Loop::at(ctx, id)?;
            ranges.push(
                match self.diagonal.filter(|diagonal| diagonal.level == level) {
                    Some(Diagonal {
                        is_end: true,
                        offset,
                        ..
                    }) => [start, &rows[1] + (offset - 1)],
                    Some(Diagonal { offset, .. }) => [&rows[0] + offset, end],
                    None if level == 0 => rows.clone(),
                    None => [start, end],
                },
            );
        }
        Ok(ranges)
    }

    /// Makes the loops put each sum in `sums`, and then use it from there. Gives the first of those ops.
    fn expand(&self, emit: &mut Emitter<'_>, sums: ValueId, origins: &[ValueId]) -> Result<OpId> {
        let position = |(around, &origin): (&Loop, &ValueId)| Expr::from(around.counter) - origin;
        let mut kept = self.group(emit.ctx, false)?;
        let at = &Vec::from_iter(kept.iter().zip(origins).map(position));
        let reduced = self.group(emit.ctx, true)?;
        let (outer, identity) = (reduced[0].id, self.sum.identity(emit, sums)?);
        let Some([load, store]) = self.in_memory else {
            let (result, initial) = (
                emit.ctx.result(outer, 0)?,
                emit.ctx.op(outer)?.operand(3)?.id(),
            );
            emit.ctx.set_operand(outer, 3, identity)?;
            let (emit, mut store) = (&mut emit.after(outer)?, outer);
            emit.interpose(result, |emit| {
                store = edit::store(emit, result.into(), sums, at)?;
                let total = edit::load(emit, sums, at)?;
                emit.build(self.sum.merge(initial, total))
            })?;
            return Ok(store);
        };
        emit.fill(identity, sums)?;
        // A copy of the loops adds each total to the output, in their first iteration.
        let copies = edit::copy(emit.ctx, outer, InsertionPoint::After(outer))?;
        for around in &mut kept {
            *around = Loop::at(emit.ctx, *copies.get(&around.id).unwrap_or(&around.id))?;
        }
        let copied_at: Vec<_> = kept.iter().zip(origins).map(position).collect();
        let before = &mut emit.at(InsertionPoint::Before(copies[&store]));
        let (old, total) = (
            before.ctx.result(copies[&load], 0)?,
            edit::load(before, sums, &copied_at)?,
        );
        let new = before.build(self.sum.merge(old, total))?;
        emit.ctx.set_operand(copies[&store], 0, new)?;
        for check in crate::ir::find(emit.ctx, copies[&outer], is_check)? {
            emit.ctx.erase(check)?;
        }
        for around in reduced.iter().rev() {
            run_once(emit, &Loop::at(emit.ctx, copies[&around.id])?)?;
        }
        for access in [load, store] {
            edit::redirect(emit, access, sums, at)?;
        }
        Ok(store)
    }

    /// Makes two nests of a perfect one that adds up two products, as a symmetric update does.
    fn split_terms(&self, module: &mut Module<'_>, store: OpId) -> Result<Rewritten> {
        let ((step, side), root) = (self.sum.steps[0], self.loops[0].0);
        let (whole, output) = (module.ctx.op(root)?, module.ctx.op(store)?.operand(1)?);
        let adds_products = |term: &Op<'_>| {
            let is_product = |part: Value<'_>| {
                let loads = factors(part, whole).unwrap_or_default();
                loads.len() > 1 && loads.iter().all(|load| !may_overlap(load.buffer, output))
            };
            term.name().starts_with("arith.add")
                && self.sum.is_merged_by(term.name())
                && term.operands().all(is_product)
        };
        let term = module.ctx.op(step)?.operand(side)?.defining_op();
        let outer = self.group(module.ctx, true)?[0].id;
        // The second sum starts from the first, so no two results may share an element.
        let is_apart = |around: &Loop| {
            let found = counted(module.ctx, around.id)
                .ok()
                .and_then(|around| Dependences::of(around).ok());
            found.is_some_and(|found| found.is_empty())
        };
        let may_resume =
            self.in_memory.is_some() || self.group(module.ctx, false)?.iter().all(is_apart);
        let Some(term) = term
            .filter(|term| may_resume && adds_products(term))
            .map(Op::id)
        else {
            return Ok(None);
        };
        let second = edit::copy(module.ctx, root, InsertionPoint::After(root))?;
        for (half, (step, term)) in [(step, term), (second[&step], second[&term])]
            .into_iter()
            .enumerate()
        {
            let product = module.ctx.op(term)?.operand(half)?.id();
            module.ctx.set_operand(step, side, product)?;
        }
        if self.in_memory.is_none() {
            let (output, at) = (
                module.ctx.op(store)?.operand(1)?.id(),
                Touch::of_element(module.ctx.op(second[&store])?),
            );
            let index = mlir_core::Type::index(module.ctx);
            let at: Vec<_> = at
                .iter()
                .flat_map(|at| at.indices.iter().flatten())
                .map(|sum| sum.to_expr(index))
                .collect();
            let first = edit::load(&mut module.before(second[&outer])?, output, &at)?;
            module.ctx.set_operand(second[&outer], 3, first)?;
        }
        let nests = vec![root, second[&root]];
        (nests.iter()).try_for_each(|&nest| distribute::remove_unused(module.ctx, nest))?;
        Ok(Some((
            "distributed, so that each of its products has loops of its own",
            nests,
        )))
    }

    /// Adds loops that do the work of the root for the rows in `block`. Gives them unless that is illegal.
    fn through_temporary(
        &self,
        emit: &mut Emitter<'_>,
        block: [Expr; 2],
    ) -> Result<Option<Vec<OpId>>> {
        let (root, block) = (self.loops[0].0, emit.build_all(block)?);
        let block = [block[0], block[1]].map(Expr::from);
        let ranges = self.rectangle(emit.ctx, &block)?;
        let sizes = emit.build_all(ranges.iter().map(|[start, end]| end.max(start) - start))?;
        let origins = emit.build_all(ranges.iter().map(|range| range[0].clone()))?;
        let like = emit.ctx.result(self.sum.steps[0].0, 0)?;
        let sums = edit::allocate(
            emit,
            like,
            &Vec::from_iter(sizes.into_iter().map(Expr::from)),
        )?;

        let copies = edit::copy(emit.ctx, root, emit.place())?;
        let (mut copy, root) = (self.clone(), copies[&root]);
        (copy.loops.iter_mut()).for_each(|level| level.0 = copies[&level.0]);
        copy.in_memory = self
            .in_memory
            .map(|accesses| accesses.map(|access| copies[&access]));
        let emit = &mut emit.at(InsertionPoint::Before(root));
        Loop::at(emit.ctx, root)?.set_range(emit, block.clone())?;
        let pivot = copy.expand(emit, sums, &origins)?;
        let Some(parts) = distribute::around(emit.ctx, root, pivot)? else {
            return Ok(None);
        };
        if let Some(diagonal) = self.diagonal {
            let place = self.loops[..diagonal.level]
                .iter()
                .filter(|level| !level.1)
                .count();
            let steps = Expr::product(self.group(emit.ctx, true)?.iter().map(Loop::trips));
            diagonal.cover(emit, parts.pivot, &ranges[place], &steps)?;
        }
        Ok(Some(parts.nests))
    }
}

/// Replaces a loop by its first iteration.
fn run_once(emit: &mut Emitter<'_>, around: &Loop) -> Result<()> {
    let emit = &mut emit.at(InsertionPoint::Before(around.id));
    let start = emit.build(&around.start)?;
    emit.ctx.replace_all_uses(around.counter, start)?;
    emit.when(around.start.lt(&around.end), &[], |emit| {
        emit.inline_region((around.id, 0))
    })?;
    Ok(emit.ctx.erase(around.id)?)
}

pub(super) fn isolate(module: &mut Module<'_>, id: OpId, options: &Options) -> Result<Rewritten> {
    let root = counted(module.ctx, id)?;
    let Some(product) =
        Product::find(root.op).filter(|_| !options.strict && root.op.result_count() == 0)
    else {
        return Ok(None);
    };
    if let Some(diagonal) = product
        .diagonal
        .filter(|diagonal| product.loops[diagonal.level].1)
    {
        return diagonal.split_steps(module, id, product.loops[diagonal.level].0);
    }
    if let Some(store) = product.direct {
        if stores(root.op) == 1 && !root.op.descendants().any(is_check) {
            return product.split_terms(module, store);
        }
        if let Some(parts) = distribute::around(module.ctx, id, store)? {
            return Ok(Some((
                "distributed, so that its product has loops of its own",
                parts.nests,
            )));
        }
    }
    if product.loops[0].1 {
        return Ok(None);
    }
    let rows = Loop::at(module.ctx, id)?;
    let ranges = product.rectangle(module.ctx, &[rows.start.clone(), rows.end.clone()])?;
    let row = Expr::product(ranges[1..].iter().map(|[start, end]| (end - start).max(1)));
    let height = Expr::from(MOST_SUMS).div_unsigned(row.max(1)).max(1);
    let (emit, mut nests) = (&mut module.before(id)?, None);
    let [trips, height] = [emit.build(rows.trips())?, emit.build(height)?].map(Expr::from);
    let bounds = [0.into(), trips.clone(), height.clone()];
    let blocks = edit::repeat(emit, bounds, LEFT_PLAIN, &mut |emit, first| {
        let start = &rows.start + &first;
        let end = &start + height.min(&trips - first);
        nests = product.through_temporary(emit, [start, end])?;
        Ok(())
    })?;
    module
        .ctx
        .erase(if nests.is_some() { id } else { blocks })?;
    Ok(nests.map(|nests| {
        (
            "its product is computed first, for a block of rows at a time",
            nests,
        )
    }))
}
