//! Ops of `arith` and `math` on tensors, as `linalg.generic`. MLIR's own pass folds them first,
//! which turns `x - x` of dynamic shape into an invalid constant.

use mlir_core::{AffineMap, Attribute, Op, OpSpec, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Subject};

pub(super) fn applies(op: Op<'_>) -> bool {
    let is_ranked = |value: mlir_core::Value<'_>| {
        matches!(value.ty().kind(op.context()), Ok(TypeKind::Tensor { .. }))
    };
    // A `select` with one condition chooses a whole tensor, and needs no loop.
    matches!(op.name().split_once('.'), Some(("arith" | "math", _)))
        && op.operand_count() > 0
        && op.operands().all(is_ranked)
}

pub(super) fn to_generic(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (sizes, mut operands, mut types) =
        (emit.sizes(op.operands[0])?, op.operands.clone(), Vec::new());
    for &result in &op.results {
        let ty = emit.ty(result)?;
        // Starting from an operand lets bufferization work in place.
        let same = op
            .operands
            .iter()
            .find(|&&operand| emit.ty(operand).is_ok_and(|own| own == ty));
        operands.push(match same {
            Some(&operand) => operand,
            None => {
                let shape = emit.shape(result)?.unwrap_or_default();
                let dynamic = sizes.iter().zip(shape).filter(|(_, size)| *size < 0);
                let dynamic = emit.build_all(dynamic.map(|(size, _)| size.clone()))?;
                emit.apply("tensor.empty", &dynamic, ty)?
            }
        });
        types.push(ty);
    }
    let (inputs, ctx) = (op.operands.len(), &*emit.ctx);
    let identity = Attribute::affine_map(ctx, AffineMap::identity(ctx, sizes.len())?)?;
    let parallel = emit.attribute("#linalg.iterator_type<parallel>")?;
    let attributes = [
        (
            "indexing_maps",
            Attribute::array(ctx, &vec![identity; operands.len()])?,
        ),
        (
            "iterator_types",
            Attribute::array(ctx, &vec![parallel; sizes.len()])?,
        ),
        (
            "operandSegmentSizes",
            Attribute::i32_array(ctx, &[inputs as i32, types.len() as i32]),
        ),
    ];
    let elements = operands
        .iter()
        .map(|&operand| emit.element(operand))
        .collect::<Result<Vec<_>>>()?;
    let generic = emit.create(
        OpSpec::new("linalg.generic")
            .operands(&operands)
            .attributes(&attributes)
            .results(&types)
            .regions(1),
    )?;
    for (&old, new) in op
        .results
        .iter()
        .zip(Subject::of(emit.ctx.op(generic)?).results)
    {
        emit.ctx.replace_all_uses(old, new)?;
    }
    // The op itself becomes the body, with all its attributes.
    emit.fill_region(
        (generic, 0),
        &elements,
        "linalg.yield",
        |emit, arguments| {
            emit.ctx.move_op(op.id, emit.place())?;
            emit.ctx.set_operands(op.id, &arguments[..inputs])?;
            for (&result, &element) in op.results.iter().zip(&elements[inputs..]) {
                emit.ctx.set_type(result, element)?;
            }
            Ok(op.results.clone())
        },
    )
}

/// Nothing bufferizes `tensor.bitcast`. One that only changes signedness is gone by now.
pub(super) fn bitcast(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    emit.rename(op, "arith.bitcast", &op.operands)
}
