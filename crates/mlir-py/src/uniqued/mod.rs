//! Types, attributes, locations and affine objects: one native class, whose subclasses are Python.
//!
//! Python builds them with [`make::make`], and reads them with `Uniqued._parts`.

mod argument;
pub mod classes;
mod common;
mod dense;
mod make;
mod parts;
mod resource;

use std::ffi::{c_int, c_void};

use mlir_core::{
    AffineExpr, AffineMap, AffineOperator, Attribute, AttributeKind, Context, IntegerSet, Location,
    Type, TypeId,
};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi, intern};

pub use argument::Argument;
pub use classes::wrap;
pub(crate) use parts::tuple;
pub use parts::{Part, of_contraction};

use crate::calls::Invoke;
use crate::capsule::{self, Subject};
use crate::context::{BaseContext, Ctx, Turns};
use crate::gil::{self, uninitialized, wrong_type};

macro_rules! entities {
    ($($kind:ident),*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Entity {
            $($kind($kind)),*
        }

        impl Entity {
            /// The name of its base class in Python.
            pub fn class_name(self) -> &'static str {
                match self {
                    $(Self::$kind(_) => stringify!($kind)),*
                }
            }

            #[inline]
            pub fn pointer(self, ctx: &Context) -> mlir_core::Result<*const c_void> {
                Ok(match self {
                    $(Self::$kind(inner) => inner.as_raw(ctx)?.ptr),*
                })
            }

            fn to_text(self, ctx: &Context) -> mlir_core::Result<String> {
                match self {
                    $(Self::$kind(inner) => inner.to_text(ctx)),*
                }
            }
        }

        $(impl From<$kind> for Entity {
            #[inline]
            fn from(inner: $kind) -> Self {
                Self::$kind(inner)
            }
        }

        impl From<$kind> for Part {
            fn from(inner: $kind) -> Self {
                Self::Entity(inner.into())
            }
        }

        impl Argument for $kind {
            #[inline]
            fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
                match given.cast::<Uniqued>().map(|object| object.get().0.get()) {
                    Ok(Some(&(_, Entity::$kind(inner)))) => Ok(inner),
                    _ => Err(wrong_type(concat!("an MLIR ", stringify!($kind)), given)),
                }
            }
        })*
    };
}
entities!(Type, Attribute, Location, AffineExpr, AffineMap, IntegerSet);

#[pyclass(frozen, subclass, module = "mlir._native")]
#[derive(Default)]
pub struct Uniqued(gil::SetOnce<(Py<BaseContext>, Entity)>);

impl Uniqued {
    #[inline]
    fn parts<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<(&'a Ctx<'py>, Entity)> {
        let (context, entity) = self
            .0
            .get()
            .ok_or_else(|| uninitialized("Type or Attribute"))?;
        Ok((context.bind(py), *entity))
    }

    #[inline]
    pub fn owner<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Ctx<'py>> {
        Ok(self.parts(py)?.0)
    }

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

    fn __str__(&self, py: Python<'_>) -> PyResult<crate::ir::Text> {
        let (context, entity) = self.parts(py)?;
        context.with(|ctx| entity.to_text(ctx).map(crate::ir::Text))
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

    /// The sizes of a shaped type, which must have a rank.
    fn _shape(&self, py: Python<'_>) -> PyResult<Vec<i64>> {
        let (context, entity) = self.parts(py)?;
        let shape = match entity {
            Entity::Type(ty) => context.with(|ctx| ty.shape(ctx))?,
            _ => None,
        };
        shape.ok_or_else(|| {
            PyValueError::new_err("calling this method requires that the type has a rank.")
        })
    }

    fn _element_type<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.read(py, |ctx, entity| match entity {
            Entity::Type(ty) => Ok(ty.element(ctx)?.into()),
            _ => Ok(Part::None),
        })
    }

    fn _integer<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if let (context, Entity::Attribute(attribute)) = self.parts(py)?
            && let Some(small) = context.with(|ctx| attribute.small_integer(ctx))?
        {
            return Ok(small.into_pyobject(py)?.into_any());
        }
        self._part(py, 0)
    }

    fn _text<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyString>>> {
        let (context, Entity::Attribute(attribute)) = self.parts(py)? else {
            return Ok(None);
        };
        // Making a string runs no Python code: strings are not tracked by the garbage collector.
        let text = context.with(|ctx| match attribute.kind(ctx)? {
            AttributeKind::String(bytes) => Ok(Some(PyString::from_bytes(py, bytes))),
            _ => Ok(None),
        })?;
        text.transpose()
    }

    fn _add<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        combine(AffineOperator::Add, slf, other)
    }

    fn _mul<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        combine(AffineOperator::Mul, slf, other)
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

/// An affine expression of two, of which one may be an integer.
fn combine<'py>(
    operator: AffineOperator,
    lhs: &Bound<'py, PyAny>,
    rhs: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let known = lhs.cast::<Uniqued>().or_else(|_| rhs.cast());
    let known = known.map_err(|_| wrong_type("an MLIR AffineExpr", lhs))?;
    let context = known.get().owner(lhs.py())?;
    let operand = |given: &Bound<'py, PyAny>| match given.is_instance_of::<Uniqued>() {
        true => Argument::extract(given),
        false => {
            let value = given.extract()?;
            context.attempt(|ctx| AffineExpr::constant(ctx, value))
        }
    };
    let (lhs, rhs) = (operand(lhs)?, operand(rhs)?);
    wrap(
        context,
        context.with(|ctx| AffineExpr::binary(ctx, operator, lhs, rhs))?,
    )
}

/// MLIR simplifies as it builds, so the result may be of any class.
#[pyfunction]
fn binary_expr<'py>(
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

/// Offers the buffer of the array that `_to_array` gives, which Python 3.11 cannot do by itself.
#[pyclass(frozen, subclass, extends = Uniqued, module = "mlir._native")]
struct UniquedBuffer;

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
        let array = slf.invoke_method(intern!(slf.py(), "_to_array"), ())?;
        // SAFETY: the interpreter gave us this view to fill. The array becomes its exporter.
        match unsafe { ffi::PyObject_GetBuffer(array.as_ptr(), view, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }
}

/// Names a class of types or attributes.
#[pyclass(frozen, eq, hash, name = "TypeID", module = "mlir.ir")]
#[derive(PartialEq, Hash)]
pub struct PyTypeId(pub TypeId);

#[pymethods]
impl PyTypeId {
    #[getter(_CAPIPtr)]
    fn capsule<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::holding("TypeID", slf.get().0.as_raw().ptr.cast_mut(), slf)
    }

    #[staticmethod]
    #[pyo3(name = "_CAPICreate", signature = (capsule, /))]
    fn from_capsule<'py>(capsule: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        capsule::from_capsule("TypeID", capsule)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use {classes::*, dense::*};
    common::register(module)?;
    crate::export!(module: Uniqued, UniquedBuffer, PyTypeId;
        make::make, resource::dense_resource, bind_base_class, bind_class, is_of_kind, set_type_caster,
        binary_expr, dense_elements, dense_of_plain_array)
}
