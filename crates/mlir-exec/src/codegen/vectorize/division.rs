//! The integer operations that may trap, with their checks.

use super::Frame;
use crate::codegen::emit::Value;
use crate::model::{Opcode, Operation, Ty};

impl<'e> Frame<'e> {
    pub(super) fn divide(&self, operation: Operation, x: Value<'e>, mut y: Value<'e>) -> Value<'e> {
        use Opcode::*;
        let (opcode, emitter) = (operation.opcode, x.emitter);
        let is_harmless =
            y.known().is_some_and(|known| known > 0) || (x.is_scalar() && y.is_scalar());
        if let Some(mask) = self.lanes.mask.filter(|_| !is_harmless) {
            y = mask.select(y, 1);
        }
        if let Some(site) = operation.site.map(|site| self.codegen.scalars[site].real()) {
            // Selects, since a lane that is masked off may hold poison in `x`.
            let refuse = |fails: Value<'e>, site| emitter.require(!fails.any(), [site; 3]);
            match (opcode, x.ty) {
                (IPowI, _) => refuse(y.lt(0).select(x.eq(0), 0), site),
                (DivSI | RemSI | CeilDivSI | FloorDivSI, Ty::Int(bits @ 2..)) => {
                    refuse(y.eq(0), site);
                    refuse(y.eq(-1).select(x.eq(-1_i64 << (bits - 1)), 0), site + 1);
                }
                _ => refuse(y.eq(0), site),
            }
        }
        let rounded = |quotient: Value<'e>, rounds: Value<'e>, step: i64| {
            (rounds & !(quotient * y).eq(x)).select(quotient + step, quotient)
        };
        match opcode {
            IPowI => power(x, y),
            CeilDivUI => rounded(x.binary(DivUI, y), emitter.flag(true), 1),
            CeilDivSI => rounded(x.binary(DivSI, y), !(x ^ y).lt(0), 1),
            FloorDivSI
                if let Some(known @ 1..) = y.known()
                    && known.count_ones() == 1 =>
            {
                x >> i64::from(known.ilog2())
            }
            FloorDivSI => rounded(x.binary(DivSI, y), (x ^ y).lt(0), -1),
            _ => x.binary(opcode, y),
        }
    }
}

/// `base^exponent`, rounded toward zero.
fn power<'e>(base: Value<'e>, exponent: Value<'e>) -> Value<'e> {
    let (lanes, is_negative) = (base.lanes.max(exponent.lanes), exponent.lt(0));
    // Of a negative power that is not zero, only the sign is in doubt.
    let bits = is_negative.select(exponent & 1, exponent);
    let first = [base.same(1), base, bits].map(|value| value.splat(lanes));
    let has_bits = |state: &[Value<'e>]| ((!state[2].eq(0)).any(), state.to_vec());
    let last = base.emitter.repeat(&first, has_bits, |state| {
        let (product, square, bits) = (state[0], state[1], state[2]);
        let product = (bits & 1).eq(0).select(product, product * square);
        vec![product, square * square, bits.binary(Opcode::ShrUI, 1)]
    });
    (is_negative & !(base.eq(1) | base.eq(-1))).select(base.same(0), last[0])
}
