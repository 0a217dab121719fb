//! The lanes of a [`Search`] only find where its best iteration is. The body then runs there alone,
//! which gives exactly what running it everywhere would.

use super::emit::Value;
use super::vectorize::{Datum, Frame, Span};
use crate::model::{Search, Ty};
use crate::plan::{SEARCH_PARTS, Width};

/// What the lanes found in a span: the best key, its place or else -1, and whether to doubt them.
type Found<'e> = [Value<'e>; 3];

impl Search {
    /// The part of `span` that the body must still run on.
    pub(super) fn narrow<'e>(
        &self,
        frame: &Frame<'e>,
        level: usize,
        width: Width,
        span: Span<'e>,
    ) -> Span<'e> {
        self.rest(span, self.scan(frame, level, width, span))
    }

    /// As [`Self::narrow`] for a whole loop, whose parts are shared among the threads. Each takes about `cycles`.
    pub(super) fn narrow_in_parts<'e>(
        &self,
        frame: &Frame<'e>,
        level: usize,
        width: Width,
        cycles: Value<'e>,
    ) -> Span<'e> {
        const LINE_BYTES: i64 = 64;
        let (emitter, extent) = (frame.codegen.emitter, frame.extent(level));
        let main = i64::from(width.main);
        let length = extent.div_ceil(SEARCH_PARTS * main) * main;
        let (parts, lines) = (
            emitter.int(SEARCH_PARTS),
            emitter.stack(SEARCH_PARTS * LINE_BYTES),
        );
        let word = |part: Value<'e>, index: usize| {
            lines.offset(Ty::BYTE, part * LINE_BYTES + 8 * index as i64)
        };
        emitter.parallel(parts, cycles, |start, end| {
            emitter.each((start, end), 1, |part| {
                let [start, end] = [part, part + 1].map(|edge| (edge * length).min(extent));
                let found = self.scan(frame, level, width, (start, end));
                (0..found.len()).for_each(|index| word(part, index).store(found[index], None));
            })
        });
        let initial = frame.clone().get(self.best.initial).real();
        let nothing = [initial, emitter.int(-1), emitter.flag(false)];
        let found = emitter.fold_rolled((parts.same(0), parts), &nothing, |part, old| {
            let [key, place, unsure] =
                std::array::from_fn(|index| word(part, index).load(old[index].ty, 1, None));
            let better = place.gt(-1) & self.beats(frame, key, old[0]);
            vec![
                better.select(key, old[0]),
                better.select(place, old[1]),
                unsure | old[2],
            ]
        });
        self.rest((extent.same(0), extent), [found[0], found[1], found[2]])
    }

    fn rest<'e>(&self, span: Span<'e>, [best, place, mut unsure]: Found<'e>) -> Span<'e> {
        if self.keeps_nan {
            // Which zero an extremum gives depends on every zero that it meets.
            unsure = unsure | best.eq(0.0);
        }
        (
            unsure.select(span.0, place.max(0)),
            unsure.select(span.1, place + 1),
        )
    }

    fn beats<'e>(&self, frame: &Frame<'e>, key: Value<'e>, best: Value<'e>) -> Value<'e> {
        let mut frame = frame.clone();
        frame.bind(self.key, Datum::Real(key));
        frame.bind(self.best.current, Datum::Real(best));
        frame.get(self.takes_over).real()
    }

    fn scan<'e>(&self, frame: &Frame<'e>, level: usize, width: Width, span: Span<'e>) -> Found<'e> {
        let emitter = frame.codegen.emitter;
        let mut frame = frame.clone().hoisted();
        let initial = frame.get(self.best.initial).real();
        let beats = |key, best| self.beats(&frame, key, best);
        // Each lane keeps its best key, the start of the vector that held it, and a mark for NaN.
        let nowhere = emitter.int_of(
            Ty::I32,
            if self.last_wins { i32::MIN } else { i32::MAX }.into(),
        );
        let start = |lanes| [initial, nowhere, nowhere.same(0)].map(|value| value.splat(lanes));
        let state = [start(width.main), start(width.tail)].concat();
        let state = width.fold(span, &state, &|at, lanes, state| {
            let key = frame
                .across(level, at, lanes)
                .get(self.key)
                .parts(lanes.count)[0];
            let better = beats(key, state[0]);
            let here = (at - span.0).resize(Ty::I32);
            let odd = if self.keeps_nan {
                key.is_nan().select(nowhere.same(-1), state[2])
            } else {
                state[2]
            };
            vec![
                better.select(key, state[0]),
                better.select(here, state[1]),
                odd,
            ]
        });

        let across = |[main, tail]: [Value<'e>; 2],
                      pick: &dyn Fn(Value<'e>, Value<'e>) -> Value<'e>| {
            pick(main.halved_to(width.tail, pick), tail).halved_to(1, pick)
        };
        let best = across([state[0], state[3]], &|a, b| beats(a, b).select(a, b));
        let places = [0, 3].map(|at| {
            let (key, start) = (state[at], state[at + 1]);
            let place = start + emitter.lane_numbers(Ty::I32, start.lanes);
            (key.eq(best) & !start.eq(nowhere)).select(place, nowhere)
        });
        let place = across(places, &|a, b| {
            if self.last_wins { a.max(b) } else { a.min(b) }
        });
        let mut unsure = (span.1 - span.0).gt(i64::from(i32::MAX) - 1024);
        if self.keeps_nan {
            unsure = unsure | across([state[2], state[5]], &|a, b| a | b).lt(0);
        }
        let first = span.0 + place.resize(Ty::I64);
        [
            best,
            place.eq(nowhere).select(emitter.int(-1), first),
            unsure,
        ]
    }
}
