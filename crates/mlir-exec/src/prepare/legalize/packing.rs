//! `linalg.pack` and `linalg.unpack` one element at a time, where MLIR cannot decompose them: with
//! tiles of dynamic size, complex elements, no elements at all, or a size that only one side knows.

use mlir_core::{Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

struct Tiling {
    /// For each outer dimension of the packed tensor, the dimension of the plain one.
    outer: Vec<usize>,
    /// For each inner dimension, that of the plain tensor and the size of its tiles.
    inner: Vec<(usize, Expr)>,
}

/// `None` if MLIR can decompose the op.
fn tiling(emit: &Emitter<'_>, op: &Subject, plain: ValueId) -> Result<Option<Tiling>> {
    let written = emit.numbers(op, "static_inner_tiles")?;
    let dynamic = written
        .iter()
        .filter(|&&size| size == Type::DYNAMIC)
        .count();
    let shapes = [emit.shape(op.operands[0])?, emit.shape(op.operands[1])?];
    let open = |shape: &Option<Vec<i64>>| {
        shape
            .iter()
            .flatten()
            .filter(|&&size| size == Type::DYNAMIC)
            .count()
    };
    let is_complex = matches!(emit.element(plain)?.kind(emit.ctx)?, TypeKind::Complex(_));
    if op.results.is_empty()
        || !(dynamic > 0
            || is_complex
            || open(&shapes[0]) != open(&shapes[1])
            || shapes.into_iter().flatten().any(|shape| shape.contains(&0)))
    {
        return Ok(None);
    }
    let [tiles] = emit.mixed_lists(op, ["static_inner_tiles"], op.operands.len() - dynamic)?;
    let axes = |name| {
        Ok::<Vec<_>, crate::Error>(
            emit.numbers(op, name)?
                .into_iter()
                .map(|axis| axis as usize)
                .collect(),
        )
    };
    let mut outer = axes("outer_dims_perm")?;
    if outer.is_empty() {
        outer = (0..emit.sizes(plain)?.len()).collect();
    }
    Ok(Some(Tiling {
        outer,
        inner: axes("inner_dims_pos")?.into_iter().zip(tiles).collect(),
    }))
}

fn extract(emit: &mut Emitter<'_>, tensor: ValueId, indices: Vec<Expr>) -> Result<ValueId> {
    let operands = [vec![tensor], emit.build_all(indices)?].concat();
    emit.apply("tensor.extract", &operands, emit.element(tensor)?)
}

pub(super) fn pack(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let source = op.operands[0];
    let Some(Tiling { outer, inner }) = tiling(emit, op, source)? else {
        return Ok(());
    };
    let padding = (emit.numbers(op, "operandSegmentSizes")?[2] == 1).then(|| op.operands[2]);
    let sizes = emit.sizes(source)?;
    let packed = emit.generate(
        emit.ty(op.results[0])?,
        &emit.sizes(op.operands[1])?,
        |emit, at| {
            let mut indices = vec![Expr::from(0); outer.len()];
            outer
                .iter()
                .zip(at)
                .for_each(|(&axis, &index)| indices[axis] = index.into());
            for ((axis, tile), &index) in inner.iter().zip(&at[outer.len()..]) {
                indices[*axis] = &indices[*axis] * tile + index;
            }
            let Some(padding) = padding else {
                return extract(emit, source, indices);
            };
            let is_outside = Expr::any(
                inner
                    .iter()
                    .map(|&(axis, _)| indices[axis].ge(&sizes[axis])),
            );
            Ok(emit.when(!is_outside, &[padding], |emit| {
                Ok(vec![extract(emit, source, indices)?])
            })?[0])
        },
    )?;
    emit.replace(op, [packed.into()])
}

pub(super) fn unpack(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(Tiling { outer, inner }) = tiling(emit, op, op.operands[1])? else {
        return Ok(());
    };
    let plain = emit.generate(
        emit.ty(op.results[0])?,
        &emit.sizes(op.operands[1])?,
        |emit, at| {
            let tile_number = |&axis: &usize| match inner.iter().find(|tiled| tiled.0 == axis) {
                Some((_, tile)) => Expr::from(at[axis]).div_unsigned(tile),
                None => at[axis].into(),
            };
            let in_tile =
                |(axis, tile): &(usize, Expr)| Expr::from(at[*axis]).binary("arith.remui", tile);
            extract(
                emit,
                op.operands[0],
                outer
                    .iter()
                    .map(tile_number)
                    .chain(inner.iter().map(in_tile))
                    .collect(),
            )
        },
    )?;
    emit.replace(op, [plain.into()])
}
