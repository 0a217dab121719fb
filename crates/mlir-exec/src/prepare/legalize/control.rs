//! Loops and switches whose lowering works with too few bits.

use mlir_core::{Attribute, InsertionPoint, Type, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

/// Switches on the number of the matching case, since the lowering compares only 32 bits.
pub(super) fn index_switch(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (cases, index) = (emit.numbers(op, "cases")?, Expr::from(op.operands[0]));
    let places: Vec<_> = (0..cases.len() as i64).collect();
    let mut chosen = emit.build(-1)?;
    for (&case, &place) in cases.iter().zip(&places) {
        chosen = emit.build(index.eq(case).select(place, chosen))?;
    }
    emit.ctx.set_operand(op.id, 0, chosen)?;
    Ok(emit
        .ctx
        .set_attribute(op.id, "cases", Attribute::i64_array(emit.ctx, &places))?)
}

/// Keeps the counter of an `scf.for` from wrapping around as it steps past the end, which would
/// start the loop again. A narrow counter becomes an `index`, as the optimizer also needs.
pub(super) fn count_in_indices(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, index) = (emit.ctx.op(op.id)?, Type::index(emit.ctx));
    let (body, is_unsigned) = (view.body()?, view.attribute("unsignedCmp").is_some());
    let (body, counter, ty) = (body.id(), body.argument(0)?.id(), body.argument(0)?.ty());
    let [start, end, step] = emit.loop_bounds(op)?.map(|bounds| bounds[0].clone());
    match ty.kind(emit.ctx)? {
        TypeKind::Integer { width, .. } if width < 64 || (width == 64 && !is_unsigned) => {
            let cast = if is_unsigned {
                "arith.index_castui"
            } else {
                "arith.index_cast"
            };
            let bounds =
                emit.build_all([start, end, step].map(|bound| bound.convert(cast, index)))?;
            for (position, bound) in bounds.into_iter().enumerate() {
                emit.ctx.set_operand(op.id, position, bound)?;
            }
            emit.ctx.remove_attribute(op.id, "unsignedCmp")?;
            let users = emit.ctx.value(counter)?.uses();
            let users: Vec<_> = users
                .map(|usage| (Subject::of(usage.user), usage.operand_index))
                .collect();
            emit.ctx.set_type(counter, index)?;
            let narrow = emit
                .at(InsertionPoint::Start(body))
                .convert(cast, counter, ty)?;
            for (user, position) in users {
                if user.name == cast {
                    emit.ctx.replace_op(user.id, &[counter])?;
                } else {
                    emit.ctx.set_operand(user.id, position, narrow)?;
                }
            }
        }
        // A step that is longer than the loop does what one of just that length does.
        TypeKind::Index if step.known().is_none_or(|step| step > i64::from(i32::MAX)) => {
            let step = emit.build(step.min_unsigned((end - start).binary("arith.maxui", 1)))?;
            emit.ctx.set_operand(op.id, 2, step)?;
        }
        _ => {}
    }
    Ok(())
}
