//! The loops that run a planned nest over one box of its iterations, on one thread.

use super::{pairs, stage};
use crate::codegen::emit::Value;
use crate::codegen::vectorize::{Datum, Frame, Lanes, Span, load, round, store};
use crate::model::{Combiner, Ty};
use crate::plan::{ROWS_ABREAST, Vectors, slides};

/// The rows that a column-wise reduction reads side by side, so that each streams from memory.
const STREAMS: i64 = 8;
/// Rows of this many elements come too few at a time to gain from combining their lanes together.
const LONG_ROW: i64 = 256;

pub(super) struct Traversal<'a, 'e> {
    pub plan: &'a Vectors,
    /// For each loop, its part of the box.
    pub spans: Vec<Span<'e>>,
    /// The loops that the frame is already inside.
    pub entered: &'a [usize],
    /// Whether to start the accumulators empty, because the box is one part of a reduction.
    pub partial: Value<'e>,
}

impl<'e> Traversal<'_, 'e> {
    pub fn run(&self, frame: &Frame<'e>) {
        let mut frame = frame.clone();
        frame.inner = self.plan.inner.as_slice().into();
        let span = self.plan.vector.map(|vector| self.spans[vector]);
        let only = (span.filter(|_| self.plan.is_one_vector))
            .map(|(start, end)| Lanes::first(end - start, self.plan.width.tail));
        self.run_with(&frame, only);
    }

    /// `only` is the lanes of the vector loop, if it is known to be one vector long.
    fn run_with(&self, frame: &Frame<'e>, only: Option<Lanes<'e>>) {
        let rows = self.plan.staged.as_ref().map(|staged| staged.0);
        let is_outer = |level: &usize| {
            !self.entered.contains(level) && ![self.plan.vector, rows].contains(&Some(*level))
        };
        let mut outer: Vec<_> = self
            .plan
            .parallel
            .iter()
            .copied()
            .filter(is_outer)
            .collect();
        let sums_rows = self.plan.reduces_lanes() && self.plan.search.is_none();
        let rows = outer.pop_if(|_| sums_rows);
        fold_loops(frame, &outer, &self.spans, &[], &|frame, _| {
            match self.plan.vector {
                Some(vector) if self.plan.reduces_lanes() => match &self.plan.search {
                    Some(search) => {
                        let mut spans = self.spans.clone();
                        spans[vector] =
                            search.narrow(frame, vector, self.plan.width, spans[vector]);
                        self.point(frame, &spans, None);
                    }
                    None => match rows {
                        Some(rows) if self.plan.is_abreast => {
                            self.reduce_abreast(frame, rows, vector)
                        }
                        Some(rows) => self.reduce_rows(frame, rows, vector, only),
                        None => {
                            self.finish_lanes(frame, &self.partial_results(frame, vector, only))
                        }
                    },
                },
                Some(vector) => self.across(frame, vector, only),
                None => self.point(frame, &self.spans, None),
            }
            Vec::new()
        });
    }

    /// Each lane computes its own elements.
    fn across(&self, frame: &Frame<'e>, vector: usize, only: Option<Lanes<'e>>) {
        let emitter = frame.codegen.emitter;
        let columns = |frame: &Frame<'e>, span: Span<'e>, spans: &[Span<'e>], resumes| {
            let frame = frame.clone().hoisted();
            let body = |at, lanes| {
                let frame = frame.across(vector, at, lanes);
                frame.prefetch(&self.plan.prefetches);
                self.point(&frame, spans, resumes)
            };
            match only {
                Some(lanes) => body(span.0, lanes),
                None => self.plan.width.each(span, &body),
            }
        };
        // Runs one block of the outermost reduction; later blocks resume from the output.
        let block = |frame: &Frame<'e>, level: usize, rows: Span<'e>, span| {
            let mut spans = self.spans.clone();
            spans[level] = (rows.0, rows.1.min(self.spans[level].1));
            columns(frame, span, &spans, Some(rows.0.gt(self.spans[level].0)));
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
                            })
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
            (_, Some(&level)) if frame.nest.is_straight() && !slides(frame.nest, level) => {
                let short = (span.1 - span.0).lt(2 * i64::from(self.plan.width.main));
                let size = short.select(emitter.int(32 * STREAMS), STREAMS);
                emitter.each(at_least_once(self.spans[level]), size, |start| {
                    block(frame, level, (start, start + size), span)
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
        let span = self.spans[vector];
        let store =
            || (!self.plan.is_one_vector).then(|| frame.at(vector, span.0).first_store())?;
        self.plan.width.aligned(span, &store, body);
    }

    /// Runs the reduction loops, if any, for the elements that `frame` is at.
    pub fn point(&self, frame: &Frame<'e>, spans: &[Span<'e>], resumes: Option<Value<'e>>) {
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

    fn combiners(&self) -> &[Combiner] {
        (self.plan.combiners.as_ref()).expect("only a reorderable reduction is vectorized")
    }

    /// `sums` after one step of the lanes. Unless the step has a mask, a term may go to any lane.
    fn add_terms(&self, mut frame: Frame<'e>, sums: &[Value<'e>]) -> Vec<Value<'e>> {
        let (lanes, register) = (frame.lanes, frame.codegen.target.lanes(Ty::I32));
        let is_whole = lanes.mask.is_none() && lanes.count >= 2 * register;
        let Some(factors) = self.plan.pairs.filter(|_| is_whole) else {
            return add_in_lanes(frame, sums);
        };
        let factors = factors.map(|id| frame.get(id).real().splat(lanes.count));
        vec![sums[0] + pairs::multiply_neighbours(factors, register)]
    }

    /// Reduces one element's terms to a register of partial results for each accumulator.
    fn partial_results(
        &self,
        frame: &Frame<'e>,
        vector: usize,
        only: Option<Lanes<'e>>,
    ) -> Vec<Datum<'e>> {
        let (types, width, span) = (sum_types(frame), self.plan.width, self.spans[vector]);
        let outer = &self.plan.reduced[..self.plan.reduced.len() - 1];
        let step = |frame: &Frame<'e>, at, lanes: Lanes<'e>, sums: &[Value<'e>]| {
            let frame = frame.across(vector, at, lanes);
            frame.prefetch(&self.plan.prefetches);
            self.add_terms(frame, sums)
        };
        let empty = frame.empty_sums(self.combiners(), width);
        if let Some(lanes) = only {
            let sums = fold_loops(
                frame,
                outer,
                &self.spans,
                &empty[empty.len() / 2..],
                &|frame, sums| {
                    lanes.merge(&step(&frame.clone().hoisted(), span.0, lanes, sums), sums)
                },
            );
            return Datum::unflatten(&types, &sums);
        }
        let state = fold_loops(frame, outer, &self.spans, &empty, &|frame, state| {
            let frame = frame.clone().hoisted();
            let read = self.plan.aligned_read.as_ref().map(|read| {
                let address = frame.at(vector, span.0).address(read);
                (address, frame.element(read.buffer))
            });
            width.fold_aligned(span, read, state, &|at, lanes, sums| {
                step(&frame, at, lanes, sums)
            })
        });
        let parts = frame.codegen.emitter.choose(
            (span.1 - span.0).lt(i64::from(width.main)),
            || state[state.len() / 2..].to_vec(),
            || {
                Datum::flatten(
                    &frame.in_one_register(self.combiners(), width, &state),
                    width.tail,
                )
            },
        );
        Datum::unflatten(&types, &parts)
    }

    /// Combines `totals` with the initial values, and writes them.
    fn finish(&self, frame: &Frame<'e>, totals: impl Iterator<Item = Datum<'e>>) {
        let pairs = self.initial(frame).into_iter().zip(totals);
        let sums: Vec<_> = (self.combiners().iter().zip(pairs))
            .map(|(combiner, (a, b))| frame.combine(combiner, a, b))
            .collect();
        write_sums(frame, &sums);
    }

    /// Finishes the element whose partial results fill the lanes of `sums`.
    fn finish_lanes(&self, frame: &Frame<'e>, sums: &[Datum<'e>]) {
        let total = |(combiner, &sum)| frame.total(combiner, sum, self.plan.width.tail);
        self.finish(frame, self.combiners().iter().zip(sums).map(total));
    }

    /// Reduces each of `rows` in the lanes. The lanes of several short rows are combined at once.
    fn reduce_rows(&self, frame: &Frame<'e>, rows: usize, vector: usize, only: Option<Lanes<'e>>) {
        let (emitter, tail) = (frame.codegen.emitter, self.plan.width.tail);
        let (lanes, (start, end)) = (Lanes::all(tail.min(16)), self.spans[vector]);
        let side = i64::from(lanes.count);
        let is_short = match only {
            Some(_) => emitter.flag(true),
            None => (end - start).lt(LONG_ROW),
        };
        let squares: Vec<_> = (self.combiners().iter())
            .map(|combiner| {
                let ty = combiner.ty.in_registers();
                (combiner, ty, emitter.stack(side * side * ty.bytes()))
            })
            .collect();
        let line = |row: Value<'e>| Datum::counting_from(row * side);
        let frame = frame.clone().hoisted();
        emitter.blocks(self.spans[rows], side, |first, end| {
            emitter.each((first, end), 1, |row| {
                let frame = frame.at(rows, row);
                let sums = self.partial_results(&frame, vector, only);
                let keep = || {
                    for (&(combiner, ty, square), &sum) in squares.iter().zip(&sums) {
                        let sum = frame.halved(combiner, sum, tail, lanes.count);
                        store(square, ty, line(row - first), sum, lanes);
                    }
                };
                emitter.branch(is_short, keep, || self.finish_lanes(&frame, &sums));
            });
            emitter.when(is_short, || {
                let totals = squares.iter().map(|&(combiner, ty, square)| {
                    // Rows past the edge repeat the last one.
                    let read = |row| load(square, ty, line((end - first - 1).min(row)), lanes);
                    frame.totals(combiner, (0..side).map(read).collect(), lanes.count)
                });
                let lanes = Lanes::first(end - first, lanes.count);
                self.finish(&frame.across(rows, first, lanes), totals);
            });
        });
    }

    /// As [`Self::reduce_rows`], with one loop for several rows.
    fn reduce_abreast(&self, frame: &Frame<'e>, rows: usize, vector: usize) {
        let (emitter, count) = (frame.codegen.emitter, self.plan.width.tail);
        let (types, (start, end), step) = (sum_types(frame), self.spans[vector], i64::from(count));
        let empty = frame.empty_sums(self.combiners(), self.plan.width);
        let empty = &empty[empty.len() / 2..];
        // The tail is a whole vector, of which only the lanes from `cut` to `end` count.
        let (cut, last) = (
            end - ((end - start).max(0) & (step - 1)),
            (end - step).max(0),
        );
        let [from, to] = [cut, end].map(|edge| (edge - last).resize(Ty::I32));
        let numbers = emitter.lane_numbers(Ty::I32, count);
        let tail = Lanes::all(count).and(!numbers.lt(from) & numbers.lt(to));
        let frame = frame.clone().hoisted();
        emitter.blocks(self.spans[rows], ROWS_ABREAST, |first, limit| {
            // Rows past the edge repeat the last one.
            let frames: Vec<_> = (0..ROWS_ABREAST)
                .map(|row| frame.at(rows, (first + row).min(limit - 1)).hoisted())
                .collect();
            let add = |at, sums: &[Value<'e>], step: &Step<'_, 'e>| -> Vec<_> {
                let one = |(frame, sums): (&Frame<'e>, _)| {
                    step(frame.across(vector, at, Lanes::all(count)), sums)
                };
                frames
                    .iter()
                    .zip(sums.chunks(empty.len()))
                    .flat_map(one)
                    .collect()
            };
            let sums = emitter.fold(
                (start, cut),
                step,
                &empty.repeat(frames.len()),
                |at, sums| add(at, sums, &|frame, sums| self.add_terms(frame, sums)),
            );
            let with_tail = || tail.merge(&add(last, &sums, &add_in_lanes), &sums);
            let sums = emitter.choose(cut.lt(end), with_tail, || sums.clone());
            let sums: Vec<_> = (sums.chunks(empty.len()))
                .map(|row| Datum::unflatten(&types, row))
                .collect();
            let side = ROWS_ABREAST as u32;
            let total = |(index, combiner)| {
                let halved = |row: &Vec<_>| frame.halved(combiner, row[index], count, side);
                frame.totals(combiner, sums.iter().map(halved).collect(), side)
            };
            let totals: Vec<_> = self.combiners().iter().enumerate().map(total).collect();
            let finish =
                |lanes| self.finish(&frame.across(rows, first, lanes), totals.iter().copied());
            emitter.branch(
                (limit - first).eq(ROWS_ABREAST),
                || finish(Lanes::all(side)),
                || finish(Lanes::first(limit - first, side)),
            );
        });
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

type Step<'a, 'e> = dyn Fn(Frame<'e>, &[Value<'e>]) -> Vec<Value<'e>> + 'a;

/// `sums` after one step, in which each lane adds its own term.
fn add_in_lanes<'e>(frame: Frame<'e>, sums: &[Value<'e>]) -> Vec<Value<'e>> {
    let (sums, lanes) = (
        Datum::unflatten(&sum_types(&frame), sums),
        frame.lanes.count,
    );
    Datum::flatten(&frame.iterate(&sums), lanes)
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
    let Some((&level, inner)) = loops.split_first() else {
        return body(frame, state);
    };
    let frame = frame.clone().hoisted();
    frame
        .codegen
        .emitter
        .fold(spans[level], 1, state, |at, state| {
            fold_loops(&frame.at(level, at), inner, spans, state, body)
        })
}
