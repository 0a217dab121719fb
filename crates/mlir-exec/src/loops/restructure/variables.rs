//! Keeps in values what the source keeps in one element of memory, so that loops carry it.

use std::collections::HashSet;

use mlir_core::{Block, BlockId, Context, Op, OpId, TypeKind, Value, ValueId};

use super::edit::{self, Loop, counted};
use crate::ir::{Emitter, Expr, Module, Subject, is_check};
use crate::read::{Counted, Meeting, Reduction, Touch, is_inside, may_overlap, touches};
use crate::{Options, Result};

/// A buffer of more elements stays in memory.
const MOST_ELEMENTS: i64 = 16;

/// The loads and stores of one element.
struct Variable {
    loads: HashSet<OpId>,
    stores: HashSet<OpId>,
    /// The ops that hold any of them, and those that hold a store.
    holders: HashSet<OpId>,
    writers: HashSet<OpId>,
}

impl Variable {
    /// It is `None` if an op around one of them, up to `home`, cannot hand on a value.
    fn new(touches: &[&Touch<'_>], home: Block<'_>) -> Option<Self> {
        let ids = |writes| touches.iter().filter(move |touch| touch.writes == writes);
        let mut variable = Self {
            loads: ids(false).map(|touch| touch.op.id()).collect(),
            stores: ids(true).map(|touch| touch.op.id()).collect(),
            holders: HashSet::new(),
            writers: HashSet::new(),
        };
        for touch in touches {
            home.contains(touch.op).then_some(())?;
            for holder in touch.op.ancestors().take_while(|&op| op != home.owner()) {
                matches!(holder.name(), "scf.for" | "scf.if" | "scf.while").then_some(())?;
                variable.holders.insert(holder.id());
                variable.writers.extend(touch.writes.then_some(holder.id()));
            }
        }
        Some(variable)
    }

    /// Whether the ops from `first` on may read the element before they write it, if they say.
    fn is_read_first(&self, first: Option<Op<'_>>) -> Option<bool> {
        std::iter::successors(first, |op| op.next()).find_map(|op| match op.id() {
            id if self.stores.contains(&id) => Some(false),
            id if self.holders.contains(&id) => self.is_read_inside(op).then_some(true),
            id => self.loads.contains(&id).then_some(true),
        })
    }

    fn is_read_inside(&self, op: Op<'_>) -> bool {
        let mut blocks = op.regions().filter_map(|region| region.first_block());
        blocks.any(|block| self.is_read_first(block.first_op()) == Some(true))
    }

    /// Replaces the accesses in `block`, and gives the value at its end if that `is_needed`.
    fn thread(
        &self,
        emit: &mut Emitter<'_>,
        block: BlockId,
        mut current: ValueId,
        is_needed: bool,
    ) -> Result<ValueId> {
        for id in Vec::from_iter(emit.ctx.block(block)?.ops().map(Op::id)) {
            let op = emit.ctx.op(id)?;
            if self.loads.contains(&id) {
                emit.ctx.replace_op(id, &[current])?;
            } else if self.stores.contains(&id) {
                current = op.operand(0)?.id();
                emit.ctx.erase(id)?;
            } else if self.holders.contains(&id) {
                let is_needed = self.is_read_first(op.next()).unwrap_or(is_needed);
                current = self.enter(emit, id, current, is_needed)?;
            }
        }
        Ok(current)
    }

    /// As [`thread`](Self::thread), for the blocks of a loop or a branch.
    fn enter(
        &self,
        emit: &mut Emitter<'_>,
        id: OpId,
        current: ValueId,
        is_needed: bool,
    ) -> Result<ValueId> {
        let (op, ty) = (emit.ctx.op(id)?, emit.ty(current)?);
        let (repeats, location) = (op.name() != "scf.if", op.location());
        let is_carried =
            self.writers.contains(&id) && (is_needed || repeats && self.is_read_inside(op));
        for region in 0..op.region_count() {
            if is_carried && emit.ctx.op(id)?.region(region)?.first_block().is_none() {
                emit.fill_region((id, region), &[], "scf.yield", |_, _| Ok(Vec::new()))?;
            }
            let Some(block) = emit
                .ctx
                .op(id)?
                .region(region)?
                .first_block()
                .map(Block::id)
            else {
                continue;
            };
            let first = match is_carried && repeats {
                true => emit.ctx.append_argument(block, ty, location)?,
                false => current,
            };
            let last = self.thread(emit, block, first, is_carried)?;
            if is_carried {
                let end = emit.ctx.block(block)?.last_op().map(Subject::of);
                let end = end.expect("a block ends with a terminator");
                (emit.ctx).set_operands(end.id, &[&end.operands[..], &[last]].concat())?;
            }
        }
        match is_carried {
            true => add_result(emit.ctx, id, current, repeats),
            false => Ok(current),
        }
    }
}

/// Replaces an op by one with a further result, of the type of `first`, which a loop starts from.
fn add_result(ctx: &mut Context, id: OpId, first: ValueId, repeats: bool) -> Result<ValueId> {
    let (count, ty) = (ctx.op(id)?.result_count(), ctx.value(first)?.ty());
    let types: Vec<_> = ctx.op(id)?.results().map(Value::ty).chain([ty]).collect();
    let new = edit::rebuild(ctx, id, &[first][..repeats.into()], &types)?;
    let results = ctx.results(new)?;
    ctx.replace_op(id, &results[..count])?;
    Ok(results[count])
}

/// The accesses of each element of a small buffer, if nothing else uses it and their indices are known.
fn elements(allocation: Op<'_>) -> Option<Vec<Vec<Touch<'_>>>> {
    let (ctx, buffer) = (allocation.context(), allocation.result(0).ok()?);
    let TypeKind::MemRef { shape, element, .. } = buffer.ty().kind(ctx).ok()? else {
        return None;
    };
    let count = (shape.iter()).try_fold(1_i64, |count, &size| {
        count.checked_mul(size).filter(|_| size > 0)
    });
    let is_number = matches!(
        element.kind(ctx),
        Ok(TypeKind::Index | TypeKind::Integer { .. } | TypeKind::Float(_))
    );
    (is_number && count? <= MOST_ELEMENTS).then_some(())?;
    let mut elements: Vec<Vec<Touch<'_>>> = Vec::new();
    for usage in buffer
        .uses()
        .filter(|usage| usage.user.name() != "memref.dealloc")
    {
        let touch = Touch::of_element(usage.user).filter(|touch| touch.buffer == buffer)?;
        touch
            .indices
            .iter()
            .try_for_each(|index| index.as_ref()?.known().map(drop))?;
        Variable::new(&[&touch], allocation.block()?)?;
        match elements
            .iter_mut()
            .find(|all| all[0].is_same_element(&touch))
        {
            Some(all) => all.push(touch),
            None => elements.push(vec![touch]),
        }
    }
    Some(elements)
}

/// Replaces the small buffers in which a source keeps its local variables. Says if there were any.
pub(super) fn promote_small_buffers(module: &mut Module<'_>) -> Result<bool> {
    let mut has_any = false;
    let is_allocation = |op: Op<'_>| matches!(op.name(), "memref.alloca" | "memref.alloc");
    module.rewrite(is_allocation, |emit, op| {
        while let Some(touches) = elements(emit.ctx.op(op.id)?).and_then(|mut all| all.pop()) {
            let home = emit.ctx.op(op.id)?.block().expect("it is in a function");
            let variable = Variable::new(&Vec::from_iter(&touches), home);
            let (home, unset) = (home.id(), emit.zero(emit.element(op.results[0])?)?);
            (variable.expect("each access was tried")).thread(emit, home, unset, false)?;
            has_any = true;
        }
        Ok(())
    })?;
    Ok(has_any)
}

/// An element that every iteration of a loop accumulates into, and that it touches in no other way.
fn sum_in_memory(around: Counted<'_>) -> Option<(Variable, ValueId, Vec<Expr>)> {
    // A check that has stayed in the loop may be the element's own.
    let is_own_check =
        |op: Op<'_>| is_check(op) && op.operands().all(|operand| !is_inside(operand, around.op));
    let all = touches(around.op)
        .ok()
        .filter(|_| !around.op.children().any(is_own_check))?;
    around.op.children().find_map(|store| {
        let written = Touch::of_element(store).filter(|touch| touch.writes)?;
        (!store
            .operands()
            .skip(1)
            .any(|operand| is_inside(operand, around.op)))
        .then_some(())?;
        let (load, _) = Reduction::in_memory(store)?;
        let (own, others): (Vec<_>, Vec<_>) = all
            .iter()
            .partition(|touch| [load, store].contains(&touch.op));
        let meets = |other: &Touch<'_>| match other.buffer == written.buffer {
            true => {
                !crate::read::is_separate(other.buffer)
                    || Meeting::of(&written, other, around.op).may_be([])
            }
            false => may_overlap(other.buffer, written.buffer),
        };
        let variable =
            Variable::new(&own, around.op.block()?).filter(|_| !others.into_iter().any(meets))?;
        Some((variable, written.buffer.id(), edit::indices(store)))
    })
}

/// Makes a loop carry the sums that it keeps in memory, and gives the loop that replaces it.
pub(super) fn promote_sums(module: &mut Module<'_>, mut id: OpId) -> Result<OpId> {
    while let Some((variable, buffer, at)) = sum_in_memory(counted(module.ctx, id)?) {
        let (around, emit) = (Loop::at(module.ctx, id)?, &mut module.before(id)?);
        // If the loop does not run, the element need not exist.
        let runs = around.start.lt(&around.end);
        let results = emit.ctx.results(id)?;
        let initial = Subject::of(emit.ctx.op(id)?).operands.split_off(3);
        let uses = |&result: &ValueId| {
            let uses = emit.ctx.value(result)?.uses();
            Ok(Vec::from_iter(
                uses.map(|usage| (usage.user.id(), usage.operand_index)),
            ))
        };
        let uses: Vec<_> = results.iter().map(uses).collect::<Result<_>>()?;
        let results = emit.when(runs, &initial, |emit| {
            let first = edit::load(emit, buffer, &at)?;
            emit.ctx.move_op(id, emit.place())?;
            let last = variable.enter(emit, id, first, true)?;
            id = edit::owner(emit.ctx, last)?;
            edit::store(emit, last.into(), buffer, &at)?;
            Ok(emit.ctx.results(id)?[..initial.len()].to_vec())
        })?;
        for (result, uses) in results.into_iter().zip(uses) {
            (uses.into_iter()).try_for_each(|(user, at)| emit.ctx.set_operand(user, at, result))?;
        }
    }
    Ok(id)
}

/// Makes each iteration work out its own part of each sum, and add that in one operation.
pub(super) fn flatten_sums(module: &mut Module<'_>, id: OpId, options: &Options) -> Result<()> {
    for slot in 0..module.ctx.op(id)?.result_count() {
        let op = module.ctx.op(id)?;
        let (body, sum) = (op.body()?, Reduction::carried(op, slot));
        let end = body.terminator().expect("a block ends with a terminator");
        let (current, next) = (body.argument(slot + 1)?.id(), end.operand(slot)?);
        let is_flat = |sum: &Reduction| {
            sum.steps.len() == 1 && next.defining_op().map(Op::id) == Some(sum.steps[0].0)
        };
        let Some(sum) = sum.filter(|sum| !(is_flat(sum) || options.strict && sum.rounds())) else {
            continue;
        };
        let (end, next) = (end.id(), next.id());
        let identity = sum.identity(&mut module.before(id)?, current)?;
        module.ctx.replace_all_uses(current, identity)?;
        let next = module.before(end)?.build(sum.merge(current, next))?;
        module.ctx.set_operand(end, slot, next)?;
    }
    Ok(())
}
