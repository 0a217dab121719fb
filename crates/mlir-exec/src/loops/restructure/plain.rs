//! The innermost loops that are left to LLVM.

use mlir_core::{Attribute, Op, OpId};

use super::edit::{self, Loop};
use crate::ir::{Module, is_check, is_loop};
use crate::read::{Counted, LEFT_PLAIN, Reduction, Touch, has_loops, touches};
use crate::{Options, Result};

/// With fewer iterations, a scalar loop is done before a kernel has started.
const FEWEST_FOR_LANES: i64 = 24;
/// Where LLVM vectorizes a loop itself, a kernel gains only if threads may.
const FEWEST_FOR_THREADS: i64 = 4096;

/// Inside another loop, the cost of starting a kernel counts. So only long runs of `id` become one.
pub(super) fn leave_short_runs(module: &mut Module<'_>, id: OpId, options: &Options) -> Result<()> {
    let op = module.ctx.op(id)?;
    let has = |chosen: fn(Op<'_>) -> bool| op.descendants().any(chosen);
    if has_loops(op) || has(|op| op.name().starts_with("math.")) || !op.ancestors().any(is_loop) {
        return Ok(());
    }
    let sums: Vec<_> = (0..op.result_count())
        .map(|slot| Reduction::carried(op, slot))
        .collect();
    let rounds = |sum: &Option<Reduction>| sum.as_ref().is_none_or(Reduction::rounds);
    let is_sum = |sum: &Option<Reduction>| {
        sum.as_ref()
            .is_some_and(|sum| sum.is_merged_by("arith.addf"))
    };
    // With a store, LLVM would let the arrays' addresses choose the order of a sum.
    let reorders =
        !options.strict && sums.iter().all(is_sum) && !has(|op| op.name() == "memref.store");
    let fewest = match has(is_check) || sums.iter().any(rounds) && !reorders {
        true => FEWEST_FOR_LANES,
        false => FEWEST_FOR_THREADS,
    };
    let (trips, emit) = (Loop::at(module.ctx, id)?.trips(), &mut module.before(id)?);
    match trips.known() {
        Some(trips) if trips >= fewest => return Ok(()),
        Some(_) => edit::mark(emit.ctx, id, LEFT_PLAIN)?,
        None => drop(edit::unless(emit, trips.lt(fewest), id, |emit| {
            let kernel = emit.ctx.clone_op(id, emit.place())?;
            Ok(emit.ctx.results(kernel)?)
        })?),
    }
    let of_sum = emit.attribute("#arith.fastmath<reassoc,contract>")?;
    let of_product = emit.attribute("#arith.fastmath<contract>")?;
    for (step, side) in sums
        .into_iter()
        .flatten()
        .filter(|_| reorders)
        .flat_map(|sum| sum.steps)
    {
        let term = emit.ctx.op(step)?.operand(side)?;
        let product = term
            .defining_op()
            .filter(|op| op.name() == "arith.mulf" && term.uses().count() == 1);
        if let Some(product) = product.map(Op::id) {
            emit.ctx.set_attribute(product, "fastmath", of_product)?;
        }
        emit.ctx.set_attribute(step, "fastmath", of_sum)?;
    }
    Ok(())
}

/// An innermost loop along an array ends soon, and so need not look for an interrupt.
pub(super) fn spare_polls(module: &mut Module<'_>) -> Result<()> {
    let ends_soon = |op: Op<'_>| {
        let Some(around) =
            Counted::of(op).filter(|_| !has_loops(op) && op.attribute("loop_annotation").is_none())
        else {
            return false;
        };
        let mut own = op.children().filter_map(Touch::of_element);
        own.any(|touch| touch.uses(around.counter)) && touches(op).is_ok()
    };
    for id in module.find(ends_soon)? {
        // The mark that `engine` looks for.
        let mark = "#llvm.loop_annotation<licm = <versioningDisable = true>>";
        (module.ctx).set_attribute(id, "loop_annotation", Attribute::parse(module.ctx, mark)?)?;
    }
    Ok(())
}
