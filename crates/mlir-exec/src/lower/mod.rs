//! From verified IR to the LLVM dialect.

mod aliases;
mod bufferize;
mod checks;
mod deallocate;
mod emit;
mod failures;
mod inline;
pub(crate) mod parallel;
mod plain;
mod prepare;
mod schedule;
mod stack;
mod sweep;

use mlir_core::{Context, Op, OpId, PassManager};

pub(crate) use deallocate::{allocates_by_hand, keeps_buffers};
pub(crate) use emit::Sites;
pub(crate) use failures::prepare_for_translation;
pub(crate) use prepare::{ENTRY, is_public_function, linked_name};
pub(crate) use schedule::Step;

use crate::{Options, Report, Result, optimize};

/// Runs passes of ours, given as the text inside `builtin.module(...)`.
fn run_passes(ctx: &mut Context, module: OpId, passes: &[&str]) -> Result<()> {
    let mut manager = PassManager::parse(&format!("builtin.module({})", passes.join(",")))?;
    if !cfg!(debug_assertions) {
        // SAFETY: these are our own fixed pipelines, which every test verifies pass by pass.
        unsafe { manager.disable_verifier() };
    }
    Ok(manager.run(ctx, module)?)
}

/// The ops inside `root` that `chosen` picks, each before its contents.
fn find(ctx: &Context, root: OpId, chosen: impl Fn(Op<'_>) -> bool) -> Result<Vec<OpId>> {
    Ok(ctx
        .op(root)?
        .descendants()
        .filter(|&op| chosen(op))
        .map(Op::id)
        .collect())
}

/// The name of the function that a `func.call` or a direct `llvm.call` calls.
fn callee(op: Op<'_>) -> Option<&str> {
    matches!(op.name(), "func.call" | "llvm.call")
        .then(|| op.attribute("callee")?.to_str(op.context()).ok())?
}

/// One module on its way down.
pub(crate) struct Lowering<'a> {
    pub ctx: &'a mut Context,
    pub module: OpId,
    pub options: &'a Options,
    /// The names of the external functions that closures define.
    pub callbacks: Vec<String>,
    pub sites: Sites,
    pub report: Report,
}

impl Lowering<'_> {
    /// Adds the checks, runs the user's `steps`, optimizes and bufferizes.
    pub fn optimize(&mut self, steps: &[Step]) -> Result<()> {
        let Self {
            ctx,
            module,
            options,
            callbacks,
            sites,
            report,
        } = self;
        let (ctx, module) = (&mut **ctx, *module);
        let embedded = schedule::take_embedded(ctx, module)?;
        bufferize::protect_tensor_arguments(ctx, module)?;
        prepare::drop_c_interfaces(ctx, module, callbacks)?;
        // A schedule finds its ops by the shape of the source, so that is kept for it.
        let scheduled = embedded.is_some() || !steps.is_empty();
        if !scheduled {
            inline::inline(ctx, module)?;
            schedule::decompose(ctx, module)?;
        }
        run_passes(ctx, module, &["convert-elementwise-to-linalg"])?;
        checks::insert(ctx, module, options.checked, sites)?;
        if scheduled {
            let had_linalg = ctx
                .op(module)?
                .descendants()
                .any(|op| op.name().starts_with("linalg."));
            embedded
                .into_iter()
                .try_for_each(|library| schedule::apply_library(ctx, module, library))?;
            steps.iter().try_for_each(|step| step.run(ctx, module))?;
            inline::inline(ctx, module)?;
            schedule::decompose(ctx, module)?;
            // Ops that the steps made from a higher dialect have had no checks yet.
            if !had_linalg {
                checks::insert(ctx, module, false, sites)?;
            }
        }
        run_passes(ctx, module, &["canonicalize", "cse"])?;
        checks::remove_proven(ctx, module)?;
        prepare::avoid_reserved_names(ctx, module, callbacks)?;
        prepare::mark_entries(ctx, module)?;
        bufferize::bufferize(ctx, module)?;
        plain::refuse_packed_booleans(ctx.op(module)?)?;
        let mut to_sweep = sweep::candidates(ctx.op(module)?);
        for function in deallocate::loop_carried_buffers(ctx, module)? {
            to_sweep.remove(&function);
        }
        if options.optimize {
            optimize::buffers(ctx, module, options, report)?;
        }
        deallocate::local_buffers(ctx, module)?;
        sweep::insert(ctx, module, &to_sweep, sites)?;
        if options.optimize {
            parallel::outline(ctx, module, options, report)?;
        }
        Ok(())
    }

    /// Lowers whatever is left, in the plainest way.
    pub fn lower_to_llvm(&mut self) -> Result<()> {
        plain::expand_reallocations(self.ctx, self.module)?;
        failures::locate_allocations_and_callbacks(
            self.ctx,
            self.module,
            &self.callbacks,
            &mut self.sites,
        )?;
        plain::lower_structured(self.ctx, self.module)?;
        if self.options.checked {
            checks::guard_index_divisions(self.ctx, self.module, &mut self.sites)?;
        }
        plain::lower_rest(self.ctx, self.module)?;
        prepare_for_translation(self.ctx, self.module, &mut self.sites)
    }
}
