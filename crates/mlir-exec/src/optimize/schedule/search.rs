//! Reductions that keep the best iteration, such as an argmax.
//!
//! The lanes only find where that iteration is. The body then runs there alone, which gives
//! exactly what running it everywhere would.

use crate::optimize::emit::Value;
use crate::optimize::model::{Accumulator, Kind, Nest, NodeId, Ty};
use crate::optimize::vectorize::{Codegen, Datum, Frame, Span, Width};

pub(super) struct Search {
    /// The accumulator that holds the best key so far.
    best: Accumulator,
    key: NodeId,
    /// The comparison of the key with the best, which is true when the key takes over.
    takes_over: NodeId,
    /// Whether an equal key takes over.
    last_wins: bool,
    /// Whether a NaN key, which never takes over, replaces the best all the same.
    keeps_nan: bool,
}

/// For a predicate of `arith`: whether it asks for the greater, whether it allows equality, and
/// the operations that give the same value.
fn meaning(name: &str, predicate: i64) -> Option<(bool, bool, [&'static str; 2])> {
    Some(match (name, predicate) {
        ("arith.cmpf", 2..=5) => (
            predicate < 4,
            predicate % 2 == 1,
            ["arith.minimumf", "arith.maximumf"],
        ),
        ("arith.cmpi", 2..=5) => (
            predicate > 3,
            predicate % 2 == 1,
            ["arith.minsi", "arith.maxsi"],
        ),
        ("arith.cmpi", 6..=9) => (
            predicate > 7,
            predicate % 2 == 1,
            ["arith.minui", "arith.maxui"],
        ),
        _ => return None,
    })
}

impl Search {
    pub fn recognize(nest: &Nest) -> Option<Self> {
        let graph = &nest.graph;
        let one_loop = nest.loops().filter(|&of| nest.reduces(of)).count() == 1;
        if !(one_loop && nest.is_straight() && nest.accumulators().count() == nest.outputs.len()) {
            return None;
        }
        let takes_over = nest
            .outputs
            .iter()
            .find_map(|output| graph.operands_of(output.value, "arith.select"))?[0];
        let Kind::Apply(opcode, compared) = &graph[takes_over].kind else {
            return None;
        };
        let (first_greater, last_wins, extrema) = meaning(opcode.name, opcode.predicate)?;
        let (leader, best) = nest
            .accumulators()
            .find(|(_, sum)| compared.contains(&sum.current))?;
        let key_first = compared[1] == best.current;
        let key = compared[usize::from(!key_first)];

        let is_fresh = |id| {
            graph
                .needed([id])
                .into_iter()
                .all(|id| graph[id].kind != Kind::Bound)
        };
        let taken = |value, current| match graph.operands_of(value, "arith.select")? {
            &[test, new, old] if test == takes_over && old == current && is_fresh(new) => Some(new),
            _ => None,
        };
        let extremum = graph.operands_of(
            leader.value,
            extrema[usize::from(first_greater == key_first)],
        );
        let by_extremum =
            extremum.is_some_and(|pair| pair.contains(&key) && pair.contains(&best.current));
        let mut followers = nest
            .accumulators()
            .filter(|(_, sum)| sum.current != best.current);
        let fits = is_fresh(key)
            && (by_extremum || taken(leader.value, best.current) == Some(key))
            && followers.all(|(output, sum)| taken(output.value, sum.current).is_some());
        let keeps_nan = by_extremum && !graph[key].ty.is_int();
        fits.then_some(Self {
            best,
            key,
            takes_over,
            last_wins,
            keeps_nan,
        })
    }

    pub fn width(&self, codegen: &Codegen<'_>, nest: &Nest) -> Width {
        let tail = codegen.target.lanes(nest.graph[self.key].ty).min(16);
        Width {
            main: tail * (codegen.target.registers / 8),
            tail,
        }
    }

    /// The part of `span` that the body must still run on.
    pub fn narrow<'e>(
        &self,
        frame: &Frame<'e>,
        of: usize,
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
            let key = frame.across(of, at, lanes).get(self.key).parts(lanes.count)[0];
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
