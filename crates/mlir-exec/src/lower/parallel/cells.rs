//! Passes values of any types through one pointer, before those types are lowered.
//!
//! Each value is stored in a memref of its own, and the pointer leads to a list of their addresses.

use mlir_core::{Attribute, OpSpec, Type, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr};

pub(super) fn on_stack(emit: &mut Emitter<'_>, memref: Type) -> Result<ValueId> {
    let segments = [(
        "operandSegmentSizes",
        Attribute::i32_array(emit.ctx, &[0, 0]),
    )];
    emit.value(
        OpSpec::new("memref.alloca")
            .attributes(&segments)
            .results(&[memref]),
    )
}

fn address(emit: &mut Emitter<'_>, cell: ValueId) -> Result<ValueId> {
    let address = emit.convert(
        "memref.extract_aligned_pointer_as_index",
        cell,
        Type::index(emit.ctx),
    )?;
    emit.convert("arith.index_cast", address, Type::integer(emit.ctx, 64)?)
}

pub(super) fn pack(emit: &mut Emitter<'_>, values: &[ValueId]) -> Result<ValueId> {
    let list = on_stack(
        emit,
        Type::memref(
            emit.ctx,
            &[values.len() as i64],
            Type::integer(emit.ctx, 64)?,
        )?,
    )?;
    for (&value, slot) in values.iter().zip(0..) {
        let cell = on_stack(emit, Type::memref(emit.ctx, &[], emit.ty(value)?)?)?;
        emit.perform("memref.store", &[value, cell])?;
        let operands = [address(emit, cell)?, list, emit.build(slot)?];
        emit.perform("memref.store", &operands)?;
    }
    let list = address(emit, list)?;
    emit.convert("llvm.inttoptr", list, Type::parse(emit.ctx, "!llvm.ptr")?)
}

pub(super) fn unpack(
    emit: &mut Emitter<'_>,
    list: ValueId,
    types: &[Type],
) -> Result<Vec<ValueId>> {
    let i64 = Type::integer(emit.ctx, 64)?;
    let list = Expr::from(emit.convert("llvm.ptrtoint", list, i64)?);
    let value = |(&ty, slot): (&Type, i64)| {
        let slot = emit.build(&list + slot * 8)?;
        let cell = load(emit, slot, i64)?;
        load(emit, cell, ty)
    };
    types.iter().zip(0..).map(value).collect()
}

fn load(emit: &mut Emitter<'_>, address: ValueId, ty: Type) -> Result<ValueId> {
    let descriptor = [Type::parse(emit.ctx, "!llvm.struct<(ptr, ptr, i64)>")?];
    let operands = [
        emit.apply("llvm.mlir.zero", &[], descriptor[0])?,
        emit.convert(
            "llvm.inttoptr",
            address,
            Type::parse(emit.ctx, "!llvm.ptr")?,
        )?,
    ];
    let position = [("position", Attribute::i64_array(emit.ctx, &[1]))];
    let spec = OpSpec::new("llvm.insertvalue").operands(&operands);
    let descriptor = emit.value(spec.attributes(&position).results(&descriptor))?;
    let cell = emit.convert(
        "builtin.unrealized_conversion_cast",
        descriptor,
        Type::memref(emit.ctx, &[], ty)?,
    )?;
    emit.convert("memref.load", cell, ty)
}
