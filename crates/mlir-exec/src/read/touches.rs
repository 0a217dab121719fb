//! The loops of the source, and the elements that the ops inside them touch.

use mlir_core::{Op, Type, Value, ValueId, ValueOwner};

use super::effects::only_reads;
use super::{Read, Refusal, ignores_memory};
use crate::ir::{Expr, constant, is_memref};
use crate::model::Polynomial;

/// An index, in terms of the values that are not sums or products.
pub(crate) type Subscript = Polynomial<ValueId>;

/// Larger numbers are left as atoms, so that a subscript wraps around only if an atom is absurd.
const LARGEST: u64 = 1 << 32;
/// Longer computations are not followed.
const MOST_STEPS: u32 = 64;

pub(crate) fn subscript(value: Value<'_>) -> Subscript {
    expand(value, &mut 0)
}

fn expand(value: Value<'_>, steps: &mut u32) -> Subscript {
    let ctx = value.context();
    let is_wide = |value: Value<'_>| {
        value.ty() == Type::index(ctx) || Type::integer(ctx, 64).ok() == Some(value.ty())
    };
    *steps += 1;
    let mut expanded = || {
        let op = value.defining_op().filter(|_| *steps < MOST_STEPS)?;
        let mut operand = |at| {
            let operand = op.operand(at).ok().filter(|&operand| is_wide(operand))?;
            Some(expand(operand, steps))
        };
        Some(match op.name() {
            "arith.index_cast" | "index.casts" => operand(0)?,
            "arith.addi" | "index.add" => operand(0)? + operand(1)?,
            "arith.subi" | "index.sub" => operand(0)? - operand(1)?,
            "arith.muli" | "index.mul" => operand(0)? * operand(1)?,
            "arith.shli" => {
                operand(0)? * (1 << operand(1)?.known().filter(|n| (0..32).contains(n))?)
            }
            _ => constant(value)?.into(),
        })
    };
    let is_modest = |sum: &Subscript| {
        let mut terms = sum.terms();
        sum.atoms().count() < 64 && terms.all(|term| term.1.unsigned_abs() < LARGEST)
    };
    (expanded().filter(is_modest)).unwrap_or_else(|| Subscript::atom(value.id()))
}

impl Subscript {
    pub fn to_expr(&self, index: Type) -> Expr {
        let factor = |&atom: &ValueId| Expr::from(atom).convert("arith.index_cast", index);
        let term = |(atoms, times): (&[_], i64)| Expr::product(atoms.iter().map(factor)) * times;
        self.terms()
            .map(term)
            .fold(0.into(), |sum, term| sum + term)
    }

    /// Whether it stays the same while `op` runs.
    pub fn is_fixed_in(&self, op: Op<'_>) -> bool {
        let is_fixed = |atom| (op.context().value(atom)).is_ok_and(|atom| !is_inside(atom, op));
        self.atoms().all(is_fixed)
    }
}

/// Whether `op` or an op inside it defines `value`.
pub(crate) fn is_inside(value: Value<'_>, op: Op<'_>) -> bool {
    op.contains(match value.owner() {
        ValueOwner::Argument(block, _) => block.owner(),
        ValueOwner::Result(owner, _) => owner,
    })
}

/// An `scf.for` that counts in signed indices.
#[derive(Clone, Copy)]
pub(crate) struct Counted<'c> {
    pub op: Op<'c>,
    pub start: Value<'c>,
    pub end: Value<'c>,
    pub step: Value<'c>,
    pub counter: Value<'c>,
}

impl<'c> Counted<'c> {
    pub fn of(op: Op<'c>) -> Option<Self> {
        (op.name() == "scf.for" && op.attribute("unsignedCmp").is_none()).then_some(())?;
        let counter = op.body().ok()?.argument(0).ok()?;
        let [start, end, step] = [0, 1, 2].map(|at| op.operand(at).ok());
        (counter.ty() == Type::index(op.context())).then_some(Self {
            op,
            start: start?,
            end: end?,
            step: step?,
            counter,
        })
    }

    /// The counted loops around `op`, from the innermost outwards.
    pub fn around(op: Op<'c>) -> impl Iterator<Item = Self> {
        op.ancestors().filter_map(Self::of)
    }

    pub fn steps_by_one(self) -> bool {
        constant(self.step) == Some(1)
    }

    /// Whether its bounds stay the same while `outer` runs.
    pub fn is_fixed_in(self, outer: Op<'_>) -> bool {
        ([self.start, self.end, self.step].into_iter()).all(|bound| !is_inside(bound, outer))
    }
}

/// One op's use of one buffer.
#[derive(Clone)]
pub(crate) struct Touch<'c> {
    pub op: Op<'c>,
    pub buffer: Value<'c>,
    /// `None` where it may be any index.
    pub indices: Vec<Option<Subscript>>,
    pub writes: bool,
}

impl<'c> Touch<'c> {
    /// That of a `memref.load` or a `memref.store`.
    pub fn of_element(op: Op<'c>) -> Option<Self> {
        let writes = op.name() == "memref.store";
        let mut operands = op.operands().skip(writes.into());
        Some(Self {
            op,
            buffer: operands
                .next()
                .filter(|_| writes || op.name() == "memref.load")?,
            indices: operands.map(|index| Some(subscript(index))).collect(),
            writes,
        })
    }

    /// The same, in the buffer that this one is a slice or a cast of.
    pub fn in_source(&self) -> Option<Self> {
        let (ctx, view) = (self.op.context(), self.buffer.defining_op()?);
        let buffer = view.operand(0).ok()?;
        let rank = buffer.ty().shape(ctx).ok()??.len();
        let mut source = Self {
            buffer,
            ..self.clone()
        };
        if view.name() != "memref.subview" {
            return (view.name() == "memref.cast" && rank == self.indices.len()).then_some(source);
        }
        let mut dynamic = view.operands().skip(1);
        let mut list = |name| -> Option<Vec<_>> {
            let numbers = view.attribute(name)?.to_i64s(ctx).ok()?.into_iter();
            let part = |number| match number {
                Type::DYNAMIC => Some((number, subscript(dynamic.next()?))),
                _ => (number.unsigned_abs() < LARGEST).then(|| (number, number.into())),
            };
            numbers.map(part).collect()
        };
        let (offsets, sizes, steps) = (
            list("static_offsets")?,
            list("static_sizes")?,
            list("static_strides")?,
        );
        let shape = self.buffer.ty().shape(ctx).ok()??;
        let mut kept = shape.iter().zip(&self.indices).peekable();
        // It does not matter which of two dimensions of size one is dropped.
        let index = |dim: usize| match kept.next_if(|kept| *kept.0 == sizes[dim].0) {
            Some((_, index)) => {
                Some(index.clone()? * steps[dim].1.clone() + offsets[dim].1.clone())
            }
            None => Some(offsets[dim].1.clone()),
        };
        source.indices = (0..rank).map(index).collect();
        Some(source)
    }

    /// Whether both are always the same element.
    pub fn is_same_element(&self, other: &Self) -> bool {
        self.buffer == other.buffer
            && self.indices == other.indices
            && !self.indices.contains(&None)
    }

    /// Whether its indices depend on `value` itself.
    pub fn uses(&self, value: Value<'_>) -> bool {
        let mut atoms = self.indices.iter().flatten().flat_map(Subscript::atoms);
        atoms.any(|atom| atom == value.id())
    }
}

/// What the ops in `root` do to the buffers that it does not make itself, in the source's order.
pub(crate) fn touches(root: Op<'_>) -> Read<Vec<Touch<'_>>> {
    let mut found = Vec::new();
    for op in root.descendants().filter(|&op| !ignores_memory(op)) {
        let whole = |(index, buffer): (usize, _)| {
            let rank = Value::ty(buffer).shape(op.context()).ok()??.len();
            is_memref(buffer).then(|| Touch {
                op,
                buffer,
                indices: vec![None; rank],
                writes: !only_reads(op, index) || op.name() == "memref.dealloc",
            })
        };
        let is_ranked = |value| !is_memref(value) || whole((0, value)).is_some();
        let own = match op.name().split_once('.').unwrap_or_default() {
            ("memref", "load" | "store") => Vec::from_iter(Touch::of_element(op)),
            ("linalg" | "vector", name) | ("memref", name @ ("copy" | "dealloc"))
                if name != "print" && op.operands().all(is_ranked) =>
            {
                op.operands().enumerate().filter_map(whole).collect()
            }
            ("scf", _) => Vec::new(),
            _ => return Err(Refusal::Holds(op.name().to_owned())),
        };
        for mut touch in own {
            while let Some(source) = (touch.in_source()).filter(|_| is_inside(touch.buffer, root)) {
                touch = source;
            }
            match touch.buffer.defining_op().map(Op::name) {
                _ if !is_inside(touch.buffer, root) => found.push(touch),
                Some("memref.alloc" | "memref.alloca") => {}
                _ => return super::refuse("its body chooses which buffers to work on"),
            }
        }
    }
    Ok(found)
}
