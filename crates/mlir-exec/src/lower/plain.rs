//! MLIR's stock lowering, for whatever the optimizer has left.

use std::collections::HashSet;

use mlir_core::{
    Attribute, Builder, Context, FloatKind, InsertionPoint, Op, OpId, OpSpec, Type, TypeKind,
};

use super::emit::describe_location;
use super::{find, run_passes, stack};
use crate::signatures::is_memref;
use crate::{Error, Result};

/// Passes in order, each with the prefixes of the ops that call for it. An empty prefix is always present.
const STRUCTURED: &[(&[&str], &str)] = &[
    (&["bufferization."], "convert-bufferization-to-memref"),
    (&["linalg."], "convert-linalg-to-loops"),
    (&["vector.mask"], "func.func(lower-vector-mask)"),
    (
        &["vector.multi_reduction"],
        "func.func(lower-vector-multi-reduction)",
    ),
    // Unrolled, since the loop form puts its stack memory inside the user's loops.
    (
        &["vector.transfer", "vector.print"],
        "convert-vector-to-scf{full-unroll}",
    ),
    (&["memref.reshape", "memref.atomic_rmw"], "memref-expand"),
    (
        &["affine.delinearize", "affine.linearize"],
        "affine-expand-index-ops",
    ),
    (&["complex."], "convert-complex-to-standard"),
    (&["math.clampf"], "math-expand-ops{ops=clampf}"),
    (&["math.ipowi", "math.fpowi"], "convert-math-to-funcs"),
    (&["arith.scaling"], "arith-expand"),
];

const TO_LLVM: &[(&[&str], &str)] = &[
    (&["memref."], "expand-strided-metadata"),
    (&[""], "lower-affine"),
    (
        &["math."],
        "convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm",
    ),
    (&["vector.", "math."], "convert-vector-to-llvm"),
    (
        &[""],
        "convert-scf-to-cf,convert-arith-to-llvm,convert-to-llvm,reconcile-unrealized-casts",
    ),
];

fn run_needed(ctx: &mut Context, module: OpId, table: &[(&[&str], &str)]) -> Result<()> {
    let names: HashSet<_> = ctx.op(module)?.descendants().map(Op::name).collect();
    let is_needed = |prefixes: &[&str]| {
        prefixes
            .iter()
            .any(|prefix| names.iter().any(|name| name.starts_with(prefix)))
    };
    let passes: Vec<_> = table
        .iter()
        .filter(|(prefixes, _)| is_needed(prefixes))
        .map(|&(_, passes)| passes)
        .collect();
    if passes.is_empty() {
        Ok(())
    } else {
        run_passes(ctx, module, &passes)
    }
}

/// Calls the C library for `math.expm1`, which MLIR would lower to `exp(x) - 1` and so lose its point.
fn call_expm1(ctx: &mut Context, module: OpId) -> Result<()> {
    for id in find(ctx, module, |op| op.name() == "math.expm1")? {
        let operand = ctx.op(id)?.operand(0)?;
        let (operand, ty) = (operand.id(), operand.ty());
        let (shape, element) = (ty.shape(ctx)?, ty.element(ctx)?.unwrap_or(ty));
        let (name, computed) = match element.kind(ctx)? {
            TypeKind::Float(FloatKind::F64) => ("expm1", element),
            TypeKind::Float(FloatKind::F32 | FloatKind::F16 | FloatKind::BF16) => {
                ("expm1f", Type::f32(ctx))
            }
            _ => continue,
        };
        if ctx.op(module)?.lookup_symbol(name).is_none() {
            let text = computed.to_text(ctx)?;
            let declaration = ctx.parse_op_named(
                format!("func.func private @{name}({text}) -> {text}"),
                "runtime",
            )?;
            ctx.insert_symbol(module, declaration)?;
        }
        let callee = [("callee", Attribute::symbol_ref(ctx, name))];
        let mut builder = Builder::new(ctx, InsertionPoint::Before(id));
        let mut lanes = vec![operand];
        if let Some(shape) = &shape {
            let types = vec![element; shape.iter().product::<i64>() as usize];
            let split = builder.create(
                OpSpec::new("vector.to_elements")
                    .operands(&lanes)
                    .results(&types),
            )?;
            lanes = builder.op(split)?.results().map(|lane| lane.id()).collect();
        }
        let steps = [
            ("arith.extf", computed, &[][..]),
            ("func.call", computed, &callee),
            ("arith.truncf", element, &[]),
        ];
        for (name, result, attributes) in steps
            .into_iter()
            .filter(|step| element != computed || step.0 == "func.call")
        {
            for lane in &mut lanes {
                *lane = builder.create_value(
                    OpSpec::new(name)
                        .operands(&[*lane])
                        .attributes(attributes)
                        .results(&[result]),
                )?;
            }
        }
        if shape.is_some() {
            lanes = vec![
                builder.create_value(
                    OpSpec::new("vector.from_elements")
                        .operands(&lanes)
                        .results(&[ty]),
                )?,
            ];
        }
        ctx.replace_op(id, &lanes)?;
    }
    Ok(())
}

/// An array has one `i1` in each byte and a vector has eight, and MLIR's lowering does not convert.
pub(super) fn refuse_packed_booleans(module: Op<'_>) -> Result<()> {
    let (ctx, bool) = (module.context(), Type::integer(module.context(), 1)?);
    let packs = |op: &Op<'_>| {
        let moves_lanes = ["load", "store", "transfer_read", "transfer_write"]
            .iter()
            .any(|end| op.name().ends_with(end));
        (op.name().starts_with("vector.") || op.name().starts_with("affine.vector_"))
            && moves_lanes
            && op.operands().any(|array| {
                is_memref(array) && array.ty().element(ctx).ok().flatten() == Some(bool)
            })
    };
    let Some(op) = module.descendants().find(packs) else {
        return Ok(());
    };
    let message = format!(
        "'{}' would take an array of i1 for packed bits; use an array of i8",
        op.name()
    );
    Err(Error::compile(message).at(describe_location(ctx, op.location())?))
}

/// A reallocation is an allocation, which the runtime must hear of before the rest is lowered.
pub(super) fn expand_reallocations(ctx: &mut Context, module: OpId) -> Result<()> {
    run_needed(ctx, module, &[(&["memref.realloc"], "expand-realloc")])
}

/// Leaves loops and scalars where there were structured ops.
pub(super) fn lower_structured(ctx: &mut Context, module: OpId) -> Result<()> {
    run_needed(ctx, module, STRUCTURED)?;
    stack::hoist_fixed_buffers(ctx, module)?;
    stack::release_after_iterations(ctx, module)
}

pub(super) fn lower_rest(ctx: &mut Context, module: OpId) -> Result<()> {
    call_expm1(ctx, module)?;
    run_needed(ctx, module, TO_LLVM)
}
