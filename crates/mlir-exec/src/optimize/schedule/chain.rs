//! Runs several nests on one block of rows after another, so that the block stays in cache.

use super::plan::Plan;
use super::short::ShortRows;
use super::sweep::Sweep;
use super::walk::walk;
use crate::optimize::fuse::Group;
use crate::optimize::vectorize::{Codegen, Frame};

/// The elements in a block of rows, unless one row is longer.
const BLOCK_ELEMENTS: i64 = 2048;

/// Writes the code for a group of nests with shared outer loops, and says what was done to each.
pub(super) fn generate<'e>(codegen: &'e Codegen<'e>, group: &'e Group) -> Vec<String> {
    let emitter = codegen.emitter;
    let shared: Vec<_> = (0..group.shared_loops).collect();
    let (&last, outer) = shared.split_last().expect("a chain shares a loop");
    let stages: Vec<_> = group
        .nests
        .iter()
        .map(|nest| {
            let spans: Vec<_> = nest
                .extents
                .iter()
                .map(|extent| (emitter.int(0), codegen.size(extent)))
                .collect();
            (nest, Plan::new(codegen, nest, shared.len()), spans)
        })
        .collect();
    let extents: Vec<_> = stages[0].2[..shared.len()]
        .iter()
        .map(|span| span.1)
        .collect();

    let (mut longest_row, mut cycles) = (emitter.int(1), emitter.int(0));
    for (nest, plan, spans) in &stages {
        let row = codegen.product(spans[shared.len()..].iter().map(|span| span.1));
        longest_row = longest_row.max(row);
        cycles =
            cycles + row * plan.cycles_per_vector(codegen, nest) / i64::from(plan.width.tail) + 8;
    }
    let block_rows = (emitter.int(BLOCK_ELEMENTS) / longest_row).max(1);

    emitter.parallel(
        codegen.product(extents.iter().copied()),
        cycles,
        |first, end| {
            walk(&extents, (first, end), |coordinates, run, flat| {
                emitter.blocks(run, block_rows, |start, end| {
                    // Every block of this task keeps its temporaries in the rows of the first.
                    let mut views = codegen.views.clone();
                    for &(buffer, dim) in &group.block_local {
                        let view = views[buffer].as_mut().expect("buffers in use are bound");
                        let back = (first - (flat + start - run.0)) * view.strides[dim];
                        view.base = view
                            .base
                            .offset(codegen.operands.buffers[buffer].element, back);
                    }
                    for (nest, plan, spans) in &stages {
                        let mut frame = Frame::new(codegen, nest).at_all(outer, coordinates);
                        frame.views.clone_from(&views);
                        let mut spans = spans.clone();
                        spans[last] = (start, end);
                        let sweep = Sweep {
                            plan,
                            spans,
                            entered: outer,
                            partial: emitter.flag(false),
                        };
                        let innermost = |short: &ShortRows<'_, '_>| {
                            short.loops() == [last, last + 1] && nest.extents.len() == last + 2
                        };
                        match ShortRows::recognize(codegen, nest, plan)
                            .into_iter()
                            .find(innermost)
                        {
                            Some(short) => emitter.branch(
                                short.applies,
                                || short.run(&frame, (start, end)),
                                || sweep.run(&frame),
                            ),
                            None => sweep.run(&frame),
                        }
                    }
                });
            });
        },
    );
    let count = stages.len();
    stages
        .iter()
        .map(|stage| {
            format!(
                "{}, parallel, one of {count} steps run on each block of rows",
                stage.1
            )
        })
        .collect()
}
