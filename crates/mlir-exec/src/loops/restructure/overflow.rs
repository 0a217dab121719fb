//! Checks that the indices and the bounds of loops do not wrap around.
//!
//! Dependences are worked out in whole numbers. Iterations that met only because an index had
//! wrapped would be taken for independent, and would race. The rewrites also compute with bounds,
//! beyond the values that the source reaches.

use std::collections::{HashMap, HashSet};

use mlir_core::{Op, OpId, Type, TypeKind, Value, ValueId};

use crate::ir::{Expr, Module, with_contents};
use crate::read::{Counted, Subscript, extremes, is_inside, subscript};
use crate::{ErrorKind, Result};

/// Below 2⁶³ by far more than the rounding of a sum of floats.
const LIMIT: f64 = 9e18;
/// A rewrite may add a few bounds, or take one from another.
const BOUND_LIMIT: f64 = 2e18;

/// Puts each check before as many of its loops as it can.
pub(super) fn rule_out(module: &mut Module<'_>) -> Result<()> {
    let (mut checks, mut seen) = (Vec::new(), HashSet::new());
    for op in module.root()?.descendants() {
        let places: Vec<_> = Counted::around(op).map(|around| around.op).collect();
        for value in analysed(op) {
            let sum = subscript(value);
            let is_plain = matches!(Vec::from_iter(sum.terms())[..], [] | [([], _) | ([_], 1)]);
            let check = |&place: &Op<'_>| Some((place.id(), Magnitudes::at(place).of_sum(&sum)?));
            let found = (!is_plain).then(|| places.iter().rev().chain([&op]).find_map(check));
            checks.extend((found.flatten()).filter(|check| seen.insert((check.0, value.id()))));
        }
    }
    for (place, magnitude) in checks {
        let ok = unless_empty(module.ctx.op(place)?, magnitude.lt(LIMIT));
        require(module, place, ok)?;
    }
    Ok(())
}

/// Runs `rewrite` on the loop `id`. If that changes it, a check rules out bounds that are too large for its arithmetic.
pub(super) fn with_moderate_bounds<T>(
    module: &mut Module<'_>,
    id: OpId,
    rewrite: impl FnOnce(&mut Module<'_>) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let op = module.ctx.op(id)?;
    let is_moderate = |bound| {
        Expr::of(bound)
            .known()
            .is_some_and(|bound| (bound as f64).abs() < BOUND_LIMIT)
    };
    let loops = with_contents(op).filter_map(Counted::of);
    let bounds = loops.flat_map(|inner| [inner.start, inner.end]);
    let bounds: Vec<_> = bounds
        .filter(|&bound| !is_moderate(bound))
        .map(subscript)
        .collect();
    let magnitudes = |place| {
        let mut at = Magnitudes::at(place);
        Vec::from_iter(bounds.iter().filter_map(|bound| at.of_sum(bound)))
    };
    // The check stands before as many loops as it can.
    let (mut place, mut found) = (op, magnitudes(op));
    for outer in op
        .ancestors()
        .take_while(|&outer| Counted::of(outer).is_some())
    {
        match magnitudes(outer) {
            all if all.len() == found.len() => (place, found) = (outer, all),
            _ => break,
        }
    }
    let Some(largest) = found.into_iter().reduce(|a, b| a.max(b)) else {
        return rewrite(module);
    };
    let (ok, place) = (unless_empty(place, largest.lt(BOUND_LIMIT)), place.id());
    // The rewrite may erase the loop, so a constant keeps its place.
    let anchor = module.before(place)?.build(0)?;
    let anchor = module
        .ctx
        .value(anchor)?
        .defining_op()
        .expect("it is a constant")
        .id();
    let rewritten = rewrite(module)?;
    if rewritten.is_some() {
        require(module, anchor, ok)?;
    }
    module.ctx.erase(anchor)?;
    Ok(rewritten)
}

/// Whether `ok` holds, or `place` is a loop that never runs.
fn unless_empty(place: Op<'_>, ok: Expr) -> Expr {
    let never_runs = Counted::of(place).map(|own| Expr::of(own.end).le(Expr::of(own.start)));
    Expr::any(never_runs.into_iter().chain([ok]))
}

fn require(module: &mut Module<'_>, before: OpId, ok: Expr) -> Result<()> {
    let (message, none) = (
        ["an index or a bound of a loop may overflow 64 bits"],
        Expr::from(0),
    );
    (module.before(before)?).require(ok, ErrorKind::Kernel, &message, [&none; 2])
}

/// The operands of `op` that dependences may rest on.
fn analysed(op: Op<'_>) -> Vec<Value<'_>> {
    if let Some(Counted { start, end, .. }) = Counted::of(op) {
        return [extremes(start, "arith.maxsi"), extremes(end, "arith.minsi")].concat();
    }
    let Some(outermost) = Counted::around(op).last() else {
        return Vec::new();
    };
    let may_be_written = |array: Value<'_>| {
        let mut users = array.uses().map(|usage| usage.user);
        users.any(|user| {
            outermost.op.contains(user) && !matches!(user.name(), "memref.load" | "memref.dim")
        })
    };
    match op.name() {
        "memref.store" => op.operands().skip(2).collect(),
        "memref.load" | "memref.subview" if op.operands().take(1).any(may_be_written) => {
            op.operands().skip(1).collect()
        }
        _ => Vec::new(),
    }
}

/// Floats that can be computed before an op, and that no absolute value inside it exceeds.
struct Magnitudes<'c> {
    place: Op<'c>,
    known: HashMap<ValueId, Option<Expr>>,
}

impl<'c> Magnitudes<'c> {
    /// Longer computations are not followed.
    const MOST_VALUES: usize = 200;

    fn at(place: Op<'c>) -> Self {
        let known = HashMap::new();
        Self { place, known }
    }

    fn of_sum(&mut self, sum: &Subscript) -> Option<Expr> {
        sum.terms()
            .try_fold(0.0.into(), |total: Expr, (atoms, times)| {
                let first = Expr::from(times.unsigned_abs() as f64);
                let times_atom = |product, &atom| Some(self.of_atom(atom)? * product);
                Some(total + atoms.iter().try_fold(first, times_atom)?)
            })
    }

    fn of_atom(&mut self, id: ValueId) -> Option<Expr> {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        self.known.insert(id, None);
        let ctx = self.place.context();
        let value = ctx.value(id).ok()?;
        let magnitude = match is_inside(value, self.place) {
            true if self.known.len() > Self::MOST_VALUES => None,
            true => self.of_varying(value),
            false => {
                let whole =
                    Expr::from(id).convert("arith.index_cast", Type::integer(ctx, 64).ok()?);
                Some(whole.convert("arith.sitofp", Type::f64(ctx)).abs())
            }
        };
        self.known.insert(id, magnitude.clone());
        magnitude
    }

    fn of_varying(&mut self, value: Value<'_>) -> Option<Expr> {
        let limits = match value.defining_op() {
            None => {
                let mut loops = self.place.descendants().chain([self.place]);
                let own =
                    loops.find_map(|op| Counted::of(op).filter(|own| own.counter == value))?;
                [own.start, own.end]
            }
            Some(op) => match (op.name(), op.operand(0).ok()?.ty().kind(op.context()).ok()?) {
                ("arith.minsi" | "arith.maxsi" | "arith.divsi" | "arith.remsi", _) => {
                    [op.operand(0).ok()?, op.operand(1).ok()?]
                }
                (
                    "arith.index_cast" | "arith.index_castui" | "arith.extsi" | "arith.extui",
                    TypeKind::Integer { width: ..=32, .. },
                ) => return Some(f64::from(u32::MAX).into()),
                _ => return None,
            },
        };
        let [first, second] = limits.map(|limit| self.of_sum(&subscript(limit)));
        Some(first?.max(second?))
    }
}
