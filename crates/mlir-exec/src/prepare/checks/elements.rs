//! Checks that each element that is loaded or stored is in bounds.

use mlir_core::{AffineExprKind, InsertionPoint, Op, OpSpec, Type, TypeKind, ValueId};

use super::linear::{FARTHEST, Loops};
use crate::ir::{Emitter, Expr, Subject, error_at};
use crate::signatures::is_contiguous;
use crate::{ErrorKind, Result};

/// Which operand of an op of this name is the array that it accesses. The indices follow it.
fn array_operand(name: &str) -> Option<usize> {
    Some(match name.split_once('.')? {
        ("memref", "load" | "generic_atomic_rmw") | ("tensor", "extract") => 0,
        ("memref", "store" | "atomic_rmw") | ("tensor", "insert") => 1,
        ("vector", "store" | "transfer_write" | "insert") => 1,
        (
            "vector",
            "load" | "transfer_read" | "maskedload" | "maskedstore" | "gather" | "scatter"
            | "expandload" | "compressstore" | "extract",
        ) => 0,
        _ => return None,
    })
}

pub(super) fn applies(op: Op<'_>) -> bool {
    array_operand(op.name()).is_some()
}

/// Requires `index` to be below `size`, which is that of dimension `axis`, unless `excused`.
pub(super) fn require_inside(
    emit: &mut Emitter<'_>,
    op: &Subject,
    axis: usize,
    [index, size]: [&Expr; 2],
    excused: Option<Expr>,
) -> Result<()> {
    if let (Some(index), Some(size)) = (index.known(), size.known())
        && (0..size).contains(&index)
    {
        return Ok(());
    }
    let ok = Expr::any(excused.into_iter().chain([index.is_below(size)]));
    let parts = [
        &format!("{}: index ", op.name),
        &format!(" is out of bounds for dimension {axis} of size "),
        "",
    ];
    emit.require(ok, ErrorKind::Kernel, &parts, [index, size])
}

/// As [`require_inside`], for two indices and all between them.
pub(super) fn require_all_inside(
    emit: &mut Emitter<'_>,
    op: &Subject,
    axis: usize,
    ([first, last], size): ([Expr; 2], &Expr),
    excused: Option<Expr>,
) -> Result<()> {
    let worst = match (first.known(), size.known()) {
        (Some(first), Some(size)) if (0..size).contains(&first) => last,
        _ => first.is_below(size).select(last, first),
    };
    require_inside(emit, op, axis, [&worst, size], excused)
}

pub(super) fn guard(emit: &mut Emitter<'_>, op: &Subject, loops: &mut Loops) -> Result<()> {
    let position = array_operand(&op.name).expect("it is an access");
    let array = op.operands[position];
    if matches!(op.name.as_str(), "vector.extract" | "vector.insert") {
        let [indices] = emit.mixed_lists(op, ["static_position"], position + 1)?;
        let is_scalable = matches!(emit.ty(array)?.kind(emit.ctx)?, TypeKind::Vector { scalable, .. } if scalable.contains(&true));
        for (axis, index) in indices.iter().enumerate().filter(|_| !is_scalable) {
            require_inside(emit, op, axis, [index, &emit.size(array, axis)?], None)?;
        }
        return Ok(());
    }
    let rank = emit.shape(array)?.map_or(0, |shape| shape.len());
    let (indices, rest) = op.operands[position + 1..].split_at(rank);
    let moved = if position == 0 {
        op.results.first()
    } else {
        op.operands.first()
    };
    let lanes = match moved {
        Some(&moved) if emit.ty(moved)? != emit.element(array)? => {
            emit.shape(moved)?.unwrap_or_default()
        }
        _ => Vec::new(),
    };
    // How many elements the op touches along each dimension. `None` where it keeps inside by itself.
    let mut counts = vec![Some(1); rank];
    match op.name.trim_start_matches("vector.") {
        "gather" | "scatter" => return masked(emit, op, array, indices, rest[1], Some(rest[0])),
        "maskedload" | "maskedstore" | "expandload" | "compressstore" => {
            return masked(emit, op, array, indices, rest[0], None);
        }
        "transfer_read" | "transfer_write" => {
            transfer(emit, op, (array, indices), &lanes, &mut counts)?
        }
        _ => (counts.iter_mut().rev().zip(lanes.into_iter().rev()))
            .for_each(|(count, lanes)| *count = Some(lanes)),
    }
    for (axis, (&index, count)) in indices.iter().zip(counts).enumerate() {
        let (size, first) = (emit.size(array, axis)?, emit.expr(index)?);
        let Some(count) = count else {
            let cannot_wrap = first.is_below(i64::MAX - FARTHEST);
            require_inside(emit, op, axis, [&first, &size], Some(cannot_wrap))?;
            continue;
        };
        let (access, [array, index]) = (
            emit.ctx.op(op.id)?,
            [array, index].map(|id| emit.ctx.value(id)),
        );
        match loops.span(access, (array?, axis), (index?, count)) {
            Some(span) => {
                let before = &mut emit.at(InsertionPoint::Before(span.outermost));
                for lane in [count - 1, 0].into_iter().take(count.min(2) as usize) {
                    let all = (span.extremes.clone().map(|end| end + lane), &span.size);
                    require_all_inside(before, op, axis, all, Some(span.never_runs.clone()))?;
                }
            }
            None if count == 1 => require_inside(emit, op, axis, [&first, &size], None)?,
            None => require_all_inside(
                emit,
                op,
                axis,
                ([first.clone(), first + (count - 1)], &size),
                None,
            )?,
        }
    }
    Ok(())
}

/// Fills in the `counts` of a transfer, and checks the lanes that its mask enables.
fn transfer(
    emit: &mut Emitter<'_>,
    op: &Subject,
    (array, indices): (ValueId, &[ValueId]),
    lanes: &[i64],
    counts: &mut [Option<i64>],
) -> Result<()> {
    let view = emit.ctx.op(op.id)?;
    let mask = match view
        .parent()
        .filter(|parent| parent.name() == "vector.mask")
    {
        Some(parent) => Some(parent.operand(0)?.id()),
        None => op.operands.get(indices.len() + 2).copied(),
    };
    let (Some(map), Some(in_bounds)) = (
        view.attribute("permutation_map"),
        view.attribute("in_bounds"),
    ) else {
        return Ok(());
    };
    let mut along = Vec::new();
    let axes = map.to_affine_map(emit.ctx)?.results(emit.ctx)?;
    for ((index, promise), &count) in axes
        .into_iter()
        .zip(in_bounds.to_array(emit.ctx)?)
        .zip(lanes)
    {
        if let AffineExprKind::Dim(axis) = index.kind(emit.ctx)? {
            // Without the promise, the op keeps inside by itself.
            let promised = promise.to_bool(emit.ctx)?;
            counts[axis] = (promised && mask.is_none()).then_some(count);
            along.push((axis, promised));
        }
    }
    let Some(mask) = mask else {
        return Ok(());
    };
    // A mask has the array's order of dimensions.
    along.sort_unstable();
    for (dim, (axis, _)) in along
        .into_iter()
        .enumerate()
        .filter(|&(_, (_, promised))| promised)
    {
        let (idle, positions) = (
            !reduce(emit, "or", mask.into())?,
            positions(emit, mask, dim)?,
        );
        let ends = extremes(emit, &mask.into(), &positions)?.map(|reach| reach + indices[axis]);
        require_all_inside(emit, op, axis, (ends, &emit.size(array, axis)?), Some(idle))?;
    }
    Ok(())
}

/// The position of each lane of `mask` along its dimension `dim`, as an `i64`.
fn positions(emit: &mut Emitter<'_>, mask: ValueId, dim: usize) -> Result<Expr> {
    let shape = emit.shape(mask)?.unwrap_or_default();
    let mut column = vec![1; shape.len()];
    column[dim] = shape[dim];
    let index = Type::index(emit.ctx);
    let [line, column, all] =
        [&shape[dim..=dim], &column, &shape].map(|shape| Type::vector(emit.ctx, shape, index));
    let steps = emit.apply("vector.step", &[], line?)?;
    let steps = emit.convert("vector.shape_cast", steps, column?)?;
    let steps = Expr::from(emit.convert("vector.broadcast", steps, all?)?);
    Ok(steps.convert("arith.index_cast", Type::integer(emit.ctx, 64)?))
}

/// The least and the greatest of the `offsets` that `mask` enables, as indices.
fn extremes(emit: &mut Emitter<'_>, mask: &Expr, offsets: &Expr) -> Result<[Expr; 2]> {
    let both = [
        reduce(emit, "minsi", mask.select(offsets, i64::MAX))?,
        reduce(emit, "maxsi", mask.select(offsets, i64::MIN))?,
    ];
    Ok(both.map(|offset| offset.convert("arith.index_cast", Type::index(emit.ctx))))
}

/// Combines all lanes of `vector` with a `vector.reduction` of `kind`.
fn reduce(emit: &mut Emitter<'_>, kind: &str, vector: Expr) -> Result<Expr> {
    let vector = emit.build(vector)?;
    let (count, element) = (
        emit.shape(vector)?.unwrap_or_default().iter().product(),
        emit.element(vector)?,
    );
    let flat = [emit.convert(
        "vector.shape_cast",
        vector,
        Type::vector(emit.ctx, &[count], element)?,
    )?];
    let (kind, results) = (
        [("kind", emit.attribute(&format!("#vector.kind<{kind}>"))?)],
        [element],
    );
    Ok(emit
        .value(
            OpSpec::new("vector.reduction")
                .operands(&flat)
                .attributes(&kind)
                .results(&results),
        )?
        .into())
}

/// Checks the enabled `lanes` of a mask. They are at `offsets`, or else follow each other.
fn masked(
    emit: &mut Emitter<'_>,
    op: &Subject,
    array: ValueId,
    indices: &[ValueId],
    lanes: ValueId,
    offsets: Option<ValueId>,
) -> Result<()> {
    let (mask, i64) = (Expr::from(lanes), Type::integer(emit.ctx, 64)?);
    let (shape, mut sizes) = (emit.shape(lanes)?.unwrap_or_default(), emit.sizes(array)?);
    let mut indices = Vec::from_iter(indices.iter().map(|&index| Expr::from(index)));
    if indices.is_empty() {
        (indices, sizes) = (vec![0.into()], vec![1.into()]);
    }
    let is_packed = matches!(&*op.name, "vector.expandload" | "vector.compressstore");
    let dims = if is_packed || offsets.is_some() {
        1
    } else {
        shape.len()
    };
    if dims > indices.len()
        || emit.shape(op.operands[op.operands.len() - 1])?.as_ref() != Some(&shape)
    {
        let message = format!(
            "the mask of {} does not fit its vector or its array",
            op.name
        );
        return Err(error_at(emit.ctx.op(op.id)?, message));
    }
    let (idle, last_axis) = (!reduce(emit, "or", mask.clone())?, indices.len() - 1);
    for (axis, index) in indices[..last_axis].iter().enumerate() {
        let ends = match (axis + dims).checked_sub(indices.len()) {
            Some(dim) => {
                let positions = positions(emit, lanes, dim)?;
                extremes(emit, &mask, &positions)?.map(|reach| reach + index)
            }
            None => [index.clone(), index.clone()],
        };
        require_all_inside(emit, op, axis, (ends, &sizes[axis]), Some(idle.clone()))?;
    }
    let (mut start, mut size) = (indices[last_axis].clone(), sizes[last_axis].clone());
    let reaches = if is_packed {
        let count = reduce(emit, "add", mask.convert("arith.extui", i64))?;
        [
            0.into(),
            count.convert("arith.index_cast", Type::index(emit.ctx)) - 1,
        ]
    } else {
        let offsets = match offsets {
            Some(offsets) => {
                // MLIR's vectorizer gathers with offsets that run on into the rows that follow.
                if op.name.ends_with("gather")
                    && (emit.op_for(array, "")? == "tensor."
                        || is_contiguous(emit.ctx, emit.ty(array)?))
                {
                    let flat = |sum: Expr, (index, size): (&Expr, &Expr)| sum * size + index;
                    (start, size) = (
                        indices.iter().zip(&sizes).fold(0.into(), flat),
                        Expr::product(sizes),
                    );
                }
                let is_index = emit.element(offsets)? == Type::index(emit.ctx);
                Expr::from(offsets).convert(
                    if is_index {
                        "arith.index_cast"
                    } else {
                        "arith.extsi"
                    },
                    i64,
                )
            }
            None if shape.is_empty() => mask.convert("arith.extui", i64) - 1,
            None => positions(emit, lanes, shape.len() - 1)?,
        };
        extremes(emit, &mask, &offsets)?
    };
    // Further apart, the ends could both wrap into bounds while the lanes between them do not.
    let first = start + &reaches[0];
    let last = &first + (&reaches[1] - &reaches[0]).min_unsigned(FARTHEST);
    let ends = [first, last];
    require_all_inside(emit, op, last_axis, (ends, &size), Some(idle))
}
