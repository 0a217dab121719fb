//! The globals of `ml_program`, as `memref.global`s. MLIR's bufferization drops their stores.

use mlir_core::{Attribute, AttributeKind, OpSpec, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Subject, error_at};

/// The memref that holds a value of type `ty`, and whether that is a tensor.
fn storage(emit: &Emitter<'_>, op: &Subject, ty: Type) -> Result<(Type, bool)> {
    Ok(match ty.kind(emit.ctx)? {
        TypeKind::Tensor { shape, .. } if shape.contains(&Type::DYNAMIC) => {
            return Err(error_at(
                emit.ctx.op(op.id)?,
                format!("'{}' needs a static shape", op.name),
            ));
        }
        TypeKind::Tensor { shape, element, .. } => (Type::memref(emit.ctx, &shape, element)?, true),
        _ => (Type::memref(emit.ctx, &[], ty)?, false),
    })
}

pub(super) fn global(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, ctx) = (emit.ctx.op(op.id)?, &*emit.ctx);
    let ty = view
        .attribute("type")
        .expect("a global has a type")
        .to_type(ctx)?;
    let (memref, is_tensor) = storage(emit, op, ty)?;
    let initial = match view.attribute("value") {
        Some(value)
            if value.ty(ctx)? != Some(ty) || matches!(value.kind(ctx)?, AttributeKind::Other) =>
        {
            return Err(error_at(
                view,
                "the value of an 'ml_program.global' must be a constant of its type",
            ));
        }
        Some(value) if is_tensor => value,
        Some(value) => {
            Attribute::dense_from_attributes(ctx, Type::tensor(ctx, &[], ty)?, &[value])?
        }
        None => Attribute::unit(ctx),
    };
    let mut attributes = vec![
        ("type", Attribute::of_type(ctx, memref)?),
        ("initial_value", initial),
    ];
    attributes.extend(view.attribute("sym_name").map(|name| ("sym_name", name)));
    attributes.push(("sym_visibility", Attribute::string(ctx, "private")));
    emit.create(
        OpSpec::new("memref.global")
            .attributes(&attributes)
            .results(&[]),
    )?;
    Ok(emit.ctx.erase(op.id)?)
}

fn address(emit: &mut Emitter<'_>, op: &Subject, value: ValueId) -> Result<(ValueId, bool)> {
    let (memref, is_tensor) = storage(emit, op, emit.ty(value)?)?;
    let name = [(
        "name",
        emit.ctx
            .op(op.id)?
            .attribute("global")
            .expect("it names a global"),
    )];
    Ok((
        emit.value(
            OpSpec::new("memref.get_global")
                .attributes(&name)
                .results(&[memref]),
        )?,
        is_tensor,
    ))
}

pub(super) fn load(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let ((global, is_tensor), ty) = (address(emit, op, op.results[0])?, emit.ty(op.results[0])?);
    let loaded = if is_tensor {
        // A later store must not change a tensor that was loaded.
        let mut buffer = [global];
        if op.name == "ml_program.global_load" {
            let (segments, memref) = (
                [(
                    "operandSegmentSizes",
                    Attribute::i32_array(emit.ctx, &[0, 0]),
                )],
                [emit.ty(global)?],
            );
            buffer = [emit.value(
                OpSpec::new("memref.alloc")
                    .attributes(&segments)
                    .results(&memref),
            )?];
            emit.perform("memref.copy", &[global, buffer[0]])?;
        }
        let restrict = [("restrict", Attribute::unit(emit.ctx))];
        emit.value(
            OpSpec::new("bufferization.to_tensor")
                .operands(&buffer)
                .attributes(&restrict)
                .results(&[ty]),
        )?
    } else {
        emit.convert("memref.load", global, ty)?
    };
    emit.replace(op, [loaded.into()])
}

pub(super) fn store(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (global, is_tensor) = address(emit, op, op.operands[0])?;
    let (operands, writable) = (
        [op.operands[0], global],
        [("writable", Attribute::unit(emit.ctx))],
    );
    if is_tensor {
        let store = OpSpec::new("bufferization.materialize_in_destination").operands(&operands);
        emit.create(store.attributes(&writable).results(&[]))?;
    } else {
        emit.perform("memref.store", &operands)?;
    }
    Ok(emit.ctx.erase(op.id)?)
}
