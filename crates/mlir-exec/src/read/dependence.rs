//! Whether two iterations of a loop can touch one element.

use mlir_core::{Op, Value, ValueId};

use super::touches::{Counted, Subscript, Touch, is_inside, subscript, touches};
use super::{Read, is_separate, may_overlap, refuse};
use crate::ir::{constant, describe_location, source_name};
use crate::model::{Polynomial, may_all_hold};

/// Marks an `scf.for` whose iterations are independent by the way in which it was made.
pub(crate) const INDEPENDENT: &str = "exec.independent";

/// Comparing each pair of more would take too long.
const MOST_TOUCHES: usize = 300;

/// A value, as both of two touches see it or as one does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Atom {
    value: ValueId,
    side: Option<Side>,
    /// Whether it stands for the number of steps that this counter has taken.
    counts_steps: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    First,
    Second,
}

/// It holds where it is not negative.
pub(crate) type Condition = Polynomial<Atom>;

/// What must hold for two touches of one buffer to be of one element, in one run of a loop.
pub(crate) struct Meeting<'c> {
    scope: Op<'c>,
    conditions: Vec<Condition>,
}

impl<'c> Meeting<'c> {
    pub fn of(first: &Touch<'c>, second: &Touch<'c>, scope: Op<'c>) -> Self {
        let mut meeting = Self {
            scope,
            conditions: Vec::new(),
        };
        for (touch, side) in [(first, Side::First), (second, Side::Second)] {
            Counted::around(touch.op).for_each(|around| meeting.confine(around, side));
        }
        for (first, second) in first.indices.iter().zip(&second.indices) {
            if let (Some(first), Some(second)) = (first, second) {
                meeting
                    .equate(meeting.seen(first, Side::First) - meeting.seen(second, Side::Second));
            }
        }
        meeting
    }

    fn seen(&self, sum: &Subscript, side: Side) -> Condition {
        let ctx = self.scope.context();
        let differs = |value| {
            ctx.value(value)
                .is_ok_and(|value| is_inside(value, self.scope))
        };
        sum.map(|value| Atom {
            value,
            side: differs(value).then_some(side),
            counts_steps: false,
        })
    }

    /// `value`, where one of the touches runs.
    pub fn at(&self, value: Value<'_>, side: Side) -> Condition {
        self.seen(&subscript(value), side)
    }

    fn confine(&mut self, around: Counted<'_>, side: Side) {
        let counter = self.at(around.counter, side);
        for start in extremes(around.start, "arith.maxsi") {
            self.conditions.push(counter.clone() - self.at(start, side));
        }
        for end in extremes(around.end, "arith.minsi") {
            self.conditions
                .push(self.at(end, side) - counter.clone() - 1);
        }
        if let Some(step @ 2..=1024) = constant(around.step) {
            let steps = counter.map(|atom| Atom {
                counts_steps: true,
                ..atom
            });
            let zero = self.at(around.start, side) + steps * step - counter;
            self.conditions.extend([zero.clone(), -zero]);
        }
    }

    /// Adds that `difference` is zero. If that is `q * n + r` with `r` nearer to zero than `n`, as
    /// for flat indices, both `q` and `r` are.
    fn equate(&mut self, difference: Condition) {
        let products = difference.terms().filter(|term| term.0.len() > 1);
        let factors: Vec<_> = products.flat_map(|term| term.0.iter().copied()).collect();
        let mut tried = Vec::new();
        for factor in factors.into_iter().filter(|factor| factor.side.is_none()) {
            let ((quotient, rest), size) = (difference.divide(factor), Condition::atom(factor));
            let reaches = |rest: Condition| self.may_be([rest - size.clone()]);
            if !tried.contains(&factor) && !reaches(rest.clone()) && !reaches(-rest.clone()) {
                self.equate(quotient);
                return self.equate(rest);
            }
            tried.push(factor);
        }
        self.conditions.extend([difference.clone(), -difference]);
    }

    /// Whether the touches may meet where `more` holds too.
    pub fn may_be<const N: usize>(&self, more: [Condition; N]) -> bool {
        may_all_hold(self.conditions.iter().chain(&more))
    }

    /// How far the second touch's counter of a loop around both is ahead of the first's.
    pub fn lead(&self, around: Counted<'_>) -> Condition {
        self.at(around.counter, Side::Second) - self.at(around.counter, Side::First)
    }
}

/// The values that `bound` is the greatest or the least of, which the op `name` decides.
pub(crate) fn extremes<'c>(bound: Value<'c>, name: &str) -> Vec<Value<'c>> {
    let operands = (bound.defining_op().filter(|op| op.name() == name)).map(Op::operands);
    operands.into_iter().flatten().chain([bound]).collect()
}

/// Whether `second` may touch, in a later iteration of `around`, an element that `first` has.
fn may_follow(first: &Touch<'_>, second: &Touch<'_>, around: Counted<'_>) -> bool {
    let follows_counter = |(own, other): (&Option<Subscript>, &Option<Subscript>)| {
        own.as_ref().filter(|_| own == other).is_some_and(|own| {
            let (slope, rest) = own.divide(around.counter.id());
            slope.known().is_some_and(|slope| slope != 0) && rest.is_fixed_in(around.op)
        })
    };
    !first
        .indices
        .iter()
        .zip(&second.indices)
        .any(follows_counter)
        && {
            let meeting = Meeting::of(first, second, around.op);
            meeting.may_be([meeting.lead(around) - 1])
        }
}

/// Whether `second` may touch an element after `first` has, in one run of `root`.
pub(crate) fn may_precede(first: &Touch<'_>, second: &Touch<'_>, root: Op<'_>) -> bool {
    if first.buffer != second.buffer || !is_separate(first.buffer) {
        return may_overlap(first.buffer, second.buffer);
    }
    let is_common = |around: &Op<'_>| root.contains(*around) && around.contains(second.op);
    let mut loops = (first.op.ancestors().filter(is_common)).filter(|op| op.name() != "scf.if");
    let in_one_iteration = || {
        let order = root
            .descendants()
            .find(|op| [first.op, second.op].contains(op));
        let innermost = Counted::around(first.op).find(|around| is_common(&around.op));
        order == Some(first.op)
            && innermost.is_none_or(|around| {
                let meeting = Meeting::of(first, second, around.op);
                meeting.may_be([meeting.lead(around), -meeting.lead(around)])
            })
    };
    loops.any(|op| Counted::of(op).is_none_or(|around| may_follow(first, second, around)))
        || in_one_iteration()
}

/// What ties the iterations of one loop together.
#[derive(Default)]
pub(crate) struct Dependences<'c> {
    pub touches: Vec<Touch<'c>>,
    /// Pairs of touches of one buffer, of which the second may follow in a later iteration.
    pub carried: Vec<[Touch<'c>; 2]>,
    /// Written buffers with others that they may overlap, or with themselves if their elements may.
    pub doubts: Vec<[Value<'c>; 2]>,
}

impl<'c> Dependences<'c> {
    pub fn of(around: Counted<'c>) -> Read<Self> {
        let mut found = Self {
            touches: touches(around.op)?,
            ..Self::default()
        };
        if found.touches.len() > MOST_TOUCHES {
            return refuse(format!("it has more than {MOST_TOUCHES} accesses"));
        }
        let is_known = around.op.attribute(INDEPENDENT).is_some();
        for first in &found.touches {
            for second in (found.touches.iter()).filter(|second| first.writes || second.writes) {
                let pair = [first.buffer, second.buffer];
                let is_doubtful = match pair[0] == pair[1] {
                    true => !is_separate(pair[0]),
                    false => may_overlap(pair[0], pair[1]),
                };
                if is_doubtful && first.writes && !found.doubts.contains(&pair) {
                    found.doubts.push(pair);
                }
                if pair[0] == pair[1] && !is_known && may_follow(first, second, around) {
                    found.carried.push([first.clone(), second.clone()]);
                }
            }
        }
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        self.carried.is_empty() && self.doubts.is_empty()
    }

    /// One of the carried dependences, in words.
    pub fn describe(&self) -> Option<String> {
        let is_flow = |pair: &&[Touch<'_>; 2]| pair[0].writes && !pair[1].writes;
        let pair = self.carried.iter().find(is_flow).or(self.carried.first())?;
        let [first, second] = pair.each_ref().map(|touch| {
            let place = describe_location(touch.op.context(), touch.op.location());
            let place = place.ok().flatten().map(|place| format!(" at {place}"));
            let verb = if touch.writes { "writes" } else { "reads" };
            (
                format!("`{}`{}", source_name(touch.op), place.unwrap_or_default()),
                verb,
            )
        });
        Some(format!(
            "{} {} what {} {} in an earlier iteration",
            second.0, second.1, first.0, first.1
        ))
    }
}
