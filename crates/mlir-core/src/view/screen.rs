//! What MLIR's verifiers take for granted, checked before they run.

use crate::dialects::required_operand_groups;
use crate::ffi::{self, string_ref};
use crate::{Context, Op, Result, Type, TypeKind, native, sys};
use std::ffi::c_void;

/// How much of an op to screen.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Own,
    Nested,
}

unsafe extern "C" fn inspect(raw: sys::MlirOperation, ctx: *mut c_void) -> bool {
    // SAFETY: `ctx` is what was passed with this callback, and the op is a live one of its.
    unsafe {
        let flaw = flaw_of(Op::new(*ctx.cast::<&Context>(), raw));
        flaw.inspect(|flaw| native::mlirCoreComplain(raw, string_ref(flaw)))
            .is_none()
    }
}

impl Op<'_> {
    /// Whether a verifier can be run on this op. If not, a diagnostic says why.
    pub(crate) fn screen(self, extent: Extent) -> bool {
        let (deep, mut ctx) = (extent == Extent::Nested, self.context());
        // SAFETY: the op is live, no other thread is working in its context, and the callback gets
        // the data that it expects.
        unsafe { native::mlirCoreScreen(self.as_raw(), deep, inspect, ffi::data(&mut ctx)) }
    }
}

fn flaw_of(op: Op<'_>) -> Option<String> {
    let (ctx, name) = (op.context(), op.name());
    if let Some(name) = name.strip_prefix("arith.") {
        return arith_flaw(op, name).ok()?.map(str::to_owned);
    }
    let sizes = op.attribute("operandSegmentSizes")?.to_i64s(ctx).ok()?;
    if sizes.iter().sum::<i64>() != op.operand_count() as i64 {
        // MLIR reports this itself, unless its own sum wraps round.
        let wraps = sizes.iter().sum::<i64>() > i64::from(i32::MAX);
        return wraps.then(|| "has 'operandSegmentSizes' that are too large".to_owned());
    }
    let mut groups = required_operand_groups(name).iter();
    if let Some(group) = groups.find(|&&group| sizes.get(group) != Some(&1)) {
        return Some(format!(
            "needs exactly one operand in group {group} of 'operandSegmentSizes'"
        ));
    }
    let inputs_of = |key| {
        let map = op.attribute(key)?.to_affine_map(ctx).ok()?;
        Some((map.dim_count(ctx).ok()? + map.symbol_count(ctx).ok()?) as i64)
    };
    match (name, sizes.as_slice()) {
        ("affine.for", _) if op.body().is_ok_and(|body| body.argument_count() == 0) => {
            Some("needs an argument in its body, for the induction variable".to_owned())
        }
        ("affine.for", &[lower, upper, _]) => [("lowerBoundMap", lower), ("upperBoundMap", upper)]
            .into_iter()
            .find(|&(key, given)| inputs_of(key).is_some_and(|inputs| inputs != given))
            .map(|(key, _)| format!("needs an operand for each input of its '{key}'")),
        ("cf.switch", _) if op.successor_count() > 1 && op.attribute("case_values").is_none() => {
            Some("has cases, but no 'case_values'".to_owned())
        }
        ("linalg.generic", _) => None,
        (_, [_, 0]) if name.starts_with("linalg.") => Some("needs an output operand".to_owned()),
        _ if name.starts_with("linalg.") => {
            let maps = op.attribute("indexing_maps")?.to_array(ctx).ok()?;
            (maps.len() != op.operand_count())
                .then(|| "needs one of its 'indexing_maps' for each operand".to_owned())
        }
        _ => None,
    }
}

fn arith_flaw(op: Op<'_>, name: &str) -> Result<Option<&'static str>> {
    let ctx = op.context();
    let (input, output) = (op.operand(0)?.ty(), op.result(0)?.ty());
    let unranked = |ty: Type| matches!(ty.kind(ctx), Ok(TypeKind::UnrankedTensor(_)));
    let is_cast = ["ext", "trunc", "tofp", "fpto", "cast"]
        .iter()
        .any(|part| name.contains(part));
    Ok(if is_cast && (unranked(input) || unranked(output)) {
        Some("cannot cast an unranked tensor")
    } else if name == "select" && input.element(ctx)?.is_some() && output.element(ctx)?.is_none() {
        Some("has a shaped condition, but a result that is not shaped")
    } else {
        None
    })
}
