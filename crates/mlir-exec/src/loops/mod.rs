//! Turns tensors into buffers, and loop nests over those into kernels.
//!
//! An op is [`read`](crate::read) into a nest, neighbouring nests are fused, and a call of the
//! kernel takes their place. An op that cannot be read stays, and the [`Report`] says why.

mod aliases;
mod bufferize;
mod donations;
mod rewrite;

use std::collections::{BTreeMap, HashMap};

pub(crate) use bufferize::bufferize;
pub(crate) use donations::settle_donations;
use mlir_core::Type;

use crate::ir::{Module, marked, run_needed};
use crate::model::{Kernel, Nest, Size};
use crate::read::{self, Refusal};
use crate::report::{Origin, Report, Timed};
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

impl Kernels {
    /// What a profile says of each, by its fingerprint.
    pub fn listing(&self) -> BTreeMap<u64, Timed> {
        let describe = |(_, kernel): &(_, Kernel)| {
            let size = |size: &Size| size.known().map_or("?".into(), |size| size.to_string());
            let count = |nest: &&Nest| {
                nest.extents
                    .iter()
                    .filter_map(Size::known)
                    .fold(1, i64::saturating_mul)
            };
            let largest = kernel.nests.iter().max_by_key(count);
            let sizes: Vec<_> = largest
                .iter()
                .flat_map(|nest| &nest.extents)
                .map(size)
                .collect();
            let (loops, origins) = (sizes.join("x"), Vec::new());
            (kernel.fingerprint(), Timed { loops, origins })
        };
        let mut listing: BTreeMap<_, _> = self.all.iter().map(describe).collect();
        for member in &self.members {
            let listed = listing.entry(self.all[member.kernel].1.fingerprint());
            listed.or_default().origins.push(member.origin.clone());
        }
        listing
    }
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
