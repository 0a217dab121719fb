//! Makes parallel loops sequential. The optimizer shares out again those that it proves independent.

use mlir_core::{Op, OpId, OpSpec, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

pub(super) fn applies(op: Op<'_>) -> bool {
    matches!(op.name(), "scf.parallel" | "scf.forall")
}

pub(super) fn to_loops(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let initial = &op.operands[op.operands.len() - op.results.len()..];
    let results = loops(emit, op, &[], initial)?;
    emit.replace(op, results.into_iter().map(Expr::from))
}

/// The loops of `op` that follow those with these `counters`.
fn loops(
    emit: &mut Emitter<'_>,
    op: &Subject,
    counters: &[ValueId],
    carried: &[ValueId],
) -> Result<Vec<ValueId>> {
    let bounds = emit.loop_bounds(op)?;
    if counters.len() == bounds[0].len() {
        return body(emit, op, counters, carried);
    }
    let bounds = bounds.map(|bounds| bounds[counters.len()].clone());
    emit.count(bounds, carried, &mut |emit, counter, carried| {
        loops(emit, op, &[counters, &[counter]].concat(), carried)
    })
}

/// Moves the body of `op` here, and gives the next values of `carried`.
fn body(
    emit: &mut Emitter<'_>,
    op: &Subject,
    counters: &[ValueId],
    carried: &[ValueId],
) -> Result<Vec<ValueId>> {
    let block = emit.ctx.op(op.id)?.body()?;
    let end = block.last_op().expect("a block ends with a terminator");
    let (inserts, end): (Vec<_>, _) = (end.children().map(Op::id).collect(), end.id());
    let arguments = [counters, carried].concat();
    let (block, count) = (block.id(), block.argument_count());
    (emit.ctx).inline_block(block, emit.place(), &arguments[..count])?;
    let mut next = carried.to_vec();
    if op.name == "scf.forall" {
        for insert in inserts {
            let insert = Subject::of(emit.ctx.op(insert)?);
            let output = carried.iter().position(|&own| own == insert.operands[1]);
            let output = output.expect("a parallel insert goes to one of its loop's outputs");
            next[output] = insert_slice(emit, &insert, next[output])?;
        }
    } else {
        for (region, next) in next.iter_mut().enumerate() {
            *next = combine(emit, (end, region), *next)?;
        }
    }
    emit.ctx.erase(end)?;
    Ok(next)
}

fn insert_slice(emit: &mut Emitter<'_>, parallel: &Subject, tensor: ValueId) -> Result<ValueId> {
    let view = emit.ctx.op(parallel.id)?;
    let names = [
        "static_offsets",
        "static_sizes",
        "static_strides",
        "operandSegmentSizes",
    ];
    let attribute = |name| Some((name, view.attribute(name)?));
    let attributes: Vec<_> = names.into_iter().filter_map(attribute).collect();
    let (mut operands, ty) = (parallel.operands.clone(), [emit.ty(tensor)?]);
    operands[1] = tensor;
    let insert = OpSpec::new("tensor.insert_slice").operands(&operands);
    emit.value(insert.attributes(&attributes).results(&ty))
}

/// Moves here one region of an `scf.reduce`, which combines its term with `current`.
fn combine(emit: &mut Emitter<'_>, at: (OpId, usize), current: ValueId) -> Result<ValueId> {
    let reduce = emit.ctx.op(at.0)?;
    let block = reduce.region(at.1)?.first_block();
    let arguments = emit.ctx.arguments(block.expect("it verified").id())?;
    for (argument, value) in arguments
        .into_iter()
        .zip([current, reduce.operand(at.1)?.id()])
    {
        emit.ctx.replace_all_uses(argument, value)?;
    }
    Ok(emit.inline_region(at)?[0])
}
