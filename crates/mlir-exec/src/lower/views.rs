//! Computes the offset and strides of each view. MLIR's own pass crashes on a reshape with several
//! dynamic sizes, and trusts the stride of a dimension of size one.

use mlir_core::{Op, Type};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};
use crate::signatures::is_contiguous;

pub(super) fn applies(op: Op<'_>) -> bool {
    matches!(
        op.name(),
        "memref.subview" | "memref.expand_shape" | "memref.collapse_shape"
    )
}

/// The strides of `sizes` in row-major order, where the last is `innermost`.
fn row_major(sizes: &[Expr], innermost: &Expr) -> Vec<Expr> {
    let stride = |inner| Expr::product(sizes[inner..].to_vec()) * innermost;
    (1..=sizes.len()).map(stride).collect()
}

pub(super) fn to_reinterpret_cast(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (source, ty) = (op.operands[0], emit.ty(op.results[0])?);
    let (shape, (base, mut offset, old_strides)) = (
        emit.shape(op.results[0])?.unwrap_or_default(),
        emit.layout(source)?,
    );
    let (mut sizes, mut strides) = (Vec::new(), Vec::new());
    match op.name.as_str() {
        "memref.subview" => {
            let ([starts, lengths, steps], written) =
                (emit.slice_parts(op, 1)?, emit.numbers(op, "static_sizes")?);
            for (axis, stride) in old_strides.iter().enumerate() {
                offset = offset + &starts[axis] * stride;
                // It does not matter which of two dimensions of size one is dropped.
                if shape.get(sizes.len()) == Some(&written[axis]) {
                    sizes.push(lengths[axis].clone());
                    strides.push(&steps[axis] * stride);
                }
            }
        }
        "memref.expand_shape" => {
            [sizes] = emit.mixed_lists(op, ["static_output_shape"], 1)?;
            for (group, stride) in emit.groups(op)?.iter().zip(&old_strides) {
                strides.extend(row_major(&sizes[group[0]..][..group.len()], stride));
            }
            strides.resize(sizes.len(), 1.into());
        }
        _ => {
            let old_sizes = emit.sizes(source)?;
            for group in emit.groups(op)? {
                sizes.push(Expr::product(
                    group.iter().map(|&axis| old_sizes[axis].clone()),
                ));
                let innermost = |outer: Expr, &axis: &usize| {
                    old_sizes[axis].eq(1).select(outer, &old_strides[axis])
                };
                strides.push(
                    group[1..]
                        .iter()
                        .fold(old_strides[group[0]].clone(), innermost),
                );
            }
        }
    }
    if is_contiguous(emit.ctx, ty) {
        strides = row_major(&sizes, &1.into());
    }
    let (typed_strides, typed_offset) = ty.strides_and_offset(emit.ctx)?;
    let mut parts = [vec![offset], sizes, strides];
    for (part, typed) in parts
        .iter_mut()
        .zip([vec![typed_offset], shape, typed_strides])
    {
        for (value, typed) in part.iter_mut().zip(typed) {
            *value = match typed {
                Type::DYNAMIC => emit.build(&*value)?.into(),
                known => known.into(),
            };
        }
    }
    let view = emit.slice("memref.reinterpret_cast", &[base], parts, &[ty])?;
    emit.replace(op, [view[0].into()])
}
