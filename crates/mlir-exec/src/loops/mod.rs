//! Turns tensors into buffers, and loop nests over those into kernels.
//!
//! An op is [`read`](crate::read) into a nest, neighbouring nests are fused, and a call of the
//! kernel takes their place. An op that cannot be read stays, and the [`Report`] says why.

mod aliases;
mod bufferize;
mod donations;
mod restructure;
mod rewrite;
mod views;

pub(crate) use bufferize::bufferize;
pub(crate) use donations::settle_donations;

use crate::ir::{Module, marked, run_needed};
use crate::kernels::Kernels;
use crate::read::{self, Refusal};
use crate::report::Report;
use crate::{Options, Result};

/// Replaces what it can of the bufferized `module` by calls of kernels.
pub(crate) fn form_kernels(
    module: &mut Module<'_>,
    options: &Options,
    kernels: &mut Kernels,
    report: &mut Report,
) -> Result<()> {
    const NORMALIZE: &[(&[&str], &str)] = &[
        (&["linalg."], "linalg-generalize-named-ops"),
        (&["scf.forall"], "scf-forall-to-parallel"),
        (&["affine.", "scf.forall"], "lower-affine"),
        (&[""], "cse"),
    ];
    let candidates = module.find(read::is_candidate)?;
    if candidates.is_empty() {
        return Ok(());
    }
    for op in candidates {
        let location = marked(module.ctx.op(op)?)?;
        if location != module.ctx.op(op)?.location() {
            module.ctx.set_op_location(op, location)?;
        }
    }
    run_needed(module.ctx, module.id, NORMALIZE)?;
    if module
        .root()?
        .descendants()
        .any(|op| op.name() == "scf.for")
    {
        restructure::restructure(module, options, report)?;
        run_needed(module.ctx, module.id, NORMALIZE)?;
    }
    views::move_to_inputs(module)?;
    let mut refused = rewrite::rewrite(module, options, kernels, report)?;
    // Complex products stay whole for as long as possible, so that contractions are recognized.
    let holds_complex = |(_, refusal): &(_, _)| matches!(refusal, Refusal::Holds(name) if name.starts_with("complex."));
    if refused.iter().any(holds_complex) {
        module.run(&["convert-complex-to-standard", "cse"])?;
        refused = rewrite::rewrite(module, options, kernels, report)?;
    }
    for (origin, refusal) in refused {
        report.add(origin, format!("plain loops, because {refusal}"));
    }
    Ok(())
}
