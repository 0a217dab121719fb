//! Casts and results whose shapes MLIR gets wrong.

use mlir_core::{AffineExpr, AffineExprKind, OpSpec, Type, Value};

use super::slices::whole;
use crate::ir::{Emitter, Expr, Subject, is_memref};
use crate::{ErrorKind, Result};

/// Replaces a size of an array whose cast hides a rank of zero, which folding would make an invalid
/// op. No axis is in range, so any value will do.
pub(super) fn size_of_scalar(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let mut array = emit.ctx.value(op.operands[0])?;
    while let Some(cast) = array
        .defining_op()
        .filter(|op| op.name().ends_with(".cast"))
    {
        array = cast.operand(0)?;
    }
    match emit
        .shape(array.id())?
        .is_some_and(|shape| shape.is_empty())
    {
        true => emit.replace(op, [0.into()]),
        false => Ok(()),
    }
}

/// Replaces a cast that contradicts an earlier one, which folding would join into an invalid op.
/// It fails even for an empty array, so any value of the type will do.
pub(super) fn impossible_cast(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(shape) = emit.shape(op.results[0])? else {
        return Ok(());
    };
    let before = |value: &Value<'_>| {
        let cast = emit
            .ctx
            .value(value.id())
            .ok()?
            .defining_op()
            .filter(|cast| cast.name() == op.name)?;
        cast.operand(0).ok()
    };
    let differ = |(&a, &b): (&i64, &i64)| a != b && a != Type::DYNAMIC && b != Type::DYNAMIC;
    let result = emit.ty(op.results[0])?;
    let contradicts = |earlier: Value<'_>| {
        let layouts = earlier
            .ty()
            .strides_and_offset(emit.ctx)
            .ok()
            .zip(result.strides_and_offset(emit.ctx).ok());
        let other_layout = layouts.is_some_and(|(a, b)| {
            differ((&a.1, &b.1))
                || (a.0.iter().zip(&b.0).zip(&shape)).any(|(pair, &size)| size > 1 && differ(pair))
        });
        let known = earlier.ty().shape(emit.ctx).ok().flatten();
        other_layout
            || known.is_some_and(|known| {
                known.len() != shape.len() || known.iter().zip(&shape).any(differ)
            })
    };
    if !std::iter::successors(Some(emit.ctx.value(op.operands[0])?), before).any(contradicts) {
        return Ok(());
    }
    let (zero, message) = (
        Expr::from(0),
        format!("{} contradicts an earlier cast", op.name),
    );
    emit.require(zero.ne(0), ErrorKind::Kernel, &[&message], [&zero, &zero])?;
    let any = if is_memref(emit.ctx.value(op.results[0])?) {
        emit.value(OpSpec::new("ub.poison").results(&[result]))?
    } else {
        let zeros = emit.build_all(
            shape
                .iter()
                .filter(|&&size| size == Type::DYNAMIC)
                .map(|_| 0.into()),
        )?;
        emit.apply("tensor.empty", &zeros, result)?
    };
    emit.replace(op, [any.into()])
}

/// MLIR takes a dynamic size of a linalg result from the loops, which is wrong where the output is
/// indexed by more than a loop. So the result is inserted into the output, whose sizes are right.
pub(super) fn hide_result_shape(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let maps = emit.ctx.op(op.id)?.attribute("indexing_maps");
    let maps = maps.map_or(Ok(Vec::new()), |maps| maps.to_array(emit.ctx))?;
    for ((&result, &output), map) in op
        .results
        .iter()
        .rev()
        .zip(op.operands.iter().rev())
        .zip(maps.into_iter().rev())
    {
        let (view, indices) = (
            emit.ctx.value(result)?,
            map.to_affine_map(emit.ctx)?.results(emit.ctx)?,
        );
        let is_misread = |(index, size): (&AffineExpr, i64)| {
            size == Type::DYNAMIC && !matches!(index.kind(emit.ctx), Ok(AffineExprKind::Dim(_)))
        };
        let is_hidden = view.uses().all(|usage| {
            usage.user.name() == "tensor.insert_slice"
                && usage.user.operand(1).is_ok_and(|into| into.id() == output)
        });
        if is_hidden
            || !indices
                .iter()
                .zip(emit.shape(result)?.unwrap_or_default())
                .any(is_misread)
        {
            continue;
        }
        let (all, ty) = (whole(emit, &emit.sizes(output)?), view.ty());
        emit.after(op.id)?.interpose(result, |emit| {
            Ok(emit.slice("tensor.insert_slice", &[result, output], all, &[ty])?[0])
        })?;
    }
    Ok(())
}

/// The decomposition of `linalg.softmax` gives its result the input's type.
pub(super) fn one_type_for_softmax(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(&result) = op.results.first() else {
        return Ok(());
    };
    let ty = emit.ty(result)?;
    if emit.ty(op.operands[0])? != ty {
        let input = emit.convert("tensor.cast", op.operands[0], ty)?;
        emit.ctx.set_operand(op.id, 0, input)?;
    }
    Ok(())
}
