//! Reads `scf` loops.

use mlir_core::{Context, Op, Type};

use super::body::{Body, first_block};
use super::raise::raise;
use super::{Read, Reader, constant_integer, operand, refuse};
use crate::model::{Access, Accumulator, Block, Kind, Nest, NodeId, Opcode, Output, Size};

/// A sequential loop with a known count below this is left to LLVM.
const FEWEST_TRIPS: i64 = 64;

pub(super) fn parallel(reader: &mut Reader, ctx: &Context, op: Op<'_>) -> Read<Nest> {
    let rank = first_block(op, 0)?.arguments().count();
    let mut body = Body::new(reader, ctx, op)?;
    let extents = counters(&mut body, op, rank)?;
    let current = body.bound(op.results())?;
    let mut block = body.operations(first_block(op, 0)?)?;
    body.reduce(op, &mut block, &current)?;
    match raised(&body, &extents, &block) {
        Some(nest) => Ok(nest),
        None => finish(body, op, extents, block, &current),
    }
}

fn raised(body: &Body<'_>, extents: &[Size], block: &Block) -> Option<Nest> {
    let nest = block.yields.is_empty().then(|| Nest {
        extents: extents.to_vec(),
        graph: body.graph.clone(),
        body: block.nodes.clone(),
        ..Nest::default()
    })?;
    raise(&nest, &body.reader.operands)
}

/// An `scf.for` whose iterations prove to be independent, or to be a reduction.
pub(super) fn sequential(reader: &mut Reader, ctx: &Context, op: Op<'_>) -> Read<Nest> {
    let is_loop = |op: Op<'_>| matches!(op.name(), "scf.for" | "scf.while" | "scf.parallel");
    // Inside another loop, the cost of starting it counts, and LLVM does well on simple ones.
    let worthwhile = !op.ancestors().any(is_loop)
        || op
            .descendants()
            .any(|op| is_loop(op) || op.name().starts_with("math."));
    if !worthwhile
        || operand(op, 0)?.ty() != Type::index(ctx)
        || op.attribute("unsignedCmp").is_some()
    {
        return refuse("it is left to LLVM");
    }
    let mut body = Body::new(reader, ctx, op)?;
    let extents = counters(&mut body, op, 1)?;
    let source = first_block(op, 0)?;
    let parameters = body.nodes(source.arguments().take(1))?;
    let current = body.bound(source.arguments().skip(1))?;
    let block = Block {
        parameters,
        ..body.operations(source)?
    };
    let short = extents[0].known().is_some_and(|trips| trips < FEWEST_TRIPS)
        && !op.descendants().any(is_loop);
    if let Some(nest) = raised(&body, &extents, &block).filter(|_| !short) {
        return Ok(nest);
    }
    if short || !body.graph.independent(&block, &body.reader.operands) {
        return refuse("it is left to LLVM");
    }
    finish(body, op, extents, block, &current)
}

/// Defines each counter from its loop's position, and returns the loops' extents.
fn counters(body: &mut Body<'_>, op: Op<'_>, rank: usize) -> Read<Vec<Size>> {
    let mut extents = Vec::new();
    for (dim, counter) in first_block(op, 0)?.arguments().take(rank).enumerate() {
        let [start, end, step] = [
            operand(op, dim)?,
            operand(op, rank + dim)?,
            operand(op, 2 * rank + dim)?,
        ];
        let known = [start, end, step].map(|bound| constant_integer(body.ctx, bound));
        let mut id = body.define(counter, Kind::Position(dim))?;
        for (opcode, bound, needed) in [
            (Opcode::MulI, step, known[2] != Some(1)),
            (Opcode::AddI, start, known[0] != Some(0)),
        ] {
            if needed {
                let bound = body.node(bound)?;
                id = body.apply(opcode, vec![id, bound]);
            }
        }
        body.alias(counter, id);
        let mut size = |bound| body.reader.size(body.ctx, bound);
        extents.push(match known {
            [Some(start), Some(end), Some(step @ 1..)] => {
                Size::Known((end.saturating_sub(start).max(0) as u64).div_ceil(step as u64) as i64)
            }
            _ => Size::Trips(Box::new([size(start)?, size(end)?, size(step)?])),
        });
    }
    Ok(extents)
}

/// Makes each result of the loop an accumulator in a slot of its own.
fn finish(
    mut body: Body<'_>,
    op: Op<'_>,
    extents: Vec<Size>,
    block: Block,
    current: &[NodeId],
) -> Read<Nest> {
    let initial = body.nodes(op.operands().skip(3 * extents.len()))?;
    let mut outputs = Vec::new();
    for (index, result) in op.results().enumerate() {
        let access = Access {
            buffer: body.reader.slot(body.ctx, result)?,
            indices: Vec::new(),
        };
        let accumulator = Some(Accumulator {
            current: current[index],
            initial: initial[index],
        });
        outputs.push(Output {
            access,
            value: block.yields[index],
            accumulator,
        });
    }
    let nest = Nest {
        extents,
        graph: body.graph,
        body: block.nodes,
        outputs,
        ..Nest::default()
    };
    if nest.combiners().is_none() {
        return refuse("its reduction is not one operation with an identity");
    }
    Ok(nest)
}
