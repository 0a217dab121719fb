//! Calls from a kernel to the host.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{DynBuffer, DynValue, Foreign, ForeignArray, Scalar};
use crate::signatures::Access;
use crate::{BoxError, Error, ErrorKind, Parameter, Result, Signature, ValueType};
use mlir_runtime::abi::Origin;
use mlir_runtime::memref_in;
use mlir_runtime::strided::{PerAxis, byte_length};
use mlir_runtime::{Block, CallState, Failure, report};

type Function =
    dyn Fn(&[Foreign<'_>], &[ValueType]) -> Result<Vec<DynValue>, BoxError> + Send + Sync;

/// A closure with its types erased.
#[derive(Clone)]
pub struct Callback {
    pub(super) function: Arc<Function>,
    /// `None` for a closure that takes any signature.
    pub(super) types: Option<ClosureTypes>,
}

#[derive(Clone)]
pub(super) struct ClosureTypes {
    pub(super) parameters: Vec<ClosureParameter>,
    pub(super) results_fit: fn(&[ValueType]) -> bool,
    pub(super) results_name: &'static str,
}

#[derive(Clone)]
pub(super) struct ClosureParameter {
    pub(super) fits: fn(&ValueType) -> bool,
    pub(super) writes: bool,
    pub(super) name: &'static str,
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Callback").finish_non_exhaustive()
    }
}

impl Callback {
    pub(crate) fn dynamic(function: Arc<Function>) -> Self {
        Self {
            function,
            types: None,
        }
    }

    /// What the closure may do to its argument at `index`.
    pub(crate) fn access(&self, index: usize) -> Access {
        match &self.types {
            None => Access::Lend,
            Some(types)
                if types
                    .parameters
                    .get(index)
                    .is_some_and(|parameter| parameter.writes) =>
            {
                Access::Write
            }
            Some(_) => Access::Read,
        }
    }

    /// All that the compiler learns from the closure: what it may do to each argument.
    pub(crate) fn accesses(&self) -> Option<Vec<Access>> {
        let count = self.types.as_ref()?.parameters.len();
        Some((0..count).map(|index| self.access(index)).collect())
    }

    /// Ties the closure to the declaration that it defines.
    pub(crate) fn bind(
        &self,
        signature: Signature,
        globals_are_writable: bool,
    ) -> Result<BoundCallback> {
        if let Some(types) = &self.types {
            let mismatch = |detail: String| {
                Error::new(
                    ErrorKind::Type,
                    format!("the callback does not match {signature}: {detail}"),
                )
            };
            if types.parameters.len() != signature.parameters.len() {
                return Err(mismatch(format!(
                    "it has {} parameters",
                    types.parameters.len()
                )));
            }
            for (index, (closure, declared)) in types
                .parameters
                .iter()
                .zip(&signature.parameters)
                .enumerate()
            {
                if !(closure.fits)(&declared.ty) {
                    return Err(mismatch(format!(
                        "its parameter {index} is `{}`, which cannot hold {}",
                        closure.name, declared.ty
                    )));
                }
            }
            if !(types.results_fit)(&signature.results) {
                return Err(mismatch(format!("it returns `{}`", types.results_name)));
            }
        }
        Ok(BoundCallback {
            function: self.function.clone(),
            signature,
            globals_are_writable,
        })
    }
}

/// A closure with the signature that generated code calls it by.
pub(crate) struct BoundCallback {
    function: Arc<Function>,
    pub signature: Signature,
    globals_are_writable: bool,
}

impl BoundCallback {
    /// # Safety
    /// `words` holds the lowered arguments, whose arrays are alive.
    unsafe fn invoke(&self, mut words: &[u64]) -> Result<Vec<DynValue>, BoxError> {
        let mut lowered: SmallVec<[_; 4]> = SmallVec::new();
        for Parameter { ty, .. } in &self.signature.parameters {
            let own;
            (own, words) = words.split_at(ty.words());
            // SAFETY: these words are a memref of type `ty`.
            let memref = ty.is_array().then(|| unsafe { memref_in(ty, own) });
            if let Some(memref) =
                memref.filter(|memref| byte_length(memref.shape, ty.element.size()).is_none())
            {
                let shape: Vec<_> = memref.shape.iter().map(|&size| size as isize).collect();
                return Err(
                    format!("it was given an array with the impossible shape {shape:?}").into(),
                );
            }
            let strides = memref.map_or_else(PerAxis::new, |memref| {
                memref.byte_strides(ty.element.size())
            });
            lowered.push((ty, own, memref, strides));
        }
        let arguments: SmallVec<[_; 4]> = (lowered.iter())
            .map(|(ty, own, memref, strides)| {
                let Some(memref) = memref else {
                    return Foreign::Scalar(Scalar::from_words(ty.element, own));
                };
                let writable = match memref.allocated {
                    _ if ty.is_tensor() => false,
                    Origin::GLOBAL => self.globals_are_writable,
                    origin => origin != Origin::READ_ONLY_ARGUMENT,
                };
                let first = memref.first(ty.element.size());
                // SAFETY: the kernel lends the memref until the callback returns.
                Foreign::Array(unsafe {
                    ForeignArray::new(ty.element, first, memref.shape, strides).writable(writable)
                })
            })
            .collect();
        (self.function)(&arguments, &self.signature.results)
    }

    /// Turns what the closure returned into the words that generated code loads.
    fn lower_results(&self, values: Vec<DynValue>) -> Result<SmallVec<[u64; 16]>> {
        let types = &self.signature.results;
        if values.len() != types.len() {
            return Err(Error::new(
                ErrorKind::Type,
                format!("expected {} results, but got {}", types.len(), values.len()),
            ));
        }
        let mut words = SmallVec::new();
        for (value, ty) in values.into_iter().zip(types) {
            let parameter = Parameter::reading(ty.clone());
            match value {
                DynValue::Scalar(scalar) if !ty.is_array() => {
                    words.extend_from_slice(&scalar.convert(ty)?.words()[..ty.words()])
                }
                DynValue::Scalar(scalar) => {
                    let given = scalar.element();
                    let message = format!("expected {ty}, but was given a scalar of type {given}");
                    return Err(Error::new(ErrorKind::Type, message));
                }
                DynValue::Array(buffer) => {
                    let buffer = match parameter.check_foreign(&buffer.as_foreign()) {
                        Err(error) if error.kind() == ErrorKind::Layout => {
                            parameter.stage(&buffer.as_foreign())?
                        }
                        checked => checked.map(|()| buffer)?,
                    };
                    words.extend(hand_over(buffer, ty)?);
                }
                _ => unreachable!("a value is a scalar or an array"),
            }
        }
        Ok(words)
    }
}

/// Gives `buffer` to the current call, and returns its lowered form as type `ty`.
fn hand_over(buffer: DynBuffer, ty: &ValueType) -> Result<Vec<u64>> {
    let adopt = |block: Block| {
        let start = CallState::with_current(|call| match call {
            Some(call) => call.adopt(block),
            None => block.release(),
        });
        start.expose_provenance() as u64
    };
    let (rank, offset) = (buffer.shape().len(), ty.static_offset());
    let aligned = buffer
        .as_ptr()
        .wrapping_offset(-offset * ty.element.size() as isize);
    let mut descriptor = vec![0, aligned.expose_provenance() as u64, offset as u64];
    descriptor.extend(buffer.shape().iter().map(|&size| size as u64));
    descriptor.extend(buffer.strides().iter().map(|&stride| stride as u64));
    descriptor[0] = adopt(buffer.into_block());
    if ty.shape.is_some() {
        return Ok(descriptor);
    }
    // The caller of a function that returns an unranked memref frees the descriptor.
    let block = Block::new(size_of_val(descriptor.as_slice()), align_of::<u64>());
    let block =
        block.ok_or_else(|| Error::new(ErrorKind::Kernel, "cannot allocate a descriptor"))?;
    // SAFETY: the block was made for these words.
    unsafe {
        block
            .start()
            .cast::<u64>()
            .copy_from_nonoverlapping(descriptor.as_ptr(), descriptor.len())
    };
    Ok(vec![rank as u64, adopt(block)])
}

/// What the generated definition of a callback calls.
///
/// # Safety
/// `arguments` holds the lowered arguments of `callback`, and `results` has room for its results.
pub(crate) unsafe extern "C" fn dispatch_callback(
    callback: &BoundCallback,
    arguments: *const u64,
    results: *mut u64,
) {
    let site = CallState::take_site();
    let length = callback
        .signature
        .parameters
        .iter()
        .map(|parameter| parameter.ty.words())
        .sum();
    let name = &callback.signature.name;
    // The closure's error is the user's code too, so it is printed inside the guard.
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: this function's contract covers both.
        let returned = unsafe { callback.invoke(std::slice::from_raw_parts(arguments, length)) };
        let values = returned.map_err(|cause| {
            Error::new(
                ErrorKind::Callback,
                format!("the callback @{name} failed: {cause}"),
            )
            .caused_by(cause)
        })?;
        callback
            .lower_results(values)
            .map_err(|error| error.context(format_args!("the result of the callback @{name}")))
    }));
    let error = match outcome {
        Ok(Ok(words)) => {
            // SAFETY: there is room for the results.
            return unsafe { results.copy_from_nonoverlapping(words.as_ptr(), words.len()) };
        }
        Ok(Err(error)) => error,
        Err(panic) => {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or_else(|| panic.downcast_ref::<&str>().copied());
            Error::new(
                ErrorKind::Callback,
                format!(
                    "the callback @{name} panicked: {}",
                    text.unwrap_or("no message")
                ),
            )
        }
    };
    report(site, Failure::Other(error.into_fault()));
}
