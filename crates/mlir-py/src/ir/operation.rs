//! `Operation`, and the base class that it shares with `OpView`.

use mlir_core::{
    Context, InsertionPoint, Location, Op, OpId, PrintOptions, ValueId, WalkOrder, Walker,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyCapsule, PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::attribute_map::OpAttributeMap;
use super::create::Request;
use super::insertion_point;
use super::lists::{Slice, Source, operand};
use super::objects::{Block, OpView, Operation, OperationBase, Target, Value};
use super::print::PrintFlags;
use crate::argument::Argument;
use crate::calls::{Any, call_with};
use crate::context::capsule::{self, Subject};
use crate::context::{Ctx, Handle, Turns, defaults};
use crate::gil::{self, Few};
use crate::text::{self, Text};
use crate::uniqued;

impl OperationBase {
    #[inline]
    fn list<'py>(&self, py: Python<'py>, source: fn(OpId) -> Source) -> PyResult<Any<'py>> {
        Slice::whole(self.owner(py)?, source(self.handle()?.id))
    }
}

#[pymethods]
impl OperationBase {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        match self.0.get() {
            Some(Target::Own(own)) => own.0.traverse(&visit),
            Some(Target::ViewOf(operation)) => visit.call(operation),
            None => Ok(()),
        }
    }

    fn __eq__(&self, other: &Self) -> PyResult<bool> {
        Ok(self.handle()?.id == other.handle()?.id)
    }

    fn __hash__(&self) -> PyResult<u64> {
        Ok(self.handle()?.hash())
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<Text> {
        self.read(py, |op| op.to_text(&PrintOptions::default()).map(Text))
    }

    #[getter]
    pub fn operation<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        match slf.get().0.get() {
            Some(Target::ViewOf(operation)) => Ok(operation.bind(slf.py()).clone()),
            _ => slf.get().handle().map(|_| slf.clone()),
        }
    }

    #[getter]
    fn opview<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        match slf.get().0.get() {
            Some(Target::ViewOf(_)) => Ok(slf.clone().into_any()),
            _ => OpView::wrap(slf.get().owner(slf.py())?, slf.get().handle()?.id),
        }
    }

    #[getter]
    fn context<'py>(&self, py: Python<'py>) -> PyResult<Ctx<'py>> {
        self.owner(py).cloned()
    }

    #[getter]
    fn name<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        // Making a string runs no Python code: strings are not tracked by the garbage collector.
        self.read(py, |op| Ok(PyString::new(py, op.name())))
    }

    #[getter]
    fn location<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        uniqued::wrap(self.owner(py)?, self.read(py, |op| Ok(op.location()))?)
    }

    #[setter]
    fn set_location(&self, location: &Any<'_>) -> PyResult<()> {
        let at: Location = Argument::extract(location)?;
        self.handle()?
            .with(location.py(), |ctx, id| ctx.set_op_location(id, at))
    }

    #[getter]
    fn attributes(&self, py: Python<'_>) -> PyResult<OpAttributeMap> {
        self.handle()?.duplicate(py).map(OpAttributeMap)
    }

    #[getter]
    fn operands<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.list(py, Source::Operands)
    }

    #[getter]
    fn results<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.list(py, Source::Results)
    }

    #[getter]
    fn regions<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.list(py, Source::Regions)
    }

    #[getter]
    fn successors<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.list(py, Source::Successors)
    }

    #[getter]
    fn result<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let (context, id) = (self.owner(py)?, self.handle()?.id);
        // Any other count is sent out of range, and `only_result` then words the error.
        let only = |ctx: &Context| {
            ctx.result(
                id,
                if ctx.op(id)?.result_count() == 1 {
                    0
                } else {
                    usize::MAX
                },
            )
        };
        Value::find(context, only).map_err(|error| self.only_result(py).err().unwrap_or(error))
    }

    /// `results[index]`, for generated accessors, without making the list.
    fn _result<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Any<'py>> {
        let id = self.handle()?.id;
        Value::find(self.owner(py)?, |ctx| ctx.result(id, index))
    }

    fn _operand<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Any<'py>> {
        let id = self.handle()?.id;
        Value::find(self.owner(py)?, |ctx| Ok(ctx.op(id)?.operand(index)?.id()))
    }

    #[getter]
    fn parent<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, Operation>>> {
        let parent = self.read(py, |op| Ok(op.parent().map(Op::id)))?;
        parent
            .map(|id| Operation::wrap(self.owner(py)?, id))
            .transpose()
    }

    #[getter]
    fn _next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, Operation>>> {
        let next = self.read(py, |op| Ok(op.next().map(Op::id)))?;
        next.map(|id| Operation::wrap(self.owner(py)?, id))
            .transpose()
    }

    #[getter]
    fn attached(&self, py: Python<'_>) -> PyResult<bool> {
        self.read(py, |op| Ok(op.block().is_some()))
    }

    fn verify(&self, py: Python<'_>) -> PyResult<bool> {
        let id = self.handle()?.id;
        self.owner(py)?.with_detached("Verification failed", |ctx| {
            ctx.op(id)?.verify().map(|()| true)
        })
    }

    fn erase(&self, py: Python<'_>) -> PyResult<()> {
        self.handle()?
            .without_garbage(py, |ctx, id| ctx.erase(id).map(|()| ctx.collect()))
    }

    /// Makes the users of the results use these values, and erases the op.
    fn _replace(&self, values: &Any<'_>) -> PyResult<()> {
        let replacements: Few<ValueId> = gil::each(values, operand)?;
        self.handle()?
            .without_garbage(values.py(), |ctx, id| ctx.replace_op(id, &replacements))
    }

    fn detach_from_parent<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        if !self.attached(py)? {
            return Err(PyValueError::new_err("Detached operation has no parent."));
        }
        self.handle()?.with(py, |ctx, id| ctx.detach(id))?;
        OpView::wrap(self.owner(py)?, self.handle()?.id)
    }

    fn move_after(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        let to = InsertionPoint::After(other.handle()?.id);
        self.handle()?.with(py, |ctx, id| ctx.move_op(id, to))
    }

    fn move_before(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        let to = InsertionPoint::Before(other.handle()?.id);
        self.handle()?.with(py, |ctx, id| ctx.move_op(id, to))
    }

    fn is_before_in_block(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        let other = other.handle()?.id;
        self.read(py, |op| op.is_before(op.context().op(other)?))
    }

    #[pyo3(name = "clone", signature = (ip = None))]
    fn clone_op<'py>(&self, py: Python<'py>, ip: Option<&Any<'py>>) -> PyResult<Any<'py>> {
        let at = insertion_point::resolve(self.owner(py)?, ip)?;
        OpView::wrap(
            self.owner(py)?,
            self.handle()?.with(py, |ctx, id| ctx.clone_op(id, at))?,
        )
    }

    /// `walk_order` is a `WalkOrder`, and `POST_ORDER` unless given.
    #[pyo3(signature = (callback, walk_order = None))]
    fn walk(&self, callback: &Any<'_>, walk_order: Option<&Any<'_>>) -> PyResult<()> {
        let py = callback.py();
        let name = |member: &Any<'_>, class| match member.getattr_opt(intern!(py, "_name_"))? {
            Some(name) => name.extract::<pyo3::pybacked::PyBackedStr>(),
            None => Err(gil::wrong_type(class, member)),
        };
        let is_pre = walk_order
            .map(|order| name(order, "a WalkOrder"))
            .transpose()?
            .is_some_and(|name| name == "PRE_ORDER");
        let (context, root) = (self.owner(py)?, self.read(py, |op| Ok(op.id()))?);
        let mut walker = Walker::new(
            root,
            if is_pre {
                WalkOrder::Pre
            } else {
                WalkOrder::Post
            },
        );
        let mut advance = None;
        while let Some(op) = context.with(|ctx| {
            walker
                .next(ctx)?
                .map(|op| ctx.pin(op).map(|()| op))
                .transpose()
        })? {
            let op = Operation::of_handle(context, Handle::of_pinned(context, op))?;
            let answer = call_with(callback, &op)?;
            if advance.as_ref().is_some_and(|advance| answer.is(advance)) {
                continue;
            }
            match &*name(&answer, "a WalkResult from the callback")? {
                "INTERRUPT" => break,
                "SKIP" => walker.skip_children(),
                _ => advance = Some(answer),
            }
        }
        Ok(())
    }

    #[pyo3(signature = (binary = false, large_elements_limit = None, large_resource_limit = None, enable_debug_info = false, pretty_debug_info = false, print_generic_op_form = false, use_local_scope = false, use_name_loc_as_prefix = false, assume_verified = false, skip_regions = false))]
    #[expect(clippy::too_many_arguments, reason = "upstream's signature")]
    fn get_asm<'py>(
        &self,
        py: Python<'py>,
        binary: bool,
        large_elements_limit: Option<usize>,
        large_resource_limit: Option<usize>,
        enable_debug_info: bool,
        pretty_debug_info: bool,
        print_generic_op_form: bool,
        use_local_scope: bool,
        use_name_loc_as_prefix: bool,
        assume_verified: bool,
        skip_regions: bool,
    ) -> PyResult<Any<'py>> {
        let options = PrintFlags {
            large_elements_limit,
            large_resource_limit,
            enable_debug_info,
            pretty_debug_info,
            print_generic_op_form,
            use_local_scope,
            use_name_loc_as_prefix,
            assume_verified,
            skip_regions,
        }
        .options();
        let text = self.read(py, |op| op.to_text(&options))?;
        match binary {
            true => text::bytes(py, text.as_bytes()),
            false => Text(text).into_pyobject(py).map(Bound::into_any),
        }
    }

    /// `print(state, file=None, binary=False)`, or with the arguments of `get_asm` and a `file`.
    #[pyo3(signature = (*args, **kwargs))]
    fn print(
        slf: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let print = slf
            .py()
            .import("mlir._ir.printing")?
            .getattr("print_operation")?;
        print.call1((slf, args, kwargs)).map(drop)
    }

    #[pyo3(signature = (file, desired_version = None))]
    fn write_bytecode(&self, file: &Any<'_>, desired_version: Option<i64>) -> PyResult<()> {
        let (py, id) = (file.py(), self.handle()?.id);
        let bytes = self
            .owner(py)?
            .with_detached("Verification failed", |ctx| {
                let op = ctx.op(id)?;
                desired_version.map_or_else(
                    || op.to_bytecode(),
                    |version| op.to_bytecode_version(version),
                )
            })?;
        file.call_method1("write", (text::bytes(py, &bytes)?,))
            .map(drop)
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::make(self.owner(py)?, Subject::Operation(self.handle()?.id))
    }
}

#[pymethods]
impl Operation {
    #[staticmethod]
    #[pyo3(signature = (name, results = None, operands = None, attributes = None, successors = None, regions = 0, loc = None, ip = None, infer_type = false))]
    #[expect(clippy::too_many_arguments, reason = "upstream's signature")]
    fn create<'py>(
        py: Python<'py>,
        name: &str,
        results: Option<&Any<'py>>,
        operands: Option<&Any<'py>>,
        attributes: Option<&Any<'py>>,
        successors: Option<&Any<'py>>,
        regions: isize,
        loc: Option<&Any<'py>>,
        ip: Option<&Any<'py>>,
        infer_type: bool,
    ) -> PyResult<Bound<'py, Self>> {
        let regions = usize::try_from(regions)
            .map_err(|_| PyValueError::new_err("number of regions must be >= 0"))?;
        let request = Request {
            name,
            results,
            operands,
            attributes,
            successors,
            regions,
            loc,
            ip,
        };
        request.create_plain(py, infer_type)
    }

    #[staticmethod]
    #[pyo3(signature = (source, *, source_name = "", context = None))]
    pub fn parse<'py>(
        source: &Any<'py>,
        source_name: &str,
        context: Option<&Any<'py>>,
    ) -> PyResult<Any<'py>> {
        let (context, source): (_, PyBackedBytes) = (
            defaults::context(source.py(), context)?,
            Argument::extract(source)?,
        );
        let (source, name) = (
            &*source,
            if source_name.is_empty() {
                "-"
            } else {
                source_name
            },
        );
        let parsed = context.with_detached("Unable to parse operation assembly", |ctx| {
            ctx.parse_op_named(source, name)
        })?;
        OpView::wrap(&context, parsed)
    }

    #[getter]
    fn block<'py>(slf: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        let (py, base) = (slf.py(), slf.as_super().get());
        let block = base.read(py, |op| Ok(op.block().map(|block| block.id())))?;
        Block::wrap(
            base.owner(py)?,
            block.ok_or_else(|| PyValueError::new_err("Detached operations have no parent"))?,
        )
    }

    fn replace_uses_of_with(slf: &Bound<'_, Self>, of: &Value, with_: &Value) -> PyResult<()> {
        let (from, to) = (of.handle()?.id, with_.handle()?.id);
        slf.as_super().get().handle()?.with(slf.py(), |ctx, id| {
            ctx.replace_uses_if(from, to, |used| used.user.id() == id)
        })
    }
}
