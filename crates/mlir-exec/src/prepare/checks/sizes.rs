//! Checks that sizes agree where an op needs them to, and that no array gets a negative one.

use mlir_core::{Attribute, Type, TypeKind, ValueId, ValueOwner};

use super::linear::FARTHEST;
use super::views::require_sizes;
use crate::ir::{Emitter, Expr, Subject, error_at};
use crate::signatures::is_contiguous;
use crate::{ErrorKind, Result};

/// One dimension of one operand.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub operand: usize,
    pub axis: usize,
}

impl Axis {
    pub fn size(self, emit: &Emitter<'_>, op: &Subject) -> Result<Expr> {
        emit.size(op.operands[self.operand], self.axis)
    }

    pub fn describe(self, emit: &Emitter<'_>, op: &Subject) -> Result<String> {
        Ok(format!(
            "dimension {} of {}",
            self.axis,
            describe_operand(emit, op, self.operand)?
        ))
    }
}

/// Names an operand as the function's caller knows it, if it can.
fn describe_operand(emit: &Emitter<'_>, op: &Subject, operand: usize) -> Result<String> {
    Ok(match emit.ctx.value(op.operands[operand])?.owner() {
        ValueOwner::Argument(block, index)
            if block.owner().name() == "func.func"
                && block.region().first_block() == Some(block) =>
        {
            format!("argument {index}")
        }
        _ => format!("its operand {operand}"),
    })
}

/// Requires two sizes to be equal. The message has each after its part of `parts`.
pub(super) fn require_same(
    emit: &mut Emitter<'_>,
    parts: [&str; 2],
    [a, b]: [&Expr; 2],
) -> Result<()> {
    if a.known().is_some() && a.known() == b.known() {
        return Ok(());
    }
    emit.require(a.eq(b), ErrorKind::Shape, &[parts[0], parts[1], ""], [a, b])
}

pub(super) fn require_equal(
    emit: &mut Emitter<'_>,
    op: &Subject,
    first: Axis,
    second: Axis,
) -> Result<()> {
    if op.operands[first.operand] == op.operands[second.operand] && first.axis == second.axis {
        return Ok(());
    }
    let (a, b) = (first.size(emit, op)?, second.size(emit, op)?);
    if a.is_same(&b) {
        return Ok(());
    }
    let start = format!(
        "{} needs equal sizes, but {} is ",
        op.name,
        first.describe(emit, op)?
    );
    let middle = format!(" and {} is ", second.describe(emit, op)?);
    match a.known().zip(b.known()) {
        // MLIR's verifier compares static sizes only in an op that has no dynamic one.
        Some((a, b)) if a != b => Err(error_at(
            emit.ctx.op(op.id)?,
            format!("{start}{a}{middle}{b}"),
        )),
        _ => require_same(emit, [&start, &middle], [&a, &b]),
    }
}

/// Requires a dimension of the first operand to have the size `expected`.
fn require_size(emit: &mut Emitter<'_>, op: &Subject, axis: usize, expected: &Expr) -> Result<()> {
    let axis = Axis { operand: 0, axis };
    let start = format!("{} needs {} to be ", op.name, axis.describe(emit, op)?);
    require_same(
        emit,
        [&start, ", but it is "],
        [expected, &axis.size(emit, op)?],
    )
}

pub(super) fn same_shapes(
    emit: &mut Emitter<'_>,
    op: &Subject,
    except: Option<usize>,
) -> Result<()> {
    for operand in 1..op.operands.len() {
        if let (Some(shape), Some(_)) = (
            emit.shape(op.operands[0])?,
            emit.shape(op.operands[operand])?,
        ) {
            for axis in (0..shape.len()).filter(|&axis| Some(axis) != except) {
                require_equal(emit, op, Axis { operand: 0, axis }, Axis { operand, axis })?;
            }
        }
    }
    Ok(())
}

/// Requires the result's type to be right where it fixes the size of `axis`.
pub(super) fn require_result_size(
    emit: &mut Emitter<'_>,
    op: &Subject,
    axis: usize,
    size: Expr,
) -> Result<()> {
    let expected = emit.size(op.results[0], axis)?;
    if expected.known().is_none() {
        return Ok(());
    }
    let start = format!("{} needs dimension {axis} of its result to be ", op.name);
    require_same(emit, [&start, ", but it would be "], [&expected, &size])
}

/// Requires one part of a size to be neither negative nor so large that the sum could wrap around.
fn require_summand(emit: &mut Emitter<'_>, message: &str, part: &Expr) -> Result<()> {
    const MOST: i64 = FARTHEST >> 8;
    if part.known().is_some_and(|part| (0..MOST).contains(&part)) {
        return Ok(());
    }
    let (ok, parts) = (part.is_below(MOST), [message, ""]);
    emit.require(ok, ErrorKind::Shape, &parts, [part, part])
}

pub(super) fn concat(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let joined = emit.ctx.op(op.id)?.attribute("dim");
    let joined = joined.map_or(Ok(0), |axis| axis.to_i64(emit.ctx))? as usize;
    same_shapes(emit, op, Some(joined))?;
    for (axis, mut size) in emit.sizes(op.operands[0])?.into_iter().enumerate() {
        for &part in op.operands[1..].iter().filter(|_| axis == joined) {
            require_summand(emit, "tensor.concat cannot join parts of size ", &size)?;
            let part = emit.size(part, axis)?;
            require_summand(emit, "tensor.concat cannot join parts of size ", &part)?;
            size = size + part;
        }
        require_result_size(emit, op, axis, size)?;
    }
    Ok(())
}

pub(super) fn pad(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [lows, highs] = emit.mixed_lists(op, ["static_low", "static_high"], 1)?;
    for (axis, (low, high)) in lows.into_iter().zip(highs).enumerate() {
        let start = format!("tensor.pad cannot pad dimension {axis} by ");
        require_summand(emit, &start, &low)?;
        require_summand(emit, &start, &high)?;
        let size = emit.size(op.operands[0], axis)?;
        require_summand(emit, "tensor.pad cannot pad a dimension of size ", &size)?;
        require_result_size(emit, op, axis, low + size + high)?;
    }
    Ok(())
}

pub(super) fn insert_slice(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [_, sizes, _] = emit.slice_parts(op, 2)?;
    // The source may lack dimensions of size 1, but its dynamic ones are the slice's, in order.
    let sizes = sizes.into_iter().zip(emit.numbers(op, "static_sizes")?);
    let axes = emit
        .shape(op.operands[0])?
        .into_iter()
        .flatten()
        .enumerate();
    let dynamic = axes.filter(|&(_, size)| size == Type::DYNAMIC);
    for ((axis, _), (size, _)) in dynamic.zip(sizes.filter(|&(_, size)| size == Type::DYNAMIC)) {
        require_size(emit, op, axis, &size)?;
    }
    Ok(())
}

/// The product of `sizes`, which are not negative. It is -1 where it would overflow.
pub(super) fn element_count(emit: &Emitter<'_>, sizes: &[Expr]) -> Result<Expr> {
    let product = Expr::product(sizes.to_vec());
    if sizes.len() < 2 || product.known().is_some() {
        return Ok(product);
    }
    let (i64, f64) = (Type::integer(emit.ctx, 64)?, Type::f64(emit.ctx));
    let real = |size: &Expr| {
        size.convert("arith.index_cast", i64)
            .convert("arith.sitofp", f64)
    };
    let estimate = Expr::product(sizes.iter().map(real));
    Ok(estimate.lt(i64::MAX as f64).select(product, -1))
}

pub(super) fn expand_shape(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [sizes] = emit.mixed_lists(op, ["static_output_shape"], 1)?;
    require_sizes(emit, op, &sizes)?;
    for (axis, size) in sizes.iter().enumerate() {
        require_result_size(emit, op, axis, size.clone())?;
    }
    let groups = emit.groups(op)?;
    for (axis, group) in groups.iter().enumerate() {
        let count = element_count(emit, &sizes[group[0]..][..group.len()])?;
        require_size(emit, op, axis, &count)?;
    }
    let start = format!("{} cannot make ", op.name);
    let count = if groups.is_empty() {
        element_count(emit, &sizes)?
    } else {
        1.into()
    };
    require_same(emit, [&start, " element into "], [&1.into(), &count])
}

/// Fusion or a fold may remove the allocation, and then nothing else would refuse a negative size.
pub(super) fn new_array(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let is_doubtful = |size: &mlir_core::Value<'_>| {
        size.ty() == Type::index(emit.ctx)
            && (size.defining_op()).is_none_or(|op| !op.name().ends_with(".dim"))
    };
    let shape = emit.shape(op.results[0])?.unwrap_or_default();
    let sizes = (emit.ctx.op(op.id)?.operands())
        .skip(usize::from(op.name == "tensor.splat"))
        .take(shape.iter().filter(|&&size| size == Type::DYNAMIC).count());
    let parts = ["cannot allocate an array: the size ", " is negative"];
    for size in Vec::from_iter(sizes.filter(is_doubtful).map(Expr::of)) {
        if size.known().is_none_or(|size| size < 0) {
            emit.require(size.ge(0), ErrorKind::Kernel, &parts, [&size; 2])?;
        }
    }
    Ok(())
}

pub(super) fn collapse_sizes(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (sizes, groups) = (emit.sizes(op.operands[0])?, emit.groups(op)?);
    for axis in (0..sizes.len()).filter(|_| groups.is_empty()) {
        require_size(emit, op, axis, &1.into())?;
    }
    for (axis, group) in groups.into_iter().enumerate() {
        let count = element_count(emit, &sizes[group[0]..][..group.len()])?;
        if count.known().is_none() && group.len() > 1 {
            let message = format!("{} would overflow dimension {axis} of its result", op.name);
            emit.require(count.ge(0), ErrorKind::Shape, &[&message], [&count, &count])?;
        }
    }
    Ok(())
}

/// Each dimension of a group must go on where those after it end, unless it has one element.
pub(super) fn collapse_memref(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    collapse_sizes(emit, op)?;
    let source = op.operands[0];
    if is_contiguous(emit.ctx, emit.ty(source)?) {
        return Ok(());
    }
    let (sizes, (_, _, strides)) = (emit.sizes(source)?, emit.layout(source)?);
    let (empty, what) = (
        Expr::any(sizes.iter().map(|size| size.eq(0))),
        describe_operand(emit, op, 0)?,
    );
    for group in emit.groups(op)? {
        let (&last, outer) = group.split_last().expect("a group has a dimension");
        let (mut count, mut next) = (sizes[last].clone(), &strides[last] * &sizes[last]);
        for &axis in outer.iter().rev() {
            let (size, stride) = (&sizes[axis], &strides[axis]);
            let ok = next.eq(stride) | size.eq(1) | count.eq(1) | &empty;
            let start =
                format!("memref.collapse_shape needs dimension {axis} of {what} to have stride ");
            emit.require(
                ok,
                ErrorKind::Layout,
                &[&start, ", but it has stride ", ""],
                [&next, stride],
            )?;
            (count, next) = (count * size, size.eq(1).select(next, stride * size));
        }
    }
    Ok(())
}

/// A cast promises a rank, sizes and strides that its operand's type leaves open.
pub(super) fn cast(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(shape) = emit.shape(op.results[0])? else {
        return Ok(());
    };
    let start = format!(
        "{} needs {} to have rank ",
        op.name,
        describe_operand(emit, op, 0)?
    );
    let ranks = [&emit.rank(op.results[0])?, &emit.rank(op.operands[0])?];
    require_same(emit, [&start, ", but it has rank "], ranks)?;
    for (axis, size) in shape.into_iter().enumerate() {
        if size != Type::DYNAMIC {
            require_size(emit, op, axis, &size.into())?;
        }
    }
    require_layout(emit, op, op.operands[0], emit.ty(op.results[0])?)
}

pub(super) fn require_layout(
    emit: &mut Emitter<'_>,
    op: &Subject,
    mut source: ValueId,
    target: Type,
) -> Result<()> {
    let (
        TypeKind::MemRef {
            shape,
            element,
            memory_space,
            ..
        },
        Ok((strides, offset)),
    ) = (target.kind(emit.ctx)?, target.strides_and_offset(emit.ctx))
    else {
        return Ok(());
    };
    let contiguous = is_contiguous(emit.ctx, target);
    let open = vec![Type::DYNAMIC; shape.len()];
    if (contiguous && is_contiguous(emit.ctx, emit.ty(source)?))
        || (offset == Type::DYNAMIC && strides == open)
    {
        return Ok(());
    }
    if emit.shape(source)?.is_none() {
        let layout = Attribute::strided_layout(emit.ctx, Type::DYNAMIC, &open);
        let ranked = Type::memref_with(emit.ctx, &open, element, Some(layout), memory_space)?;
        source = emit.convert("memref.cast", source, ranked)?;
    }
    let (sizes, (_, start, actual)) = (emit.sizes(source)?, emit.layout(source)?);
    let (empty, what) = (
        Expr::any(sizes.iter().map(|size| size.eq(0))),
        describe_operand(emit, op, 0)?,
    );
    for axis in (0..shape.len()).rev() {
        let expected = match strides[axis] {
            _ if contiguous => Expr::product(sizes[axis + 1..].to_vec()),
            Type::DYNAMIC => continue,
            stride => stride.into(),
        };
        let ok = expected.eq(&actual[axis]) | sizes[axis].eq(1) | &empty;
        let start = format!(
            "{} needs dimension {axis} of {what} to have stride ",
            op.name
        );
        emit.require(
            ok,
            ErrorKind::Layout,
            &[&start, ", but it has stride ", ""],
            [&expected, &actual[axis]],
        )?;
    }
    if offset == Type::DYNAMIC {
        return Ok(());
    }
    let parts = [
        &format!("{} needs {what} to have offset ", op.name),
        ", but it has offset ",
        "",
    ];
    emit.require(
        start.eq(offset) | empty,
        ErrorKind::Layout,
        &parts,
        [&offset.into(), &start],
    )
}
