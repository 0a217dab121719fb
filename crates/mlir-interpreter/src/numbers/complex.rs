//! The ops of `complex`.

use std::cmp::Ordering;

use num_complex::Complex64;

use super::{Element, Float, Format, Number, Operation, UNSPECIFIED, real};
use crate::fault::{Result, unsupported};

/// How far each part of a function's result may be off, in ulps of the result's modulus.
const ULPS: f64 = 16.0;

pub(super) fn apply(op: Operation, format: Format, operands: &[Number]) -> Result<Number> {
    let ((a, b), (c, d)) = match (operands[0], operands[operands.len() - 1]) {
        (Number::Float(re), Number::Float(im)) if op.name == "create" => {
            return Ok(Number::Complex(re, im));
        }
        (Number::Complex(a, b), Number::Complex(c, d)) => ((a, b), (c, d)),
        _ => return unsupported(op.name),
    };
    let add = |x: Float, y: Float| match op.reordered {
        true => x.add_reordered(y, format),
        false => Float::rounded(format, &[x, y], |x| x[0] + x[1]),
    };
    // The definition does not say how a product is rounded, or what it is when not finite.
    let dot = |w: Float, x, y: Float, z| {
        let sum = w
            .multiply(x, format)?
            .add_reordered(y.multiply(z, format)?, format)?;
        sum.value.is_finite().then_some(sum)
    };
    let (re, im) = match op.name {
        "re" => return Ok(Number::Float(a)),
        "im" => return Ok(Number::Float(b)),
        "eq" | "neq" => {
            let equal = Some(Ordering::Equal);
            let orders = real::order(a, c).zip(real::order(b, d));
            let holds = |orders| Number::from((orders == (equal, equal)) == (op.name == "eq"));
            return Ok(orders.map_or(UNSPECIFIED, holds));
        }
        "neg" => (Some(a.negated()), Some(b.negated())),
        "conj" => (Some(a), Some(b.negated())),
        "add" => (add(a, c), add(b, d)),
        "sub" => (add(a, c.negated()), add(b, d.negated())),
        "mul" => (dot(a, c, b.negated(), d), dot(a, d, b, c)),
        _ => approximate(op.name, format, [a, b, c, d])?.unzip(),
    };
    Ok(match (op.to, re.zip(im)) {
        (_, None) => UNSPECIFIED,
        (Element::Complex(_), Some((re, im))) => Number::Complex(re, im),
        (_, Some((re, _))) => Number::Float(re),
    })
}

fn approximate(name: &str, format: Format, parts: [Float; 4]) -> Result<Option<(Float, Float)>> {
    let [a, b, c, d] = parts.map(|part| part.value);
    let (z, w) = (Complex64::new(a, b), Complex64::new(c, d));
    // With each result goes the least modulus that its error is measured against.
    let (exact, least) = match name {
        "abs" => (z.norm().into(), 0.0),
        "angle" => (z.arg().into(), 0.0),
        "sign" => (z / z.norm(), 0.0),
        "div" => (z / w, 0.0),
        "sqrt" => (z.sqrt(), 0.0),
        "rsqrt" => (z.sqrt().inv(), 0.0),
        "exp" => (z.exp(), 0.0),
        "expm1" => (z.exp() - 1.0, 1.0),
        "log" => (z.ln(), 1.0),
        "log1p" => ((z + 1.0).ln(), 1.0),
        "sin" => (z.sin(), 0.0),
        "cos" => (z.cos(), 0.0),
        "tan" => (z.sin() / z.cos(), 0.0),
        "tanh" => (z.sinh() / z.cosh(), 0.0),
        _ => return unsupported(name),
    };
    // The formulas above are accurate only while no square overflows or underflows an `f64`.
    let is_moderate = |z: &Complex64| (1e-100..1e100).contains(&z.norm());
    if parts.iter().any(|part| part.error > 0.0) || ![z, w, exact].iter().all(is_moderate) {
        return Ok(None);
    }
    let error = ULPS * format.ulp(exact.norm().max(least));
    let part = |value| Float::within(format, format.round(value), error);
    Ok(part(exact.re).zip(part(exact.im)))
}
