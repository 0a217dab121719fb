//! Replaces linalg operations and parallel loops by vectorized, parallel code.
//!
//! An operation is [`read`] into the plain [`model`] of a loop nest. Neighbouring nests are
//! [`fuse`]d. A [`schedule`], chosen from a nest's structure, writes its loops through [`emit`],
//! and [`vectorize`] and [`math`] write its body. [`rewrite`] puts a call in the operation's
//! place. An operation that cannot be read is left as it is, and the [`Report`] says why.

mod emit;
mod fuse;
mod math;
mod model;
mod read;
mod report;
mod rewrite;
mod schedule;
mod target;
mod vectorize;

use mlir_core::{Context, OpId, PassManager};

pub use report::Report;
pub(crate) use report::Subject;
pub(crate) use rewrite::{FreshNames, add_functions};

use crate::{Options, Result};

/// A loop of fewer estimated cycles stays on the calling thread.
pub(crate) const PARALLEL_CYCLES: u64 = 24_000;

/// The functions of the runtime that generated code calls.
pub(crate) mod symbols {
    pub const PARALLEL: &str = "mlir_exec_parallel_for";
    pub const THREADS: &str = "mlir_exec_threads";
}

/// Optimizes the bufferized `module`.
pub(crate) fn buffers(
    ctx: &mut Context,
    module: OpId,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    if !ctx.op(module)?.descendants().any(read::is_candidate) {
        return Ok(());
    }
    let candidates = ctx
        .op(module)?
        .descendants()
        .filter(|&op| read::is_candidate(op));
    let marks = candidates
        .map(|op| Ok((op.id(), crate::ir::marked(op)?)))
        .collect::<Result<Vec<_>>>()?;
    for (op, location) in marks {
        ctx.set_op_location(op, location)?;
    }
    let normalize =
        "builtin.module(linalg-generalize-named-ops,scf-forall-to-parallel,lower-affine,cse)";
    PassManager::parse(normalize)?.run(ctx, module)?;

    let mut refused = rewrite::module(ctx, module, options, report)?;
    // Complex products stay whole for as long as possible, so that contractions are recognized.
    if refused
        .iter()
        .any(|(_, reason)| reason.contains("`complex."))
    {
        PassManager::parse("builtin.module(convert-complex-to-standard,cse)")?.run(ctx, module)?;
        refused = rewrite::module(ctx, module, options, report)?;
    }
    for (subject, reason) in refused {
        report.add(subject, format!("plain loops, because {reason}"));
    }
    Ok(())
}
