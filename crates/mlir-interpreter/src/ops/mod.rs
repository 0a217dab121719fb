//! The meaning of each op, and readers for their attributes.

pub(crate) mod affine;
pub(crate) mod control;
pub(crate) mod elementwise;
pub(crate) mod linalg;
pub(crate) mod shaped;
pub(crate) mod vector;
mod vector_memory;

use mlir_core::{Attribute, Op, Type};

use crate::Value;
use crate::fault::{FaultKind, Result};

fn attribute(op: Op, name: &str) -> Result<Attribute> {
    let missing = || FaultKind::Unsupported.because(format!("it has no attribute `{name}`"));
    op.attribute(name).ok_or_else(missing)
}

fn integer(op: Op, name: &str) -> Result<i64> {
    Ok(attribute(op, name)?.to_i64(op.context())?)
}

/// A list of integers in any of its spellings. One that is absent is empty.
fn list(op: Op, name: &str) -> Result<Vec<i64>> {
    let Some(attribute) = op.attribute(name) else {
        return Ok(Vec::new());
    };
    match Value::from_attribute(op.context(), attribute) {
        Ok(dense @ Value::Array(_)) => dense.numbers().into_iter().map(|x| x.integer()).collect(),
        _ => Ok(attribute.to_i64s(op.context())?),
    }
}

fn positions(op: Op, name: &str) -> Result<Vec<usize>> {
    Ok(list(op, name)?.into_iter().map(|x| x as usize).collect())
}

/// Replaces each dynamic entry by the next of `operands`, which it consumes.
fn fill_in(entries: &[i64], operands: &mut &[Value]) -> Result<Vec<i64>> {
    let entry = |&entry| match operands.first() {
        Some(operand) if entry == Type::DYNAMIC => {
            *operands = &operands[1..];
            operand.integer()
        }
        _ => Ok(entry),
    };
    entries.iter().map(entry).collect()
}

/// A list whose dynamic entries are operands.
fn mixed_list(op: Op, name: &str, operands: &mut &[Value]) -> Result<Vec<i64>> {
    fill_in(&list(op, name)?, operands)
}

/// The operands in the groups that the op's definition names.
fn groups<'a>(op: Op, operands: &'a [Value]) -> Result<Vec<&'a [Value]>> {
    Ok(split(operands, &positions(op, "operandSegmentSizes")?))
}

fn split<'a, T>(mut items: &'a [T], lengths: &[usize]) -> Vec<&'a [T]> {
    lengths
        .iter()
        .filter_map(|&length| items.split_off(..length))
        .collect()
}

/// The op that a symbol attribute refers to.
fn symbol<'c>(op: Op<'c>, name: &str) -> Result<Op<'c>> {
    let name = attribute(op, name)?.to_text(op.context())?;
    let mut tables = op.ancestors().filter(|op| op.is_symbol_table());
    let found = tables.find_map(|table| table.lookup_symbol(name[1..].trim_matches('"')));
    found.ok_or_else(|| FaultKind::Unsupported.because(format!("{name} is not defined")))
}
