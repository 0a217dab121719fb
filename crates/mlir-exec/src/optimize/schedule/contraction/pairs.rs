//! Products of narrow integers, which x86 multiplies and adds two steps at a time.
//!
//! Both factors are packed as 16-bit numbers, with two neighbouring steps in each 32-bit lane.

use super::Contraction;
use crate::optimize::emit::Value;
use crate::optimize::model::{Nest, NodeId, Ty};

pub(super) const HALF: Ty = Ty::Int(16);

/// Whether `nest` adds products of numbers that fit 16 bits into 32.
pub(super) fn suits(nest: &Nest, shape: &Contraction) -> bool {
    let graph = &nest.graph;
    let is_narrow = |id: NodeId| {
        let widens = |name, most| {
            graph
                .operands_of(id, name)
                .is_some_and(|from| graph[from[0]].ty.bytes() <= most)
        };
        widens("arith.extsi", 2) || widens("arith.extui", 1)
    };
    let factors = [shape.left, shape.right];
    let multiplies = |operands: &[NodeId]| factors.iter().all(|factor| operands.contains(factor));
    cfg!(target_arch = "x86_64")
        && shape.combiner.ty == Ty::I32
        && graph
            .operands_of(nest.outputs[0].value, "arith.addi")
            .is_some()
        && graph
            .operands_of(shape.combiner.term, "arith.muli")
            .is_some_and(multiplies)
        && factors.into_iter().all(is_narrow)
}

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
    let halves = [left, right].map(|pairs| pairs.reinterpret(HALF, 2 * right.lanes));
    right.emitter.intrinsic(name, &halves, Ty::I32, right.lanes)
}
