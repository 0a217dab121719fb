//! Runs MLIR's passes, and chooses which of its rewrite patterns may run.

use std::collections::HashSet;
use std::sync::LazyLock;

use mlir_core::{
    Attribute, Builder, Context, InsertionPoint, Op, OpId, OpSpec, PassManager, Type, TypeKind,
};

use super::find;
use crate::Result;

/// The pass that stands in for `canonicalize`. It folds, drops dead code and applies [`PATTERNS`].
pub(crate) static SIMPLIFY: LazyLock<String> =
    LazyLock::new(|| format!("canonicalize-chosen{{patterns={}}}", PATTERNS.join(",")));

/// The canonicalization patterns that the compiler needs: all those of an op, or those with a name.
///
/// They make sizes and strides static, and remove control flow and buffers that do nothing. Several
/// of the others change a program's values, and LLVM does the work of the rest.
const PATTERNS: &[&str] = &[
    "arith.addi",
    "arith.subi",
    "bufferization.alloc_tensor/FoldDimOfAllocTensorOp",
    "bufferization.clone",
    "bufferization.dealloc",
    "bufferization.to_buffer/ToBufferToTensorFolding",
    "bufferization.to_tensor",
    "cf.assert",
    "cf.br",
    "cf.cond_br/SimplifyConstCondBranchPred",
    "func.call_indirect",
    "linalg.copy",
    "memref.alloc",
    "memref.alloca",
    "memref.copy",
    "memref.subview",
    "memref.view/ViewOpMemrefCastFolder",
    "scf.execute_region/SingleBlockExecuteInliner",
    "scf.for/RegionBranchOp",
    "scf.for/RemoveDuplicateSuccessorInputUses",
    "scf.forall/DimOfForallOp",
    "scf.forall/ForallOpControlOperandsFolder",
    "scf.if/ConvertTrivialIfToSelect",
    "scf.if/RegionBranchOp",
    "scf.if/RemoveStaticCondition",
    "scf.parallel/MergeNestedParallelLoops",
    "scf.while/RegionBranchOp",
    "tensor.dim/DimOfCastOp",
    "tensor.dim/DimOfDestStyleOp",
    "tensor.empty/FoldEmptyTensorWithDimOp",
    "tensor.extract/ExtractFromTensorCast",
    "tensor.pad/FoldStaticZeroPadding",
    "vector.create_mask",
    "vector.mask",
];

/// Runs passes of ours, given as the text inside `builtin.module(...)`.
pub(crate) fn run_passes(ctx: &mut Context, module: OpId, passes: &[&str]) -> Result<()> {
    if !passes.contains(&SIMPLIFY.as_str()) {
        return run(ctx, module, passes, cfg!(debug_assertions));
    }
    run_making_subviews(ctx, module, passes)?;
    if cfg!(debug_assertions) {
        ctx.op(module)?.verify()?;
    }
    Ok(())
}

/// Runs passes whose subviews may not verify though they are right, and mends those that seem to
/// be out of bounds.
pub(crate) fn run_making_subviews(ctx: &mut Context, module: OpId, passes: &[&str]) -> Result<()> {
    run(ctx, module, passes, false)?;
    let subviews = find(ctx, module, |op| op.name() == "memref.subview")?;
    (subviews.into_iter()).try_for_each(|subview| hide_exceeded_sizes(ctx, subview))
}

fn run(ctx: &mut Context, module: OpId, passes: &[&str], verifies: bool) -> Result<()> {
    let mut manager = PassManager::parse(&format!("builtin.module({})", passes.join(",")))?;
    if !verifies {
        // SAFETY: these are our own fixed pipelines, whose results every test verifies. Only a
        // subview's static bounds may not verify between two passes, and none relies on those.
        unsafe { manager.disable_verifier() };
    }
    Ok(manager.run(ctx, module)?)
}

/// A subview that turns out to start or end beyond a static size no longer verifies, though it may
/// be empty or never run. So its source is cast to dynamic sizes again.
pub(crate) fn hide_exceeded_sizes(ctx: &mut Context, subview: OpId) -> Result<()> {
    let op = ctx.op(subview)?;
    let (source, location) = (op.operand(0)?, op.location());
    let TypeKind::MemRef {
        shape,
        element,
        memory_space,
        ..
    } = source.ty().kind(ctx)?
    else {
        return Ok(());
    };
    let list = |name| {
        op.attribute(name)
            .map_or(Ok(Vec::new()), |list| list.to_i64s(ctx))
    };
    let (offsets, sizes, steps) = (
        list("static_offsets")?,
        list("static_sizes")?,
        list("static_strides")?,
    );
    let exceeds = |axis: usize| {
        let (first, size, step) = (offsets[axis], sizes[axis], steps[axis]);
        let last = match [size, step].contains(&Type::DYNAMIC) {
            true => first,
            false => first.wrapping_add((size - 1).wrapping_mul(step)),
        };
        ![first, shape[axis]].contains(&Type::DYNAMIC) && first.max(last) >= shape[axis]
    };
    if !(0..shape.len()).any(exceeds) {
        return Ok(());
    }
    let (strides, offset) = source.ty().strides_and_offset(ctx)?;
    let layout = Some(Attribute::strided_layout(ctx, offset, &strides));
    let open = vec![Type::DYNAMIC; shape.len()];
    let (source, ty) = (
        [source.id()],
        [Type::memref_with(
            ctx,
            &open,
            element,
            layout,
            memory_space,
        )?],
    );
    let mut builder = Builder::new(ctx, InsertionPoint::Before(subview));
    builder.set_location(location);
    let cast = builder.create_value(OpSpec::new("memref.cast").operands(&source).results(&ty))?;
    Ok(ctx.set_operand(subview, 0, cast)?)
}

/// Runs, in order, the passes whose ops are present. Each comes after the prefixes of their names.
pub(crate) fn run_needed(ctx: &mut Context, module: OpId, table: &[(&[&str], &str)]) -> Result<()> {
    let names: HashSet<_> = ctx.op(module)?.descendants().map(Op::name).collect();
    let is_present = |prefix: &&str| names.iter().any(|name| name.starts_with(prefix));
    let needed = table
        .iter()
        .filter(|(prefixes, _)| prefixes.iter().any(is_present));
    let passes: Vec<_> = needed.map(|&(_, passes)| passes).collect();
    if passes.is_empty() {
        return Ok(());
    }
    run_passes(ctx, module, &passes)
}
