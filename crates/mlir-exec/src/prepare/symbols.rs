//! Settles the names and attributes of a module's functions.

use std::collections::HashSet;

use mlir_core::{Attribute, Context, Op, OpId, Type, TypeKind};

use crate::Result;
use crate::ir::donations::Donation;
use crate::ir::{ENTRY, edit_dictionaries, function_types, is_public_function};
use crate::source::symbols_used_by;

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

/// Says that the caller's tensors are not to be overwritten unless they are donated, and that external
/// functions only read theirs.
pub(super) fn protect_tensor_arguments(ctx: &mut Context, module: OpId) -> Result<()> {
    let functions: Vec<_> = ctx
        .op(module)?
        .children()
        .filter(|op| op.name() == "func.func")
        .map(Op::id)
        .collect();
    for id in functions {
        let function = ctx.op(id)?;
        let mark = match function.body() {
            Ok(_) if is_public_function(function) => {
                ("bufferization.writable", Attribute::bool(ctx, false))
            }
            Ok(_) => continue,
            Err(_) => ("bufferization.access", Attribute::string(ctx, "read")),
        };
        let (inputs, _) = function_types(function).unwrap_or_default();
        let (overrides, donations) = (function.body().is_ok(), Donation::all(function)?);
        edit_dictionaries(
            ctx,
            id,
            ("arg_attrs", &inputs),
            |ctx, (index, input), entries| {
                if is_tensor(ctx, input) {
                    entries.retain(|&(name, _)| !overrides || name != mark.0);
                    if donations.iter().any(|donation| donation.argument == index) {
                        entries.push((mark.0, Attribute::bool(ctx, true)));
                    } else if entries.iter().all(|&(name, _)| name != mark.0) {
                        entries.push(mark);
                    }
                }
            },
        )?;
    }
    Ok(())
}

fn is_tensor(ctx: &Context, ty: Type) -> bool {
    matches!(
        ty.kind(ctx),
        Ok(TypeKind::Tensor { .. } | TypeKind::UnrankedTensor(_))
    )
}
