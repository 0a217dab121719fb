//! Writes a [`Chain`]: several nests on one block of rows after another.

use super::traversal::Traversal;
use super::vectorize::{Frame, Span};
use super::walk::walk;
use super::{Codegen, short};
use crate::plan::{Chain, Formula, Link};

pub(super) fn run<'e>(codegen: &'e Codegen<'e>, chain: &Chain) {
    let (emitter, kernel) = (codegen.emitter, codegen.kernel);
    let shared: Vec<_> = (0..kernel.shared_loops).collect();
    let extents = Frame::new(codegen, &kernel.nests[0]).extents(&shared);
    let (rows, block_rows) = (
        codegen.product(extents.iter().copied()),
        codegen.evaluate(&chain.block_rows),
    );
    emitter.parallel(rows, codegen.evaluate(&chain.cycles), |first, end| {
        walk(&extents, (first, end), |coordinates, run, flat| {
            emitter.blocks(run, block_rows, |start, end| {
                // Every block of this task keeps its temporaries in the rows of the first.
                let mut views = codegen.views.clone();
                for &(buffer, dim) in &kernel.block_local {
                    let view = &mut views[buffer];
                    let back = (first - (flat + start - run.0)) * view.strides[dim];
                    view.base = view
                        .base
                        .offset(kernel.operands.buffers[buffer].element, back);
                }
                for (nest, ways) in kernel.nests.iter().zip(&chain.links) {
                    let mut frame = Frame::new(codegen, nest).at_all(&shared, coordinates);
                    frame.views.clone_from(&views);
                    run_link(&frame, ways, &shared, (start, end));
                }
            });
        });
    });
}

/// Runs `rows` of the last of the `shared` loops in the first way whose test holds.
fn run_link<'e>(frame: &Frame<'e>, ways: &[(Formula, Link)], shared: &[usize], rows: Span<'e>) {
    let (emitter, (test, link)) = (frame.codegen.emitter, &ways[0]);
    let this = || match link {
        Link::ShortRows(short) => short::run(frame, short, rows),
        Link::Vectors(plan) => {
            let (mut spans, entered) = (frame.spans(), &shared[..shared.len() - 1]);
            spans[entered.len()] = rows;
            Traversal {
                plan,
                spans,
                entered,
                partial: emitter.flag(false),
            }
            .run(frame)
        }
    };
    emitter.branch(frame.codegen.evaluate(test), this, || {
        run_link(frame, &ways[1..], shared, rows)
    });
}
