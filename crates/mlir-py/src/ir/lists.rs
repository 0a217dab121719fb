//! The lists that can be sliced: operands, results, arguments, regions and successors.

use mlir_core::{AnyId, BlockId, Context, OpId, RegionId, ValueId};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyIterator, PyList, PySlice};
use pyo3::{PyTraverseError, PyVisit};

use super::objects::{Block, OpView, OperationBase, Region, Value};
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{Ctx, Handle, Turns};
use crate::{gil, uniqued};

#[derive(Clone, Copy)]
pub enum Source {
    Operands(OpId),
    Results(OpId),
    Regions(OpId),
    Successors(OpId),
    Arguments(BlockId),
    BlockSuccessors(BlockId),
    BlockPredecessors(BlockId),
}

enum Item {
    Value(ValueId),
    Region(RegionId),
    Block(BlockId),
}

impl From<Source> for AnyId {
    #[inline]
    fn from(source: Source) -> Self {
        use Source::*;
        match source {
            Operands(op) | Results(op) | Regions(op) | Successors(op) => op.into(),
            Arguments(block) | BlockSuccessors(block) | BlockPredecessors(block) => block.into(),
        }
    }
}

impl Source {
    #[inline]
    fn length(self, ctx: &Context) -> mlir_core::Result<usize> {
        Ok(match self {
            Self::Operands(op) => ctx.op(op)?.operand_count(),
            Self::Results(op) => ctx.op(op)?.result_count(),
            Self::Regions(op) => ctx.op(op)?.region_count(),
            Self::Successors(op) => ctx.op(op)?.successor_count(),
            Self::Arguments(block) => ctx.block(block)?.argument_count(),
            Self::BlockSuccessors(block) => ctx.block(block)?.successors().count(),
            Self::BlockPredecessors(block) => ctx.block(block)?.predecessors().count(),
        })
    }

    #[inline]
    fn item(self, ctx: &Context, index: usize) -> mlir_core::Result<Option<Item>> {
        let as_item = |block: mlir_core::Block<'_>| Item::Block(block.id());
        Ok(match self {
            Self::Operands(op) => Some(Item::Value(ctx.op(op)?.operand(index)?.id())),
            Self::Results(op) => Some(Item::Value(ctx.result(op, index)?)),
            Self::Regions(op) => Some(Item::Region(ctx.region_of(op, index)?)),
            Self::Successors(op) => Some(as_item(ctx.op(op)?.successor(index)?)),
            Self::Arguments(block) => Some(Item::Value(ctx.block(block)?.argument(index)?.id())),
            Self::BlockSuccessors(block) => ctx.block(block)?.successors().nth(index).map(as_item),
            Self::BlockPredecessors(block) => {
                ctx.block(block)?.predecessors().nth(index).map(as_item)
            }
        })
    }
}

/// Positions in a list. Its length is fixed when it is made, and its items are read when asked for.
#[pyclass(frozen, subclass, sequence, generic, module = "mlir._native")]
pub struct Slice {
    source: Handle<Source>,
    start: isize,
    step: isize,
    length: usize,
}

/// An iterator of the class that upstream has for these items.
pub fn iterator<'py>(class: &str, items: Bound<'py, PyList>) -> PyResult<Bound<'py, PyIterator>> {
    static CLASSES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let classes = CLASSES.import(items.py(), "mlir._ir", "iterators")?;
    Ok(classes.call_method1(class, (items,))?.cast_into()?)
}

/// A value, or what has exactly one.
#[inline]
pub fn operand(given: &Any<'_>) -> PyResult<ValueId> {
    if let Ok(value) = given.cast::<Value>() {
        return Ok(value.get().handle()?.id);
    }
    if let Ok(op) = given.cast::<OperationBase>() {
        return op.get().only_result(given.py());
    }
    if given.is_instance_of::<OpResultList>() && given.cast::<Slice>()?.get().__len__() == 1 {
        return Argument::extract(&given.get_item(0)?);
    }
    Err(gil::wrong_type("a Value", given))
}

fn out_of_range() -> PyErr {
    PyIndexError::new_err("index out of range")
}

impl Slice {
    #[inline]
    pub fn whole<'py>(context: &Ctx<'py>, source: Source) -> PyResult<Any<'py>> {
        let length = context.with(|ctx| {
            source
                .length(ctx)
                .and_then(|length| ctx.pin(source).map(|()| length))
        })?;
        Self {
            source: Handle::of_pinned(context, source),
            start: 0,
            step: 1,
            length,
        }
        .into_object(context.py())
    }

    #[inline]
    fn into_object(self, py: Python<'_>) -> PyResult<Any<'_>> {
        let (source, base) = (self.source.id, PyClassInitializer::from(self));
        Ok(match source {
            Source::Operands(_) => Bound::new(py, base.add_subclass(OpOperandList))?.into_any(),
            Source::Results(_) => Bound::new(py, base.add_subclass(OpResultList))?.into_any(),
            Source::Regions(_) => Bound::new(py, base.add_subclass(RegionSequence))?.into_any(),
            Source::Successors(_) => Bound::new(py, base.add_subclass(OpSuccessors))?.into_any(),
            Source::Arguments(_) => {
                Bound::new(py, base.add_subclass(BlockArgumentList))?.into_any()
            }
            Source::BlockSuccessors(_) => {
                Bound::new(py, base.add_subclass(BlockSuccessors))?.into_any()
            }
            Source::BlockPredecessors(_) => {
                Bound::new(py, base.add_subclass(BlockPredecessors))?.into_any()
            }
        })
    }

    /// The position in the whole list.
    #[inline]
    fn locate(&self, index: isize) -> PyResult<usize> {
        let position = gil::position(index, self.length).ok_or_else(out_of_range)?;
        Ok((self.start + self.step * position as isize) as usize)
    }

    #[inline]
    fn item(&self, py: Python<'_>, index: isize) -> PyResult<Item> {
        let position = self.locate(index)?;
        self.source
            .with(py, |ctx, source| source.item(ctx, position))?
            .ok_or_else(out_of_range)
    }

    #[inline]
    fn object<'py>(&self, py: Python<'py>, index: isize) -> PyResult<Any<'py>> {
        let context = self.source.context(py);
        match self.item(py, index)? {
            Item::Value(value) => Value::wrap(context, value),
            Item::Region(region) => Region::wrap(context, region),
            Item::Block(block) => Block::wrap(context, block),
        }
    }

    fn to_list<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let objects = (0..self.length as isize).map(|index| self.object(py, index));
        PyList::new(py, objects.collect::<PyResult<gil::Few<_>>>()?)
    }

    fn types<'py>(&self, py: Python<'py>) -> PyResult<Vec<Any<'py>>> {
        let context = self.source.context(py);
        let type_of = |index| match self.item(py, index)? {
            Item::Value(value) => {
                uniqued::wrap(context, context.with(|ctx| Ok(ctx.value(value)?.ty()))?)
            }
            _ => Err(out_of_range()),
        };
        (0..self.length as isize).map(type_of).collect()
    }

    fn op(&self) -> PyResult<OpId> {
        match self.source.id {
            Source::Operands(op) | Source::Results(op) | Source::Successors(op) => Ok(op),
            _ => Err(out_of_range()),
        }
    }
}

#[pymethods]
impl Slice {
    pub fn __len__(&self) -> usize {
        self.length
    }

    fn __getitem__<'py>(&self, key: &Any<'py>) -> PyResult<Any<'py>> {
        let py = key.py();
        let Ok(slice) = key.cast::<PySlice>() else {
            return self.object(py, key.extract()?);
        };
        let chosen = slice.indices(self.length as isize)?;
        let (start, length) = (self.start + self.step * chosen.start, chosen.slicelength);
        let step = if length > 1 {
            self.step * chosen.step
        } else {
            1
        };
        Self {
            source: self.source.duplicate(py)?,
            start,
            step,
            length,
        }
        .into_object(py)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        match self.source.id {
            Source::Regions(_) => iterator("RegionIterator", self.to_list(py)?),
            _ => self.to_list(py)?.try_iter(),
        }
    }

    fn __add__<'py>(&self, other: &Any<'py>) -> PyResult<Bound<'py, PyList>> {
        let all = self.to_list(other.py())?;
        all.call_method1("extend", (other,)).map(|_| all)
    }

    fn __radd__<'py>(&self, other: &Any<'py>) -> PyResult<Any<'py>> {
        let before = other.py().get_type::<PyList>().call1((other,))?;
        before.add(self.to_list(other.py())?)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.source.traverse(&visit)
    }
}

macro_rules! lists {
    ($($name:ident),*) => {$(
        #[pyclass(frozen, extends = Slice, module = "mlir.ir")]
        pub struct $name;
    )*};
}
lists!(
    OpOperandList,
    OpResultList,
    BlockArgumentList,
    RegionSequence,
    OpSuccessors,
    BlockSuccessors,
    BlockPredecessors
);

#[pymethods]
impl OpOperandList {
    fn __setitem__(slf: &Bound<'_, Self>, index: isize, value: &Any<'_>) -> PyResult<()> {
        let list = slf.as_super().get();
        let (op, position, value) = (list.op()?, list.locate(index)?, operand(value)?);
        list.source
            .with(slf.py(), |ctx, _| ctx.set_operand(op, position, value))
    }
}

#[pymethods]
impl OpSuccessors {
    fn __setitem__(slf: &Bound<'_, Self>, index: isize, block: &Any<'_>) -> PyResult<()> {
        let list = slf.as_super().get();
        let (op, position, block) = (list.op()?, list.locate(index)?, Argument::extract(block)?);
        list.source
            .with(slf.py(), |ctx, _| ctx.set_successor(op, position, block))
    }
}

#[pymethods]
impl OpResultList {
    #[getter]
    fn types<'py>(slf: &Bound<'py, Self>) -> PyResult<Vec<Any<'py>>> {
        slf.as_super().get().types(slf.py())
    }

    #[getter]
    fn owner<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        let list = slf.as_super().get();
        OpView::wrap(list.source.context(slf.py()), list.op()?)
    }
}

#[pymethods]
impl BlockArgumentList {
    #[getter]
    fn types<'py>(slf: &Bound<'py, Self>) -> PyResult<Vec<Any<'py>>> {
        slf.as_super().get().types(slf.py())
    }
}
