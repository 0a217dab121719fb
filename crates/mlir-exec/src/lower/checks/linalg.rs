//! Checks that the operands of a linalg op cover its loops.

use mlir_core::{AffineExpr, AffineExprKind, AffineOperator, Attribute, Op, ValueId, sys};

use super::Guarded;
use super::sizes::{Axis, require_equal};
use crate::lower::emit::{Compare, Emitter};
use crate::{ErrorKind, Result};

/// The index expressions of each operand of a structured linalg op.
fn indexing_maps(op: Op<'_>) -> Result<Vec<Vec<AffineExpr>>> {
    let ctx = op.context();
    // SAFETY: the op is live and verified. The result is null unless it is a structured op.
    let maps = unsafe { sys::mlirLinalgGetIndexingMapsAttribute(op.as_raw()) };
    if maps.ptr.is_null() {
        return Ok(Vec::new());
    }
    // SAFETY: the attribute was just made in this context.
    let maps = unsafe { Attribute::from_raw(ctx, maps) }?.to_array(ctx)?;
    maps.into_iter()
        .map(|map| Ok(map.to_affine_map(ctx)?.results(ctx)?))
        .collect()
}

pub(super) fn structured(emit: &mut Emitter<'_>, op: &Guarded) -> Result<()> {
    // As in MLIR's lowering, a loop's extent is that of the first dimension that it alone indexes.
    let (mut loops, mut windows) = (std::collections::BTreeMap::new(), Vec::new());
    for (operand, map) in indexing_maps(emit.ctx.op(op.id)?)?.into_iter().enumerate() {
        for (axis, index) in map.into_iter().enumerate() {
            let axis = Axis { operand, axis };
            match index.kind(emit.ctx)? {
                _ if emit.shape(op.operands[operand])?.is_none() => {}
                AffineExprKind::Dim(position) => {
                    require_equal(emit, op, *loops.entry(position).or_insert(axis), axis)?
                }
                _ => windows.push((axis, index)),
            }
        }
    }
    if windows.is_empty() {
        return Ok(());
    }
    let extents = loops
        .values()
        .map(|axis| axis.size(emit, op))
        .collect::<Result<Vec<_>>>()?;
    let (zero, one, never_runs) = (emit.index(0)?, emit.index(1)?, emit.any_zero(&extents)?);
    let last = extents
        .iter()
        .map(|&extent| emit.apply("arith.subi", &[extent, one]))
        .collect::<Result<Vec<_>>>()?;
    for (axis, index) in windows {
        let Some((lowest, highest)) = range(emit, index, &last)? else {
            continue;
        };
        let (size, needed, what) = (
            axis.size(emit, op)?,
            emit.apply("arith.addi", &[highest, one])?,
            axis.describe(emit, op)?,
        );
        let ok = emit.compare(needed, Compare::AtMost, size)?;
        let ok = emit.or(ok, never_runs)?;
        emit.require(
            ok,
            ErrorKind::Shape,
            &[
                &format!("{} needs {what} to be at least ", op.name),
                ", but it is ",
                "",
            ],
            [needed, size],
        )?;
        let ok = emit.compare(zero, Compare::AtMost, lowest)?;
        let ok = emit.or(ok, never_runs)?;
        emit.require(
            ok,
            ErrorKind::Shape,
            &[
                &format!("with these sizes, {} would reach index ", op.name),
                &format!(" of {what}"),
            ],
            [lowest, size],
        )?;
    }
    Ok(())
}

/// The least and the greatest value of `index`, where each loop runs from 0 to its entry in `last`.
/// It is `None` where that cannot be told exactly.
fn range(
    emit: &mut Emitter<'_>,
    index: AffineExpr,
    last: &[ValueId],
) -> Result<Option<(ValueId, ValueId)>> {
    fn loops_in(emit: &Emitter<'_>, index: AffineExpr) -> Result<Vec<usize>> {
        Ok(match index.kind(emit.ctx)? {
            AffineExprKind::Dim(position) => vec![position],
            AffineExprKind::Binary(_, left, right) => {
                [loops_in(emit, left)?, loops_in(emit, right)?].concat()
            }
            _ => Vec::new(),
        })
    }
    let (operator, left, right) = match index.kind(emit.ctx)? {
        AffineExprKind::Dim(position) if position < last.len() => {
            return Ok(Some((emit.index(0)?, last[position])));
        }
        AffineExprKind::Constant(value) => {
            return emit.index(value).map(|value| Some((value, value)));
        }
        AffineExprKind::Binary(operator, left, right) => (operator, left, right),
        _ => return Ok(None),
    };
    let (Some(lefts), Some(rights)) = (range(emit, left, last)?, range(emit, right, last)?) else {
        return Ok(None);
    };
    let in_left = loops_in(emit, left)?;
    let (name, reverses) = match (operator, right.kind(emit.ctx)?) {
        (AffineOperator::Add, _)
            if !loops_in(emit, right)?
                .iter()
                .any(|position| in_left.contains(position)) =>
        {
            ("arith.addi", false)
        }
        (AffineOperator::Mul, AffineExprKind::Constant(factor)) => ("arith.muli", factor < 0),
        (AffineOperator::FloorDiv, AffineExprKind::Constant(1..)) => ("arith.floordivsi", false),
        (AffineOperator::CeilDiv, AffineExprKind::Constant(1..)) => ("arith.ceildivsi", false),
        (AffineOperator::Mod, AffineExprKind::Constant(modulus @ 1..))
            if matches!(left.kind(emit.ctx)?, AffineExprKind::Dim(_)) =>
        {
            let most = emit.index(modulus - 1)?;
            return Ok(Some((
                lefts.0,
                emit.apply("arith.minsi", &[lefts.1, most])?,
            )));
        }
        _ => return Ok(None),
    };
    let (low, high) = (
        emit.apply(name, &[lefts.0, rights.0])?,
        emit.apply(name, &[lefts.1, rights.1])?,
    );
    Ok(Some(if reverses { (high, low) } else { (low, high) }))
}
