//! A `while` loop, which runs until its last lane is done.
//!
//! Without mask registers, LLVM packs and unpacks a mask that spans several vectors or crosses a
//! branch. So there a mask is a register of integers, and each group of that many lanes has its own.

use super::{Datum, Frame, Lanes};
use crate::codegen::emit::Value;
use crate::model::{Block, NodeId, Ty};

fn is_set(mask: Value<'_>) -> Value<'_> {
    match mask.ty {
        Ty::BOOL => mask,
        _ => mask.lt(0),
    }
}

impl<'e> Frame<'e> {
    /// This frame for `count` of its lanes, none of which need be active.
    fn group(&self, start: u32, count: u32) -> Self {
        let cut = |value: Value<'e>| match value.is_scalar() {
            true => value,
            false => value.slice(start, count),
        };
        let mask = self.lanes.mask.map(cut);
        let mut frame = self.with_lanes(Lanes { count, mask });
        for datum in (frame.values.iter_mut().chain(&mut frame.positions)).flatten() {
            match datum {
                Datum::Linear { base, step } => *base = *base + *step * i64::from(start),
                _ => *datum = datum.map(cut),
            }
        }
        frame
    }

    /// The lanes that have a mask of their own in a loop that carries `types`, and that mask's type.
    fn grouping(&self, types: &[Ty]) -> (u32, Ty) {
        let (target, count) = (self.codegen.target, self.lanes.count);
        let is_long = |ty: &Ty| ty.computed_as().bytes() == 8;
        let mask = if types.iter().all(is_long) {
            Ty::I64
        } else {
            Ty::I32
        };
        match count == 1 || target.has_masks {
            true => (count, Ty::BOOL),
            false => (count.min(target.lanes(mask)), mask),
        }
    }

    /// Keeps each lane's results from when it finished.
    pub(super) fn run_while(
        &mut self,
        operands: &[NodeId],
        before: &Block,
        after: &Block,
    ) -> Vec<Datum<'e>> {
        let emitter = self.codegen.emitter;
        let (carried_types, result_types) = (self.types(operands), self.types(&after.parameters));
        let (count, mask_type) = self.grouping(&carried_types);
        let groups = (0..self.lanes.count).step_by(count as usize);
        let mut groups: Vec<_> = groups.map(|start| self.group(start, count)).collect();
        let unset = self.zeros(&result_types, count);
        // A group's state is its active lanes, its results so far, and the loop's own values.
        let own = 1 + unset.len();
        let start = |group: &mut Self| {
            let everyone = emitter.int_of(mask_type, -1).splat(count);
            let active = (group.lanes.mask).map_or(everyone, |mask| mask.select(everyone, 0));
            [vec![active], unset.clone(), group.flat(operands)].concat()
        };
        let first: Vec<_> = groups.iter_mut().flat_map(start).collect();
        let lanes = |state: &[Value<'e>]| Lanes {
            count,
            mask: (count > 1).then(|| is_set(state[0])),
        };
        let each = |states: &[Value<'e>], step: &dyn Fn(&Self, &[Value<'e>]) -> Vec<Value<'e>>| {
            let pairs = groups
                .iter()
                .zip(states.chunks(states.len() / groups.len()));
            pairs
                .flat_map(|(group, state)| step(group, state))
                .collect()
        };
        let tested = own + unset.len();
        let test = |states: &[Value<'e>]| {
            let states: Vec<_> = each(states, &|group, state| {
                let (lanes, arguments) = (
                    lanes(state),
                    Datum::unflatten(&carried_types, &state[own..]),
                );
                let yielded = group.enter(before, &arguments, lanes).flat(&before.yields);
                // A finished lane's condition may be poison.
                let active = yielded[0].frozen().select(state[0], 0);
                let results = lanes.merge(&yielded[1..], &state[1..own]);
                [&[active], &results[..], &yielded[1..]].concat()
            });
            let active = states.iter().copied().step_by(tested).reduce(|a, b| a | b);
            (is_set(active.expect("there is a group")).any(), states)
        };
        let last = emitter.repeat(&first, test, |states| {
            each(states, &|group, state| {
                let arguments = Datum::unflatten(&result_types, &state[own..]);
                let next = (group.enter(after, &arguments, lanes(state))).flat(&after.yields);
                [&state[..own], &next[..]].concat()
            })
        });
        let joined = |part| Value::joined(last[part..].iter().copied().step_by(tested).collect());
        Datum::unflatten(&result_types, &(1..own).map(joined).collect::<Vec<_>>())
    }
}
