//! The one error type of this crate and of the compiler.

use std::fmt;

use crate::{BoxError, ErrorKind, Fault};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to compile, link or call, with its cause.
pub struct Error(Box<Fault>);

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self(Box::new(fault))
    }
}

impl Error {
    #[cold]
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Fault::new(kind, message).into()
    }

    #[doc(hidden)]
    pub fn into_fault(self) -> Fault {
        *self.0
    }

    /// The error that `path` could not be read or written, which `action` says.
    #[doc(hidden)]
    pub fn io(action: &str, path: &std::path::Path, cause: std::io::Error) -> Self {
        let message = format!("cannot {action} {}: {cause}", path.display());
        Self::new(ErrorKind::Io, message).caused_by(cause.into())
    }

    #[doc(hidden)]
    pub fn compile(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Compile, message)
    }

    #[doc(hidden)]
    pub fn at(mut self, location: Option<String>) -> Self {
        self.0.location = location;
        self
    }

    #[doc(hidden)]
    pub fn caused_by(mut self, cause: BoxError) -> Self {
        self.0.cause = Some(cause);
        self
    }

    /// Says what was being done when the error arose.
    #[cold]
    #[doc(hidden)]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The description, without the location.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the source the operation that failed stands, usually as `file:line:column`.
    pub fn location(&self) -> Option<&str> {
        self.0.location.as_deref()
    }

    /// The error, with MLIR's diagnostics, if parsing, verifying or a pass failed.
    #[cfg(feature = "compiler")]
    pub fn ir_error(&self) -> Option<&mlir_core::Error> {
        self.0.cause.as_ref()?.downcast_ref()
    }

    /// The error that a host callback returned, exactly as it returned it.
    ///
    /// # Errors
    /// Gives `self` back if it is any other error.
    pub fn into_callback_error(mut self) -> Result<BoxError, Self> {
        if self.0.kind == ErrorKind::Callback
            && let Some(cause) = self.0.cause.take()
        {
            return Ok(cause);
        }
        Err(self)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.location()
            .map_or(Ok(()), |location| write!(f, " (at {location})"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}

#[cfg(feature = "compiler")]
impl From<mlir_core::Error> for Error {
    fn from(error: mlir_core::Error) -> Self {
        Self::compile(error.to_string()).caused_by(Box::new(error))
    }
}
