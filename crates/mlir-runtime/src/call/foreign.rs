//! Calls with arrays that Rust's borrows do not describe, such as NumPy's.
//!
//! Such an array may be misaligned, byte-swapped, or overlap another argument. Where the kernel
//! cannot take it as it is, it is copied in, and out again if the kernel writes it.

use std::sync::atomic::{AtomicU8, Ordering};

use ndarray::{IxDyn, RawArrayView, Zip};
use smallvec::SmallVec;

use super::check::Misfit;
use super::{Argument, DynBuffer, DynValue, Entry, Scalar};
use crate::signature::Access;
use crate::strided::{PerAxis, Strided, row_major_strides};
use crate::{ElementType, Error, ErrorKind, Layout, Parameter, Result};

/// An array in memory that something else owns, with strides in bytes.
#[derive(Clone, Copy, Debug)]
pub struct ForeignArray<'a> {
    element: ElementType,
    first: *mut u8,
    shape: &'a [usize],
    strides: &'a [isize],
    writable: bool,
    byte_swapped: bool,
}

impl<'a> ForeignArray<'a> {
    /// A read-only array in the machine's byte order, whose element at index zero is at `first`.
    ///
    /// # Safety
    /// For `'a`, every index within `shape` names a readable element, which need not be aligned,
    /// and no other thread writes it. A boolean may be any byte, and is true unless that is 0.
    ///
    /// # Panics
    /// If `shape` and `byte_strides` differ in length.
    #[inline]
    pub unsafe fn new(
        element: ElementType,
        first: *mut u8,
        shape: &'a [usize],
        byte_strides: &'a [isize],
    ) -> Self {
        assert_eq!(
            shape.len(),
            byte_strides.len(),
            "an array has one stride for each dimension"
        );
        Self {
            element,
            first,
            shape,
            strides: byte_strides,
            writable: false,
            byte_swapped: false,
        }
    }

    /// Says whether a kernel may write the array.
    ///
    /// # Safety
    /// If so, for `'a` the elements are writable, and used by no other thread and no Rust reference.
    #[inline]
    #[must_use]
    pub unsafe fn writable(self, writable: bool) -> Self {
        Self { writable, ..self }
    }

    /// Says whether the numbers are stored in the opposite byte order to the machine's.
    #[inline]
    #[must_use]
    pub fn byte_swapped(self, byte_swapped: bool) -> Self {
        Self {
            byte_swapped,
            ..self
        }
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The address of the element at index zero.
    pub fn as_ptr(&self) -> *mut u8 {
        self.first
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The stride of each dimension, in bytes.
    pub fn byte_strides(&self) -> &'a [isize] {
        self.strides
    }

    /// Whether the array may be written.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Whether the numbers are stored in the opposite byte order to the machine's.
    pub fn is_byte_swapped(&self) -> bool {
        self.byte_swapped
    }

    #[inline]
    #[doc(hidden)]
    pub fn memory(&self) -> Strided<'a> {
        Strided {
            first: self.first,
            shape: self.shape,
            strides: self.strides,
            size: self.element.size(),
        }
    }

    /// The address of each element.
    pub(super) fn addresses(&self) -> RawArrayView<u8, IxDyn> {
        let first_bytes = Strided {
            size: 1,
            ..self.memory()
        };
        // SAFETY: the elements are live, and a byte is always aligned.
        unsafe { first_bytes.view() }
    }

    /// Whether it holds booleans that are neither 0 nor 1, of which compiled code reads one bit.
    #[inline]
    pub(super) fn has_stray_booleans(&self) -> bool {
        self.element == ElementType::Bool && {
            // SAFETY: the elements are live, and nothing writes them.
            let bytes = unsafe { self.addresses().deref_into_view() };
            bytes.fold(0, |all, byte| all | byte) > 1
        }
    }

    /// Makes every true boolean a 1.
    ///
    /// # Safety
    /// The elements are writable booleans.
    pub(super) unsafe fn mend_booleans(&self) {
        Zip::from(self.addresses()).for_each(|at| {
            // SAFETY: the caller's promise.
            let byte = unsafe { AtomicU8::from_ptr(at.cast_mut()) };
            // A call on another thread may be filling this part of the array.
            let mend = |byte| (byte > 1).then_some(1);
            let _ = byte.fetch_update(Ordering::Relaxed, Ordering::Relaxed, mend);
        });
    }

    /// Whether two indices of these arrays name the same memory. It takes time for each element.
    #[cold]
    fn any_shared_memory(arrays: &[&Self]) -> bool {
        const WORD: usize = u128::BITS as usize;
        let mut seen = std::collections::HashMap::<usize, u128>::new();
        let mut is_new = |byte: usize| {
            let (word, bit) = (seen.entry(byte / WORD).or_default(), 1 << (byte % WORD));
            std::mem::replace(word, *word | bit) & bit == 0
        };
        !arrays.iter().all(|array| {
            let size = array.element.size();
            Zip::from(array.addresses()).all(|at| (at.addr()..at.addr() + size).all(&mut is_new))
        })
    }

    /// The strides in elements, rounded down.
    #[inline]
    fn element_strides(&self) -> impl Iterator<Item = isize> {
        let shift = self.element.size().trailing_zeros();
        self.strides.iter().map(move |stride| stride >> shift)
    }

    /// Whether a memref descriptor can describe the array.
    #[inline]
    fn is_native(&self) -> bool {
        let fraction = self.element.size() as isize - 1;
        !self.byte_swapped
            && self
                .memory()
                .steps()
                .all(|(_, stride)| stride & fraction == 0)
    }

    /// # Safety
    /// The result is only passed to a kernel if `strides` is exact and overlaps have been ruled out.
    #[inline]
    unsafe fn argument(&self, strides: &'a [isize], parameter: &Parameter) -> Argument<'a> {
        // A tensor is a value, which not even a callback may change.
        let writable = self.writable && (!parameter.ty.is_tensor() || parameter.is_written());
        // SAFETY: the elements are live, and the caller sees to the rest.
        unsafe { Argument::array(self.element, self.first, self.shape, strides, writable) }
    }
}

/// An argument of `Kernel::call_foreign`, or of a dynamic callback.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Foreign<'a> {
    /// A single number.
    Scalar(Scalar),
    /// A memref or a tensor.
    Array(ForeignArray<'a>),
}

impl<'a> From<&'a mut DynValue> for Foreign<'a> {
    fn from(value: &'a mut DynValue) -> Self {
        match value {
            DynValue::Scalar(scalar) => Self::Scalar(*scalar),
            // SAFETY: the buffer is borrowed exclusively for `'a`, and the result stays on this thread.
            DynValue::Array(buffer) => Self::Array(unsafe { buffer.as_foreign().writable(true) }),
        }
    }
}

impl Parameter {
    /// Checks that `array` can be passed for this parameter as it is, without a copy.
    ///
    /// # Errors
    /// If its element type, rank, sizes, strides, alignment or byte order do not fit, or it is
    /// read-only and the function may write it.
    pub fn check_foreign(&self, array: &ForeignArray<'_>) -> Result<()> {
        let strides: PerAxis<isize> = array.element_strides().collect();
        // SAFETY: the argument is not passed to a kernel.
        let argument = unsafe { array.argument(&strides, self) };
        self.fit(&argument)
            .map_err(|misfit| self.refuse(&argument, misfit))?;
        let given = if array.byte_swapped {
            "is byte-swapped"
        } else if !array.is_native() {
            "has strides that are not whole elements"
        } else if self.access == Access::Read && array.has_stray_booleans() {
            "has bytes other than 0 and 1"
        } else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::Layout,
            format!("expected {}, but the array {given}; pass a copy", self.ty),
        ))
    }

    fn may_change(&self, array: &ForeignArray<'_>) -> bool {
        self.access != Access::Read && array.writable
    }

    /// A copy of `array` that fits this parameter's layout and alignment.
    #[doc(hidden)]
    pub fn stage(&self, array: &ForeignArray<'_>) -> Result<DynBuffer> {
        let Layout::Strided { strides: fixed, .. } = &self.ty.layout else {
            return DynBuffer::copy_with_strides(
                array,
                &row_major_strides(array.shape, 1),
                self.alignment,
            );
        };
        // The free dimensions go outside everything that the fixed ones cover.
        let reach = |(stride, &size): (&Option<isize>, &usize)| {
            stride.map_or(0, |stride| {
                stride
                    .saturating_abs()
                    .saturating_mul(size.max(1) as isize - 1)
            })
        };
        let mut covered = fixed
            .iter()
            .zip(array.shape)
            .map(reach)
            .fold(1, isize::saturating_add);
        let mut strides: PerAxis<isize> = SmallVec::from_elem(0, fixed.len());
        for axis in (0..fixed.len()).rev() {
            strides[axis] = fixed[axis].unwrap_or(covered);
            if fixed[axis].is_none() {
                covered = covered.saturating_mul(array.shape[axis].max(1) as isize);
            }
        }
        if (Strided {
            first: array.first,
            shape: array.shape,
            strides: &strides,
            size: 1,
        })
        .may_overlap_itself()
        {
            let message = format!(
                "an array with shape {:?} cannot be laid out as {}",
                array.shape, self.ty
            );
            return Err(Error::new(ErrorKind::Layout, message));
        }
        DynBuffer::copy_with_strides(array, &strides, self.alignment)
    }
}

impl Entry {
    /// Converts scalars, and copies the arrays that the function cannot take as they are.
    pub fn call_foreign(&self, values: &[Foreign<'_>]) -> Result<Vec<DynValue>> {
        let signature = self.signature();
        signature.check_count(values.len())?;
        let mut all_strides: SmallVec<[isize; 32]> = SmallVec::new();
        for value in values {
            if let Foreign::Array(array) = value {
                array
                    .element_strides()
                    .for_each(|stride| all_strides.push(stride));
            }
        }
        let mut remaining = all_strides.as_slice();
        let mut arguments: SmallVec<[Argument<'_>; 8]> = SmallVec::new();
        let mut to_stage: Vec<(usize, &ForeignArray<'_>)> = Vec::new();
        for (index, (value, parameter)) in values.iter().zip(&signature.parameters).enumerate() {
            let argument = match value {
                Foreign::Scalar(scalar) if parameter.ty.is_array() => (*scalar).into(),
                Foreign::Scalar(scalar) => scalar
                    .convert(&parameter.ty)
                    .map_err(|error| signature.blame(index, error))?
                    .into(),
                Foreign::Array(array) => {
                    let strides;
                    (strides, remaining) = remaining.split_at(array.shape.len());
                    // SAFETY: it is replaced by a copy below if it is not native or overlaps.
                    unsafe { array.argument(strides, parameter) }
                }
            };
            match (parameter.fit(&argument), value) {
                (Ok(()), Foreign::Array(array))
                    if !array.is_native()
                        || self.conflicts(index, array, values)
                        || array.has_stray_booleans() =>
                {
                    to_stage.push((index, array))
                }
                (Ok(()), _) => {}
                (Err(Misfit::Strides | Misfit::Alignment), Foreign::Array(array)) => {
                    to_stage.push((index, array))
                }
                (Err(misfit), _) => {
                    return Err(signature.blame(index, parameter.refuse(&argument, misfit)));
                }
            }
            arguments.push(argument);
        }
        if to_stage.is_empty() {
            // SAFETY: every argument was checked against its parameter.
            return unsafe { self.run(&mut arguments) };
        }
        self.check_outputs_apart(values)?;
        self.call_with_copies(arguments.into_vec(), &to_stage)
    }

    /// Copies of outputs that share memory could not both be written back.
    fn check_outputs_apart(&self, values: &[Foreign<'_>]) -> Result<()> {
        let signature = self.signature();
        let mut outputs: Vec<(usize, &ForeignArray<'_>)> = Vec::new();
        for (index, (value, parameter)) in values.iter().zip(&signature.parameters).enumerate() {
            let (Foreign::Array(array), Access::Write) = (value, parameter.access) else {
                continue;
            };
            let refuse = |cause: &str| {
                let message = format!("the kernel writes this array, but {cause}");
                Err(signature.blame(index, Error::new(ErrorKind::Layout, message)))
            };
            let memory = array.memory();
            if memory.may_overlap_itself() && ForeignArray::any_shared_memory(&[array]) {
                return refuse("some of its elements share memory");
            }
            for (earlier, other) in &outputs {
                if memory.may_overlap(&other.memory())
                    && ForeignArray::any_shared_memory(&[array, other])
                {
                    return refuse(&format!(
                        "it shares memory with argument {earlier}, which it also writes"
                    ));
                }
            }
            outputs.push((index, array));
        }
        Ok(())
    }

    /// Whether `array`, the argument at `index`, must be copied so that no written argument overlaps anything.
    fn conflicts(&self, index: usize, array: &ForeignArray<'_>, values: &[Foreign<'_>]) -> bool {
        let parameters = &self.signature().parameters;
        let (memory, changes) = (array.memory(), parameters[index].may_change(array));
        let overlaps_output =
            |(position, (other, parameter)): (usize, (&Foreign<'_>, &Parameter))| match other {
                // Of two that may change, the later is copied.
                Foreign::Array(other)
                    if parameter.may_change(other) && (!changes || position < index) =>
                {
                    memory.may_overlap(&other.memory())
                }
                _ => false,
            };
        (changes && memory.may_overlap_itself())
            || values
                .iter()
                .zip(parameters)
                .enumerate()
                .any(overlaps_output)
    }

    fn call_with_copies(
        &self,
        arguments: Vec<Argument<'_>>,
        to_stage: &[(usize, &ForeignArray<'_>)],
    ) -> Result<Vec<DynValue>> {
        let signature = self.signature();
        let stage = |&(index, array): &(usize, &ForeignArray<'_>)| {
            let parameter = &signature.parameters[index];
            let copies = parameter.stage(array).and_then(|copy| {
                let before = parameter
                    .may_change(array)
                    .then(|| DynBuffer::copy_of(&copy.as_foreign()));
                Ok((copy, before.transpose()?))
            });
            copies.map_err(|error| signature.blame(index, error))
        };
        let mut copies = to_stage.iter().map(stage).collect::<Result<Vec<_>>>()?;
        let mut arguments = arguments;
        for (&(index, array), (copy, before)) in to_stage.iter().zip(&mut copies) {
            if signature.parameters[index].is_written() && array.has_stray_booleans() {
                // SAFETY: an array that is written was checked to be writable. Where the kernel
                // stores true over a stray byte, the copy does not change.
                unsafe { array.mend_booleans() };
            }
            arguments[index] = match before {
                Some(_) => copy.into(),
                None => (&*copy).into(),
            };
        }
        let mut outcome = self.call_as(arguments);
        for (&(index, array), (copy, before)) in to_stage.iter().zip(&copies) {
            if let Some(before) = before
                && let Err(error) = array.write_changes(&before.as_foreign(), &copy.as_foreign())
            {
                outcome = outcome.and(Err(signature.blame(index, error)));
            }
        }
        outcome
    }
}
