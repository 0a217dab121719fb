//! Which Python class a type or an attribute gets.

use std::sync::LazyLock;

use hashbrown::HashMap;
use mlir_core::{AffineExpr, AffineExprKind, AffineOperator, Context, TypeId, sys};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::kinds::{Test, kind};
use crate::context::entity::{Entity, Uniqued, wrap_as, wrap_as_base};
use crate::context::{Ctx, Turns, defaults, recent};
use crate::gil::{self, GilCell};

/// Offers the buffer of the array that `_to_array` gives, which Python 3.11 cannot do by itself.
#[pyclass(frozen, subclass, extends = Uniqued, module = "mlir._native")]
pub struct UniquedBuffer;

/// Names a class of types or attributes.
#[pyclass(frozen, eq, hash, name = "TypeID", module = "mlir.ir")]
#[derive(PartialEq, Hash)]
pub struct PyTypeId(pub TypeId);

struct Class {
    object: Py<PyType>,
    has_buffer: bool,
}

impl Class {
    #[inline]
    fn clone_ref(&self, py: Python<'_>) -> Self {
        Self {
            object: self.object.clone_ref(py),
            ..*self
        }
    }

    #[inline]
    fn instance<'py>(self, context: &Ctx<'py>, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
        let class = self.object.into_bound(context.py());
        let base = PyClassInitializer::from(Uniqued::of(context, entity));
        match self.has_buffer {
            true => gil::instance(&class, base.add_subclass(UniquedBuffer)).map(Bound::into_any),
            false => gil::instance(&class, base).map(Bound::into_any),
        }
    }
}

#[derive(Default)]
struct Choices {
    caster: Option<Py<PyAny>>,
    /// The last one whose test passes is used.
    classes: Vec<(Option<Test>, Class)>,
}

static REGISTRY: LazyLock<GilCell<HashMap<TypeId, Choices>>> = LazyLock::new(GilCell::default);

#[pyfunction]
pub fn bind_class(name: &str, cls: Bound<'_, PyType>) -> PyResult<Option<PyTypeId>> {
    gil::require_subclass::<Uniqued>(&cls)?;
    let (Some(id), test) = kind(name)? else {
        return Ok(None);
    };
    let (py, has_buffer) = (
        cls.py(),
        gil::require_subclass::<UniquedBuffer>(&cls).is_ok(),
    );
    recent::forget(py);
    REGISTRY.with(py, |registry| {
        let classes = &mut registry.entry(id).or_default().classes;
        let position = if test.is_some() { classes.len() } else { 0 };
        classes.insert(
            position,
            (
                test,
                Class {
                    object: cls.unbind(),
                    has_buffer,
                },
            ),
        );
    });
    Ok(Some(PyTypeId(id)))
}

#[pyfunction]
pub fn set_type_caster(typeid: &PyTypeId, caster: Bound<'_, PyAny>, replace: bool) -> PyResult<()> {
    recent::forget(caster.py());
    let replaced = REGISTRY.with(caster.py(), |registry| {
        let choices = registry.entry(typeid.0).or_default();
        let is_free = choices.caster.is_none() && choices.classes.is_empty();
        (is_free || replace).then(|| choices.caster.replace(caster.clone().unbind()))
    });
    replaced
        .map(drop)
        .ok_or_else(|| PyRuntimeError::new_err("Type caster is already registered"))
}

#[pyfunction]
pub fn is_of_kind(object: &Bound<'_, PyAny>, name: &str) -> PyResult<bool> {
    let Ok(object) = object.cast::<Uniqued>() else {
        return Err(gil::wrong_type("an MLIR type or attribute", object));
    };
    let ((context, entity), (id, test)) = (object.get().parts(object.py())?, kind(name)?);
    context.with(|ctx| match test {
        // SAFETY: the pointer is the entity's, and the context is alive.
        Some(test) => Ok(unsafe { test.passes(entity, entity.pointer(ctx)?) }),
        None => Ok(type_id(ctx, entity)? == id),
    })
}

#[inline]
pub fn type_id(ctx: &Context, entity: Entity) -> mlir_core::Result<Option<TypeId>> {
    match entity {
        Entity::Type(ty) => ty.type_id(ctx).map(Some),
        Entity::Attribute(attribute) => attribute.type_id(ctx).map(Some),
        _ => Ok(None),
    }
}

/// An object of the most specific class, or what the caster registered for its id makes of one.
#[inline]
pub fn wrap<'py>(context: &Ctx<'py>, entity: impl Into<Entity>) -> PyResult<Bound<'py, PyAny>> {
    let entity = entity.into();
    recent::find(context.py(), (entity, false)).map_or_else(|| wrap_entity(context, entity), Ok)
}

fn wrap_entity<'py>(context: &Ctx<'py>, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    let py = context.py();
    let keep = |object| Ok(keep(context, (entity, false), object));
    match entity {
        Entity::Type(_) | Entity::Attribute(_) => {}
        Entity::AffineExpr(expr) => {
            let class = context.with(|ctx| expr_class(ctx, expr))?;
            return keep(wrap_as(context, class, entity)?);
        }
        _ => return keep(wrap_as_base(context, entity)?),
    }
    let (id, pointer) = context.with(|ctx| Ok((type_id(ctx, entity)?, entity.pointer(ctx)?)))?;
    let Some(id) = id else {
        return wrap_as_base(context, entity);
    };
    let found = REGISTRY.with(py, |registry| {
        let choices = registry.get(&id)?;
        // SAFETY: the pointer is the entity's, and the context is alive.
        let fits =
            |test: &Option<Test>| test.is_none_or(|test| unsafe { test.passes(entity, pointer) });
        let class = choices.classes.iter().rfind(|(test, _)| fits(test));
        let class = class.map(|(_, class)| class.clone_ref(py));
        Some((
            choices
                .caster
                .as_ref()
                .map(|caster| caster.bind(py).clone()),
            class,
        ))
    });
    match found {
        Some((Some(caster), _)) => caster.call1((wrap_as_base(context, entity)?,)),
        Some((None, Some(class))) => keep(class.instance(context, entity)?),
        Some((None, None)) => keep(wrap_as_base(context, entity)?),
        None => {
            import_dialect_of(context, entity)?;
            REGISTRY.with(py, |registry| _ = registry.entry(id).or_default());
            wrap_entity(context, entity)
        }
    }
}

#[inline]
fn keep<'py>(context: &Ctx<'py>, key: recent::Key, object: Bound<'py, PyAny>) -> Bound<'py, PyAny> {
    if defaults::is_current(context) {
        recent::keep(key, &object);
    }
    object
}

/// Lets the dialect's Python module register its classes and casters.
#[cold]
fn import_dialect_of(context: &Ctx<'_>, entity: Entity) -> PyResult<()> {
    let namespace = context.with(|ctx| {
        // SAFETY: the handles are live, and a namespace lasts as long as its context.
        let bytes = unsafe {
            let name = sys::mlirDialectGetNamespace(match entity {
                Entity::Type(ty) => sys::mlirTypeGetDialect(ty.as_raw(ctx)?),
                Entity::Attribute(attribute) => {
                    sys::mlirAttributeGetDialect(attribute.as_raw(ctx)?)
                }
                _ => return Ok(String::new()),
            });
            std::slice::from_raw_parts(name.data.cast(), name.length)
        };
        Ok(String::from_utf8_lossy(bytes).into_owned())
    })?;
    let registry = context.py().import("mlir._ir.registry")?;
    registry
        .call_method1("load_dialect_module", (namespace,))
        .map(drop)
}

/// An object of the class that covers all of the entity's id, whatever is more specific.
#[inline]
pub fn wrap_as_broadest<'py>(context: &Ctx<'py>, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    if let Some(object) = recent::find(context.py(), (entity, true)) {
        return Ok(object);
    }
    let (py, id) = (context.py(), context.with(|ctx| type_id(ctx, entity))?);
    let class = REGISTRY.with(py, |registry| {
        let (_, class) = registry.get(&id?)?.classes.first()?;
        Some(class.clone_ref(py))
    });
    match class {
        Some(class) => Ok(keep(
            context,
            (entity, true),
            class.instance(context, entity)?,
        )),
        None => wrap_as_base(context, entity),
    }
}

fn expr_class(ctx: &Context, expr: AffineExpr) -> mlir_core::Result<&'static str> {
    Ok(match expr.kind(ctx)? {
        AffineExprKind::Dim(_) => "AffineDimExpr",
        AffineExprKind::Symbol(_) => "AffineSymbolExpr",
        AffineExprKind::Constant(_) => "AffineConstantExpr",
        AffineExprKind::Binary(AffineOperator::Add, ..) => "AffineAddExpr",
        AffineExprKind::Binary(AffineOperator::Mul, ..) => "AffineMulExpr",
        AffineExprKind::Binary(AffineOperator::Mod, ..) => "AffineModExpr",
        AffineExprKind::Binary(AffineOperator::FloorDiv, ..) => "AffineFloorDivExpr",
        AffineExprKind::Binary(AffineOperator::CeilDiv, ..) => "AffineCeilDivExpr",
        _ => "AffineExpr",
    })
}
