//! Indices that are linear in the counters of loops, so that one test before the loops covers them.

use std::collections::HashMap;

use mlir_core::{AffineExprKind, Context, Op, OpId, Type, Value, ValueId, ValueOwner};

use crate::ir::{Expr, constant, indexing_maps, is_check};
use crate::read::{Subscript, subscript};

/// More than any array that takes memory can hold, and small enough that a few such never overflow.
pub(super) const FARTHEST: i64 = 1 << 56;
/// Longer computations are not followed.
const MOST_STEPS: usize = 200;

/// How far `count` steps of `step` go. Beyond [`FARTHEST`] it stops, so it cannot wrap into bounds.
pub(super) fn reach(ctx: &Context, step: &Expr, count: &Expr) -> Expr {
    if let Some(step) = step.known() {
        let step = step.clamp(-FARTHEST, FARTHEST);
        return count.min_unsigned(FARTHEST / step.abs().max(1)) * step;
    }
    let i64 = Type::integer(ctx, 64).expect("64 is a valid width");
    let real = |value: &Expr, name| {
        value
            .convert("arith.index_cast", i64)
            .convert(name, Type::f64(ctx))
    };
    let estimate = real(step, "arith.sitofp") * real(count, "arith.uitofp");
    let limit = step.lt(0).select(-FARTHEST, FARTHEST);
    estimate
        .abs()
        .gt(FARTHEST as f64)
        .select(limit, step * count)
}

/// A value at the first iteration of some loops, and what it gains with an iteration of each.
#[derive(Clone)]
pub(super) struct Linear {
    pub first: Expr,
    pub slopes: Vec<(usize, Expr)>,
}

impl Linear {
    pub fn fixed(value: Expr) -> Self {
        Self {
            first: value,
            slopes: Vec::new(),
        }
    }

    pub fn counter(of: usize, start: Expr, step: Expr) -> Self {
        Self {
            first: start,
            slopes: vec![(of, step)],
        }
    }

    fn into_fixed(self) -> Option<Expr> {
        self.slopes.is_empty().then_some(self.first)
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.first = self.first + other.first;
        for (of, slope) in other.slopes {
            match self.slopes.iter_mut().find(|own| own.0 == of) {
                Some(own) => own.1 = &own.1 + slope,
                None => self.slopes.push((of, slope)),
            }
        }
        self
    }

    /// The product, if one of the two is fixed.
    pub fn times(self, other: Self) -> Option<Self> {
        let (varying, factor) = if other.slopes.is_empty() {
            (self, other)
        } else {
            (other, self)
        };
        let factor = factor.into_fixed()?;
        let slopes = varying
            .slopes
            .into_iter()
            .map(|(of, slope)| (of, slope * &factor));
        Some(Self {
            first: varying.first * &factor,
            slopes: slopes.collect(),
        })
    }

    /// The least and the greatest value, where each loop goes up to its iteration in `last`.
    pub fn extremes(&self, ctx: &Context, last: &[Expr]) -> [Expr; 2] {
        let (mut lowest, mut highest) = (self.first.clone(), self.first.clone());
        for (of, slope) in &self.slopes {
            let reach = reach(ctx, slope, &last[*of]);
            match slope.known() {
                Some(0..) => highest = highest + reach,
                Some(_) => lowest = lowest + reach,
                None => (lowest, highest) = (lowest + reach.min(0), highest + reach.max(0)),
            }
        }
        [lowest, highest]
    }
}

/// The values that an index takes, as seen from before the loops around its access.
pub(super) struct Span {
    pub outermost: OpId,
    pub extremes: [Expr; 2],
    pub size: Expr,
    pub never_runs: Expr,
}

/// Remembers which loops a check may leave.
#[derive(Default)]
pub(super) struct Loops(HashMap<OpId, bool>);

impl Loops {
    /// Whether every iteration of `op` runs its whole body, and nothing in it can be seen from
    /// outside or fail with a message of the user's own.
    fn may_leave(&mut self, op: Op<'_>) -> bool {
        let is_counted = matches!(
            op.name(),
            "scf.for" | "scf.parallel" | "scf.forall" | "linalg.generic" | "linalg.map"
        );
        let is_seen = |op: Op<'_>| {
            (op.name().contains(".call") && !is_check(op))
                || matches!(op.name(), "cf.assert" | "vector.print")
        };
        is_counted
            && op.attribute("unsignedCmp").is_none()
            && *self
                .0
                .entry(op.id())
                .or_insert_with(|| !op.descendants().any(is_seen))
    }

    /// The span of `index` along `axis` of `array`, over as many loops around `access` as it is linear in.
    /// The access touches `count` elements from there.
    pub fn span(
        &mut self,
        access: Op<'_>,
        (array, axis): (Value<'_>, usize),
        (index, count): (Value<'_>, i64),
    ) -> Option<Span> {
        let around: Vec<_> = access
            .ancestors()
            .take_while(|&op| self.may_leave(op))
            .collect();
        (1..=around.len()).rev().find_map(|depth| {
            let mut nest = Nest {
                outermost: around[depth - 1],
                counters: HashMap::new(),
                positions: HashMap::new(),
                last: Vec::new(),
                empty: Vec::new(),
                steps: 0,
            };
            around[..depth]
                .iter()
                .rev()
                .try_for_each(|&op| nest.enter(op))?;
            Some(Span {
                outermost: nest.outermost.id(),
                extremes: match stand_in(index, array, axis, &nest.size(array, axis)?) {
                    Some(fixed) if count == 1 => [fixed.clone(), fixed],
                    _ => nest.extremes(index, false)?,
                },
                size: nest.size(array, axis)?,
                never_runs: Expr::any(nest.empty),
            })
        })
    }
}

/// For an index that is clamped to `size`, that of `axis`: a fixed one that is in bounds exactly if it is.
fn stand_in(index: Value<'_>, array: Value<'_>, axis: usize, size: &Expr) -> Option<Expr> {
    fn limited<'c>(value: Value<'c>, name: &str) -> Vec<[Value<'c>; 2]> {
        let op = value.defining_op().filter(|op| op.name() == name);
        let pair = op.and_then(|op| op.operand(0).ok().zip(op.operand(1).ok()));
        pair.map_or(Vec::new(), |(a, b)| vec![[a, b], [b, a]])
    }
    let ctx = index.context();
    let is_size = |count: Subscript| match Vec::from_iter(count.terms())[..] {
        [(&[atom], 1)] => (ctx.value(atom).ok().and_then(Value::defining_op)).is_some_and(|op| {
            op.name().ends_with(".dim")
                && op.operand(0).ok() == Some(array)
                && op.operand(1).ok().and_then(constant) == Some(axis as i64)
        }),
        _ => count
            .known()
            .zip(size.known())
            .is_some_and(|(count, size)| (1..=size).contains(&count)),
    };
    let is_last = |&[_, limit]: &[Value<'_>; 2]| is_size(subscript(limit) + 1);
    let is_first = |&[_, limit]: &[Value<'_>; 2]| constant(limit) == Some(0);
    let [lowered, raised, wrapped] =
        ["arith.minsi", "arith.maxsi", "arith.remui"].map(|name| limited(index, name));
    if (lowered.into_iter().filter(is_last))
        .any(|[inner, _]| limited(inner, "arith.maxsi").iter().any(is_first))
    {
        return Some(size - 1);
    }
    ((raised.into_iter().filter(is_first))
        .any(|[inner, _]| limited(inner, "arith.minsi").iter().any(is_last))
        || wrapped
            .first()
            .is_some_and(|&[_, divisor]| is_size(subscript(divisor))))
    .then(|| 0.into())
}

/// Loops whose bounds are all known before the outermost.
struct Nest<'c> {
    outermost: Op<'c>,
    counters: HashMap<ValueId, Linear>,
    /// What `linalg.index` gives for each dimension of each linalg op.
    positions: HashMap<(OpId, usize), Linear>,
    /// For each loop, the number of its last iteration, and whether it has none.
    last: Vec<Expr>,
    empty: Vec<Expr>,
    steps: usize,
}

impl Nest<'_> {
    fn add_loop(&mut self, start: Expr, end: Expr, step: Expr) -> Linear {
        self.last
            .push((&end - &start - 1).div_unsigned(step.max(1)));
        self.empty.push(end.le(&start));
        Linear::counter(self.last.len() - 1, start, step)
    }

    fn enter(&mut self, op: Op<'_>) -> Option<()> {
        let ctx = op.context();
        if let Some(maps) = indexing_maps(op) {
            let mut extents = std::collections::BTreeMap::new();
            for (map, array) in maps.to_array(ctx).ok()?.into_iter().zip(op.operands()) {
                for (axis, index) in map
                    .to_affine_map(ctx)
                    .ok()?
                    .results(ctx)
                    .ok()?
                    .into_iter()
                    .enumerate()
                {
                    if let AffineExprKind::Dim(of) = index.kind(ctx).ok()? {
                        extents.entry(of).or_insert((array, axis));
                    }
                }
            }
            for (dim, (array, axis)) in extents {
                let extent = self.size(array, axis)?;
                let position = self.add_loop(0.into(), extent, 1.into());
                self.positions.insert((op.id(), dim), position);
            }
            return Some(());
        }
        let counters = op.body().ok()?.arguments();
        let rank = if op.name() == "scf.parallel" {
            counters.len()
        } else {
            1
        };
        let mut operands = op.operands();
        let mut bounds = Vec::new();
        for name in ["staticLowerBound", "staticUpperBound", "staticStep"] {
            let list = op.attribute(name).and_then(|list| list.to_i64s(ctx).ok());
            for known in list.unwrap_or(vec![Type::DYNAMIC; rank]) {
                bounds.push(match known {
                    Type::DYNAMIC => self.linear(operands.next()?)?.into_fixed()?,
                    known => known.into(),
                });
            }
        }
        let rank = bounds.len() / 3;
        for (dim, counter) in counters.take(rank).enumerate() {
            (counter.ty() == Type::index(ctx)).then_some(())?;
            let [start, end, step] = [0, 1, 2].map(|part| bounds[part * rank + dim].clone());
            let linear = self.add_loop(start, end, step);
            self.counters.insert(counter.id(), linear);
        }
        Some(())
    }

    fn is_outside(&self, value: Value<'_>) -> bool {
        !self.outermost.contains(match value.owner() {
            ValueOwner::Argument(block, _) => block.owner(),
            ValueOwner::Result(op, _) => op,
        })
    }

    /// A size of `array`, if it is known before the loops.
    fn size(&mut self, mut array: Value<'_>, axis: usize) -> Option<Expr> {
        while !self.is_outside(array) && Expr::size(array, axis).known().is_none() {
            array = self.same_shaped(array)?;
        }
        Some(Expr::size(array, axis))
    }

    /// An earlier tensor with the shape of `tensor`, which is an update of it.
    fn same_shaped<'v>(&mut self, tensor: Value<'v>) -> Option<Value<'v>> {
        self.step()?;
        let (op, slot) = match tensor.owner() {
            ValueOwner::Result(op, _)
                if matches!(op.name(), "tensor.insert" | "tensor.insert_slice") =>
            {
                return op.operand(1).ok();
            }
            ValueOwner::Result(op, slot) => (op, slot),
            ValueOwner::Argument(block, index) => (block.owner(), index.checked_sub(1)?),
        };
        let body = op.body().ok().filter(|_| op.name() == "scf.for")?;
        let mut yielded = body.terminator()?.operand(slot).ok()?;
        while yielded != body.argument(slot + 1).ok()? {
            yielded = self.same_shaped(yielded)?;
        }
        op.operand(slot + 3).ok()
    }

    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps < MOST_STEPS).then_some(())
    }

    /// The least and the greatest of an index that is linear, or is such a one divided or with limits.
    fn extremes(&mut self, index: Value<'_>, is_limited: bool) -> Option<[Expr; 2]> {
        if let Some(linear) = self.linear(index) {
            // A limit could hide that a steep index has wrapped around.
            let is_gentle = |slope: &(usize, Expr)| {
                slope
                    .1
                    .known()
                    .is_some_and(|slope| slope.unsigned_abs() <= 64)
            };
            return (!is_limited || linear.slopes.iter().all(is_gentle))
                .then(|| linear.extremes(index.context(), &self.last));
        }
        let op = index.defining_op()?;
        match (op.name(), op.operand(1).ok().and_then(constant)) {
            ("arith.minsi" | "arith.maxsi", _) => {}
            ("arith.divsi", Some(divisor @ 1..=64)) => {
                return Some(
                    self.extremes(op.operand(0).ok()?, true)?
                        .map(|end| end / divisor),
                );
            }
            // A negative index becomes a huge one, which a limit would hide.
            ("arith.divui", Some(divisor @ 1..=64)) if !is_limited => {
                return Some(
                    self.extremes(op.operand(0).ok()?, true)?
                        .map(|end| end.div_unsigned(divisor)),
                );
            }
            _ => return None,
        }
        [[0, 1], [1, 0]].into_iter().find_map(|[varying, fixed]| {
            let limit = self.linear(op.operand(fixed).ok()?)?.into_fixed()?;
            let ends = self.extremes(op.operand(varying).ok()?, true)?;
            Some(ends.map(|end| {
                if op.name() == "arith.minsi" {
                    end.min(&limit)
                } else {
                    end.max(&limit)
                }
            }))
        })
    }

    /// A 64-bit integer, as an `index`.
    fn linear(&mut self, value: Value<'_>) -> Option<Linear> {
        self.step()?;
        let (ctx, index) = (value.context(), Type::index(value.context()));
        let is_wide = |value: Value<'_>| {
            value.ty() == index || Type::integer(ctx, 64).ok() == Some(value.ty())
        };
        let is_bool = Type::integer(ctx, 1).ok() == Some(value.ty());
        if let Some(known) = constant(value).filter(|_| !is_bool) {
            return Some(Linear::fixed(known.into()));
        }
        if self.is_outside(value) {
            return Some(Linear::fixed(
                Expr::of(value).convert("arith.index_cast", index),
            ));
        }
        if let Some(counter) = self.counters.get(&value.id()) {
            return Some(counter.clone());
        }
        // Narrower arithmetic may wrap around.
        let op = value.defining_op().filter(|_| is_wide(value))?;
        let mut operand = |at| self.linear(op.operand(at).ok()?);
        match op.name() {
            "arith.index_cast" | "arith.extsi" => operand(0),
            "arith.addi" | "index.add" => Some(operand(0)?.plus(operand(1)?)),
            "arith.subi" | "index.sub" => {
                Some(operand(0)?.plus(operand(1)?.times(Linear::fixed((-1).into()))?))
            }
            "arith.muli" | "index.mul" => operand(0)?.times(operand(1)?),
            "arith.minsi" => Some(Linear::fixed(
                operand(0)?.into_fixed()?.min(operand(1)?.into_fixed()?),
            )),
            "arith.maxsi" => Some(Linear::fixed(
                operand(0)?.into_fixed()?.max(operand(1)?.into_fixed()?),
            )),
            "linalg.index" => {
                let dim = op.attribute("dim")?.to_i64(ctx).ok()? as usize;
                self.positions.get(&(op.parent()?.id(), dim)).cloned()
            }
            "memref.dim" | "tensor.dim" => {
                let (array, axis) = (
                    op.operand(0).ok()?,
                    usize::try_from(constant(op.operand(1).ok()?)?).ok()?,
                );
                array.ty().shape(ctx).ok()??.get(axis)?;
                self.size(array, axis).map(Linear::fixed)
            }
            _ => None,
        }
    }
}
