//! Moves out of loops the integers and the checks that do not change in them, so that bounds and
//! indices show what they depend on.

use mlir_core::{InsertionPoint, Op, OpId, Type, TypeKind, Value};

use super::edit::{Loop, redirect};
use crate::Result;
use crate::ir::{Expr, Module, constant, is_check, is_loop};
use crate::model::Opcode;
use crate::read::{Counted, Touch, is_inside, touches};

/// Makes each load and store of a slice that a loop takes go to the array itself.
pub(super) fn look_through_views(module: &mut Module<'_>) -> Result<()> {
    fn in_array(op: Op<'_>) -> Option<Touch<'_>> {
        let is_in_loop = |touch: &Touch<'_>| {
            (touch.buffer.defining_op()).is_some_and(|view| view.ancestors().any(is_loop))
        };
        let first = Touch::of_element(op);
        let all = std::iter::successors(first, |touch| {
            touch.in_source().filter(|_| is_in_loop(touch))
        });
        all.skip(1).last()
    }
    module.rewrite(
        |op| in_array(op).is_some(),
        |emit, op| {
            let (touch, index) = (in_array(emit.ctx.op(op.id)?), Type::index(emit.ctx));
            let touch = touch.expect("it was just found");
            let indices = touch.indices.iter().flatten().map(|sum| sum.to_expr(index));
            let (buffer, indices): (_, Vec<_>) = (touch.buffer.id(), indices.collect());
            redirect(emit, op.id, buffer, &indices)
        },
    )
}

/// Whether `op` gives an integer or a constant, and may run where the source would not run it.
fn is_movable(op: Op<'_>) -> bool {
    let is_integer = |value: Value<'_>| {
        let kind = value.ty().kind(op.context());
        matches!(kind, Ok(TypeKind::Index | TypeKind::Integer { .. }))
    };
    let second = op.operand(1).ok().and_then(constant);
    match (op.name(), Opcode::named(op.name())) {
        ("arith.constant", _) => true,
        ("memref.dim", _) => {
            let shape = op
                .operand(0)
                .and_then(|array| array.ty().shape(op.context()));
            (shape.ok().flatten().zip(second))
                .is_some_and(|(shape, dim)| (0..shape.len() as i64).contains(&dim))
        }
        (_, Some(opcode)) if opcode.may_trap() => {
            op.results().all(is_integer) && second.is_some_and(|divisor| divisor > 0)
        }
        (_, opcode) => opcode.is_some() && op.results().all(is_integer),
    }
}

pub(super) fn hoist(module: &mut Module<'_>) -> Result<()> {
    let loops = module.find(|op| matches!(op.name(), "scf.for" | "scf.parallel"))?;
    loops
        .into_iter()
        .rev()
        .try_for_each(|id| hoist_from(module, id))
}

fn hoist_from(module: &mut Module<'_>, id: OpId) -> Result<()> {
    let is_fixed = |module: &Module<'_>, op| -> Result<bool> {
        let (op, around) = (module.ctx.op(op)?, module.ctx.op(id)?);
        Ok(op.operands().all(|operand| !is_inside(operand, around)))
    };
    for op in crate::ir::find(module.ctx, id, is_movable)? {
        if is_fixed(module, op)? {
            module.ctx.move_op(op, InsertionPoint::Before(id))?;
        }
    }
    let op = module.ctx.op(id)?;
    let checks: Vec<_> = op
        .children()
        .filter(|&op| is_check(op))
        .map(Op::id)
        .collect();
    // A call or an assertion before a check would show that it had moved.
    let Some(around) = Counted::of(op).filter(|_| !checks.is_empty() && touches(op).is_ok()) else {
        return Ok(());
    };
    let around = Loop::of(around);
    for check in checks {
        if is_fixed(module, check)? {
            let ok = Expr::from(module.ctx.op(check)?.operand(0)?.id());
            let ok = module
                .before(id)?
                .build(around.end.le(&around.start) | ok)?;
            module.ctx.move_op(check, InsertionPoint::Before(id))?;
            module.ctx.set_operand(check, 0, ok)?;
        }
    }
    Ok(())
}
