//! Reads `scf` loops.

use mlir_core::{Context, Op};

use super::body::{Body, first_block};
use super::raise::{raise, straighten};
use super::{Counted, Dependences, Read, Reader, constant_integer, operand, refuse};
use crate::ir::is_loop;
use crate::model::{
    Access, Accumulator, Block, Doubt, Kind, Nest, NodeId, Opcode, Output, Search, Size,
};

/// Marks a loop that is not to become a kernel. Each iteration of such an `scf.parallel` is worth a thread.
pub(crate) const LEFT_PLAIN: &str = "exec.plain";

/// A sequential loop with a known count below this is left to LLVM.
const FEWEST_TRIPS: i64 = 64;

pub(super) fn parallel(reader: &mut Reader, ctx: &Context, op: Op<'_>) -> Read<Nest> {
    if op.attribute(LEFT_PLAIN).is_some() {
        return refuse("its iterations are tasks");
    }
    let rank = first_block(op, 0)?.arguments().count();
    let mut body = Body::new(reader, ctx, op)?;
    let extents = counters(&mut body, op, rank, 0)?;
    let current = body.bound(op.results())?;
    let mut block = body.operations(first_block(op, 0)?)?;
    body.reduce(op, &mut block, &current)?;
    match raised(&body, &extents, &block).filter(|nest| nest.doubts.is_empty()) {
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
    let Some(outer) = Counted::of(op).filter(|_| op.attribute(LEFT_PLAIN).is_none()) else {
        return refuse("it is left to LLVM");
    };
    let found = Dependences::of(outer)?;
    let mut body = Body::new(reader, ctx, op)?;
    body.is_guarded = true;
    let (mut extents, mut nodes) = (counters(&mut body, op, 1, 0)?, Vec::new());
    let mut source = first_block(op, 0)?;
    let current = body.bound(source.arguments().skip(1))?;
    while let Some(inner) = only_loop(source, op).filter(|&inner| body.is_independent(inner)) {
        for other in source.ops().take_while(|&other| other != inner) {
            nodes.push(body.operation(other)?);
        }
        extents.extend(counters(&mut body, inner, 1, extents.len())?);
        source = first_block(inner, 0)?;
    }
    let mut block = body.operations(source)?;
    block.nodes.splice(0..0, nodes);
    if extents[0].known().is_some_and(|trips| trips < FEWEST_TRIPS) && !has_loops(op) {
        return refuse("it is short");
    }
    let (raised, has_results) = (raised(&body, &extents, &block), !current.is_empty());
    let mut doubts = Vec::new();
    for pair in &found.doubts {
        doubts.push(
            match [pair[0], pair[1]].map(|buffer| body.reader.buffer(ctx, buffer)) {
                [Ok(a), Ok(b)] if a == b => Doubt::Itself(a),
                [a, b] => Doubt::Pair {
                    buffers: [a?, b?],
                    in_step: false,
                },
            },
        );
    }
    let as_written = finish(body, op, extents, block, &current)?;
    match (raised, found.describe()) {
        (Some(mut nest), _) => {
            nest.in_order = (!nest.doubts.is_empty()).then(|| as_written.into());
            Ok(nest)
        }
        (_, Some(dependence)) => refuse(dependence),
        _ if has_results && !doubts.is_empty() => refuse("its arrays may overlap"),
        _ => Ok(Nest {
            doubts,
            ..as_written
        }),
    }
}

pub(crate) fn has_loops(op: Op<'_>) -> bool {
    op.descendants().any(is_loop)
}

/// The loop that ends `block`, if all else there only computes, and its bounds are fixed in `root`.
fn only_loop<'c>(block: mlir_core::Block<'c>, root: Op<'_>) -> Option<Op<'c>> {
    let end = block.terminator().filter(|end| end.operand_count() == 0)?;
    let inner = Counted::of(end.previous()?)?;
    let computes = |op: Op<'_>| {
        op.name() == "arith.constant" || Opcode::named(op.name()).is_some_and(|op| !op.may_trap())
    };
    let mut others = block.ops().take_while(|&op| op != inner.op);
    (inner.op.result_count() == 0 && inner.is_fixed_in(root) && others.all(computes))
        .then_some(inner.op)
}

/// Defines each counter from its loop's position, and returns the loops' extents. `outer` loops come first.
fn counters(body: &mut Body<'_>, op: Op<'_>, rank: usize, outer: usize) -> Read<Vec<Size>> {
    let mut extents = Vec::new();
    for (dim, counter) in first_block(op, 0)?.arguments().take(rank).enumerate() {
        let [start, end, step] = [
            operand(op, dim)?,
            operand(op, rank + dim)?,
            operand(op, 2 * rank + dim)?,
        ];
        let known = [start, end, step].map(|bound| constant_integer(body.ctx, bound));
        let mut id = body.define(counter, Kind::Position(outer + dim))?;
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
                let trips = end.max(start).abs_diff(start).div_ceil(step as u64);
                Size::Known(trips.try_into().unwrap_or(i64::MAX))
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
    let initial = body.nodes(op.operands().skip(op.operand_count() - op.result_count()))?;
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
    let is_sequential = op.name() == "scf.for";
    let straight = straighten(&nest).filter(|_| is_sequential && !current.is_empty());
    let nest = straight.unwrap_or(nest);
    if nest.combiners().is_none() && !(is_sequential && Search::recognize(&nest).is_some()) {
        return refuse("what it carries is not a reduction by one operation with an identity");
    }
    Ok(nest)
}
