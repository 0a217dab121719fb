//! Runs in parallel a loop that only accumulates into arrays, as a histogram does.
//!
//! Each chunk of its iterations gets its own copy of those arrays, and the copies are merged in
//! order. The chunks depend only on the sizes, so the number of threads never changes a result.

#![expect(clippy::mutable_key_type, reason = "a handle hashes only its id")]

use mlir_core::{InsertionPoint, OpId, Type, ValueId};

use super::edit::{self, Loop, counted, divide_up, work_inside};
use super::{Rewritten, distribute};
use crate::ir::{Emitter, Expr, Module, Subject};
use crate::read::{Counted, Dependences, INDEPENDENT, Reduction, Touch, has_loops, is_inside};
use crate::{Options, Result};

/// The updates that repay handing a chunk to a thread.
const CHUNK_WORK: i64 = 8192;
const MOST_CHUNKS: i64 = 64;
/// A few chunks are worth a copy for this many updates of each element, and more only for many.
const FEW_CHUNKS: i64 = 4;
const FEW_UPDATES: i64 = 4;
const MANY_UPDATES: i64 = 256;
/// The elements after each copy's rows, so that two chunks share no cache line.
const PADDING: i64 = 16;

/// The indices that are computed across the lanes, before their elements are updated one by one.
const BLOCK: i64 = 256;
/// An index that takes fewer operations is computed where it is used.
const FEWEST_OPERATIONS: usize = 4;

/// An array that the loop only accumulates into, with its loads and stores.
struct Accumulated {
    buffer: ValueId,
    sum: Reduction,
    accesses: Vec<OpId>,
}

impl Accumulated {
    fn of(buffer: mlir_core::Value<'_>, touches: &[Touch<'_>]) -> Option<Self> {
        let own: Vec<_> = touches
            .iter()
            .filter(|touch| touch.buffer == buffer)
            .collect();
        let (mut accesses, mut sums) = (Vec::new(), Vec::new());
        for store in own.iter().filter(|touch| touch.writes) {
            let (load, sum) = Reduction::in_memory(store.op)?;
            (store.op.operand(1).ok()? == buffer).then_some(())?;
            accesses.extend([load.id(), store.op.id()]);
            sums.push(sum);
        }
        let sum = sums.pop()?;
        (accesses.len() == own.len() && sums.iter().all(|other| other.merges_like(&sum))).then(
            || Self {
                buffer: buffer.id(),
                sum,
                accesses,
            },
        )
    }

    /// Adds the copies in `parts` to one element of the array.
    fn merge(&self, emit: &mut Emitter<'_>, parts: ValueId, at: &[Expr]) -> Result<()> {
        let identity = self.sum.identity(emit, self.buffer)?;
        let total = emit.repeat(
            emit.size(parts, 0)?,
            &[identity],
            &mut |emit, chunk, total| {
                let part = edit::load(emit, parts, &[&[chunk.into()], at].concat())?;
                emit.build_all([self.sum.merge(total[0], part)])
            },
        )?[0];
        // Another thread may be using an element that the loop never touched.
        let bits = |value: ValueId| -> Result<Expr> {
            Ok(match emit.ty(value)?.kind(emit.ctx)? {
                mlir_core::TypeKind::Float(kind) => Expr::from(value)
                    .convert("arith.bitcast", Type::integer(emit.ctx, kind.width())?),
                _ => value.into(),
            })
        };
        emit.when(bits(total)?.ne(bits(identity)?), &[], |emit| {
            let old = edit::load(emit, self.buffer, at)?;
            edit::store(emit, self.sum.merge(old, total), self.buffer, at).map(|_| Vec::new())
        })
        .map(drop)
    }
}

/// The arrays that tie the iterations of a loop together, and the sums that it carries.
fn sums(around: Counted<'_>) -> Option<(Vec<Accumulated>, Vec<Reduction>)> {
    let (found, mut arrays) = (Dependences::of(around).ok()?, Vec::<Accumulated>::new());
    for [touch, _] in &found.carried {
        if arrays.iter().all(|array| array.buffer != touch.buffer.id()) {
            arrays.push(Accumulated::of(touch.buffer, &found.touches)?);
        }
    }
    let carried = (0..around.op.result_count()).map(|slot| Reduction::carried(around.op, slot));
    Some((arrays, carried.collect::<Option<_>>()?))
}

/// Cuts a histogram's loop in two for each block, of which the first finds the bins of `update`.
fn compute_index_ahead(emit: &mut Emitter<'_>, id: OpId, update: OpId) -> Result<()> {
    let (op, update) = (emit.ctx.op(id)?, emit.ctx.op(update)?);
    let index = update
        .operands()
        .next_back()
        .filter(|&index| is_inside(index, op));
    let Some(last) = index
        .and_then(|index| index.defining_op())
        .filter(|last| last.parent() == Some(op))
    else {
        return Ok(());
    };
    let needed = distribute::needed(op, [last].into_iter());
    let operations = needed
        .iter()
        .filter(|op| op.name().starts_with("arith.") || op.name().starts_with("math."));
    if has_loops(op)
        || op.result_count() > 0
        || last.result_count() > 1
        || operations.count() < FEWEST_OPERATIONS
    {
        return Ok(());
    }
    let (last, index, whole) = (last.id(), last.result(0)?.id(), Loop::at(emit.ctx, id)?);
    let chunks = Loop::of(
        Counted::around(op)
            .next()
            .expect("it is in the loop over the chunks"),
    );
    let before = &mut emit.at(InsertionPoint::Before(chunks.id));
    let bins = edit::allocate(before, index, &[chunks.end.clone(), BLOCK.into()])?;
    let (bounds, emit) = (
        [whole.start.clone(), whole.end.clone(), BLOCK.into()],
        &mut emit.at(InsertionPoint::Before(id)),
    );
    emit.count(bounds, &[], &mut |emit, first, _| {
        emit.ctx.move_op(id, emit.place())?;
        whole.restrict(emit, [first.into(), Expr::from(first) + BLOCK])?;
        let (at, mut store) = (
            [chunks.counter.into(), Expr::from(whole.counter) - first],
            id,
        );
        emit.after(last)?.interpose(index, |emit| {
            store = edit::store(emit, index.into(), bins, &at)?;
            edit::load(emit, bins, &at)
        })?;
        distribute::around(emit.ctx, id, store).map(|_| Vec::new())
    })
    .map(drop)
}

pub(super) fn in_chunks(module: &mut Module<'_>, id: OpId, options: &Options) -> Result<Rewritten> {
    let around = counted(module.ctx, id)?;
    let Some((arrays, carried)) = sums(around).filter(|_| around.steps_by_one()) else {
        return Ok(None);
    };
    let mut all = arrays.iter().map(|array| &array.sum).chain(&carried);
    if options.standalone || options.strict && all.any(Reduction::rounds) {
        return Ok(None);
    }
    let (whole, work) = (
        Loop::of(around),
        Loop::of(around).trips() * work_inside(around.op, around),
    );
    let (emit, mut elements) = (&mut module.before(id)?, Expr::from(1));
    for array in &arrays {
        elements = elements + Expr::product(emit.sizes(array.buffer)?);
    }
    let updates = work.div_unsigned(elements.max(1));
    let chunks = (updates.div_unsigned(FEW_UPDATES).min(FEW_CHUNKS))
        .max(updates.div_unsigned(MANY_UPDATES))
        .min(work.div_unsigned(CHUNK_WORK))
        .min(whole.trips().min(MOST_CHUNKS));
    if chunks.known().is_some_and(|chunks| chunks < 2) {
        return Ok(None);
    }
    let chunks = Expr::from(emit.build(chunks)?);
    let operands = Subject::of(emit.ctx.op(id)?).operands;
    let branch = edit::unless(emit, chunks.lt(2), id, |emit| {
        let mut copies = Vec::new();
        for array in &arrays {
            let mut sizes = [vec![chunks.clone()], emit.sizes(array.buffer)?].concat();
            if let [_, row] = &mut sizes[..] {
                *row = &*row + PADDING;
            }
            let (parts, identity) = (
                edit::allocate(emit, array.buffer, &sizes)?,
                array.sum.identity(emit, array.buffer)?,
            );
            copies.push(emit.fill(identity, parts)?);
        }
        let length = Expr::from(emit.build(divide_up(&whole.trips(), &chunks))?);
        let results = emit.repeat(
            chunks.clone(),
            &operands[3..],
            &mut |emit, chunk, totals| {
                let outer = edit::owner(emit.ctx, chunk)?;
                edit::mark(emit.ctx, outer, INDEPENDENT)?;
                let ops = edit::copy(emit.ctx, id, emit.place())?;
                let start = &whole.start + &length * chunk;
                Loop::at(emit.ctx, ops[&id])?
                    .set_range(emit, [start.clone(), whole.end.min(start + &length)])?;
                for (array, &parts) in arrays.iter().zip(&copies) {
                    for access in &array.accesses {
                        let at =
                            [vec![chunk.into()], edit::indices(emit.ctx.op(ops[access])?)].concat();
                        edit::redirect(emit, ops[access], parts, &at)?;
                    }
                }
                if let [Accumulated { accesses, .. }] = &arrays[..] {
                    compute_index_ahead(emit, ops[&id], ops[&accesses[0]])?;
                }
                let mut next = Vec::new();
                for (slot, (sum, &total)) in carried.iter().zip(totals).enumerate() {
                    let identity =
                        sum.identity(&mut emit.at(InsertionPoint::Before(outer)), total)?;
                    emit.ctx.set_operand(ops[&id], 3 + slot, identity)?;
                    next.push(sum.merge(total, emit.ctx.result(ops[&id], slot)?));
                }
                emit.build_all(next)
            },
        )?;
        for (array, parts) in arrays.iter().zip(copies) {
            let sizes = emit.sizes(array.buffer)?;
            edit::each_element(emit, (&sizes, &[]), &|emit, at| {
                array.merge(emit, parts, at)
            })?;
        }
        Ok(results)
    })?;
    let words = "in chunks that each accumulate into a copy of their own, if it is long enough";
    Ok(Some((words, vec![branch])))
}
