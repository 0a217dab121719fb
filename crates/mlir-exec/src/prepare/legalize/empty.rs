//! Ops on tensors that have a static size of zero. MLIR's verifier refuses the slices that
//! bufferization would make of them.

use mlir_core::{Attribute, OpSpec, Type, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, is_tensor};

/// The values of those of `sizes` that the type of `tensor` leaves open.
fn open_sizes(emit: &mut Emitter<'_>, tensor: ValueId, sizes: Vec<Expr>) -> Result<Vec<ValueId>> {
    let shape = emit.shape(tensor)?.unwrap_or_default();
    let open = sizes
        .into_iter()
        .zip(shape)
        .filter(|&(_, size)| size == Type::DYNAMIC);
    emit.build_all(open.map(|(size, _)| size))
}

pub(super) fn concat(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let joined = emit.ctx.op(op.id)?.attribute("dim");
    let joined = joined.map_or(Ok(0), |axis| axis.to_i64(emit.ctx))? as usize;
    let is_empty = |emit: &Emitter<'_>, tensor| {
        emit.shape(tensor)
            .is_ok_and(|shape| shape.is_some_and(|shape| shape.contains(&0)))
    };
    let adds_nothing = |&part: &ValueId| {
        emit.size(part, joined)
            .is_ok_and(|size| size.known() == Some(0))
    };
    let kept: Vec<_> = op
        .operands
        .iter()
        .copied()
        .filter(|part| !adds_nothing(part))
        .collect();
    let ty = emit.ty(op.results[0])?;
    if kept.is_empty()
        || kept
            .iter()
            .chain(&op.results)
            .any(|&tensor| is_empty(emit, tensor))
    {
        let mut sizes = emit.sizes(op.operands[0])?;
        for &part in &op.operands[1..] {
            sizes[joined] = &sizes[joined] + emit.size(part, joined)?;
        }
        let open = open_sizes(emit, op.results[0], sizes)?;
        let empty = emit.apply("tensor.empty", &open, ty)?;
        return emit.replace(op, [empty.into()]);
    }
    if kept.len() == op.operands.len() {
        return Ok(());
    }
    let dim = [(
        "dim",
        Attribute::integer(emit.ctx, Type::integer(emit.ctx, 64)?, joined as i128)?,
    )];
    let shorter = emit.value(
        OpSpec::new("tensor.concat")
            .operands(&kept)
            .attributes(&dim)
            .results(&[ty]),
    )?;
    emit.replace(op, [shorter.into()])
}

/// Padding nothing leaves only the padding, which is what the op's region generates.
pub(super) fn pad(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let shapes = [emit.shape(op.operands[0])?, emit.shape(op.results[0])?];
    if !shapes.into_iter().flatten().any(|shape| shape.contains(&0)) {
        return Ok(());
    }
    let [lows, highs] = emit.mixed_lists(op, ["static_low", "static_high"], 1)?;
    let sizes = emit.sizes(op.operands[0])?.into_iter().zip(lows).zip(highs);
    let open = open_sizes(
        emit,
        op.results[0],
        sizes.map(|((size, low), high)| size + low + high).collect(),
    )?;
    let ty = [emit.ty(op.results[0])?];
    let generate = emit.create(
        OpSpec::new("tensor.generate")
            .operands(&open)
            .results(&ty)
            .regions(1),
    )?;
    let [from, to] = [
        emit.ctx.op(op.id)?.region(0)?.id(),
        emit.ctx.op(generate)?.region(0)?.id(),
    ];
    emit.ctx.move_blocks(from, to)?;
    emit.replace(op, [emit.ctx.op(generate)?.result(0)?.id().into()])
}

pub(super) fn collapse(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let old = emit.sizes(op.operands[0])?;
    if old.iter().all(|size| size.known() != Some(0)) {
        return Ok(());
    }
    let size = |group: Vec<usize>| Expr::product(group.into_iter().map(|axis| old[axis].clone()));
    let open = open_sizes(
        emit,
        op.results[0],
        emit.groups(op)?.into_iter().map(size).collect(),
    )?;
    let empty = emit.apply("tensor.empty", &open, emit.ty(op.results[0])?)?;
    emit.replace(op, [empty.into()])
}

/// Nothing bufferizes a tensor of poison. Any tensor will do, so one of unknown size is empty.
pub(super) fn poison(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (result, Some(shape)) = (op.results[0], emit.shape(op.results[0])?) else {
        return Ok(());
    };
    if !is_tensor(emit.ctx.value(result)?) {
        return Ok(());
    }
    let open = open_sizes(emit, result, vec![0.into(); shape.len()])?;
    let empty = emit.apply("tensor.empty", &open, emit.ty(result)?)?;
    emit.replace(op, [empty.into()])
}
