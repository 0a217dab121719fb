//! The native half of `mlir.execution_engine`, which checks ctypes arguments against these types.

use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr;

use mlir_exec::{ErrorKind, Layout, LoweredKind, LoweredType, Parameter};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyIndexError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::arrays::HeldArray;
use super::translate;
use crate::context::Turns;
use crate::ir::OperationBase;

/// A lowered type's text and size, and the kind and size of each number or pointer in it.
type Described = (String, usize, Vec<(&'static str, usize)>);

fn describe(ty: &LoweredType) -> Described {
    fn leaves(ty: &LoweredType) -> Vec<(&'static str, usize)> {
        let leaf = |kind| vec![(kind, ty.size())];
        match ty.kind() {
            LoweredKind::Integer(1) => leaf("bool"),
            LoweredKind::Integer(_) => leaf("int"),
            LoweredKind::F32 | LoweredKind::F64 => leaf("float"),
            LoweredKind::F16 | LoweredKind::BF16 => leaf("half"),
            LoweredKind::Pointer => leaf("pointer"),
            LoweredKind::Struct(fields) => fields.iter().flat_map(leaves).collect(),
            LoweredKind::Array(count, item) | LoweredKind::Vector(count, item) => {
                leaves(item).repeat(*count)
            }
            _ => leaf("other"),
        }
    }
    (ty.to_string(), ty.size(), leaves(ty))
}

fn describe_function(
    parameters: &[LoweredType],
    result: Option<&LoweredType>,
) -> (Vec<Described>, Option<Described>) {
    (
        parameters.iter().map(describe).collect(),
        result.map(describe),
    )
}

#[pyclass(frozen, module = "mlir._native")]
pub struct Engine(mlir_exec::Engine);

#[pymethods]
impl Engine {
    #[new]
    fn new(
        py: Python<'_>,
        op: &OperationBase,
        opt_level: i64,
        shared_libs: Vec<PathBuf>,
        pic: bool,
    ) -> PyResult<Self> {
        let level = u32::try_from(opt_level).map_err(|_| {
            PyValueError::new_err(format!(
                "the optimization level must be from 0 to 3, not {opt_level}"
            ))
        })?;
        let (context, id, root) = (
            op.handle()?.context(py),
            op.handle()?.id,
            op.read(py, |op| Ok(op.root().id()))?,
        );
        let signatures = context
            .get()
            .state
            .with(py, |state| state.signatures.get(&root).cloned());
        let builder = mlir_exec::Engine::builder()
            .opt_level(level)
            .pic(pic)
            .signatures(signatures.unwrap_or_default());
        let builder = shared_libs
            .into_iter()
            .fold(builder, |builder, path| builder.shared_lib(path));
        // SAFETY: as with ctypes, whoever loads code vouches for it.
        let built = context.with_detached("", |ctx| Ok(unsafe { builder.build(ctx.op(id)?) }))?;
        built.map(Self).map_err(|error| match error.kind() {
            ErrorKind::InvalidOption => translate(py, error),
            _ => PyRuntimeError::new_err(format!(
                "Failure while creating the ExecutionEngine. {error}"
            )),
        })
    }

    fn register(&self, py: Python<'_>, name: &str, address: usize) -> PyResult<()> {
        // SAFETY: the Python class checks what it can of a callback, and keeps it alive.
        let registered = py.detach(|| unsafe {
            self.0
                .register_symbol(name, ptr::with_exposed_provenance(address))
        });
        registered.map_err(|error| translate(py, error))
    }

    /// The parameters and result of a function that the module only declares.
    fn external_type(&self, name: &str) -> Option<(Vec<Described>, Option<Described>)> {
        self.0
            .external_type(name)
            .map(|(parameters, result)| describe_function(parameters, result))
    }

    fn initialize(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.initialize())
            .map_err(|error| translate(py, error))
    }

    fn has_function(&self, name: &str) -> bool {
        self.0.function_names().any(|known| known == name)
    }

    fn function(&self, py: Python<'_>, name: &str) -> PyResult<Function> {
        py.detach(|| self.0.function(name))
            .map(Function)
            .map_err(|error| translate(py, error))
    }

    fn write_object(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.write_object(path))
            .map_err(|error| translate(py, error))
    }
}

#[pyclass(frozen, module = "mlir._native")]
pub struct Function(mlir_exec::Function);

impl Function {
    fn parameter(&self, index: usize) -> PyResult<&Parameter> {
        let found = self
            .0
            .signature()
            .and_then(|signature| signature.parameters().get(index));
        found.ok_or_else(|| {
            PyIndexError::new_err("the parameter's type before lowering is not known")
        })
    }
}

#[pymethods]
impl Function {
    fn lowered_type(&self) -> (Vec<Described>, Option<Described>) {
        describe_function(self.0.parameters(), self.0.result())
    }

    /// If it was recorded, for each parameter before lowering: its text, and its kind.
    fn source_parameters(&self) -> Option<Vec<(String, &'static str)>> {
        let kind = |parameter: &Parameter| match (parameter.ty().is_array(), parameter.ty().shape())
        {
            (false, _) => "scalar",
            (true, Some(_)) => "ranked",
            (true, None) => "unranked",
        };
        let parameters = self.0.signature()?.parameters().iter();
        Some(
            parameters
                .map(|parameter| (parameter.ty().to_string(), kind(parameter)))
                .collect(),
        )
    }

    /// If it was recorded, for each result before lowering: the name of its element type.
    fn source_result_elements(&self) -> Option<Vec<String>> {
        Some(
            self.0
                .signature()?
                .results()
                .iter()
                .map(|ty| ty.element().to_string())
                .collect(),
        )
    }

    /// Checks the memory of a descriptor, whose own offset is `offset`, against a parameter.
    fn check_array(
        &self,
        index: usize,
        array: &Bound<'_, PyUntypedArray>,
        offset: isize,
    ) -> PyResult<()> {
        let parameter = self.parameter(index)?;
        parameter
            .check_foreign(&HeldArray::new(array)?.as_foreign())
            .map_err(|error| translate(array.py(), error))?;
        let fixed = match parameter.ty().layout() {
            Layout::Contiguous => Some(0),
            Layout::Strided { offset, .. } => *offset,
            _ => None,
        };
        if fixed.is_some_and(|fixed| fixed != offset) {
            return Err(PyValueError::new_err(format!(
                "expected {}, but the descriptor has offset {offset}",
                parameter.ty()
            )));
        }
        Ok(())
    }

    #[getter]
    fn packed_address(&self) -> usize {
        self.0.packed_address().expose_provenance()
    }

    /// Calls the function with the address of an array of pointers to its arguments and result.
    fn call_packed(&self, py: Python<'_>, slots: usize) -> PyResult<()> {
        let count = self.0.parameters().len() + usize::from(self.0.result().is_some());
        if slots == 0 && count > 0 {
            return Err(PyValueError::new_err(
                "the pointer to the packed arguments is null",
            ));
        }
        // SAFETY: this is ctypes' level: the Python class has checked what can be checked.
        let called = py.detach(|| unsafe {
            let first = ptr::with_exposed_provenance::<*mut c_void>(slots);
            self.0.invoke_packed(if count == 0 {
                &[]
            } else {
                std::slice::from_raw_parts(first, count)
            })
        });
        called.map_err(|error| translate(py, error))
    }
}
