//! Atomic updates that MLIR cannot lower: products, and bodies that work on floats.

use mlir_core::{InsertionPoint, Op, OpSpec, Type, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Expr, Module, Subject};

/// `mulf` and `muli` among the kinds of `memref.atomic_rmw`.
const PRODUCTS: [i64; 2] = [12, 13];

pub(super) fn expand(module: &mut Module<'_>) -> Result<()> {
    let is_product = |op: Op<'_>| {
        let kind = || op.attribute("kind")?.to_i64(op.context()).ok();
        op.name() == "memref.atomic_rmw" && kind().is_some_and(|kind| PRODUCTS.contains(&kind))
    };
    module.rewrite(is_product, product)?;
    module.rewrite(|op| op.name() == "memref.generic_atomic_rmw", on_bits)
}

fn product(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let ty = [emit.ty(op.results[0])?];
    let spec = OpSpec::new("memref.generic_atomic_rmw").operands(&op.operands[1..]);
    let update = emit.create(spec.results(&ty).regions(1))?;
    emit.fill_region((update, 0), &ty, "memref.atomic_yield", |emit, old| {
        emit.build_all([Expr::from(old[0]) * op.operands[0]])
    })?;
    emit.replace(op, [emit.ctx.op(update)?.result(0)?.id().into()])
}

/// LLVM compares and exchanges only integers, so an update of a float works on its bits.
fn on_bits(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (array, float) = (op.operands[0], emit.ty(op.results[0])?);
    let (
        TypeKind::Float(kind),
        TypeKind::MemRef {
            shape,
            layout,
            memory_space,
            ..
        },
    ) = (float.kind(emit.ctx)?, emit.ty(array)?.kind(emit.ctx)?)
    else {
        return Ok(());
    };
    let bits = Type::integer(emit.ctx, kind.width())?;
    let of_bits = Type::memref_with(emit.ctx, &shape, bits, Some(layout), memory_space)?;
    // Both types have one form in LLVM, so this cast cancels out there.
    let array = emit.convert("builtin.unrealized_conversion_cast", array, of_bits)?;
    emit.ctx.set_operand(op.id, 0, array)?;

    let view = emit.ctx.op(op.id)?;
    let body = view.body()?;
    let end = Subject::of(body.last_op().expect("a block ends with a terminator"));
    let old = (body.argument(0)?.id(), InsertionPoint::Start(body.id()));
    let result = (op.results[0], InsertionPoint::After(op.id));
    let before_end = &mut emit.at(InsertionPoint::Before(end.id));
    let new = before_end.convert("arith.bitcast", end.operands[0], bits)?;
    emit.ctx.set_operand(end.id, 0, new)?;
    for (value, place) in [old, result] {
        emit.at(place).interpose(value, |emit| {
            emit.ctx.set_type(value, bits)?;
            emit.convert("arith.bitcast", value, float)
        })?;
    }
    Ok(())
}
