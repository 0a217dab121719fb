//! The edits of loops that several rewrites make.

use std::collections::HashMap;

use mlir_core::{Attribute, Context, InsertionPoint, Op, OpId, OpSpec, Type, Value, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, is_loop, with_contents};
use crate::read::{Counted, INDEPENDENT, LEFT_PLAIN, Touch, ignores_memory, subscript};

/// How often a loop is taken to run if that depends on data.
const UNKNOWN_TRIPS: i64 = 16;

/// What is known of a [`Counted`] loop. It can be held across edits.
#[derive(Clone)]
pub(super) struct Loop {
    pub id: OpId,
    pub start: Expr,
    pub end: Expr,
    pub step: Expr,
    pub counter: ValueId,
}

pub(super) fn counted(ctx: &Context, id: OpId) -> Result<Counted<'_>> {
    Ok(Counted::of(ctx.op(id)?).expect("only counted loops are rewritten"))
}

impl Loop {
    pub fn of(counted: Counted<'_>) -> Self {
        let [start, end, step] = [counted.start, counted.end, counted.step].map(Expr::of);
        Self {
            id: counted.op.id(),
            start,
            end,
            step,
            counter: counted.counter.id(),
        }
    }

    pub fn at(ctx: &Context, id: OpId) -> Result<Self> {
        counted(ctx, id).map(Self::of)
    }

    pub fn trips(&self) -> Expr {
        Expr::trips(&self.start, &self.end, &self.step)
    }

    /// Gives the loop another start and end, which are computed just before it.
    pub fn set_range(&self, emit: &mut Emitter<'_>, range: [Expr; 2]) -> Result<()> {
        let range = emit.at(InsertionPoint::Before(self.id)).build_all(range)?;
        (0..2).try_for_each(|at| Ok(emit.ctx.set_operand(self.id, at, range[at])?))
    }

    /// Runs only those of its iterations whose counters are in `range`. Its step must be one.
    pub fn restrict(&self, emit: &mut Emitter<'_>, [start, end]: [Expr; 2]) -> Result<()> {
        self.set_range(emit, [self.start.max(start), self.end.min(end)])
    }
}

/// Of numbers that are not negative.
pub(super) fn divide_up(value: &Expr, divisor: &Expr) -> Expr {
    (value + (divisor - 1)).div_unsigned(divisor)
}

/// Roughly how often the innermost loops inside `op` go round, as seen from before `root`.
pub(super) fn work_inside(op: Op<'_>, root: Counted<'_>) -> Expr {
    let (index, outer) = (Type::index(op.context()), Loop::of(root));
    let trips = |inner: Counted<'_>| {
        let (slope, rest) = (subscript(inner.end) - subscript(inner.start)).divide(outer.counter);
        let middle = &outer.start + outer.trips().div_unsigned(2);
        (slope.known().filter(|_| rest.is_fixed_in(root.op)))
            .map(|slope| (middle * slope + rest.to_expr(index)).max(1))
    };
    let work = |inner: Op<'_>| match Counted::of(inner).and_then(trips) {
        Some(trips) => trips * work_inside(inner, root),
        None => work_inside(inner, root) * if is_loop(inner) { UNKNOWN_TRIPS } else { 1 },
    };
    let loops = op
        .children()
        .filter(|&inner| with_contents(inner).any(is_loop));
    loops.map(work).reduce(|a, b| a + b).unwrap_or(1.into())
}

/// Whether each tile may run `op` again, where `touches` are those of all the tiles.
pub(super) fn may_repeat(op: Op<'_>, touches: &[Touch<'_>]) -> bool {
    match Touch::of_element(op) {
        Some(own) => (touches.iter()).all(|other| !other.writes || other.buffer != own.buffer),
        None => op.is_terminator() || ignores_memory(op) && !op.name().contains("alloc"),
    }
}

pub(super) fn mark(ctx: &mut Context, op: OpId, name: &str) -> Result<()> {
    Ok(ctx.set_attribute(op, name, Attribute::unit(ctx))?)
}

/// Leaves `op` and every loop inside it to LLVM.
pub(super) fn leave_plain(ctx: &mut Context, op: OpId) -> Result<()> {
    let loops = crate::ir::find(ctx, op, |op| op.name() == "scf.for")?;
    (loops.into_iter().chain([op])).try_for_each(|inner| mark(ctx, inner, LEFT_PLAIN))
}

/// A new loop with the attribute `name`, whose `body` gets its counter.
pub(super) fn repeat(
    emit: &mut Emitter<'_>,
    bounds: [Expr; 3],
    name: &str,
    body: &mut dyn FnMut(&mut Emitter<'_>, Expr) -> Result<()>,
) -> Result<OpId> {
    let mut made = None;
    emit.count(bounds, &[], &mut |emit, counter, _| {
        let own = owner(emit.ctx, counter)?;
        mark(emit.ctx, *made.insert(own), name)?;
        body(emit, counter.into()).map(|()| Vec::new())
    })?;
    Ok(made.expect("a loop has a body"))
}

/// The op that defines a result or a block's argument.
pub(super) fn owner(ctx: &Context, value: ValueId) -> Result<OpId> {
    Ok(match ctx.value(value)?.owner() {
        mlir_core::ValueOwner::Argument(block, _) => block.owner().id(),
        mlir_core::ValueOwner::Result(op, _) => op.id(),
    })
}

/// A copy of `op`, as the op that stands for it and for each op inside it.
pub(super) fn copy(ctx: &mut Context, op: OpId, at: InsertionPoint) -> Result<HashMap<OpId, OpId>> {
    let new = ctx.clone_op(op, at)?;
    let [old, new] = [ctx.op(op)?, ctx.op(new)?].map(|op| with_contents(op).map(Op::id));
    Ok(old.zip(new).collect())
}

/// An op like `id` with `more` operands and these results, which takes over its blocks.
pub(super) fn rebuild(
    ctx: &mut Context,
    id: OpId,
    more: &[ValueId],
    results: &[Type],
) -> Result<OpId> {
    let old = Subject::of(ctx.op(id)?);
    let parts = (&*old.name, &*[&old.operands, more].concat(), results);
    crate::ir::rebuild(ctx, id, parts, InsertionPoint::Before(id))
}

/// Leaves the loop `id` to LLVM where `test` holds. Elsewhere, what `instead` adds gives its results.
/// Gives the branch between the two.
pub(super) fn unless(
    emit: &mut Emitter<'_>,
    test: Expr,
    id: OpId,
    instead: impl FnOnce(&mut Emitter<'_>) -> Result<Vec<ValueId>>,
) -> Result<OpId> {
    let (test, results) = ([emit.build(test)?], emit.ctx.results(id)?);
    let types = emit.types(&results)?;
    let branch = emit.create(
        OpSpec::new("scf.if")
            .operands(&test)
            .results(&types)
            .regions(2),
    )?;
    for (&old, new) in results.iter().zip(emit.ctx.results(branch)?) {
        emit.ctx.replace_all_uses(old, new)?;
    }
    emit.fill_region((branch, 1), &[], "scf.yield", |emit, _| instead(emit))?;
    emit.fill_region((branch, 0), &[], "scf.yield", |emit, _| {
        emit.ctx.move_op(id, emit.place())?;
        Ok(results)
    })?;
    mark(emit.ctx, id, LEFT_PLAIN).map(|()| branch)
}

/// Replaces a loop that has no results by an `scf.parallel`.
pub(super) fn to_parallel(emit: &mut Emitter<'_>, id: OpId) -> Result<OpId> {
    let (op, emit) = (
        Subject::of(emit.ctx.op(id)?),
        &mut emit.at(InsertionPoint::Before(id)),
    );
    let segments = [(
        "operandSegmentSizes",
        Attribute::i32_array(emit.ctx, &[1, 1, 1, 0]),
    )];
    let parallel = OpSpec::new("scf.parallel").operands(&op.operands);
    let parallel = emit.create(parallel.attributes(&segments).results(&[]).regions(1))?;
    let index = [Type::index(emit.ctx)];
    emit.fill_region((parallel, 0), &index, "scf.reduce", |emit, counter| {
        let old = emit.ctx.op(id)?.body()?.argument(0)?.id();
        emit.ctx.replace_all_uses(old, counter[0])?;
        emit.inline_region((id, 0))
    })?;
    emit.ctx.erase(id)?;
    Ok(parallel)
}

/// Makes each iteration of the loop `id` a task for the threads.
pub(super) fn to_tasks(emit: &mut Emitter<'_>, id: OpId) -> Result<OpId> {
    let parallel = to_parallel(emit, id)?;
    mark(emit.ctx, parallel, LEFT_PLAIN).map(|()| parallel)
}

/// Independent loops over the indices of an array with these `sizes`, after those in `at`.
pub(super) fn each_element(
    emit: &mut Emitter<'_>,
    (sizes, at): (&[Expr], &[Expr]),
    body: &dyn Fn(&mut Emitter<'_>, &[Expr]) -> Result<()>,
) -> Result<()> {
    let Some(size) = sizes.get(at.len()) else {
        return body(emit, at);
    };
    let bounds = [0.into(), size.clone(), 1.into()];
    let inner = &mut |emit: &mut Emitter<'_>, index| {
        each_element(emit, (sizes, &[at, &[index]].concat()), body)
    };
    repeat(emit, bounds, INDEPENDENT, inner).map(drop)
}

/// A new buffer with these sizes, for values of the type of `like`'s elements.
pub(super) fn allocate(emit: &mut Emitter<'_>, like: ValueId, sizes: &[Expr]) -> Result<ValueId> {
    let ty = Type::memref(emit.ctx, &Emitter::static_parts(sizes), emit.element(like)?)?;
    emit.allocate(ty, sizes)
}

pub(super) fn load(emit: &mut Emitter<'_>, buffer: ValueId, at: &[Expr]) -> Result<ValueId> {
    let operands = [vec![buffer], emit.build_all(at.to_vec())?].concat();
    emit.apply("memref.load", &operands, emit.element(buffer)?)
}

pub(super) fn store(
    emit: &mut Emitter<'_>,
    value: Expr,
    buffer: ValueId,
    at: &[Expr],
) -> Result<OpId> {
    let operands = emit.build_all([&[value, buffer.into()], at].concat())?;
    emit.create(OpSpec::new("memref.store").operands(&operands).results(&[]))
}

/// The indices of a load or a store.
pub(super) fn indices(access: Op<'_>) -> Vec<Expr> {
    let first = 1 + usize::from(access.name() == "memref.store");
    access.operands().skip(first).map(Expr::of).collect()
}

/// Makes a load or a store go to another element.
pub(super) fn redirect(
    emit: &mut Emitter<'_>,
    access: OpId,
    buffer: ValueId,
    at: &[Expr],
) -> Result<()> {
    let op = emit.ctx.op(access)?;
    let stored = op.operands().take(usize::from(op.name() == "memref.store"));
    let mut operands: Vec<_> = stored.map(Value::id).chain([buffer]).collect();
    operands.extend(
        emit.at(InsertionPoint::Before(access))
            .build_all(at.to_vec())?,
    );
    Ok(emit.ctx.set_operands(access, &operands)?)
}
