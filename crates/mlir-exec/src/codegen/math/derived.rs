//! The inverse and hyperbolic functions, and the cube root.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use super::{Math, polynomial, tables};
use crate::codegen::emit::Value;
use crate::model::Opcode;

/// Beyond this, one is lost beside a number's square, in either precision.
const LARGE: f64 = 1e9;

fn sqrt(x: Value<'_>) -> Value<'_> {
    x.unary(Opcode::Sqrt)
}

impl Math<'_> {
    pub(super) fn derived<'e>(self, opcode: Opcode, operands: &[Value<'e>]) -> Option<Value<'e>> {
        let x = operands[0];
        let (size, one) = (x.abs(), x.same(1.0));
        let other_leg = || sqrt((-x).mul_add(x, 1.0));
        Some(match opcode {
            Opcode::Atan => self.atan2(x, one),
            Opcode::Atan2 => self.atan2(x, operands[1]),
            Opcode::Asin => self.atan2(x, other_leg()),
            Opcode::Acos => self.atan2(other_leg(), x),
            Opcode::Sinh => {
                let grown = self.expm1(size);
                let near = (grown + grown / (grown + 1.0)) * 0.5;
                size.gt(20.0).select(self.half_exp(size), near).copy_sign(x)
            }
            Opcode::Cosh => {
                let half = self.half_exp(size);
                half + x.same(0.25) / half
            }
            Opcode::Asinh => {
                let near = size + x * x / (sqrt(x.mul_add(x, 1.0)) + 1.0);
                self.log1p_or_doubled(size, near).copy_sign(x)
            }
            Opcode::Acosh => {
                let above = x - 1.0;
                let near = above + sqrt(above.mul_add(above, above + above));
                x.lt(1.0)
                    .select(x.same(f64::NAN), self.log1p_or_doubled(x, near))
            }
            Opcode::Atanh => (self.log1p((size + size) / (one - size)) * 0.5).copy_sign(x),
            Opcode::Cbrt => {
                let table = self.pick(tables::EXP_32, tables::EXP_64);
                let guess = self.exp(self.log(size) * (1.0 / 3.0), None, table);
                let newton = (size / (guess * guess) - guess).mul_add(1.0 / 3.0, guess);
                (size.gt(0.0) & size.lt(f64::INFINITY)).select(newton.copy_sign(x), x)
            }
            _ => return None,
        })
    }

    /// `e^x / 2` for `x >= 0`, also where `e^x` overflows.
    fn half_exp(self, x: Value<'_>) -> Value<'_> {
        let (n, p) = self.exp_parts(x.min(self.pick(90.0, 711.0)));
        self.scale(p + 1.0, n - 1)
    }

    /// `ln(1 + near)`, or `ln(2x)` where `x` is large.
    fn log1p_or_doubled<'e>(self, x: Value<'e>, near: Value<'e>) -> Value<'e> {
        let large = x.gt(LARGE);
        self.log1p(large.select(x - 1.0, near)) + large.select(x.same(LN_2), 0.0)
    }

    fn atan2<'e>(self, y: Value<'e>, x: Value<'e>) -> Value<'e> {
        let (height, width) = (y.abs(), x.abs());
        let steep = height.gt(width);
        let ratio = steep.select(width, height) / steep.select(height, width);
        // Two zeros or two infinities have no ratio.
        let ratio = height
            .eq(width)
            .select(height.eq(0.0).select(height, 1.0), ratio);
        let square = ratio * ratio;
        let table = self.pick(tables::ATAN_32, tables::ATAN_64);
        let angle = (polynomial(square, table) * square).mul_add(ratio, ratio);
        let angle = steep.select(x.same(FRAC_PI_2) - angle, angle);
        let leftward = x.bitcast(x.ty.as_bits()).lt(0);
        leftward.select(x.same(PI) - angle, angle).copy_sign(y)
    }
}
