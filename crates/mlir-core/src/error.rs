//! The one error type.

use crate::Diagnostic;
use std::{any::Any, fmt};

/// The result of anything that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn std::error::Error + Send + Sync>;

/// Why a request was refused, with the diagnostics that MLIR gave.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    diagnostics: Vec<Diagnostic>,
    source: Option<Source>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An id names an object that may no longer exist.
    Stale(StaleCause),
    /// Something belongs to another context.
    ForeignContext,
    /// What would be destroyed or transformed is still used from outside.
    InUse,
    /// An op or block cannot go where it was sent.
    InvalidMove,
    /// An index is past the end.
    OutOfRange,
    /// An argument is of the wrong kind, or a value does not fit its type.
    InvalidArgument,
    /// There is no dialect, op, symbol or function of that name.
    NotFound,
    /// Text or bytecode could not be read.
    Parse,
    /// The IR does not verify.
    Verification,
    /// A pass pipeline is malformed.
    Pipeline,
    /// A pass, a rewrite or a transform failed.
    Pass,
    /// A pass or pattern tried to edit IR outside the op that it runs on.
    OutsideScope,
    /// Nesting would exceed [`MAX_NESTING`](crate::MAX_NESTING).
    TooDeep,
    /// A callback panicked, or returned an error made by [`Error::callback`].
    Callback,
    /// The IR could not be written as bytecode or LLVM IR.
    Export,
    /// A file could not be read.
    Io,
    /// There is not enough memory for a large source, attribute, text or bytecode.
    OutOfMemory,
    /// A conversion pattern does not apply to its op. See [`Error::decline`].
    Declined,
}

/// What made an id stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StaleCause {
    /// The object was erased.
    Erased,
    /// An op or block around the object was erased.
    ParentErased,
    /// A pass, rewrite driver or transform ran on an op around the object.
    Pass,
    /// It happened so many objects ago that the cause is no longer recorded.
    Forgotten,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            diagnostics: Vec::new(),
            source: None,
        }))
    }

    /// Wraps a callback's own error or message, to be returned from a pass, pattern or builder closure.
    pub fn callback(source: impl Into<Source>) -> Self {
        let source = source.into();
        let mut error = Self::new(ErrorKind::Callback, source.to_string());
        error.0.source = Some(source);
        error
    }

    /// What a [conversion](crate::convert) pattern returns if it does not apply to its op. If no other
    /// pattern does, the conversion's error gives the reason.
    pub fn decline(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::Declined, reason)
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the diagnostics.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The errors that MLIR reported, with their locations and notes.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0.diagnostics
    }

    /// Takes back what was given to [`Error::callback`].
    pub fn take_source(&mut self) -> Option<Source> {
        self.0.source.take()
    }

    pub(crate) fn with_diagnostics(
        mut self,
        diagnostics: impl IntoIterator<Item = Diagnostic>,
    ) -> Self {
        self.0.diagnostics.extend(diagnostics);
        self
    }

    pub(crate) fn because(mut self, cause: &str) -> Self {
        self.0.message = format!("{}: {cause}", self.0.message);
        self
    }

    /// Adds a hint to the first diagnostic, which is all that some callers show.
    pub(crate) fn with_hint(mut self, hint: &str) -> Self {
        match self.0.diagnostics.first_mut() {
            Some(first) => first.message = format!("{}; {hint}", first.message),
            None => return self.because(hint),
        }
        self
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    #[cold]
    pub(crate) fn foreign(what: &str) -> Self {
        Self::new(
            ErrorKind::ForeignContext,
            format!("the {what} belongs to another context"),
        )
    }

    #[cold]
    pub(crate) fn stale(what: &str, cause: StaleCause) -> Self {
        let why = match cause {
            StaleCause::Erased => "it was erased",
            StaleCause::ParentErased => "its parent was erased",
            StaleCause::Pass => "a pass or rewrite ran on an operation around it; look it up again",
            StaleCause::Forgotten => "it was erased, or a pass ran on an operation around it",
        };
        Self::new(
            ErrorKind::Stale(cause),
            format!("the {what} has been invalidated: {why}"),
        )
    }

    pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let text = payload
            .downcast_ref::<&str>()
            .copied()
            .or_else(|| payload.downcast_ref::<String>().map(|s| &**s));
        Self::new(
            ErrorKind::Callback,
            format!("a callback panicked: {}", text.unwrap_or("(no message)")),
        )
    }
}

/// Checks an index, and gives it in the type that the C API takes.
#[inline]
pub(crate) fn in_range(what: &str, index: usize, count: usize) -> Result<isize> {
    if index < count {
        return Ok(index as isize);
    }
    Err(Error::new(
        ErrorKind::OutOfRange,
        format!("{what} index {index} is out of range: there are {count}"),
    ))
}

/// Runs user code, turning a panic into an error so that it never unwinds into C.
pub(crate) fn guard<T>(callback: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(callback))
        .unwrap_or_else(|panic| Err(Error::panicked(panic)))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.diagnostics()
            .iter()
            .try_for_each(|diagnostic| write!(f, "\n{diagnostic}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
