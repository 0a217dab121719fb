//! Loops and switches that MLIR lowers wrongly.

use std::ops::Range;

use mlir_core::{
    Attribute, AttributeKind, BlockId, InsertionPoint, OpSpec, Type, TypeKind, ValueId,
};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, is_tensor};

/// As a tree of `scf.if`. A switch's lowering compares only 32 bits, and bufferization overlooks
/// that its results may share memory with what it yields.
pub(super) fn index_switch(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (cases, index) = (emit.numbers(op, "cases")?, Expr::from(op.operands[0]));
    // The default region comes first.
    let mut chosen = emit.build(0)?;
    for (&case, region) in cases.iter().zip(1..) {
        chosen = emit.build(index.eq(case).select(region, chosen))?;
    }
    let results = choose(emit, op, chosen, 0..cases.len() + 1)?;
    emit.replace(op, results.into_iter().map(Expr::from))
}

/// Moves here these `regions` of a switch, to run the one whose number is `chosen`.
fn choose(
    emit: &mut Emitter<'_>,
    op: &Subject,
    chosen: ValueId,
    regions: Range<usize>,
) -> Result<Vec<ValueId>> {
    if regions.len() == 1 {
        return emit.inline_region((op.id, regions.start));
    }
    let middle = regions.start.midpoint(regions.end);
    let condition = [emit.build(Expr::from(chosen).lt(middle as i64))?];
    let types = emit.types(&op.results)?;
    let branch = emit.create(
        OpSpec::new("scf.if")
            .operands(&condition)
            .results(&types)
            .regions(2),
    )?;
    for (side, half) in [regions.start..middle, middle..regions.end]
        .into_iter()
        .enumerate()
    {
        emit.fill_region((branch, side), &[], "scf.yield", |emit, _| {
            choose(emit, op, chosen, half)
        })?;
    }
    Ok(Subject::of(emit.ctx.op(branch)?).results)
}

/// Keeps the counter of an `scf.for` from wrapping around as it steps past the end, which would
/// start the loop again. A narrow counter becomes an `index`, as the optimizer also needs.
pub(super) fn count_in_indices(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, index) = (emit.ctx.op(op.id)?, Type::index(emit.ctx));
    let (body, is_unsigned) = (view.body()?, view.attribute("unsignedCmp").is_some());
    let (body, counter, ty) = (body.id(), body.argument(0)?.id(), body.argument(0)?.ty());
    let [start, end, step] = emit.loop_bounds(op)?.map(|bounds| bounds[0].clone());
    match ty.kind(emit.ctx)? {
        TypeKind::Integer { width, .. } if width < 64 || (width == 64 && !is_unsigned) => {
            let cast = if is_unsigned {
                "arith.index_castui"
            } else {
                "arith.index_cast"
            };
            let bounds =
                emit.build_all([start, end, step].map(|bound| bound.convert(cast, index)))?;
            for (position, bound) in bounds.into_iter().enumerate() {
                emit.ctx.set_operand(op.id, position, bound)?;
            }
            emit.ctx.remove_attribute(op.id, "unsignedCmp")?;
            let users = emit.ctx.value(counter)?.uses();
            let users: Vec<_> = users
                .map(|usage| (Subject::of(usage.user), usage.operand_index))
                .collect();
            emit.ctx.set_type(counter, index)?;
            let narrow = emit
                .at(InsertionPoint::Start(body))
                .convert(cast, counter, ty)?;
            for (user, position) in users {
                if user.name == cast {
                    emit.ctx.replace_op(user.id, &[counter])?;
                } else {
                    emit.ctx.set_operand(user.id, position, narrow)?;
                }
            }
        }
        // A step that is longer than the loop does what one of just that length does.
        TypeKind::Index if step.known().is_none_or(|step| step > i64::from(i32::MAX)) => {
            let step = emit.build(step.min_unsigned((end - start).binary("arith.maxui", 1)))?;
            emit.ctx.set_operand(op.id, 2, step)?;
        }
        _ => {}
    }
    Ok(())
}

/// As a chain of `cf.cond_br`, since nothing bufferizes a `cf.switch`.
pub(super) fn switch_on_tensors(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let view = emit.ctx.op(op.id)?;
    let (Some(block), true) = (view.block(), view.operands().any(is_tensor)) else {
        return Ok(());
    };
    let (mut rest, mut targets) = (&op.operands[1..], Vec::new());
    for successor in view.successors() {
        let own;
        (own, rest) = rest.split_at(successor.argument_count());
        targets.push((successor.id(), own));
    }
    let cases = match view
        .attribute("case_values")
        .map(|cases| cases.kind(emit.ctx))
        .transpose()?
    {
        Some(AttributeKind::DenseElements(cases)) => (0..cases.len())
            .map(|at| cases.get(at))
            .collect::<mlir_core::Result<_>>()?,
        _ => Vec::new(),
    };
    let (region, mut block) = (block.region().id(), block.id());
    emit.ctx.erase(op.id)?;
    // The default target comes first.
    for (case, &(target, operands)) in cases.into_iter().zip(&targets[1..]) {
        let next = emit.ctx.append_block(region, &[])?;
        let emit = &mut emit.at(InsertionPoint::End(block));
        let case = emit.value(OpSpec::new("arith.constant").attributes(&[("value", case)]))?;
        let all = [
            &[emit.build(Expr::from(op.operands[0]).eq(case))?],
            operands,
        ]
        .concat();
        let segments = [(
            "operandSegmentSizes",
            Attribute::i32_array(emit.ctx, &[1, operands.len() as i32, 0]),
        )];
        emit.create(
            OpSpec::new("cf.cond_br")
                .operands(&all)
                .attributes(&segments)
                .successors(&[target, next])
                .results(&[]),
        )?;
        block = next;
    }
    branch(&mut emit.at(InsertionPoint::End(block)), targets[0])
}

fn branch(emit: &mut Emitter<'_>, (target, operands): (BlockId, &[ValueId])) -> Result<()> {
    emit.create(
        OpSpec::new("cf.br")
            .operands(operands)
            .successors(&[target])
            .results(&[]),
    )
    .map(drop)
}

/// Bufferization needs an `scf.execute_region` to have one `scf.yield`.
pub(super) fn single_exit(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let view = emit.ctx.op(op.id)?;
    let exits: Vec<_> = view
        .children()
        .filter(|end| end.name() == "scf.yield")
        .map(Subject::of)
        .collect();
    if exits.len() < 2 {
        return Ok(());
    }
    let last = emit
        .ctx
        .append_block(view.region(0)?.id(), &emit.types(&op.results)?)?;
    for exit in exits {
        branch(
            &mut emit.at(InsertionPoint::Before(exit.id)),
            (last, &exit.operands),
        )?;
        emit.ctx.erase(exit.id)?;
    }
    let results = Subject::arguments(emit.ctx.block(last)?);
    emit.at(InsertionPoint::End(last))
        .perform("scf.yield", &results)
}

/// Nothing bufferizes a `memref.alloca_scope`. Without it, its stack memory only lives longer.
pub(super) fn scope_of_tensors(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    if !emit.ctx.op(op.id)?.results().any(is_tensor) {
        return Ok(());
    }
    let results = emit.inline_region((op.id, 0))?;
    emit.replace(op, results.into_iter().map(Expr::from))
}
