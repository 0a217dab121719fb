//! Values that a loop only accumulates into, so that its parts can be accumulated separately.

use mlir_core::{Op, OpId, Value, ValueId, ValueOwner};

use super::element_type;
use crate::ir::{Emitter, Expr, with_contents};
use crate::model::{Combiner, Kind, Opcode};

/// A longer chain of operations is not followed.
const MOST_STEPS: usize = 64;

/// An associative and commutative way in which one value becomes another.
#[derive(Clone, PartialEq)]
pub(crate) struct Reduction {
    /// The op that merges two partial results.
    merge: &'static str,
    identity: Kind,
    /// The ops that each take in a term, with that term's position among their operands.
    pub steps: Vec<(OpId, usize)>,
}

const MERGES: [&str; 15] = [
    "arith.addf",
    "arith.addi",
    "arith.mulf",
    "arith.muli",
    "arith.maximumf",
    "arith.minimumf",
    "arith.maxnumf",
    "arith.minnumf",
    "arith.maxsi",
    "arith.minsi",
    "arith.maxui",
    "arith.minui",
    "arith.andi",
    "arith.ori",
    "arith.xori",
];

/// The way back from a result to the value that it was accumulated into.
#[derive(Clone, Default)]
struct Trail<'c> {
    values: Vec<Value<'c>>,
    uses: Vec<(Op<'c>, usize)>,
    steps: Vec<(OpId, usize)>,
    merges: Vec<&'static str>,
}

impl<'c> Trail<'c> {
    /// Follows the operand `at` of `user` back to `first`.
    fn follow(
        &mut self,
        (user, at): (Op<'c>, usize),
        first: Value<'c>,
        fuel: &mut usize,
    ) -> Option<()> {
        let value = user.operand(at).ok()?;
        self.uses.push((user, at));
        *fuel = fuel.checked_sub(1)?;
        if self.values.contains(&value) || value == first {
            self.values.push(value);
            return Some(());
        }
        let ValueOwner::Result(op, slot) = value.owner() else {
            return None;
        };
        let end = |region| Some((op.region(region).ok()?.first_block()?.terminator()?, slot));
        match op.name() {
            "arith.select" => [1, 2]
                .into_iter()
                .try_for_each(|at| self.follow((op, at), first, fuel))?,
            "scf.if" => [0, 1]
                .into_iter()
                .try_for_each(|side| self.follow(end(side)?, first, fuel))?,
            "scf.for" => {
                // What the loop starts from must not reach its body in another way.
                let mut inner = Self::default();
                inner.follow(end(0)?, op.body().ok()?.argument(slot + 1).ok()?, fuel)?;
                self.follow((op, slot + 3), first, fuel)?;
                self.values.extend(inner.values);
                self.uses.extend(inner.uses);
                self.steps.extend(inner.steps);
                self.merges.extend(inner.merges);
            }
            name => {
                let (merge, sides) = match name {
                    "arith.subf" => ("arith.addf", 0..1),
                    "arith.subi" => ("arith.addi", 0..1),
                    _ => (*MERGES.iter().find(|&&merge| merge == name)?, 0..2),
                };
                *self = sides.into_iter().find_map(|side| {
                    let mut trail = self.clone();
                    trail.follow((op, side), first, fuel)?;
                    trail.steps.push((op.id(), 1 - side));
                    trail.merges.push(merge);
                    Some(trail)
                })?;
            }
        }
        self.values.push(value);
        Some(())
    }
}

impl Reduction {
    /// How `first` becomes the operand `at` of `user`, if nothing else sees it on the way.
    pub fn between(first: Value<'_>, (user, at): (Op<'_>, usize)) -> Option<Self> {
        let mut trail = Trail::default();
        trail.follow((user, at), first, &mut { MOST_STEPS })?;
        let mut uses = trail.values.iter().flat_map(|value| value.uses());
        uses.all(|usage| trail.uses.contains(&(usage.user, usage.operand_index)))
            .then_some(())?;
        drop(uses);
        Self::along(trail, first)
    }

    fn along(trail: Trail<'_>, first: Value<'_>) -> Option<Self> {
        let merge = *trail.merges.first()?;
        let combiner = Combiner {
            opcode: Opcode::named(merge)?,
            ty: element_type(first.context(), first.ty()).ok()?,
            term: 0,
        };
        (trail.merges.iter().all(|&other| other == merge)).then_some(Self {
            merge,
            identity: combiner.identity()?,
            steps: trail.steps,
        })
    }

    /// That of the value that an `scf.for` carries in `slot`.
    pub fn carried(op: Op<'_>, slot: usize) -> Option<Self> {
        let body = op.body().ok()?;
        Self::between(body.argument(slot + 1).ok()?, (body.terminator()?, slot))
    }

    /// The load whose element `store` updates, and how it does.
    pub fn in_memory<'c>(store: Op<'c>) -> Option<(Op<'c>, Self)> {
        let (written, mut earlier) = (super::Touch::of_element(store)?, store.previous());
        while let Some(op) = earlier {
            match super::Touch::of_element(op) {
                Some(read) if !read.writes && read.is_same_element(&written) => {
                    return Some((op, Self::between(op.result(0).ok()?, (store, 0))?));
                }
                // An update in between could be lost.
                _ if with_contents(op).any(|op| stores_to(op, written.buffer)) => return None,
                _ => earlier = op.previous(),
            }
        }
        None
    }

    /// The one operation that makes `next` of `current`, whatever else uses them, and its term.
    pub fn of_step<'c>(current: Value<'c>, next: Value<'c>) -> Option<(Self, Value<'c>)> {
        let step = next
            .defining_op()
            .filter(|step| step.operands().any(|operand| operand == current))?;
        let (usage, mut trail) = (next.uses().next()?, Trail::default());
        trail.follow((usage.user, usage.operand_index), current, &mut {
            MOST_STEPS
        })?;
        let [(_, side)] = trail.steps[..] else {
            return None;
        };
        let term = step
            .operand(side)
            .ok()
            .filter(|_| trail.steps[0].0 == step.id())?;
        Some((Self::along(trail, current)?, term))
    }

    pub fn is_merged_by(&self, name: &str) -> bool {
        self.merge == name
    }

    pub fn merges_like(&self, other: &Self) -> bool {
        self.merge == other.merge
    }

    /// Whether its result depends on the order of the terms.
    pub fn rounds(&self) -> bool {
        matches!(self.identity, Kind::Float(_))
    }

    /// The value that changes nothing, with the type of `like`'s elements.
    pub fn identity(&self, emit: &mut Emitter<'_>, like: ValueId) -> crate::Result<ValueId> {
        let number = match self.identity {
            Kind::Float(bits) => Expr::from(f64::from_bits(bits)),
            Kind::Int(value) => value.into(),
            _ => unreachable!("an identity is a number"),
        };
        emit.constant(number, emit.element(like)?)
    }

    pub fn merge(&self, a: ValueId, b: ValueId) -> Expr {
        Expr::from(a).binary(self.merge, b)
    }
}

fn stores_to(op: Op<'_>, buffer: Value<'_>) -> bool {
    op.name() == "memref.store" && op.operand(1).ok() == Some(buffer)
}
