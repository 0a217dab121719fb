//! The types of lowered functions.

use std::fmt;

use llvm_sys::LLVMTypeKind;
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMTypeRef;
use llvm_sys::target::{LLVMABISizeOfType, LLVMGetModuleDataLayout};

use super::{Module, take_message};
use crate::signatures::comma_separated;

/// The type of a parameter or result after lowering. It displays as LLVM writes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoweredType {
    kind: LoweredKind,
    size: usize,
    text: String,
}

/// What a [`LoweredType`] is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoweredKind {
    /// An integer of this many bits.
    Integer(u32),
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// An address.
    Pointer,
    /// These fields, as a complex number, a descriptor or several results become.
    Struct(Vec<LoweredType>),
    /// This many of one type.
    Array(usize, Box<LoweredType>),
    /// A vector of this many of one type.
    Vector(usize, Box<LoweredType>),
    /// Anything else.
    Other,
}

impl LoweredType {
    /// What the type is made of.
    pub fn kind(&self) -> &LoweredKind {
        &self.kind
    }

    /// The size of a value in bytes, padding included.
    pub fn size(&self) -> usize {
        self.size
    }

    /// # Safety
    /// `ty` belongs to the context of `module`.
    pub(super) unsafe fn describe(ty: LLVMTypeRef, module: &Module) -> Self {
        use LLVMTypeKind as K;
        // SAFETY: the type is live, and each getter is used on its own kind of type.
        let kind = unsafe {
            let element = || Box::new(Self::describe(LLVMGetElementType(ty), module));
            let field = |index| Self::describe(LLVMStructGetTypeAtIndex(ty, index), module);
            match LLVMGetTypeKind(ty) {
                K::LLVMIntegerTypeKind => LoweredKind::Integer(LLVMGetIntTypeWidth(ty)),
                K::LLVMHalfTypeKind => LoweredKind::F16,
                K::LLVMBFloatTypeKind => LoweredKind::BF16,
                K::LLVMFloatTypeKind => LoweredKind::F32,
                K::LLVMDoubleTypeKind => LoweredKind::F64,
                K::LLVMPointerTypeKind => LoweredKind::Pointer,
                K::LLVMStructTypeKind => {
                    LoweredKind::Struct((0..LLVMCountStructElementTypes(ty)).map(field).collect())
                }
                K::LLVMArrayTypeKind => {
                    LoweredKind::Array(LLVMGetArrayLength2(ty) as usize, element())
                }
                K::LLVMVectorTypeKind => {
                    LoweredKind::Vector(LLVMGetVectorSize(ty) as usize, element())
                }
                _ => LoweredKind::Other,
            }
        };
        // Structs are spelled out, since generated text cannot refer to the module's named ones.
        let text = match &kind {
            // SAFETY: the type is a struct.
            LoweredKind::Struct(fields) if unsafe { LLVMIsPackedStruct(ty) } != 0 => {
                format!("<{{ {} }}>", comma_separated(fields))
            }
            LoweredKind::Struct(fields) => format!("{{ {} }}", comma_separated(fields)),
            LoweredKind::Array(count, element) => format!("[{count} x {element}]"),
            // SAFETY: the type is live, and the text is ours.
            _ => unsafe { take_message(LLVMPrintTypeToString(ty)) },
        };
        // SAFETY: the type and the module are live, and only a sized type is measured.
        let size = unsafe {
            let fixed = LLVMTypeIsSized(ty) != 0 && !text.contains("vscale");
            if fixed {
                LLVMABISizeOfType(LLVMGetModuleDataLayout(module.raw), ty) as usize
            } else {
                0
            }
        };
        Self { kind, size, text }
    }
}

impl fmt::Display for LoweredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
