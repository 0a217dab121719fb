//! Loads an object file into this process.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::{Mutex, PoisonError};

use llvm_sys::core::LLVMDisposeMemoryBuffer;
use llvm_sys::error::LLVMErrorRef;
use llvm_sys::object::*;
use llvm_sys::orc2::lljit::*;
use llvm_sys::orc2::*;

use super::{c_name, machine, new_buffer, take_error, take_message};
use crate::{Error, ErrorKind, Result};

/// The names that `object` uses and does not define, including those that code generation added.
pub(crate) fn undefined_symbols(object: &[u8]) -> Result<Vec<String>> {
    let (buffer, mut message, mut names) = (new_buffer(object), null_mut(), Vec::new());
    // SAFETY: the iterators are disposed of before the binary, and that before its buffer.
    unsafe {
        let binary = LLVMCreateBinary(buffer, null_mut(), &mut message);
        if binary.is_null() {
            LLVMDisposeMemoryBuffer(buffer);
            return Err(Error::compile(take_message(message)));
        }
        let (symbols, section) = (
            LLVMObjectFileCopySymbolIterator(binary),
            LLVMObjectFileCopySectionIterator(binary),
        );
        while !symbols.is_null()
            && !section.is_null()
            && LLVMObjectFileIsSymbolIteratorAtEnd(binary, symbols) == 0
        {
            LLVMMoveToContainingSection(section, symbols);
            // A common symbol has no section either, but its value is not zero.
            if LLVMObjectFileIsSectionIteratorAtEnd(binary, section) != 0
                && LLVMGetSymbolAddress(symbols) == 0
            {
                names.push(
                    CStr::from_ptr(LLVMGetSymbolName(symbols))
                        .to_string_lossy()
                        .into_owned(),
                );
            }
            LLVMMoveToNextSymbol(symbols);
        }
        LLVMDisposeSectionIterator(section);
        LLVMDisposeSymbolIterator(symbols);
        LLVMDisposeBinary(binary);
        LLVMDisposeMemoryBuffer(buffer);
    }
    names.retain(|name| !name.is_empty() && name != "_GLOBAL_OFFSET_TABLE_");
    if cfg!(target_vendor = "apple") {
        names = names
            .iter()
            .filter_map(|name| Some(name.strip_prefix('_')?.to_owned()))
            .collect();
    }
    Ok(names)
}

/// Machine code in memory. Dropping it unmaps the code.
pub(crate) struct Jit {
    raw: LLVMOrcLLJITRef,
    /// The causes of a failed link, which LLVM would otherwise print.
    errors: Box<Mutex<Vec<String>>>,
}

// SAFETY: ORC's session does its own locking.
unsafe impl Send for Jit {}
// SAFETY: as for `Send`.
unsafe impl Sync for Jit {}

extern "C" fn collect_error(errors: *mut c_void, error: LLVMErrorRef) {
    // SAFETY: LLVM passes an unconsumed error, and the list that the JIT registered.
    let (errors, error) = unsafe { (&*errors.cast::<Mutex<Vec<String>>>(), take_error(error)) };
    errors
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .extend(error.err());
}

fn link_error(message: String) -> Error {
    Error::new(ErrorKind::Link, message)
}

impl Jit {
    /// Prepares `object`, given the address of each symbol that it lacks. The first lookup links it.
    pub fn new(object: &[u8], imports: &[(String, usize)]) -> Result<Self> {
        machine::initialize();
        let names = imports
            .iter()
            .map(|(name, _)| c_name(name))
            .collect::<Result<Vec<_>>>()?;
        let mut raw = null_mut();
        // SAFETY: a null builder asks for the defaults.
        unsafe { take_error(LLVMOrcCreateLLJIT(&mut raw, null_mut())) }.map_err(link_error)?;
        let jit = Self {
            raw,
            errors: Box::default(),
        };
        let errors = std::ptr::from_ref(&*jit.errors).cast_mut().cast();
        // SAFETY: the list is boxed, and outlives the session.
        unsafe {
            LLVMOrcExecutionSessionSetErrorReporter(
                LLVMOrcLLJITGetExecutionSession(raw),
                collect_error,
                errors,
            )
        };
        let pair = |(name, (_, address)): (&std::ffi::CString, &(String, usize))| {
            let flags = LLVMJITSymbolFlags {
                GenericFlags: LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8,
                TargetFlags: 0,
            };
            // SAFETY: the JIT is live.
            let name = unsafe { LLVMOrcLLJITMangleAndIntern(raw, name.as_ptr()) };
            LLVMOrcCSymbolMapPair {
                Name: name,
                Sym: LLVMJITEvaluatedSymbol {
                    Address: *address as u64,
                    Flags: flags,
                },
            }
        };
        let mut pairs: Vec<_> = names.iter().zip(imports).map(pair).collect();
        // SAFETY: the unit takes over the names, and the library the unit and the buffer.
        unsafe {
            let library = LLVMOrcLLJITGetMainJITDylib(raw);
            take_error(LLVMOrcJITDylibDefine(
                library,
                LLVMOrcAbsoluteSymbols(pairs.as_mut_ptr(), pairs.len()),
            ))
            .map_err(link_error)?;
            take_error(LLVMOrcLLJITAddObjectFile(raw, library, new_buffer(object)))
                .map_err(link_error)?;
        }
        Ok(jit)
    }

    pub fn lookup(&self, name: &str) -> Result<NonNull<c_void>> {
        let (symbol, mut address) = (c_name(name)?, 0);
        // SAFETY: the JIT is live.
        let outcome =
            unsafe { take_error(LLVMOrcLLJITLookup(self.raw, &mut address, symbol.as_ptr())) };
        let causes =
            std::mem::take(&mut *self.errors.lock().unwrap_or_else(PoisonError::into_inner));
        match NonNull::new(std::ptr::with_exposed_provenance_mut(address as usize)) {
            Some(address) if outcome.is_ok() => Ok(address),
            _ if causes.is_empty() => Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no symbol `{name}`"),
            )),
            _ => Err(link_error(format!(
                "the code could not be linked: {}",
                causes.join("; ")
            ))),
        }
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the JIT is ours. Nothing can be done about a failure to unmap.
        let _ = unsafe { take_error(LLVMOrcDisposeLLJIT(self.raw)) };
    }
}
