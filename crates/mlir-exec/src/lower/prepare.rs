//! Tidies a module's functions before anything is optimized.

use std::collections::HashSet;

use mlir_core::{Attribute, Context, Op, OpId};

use crate::Result;
use crate::source::symbols_used_by;

/// Marks a function that only the host calls, so that a written argument overlaps no other.
pub(crate) const ENTRY: &str = "exec.entry";

/// The C library's functions that lowering calls, without the `f` of their `float` forms.
const RESERVED: &str = "abort acos acosh aligned_alloc asin asinh atan atan2 atanh bcmp calloc cbrt ceil copysign cos cosh erf erfc exp \
    exp10 exp2 expm1 fabs fflush floor fma fmax fmaximum fmin fminimum fmod free frexp ldexp log log10 log1p log2 malloc memcmp memcpy \
    memmove memrefCopy memset modf nearbyint pow puts rint round roundeven sin sincos sinh sqrt strlen tan tanh trunc wcslen";

/// The symbol of a function that the module or a callback defines. A kernel named `@erf` must not
/// become the function that its own `math.erf` calls.
pub(crate) fn linked_name(name: &str) -> String {
    let is_reserved = RESERVED
        .split(' ')
        .any(|reserved| matches!(name.strip_prefix(reserved), Some("" | "f")));
    if is_reserved || name.starts_with("llvm.") || name.starts_with("mlir_exec_") {
        format!("mlir_kernel_{name}")
    } else {
        name.to_owned()
    }
}

fn is_function(op: Op<'_>) -> bool {
    matches!(op.name(), "func.func" | "llvm.func")
}

pub(crate) fn is_public_function(op: Op<'_>) -> bool {
    let ctx = op.context();
    let says = |name, hidden: &[&str]| {
        op.attribute(name)
            .and_then(|value| value.to_text(ctx).ok())
            .is_some_and(|text| hidden.iter().any(|word| text.contains(word)))
    };
    is_function(op)
        && op.body().is_ok()
        && !says("sym_visibility", &["private", "nested"])
        && !says("linkage", &["private", "internal"])
}

pub(super) fn avoid_reserved_names(
    ctx: &mut Context,
    module: OpId,
    callbacks: &[String],
) -> Result<()> {
    let defined = ctx.op(module)?.children().filter_map(|op| {
        let name = op.symbol_name()?;
        let is_defined = op.body().is_ok()
            || callbacks.iter().any(|callback| callback == name)
            || op.attribute("initial_value").is_some();
        (is_defined && linked_name(name) != name).then(|| (op.id(), name.to_owned()))
    });
    for (symbol, name) in defined.collect::<Vec<_>>() {
        let linked = linked_name(&name);
        ctx.replace_symbol_uses(module, &name, &linked)?;
        ctx.set_attribute(symbol, "sym_name", Attribute::string(ctx, &linked))?;
    }
    Ok(())
}

/// A callback is defined under its own name, with no C interface in between.
pub(super) fn drop_c_interfaces(
    ctx: &mut Context,
    module: OpId,
    callbacks: &[String],
) -> Result<()> {
    for name in callbacks {
        if let Some(declaration) = ctx.op(module)?.lookup_symbol(name).map(Op::id) {
            ctx.remove_attribute(declaration, "llvm.emit_c_interface")?;
        }
    }
    Ok(())
}

pub(super) fn mark_entries(ctx: &mut Context, module: OpId) -> Result<()> {
    let root = ctx.op(module)?;
    let used: HashSet<_> = symbols_used_by(root)?.into_iter().collect();
    let is_entry = |op: &Op<'_>| {
        op.name() == "func.func"
            && is_public_function(*op)
            && op.symbol_name().is_some_and(|name| !used.contains(name))
    };
    for function in root
        .children()
        .filter(is_entry)
        .map(Op::id)
        .collect::<Vec<_>>()
    {
        ctx.set_attribute(function, ENTRY, Attribute::unit(ctx))?;
    }
    Ok(())
}
