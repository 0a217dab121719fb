//! Diagnostics: buffered while MLIR runs, then put in an error or handed to handlers.

use super::global::lock;
use crate::error::guard;
use crate::{Context, ContextId, Error, ErrorKind, Location, Result, ffi, native, sys};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};
use std::{ffi::c_void, fmt};

/// How serious a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// Something is wrong.
    Error,
    /// Something is suspect.
    Warning,
    /// More about another diagnostic.
    Note,
    /// Information.
    Remark,
}

/// A place in a file. Lines and columns count from 1, and columns count bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Position {
    /// The file's name.
    pub file: String,
    /// The line.
    pub line: u32,
    /// The column.
    pub column: u32,
}

/// A message from MLIR about a place in the IR. All but `location` can be read without the context.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How serious it is.
    pub severity: Severity,
    /// What it says.
    pub message: String,
    /// Where it applies.
    pub location: Location,
    /// The first place in a file that the location names.
    pub position: Option<Position>,
    /// The notes attached to it.
    pub notes: Vec<Diagnostic>,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = &self.position {
            write!(f, "{position}: ")?;
        }
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
            Severity::Remark => "remark",
        };
        write!(f, "{severity}: {}", self.message)?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

/// Names an attached diagnostic handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HandlerId(ContextId, u64);

type Handler = Box<dyn FnMut(&Diagnostic) -> bool + Send>;

struct Sink {
    context: ContextId,
    buffer: Mutex<Vec<Diagnostic>>,
}

pub(crate) struct Diagnostics {
    /// Shared with the native handler, which MLIR may call on its worker threads.
    sink: Arc<Sink>,
    handlers: RefCell<Vec<(HandlerId, Handler)>>,
    issued: Cell<u64>,
}

impl Diagnostics {
    /// # Safety
    /// The context must be live, and be destroyed before the result is dropped.
    pub(super) unsafe fn attach(raw: sys::MlirContext, context: ContextId) -> Self {
        unsafe extern "C" fn record(
            raw: sys::MlirDiagnostic,
            sink: *mut c_void,
        ) -> sys::MlirLogicalResult {
            // SAFETY: the sink outlives the context, and the diagnostic lives for this call.
            let (sink, diagnostic) = unsafe {
                (
                    &*sink.cast::<Sink>(),
                    copy(raw, (*sink.cast::<Sink>()).context),
                )
            };
            lock(&sink.buffer).push(diagnostic);
            sys::MlirLogicalResult { value: 1 }
        }
        let sink = Arc::new(Sink {
            context,
            buffer: Mutex::default(),
        });
        // SAFETY: the caller's promise.
        unsafe {
            sys::mlirContextAttachDiagnosticHandler(
                raw,
                Some(record),
                Arc::as_ptr(&sink).cast_mut().cast(),
                None,
            )
        };
        Self {
            sink,
            handlers: RefCell::default(),
            issued: Cell::new(0),
        }
    }

    /// For a sandbox: the same buffer, and no handlers.
    pub(crate) fn share(&self) -> Self {
        Self {
            sink: Arc::clone(&self.sink),
            handlers: RefCell::default(),
            issued: Cell::new(0),
        }
    }

    pub(crate) fn detach_all(&mut self) {
        self.handlers.get_mut().clear();
    }

    pub(crate) fn mark(&self) -> usize {
        lock(&self.sink.buffer).len()
    }

    pub(crate) fn take_since(&self, mark: usize) -> Vec<Diagnostic> {
        lock(&self.sink.buffer).split_off(mark)
    }
}

/// # Safety
/// The diagnostic must be live, and of that context.
unsafe fn copy(raw: sys::MlirDiagnostic, context: ContextId) -> Diagnostic {
    // SAFETY: the caller's promise, and the notes' indices are in range.
    unsafe {
        let location = sys::mlirDiagnosticGetLocation(raw);
        Diagnostic {
            severity: match sys::mlirDiagnosticGetSeverity(raw) {
                sys::MlirDiagnosticSeverity_MlirDiagnosticError => Severity::Error,
                sys::MlirDiagnosticSeverity_MlirDiagnosticWarning => Severity::Warning,
                sys::MlirDiagnosticSeverity_MlirDiagnosticNote => Severity::Note,
                _ => Severity::Remark,
            },
            message: ffi::gather(|write, data| sys::mlirDiagnosticPrint(raw, write, data)),
            location: Location::wrap(context, location),
            position: position(location),
            notes: (0..sys::mlirDiagnosticGetNumNotes(raw))
                .map(|i| copy(sys::mlirDiagnosticGetNote(raw, i), context))
                .collect(),
        }
    }
}

/// # Safety
/// The location must be live.
pub(crate) unsafe fn position(location: sys::MlirLocation) -> Option<Position> {
    // SAFETY: the caller's promise; the getters are used only on a file location.
    crate::stack::with(1 << 20, || unsafe {
        let file = native::mlirCoreFirstFileLocation(location);
        (!file.ptr.is_null()).then(|| Position {
            file: String::from_utf8_lossy(ffi::bytes(sys::mlirIdentifierStr(
                sys::mlirLocationFileLineColRangeGetFilename(file),
            )))
            .into_owned(),
            line: sys::mlirLocationFileLineColRangeGetStartLine(file) as u32,
            column: sys::mlirLocationFileLineColRangeGetStartColumn(file) as u32,
        })
    })
}

impl Context {
    /// Adds a handler for the diagnostics that no [`Error`] carries: warnings, remarks, and errors
    /// of a call that succeeded. Those that no handler takes are dropped; nothing is printed.
    ///
    /// The newest handler is asked first, once MLIR has returned. It answers `true` to keep the
    /// diagnostic from older ones.
    pub fn attach_diagnostic_handler(
        &self,
        handler: impl FnMut(&Diagnostic) -> bool + Send + 'static,
    ) -> HandlerId {
        let id = HandlerId(
            self.id,
            self.diagnostics
                .issued
                .replace(self.diagnostics.issued.get() + 1),
        );
        self.diagnostics
            .handlers
            .borrow_mut()
            .push((id, Box::new(handler)));
        id
    }

    /// Removes a handler, and says whether it was attached.
    pub fn detach_diagnostic_handler(&self, id: HandlerId) -> bool {
        let detached = self
            .diagnostics
            .handlers
            .borrow_mut()
            .extract_if(.., |(other, _)| *other == id)
            .next();
        detached.is_some()
    }

    /// Reports a diagnostic. In a pass or pattern it joins those of the run; elsewhere it goes to the handlers.
    pub fn emit(&self, severity: Severity, location: Location, message: &str) -> Result<()> {
        let diagnostic = self.diagnostic(severity, location, message)?;
        if self.scopes.is_empty() && !self.is_sandbox() {
            return self.deliver(vec![diagnostic]);
        }
        lock(&self.diagnostics.sink.buffer).push(diagnostic);
        Ok(())
    }

    pub(crate) fn diagnostic(
        &self,
        severity: Severity,
        location: Location,
        message: &str,
    ) -> Result<Diagnostic> {
        Ok(Diagnostic {
            severity,
            message: message.to_owned(),
            location,
            position: location.position(self)?,
            notes: Vec::new(),
        })
    }

    /// An error with one diagnostic, for a fault that this crate finds in the IR.
    pub(crate) fn error_at(
        &self,
        kind: ErrorKind,
        summary: &str,
        location: Location,
        message: &str,
    ) -> Error {
        Error::new(kind, summary).with_diagnostics(self.diagnostic(
            Severity::Error,
            location,
            message,
        ))
    }

    fn deliver(&self, diagnostics: Vec<Diagnostic>) -> Result<()> {
        // A handler that reached this context through a thread-local gets no second call meanwhile.
        let Ok(mut handlers) = self.diagnostics.handlers.try_borrow_mut() else {
            return Ok(());
        };
        guard(|| {
            for diagnostic in &diagnostics {
                handlers
                    .iter_mut()
                    .rev()
                    .any(|(_, handler)| handler(diagnostic));
            }
            Ok(())
        })
    }

    /// Runs native code, and gives what it reported along with its result.
    pub(crate) fn capture<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Diagnostic>) {
        let mark = self.diagnostics.mark();
        let result = work();
        (result, self.diagnostics.take_since(mark))
    }

    /// Puts the errors among the diagnostics in a failed result, and hands on the rest.
    pub(crate) fn conclude<T>(&self, result: Result<T>, diagnostics: Vec<Diagnostic>) -> Result<T> {
        match result {
            Ok(value) if diagnostics.is_empty() => Ok(value),
            Ok(value) => self.deliver(diagnostics).map(|()| value),
            Err(error) => {
                let (errors, rest): (Vec<_>, _) = diagnostics
                    .into_iter()
                    .partition(|d| d.severity == Severity::Error);
                self.deliver(rest)?;
                Err(error.with_diagnostics(errors))
            }
        }
    }

    /// Runs native code that gives `None` on failure.
    pub(crate) fn attempt<T>(
        &self,
        kind: ErrorKind,
        summary: &str,
        work: impl FnOnce() -> Option<T>,
    ) -> Result<T> {
        let (result, diagnostics) = self.capture(work);
        self.conclude(result.ok_or_else(|| Error::new(kind, summary)), diagnostics)
    }

    /// Runs native code that says whether it succeeded.
    pub(crate) fn require(
        &self,
        kind: ErrorKind,
        summary: &str,
        work: impl FnOnce() -> bool,
    ) -> Result<()> {
        self.attempt(kind, summary, || work().then_some(()))
    }
}
