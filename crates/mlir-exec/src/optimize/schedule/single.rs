//! Shares one nest among the threads.
//!
//! A reduction with few results is cut into parts by its size alone, so the number of threads
//! never changes the result.

use super::plan::{Plan, slides};
use super::short::ShortRows;
use super::sweep::{Sweep, fold_loops, initial_values, sum_types, write_sums};
use super::walk::walk;
use super::{stage, stream};
use crate::optimize::PARALLEL_CYCLES;
use crate::optimize::emit::Value;
use crate::optimize::model::{Nest, Output, Ty};
use crate::optimize::vectorize::{Codegen, Datum, Frame, Lanes, Span, Width};

/// A reduction is cut until there are this many pieces of work.
const PIECES: i64 = 64;
/// The longest run along the lanes that is handed out for each of many rows.
const LONGEST_RUN: i64 = 4096;
/// How much a permutation of short rows writes in one place before it moves on.
const BLOCK_VECTORS: i64 = 32;
/// The most memory that partial results take, for each output.
const PARTIAL_BYTES: i64 = 1 << 20;

/// Writes the code for `nest`, and says what was done.
pub(super) fn generate<'e>(codegen: &'e Codegen<'e>, nest: &'e Nest) -> String {
    let plan = Plan::new(codegen, nest, 0);
    let Some((rows, columns)) = plan.searched_rows() else {
        return follow(codegen, nest, &plan);
    };
    // A search pays for finding the best lane, which a short row does not repay.
    let short = codegen
        .size(&nest.extents[columns])
        .lt(4 * i64::from(plan.width.tail))
        & codegen.size(&nest.extents[rows]).gt(3);
    let mut summary = None;
    let mut along = None;
    codegen.emitter.branch(
        short,
        || summary = Some(follow(codegen, nest, &Plan::along(codegen, nest, rows))),
        || along = Some(follow(codegen, nest, &plan)),
    );
    along.or(summary).expect("one of the two is written")
}

/// As [`generate`], in less code, for a case that is one of several.
pub(super) fn generate_briefly<'e>(codegen: &'e Codegen<'e>, nest: &'e Nest) {
    let plan = Plan {
        has_variants: false,
        ..Plan::new(codegen, nest, 0)
    };
    follow(codegen, nest, &plan);
}

fn follow<'e>(codegen: &'e Codegen<'e>, nest: &'e Nest, plan: &Plan) -> String {
    let extents = nest
        .extents
        .iter()
        .map(|extent| codegen.size(extent))
        .collect();
    let shared = Shared {
        frame: Frame::new(codegen, nest),
        plan,
        extents,
    };
    let splits = shared.split_loop().is_some();
    shared.run_unless_short(&ShortRows::recognize(codegen, nest, plan));
    match () {
        () if splits => format!("{plan}, parallel, in parts when it has few results"),
        () if plan.parallel.is_empty() => format!("{plan}, on one thread to keep its order"),
        () => format!("{plan}, parallel"),
    }
}

struct Shared<'a, 'e> {
    frame: Frame<'e>,
    plan: &'a Plan,
    extents: Vec<Value<'e>>,
}

impl<'e> Shared<'_, 'e> {
    fn split_loop(&self) -> Option<usize> {
        self.plan
            .reduced
            .first()
            .copied()
            .filter(|&of| self.plan.combiners.is_some() && !slides(self.frame.nest, of))
    }

    /// The parallel loops as they are shared out. Rows come last, so that one loop runs many.
    fn order(&self) -> Vec<usize> {
        let mut order = self.plan.parallel.clone();
        if let (Some(_), [.., rows, blocked, columns]) = (self.plan.blocked, &mut order[..]) {
            (*rows, *blocked, *columns) = (*blocked, *columns, *rows);
            return order;
        }
        if let [.., rows, columns] = &mut order[..]
            && self.plan.vector == Some(*columns)
            && self.plan.staged.is_none()
        {
            std::mem::swap(rows, columns);
        }
        order
    }

    /// The positions of a parallel loop that are handed out together.
    fn granule(&self, of: usize) -> Value<'e> {
        let (plan, nest, extent) = (self.plan, self.frame.nest, self.extents[of]);
        let main = i64::from(plan.width.main);
        if let Some(vector) = plan.vector.filter(|_| plan.blocked == Some(of)) {
            let row = self.extents[vector].max(1);
            return (row.same(BLOCK_VECTORS * i64::from(plan.width.tail)) / row)
                .max(1)
                .min(stage::ROWS);
        }
        let least = extent.same(match &plan.staged {
            Some((rows, _)) if *rows == of => stage::ROWS,
            _ if plan.vector != Some(of) => 1,
            Some(_) => main.max(stage::COLUMNS),
            // Long runs keep the rows of a column-wise reduction streaming.
            None if nest.is_straight() && self.split_loop().is_some() => 16 * main,
            None => main,
        });
        if plan.vector != Some(of) || self.order().last() == Some(&of) {
            return least;
        }
        let all = self
            .frame
            .codegen
            .product(plan.parallel.iter().map(|&of| self.extents[of]));
        let runs = extent.div_ceil((all / PIECES).min(LONGEST_RUN).max(least));
        extent.div_ceil(runs.max(1)).round_up(main).max(1)
    }

    fn whole(&self) -> Vec<Span<'e>> {
        self.extents
            .iter()
            .map(|&extent| (extent.same(0), extent))
            .collect()
    }

    fn run_unless_short(&self, ways: &[ShortRows<'_, 'e>]) {
        let Some((short, others)) = ways.split_first() else {
            return self.run_unless_small();
        };
        let emitter = self.frame.codegen.emitter;
        emitter.branch(
            short.applies,
            || self.run_short(short),
            || self.run_unless_short(others),
        );
    }

    fn run_short(&self, short: &ShortRows<'_, 'e>) {
        let codegen = self.frame.codegen;
        let mut loops: Vec<_> = self
            .plan
            .parallel
            .iter()
            .copied()
            .filter(|of| !short.loops().contains(of))
            .collect();
        loops.push(short.loops()[0]);
        let extents: Vec<_> = loops.iter().map(|&of| self.extents[of]).collect();
        let cycles = short.cycles(&self.frame);
        codegen.emitter.parallel(
            codegen.product(extents.iter().copied()),
            cycles,
            |start, end| {
                walk(&extents, (start, end), |outer, rows, _| {
                    short.run(&self.frame.at_all(&loops, outer), rows)
                });
            },
        );
    }

    /// Transposes a batch of small matrices without the loops over tiles.
    fn run_unless_small(&self) {
        let (codegen, nest, plan) = (self.frame.codegen, self.frame.nest, self.plan);
        let (Some((_, reads)), [outer @ .., last, rows, columns], []) =
            (&plan.staged, &plan.parallel[..], &plan.reduced[..])
        else {
            return self.run();
        };
        let (emitter, loops) = (codegen.emitter, [*rows, *columns]);
        let (side, sizes) = (
            plan.width.tail.min(stage::SMALL_SIDE),
            loops.map(|of| self.extents[of]),
        );
        let small = || {
            let extents: Vec<_> = outer
                .iter()
                .chain([last])
                .map(|&of| self.extents[of])
                .collect();
            let cycles = plan.cycles_per_vector(codegen, nest) * i64::from(side);
            emitter.parallel(
                codegen.product(extents.iter().copied()),
                cycles,
                |start, end| {
                    let lanes = Lanes::first(sizes[1], side);
                    walk(&extents, (start, end), |coordinates, run, _| {
                        emitter.each(run, 1, |at| {
                            let frame = self.frame.at_all(outer, coordinates).at(*last, at);
                            let frame = stage::square(&frame, reads, loops, sizes, side);
                            emitter.each((0, sizes[0]), 1, |row| {
                                frame
                                    .at(*rows, row)
                                    .across(*columns, row.same(0), lanes)
                                    .iterate(&[]);
                            });
                        });
                    });
                },
            );
        };
        let fits = sizes[0].min(sizes[1]).gt(0) & !sizes[0].max(sizes[1]).gt(i64::from(side));
        emitter.branch(fits, small, || self.run());
    }

    fn run(&self) {
        let (codegen, plan) = (self.frame.codegen, self.plan);
        let emitter = codegen.emitter;
        let counts: Vec<_> = self
            .order()
            .iter()
            .map(|&of| self.extents[of].div_ceil(self.granule(of)))
            .collect();
        let units = codegen.product(counts.iter().copied());
        let used = |of: usize| {
            if self.frame.nest.reduces(of) {
                self.extents[of]
            } else {
                self.extents[of].min(self.granule(of))
            }
        };
        let lanes = i64::from(plan.width.tail);
        let steps = self.frame.nest.loops().map(|of| {
            if plan.vector == Some(of) {
                used(of).round_up(lanes)
            } else {
                used(of)
            }
        });
        let cycles =
            codegen.product(steps) * plan.cycles_per_vector(codegen, self.frame.nest) / lanes + 1;

        let Some(split) = self.split_loop() else {
            let mut frame = self.frame.clone();
            let streamed = stream::mark(&mut frame, &self.extents);
            return emitter.parallel(units, cycles, |start, end| {
                self.sweep(
                    &frame,
                    &counts,
                    (start, end),
                    self.whole(),
                    emitter.flag(false),
                );
                if let Some(streamed) = streamed {
                    emitter.when(streamed, || emitter.end_streams());
                }
            });
        };
        let step = match () {
            () if plan.vector == Some(split) => i64::from(plan.width.main),
            () if plan.reduces_lanes() || plan.vector.is_none() || plan.reduced.len() > 1 => 1,
            () => 128,
        };
        let bytes = self
            .partial_bytes()
            .into_iter()
            .fold(emitter.int(0), |sum, bytes| sum + bytes);
        let wanted = (cycles / (PARALLEL_CYCLES as i64 / 4))
            .min(emitter.int(PIECES) / units.max(1))
            .min(emitter.int(PARTIAL_BYTES) / bytes.max(1));
        let length = self.extents[split]
            .div_ceil(wanted.max(1))
            .round_up(step)
            .max(1);
        let parts = self.extents[split].div_ceil(length).max(1);
        let partial = parts.gt(1);
        emitter.with_scratch(partial.select(parts * bytes, 0), |scratch| {
            emitter.parallel(parts * units, cycles / parts + 1, |start, end| {
                walk(&[parts, units], (start, end), |part, span, _| {
                    let mut spans = self.whole();
                    spans[split] = (
                        part[0] * length,
                        ((part[0] + 1) * length).min(self.extents[split]),
                    );
                    let frame = self.redirected(
                        &self.frame,
                        scratch.offset(Ty::BYTE, part[0] * bytes),
                        partial,
                    );
                    self.sweep(&frame, &counts, span, spans, partial);
                });
            });
            emitter.when(partial, || self.combine_parts(scratch, parts, bytes));
        });
    }

    /// Runs the granules `span` of the parallel loops.
    fn sweep(
        &self,
        frame: &Frame<'e>,
        counts: &[Value<'e>],
        span: Span<'e>,
        mut spans: Vec<Span<'e>>,
        partial: Value<'e>,
    ) {
        let plan = self.plan;
        let order = self.order();
        let Some((&last, outer)) = order.split_last() else {
            return Sweep {
                plan,
                spans,
                entered: &[],
                partial,
            }
            .run(frame);
        };
        walk(counts, span, |coordinates, run, _| {
            let scaled = |of, (start, end): Span<'e>| {
                (
                    start * self.granule(of),
                    (end * self.granule(of)).min(self.extents[of]),
                )
            };
            spans[last] = scaled(last, run);
            let (mut frame, mut entered) = (frame.clone(), Vec::new());
            for (&of, &at) in outer.iter().zip(coordinates) {
                if self.granule(of).known() == Some(1) && plan.vector != Some(of) {
                    frame = frame.at(of, at);
                    entered.push(of);
                } else {
                    spans[of] = scaled(of, (at, at + 1));
                }
            }
            Sweep {
                plan,
                spans,
                entered: &entered,
                partial,
            }
            .run(&frame);
        });
    }

    /// The size of one part's copy of each output, in whole cache lines.
    fn partial_bytes(&self) -> Vec<Value<'e>> {
        let frame = &self.frame;
        let size = |buffer| {
            frame
                .codegen
                .product(frame.view(buffer).sizes.iter().copied())
                * frame.element(buffer).bytes()
        };
        frame
            .nest
            .accumulators()
            .map(|(output, _)| size(output.access.buffer).round_up(64))
            .collect()
    }

    /// `frame`, with its reductions' outputs moved to `memory` if `moved` holds.
    fn redirected(&self, frame: &Frame<'e>, mut memory: Value<'e>, moved: Value<'e>) -> Frame<'e> {
        let mut frame = frame.clone();
        for ((output, _), bytes) in frame.nest.accumulators().zip(self.partial_bytes()) {
            let mut view = frame.view(output.access.buffer).clone();
            view.base = moved.select(memory, view.base);
            let mut dense = bytes.same(1);
            for (stride, &size) in view.strides.iter_mut().zip(&view.sizes).rev() {
                if stride.known().is_none() || stride.known() != dense.known() {
                    *stride = moved.select(dense, *stride);
                }
                dense = dense * size;
            }
            frame.views[output.access.buffer] = Some(view);
            memory = memory.offset(Ty::BYTE, bytes);
        }
        frame
    }

    /// Merges the parts in order, and writes the outputs.
    fn combine_parts(&self, scratch: Value<'e>, parts: Value<'e>, bytes: Value<'e>) {
        let (plan, emitter) = (self.plan, self.frame.codegen.emitter);
        let combiners = plan
            .combiners
            .as_ref()
            .expect("only a reorderable reduction is cut");
        let types = sum_types(&self.frame);
        let combine = |frame: &Frame<'e>| {
            let lanes = frame.lanes.count;
            let sums = emitter.fold(
                (0, parts),
                1,
                &Datum::flatten(&initial_values(frame), lanes),
                |part, sums| {
                    let source = self.redirected(
                        frame,
                        scratch.offset(Ty::BYTE, part * bytes),
                        emitter.flag(true),
                    );
                    let pairs = Datum::unflatten(&types, sums)
                        .into_iter()
                        .zip(frame.nest.accumulators());
                    let merge = |(combiner, (sum, (output, _))): (_, (_, (&Output, _)))| {
                        frame.combine(combiner, sum, source.read_memory(&output.access))
                    };
                    Datum::flatten(
                        &combiners.iter().zip(pairs).map(merge).collect::<Vec<_>>(),
                        lanes,
                    )
                },
            );
            write_sums(frame, &Datum::unflatten(&types, &sums));
        };
        let (spans, vector) = (self.whole(), plan.vector.filter(|_| !plan.reduces_lanes()));
        let outer = &plan.parallel[..plan.parallel.len() - usize::from(vector.is_some())];
        fold_loops(&self.frame, outer, &spans, &[], &|frame, _| {
            let width = Width {
                main: plan.width.tail,
                ..plan.width
            };
            match vector {
                Some(of) => width.each(spans[of], &|at, lanes| {
                    combine(&frame.across(of, at, lanes))
                }),
                None => combine(frame),
            }
            Vec::new()
        });
    }
}
