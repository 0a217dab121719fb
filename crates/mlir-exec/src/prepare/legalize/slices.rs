//! Slices, casts and shapes that MLIR's folds crash on, or get wrong.

use mlir_core::{
    AffineExpr, AffineExprKind, Attribute, InsertionPoint, OpSpec, Type, TypeKind, Value, ValueId,
};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, is_memref};

/// The parts of a slice that both skips elements and drops dimensions. MLIR tells which it drops by
/// comparing strides, and crashes where the skipping has changed them.
fn confusing_parts(
    emit: &Emitter<'_>,
    op: &Subject,
    small: ValueId,
    first: usize,
) -> Result<Option<[Vec<Expr>; 3]>> {
    let [offsets, sizes, strides] = emit.slice_parts(op, first)?;
    let drops = emit
        .shape(small)?
        .is_some_and(|shape| shape.len() < sizes.len());
    let skips = strides.iter().any(|stride| stride.known() != Some(1));
    // What is dynamic in the op must stay so, for the types to agree.
    let spelled = |part: Vec<Expr>, name| -> Result<Vec<Expr>> {
        let as_written = |(value, written): (Expr, i64)| match written {
            Type::DYNAMIC => value.convert("arith.index_cast", Type::index(emit.ctx)),
            _ => value,
        };
        Ok(part
            .into_iter()
            .zip(emit.numbers(op, name)?)
            .map(as_written)
            .collect())
    };
    let parts = [
        spelled(offsets, "static_offsets")?,
        spelled(sizes, "static_sizes")?,
        spelled(strides, "static_strides")?,
    ];
    Ok((drops && skips).then_some(parts))
}

/// All of an array with these sizes, as the parts of a slice.
fn whole(sizes: &[Expr]) -> [Vec<Expr>; 3] {
    [
        vec![0.into(); sizes.len()],
        sizes.to_vec(),
        vec![1.into(); sizes.len()],
    ]
}

/// Skips first, and drops dimensions in a second slice.
pub(super) fn extract(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(parts) = confusing_parts(emit, op, op.results[0], 1)? else {
        return Ok(());
    };
    let (source, result, shape) = (
        emit.ty(op.operands[0])?,
        emit.ty(op.results[0])?,
        Emitter::static_parts(&parts[1]),
    );
    let full = match source.kind(emit.ctx)? {
        TypeKind::MemRef {
            element,
            memory_space,
            ..
        } => {
            let times = |(stride, step): (i64, &Expr)| match (stride, step.known()) {
                (0, _) | (_, Some(0)) => 0,
                (Type::DYNAMIC, _) | (_, None) => Type::DYNAMIC,
                (_, Some(step)) => stride.wrapping_mul(step),
            };
            let strides: Vec<_> = source
                .strides_and_offset(emit.ctx)?
                .0
                .into_iter()
                .zip(&parts[2])
                .map(times)
                .collect();
            let layout = Attribute::strided_layout(
                emit.ctx,
                result.strides_and_offset(emit.ctx)?.1,
                &strides,
            );
            Type::memref_with(emit.ctx, &shape, element, Some(layout), memory_space)?
        }
        _ => Type::tensor(emit.ctx, &shape, emit.element(op.operands[0])?)?,
    };
    let all = whole(&parts[1]);
    let skipped = emit.slice(&op.name, &op.operands[..1], parts, &[full])?;
    let dropped = emit.slice(&op.name, &skipped, all, &[result])?;
    emit.replace(op, [dropped[0].into()])
}

/// Adds the dimensions in an insertion of its own, and then skips.
pub(super) fn insert(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some([_, sizes, _]) = confusing_parts(emit, op, op.operands[0], 2)? else {
        return Ok(());
    };
    let full = Type::tensor(
        emit.ctx,
        &Emitter::static_parts(&sizes),
        emit.element(op.operands[0])?,
    )?;
    let dynamic = emit.dynamic_parts(&sizes)?;
    let arrays = [op.operands[0], emit.apply("tensor.empty", &dynamic, full)?];
    let expanded = emit.slice("tensor.insert_slice", &arrays, whole(&sizes), &[full])?;
    Ok(emit.ctx.set_operand(op.id, 0, expanded[0])?)
}

/// Replaces a cast that contradicts an earlier one, which folding would join into an invalid op.
/// Its check always fails, so any value of the type will do.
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
        let users: Vec<_> = view
            .uses()
            .map(|usage| (usage.user.id(), usage.operand_index))
            .collect();
        let (all, ty) = (whole(&emit.sizes(output)?), view.ty());
        let next = emit
            .ctx
            .op(op.id)?
            .next()
            .expect("a block ends with a terminator")
            .id();
        let hidden = emit.at(InsertionPoint::Before(next)).slice(
            "tensor.insert_slice",
            &[result, output],
            all,
            &[ty],
        )?;
        users
            .into_iter()
            .try_for_each(|(user, position)| emit.ctx.set_operand(user, position, hidden[0]))?;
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
