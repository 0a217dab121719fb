//! The native methods that the Python classes read their parts with.

use std::ffi::c_int;

use mlir_core::{AffineExpr, AffineOperator, AttributeKind, Context};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyInt, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi, intern};

use super::classes::{self, PyTypeId, UniquedBuffer, wrap};
use super::parts::{self, Part};
use crate::argument::Argument;
use crate::context::capsule::{self, Subject};
use crate::context::entity::{Entity, Uniqued};
use crate::context::{Ctx, Turns};
use crate::gil::{self, uninitialized, wrong_type};
use crate::text::Text;

impl Uniqued {
    fn read<'py>(
        &self,
        py: Python<'py>,
        read: impl FnOnce(&Context, Entity) -> mlir_core::Result<Part>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (context, entity) = self.parts(py)?;
        context.with(|ctx| read(ctx, entity))?.into_python(context)
    }
}

#[pymethods]
impl Uniqued {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    fn __init__(&self, py: Python<'_>, source: &Self) -> PyResult<()> {
        let (context, entity) = source.parts(py)?;
        let (_, held) = self.0.get_or_init(|| (context.clone().unbind(), entity));
        if *held == entity {
            Ok(())
        } else {
            Err(uninitialized(entity.class_name()))
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.0.get().map(|(context, _)| context))
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0.get().map(|held| held.1) == other.0.get().map(|held| held.1)
    }

    fn __hash__(&self) -> u64 {
        gil::hash(self.0.get().map(|held| held.1))
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<Text> {
        let (context, entity) = self.parts(py)?;
        context.with(|ctx| entity.to_text(ctx).map(Text))
    }

    fn __repr__(slf: &Bound<'_, Self>) -> PyResult<String> {
        Ok(format!(
            "{}({})",
            slf.get_type().name()?,
            slf.get().__str__(slf.py())?.0
        ))
    }

    fn dump(&self, py: Python<'_>) -> PyResult<()> {
        gil::write_stderr(py, &(self.__str__(py)?.0 + "\n"))
    }

    #[getter]
    fn context<'py>(&self, py: Python<'py>) -> PyResult<Ctx<'py>> {
        self.owner(py).cloned()
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let (context, entity) = self.parts(py)?;
        capsule::make(context, Subject::Entity(entity))
    }

    fn _parts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.read(py, parts::of)
    }

    /// `_parts()[index]`, without making the others into objects.
    fn _part<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyAny>> {
        self.read(py, |ctx, entity| {
            Ok(match parts::of(ctx, entity)? {
                Part::Tuple(all) => all.into_iter().nth(index).into(),
                _ => Part::None,
            })
        })
    }

    /// The number of elements of an array or of dense elements.
    fn _length<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.read(py, |ctx, entity| Ok(parts::length(ctx, entity)?.into()))
    }

    fn _item<'py>(&self, py: Python<'py>, index: isize) -> PyResult<Bound<'py, PyAny>> {
        let (context, entity) = self.parts(py)?;
        let item = context.with(|ctx| parts::item(ctx, entity, index))?;
        let missing = || PyIndexError::new_err("attempt to access out of bounds element");
        item.ok_or_else(missing)?.into_python(context)
    }

    fn _typeid(&self, py: Python<'_>) -> PyResult<Option<PyTypeId>> {
        let (context, entity) = self.parts(py)?;
        Ok(context
            .with(|ctx| classes::type_id(ctx, entity))?
            .map(PyTypeId))
    }

    fn _downcast<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (context, entity) = self.parts(py)?;
        wrap(context, entity)
    }
}

/// The sizes of a shaped type, which must have a rank.
#[pyfunction]
pub fn shape_of(py: Python<'_>, object: &Uniqued) -> PyResult<Vec<i64>> {
    let (context, entity) = object.parts(py)?;
    let shape = match entity {
        Entity::Type(ty) => context.with(|ctx| ty.shape(ctx))?,
        _ => None,
    };
    shape.ok_or_else(|| {
        PyValueError::new_err("calling this method requires that the type has a rank.")
    })
}

#[pyfunction]
pub fn element_type_of<'py>(py: Python<'py>, object: &Uniqued) -> PyResult<Bound<'py, PyAny>> {
    object.read(py, |ctx, entity| match entity {
        Entity::Type(ty) => Ok(ty.element(ctx)?.into()),
        _ => Ok(Part::None),
    })
}

#[pyfunction]
pub fn integer_of<'py>(py: Python<'py>, object: &Uniqued) -> PyResult<Bound<'py, PyAny>> {
    if let (context, Entity::Attribute(attribute)) = object.parts(py)?
        && let Some(small) = context.with(|ctx| attribute.small_integer(ctx))?
    {
        return Ok(small.into_pyobject(py)?.into_any());
    }
    object._part(py, 0)
}

#[pyfunction]
pub fn text_of<'py>(py: Python<'py>, object: &Uniqued) -> PyResult<Option<Bound<'py, PyString>>> {
    let (context, Entity::Attribute(attribute)) = object.parts(py)? else {
        return Ok(None);
    };
    // Making a string runs no Python code: strings are not tracked by the garbage collector.
    let text = context.with(|ctx| match attribute.kind(ctx)? {
        AttributeKind::String(bytes) => Ok(Some(PyString::from_bytes(py, bytes))),
        _ => Ok(None),
    })?;
    text.transpose()
}

/// An affine expression of two, of which one may be an integer.
fn combine<'py>(
    operator: AffineOperator,
    lhs: &Bound<'py, PyAny>,
    rhs: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let known = lhs.cast::<Uniqued>().or_else(|_| rhs.cast());
    let known = known.map_err(|_| wrong_type("an MLIR AffineExpr", lhs))?;
    let context = known.get().owner(lhs.py())?;
    let operand = |given: &Bound<'py, PyAny>| match given.is_exact_instance_of::<PyInt>()
        || !given.is_instance_of::<Uniqued>()
    {
        true => given.extract::<i64>().map(Err),
        false => <AffineExpr as Argument>::extract(given).map(Ok),
    };
    let operands = [operand(lhs)?, operand(rhs)?];
    let made = context.with(|ctx| {
        let [lhs, rhs] =
            operands.map(|one| one.unwrap_or_else(|value| AffineExpr::constant(ctx, value)));
        AffineExpr::binary(ctx, operator, lhs, rhs)
    })?;
    wrap(context, made)
}

/// MLIR simplifies as it builds, so the result may be of any class.
#[pyfunction]
pub fn binary_expr<'py>(
    operator: &str,
    lhs: &Bound<'py, PyAny>,
    rhs: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let operator = match operator {
        "add" => AffineOperator::Add,
        "mul" => AffineOperator::Mul,
        "mod" => AffineOperator::Mod,
        "floor_div" => AffineOperator::FloorDiv,
        "ceil_div" => AffineOperator::CeilDiv,
        _ => {
            return Err(PyValueError::new_err(format!(
                "there is no operator '{operator}'"
            )));
        }
    };
    combine(operator, lhs, rhs)
}

#[pymethods]
impl UniquedBuffer {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(Uniqued::default()).add_subclass(Self)
    }

    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: the interpreter gave us this view to fill, and a failure must leave it so.
        unsafe { (*view).obj = std::ptr::null_mut() };
        let array = slf.call_method1(intern!(slf.py(), "_to_array"), ())?;
        // SAFETY: the interpreter gave us this view to fill. The array becomes its exporter.
        match unsafe { ffi::PyObject_GetBuffer(array.as_ptr(), view, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }
}

#[pymethods]
impl PyTypeId {
    #[getter(_CAPIPtr)]
    fn capsule<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::holding("TypeID", slf.get().0.as_raw().ptr.cast_mut(), slf)
    }
}
