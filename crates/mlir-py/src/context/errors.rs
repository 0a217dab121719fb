//! Errors and diagnostics of `mlir-core`, as upstream's exception classes.

use std::fmt;

use mlir_core::{Diagnostic, Error, ErrorKind, Location, Severity};
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::{Ctx, Turns};
use crate::calls::Invoke;
use crate::uniqued::{self, Uniqued};

/// How to word an `MLIRError`.
#[derive(Clone, Copy, Default)]
pub struct Failure {
    /// Upstream's summary. With one, a refused argument is an `MLIRError` too.
    pub summary: Option<&'static str>,
    /// The location for diagnostics that have none.
    pub location: Option<Location>,
}

impl Failure {
    pub fn titled(summary: &'static str) -> Self {
        Self {
            summary: Some(summary),
            location: None,
        }
    }
}

/// A callback's exception on its way through `mlir-core`. Showing it runs no Python code.
#[derive(Debug)]
pub struct Raised(pub PyErr);

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Python callback raised an exception")
    }
}

impl std::error::Error for Raised {}

/// A Python pass has signalled its failure, and has said why in diagnostics if at all.
#[derive(Debug)]
pub struct Signalled;

impl fmt::Display for Signalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Python pass failed")
    }
}

impl std::error::Error for Signalled {}

/// The exception for an error whose diagnostics, if any, are wanted only as text.
pub fn plain_error(error: &Error) -> PyErr {
    use ErrorKind::*;
    let message = error.to_string();
    match error.kind() {
        OutOfMemory => PyMemoryError::new_err(message),
        // Clients match on how the parser's own message starts.
        Pipeline => PyValueError::new_err(match message.strip_prefix("invalid pass pipeline: ") {
            Some(rest) if rest.starts_with("MLIR Textual") => rest.to_owned(),
            _ => message,
        }),
        OutOfRange => PyIndexError::new_err(message),
        ForeignContext | InvalidMove | InvalidArgument | NotFound | TooDeep | Export => {
            PyValueError::new_err(message)
        }
        _ => PyRuntimeError::new_err(message),
    }
}

#[cold]
pub fn translate(context: &Ctx<'_>, mut error: Error, failure: Failure) -> PyResult<PyErr> {
    use ErrorKind::*;
    let is_mlirs = match error.kind() {
        Callback => match error
            .take_source()
            .map(|source| source.downcast::<Raised>())
        {
            Some(Ok(raised)) => return Ok(raised.0),
            Some(Err(other)) => other.is::<Signalled>(),
            None => false,
        },
        Parse | Verification | Pass | Io => true,
        InvalidArgument | TooDeep => failure.summary.is_some(),
        _ => false,
    };
    if !is_mlirs {
        return Ok(plain_error(&error));
    }
    let unknown = context.attempt(|ctx| Location::unknown(ctx))?;
    let fallback = failure.location.unwrap_or(unknown);
    let mut diagnostics = Vec::new();
    for diagnostic in error.diagnostics() {
        let is_placed = diagnostic.location != unknown;
        let location = if is_placed {
            diagnostic.location
        } else {
            fallback
        };
        diagnostics.push(raw_diagnostic(context, diagnostic, location)?);
    }
    if diagnostics.is_empty()
        && failure.summary.is_some()
        && !matches!(error.kind(), Pass | Callback)
    {
        let (location, notes) = (
            uniqued::wrap(context, fallback)?,
            PyTuple::empty(context.py()),
        );
        diagnostics.push((0, location, error.message(), notes).into_pyobject(context.py())?);
    }
    let message = failure.summary.unwrap_or(error.message());
    Ok(PyErr::from_value(
        context.invoke_method("_failure", (message, diagnostics))?,
    ))
}

fn raw_diagnostic<'py>(
    context: &Ctx<'py>,
    diagnostic: &Diagnostic,
    location: Location,
) -> PyResult<Bound<'py, PyTuple>> {
    let severity = match diagnostic.severity {
        Severity::Error => 0,
        Severity::Warning => 1,
        Severity::Note => 2,
        _ => 3,
    };
    let notes = raw_diagnostics(context, &diagnostic.notes)?;
    (
        severity,
        uniqued::wrap(context, location)?,
        &diagnostic.message,
        notes,
    )
        .into_pyobject(context.py())
}

fn raw_diagnostics<'py>(
    context: &Ctx<'py>,
    all: &[Diagnostic],
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    all.iter()
        .map(|one| raw_diagnostic(context, one, one.location))
        .collect()
}

#[cold]
pub fn report(context: &Ctx<'_>, diagnostics: &[Diagnostic]) -> PyResult<()> {
    context
        .invoke_method("_report", (raw_diagnostics(context, diagnostics)?,))
        .map(drop)
}

#[pyfunction]
pub fn emit_error(location: &Bound<'_, Uniqued>, message: &str) -> PyResult<()> {
    let at = uniqued::Argument::extract(location.as_any())?;
    location
        .get()
        .owner(location.py())?
        .with(|ctx| ctx.emit(Severity::Error, at, message))
}
