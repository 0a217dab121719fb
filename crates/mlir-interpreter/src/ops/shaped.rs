//! The ops of `tensor`, `memref` and `bufferization`. A tensor's elements are never written again.

use itertools::{Itertools, izip};
use mlir_core::Op;

use super::elementwise::atomic_kind;
use super::{attribute, fill_in, groups, integer, list, mixed_list, symbol};
use crate::Value;
use crate::fault::{FaultKind, Result, same_sizes, unsupported};
use crate::machine::Machine;
use crate::numbers::{Operation, UNINITIALISED};
use crate::value::{Array, indices, integers, sizes};

pub(crate) fn run<'c>(
    m: &mut Machine<'c>,
    op: Op<'c>,
    name: &str,
    x: &[Value],
) -> Result<Vec<Value>> {
    let result = match name {
        "dim" => {
            let size = usize::try_from(x[1].integer()?)
                .ok()
                .and_then(|d| x[0].shape().get(d));
            let missing = || FaultKind::OutOfBounds.because("there is no such dimension");
            Value::index(*size.ok_or_else(missing)? as i64)
        }
        "rank" => Value::index(x[0].shape().len() as i64),
        "extract" | "load" => x[0].array()?.get(&integers(&x[1..])?)?.into(),
        "atomic_rmw" => {
            let (array, index) = (x[1].array()?, integers(&x[2..])?);
            let old = array.get(&index)?;
            let new = match atomic_kind(integer(op, "kind")?) {
                "assign" => x[0].scalar(),
                kind => {
                    Operation::new(kind, m.element(op.result(0)?)?).apply(&[old, x[0].scalar()])?
                }
            };
            array.set(&index, new)?;
            old.into()
        }
        "alloca_scope" => return m.body(op, &[]),
        _ if op.result_count() == 0 => return write(name, x).map(|()| Vec::new()),
        _ => array(m, op, name, x)?.into(),
    };
    Ok(vec![result])
}

fn write(name: &str, x: &[Value]) -> Result<()> {
    match name {
        "store" => x[1].array()?.set(&integers(&x[2..])?, x[0].scalar()),
        "copy" | "materialize_in_destination" => x[1].array()?.assign(x[0].array()?),
        "dealloc" => x[0]
            .array()?
            .assign(&Array::filled(x[0].shape(), UNINITIALISED)),
        _ => unsupported(name),
    }
}

/// The shape of the result, whose dynamic sizes are `operands`.
fn result_shape(m: &mut Machine, op: Op, mut operands: &[Value]) -> Result<Vec<usize>> {
    sizes(&fill_in(
        &m.shape(op.result(0)?)?.unwrap_or_default(),
        &mut operands,
    )?)
}

fn array<'c>(m: &mut Machine<'c>, op: Op<'c>, name: &str, x: &[Value]) -> Result<Array> {
    let run_body = |m: &mut Machine<'c>, index: &[i64]| {
        Ok(m.body(op, &index.iter().map(|&at| Value::index(at)).collect_vec())?[0].scalar())
    };
    Ok(match name {
        "alloc_tensor" if !groups(op, x)?[1].is_empty() => x[0].array()?.clone(),
        "empty" | "alloc" | "alloca" | "alloc_tensor" => {
            Array::filled(&result_shape(m, op, x)?, UNINITIALISED)
        }
        "splat" => Array::filled(&result_shape(m, op, &x[1..])?, x[0].scalar()),
        "from_elements" => Array::new(&result_shape(m, op, &[])?, x.iter().map(Value::scalar)),
        "generate" => Array::from_fn(&result_shape(m, op, x)?, |index| run_body(m, index))?,
        "get_global" => {
            let global = symbol(op, "name")?;
            let initial = match Value::from_attribute(m.ctx, attribute(global, "initial_value")?) {
                Ok(value) => value.to_array(),
                Err(_) => Array::filled(&result_shape(m, op, &[])?, UNINITIALISED),
            };
            m.globals.entry(global).or_insert(initial).clone()
        }
        "cast" | "assume_alignment" => x[0].array()?.clone(),
        "to_tensor" | "to_buffer" | "clone" => x[0].array()?.copy(),
        "materialize_in_destination" => {
            same_sizes(x[0].shape(), x[1].shape())?;
            x[0].array()?.clone()
        }
        "bitcast" => {
            let (from, to) = (m.element(op.operand(0)?)?, m.element(op.result(0)?)?);
            super::elementwise::apply(
                Operation {
                    to,
                    ..Operation::new(name, from)
                },
                x,
            )?
            .to_array()
        }
        "insert" => {
            let result = x[1].array()?.copy();
            result.set(&integers(&x[2..])?, x[0].scalar())?;
            result
        }
        "extract_slice" | "subview" => slice(m, op, x[0].array()?, &x[1..], op.result(0)?)?,
        "insert_slice" => {
            let result = x[1].array()?.copy();
            insert_slice(m, op, x, &result)?;
            result
        }
        "transpose" => {
            let map = m.map(attribute(op, "permutation")?)?;
            x[0].array()?
                .transposed(&map.plain_dims().flatten().collect_vec())?
        }
        "reshape" => {
            let shape: Vec<_> = x[1]
                .array()?
                .numbers()
                .map(|size| size.integer())
                .try_collect()?;
            x[0].array()?.reshaped(&sizes(&shape)?)?
        }
        "collapse_shape" => x[0].array()?.reshaped(&collapsed(op, x[0].shape())?)?,
        "expand_shape" => {
            let shape = sizes(&mixed_list(op, "static_output_shape", &mut &x[1..])?)?;
            same_sizes(&collapsed(op, &shape)?, x[0].shape())?;
            x[0].array()?.reshaped(&shape)?
        }
        "pad" => {
            let (source, mut amounts) = (x[0].array()?, &x[1..]);
            let low = mixed_list(op, "static_low", &mut amounts)?;
            let high = mixed_list(op, "static_high", &mut amounts)?;
            let shape =
                izip!(sizes(&low)?, &*source.shape, sizes(&high)?).map(|(a, b, c)| a + b + c);
            Array::from_fn(&shape.collect_vec(), |index| {
                let inner = index
                    .iter()
                    .zip(&low)
                    .map(|(at, low)| at - low)
                    .collect_vec();
                source.get(&inner).or_else(|_| run_body(m, index))
            })?
        }
        "concat" => concatenate(x, integer(op, "dim")? as usize)?,
        "gather" => {
            let dims = list(op, "gather_dims")?;
            let parts: Vec<_> = selected(x[0].array()?, x[1].array()?, &dims)?;
            let mut shape = x[1].shape()[..x[1].shape().len() - 1].to_vec();
            let keeps_rank = result_rank(m, op)? == shape.len() + x[0].shape().len();
            for (d, &size) in x[0].shape().iter().enumerate() {
                match dims.contains(&(d as i64)) {
                    true => shape.extend(keeps_rank.then_some(1)),
                    false => shape.push(size),
                }
            }
            Array::new(&shape, parts.iter().flat_map(Array::numbers))
        }
        "scatter" => {
            let result = x[1].array()?.copy();
            let parts = selected(&result, x[2].array()?, &list(op, "scatter_dims")?)?;
            same_sizes(
                &[x[0].array()?.len()],
                &[parts.iter().map(Array::len).sum()],
            )?;
            let mut numbers = x[0].array()?.numbers();
            for part in parts {
                part.assign(&Array::new(&part.shape, numbers.by_ref().take(part.len())))?;
            }
            result
        }
        _ => return unsupported(name),
    })
}

fn result_rank(m: &mut Machine, op: Op) -> Result<usize> {
    Ok(m.shape(op.result(0)?)?.unwrap_or_default().len())
}

/// The views of `array` that each row of `coordinates` picks, by fixing `dims`.
fn selected(array: &Array, coordinates: &Array, dims: &[i64]) -> Result<Vec<Array>> {
    let part = |row: Vec<i64>| {
        let (mut offsets, mut shape) = (vec![0; array.shape.len()], array.shape.to_vec());
        for (column, &d) in dims.iter().enumerate() {
            offsets[d as usize] = coordinates
                .get(&[&row[..], &[column as i64]].concat())?
                .integer()?;
            shape[d as usize] = 1;
        }
        array.window(&offsets, &shape)
    };
    indices(&coordinates.shape[..coordinates.shape.len() - 1])
        .map(part)
        .collect()
}

fn collapsed(op: Op, expanded: &[usize]) -> Result<Vec<usize>> {
    let ctx = op.context();
    let groups = attribute(op, "reassociation")?.to_array(ctx)?.into_iter();
    groups
        .map(|group| {
            Ok(group
                .to_i64s(ctx)?
                .iter()
                .map(|&d| expanded[d as usize])
                .product())
        })
        .collect()
}

pub(super) fn concatenate(parts: &[Value], dim: usize) -> Result<Array> {
    let mut shape = parts[0].shape().to_vec();
    shape[dim] = parts.iter().map(|part| part.shape()[dim]).sum();
    let (result, mut offsets) = (Array::filled(&shape, UNINITIALISED), vec![0; shape.len()]);
    for part in parts {
        shape[dim] = part.shape()[dim];
        result.window(&offsets, &shape)?.assign(part.array()?)?;
        offsets[dim] += shape[dim] as i64;
    }
    Ok(result)
}

pub(super) fn insert_slice(m: &mut Machine, op: Op, x: &[Value], target: &Array) -> Result<()> {
    slice(m, op, target, &x[2..], op.operand(0)?)?.assign(x[0].array()?)
}

/// The slice of `whole` that `op` describes, without the unit dimensions that the type of `part` drops.
fn slice(
    m: &mut Machine,
    op: Op,
    whole: &Array,
    mut operands: &[Value],
    part: mlir_core::Value,
) -> Result<Array> {
    let offsets = mixed_list(op, "static_offsets", &mut operands)?;
    let shape = sizes(&mixed_list(op, "static_sizes", &mut operands)?)?;
    let strides = mixed_list(op, "static_strides", &mut operands)?;
    if shape.contains(&0) {
        // No element is touched, so it is open whether a slice that strays is an error.
        for (&offset, &size, &stride, &limit) in izip!(&offsets, &shape, &strides, &*whole.shape) {
            let last = offset.saturating_add(stride.saturating_mul((size as i64 - 1).max(0)));
            let limit = limit as i64 + i64::from(size == 0);
            if !(0..limit).contains(&offset) || !(0..limit).contains(&last) {
                return Err(FaultKind::Undefined.because("an empty slice is out of bounds"));
            }
        }
    }
    let stated = m.shape(part)?.unwrap_or_default();
    let mut kept = Vec::new();
    for (written, &size) in list(op, "static_sizes")?.iter().zip(&shape) {
        if *written != 1 || stated.get(kept.len()) == Some(written) {
            kept.push(size);
        }
    }
    whole.slice(&offsets, &shape, &strides)?.reshaped(&kept)
}
