//! Products of narrow integers, which x86 multiplies and adds two steps at a time.
//!
//! For a register tile, both factors are packed as 16-bit numbers, with two neighbouring steps in each 32-bit lane.

use crate::codegen::emit::Value;
use crate::model::Ty;

/// Stores `value` as its half of the lanes at `address`. An even step clears the other half.
pub(super) fn store<'e>(
    address: Value<'e>,
    step: Value<'e>,
    value: Value<'e>,
    mask: Option<Value<'e>>,
) {
    let odd = || vec![address.load(Ty::I32, value.lanes, mask) | (value << 16)];
    let pair = value
        .emitter
        .choose((step & 1).eq(0), || vec![value & 0xFFFF], odd);
    address.store(pair[0], mask);
}

/// For each lane, the sum of the products of its two halves.
pub(super) fn multiply<'e>(left: Value<'e>, right: Value<'e>) -> Value<'e> {
    let name = match right.lanes {
        16 => "llvm.x86.avx512.pmaddw.d.512",
        8 => "llvm.x86.avx2.pmadd.wd",
        _ => "llvm.x86.sse2.pmadd.wd",
    };
    let halves = [left, right].map(|pairs| pairs.reinterpret(Ty::Int(16), 2 * right.lanes));
    right.emitter.call(name, &halves, Ty::I32, right.lanes)
}

/// Adds the products of each two neighbouring lanes of `factors`, which fill an even number of
/// registers of `lanes`. The upper half of the result is zero.
pub(super) fn multiply_neighbours<'e>(factors: [Value<'e>; 2], lanes: u32) -> Value<'e> {
    let (count, factors) = (factors[0].lanes, factors.map(|all| all.resize(Ty::Int(16))));
    let register = |start| {
        let [left, right] =
            factors.map(|all| all.slice(start, 2 * lanes).reinterpret(Ty::I32, lanes));
        multiply(left, right)
    };
    let sums = Value::joined(
        (0..count)
            .step_by(2 * lanes as usize)
            .map(register)
            .collect(),
    );
    Value::joined(vec![sums, sums.same(0).splat(count / 2)])
}
