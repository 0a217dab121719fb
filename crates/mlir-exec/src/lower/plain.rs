//! MLIR's stock lowering, for whatever the optimizer has left.

use std::collections::HashSet;

use mlir_core::{
    Attribute, Builder, Context, FloatKind, InsertionPoint, Op, OpId, OpSpec, Type, TypeKind,
};

use super::{find, run_passes};
use crate::Result;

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

/// Moves fixed-size stack buffers out of loops. They last for one iteration, but lowering never releases them.
fn hoist_stack_buffers(ctx: &mut Context, module: OpId) -> Result<()> {
    for alloca in find(ctx, module, |op| {
        op.name() == "memref.alloca" && op.operand_count() == 0
    })? {
        let op = ctx.op(alloca)?;
        let scopes = || op.ancestors().take_while(|op| !op.is_isolated_from_above());
        let is_sequential = scopes().all(|op| {
            matches!(
                op.name().split_once('.'),
                Some(("scf" | "affine" | "memref", _))
            )
        });
        let is_passed_on = op.result(0)?.uses().any(|usage| usage.user.is_terminator());
        if let Some(function) = scopes()
            .last()
            .and_then(Op::parent)
            .filter(|_| is_sequential && !is_passed_on)
        {
            ctx.move_op(alloca, InsertionPoint::Start(function.body()?.id()))?;
        }
    }
    Ok(())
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
            let declaration = ctx.parse_op(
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

/// A reallocation is an allocation, which the runtime must hear of before the rest is lowered.
pub(super) fn expand_reallocations(ctx: &mut Context, module: OpId) -> Result<()> {
    run_needed(ctx, module, &[(&["memref.realloc"], "expand-realloc")])
}

pub(super) fn lower(ctx: &mut Context, module: OpId) -> Result<()> {
    run_needed(ctx, module, STRUCTURED)?;
    hoist_stack_buffers(ctx, module)?;
    call_expm1(ctx, module)?;
    run_needed(ctx, module, TO_LLVM)
}
