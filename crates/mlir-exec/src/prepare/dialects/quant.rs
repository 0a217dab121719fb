//! Quantized values as the integers that store them.

use mlir_core::{Attribute, AttributeKind, Op, OpSpec, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Expr, Module, Subject, defined_values};
use crate::prepare::legalize;
use crate::signatures::storage_type;

const HIDES: &str = "exec.hides";

pub(super) fn defines_quantized(op: Op<'_>) -> bool {
    let ctx = op.context();
    defined_values(op).any(|value| {
        let element = value.ty().element(ctx).ok().flatten();
        storage_type(ctx, element.unwrap_or(value.ty())).is_some()
    })
}

pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    let quantizes = !module.find(|op| op.name() == "quant.qcast")?.is_empty();
    module.rewrite(|op| op.name() == "quant.dcast", hide_operand)?;
    module.run(&["func.func(lower-quant-ops)"])?;
    module.rewrite(
        |op| op.attribute(HIDES).is_some(),
        |emit, op| emit.replace(op, [op.operands[0].into()]),
    )?;
    module.retype(storage_type)?;
    module.rewrite(
        |op| op.name() == "quant.scast",
        |emit, op| match emit.types(&op.operands)? == emit.types(&op.results)? {
            true => emit.replace(op, [op.operands[0].into()]),
            false => emit.rename(op, "builtin.unrealized_conversion_cast", &op.operands),
        },
    )?;
    module.rewrite(|op| op.name() == "tosa.const", retype_values)?;
    if quantizes {
        legalize::elementwise(module)?;
        module.rewrite(
            |op| matches!(op.name(), "arith.fptosi" | "arith.fptoui"),
            saturate,
        )?;
    }
    Ok(())
}

/// MLIR would fold a `quant.dcast` of a `quant.qcast` to the value before its rounding.
fn hide_operand(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (mark, ty) = (
        [(HIDES, Attribute::unit(emit.ctx))],
        emit.types(&op.operands)?,
    );
    let cast = OpSpec::new("builtin.unrealized_conversion_cast").operands(&op.operands);
    let hidden = emit.value(cast.attributes(&mark).results(&ty))?;
    Ok(emit.ctx.set_operand(op.id, 0, hidden)?)
}

/// `quant.qcast` clamps, but MLIR lowers it to a conversion that is poison out of range.
fn saturate(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let TypeKind::Integer {
        width: width @ ..=32,
        ..
    } = emit.ty(op.results[0])?.kind(emit.ctx)?
    else {
        return Ok(());
    };
    let least = if op.name == "arith.fptosi" {
        -1 << (width - 1)
    } else {
        0_i64
    };
    let (real, most) = (Expr::from(op.operands[0]), least + (1 << width) - 1);
    emit.after(op.id)?.interpose(op.results[0], |emit| {
        let capped = real.ge(most as f64).select(most, op.results[0]);
        emit.build(real.gt(least as f64).select(capped, least))
    })
}

/// The integers of a quantized constant need not have had its signedness.
fn retype_values(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (ty, values) = (
        emit.ty(op.results[0])?,
        emit.ctx.op(op.id)?.attribute("values"),
    );
    if let Some(AttributeKind::DenseElements(elements)) =
        values.map(|values| values.kind(emit.ctx)).transpose()?
        && elements.ty() != ty
    {
        let values = Attribute::dense_from_bytes(emit.ctx, ty, &elements.bytes()?)?;
        emit.ctx.set_attribute(op.id, "values", values)?;
    }
    Ok(())
}
