//! TOSA's arithmetic on shapes. MLIR lowers only the ops whose shape operands are constants.

use std::collections::HashMap;

use mlir_core::{Attribute, AttributeKind, Context, Op, OpSpec, Type, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Module, Subject, dialect};

type Shapes = HashMap<ValueId, Vec<Expr>>;

fn makes_shape(op: Op<'_>) -> bool {
    dialect(op) == "tosa" && (op.name().ends_with("_shape") || op.name() == "tosa.dim")
}

/// Makes a constant of each shape that is known, and lowers the slices and reshapes that use
/// another. Returns whether there was any arithmetic.
pub(super) fn evaluate(module: &mut Module<'_>) -> Result<bool> {
    let (mut shapes, mut computes) = (Shapes::new(), false);
    module.rewrite(makes_shape, |emit, op| {
        let Some(extents) = extents(emit, op, &shapes)? else {
            return Ok(());
        };
        computes |= op.name != "tosa.const_shape";
        let mut result = op.results[0];
        if let Some(known) = extents.iter().map(Expr::known).collect::<Option<Vec<_>>>() {
            let ty = Type::tensor(emit.ctx, &[known.len() as i64], Type::index(emit.ctx))?;
            let (values, results) = (
                [("values", Attribute::dense(emit.ctx, ty, &known)?)],
                [emit.ty(result)?],
            );
            result = emit.value(
                OpSpec::new("tosa.const_shape")
                    .attributes(&values)
                    .results(&results),
            )?;
            emit.ctx.replace_op(op.id, &[result])?;
        }
        shapes.insert(result, extents);
        Ok(())
    })?;
    module.rewrite(
        |op| op.name() == "tosa.slice",
        |emit, op| slice(emit, op, &shapes),
    )?;
    module.rewrite(
        |op| op.name() == "tosa.reshape",
        |emit, op| reshape(emit, op, &shapes),
    )?;
    for op in module.find(makes_shape)?.into_iter().rev() {
        if !module.ctx.op(op)?.result(0)?.is_used() {
            module.ctx.erase(op)?;
        }
    }
    Ok(computes)
}

/// The integers of a `tosa.const` or a `tosa.const_shape`.
fn constants(ctx: &Context, value: ValueId) -> Option<Vec<i64>> {
    let AttributeKind::DenseElements(elements) = ctx
        .value(value)
        .ok()?
        .defining_op()?
        .attribute("values")?
        .kind(ctx)
        .ok()?
    else {
        return None;
    };
    (0..elements.len())
        .map(|at| elements.get(at).ok()?.to_i64(ctx).ok())
        .collect()
}

fn extents(emit: &Emitter<'_>, op: &Subject, shapes: &Shapes) -> Result<Option<Vec<Expr>>> {
    let name = op
        .name
        .trim_start_matches("tosa.")
        .trim_end_matches("_shape");
    if name == "dim" {
        let axis = emit
            .ctx
            .op(op.id)?
            .attribute("axis")
            .map_or(Ok(0), |axis| axis.to_i64(emit.ctx))?;
        return Ok(Some(vec![emit.size(op.operands[0], axis as usize)?]));
    }
    let operand = |at: usize| shapes.get(op.operands.get(at)?);
    let number = |at: usize| usize::try_from(*constants(emit.ctx, op.operands[at])?.first()?).ok();
    let one = |at: usize, a: &Expr| {
        let b = || operand(1)?.get(at);
        let size = || a.known().filter(|&size| size > 0);
        Some(match name {
            "add" => a + b()?,
            "sub" => a - b()?,
            "mul" => a * b()?,
            "div_floor" => a / b()?,
            "div_ceil" => (a + b()? - 1) / b()?,
            "mod" => a - a / b()? * b()?,
            "max" => a.max(b()?),
            "min" => a.min(b()?),
            "exp2" => 2_i64.checked_pow(a.known()?.try_into().ok()?)?.into(),
            "log2_floor" => i64::from(size()?.ilog2()).into(),
            "log2_ceil" => i64::from((size()? - 1).checked_ilog2().map_or(0, |log| log + 1)).into(),
            _ => return None,
        })
    };
    let all = || match name {
        "const" => Some(
            constants(emit.ctx, op.results[0])?
                .into_iter()
                .map(Expr::from)
                .collect(),
        ),
        "concat" => Some(
            (0..op.operands.len())
                .map(|at| operand(at).cloned())
                .collect::<Option<Vec<_>>>()?
                .concat(),
        ),
        "slice" => Some(operand(0)?.get(number(1)?..)?.get(..number(2)?)?.to_vec()),
        _ => operand(0)?
            .iter()
            .enumerate()
            .map(|(at, a)| one(at, a))
            .collect(),
    };
    Ok(all())
}

fn replace_by_cast(emit: &mut Emitter<'_>, op: &Subject, tensor: ValueId) -> Result<()> {
    let cast = emit.convert("tensor.cast", tensor, emit.ty(op.results[0])?)?;
    emit.replace(op, [cast.into()])
}

/// A size of -1 takes all the rest.
fn slice(emit: &mut Emitter<'_>, op: &Subject, shapes: &Shapes) -> Result<()> {
    let (source, [Some(starts), Some(sizes)]) = (
        op.operands[0],
        [1, 2].map(|at| shapes.get(&op.operands[at])),
    ) else {
        return Ok(());
    };
    let whole = emit.sizes(source)?;
    if whole.len() != sizes.len() || whole.len() != starts.len() {
        return Ok(());
    }
    let size = |axis: usize| match sizes[axis].known() {
        Some(-1) => &whole[axis] - &starts[axis],
        _ => sizes[axis].clone(),
    };
    let sizes: Vec<_> = (0..whole.len()).map(size).collect();
    let ty = Type::tensor(
        emit.ctx,
        &Emitter::static_parts(&sizes),
        emit.element(source)?,
    )?;
    let part = emit.slice(
        "tensor.extract_slice",
        &[source],
        [starts.clone(), sizes, vec![1.into(); whole.len()]],
        &[ty],
    )?;
    replace_by_cast(emit, op, part[0])
}

/// A size of -1 is what the others leave.
fn reshape(emit: &mut Emitter<'_>, op: &Subject, shapes: &Shapes) -> Result<()> {
    let source = op.operands[0];
    let (Some(sizes), Some(_)) = (shapes.get(&op.operands[1]), emit.shape(source)?) else {
        return Ok(());
    };
    if sizes.iter().all(|size| size.known().is_some()) {
        return Ok(());
    }
    let is_given = |size: &Expr| size.known() != Some(-1);
    let rest = Expr::product(emit.sizes(source)?)
        / Expr::product(sizes.iter().filter(|&size| is_given(size)).cloned()).max(1);
    let sizes: Vec<_> = sizes
        .iter()
        .map(|size| if is_given(size) { size } else { &rest }.clone())
        .collect();
    let ty = Type::tensor(
        emit.ctx,
        &Emitter::static_parts(&sizes),
        emit.element(source)?,
    )?;
    let (list, values) = (
        Type::tensor(emit.ctx, &[sizes.len() as i64], Type::index(emit.ctx))?,
        emit.build_all(sizes)?,
    );
    let operands = [source, emit.apply("tensor.from_elements", &values, list)?];
    let reshaped = emit.apply("tensor.reshape", &operands, ty)?;
    replace_by_cast(emit, op, reshaped)
}
