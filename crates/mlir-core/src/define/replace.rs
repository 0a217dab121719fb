//! Canonicalization patterns, and what a value must be to replace an op's result.
//!
//! A stock driver cannot be stopped, so a pattern must never leave it broken IR. It builds in a module
//! of its own, and its ops join the real tree only if they verify there.

use super::native::mlirCoreDominates;
use super::registry::{LoadedOp, Registry};
use crate::screen::Extent;
use crate::{
    Builder, Context, Error, ErrorKind, InsertionPoint, Op, OpId, Result, Value, native, stack, sys,
};
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;

/// As for the greedy driver's own patterns.
const REWRITES_AT_LEAST: u64 = 100_000;
const REWRITES_PER_OP: u64 = 100;
/// How many values to look through before asking MLIR, which may number a whole block to answer.
const NEARBY_VALUES: usize = 32;

pub(super) fn check_result_count(op: Op<'_>, given: usize) -> Result<()> {
    let count = op.result_count();
    let wrong = || Error::invalid(format!("it gave {given} replacements for {count} results"));
    (given == count).then_some(()).ok_or_else(wrong)
}

pub(super) fn check_same_type(value: Value<'_>, result: Value<'_>) -> Result<()> {
    if value.ty() == result.ty() {
        return Ok(());
    }
    let ctx = value.context();
    Err(Error::invalid(format!(
        "it gave a value of the type {} for a result of the type {}",
        value.ty().to_text(ctx)?,
        result.ty().to_text(ctx)?
    )))
}

fn is_available(value: Value<'_>, op: Op<'_>) -> bool {
    if op.contains(value.holder()) {
        return false;
    }
    let mut nearby: SmallVec<[Op<'_>; 8]> = smallvec![op];
    let mut seen = 0;
    while let Some(user) = nearby.pop().filter(|_| seen < NEARBY_VALUES) {
        for operand in user.operands().take(NEARBY_VALUES) {
            if operand == value {
                return true;
            }
            seen += 1;
            nearby.insert_many(0, operand.defining_op());
        }
    }
    // In a graph region a later op dominates too, and may depend on this one.
    let follows = |definition| {
        ([op].into_iter().chain(op.ancestors())).any(|at| at.is_before(definition).unwrap_or(false))
    };
    if value.defining_op().is_some_and(follows) {
        return false;
    }
    let around = match value.defining_op() {
        Some(definition) => definition.parent(),
        None => Some(value.holder()),
    };
    let outermost = (op.ancestors())
        .find(|&ancestor| Some(ancestor) == around || ancestor.is_isolated_from_above());
    // SAFETY: both are live, and one op is around both.
    around.is_some()
        && outermost == around
        && unsafe { mlirCoreDominates(value.as_raw(), op.as_raw()) }
}

/// Refuses a value that the op could not have as an operand.
pub(super) fn check_available(value: Value<'_>, op: Op<'_>) -> Result<()> {
    if is_available(value, op) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "it used a value of {}, which is not defined before the op",
        value.holder().describe()
    )))
}

/// Checks that the ops in `holder` and the `values` use only one another and what `op` could.
fn check_replacement(holder: Op<'_>, op: Op<'_>, values: &[Value<'_>]) -> Result<()> {
    let body = holder.body()?;
    if body.next().is_some() || body.argument_count() > 0 || body.is_branched_to() {
        return Err(Error::invalid("it changed the block that it builds in"));
    }
    check_result_count(op, values.len())?;
    for (&value, result) in values.iter().zip(op.results()) {
        check_same_type(value, result)?;
        if value.defining_op().and_then(Op::block) != Some(body) {
            check_available(value, op)?;
        }
    }
    for new in holder.descendants() {
        let mut outside = new
            .operands()
            .filter(|used| !holder.contains(used.holder()));
        outside.try_for_each(|used| check_available(used, op))?;
        // A new edge could break uses anywhere in the region.
        let is_allowed = |block: crate::Block<'_>| match new.parent() == Some(holder) {
            true => new.next().is_none() && op.successors().any(|old| old == block),
            false => holder.contains(block.owner()),
        };
        if !new.successors().all(is_allowed) {
            return Err(Error::invalid(
                "it branched to a block that the op does not",
            ));
        }
    }
    if op.is_terminator() != body.terminator().is_some() {
        let message = "its last op must be a terminator if, and only if, the op is one";
        return Err(Error::invalid(message));
    }
    crate::edit::check_room(op.block(), holder.height() - 1)
}

/// Moves the holder's ops to just before `op` if they verify in its place.
///
/// # Safety
/// `check_replacement` must have passed, no other tree may use the new ops, and no id of one be used again.
unsafe fn insert_verified(holder: Op<'_>, op: Op<'_>) -> Result<()> {
    let (ctx, body) = (op.context(), holder.body()?);
    let new: Vec<_> = body.ops().collect();
    let parent = op.parent().filter(|_| op.is_terminator());
    // The new ops are tried after the old one, so that a new terminator ends the block.
    for added in new.iter().rev() {
        // SAFETY: both are live and in blocks.
        unsafe { sys::mlirOperationMoveAfter(added.as_raw(), op.as_raw()) };
    }
    // SAFETY: the ops are live and use only their own tree, and each step reads what those before checked.
    let verifies = || unsafe {
        new.iter().all(|added| {
            added.screen(Extent::Nested)
                && sys::mlirOperationVerify(added.as_raw())
                && native::mlirCoreVerifyDominance(added.as_raw())
        }) && parent.is_none_or(|parent| {
            native::mlirCoreVerifyOwnInvariants(parent.as_raw())
                && native::mlirCoreVerifyBlockEnds(parent.as_raw())
        })
    };
    let summary = "its new ops do not verify";
    let verified = ctx.require(ErrorKind::Verification, summary, || stack::for_ir(verifies));
    for added in new.iter().map(|added| added.as_raw()) {
        // SAFETY: all are live, and the op goes from one block to another.
        unsafe {
            sys::mlirOperationMoveBefore(added, op.as_raw());
            if verified.is_err() {
                sys::mlirOperationRemoveFromParent(added);
                sys::mlirBlockAppendOwnedOperation(body.as_raw(), added);
            }
        }
    }
    verified
}

impl Registry {
    /// Counts a rewrite, and refuses one too many. `canonicalize` has no limit of its own.
    fn count_rewrite(&self, op: Op<'_>) -> Result<()> {
        self.rewrites.set(self.rewrites.get() + 1);
        if self.rewrites.get() <= REWRITES_AT_LEAST && self.max_rewrites.get().is_some() {
            return Ok(());
        }
        let limit = self.max_rewrites.get().unwrap_or_else(|| {
            REWRITES_AT_LEAST + REWRITES_PER_OP * op.root().descendants().count() as u64
        });
        self.max_rewrites.set(Some(limit));
        let message = || format!("the patterns seem to undo one another, after {limit} rewrites");
        (self.rewrites.get() <= limit)
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Pass, message()))
    }
}

impl LoadedOp {
    /// Tries the pattern at a position. If it applies, its new ops are before the op, and this gives
    /// the values that are to replace the op's results. The sandbox must then be left at once.
    pub(super) fn try_pattern(
        &self,
        ctx: &mut Context,
        (holder, op): (OpId, OpId),
        index: usize,
    ) -> Result<Option<Vec<sys::MlirValue>>> {
        let (body, location) = (ctx.body(holder)?, ctx.op(op)?.location());
        let registry = Rc::clone(ctx.registry());
        let mut builder = Builder::new(ctx, InsertionPoint::End(body));
        builder.set_location(location);
        let pattern = &self.definition.patterns[index];
        let Some(values) = registry.call_hook(|| pattern(&mut builder, op))? else {
            return Ok(None);
        };
        let views = values.iter().map(|&value| ctx.value(value));
        let views = views.collect::<Result<Vec<_>>>()?;
        check_replacement(ctx.op(holder)?, ctx.op(op)?, &views)?;
        registry.count_rewrite(ctx.op(op)?)?;
        let values = views.into_iter().map(Value::as_raw).collect();
        // SAFETY: the holder uses only itself and the op's tree, as was just checked.
        unsafe {
            ctx.destroy_own_trees(Some(holder));
            insert_verified(ctx.op(holder)?, ctx.op(op)?)?;
        }
        Ok(Some(values))
    }
}
