//! The loops that run a planned nest over one box of its iterations, on one thread.

use super::plan::{Plan, slides};
use super::stage;
use crate::optimize::emit::Value;
use crate::optimize::model::Ty;
use crate::optimize::vectorize::{Datum, Frame, Span, round};

/// The rows that a column-wise reduction reads side by side, so that each streams from memory.
const STREAMS: i64 = 8;

pub(super) struct Sweep<'a, 'e> {
    pub plan: &'a Plan,
    /// For each loop, its part of the box.
    pub spans: Vec<Span<'e>>,
    /// The loops that the frame is already inside.
    pub entered: &'a [usize],
    /// Whether to start the accumulators empty, because the box is one part of a reduction.
    pub partial: Value<'e>,
}

impl<'e> Sweep<'_, 'e> {
    pub fn run(&self, frame: &Frame<'e>) {
        let rows = self.plan.staged.as_ref().map(|staged| staged.0);
        let plain = |of: &usize| {
            !self.entered.contains(of) && ![self.plan.vector, rows].contains(&Some(*of))
        };
        let outer: Vec<_> = self.plan.parallel.iter().copied().filter(plain).collect();
        fold_loops(frame, &outer, &self.spans, &[], &|frame, _| {
            match self.plan.vector {
                Some(vector) if self.plan.reduces_lanes() => match &self.plan.search {
                    Some(search) => {
                        let mut spans = self.spans.clone();
                        spans[vector] =
                            search.narrow(frame, vector, self.plan.width, spans[vector]);
                        self.point(frame, &spans, None);
                    }
                    None => self.reduce_lanes(frame, vector),
                },

                Some(vector) => self.across(frame, vector),
                None => self.point(frame, &self.spans, None),
            }
            Vec::new()
        });
    }

    /// Each lane computes its own elements.
    fn across(&self, frame: &Frame<'e>, vector: usize) {
        let emitter = frame.codegen.emitter;
        let columns = |frame: &Frame<'e>, span, spans: &[Span<'e>], resumes| {
            let frame = frame.clone().hoisted();
            self.plan.width.each(span, &|at, lanes| {
                self.point(&frame.across(vector, at, lanes), spans, resumes)
            });
        };
        // Runs one block of the outermost reduction; later blocks resume from the output.
        let block = |frame: &Frame<'e>, of: usize, rows: Span<'e>, span| {
            let mut spans = self.spans.clone();
            spans[of] = (rows.0, rows.1.min(self.spans[of].1));
            columns(frame, span, &spans, Some(rows.0.gt(self.spans[of].0)));
        };
        // An empty reduction must still write its initial values.
        let at_least_once = |(start, end): Span<'e>| (start, end.max(start + 1));
        let span = self.spans[vector];
        match (&self.plan.staged, self.plan.reduced.first()) {
            (Some((rows, reads)), None) => {
                let all = self.spans[*rows];
                self.aligned(&frame.at(*rows, all.0), vector, &|span| {
                    stage::tiles(
                        frame,
                        reads,
                        [*rows, vector],
                        [all, span],
                        |frame, rows_here, span| {
                            emitter.each(rows_here, 1, |row| {
                                columns(&frame.at(*rows, row), span, &self.spans, None)
                            });
                        },
                    );
                });
            }
            (Some((rows, reads)), Some(_)) => {
                let all = self.spans[*rows];
                let tiled = || {
                    emitter.blocks(
                        span,
                        i64::from(self.plan.width.main.max(16)),
                        |start, end| {
                            stage::tiles(
                                frame,
                                reads,
                                [*rows, vector],
                                [all, (start, end)],
                                |frame, tile_rows, span| {
                                    block(frame, *rows, tile_rows, span);
                                },
                            );
                        },
                    );
                };
                let only_initial = || {
                    emitter.each(span, 1, |at| {
                        let frame = frame.at(vector, at);
                        write_sums(&frame, &self.initial(&frame));
                    })
                };
                emitter.branch(all.0.lt(all.1), tiled, only_initial);
            }
            (_, Some(&of)) if frame.nest.is_straight() && !slides(frame.nest, of) => {
                let short = (span.1 - span.0).lt(2 * i64::from(self.plan.width.main));
                let size = short.select(emitter.int(32 * STREAMS), STREAMS);
                emitter.each(at_least_once(self.spans[of]), size, |start| {
                    block(frame, of, (start, start + size), span)
                });
            }
            (_, None) => self.aligned(frame, vector, &|span| {
                columns(frame, span, &self.spans, None)
            }),
            _ => columns(frame, span, &self.spans, None),
        }
    }

    /// Runs `body` over the vector loop, cutting a long run where its stores reach a cache line.
    fn aligned(&self, frame: &Frame<'e>, vector: usize, body: &dyn Fn(Span<'e>)) {
        let ((start, end), width) = (self.spans[vector], self.plan.width);
        let long = (end - start).gt(8 * i64::from(width.main) - 1);
        let store = (long.known() != Some(0)).then(|| frame.at(vector, start).first_store());
        let Some((address, element)) = store.flatten() else {
            return body((start, end));
        };
        let bytes =
            (i64::from(width.tail) * element.bytes()).min(frame.codegen.target.vector_bytes.into());
        let cut = start + ((-address.as_integer() & (bytes - 1)) / element.bytes());
        // One copy of the code serves both parts.
        let first = (long & cut.gt(start)).select(start.same(0), 1);
        let cut = first.eq(0).select(cut, start);
        start.emitter.each((first, start.same(2)), 1, |part| {
            let is_head = part.eq(0);
            body((is_head.select(start, cut), is_head.select(cut, end)));
        });
    }

    /// Runs the reduction loops, if any, for the elements that `frame` is at.
    fn point(&self, frame: &Frame<'e>, spans: &[Span<'e>], resumes: Option<Value<'e>>) {
        let (types, lanes) = (sum_types(frame), frame.lanes.count);
        let fresh = || Datum::flatten(&self.initial(frame), lanes);
        let stored = || {
            let values: Vec<_> = frame
                .nest
                .accumulators()
                .map(|sum| frame.read_memory(&sum.0.access))
                .collect();
            Datum::flatten(&values, lanes)
        };
        let first = resumes.map_or_else(fresh, |resumes| {
            frame.codegen.emitter.choose(resumes, stored, fresh)
        });
        let last = fold_loops(frame, &self.plan.reduced, spans, &first, &|frame, sums| {
            Datum::flatten(
                &frame.clone().iterate(&Datum::unflatten(&types, sums)),
                lanes,
            )
        });
        write_sums(frame, &Datum::unflatten(&types, &last));
    }

    /// The lanes hold partial results of one element.
    fn reduce_lanes(&self, frame: &Frame<'e>, vector: usize) {
        let combiners = self
            .plan
            .combiners
            .as_ref()
            .expect("only a reorderable reduction is vectorized");
        let (types, width) = (sum_types(frame), self.plan.width);
        let outer = &self.plan.reduced[..self.plan.reduced.len() - 1];
        let state = fold_loops(
            frame,
            outer,
            &self.spans,
            &frame.empty_sums(combiners, width),
            &|frame, state| {
                let frame = frame.clone().hoisted();
                width.fold(self.spans[vector], state, &|at, lanes, sums| {
                    Datum::flatten(
                        &frame
                            .across(vector, at, lanes)
                            .iterate(&Datum::unflatten(&types, sums)),
                        lanes.count,
                    )
                })
            },
        );
        let pairs = self
            .initial(frame)
            .into_iter()
            .zip(frame.total(combiners, width, &state));
        let sums: Vec<_> = combiners
            .iter()
            .zip(pairs)
            .map(|(combiner, (a, b))| frame.combine(combiner, a, b))
            .collect();
        write_sums(frame, &sums);
    }

    fn initial(&self, frame: &Frame<'e>) -> Vec<Datum<'e>> {
        let lanes = frame.lanes.count;
        let empty = || {
            let identities: Vec<_> = self
                .plan
                .combiners
                .iter()
                .flatten()
                .map(|combiner| frame.identity(combiner))
                .collect();
            Datum::flatten(&identities, lanes)
        };
        let given = || Datum::flatten(&initial_values(frame), lanes);
        Datum::unflatten(
            &sum_types(frame),
            &frame.codegen.emitter.choose(self.partial, empty, given),
        )
    }
}

pub(super) fn sum_types(frame: &Frame<'_>) -> Vec<Ty> {
    frame
        .nest
        .accumulators()
        .map(|(output, _)| frame.nest.graph[output.value].ty)
        .collect()
}

pub(super) fn initial_values<'e>(frame: &Frame<'e>) -> Vec<Datum<'e>> {
    let mut scratch = frame.clone();
    frame
        .nest
        .accumulators()
        .map(|(_, accumulator)| scratch.get(accumulator.initial))
        .collect()
}

pub(super) fn write_sums<'e>(frame: &Frame<'e>, sums: &[Datum<'e>]) {
    for (((output, _), &sum), ty) in frame.nest.accumulators().zip(sums).zip(sum_types(frame)) {
        frame.write(&output.access, round(sum, ty));
    }
}

type LoopBody<'a, 'e> = dyn Fn(&Frame<'e>, &[Value<'e>]) -> Vec<Value<'e>> + 'a;

/// Nested scalar loops that carry `state`.
pub(super) fn fold_loops<'e>(
    frame: &Frame<'e>,
    loops: &[usize],
    spans: &[Span<'e>],
    state: &[Value<'e>],
    body: &LoopBody<'_, 'e>,
) -> Vec<Value<'e>> {
    let Some((&of, inner)) = loops.split_first() else {
        return body(frame, state);
    };
    let frame = frame.clone().hoisted();
    frame
        .codegen
        .emitter
        .fold(spans[of], 1, state, |at, state| {
            fold_loops(&frame.at(of, at), inner, spans, state, body)
        })
}
