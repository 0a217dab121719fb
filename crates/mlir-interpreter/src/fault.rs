//! Why a run stopped.

use mlir_core::OpId;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// The classes of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access or a slice leaves its array.
    OutOfBounds,
    /// Sizes that must agree do not.
    SizeMismatch,
    /// An integer is divided by zero, or the least one by -1.
    Division,
    /// A `cf.assert` failed.
    Assertion,
    /// Behaviour that no check has to catch, such as a branch on an undefined value.
    Undefined,
    /// The run took too many steps, or too much memory.
    TooLong,
    /// An op or a type is not implemented.
    Unsupported,
}

/// What stopped a run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{kind:?}: {message}")]
pub struct Fault {
    /// Its class.
    pub kind: FaultKind,
    /// The details.
    pub message: String,
    /// The innermost op that was running.
    pub op: Option<OpId>,
}

impl FaultKind {
    pub(crate) fn because(self, message: impl ToString) -> Fault {
        Fault {
            kind: self,
            message: message.to_string(),
            op: None,
        }
    }
}

impl From<mlir_core::Error> for Fault {
    fn from(error: mlir_core::Error) -> Self {
        FaultKind::Unsupported.because(error)
    }
}

pub(crate) fn unsupported<T>(what: &str) -> Result<T> {
    Err(FaultKind::Unsupported.because(format!("{what} is not implemented")))
}

pub(crate) fn same_sizes(a: &[usize], b: &[usize]) -> Result<()> {
    if a == b {
        return Ok(());
    }
    Err(FaultKind::SizeMismatch.because(format!("{a:?} is not {b:?}")))
}
