//! TOSA's ops on unsigned integers, which MLIR's lowering refuses or reads as signed.

use mlir_core::{Attribute, Signedness, Type, TypeKind, ValueId};

use super::precision::of_elements;
use crate::Result;
use crate::ir::{Emitter, Subject};

const CAST: &str = "builtin.unrealized_conversion_cast";

/// The ops whose values depend on the sign of their integers.
const SIGNED: &str = "abs argmax arithmetic_right_shift avg_pool2d cast clamp conv2d conv3d depthwise_conv2d greater greater_equal intdiv \
    matmul max_pool2d maximum minimum mul reduce_max reduce_min resize transpose_conv2d";

/// Makes an op work on signless integers. If their sign matters, they are twice as wide.
pub(super) fn rewrite(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, name) = (emit.ctx.op(op.id)?, op.name.trim_start_matches("tosa."));
    // `rescale` has attributes for the sign, and the others only hand values on.
    if view.region_count() > 0
        || matches!(name, "const" | "rescale" | "yield")
        || name.starts_with("variable")
    {
        return Ok(());
    }
    let factor = 1 + u32::from(SIGNED.split(' ').any(|signed| signed == name));
    let unsigned = |emit: &Emitter<'_>, value| -> Result<_> {
        Ok(match emit.element(value)?.kind(emit.ctx)? {
            TypeKind::Integer {
                width,
                signedness: Signedness::Unsigned,
                ..
            } if emit.shape(value)?.is_some() => Some((
                width,
                Type::integer(emit.ctx, width)?,
                Type::integer(emit.ctx, factor * width)?,
            )),
            _ => None,
        })
    };
    for (position, &operand) in op.operands.iter().enumerate() {
        if let Some((_, same, wide)) = unsigned(emit, operand)? {
            let signless = convert(emit, CAST, operand, same)?;
            let widened = convert(emit, "arith.extui", signless, wide)?;
            emit.ctx.set_operand(op.id, position, widened)?;
        }
    }
    for &result in &op.results {
        let (Some((width, same, wide)), element) = (unsigned(emit, result)?, emit.element(result)?)
        else {
            continue;
        };
        for limit in ["min_val", "max_val"] {
            if let Some(old) = emit.ctx.op(op.id)?.attribute(limit) {
                let new = Attribute::integer(emit.ctx, wide, old.to_i64(emit.ctx)?.into())?;
                emit.ctx.set_attribute(op.id, limit, new)?;
            }
        }
        let saturates = name == "cast"
            && matches!(
                emit.element(op.operands[0])?.kind(emit.ctx)?,
                TypeKind::Float(_)
            );
        emit.after(op.id)?.interpose(result, |emit| {
            emit.ctx
                .set_type(result, of_elements(emit, result, wide)?)?;
            let fitted = if saturates {
                saturate(emit, result, width)?
            } else {
                result
            };
            let narrow = convert(emit, "arith.trunci", fitted, same)?;
            convert(emit, CAST, narrow, element)
        })?;
    }
    Ok(())
}

fn convert(emit: &mut Emitter<'_>, name: &str, tensor: ValueId, element: Type) -> Result<ValueId> {
    if emit.element(tensor)? == element {
        return Ok(tensor);
    }
    emit.convert(name, tensor, of_elements(emit, tensor, element)?)
}

fn saturate(emit: &mut Emitter<'_>, tensor: ValueId, width: u32) -> Result<ValueId> {
    let limit = |value| {
        Attribute::integer(emit.ctx, emit.element(tensor)?, value).map_err(crate::Error::from)
    };
    let limits = [
        ("min_val", limit(0)?),
        (
            "max_val",
            limit(u64::MAX as i128 >> 64_u32.saturating_sub(width))?,
        ),
    ];
    let (operands, ty) = ([tensor], [emit.ty(tensor)?]);
    emit.value(
        mlir_core::OpSpec::new("tosa.clamp")
            .operands(&operands)
            .attributes(&limits)
            .results(&ty),
    )
}
