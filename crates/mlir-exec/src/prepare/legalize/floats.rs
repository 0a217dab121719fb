//! Operations on real numbers that MLIR lowers to another value, or not at all.

use mlir_core::{FloatKind, Type, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, is_tensor};

pub(super) fn clamp(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [value, low, high] = [0, 1, 2].map(|at| Expr::from(op.operands[at]));
    emit.replace(op, [value.max(low).min(high)])
}

pub(super) fn sine_and_cosine(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    emit.replace(
        op,
        ["math.sin", "math.cos"].map(|name| Expr::from(op.operands[0]).unary(name)),
    )
}

/// Rounds to the nearest, and then moves by one place where the op names another direction. LLVM
/// takes a rounding mode for a promise about the processor's state, not for a request.
pub(super) fn truncate(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let view = emit.ctx.op(op.id)?;
    let (wide, narrow) = (emit.element(op.operands[0])?, emit.element(op.results[0])?);
    let (Some(mode), TypeKind::Float(kind), false) = (
        view.attribute("roundingmode"),
        narrow.kind(emit.ctx)?,
        view.operands().any(is_tensor),
    ) else {
        return Ok(());
    };
    let exact = Expr::from(op.operands[0]);
    let nearest = exact.convert("arith.truncf", narrow);
    // A float's bits count its magnitude.
    let bits = nearest.convert("arith.bitcast", Type::integer(emit.ctx, kind.width())?);
    let [smaller, larger] = [-1, 1].map(|step| (&bits + step).convert("arith.bitcast", narrow));
    let size = |narrow: &Expr| narrow.convert("arith.extf", wide).abs();
    let inward = size(&nearest).gt(exact.abs()).select(smaller, &nearest);
    let outward = size(&nearest).lt(exact.abs()).select(larger, &nearest);
    let rounded = match mode.to_i64(emit.ctx)? {
        1 => exact.lt(0.0).select(outward, inward),
        2 => exact.lt(0.0).select(inward, outward),
        3 => inward,
        4 => (exact.abs() - size(&inward))
            .eq(size(&outward) - exact.abs())
            .select(outward, nearest),
        _ => nearest,
    };
    emit.replace(op, [rounded])
}

/// MLIR's expansion of the scaling ops also rewrites other ops, and changes their values.
pub(super) fn scale(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (f64, power) = (
        Type::f64(emit.ctx),
        Type::float(emit.ctx, FloatKind::F8E8M0FNU),
    );
    let wide = |value: Expr| value.convert("arith.extf", f64);
    let mut factor = wide(op.operands[1].into());
    if emit.element(op.operands[1])? != power {
        factor = wide(factor.convert("arith.truncf", power));
    }
    let value = wide(op.operands[0].into());
    let exact = if op.name == "arith.scaling_extf" {
        value * factor
    } else {
        value / factor
    };
    emit.replace(
        op,
        [exact.convert("arith.truncf", emit.element(op.results[0])?)],
    )
}
