//! Gives each way in which a kernel can fail a message and a place in the source.

use std::collections::BTreeSet;

use mlir_core::{AttributeKind, Op, OpId, Type};

use crate::ir::{Emitter, Expr, Module, Subject, callee, defined_values, error_at};
use crate::memory::stack::is_unranked;
use crate::prepare::linked_name;
use crate::{ErrorKind, Result};

/// The dialects that MLIR can translate to LLVM IR for a processor.
const TRANSLATABLE: &[&str] = &[
    "llvm",
    "omp",
    "ptr",
    "x86vector",
    "amx",
    "arm_neon",
    "arm_sve",
    "arm_sme",
];

pub(super) fn locate_allocations_and_callbacks(
    module: &mut Module<'_>,
    callbacks: &[String],
) -> Result<()> {
    module.rewrite(
        |op| matches!(op.name(), "memref.alloc" | "memref.alloca"),
        require_possible_size,
    )?;
    let callbacks: Vec<_> = callbacks.iter().map(|name| linked_name(name)).collect();
    let can_fail = |op: Op<'_>| {
        matches!(op.name(), "memref.alloc" | "memref.dealloc")
            || (op.name() == "memref.copy" && op.operands().any(is_unranked))
            || callee(op).is_some_and(|name| callbacks.iter().any(|callback| callback == name))
    };
    module.rewrite(can_fail, |emit, _| emit.announce_location())
}

/// Lowering multiplies sizes without a care for overflow, and would allocate too little.
fn require_possible_size(emit: &mut Emitter<'_>, alloc: &Subject) -> Result<()> {
    const MOST_ELEMENTS: f64 = (1u64 << 52) as f64;
    let shape = emit.shape(alloc.results[0])?.unwrap_or_default();
    let dynamic = &alloc.operands[..shape.iter().filter(|&&size| size == Type::DYNAMIC).count()];
    let known: f64 = shape
        .iter()
        .filter(|&&size| size > 0)
        .map(|&size| size as f64)
        .product();
    if dynamic.is_empty() && known <= MOST_ELEMENTS {
        return Ok(());
    }
    let (mut count, mut largest) = (
        Expr::from(known),
        Expr::from(shape.iter().copied().fold(0, i64::max)),
    );
    for &size in dynamic {
        // Read as unsigned, a negative size is too large.
        largest = largest.binary("arith.maxui", size);
        let size = Expr::from(size)
            .binary("arith.maxui", 1)
            .convert("arith.index_cast", Type::integer(emit.ctx, 64)?);
        count = count * size.convert("arith.uitofp", Type::f64(emit.ctx));
    }
    let parts = ["cannot allocate an array with a dimension of ", ""];
    emit.require(
        count.le(MOST_ELEMENTS),
        ErrorKind::Kernel,
        &parts,
        [&largest, &largest],
    )
}

/// The `puts` with which a lowered `cf.assert` prints before `abort`, and its text.
fn assertion_message<'c>(module: Op<'c>, abort: Op<'c>) -> Option<(OpId, String)> {
    let puts = abort
        .previous()
        .filter(|&op| callee(op) == Some("puts") && op.results().all(|result| !result.is_used()))?;
    let mut pointer = puts.operand(0).ok()?.defining_op()?;
    while pointer.name() == "llvm.getelementptr" {
        pointer = pointer.operand(0).ok()?.defining_op()?;
    }
    let ctx = module.context();
    let global = module.lookup_symbol(pointer.attribute("global_name")?.to_str(ctx).ok()?)?;
    let bytes = match global.attribute("value")?.kind(ctx).ok()? {
        AttributeKind::String(bytes) => bytes.into(),
        AttributeKind::DenseElements(elements) => elements.bytes().ok()?,
        _ => return None,
    };
    Some((
        puts.id(),
        String::from_utf8_lossy(&bytes)
            .trim_end_matches(['\0', '\n'])
            .to_owned(),
    ))
}

/// Refuses a module that is not fully lowered, and makes each abort in it a failed check.
pub(crate) fn prepare_for_translation(module: &mut Module<'_>) -> Result<()> {
    let root = module.root()?;
    let is_left = |op: &Op<'_>| {
        !op.is_module()
            && !op
                .name()
                .split_once('.')
                .is_some_and(|(dialect, _)| TRANSLATABLE.contains(&dialect))
    };
    // A cast is only the trace of another op that was left, and so may be its function.
    if let Some(op) = root.descendants().filter(is_left).min_by_key(|op| {
        (
            op.name() == "builtin.unrealized_conversion_cast",
            op.name() == "func.func",
        )
    }) {
        let types = op
            .operands()
            .chain(defined_values(op))
            .filter_map(|value| value.ty().to_text(op.context()).ok());
        let types = Vec::from_iter(BTreeSet::from_iter(types)).join(", ");
        let message = format!(
            "'{}' was not lowered to the LLVM dialect, with the types [{types}]; use other types or ops, or give a `pipeline` that lowers it",
            op.name()
        );
        return Err(error_at(op, message));
    }
    let is_external = root
        .lookup_symbol("abort")
        .is_some_and(|abort| abort.body().is_err());
    let aborts = |op: Op<'_>| {
        op.name() == "llvm.intr.trap"
            || (is_external && callee(op) == Some("abort") && op.result_count() == 0)
    };
    for abort in module.find(aborts)? {
        let printed = assertion_message(module.root()?, module.ctx.op(abort)?);
        let message = printed
            .as_ref()
            .map_or("the kernel aborted".to_owned(), |(_, text)| {
                format!("assertion failed: {text}")
            });
        let emit = &mut module.before(abort)?;
        let never = emit.llvm_integer(Type::integer(emit.ctx, 1)?, 0)?;
        emit.require_in_llvm(never, &[&message], None)?;
        module.ctx.erase(abort)?;
        printed
            .into_iter()
            .try_for_each(|(puts, _)| module.ctx.erase(puts))?;
    }
    Ok(())
}
