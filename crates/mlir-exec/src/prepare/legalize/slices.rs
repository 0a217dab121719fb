//! Slices that drop dimensions, which MLIR's folds crash on or get wrong.

use mlir_core::{AffineMap, Attribute, OpSpec, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, hide_exceeded_sizes};

/// The offsets, sizes and strides of a slice.
type Parts = [Vec<Expr>; 3];

/// What is dynamic in the op stays so, for the types to agree.
fn written_parts(emit: &Emitter<'_>, op: &Subject, first: usize) -> Result<Parts> {
    let mut parts = emit.slice_parts(op, first)?;
    let names = ["static_offsets", "static_sizes", "static_strides"];
    for (part, name) in parts.iter_mut().zip(names) {
        for (value, written) in part.iter_mut().zip(emit.numbers(op, name)?) {
            if written == Type::DYNAMIC {
                *value = opaque(emit, value);
            }
        }
    }
    Ok(parts)
}

/// MLIR tells which dimensions a slice drops by comparing strides, and crashes where skipping
/// elements has changed them.
fn skips_and_drops(emit: &Emitter<'_>, small: ValueId, [_, sizes, steps]: &Parts) -> Result<bool> {
    let drops = emit
        .shape(small)?
        .is_some_and(|shape| shape.len() < sizes.len());
    Ok(drops && steps.iter().any(|step| step.known() != Some(1)))
}

/// All of an array with these sizes, as the parts of a slice.
pub(super) fn whole(emit: &Emitter<'_>, sizes: &[Expr]) -> Parts {
    // The verifier finds any static offset out of bounds in an empty dimension.
    let start = |size: &Expr| match size.known() {
        Some(0) => opaque(emit, size),
        _ => 0.into(),
    };
    [
        sizes.iter().map(start).collect(),
        sizes.to_vec(),
        vec![1.into(); sizes.len()],
    ]
}

/// The same index, as an operand even if it is known.
fn opaque(emit: &Emitter<'_>, index: &Expr) -> Expr {
    index.convert("arith.index_cast", Type::index(emit.ctx))
}

/// Skips first, and drops dimensions in a second slice.
pub(super) fn extract(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let parts = written_parts(emit, op, 1)?;
    let order = dropped_first(emit, op, &parts)?;
    if order.is_none() && !skips_and_drops(emit, op.results[0], &parts)? {
        return Ok(());
    }
    let (mut sizes, result) = (parts[1].clone(), emit.ty(op.results[0])?);
    let as_given: Vec<_> = (0..sizes.len()).collect();
    let full = full_type(emit, op, &parts, &as_given)?;
    let mut view = emit.slice(&op.name, &op.operands[..1], parts.clone(), &[full])?;
    if let Some(order) = order {
        let map = AffineMap::permutation(emit.ctx, &order)?;
        let attributes = [("permutation", Attribute::affine_map(emit.ctx, map)?)];
        let ty = [full_type(emit, op, &parts, &order)?];
        let spec = OpSpec::new("memref.transpose").operands(&view);
        view = emit.values(spec.attributes(&attributes).results(&ty))?;
        sizes = order.iter().map(|&axis| sizes[axis].clone()).collect();
    }
    let mut all = whole(emit, &sizes);
    let is_subview = op.name == "memref.subview";
    if is_subview {
        // A dynamic offset would change the result's type.
        all[0].fill(0.into());
    }
    let dropped = emit.slice(&op.name, &view, all, &[result])?[0];
    if let Some(subview) = emit
        .ctx
        .value(dropped)?
        .defining_op()
        .filter(|_| is_subview)
    {
        let subview = subview.id();
        hide_exceeded_sizes(emit.ctx, subview)?;
    }
    emit.replace(op, [dropped.into()])
}

/// The type of a slice that drops no dimension, and has them in this order.
fn full_type(emit: &Emitter<'_>, op: &Subject, parts: &Parts, order: &[usize]) -> Result<Type> {
    let in_order = |all: Vec<i64>| Vec::from_iter(order.iter().map(|&axis| all[axis]));
    let shape = in_order(Emitter::static_parts(&parts[1]));
    let TypeKind::MemRef {
        element,
        memory_space,
        ..
    } = emit.ty(op.operands[0])?.kind(emit.ctx)?
    else {
        let element = emit.element(op.operands[0])?;
        return Ok(Type::tensor(emit.ctx, &shape, element)?);
    };
    let (_, offset) = emit.ty(op.results[0])?.strides_and_offset(emit.ctx)?;
    let strides = in_order(strides(emit, op, parts)?);
    let layout = Some(Attribute::strided_layout(emit.ctx, offset, &strides));
    Ok(Type::memref_with(
        emit.ctx,
        &shape,
        element,
        layout,
        memory_space,
    )?)
}

/// The static strides of a subview, those that it drops included.
fn strides(emit: &Emitter<'_>, op: &Subject, parts: &Parts) -> Result<Vec<i64>> {
    let times = |(stride, step): (i64, &Expr)| match (stride, step.known()) {
        (0, _) | (_, Some(0)) => 0,
        (Type::DYNAMIC, _) | (_, None) => Type::DYNAMIC,
        (_, Some(step)) => stride.wrapping_mul(step),
    };
    let (strides, _) = emit.ty(op.operands[0])?.strides_and_offset(emit.ctx)?;
    Ok(strides.into_iter().zip(&parts[2]).map(times).collect())
}

/// Among dimensions of size one and equal strides, MLIR takes a subview to drop the first. Where
/// that may be wrong, now or once sizes are folded, this is an order in which it is right.
fn dropped_first(emit: &Emitter<'_>, op: &Subject, parts: &Parts) -> Result<Option<Vec<usize>>> {
    let shape = emit.shape(op.results[0])?.unwrap_or_default();
    if op.name != "memref.subview" || shape.len() == parts[1].len() {
        return Ok(None);
    }
    let (wanted, _) = emit.ty(op.results[0])?.strides_and_offset(emit.ctx)?;
    let mut wanted = shape.into_iter().zip(wanted).peekable();
    let (sizes, strides) = (Emitter::static_parts(&parts[1]), strides(emit, op, parts)?);
    let (kept, dropped): (Vec<_>, Vec<_>) = (0..sizes.len())
        .partition(|&axis| wanted.next_if_eq(&(sizes[axis], strides[axis])).is_some());
    let may_be_taken = |pair: &[usize]| {
        matches!(sizes[pair[0]], 1 | Type::DYNAMIC) && dropped.last() > Some(&pair[1])
    };
    let is_doubtful = wanted.peek().is_none() && kept.windows(2).any(may_be_taken);
    Ok(is_doubtful.then(|| [dropped, kept].concat()))
}

/// Adds the dimensions in an insertion of its own, and then skips.
pub(super) fn insert(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let parts = written_parts(emit, op, 2)?;
    if !skips_and_drops(emit, op.operands[0], &parts)? {
        return Ok(());
    }
    let [_, sizes, _] = parts;
    let full = Type::tensor(
        emit.ctx,
        &Emitter::static_parts(&sizes),
        emit.element(op.operands[0])?,
    )?;
    let dynamic = emit.dynamic_parts(&sizes)?;
    let arrays = [op.operands[0], emit.apply("tensor.empty", &dynamic, full)?];
    let expanded = emit.slice("tensor.insert_slice", &arrays, whole(emit, &sizes), &[full])?;
    Ok(emit.ctx.set_operand(op.id, 0, expanded[0])?)
}

/// Bufferization may fold a dynamic size of a subview before [`extract`] can mend it. So a slice that
/// drops some dimensions of size one drops them all, which leaves no doubt, and gets the others back.
pub(super) fn drop_every_unit(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (result, parts) = (op.results[0], written_parts(emit, op, 1)?);
    let (ty, shape) = (emit.ty(result)?, emit.shape(result)?.unwrap_or_default());
    if shape.len() == parts[1].len() || !shape.contains(&1) || !shape.contains(&Type::DYNAMIC) {
        return Ok(());
    }
    let kept = Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] != 1));
    let bounds = [&[0], &kept[1..], &[shape.len()]].concat();
    let groups = (bounds.windows(2)).map(|pair| Vec::from_iter(pair[0]..pair[1]));
    let reassociation = emit.attribute(&format!("{:?}", Vec::from_iter(groups)))?;
    let squeezed = Vec::from_iter(kept.iter().map(|&axis| shape[axis]));
    let squeezed = Type::tensor(emit.ctx, &squeezed, emit.element(result)?)?;
    let sizes = emit.dynamic_parts(&parts[1])?;
    let slice = emit.slice(&op.name, &op.operands[..1], parts, &[squeezed])?;
    let operands = [slice, sizes].concat();
    let attributes = [
        ("reassociation", reassociation),
        (
            "static_output_shape",
            Attribute::i64_array(emit.ctx, &shape),
        ),
    ];
    let spec = OpSpec::new("tensor.expand_shape").operands(&operands);
    let expanded = emit.value(spec.attributes(&attributes).results(&[ty]))?;
    emit.replace(op, [expanded.into()])
}

pub(super) fn has_strides(op: mlir_core::Op<'_>) -> bool {
    op.name().ends_with("_slice") && op.name().starts_with("tensor.")
        || op.name() == "memref.subview"
}

/// The least index is MLIR's mark for a dynamic stride, so a stride that folds to it would crash.
/// The next one does as well, since neither can reach a second element.
pub(super) fn raise_least_stride(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (segments, count) = (emit.numbers(op, "operandSegmentSizes")?, op.operands.len());
    for position in count - segments.last().map_or(0, |&strides| strides as usize)..count {
        let stride = emit.expr(op.operands[position])?;
        if stride.known().is_none_or(|stride| stride == i64::MIN) {
            let raised = emit.build(stride.max(i64::MIN + 1))?;
            emit.ctx.set_operand(op.id, position, raised)?;
        }
    }
    Ok(())
}
