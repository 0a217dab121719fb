//! The one native class of types, attributes, locations and affine objects.

use std::ffi::c_void;
use std::sync::LazyLock;

use hashbrown::HashMap;
use mlir_core::{AffineExpr, AffineMap, Attribute, Context, IntegerSet, Location, Type};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::base::{BaseContext, Ctx};
use crate::argument::Argument;
use crate::gil::{self, GilCell, uninitialized, wrong_type};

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

            pub fn to_text(self, ctx: &Context) -> mlir_core::Result<String> {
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
pub struct Uniqued(pub gil::SetOnce<(Py<BaseContext>, Entity)>);

impl Uniqued {
    #[inline]
    pub fn of(context: &Ctx<'_>, entity: Entity) -> Self {
        Self((context.clone().unbind(), entity).into())
    }

    #[inline]
    pub fn parts<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<(&'a Ctx<'py>, Entity)> {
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
}

static BASES: LazyLock<GilCell<HashMap<String, Py<PyType>>>> = LazyLock::new(GilCell::default);

/// Sets the class of the types, say, that have no more specific one, or of a kind of affine expression.
#[pyfunction]
pub fn bind_base_class(cls: Bound<'_, PyType>) -> PyResult<()> {
    gil::require_subclass::<Uniqued>(&cls)?;
    let name = cls.name()?.to_string();
    drop(BASES.with(cls.py(), |bases| bases.insert(name, cls.unbind())));
    Ok(())
}

pub fn wrap_as_base<'py>(context: &Ctx<'py>, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    wrap_as(context, entity.class_name(), entity)
}

pub fn wrap_as<'py>(context: &Ctx<'py>, name: &str, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    let py = context.py();
    let class = BASES.with(py, |bases| Some(bases.get(name)?.bind(py).clone()));
    let class = class.ok_or_else(|| PyRuntimeError::new_err("mlir.ir has not been imported"))?;
    gil::instance(&class, Uniqued::of(context, entity).into()).map(Bound::into_any)
}
