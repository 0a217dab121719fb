//! Checks that dynamic sizes agree where an op needs them to.

use mlir_core::{Attribute, Op, OpSpec, Type, TypeKind, ValueId, ValueOwner};

use super::linalg::structured;
use super::{Guarded, mixed_list, slice_parts};
use crate::lower::emit::{Compare, Emitter};
use crate::{ErrorKind, Result};

pub(super) fn applies(op: Op<'_>) -> bool {
    let name = op.name();
    (name.starts_with("linalg.") && op.region_count() == 1)
        || matches!(
            name,
            "linalg.softmax"
                | "memref.copy"
                | "bufferization.materialize_in_destination"
                | "memref.cast"
                | "tensor.cast"
                | "tensor.concat"
                | "tensor.pad"
                | "memref.reshape"
                | "tensor.reshape"
                | "tensor.insert_slice"
                | "tensor.parallel_insert_slice"
                | "memref.expand_shape"
                | "tensor.expand_shape"
        )
}

pub(super) fn guard(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    match op.name.as_str() {
        "linalg.softmax" | "memref.copy" | "bufferization.materialize_in_destination" => {
            same_shapes(emit, op, None)
        }
        "tensor.concat" => concat(emit, op),
        "tensor.pad" => pad(emit, op),
        "memref.cast" | "tensor.cast" => cast(emit, op),
        "tensor.insert_slice" | "tensor.parallel_insert_slice" => insert_slice(emit, op),
        "memref.expand_shape" | "tensor.expand_shape" => expand_shape(emit, op),
        "memref.reshape" | "tensor.reshape" => reshape(emit, op),
        _ => structured(emit, op),
    }
}

/// One dimension of one operand.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub operand: usize,
    pub axis: usize,
}

impl Axis {
    pub fn size(self, emit: &mut Emitter<'_>, op: &Guarded) -> Result<ValueId> {
        emit.size(op.operands[self.operand], self.axis)
    }

    fn is_static(self, emit: &Emitter<'_>, op: &Guarded) -> Result<bool> {
        Ok(emit
            .shape(op.operands[self.operand])?
            .is_some_and(|shape| shape[self.axis] != Type::DYNAMIC))
    }

    pub fn describe(self, emit: &Emitter<'_>, op: &Guarded) -> Result<String> {
        Ok(format!(
            "dimension {} of {}",
            self.axis,
            describe_operand(emit, op, self.operand)?
        ))
    }
}

/// Names an operand as the function's caller knows it, if it can.
fn describe_operand(emit: &Emitter<'_>, op: &Guarded, operand: usize) -> Result<String> {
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

pub(super) fn require_equal(
    emit: &mut Emitter<'_>,
    op: &Guarded,
    first: Axis,
    second: Axis,
) -> Result<()> {
    let same =
        op.operands[first.operand] == op.operands[second.operand] && first.axis == second.axis;
    // The verifier has compared static sizes.
    if same || (first.is_static(emit, op)? && second.is_static(emit, op)?) {
        return Ok(());
    }
    let sizes = [first.size(emit, op)?, second.size(emit, op)?];
    let ok = emit.compare(sizes[0], Compare::Equal, sizes[1])?;
    let start = format!(
        "{} needs equal sizes, but {} is ",
        op.name,
        first.describe(emit, op)?
    );
    emit.require(
        ok,
        ErrorKind::Shape,
        &[
            &start,
            &format!(" and {} is ", second.describe(emit, op)?),
            "",
        ],
        sizes,
    )
}

fn require_size(emit: &mut Emitter<'_>, op: &Guarded, axis: Axis, expected: ValueId) -> Result<()> {
    let size = axis.size(emit, op)?;
    let ok = emit.compare(expected, Compare::Equal, size)?;
    let start = format!("{} needs {} to be ", op.name, axis.describe(emit, op)?);
    emit.require(
        ok,
        ErrorKind::Shape,
        &[&start, ", but it is ", ""],
        [expected, size],
    )
}

fn same_shapes(emit: &mut Emitter<'_>, op: &Guarded, except: Option<usize>) -> Result<()> {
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
fn require_result_size(
    emit: &mut Emitter<'_>,
    op: &Guarded,
    axis: usize,
    parts: &[ValueId],
) -> Result<()> {
    let result = emit.ctx.op(op.id)?.result(0)?.id();
    if emit
        .shape(result)?
        .is_none_or(|shape| shape[axis] == Type::DYNAMIC)
    {
        return Ok(());
    }
    let (expected, zero) = (emit.size(result, axis)?, emit.index(0)?);
    let sum = parts
        .iter()
        .try_fold(zero, |sum, &part| emit.apply("arith.addi", &[sum, part]))?;
    let ok = emit.compare(expected, Compare::Equal, sum)?;
    let start = format!("{} needs dimension {axis} of its result to be ", op.name);
    emit.require(
        ok,
        ErrorKind::Shape,
        &[&start, ", but it would be ", ""],
        [expected, sum],
    )
}

fn concat(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    let joined = emit.ctx.op(op.id)?.attribute("dim");
    let joined = joined.map_or(Ok(0), |axis| axis.to_i64(emit.ctx))? as usize;
    same_shapes(emit, op, Some(joined))?;
    for axis in 0..emit.shape(op.operands[0])?.map_or(0, |shape| shape.len()) {
        let count = if axis == joined { op.operands.len() } else { 1 };
        let sizes = op.operands[..count]
            .iter()
            .map(|&part| emit.size(part, axis));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        require_result_size(emit, op, axis, &sizes)?;
    }
    Ok(())
}

fn pad(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    let dynamic = &mut op.operands[1..].iter().copied();
    let lows = mixed_list(emit, op, "static_low", dynamic)?;
    let highs = mixed_list(emit, op, "static_high", dynamic)?;
    let zero = emit.index(0)?;
    for (axis, (low, high)) in lows.into_iter().zip(highs).enumerate() {
        let least = emit.apply("arith.minsi", &[low, high])?;
        let ok = emit.compare(zero, Compare::AtMost, least)?;
        let start = format!("tensor.pad cannot pad dimension {axis} by ");
        emit.require(ok, ErrorKind::Shape, &[&start, ""], [least, zero])?;
        let size = emit.size(op.operands[0], axis)?;
        require_result_size(emit, op, axis, &[low, size, high])?;
    }
    Ok(())
}

fn insert_slice(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    let [_, sizes, _] = slice_parts(emit, op, 2)?;
    let written = emit.ctx.op(op.id)?.attribute("static_sizes");
    let written = written.map(|sizes| sizes.to_i64s(emit.ctx)).transpose()?;
    // The source may lack dimensions of size 1, but its dynamic ones are the slice's, in order.
    let sizes = sizes.into_iter().zip(written.unwrap_or_default());
    let axes = emit
        .shape(op.operands[0])?
        .into_iter()
        .flatten()
        .enumerate();
    let dynamic = axes.filter(|&(_, size)| size == Type::DYNAMIC);
    for ((axis, _), (size, _)) in dynamic.zip(sizes.filter(|&(_, size)| size == Type::DYNAMIC)) {
        require_size(emit, op, Axis { operand: 0, axis }, size)?;
    }
    Ok(())
}

fn expand_shape(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    let sizes = mixed_list(
        emit,
        op,
        "static_output_shape",
        &mut op.operands[1..].iter().copied(),
    )?;
    let groups = emit
        .ctx
        .op(op.id)?
        .attribute("reassociation")
        .map(|groups| groups.to_array(emit.ctx))
        .transpose()?;
    for (axis, group) in groups.into_iter().flatten().enumerate() {
        let mut product = emit.index(1)?;
        for member in group.to_i64s(emit.ctx)? {
            product = emit.apply("arith.muli", &[product, sizes[member as usize]])?;
        }
        require_size(emit, op, Axis { operand: 0, axis }, product)?;
    }
    Ok(())
}

/// A reshape keeps the number of elements.
fn reshape(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    let (source, sizes, result) = (
        op.operands[0],
        op.operands[1],
        emit.ctx.op(op.id)?.result(0)?.id(),
    );
    let (Some(old), Some(new)) = (emit.shape(source)?, emit.shape(result)?) else {
        return Ok(());
    };
    let (index, stored) = (Type::index(emit.ctx), emit.ty(sizes)?.element(emit.ctx)?);
    let read = if emit.dialect_of(sizes)? == "memref" {
        "memref.load"
    } else {
        "tensor.extract"
    };
    let mut counts = [emit.index(1)?; 2];
    for axis in 0..old.len() {
        let size = emit.size(source, axis)?;
        counts[0] = emit.apply("arith.muli", &[counts[0], size])?;
    }
    for (axis, size) in new.into_iter().enumerate() {
        let mut value = emit.index(if size == Type::DYNAMIC {
            axis as i64
        } else {
            size
        })?;
        if size == Type::DYNAMIC {
            value = emit.value(
                OpSpec::new(read)
                    .operands(&[sizes, value])
                    .results(stored.as_slice()),
            )?;
            if stored != Some(index) {
                value = emit.convert("arith.index_cast", value, index)?;
            }
        }
        counts[1] = emit.apply("arith.muli", &[counts[1], value])?;
    }
    let ok = emit.compare(counts[0], Compare::Equal, counts[1])?;
    emit.require(
        ok,
        ErrorKind::Shape,
        &[&format!("{} cannot make ", op.name), " elements into ", ""],
        counts,
    )
}

/// A cast promises a rank, sizes and strides that its operand's type leaves open.
fn cast(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    let (source, result) = (op.operands[0], emit.ctx.op(op.id)?.result(0)?.id());
    let Some(shape) = emit.shape(result)? else {
        return Ok(());
    };
    let known = emit.shape(source)?;
    if known.is_none() {
        let name = format!("{}.rank", emit.dialect_of(source)?);
        let ranks = [
            emit.index(shape.len() as i64)?,
            emit.convert(&name, source, Type::index(emit.ctx))?,
        ];
        let ok = emit.compare(ranks[0], Compare::Equal, ranks[1])?;
        let start = format!(
            "{} needs {} to have rank ",
            op.name,
            describe_operand(emit, op, 0)?
        );
        emit.require(
            ok,
            ErrorKind::Shape,
            &[&start, ", but it has rank ", ""],
            ranks,
        )?;
    }
    for (axis, &size) in shape.iter().enumerate() {
        if size != Type::DYNAMIC && known.as_ref().is_none_or(|known| known[axis] != size) {
            let size = emit.index(size)?;
            require_size(emit, op, Axis { operand: 0, axis }, size)?;
        }
    }
    cast_layout(emit, op, emit.ty(result)?)
}

fn cast_layout(emit: &mut Emitter<'_>, op: &Guarded, target: Type) -> Result<()> {
    let is_identity = |emit: &Emitter<'_>, ty| crate::signatures::is_contiguous(emit.ctx, ty);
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
    let (mut source, rank, contiguous) = (op.operands[0], shape.len(), is_identity(emit, target));
    let open = vec![Type::DYNAMIC; rank];
    if (contiguous && is_identity(emit, emit.ty(source)?))
        || (offset == Type::DYNAMIC && strides == open)
    {
        return Ok(());
    }
    if emit.shape(source)?.is_none() {
        let layout = Attribute::strided_layout(emit.ctx, Type::DYNAMIC, &open);
        source = emit.convert(
            "memref.cast",
            source,
            Type::memref_with(emit.ctx, &open, element, Some(layout), memory_space)?,
        )?;
    }
    let metadata =
        emit.create(OpSpec::new("memref.extract_strided_metadata").operands(&[source]))?;
    let fields: Vec<_> = emit
        .ctx
        .op(metadata)?
        .results()
        .map(|result| result.id())
        .collect();
    let (sizes, actual) = fields[2..].split_at(rank);
    let (one, empty, what) = (
        emit.index(1)?,
        emit.any_zero(sizes)?,
        describe_operand(emit, op, 0)?,
    );
    let mut row_major = one;
    for axis in (0..rank)
        .rev()
        .filter(|&axis| contiguous || strides[axis] != Type::DYNAMIC)
    {
        let expected = if contiguous {
            row_major
        } else {
            emit.index(strides[axis])?
        };
        let (equal, single) = (
            emit.compare(expected, Compare::Equal, actual[axis])?,
            emit.compare(sizes[axis], Compare::Equal, one)?,
        );
        let irrelevant = emit.or(single, empty)?;
        let ok = emit.or(equal, irrelevant)?;
        let start = format!("memref.cast needs dimension {axis} of {what} to have stride ");
        emit.require(
            ok,
            ErrorKind::Layout,
            &[&start, ", but it has stride ", ""],
            [expected, actual[axis]],
        )?;
        row_major = emit.apply("arith.muli", &[row_major, sizes[axis]])?;
    }
    if offset != Type::DYNAMIC {
        let expected = emit.index(offset)?;
        let equal = emit.compare(expected, Compare::Equal, fields[1])?;
        let ok = emit.or(equal, empty)?;
        emit.require(
            ok,
            ErrorKind::Layout,
            &[
                &format!("memref.cast needs {what} to have offset "),
                ", but it has offset ",
                "",
            ],
            [expected, fields[1]],
        )?;
    }
    Ok(())
}
