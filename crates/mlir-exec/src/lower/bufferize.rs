//! Turns tensors into buffers.

use mlir_core::{Attribute, AttributeKind, Context, Op, OpId, Type, TypeKind};

use super::{aliases, is_public_function, run_passes};
use crate::Result;

pub(super) fn is_tensor(ctx: &Context, ty: Type) -> bool {
    matches!(
        ty.kind(ctx),
        Ok(TypeKind::Tensor { .. } | TypeKind::UnrankedTensor(_))
    )
}

/// Says that the caller's tensors are not to be overwritten, and that external functions only read theirs.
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
        let ty = function
            .attribute("function_type")
            .map(|ty| ty.to_type(ctx)?.kind(ctx))
            .transpose()?;
        let Some(TypeKind::Function { inputs, .. }) = ty else {
            continue;
        };
        if !inputs.iter().any(|&input| is_tensor(ctx, input)) {
            continue;
        }
        let old = function
            .attribute("arg_attrs")
            .map(|list| list.to_array(ctx))
            .transpose()?
            .unwrap_or_default();
        let mut new = Vec::new();
        for (index, input) in inputs.into_iter().enumerate() {
            let mut entries = match old
                .get(index)
                .map(|entries| entries.kind(ctx))
                .transpose()?
            {
                Some(AttributeKind::Dictionary(entries)) => entries,
                _ => Vec::new(),
            };
            if is_tensor(ctx, input) && function.body().is_ok() {
                entries.retain(|&(name, _)| name != mark.0);
            }
            if is_tensor(ctx, input) && entries.iter().all(|&(name, _)| name != mark.0) {
                entries.push(mark);
            }
            new.push(Attribute::dictionary(ctx, &entries)?);
        }
        ctx.set_attribute(id, "arg_attrs", Attribute::array(ctx, &new)?)?;
    }
    Ok(())
}

pub(super) fn bufferize(ctx: &mut Context, module: OpId) -> Result<()> {
    let has_tensors = |op: Op<'_>| {
        let arguments = op.body().into_iter().flat_map(|body| body.arguments());
        op.results()
            .chain(arguments)
            .any(|value| is_tensor(ctx, value.ty()))
    };
    if !ctx.op(module)?.descendants().any(has_tensors) {
        return Ok(());
    }
    let one_shot = "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops \
        function-boundary-type-conversion=identity-layout-map}";
    run_passes(ctx, module, &["convert-elementwise-to-linalg"])?;
    aliases::bound(ctx, module)?;
    run_passes(
        ctx,
        module,
        &[one_shot, "canonicalize", "cse", "canonicalize"],
    )
}
