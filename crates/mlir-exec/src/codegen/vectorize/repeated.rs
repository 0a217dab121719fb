//! Indices that are a counter divided by a constant, as in upsampling.
//!
//! Neighbouring lanes then repeat neighbouring elements, so a load and a permutation replace a gather.

use super::{Datum, Frame, Lanes};
use crate::codegen::Codegen;
use crate::codegen::emit::Value;
use crate::model::{BufferId, NodeId, Ty};

impl<'e> Frame<'e> {
    /// The load at `indices`, if the last is such an index and the others are the same in every lane.
    pub(super) fn load_repeated(
        &mut self,
        buffer: BufferId,
        indices: &[NodeId],
    ) -> Option<Datum<'e>> {
        let (codegen, count, element) = (self.codegen, self.lanes.count, self.element(buffer));
        let (&last, outer) = indices.split_last()?;
        let (dividend, divisor) = self.nest.graph.quotient(last)?;
        let Datum::Linear { base, step } = self.get(dividend) else {
            return None;
        };
        let (view, words) = (self.view(buffer).clone(), codegen.target.lanes(Ty::I32));
        let side = count.min(codegen.target.lanes(element)).min(words);
        (codegen.target.permutes_lanes
            && side >= words / 2
            && !element.is_complex()
            && [step, view.strides[outer.len()]]
                .iter()
                .all(|step| step.known() == Some(1))
            && self.get_all(outer).iter().all(|index| index.is_uniform()))
        .then_some(())?;
        let (emitter, row) = (codegen.emitter, self.indexed(buffer, outer).real());
        let register = |lane: u32| {
            let start = base + i64::from(lane);
            let first = start / divisor;
            let (left, offset) = (
                view.sizes[outer.len()] - first,
                Datum::counting_from(row + first),
            );
            let load = |lanes| vec![self.with_lanes(lanes).load_at(buffer, offset).real()];
            let loaded = emitter.choose(
                left.lt(i64::from(side)),
                || load(Lanes::first(left.max(0), side)),
                || load(Lanes::all(side)),
            );
            let places = emitter.lane_numbers(Ty::I32, side) + (start % divisor).resize(Ty::I32);
            permute(codegen, loaded[0], places / divisor)
        };
        let permuted = || {
            let mut parts: Vec<_> = (0..count).step_by(side as usize).map(register).collect();
            while parts.len() > 1 {
                let join = |pair: &[Value<'e>]| pair[0].shuffle(pair[1], 0..2 * pair[0].lanes);
                parts = parts.chunks(2).map(join).collect();
            }
            parts
        };
        let gathered = || {
            let offset = self.clone().indexed(buffer, indices);
            Datum::flatten(&[self.load_at(buffer, offset)], count)
        };
        // Divisions differ only on negative numbers.
        let is_plain = (base >> 62).eq(0);
        Some(Datum::Real(emitter.choose(is_plain, permuted, gathered)[0]))
    }
}

/// Lane `i` of the result is lane `picks[i]` of `value`, which fits one x86 register.
pub(in crate::codegen) fn permute<'e>(
    codegen: &Codegen<'e>,
    value: Value<'e>,
    picks: Value<'e>,
) -> Value<'e> {
    let (emitter, lanes, words) = (codegen.emitter, picks.lanes, codegen.target.lanes(Ty::I32));
    if value.ty == Ty::BYTE {
        let padded = |bytes: Value<'e>| bytes.shuffle(bytes, (0..16).map(|lane| lane % lanes));
        let operands = [value.splat(lanes), picks.resize(Ty::BYTE)].map(padded);
        let moved = emitter.call("llvm.x86.ssse3.pshuf.b.128", &operands, Ty::BYTE, 16);
        return moved.slice(0, lanes);
    }
    let bits = if value.ty.is_int() {
        value.ty
    } else {
        value.ty.as_bits()
    };
    let (wide, picks) = if lanes == words {
        (Ty::I32, picks)
    } else {
        let halves = emitter.ints(Ty::I32, (0..words).map(|word| i64::from(word % 2)));
        (
            Ty::I64,
            picks.shuffle(picks, (0..words).map(|word| word / 2)) * 2 + halves,
        )
    };
    let source = value
        .splat(lanes)
        .bitcast(bits)
        .resize(wide)
        .reinterpret(Ty::I32, words);
    let name = if words == 16 {
        "llvm.x86.avx512.permvar.si.512"
    } else {
        "llvm.x86.avx2.permd"
    };
    let moved = emitter.call(name, &[source, picks], Ty::I32, words);
    moved
        .reinterpret(wide, lanes)
        .resize(bits)
        .bitcast(value.ty)
}
