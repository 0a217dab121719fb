//! Elementary functions of f32 and f64 vectors, within 4 ulp.
//!
//! Each lane's result depends on that lane alone, so it does not change with the schedule.

mod derived;
mod power;
mod tables;

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, LOG10_E, PI, SQRT_2};

use super::emit::Value;
use crate::Target;
use crate::model::{Opcode, Ty};
pub(super) use power::integer_power;

/// What `LN_2` lacks.
const LN_2_LOW: f64 = 2.3190468138462996e-17;

/// Computes an operation of `math`, if there is a vector form of it.
pub(super) fn approximate<'e>(
    target: &Target,
    opcode: Opcode,
    operands: &[Value<'e>],
) -> Option<Value<'e>> {
    let x = operands[0];
    if !target.fused_multiply_add || x.ty.is_int() {
        return None;
    }
    let math = Math {
        target,
        single: x.ty == Ty::F32,
    };
    Some(match opcode {
        Opcode::Exp => math.exp(x, None, math.pick(tables::EXP_32, tables::EXP_64)),
        Opcode::Exp2 => math.exp2(x),
        Opcode::Expm1 => math.expm1(x),
        Opcode::Tanh => math.tanh(x),
        Opcode::Log => math.log(x),
        Opcode::Log2 => math.log_with(x, |exponent, log| log.mul_add(LOG2_E, exponent)),
        Opcode::Log10 => math.log(x) * LOG10_E,
        Opcode::Log1p => math.log1p(x),
        Opcode::Erf => math.erf(x),
        Opcode::Sin => math.sine(x, false),
        Opcode::Cos => math.sine(x, true),
        Opcode::Tan => math.sine(x, false) / math.sine(x, true),
        Opcode::PowF => math.pow(x, operands[1]),
        _ => math.derived(opcode, operands)?,
    })
}

fn polynomial<'e>(x: Value<'e>, coefficients: &[f64]) -> Value<'e> {
    let horner = |x: Value<'e>, terms: &mut dyn Iterator<Item = &f64>| {
        let highest = x.same(*terms.next().expect("a polynomial has terms"));
        terms.fold(highest, |sum, &term| sum.mul_add(x, term))
    };
    if coefficients.len() < 7 {
        return horner(x, &mut coefficients.iter().rev());
    }
    // Two chains hide each other's latency.
    let square = x * x;
    let even = horner(square, &mut coefficients.iter().step_by(2).rev());
    horner(square, &mut coefficients[1..].iter().step_by(2).rev()).mul_add(x, even)
}

#[derive(Clone, Copy)]
struct Math<'t> {
    target: &'t Target,
    single: bool,
}

impl Math<'_> {
    fn pick<T>(self, single: T, double: T) -> T {
        if self.single { single } else { double }
    }

    fn fraction_bits(self) -> i64 {
        self.pick(23, 52)
    }

    /// Adding this rounds a small number to an integer, which is left in the low bits with
    /// the biases of two exponents.
    fn rounder(self) -> f64 {
        1.5 * (1_i64 << self.fraction_bits()) as f64 + self.pick(254.0, 2046.0)
    }

    /// The integer nearest `x * factor`, as a float and as an integer.
    fn nearest<'e>(self, x: Value<'e>, factor: f64) -> (Value<'e>, Value<'e>) {
        let shifted = x.mul_add(factor, self.rounder());
        let bits = x.ty.as_bits();
        (
            shifted - self.rounder(),
            shifted.bitcast(bits) - x.same(self.rounder()).bitcast(bits),
        )
    }

    fn two_to<'e>(self, exponent: Value<'e>) -> Value<'e> {
        ((exponent + self.pick(127, 1023)) << self.fraction_bits())
            .bitcast(self.pick(Ty::F32, Ty::F64))
    }

    /// `x * 2^n`, also where `2^n` is out of range.
    fn scale<'e>(self, x: Value<'e>, n: Value<'e>) -> Value<'e> {
        if self.target.has_scale_and_range && x.lanes >= self.target.lanes(x.ty) {
            return x
                .emitter
                .call("llvm.ldexp", &[x, n.resize(Ty::I32)], x.ty, x.lanes);
        }
        // The sum undoes the last step of `nearest`, and the shifts drop its high bits.
        let both = n + x.same(self.rounder()).bitcast(n.ty);
        let half = both.binary(Opcode::ShrUI, 1);
        let [a, b] =
            [half, both - half].map(|biased| (biased << self.fraction_bits()).bitcast(x.ty));
        x * a * b
    }

    /// `n` and `r` such that `x = n ln(2) + r`.
    fn reduce_by_ln2<'e>(self, x: Value<'e>) -> (Value<'e>, Value<'e>) {
        let (whole, n) = self.nearest(x, LOG2_E);
        (
            n,
            whole.mul_add(-self.pick(-1.9046542e-9, LN_2_LOW), whole.mul_add(-LN_2, x)),
        )
    }

    /// `e^(x + low)`.
    fn exp<'e>(self, x: Value<'e>, low: Option<Value<'e>>, table: &[f64]) -> Value<'e> {
        let (n, r) =
            self.reduce_by_ln2(x.max(self.pick(-105.0, -746.0)).min(self.pick(89.0, 710.0)));
        let r = low.map_or(r, |low| r + low);
        self.scale(polynomial(r, table).mul_add(r, 1.0).mul_add(r, 1.0), n)
    }

    fn exp2(self, x: Value<'_>) -> Value<'_> {
        let x = x
            .max(self.pick(-152.0, -1076.0))
            .min(self.pick(129.0, 1025.0));
        let (whole, n) = self.nearest(x, 1.0);
        let r = (x - whole) * LN_2;
        let tail = polynomial(r, self.pick(tables::EXP_32, tables::EXP_64));
        self.scale(tail.mul_add(r, 1.0).mul_add(r, 1.0), n)
    }

    /// `n` and `p` such that `e^x = 2^n (1 + p)`.
    fn exp_parts<'e>(self, x: Value<'e>) -> (Value<'e>, Value<'e>) {
        let (n, r) = self.reduce_by_ln2(x);
        (
            n,
            polynomial(r, self.pick(tables::EXPM1_32, tables::EXP_64)).mul_add(r * r, r),
        )
    }

    fn expm1(self, x: Value<'_>) -> Value<'_> {
        let (n, p) = self.exp_parts(x.max(-40.0).min(self.pick(89.0, 710.0)));
        // Halved, because `2^n` may overflow when the result does not.
        let half = self.two_to(n - 1);
        x.abs()
            .lt(1e-20)
            .select(x, half.mul_add(p, half - 0.5) * 2.0)
    }

    fn tanh(self, x: Value<'_>) -> Value<'_> {
        let size = x.abs().min(self.pick(10.0, 20.0));
        // With `e^(2 size) = 2^n (1 + 2p)`. Where the error of `LN_2` adds up, the result is flat.
        let (whole, n) = self.nearest(size, 2.0 * LOG2_E);
        let r = whole.mul_add(-LN_2 / 2.0, size);
        let table = self.pick(tables::EXPM1_32, tables::EXP_64).iter().zip(1..);
        let table: Vec<_> = table
            .map(|(term, power)| term * 2_f64.powi(power))
            .collect();
        let (p, power) = (polynomial(r, &table).mul_add(r * r, r), self.two_to(n));
        let grown = power.mul_add(p, power.mul_add(0.5, -0.5));
        let bits = x.ty.as_bits();
        let sign = x.bitcast(bits) ^ x.abs().bitcast(bits);
        ((grown / (grown + 1.0)).bitcast(bits) | sign).bitcast(x.ty)
    }

    /// `e` and `f` such that a positive, finite `x` is `2^e (1 + f)`, with `1 + f` within √2 of one.
    fn split<'e>(self, x: Value<'e>, subnormals: bool) -> (Value<'e>, Value<'e>) {
        let (bits, shift) = (x.ty.as_bits(), self.fraction_bits());
        let tiny = x.lt(self.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        let normal = if subnormals {
            tiny.select(x * (1_i64 << shift) as f64, x)
        } else {
            x
        }
        .bitcast(bits);
        let exponent = (normal - x.same(SQRT_2 / 2.0).bitcast(bits)) >> shift;
        let fraction = (normal - (exponent << shift)).bitcast(x.ty) - 1.0;
        let exponent =
            (exponent + x.same(self.rounder()).bitcast(bits)).bitcast(x.ty) - self.rounder();
        (
            if subnormals {
                tiny.select(exponent - shift as f64, exponent)
            } else {
                exponent
            },
            fraction,
        )
    }

    /// `ln(1 + f)` for the `f` of [`Self::split`].
    fn log_near_one<'e>(f: Value<'e>, table: &[f64]) -> Value<'e> {
        let s = f / (f + 2.0);
        let square = s * s;
        s.mul_add(square.mul_add(polynomial(square, table), -f), f)
    }

    /// `log` where `x` is positive and finite, and a logarithm's special values elsewhere.
    fn log_specials<'e>(x: Value<'e>, log: Value<'e>) -> Value<'e> {
        let unsigned = x.eq(0.0).select(x.same(f64::NEG_INFINITY), f64::NAN);
        x.gt(0.0)
            .select(x.lt(f64::INFINITY).select(log, x), unsigned)
    }

    fn log_with<'e>(
        self,
        x: Value<'e>,
        join: impl Fn(Value<'e>, Value<'e>) -> Value<'e>,
    ) -> Value<'e> {
        let (exponent, f) = self.split(x, true);
        Self::log_specials(
            x,
            join(
                exponent,
                Self::log_near_one(f, self.pick(tables::LOG_32, tables::LOG_64)),
            ),
        )
    }

    fn log(self, x: Value<'_>) -> Value<'_> {
        self.log_with(x, |exponent, log| exponent.mul_add(LN_2, log))
    }

    fn log1p(self, x: Value<'_>) -> Value<'_> {
        let sum = x + 1.0;
        let lost = (x - (sum - 1.0)) / sum;
        sum.eq(1.0).select(
            x,
            self.log_with(sum, |exponent, log| exponent.mul_add(LN_2, log + lost)),
        )
    }

    fn erf(self, x: Value<'_>) -> Value<'_> {
        let size = x.abs();
        let near = polynomial(x * x, self.pick(tables::ERF_32, tables::ERF_64)).mul_add(size, size);
        let (middle, saturated) = self.pick((2.5, 3.92), (3.5, 5.93));
        let far =
            x.same(1.0) - polynomial(size - middle, self.pick(tables::ERFC_32, tables::ERFC_64));
        size.lt(1.0)
            .select(near, size.gt(saturated).select(x.same(1.0), far))
            .copy_sign(x)
    }

    fn sine(self, x: Value<'_>, cosine: bool) -> Value<'_> {
        let (size, bits) = (x.abs(), x.ty.as_bits());
        let (turns, n) = if cosine {
            let (whole, n) = self.nearest(size.mul_add(FRAC_1_PI, -0.5), 1.0);
            (whole + 0.5, n + 1)
        } else {
            self.nearest(size, FRAC_1_PI)
        };
        let pi = self.pick(
            [PI, -8.742278e-8, -3.430249e-15],
            [PI, 1.2246467991473532e-16, -2.9947698097183397e-33],
        );
        let r = pi.into_iter().fold(size, |r, part| turns.mul_add(-part, r));
        let square = r * r;
        let sine =
            (polynomial(square, self.pick(tables::SIN_32, tables::SIN_64)) * square).mul_add(r, r);
        let mut sign = n << (8 * x.ty.bytes() - 1);
        if !cosine {
            sign = sign ^ x.bitcast(bits) ^ size.bitcast(bits);
        }
        let result = (sine.bitcast(bits) ^ sign).bitcast(x.ty);
        // Three parts of π are too few for large arguments.
        let large = size.gt(self.pick(65_536.0, 8_388_608.0));
        let exact = || {
            vec![large.select(
                by_lane(if cosine { Opcode::Cos } else { Opcode::Sin }, &[x]),
                result,
            )]
        };
        x.emitter.choose(large.any(), exact, || vec![result])[0]
    }
}

/// `arith.maximumf` or `arith.minimumf`, in half the instructions that LLVM takes on AVX-512.
pub(super) fn extremum<'e>(
    target: &Target,
    opcode: Opcode,
    a: Value<'e>,
    b: Value<'e>,
) -> Value<'e> {
    const UNORDERED: i64 = 14;
    const CURRENT_ROUNDING: i64 = 4;
    let (lanes, register) = (a.lanes.max(b.lanes), target.lanes(a.ty));
    if !target.has_scale_and_range || lanes < register {
        // LLVM does better with a constant.
        if !target.is_x86() || a.is_scalar() || b.is_scalar() {
            return a.binary(opcode, b);
        }
        // x86 gives its second operand for a tie, so the two orders differ only in a zero's sign.
        let (bits, is_maximum) = (a.ty.as_bits(), opcode == Opcode::MaximumF);
        let [one, other] = [[a, b], [b, a]].map(|[a, b]| {
            let wins = if is_maximum { a.gt(b) } else { a.lt(b) };
            wins.select(a, b).bitcast(bits)
        });
        let nan = a.compare(UNORDERED, b).select(a.same(f64::NAN), 0.0);
        let ordered = if is_maximum { one & other } else { one | other };
        return (ordered | nan.bitcast(bits)).bitcast(a.ty);
    }
    let (emitter, a, b) = (a.emitter, a.splat(lanes), b.splat(lanes));
    let intrinsic = format!(
        "llvm.x86.avx512.mask.range.{}.512",
        if a.ty == Ty::F32 { "ps" } else { "pd" }
    );
    // The instruction orders signed zeros, but drops a NaN.
    let [kind, rounding] = [4 + i64::from(opcode == Opcode::MaximumF), CURRENT_ROUNDING]
        .map(|flag| emitter.int_of(Ty::I32, flag));
    let one = |start| {
        let (a, b) = (a.slice(start, register), b.slice(start, register));
        let operands = [
            a,
            b,
            kind,
            a,
            emitter.int_of(Ty::Int(register as u8), -1),
            rounding,
        ];
        a.compare(UNORDERED, b).select(
            a.same(f64::NAN),
            emitter.call(&intrinsic, &operands, a.ty, register),
        )
    };
    Value::joined((0..lanes).step_by(register as usize).map(one).collect())
}

/// Computes an operation one lane at a time, as the stock lowering would.
pub(super) fn by_lane<'e>(opcode: Opcode, operands: &[Value<'e>]) -> Value<'e> {
    let (emitter, ty) = (operands[0].emitter, operands[0].ty);
    let lanes = operands
        .iter()
        .map(|operand| operand.lanes)
        .max()
        .unwrap_or(1);
    if lanes == 1 {
        return emitter.apply(opcode, operands, ty);
    }
    let spill = |operand: &Value<'e>| {
        let slot = emitter.stack(operand.ty.bytes() * i64::from(lanes));
        slot.store(operand.splat(lanes), None);
        (slot, operand.ty)
    };
    let slots: Vec<_> = operands.iter().map(spill).collect();
    emitter.each((0, emitter.int(lanes.into())), 1, |lane| {
        let scalars: Vec<_> = slots
            .iter()
            .map(|&(slot, ty)| slot.offset(ty, lane).load(ty, 1, None))
            .collect();
        slots[0]
            .0
            .offset(ty, lane)
            .store(emitter.apply(opcode, &scalars, ty), None);
    });
    slots[0].0.load(ty, lanes, None)
}
