//! Checks that the operands of a linalg op cover its loops.

use std::collections::BTreeMap;

use mlir_core::{AffineExpr, AffineExprKind, AffineOperator, Context};

use super::linear::Linear;
use super::sizes::{Axis, require_equal};
use crate::ir::{Emitter, Expr, Subject, indexing_maps};
use crate::{ErrorKind, Result};

pub(super) fn structured(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(maps) = indexing_maps(emit.ctx.op(op.id)?) else {
        return Ok(());
    };
    let maps = maps.to_array(emit.ctx)?;
    // As in MLIR's lowering, a loop's extent is that of the first dimension that it alone indexes.
    let (mut loops, mut windows) = (BTreeMap::new(), Vec::new());
    for (operand, map) in maps.iter().enumerate() {
        for (axis, index) in map
            .to_affine_map(emit.ctx)?
            .results(emit.ctx)?
            .into_iter()
            .enumerate()
        {
            let axis = Axis { operand, axis };
            match index.kind(emit.ctx)? {
                AffineExprKind::Dim(position) => {
                    require_equal(emit, op, *loops.entry(position).or_insert(axis), axis)?
                }
                _ => windows.push((axis, index)),
            }
        }
    }
    let extents = loops
        .values()
        .map(|axis| axis.size(emit, op))
        .collect::<Result<Vec<_>>>()?;
    let last: Vec<_> = extents.iter().map(|extent| extent - 1).collect();
    let inputs = crate::read::linalg_input_count(emit.ctx.op(op.id)?);
    for (axis, index) in windows {
        // An empty reduction may still visit its results.
        let indices = maps[axis.operand]
            .to_affine_map(emit.ctx)?
            .results(emit.ctx)?;
        let matters = |&of: &usize| {
            axis.operand < inputs || indices.iter().any(|&index| uses(emit.ctx, index, of))
        };
        let never_runs = Expr::any(
            (0..extents.len())
                .filter(matters)
                .map(|of| extents[of].eq(0)),
        );
        let require = |emit: &mut Emitter<'_>, [lowest, highest]: [Expr; 2]| {
            let (size, needed, what) =
                (axis.size(emit, op)?, &highest + 1, axis.describe(emit, op)?);
            let parts = [
                &format!("{} needs {what} to be at least ", op.name),
                ", but it is ",
                "",
            ];
            emit.require(
                highest.lt(&size) & lowest.lt(&size) | &never_runs,
                ErrorKind::Shape,
                &parts,
                [&needed, &size],
            )?;
            let parts = [
                &*format!("with these sizes, {} would reach index ", op.name),
                &format!(" of {what}"),
            ];
            emit.require(
                lowest.ge(0) | &never_runs,
                ErrorKind::Shape,
                &parts,
                [&lowest, &size],
            )
        };
        match linear(emit.ctx, index) {
            Some(index) => require(emit, index.extremes(emit.ctx, &last))?,
            None => each_value(emit, index, &extents, &BTreeMap::new(), &|emit, value| {
                require(emit, [value.clone(), value])
            })?,
        }
    }
    Ok(())
}

fn uses(ctx: &Context, index: AffineExpr, of: usize) -> bool {
    match index.kind(ctx) {
        Ok(AffineExprKind::Dim(dim)) => dim == of,
        Ok(AffineExprKind::Binary(_, a, b)) => uses(ctx, a, of) || uses(ctx, b, of),
        _ => false,
    }
}

fn linear(ctx: &Context, index: AffineExpr) -> Option<Linear> {
    match index.kind(ctx).ok()? {
        AffineExprKind::Dim(of) => Some(Linear::counter(of, 0.into(), 1.into())),
        AffineExprKind::Constant(value) => Some(Linear::fixed(value.into())),
        AffineExprKind::Binary(AffineOperator::Add, a, b) => {
            Some(linear(ctx, a)?.plus(linear(ctx, b)?))
        }
        AffineExprKind::Binary(AffineOperator::Mul, a, b) => linear(ctx, a)?.times(linear(ctx, b)?),
        _ => None,
    }
}

/// `index` at these positions of the loops, or else a loop whose position it lacks.
fn evaluate(
    ctx: &Context,
    index: AffineExpr,
    at: &BTreeMap<usize, Expr>,
) -> Result<Result<Expr, usize>> {
    let (operator, a, b) = match index.kind(ctx)? {
        AffineExprKind::Dim(of) => return Ok(at.get(&of).cloned().ok_or(of)),
        AffineExprKind::Constant(value) => return Ok(Ok(value.into())),
        AffineExprKind::Binary(operator, a, b) => {
            (operator, evaluate(ctx, a, at)?, evaluate(ctx, b, at)?)
        }
        _ => return Err(crate::Error::compile("an indexing map has a symbol")),
    };
    Ok(a.and_then(|a| {
        let b = b?;
        let quotient = a.binary("arith.floordivsi", &b);
        Ok(match operator {
            AffineOperator::Add => a + b,
            AffineOperator::Mul => a * b,
            AffineOperator::Mod => a - quotient * b,
            AffineOperator::FloorDiv => quotient,
            _ => a.binary("arith.ceildivsi", b),
        })
    }))
}

/// Visits every value of an index whose extremes have no formula, in loops over just what it uses.
fn each_value(
    emit: &mut Emitter<'_>,
    index: AffineExpr,
    extents: &[Expr],
    at: &BTreeMap<usize, Expr>,
    visit: &dyn Fn(&mut Emitter<'_>, Expr) -> Result<()>,
) -> Result<()> {
    let of = match evaluate(emit.ctx, index, at)? {
        Ok(value) => return visit(emit, value),
        Err(of) => of,
    };
    emit.repeat(extents[of].clone(), &[], &mut |emit, position, _| {
        let mut at = at.clone();
        at.insert(of, position.into());
        each_value(emit, index, extents, &at, visit).map(|()| Vec::new())
    })
    .map(drop)
}
