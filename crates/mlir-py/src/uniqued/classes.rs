//! Which Python class a type or an attribute gets.

use std::ffi::c_void;
use std::sync::{LazyLock, Mutex, PoisonError};

use hashbrown::HashMap;
use mlir_core::{
    AffineExpr, AffineExprKind, AffineOperator, Attribute, Context, Type, TypeId, sys,
};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::{Entity, PyTypeId, Uniqued, UniquedBuffer};
use crate::calls::Invoke;
use crate::context::{Ctx, Turns, plain_error};
use crate::gil::{self, GilCell, Unowned};

type IdOf = unsafe extern "C" fn() -> sys::MlirTypeID;

/// Tells apart kinds that share an id, or gathers kinds that do not.
#[derive(Clone, Copy)]
enum Test {
    Type(unsafe extern "C" fn(sys::MlirType) -> bool),
    Attribute(unsafe extern "C" fn(sys::MlirAttribute) -> bool),
}

impl Test {
    /// # Safety
    /// `pointer` must be that of `entity`, whose context must be alive.
    unsafe fn passes(self, entity: Entity, ptr: *const c_void) -> bool {
        // SAFETY: the caller's promise. A test reads only what never changes, so it needs no turn.
        unsafe {
            match (self, entity) {
                (Self::Type(test), Entity::Type(_)) => test(sys::MlirType { ptr }),
                (Self::Attribute(test), Entity::Attribute(_)) => test(sys::MlirAttribute { ptr }),
                _ => false,
            }
        }
    }
}

/// The id and the test of the kind that Python calls `name`. An attribute's name starts with `#`.
fn kind(name: &str) -> PyResult<(Option<TypeId>, Option<Test>)> {
    use sys::*;
    let whole = |id: IdOf| (Some(id), None);
    let part_of = |id: IdOf, test| (Some(id), Some(Test::Attribute(test)));
    let (id, test) = match name {
        "float" => (None, Some(Test::Type(mlirTypeIsAFloat))),
        "shaped" => (None, Some(Test::Type(mlirTypeIsAShaped))),
        "builtin.integer" => whole(mlirIntegerTypeGetTypeID),
        "builtin.index" => whole(mlirIndexTypeGetTypeID),
        "builtin.none" => whole(mlirNoneTypeGetTypeID),
        "builtin.bf16" => whole(mlirBFloat16TypeGetTypeID),
        "builtin.f16" => whole(mlirFloat16TypeGetTypeID),
        "builtin.f32" => whole(mlirFloat32TypeGetTypeID),
        "builtin.f64" => whole(mlirFloat64TypeGetTypeID),
        "builtin.tf32" => whole(mlirFloatTF32TypeGetTypeID),
        "builtin.f4E2M1FN" => whole(mlirFloat4E2M1FNTypeGetTypeID),
        "builtin.f6E2M3FN" => whole(mlirFloat6E2M3FNTypeGetTypeID),
        "builtin.f6E3M2FN" => whole(mlirFloat6E3M2FNTypeGetTypeID),
        "builtin.f8E3M4" => whole(mlirFloat8E3M4TypeGetTypeID),
        "builtin.f8E4M3" => whole(mlirFloat8E4M3TypeGetTypeID),
        "builtin.f8E4M3B11FNUZ" => whole(mlirFloat8E4M3B11FNUZTypeGetTypeID),
        "builtin.f8E4M3FN" => whole(mlirFloat8E4M3FNTypeGetTypeID),
        "builtin.f8E4M3FNUZ" => whole(mlirFloat8E4M3FNUZTypeGetTypeID),
        "builtin.f8E5M2" => whole(mlirFloat8E5M2TypeGetTypeID),
        "builtin.f8E5M2FNUZ" => whole(mlirFloat8E5M2FNUZTypeGetTypeID),
        "builtin.f8E8M0FNU" => whole(mlirFloat8E8M0FNUTypeGetTypeID),
        "builtin.complex" => whole(mlirComplexTypeGetTypeID),
        "builtin.tuple" => whole(mlirTupleTypeGetTypeID),
        "builtin.function" => whole(mlirFunctionTypeGetTypeID),
        "builtin.opaque" => whole(mlirOpaqueTypeGetTypeID),
        "builtin.vector" => whole(mlirVectorTypeGetTypeID),
        "builtin.tensor" => whole(mlirRankedTensorTypeGetTypeID),
        "builtin.unranked_tensor" => whole(mlirUnrankedTensorTypeGetTypeID),
        "builtin.memref" => whole(mlirMemRefTypeGetTypeID),
        "builtin.unranked_memref" => whole(mlirUnrankedMemRefTypeGetTypeID),
        "llvm.ptr" => whole(mlirLLVMPointerTypeGetTypeID),
        "llvm.struct" => whole(mlirLLVMStructTypeGetTypeID),
        "pdl.attribute" => whole(mlirPDLAttributeTypeGetTypeID),
        "pdl.operation" => whole(mlirPDLOperationTypeGetTypeID),
        "pdl.range" => whole(mlirPDLRangeTypeGetTypeID),
        "pdl.type" => whole(mlirPDLTypeTypeGetTypeID),
        "pdl.value" => whole(mlirPDLValueTypeGetTypeID),
        "transform.any_op" => whole(mlirTransformAnyOpTypeGetTypeID),
        "transform.any_param" => whole(mlirTransformAnyParamTypeGetTypeID),
        "transform.any_value" => whole(mlirTransformAnyValueTypeGetTypeID),
        "transform.op" => whole(mlirTransformOperationTypeGetTypeID),
        "transform.param" => whole(mlirTransformParamTypeGetTypeID),
        "quantized" => (None, Some(Test::Type(mlirTypeIsAQuantizedType))),
        "quant.any" => whole(mlirAnyQuantizedTypeGetTypeID),
        "quant.uniform" => whole(mlirUniformQuantizedTypeGetTypeID),
        "quant.uniform_per_axis" => whole(mlirUniformQuantizedPerAxisTypeGetTypeID),
        "quant.uniform_sub_channel" => whole(mlirUniformQuantizedSubChannelTypeGetTypeID),
        "quant.calibrated" => whole(mlirCalibratedQuantizedTypeGetTypeID),
        "amdgpu.tdm_base" => whole(mlirAMDGPUTDMBaseTypeGetTypeID),
        "amdgpu.tdm_descriptor" => whole(mlirAMDGPUTDMDescriptorTypeGetTypeID),
        "amdgpu.tdm_gather_base" => whole(mlirAMDGPUTDMGatherBaseTypeGetTypeID),
        "gpu.async_token" => return like("!gpu.async.token"),
        "nvgpu.tensormap.descriptor" => {
            return like(
                "!nvgpu.tensormap.descriptor<tensor = memref<1xf32>, swizzle = none, l2promo = none, oob = zero, interleave = none>",
            );
        }
        "smt.bool" => return like("!smt.bool"),
        "smt.bv" => return like("!smt.bv<1>"),
        "smt.int" => return like("!smt.int"),
        "#gpu.object" => return like(r#"#gpu.object<#nvvm.target, "">"#),
        "#sparse_tensor.encoding" => {
            return like("#sparse_tensor.encoding<{map = (i) -> (i : dense)}>");
        }
        "#builtin.unit" => whole(mlirUnitAttrGetTypeID),
        "#builtin.integer" => whole(mlirIntegerAttrGetTypeID),
        "#bool" => part_of(mlirIntegerAttrGetTypeID, mlirAttributeIsABool),
        "#builtin.float" => whole(mlirFloatAttrGetTypeID),
        "#builtin.string" => whole(mlirStringAttrGetTypeID),
        "#builtin.type" => whole(mlirTypeAttrGetTypeID),
        "#builtin.symbol_ref" => whole(mlirSymbolRefAttrGetTypeID),
        "#flat_symbol_ref" => part_of(mlirSymbolRefAttrGetTypeID, mlirAttributeIsAFlatSymbolRef),
        "#builtin.array" => whole(mlirArrayAttrGetTypeID),
        "#builtin.dictionary" => whole(mlirDictionaryAttrGetTypeID),
        "#builtin.affine_map" => whole(mlirAffineMapAttrGetTypeID),
        "#builtin.integer_set" => whole(mlirIntegerSetAttrGetTypeID),
        "#builtin.strided_layout" => whole(mlirStridedLayoutAttrGetTypeID),
        "#builtin.opaque" => whole(mlirOpaqueAttrGetTypeID),
        "#bool_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseBoolArray),
        "#i8_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI8Array),
        "#i16_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI16Array),
        "#i32_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI32Array),
        "#i64_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI64Array),
        "#f32_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseF32Array),
        "#f64_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseF64Array),
        "#dense" => part_of(
            mlirDenseIntOrFPElementsAttrGetTypeID,
            mlirAttributeIsADenseElements,
        ),
        "#dense_int" => part_of(
            mlirDenseIntOrFPElementsAttrGetTypeID,
            mlirAttributeIsADenseIntElements,
        ),
        "#dense_fp" => part_of(
            mlirDenseIntOrFPElementsAttrGetTypeID,
            mlirAttributeIsADenseFPElements,
        ),
        "#builtin.dense_resource_elements" => (
            None,
            Some(Test::Attribute(mlirAttributeIsADenseResourceElements)),
        ),
        _ => {
            return Err(PyValueError::new_err(format!(
                "there is no kind of type or attribute '{name}'"
            )));
        }
    };
    // SAFETY: these functions take nothing, and give a constant.
    Ok((id.map(|id| TypeId::from_raw(unsafe { id() })), test))
}

/// The kind of an example, for one whose id the C API does not give.
fn like(example: &'static str) -> PyResult<(Option<TypeId>, Option<Test>)> {
    static KNOWN: LazyLock<Mutex<HashMap<&str, TypeId>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if !known.contains_key(example) {
        let ctx = Context::new();
        let id = match example.starts_with('#') {
            true => Attribute::parse(&ctx, example).and_then(|parsed| parsed.type_id(&ctx)),
            false => Type::parse(&ctx, example).and_then(|parsed| parsed.type_id(&ctx)),
        };
        known.insert(example, id.map_err(|error| plain_error(&error))?);
    }
    Ok((known.get(example).copied(), None))
}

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
    bases: HashMap<String, Py<PyType>>,
    by_id: HashMap<TypeId, Choices>,
    /// Counts the changes that can give a type another class.
    version: u64,
}

static REGISTRY: LazyLock<GilCell<Registry>> = LazyLock::new(GilCell::default);

/// Sets the class of the types, say, that have no more specific one, or of a kind of affine expression.
#[pyfunction]
pub fn bind_base_class(cls: Bound<'_, PyType>) -> PyResult<()> {
    gil::require_subclass::<Uniqued>(&cls)?;
    let name = cls.name()?.to_string();
    drop(REGISTRY.with(cls.py(), |registry| {
        registry.bases.insert(name, cls.unbind())
    }));
    Ok(())
}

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

impl Drop for Uniqued {
    #[inline]
    fn drop(&mut self) {
        if let Some((context, Entity::Type(ty))) = self.0.get() {
            // SAFETY: only the object's deallocation drops one that has been filled.
            let py = unsafe { gil::in_destructor() };
            context
                .get()
                .state
                .with(py, |state| Unowned::forget(py, &mut state.types, *ty));
        }
    }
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

pub fn wrap_as_base<'py>(context: &Ctx<'py>, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    wrap_as(context, entity.class_name(), entity)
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

fn wrap_as<'py>(context: &Ctx<'py>, name: &str, entity: Entity) -> PyResult<Bound<'py, PyAny>> {
    let py = context.py();
    let class = REGISTRY.with(py, |registry| {
        Some(registry.bases.get(name)?.bind(py).clone())
    });
    let class = class.ok_or_else(|| PyRuntimeError::new_err("mlir.ir has not been imported"))?;
    fill(gil::blank(&class)?, context, entity)
}

#[inline]
fn fill<'py>(
    object: Bound<'py, Uniqued>,
    context: &Ctx<'py>,
    entity: Entity,
) -> PyResult<Bound<'py, PyAny>> {
    let filled = object.get().0.set((context.clone().unbind(), entity));
    filled.map_err(|_| gil::uninitialized(entity.class_name()))?;
    Ok(object.into_any())
}
