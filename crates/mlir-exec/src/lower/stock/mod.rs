//! MLIR's stock lowering, for whatever the optimizer has left.

mod atomics;

use mlir_core::{Op, OpSpec, TypeKind};

use super::{functions, lanes, positions, views};
use crate::Result;
use crate::ir::{Emitter, Module, Subject, constant, run_needed};
use crate::memory::stack;

/// Passes in order, each with the prefixes of the ops that call for it. An empty prefix is always present.
const STRUCTURED: &[(&[&str], &str)] = &[
    (&["bufferization."], "convert-bufferization-to-memref"),
    (&["linalg."], "convert-linalg-to-loops"),
    (&["vector.mask"], "func.func(lower-vector-mask)"),
    (
        &["vector.multi_reduction"],
        "func.func(lower-vector-multi-reduction)",
    ),
];

const SCALARS: &[(&[&str], &str)] = &[
    // Unrolled, since the loop form puts its stack memory inside the user's loops.
    (
        &["vector.transfer", "vector.print"],
        "convert-vector-to-scf{full-unroll}",
    ),
    (&["memref.reshape"], "memref-expand"),
    (&["complex."], "convert-complex-to-standard"),
];

const TO_LLVM: &[(&[&str], &str)] = &[
    (&["math.ipowi"], "convert-math-to-funcs"),
    (&["affine."], "lower-affine"),
    (
        &["math."],
        "convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm",
    ),
    (
        &["vector.", "math."],
        "convert-vector-to-llvm{force-32bit-vector-indices=false}",
    ),
    (
        &[""],
        "convert-scf-to-cf,convert-arith-to-llvm,convert-to-llvm,reconcile-unrealized-casts",
    ),
];

/// A reallocation is an allocation, which the runtime must hear of before the rest is lowered.
pub(super) fn expand_reallocations(module: &mut Module<'_>) -> Result<()> {
    run_needed(
        module.ctx,
        module.id,
        &[(&["memref.realloc"], "expand-realloc")],
    )
}

pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    run_needed(module.ctx, module.id, STRUCTURED)?;
    module.rewrite(lanes::applies, lanes::to_loop)?;
    module.rewrite(reads_several_rows, isolate)?;
    run_needed(module.ctx, module.id, SCALARS)?;
    atomics::expand(module)?;
    stack::hoist_fixed_buffers(module.ctx, module.id)?;
    stack::release_after_iterations(module.ctx, module.id)?;
    stack::inline_scopes(module)?;
    module.rewrite(moves_vector_element, allow_any_address)?;
    module.rewrite(positions::applies, positions::to_choice)?;
    module.rewrite(views::applies, views::to_reinterpret_cast)?;
    module.rewrite(functions::applies, functions::expand)?;
    run_needed(module.ctx, module.id, TO_LLVM)?;
    module.rewrite(|op| may_be_poison(op) || may_be_moved(op), pin)
}

/// For a module that was lowered elsewhere.
pub(crate) fn pin_masked_loads(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(may_be_moved, pin)
}

/// LLVM merges a masked load into a `select` on the same mask, and so moves it past stores. Its
/// vectorizer makes that pair of a load that a branch hands on.
fn may_be_moved(op: Op<'_>) -> bool {
    let mut uses = op.results().flat_map(|result| result.uses());
    match op.name() {
        "llvm.intr.masked.load" => true,
        "llvm.load" => uses.any(|usage| usage.user.name() == "llvm.br"),
        _ => false,
    }
}

/// LLVM may take poison for one number in a check, and for another in the access that it guards.
fn may_be_poison(op: Op<'_>) -> bool {
    let is_in_range = || {
        let amount = op.operand(1).ok()?;
        match amount.ty().kind(op.context()).ok()? {
            TypeKind::Integer { width, .. } => Some((0..width.into()).contains(&constant(amount)?)),
            _ => None,
        }
    };
    match op.name() {
        "llvm.fptosi" | "llvm.fptoui" => true,
        "llvm.shl" | "llvm.lshr" | "llvm.ashr" => is_in_range() != Some(true),
        _ => false,
    }
}

fn pin(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (value, ty) = (op.results[0], emit.ty(op.results[0])?);
    emit.after(op.id)?
        .interpose(value, |emit| emit.convert("llvm.freeze", value, ty))
}

fn reads_several_rows(op: Op<'_>) -> bool {
    let shape = || op.result(0).ok()?.ty().shape(op.context()).ok()?;
    op.name() == "vector.transfer_read" && shape().is_some_and(|shape| shape.len() > 1)
}

/// Hides a read from its users. MLIR would take a `vector.insert` among them for one of its own
/// unrolling, and write the rows in its place.
fn isolate(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let ty = [emit.ty(op.results[0])?];
    let region = emit.create(OpSpec::new("scf.execute_region").results(&ty).regions(1))?;
    let isolated = emit.ctx.op(region)?.result(0)?.id();
    emit.ctx.replace_all_uses(op.results[0], isolated)?;
    emit.fill_region((region, 0), &[], "scf.yield", |emit, _| {
        emit.ctx.move_op(op.id, emit.place())?;
        Ok(op.results.clone())
    })
}

fn moves_vector_element(op: Op<'_>) -> bool {
    let element = match op.name() {
        "memref.load" => op.result(0),
        "memref.store" => op.operand(0),
        _ => return false,
    };
    let kind = element.and_then(|element| element.ty().kind(op.context()));
    matches!(kind, Ok(TypeKind::Vector { .. })) && op.attribute("alignment").is_none()
}

/// An array of vectors may be a view of scalars, which are not aligned as LLVM would assume.
fn allow_any_address(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let one = emit.attribute("1 : i64")?;
    Ok(emit.ctx.set_attribute(op.id, "alignment", one)?)
}
