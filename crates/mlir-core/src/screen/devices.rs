//! What the ops of the dialects for GPUs assume: mostly that a type has a rank, or a width in bits.

use super::operands::integers;
use crate::{Attribute, AttributeKind, Context, Op, Type, TypeKind, Value, ffi, native, sys};
use std::ffi::c_void;

const NO_WIDTH: &str = "works only on integers and floats of a fixed width";

/// The type that a dialect's own type describes, such as a descriptor's memref. Any other is itself.
fn described(ctx: &Context, ty: Type) -> Type {
    unsafe extern "C" fn keep_first(part: *const c_void, is_type: bool, first: *mut c_void) {
        // SAFETY: `first` is what was passed below.
        let first = unsafe { &mut *first.cast::<sys::MlirType>() };
        if is_type && first.ptr.is_null() {
            first.ptr = part;
        }
    }
    let (Ok(TypeKind::Other), Ok(raw)) = (ty.kind(ctx), ty.as_raw(ctx)) else {
        return ty;
    };
    let mut first = sys::MlirType {
        ptr: std::ptr::null(),
    };
    // SAFETY: the type is live, and so are its parts. The callback gets the data that it expects.
    unsafe {
        native::mlirCoreVisitParts(raw.ptr, true, keep_first, ffi::data(&mut first));
        Type::nullable(ctx.id, first).unwrap_or(ty)
    }
}

/// Of the type's elements, or of the type if it has none.
fn width(ctx: &Context, ty: Type) -> Option<u32> {
    let ty = described(ctx, ty);
    match ty.element(ctx).ok()?.unwrap_or(ty).kind(ctx).ok()? {
        TypeKind::Integer { width, .. } => Some(width).filter(|&width| width > 0),
        TypeKind::Float(kind) => Some(kind.width()),
        _ => None,
    }
}

fn lacks_width(value: Value<'_>) -> bool {
    width(value.context(), value.ty()).is_none()
}

fn rank(value: Value<'_>) -> Option<usize> {
    let ctx = value.context();
    Some(described(ctx, value.ty()).shape(ctx).ok()??.len())
}

fn values(op: Op<'_>) -> impl Iterator<Item = Value<'_>> {
    op.operands().chain(op.results())
}

pub(super) fn amdgpu(op: Op<'_>, name: &str) -> Option<&'static str> {
    let ctx = op.context();
    let is_number = |ty: Type| {
        matches!(
            ty.kind(ctx),
            Ok(TypeKind::Integer { .. } | TypeKind::Float(_))
        )
    };
    let lacks = match name {
        "dpp" => !is_number(op.operand(0).ok()?.ty()),
        "gather_to_lds" => {
            let ty = op.attribute("transferType")?.to_type(ctx).ok()?;
            match ty.kind(ctx).ok()? {
                TypeKind::Vector { element, .. } => !is_number(element),
                _ => !is_number(ty),
            }
        }
        "transpose_load" => op.results().any(lacks_width),
        "make_dma_base" | "make_gather_dma_base" => {
            op.operands().take(1).chain(op.results()).any(lacks_width)
        }
        "make_dma_descriptor" | "make_gather_dma_descriptor" => lacks_width(op.operand(0).ok()?),
        _ => false,
    };
    lacks.then_some(NO_WIDTH)
}

pub(super) fn nvgpu(op: Op<'_>, name: &str) -> Option<&'static str> {
    let mut shaped = values(op).filter(|&value| rank(value).is_some());
    let not_matrix = |value| rank(value) != Some(2);
    match name {
        "tma.async.load" | "tma.async.store" | "warpgroup.generate.descriptor" => {
            let unfit = shaped.any(|value| lacks_width(value) || rank(value) == Some(0));
            unfit.then_some("needs memrefs of integers or floats, with at least one dimension")
        }
        "device_async_copy" if op.attribute("bypassL1").is_some() => {
            shaped.any(lacks_width).then_some(NO_WIDTH)
        }
        "ldmatrix" => op.results().any(lacks_width).then_some(NO_WIDTH),
        "mma.sync" | "mma.sp.sync" => {
            let shape = op.attribute("mmaShape")?.to_array(op.context()).ok()?;
            (shape.len() != 3).then_some("needs three sizes in 'mmaShape'")
        }
        _ if name.starts_with("warpgroup.mma") => {
            shaped.any(not_matrix).then_some("works only on matrices")
        }
        _ => None,
    }
}

pub(super) fn xegpu(op: Op<'_>, name: &str) -> Option<&'static str> {
    let ctx = op.context();
    match name {
        "create_mem_desc" => {
            let source = op.operand(0).ok()?;
            let unfit = matches!(
                source.ty().kind(ctx),
                Ok(TypeKind::MemRef {
                    memory_space: None,
                    ..
                })
            );
            unfit.then_some("needs a memref in shared memory")
        }
        "create_nd_tdesc" => (op.attribute("const_shape").is_some()
            != op.attribute("const_strides").is_some())
        .then_some("needs both 'const_shape' and 'const_strides', or neither"),
        "load_nd" => {
            let descriptor = op.operand(0).ok()?.ty().as_raw(ctx).ok()?;
            // SAFETY: the type is live, and only a ranked one is asked for its rank.
            let rank = unsafe {
                (sys::mlirTypeIsAShaped(descriptor) && sys::mlirShapedTypeHasRank(descriptor))
                    .then(|| sys::mlirShapedTypeGetRank(descriptor))?
            };
            ((integers(op, "transpose")?.len() as i64) < rank)
                .then_some("needs each dimension in its 'transpose'")
        }
        "dpas" => (op.operands().take(2))
            .any(|value| width(ctx, value.ty()).is_none_or(|width| width > 32))
            .then_some("multiplies only numbers of at most 32 bits"),
        _ => None,
    }
}

/// Whether an attribute has a type, or is a list that leads to one by its first items.
fn leads_to_a_type(ctx: &Context, mut value: Attribute) -> bool {
    while let Ok(AttributeKind::Array(items)) = value.kind(ctx) {
        match items.first() {
            Some(&first) => value = first,
            None => return false,
        }
    }
    matches!(value.ty(ctx), Ok(Some(_)))
}

pub(super) fn spirv(op: Op<'_>, name: &str) -> Option<&'static str> {
    let ctx = op.context();
    const EMPTY: &str = "needs a type that has a member";
    let is_empty_struct = |ty: Type| {
        ty.to_text(ctx).is_ok_and(|text| {
            text.starts_with("!spirv.struct<")
                && text
                    .split_once('(')
                    .is_some_and(|(_, members)| members.starts_with(')'))
        })
    };
    match name {
        "EXT.ConstantCompositeReplicate" if is_empty_struct(op.result(0).ok()?.ty()) => Some(EMPTY),
        "EXT.SpecConstantCompositeReplicate"
            if is_empty_struct(op.attribute("type")?.to_type(ctx).ok()?) =>
        {
            Some(EMPTY)
        }
        "EXT.ConstantCompositeReplicate" => (!leads_to_a_type(ctx, op.attribute("value")?))
            .then_some("needs a 'value' that has a type"),
        "SpecConstantComposite" => {
            let table = op.ancestors().find(|around| around.is_symbol_table());
            let is_constant = |name: &Attribute| {
                let named = name
                    .to_str(ctx)
                    .ok()
                    .and_then(|name| table?.lookup_symbol(name));
                named.is_some_and(|op| {
                    op.name() == "spirv.SpecConstant" && op.attribute("default_value").is_some()
                })
            };
            (!op.attribute("constituents")?
                .to_array(ctx)
                .ok()?
                .iter()
                .all(is_constant))
            .then_some("needs 'constituents' that each name a 'spirv.SpecConstant'")
        }
        _ => None,
    }
}
