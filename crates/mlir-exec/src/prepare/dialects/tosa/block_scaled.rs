//! The microscaling formats, in which each 32 elements of a row share a power of two.

use mlir_core::{Type, TypeKind, ValueId};
use mlir_runtime::FloatFormat;

use super::precision::{cast, zero_point};
use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

const BLOCK: i64 = 32;

pub(super) fn rewrite(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    match (op.name.trim_start_matches("tosa."), &op.operands[..]) {
        ("cast_from_block_scaled", &[data, scales]) => {
            let real = tabulate(emit, &emit.sizes(data)?, Type::f32(emit.ctx), |emit, at| {
                scaled(emit, data, scales, at)
            })?;
            let result = cast(emit, real, emit.element(op.results[0])?)?;
            finish(emit, op, &[result])
        }
        ("cast_to_block_scaled", &[real]) => quantize(emit, op, real),
        ("matmul_t_block_scaled", &[a, a_scales, b, b_scales]) => {
            let (f32, left, right) = (Type::f32(emit.ctx), emit.sizes(a)?, emit.sizes(b)?);
            let a = tabulate(emit, &left, f32, |emit, at| scaled(emit, a, a_scales, at))?;
            let b = tabulate(
                emit,
                &[left[0].clone(), right[2].clone(), right[1].clone()],
                f32,
                |emit, at| {
                    let batch = right[0].eq(1).select(0, &at[0]);
                    scaled(emit, b, b_scales, &[batch, at[2].clone(), at[1].clone()])
                },
            )?;
            let zero = zero_point(emit, f32)?;
            let product =
                emit.apply("tosa.matmul", &[a, b, zero, zero], emit.ty(op.results[0])?)?;
            emit.replace(op, [product.into()])
        }
        _ => Ok(()),
    }
}

fn finish(emit: &mut Emitter<'_>, op: &Subject, tensors: &[ValueId]) -> Result<()> {
    let types = emit.types(&op.results)?;
    let casts = tensors
        .iter()
        .zip(types)
        .map(|(&tensor, ty)| Ok(emit.convert("tensor.cast", tensor, ty)?.into()));
    let casts = casts.collect::<Result<Vec<Expr>>>()?;
    emit.replace(op, casts)
}

fn tabulate(
    emit: &mut Emitter<'_>,
    sizes: &[Expr],
    element: Type,
    body: impl FnOnce(&mut Emitter<'_>, &[Expr]) -> Result<Expr>,
) -> Result<ValueId> {
    let ty = Type::tensor(emit.ctx, &Emitter::static_parts(sizes), element)?;
    emit.generate(ty, sizes, |emit, at| {
        let value = body(
            emit,
            &at.iter().copied().map(Expr::from).collect::<Vec<_>>(),
        )?;
        emit.build(value)
    })
}

/// An element, as an `f32`.
fn read(emit: &mut Emitter<'_>, tensor: ValueId, at: &[Expr]) -> Result<Expr> {
    let operands = [vec![tensor], emit.build_all(at.to_vec())?].concat();
    let element = emit.apply("tensor.extract", &operands, emit.element(tensor)?)?;
    Ok(Expr::from(element).convert("arith.extf", Type::f32(emit.ctx)))
}

fn with_last(list: &[Expr], change: impl Fn(&Expr) -> Expr) -> Vec<Expr> {
    let (last, others) = list.split_last().expect("these tensors have a dimension");
    [others, &[change(last)]].concat()
}

fn block_of(at: &[Expr]) -> Vec<Expr> {
    with_last(at, |last| last.div_unsigned(BLOCK))
}

fn scaled(emit: &mut Emitter<'_>, data: ValueId, scales: ValueId, at: &[Expr]) -> Result<Expr> {
    Ok(read(emit, data, at)? * read(emit, scales, &block_of(at))?)
}

/// The scale gives a block's largest magnitude the format's highest exponent. Elements saturate.
fn quantize(emit: &mut Emitter<'_>, op: &Subject, real: ValueId) -> Result<()> {
    let (narrow, power) = (emit.element(op.results[0])?, emit.element(op.results[1])?);
    let TypeKind::Float(kind) = narrow.kind(emit.ctx)? else {
        return Ok(());
    };
    let Some(largest) =
        FloatFormat::named(kind.name()).map(|format| format.decode(format.largest() as u64))
    else {
        return Ok(());
    };
    let (sizes, i32, i8) = (
        emit.sizes(real)?,
        Type::integer(emit.ctx, 32)?,
        Type::integer(emit.ctx, 8)?,
    );
    let scales = tabulate(emit, &block_of(&sizes), power, |emit, at| {
        let zero = emit.zero(Type::f32(emit.ctx))?;
        let most = emit.repeat(BLOCK.into(), &[zero], &mut |emit, step, most| {
            let size = read(emit, real, &with_last(at, |block| block * BLOCK + step))?.abs();
            emit.build_all([size.max(most[0])])
        })?;
        let exponent = Expr::from(most[0])
            .convert("arith.bitcast", i32)
            .binary("arith.shrui", 23)
            & 0xff;
        let lowered = exponent
            .eq(0xff)
            .select(&exponent, (&exponent - largest.log2() as i64).max(0));
        Ok(lowered
            .convert("arith.trunci", i8)
            .convert("arith.bitcast", power))
    })?;
    let data = tabulate(emit, &sizes, narrow, |emit, at| {
        let exact = read(emit, real, at)? / read(emit, scales, &block_of(at))?;
        Ok(exact
            .min(largest)
            .max(-largest)
            .convert("arith.truncf", narrow))
    })?;
    finish(emit, op, &[data, scales])
}
