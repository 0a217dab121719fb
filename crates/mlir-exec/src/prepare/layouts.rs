//! Keeps a memref whose type says that it is contiguous so.
//!
//! Where bufferization needs such a memref and has a view, it copies the view unless the strides
//! in the two types agree. It takes any stride to agree with one that follows from unknown sizes.
//! It also reshapes an unranked tensor in place, whatever its strides.

use mlir_core::{Attribute, Op, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Module};
use crate::signatures::is_contiguous;

/// Marks a cast that was there before. It has had its check, and must stay a view.
const GIVEN: &str = "exec.given";

/// Runs `bufferize`, and replaces each doubtful cast that it makes by a copy.
pub(crate) fn with_sound_casts(
    module: &mut Module<'_>,
    bufferize: impl FnOnce(&mut Module<'_>) -> Result<()>,
) -> Result<()> {
    module.rewrite(is_doubtful, |emit, op| {
        let mark = Attribute::unit(emit.ctx);
        Ok(emit.ctx.set_attribute(op.id, GIVEN, mark)?)
    })?;
    bufferize(module)?;
    module.rewrite(is_doubtful, |emit, op| {
        if emit.ctx.remove_attribute(op.id, GIVEN)?.is_some() {
            return Ok(());
        }
        let copy = contiguous_copy(emit, op.operands[0], emit.ty(op.results[0])?)?;
        emit.replace(op, [copy.into()])
    })
}

fn is_doubtful(op: Op<'_>) -> bool {
    let (ctx, ("memref.cast", Ok(source), Ok(result))) =
        (op.context(), (op.name(), op.operand(0), op.result(0)))
    else {
        return false;
    };
    let (from, to) = (source.ty(), result.ty());
    let hides_strides = match to.strides_and_offset(ctx) {
        Ok((strides, _)) => is_contiguous(ctx, to) && strides.contains(&Type::DYNAMIC),
        Err(_) => matches!(to.kind(ctx), Ok(TypeKind::UnrankedMemRef { .. })),
    };
    hides_strides
        && matches!(from.kind(ctx), Ok(TypeKind::MemRef { .. }))
        && !is_contiguous(ctx, from)
}

/// A new array with the elements of the ranked memref `source`, cast to `ty`.
pub(crate) fn contiguous_copy(
    emit: &mut Emitter<'_>,
    source: ValueId,
    ty: Type,
) -> Result<ValueId> {
    let sizes = emit.sizes(source)?;
    let space = match ty.kind(emit.ctx)? {
        TypeKind::MemRef { memory_space, .. } | TypeKind::UnrankedMemRef { memory_space, .. } => {
            memory_space
        }
        _ => None,
    };
    let (shape, element) = (Emitter::static_parts(&sizes), emit.element(source)?);
    let dense = Type::memref_with(emit.ctx, &shape, element, None, space)?;
    let copy = emit.allocate(dense, &sizes)?;
    emit.perform("memref.copy", &[source, copy])?;
    match ty == dense {
        true => Ok(copy),
        false => emit.convert("memref.cast", copy, ty),
    }
}
