//! One compiled function, and the call of it.

use std::ffi::c_void;
use std::fmt;
use std::ptr::NonNull;

use mlir_runtime::CallState;
use smallvec::SmallVec;

use super::check::QuickCheck;
use super::results::Returned;
use super::{Argument, Arguments, DynValue, Program, Results};
use crate::{Error, ErrorKind, Result, Signature, ValueType};

type Entry = unsafe extern "C" fn(arguments: *const Argument<'_>, results: *mut u64);

/// One function of a [`Program`]. It keeps the program's code alive, and may be called from many
/// threads at once.
#[derive(Clone)]
pub struct Kernel {
    entry: Entry,
    quick_checks: Box<[QuickCheck]>,
    result_words: usize,
    keeps_buffers: bool,
    signature: Signature,
    program: Program,
}

impl Kernel {
    /// # Safety
    /// `entry` is the entry that was generated for `signature`, in the code of `program`.
    pub(super) unsafe fn new(
        entry: NonNull<c_void>,
        signature: Signature,
        program: Program,
    ) -> Self {
        Self {
            // SAFETY: the compiler generates entries with this type.
            entry: unsafe { std::mem::transmute::<NonNull<c_void>, Entry>(entry) },
            quick_checks: signature.parameters.iter().map(QuickCheck::new).collect(),
            result_words: signature.results.iter().map(ValueType::words).sum(),
            keeps_buffers: program.0.interface.keeps_buffers,
            signature,
            program,
        }
    }

    /// What the function takes and returns.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.signature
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
        if !R::fit(&self.signature.results) {
            return Err(self.wrong_results(std::any::type_name::<R>()));
        }
        arguments.lend(
            #[inline(always)]
            |arguments| {
                let mut passes = arguments.len() == self.quick_checks.len();
                for (index, argument) in arguments.iter().enumerate() {
                    passes = passes && self.quick_checks[index].passes(argument);
                }
                if !passes {
                    self.signature.check(arguments)?;
                }
                // SAFETY: the arguments were just checked.
                unsafe { self.run(arguments) }
            },
        )
    }

    #[cold]
    fn wrong_results(&self, wanted: &str) -> Error {
        Error::new(
            ErrorKind::Type,
            format!("{} does not return `{wanted}`", self.signature),
        )
    }

    /// # Safety
    /// The arguments fit the signature.
    #[inline(always)]
    pub(super) unsafe fn run<R: Results>(&self, arguments: &mut [Argument<'_>]) -> Result<R> {
        if self.result_words == 0 {
            // SAFETY: the caller's promise is passed on.
            return unsafe { self.run_into(arguments, &mut []) };
        }
        // SAFETY: as above.
        unsafe { self.run_with_results(arguments) }
    }

    /// Apart from [`run`](Self::run), so that its storage costs other calls nothing.
    ///
    /// # Safety
    /// The arguments fit the signature.
    #[inline(never)]
    unsafe fn run_with_results<R: Results>(&self, arguments: &mut [Argument<'_>]) -> Result<R> {
        let mut words = SmallVec::<[u64; 16]>::from_elem(0, self.result_words);
        // SAFETY: there is room for the results.
        unsafe { self.run_into(arguments, &mut words) }
    }

    /// # Safety
    /// The arguments fit the signature, and `words` has room for the results.
    #[inline(always)]
    unsafe fn run_into<R: Results>(
        &self,
        arguments: &mut [Argument<'_>],
        words: &mut [u64],
    ) -> Result<R> {
        // SAFETY: the program, which holds the check, outlives the call.
        let call = unsafe { CallState::new(self.program.0.interrupt.as_deref()) };
        // SAFETY: whoever compiled the program vouched for it on arguments that fit.
        call.run(|| unsafe { (self.entry)(arguments.as_ptr(), words.as_mut_ptr()) });
        if self.keeps_buffers {
            call.release_blocks();
        }
        if call.failed() {
            return Err(call.take_fault(self.program.0.code.sites()).into());
        }
        // SAFETY: the call succeeded, so it wrote its results.
        R::read(unsafe { Returned::new(&self.signature.results, words, &call) })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.signature)
    }
}
