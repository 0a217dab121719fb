//! The ops of `vector` that do not touch memory.

use itertools::Itertools;
use mlir_core::Op;

use super::linalg::loop_sizes;
use super::shaped::concatenate;
use super::{attribute, elementwise, integer, list, mixed_list, positions, vector_memory};
use crate::fault::{FaultKind, Result, unsupported};
use crate::machine::Machine;
use crate::numbers::integer::{unsigned, wrap};
use crate::numbers::{Element, Operation, POISON, UNSPECIFIED};
use crate::value::{Array, indices, integers, sizes};
use crate::{Number, Value};

pub(crate) fn run<'c>(
    m: &mut Machine<'c>,
    op: Op<'c>,
    name: &str,
    x: &[Value],
) -> Result<Vec<Value>> {
    if name == "mask" {
        return masked(m, op, x);
    }
    if let Some(results) = vector_memory::run(m, op, x, None)? {
        return Ok(results);
    }
    let stated = m.shape(op.result(0)?)?;
    let shape = sizes(stated.as_deref().unwrap_or_default())?;
    let element = m.element(op.result(0)?)?;
    let result = match name {
        "to_elements" => return Ok(x[0].numbers().into_iter().map(Value::from).collect()),
        "deinterleave" => {
            let half =
                |first| Array::new(&shape, x[0].numbers().into_iter().skip(first).step_by(2));
            return Ok(vec![half(0).into(), half(1).into()]);
        }
        "scan" => return scan(op, element, x),
        "interleave" => Array::new(
            &shape,
            x[0].numbers().into_iter().interleave(x[1].numbers()),
        ),
        "from_elements" => Array::new(&shape, x.iter().map(Value::scalar)),
        "step" => Array::from_fn(&shape, |index| Ok(Number::Integer(index[0])))?,
        "create_mask" | "constant_mask" => {
            let bounds = [integers(x)?, list(op, "mask_dim_sizes")?].concat();
            let is_set = |index: &[i64]| {
                index
                    .iter()
                    .chain(&[0])
                    .zip(&bounds)
                    .all(|(at, bound)| at < bound)
            };
            Array::from_fn(&shape, |index| Ok(is_set(index).into()))?
        }
        "broadcast" => x[0].to_array().view(&shape, |index| {
            let trailing = index[shape.len() - x[0].shape().len()..]
                .iter()
                .zip(x[0].shape());
            trailing
                .map(|(&at, &size)| if size == 1 { 0 } else { at })
                .collect()
        })?,
        "shape_cast" => x[0].array()?.reshaped(&shape)?,
        "transpose" => x[0].array()?.transposed(&positions(op, "permutation")?)?,
        "extract" => part(op, x[0].array()?, &x[1..], &shape)?,
        "insert" => {
            let result = x[1].array()?.copy();
            part(op, &result, &x[2..], x[0].shape())?.assign(&x[0].to_array())?;
            result
        }
        "extract_strided_slice" => {
            let mut offsets = list(op, "offsets")?;
            offsets.resize(shape.len(), 0);
            x[0].array()?.window(&offsets, &shape)?
        }
        "insert_strided_slice" => {
            let result = x[1].array()?.copy();
            super::affine::vector_at(&result, &list(op, "offsets")?, x[0].shape())?
                .assign(x[0].array()?)?;
            result
        }
        "shuffle" => {
            let rows = |x: &Value| {
                x.to_array().reshaped(if x.shape().is_empty() {
                    &[1]
                } else {
                    x.shape()
                })
            };
            let (both, mask) = (
                concatenate(&[rows(&x[0])?.into(), rows(&x[1])?.into()], 0)?,
                list(op, "mask")?,
            );
            Array::from_fn(&shape, |index| match mask[index[0] as usize] {
                -1 => Ok(POISON),
                row => both.get(&[&[row], &index[1..]].concat()),
            })?
        }
        "bitcast" => Array::new(
            &shape,
            bitcast(&x[0].numbers(), m.element(op.operand(0)?)?, element)?,
        ),
        "fma" => elementwise::apply(Operation::new(name, element), x)?.to_array(),
        "reduction" | "multi_reduction" => reduce(op, element, x, None, &shape)?,
        "outerproduct" => Array::from_fn(&shape, |index| {
            let (a, b) = (
                x[0].at(index[0] as usize),
                x[1].at(index[index.len() - 1] as usize),
            );
            let (step, product) = (combiner(op, element)?, multiply(element, a, b)?);
            match x
                .get(2)
                .map(|start| start.array()?.get(index))
                .transpose()?
            {
                Some(start) if step.name == "addf" => {
                    Operation::new("fma", element).apply(&[a, b, start])
                }
                Some(start) => step.apply(&[product, start]),
                None => Ok(product),
            }
        })?,
        "contract" => contract(m, op, element, x)?,
        _ => return unsupported(name),
    };
    Ok(vec![with_rank(result, stated.is_some())])
}

fn with_rank(array: Array, is_vector: bool) -> Value {
    let value = Value::from(array);
    if is_vector {
        value
    } else {
        value.scalar().into()
    }
}

/// `vector.mask`, around a transfer or a reduction.
fn masked<'c>(m: &mut Machine<'c>, op: Op<'c>, x: &[Value]) -> Result<Vec<Value>> {
    let (Some(inner), [Value::Array(mask)]) = (op.body()?.first_op(), x) else {
        return unsupported("a mask with a value to pass through");
    };
    let operands = m.operands(inner);
    if let "vector.reduction" | "vector.multi_reduction" = inner.name() {
        let (stated, element) = (m.shape(op.result(0)?)?, m.element(op.result(0)?)?);
        let shape = sizes(stated.as_deref().unwrap_or_default())?;
        let result = reduce(inner, element, &operands, Some(mask), &shape)?;
        return Ok(vec![with_rank(result, stated.is_some())]);
    }
    vector_memory::run(m, inner, &operands, Some(mask))?
        .map_or_else(|| unsupported(inner.name()), Ok)
}

/// The view that `extract` or `insert` names by its leading indices.
fn part(op: Op, whole: &Array, mut operands: &[Value], shape: &[usize]) -> Result<Array> {
    let leading = mixed_list(op, "static_position", &mut operands)?;
    let view = whole.view(shape, |index| [&leading, index].concat());
    view.map_err(|fault| FaultKind::Undefined.because(fault.message))
}

/// The op of `arith` that the attribute `kind` stands for.
fn combiner(op: Op, element: Element) -> Result<Operation<'static>> {
    const NAMES: [&str; 15] = [
        "addi", "addf", "muli", "mulf", "andi", "ori", "xori", "minsi", "minui", "maxsi", "maxui",
        "minnumf", "maxnumf", "minimumf", "maximumf",
    ];
    let text = op
        .attribute("kind")
        .map(|kind| kind.to_text(op.context()))
        .transpose()?;
    let kind = text
        .as_deref()
        .and_then(|text| text.split(['<', '>']).nth(1))
        .unwrap_or("add");
    let suffix = if matches!(element, Element::Integer(_)) {
        'i'
    } else {
        'f'
    };
    match NAMES
        .iter()
        .find(|&&name| name == kind || name.strip_suffix(suffix) == Some(kind))
    {
        Some(name) => Ok(Operation::reducing(name, element)),
        None => unsupported(kind),
    }
}

fn multiply(element: Element, a: Number, b: Number) -> Result<Number> {
    let name = if matches!(element, Element::Integer(_)) {
        "muli"
    } else {
        "mulf"
    };
    Operation::new(name, element).apply(&[a, b])
}

fn reduce(
    op: Op,
    element: Element,
    x: &[Value],
    mask: Option<&Array>,
    shape: &[usize],
) -> Result<Array> {
    let (step, source) = (combiner(op, element)?, x[0].array()?);
    let reduced = if op.name() == "vector.reduction" {
        vec![0]
    } else {
        positions(op, "reduction_dims")?
    };
    let mut totals = match x.get(1) {
        Some(start) => start.numbers().into_iter().map(Some).collect(),
        // A sum with no start may or may not begin from a positive zero.
        None if step.name == "addf" => vec![Some(
            Operation::new("maxnumf", element).apply(&[0.0.into(), (-0.0).into()])?,
        )],
        None => vec![None],
    };
    for index in indices(&source.shape) {
        if mask.map(|mask| mask.get(&index)?.integer()).transpose()? == Some(0) {
            continue;
        }
        let kept = (0..index.len()).filter(|d| !reduced.contains(d));
        let total = &mut totals[kept.fold(0, |at, d| at * source.shape[d] + index[d] as usize)];
        let term = source.get(&index)?;
        *total = Some(total.map_or(Ok(term), |total| step.apply(&[total, term]))?);
    }
    Ok(Array::new(
        shape,
        totals.into_iter().map(|total| total.unwrap_or(POISON)),
    ))
}

fn scan(op: Op, element: Element, x: &[Value]) -> Result<Vec<Value>> {
    let (step, dim) = (
        combiner(op, element)?,
        integer(op, "reduction_dim")? as usize,
    );
    let is_inclusive = attribute(op, "inclusive")?.to_bool(op.context())?;
    let (source, last) = (x[0].array()?, x[1].array()?.copy());
    let result = Array::from_fn(&source.shape, |index| {
        let (mut row, mut term) = (index.to_vec(), index.to_vec());
        row.remove(dim);
        term[dim] -= i64::from(!is_inclusive);
        let total = match index[dim] {
            0 if is_inclusive => source.get(index)?,
            0 => last.get(&row)?,
            _ => step.apply(&[last.get(&row)?, source.get(&term)?])?,
        };
        last.set(&row, total).map(|()| total)
    })?;
    Ok(vec![result.into(), last.into()])
}

fn contract(m: &mut Machine, op: Op, element: Element, x: &[Value]) -> Result<Array> {
    if m.element(op.operand(0)?)? != element || m.element(op.operand(1)?)? != element {
        return unsupported("a contraction of mixed types");
    }
    let maps = attribute(op, "indexing_maps")?.to_array(m.ctx)?;
    let maps: Vec<_> = maps.into_iter().map(|map| m.map(map)).try_collect()?;
    let arrays = [x[0].to_array(), x[1].to_array(), x[2].to_array().copy()];
    let step = combiner(op, element)?;
    for point in indices(&loop_sizes(&maps, &arrays)?) {
        let read = |operand: usize| arrays[operand].get(&maps[operand].evaluate(&point)?);
        let total = step.apply(&[read(2)?, multiply(element, read(0)?, read(1)?)?])?;
        arrays[2].set(&maps[2].evaluate(&point)?, total)?;
    }
    // The definition sums the products first, and does not say which zero that sum starts from.
    let settle = |number| match number {
        Number::Float(sum) if step.name == "addf" && sum.value().to_bits() == 1 << 63 => {
            UNSPECIFIED
        }
        other => other,
    };
    Ok(Array::new(
        &arrays[2].shape,
        arrays[2].numbers().map(settle),
    ))
}

/// Regroups the bits, lowest first.
fn bitcast(numbers: &[Number], from: Element, to: Element) -> Result<Vec<Number>> {
    let cast = |from, to, number| {
        Operation {
            to,
            ..Operation::new("bitcast", from)
        }
        .apply(&[number])
    };
    let mut bits = Vec::new();
    for &number in numbers {
        let number = cast(from, Element::Integer(from.width()), number)?;
        bits.extend((0..from.width()).map(|bit| match number {
            Number::Integer(value) => Ok(unsigned(value >> bit, 1)),
            undefined => Err(undefined),
        }));
    }
    let number = |bits: &[std::result::Result<i128, Number>]| {
        let value = bits
            .iter()
            .rev()
            .try_fold(0, |value, &bit| Ok(value << 1 | bit?));
        let integer = value.map_or_else(|undefined| undefined, |value| wrap(value, to.width()));
        cast(Element::Integer(to.width()), to, integer)
    };
    bits.chunks(to.width() as usize).map(number).collect()
}
