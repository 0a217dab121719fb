//! Complex operations whose folds drop a rounding or a branch cut, or whose lowering loses digits.

use mlir_core::{OpSpec, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

/// Beyond this, `e^-x` is lost beside `e^x` in any precision.
const LARGE: f64 = 20.0;

/// As `a + (-b)`, which is exact, since MLIR would fold `(a + b) - b` to `a`.
pub(super) fn sub(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let negated = Expr::from(op.operands[1]).unary("complex.neg");
    emit.replace(
        op,
        [Expr::from(op.operands[0]).binary("complex.add", negated)],
    )
}

/// From its parts, since MLIR would fold `z + 0` and `z * 1`, which change zeros and infinities.
pub(super) fn constant(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let value = emit.ctx.op(op.id)?.attribute("value");
    let mut parts = Vec::new();
    for part in value.map_or(Ok(Vec::new()), |value| value.to_array(emit.ctx))? {
        parts.push(emit.value(OpSpec::new("arith.constant").attributes(&[("value", part)]))?);
    }
    let whole = emit.apply("complex.create", &parts, emit.ty(op.results[0])?)?;
    emit.replace(op, [whole.into()])
}

/// Replaces a function of one complex number by a formula over its parts, in `f32` or wider.
fn by_parts(
    emit: &mut Emitter<'_>,
    op: &Subject,
    formula: impl FnOnce(Expr, Expr) -> [Expr; 2],
) -> Result<()> {
    let ty = emit.ty(op.operands[0])?;
    let TypeKind::Complex(part) = ty.kind(emit.ctx)? else {
        return Ok(());
    };
    let is_narrow = matches!(part.kind(emit.ctx)?, TypeKind::Float(kind) if kind.width() < 32);
    let computed = if is_narrow { Type::f32(emit.ctx) } else { part };
    let mut take = |name| -> Result<ValueId> { emit.convert(name, op.operands[0], part) };
    let [x, y] = [take("complex.re")?, take("complex.im")?]
        .map(|part| Expr::from(part).convert("arith.extf", computed));
    let parts = emit.build_all(formula(x, y).map(|result| result.convert("arith.truncf", part)))?;
    let whole = emit.apply("complex.create", &parts, ty)?;
    emit.replace(op, [whole.into()])
}

pub(super) fn log(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, |x, y| {
        let (long, short) = (x.abs().max(y.abs()), x.abs().min(y.abs()));
        let ratio = long.eq(&short).select(1.0, &short / &long);
        // Near the unit circle, the logarithm of a rounded modulus would be all error.
        let near_one = long.gt(0.5) & long.lt(2.0);
        let excess = near_one.select(
            (&long - 1.0) * (&long + 1.0) + &short * &short,
            &ratio * &ratio,
        );
        let real = near_one.select(1.0, &long).unary("math.log") + excess.unary("math.log1p") * 0.5;
        let is_infinite = x.abs().eq(f64::INFINITY) | y.abs().eq(f64::INFINITY);
        [
            is_infinite.select(f64::INFINITY, real),
            y.binary("math.atan2", x),
        ]
    })
}

/// `a cosh(y)` and `b sinh(y)`, also where the hyperbolic functions alone would overflow.
fn times_hyperbolic(a: Expr, b: Expr, y: &Expr) -> [Expr; 2] {
    let large = y.abs().gt(LARGE);
    let grown = large.select(y.abs() * 0.5, y.abs()).unary("math.expm1");
    let power = &grown + 1.0;
    let cosh = (&power + Expr::from(1.0) / &power) * 0.5;
    let sinh = (&grown + &grown / &power) * 0.5;
    let scale = |factor: Expr, function: Expr| {
        let product = large.select(&factor * &power * 0.5 * &power, &factor * function);
        factor.eq(0.0).select(&factor, product)
    };
    let signed = b * Expr::from(1.0).copy_sign(y);
    [scale(a, cosh), scale(signed, sinh)]
}

pub(super) fn sine(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, |x, y| {
        let (sin, cos) = (x.unary("math.sin"), x.unary("math.cos"));
        match op.name.as_str() {
            "complex.sin" => times_hyperbolic(sin, cos, &y),
            _ => times_hyperbolic(cos, -sin, &y),
        }
    })
}

/// Kahan's formula, which has no cancellation near the poles.
fn tanh(x: Expr, y: Expr) -> [Expr; 2] {
    let (tan, sinh) = (y.unary("math.tan"), x.unary("math.sinh"));
    let (secant_squared, cosh_squared) = (&tan * &tan + 1.0, &sinh * &sinh + 1.0);
    let divisor = &secant_squared * &sinh * &sinh + 1.0;
    let real = &secant_squared * cosh_squared.unary("math.sqrt") * sinh / &divisor;
    let tail = &tan / secant_squared * 4.0 * (x.abs() * -2.0).unary("math.exp");
    let large = x.abs().gt(LARGE);
    [
        large.select(Expr::from(1.0).copy_sign(&x), real),
        y.eq(0.0).select(&y, large.select(tail, tan / divisor)),
    ]
}

pub(super) fn tangent(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, |x, y| match op.name.as_str() {
        "complex.tanh" => tanh(x, y),
        _ => {
            let [imaginary, real] = tanh(y, x);
            [real, imaginary]
        }
    })
}
