//! `x^y`, whose logarithm needs more precision than its result.

use std::f64::consts::LN_2;

use super::{LN_2_LOW, Math, by_lane, polynomial, tables};
use crate::codegen::emit::Value;
use crate::model::{Opcode, Ty};

/// `x^exponent` by multiplication, for the exponents where that is accurate.
fn small_power(x: Value<'_>, exponent: f64) -> Option<Value<'_>> {
    Some(match exponent {
        1.0 => x,
        2.0 => x * x,
        3.0 => x * x * x,
        4.0 => (x * x) * (x * x),
        -1.0 => x.same(1.0) / x,
        _ => return None,
    })
}

/// `x^exponent` for an integer `exponent`. An `f64` holds all that matters of it but whether it is odd.
pub(in crate::codegen) fn integer_power<'e>(x: Value<'e>, exponent: Value<'e>) -> Value<'e> {
    if let Some(power) = (exponent.known()).and_then(|known| small_power(x, known as f64)) {
        return power;
    }
    let wide = [
        x.cast(Opcode::ExtF, Ty::F64).abs(),
        exponent.cast(Opcode::SIToFP, Ty::F64),
    ];
    let size = by_lane(Opcode::PowF, &wide).cast(Opcode::TruncF, x.ty);
    (exponent & 1).eq(0).select(size, size.copy_sign(x))
}

/// The sum, and what rounding took from it. `large` is zero or has at least `small`'s exponent.
fn exact_sum<'e>(large: Value<'e>, small: Value<'e>) -> (Value<'e>, Value<'e>) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// The product, and what rounding took from it.
fn exact_product<'e>(a: Value<'e>, b: Value<'e>) -> (Value<'e>, Value<'e>) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}

impl Math<'_> {
    pub(super) fn pow<'e>(self, x: Value<'e>, y: Value<'e>) -> Value<'e> {
        if let Some(power) = y
            .known_float()
            .and_then(|exponent| small_power(x, exponent))
        {
            return power;
        }
        let size = x.abs();
        let power = if self.single {
            self.pow_in_double(size, y)
        } else {
            self.pow_in_pairs(size, y)
        };
        let is_whole = |value: Value<'e>| value.unary(Opcode::Trunc).eq(value);
        let whole = is_whole(y);
        let power = size.eq(1.0).select(x.same(1.0), power);
        let signed = (whole & !is_whole(y * 0.5)).select(power.copy_sign(x), power);
        let undefined = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !whole;
        y.eq(0.0)
            .select(x.same(1.0), undefined.select(x.same(f64::NAN), signed))
    }

    fn pow_in_double<'e>(self, x: Value<'e>, y: Value<'e>) -> Value<'e> {
        let widen = |value: Value<'e>| value.cast(Opcode::ExtF, Ty::F64);
        let (exponent, f) = self.split(x, true);
        // Zero, infinity and NaN pass through the exponent.
        let exponent = widen(Self::log_specials(x, exponent));
        let log = exponent.mul_add(LN_2, Self::log_near_one(widen(f), tables::LOG_FOR_POW_32));
        let double = Self {
            single: false,
            ..self
        };
        double
            .exp(log * widen(y), None, tables::EXPM1_32)
            .cast(Opcode::TruncF, Ty::F32)
    }

    fn pow_in_pairs<'e>(self, x: Value<'e>, y: Value<'e>) -> Value<'e> {
        const TWO_THIRDS_LOW: f64 = 3.700743415417188e-17;
        let (exponent, f) = self.split(x, true);

        // ln(1 + f) = 2s + 2s³/3 + s⁵P(s²), where s = f / (2 + f).
        let (divisor, divisor_low) = exact_sum(x.same(2.0), f);
        let inverse = x.same(1.0) / divisor;
        let s = f * inverse;
        let s_low = (-s).mul_add(divisor_low, (-s).mul_add(divisor, f)) * inverse;
        let (square, square_low) = exact_product(s, s);
        let (cube, cube_low) = exact_product(square, s);
        let cube_low = square_low.mul_add(s, cube_low);
        let (third, third_low) = exact_product(cube, x.same(2.0 / 3.0));
        let third_low = cube.mul_add(TWO_THIRDS_LOW, cube_low.mul_add(2.0 / 3.0, third_low));
        let rest = (cube * square).mul_add(polynomial(square, tables::LOG_FOR_POW_64), third_low);
        // The series' slope, 2 / (1 - s²), carries the low part of s.
        let rest = (s_low + s_low).mul_add(square.mul_add(square, square) + 1.0, rest);

        let (whole, whole_low) = exact_product(exponent, x.same(LN_2));
        let (sum, first_low) = exact_sum(whole, s + s);
        let (sum, second_low) = exact_sum(sum, third);
        let (log, log_low) = exact_sum(
            sum,
            exponent.mul_add(LN_2_LOW, whole_low) + first_low + second_low + rest,
        );

        let (product, product_low) = exact_product(Self::log_specials(x, log), y);
        let low = product
            .abs()
            .lt(1000.0)
            .select(log_low.mul_add(y, product_low), 0.0);
        self.exp(product, Some(low), tables::EXP_64)
    }
}
