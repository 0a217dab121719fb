//! Lowers the high-level dialects to those that the checks and the optimizer know.

mod asynchronous;
mod ml_program;
mod quant;
mod shape;
mod sparse;
mod support;
mod tosa;

use mlir_core::{Location, LocationKind, Op, Signedness, Type, TypeKind, Value};

pub(crate) use ml_program::adopt_functions;
pub(super) use sparse::{is_sparse, sparsify};
pub(super) use support::refuse_others;

use crate::Result;
use crate::ir::{Module, dialect, is_tensor};

type Lowering = fn(&mut Module<'_>) -> Result<()>;

/// In order: each may leave ops of a later one.
const LOWERINGS: [(&str, Lowering); 5] = [
    ("async", asynchronous::lower),
    ("quant", quant::lower),
    ("tosa", tosa::lower),
    ("shape", shape::lower),
    ("ml_program", ml_program::lower),
];

/// All but `sparse_tensor`, which needs the sizes checked first.
pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    for (name, lower) in LOWERINGS {
        let is_needed =
            |op: Op<'_>| dialect(op) == name || (name == "quant" && quant::defines_quantized(op));
        let ops = module.find(is_needed)?;
        // Errors and reports then name the op that the user wrote.
        for &id in &ops {
            let op = module.ctx.op(id)?;
            if dialect(op) == name
                && !matches!(op.location().kind(module.ctx)?, LocationKind::Name { .. })
            {
                let named = Location::name(module.ctx, op.name(), Some(op.location()))?;
                module.ctx.set_op_location(id, named)?;
            }
        }
        if !ops.is_empty() {
            lower(module)?;
        }
    }
    Ok(())
}

/// Front ends cast between `ui8` and `i8`, since `arith` takes only the second. Neither
/// bufferization nor the optimizer sees through such a cast, so all integers become signless.
pub(super) fn drop_signedness(module: &mut Module<'_>) -> Result<()> {
    let signless = |ctx: &mlir_core::Context, ty: Type| match ty.kind(ctx).ok()? {
        TypeKind::Integer {
            width, signedness, ..
        } if signedness != Signedness::Signless => Type::integer(ctx, width).ok(),
        _ => None,
    };
    let has_sign = |value: Value<'_>| {
        let element = value.ty().element(value.context()).ok().flatten();
        signless(value.context(), element.unwrap_or(value.ty())).is_some()
    };
    let is_in_the_way = |op: Op<'_>| {
        matches!(
            op.name(),
            "builtin.unrealized_conversion_cast" | "tensor.bitcast"
        ) && op.operands().chain(op.results()).any(has_sign)
            && (op.results().any(is_tensor)
                || op.ancestors().any(|outer| dialect(outer) == "linalg"))
    };
    let casts = module.find(is_in_the_way)?;
    if !casts.is_empty() {
        module.retype(signless)?;
        module.run(&["reconcile-unrealized-casts"])?;
    }
    Ok(())
}
