//! Functions that get their code when they are first needed.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::state::NO_SITE;
use crate::{Failure, Fault, report};

type Provider = dyn Fn() -> Result<NonNull<c_void>, Fault> + Send + Sync;

/// A generated function, which generated code knows by the address of this value. A library
/// has all of its code, and spells one as the function's address and a null pointer.
#[repr(C)]
pub struct Deferred {
    address: AtomicPtr<c_void>,
    provide: Option<Box<Box<Provider>>>,
}

impl Deferred {
    /// `provide` gives the function's address. Several threads may ask it at once.
    pub fn new(provide: Box<Provider>) -> Self {
        Self {
            address: AtomicPtr::default(),
            provide: Some(Box::new(provide)),
        }
    }

    #[cold]
    fn fill(&self) -> *mut c_void {
        match self.provide.as_ref().map(|provide| provide()) {
            Some(Ok(address)) => self.address.store(address.as_ptr(), Release),
            Some(Err(fault)) => report(NO_SITE, Failure::Other(fault)),
            None => {}
        }
        self.address.load(Acquire)
    }
}

/// The function's address. It is null if there is none, and the call has then failed.
pub(crate) extern "C" fn resolve(deferred: &Deferred) -> *mut c_void {
    NonNull::new(deferred.address.load(Acquire)).map_or_else(|| deferred.fill(), NonNull::as_ptr)
}
