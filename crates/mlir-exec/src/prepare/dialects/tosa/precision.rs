//! Gives TOSA's ops the element types and zero points that MLIR can lower: one type throughout a
//! sum of floats, and constant zero points.

use mlir_core::{Attribute, OpSpec, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Subject};

pub(super) fn rewrite(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    match op.name.trim_start_matches("tosa.") {
        "conv2d" | "conv3d" | "depthwise_conv2d" | "transpose_conv2d" | "matmul" | "avg_pool2d" => {
            sum(emit, op)
        }
        "max_pool2d" if float_width(emit, op.operands[0])?.is_some_and(|width| width < 16) => {
            compute_in(emit, op, 1, Type::f32(emit.ctx))
        }
        // `arith` has no conversion between floats of one width.
        "cast" if float_width(emit, op.operands[0])?.is_some_and(|width| width < 32) => {
            let wide = cast(emit, op.operands[0], Type::f32(emit.ctx))?;
            Ok(emit.ctx.set_operand(op.id, 0, wide)?)
        }
        _ => Ok(()),
    }
}

fn float_width(emit: &Emitter<'_>, tensor: ValueId) -> Result<Option<u32>> {
    Ok(match emit.element(tensor)?.kind(emit.ctx)? {
        TypeKind::Float(kind) => Some(kind.width()),
        _ => None,
    })
}

pub(super) fn of_elements(emit: &Emitter<'_>, tensor: ValueId, element: Type) -> Result<Type> {
    Ok(Type::tensor(
        emit.ctx,
        &emit.shape(tensor)?.unwrap_or_default(),
        element,
    )?)
}

pub(super) fn cast(emit: &mut Emitter<'_>, tensor: ValueId, element: Type) -> Result<ValueId> {
    if emit.element(tensor)? == element {
        return Ok(tensor);
    }
    emit.convert("tosa.cast", tensor, of_elements(emit, tensor, element)?)
}

pub(super) fn zero_point(emit: &mut Emitter<'_>, element: Type) -> Result<ValueId> {
    let zero = Attribute::float(emit.ctx, element, 0.0)
        .or_else(|_| Attribute::integer(emit.ctx, element, 0))?;
    let ty = [Type::tensor(emit.ctx, &[1], element)?];
    let values = [(
        "values",
        Attribute::dense_from_attributes(emit.ctx, ty[0], &[zero])?,
    )];
    emit.value(OpSpec::new("tosa.const").attributes(&values).results(&ty))
}

/// Converts the first `count` operands to `element`, and the result back.
fn compute_in(emit: &mut Emitter<'_>, op: &Subject, count: usize, element: Type) -> Result<()> {
    for (position, &operand) in op.operands[..count].iter().enumerate() {
        let converted = cast(emit, operand, element)?;
        emit.ctx.set_operand(op.id, position, converted)?;
    }
    if emit.ctx.op(op.id)?.attribute("acc_type").is_some() {
        emit.ctx
            .set_attribute(op.id, "acc_type", Attribute::of_type(emit.ctx, element)?)?;
    }
    let (result, wanted) = (op.results[0], emit.element(op.results[0])?);
    emit.after(op.id)?.interpose(result, |emit| {
        emit.ctx
            .set_type(result, of_elements(emit, result, element)?)?;
        cast(emit, result, wanted)
    })
}

/// An op whose last two operands are zero points.
fn sum(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let count = op.operands.len() - 2;
    let is_constant = |emit: &Emitter<'_>, value| {
        emit.ctx.value(value).is_ok_and(|value| {
            value
                .defining_op()
                .is_some_and(|op| matches!(op.name(), "tosa.const" | "arith.constant"))
        })
    };
    let result = emit.element(op.results[0])?;
    let element = if float_width(emit, op.results[0])?.is_some() {
        // The zero point of a float is always zero. A sum may be more exact than its type asks.
        let element = if result == Type::f64(emit.ctx) {
            result
        } else {
            Type::f32(emit.ctx)
        };
        compute_in(emit, op, count, element)?;
        element
    } else if op.name == "tosa.avg_pool2d"
        || op.operands[count..]
            .iter()
            .all(|&point| is_constant(emit, point))
    {
        return Ok(());
    } else {
        for (position, &point) in op.operands[count..].iter().enumerate() {
            let (values, point) = (
                cast(emit, op.operands[position], result)?,
                cast(emit, point, result)?,
            );
            let operands = [point, emit.build(0)?];
            let point = emit.apply("tensor.extract", &operands, result)?;
            let ones = vec![1; emit.sizes(values)?.len()];
            let point = emit.convert(
                "tensor.from_elements",
                point,
                Type::tensor(emit.ctx, &ones, result)?,
            )?;
            let centred = emit.apply("tosa.sub", &[values, point], emit.ty(values)?)?;
            emit.ctx.set_operand(op.id, position, centred)?;
        }
        result
    };
    let zero = zero_point(emit, element)?;
    (count..count + 2).try_for_each(|position| Ok(emit.ctx.set_operand(op.id, position, zero)?))
}
