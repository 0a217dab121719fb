//! The ops of `func`, `cf` and `scf`. Parallel loops run in order.

use itertools::izip;
use mlir_core::{Block, Op};

use super::{groups, list, mixed_list, positions, shaped, split, symbol};
use crate::Value;
use crate::fault::{FaultKind, Result, unsupported};
use crate::machine::Machine;
use crate::numbers::integer::{unsigned, wrap};
use crate::value::{indices, integers, sizes};

pub(crate) fn run<'c>(
    m: &mut Machine<'c>,
    op: Op<'c>,
    name: &str,
    x: &[Value],
) -> Result<Vec<Value>> {
    match name {
        "call" => m.call(symbol(op, "callee")?, x),
        "assert" if x[0].integer()? == 0 => Err(FaultKind::Assertion.because("it is false")),
        "assert" => Ok(Vec::new()),
        "execute_region" => m.body(op, &[]),
        "if" => m.region(op.region(usize::from(x[0].integer()? == 0))?, &[]),
        "index_switch" => {
            let chosen = x[0].integer()?;
            let case = list(op, "cases")?.iter().position(|&case| case == chosen);
            m.region(op.region(case.map_or(0, |case| case + 1))?, &[])
        }
        "for" => {
            let width = m.element(op.operand(0)?)?.width();
            let is_unsigned = op.attribute("unsignedCmp").is_some();
            let widen = |x: i64| {
                if is_unsigned {
                    unsigned(x, width)
                } else {
                    x.into()
                }
            };
            let (mut at, end, step) = (
                widen(x[0].integer()?),
                widen(x[1].integer()?),
                widen(x[2].integer()?),
            );
            check_step(step)?;
            let mut carried = x[3..].to_vec();
            while at < end {
                carried.insert(0, wrap(at, width).into());
                carried = m.body(op, &carried)?;
                at += step;
            }
            Ok(carried)
        }
        "while" => {
            let mut carried = x.to_vec();
            loop {
                let mut forwarded = m.body(op, &carried)?;
                if forwarded.remove(0).integer()? == 0 {
                    return Ok(forwarded);
                }
                carried = m.region(op.region(1)?, &forwarded)?;
            }
        }
        "parallel" => {
            let x = groups(op, x)?;
            let mut totals = x[3].to_vec();
            let reducers = op.body()?.terminator().into_iter().flat_map(Op::regions);
            for point in points(&integers(x[0])?, &integers(x[1])?, &integers(x[2])?)? {
                for (total, term, reducer) in
                    izip!(&mut totals, m.body(op, &point)?, reducers.clone())
                {
                    *total = m.region(reducer, &[total.clone(), term])?.remove(0);
                }
            }
            Ok(totals)
        }
        "forall" => forall(m, op, x),
        _ => unsupported(name),
    }
}

fn forall<'c>(m: &mut Machine<'c>, op: Op<'c>, mut x: &[Value]) -> Result<Vec<Value>> {
    let starts = mixed_list(op, "staticLowerBound", &mut x)?;
    let ends = mixed_list(op, "staticUpperBound", &mut x)?;
    let steps = mixed_list(op, "staticStep", &mut x)?;
    let outputs: Vec<_> = x.iter().map(|shared| shared.to_array().copy()).collect();
    let body = op.body()?;
    for point in points(&starts, &ends, &steps)? {
        m.body(op, &[&point, x].concat())?;
        for insert in body.terminator().into_iter().flat_map(Op::children) {
            let (operands, target) = (m.operands(insert), insert.operand(1)?);
            let shared = body
                .arguments()
                .skip(point.len())
                .position(|argument| argument == target);
            let Some(shared) = shared else {
                return unsupported("an insertion into a tensor that is not shared");
            };
            shaped::insert_slice(m, insert, &operands, &outputs[shared])?;
        }
    }
    Ok(outputs.into_iter().map(Value::from).collect())
}

fn check_step(step: i128) -> Result<()> {
    match step {
        1.. => Ok(()),
        _ => Err(FaultKind::Undefined.because("a step is not positive")),
    }
}

/// The values of the induction variables of a nest of loops.
pub(super) fn points(starts: &[i64], ends: &[i64], steps: &[i64]) -> Result<Vec<Vec<Value>>> {
    steps.iter().try_for_each(|&step| check_step(step.into()))?;
    let counts = izip!(starts, ends, steps)
        .map(|(&start, &end, &step)| end.max(start).abs_diff(start).div_ceil(step as u64) as i64);
    let point = |index: Vec<i64>| {
        izip!(index, starts, steps)
            .map(|(at, start, step)| Value::index(start + at * step))
            .collect()
    };
    Ok(indices(&sizes(&Vec::from_iter(counts))?)
        .map(point)
        .collect())
}

/// Where a branch goes, and with which arguments.
pub(crate) fn branch<'c>(op: Op<'c>, x: &[Value]) -> Result<(Block<'c>, Vec<Value>)> {
    let (successor, passed) = match op.name() {
        "cf.br" => (0, x),
        "cf.cond_br" => {
            let successor = usize::from(x[0].integer()? == 0);
            (successor, groups(op, x)?[successor + 1])
        }
        "cf.switch" => {
            let (chosen, x) = (x[0].integer()?, groups(op, x)?);
            match list(op, "case_values")?
                .iter()
                .position(|&case| case == chosen)
            {
                Some(case) => (
                    case + 1,
                    split(x[2], &positions(op, "case_operand_segments")?)[case],
                ),
                None => (0, x[1]),
            }
        }
        name => return unsupported(name),
    };
    Ok((op.successor(successor)?, passed.to_vec()))
}
