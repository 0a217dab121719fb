//! Products of bytes, four steps at a time. Each 32-bit lane holds four neighbouring steps.

use crate::Target;
use crate::codegen::emit::Value;
use crate::codegen::pairs;
use crate::model::{Opcode, Ty};
use crate::target::ByteSigns;

/// One byte of each lane of `value`, widened to fill the lane.
fn field(value: Value<'_>, is_signed: bool, index: i64) -> Value<'_> {
    let top = 8 * value.ty.bytes() - 8;
    (value << (top - 8 * index)).binary(
        if is_signed {
            Opcode::ShrSI
        } else {
            Opcode::ShrUI
        },
        top,
    )
}

/// `sum` plus, in each lane, the four products of its bytes. Each factor comes with whether it has a sign.
pub(super) fn multiply_add<'e>(
    sum: Value<'e>,
    mut factors: [(Value<'e>, bool); 2],
    target: &Target,
) -> Value<'e> {
    factors.sort_by_key(|factor| factor.1);
    let lanes = sum.lanes;
    let name = match (target.byte_signs(), factors.map(|factor| factor.1)) {
        (Some(ByteSigns::Mixed), [false, true]) => {
            format!("llvm.x86.avx512.vpdpbusd.{}", 32 * lanes)
        }
        (Some(ByteSigns::Same), [true, true]) => "llvm.aarch64.neon.sdot".into(),
        (Some(ByteSigns::Same), [false, false]) => "llvm.aarch64.neon.udot".into(),
        _ if target.multiplies_pairs() => {
            return (0..2).fold(sum, |sum, index| {
                let [a, b] = factors.map(|(value, is_signed)| {
                    field(value.reinterpret(Ty::Int(16), 2 * lanes), is_signed, index)
                        .reinterpret(Ty::I32, lanes)
                });
                sum + pairs::multiply(a, b)
            });
        }
        _ => {
            return (0..4).fold(sum, |sum, index| {
                let [a, b] = factors.map(|(value, is_signed)| field(value, is_signed, index));
                sum + a * b
            });
        }
    };
    let [a, b] = factors.map(|factor| factor.0.reinterpret(Ty::BYTE, 4 * lanes));
    sum.emitter.call(&name, &[sum, a, b], Ty::I32, lanes)
}
