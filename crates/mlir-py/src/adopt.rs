//! Opens capsules: ours, and those that native code made.

use std::ffi::c_void;

use mlir_core::{AffineExpr, AffineMap, Attribute, IntegerSet, Location, Type, TypeId, sys};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::context::capsule::{self, Origin, Subject};
use crate::context::{BaseContext, Ctx, DialectRegistry, Turns, entity};
use crate::ir::{Module, Operation, Value};
use crate::passes::native_copy;
use crate::uniqued::PyTypeId;

#[pyfunction]
fn from_capsule<'py>(class_name: &str, capsule: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (py, (pointer, origin)) = (capsule.py(), capsule::contents(class_name, capsule)?);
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
        Subject::Entity(entity) => entity::wrap_as_base(context, entity),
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
    let py = module.py();
    let builtins = py.import("builtins")?;
    // The classes get their `_CAPICreate` from here, so that none needs to know of the others.
    macro_rules! creators {
        ($($class:ty: $name:literal),*) => {$({
            #[pyfunction]
            #[pyo3(name = "_CAPICreate", signature = (capsule, /))]
            fn create<'py>(capsule: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
                from_capsule($name, capsule)
            }
            let method = builtins.call_method1("staticmethod", (wrap_pyfunction!(create, py)?,))?;
            py.get_type::<$class>().setattr("_CAPICreate", method)?;
        })*};
    }
    creators!(
        BaseContext: "Context", DialectRegistry: "DialectRegistry", PyTypeId: "TypeID",
        Module: "Module", Operation: "Operation", Value: "Value"
    );
    crate::export!(module: ; from_capsule)
}
