//! Checks that run inside a kernel.
//!
//! Sizes and views are checked before anything is folded, since folds assume that sizes agree.
//! Divisions and the stack are checked last, by `lower`.

mod elements;
mod guards;
mod hoist;
mod linalg;
mod linear;
mod reshape;
mod sizes;
mod views;

use mlir_core::Op;

use crate::ir::{Emitter, Module, Subject, constant, is_check, is_marked, marked};
use crate::{ErrorKind, Result};

/// Guards each op that `chosen` picks, unless it stands for one that was guarded before.
fn guard_each(
    module: &mut Module<'_>,
    chosen: impl Fn(Op<'_>) -> bool,
    mut guard: impl FnMut(&mut Emitter<'_>, &Subject) -> Result<()>,
) -> Result<()> {
    // The body of an atomic update may have no effects.
    let allows_calls = |op: Op<'_>| {
        !op.ancestors()
            .any(|op| op.name() == "memref.generic_atomic_rmw")
    };
    for id in module.find(|op| chosen(op) && !is_marked(op) && allows_calls(op))? {
        let op = module.ctx.op(id)?;
        let (subject, location) = (Subject::of(op), marked(op)?);
        module.ctx.set_op_location(id, location)?;
        guard(&mut module.before(id)?, &subject)?;
    }
    Ok(())
}

/// Checks the sizes that must agree and, if `checked`, that each view lies inside its array.
/// Returns whether it added a check.
pub(super) fn guard_shapes(module: &mut Module<'_>, checked: bool) -> Result<bool> {
    let first = module.sites.next_id();
    let applies = |op: Op<'_>| guards::applies(op) || (checked && views::applies(op));
    guard_each(module, applies, |emit, op| {
        if checked {
            views::guard(emit, op)?;
        }
        guards::guard(emit, op)
    })?;
    Ok(module.sites.next_id() > first)
}

/// Moves the checks of sizes ahead of the work.
pub(super) fn hoist_sizes(module: &mut Module<'_>) -> Result<()> {
    // The size of a result becomes that of an operand, which is known before the op runs.
    module.run(&["resolve-ranked-shaped-type-result-dims"])?;
    let is_of_buffer = |op: Op<'_>| {
        let tensor = op.operands().next().and_then(|tensor| tensor.defining_op());
        op.name() == "tensor.dim" && tensor.is_some_and(|op| op.name() == "bufferization.to_tensor")
    };
    module.rewrite(is_of_buffer, |emit, op| {
        let tensor = emit.ctx.value(op.operands[0])?.defining_op();
        let buffer = tensor.expect("it was chosen for that").operand(0)?.id();
        let size = emit.apply(
            "memref.dim",
            &[buffer, op.operands[1]],
            emit.ty(op.results[0])?,
        )?;
        emit.replace(op, [size.into()])
    })?;
    let kind = |op: Op<'_>| module.sites.kind(constant(op.operand(1).ok()?)?);
    let checks = module.find(|op| is_check(op) && kind(op) != Some(ErrorKind::Kernel))?;
    hoist::hoist(module.ctx, &checks)
}

/// Checks that each load and store is in bounds. The `affine` dialect must have been lowered.
pub(super) fn guard_elements(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(views::may_wrap, views::require_end)?;
    let mut loops = linear::Loops::default();
    guard_each(module, elements::applies, |emit, op| {
        elements::guard(emit, op, &mut loops)
    })
}

/// Removes the checks whose condition has folded to true.
pub(crate) fn remove_proven(module: &mut Module<'_>) -> Result<()> {
    let holds = |op: Op<'_>| {
        op.operand(0)
            .ok()
            .and_then(constant)
            .is_some_and(|ok| ok != 0)
    };
    let proven = module.find(|op| is_check(op) && holds(op))?;
    proven
        .into_iter()
        .try_for_each(|check| Ok(module.ctx.erase(check)?))
}
