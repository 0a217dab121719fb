//! The native half of `mlir.jit`.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::path::PathBuf;

use mlir_exec::{BoxError, Compiler, DynBuffer, DynValue, Foreign, ValueType};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use smallvec::SmallVec;

use super::arrays::{self, Held};
use super::{plain_call, translate};
use crate::context::{Raised, SameThread, Turns};
use crate::gil;
use crate::ir::OperationBase;

#[pyclass(frozen, module = "mlir._native")]
pub struct Program(mlir_exec::Program);

fn call_back(
    callback: &Bound<'_, PyAny>,
    arguments: &[Foreign<'_>],
    types: &[ValueType],
) -> PyResult<Vec<DynValue>> {
    let returned = arrays::call_with_copies(callback, arguments)?;
    let results = match types.len() {
        0 => return Ok(Vec::new()),
        1 => [returned].into_iter().collect(),
        _ => gil::each(&returned, |item| Ok(item.clone()))?,
    };
    if results.len() != types.len() {
        let (wanted, given) = (types.len(), results.len());
        return Err(PyTypeError::new_err(format!(
            "the callback must return {wanted} values, not {given}"
        )));
    }
    let convert =
        |(result, ty): (&Bound<'_, PyAny>, &ValueType)| match Held::new(result, ty.is_array())? {
            Held::Scalar(scalar) => Ok(DynValue::Scalar(scalar)),
            Held::Array(array) => DynBuffer::copy_of(&array.as_foreign())
                .map(DynValue::Array)
                .map_err(|error| translate(callback.py(), error)),
        };
    results.iter().zip(types).map(convert).collect()
}

#[pymethods]
impl Program {
    /// `source` is an op, bytes that hold text or bytecode, or a file's path.
    #[new]
    #[expect(
        clippy::too_many_arguments,
        reason = "one for each option of `mlir.jit.compile`"
    )]
    fn new(
        source: &Bound<'_, PyAny>,
        callbacks: BTreeMap<String, Py<PyAny>>,
        addresses: BTreeMap<String, usize>,
        shared_libs: Vec<PathBuf>,
        checked: bool,
        strict: bool,
        optimize: bool,
        max_vector_bits: Option<usize>,
    ) -> PyResult<Self> {
        let py = source.py();
        let mut compiler = Compiler::new()
            .checked(checked)
            .strict(strict)
            .optimize(optimize);
        compiler = max_vector_bits
            .into_iter()
            .fold(compiler, Compiler::max_vector_bits);
        compiler = shared_libs.into_iter().fold(compiler, Compiler::shared_lib);
        for (name, address) in addresses {
            compiler = compiler.symbol(name, std::ptr::with_exposed_provenance(address));
        }
        for (name, callback) in callbacks {
            compiler = compiler.dynamic_callback(name, move |arguments, types| {
                let called =
                    Python::try_attach(|py| call_back(callback.bind(py), arguments, types));
                called
                    .ok_or("the interpreter is shutting down")?
                    .map_err(|error| BoxError::from(Raised(error)))
            });
        }
        // SAFETY: as with ctypes, whoever compiles code vouches for it; `checked` is for when they cannot.
        let compile = |source: mlir_exec::Source<'_>| unsafe { compiler.compile(source) };
        let compiled = if let Ok(op) = source.cast::<OperationBase>() {
            let (context, id) = (op.get().handle()?.context(py), op.get().handle()?.id);
            context.with_detached("", |ctx| Ok(compile(ctx.op(id)?.into())))?
        } else if let Ok(bytes) = source.cast::<PyBytes>() {
            let bytes = bytes.as_bytes();
            py.detach(|| compile(bytes.into()))
        } else {
            let path: PathBuf = source.extract()?;
            py.detach(|| compile((&path).into()))
        };
        compiled.map(Self).map_err(|error| translate(py, error))
    }

    /// `pickled` is what the kernel's `__reduce__` gives.
    fn kernel(&self, py: Python<'_>, name: &str, pickled: Py<PyAny>) -> PyResult<Kernel> {
        Ok(Kernel {
            kernel: self.0.kernel(name).map_err(|error| translate(py, error))?,
            pickled,
        })
    }

    fn kernel_names(&self) -> Vec<&str> {
        self.0.kernel_names().collect()
    }

    fn source(&self) -> &[u8] {
        self.0.source()
    }

    fn explain(&self) -> String {
        self.0.explain().to_string()
    }
}

/// A compiled function. It may be called from many threads at once, and pickled.
#[pyclass(frozen, weakref, module = "mlir.jit")]
pub struct Kernel {
    kernel: mlir_exec::Kernel,
    pickled: Py<PyAny>,
}

#[pymethods]
impl Kernel {
    // With `**kwargs`, PyO3 hands the tuple over without looking at it.
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if kwargs.is_some_and(|kwargs| !kwargs.is_empty()) {
            return Err(PyTypeError::new_err("a kernel takes no keyword arguments"));
        }
        let (py, parameters) = (args.py(), self.kernel.signature().parameters());
        if args.len() != parameters.len() {
            let (signature, wanted, given) =
                (self.kernel.signature(), parameters.len(), args.len());
            return Err(PyTypeError::new_err(format!(
                "{signature} takes {wanted} arguments, but was given {given}"
            )));
        }
        let mut layouts = [MaybeUninit::uninit(); _];
        let mut values = plain_call::Values::new();
        match plain_call::read(args, parameters, &mut layouts, &mut values) {
            Some(()) => self.run(py, &values),
            None => self.adapt_and_run(args),
        }
    }

    #[getter]
    fn __name__(&self) -> &str {
        self.kernel.signature().name()
    }

    fn __repr__(&self) -> String {
        format!("<mlir.jit.Kernel {}>", self.kernel.signature())
    }

    fn __reduce__(&self) -> &Py<PyAny> {
        &self.pickled
    }
}

impl Kernel {
    #[inline]
    fn run<'py>(&self, py: Python<'py>, values: &[Foreign<'_>]) -> PyResult<Bound<'py, PyAny>> {
        // How long a kernel runs cannot be told from its arguments, so the GIL is always released.
        let values = SameThread(values);
        let results = py.detach(|| self.kernel.call_foreign(values.into_inner()));
        arrays::results(py, results.map_err(|error| translate(py, error))?)
    }

    #[inline(never)]
    fn adapt_and_run<'py>(&self, args: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (py, parameters) = (args.py(), self.kernel.signature().parameters());
        let mut held = SmallVec::<[Held<'_>; 6]>::new();
        for (index, (given, parameter)) in args.iter_borrowed().zip(parameters).enumerate() {
            let adapted = Held::new(&given, parameter.ty().is_array());
            held.push(adapted.map_err(|error| self.blame(py, index, error))?);
        }
        self.run(
            py,
            &held
                .iter()
                .map(Held::as_foreign)
                .collect::<plain_call::Values<'_>>(),
        )
    }

    #[cold]
    fn blame(&self, py: Python<'_>, index: usize, error: PyErr) -> PyErr {
        if !error.is_instance_of::<PyTypeError>(py) {
            return error;
        }
        let signature = self.kernel.signature();
        let (name, ty) = (signature.name(), signature.parameters()[index].ty());
        PyTypeError::new_err(format!(
            "argument {index} of @{name}, of type {ty}: {}",
            error.value(py)
        ))
    }
}
