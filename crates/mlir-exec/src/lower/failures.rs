//! Gives each way in which a kernel can fail a message and a place in the source.

use mlir_core::{AttributeKind, Context, Op, OpId, OpSpec, Type};

use super::emit::{Emitter, Sites, describe_location};
use super::stack::is_unranked;
use super::{callee, find, linked_name};
use crate::{Error, ErrorKind, Result};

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
    ctx: &mut Context,
    module: OpId,
    callbacks: &[String],
    sites: &mut Sites,
) -> Result<()> {
    let callbacks: Vec<_> = callbacks.iter().map(|name| linked_name(name)).collect();
    let can_fail = |op: Op<'_>| {
        matches!(op.name(), "memref.alloc" | "memref.dealloc")
            || (op.name() == "memref.copy" && op.operands().any(is_unranked))
            || callee(op).is_some_and(|name| callbacks.iter().any(|callback| callback == name))
    };
    for op in find(ctx, module, can_fail)? {
        let is_alloc = ctx.op(op)?.name() == "memref.alloc";
        let mut emit = Emitter::before(ctx, module, op, sites)?;
        if is_alloc {
            require_possible_size(&mut emit, op)?;
        }
        emit.announce_location()?;
    }
    Ok(())
}

/// Lowering multiplies sizes without a care for overflow, and would allocate too little.
fn require_possible_size(emit: &mut Emitter<'_>, alloc: OpId) -> Result<()> {
    const MOST_ELEMENTS: f64 = (1u64 << 52) as f64;
    let op = emit.ctx.op(alloc)?;
    let shape = op.result(0)?.ty().shape(emit.ctx)?.unwrap_or_default();
    let dynamic: Vec<_> = op
        .operands()
        .take(shape.iter().filter(|&&size| size == Type::DYNAMIC).count())
        .map(|size| size.id())
        .collect();
    let known: f64 = shape
        .iter()
        .filter(|&&size| size > 0)
        .map(|&size| size as f64)
        .product();
    if dynamic.is_empty() && known <= MOST_ELEMENTS {
        return Ok(());
    }
    let float = |emit: &mut Emitter<'_>, value: f64| {
        emit.constant(&format!("{:#x} : f64", value.to_bits()))
    };
    let (mut count, one, mut largest) = (
        float(emit, known)?,
        emit.index(1)?,
        emit.index(shape.iter().copied().fold(0, i64::max))?,
    );
    for size in dynamic {
        // Read as unsigned, a negative size is too large.
        largest = emit.apply("arith.maxui", &[largest, size])?;
        let size = emit.apply("arith.maxui", &[size, one])?;
        let size = emit.convert("arith.index_castui", size, Type::integer(emit.ctx, 64)?)?;
        let size = emit.convert("arith.uitofp", size, Type::f64(emit.ctx))?;
        count = emit.apply("arith.mulf", &[count, size])?;
    }
    let (most, at_most) = (float(emit, MOST_ELEMENTS)?, emit.attribute("5 : i64")?);
    let ok = emit.value(
        OpSpec::new("arith.cmpf")
            .operands(&[count, most])
            .attributes(&[("predicate", at_most)]),
    )?;
    emit.require(
        ok,
        ErrorKind::Kernel,
        &["cannot allocate an array with a dimension of ", ""],
        [largest, largest],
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
pub(crate) fn prepare_for_translation(
    ctx: &mut Context,
    module: OpId,
    sites: &mut Sites,
) -> Result<()> {
    let root = ctx.op(module)?;
    let is_left = |op: &Op<'_>| {
        !op.is_module()
            && !op
                .name()
                .split_once('.')
                .is_some_and(|(dialect, _)| TRANSLATABLE.contains(&dialect))
    };
    // A cast is only the trace of another op that was left.
    if let Some(op) = root
        .descendants()
        .filter(is_left)
        .min_by_key(|op| op.name() == "builtin.unrealized_conversion_cast")
    {
        let message = format!("'{}' was not lowered to the LLVM dialect", op.name());
        return Err(Error::compile(message).at(describe_location(ctx, op.location())?));
    }
    let is_external = root
        .lookup_symbol("abort")
        .is_some_and(|abort| abort.body().is_err());
    let aborts = |op: Op<'_>| {
        op.name() == "llvm.intr.trap"
            || (is_external && callee(op) == Some("abort") && op.result_count() == 0)
    };
    for abort in find(ctx, module, aborts)? {
        let printed = assertion_message(ctx.op(module)?, ctx.op(abort)?);
        let message = printed
            .as_ref()
            .map_or("the kernel aborted".to_owned(), |(_, text)| {
                format!("assertion failed: {text}")
            });
        Emitter::before(ctx, module, abort, sites)?.fail_in_llvm(&message)?;
        ctx.erase(abort)?;
        printed
            .into_iter()
            .try_for_each(|(puts, _)| ctx.erase(puts))?;
    }
    Ok(())
}
