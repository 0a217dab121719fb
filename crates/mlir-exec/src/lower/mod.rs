//! From prepared IR to the LLVM dialect.

mod aliases;
mod bufferize;
mod constants;
mod failures;
mod functions;
mod lanes;
pub(crate) mod parallel;
mod plain;
mod positions;
mod traps;
mod views;

pub(crate) use constants::take_large_globals;
pub(crate) use failures::prepare_for_translation;

use crate::ir::Module;
use crate::memory::{deallocate, stack, sweep};
use crate::{Options, Report, Result, optimize};

/// Bufferizes, optimizes, and frees the temporaries.
pub(crate) fn optimize(module: &mut Module<'_>, options: &Options) -> Result<Report> {
    let mut report = Report::default();
    bufferize::bufferize(module)?;
    stack::move_large_buffers_to_heap(module)?;
    let mut to_sweep = sweep::candidates(module.root()?, options.standalone);
    for function in deallocate::loop_carried_buffers(module.ctx, module.id)? {
        to_sweep.remove(&function);
    }
    if options.optimize {
        optimize::buffers(module.ctx, module.id, options, &mut report)?;
    }
    deallocate::local_buffers(module.ctx, module.id)?;
    sweep::insert(module, &to_sweep, options.standalone)?;
    if options.optimize {
        parallel::outline(module.ctx, module.id, options, &mut report)?;
    }
    Ok(report)
}

/// Lowers whatever is left, in the plainest way. Closures define the functions in `callbacks`.
pub(crate) fn to_llvm(
    module: &mut Module<'_>,
    options: &Options,
    callbacks: &[String],
) -> Result<()> {
    plain::expand_reallocations(module)?;
    failures::locate_allocations_and_callbacks(module, callbacks)?;
    plain::lower(module)?;
    if options.checked {
        traps::guard_divisions(module)?;
        if !options.standalone {
            traps::guard_stack(module)?;
        }
    }
    prepare_for_translation(module)
}
