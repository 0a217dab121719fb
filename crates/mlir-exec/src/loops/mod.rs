//! Turns tensors into buffers, and loop nests over those into kernels.
//!
//! An op is [`read`](crate::read) into a nest, neighbouring nests are fused, and a call of the
//! kernel takes their place. An op that cannot be read stays, and the [`Report`] says why.

mod aliases;
mod bufferize;
mod rewrite;

use std::collections::HashMap;

pub(crate) use bufferize::bufferize;
use mlir_core::Type;

use crate::ir::{Module, marked, run_needed};
use crate::model::Kernel;
use crate::read::{self, Refusal};
use crate::report::{Origin, Report};
use crate::{Options, Result};

/// The distinct kernels of a program.
#[derive(Default)]
pub(crate) struct Kernels {
    /// Each with the name of the function that the module declares for it.
    pub all: Vec<(String, Kernel)>,
    /// The place of each in that list, by the kernel and the function's type.
    places: HashMap<(Kernel, Type), usize>,
    pub members: Vec<Member>,
}

/// An op that has become part of a kernel.
pub(crate) struct Member {
    pub origin: Origin,
    pub kernel: usize,
    /// Its nest in that kernel, and how many ops were fused into that nest.
    pub nest: usize,
    pub fused: usize,
}

/// Replaces what it can of the bufferized `module` by calls of kernels.
pub(crate) fn form_kernels(
    module: &mut Module<'_>,
    options: &Options,
    report: &mut Report,
) -> Result<Kernels> {
    const NORMALIZE: &[(&[&str], &str)] = &[
        (&["linalg."], "linalg-generalize-named-ops"),
        (&["scf.forall"], "scf-forall-to-parallel"),
        (&["affine.", "scf.forall"], "lower-affine"),
        (&[""], "cse"),
    ];
    let (mut kernels, candidates) = (Kernels::default(), module.find(read::is_candidate)?);
    if candidates.is_empty() {
        return Ok(kernels);
    }
    for op in candidates {
        let location = marked(module.ctx.op(op)?)?;
        if location != module.ctx.op(op)?.location() {
            module.ctx.set_op_location(op, location)?;
        }
    }
    run_needed(module.ctx, module.id, NORMALIZE)?;
    let mut refused = rewrite::rewrite(module, options, &mut kernels, report)?;
    // Complex products stay whole for as long as possible, so that contractions are recognized.
    let holds_complex = |(_, refusal): &(_, _)| matches!(refusal, Refusal::Holds(name) if name.starts_with("complex."));
    if refused.iter().any(holds_complex) {
        module.run(&["convert-complex-to-standard", "cse"])?;
        refused = rewrite::rewrite(module, options, &mut kernels, report)?;
    }
    for (origin, refusal) in refused {
        report.add(origin, format!("plain loops, because {refusal}"));
    }
    Ok(kernels)
}
