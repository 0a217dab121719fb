//! The lanes of a [`Search`] only find where its best iteration is. The body then runs there alone,
//! which gives exactly what running it everywhere would.

use super::emit::Value;
use super::vectorize::{Datum, Frame, Span};
use crate::model::{Search, Ty};
use crate::plan::Width;

impl Search {
    /// The part of `span` that the body must still run on.
    pub(super) fn narrow<'e>(
        &self,
        frame: &Frame<'e>,
        level: usize,
        width: Width,
        span: Span<'e>,
    ) -> Span<'e> {
        let emitter = frame.codegen.emitter;
        let mut frame = frame.clone().hoisted();
        let initial = frame.get(self.best.initial).real();
        let beats = |key: Value<'e>, best: Value<'e>| {
            let mut frame = frame.clone();
            frame.bind(self.key, Datum::Real(key));
            frame.bind(self.best.current, Datum::Real(best));
            frame.get(self.takes_over).real()
        };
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
                key.is_nan().select(nowhere.same(1), state[2])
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
        let first = span.0 + place.resize(Ty::I64);
        let end = place.eq(nowhere).select(first, first + 1);

        let mut unsure = (span.1 - span.0).gt(i64::from(i32::MAX) - 1024);
        if self.keeps_nan {
            // Which zero an extremum gives depends on every zero that it meets.
            unsure = unsure | across([state[2], state[5]], &|a, b| a | b).gt(0) | best.eq(0.0);
        }
        (unsure.select(span.0, first), unsure.select(span.1, end))
    }
}
