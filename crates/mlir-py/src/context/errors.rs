//! Errors of `mlir-core`, as upstream's exception classes.

use std::fmt;

use mlir_core::{Error, ErrorKind, Location};
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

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
