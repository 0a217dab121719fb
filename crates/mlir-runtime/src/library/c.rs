//! Calls of a library's functions from C.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::ptr::{null_mut, with_exposed_provenance, with_exposed_provenance_mut};

use smallvec::SmallVec;

use super::Library;
use super::dlpack::{Checked, Managed, Tensor};
use crate::call::Entry;
use crate::{DynValue, Error, ErrorKind, Foreign, Result, Scalar, ValueType};

/// One parameter of a C function: the bytes of a scalar, or an address. The rest is zero.
pub type Slot = [u64; 2];

thread_local! {
    /// By the address of the library, since static libraries share one runtime.
    static LAST_ERRORS: RefCell<BTreeMap<usize, CString>> = const { RefCell::new(BTreeMap::new()) };
}

impl Library {
    /// Calls the function at `index`, and gives 0 if it succeeded.
    ///
    /// # Safety
    /// There is a slot for each of its parameters and then for each result, filled as its header asks.
    pub unsafe fn call_from_c(&'static self, index: usize, slots: *const Slot) -> c_int {
        // SAFETY: the caller's promise is passed on.
        let Err(error) = self
            .function(index)
            .and_then(|entry| unsafe { call(entry, slots) })
        else {
            return 0;
        };
        let message = CString::new(error.to_string().replace('\0', "\\00")).unwrap_or_default();
        // A thread that is ending has no place for it.
        _ = LAST_ERRORS.try_with(|errors| errors.borrow_mut().insert(self.address(), message));
        1
    }

    /// Why this thread's last failed call failed. The text lasts until its next one fails.
    pub fn last_error(&self) -> *const c_char {
        let found =
            LAST_ERRORS.try_with(|errors| Some(errors.borrow().get(&self.address())?.as_ptr()));
        found.ok().flatten().unwrap_or(c"".as_ptr())
    }
}

enum Given {
    Scalar(Scalar),
    Array(Checked),
}

/// # Safety
/// As for [`Library::call_from_c`].
unsafe fn read(ty: &ValueType, slot: &Slot) -> Result<Given> {
    if !ty.is_array() {
        return Ok(Given::Scalar(Scalar::from_words(ty.element(), slot)));
    }
    // SAFETY: the caller passed null or a `DLTensor`.
    let checked = match unsafe { with_exposed_provenance::<Tensor>(slot[0] as usize).as_ref() } {
        // SAFETY: as above.
        Some(tensor) => unsafe { tensor.check(ty) },
        None => Err("a null pointer".into()),
    };
    let refuse = |given| {
        Error::new(
            ErrorKind::Type,
            format!("expected {ty}, but was given {given}"),
        )
    };
    checked.map(Given::Array).map_err(refuse)
}

/// # Safety
/// As for [`Library::call_from_c`].
unsafe fn call(entry: &Entry, slots: *const Slot) -> Result<()> {
    let signature = entry.signature();
    let (parameters, results) = (signature.parameters(), signature.results());
    // SAFETY: the caller vouches for the count.
    let slots = unsafe { std::slice::from_raw_parts(slots, parameters.len() + results.len()) };
    let (inputs, outputs) = slots.split_at(parameters.len());
    let places = || {
        outputs
            .iter()
            .map(|slot| with_exposed_provenance_mut::<u8>(slot[0] as usize))
    };
    for (index, (place, ty)) in places().zip(results).enumerate() {
        if place.is_null() {
            let message = format!(
                "the pointer for result {index} of @{} is null",
                signature.name()
            );
            return Err(Error::new(ErrorKind::Type, message));
        }
        if ty.is_array() {
            // SAFETY: the place of an array holds a pointer.
            unsafe { place.cast::<*mut Managed>().write(null_mut()) };
        }
    }
    let mut given = SmallVec::<[Given; 8]>::new();
    for (index, (slot, parameter)) in inputs.iter().zip(parameters).enumerate() {
        // SAFETY: the caller's promise is passed on.
        let value = unsafe { read(parameter.ty(), slot) };
        given.push(value.map_err(|error| signature.blame(index, error))?);
    }
    let values: SmallVec<[_; 8]> = (given.iter())
        .map(|value| match value {
            Given::Scalar(scalar) => Foreign::Scalar(*scalar),
            // SAFETY: the caller vouches for the elements.
            Given::Array(array) => Foreign::Array(unsafe { array.as_foreign() }),
        })
        .collect();
    for (place, value) in places().zip(entry.call_foreign(&values)?) {
        match value {
            // SAFETY: the place has the result's type.
            DynValue::Scalar(scalar) => unsafe {
                place.copy_from(scalar.words().as_ptr().cast(), scalar.element().size())
            },
            // SAFETY: as above.
            DynValue::Array(buffer) => unsafe {
                place
                    .cast::<*mut Managed>()
                    .write(Managed::give_away(buffer))
            },
        }
    }
    Ok(())
}
