//! What an SSA value holds at run time.

use std::cell::Cell;
use std::rc::Rc;

use mlir_core::{Attribute, AttributeKind, Context};

use crate::Number;
use crate::fault::{Fault, FaultKind, Result, same_sizes, unsupported};

const MOST_ELEMENTS: usize = 1 << 22;

/// An argument or a result.
#[derive(Clone, Debug)]
pub enum Value {
    /// One number.
    Scalar(Number),
    /// A tensor, a vector or a memref.
    Array(Array),
}

impl Value {
    /// The value of a number's attribute, or of `dense<...>`.
    ///
    /// # Errors
    /// If the attribute is of another kind.
    pub fn from_attribute(ctx: &Context, attribute: Attribute) -> std::result::Result<Self, Fault> {
        let AttributeKind::DenseElements(dense) = attribute.kind(ctx)? else {
            return Number::from_attribute(ctx, attribute).map(Self::Scalar);
        };
        let shape = sizes(&dense.ty().shape(ctx)?.unwrap_or_default())?;
        let numbers = (0..dense.len()).map(|at| Number::from_attribute(ctx, dense.get(at)?));
        Ok(Array::new(&shape, numbers.collect::<Result<Vec<_>>>()?).into())
    }

    /// The sizes, of which a scalar has none.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Scalar(_) => &[],
            Self::Array(array) => &array.shape,
        }
    }

    /// The elements, in row-major order.
    pub fn numbers(&self) -> Vec<Number> {
        match self {
            Self::Scalar(number) => vec![*number],
            Self::Array(array) => array.numbers().collect(),
        }
    }

    pub(crate) fn index(value: i64) -> Self {
        Self::Scalar(Number::Integer(value))
    }

    /// The element at a row-major position. A scalar is the same everywhere.
    pub(crate) fn at(&self, position: usize) -> Number {
        match self {
            Self::Scalar(number) => *number,
            Self::Array(array) => array.cells[position].get(),
        }
    }

    pub(crate) fn scalar(&self) -> Number {
        self.at(0)
    }

    pub(crate) fn integer(&self) -> Result<i64> {
        self.scalar().integer()
    }

    pub(crate) fn array(&self) -> Result<&Array> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Scalar(_) => unsupported("a scalar in place of an array"),
        }
    }

    /// An array as it is, and a scalar as an array of rank zero.
    pub(crate) fn to_array(&self) -> Array {
        match self {
            Self::Array(array) => array.clone(),
            Self::Scalar(number) => Array::new(&[], [*number]),
        }
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Self::Scalar(number)
    }
}

/// Elements with a shape. A clone is a view of the same elements.
// A view lists its elements one by one, so no arithmetic on strides is shared with the compiler.
#[derive(Clone, Debug)]
pub struct Array {
    pub(crate) shape: Rc<[usize]>,
    cells: Rc<[Rc<Cell<Number>>]>,
}

impl Array {
    /// An array of these elements, in row-major order.
    ///
    /// # Panics
    /// If their count does not fit the shape.
    pub fn new(shape: &[usize], numbers: impl IntoIterator<Item = Number>) -> Self {
        let cells: Rc<[_]> = numbers.into_iter().map(|x| Rc::new(Cell::new(x))).collect();
        assert_eq!(cells.len(), shape.iter().product::<usize>());
        Self {
            shape: shape.into(),
            cells,
        }
    }

    pub(crate) fn from_fn(
        shape: &[usize],
        mut element: impl FnMut(&[i64]) -> Result<Number>,
    ) -> Result<Self> {
        let numbers = indices(shape).map(|index| element(&index));
        Ok(Self::new(shape, numbers.collect::<Result<Vec<_>>>()?))
    }

    pub(crate) fn filled(shape: &[usize], number: Number) -> Self {
        Self::new(shape, vec![number; shape.iter().product()])
    }

    pub(crate) fn len(&self) -> usize {
        self.cells.len()
    }

    pub(crate) fn numbers(&self) -> impl Iterator<Item = Number> {
        self.cells.iter().map(|cell| cell.get())
    }

    /// The same values in new elements.
    pub(crate) fn copy(&self) -> Self {
        Self::new(&self.shape, self.numbers())
    }

    fn cell(&self, index: &[i64]) -> Result<&Rc<Cell<Number>>> {
        let mut position = 0;
        for (&at, &size) in index.iter().zip(&*self.shape) {
            if at < 0 || at as usize >= size {
                let message = format!("{index:?} is outside {:?}", self.shape);
                return Err(FaultKind::OutOfBounds.because(message));
            }
            position = position * size + at as usize;
        }
        Ok(&self.cells[position])
    }

    pub(crate) fn get(&self, index: &[i64]) -> Result<Number> {
        Ok(self.cell(index)?.get())
    }

    pub(crate) fn set(&self, index: &[i64], number: Number) -> Result<()> {
        self.cell(index).map(|cell| cell.set(number))
    }

    pub(crate) fn assign(&self, source: &Self) -> Result<()> {
        same_sizes(&source.shape, &self.shape)?;
        let pairs = self.cells.iter().zip(source.numbers());
        pairs.for_each(|(cell, number)| cell.set(number));
        Ok(())
    }

    /// A view whose element at each index is this array's at `source(index)`.
    pub(crate) fn view(
        &self,
        shape: &[usize],
        source: impl Fn(&[i64]) -> Vec<i64>,
    ) -> Result<Self> {
        let cells = indices(shape).map(|index| self.cell(&source(&index)).cloned());
        Ok(Self {
            shape: shape.into(),
            cells: cells.collect::<Result<_>>()?,
        })
    }

    pub(crate) fn slice(&self, offsets: &[i64], shape: &[usize], strides: &[i64]) -> Result<Self> {
        self.view(shape, |index| {
            itertools::izip!(index, offsets, strides)
                .map(|(at, offset, &stride)| at.saturating_mul(stride).saturating_add(*offset))
                .collect()
        })
    }

    /// The slice with unit strides.
    pub(crate) fn window(&self, offsets: &[i64], shape: &[usize]) -> Result<Self> {
        self.slice(offsets, shape, &vec![1; shape.len()])
    }

    /// A view whose dimension `d` is this array's `permutation[d]`.
    pub(crate) fn transposed(&self, permutation: &[usize]) -> Result<Self> {
        self.view(&pick(&self.shape, permutation), |index| {
            let mut source = index.to_vec();
            permutation
                .iter()
                .zip(index)
                .for_each(|(&d, &at)| source[d] = at);
            source
        })
    }

    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        same_sizes(&[self.len()], &[shape.iter().product()])?;
        Ok(Self {
            shape: shape.into(),
            cells: self.cells.clone(),
        })
    }
}

/// Every index of a shape, in row-major order.
pub(crate) fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<i64>> {
    (0..shape.iter().product()).map(move |mut position: usize| {
        let mut index = vec![0; shape.len()];
        for (at, size) in index.iter_mut().zip(shape).rev() {
            *at = (position % size) as i64;
            position /= size;
        }
        index
    })
}

/// Integers as the shape of an array.
pub(crate) fn sizes(integers: &[i64]) -> Result<Vec<usize>> {
    let shape: Vec<usize> = (integers.iter().map(|&size| usize::try_from(size)))
        .collect::<std::result::Result<_, _>>()
        .map_err(|_| {
            FaultKind::SizeMismatch.because(format!("{integers:?} has a negative size"))
        })?;
    if shape
        .iter()
        .fold(1, |count, size| size.saturating_mul(count))
        > MOST_ELEMENTS
    {
        return Err(FaultKind::TooLong.because(format!("{shape:?} is too large")));
    }
    Ok(shape)
}

pub(crate) fn integers(values: &[Value]) -> Result<Vec<i64>> {
    values.iter().map(Value::integer).collect()
}

pub(crate) fn pick<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position]).collect()
}
