//! Loops that step by whole vectors, and the reductions that they carry.

use super::{Datum, Frame, load, store};
use crate::codegen::emit::Value;
use crate::model::{Combiner, Opcode, Ty};
use crate::plan::Width;

/// A reduction of no more steps would not repay the two partial ones that aligning it takes.
const STEPS_TO_ALIGN_SUMS: i64 = 48;

/// The positions `start..end` of a loop.
pub(in crate::codegen) type Span<'e> = (Value<'e>, Value<'e>);

/// From a position, its lanes and the carried values, to the next carried values.
type Step<'a, 'e> = dyn Fn(Value<'e>, Lanes<'e>, &[Value<'e>]) -> Vec<Value<'e>> + 'a;

/// From a span and the carried values, to the next carried values.
type Part<'a, 'e> = dyn Fn(Span<'e>, &[Value<'e>]) -> Vec<Value<'e>> + 'a;

/// The iterations that run together.
#[derive(Clone, Copy)]
pub(in crate::codegen) struct Lanes<'e> {
    pub count: u32,
    /// The lanes that are active, if not all. At least one is.
    pub mask: Option<Value<'e>>,
}

impl<'e> Lanes<'e> {
    pub const ONE: Self = Self::all(1);

    pub const fn all(count: u32) -> Self {
        Self { count, mask: None }
    }

    /// The first `active` of `count` lanes.
    pub fn first(active: Value<'e>, count: u32) -> Self {
        let active = active.min(i64::from(count)).resize(Ty::I32);
        if active.known() == Some(count.into()) {
            return Self::all(count);
        }
        Self {
            count,
            mask: Some(active.emitter.lane_numbers(Ty::I32, count).lt(active)),
        }
    }

    /// A loop's position in each of these lanes.
    pub fn counting_from(self, start: Value<'e>) -> Datum<'e> {
        match (self.count, self.mask) {
            (1, None) => Datum::Real(start),
            _ => Datum::counting_from(start),
        }
    }

    /// Those of these lanes where `condition` holds.
    pub fn and(self, condition: Value<'e>) -> Self {
        // A select, because the condition may be poison in inactive lanes.
        let mask = self
            .mask
            .map_or(condition, |mask| mask.select(condition, 0));
        Self {
            mask: Some(mask.splat(self.count)),
            ..self
        }
    }

    /// `new` in the active lanes, and `old` in the others.
    pub fn merge(self, new: &[Value<'e>], old: &[Value<'e>]) -> Vec<Value<'e>> {
        new.iter()
            .zip(old)
            .map(|(&new, &old)| self.mask.map_or(new, |mask| mask.select(new, old)))
            .collect()
    }
}

impl Width {
    /// A loop over `span`. `state` is the values that the main part carries, then the tail's.
    pub(in crate::codegen) fn fold<'e>(
        self,
        span: Span<'e>,
        state: &[Value<'e>],
        body: &Step<'_, 'e>,
    ) -> Vec<Value<'e>> {
        self.fold_aligned(span, None, state, body)
    }

    /// The same, but a long loop takes whole cache lines of the `read` with that address and type.
    pub(in crate::codegen) fn fold_aligned<'e>(
        self,
        (start, end): Span<'e>,
        read: Option<(Value<'e>, Ty)>,
        state: &[Value<'e>],
        body: &Step<'_, 'e>,
    ) -> Vec<Value<'e>> {
        let emitter = start.emitter;
        let (main, tail) = state.split_at(state.len() / 2);
        let split = end - ((end - start).max(0) & i64::from(self.main - 1));
        let long = (end - start).gt(STEPS_TO_ALIGN_SUMS * i64::from(self.main));
        let mut state = match read.filter(|_| long.known() != Some(0)) {
            Some(read) => self.cut_at_line((start, split), long, read, main, &|span, carried| {
                self.turning(span, carried, body)
            }),
            None => self.whole_steps((start, split), main, body),
        };
        let is_whole = (end - split)
            .known()
            .is_some_and(|left| left % i64::from(self.tail) == 0);
        if self.has_scalar_tail && !is_whole {
            emitter.each((split, end), 1, |at| drop(body(at, Lanes::ONE, &[])));
            return state;
        }
        state.extend(
            emitter.fold((split, end), i64::from(self.tail), tail, |at, carried| {
                let at = if (end - split).known().is_some() {
                    at
                } else {
                    at.opaque()
                };
                let lanes = Lanes::first(end - at, self.tail);
                lanes.merge(&body(at, lanes, carried), carried)
            }),
        );
        state
    }

    /// Runs `body` over `start..end`. A long run is cut where its first `store` reaches a cache line.
    pub(in crate::codegen) fn aligned<'e>(
        self,
        (start, end): Span<'e>,
        store: &dyn Fn() -> Option<(Value<'e>, Ty)>,
        body: &dyn Fn(Span<'e>),
    ) {
        let long = (end - start).gt(8 * i64::from(self.main) - 1);
        let Some(store) = (long.known() != Some(0)).then(store).flatten() else {
            return body((start, end));
        };
        self.cut_at_line((start, end), long, store, &[], &|span, _| {
            body(span);
            Vec::new()
        });
    }

    /// Runs `body` over `start..end`: if that is `long`, in two parts that meet where the elements
    /// from `address` reach a cache line.
    fn cut_at_line<'e>(
        self,
        (start, end): Span<'e>,
        long: Value<'e>,
        (address, element): (Value<'e>, Ty),
        state: &[Value<'e>],
        body: &Part<'_, 'e>,
    ) -> Vec<Value<'e>> {
        let bytes = (i64::from(self.main) * element.bytes()).min(64);
        let cut = start + ((-address.as_integer() & (bytes - 1)) / element.bytes());
        // One copy of the code serves both parts.
        let first = (long & cut.gt(start)).select(start.same(0), 1);
        let cut = first.eq(0).select(cut, start);
        (start.emitter).fold((first, start.same(2)), 1, state, |part, carried| {
            let is_head = part.eq(0);
            let span = (is_head.select(start, cut), is_head.select(cut, end));
            body(span, carried)
        })
    }

    fn whole_steps<'e>(
        self,
        span: Span<'e>,
        state: &[Value<'e>],
        body: &Step<'_, 'e>,
    ) -> Vec<Value<'e>> {
        (span.0.emitter).fold(span, i64::from(self.main), state, |at, carried| {
            body(at, Lanes::all(self.main), carried)
        })
    }

    /// Steps of the main width over any span. After a partial step the carried lanes are rotated,
    /// so each meets the same iterations wherever a loop is cut, and no sum depends on an address.
    fn turning<'e>(
        self,
        (start, end): Span<'e>,
        state: &[Value<'e>],
        body: &Step<'_, 'e>,
    ) -> Vec<Value<'e>> {
        let left = (end - start).max(0) & i64::from(self.main - 1);
        let state = self.whole_steps((start, end - left), state, body);
        let partial_step = || {
            let lanes = Lanes::first(left, self.main);
            let next = lanes.merge(&body(end - left, lanes, &state), &state);
            next.into_iter().map(|all| rotated(all, left)).collect()
        };
        (start.emitter).choose(left.gt(0), partial_step, || state.clone())
    }

    /// A loop over `span` that carries nothing.
    pub(in crate::codegen) fn each<'e>(self, span: Span<'e>, body: &dyn Fn(Value<'e>, Lanes<'e>)) {
        self.fold(span, &[], &|at, lanes, _| {
            body(at, lanes);
            Vec::new()
        });
    }
}

/// `value` with its lane `first` moved to the front, and the earlier ones to the end.
fn rotated<'e>(value: Value<'e>, first: Value<'e>) -> Value<'e> {
    let (ty, count, lanes) = (value.ty, i64::from(value.lanes), Lanes::all(value.lanes));
    let twice = value.emitter.stack(2 * count * ty.bytes());
    for start in [0, count] {
        let offset = Datum::counting_from(first.same(start));
        store(twice, ty, offset, Datum::Real(value), lanes);
    }
    load(twice, ty, Datum::counting_from(first), lanes).real()
}

impl<'e> Frame<'e> {
    pub fn identity(&self, combiner: &Combiner) -> Datum<'e> {
        let identity = combiner.identity().expect("a combiner has an identity");
        Datum::constant(self.codegen.emitter, combiner.ty, &identity)
    }

    pub fn combine(&self, combiner: &Combiner, a: Datum<'e>, b: Datum<'e>) -> Datum<'e> {
        self.apply(combiner.opcode.into(), &[a, b], combiner.ty, combiner.ty)
    }

    /// The state with which [`Width::fold`] starts a reduction.
    pub fn empty_sums(&self, combiners: &[Combiner], width: Width) -> Vec<Value<'e>> {
        let identities: Vec<_> = combiners
            .iter()
            .map(|combiner| self.identity(combiner))
            .collect();
        [
            Datum::flatten(&identities, width.main),
            Datum::flatten(&identities, width.tail),
        ]
        .concat()
    }

    /// Combines the halves of `sum`, which has `lanes`, until `left` are left.
    pub fn halved(
        &self,
        combiner: &Combiner,
        mut sum: Datum<'e>,
        mut lanes: u32,
        left: u32,
    ) -> Datum<'e> {
        while lanes > left {
            lanes /= 2;
            let [low, high] = [0, lanes].map(|start| sum.map(|part| part.slice(start, lanes)));
            sum = self.combine(combiner, low, high);
        }
        sum
    }

    /// Combines the state that [`Width::fold`] ends with into the tail's lanes.
    pub fn in_one_register(
        &self,
        combiners: &[Combiner],
        width: Width,
        state: &[Value<'e>],
    ) -> Vec<Datum<'e>> {
        let types: Vec<_> = combiners.iter().map(|combiner| combiner.ty).collect();
        let (main, tail) = state.split_at(state.len() / 2);
        let sums = Datum::unflatten(&types, main)
            .into_iter()
            .zip(Datum::unflatten(&types, tail));
        let merge = |(combiner, (main, tail))| {
            self.combine(
                combiner,
                self.halved(combiner, main, width.main, width.tail),
                tail,
            )
        };
        combiners.iter().zip(sums).map(merge).collect()
    }

    /// Combines all the `lanes` of `sum`.
    pub fn total(&self, combiner: &Combiner, mut sum: Datum<'e>, lanes: u32) -> Datum<'e> {
        if !matches!(combiner.opcode, Opcode::MaximumF | Opcode::MinimumF) {
            return self.halved(combiner, sum, lanes, 1);
        }
        // These are cheapest on whole registers.
        for distance in (0..lanes.ilog2()).map(|scale| 1 << scale) {
            let swapped =
                sum.map(|part| part.shuffle(part, (0..lanes).map(|lane| lane ^ distance)));
            sum = self.combine(combiner, sum, swapped);
        }
        sum.map(|part| part.lane(0_i64))
    }

    /// Lane `i` of the result combines all the `lanes` of `sums[i]`, in one order for every `i`.
    pub fn totals(&self, combiner: &Combiner, mut sums: Vec<Datum<'e>>, lanes: u32) -> Datum<'e> {
        for block in (0..lanes.ilog2()).map(|scale| 1 << scale) {
            let merge = |pair: &[Datum<'e>]| {
                let [a, b] = [pair[0], pair[pair.len() - 1]].map(|sum| sum.parts(lanes));
                let swapped: Vec<_> = a
                    .iter()
                    .zip(b)
                    .map(|(a, b)| a.swap_blocks(b, block))
                    .collect();
                let [low, high] = [0, 1].map(|side| {
                    let mut parts = swapped.iter();
                    Datum::from_parts(combiner.ty, || {
                        parts.next().expect("each part is swapped")[side]
                    })
                });
                self.combine(combiner, low, high)
            };
            sums = sums.chunks(2).map(merge).collect();
        }
        sums[0]
    }
}
