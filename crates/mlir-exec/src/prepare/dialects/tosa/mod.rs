//! TOSA as `linalg`. MLIR's passes do most of it, once the forms that they lack are rewritten.

mod block_scaled;
mod precision;
mod shapes;
mod unsigned;

use mlir_core::{Op, Type, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Module, Subject, dialect, error_at};

const INFER: &str = "func.func(tosa-infer-shapes)";
const PASSES: &[&str] = &[
    "tosa-to-mlprogram",
    "func.func(tosa-to-scf,tosa-optional-decompositions,tosa-to-linalg-named,tosa-to-linalg)",
    "tosa-to-arith{include-apply-rescale}",
    "tosa-to-tensor",
];

pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    module.run(&[INFER])?;
    if shapes::evaluate(module)? {
        module.run(&[INFER])?;
    }
    if let Some((op, obstacle)) = module
        .root()?
        .descendants()
        .find_map(|op| Some((op, obstacle(op)?)))
    {
        return Err(error_at(
            op,
            format!("'{}' was not lowered: {obstacle}", op.name()),
        ));
    }
    for rewrite in [unsigned::rewrite, block_scaled::rewrite, precision::rewrite] {
        module.rewrite(|op| dialect(op) == "tosa", rewrite)?;
    }
    module.rewrite(takes_condition, drop_dimensions)?;
    let advice = "a TOSA op was not lowered; give it static shapes and element types that TOSA allows, or write it with `linalg`";
    module.run(PASSES).map_err(|error| error.context(advice))
}

/// What MLIR's passes would crash on, or blame on another op.
fn obstacle(op: Op<'_>) -> Option<&'static str> {
    let ctx = op.context();
    let mut kinds = op
        .operands()
        .chain(op.results())
        .filter(|_| dialect(op) == "tosa")
        .map(|value| value.ty().kind(ctx));
    if op.name() == "tosa.custom" {
        return Some("only its author knows what it does; replace it by a 'func.call'");
    }
    kinds.find_map(|kind| match kind.ok()? {
        TypeKind::UnrankedTensor(_) => {
            Some("its rank is unknown; give the function's tensors a rank")
        }
        TypeKind::Tensor { element, .. } if matches!(element.kind(ctx), Ok(TypeKind::Other)) => {
            Some("its elements are neither integers nor floats; use a builtin type")
        }
        _ => None,
    })
}

fn takes_condition(op: Op<'_>) -> bool {
    let decides_loop =
        |parent: Op<'_>| parent.name() == "tosa.while_loop" && parent.body().ok() == op.block();
    op.name() == "tosa.cond_if"
        || (op.name() == "tosa.yield" && op.parent().is_some_and(decides_loop))
}

/// A condition may have dimensions of size one, but MLIR reads only one that has none.
fn drop_dimensions(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (condition, bit) = (op.operands[0], emit.element(op.operands[0])?);
    let zeros = vec![emit.build(0)?; emit.sizes(condition)?.len()];
    let only = emit.apply("tensor.extract", &[vec![condition], zeros].concat(), bit)?;
    let plain = emit.convert(
        "tensor.from_elements",
        only,
        Type::tensor(emit.ctx, &[], bit)?,
    )?;
    Ok(emit.ctx.set_operand(op.id, 0, plain)?)
}
