//! Runs MLIR's passes, and chooses which of its rewrite patterns may run.

use std::collections::HashSet;
use std::sync::LazyLock;

use mlir_core::{Context, Op, OpId, PassManager};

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
    let mut manager = PassManager::parse(&format!("builtin.module({})", passes.join(",")))?;
    if !cfg!(debug_assertions) {
        // SAFETY: these are our own fixed pipelines, which every test verifies pass by pass.
        unsafe { manager.disable_verifier() };
    }
    Ok(manager.run(ctx, module)?)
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
