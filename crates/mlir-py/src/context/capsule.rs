//! Capsules with upstream's names, through which native code reaches the C API's handles.
//!
//! One of ours also carries an id, so that opening it never trusts its pointer.

use std::ffi::{CStr, c_void};

use mlir_core::{BlockId, ContextId, OpId, ValueId, sys};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::base::Ctx;
use super::entity::Entity;
use super::turns::Turns;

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
pub enum Origin {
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
pub fn opaque_capsule<'py>(
    class_name: &str,
    object: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyCapsule>> {
    holding(class_name, object.as_ptr().cast(), object)
}

/// A capsule's pointer, and what it stands for if it is one of ours.
pub fn contents<'a>(
    class_name: &str,
    capsule: &'a Bound<'_, PyAny>,
) -> PyResult<(*mut c_void, Option<&'a Origin>)> {
    let (name, object) = (name_of(class_name)?, capsule.as_ptr());
    // SAFETY: this takes any object.
    if unsafe { ffi::PyCapsule_IsValid(object, name.as_ptr()) } == 0 {
        return Err(PyTypeError::new_err(format!(
            "expected a capsule named {name:?}, got {}",
            capsule.repr()?
        )));
    }
    // SAFETY: it is a capsule of that name. With our destructor, its context is an `Origin`.
    Ok(unsafe {
        let is_ours = ffi::PyCapsule_GetDestructor(object)
            .is_some_and(|found| std::ptr::fn_addr_eq(found, DESTROY));
        let origin = is_ours.then(|| &*ffi::PyCapsule_GetContext(object).cast::<Origin>());
        (ffi::PyCapsule_GetPointer(object, name.as_ptr()), origin)
    })
}
