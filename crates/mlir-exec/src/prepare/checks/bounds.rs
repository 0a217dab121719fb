//! The checks of the `checked` option: every access is in bounds, and no integer division traps.

use mlir_core::{AffineExprKind, Attribute, Op, OpSpec, Type, TypeKind, ValueId};

use super::{Guarded, slice_parts};
use crate::lower::emit::{Compare, Emitter};
use crate::{ErrorKind, Result};

#[derive(Clone, Copy)]
enum Danger {
    /// It accesses the array that is this operand, at the indices that follow it.
    Access(usize),
    /// It slices the array that is this operand.
    Slice(usize),
    View,
    Division {
        signed: bool,
    },
}

fn danger(name: &str) -> Option<Danger> {
    Some(match name.split_once('.')? {
        ("memref", "load" | "generic_atomic_rmw")
        | ("tensor", "extract")
        | ("affine", "load" | "vector_load") => Danger::Access(0),
        ("memref", "store" | "atomic_rmw")
        | ("tensor", "insert")
        | ("affine", "store" | "vector_store") => Danger::Access(1),
        (
            "vector",
            "load" | "transfer_read" | "maskedload" | "maskedstore" | "gather" | "scatter"
            | "expandload" | "compressstore",
        ) => Danger::Access(0),
        ("vector", "store" | "transfer_write") => Danger::Access(1),
        ("memref", "subview") | ("tensor", "extract_slice") => Danger::Slice(0),
        ("tensor", "insert_slice" | "parallel_insert_slice") => Danger::Slice(1),
        ("memref", "view") => Danger::View,
        ("arith", "divsi" | "remsi" | "ceildivsi" | "floordivsi")
        | ("index", "divs" | "rems" | "ceildivs" | "floordivs") => {
            Danger::Division { signed: true }
        }
        ("arith", "divui" | "remui" | "ceildivui") | ("index", "divu" | "remu" | "ceildivu") => {
            Danger::Division { signed: false }
        }
        _ => return None,
    })
}

pub(super) fn applies(op: Op<'_>) -> bool {
    danger(op.name()).is_some()
}

pub(super) fn divides_by_unknown_index(op: Op<'_>) -> bool {
    matches!(danger(op.name()), Some(Danger::Division { .. }))
        && super::constant_operand(op, 1).is_none_or(|divisor| divisor <= 0)
        && op
            .operands()
            .all(|operand| operand.ty() == Type::index(op.context()))
}

pub(super) fn guard(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    match danger(&op.name) {
        Some(Danger::Access(array)) => access(emit, op, array),
        Some(Danger::Slice(array)) => slice(emit, op, array),
        Some(Danger::View) => view(emit, op),
        Some(Danger::Division { signed }) => division(emit, op, signed),
        None => Ok(()),
    }
}

/// Requires `index` to be inside a dimension of `array`, unless `excused`.
fn require_inside(
    emit: &mut Emitter<'_>,
    op: &Guarded,
    array: ValueId,
    axis: usize,
    index: ValueId,
    excused: Option<ValueId>,
) -> Result<()> {
    let size = emit.size(array, axis)?;
    let inside = emit.compare(index, Compare::Below, size)?;
    let ok = excused.map_or(Ok(inside), |excused| emit.or(inside, excused))?;
    let parts = [
        &format!("{}: index ", op.name),
        &format!(" is out of bounds for dimension {axis} of size "),
        "",
    ];
    emit.require(ok, ErrorKind::Kernel, &parts, [index, size])
}

fn vector_shape(emit: &Emitter<'_>, value: ValueId) -> Result<Option<Vec<i64>>> {
    Ok(match emit.ty(value)?.kind(emit.ctx)? {
        TypeKind::Vector { shape, .. } => Some(shape),
        _ => None,
    })
}

/// Combines all lanes of `value` with a `vector.reduction` of `kind`. A scalar stays as it is.
fn reduce(emit: &mut Emitter<'_>, kind: &str, value: ValueId) -> Result<ValueId> {
    let TypeKind::Vector { shape, element, .. } = emit.ty(value)?.kind(emit.ctx)? else {
        return Ok(value);
    };
    let flat = emit.convert(
        "vector.shape_cast",
        value,
        Type::vector(emit.ctx, &[shape.iter().product()], element)?,
    )?;
    let kind = emit.attribute(&format!("#vector.kind<{kind}>"))?;
    emit.value(
        OpSpec::new("vector.reduction")
            .operands(&[flat])
            .attributes(&[("kind", kind)])
            .results(&[element]),
    )
}

fn indices(
    emit: &mut Emitter<'_>,
    op: &Guarded,
    array: usize,
    rank: usize,
) -> Result<Vec<ValueId>> {
    let following = &op.operands[array + 1..];
    let Some(map) = emit.ctx.op(op.id)?.attribute("map") else {
        return Ok(following[..rank].to_vec());
    };
    let (map, index) = (map.to_affine_map(emit.ctx)?, Type::index(emit.ctx));
    let apply = |axis| {
        let map = Attribute::affine_map(emit.ctx, map.submap(emit.ctx, &[axis])?)?;
        emit.value(
            OpSpec::new("affine.apply")
                .operands(following)
                .attributes(&[("map", map)])
                .results(&[index]),
        )
    };
    (0..rank).map(apply).collect()
}

fn access(emit: &mut Emitter<'_>, op: &Guarded, position: usize) -> Result<()> {
    let array = op.operands[position];
    let rank = emit.shape(array)?.map_or(0, |shape| shape.len());
    let indices = indices(emit, op, position, rank)?;
    let element = emit
        .ty(array)?
        .element(emit.ctx)?
        .map(|element| element.kind(emit.ctx))
        .transpose()?;
    let moved = match emit.ctx.op(op.id)?.results().next() {
        Some(result) if position == 0 => result.id(),
        _ => op.operands[0],
    };
    let lanes = if matches!(element, Some(TypeKind::Vector { .. })) {
        None
    } else {
        vector_shape(emit, moved)?
    }
    .unwrap_or_default();
    // How many elements the op touches along each dimension. `None` where it keeps inside by itself.
    let mut counts = vec![Some(1); rank];
    match op.name.trim_start_matches("vector.") {
        "maskedload" | "maskedstore" | "gather" | "scatter" | "expandload" | "compressstore" => {
            let rest = &op.operands[1 + rank..];
            return match op.name.as_str() {
                "vector.gather" | "vector.scatter" => {
                    masked(emit, op, array, &indices, rest[1], Some(rest[0]))
                }
                _ => masked(emit, op, array, &indices, rest[0], None),
            };
        }
        "transfer_read" | "transfer_write" => {
            let view = emit.ctx.op(op.id)?;
            let mask = match view
                .parent()
                .filter(|parent| parent.name() == "vector.mask")
            {
                Some(parent) => Some(parent.operand(0)?.id()),
                None => op.operands.get(rank + 2).copied(),
            };
            let (Some(map), Some(in_bounds)) = (
                view.attribute("permutation_map"),
                view.attribute("in_bounds"),
            ) else {
                return Ok(());
            };
            let mut promises = in_bounds.to_array(emit.ctx)?;
            let axes = map.to_affine_map(emit.ctx)?.results(emit.ctx)?;
            for ((index, promise), &count) in axes.into_iter().zip(&mut promises).zip(&lanes) {
                let AffineExprKind::Dim(axis) = index.kind(emit.ctx)? else {
                    continue;
                };
                let promised = promise.to_bool(emit.ctx)?;
                counts[axis] = (promised && mask.is_none()).then_some(count);
                match mask {
                    Some(mask) if promised && lanes.len() == 1 && axis + 1 == rank => {
                        masked(emit, op, array, &indices, mask, None)?
                    }
                    // Without the promise, the op keeps inside by itself.
                    Some(_) => *promise = Attribute::bool(emit.ctx, false),
                    None => {}
                }
            }
            let promises = Attribute::array(emit.ctx, &promises)?;
            emit.ctx.set_attribute(op.id, "in_bounds", promises)?;
        }
        _ => counts
            .iter_mut()
            .rev()
            .zip(lanes.into_iter().rev())
            .for_each(|(count, lanes)| *count = Some(lanes)),
    }
    for (axis, (index, count)) in indices.into_iter().zip(counts).enumerate() {
        let zero = emit.index(0)?;
        let excused = count
            .is_none()
            .then(|| emit.compare(zero, Compare::AtMost, index))
            .transpose()?;
        require_inside(emit, op, array, axis, index, excused)?;
        if let Some(count @ 2..) = count {
            let rest = emit.index(count - 1)?;
            let last = emit.apply("arith.addi", &[index, rest])?;
            require_inside(emit, op, array, axis, last, None)?;
        }
    }
    Ok(())
}

/// Checks the lanes that `mask` enables. They are at `offsets`, or else follow each other.
fn masked(
    emit: &mut Emitter<'_>,
    op: &Guarded,
    array: ValueId,
    indices: &[ValueId],
    mask: ValueId,
    offsets: Option<ValueId>,
) -> Result<()> {
    let (Some(shape), Some((&start, outer))) = (vector_shape(emit, mask)?, indices.split_last())
    else {
        return Ok(());
    };
    let (any, yes) = (reduce(emit, "or", mask)?, emit.constant("true")?);
    let idle = Some(emit.apply("arith.xori", &[any, yes])?);
    for (axis, &index) in outer.iter().enumerate() {
        require_inside(emit, op, array, axis, index, idle)?;
    }
    let (index, i64) = (Type::index(emit.ctx), Type::integer(emit.ctx, 64)?);
    let wide = Type::vector(emit.ctx, &shape, i64)?;
    let splat = |emit: &mut Emitter<'_>, value: i64| {
        emit.constant(&format!("dense<{value}> : {}", wide.to_text(emit.ctx)?))
    };
    let reaches = if matches!(
        op.name.as_str(),
        "vector.expandload" | "vector.compressstore"
    ) {
        let (ones, one) = (
            emit.convert("arith.extui", mask, wide)?,
            emit.constant("1 : i64")?,
        );
        let count = reduce(emit, "add", ones)?;
        [
            emit.constant("0 : i64")?,
            emit.apply("arith.subi", &[count, one])?,
        ]
    } else {
        let offsets = match (offsets, shape.as_slice()) {
            (Some(offsets), _) => offsets,
            (None, &[lanes]) => emit.constant(&format!(
                "dense<{:?}> : vector<{lanes}xi64>",
                (0..lanes).collect::<Vec<_>>()
            ))?,
            _ => return Ok(()),
        };
        let offsets = match emit.ty(offsets)?.element(emit.ctx)? {
            Some(element) if element == i64 => offsets,
            Some(element) if element == index => emit.convert("arith.index_cast", offsets, wide)?,
            _ => emit.convert("arith.extsi", offsets, wide)?,
        };
        let mut extreme = |kind, neutral| {
            let neutral = splat(emit, neutral)?;
            let enabled = emit.apply("arith.select", &[mask, offsets, neutral])?;
            reduce(emit, kind, enabled)
        };
        [extreme("minsi", i64::MAX)?, extreme("maxsi", i64::MIN)?]
    };
    for reach in reaches {
        let reach = emit.convert("arith.index_cast", reach, index)?;
        let position = emit.apply("arith.addi", &[start, reach])?;
        require_inside(emit, op, array, outer.len(), position, idle)?;
    }
    Ok(())
}

fn slice(emit: &mut Emitter<'_>, op: &Guarded, position: usize) -> Result<()> {
    let [offsets, sizes, strides] = slice_parts(emit, op, position + 1)?;
    let (zero, one, empty) = (emit.index(0)?, emit.index(1)?, emit.any_zero(&sizes)?);
    for (axis, ((offset, size), stride)) in offsets.into_iter().zip(sizes).zip(strides).enumerate()
    {
        let ok = emit.compare(zero, Compare::AtMost, size)?;
        emit.require(
            ok,
            ErrorKind::Kernel,
            &[&format!("{}: the size ", op.name), " is negative"],
            [size, zero],
        )?;
        let steps = emit.apply("arith.subi", &[size, one])?;
        let last = saturated_position(emit, offset, steps, stride)?;
        for index in [offset, last] {
            require_inside(emit, op, op.operands[position], axis, index, Some(empty))?;
        }
    }
    Ok(())
}

/// `offset + steps * stride`, held at the limits of an index so that it cannot wrap into bounds.
fn saturated_position(
    emit: &mut Emitter<'_>,
    offset: ValueId,
    steps: ValueId,
    stride: ValueId,
) -> Result<ValueId> {
    let (wide, index) = (Type::integer(emit.ctx, 128)?, Type::index(emit.ctx));
    let mut widen = |value| emit.convert("arith.index_cast", value, wide);
    let (offset, steps, stride) = (widen(offset)?, widen(steps)?, widen(stride)?);
    let distance = emit.apply("arith.muli", &[steps, stride])?;
    let mut position = emit.apply("arith.addi", &[offset, distance])?;
    for (clamp, limit) in [("arith.minsi", i64::MAX), ("arith.maxsi", i64::MIN)] {
        let limit = emit.constant(&format!("{limit} : i128"))?;
        position = emit.apply(clamp, &[position, limit])?;
    }
    emit.convert("arith.index_cast", position, index)
}

/// A `memref.view` must lie inside the bytes that it reinterprets.
fn view(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    let target = emit.ctx.op(op.id)?.result(0)?.ty();
    let element = target
        .element(emit.ctx)?
        .and_then(|element| crate::signatures::element_type(emit.ctx, element));
    let (Some((element, _)), Some(shape)) = (element, target.shape(emit.ctx)?) else {
        return Ok(());
    };
    let (mut bytes, mut dynamic) = (
        emit.index(element.size() as i64)?,
        op.operands[2..].iter().copied(),
    );
    for size in shape {
        let size = (size == Type::DYNAMIC)
            .then(|| dynamic.next())
            .flatten()
            .map_or_else(|| emit.index(size), Ok)?;
        bytes = emit.apply("arith.muli", &[bytes, size])?;
    }
    let (start, one, empty) = (op.operands[1], emit.index(1)?, emit.any_zero(&[bytes])?);
    let end = emit.apply("arith.addi", &[start, bytes])?;
    let last = emit.apply("arith.subi", &[end, one])?;
    [start, last]
        .into_iter()
        .try_for_each(|index| require_inside(emit, op, op.operands[0], 0, index, Some(empty)))
}

fn division(emit: &mut Emitter<'_>, op: &Guarded, signed: bool) -> Result<()> {
    let (dividend, divisor) = (op.operands[0], op.operands[1]);
    let (ty, is_vector) = (emit.ty(divisor)?, vector_shape(emit, divisor)?.is_some());
    let text = ty.to_text(emit.ctx)?;
    let differs = |emit: &mut Emitter<'_>, value: ValueId, from: &str| {
        let from = emit.constant(&if is_vector {
            format!("dense<{from}> : {text}")
        } else {
            format!("{from} : {text}")
        })?;
        emit.compare(value, Compare::NotEqual, from)
    };
    let nonzero = differs(emit, divisor, "0")?;
    let nonzero = reduce(emit, "and", nonzero)?;
    emit.require_that(nonzero, &format!("{}: integer division by zero", op.name))?;
    let width = match ty.element(emit.ctx)?.unwrap_or(ty).kind(emit.ctx)? {
        TypeKind::Integer { width, .. } => width,
        _ => 64,
    };
    if signed && width > 1 {
        let least = -(mlir_core::BigInt::from(1) << (width - 1));
        let (not_least, not_minus_one) = (
            differs(emit, dividend, &least.to_string())?,
            differs(emit, divisor, "-1")?,
        );
        let fits = emit.or(not_least, not_minus_one)?;
        let fits = reduce(emit, "and", fits)?;
        emit.require_that(
            fits,
            &format!("{}: dividing {least} by -1 overflows", op.name),
        )?;
    }
    Ok(())
}
