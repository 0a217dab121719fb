//! Masked transfers on tensors. MLIR folds a write of what was read as if neither had a mask, so a
//! `select` that changes nothing goes between the two.

use mlir_core::{AffineExprKind, Attribute, InsertionPoint, Op, OpSpec, Type, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, is_tensor};

/// The mask of a transfer whose array is the operand `array`, if that fold could apply to it.
fn mask_of(
    emit: &Emitter<'_>,
    op: &Subject,
    array: usize,
    vector: ValueId,
) -> Result<Option<ValueId>> {
    let view = emit.ctx.op(op.id)?;
    let region = view
        .parent()
        .filter(|parent| parent.name() == "vector.mask");
    let rank = emit
        .shape(op.operands[array])?
        .map_or(0, |shape| shape.len());
    let mask = match region {
        Some(region) => Some(region.operand(0)?.id()),
        None => op.operands.get(rank + 2).copied(),
    };
    let map = view
        .attribute("permutation_map")
        .map(|map| map.to_affine_map(emit.ctx)?.is_identity(emit.ctx));
    let applies = is_tensor(view.operand(array)?)
        && map.transpose()? == Some(true)
        && emit.ty(vector)? != emit.element(op.operands[array])?;
    Ok(mask.filter(|_| applies))
}

fn is_select(op: Op<'_>) -> bool {
    op.name() == "arith.select"
}

pub(super) fn read(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(mask) = mask_of(emit, op, 0, op.results[0])? else {
        return Ok(());
    };
    let view = emit.ctx.op(op.id)?;
    let whole = view
        .parent()
        .filter(|parent| parent.name() == "vector.mask")
        .unwrap_or(view);
    let (whole, vector) = (whole.id(), whole.result(0)?);
    if vector.uses().all(|usage| is_select(usage.user)) {
        return Ok(());
    }
    let (vector, ty) = (vector.id(), vector.ty());
    let padding = op.operands[emit.shape(vector)?.map_or(0, |shape| shape.len()) + 1];
    emit.after(whole)?.interpose(vector, |emit| {
        let padding = emit.convert("vector.broadcast", padding, ty)?;
        emit.build(Expr::from(mask).select(vector, padding))
    })
}

pub(super) fn write(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (vector, tensor) = (op.operands[0], op.operands[1]);
    let region = emit
        .ctx
        .op(op.id)?
        .parent()
        .filter(|parent| parent.name() == "vector.mask");
    if let (Some(region), [_]) = (region.map(Subject::of), &op.results[..]) {
        return with_mask_operand(emit, op, &region);
    }
    let is_done = emit.ctx.value(vector)?.defining_op().is_some_and(is_select);
    let (view, shapes) = (
        emit.ctx.op(op.id)?,
        emit.shape(vector)?.zip(emit.shape(tensor)?),
    );
    let (lanes, shape) = shapes.unwrap_or_default();
    let seems_whole = is_tensor(view.operand(1)?)
        && lanes
            .iter()
            .zip(&shape)
            .all(|(&lanes, size)| (0..=lanes).contains(size));
    if seems_whole && op.operands.len() > shape.len() + 2 {
        return blend(emit, op, shape.len());
    }
    let Some(mask) = mask_of(emit, op, 1, vector)?.filter(|_| !is_done) else {
        return Ok(());
    };
    let zeros = emit.zero(emit.ty(vector)?)?;
    let same = emit.build(Expr::from(mask).select(vector, zeros))?;
    Ok(emit.ctx.set_operand(op.id, 0, same)?)
}

/// Takes a write out of its `vector.mask`, inside which bufferization cannot copy the tensor.
fn with_mask_operand(emit: &mut Emitter<'_>, op: &Subject, region: &Subject) -> Result<()> {
    let (view, rank) = (emit.ctx.op(op.id)?, op.operands.len() as i32 - 2);
    let kept = |name| (name, view.attribute(name).expect("the op verifies"));
    let segments = (
        "operandSegmentSizes",
        Attribute::i32_array(emit.ctx, &[1, 1, rank, 1]),
    );
    let attributes = [kept("permutation_map"), kept("in_bounds"), segments];
    let (operands, ty) = (
        [&op.operands, &region.operands[..1]].concat(),
        [emit.ty(op.results[0])?],
    );
    let spec = OpSpec::new(&op.name)
        .operands(&operands)
        .attributes(&attributes);
    let masked = emit.create(spec.results(&ty))?;
    let masked = Subject::of(emit.ctx.op(masked)?);
    emit.replace(region, [masked.results[0].into()])?;
    write(&mut emit.at(InsertionPoint::Before(masked.id)), &masked)
}

/// Bufferization too overlooks the mask of a write as large as its tensor, and drops the old
/// elements. So these are read, and written again with the new ones.
fn blend(emit: &mut Emitter<'_>, op: &Subject, rank: usize) -> Result<()> {
    let (view, ctx) = (emit.ctx.op(op.id)?, &*emit.ctx);
    let (vector, mut mask, place) = (
        op.operands[0],
        op.operands[rank + 2],
        &op.operands[1..rank + 2],
    );
    let (map, lanes) = (
        view.attribute("permutation_map")
            .expect("a transfer has a map"),
        emit.shape(vector)?.unwrap_or_default(),
    );
    let axes = map
        .to_affine_map(ctx)?
        .results(ctx)?
        .into_iter()
        .map(|axis| match axis.kind(ctx) {
            Ok(AffineExprKind::Dim(axis)) => axis,
            _ => 0,
        });
    // The mask has the tensor's order of dimensions.
    let axes: Vec<_> = axes.collect();
    let order: Vec<_> = axes
        .iter()
        .map(|axis| axes.iter().filter(|&other| other < axis).count() as i64)
        .collect();
    let in_bounds = Attribute::array(ctx, &vec![Attribute::bool(ctx, false); lanes.len()])?;
    let [reading, writing] = [[1, rank as i32, 1, 0], [1, 1, rank as i32, 0]].map(|segments| {
        [
            ("permutation_map", map),
            ("in_bounds", in_bounds),
            ("operandSegmentSizes", Attribute::i32_array(ctx, &segments)),
        ]
    });
    let (permutation, mask_type) = (
        [("permutation", Attribute::i64_array(ctx, &order))],
        [Type::vector(ctx, &lanes, emit.element(mask)?)?],
    );
    mask = emit.value(
        OpSpec::new("vector.transpose")
            .operands(&[mask])
            .attributes(&permutation)
            .results(&mask_type),
    )?;
    let operands = [place, &[emit.zero(emit.element(place[0])?)?]].concat();
    let old = emit.value(
        OpSpec::new("vector.transfer_read")
            .operands(&operands)
            .attributes(&reading)
            .results(&[emit.ty(vector)?]),
    )?;
    let operands = [&[emit.build(Expr::from(mask).select(vector, old))?], place].concat();
    let written = emit.value(
        OpSpec::new("vector.transfer_write")
            .operands(&operands)
            .attributes(&writing)
            .results(&[emit.ty(place[0])?]),
    )?;
    emit.replace(op, [written.into()])
}
