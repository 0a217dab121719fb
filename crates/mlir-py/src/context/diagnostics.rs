//! Hands diagnostics to Python, in an `MLIRError` or to a context's handlers.

use mlir_core::{Diagnostic, Error, ErrorKind, Location, Severity};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::base::Ctx;
use super::entity::wrap_as_base;
use super::errors::{Failure, Raised, Signalled, plain_error};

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
    let unknown = Location::unknown(context.get().turn(context.py())?.context());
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
            wrap_as_base(context, fallback.into())?,
            PyTuple::empty(context.py()),
        );
        diagnostics.push((0, location, error.message(), notes).into_pyobject(context.py())?);
    }
    let message = failure.summary.unwrap_or(error.message());
    Ok(PyErr::from_value(
        context.call_method1("_failure", (message, diagnostics))?,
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
        wrap_as_base(context, location.into())?,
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
pub fn report(context: &Ctx<'_>) -> PyResult<()> {
    let diagnostics = &context.get().take_diagnostics();
    context
        .call_method1("_report", (raw_diagnostics(context, diagnostics)?,))
        .map(drop)
}
