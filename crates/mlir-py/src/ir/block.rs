//! Regions, blocks, and the linked lists that they hold.

use mlir_core::{BlockId, InsertionPoint, Location, Op, OpId, RegionId, Type};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::lists::{Slice, Source, iterator};
use super::objects::{Block, OpView, OperationBase, Region, Value};
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::capsule::{self, Subject};
use crate::context::{Ctx, Cursor, Handle, Turns, defaults};
use crate::gil::{self, Few, GilCell};
use crate::text::Text;

fn insert_block<'py>(
    context: &Ctx<'py>,
    place: (RegionId, Option<BlockId>),
    types: &Any<'py>,
    locations: Option<&Any<'py>>,
) -> PyResult<Any<'py>> {
    let types: Few<Type> = Argument::extract(types)?;
    let locations: Few<Location> = match locations {
        Some(given) => Argument::extract(given)?,
        None if types.is_empty() => Few::new(),
        None => Few::from_elem(defaults::location(context.py(), None)?.1, types.len()),
    };
    if locations.len() != types.len() {
        return Err(PyValueError::new_err(format!(
            "Expected {} locations, got: {}",
            types.len(),
            locations.len()
        )));
    }
    let arguments: Few<_> = types.into_iter().zip(locations).collect();
    Block::wrap(
        context,
        context.with(|ctx| ctx.insert_block(place.0, place.1, &arguments))?,
    )
}

#[pymethods]
impl Region {
    #[getter]
    fn blocks(&self, py: Python<'_>) -> PyResult<BlockList> {
        self.0.duplicate(py).map(BlockList)
    }

    #[getter]
    fn owner<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        OpView::wrap(
            self.0.context(py),
            self.0
                .with(py, |ctx, id| Ok(ctx.region(id)?.owner().id()))?,
        )
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.blocks(py)?.__iter__(py)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }

    fn __hash__(&self) -> u64 {
        self.0.hash()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}

#[pyclass(frozen, sequence, module = "mlir.ir")]
pub struct BlockList(Handle<RegionId>);

#[pymethods]
impl BlockList {
    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.0
            .with(py, |ctx, id| Ok(ctx.region(id)?.blocks().count()))
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: isize) -> PyResult<Any<'py>> {
        let found = self.0.with(py, |ctx, id| {
            let mut blocks = ctx.region(id)?.blocks();
            let position = usize::try_from(index)
                .ok()
                .or_else(|| gil::position(index, blocks.clone().count()));
            Ok(position.and_then(|position| Some(blocks.nth(position)?.id())))
        })?;
        Block::wrap(
            self.0.context(py),
            found.ok_or_else(|| PyIndexError::new_err("attempt to access out of bounds block"))?,
        )
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        let ids: Few<_> = self.0.with(py, |ctx, id| {
            Ok(ctx.region(id)?.blocks().map(|block| block.id()).collect())
        })?;
        let blocks = ids
            .into_iter()
            .map(|id| Block::wrap(self.0.context(py), id));
        iterator(
            "BlockIterator",
            PyList::new(py, blocks.collect::<PyResult<Few<_>>>()?)?,
        )
    }

    #[pyo3(signature = (*args, arg_locs = None))]
    fn append<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        arg_locs: Option<&Any<'py>>,
    ) -> PyResult<Any<'py>> {
        insert_block(self.0.context(args.py()), (self.0.id, None), args, arg_locs)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}

#[pymethods]
impl Block {
    #[staticmethod]
    #[pyo3(signature = (parent, arg_types = None, arg_locs = None))]
    fn create_at_start<'py>(
        py: Python<'py>,
        parent: &Region,
        arg_types: Option<Any<'py>>,
        arg_locs: Option<&Any<'py>>,
    ) -> PyResult<Any<'py>> {
        let first = parent.0.with(py, |ctx, id| {
            Ok(ctx.region(id)?.first_block().map(|block| block.id()))
        })?;
        let types = arg_types.unwrap_or_else(|| PyTuple::empty(py).into_any());
        insert_block(parent.0.context(py), (parent.0.id, first), &types, arg_locs)
    }

    #[pyo3(signature = (*arg_types, arg_locs = None))]
    fn create_before<'py>(
        &self,
        arg_types: &Bound<'py, PyTuple>,
        arg_locs: Option<&Any<'py>>,
    ) -> PyResult<Any<'py>> {
        let place = self.read(arg_types.py(), |block| {
            (block.region().id(), Some(block.id()))
        })?;
        insert_block(self.0.context(arg_types.py()), place, arg_types, arg_locs)
    }

    #[pyo3(signature = (*arg_types, arg_locs = None))]
    fn create_after<'py>(
        &self,
        arg_types: &Bound<'py, PyTuple>,
        arg_locs: Option<&Any<'py>>,
    ) -> PyResult<Any<'py>> {
        let place = self.read(arg_types.py(), |block| {
            (block.region().id(), block.next().map(|next| next.id()))
        })?;
        insert_block(self.0.context(arg_types.py()), place, arg_types, arg_locs)
    }

    #[getter]
    fn owner<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        OpView::wrap(
            self.0.context(py),
            self.read(py, |block| block.owner().id())?,
        )
    }

    #[getter]
    fn region<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Region::wrap(
            self.0.context(py),
            self.read(py, |block| block.region().id())?,
        )
    }

    #[getter]
    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Slice::whole(self.0.context(py), Source::Arguments(self.0.id))
    }

    #[getter]
    fn successors<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Slice::whole(self.0.context(py), Source::BlockSuccessors(self.0.id))
    }

    #[getter]
    fn predecessors<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Slice::whole(self.0.context(py), Source::BlockPredecessors(self.0.id))
    }

    #[getter]
    fn operations(&self, py: Python<'_>) -> PyResult<OperationList> {
        self.0.duplicate(py).map(OperationList)
    }

    #[getter]
    fn _terminator<'py>(&self, py: Python<'py>) -> PyResult<Option<Any<'py>>> {
        let found = self.read(py, |block| block.terminator().map(Op::id))?;
        found
            .map(|op| OpView::wrap(self.0.context(py), op))
            .transpose()
    }

    fn add_argument<'py>(&self, r#type: &Any<'py>, loc: &Any<'py>) -> PyResult<Any<'py>> {
        let (py, ty, location) = (
            loc.py(),
            Argument::extract(r#type)?,
            Argument::extract(loc)?,
        );
        Value::wrap(
            self.0.context(py),
            self.0
                .with(py, |ctx, id| ctx.append_argument(id, ty, location))?,
        )
    }

    fn erase_argument(&self, py: Python<'_>, index: usize) -> PyResult<()> {
        self.0
            .without_garbage(py, |ctx, id| ctx.erase_argument(id, index))
    }

    fn append(&self, py: Python<'_>, operation: &OperationBase) -> PyResult<()> {
        let op = operation.handle()?.id;
        self.0
            .with(py, |ctx, id| ctx.move_op(op, InsertionPoint::End(id)))
    }

    fn append_to(&self, py: Python<'_>, region: &Region) -> PyResult<()> {
        self.0
            .with(py, |ctx, id| ctx.move_block(id, region.0.id, None))
    }

    fn __iter__(&self, py: Python<'_>) -> PyResult<OperationIterator> {
        OperationIterator::new(py, &self.0)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }

    fn __hash__(&self) -> u64 {
        self.0.hash()
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<Text> {
        let text = self.read(py, |block| block.to_text(&Default::default()))?;
        text.map(Text)
            .map_err(|error| crate::context::plain_error(&error))
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::make(self.0.context(py), Subject::Block(self.0.id))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}

#[pyclass(frozen, sequence, module = "mlir.ir")]
pub struct OperationList(Handle<BlockId>);

impl OperationList {
    fn with_cursor<R>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(mlir_core::Block<'_>, &mut Cursor) -> R,
    ) -> PyResult<R> {
        let state = &self.0.context(py).get().state;
        self.0.with(py, |ctx, block| {
            let (view, revision) = (ctx.block(block)?, ctx.revision());
            let mut fresh = Cursor {
                revision,
                block,
                length: None,
                last_read: None,
            };
            Ok(state.with(py, |state| {
                if state.is_exposed || ctx.is_sandbox() {
                    return read(view, &mut fresh);
                }
                state
                    .cursor
                    .take_if(|kept| (kept.revision, kept.block) != (revision, block));
                read(view, state.cursor.get_or_insert(fresh))
            }))
        })
    }
}

#[pymethods]
impl OperationList {
    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.with_cursor(py, |block, cursor| {
            *cursor.length.get_or_insert_with(|| block.ops().count())
        })
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: isize) -> PyResult<Any<'py>> {
        let found = self.with_cursor(py, |block, cursor| {
            let end = match index < 0 {
                true => (-1_isize, block.last_op()?),
                false => (0, block.first_op()?),
            };
            let is_nearer = |&(at, _): &(isize, OpId)| {
                (at < 0) == (index < 0) && at.abs_diff(index) < end.0.abs_diff(index)
            };
            let (at, mut op) = match cursor.last_read.filter(is_nearer) {
                Some((at, op)) => (at, block.context().op(op).ok()?),
                None => end,
            };
            for _ in 0..at.abs_diff(index) {
                op = if at < index { op.next() } else { op.previous() }?;
            }
            cursor.last_read = Some((index, op.id()));
            Some(op.id())
        })?;
        OpView::wrap(
            self.0.context(py),
            found.ok_or_else(|| {
                PyIndexError::new_err("attempt to access out of bounds operation")
            })?,
        )
    }

    fn __iter__(&self, py: Python<'_>) -> PyResult<OperationIterator> {
        OperationIterator::new(py, &self.0)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}

/// Looks one op ahead, so that the loop's body may erase or move the op that it was given.
#[pyclass(frozen, module = "mlir.ir")]
pub struct OperationIterator {
    block: Handle<BlockId>,
    /// The op last given, and the one that then followed it.
    position: GilCell<(Option<OpId>, Option<OpId>)>,
}

impl OperationIterator {
    fn new(py: Python<'_>, block: &Handle<BlockId>) -> PyResult<Self> {
        let first = block.with(py, |ctx, id| Ok(ctx.block(id)?.first_op().map(Op::id)))?;
        Ok(Self {
            block: block.duplicate(py)?,
            position: GilCell::new((None, first)),
        })
    }
}

#[pymethods]
impl OperationIterator {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Any<'py>>> {
        let (last, Some(ahead)) = self.position.with(py, |position| *position) else {
            return Ok(None);
        };
        let (current, following) = self.block.with(py, |ctx, block| {
            let block = ctx.block(block)?;
            let still_here = |id| ctx.op(id).ok().filter(|op| op.block() == Some(block));
            if let Some(op) = still_here(ahead) {
                return Ok((Some(ahead), op.next().map(Op::id)));
            }
            let current = match last.and_then(still_here) {
                Some(last) => last.next(),
                // With both gone from the block there is no telling where to go on.
                None => Some(ctx.op(ahead)?),
            };
            Ok((current.map(Op::id), current.and_then(Op::next).map(Op::id)))
        })?;
        self.position
            .with(py, |position| *position = (current, following));
        current
            .map(|op| OpView::wrap(self.block.context(py), op))
            .transpose()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.block.traverse(&visit)
    }
}
