//! The ops of `linalg`. A structured op runs through its body and its indexing maps.

use std::rc::Rc;

use itertools::{Itertools, izip};
use mlir_core::Op;

use super::affine::Map;
use super::{groups, integer, mixed_list, positions};
use crate::fault::{FaultKind, Result, same_sizes, unsupported};
use crate::machine::Machine;
use crate::numbers::Operation;
use crate::value::{Array, indices, pick, sizes};
use crate::{Number, Value};

pub(crate) fn run<'c>(
    m: &mut Machine<'c>,
    op: Op<'c>,
    name: &str,
    x: &[Value],
) -> Result<Vec<Value>> {
    if name == "index" {
        let index = m.linalg_indices.last().map_or(&[][..], Vec::as_slice);
        return Ok(vec![Value::index(index[integer(op, "dim")? as usize])]);
    }
    // An op on tensors has results, and writes to copies of its outputs.
    let output = |value: &Value| match op.result_count() {
        0 => value.to_array(),
        _ => value.to_array().copy(),
    };
    let outputs = match name {
        "softmax" => vec![softmax(m, op, x[0].array()?, output(&x[1]))?],
        "pack" => vec![pack(op, x, output(&x[1]))?],
        "unpack" => vec![unpack(op, x, output(&x[1]))?],
        _ => {
            let count = op.body()?.terminator().map_or(0, Op::operand_count);
            let (inputs, outputs) = x.split_at(x.len() - count);
            let arrays = inputs
                .iter()
                .map(Value::to_array)
                .chain(outputs.iter().map(output));
            let mut arrays = arrays.collect_vec();
            structured(m, op, &arrays, inputs.len())?;
            arrays.split_off(inputs.len())
        }
    };
    Ok(outputs.into_iter().map(Value::from).collect())
}

fn structured<'c>(m: &mut Machine<'c>, op: Op<'c>, arrays: &[Array], inputs: usize) -> Result<()> {
    let Some(maps) = op.linalg_indexing_maps()? else {
        return unsupported("an op without indexing maps");
    };
    let maps: Vec<_> = maps
        .to_array(m.ctx)?
        .into_iter()
        .map(|map| m.map(map))
        .try_collect()?;
    for point in indices(&loop_sizes(&maps, arrays)?) {
        let places: Vec<_> = maps.iter().map(|map| map.evaluate(&point)).try_collect()?;
        let elements = arrays
            .iter()
            .zip(&places)
            .map(|(array, at)| array.get(at).map(Value::from));
        let elements: Vec<_> = elements.try_collect()?;
        m.linalg_indices.push(point);
        let yielded = m.body(op, &elements)?;
        m.linalg_indices.pop();
        for (array, at, value) in izip!(&arrays[inputs..], &places[inputs..], yielded) {
            array.set(at, value.scalar())?;
        }
    }
    Ok(())
}

/// Each loop has the size of every dimension that it indexes alone.
pub(super) fn loop_sizes(maps: &[Rc<Map>], arrays: &[Array]) -> Result<Vec<usize>> {
    let mut loops = vec![None; maps[0].dims];
    for (map, array) in maps.iter().zip(arrays) {
        for (dim, &size) in map.plain_dims().zip(&*array.shape) {
            if let Some(dim) = dim {
                same_sizes(&[*loops[dim].get_or_insert(size)], &[size])?;
            }
        }
    }
    let loops: Option<_> = loops.into_iter().collect();
    loops.ok_or_else(|| FaultKind::Unsupported.because("a loop has no size"))
}

fn softmax(m: &mut Machine, op: Op, input: &Array, output: Array) -> Result<Array> {
    same_sizes(&input.shape, &output.shape)?;
    let (dim, element) = (
        integer(op, "dimension")? as usize,
        m.element(op.operand(0)?)?,
    );
    let apply = |name, operands: &[Number]| Operation::new(name, element).apply(operands);
    let (mut rows, mut row_shape) = (input.shape.to_vec(), vec![1; input.shape.len()]);
    std::mem::swap(&mut rows[dim], &mut row_shape[dim]);
    for start in indices(&rows) {
        let row = input.window(&start, &row_shape)?;
        let most = row
            .numbers()
            .try_fold(f64::NEG_INFINITY.into(), |a, b| apply("maximumf", &[a, b]))?;
        let powers = row
            .numbers()
            .map(|x| apply("exp", &[apply("subf", &[x, most])?]));
        let powers: Vec<_> = powers.try_collect()?;
        let add = Operation::reducing("addf", element);
        let total = powers
            .iter()
            .try_fold(0.0.into(), |a, &b| add.apply(&[a, b]))?;
        let shares: Vec<_> = powers
            .iter()
            .map(|&power| apply("divf", &[power, total]))
            .try_collect()?;
        output
            .window(&start, &row_shape)?
            .assign(&Array::new(&row_shape, shares))?;
    }
    Ok(output)
}

/// How `pack` and `unpack` cut a plain array into tiles.
struct Tiling {
    dims: Vec<usize>,
    tiles: Vec<usize>,
    outer_order: Vec<usize>,
}

impl Tiling {
    fn read(op: Op, mut tiles: &[Value], plain: &Array, packed: &Array) -> Result<Self> {
        let mut tiling = Self {
            dims: positions(op, "inner_dims_pos")?,
            tiles: sizes(&mixed_list(op, "static_inner_tiles", &mut tiles)?)?,
            outer_order: positions(op, "outer_dims_perm")?,
        };
        if tiling.tiles.contains(&0) {
            return Err(FaultKind::Undefined.because("a tile is empty"));
        }
        if tiling.outer_order.is_empty() {
            tiling.outer_order.extend(0..plain.shape.len());
        }
        let mut outer = plain.shape.to_vec();
        for (&dim, &tile) in tiling.dims.iter().zip(&tiling.tiles) {
            outer[dim] = outer[dim].div_ceil(tile);
        }
        same_sizes(
            &[pick(&outer, &tiling.outer_order), tiling.tiles.clone()].concat(),
            &packed.shape,
        )?;
        Ok(tiling)
    }

    /// The view of `packed` that has the plain shape.
    fn untiled(&self, packed: &Array, shape: &[usize]) -> Result<Array> {
        packed.view(shape, |index| {
            let (mut outer, mut inner) = (index.to_vec(), Vec::new());
            for (&dim, &tile) in self.dims.iter().zip(&self.tiles) {
                outer[dim] /= tile as i64;
                inner.push(index[dim] % tile as i64);
            }
            [pick(&outer, &self.outer_order), inner].concat()
        })
    }
}

fn pack(op: Op, x: &[Value], packed: Array) -> Result<Array> {
    let (plain, x) = (x[0].array()?, groups(op, x)?);
    let tiling = Tiling::read(op, x[3], plain, &packed)?;
    match x[2] {
        [padding] => packed.assign(&Array::filled(&packed.shape, padding.scalar()))?,
        _ => same_sizes(&[plain.len()], &[packed.len()])?,
    }
    tiling.untiled(&packed, &plain.shape)?.assign(plain)?;
    Ok(packed)
}

fn unpack(op: Op, x: &[Value], plain: Array) -> Result<Array> {
    let packed = x[0].array()?;
    plain.assign(&Tiling::read(op, &x[2..], &plain, packed)?.untiled(packed, &plain.shape)?)?;
    Ok(plain)
}
