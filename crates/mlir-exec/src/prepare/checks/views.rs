//! Checks that each view lies inside its array, and that a `dim` or a loop's step makes sense.

use mlir_core::{Op, Type, TypeKind, ValueOwner};

use super::elements::require_all_inside;
use super::linear::{Linear, reach};
use crate::ir::{Emitter, Expr, Subject, constant, is_public_function};
use crate::signatures::{element_type, is_contiguous};
use crate::{ErrorKind, Result};

type Guard = fn(&mut Emitter<'_>, &Subject) -> Result<()>;

fn guard_for(name: &str) -> Option<Guard> {
    Some(match name {
        "memref.subview" | "tensor.extract_slice" => |emit, op| slice(emit, op, 0),
        "tensor.insert_slice" | "tensor.parallel_insert_slice" => |emit, op| slice(emit, op, 1),
        "memref.view" => view,
        "memref.reinterpret_cast" => reinterpret_cast,
        "memref.dim" | "tensor.dim" => dim,
        "scf.for" | "scf.parallel" | "scf.forall" => steps,
        _ => return None,
    })
}

pub(super) fn applies(op: Op<'_>) -> bool {
    guard_for(op.name()).is_some()
}

pub(super) fn guard(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    guard_for(&op.name).map_or(Ok(()), |guard| guard(emit, op))
}

/// Requires that no size is negative, and gives whether any is zero, unless none can be.
pub(super) fn require_sizes(
    emit: &mut Emitter<'_>,
    op: &Subject,
    sizes: &[Expr],
) -> Result<Option<Expr>> {
    let doubtful = || {
        sizes
            .iter()
            .filter(|size| size.known().is_none_or(|size| size <= 0))
    };
    for size in doubtful() {
        let parts = [&format!("{}: the size ", op.name), " is negative"];
        emit.require(size.ge(0), ErrorKind::Kernel, &parts, [size, size])?;
    }
    Ok(doubtful().map(|size| size.eq(0)).reduce(|a, b| a | b))
}

fn slice(emit: &mut Emitter<'_>, op: &Subject, position: usize) -> Result<()> {
    let [offsets, sizes, strides] = emit.slice_parts(op, position + 1)?;
    let empty = require_sizes(emit, op, &sizes)?;
    for (axis, first) in offsets.into_iter().enumerate() {
        let last = &first + reach(emit.ctx, &strides[axis], &(&sizes[axis] - 1));
        let size = emit.size(op.operands[position], axis)?;
        require_all_inside(emit, op, axis, ([first, last], &size), empty.clone())?;
    }
    Ok(())
}

/// Requires the elements at `first` and `strides` from it to be among the `count` of a whole buffer.
fn require_in_buffer(
    emit: &mut Emitter<'_>,
    op: &Subject,
    first: Expr,
    [sizes, strides]: [Vec<Expr>; 2],
    count: Expr,
) -> Result<()> {
    let empty = require_sizes(emit, op, &sizes)?;
    let last: Vec<_> = sizes.iter().map(|size| size - 1).collect();
    let position = Linear {
        first,
        slopes: strides.into_iter().enumerate().collect(),
    };
    require_all_inside(
        emit,
        op,
        0,
        (position.extremes(emit.ctx, &last), &count),
        empty,
    )
}

/// A `memref.view` must lie inside the bytes that it reinterprets.
fn view(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some((element, _)) = element_type(emit.ctx, emit.element(op.results[0])?) else {
        return Ok(());
    };
    let mut dynamic = op.operands[2..].iter();
    let size = |known| match known {
        Type::DYNAMIC => Expr::from(*dynamic.next().expect("each dynamic size is an operand")),
        known => known.into(),
    };
    let mut sizes: Vec<_> = emit
        .shape(op.results[0])?
        .into_iter()
        .flatten()
        .map(size)
        .collect();
    sizes.push((element.size() as i64).into());
    let strides = (1..=sizes.len())
        .map(|inner| Expr::product(sizes[inner..].to_vec()))
        .collect();
    require_in_buffer(
        emit,
        op,
        emit.expr(op.operands[1])?,
        [sizes, strides],
        emit.size(op.operands[0], 0)?,
    )
}

/// The op counts from the start of the allocation, which is known only for a whole array.
fn reinterpret_cast(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let mut source = emit.ctx.value(op.operands[0])?;
    let keeps_base = |op: &Op<'_>| {
        matches!(
            op.name(),
            "memref.extract_strided_metadata"
                | "memref.cast"
                | "memref.reinterpret_cast"
                | "memref.subview"
        )
    };
    while let Some(view) = source.defining_op().filter(keeps_base) {
        source = view.operand(0)?;
    }
    let is_whole = match source.owner() {
        ValueOwner::Result(op, _) => matches!(
            op.name(),
            "memref.alloc" | "memref.alloca" | "memref.get_global"
        ),
        ValueOwner::Argument(block, _) => {
            is_public_function(block.owner()) && block.region().first_block() == Some(block)
        }
    };
    let is_ranked = matches!(source.ty().kind(emit.ctx)?, TypeKind::MemRef { .. });
    if !(is_whole && is_ranked && is_contiguous(emit.ctx, source.ty())) {
        return Ok(());
    }
    let count = Expr::product(emit.sizes(source.id())?);
    let [offset, sizes, strides] = emit.slice_parts(op, 1)?;
    require_in_buffer(emit, op, offset[0].clone(), [sizes, strides], count)
}

fn dim(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (axis, rank) = (emit.expr(op.operands[1])?, emit.rank(op.operands[0])?);
    let known = constant(emit.ctx.value(op.operands[1])?).zip(rank.known());
    if known.is_some_and(|(axis, rank)| (0..rank).contains(&axis)) {
        return Ok(());
    }
    let parts = [
        &format!("{}: there is no dimension ", op.name),
        " in an array of rank ",
        "",
    ];
    emit.require(
        axis.is_below(&rank),
        ErrorKind::Kernel,
        &parts,
        [&axis, &rank],
    )
}

/// A loop whose step is not positive would never end, or divide by zero as its iterations are counted.
fn steps(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [starts, ends, steps] = emit.loop_bounds(op)?;
    let is_unsigned = emit.ctx.op(op.id)?.attribute("unsignedCmp").is_some();
    for (dim, step) in steps.iter().enumerate() {
        if step.known().is_none_or(|step| step <= 0) {
            let ok = if is_unsigned {
                step.ne(0)
            } else {
                step.gt(0) | ends[dim].le(&starts[dim])
            };
            let step = step.convert("arith.index_cast", Type::index(emit.ctx));
            let parts = [&format!("{}: the step ", op.name), " is not positive"];
            emit.require(ok, ErrorKind::Kernel, &parts, [&step, &step])?;
        }
    }
    Ok(())
}

/// Whether the counter of this loop could step past the greatest index, and so start again.
pub(super) fn may_wrap(op: Op<'_>) -> bool {
    let known = |at| op.operand(at).ok().and_then(constant);
    let fits = known(1).zip(known(2));
    op.name() == "scf.for"
        && op.attribute("unsignedCmp").is_none()
        && op
            .operands()
            .take(1)
            .all(|start| start.ty() == Type::index(op.context()))
        && known(2) != Some(1)
        && fits.is_none_or(|(end, step)| end.checked_add(step).is_none())
}

pub(super) fn require_end(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [start, end, step] = emit.loop_bounds(op)?.map(|bounds| bounds[0].clone());
    let step = step.max(1);
    let last = &start + (&end - &start - 1).div_unsigned(&step) * &step;
    let ok = end.le(start) | last.le(Expr::from(i64::MAX) - &step);
    let parts = ["scf.for: a step of ", " from ", " overflows"];
    emit.require(ok, ErrorKind::Kernel, &parts, [&step, &last])
}
