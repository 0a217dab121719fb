//! Reads `linalg.generic` and `memref.copy`.

use mlir_core::{AffineExpr, AffineExprKind, AffineOperator, AttributeKind, Context, Op, TypeKind};

use super::body::{Body, first_block};
use super::{Read, Reader, operand, refuse};
use crate::ir::{indexing_maps, is_memref};
use crate::model::{
    Access, Accumulator, Doubt, Graph, Index, Kind, Nest, NodeId, Opcode, Operands, Output, Size,
    Ty,
};

pub(super) fn copy(reader: &mut Reader, ctx: &Context, op: Op<'_>) -> Read<Nest> {
    let (from, to) = (
        reader.buffer(ctx, operand(op, 0)?)?,
        reader.buffer(ctx, operand(op, 1)?)?,
    );
    let source = &reader.operands.buffers[from];
    let rank = source.shape.len();
    let [from, to] = [from, to].map(|buffer| Access {
        buffer,
        indices: (0..rank).map(Index::of).collect(),
    });
    let mut graph = Graph::default();
    let value = graph.push(source.element, Kind::Read(from.clone()));
    let extents = extents(rank, &[from, to.clone()], &reader.operands)?;
    let outputs = vec![Output {
        access: to,
        value,
        accumulator: None,
    }];
    settle(
        Nest {
            extents,
            graph,
            outputs,
            ..Nest::default()
        },
        &reader.operands,
    )
}

pub(super) fn generic(reader: &mut Reader, ctx: &Context, op: Op<'_>) -> Read<Nest> {
    let (mut nest, accesses) = without_extents(reader, ctx, op)?;
    nest.extents = extents(nest.extents.len(), &accesses, &reader.operands)?;
    settle(nest, &reader.operands)
}

/// A linalg op as a nest whose extents are still to be found, and the access of each array operand.
pub(super) fn without_extents(
    reader: &mut Reader,
    ctx: &Context,
    op: Op<'_>,
) -> Read<(Nest, Vec<Access>)> {
    let Some(maps) = indexing_maps(op) else {
        return refuse("it has no indexing maps");
    };
    let maps = maps.to_array(ctx)?;
    let rank = match maps.first() {
        Some(map) => map.to_affine_map(ctx)?.dim_count(ctx)?,
        None => 0,
    };
    let inputs = super::effects::linalg_input_count(op);
    let block = first_block(op, 0)?;
    let mut body = Body::new(reader, ctx, op)?;
    let (mut accesses, mut outputs, mut loads) = (Vec::new(), Vec::new(), Vec::new());
    for (number, ((value, argument), map)) in
        op.operands().zip(block.arguments()).zip(maps).enumerate()
    {
        if number < inputs
            && !matches!(
                value.ty().kind(ctx)?,
                TypeKind::MemRef { .. } | TypeKind::Tensor { .. }
            )
        {
            let scalar = body.node(value)?;
            body.alias(argument, scalar);
            continue;
        }
        let AttributeKind::AffineMap(map) = map.kind(ctx)? else {
            return refuse("an indexing map is not affine");
        };
        let (results, buffer) = (map.results(ctx)?, body.reader.buffer(ctx, value)?);
        let indices = Vec::from_iter(results.iter().map(|&result| index(ctx, result)));
        if number < inputs && is_memref(value) && indices.iter().any(Result::is_err) {
            let at = results.iter().map(|&result| computed(&mut body, result));
            let load = Kind::Load(buffer, at.collect::<Read<_>>()?);
            loads.push(body.define(argument, load)?);
            let indices = indices.into_iter().map(Result::unwrap_or_default).collect();
            accesses.push(Access { buffer, indices });
            continue;
        }
        let indices = indices.into_iter().collect::<Read<_>>()?;
        let access = Access { buffer, indices };
        let read = body.define(argument, Kind::Read(access.clone()))?;
        if number >= inputs {
            let reduces = (0..rank).any(|level| !access.uses(level));
            let accumulator = reduces
                .then(|| body.define(argument, Kind::Bound))
                .transpose()?;
            let accumulator = accumulator.map(|current| Accumulator {
                current,
                initial: read,
            });
            outputs.push(Output {
                access: access.clone(),
                value: read,
                accumulator,
            });
        }
        accesses.push(access);
    }
    let read = body.operations(block)?;
    outputs
        .iter_mut()
        .zip(read.yields)
        .for_each(|(output, value)| output.value = value);
    let nest = Nest {
        extents: vec![Size::Known(0); rank],
        graph: body.graph,
        body: [loads, read.nodes].concat(),
        outputs,
        ..Nest::default()
    };
    Ok((nest, accesses))
}

fn index(ctx: &Context, expression: AffineExpr) -> Read<Index> {
    let mut sum = Index {
        partial: true,
        ..Index::default()
    };
    let mut pending = vec![(expression, 1_i64)];
    while let Some((part, factor)) = pending.pop() {
        match part.kind(ctx)? {
            AffineExprKind::Dim(level) if part == expression => return Ok(Index::of(level)),
            AffineExprKind::Dim(level) => sum.add_term(level, factor),
            AffineExprKind::Constant(value) => {
                sum.constant = sum.constant.wrapping_add(value.wrapping_mul(factor))
            }
            AffineExprKind::Binary(AffineOperator::Add, left, right) => {
                pending.extend([(left, factor), (right, factor)])
            }
            AffineExprKind::Binary(AffineOperator::Mul, left, right)
                if let AffineExprKind::Constant(value) = right.kind(ctx)? =>
            {
                pending.push((left, factor.wrapping_mul(value)));
            }
            _ => return refuse("the indexing map of an output is not a weighted sum of loops"),
        }
    }
    Ok(sum)
}

/// An index with `floordiv`, `ceildiv` or `mod`, as arithmetic in the body.
fn computed(body: &mut Body<'_>, index: AffineExpr) -> Read<NodeId> {
    let (operator, left, right) = match index.kind(body.ctx)? {
        AffineExprKind::Dim(level) => return Ok(body.graph.push(Ty::I64, Kind::Position(level))),
        AffineExprKind::Constant(value) => return Ok(body.graph.push(Ty::I64, Kind::Int(value))),
        AffineExprKind::Binary(operator, left, right) => {
            (operator, computed(body, left)?, computed(body, right)?)
        }
        _ => return refuse("an indexing map has a symbol"),
    };
    let opcode = match operator {
        AffineOperator::Add => Opcode::AddI,
        AffineOperator::Mul => Opcode::MulI,
        _ if !matches!(body.graph[right].kind, Kind::Int(1..)) => {
            return refuse("an indexing map may divide by zero");
        }
        AffineOperator::FloorDiv => Opcode::FloorDivSI,
        AffineOperator::Mod if matches!(body.graph[left].kind, Kind::Position(_)) => Opcode::RemUI,
        AffineOperator::Mod => {
            let quotient = body.apply(Opcode::FloorDivSI, vec![left, right]);
            let whole = body.apply(Opcode::MulI, vec![quotient, right]);
            return Ok(body.apply(Opcode::SubI, vec![left, whole]));
        }
        _ => Opcode::CeilDivSI,
    };
    Ok(body.apply(opcode, vec![left, right]))
}

/// Takes each loop's extent from a dimension that it runs over: a known one, or else the first.
fn extents(rank: usize, accesses: &[Access], operands: &Operands) -> Read<Vec<Size>> {
    let dims = || {
        accesses.iter().flat_map(|access| {
            access
                .indices
                .iter()
                .zip(&operands.buffers[access.buffer].shape)
        })
    };
    let extent = |level| {
        let sizes = dims()
            .filter(|(index, _)| index.as_loop() == Some(level))
            .map(|(_, size)| size);
        sizes
            .min_by_key(|size| size.known().is_none())
            .cloned()
            .map_or_else(|| refuse("no operand gives a loop's extent"), Ok)
    };
    (0..rank).map(extent).collect()
}

/// Checks that the iterations of `nest` may be reordered, and drops its loops of one iteration.
pub(super) fn settle(mut nest: Nest, operands: &Operands) -> Read<Nest> {
    for level in nest.loops().rev() {
        if nest.extents[level].known() == Some(1) {
            nest.remove_loop(level);
        }
    }
    let extents = nest.extents.clone();
    nest.edit_accesses(|access| {
        for (index, size) in access
            .indices
            .iter_mut()
            .zip(&operands.buffers[access.buffer].shape)
        {
            let covered = match index.terms[..] {
                [] => Some(1),
                [(level, 1)] => extents[level].known(),
                _ => None,
            };
            let counts_up_to_size = || {
                let bounds = [Size::Known(0), size.clone(), Size::Known(1)];
                matches!(index.terms[..], [(level, 1)] if extents[level] == Size::Trips(bounds.into()))
            };
            let covers = (covered.is_some() && covered == size.known()) || counts_up_to_size();
            index.partial &= !(index.constant == 0 && covers);
        }
    });
    nest.drop_needless_accumulators();

    let live = nest.live();
    if live
        .iter()
        .any(|&id| matches!(nest.graph[id].kind, Kind::Store(..)))
    {
        return refuse("its body holds `memref.store`");
    }
    for output in &nest.outputs {
        let written = &output.access;
        if written.indices.iter().any(|index| index.terms.len() > 1) {
            return refuse("several iterations write one element through a window");
        }
        if output.accumulator.is_some()
            && nest
                .loops()
                .any(|level| nest.reduces(level) == written.uses(level))
        {
            return refuse("its outputs reduce over different loops");
        }
    }
    nest.doubts = doubts(&nest, operands)?;
    Ok(nest)
}

/// The overlaps that the types and origins of the buffers leave open.
fn doubts(nest: &Nest, operands: &Operands) -> Read<Vec<Doubt>> {
    let loaded = nest
        .live()
        .into_iter()
        .filter_map(|id| match nest.graph[id].kind {
            Kind::Load(buffer, _) => Some((buffer, None)),
            _ => None,
        });
    let read = nest
        .reads()
        .map(|(_, access)| (access.buffer, Some(access)));
    let inputs: Vec<_> = read.chain(loaded).collect();
    let mut doubts = Vec::new();
    for (
        number,
        Output {
            access,
            accumulator,
            ..
        },
    ) in nest.outputs.iter().enumerate()
    {
        let written = &operands.buffers[access.buffer];
        if !written.separate {
            doubts.push(Doubt::Itself(access.buffer));
        }
        let later_outputs = nest
            .writes()
            .skip(number + 1)
            .map(|other| (other.buffer, None));
        for (other, read) in inputs.iter().copied().chain(later_outputs) {
            let in_step = accumulator.is_none()
                && read.is_some_and(|read| read.indices == access.indices)
                && operands.buffers[other].element.bytes() == written.element.bytes();
            if other == access.buffer && !in_step {
                return refuse("an output is also another operand, at other indices");
            }
            if other != access.buffer && operands.may_overlap(other, access.buffer) {
                doubts.push(Doubt::Pair {
                    buffers: [access.buffer, other],
                    in_step,
                });
            }
        }
    }
    // In order, outputs would be written first to last, whichever of them are sums.
    if !doubts.is_empty() && nest.is_reduction() && nest.accumulators().count() < nest.outputs.len()
    {
        return refuse("its outputs may overlap other operands");
    }
    Ok(doubts)
}
