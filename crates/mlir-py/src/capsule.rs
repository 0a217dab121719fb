//! Capsules with upstream's names, through which native code reaches the C API's handles.
//!
//! One of ours also carries an id, so that opening it never trusts its pointer.

use std::ffi::{CStr, c_void};

use mlir_core::{
    AffineExpr, AffineMap, Attribute, BlockId, ContextId, IntegerSet, Location, OpId, Type, TypeId,
    ValueId, sys,
};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{IntoPyObjectExt, ffi};

use crate::context::{BaseContext, Ctx, DialectRegistry, Turns};
use crate::ir::{Module, Operation, Value};
use crate::passes::native_copy;
use crate::uniqued::{Entity, PyTypeId, classes};

const NAMES: [&CStr; 16] = [
    c"mlir.ir.AffineExpr._CAPIPtr",
    c"mlir.ir.AffineMap._CAPIPtr",
    c"mlir.ir.Attribute._CAPIPtr",
    c"mlir.ir.Block._CAPIPtr",
    c"mlir.ir.Context._CAPIPtr",
    c"mlir.ir.DialectRegistry._CAPIPtr",
    c"mlir.ir.IntegerSet._CAPIPtr",
    c"mlir.ir.Location._CAPIPtr",
    c"mlir.ir.Module._CAPIPtr",
    c"mlir.ir.Operation._CAPIPtr",
    c"mlir.ir.Type._CAPIPtr",
    c"mlir.ir.TypeID._CAPIPtr",
    c"mlir.ir.Value._CAPIPtr",
    c"mlir.execution_engine.ExecutionEngine._CAPIPtr",
    c"mlir.passmanager.PassManager._CAPIPtr",
    c"mlir.rewrite.FrozenRewritePatternSet._CAPIPtr",
];

fn name_of(class: &str) -> PyResult<&'static CStr> {
    let is_for_class = |name: &&CStr| {
        name.to_str()
            .is_ok_and(|name| name.rsplit('.').nth(1) == Some(class))
    };
    NAMES
        .into_iter()
        .find(is_for_class)
        .ok_or_else(|| PyValueError::new_err(format!("{class} has no capsule")))
}

#[derive(Clone, Copy)]
pub enum Subject {
    Context,
    Module(OpId),
    Operation(OpId),
    Block(BlockId),
    Value(ValueId),
    Entity(Entity),
}

/// What a capsule of ours stands for.
enum Origin {
    /// IR, which the capsule does not keep alive.
    Ir(sys::MlirContext, ContextId, Subject),
    Object(Py<PyAny>),
}

unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
    // SAFETY: `seal` made this capsule, and gave it this box. The interpreter holds the GIL here.
    let origin = unsafe { Box::from_raw(ffi::PyCapsule_GetContext(capsule).cast::<Origin>()) };
    if let Origin::Object(object) = *origin {
        // SAFETY: as above. PyO3 does not know that this thread is attached, and would defer this.
        unsafe { ffi::Py_DECREF(object.into_ptr()) }
    }
}

fn seal<'py>(
    py: Python<'py>,
    class: &str,
    pointer: *mut c_void,
    origin: Origin,
) -> PyResult<Bound<'py, PyCapsule>> {
    // SAFETY: the name is static. The destructor is set only once the context that it frees is.
    unsafe {
        let capsule = Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(pointer, name_of(class)?.as_ptr(), None),
        )?;
        ffi::PyCapsule_SetContext(capsule.as_ptr(), Box::into_raw(Box::new(origin)).cast());
        ffi::PyCapsule_SetDestructor(capsule.as_ptr(), Some(DESTROY));
        Ok(capsule.cast_into_unchecked())
    }
}

/// The one address that marks a capsule as ours.
static DESTROY: ffi::PyCapsule_Destructor = destroy;

pub fn make<'py>(context: &Ctx<'py>, subject: Subject) -> PyResult<Bound<'py, PyCapsule>> {
    let (raw, (class, pointer)) = context.with(|ctx| {
        let named = match subject {
            Subject::Context => ("Context", ctx.as_raw().ptr),
            // The C API's handle of a module is the address of its op.
            Subject::Module(op) => ("Module", ctx.op(op)?.as_raw().ptr),
            Subject::Operation(op) => ("Operation", ctx.op(op)?.as_raw().ptr),
            Subject::Block(block) => ("Block", ctx.block(block)?.as_raw().ptr),
            Subject::Value(value) => ("Value", ctx.value(value)?.as_raw().ptr.cast_mut()),
            Subject::Entity(entity) => (entity.class_name(), entity.pointer(ctx)?.cast_mut()),
        };
        Ok((ctx.as_raw(), named))
    })?;
    if !matches!(subject, Subject::Context | Subject::Entity(_)) {
        context
            .get()
            .state
            .with(context.py(), |state| state.is_exposed = true);
    }
    seal(
        context.py(),
        class,
        pointer,
        Origin::Ir(raw, context.get().id, subject),
    )
}

/// A capsule that keeps `object` alive, and gives it back when opened.
pub fn holding<'py>(
    class: &str,
    pointer: *mut c_void,
    object: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyCapsule>> {
    seal(
        object.py(),
        class,
        pointer,
        Origin::Object(object.clone().unbind()),
    )
}

/// A capsule for an object that is not the C API's, and so means something only to `from_capsule`.
#[pyfunction]
fn opaque_capsule<'py>(
    class_name: &str,
    object: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyCapsule>> {
    holding(class_name, object.as_ptr().cast(), object)
}

#[pyfunction]
pub fn from_capsule<'py>(
    class_name: &str,
    capsule: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, name, object) = (capsule.py(), name_of(class_name)?, capsule.as_ptr());
    // SAFETY: this takes any object.
    if unsafe { ffi::PyCapsule_IsValid(object, name.as_ptr()) } == 0 {
        return Err(PyTypeError::new_err(format!(
            "expected a capsule named {name:?}, got {}",
            capsule.repr()?
        )));
    }
    // SAFETY: it is a capsule of that name. With our destructor, its context is an `Origin`.
    let (pointer, origin) = unsafe {
        let is_ours = ffi::PyCapsule_GetDestructor(object)
            .is_some_and(|found| std::ptr::fn_addr_eq(found, DESTROY));
        let origin = is_ours.then(|| &*ffi::PyCapsule_GetContext(object).cast::<Origin>());
        (ffi::PyCapsule_GetPointer(object, name.as_ptr()), origin)
    };
    match origin {
        Some(Origin::Object(object)) => Ok(object.bind(py).clone()),
        Some(&Origin::Ir(raw, id, subject)) => {
            let context = BaseContext::of_raw(py, raw)?.filter(|context| context.get().id == id);
            let gone =
                || PyRuntimeError::new_err("the capsule has been invalidated: its context is gone");
            open(&context.ok_or_else(gone)?, subject)
        }
        // SAFETY: native code that names a capsule so vouches for the handle in it.
        None => unsafe { open_foreign(py, class_name, pointer) },
    }
}

fn open<'py>(context: &Ctx<'py>, subject: Subject) -> PyResult<Bound<'py, PyAny>> {
    match subject {
        Subject::Context => Ok(context.clone().into_any()),
        Subject::Module(op) => Module::wrap(context, op).map(Bound::into_any),
        Subject::Operation(op) => Operation::wrap(context, op).map(Bound::into_any),
        Subject::Block(block) => crate::ir::Block::wrap(context, block),
        Subject::Value(value) => Value::wrap_as_base(context, value),
        Subject::Entity(entity) => classes::wrap_as_base(context, entity),
    }
}

fn owner(py: Python<'_>, raw: sys::MlirContext) -> PyResult<Ctx<'_>> {
    let foreign =
        || PyValueError::new_err("the capsule's context was not made by `mlir.ir.Context`");
    BaseContext::of_raw(py, raw)?.ok_or_else(foreign)
}

/// # Safety
/// `pointer` must be a live handle of the C API's type for that class.
unsafe fn open_foreign<'py>(
    py: Python<'py>,
    class: &str,
    pointer: *mut c_void,
) -> PyResult<Bound<'py, PyAny>> {
    macro_rules! adopt {
        ($handle:ident, $context_of:expr, |$ctx:ident, $raw:ident| $subject:expr) => {{
            let $raw = sys::$handle { ptr: pointer };
            // SAFETY: the caller's promise.
            let context = owner(py, unsafe { $context_of($raw) })?;
            // SAFETY: the caller's promise. A new tree's previous owner gives it up by passing it.
            let subject = context.with(|$ctx| unsafe { Ok($subject) })?;
            open(&context, subject)
        }};
    }
    macro_rules! entity {
        ($kind:ident, $handle:ident, $context_of:ident) => {
            adopt!($handle, sys::$context_of, |ctx, raw| Subject::Entity(
                $kind::from_raw(ctx, raw)?.into()
            ))
        };
    }
    match class {
        "Context" => owner(py, sys::MlirContext { ptr: pointer }).map(Bound::into_any),
        "Module" => adopt!(MlirModule, sys::mlirModuleGetContext, |ctx, raw| {
            Subject::Module(ctx.op_from_raw(sys::mlirModuleGetOperation(raw))?)
        }),
        "Operation" => adopt!(MlirOperation, sys::mlirOperationGetContext, |ctx, raw| {
            Subject::Operation(ctx.op_from_raw(raw)?)
        }),
        "Value" => adopt!(MlirValue, sys::mlirValueGetContext, |ctx, raw| {
            Subject::Value(ctx.value_from_raw(raw)?)
        }),
        "Type" => entity!(Type, MlirType, mlirTypeGetContext),
        "Attribute" => entity!(Attribute, MlirAttribute, mlirAttributeGetContext),
        "Location" => entity!(Location, MlirLocation, mlirLocationGetContext),
        "AffineExpr" => entity!(AffineExpr, MlirAffineExpr, mlirAffineExprGetContext),
        "AffineMap" => entity!(AffineMap, MlirAffineMap, mlirAffineMapGetContext),
        "IntegerSet" => entity!(IntegerSet, MlirIntegerSet, mlirIntegerSetGetContext),
        "TypeID" => {
            PyTypeId(TypeId::from_raw(sys::MlirTypeID { ptr: pointer })).into_bound_py_any(py)
        }
        "PassManager" => {
            // SAFETY: the caller's promise. Python parses the text into a pass manager of its own.
            unsafe { native_copy::text_of(sys::MlirPassManager { ptr: pointer }) }
                .into_bound_py_any(py)
        }
        "DialectRegistry" => {
            // SAFETY: the caller's promise. Passing a registry gives it up.
            unsafe { DialectRegistry::adopt(py, sys::MlirDialectRegistry { ptr: pointer }) }
                .map(Bound::into_any)
        }
        _ => Err(PyValueError::new_err(format!(
            "a {class} can be made only from a capsule of this package"
        ))),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::export!(module: ; from_capsule, opaque_capsule)
}
