//! The one error type of this crate.

use std::fmt;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a host callback fails with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The source does not parse or verify, or could not be turned into machine code.
    Compile,
    /// An option has a value outside its range.
    InvalidOption,
    /// A symbol is missing or defined twice, or a library would not load.
    Link,
    /// A file could not be read or written.
    Io,
    /// There is no function of that name.
    NotFound,
    /// A function takes or returns a type that cannot be passed to or from the host.
    Unsupported,
    /// The number of arguments or results is wrong, or the element type of one.
    Type,
    /// An array has the wrong rank or size, or sizes that must agree do not.
    Shape,
    /// The kernel cannot take an array's strides, alignment or byte order.
    Layout,
    /// The kernel may write an array that was passed read-only.
    ReadOnly,
    /// A number does not fit its parameter's type.
    Range,
    /// An assertion, a `checked` operation or an allocation failed in a running kernel.
    Kernel,
    /// A host callback returned an error or panicked.
    Callback,
}

/// A failure to compile, link or call, with its cause.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<String>,
    cause: Option<BoxError>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            location: None,
            cause: None,
        }))
    }

    pub(crate) fn compile(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Compile, message)
    }

    pub(crate) fn at(mut self, location: Option<String>) -> Self {
        self.0.location = location;
        self
    }

    pub(crate) fn caused_by(mut self, cause: BoxError) -> Self {
        self.0.cause = Some(cause);
        self
    }

    /// Says what was being done when the error arose.
    #[cold]
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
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

impl From<mlir_core::Error> for Error {
    fn from(error: mlir_core::Error) -> Self {
        Self::compile(error.to_string()).caused_by(Box::new(error))
    }
}
