//! Floats of fewer than 16 bits, which LLVM lacks, as integers of their width.
//!
//! An op on them computes in `f32`, and rounds its result once. The conversions are plain
//! arithmetic without branches, so the optimizer vectorizes them like any other.

use mlir_core::{Context, Op, Type, TypeKind, ValueId};
use mlir_runtime::{FloatFormat, Special};

use crate::Result;
use crate::ir::{Emitter, Expr, Module, Subject, defined_values, dialect, is_tensor};

/// The format of `ty`, or of its elements, if it is emulated.
fn format_of(ctx: &Context, ty: Type) -> Option<FloatFormat> {
    match ty.element(ctx).ok()?.unwrap_or(ty).kind(ctx).ok()? {
        TypeKind::Float(kind) if kind.width() < 16 => FloatFormat::named(kind.name()),
        _ => None,
    }
}

pub(super) fn emulate(module: &mut Module<'_>) -> Result<()> {
    let is_narrow = |value: mlir_core::Value<'_>| format_of(value.context(), value.ty()).is_some();
    if !module
        .root()?
        .descendants()
        .flat_map(defined_values)
        .any(is_narrow)
    {
        return Ok(());
    }
    // The body of a named op must stay what its name says.
    module.run(&["linalg-generalize-named-ops"])?;
    let computes = |op: Op<'_>| {
        let reads_numbers = match (
            dialect(op),
            op.name().split_once('.').map_or("", |(_, name)| name),
        ) {
            ("arith" | "math", name) => !matches!(name, "constant" | "select" | "bitcast"),
            ("vector", name) => matches!(
                name,
                "fma"
                    | "reduction"
                    | "multi_reduction"
                    | "contract"
                    | "outerproduct"
                    | "scan"
                    | "print"
            ),
            _ => false,
        };
        reads_numbers
            && op.operands().chain(op.results()).any(is_narrow)
            && !op.results().any(is_tensor)
    };
    module.rewrite(computes, widen)?;
    module.retype(|ctx, ty| {
        let format = format_of(ctx, ty)
            .filter(|_| ty.element(ctx).is_ok_and(|element| element.is_none()))?;
        Type::integer(ctx, format.width()).ok()
    })
}

fn widen(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (f32, f64) = (Type::f32(emit.ctx), Type::f64(emit.ctx));
    let mut operands = op.operands.clone();
    for operand in &mut operands {
        if let Some(format) = format_of(emit.ctx, emit.ty(*operand)?) {
            *operand = emit.build(decode(emit.ctx, *operand, format)?)?;
        }
    }
    if matches!(&*op.name, "arith.extf" | "arith.truncf") {
        let (from, to) = (emit.element(operands[0])?, emit.element(op.results[0])?);
        let width = |ty: Type| match ty.kind(emit.ctx) {
            Ok(TypeKind::Float(kind)) => kind.width(),
            _ => 0,
        };
        let resized = |to| {
            Expr::from(operands[0]).convert(
                if width(to) < width(from) {
                    "arith.truncf"
                } else {
                    "arith.extf"
                },
                to,
            )
        };
        let result = match format_of(emit.ctx, to) {
            Some(format) if width(from) > 32 => encode(emit.ctx, (resized(f64), 64), format, to)?,
            Some(format) => encode(emit.ctx, (resized(f32), 32), format, to)?,
            None => resized(to),
        };
        return emit.replace(op, [result]);
    }
    emit.ctx.set_operands(op.id, &operands)?;
    let view = emit.ctx.op(op.id)?;
    let outer = Subject::of(
        view.parent()
            .filter(|parent| parent.name() == "vector.mask")
            .unwrap_or(view),
    );
    for (&own, &result) in op.results.iter().zip(&outer.results) {
        let (ty, element) = (emit.ty(result)?, emit.element(result)?);
        if let Some(format) = format_of(emit.ctx, ty) {
            emit.after(outer.id)?.interpose(result, |emit| {
                let wide = emit.with_element(ty, f32)?;
                [own, result]
                    .into_iter()
                    .try_for_each(|value| emit.ctx.set_type(value, wide))?;
                emit.build(encode(emit.ctx, (result.into(), 32), format, element)?)
            })?;
        }
    }
    Ok(())
}

/// The `f32` that equals `value`.
fn decode(ctx: &Context, value: ValueId, format: FloatFormat) -> Result<Expr> {
    let (f32, i32) = (Type::f32(ctx), Type::integer(ctx, 32)?);
    let bits = Expr::from(value)
        .convert("arith.bitcast", Type::integer(ctx, format.width())?)
        .convert("arith.extui", i32);
    let magnitude = &bits & format.magnitude_mask();
    let moved = magnitude.binary("arith.shli", i64::from(23 - format.fraction_bits));
    let normal = (moved + (i64::from(127 - format.bias) << 23)).convert("arith.bitcast", f32);
    // A format with no fraction has no zero either. Its least value is subnormal as an `f32`.
    let small = match format.fraction_bits {
        0 => Expr::from(2f64.powi(-format.bias)),
        _ => magnitude.convert("arith.sitofp", f32) * format.least(),
    };
    let mut real = magnitude
        .lt(1 << format.fraction_bits)
        .select(small, normal);
    let past = format.largest() + 1;
    real = match format.special {
        Special::TopExponent => magnitude
            .gt(past)
            .select(f64::NAN, magnitude.eq(past).select(f64::INFINITY, real)),
        Special::AllOnes => magnitude.eq(past).select(f64::NAN, real),
        Special::NegativeZero => bits.eq(past).select(f64::NAN, real),
        Special::None => real,
    };
    Ok(bits.eq(&magnitude).select(&real, -real.clone()))
}

/// Rounds an `f32` or an `f64`, given with its width, as [`FloatFormat::encode`] does.
fn encode(
    ctx: &Context,
    (real, width): (Expr, u32),
    format: FloatFormat,
    ty: Type,
) -> Result<Expr> {
    let (fraction_bits, bias) = if width == 32 { (23, 127) } else { (52, 1023) };
    let integer = Type::integer(ctx, width)?;
    let bits_of = |real: &Expr| real.convert("arith.bitcast", integer);
    let (size, dropped) = (real.abs(), i64::from(fraction_bits - format.fraction_bits));
    let shifted = |bits: Expr| bits.binary("arith.shrui", dropped);
    let (half, rebias) = (
        1_i64 << (dropped - 1),
        i64::from(bias - format.bias) << format.fraction_bits,
    );
    let (largest, nan, is_nan) = (format.largest(), format.nan(), real.ne(&real));
    let bits = if format.fraction_bits == 0 {
        let nearest = size
            .lt(1.5 * 2f64.powi(-format.bias))
            .select(0, shifted(bits_of(&size) + half) - rebias);
        real.gt(0.0).select(nearest.min(nan), nan)
    } else {
        let normal = shifted(bits_of(&size) + (half - 1) + (shifted(bits_of(&size)) & 1)) - rebias;
        // Beside this number, the processor rounds to multiples of the least value.
        let lifted = &size + format.least() * 2f64.powi(fraction_bits as i32);
        let is_small = size.lt(2f64.powi(1 - format.bias));
        let magnitude = is_small.select(bits_of(&lifted) & 0xff, normal);
        let is_negative = bits_of(&real).lt(0);
        let signed = |magnitude: Expr| {
            is_negative.select(&magnitude | (format.magnitude_mask() + 1), &magnitude)
        };
        match format.special {
            Special::TopExponent | Special::AllOnes => {
                signed(is_nan.select(nan, magnitude.min_unsigned(largest + 1)))
            }
            Special::NegativeZero => {
                let finite = magnitude.eq(0).select(0, signed(magnitude.clone()));
                (is_nan | !magnitude.is_below(largest + 1)).select(nan, finite)
            }
            Special::None => is_nan.select(nan, signed(magnitude.min_unsigned(largest))),
        }
    };
    Ok(bits
        .convert("arith.trunci", Type::integer(ctx, format.width())?)
        .convert("arith.bitcast", ty))
}
