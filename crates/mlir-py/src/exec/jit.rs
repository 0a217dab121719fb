//! The native half of `mlir.jit`.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::Arc;

use mlir_exec::{
    BoxError, Cache, Compiler, DynBuffer, DynValue, Foreign, Parameter, Source, ValueType,
};
use pyo3::exceptions::{PyRecursionError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

use super::arrays::{self, Held};
use super::profile::Profile;
use super::{plain_call, raised, translate};
use crate::context::{Raised, Turns};
use crate::gil;
use crate::ir::OperationBase;

/// A callback that calls a kernel uses more stack than Python's limit on recursion allows for.
const STACK_FOR_A_CALLBACK: usize = 128 << 10;

/// The base of `mlir.jit._Compiled`.
#[pyclass(frozen, subclass, module = "mlir._native")]
pub struct BaseProgram {
    program: mlir_exec::Program,
    /// The functions that the code calls, whose references its closures share. Every kernel holds
    /// this object, so it alone shows them to the garbage collector.
    symbols: Vec<Arc<Py<PyAny>>>,
}

/// The fields of `mlir._settings.Settings` that the compiler needs.
#[derive(FromPyObject)]
struct Settings {
    source_name: String,
    checked: bool,
    strict: bool,
    optimize: bool,
    max_vector_bits: Option<usize>,
    schedule: Option<String>,
    pipeline: Option<String>,
    shared_libs: Vec<PathBuf>,
    cache: bool,
    profile: bool,
    donations: Vec<(String, usize, usize)>,
}

impl Settings {
    fn compiler(&self) -> Compiler {
        let mut compiler = Compiler::new()
            .checked(self.checked)
            .strict(self.strict)
            .optimize(self.optimize)
            .profile(self.profile)
            .interrupt_check(run_signal_handlers);
        compiler = self
            .max_vector_bits
            .into_iter()
            .fold(compiler, Compiler::max_vector_bits);
        for (function, argument, result) in &self.donations {
            compiler = compiler.donate(function, *argument, *result);
        }
        if self.cache {
            compiler = compiler.cache(Cache::user());
        }
        compiler = self.schedule.iter().fold(compiler, Compiler::schedule);
        compiler = self.pipeline.iter().fold(compiler, Compiler::pipeline);
        self.shared_libs.iter().fold(compiler, Compiler::shared_lib)
    }

    /// Gives an op, a path or bytes to `compile`, which runs without the GIL.
    fn with_source<T: Send>(
        &self,
        source: &Bound<'_, PyAny>,
        compile: impl FnOnce(Source<'_>) -> mlir_exec::Result<T> + Send,
    ) -> PyResult<T> {
        let py = source.py();
        let outcome = if let Ok(op) = source.cast::<OperationBase>() {
            let (context, id) = (op.get().handle()?.context(py), op.get().handle()?.id);
            context.with_detached("", |ctx| Ok(compile(ctx.op(id)?.into())))?
        } else if source.is_instance_of::<PyString>() {
            let path: PathBuf = source.extract()?;
            py.detach(|| compile((&path).into()))
        } else {
            let bytes = source.cast::<PyBytes>()?.as_bytes();
            py.detach(|| compile(Source::named(bytes, &self.source_name)))
        };
        outcome.map_err(|error| translate(py, error))
    }
}

/// Python runs signal handlers only on its main thread, so no other needs to wait for the GIL.
fn run_signal_handlers() -> Result<(), BoxError> {
    // SAFETY: both calls only ask for a number.
    #[cfg(target_os = "linux")]
    if unsafe { libc::gettid() != libc::getpid() } {
        return Ok(());
    }
    let handled = Python::try_attach(|py| py.check_signals());
    (handled.unwrap_or(Ok(()))).map_err(|error| BoxError::from(Raised(error)))
}

/// A kernel's arguments, to cross `Python::detach`, which stays on one thread but cannot say so.
struct SameThread<'a>(&'a [Foreign<'a>]);

// SAFETY: the arguments never leave their thread, and hold nothing of Python's.
unsafe impl Send for SameThread<'_> {}

fn call_back(
    callback: &Bound<'_, PyAny>,
    arguments: &[Foreign<'_>],
    types: &[ValueType],
) -> PyResult<Vec<DynValue>> {
    if stacker::remaining_stack().is_some_and(|left| left < STACK_FOR_A_CALLBACK) {
        let message = "too little of the thread's stack is left for a kernel's callback";
        return Err(PyRecursionError::new_err(message));
    }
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
    let convert = |(result, ty): (&Bound<'_, PyAny>, &ValueType)| match Held::new(result, ty)? {
        Held::Scalar(scalar) => Ok(DynValue::Scalar(scalar)),
        Held::Array(array) => DynBuffer::copy_of(&array.as_foreign())
            .map(DynValue::Array)
            .map_err(|error| translate(callback.py(), error)),
    };
    results.iter().zip(types).map(convert).collect()
}

#[pymethods]
impl BaseProgram {
    /// `source` is an op, or bytes that hold text, bytecode or, if `is_saved`, a saved program.
    #[new]
    fn new(
        source: &Bound<'_, PyAny>,
        is_saved: bool,
        settings: Settings,
        callables: BTreeMap<String, Py<PyAny>>,
        addresses: BTreeMap<String, (usize, Py<PyAny>)>,
    ) -> PyResult<Self> {
        let (py, mut compiler, mut symbols) = (source.py(), settings.compiler(), Vec::new());
        for (name, (address, function)) in addresses {
            symbols.push(Arc::new(function));
            compiler = compiler.symbol(name, std::ptr::with_exposed_provenance(address));
        }
        for (name, callable) in callables {
            let callback = Arc::new(callable);
            symbols.push(callback.clone());
            compiler = compiler.dynamic_callback(name, move |arguments, types| {
                let called =
                    Python::try_attach(|py| call_back(callback.bind(py), arguments, types));
                called
                    .ok_or("the interpreter is shutting down")?
                    .map_err(|error| BoxError::from(Raised(error)))
            });
        }
        // SAFETY: as with ctypes, whoever compiles code vouches for what no check covers.
        let compile = |source: Source<'_>| unsafe { compiler.compile(source) };
        let program = if is_saved {
            let bytes = source.cast::<PyBytes>()?.as_bytes();
            // SAFETY: as with pickles, whoever loads a program trusts it.
            let loaded = py.detach(|| unsafe { compiler.load_bytes(bytes) });
            loaded.map_err(|error| translate(py, error))?
        } else {
            settings.with_source(source, compile)?
        };
        Ok(Self { program, symbols })
    }

    /// `source` is an op, or bytes that hold text or bytecode.
    #[staticmethod]
    fn write_library(
        source: &Bound<'_, PyAny>,
        path: PathBuf,
        settings: Settings,
        target: Option<String>,
        cpu: Option<String>,
    ) -> PyResult<()> {
        let compiler = target.iter().fold(settings.compiler(), Compiler::target);
        let compiler = cpu.iter().fold(compiler, Compiler::cpu);
        settings.with_source(source, |source| compiler.write_library(source, path))
    }

    fn kernel(slf: &Bound<'_, Self>, name: &str) -> PyResult<Kernel> {
        let found = slf.get().program.kernel(name);
        let kernel = found.map_err(|error| translate(slf.py(), error))?;
        let parameters = kernel.signature().parameters().iter().enumerate();
        let donation = |(index, parameter): (_, &Parameter)| Some((parameter.donated_to()?, index));
        Ok(Kernel {
            donated: parameters.filter_map(donation).collect(),
            kernel,
            program: slf.clone().unbind(),
        })
    }

    fn kernel_names(&self) -> Vec<&str> {
        self.program.kernel_names().collect()
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let bytes = py.detach(|| self.program.to_bytes());
        crate::text::bytes(py, &bytes.map_err(|error| translate(py, error))?)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.program.save(path))
            .map_err(|error| translate(py, error))
    }

    fn has_variables(&self) -> bool {
        self.program.has_variables()
    }

    fn timings(&self) -> String {
        self.program.timings().to_string()
    }

    fn explain(&self) -> String {
        self.program.explain().to_string()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.symbols
            .iter()
            .try_for_each(|symbol| visit.call(&**symbol))
    }
}

/// A compiled function. It may be called from many threads at once, and pickled.
#[pyclass(frozen, weakref, module = "mlir.jit")]
pub struct Kernel {
    kernel: mlir_exec::Kernel,
    #[pyo3(get, name = "_program")]
    program: Py<BaseProgram>,
    /// For each result that is left in an argument, that argument.
    donated: BTreeMap<usize, usize>,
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
        let parameters = self.kernel.signature().parameters();
        if args.len() != parameters.len() {
            let (signature, wanted, given) =
                (self.kernel.signature(), parameters.len(), args.len());
            return Err(PyTypeError::new_err(format!(
                "{signature} takes {wanted} arguments, but was given {given}"
            )));
        }
        let mut layouts = [MaybeUninit::uninit(); _];
        let (mut values, mut holds) = (plain_call::Values::new(), plain_call::Holds::new());
        match plain_call::read(args, parameters, &mut layouts, &mut values, &mut holds) {
            Some(()) => self.run(args, &values),
            None => self.adapt_and_run(args),
        }
    }

    /// Calls it once, and says where the time went. It must have been compiled with `profile=True`.
    #[pyo3(signature = (*args))]
    fn profile(&self, args: &Bound<'_, PyTuple>) -> PyResult<Profile> {
        let call = || Ok::<_, BoxError>(self.__call__(args, None).map_err(Raised)?);
        let profiled = self.kernel.program().profile(call);
        let profile = profiled.map_err(|error| match error.downcast() {
            Ok(own) => translate(args.py(), *own),
            Err(other) => raised(other),
        });
        Ok(Profile(profile?.1))
    }

    #[getter]
    fn __name__(&self) -> &str {
        self.kernel.signature().name()
    }

    fn __repr__(&self) -> String {
        format!("<mlir.jit.Kernel {}>", self.kernel.signature())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.program
            .bind(py)
            .call_method1("reduce", (self.__name__(),))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.program)
    }
}

impl Kernel {
    #[inline]
    fn run<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        values: &[Foreign<'_>],
    ) -> PyResult<Bound<'py, PyAny>> {
        // How long a kernel runs cannot be told from its arguments, so the GIL is always released.
        let (py, values) = (args.py(), SameThread(values));
        let results = py.detach(|| self.kernel.call_foreign({ values }.0));
        let results = results.map_err(|error| translate(py, error))?;
        match self.donated.is_empty() {
            true => arrays::results(py, results),
            false => self.with_donated(args, results),
        }
    }

    /// The results as the source has them, with each donated argument in its result's place.
    fn with_donated<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        results: Vec<DynValue>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let each = (results.into_iter()).map(|value| arrays::results(args.py(), vec![value]));
        let mut all = each.collect::<PyResult<Vec<_>>>()?;
        for (&result, &argument) in &self.donated {
            all.insert(result, args.get_item(argument)?);
        }
        match all.len() {
            1 => Ok(all.remove(0)),
            _ => Ok(PyTuple::new(args.py(), all)?.into_any()),
        }
    }

    #[inline(never)]
    fn adapt_and_run<'py>(&self, args: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (py, parameters) = (args.py(), self.kernel.signature().parameters());
        let mut held = SmallVec::<[Held<'_>; 6]>::new();
        for (index, (given, parameter)) in args.iter_borrowed().zip(parameters).enumerate() {
            let adapted = Held::new(&given, parameter.ty());
            held.push(adapted.map_err(|error| self.blame(py, index, error))?);
        }
        self.run(
            args,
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
