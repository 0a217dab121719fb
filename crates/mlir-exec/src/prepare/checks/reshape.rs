//! Checks a reshape whose sizes are in an array. Its operand and its result may lack a rank.

use mlir_core::{Type, TypeKind, ValueId};

use super::sizes::{element_count, require_layout, require_result_size, require_same};
use super::views::require_sizes;
use crate::ir::{Emitter, Expr, Subject};
use crate::{ErrorKind, Result};

/// Strides can be read only at a known rank, so each rank up to this one has a check of its own.
const MOST_RANK: usize = 8;

/// A reshape keeps the number of elements.
pub(super) fn reshape(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (source, list, index) = (op.operands[0], op.operands[1], Type::index(emit.ctx));
    let read = match op.name.as_str() {
        "memref.reshape" => "memref.load",
        _ => "tensor.extract",
    };
    let given = |emit: &mut Emitter<'_>, axis: ValueId| -> Result<Expr> {
        let size = emit.apply(read, &[list, axis], emit.element(list)?)?;
        Ok(Expr::from(size).convert("arith.index_cast", index))
    };
    let wanted = match emit.shape(op.results[0])? {
        None => count_in_loop(emit, emit.size(list, 0)?, given)?,
        Some(shape) => {
            let mut sizes = Vec::new();
            for (axis, size) in (0..).zip(shape) {
                let position = emit.build(axis)?;
                let given = given(emit, position)?;
                require_result_size(emit, op, axis as usize, given.clone())?;
                sizes.push(match size {
                    Type::DYNAMIC => given,
                    known => known.into(),
                });
            }
            require_sizes(emit, op, &sizes)?;
            element_count(emit, &sizes)?
        }
    };
    let present = match emit.shape(source)? {
        Some(_) => Expr::product(emit.sizes(source)?),
        None => {
            require_contiguous(emit, op)?;
            let (rank, dim) = (emit.rank(source)?, emit.op_for(source, "dim")?);
            count_in_loop(emit, rank, |emit, axis| {
                Ok(emit.apply(&dim, &[source, axis], index)?.into())
            })?
        }
    };
    let start = format!("{} cannot make ", op.name);
    require_same(emit, [&start, " elements into "], [&present, &wanted])
}

/// The product of the `size` of each axis, or -1 if one is negative or the product overflows.
fn count_in_loop(
    emit: &mut Emitter<'_>,
    rank: Expr,
    size: impl Fn(&mut Emitter<'_>, ValueId) -> Result<Expr>,
) -> Result<Expr> {
    let one = emit.build(1)?;
    let count = emit.repeat(rank, &[one], &mut |emit, axis, count| {
        let (count, size) = (Expr::from(count[0]), size(emit, axis)?);
        let is_bad = count.lt(0) | size.lt(0);
        let product = element_count(emit, &[count, size])?;
        emit.build_all([is_bad.select(-1, product)])
    })?;
    Ok(count[0].into())
}

/// A reshape of an unranked memref, or of a tensor that views one, ignores its strides.
fn require_contiguous(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let source = emit.ctx.value(op.operands[0])?;
    let viewed = (source.defining_op())
        .filter(|view| view.name() == "bufferization.to_tensor")
        .map_or(Ok(source), |view| view.operand(0))?;
    let TypeKind::UnrankedMemRef {
        element,
        memory_space,
        ..
    } = viewed.ty().kind(emit.ctx)?
    else {
        return Ok(());
    };
    let memref = viewed.id();
    let rank = emit.rank(memref)?;
    let start = format!("{} takes a rank of at most {MOST_RANK}, not ", op.name);
    let ok = rank.le(MOST_RANK as i64);
    emit.require(ok, ErrorKind::Shape, &[&start, ""], [&rank, &rank])?;
    for known in 0..=MOST_RANK {
        let shape = vec![Type::DYNAMIC; known];
        let ranked = Type::memref_with(emit.ctx, &shape, element, None, memory_space)?;
        emit.when(rank.eq(known as i64), &[], |emit| {
            require_layout(emit, op, memref, ranked).map(|()| vec![])
        })?;
    }
    Ok(())
}
