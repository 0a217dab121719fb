//! Checks that the indices and the bounds of loops do not wrap around.
//!
//! Dependences are worked out in whole numbers. Iterations that met only because an index had
//! wrapped would be taken for independent, and would race.

use std::collections::{HashMap, HashSet};

use mlir_core::{Op, Type, TypeKind, Value, ValueId};

use crate::ir::{Expr, Module};
use crate::read::{Counted, Subscript, extremes, is_inside, subscript};
use crate::{ErrorKind, Result};

/// Below 2⁶³ by far more than the rounding of a sum of floats.
const LIMIT: f64 = 9e18;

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
        let message = ["an index or a bound of a loop may overflow 64 bits"];
        let never_runs = Counted::of(module.ctx.op(place)?)
            .map(|around| Expr::of(around.end).le(Expr::of(around.start)));
        let ok = Expr::any(never_runs.into_iter().chain([magnitude.lt(LIMIT)]));
        let none = Expr::from(0);
        (module.before(place)?).require(ok, ErrorKind::Kernel, &message, [&none; 2])?;
    }
    Ok(())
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
