//! Scalable vectors on a processor that has none: `vscale` is one.

use mlir_core::{Attribute, OpSpec, Type, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Module, Subject, defined_values};

fn fixed(ctx: &mlir_core::Context, ty: Type) -> Option<Type> {
    match ty.kind(ctx).ok()? {
        TypeKind::Vector {
            shape,
            scalable,
            element,
            ..
        } if scalable.contains(&true) => Type::vector(ctx, &shape, element).ok(),
        _ => None,
    }
}

pub(in crate::prepare) fn fix_vector_lengths(module: &mut Module<'_>) -> Result<()> {
    let is_scalable = |op: mlir_core::Op<'_>| {
        op.name() == "vector.vscale"
            || defined_values(op).any(|value| fixed(op.context(), value.ty()).is_some())
    };
    // Ops of other dialects may rely on the processor's own length.
    let is_lowered =
        |op: mlir_core::Op<'_>| op.name().starts_with("llvm.") || op.name().starts_with("arm_");
    let ops = module.find(is_scalable)?;
    if ops.is_empty()
        || ops
            .iter()
            .any(|&op| module.ctx.op(op).is_ok_and(is_lowered))
    {
        return Ok(());
    }
    module.retype(fixed)?;
    module.rewrite(
        |op| op.name() == "vector.vscale",
        |emit, op| emit.replace(op, [1.into()]),
    )?;
    module.rewrite(|op| op.name().starts_with("vector.scalable."), strided)
}

fn strided(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (ctx, ty) = (&*emit.ctx, [emit.ty(op.results[0])?]);
    let first = ctx
        .op(op.id)?
        .attribute("pos")
        .map_or(Ok(0), |first| first.to_i64(ctx))?;
    let list = |number: i64| Attribute::parse(ctx, &format!("[{number}]"));
    let mut attributes = vec![("offsets", list(first)?), ("strides", list(1)?)];
    let name = if op.name.ends_with("extract") {
        attributes.push((
            "sizes",
            list(emit.shape(op.results[0])?.unwrap_or_default()[0])?,
        ));
        "vector.extract_strided_slice"
    } else {
        "vector.insert_strided_slice"
    };
    let result = emit.value(
        OpSpec::new(name)
            .operands(&op.operands)
            .attributes(&attributes)
            .results(&ty),
    )?;
    emit.replace(op, [result.into()])
}
