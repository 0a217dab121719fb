//! The struct types of the LLVM dialect. A named one can be given its body later, which text cannot say.

use crate::ffi::{self, string_ref};
use crate::{Context, Error, ErrorKind, Location, Result, Type, sys};

/// The parts of an `!llvm.struct`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LlvmStruct {
    /// Its name, unless it is a literal struct.
    pub name: Option<String>,
    /// The types of its fields, unless it is opaque or has not been given a body yet.
    pub fields: Option<Vec<Type>>,
    /// Whether the fields have no padding between them.
    pub packed: bool,
}

impl Type {
    /// A literal `!llvm.struct`, which is known by its fields.
    pub fn llvm_struct(ctx: &Context, fields: &[Self], packed: bool) -> Result<Self> {
        ctx.load_dialect("llvm")?;
        ctx.check_parts(fields.iter().copied())?;
        let (location, raw) = (
            Location::unknown(ctx).as_raw(ctx)?,
            raw_fields(ctx, fields)?,
        );
        // SAFETY: the handles are live, and the list has the length given. The result may be null.
        ctx.attempt(ErrorKind::InvalidArgument, "invalid type", || unsafe {
            let made = sys::mlirLLVMStructTypeLiteralGetChecked(
                location,
                raw.len() as isize,
                raw.as_ptr(),
                packed,
            );
            Self::nullable(ctx.id, made)
        })
    }

    /// The `!llvm.struct` of that name. A new one has no body until [`Type::set_llvm_struct_body`].
    pub fn llvm_named_struct(ctx: &Context, name: &str) -> Result<Self> {
        prepare_for_name(ctx, name)?;
        // SAFETY: the dialect is loaded, and the context copies the name.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirLLVMStructTypeIdentifiedGet(ctx.raw, string_ref(name)),
            )
        })
    }

    /// The `!llvm.struct` of that name. A new one can never be given a body.
    pub fn llvm_opaque_struct(ctx: &Context, name: &str) -> Result<Self> {
        prepare_for_name(ctx, name)?;
        // SAFETY: the dialect is loaded, and the context copies the name.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirLLVMStructTypeOpaqueGet(ctx.raw, string_ref(name)),
            )
        })
    }

    /// A named `!llvm.struct` with this body. If the name is taken, a number is added to it.
    pub fn llvm_fresh_struct(
        ctx: &Context,
        name: &str,
        fields: &[Self],
        packed: bool,
    ) -> Result<Self> {
        prepare_for_name(ctx, name)?;
        Self::llvm_struct(ctx, fields, packed)?;
        let raw = raw_fields(ctx, fields)?;
        // SAFETY: a literal struct took these fields, and the list has the length given.
        Ok(unsafe {
            let made = sys::mlirLLVMStructTypeIdentifiedNewGet(
                ctx.raw,
                string_ref(name),
                raw.len() as isize,
                raw.as_ptr(),
                packed,
            );
            Self::wrap(ctx.id, made)
        })
    }

    /// Gives a named `!llvm.struct` its body. One that has a body accepts only the same again.
    ///
    /// A struct among the fields must have its own body already, so none can come to hold itself.
    pub fn set_llvm_struct_body(self, ctx: &Context, fields: &[Self], packed: bool) -> Result<()> {
        if self.llvm_struct_parts(ctx)?.name.is_none() {
            return Err(Error::invalid("a literal struct's body cannot be changed"));
        }
        let literal = Self::llvm_struct(ctx, fields, packed)?;
        // Only its text shows every struct inside a type, and tells one that awaits its body.
        let text = literal.to_text(ctx)?;
        if text.contains("\", opaque>") {
            return Err(Error::invalid(format!(
                "a struct cannot hold one that has no body, as in {text}"
            )));
        }
        let (ty, raw) = (self.as_raw(ctx)?, raw_fields(ctx, fields)?);
        // SAFETY: this is a named struct, and a literal one took these fields.
        if unsafe { sys::mlirLLVMStructTypeSetBody(ty, raw.len() as isize, raw.as_ptr(), packed) }
            .value
            == 0
        {
            return Err(Error::invalid(
                "the struct is opaque, or already has another body",
            ));
        }
        ctx.depths.borrow_mut().0.clear();
        ctx.sound_root.set(0);
        Ok(())
    }

    /// The parts of an `!llvm.struct`.
    pub fn llvm_struct_parts(self, ctx: &Context) -> Result<LlvmStruct> {
        let ty = self.as_raw(ctx)?;
        // SAFETY: the type is live. Each getter is used only on a struct that has what it reads.
        unsafe {
            if !sys::mlirTypeIsALLVMStructType(ty) {
                return Err(Error::invalid(format!(
                    "{} is not an LLVM struct",
                    self.to_text(ctx)?
                )));
            }
            let field =
                |index| Self::wrap(ctx.id, sys::mlirLLVMStructTypeGetElementType(ty, index));
            let has_body = !sys::mlirLLVMStructTypeIsOpaque(ty);
            Ok(LlvmStruct {
                name: (!sys::mlirLLVMStructTypeIsLiteral(ty)).then(|| {
                    ffi::name(ctx.raw, sys::mlirLLVMStructTypeGetIdentifier(ty)).to_owned()
                }),
                fields: has_body.then(|| {
                    (0..sys::mlirLLVMStructTypeGetNumElementTypes(ty))
                        .map(field)
                        .collect()
                }),
                packed: sys::mlirLLVMStructTypeIsPacked(ty),
            })
        }
    }
}

fn raw_fields(ctx: &Context, fields: &[Type]) -> Result<Vec<sys::MlirType>> {
    fields.iter().map(|field| field.as_raw(ctx)).collect()
}

fn prepare_for_name(ctx: &Context, name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid("a struct's name cannot be empty"));
    }
    ctx.load_dialect("llvm")
}
