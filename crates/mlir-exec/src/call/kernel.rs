//! One function of a program.

use std::fmt;

use mlir_runtime::Entry;

use super::{Arguments, DynValue, Foreign, Program, Results};
use crate::{Result, Signature};

/// One function of a [`Program`]. It keeps the program's code alive, and may be called from many
/// threads at once.
#[derive(Clone)]
pub struct Kernel {
    pub(super) entry: Entry,
    pub(super) program: Program,
}

impl Kernel {
    /// What the function takes and returns.
    #[inline]
    pub fn signature(&self) -> &Signature {
        self.entry.signature()
    }

    /// The program that the function belongs to.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Calls the function, as in `kernel.call((2.0f32, &x, &mut out))`. No array is copied.
    ///
    /// # Errors
    /// Before anything is written, if the number of arguments is wrong, or one's element type, rank,
    /// sizes, strides or alignment, or if an array that the kernel may write is not mutable. Later, if
    /// an assertion, an allocation or a callback fails. The kernel stays usable either way.
    #[inline]
    pub fn call(&self, arguments: impl Arguments) -> Result<Vec<DynValue>> {
        self.call_as(arguments)
    }

    /// Calls the function and gives its results static types, as in
    /// `let (sum, rows): (f32, Buffer<f32, Ix1>) = kernel.call_as((&x,))?`.
    ///
    /// # Errors
    /// As for [`call`](Self::call), and, before the kernel runs, if it does not return an `R`.
    #[inline]
    pub fn call_as<R: Results>(&self, arguments: impl Arguments) -> Result<R> {
        self.entry.call_as(arguments)
    }

    /// Calls the kernel with values from outside Rust, adapting them where [`call`](Self::call) refuses.
    ///
    /// Scalars are [converted](crate::Scalar::convert). An array is passed in place if it fits. It is
    /// copied if its strides, alignment or byte order do not, and the elements that the kernel changed
    /// are copied back, even if it fails. Where an array that is written overlaps an input, the kernel
    /// sees each as it was before the call.
    ///
    /// # Errors
    /// As for [`call`](Self::call), except for layouts. Also if outputs share memory, and after the
    /// call, if something else has changed an element that the kernel changed in a copy.
    #[inline]
    pub fn call_foreign(&self, values: &[Foreign<'_>]) -> Result<Vec<DynValue>> {
        self.entry.call_foreign(values)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.signature())
    }
}
