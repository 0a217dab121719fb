//! Complex operations whose folds drop a rounding or a branch cut, or whose lowering loses digits.

use std::f64::consts::{PI, TAU};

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

fn part_type(emit: &Emitter<'_>, z: ValueId) -> Result<Type> {
    let ty = emit.ty(z)?;
    Ok(match ty.kind(emit.ctx)? {
        TypeKind::Complex(part) => part,
        _ => ty,
    })
}

/// The real and imaginary parts of `z`, in `f32` or wider.
fn parts(emit: &mut Emitter<'_>, z: ValueId) -> Result<[Expr; 2]> {
    let part = part_type(emit, z)?;
    let is_narrow = matches!(part.kind(emit.ctx)?, TypeKind::Float(kind) if kind.width() < 32);
    let computed = if is_narrow { Type::f32(emit.ctx) } else { part };
    let both = [
        emit.convert("complex.re", z, part)?,
        emit.convert("complex.im", z, part)?,
    ];
    Ok(both.map(|part| Expr::from(part).convert("arith.extf", computed)))
}

/// Replaces a function by a formula over the parts of its first operand.
fn by_parts<const N: usize>(
    emit: &mut Emitter<'_>,
    op: &Subject,
    formula: impl FnOnce(Expr, Expr) -> [Expr; N],
) -> Result<()> {
    let ([x, y], part) = (
        parts(emit, op.operands[0])?,
        part_type(emit, op.operands[0])?,
    );
    let results =
        emit.build_all(formula(x, y).map(|result| result.convert("arith.truncf", part)))?;
    let whole = match results[..] {
        [real] => real,
        _ => emit.apply("complex.create", &results, emit.ty(op.results[0])?)?,
    };
    emit.replace(op, [whole.into()])
}

/// The real part is in the low bits. Nothing else lowers this op.
pub(super) fn bitcast(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (source, to) = (op.operands[0], emit.ty(op.results[0])?);
    let (from_part, to_part) = (part_type(emit, source)?, part_type(emit, op.results[0])?);
    let is_joined = from_part != emit.ty(source)?;
    let part = if is_joined { from_part } else { to_part };
    let width = match part.kind(emit.ctx)? {
        TypeKind::Float(kind) => kind.width(),
        TypeKind::Integer { width, .. } => width,
        _ => return Ok(()),
    };
    let (half, whole) = (
        Type::integer(emit.ctx, width)?,
        Type::integer(emit.ctx, 2 * width)?,
    );
    let mut bits = Expr::from(source).convert("arith.bitcast", whole);
    if is_joined {
        let both = [
            emit.convert("complex.re", source, part)?,
            emit.convert("complex.im", source, part)?,
        ];
        let [low, high] = both.map(|part| {
            Expr::from(part)
                .convert("arith.bitcast", half)
                .convert("arith.extui", whole)
        });
        bits = high.binary("arith.shli", i64::from(width)) | low;
    }
    if to_part == to {
        return emit.replace(op, [bits.convert("arith.bitcast", to)]);
    }
    let halves = [bits.clone(), bits.binary("arith.shrui", i64::from(width))];
    let parts = emit.build_all(halves.map(|bits| {
        bits.convert("arith.trunci", half)
            .convert("arith.bitcast", to_part)
    }))?;
    let joined = emit.apply("complex.create", &parts, to)?;
    emit.replace(op, [joined.into()])
}

fn is_finite(x: &Expr) -> Expr {
    x.abs().lt(f64::INFINITY)
}

/// A modulus, which is infinite if one part is, even where the other is NaN.
fn or_infinite(x: &Expr, y: &Expr, modulus: Expr) -> Expr {
    (x.abs().eq(f64::INFINITY) | y.abs().eq(f64::INFINITY)).select(f64::INFINITY, modulus)
}

/// The magnitudes of the larger and the smaller part, and the smaller over the larger.
fn proportions(x: &Expr, y: &Expr) -> [Expr; 3] {
    let (long, short) = (x.abs().max(y.abs()), x.abs().min(y.abs()));
    let ratio = long.eq(&short).select(1.0, &short / &long);
    [long, short, ratio]
}

fn modulus(x: &Expr, y: &Expr) -> Expr {
    let [long, _, ratio] = proportions(x, y);
    or_infinite(x, y, long * (&ratio * &ratio + 1.0).unary("math.sqrt"))
}

pub(super) fn abs(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, |x, y| [modulus(&x, &y)])
}

/// Scales first, since the modulus itself may overflow or be subnormal.
pub(super) fn sign(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, |x, y| {
        let [long, _, ratio] = proportions(&x, &y);
        let length = (&ratio * &ratio + 1.0).unary("math.sqrt");
        [x, y].map(|part| {
            let scaled = part.abs().eq(&long).select(1.0, &ratio).copy_sign(&part);
            long.eq(0.0).select(part, scaled / &length)
        })
    })
}

fn logarithm(x: Expr, y: Expr) -> [Expr; 2] {
    let [long, short, ratio] = proportions(&x, &y);
    // Near the unit circle, the logarithm of a rounded modulus would be all error.
    let near_one = long.gt(0.5) & long.lt(2.0);
    let excess = near_one.select(
        (&long - 1.0) * (&long + 1.0) + &short * &short,
        &ratio * &ratio,
    );
    let real = near_one.select(1.0, &long).unary("math.log") + excess.unary("math.log1p") * 0.5;
    [or_infinite(&x, &y, real), y.binary("math.atan2", x)]
}

pub(super) fn log(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, logarithm)
}

/// From the logarithms of `x + iy` and `x - iy`, since the squares in its definition overflow.
pub(super) fn atan2(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [c, d] = parts(emit, op.operands[1])?;
    by_parts(emit, op, |a, b| {
        let wrap = |angle: Expr| {
            angle
                .gt(PI)
                .select(&angle - TAU, angle.lt(-PI).select(&angle + TAU, &angle))
        };
        let [size, angle] = logarithm(&c - &b, &d + &a);
        let [other_size, other_angle] = logarithm(&c + &b, &d - &a);
        let is_real = b.eq(0.0) & d.eq(0.0);
        [
            is_real.select(
                a.binary("math.atan2", c),
                wrap(&angle - wrap(&angle + other_angle) * 0.5),
            ),
            is_real.select(0.0, (other_size - size) * 0.5),
        ]
    })
}

pub(super) fn log1p(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, |x, y| {
        let small = (&x * (&x + 2.0) + &y * &y).unary("math.log1p") * 0.5;
        let is_small = x.abs().lt(0.5) & y.abs().lt(0.5);
        let [real, imaginary] = logarithm(x + 1.0, y);
        [is_small.select(small, real), imaginary]
    })
}

/// Also where `e^x` alone would overflow, and where an infinite `x` makes the angle irrelevant.
fn exponential(x: Expr, y: Expr) -> [Expr; 2] {
    let large = x.gt(LARGE);
    let power = large.select(&x * 0.5, &x).unary("math.exp");
    let scale = |name| y.unary(name) * &power * large.select(&power, 1.0);
    let has_no_angle = x.abs().eq(f64::INFINITY) & !is_finite(&y);
    let imaginary = (&has_no_angle & x.lt(0.0)).select(0.0, scale("math.sin"));
    [
        has_no_angle.select(&power, scale("math.cos")),
        y.eq(0.0).select(&y, imaginary),
    ]
}

pub(super) fn exp(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, exponential)
}

pub(super) fn expm1(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    by_parts(emit, op, |x, y| {
        let half_sine = (&y * 0.5).unary("math.sin");
        let small = x.unary("math.expm1") * y.unary("math.cos") - &half_sine * &half_sine * 2.0;
        let is_small = x.abs().lt(1.0);
        let [real, imaginary] = exponential(x, y);
        [is_small.select(small, real - 1.0), imaginary]
    })
}

/// As `exp(w log z)`, where MLIR multiplies factors that may overflow apart. A real power takes its
/// modulus from `powf`, which is more accurate.
pub(super) fn pow(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let [c, d] = parts(emit, op.operands[1])?;
    by_parts(emit, op, |x, y| {
        let [log, angle] = logarithm(x.clone(), y.clone());
        let times = |a: &Expr, b: &Expr| (a.eq(0.0) | b.eq(0.0)).select(0.0, a * b);
        let length = modulus(&x, &y);
        let power = length.binary("math.powf", &c);
        let is_direct = d.eq(0.0) & is_finite(&length) & is_finite(&power);
        let growth = is_direct.select(0.0, times(&c, &log) - times(&d, &angle));
        let turn = times(&c, &angle) + times(&d, &log);
        let vanishes = length.eq(0.0) & c.gt(0.0);
        exponential(growth, turn)
            .map(|part| vanishes.select(0.0, part * is_direct.select(&power, 1.0)))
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
    let is_real = y.eq(0.0) & !is_finite(&signed);
    [scale(a, cosh), is_real.select(0.0, scale(signed, sinh))]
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
    let tail = (is_finite(&x) | is_finite(&y)).select(tail, 0.0);
    [
        large.select(Expr::from(1.0).copy_sign(&x), x.eq(0.0).select(&x, real)),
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
