//! The ops of `vector` that read or write a memref or a tensor.

use mlir_core::Op;

use super::affine::vector_at;
use super::{attribute, groups};
use crate::Value;
use crate::fault::{FaultKind, Result};
use crate::machine::Machine;
use crate::value::{Array, indices, integers, sizes};

/// Where each element of a vector is in memory, unless it is left out.
type Places = Vec<Option<Vec<i64>>>;

/// None if `op` is not such an op. `mask` is that of a `vector.mask` around it.
pub(super) fn run(
    m: &mut Machine,
    op: Op,
    x: &[Value],
    mask: Option<&Array>,
) -> Result<Option<Vec<Value>>> {
    let last = x.len().saturating_sub(1);
    Ok(Some(match &op.name()["vector.".len()..] {
        "load" => {
            let shape = sizes(&m.shape(op.result(0)?)?.unwrap_or_default())?;
            vec![
                vector_at(x[0].array()?, &integers(&x[1..])?, &shape)?
                    .copy()
                    .into(),
            ]
        }
        "store" => {
            vector_at(x[1].array()?, &integers(&x[2..])?, x[0].shape())?.assign(x[0].array()?)?;
            Vec::new()
        }
        "transfer_read" => {
            let (x, shape) = (
                groups(op, x)?,
                sizes(&m.shape(op.result(0)?)?.unwrap_or_default())?,
            );
            let mask = x[3].first().map(Value::array).transpose()?.or(mask);
            let places = transfer(m, op, &x[0][0], &integers(x[1])?, &shape, mask)?;
            read(&x[0][0], places, &shape, &x[2][0])?
        }
        "transfer_write" => {
            let x = groups(op, x)?;
            let mask = x[3].first().map(Value::array).transpose()?.or(mask);
            let places = transfer(m, op, &x[1][0], &integers(x[2])?, x[0][0].shape(), mask)?;
            write(op, &x[1][0], places, &x[0][0])?
        }
        "maskedload" | "expandload" | "gather" => {
            read(&x[0], lanes(op, x)?, x[last].shape(), &x[last])?
        }
        "maskedstore" | "compressstore" | "scatter" => write(op, &x[0], lanes(op, x)?, &x[last])?,
        _ => return Ok(None),
    }))
}

fn read(base: &Value, places: Places, shape: &[usize], padding: &Value) -> Result<Vec<Value>> {
    let numbers = places.iter().enumerate().map(|(lane, place)| match place {
        Some(index) => base.array()?.get(index),
        None => Ok(padding.at(lane)),
    });
    Ok(vec![
        Array::new(shape, numbers.collect::<Result<Vec<_>>>()?).into(),
    ])
}

fn write(op: Op, base: &Value, places: Places, vector: &Value) -> Result<Vec<Value>> {
    let is_tensor = op.result_count() > 0;
    let target = if is_tensor {
        base.array()?.copy()
    } else {
        base.to_array()
    };
    for (lane, place) in places.iter().enumerate() {
        if let Some(index) = place {
            target.set(index, vector.at(lane))?;
        }
    }
    Ok(vec![target.into()])
}

/// For the ops whose operands are a base, its indices, perhaps offsets, a mask and a vector.
fn lanes(op: Op, x: &[Value]) -> Result<Places> {
    let rank = x[0].shape().len();
    let (start, mask) = (integers(&x[1..=rank])?, &x[x.len() - 2]);
    let mut places = Places::new();
    for (lane, index) in indices(mask.shape()).enumerate() {
        if mask.at(lane).integer()? == 0 {
            places.push(None);
            continue;
        }
        let offsets = match op.name() {
            "vector.gather" | "vector.scatter" => vec![x[rank + 1].at(lane).integer()?],
            "vector.expandload" | "vector.compressstore" => {
                vec![places.iter().flatten().count() as i64]
            }
            _ => index,
        };
        let mut place = start.clone();
        for (at, offset) in place.iter_mut().rev().zip(offsets.iter().rev()) {
            *at = at.saturating_add(*offset);
        }
        if op.name() == "vector.scatter" && places.contains(&Some(place.clone())) {
            return Err(FaultKind::Undefined.because("an index repeats"));
        }
        places.push(Some(place));
    }
    Ok(places)
}

fn transfer(
    m: &mut Machine,
    op: Op,
    base: &Value,
    start: &[i64],
    shape: &[usize],
    mask: Option<&Array>,
) -> Result<Places> {
    let dims = Vec::from_iter(m.map(attribute(op, "permutation_map")?)?.plain_dims());
    let in_bounds = attribute(op, "in_bounds")?.to_array(m.ctx)?;
    if dims.iter().flatten().any(|&d| start[d] < 0) {
        return Err(FaultKind::Undefined.because("a transfer starts below zero"));
    }
    let place = |index: Vec<i64>| {
        let (mut place, mut is_inside, mut in_mask) = (start.to_vec(), true, Vec::new());
        for (lane, dim, promised) in itertools::izip!(index, &dims, &in_bounds) {
            if let Some(dim) = *dim {
                place[dim] = place[dim].saturating_add(lane);
                is_inside &= promised.to_bool(m.ctx)? || place[dim] < base.shape()[dim] as i64;
                in_mask.push((dim, lane));
            }
        }
        // The mask's dimensions are in the order of the memory's.
        in_mask.sort_unstable();
        let in_mask = Vec::from_iter(in_mask.into_iter().map(|(_, lane)| lane));
        let is_set = mask.map_or(Ok(-1), |mask| mask.get(&in_mask)?.integer())? != 0;
        Ok((is_inside && is_set).then_some(place))
    };
    indices(shape).map(place).collect()
}
