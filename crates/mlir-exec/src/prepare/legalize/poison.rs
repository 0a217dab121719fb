//! Gives a value to what would be poison. A check and its access must see the same index, and LLVM
//! may take poison for another number at each use.
//!
//! Casts and shifts that are out of range are frozen as they are lowered.

use mlir_core::{Attribute, Op, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Subject};

pub(super) fn to_zero(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let ty = emit.ty(op.results[0])?;
    if !matches!(
        emit.lane_type(ty)?.kind(emit.ctx)?,
        TypeKind::Integer { .. } | TypeKind::Index | TypeKind::Float(_) | TypeKind::Complex(_)
    ) {
        return Ok(());
    }
    let zero = emit.zero(ty)?;
    emit.replace(op, [zero.into()])
}

/// A position of -1 in a vector asks for poison.
pub(super) fn to_first_lane(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let first = 1 + usize::from(op.name != "vector.extract");
    for (position, &lane) in op.operands.iter().enumerate().skip(first) {
        if emit.expr(lane)?.known() == Some(-1) {
            let zero = emit.build(0)?;
            emit.ctx.set_operand(op.id, position, zero)?;
        }
    }
    for name in ["static_position", "mask"] {
        let mut lanes = emit.numbers(op, name)?;
        if lanes.contains(&-1) {
            (lanes.iter_mut().filter(|lane| **lane == -1)).for_each(|lane| *lane = 0);
            (emit.ctx).set_attribute(op.id, name, Attribute::i64_array(emit.ctx, &lanes))?;
        }
    }
    Ok(())
}

/// The attributes of `op` that make some of its results poison, each with what takes its place.
fn promises(op: Op<'_>) -> Vec<(&'static str, Option<String>)> {
    let Some(("arith" | "math" | "complex" | "vector", _)) = op.name().split_once('.') else {
        return Vec::new();
    };
    let text = |name| op.attribute(name)?.to_text(op.context()).ok();
    let mut found = Vec::new();
    if op.attribute("isExact").is_some() {
        found.push(("isExact", None));
    }
    if text("overflowFlags").is_some_and(|flags| !flags.contains("none")) {
        found.push(("overflowFlags", Some("#arith.overflow<none>".to_owned())));
    }
    let (flags, all) = (text("fastmath").unwrap_or_default(), "<fast>");
    if ["nnan", "ninf", all]
        .iter()
        .any(|flag| flags.contains(flag))
    {
        let mut kept = vec!["reassoc", "nsz", "arcp", "contract", "afn"];
        kept.retain(|flag| flags.contains(flag) || flags.contains(all));
        kept.extend(kept.is_empty().then_some("none"));
        let flags = format!("#arith.fastmath<{}>", kept.join(","));
        found.push(("fastmath", Some(flags)));
    }
    found
}

pub(super) fn has_promises(op: Op<'_>) -> bool {
    !promises(op).is_empty()
}

pub(super) fn drop_promises(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    for (name, weaker) in promises(emit.ctx.op(op.id)?) {
        match weaker {
            Some(text) => (emit.ctx).set_attribute(op.id, name, emit.attribute(&text)?)?,
            None => drop(emit.ctx.remove_attribute(op.id, name)?),
        }
    }
    Ok(())
}
