//! Arrays as version 1 of DLPack lays them out.

use std::ptr::{dangling_mut, null_mut};

use crate::strided::{PerAxis, byte_length, row_major_strides};
use crate::{DynBuffer, ElementType, ForeignArray, ValueType};

const CPU: i32 = 1;

/// `DLDataType`.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct DataType {
    pub code: u8,
    pub bits: u8,
    lanes: u16,
}

impl DataType {
    pub const INT: u8 = 0;
    pub const UINT: u8 = 1;
    pub const FLOAT: u8 = 2;
    pub const BFLOAT: u8 = 4;
    pub const COMPLEX: u8 = 5;
    pub const BOOL: u8 = 6;
    const FLOAT8: u8 = 7;

    pub fn of(element: ElementType) -> Self {
        use ElementType as E;
        let code = match element {
            E::Bool => Self::BOOL,
            E::I8 | E::I16 | E::I32 | E::I64 | E::Index => Self::INT,
            E::U8 | E::U16 | E::U32 | E::U64 => Self::UINT,
            E::F16 | E::F32 | E::F64 => Self::FLOAT,
            E::BF16 => Self::BFLOAT,
            E::Complex32 | E::Complex64 => Self::COMPLEX,
            // DLPack lists these in the same order.
            float8 => Self::FLOAT8 + (float8 as u8 - E::FLOAT8[0] as u8),
        };
        Self {
            code,
            bits: 8 * element.size() as u8,
            lanes: 1,
        }
    }

    fn element(self) -> Option<ElementType> {
        macro_rules! all {
            ($($rust:ty => $variant:ident),*) => {
                const ALL: &[ElementType] = &[$(ElementType::$variant),*];
            };
        }
        crate::for_all_elements!(all);
        ALL.iter()
            .copied()
            .find(|&element| Self::of(element) == self)
    }
}

/// `DLTensor`.
#[repr(C)]
pub(super) struct Tensor {
    data: *mut u8,
    /// Its kind and its number.
    device: [i32; 2],
    rank: i32,
    ty: DataType,
    shape: *const i64,
    /// In elements. Null stands for row-major.
    strides: *const isize,
    byte_offset: usize,
}

/// A tensor whose fields make sense.
pub(super) struct Checked {
    element: ElementType,
    first: *mut u8,
    shape: PerAxis<usize>,
    byte_strides: PerAxis<isize>,
}

impl Tensor {
    /// Fails with what was given in place of an `expected`.
    ///
    /// # Safety
    /// The shape and the strides are null, or as long as the rank.
    pub unsafe fn check(&self, expected: &ValueType) -> Result<Checked, String> {
        let DataType { code, bits, lanes } = self.ty;
        let element = match DataType::of(expected.element()) == self.ty {
            true => Some(expected.element()),
            false => self.ty.element(),
        };
        let element = element.ok_or_else(|| format!("the dtype {{{code}, {bits}, {lanes}}}"))?;
        if self.device[0] != CPU {
            return Err(format!(
                "a tensor on the device type {}, not on the CPU",
                self.device[0]
            ));
        }
        let rank = usize::try_from(self.rank).map_err(|_| format!("the rank {}", self.rank))?;
        if rank > 0 && self.shape.is_null() {
            return Err("a tensor whose shape is null".into());
        }
        // SAFETY: the caller vouches for the length.
        let sizes: PerAxis<_> = (0..rank)
            .map(|axis| unsafe { *self.shape.add(axis) })
            .collect();
        let shape: Option<PerAxis<usize>> =
            sizes.iter().map(|&size| size.try_into().ok()).collect();
        let shape = shape
            .filter(|shape| byte_length(shape, element.size()).is_some())
            .ok_or_else(|| format!("the impossible shape {sizes:?}"))?;
        let byte_strides = match self.strides.is_null() || shape.contains(&0) {
            true => Some(row_major_strides(&shape, element.size())),
            false => (0..rank)
                .map(|axis| match shape[axis] {
                    1 => Some(0),
                    // SAFETY: the caller vouches for the length.
                    _ => unsafe { *self.strides.add(axis) }.checked_mul(element.size() as isize),
                })
                .collect(),
        };
        let first = match self.data.is_null() {
            true if shape.contains(&0) => dangling_mut::<u128>().cast(),
            true => return Err("a tensor whose data is null".into()),
            false => self.data.wrapping_add(self.byte_offset),
        };
        let byte_strides = byte_strides.ok_or("a tensor with impossible strides")?;
        Ok(Checked {
            element,
            first,
            shape,
            byte_strides,
        })
    }
}

impl Checked {
    /// # Safety
    /// The tensor's elements are live, and no other thread uses those that a kernel writes.
    pub unsafe fn as_foreign(&self) -> ForeignArray<'_> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            ForeignArray::new(self.element, self.first, &self.shape, &self.byte_strides)
                .writable(true)
        }
    }
}

/// `DLManagedTensorVersioned`, followed by the memory that it manages.
#[repr(C)]
pub(super) struct Managed {
    version: [u32; 2],
    context: *mut (),
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: Tensor,
    buffer: DynBuffer,
}

impl Managed {
    pub fn give_away(buffer: DynBuffer) -> *mut Self {
        let managed = Box::into_raw(Box::new(Self {
            version: [1, 0],
            context: null_mut(),
            deleter: Self::delete,
            flags: 0,
            tensor: Tensor {
                data: buffer.as_ptr(),
                device: [CPU, 0],
                rank: buffer.shape().len() as i32,
                ty: DataType::of(buffer.element()),
                shape: null_mut(),
                strides: null_mut(),
                byte_offset: 0,
            },
            buffer,
        }));
        // SAFETY: the box is new. The buffer may hold its shape inline, and has only now stopped moving.
        unsafe {
            (*managed).tensor.shape = (*managed).buffer.shape().as_ptr().cast();
            (*managed).tensor.strides = (*managed).buffer.strides().as_ptr();
        }
        managed
    }

    /// # Safety
    /// `managed` is null, or came from [`give_away`](Self::give_away) and is not used again.
    unsafe extern "C" fn delete(managed: *mut Self) {
        if !managed.is_null() {
            // SAFETY: the caller's promise.
            drop(unsafe { Box::from_raw(managed) });
        }
    }
}
