//! Writes one pass over a nest, shared among the threads.

use super::emit::Value;
use super::traversal::{Traversal, fold_loops, initial_values, sum_types, write_sums};
use super::vectorize::{Datum, Frame, Lanes, Span};
use super::walk::walk;
use super::{short, stage, windows};
use crate::model::{Output, Ty};
use crate::plan::{Formula, Pass, Split, Tasks, Vectors, Width};

pub(super) fn run<'e>(frame: &Frame<'e>, pass: &Pass) {
    let codegen = frame.codegen;
    match pass {
        Pass::Tasks(plan, tasks) => Shared::new(frame, plan, tasks).run(),
        Pass::ShortRows(loops, rows) => share(frame, loops, &rows.cycles, |frame, span| {
            short::run(frame, rows, span)
        }),
        Pass::Windows(plan) => share(frame, &plan.shared, &plan.cycles, |frame, span| {
            windows::run(frame, plan, span)
        }),
        Pass::LongSearch(plan, cycles) => {
            let search = plan.search.as_ref().expect("the pass is for a search");
            let (level, cycles) = (plan.reduced[0], codegen.evaluate(cycles));
            fold_loops(frame, &plan.parallel, &frame.spans(), &[], &|frame, _| {
                let mut spans = frame.spans();
                spans[level] = search.narrow_in_parts(frame, level, plan.width, cycles);
                let (entered, partial) = (&plan.parallel[..], codegen.emitter.flag(false));
                let traversal = Traversal {
                    plan,
                    spans,
                    entered,
                    partial,
                };
                traversal.point(frame, &traversal.spans, None);
                Vec::new()
            });
        }
        Pass::Squares {
            batch,
            loops,
            side,
            reads,
            cycles,
        } => share(frame, batch, cycles, |frame, span| {
            let sizes = loops.map(|level| frame.extent(level));
            let lanes = Lanes::first(sizes[1], *side);
            codegen.emitter.each(span, 1, |at| {
                let frame = stage::square(
                    &frame.at(batch[batch.len() - 1], at),
                    reads,
                    *loops,
                    sizes,
                    *side,
                );
                codegen.emitter.each((0, sizes[0]), 1, |row| {
                    frame
                        .at(loops[0], row)
                        .across(loops[1], row.same(0), lanes)
                        .iterate(&[]);
                });
            });
        }),
    }
}

/// Shares out `loops`. `body` gets a frame inside all but the last, and a run along that one.
pub(super) fn share<'e>(
    frame: &Frame<'e>,
    loops: &[usize],
    cycles: &Formula,
    body: impl FnOnce(&Frame<'e>, Span<'e>),
) {
    let (codegen, extents) = (frame.codegen, frame.extents(loops));
    let count = codegen.product(extents.iter().copied());
    codegen
        .emitter
        .parallel(count, codegen.evaluate(cycles), |start, end| {
            walk(&extents, (start, end), |outer, run, _| {
                body(&frame.at_all(loops, outer), run)
            })
        });
}

struct Shared<'a, 'e> {
    frame: Frame<'e>,
    plan: &'a Vectors,
    tasks: &'a Tasks,
    extents: Vec<Value<'e>>,
    granules: Vec<(usize, Value<'e>)>,
    /// How many granules each of those loops has.
    counts: Vec<Value<'e>>,
    partial_bytes: Vec<Value<'e>>,
}

impl<'a, 'e> Shared<'a, 'e> {
    fn new(frame: &Frame<'e>, plan: &'a Vectors, tasks: &'a Tasks) -> Self {
        let codegen = frame.codegen;
        let extents: Vec<_> = frame
            .nest
            .loops()
            .map(|level| frame.extent(level))
            .collect();
        let granules: Vec<_> = (tasks.granules.iter())
            .map(|(level, granule)| (*level, codegen.evaluate(granule)))
            .collect();
        let bytes = tasks.split.iter().flat_map(|split| &split.bytes);
        Self {
            frame: frame.clone(),
            plan,
            tasks,
            counts: (granules
                .iter()
                .map(|&(level, granule)| extents[level].div_ceil(granule)))
            .collect(),
            extents,
            granules,
            partial_bytes: bytes.map(|bytes| codegen.evaluate(bytes)).collect(),
        }
    }

    fn run(&self) {
        let (codegen, emitter) = (self.frame.codegen, self.frame.codegen.emitter);
        let units = codegen.product(self.counts.iter().copied());
        let cycles = codegen.evaluate(&self.tasks.cycles);
        if let Some(split) = &self.tasks.split {
            return self.run_in_parts(split, units, cycles);
        }
        let (mut frame, mut streams) = (self.frame.clone(), emitter.flag(false));
        if let Some((is_large, buffers)) = &self.tasks.streamed {
            streams = codegen.evaluate(is_large);
            (buffers.iter()).for_each(|&buffer| frame.views[buffer].streamed = Some(streams));
        }
        emitter.parallel(units, cycles, |start, end| {
            self.traverse(
                &frame,
                (start, end),
                self.frame.spans(),
                emitter.flag(false),
            );
            emitter.when(streams, || emitter.end_streams());
        });
    }

    fn run_in_parts(&self, split: &Split, units: Value<'e>, cycles: Value<'e>) {
        let (codegen, emitter) = (self.frame.codegen, self.frame.codegen.emitter);
        let (extent, length) = (self.extents[split.level], codegen.evaluate(&split.length));
        let bytes = (self.partial_bytes.iter()).fold(emitter.int(0), |sum, &bytes| sum + bytes);
        let parts = extent.div_ceil(length).max(1);
        let partial = parts.gt(1);
        emitter.with_scratch(partial.select(parts * bytes, 0), |scratch| {
            emitter.parallel(parts * units, cycles / parts + 1, |start, end| {
                walk(&[parts, units], (start, end), |part, span, _| {
                    let mut spans = self.frame.spans();
                    spans[split.level] = (part[0] * length, ((part[0] + 1) * length).min(extent));
                    let memory = scratch.offset(Ty::BYTE, part[0] * bytes);
                    self.traverse(
                        &self.redirected(&self.frame, memory, partial),
                        span,
                        spans,
                        partial,
                    );
                });
            });
            emitter.when(partial, || self.combine_parts(scratch, parts, bytes));
        });
    }

    /// Runs the granules `span` of the parallel loops.
    fn traverse(
        &self,
        frame: &Frame<'e>,
        span: Span<'e>,
        mut spans: Vec<Span<'e>>,
        partial: Value<'e>,
    ) {
        let plan = self.plan;
        let run = |frame: &Frame<'e>, spans, entered: &[usize]| {
            Traversal {
                plan,
                spans,
                entered,
                partial,
            }
            .run(frame)
        };
        let Some((&last, outer)) = self.granules.split_last() else {
            return run(frame, spans, &[]);
        };
        walk(&self.counts, span, |coordinates, granules, _| {
            let scaled = |(level, granule): (usize, Value<'e>), (start, end): Span<'e>| {
                (start * granule, (end * granule).min(self.extents[level]))
            };
            spans[last.0] = scaled(last, granules);
            let (mut frame, mut entered) = (frame.clone(), Vec::new());
            for (&(level, granule), &at) in outer.iter().zip(coordinates) {
                if granule.known() == Some(1) && plan.vector != Some(level) {
                    frame = frame.at(level, at);
                    entered.push(level);
                } else {
                    spans[level] = scaled((level, granule), (at, at + 1));
                }
            }
            run(&frame, spans, &entered);
        });
    }

    /// `frame`, with its reductions' outputs moved to `memory` if `moved` holds.
    fn redirected(&self, frame: &Frame<'e>, mut memory: Value<'e>, moved: Value<'e>) -> Frame<'e> {
        let mut frame = frame.clone();
        for ((output, _), &bytes) in frame.nest.accumulators().zip(&self.partial_bytes) {
            let mut view = frame.view(output.access.buffer).clone();
            view.base = moved.select(memory, view.base);
            let mut dense = bytes.same(1);
            for (stride, &size) in view.strides.iter_mut().zip(&view.sizes).rev() {
                if stride.known().is_none() || stride.known() != dense.known() {
                    *stride = moved.select(dense, *stride);
                }
                dense = dense * size;
            }
            frame.views[output.access.buffer] = view;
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
        let (spans, vector) = (
            self.frame.spans(),
            plan.vector.filter(|_| !plan.reduces_lanes()),
        );
        let outer = &plan.parallel[..plan.parallel.len() - usize::from(vector.is_some())];
        fold_loops(&self.frame, outer, &spans, &[], &|frame, _| {
            let width = Width {
                main: plan.width.tail,
                ..plan.width
            };
            match vector {
                Some(level) => width.each(spans[level], &|at, lanes| {
                    combine(&frame.across(level, at, lanes))
                }),
                None => combine(frame),
            }
            Vec::new()
        });
    }
}
