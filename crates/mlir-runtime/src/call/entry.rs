//! One compiled function, and the call of it.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;

use super::check::QuickCheck;
use super::results::Returned;
use super::{Argument, Arguments, Results};
use crate::interrupt::InterruptCheck;
use crate::{CallState, Error, ErrorKind, Result, Signature, Site, ValueType};

type Function = unsafe extern "C" fn(arguments: *const Argument<'_>, results: *mut u64);

/// What the calls of all of a program's functions share.
#[derive(Clone)]
pub struct Surroundings {
    pub sites: Arc<[Site]>,
    pub interrupt: Option<Arc<InterruptCheck>>,
    /// Whether a global can hold a pointer, so that a buffer may outlive the call that allocated it.
    pub keeps_buffers: bool,
}

/// The way into one compiled function.
#[derive(Clone)]
pub struct Entry {
    function: Function,
    quick_checks: Box<[QuickCheck]>,
    result_words: usize,
    signature: Signature,
    surroundings: Surroundings,
}

impl Entry {
    /// # Safety
    /// `address` is the entry that was generated for `signature`, and its code outlives every call.
    pub unsafe fn new(
        address: NonNull<c_void>,
        signature: Signature,
        surroundings: Surroundings,
    ) -> Self {
        Self {
            // SAFETY: the compiler generates entries with this type.
            function: unsafe { std::mem::transmute::<NonNull<c_void>, Function>(address) },
            quick_checks: signature.parameters.iter().map(QuickCheck::new).collect(),
            result_words: signature.results.iter().map(ValueType::words).sum(),
            signature,
            surroundings,
        }
    }

    /// What the function takes and returns.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Checks the arguments and the type of the results, and calls the function.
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
        // SAFETY: this entry, which holds the check, outlives the call.
        let call = unsafe { CallState::new(self.surroundings.interrupt.as_deref()) };
        // SAFETY: whoever compiled the program vouched for it on arguments that fit.
        call.run(|| unsafe { (self.function)(arguments.as_ptr(), words.as_mut_ptr()) });
        if self.surroundings.keeps_buffers {
            call.release_blocks();
        }
        if call.failed() {
            return Err(call.take_fault(&self.surroundings.sites).into());
        }
        // SAFETY: the call succeeded, so it wrote its results.
        R::read(unsafe { Returned::new(&self.signature.results, words, &call) })
    }
}
