//! Writes [`Bands`]: each task takes a band through all the nests, and keeps what passes between them.

use super::Codegen;
use super::contraction::tiled;
use super::traversal::Traversal;
use super::vectorize::Frame;
use super::walk::unflatten;
use crate::model::Ty;
use crate::plan::{Bands, Formula, Stage};

pub(super) fn run<'e>(codegen: &'e Codegen<'e>, bands: &Bands) {
    let (emitter, kernel) = (codegen.emitter, codegen.kernel);
    let shared: Vec<_> = (0..kernel.shared_loops).collect();
    let extents = Frame::new(codegen, &kernel.nests[0]).extents(&shared);
    let bytes = codegen.evaluate(&Formula::sum(
        bands.local.iter().map(|local| local.1.clone()),
    ));
    let count = codegen.product(extents.iter().copied());
    emitter.parallel(count, codegen.evaluate(&bands.cycles), |start, end| {
        emitter.with_scratch(bytes, |mut memory| {
            let mut views = codegen.views.clone();
            for (buffer, bytes) in &bands.local {
                views[*buffer].base = memory;
                views[*buffer].strides[..shared.len()].fill(emitter.int(0));
                memory = memory.offset(Ty::BYTE, codegen.evaluate(bytes));
            }
            emitter.each((start, end), 1, |band| {
                let coordinates = unflatten(&extents, band);
                for (nest, stage) in kernel.nests.iter().zip(&bands.stages) {
                    let mut frame = Frame::new(codegen, nest).at_all(&shared, &coordinates);
                    frame.views.clone_from(&views);
                    match stage {
                        Stage::Tiled(plan) => tiled::run_alone(&frame, plan),
                        Stage::Vectors(plan) => Traversal {
                            plan,
                            spans: frame.spans(),
                            entered: &shared,
                            partial: emitter.flag(false),
                        }
                        .run(&frame),
                    }
                }
            });
        });
    });
}
