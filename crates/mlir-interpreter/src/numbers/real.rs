//! The ops of `arith` and `math` that take floats.

use std::cmp::Ordering;

use itertools::Itertools;

use super::{Element, Float, Format, Number, Operation, POISON, UNSPECIFIED, integer};
use crate::fault::{Result, unsupported};

/// The accuracy that the compiler promises for its `math` functions. `tan` gets one more.
const ULPS: f64 = 4.0;

pub(super) fn apply(op: Operation, format: Format, operands: &[Number]) -> Result<Number> {
    let floats = operands.iter().map(|operand| match *operand {
        Number::Integer(exponent) => Ok(Float::from(exponent as f64)),
        Number::Float(float) => Ok(float),
        _ => unsupported("a complex number in place of a float"),
    });
    let x: Vec<Float> = floats.try_collect()?;
    match op.to {
        Element::Float(to) => Ok(to_float(op, to, &x)?.into()),
        to => to_integer(op, format, to.width(), &x),
    }
}

fn to_float(op: Operation, format: Format, x: &[Float]) -> Result<Option<Float>> {
    let rounded = |function: fn(&[f64]) -> f64| Float::rounded(format, x, function);
    let is_exact = x.iter().all(|x| x.error == 0.0);
    let may_be_zero = |x: Float| x.error > 0.0 && x.value.abs() <= x.error;
    Ok(match op.name {
        "addf" if op.reordered => x[0].add_reordered(x[1], format),
        "subf" if op.reordered => x[0].add_reordered(x[1].negated(), format),
        "mulf" if op.reordered => x[0].multiply_reordered(x[1], format),
        "addf" => rounded(|x| x[0] + x[1]),
        "subf" => rounded(|x| x[0] - x[1]),
        "mulf" => x[0].multiply(x[1], format),
        "divf" if may_be_zero(x[1]) => None,
        "divf" => rounded(|x| x[0] / x[1]),
        // These jump or turn inside a range, so its ends bound nothing.
        "remf" | "tan" | "powf" | "fpowi" | "atan2" if !is_exact => None,
        "remf" => rounded(|x| x[0] % x[1]),
        "negf" => Some(x[0].negated()),
        "absf" => rounded(|x| x[0].abs()),
        "copysign" if x[1].value.is_nan() => None,
        "copysign" => rounded(|x| x[0].copysign(x[1])),
        "sqrt" => rounded(|x| x[0].sqrt()),
        "floor" => rounded(|x| x[0].floor()),
        "ceil" => rounded(|x| x[0].ceil()),
        "trunc" => rounded(|x| x[0].trunc()),
        "round" => rounded(|x| x[0].round()),
        "roundeven" => rounded(|x| x[0].round_ties_even()),
        "fma" if format == Format::F32 && is_exact => {
            rounded(|x| (x[0] as f32).mul_add(x[1] as f32, x[2] as f32).into())
        }
        "fma" => rounded(|x| x[0].mul_add(x[1], x[2])),
        "maximumf" => rounded(|x| maximum(x[0], x[1])),
        "minimumf" => rounded(|x| -maximum(-x[0], -x[1])),
        "maxnumf" | "minnumf" if is_exact && are_opposite_zeros(x[0].value, x[1].value) => {
            Float::within(format, 0.0, 0f64.next_up())
        }
        "maxnumf" => rounded(|x| x[0].max(x[1])),
        "minnumf" => rounded(|x| x[0].min(x[1])),
        "clampf" if !matches!(order(x[1], x[2]), Some(Some(Ordering::Less))) => None,
        "clampf" => rounded(|x| maximum(-maximum(-x[0], -x[2]), x[1])),
        "extf" => rounded(|x| x[0]),
        "bitcast" if op.from == op.to => Some(x[0]),
        "truncf" => {
            let direction = match op.enum_attribute("roundingmode") {
                None | Some(0) => f64::round_ties_even,
                Some(1) => f64::floor,
                Some(2) => f64::ceil,
                Some(3) => f64::trunc,
                Some(_) => f64::round,
            };
            Float::rounded(format, x, |x| format.round_by(x[0], direction))
        }
        "sin" | "cos" => {
            let function = if op.name == "sin" { f64::sin } else { f64::cos };
            // Neither has a slope above one.
            Float::approximated(format, ULPS, &[x[0].value.into()], |x| function(x[0])).and_then(
                |near| match is_exact {
                    true => Some(near),
                    false => Float::within(format, near.value, 2.0 * near.error + x[0].error),
                },
            )
        }
        "tan" => Float::approximated(format, ULPS + 1.0, x, |x| x[0].tan()),
        "powf" => Float::approximated(format, ULPS, x, |x| x[0].powf(x[1])),
        // Repeated multiplication rounds once for each factor.
        "fpowi" => Float::approximated(format, ULPS + x[1].value.abs(), x, |x| x[0].powf(x[1])),
        "atan2" => Float::approximated(format, ULPS, x, |x| x[0].atan2(x[1])),
        name => {
            let function = monotonic(name)?;
            Float::approximated(format, ULPS, x, |x| function(x[0]))
        }
    })
}

/// The approximated functions that stray furthest at the ends of a range.
fn monotonic(name: &str) -> Result<fn(f64) -> f64> {
    Ok(match name {
        "exp" => f64::exp,
        "exp2" => f64::exp2,
        "expm1" => f64::exp_m1,
        "cbrt" => f64::cbrt,
        "rsqrt" => |x| 1.0 / x.sqrt(),
        "log" => f64::ln,
        "log2" => f64::log2,
        "log10" => f64::log10,
        "log1p" => f64::ln_1p,
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        "sinh" => f64::sinh,
        "cosh" => f64::cosh,
        "tanh" => f64::tanh,
        "asinh" => libm::asinh,
        "acosh" => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        "atanh" => libm::atanh,
        "erf" => libm::erf,
        "erfc" => libm::erfc,
        _ => return unsupported(name),
    })
}

fn to_integer(op: Operation, format: Format, width: u32, x: &[Float]) -> Result<Number> {
    let [low, high] = x[0].range();
    let value = x[0].value;
    Ok(match op.name {
        "cmpf" => {
            let Some(order) = order(x[0], x[1]) else {
                return Ok(UNSPECIFIED);
            };
            // Each predicate, by its number, as the outcomes for which it holds.
            const HOLDS: [&str; 16] = [
                "", "=", ">", ">=", "<", "<=", "<>", "<=>", "?=", "?>", "?>=", "?<", "?<=", "?<>",
                "?", "?<=>",
            ];
            let outcome = order.map_or('?', |order| ['<', '=', '>'][(order as i8 + 1) as usize]);
            let predicate = op.enum_attribute("predicate").unwrap_or_default();
            HOLDS[predicate as usize].contains(outcome).into()
        }
        "isnan" => value.is_nan().into(),
        "isinf" => value.is_infinite().into(),
        "isfinite" => value.is_finite().into(),
        "isnormal" | "bitcast" if x[0].error > 0.0 => UNSPECIFIED,
        "isnormal" => {
            let least = libm::scalbn(1.0, 1 - format.max_exponent());
            (value.is_finite() && value.abs() >= least).into()
        }
        "bitcast" if value.is_nan() => UNSPECIFIED,
        "bitcast" => integer::wrap(format.encode(value).into(), width),
        "fptosi" | "fptoui" => {
            let least = if op.name == "fptosi" {
                -1 << (width - 1)
            } else {
                0
            };
            if value.is_nan() || !(least..least + (1 << width)).contains(&(value as i128)) {
                POISON
            } else if low.trunc() != high.trunc() {
                UNSPECIFIED
            } else {
                integer::wrap(value as i128, width)
            }
        }
        name => return unsupported(name),
    })
}

/// How two floats compare, unless their errors leave that open.
pub(super) fn order(a: Float, b: Float) -> Option<Option<Ordering>> {
    let ([a_low, a_high], [b_low, b_high]) = (a.range(), b.range());
    let order = a_low.partial_cmp(&b_high);
    (order == a_high.partial_cmp(&b_low)).then_some(order)
}

fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        return f64::NAN;
    }
    std::cmp::max_by(a, b, f64::total_cmp)
}

fn are_opposite_zeros(a: f64, b: f64) -> bool {
    a == b && a.to_bits() != b.to_bits()
}
