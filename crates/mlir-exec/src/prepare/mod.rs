//! Makes a module that verifies into one that the later stages can trust: its sizes are checked,
//! its calls inlined, the user's passes have run, and no op is left that MLIR would get wrong.

mod c_abi;
mod checks;
mod decompose;
mod dialects;
mod donations;
mod inline;
mod layouts;
mod legalize;
mod machine;
mod narrow_floats;
mod reloads;
mod safe;
mod steps;
mod symbols;
mod tensor_buffers;

pub(crate) use dialects::adopt_functions;
pub(crate) use layouts::{contiguous_copy, with_sound_casts};
pub(crate) use legalize::{
    before_bufferization, copy_before, legalize_subviews, spell_out_small_resources,
};
pub(crate) use machine::adopt_machine;
pub(crate) use safe::make_safe;
pub(crate) use steps::{Step, may_embed_schedule};
pub(crate) use symbols::linked_name;

use crate::ir::{Module, SIMPLIFY, run_needed};
use crate::{Options, Result};

/// `callbacks` names the external functions that closures define.
pub(crate) fn prepare(
    module: &mut Module<'_>,
    options: &Options,
    steps: &[Step],
    callbacks: &[String],
) -> Result<()> {
    let embedded = steps::take_embedded(module.ctx, module.id)?;
    let steps = embedded.iter().chain(steps).map(Step::parts);
    let steps = steps.collect::<Result<Vec<_>>>()?.concat();
    adopt_machine(module, &options.target)?;
    spell_out_small_resources(module)?;
    donations::check(module)?;
    symbols::protect_tensor_arguments(module.ctx, module.id)?;
    symbols::drop_c_interfaces(module.ctx, module.id, callbacks)?;
    c_abi::adapt_imports(module, &options.target, callbacks)?;
    // A schedule finds its ops by the shape of the source, so calls are inlined only after it.
    let mut is_lowering = false;
    for step in steps {
        // Until then, checks in a loop would only be in the way of the user's passes.
        let starts_lowering = !is_lowering && step.may_reach_llvm()?;
        secure(module, options, starts_lowering)?;
        is_lowering |= starts_lowering;
        step.run(module.ctx, module.id)?;
    }
    dialects::lower(module)?;
    dialects::drop_signedness(module)?;
    if !options.target.has("sve") {
        legalize::fix_vector_lengths(module)?;
    }
    inline::inline(module.ctx, module.id)?;
    legalize::high_level(module)?;
    decompose::decompose(module.ctx, module.id)?;
    secure(module, options, true)?;
    if module.root()?.descendants().any(dialects::is_sparse) {
        legalize::before_bufferization(module)?;
        with_sound_casts(module, dialects::sparsify)?;
        secure(module, options, true)?;
    }
    narrow_floats::emulate(module)?;
    module.run(&[&SIMPLIFY, "cse"])?;
    dialects::refuse_others(module)?;
    checks::remove_proven(module)?;
    tensor_buffers::detach(module)?;
    if options.standalone {
        c_abi::adapt_exports(module, &options.target)?;
    }
    symbols::avoid_reserved_names(module.ctx, module.id, callbacks)?;
    symbols::mark_entries(module.ctx, module.id)
}

/// Checks the ops that have had no check yet. For the last time before they are lowered, it also
/// leaves only ops that MLIR lowers rightly, and checks each load and store.
fn secure(module: &mut Module<'_>, options: &Options, is_last: bool) -> Result<()> {
    const PASSES: &[(&[&str], &str)] = &[
        (
            &["affine.delinearize", "affine.linearize"],
            "affine-expand-index-ops",
        ),
        (&["affine."], "lower-affine"),
    ];
    legalize::elementwise(module)?;
    let has_new_checks = checks::guard_shapes(module, options.checked)?;
    if has_new_checks || is_last {
        legalize::before_folding(module)?;
    }
    if is_last {
        run_needed(module.ctx, module.id, PASSES)?;
        legalize::before_lowering(module)?;
        reloads::remove(module)?;
        if options.checked {
            checks::guard_elements(module)?;
        }
    }
    if has_new_checks {
        checks::hoist_sizes(module)?;
    }
    Ok(())
}
