//! Which Python class a type or an attribute gets.

use std::sync::LazyLock;

use hashbrown::HashMap;
use mlir_core::{AffineExpr, AffineExprKind, AffineOperator, Context, Type, TypeId, sys};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::kinds::{Test, kind};
use crate::calls::Invoke;
use crate::context::entity::{Entity, Uniqued, fill, wrap_as, wrap_as_base};
use crate::context::{Ctx, Turns};
use crate::gil::{self, GilCell, Unowned};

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
        let blank = match self.has_buffer {
            true => gil::blank::<UniquedBuffer>(&class)?.into_super(),
            false => gil::blank(&class)?,
        };
        fill(blank, context, entity)
    }
}

#[derive(Default)]
struct Choices {
    caster: Option<Py<PyAny>>,
    /// The last one whose test passes is used.
    classes: Vec<(Option<Test>, Class)>,
}

#[derive(Default)]
struct Registry {
    by_id: HashMap<TypeId, Choices>,
    /// Counts the changes that can give a type another class.
    version: u64,
}

static REGISTRY: LazyLock<GilCell<Registry>> = LazyLock::new(GilCell::default);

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
    REGISTRY.with(py, |registry| {
        registry.version += 1;
        let classes = &mut registry.by_id.entry(id).or_default().classes;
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
    let replaced = REGISTRY.with(caster.py(), |registry| {
        registry.version += 1;
        let choices = registry.by_id.entry(typeid.0).or_default();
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
    wrap_entity(context, entity.into())
}

fn wrap_entity<'py>(context: &Ctx<'py>, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    let py = context.py();
    match entity {
        Entity::Type(ty) => {
            if let Some(held) = held_type(context, ty) {
                return Ok(held);
            }
        }
        Entity::Attribute(_) => {}
        Entity::AffineExpr(expr) => {
            return wrap_as(context, context.with(|ctx| expr_class(ctx, expr))?, entity);
        }
        _ => return wrap_as_base(context, entity),
    }
    let (id, pointer) = context.with(|ctx| Ok((type_id(ctx, entity)?, entity.pointer(ctx)?)))?;
    let Some(id) = id else {
        return wrap_as_base(context, entity);
    };
    let found = REGISTRY.with(py, |registry| {
        let choices = registry.by_id.get(&id)?;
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
        Some((Some(caster), _)) => caster.invoke((wrap_as_base(context, entity)?,)),
        Some((None, Some(class))) => {
            let object = class.instance(context, entity)?;
            if let Entity::Type(ty) = entity {
                let state = &context.get().state;
                state.with(py, |state| state.types.insert(ty, Unowned::new(&object)));
            }
            Ok(object)
        }
        Some((None, None)) => wrap_as_base(context, entity),
        None => {
            import_dialect_of(context, entity)?;
            REGISTRY.with(py, |registry| _ = registry.by_id.entry(id).or_default());
            wrap_entity(context, entity)
        }
    }
}

/// A program reads the same few types over and over, and their objects never change.
#[inline]
fn held_type<'py>(context: &Ctx<'py>, ty: Type) -> Option<Bound<'py, PyAny>> {
    let py = context.py();
    let version = REGISTRY.with(py, |registry| registry.version);
    context.get().state.with(py, |state| {
        if std::mem::replace(&mut state.types_version, version) != version {
            state.types.clear();
        }
        // SAFETY: a type's object takes itself out of the table before its memory is freed.
        unsafe { state.types.get(&ty)?.upgrade(py) }
    })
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
        .invoke_method("load_dialect_module", (namespace,))
        .map(drop)
}

/// An object of the class that covers all of the entity's id, whatever is more specific.
#[inline]
pub fn wrap_as_broadest<'py>(context: &Ctx<'py>, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    let (py, id) = (context.py(), context.with(|ctx| type_id(ctx, entity))?);
    let class = REGISTRY.with(py, |registry| {
        let (_, class) = registry.by_id.get(&id?)?.classes.first()?;
        Some(class.clone_ref(py))
    });
    match class {
        Some(class) => class.instance(context, entity),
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
