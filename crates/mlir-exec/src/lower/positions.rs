//! `vector.extract` and `vector.insert` at a dynamic position in a dimension other than the last,
//! which MLIR cannot lower, as a choice among the static positions.

use mlir_core::{Attribute, Op, OpSpec, Type, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

fn vector_operand(name: &str) -> usize {
    usize::from(name == "vector.insert")
}

pub(super) fn applies(op: Op<'_>) -> bool {
    let ctx = op.context();
    let is_dynamic_early = || {
        let rank = op
            .operand(vector_operand(op.name()))
            .ok()?
            .ty()
            .shape(ctx)
            .ok()??
            .len();
        let position = op.attribute("static_position")?.to_i64s(ctx).ok()?;
        Some(
            position
                .iter()
                .take(rank.saturating_sub(1))
                .any(|&index| index == Type::DYNAMIC),
        )
    };
    matches!(op.name(), "vector.extract" | "vector.insert") && is_dynamic_early() == Some(true)
}

pub(super) fn to_choice(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [position] = emit.mixed_lists(op, ["static_position"], vector_operand(&op.name) + 1)?;
    // A constant that is out of range would not verify as a static position.
    let written = emit.numbers(op, "static_position")?;
    let as_written = |(index, written): (Expr, i64)| {
        Ok(if written == Type::DYNAMIC {
            emit.build(index)?.into()
        } else {
            index
        })
    };
    let position = position
        .into_iter()
        .zip(written)
        .map(as_written)
        .collect::<Result<Vec<_>>>()?;
    let chosen = at(emit, op, &position)?;
    emit.replace(op, [chosen.into()])
}

fn at(emit: &mut Emitter<'_>, op: &Subject, position: &[Expr]) -> Result<ValueId> {
    let vectors = &op.operands[..=vector_operand(&op.name)];
    let shape = emit.shape(vectors[vectors.len() - 1])?.unwrap_or_default();
    let Some(axis) = position
        .iter()
        .take(shape.len() - 1)
        .position(|index| index.known().is_none())
    else {
        let operands = [vectors, &emit.dynamic_parts(position)?].concat();
        let attributes = [(
            "static_position",
            Attribute::i64_array(emit.ctx, &Emitter::static_parts(position)),
        )];
        return emit.value(
            OpSpec::new(&op.name)
                .operands(&operands)
                .attributes(&attributes)
                .results(&[emit.ty(op.results[0])?]),
        );
    };
    let (mut fixed, mut chosen) = (position.to_vec(), None);
    for index in 0..shape[axis] {
        fixed[axis] = index.into();
        let here = at(emit, op, &fixed)?;
        chosen = Some(
            emit.build(
                position[axis]
                    .eq(index)
                    .select(here, chosen.unwrap_or(here)),
            )?,
        );
    }
    Ok(chosen.expect("a vector has no empty dimension"))
}
