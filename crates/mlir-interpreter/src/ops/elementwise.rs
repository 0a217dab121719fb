//! Constants, and scalar ops applied to scalars or to each element of arrays.

use mlir_core::{Op, TypeKind};

use super::attribute;
use crate::accumulation::is_accumulation;
use crate::fault::{Result, same_sizes};
use crate::machine::Machine;
use crate::numbers::{Operation, POISON};
use crate::value::{Array, sizes};
use crate::{Number, Reductions, Value};

pub(crate) fn run<'c>(
    m: &mut Machine<'c>,
    op: Op<'c>,
    name: &str,
    x: &[Value],
) -> Result<Vec<Value>> {
    let result = op.result(0)?;
    match name {
        "constant" | "bool.constant" => {
            return Ok(vec![Value::from_attribute(m.ctx, attribute(op, "value")?)?]);
        }
        // A memref must stay the same buffer, and a tensor that is not chosen may have other sizes.
        "select"
            if matches!(result.ty().kind(m.ctx)?, TypeKind::MemRef { .. })
                || matches!(x, [Value::Scalar(Number::Integer(_)), Value::Array(_), _]) =>
        {
            return Ok(vec![x[if x[0].integer()? != 0 { 1 } else { 2 }].clone()]);
        }
        "sizeof" => return Ok(vec![Value::index(64)]),
        "poison" => {
            return Ok(vec![match m.shape(result)? {
                Some(shape) => Array::filled(&sizes(&shape)?, POISON).into(),
                None => POISON.into(),
            }]);
        }
        _ => {}
    }
    let operation = Operation {
        name,
        from: m.element(op.operand(0)?)?,
        to: m.element(result)?,
        reordered: m.reductions == Reductions::Reordered
            && *m
                .accumulations
                .entry(op)
                .or_insert_with(|| is_accumulation(op)),
        op: Some(op),
    };
    let (first, second) = match name {
        "addui_extended" => ("addi", name),
        "mulsi_extended" | "mului_extended" => ("muli", name),
        "sincos" => ("sin", "cos"),
        _ => return Ok(vec![apply(operation, x)?]),
    };
    let to = m.element(op.result(1)?)?;
    Ok(vec![
        apply(
            Operation {
                name: first,
                ..operation
            },
            x,
        )?,
        apply(
            Operation {
                name: second,
                to,
                ..operation
            },
            x,
        )?,
    ])
}

pub(super) fn apply(operation: Operation, operands: &[Value]) -> Result<Value> {
    let at = |position| operation.apply(&Vec::from_iter(operands.iter().map(|x| x.at(position))));
    let Some(Value::Array(last)) = operands.last() else {
        return at(0).map(Value::Scalar);
    };
    for operand in operands {
        if let Value::Array(array) = operand {
            same_sizes(&array.shape, &last.shape)?;
        }
    }
    let numbers: Result<Vec<_>> = (0..last.len()).map(at).collect();
    Ok(Array::new(&last.shape, numbers?).into())
}

/// The op of `arith` that each kind of `arith::AtomicRMWKind` stands for, by its number.
pub(super) fn atomic_kind(number: i64) -> &'static str {
    const KINDS: [&str; 16] = [
        "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxsi", "maxui", "minimumf",
        "minnumf", "minsi", "minui", "mulf", "muli", "ori", "xori",
    ];
    KINDS[number as usize]
}
