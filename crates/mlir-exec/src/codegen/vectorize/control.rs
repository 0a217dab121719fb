//! Statements: loads, stores, and the loops and branches inside a body.

use super::{Datum, Frame, Lanes, round};
use crate::codegen::emit::Value;
use crate::model::{Block, Kind, NodeId, Operation, Ty};

/// A side of a branch with at most this many operations costs less than a misprediction.
const MOST_UNBRANCHED: usize = 16;
/// A scalar loop with at most this many operations is unrolled, this many times.
const TINY_OPERATIONS: usize = 8;
const TINY_UNROLL: i64 = 4;

impl<'e> Frame<'e> {
    /// Runs `nodes` in order.
    pub fn run(&mut self, nodes: &[NodeId]) {
        for &id in nodes {
            let node = &self.nest.graph[id];
            let (results, values) = match &node.kind {
                _ if self.uses[id] == 0 => continue,
                _ if self.is_clamped(id) => continue,
                Kind::Load(..) if self.values[id].is_some() => continue,
                Kind::Load(buffer, indices) => (&[id][..], vec![self.run_load(*buffer, indices)]),
                Kind::Store(buffer, operands) => {
                    let (value, offset) =
                        (self.get(operands[0]), self.indexed(*buffer, &operands[1..]));
                    self.store_at(*buffer, offset, value);
                    continue;
                }
                Kind::Check(operands) => {
                    self.run_check(operands);
                    continue;
                }
                Kind::For {
                    operands,
                    body,
                    results,
                    ..
                } => {
                    let (emitter, is_bounded) =
                        (self.codegen.emitter, self.nest.graph.runs_along_array(body));
                    (
                        &results[..],
                        emitter.bounded(is_bounded, || self.run_for(id, operands, body)),
                    )
                }
                Kind::While {
                    operands,
                    before,
                    after,
                    results,
                } => (&results[..], self.run_while(operands, before, after)),
                Kind::If {
                    operands,
                    then,
                    otherwise,
                    results,
                } => (&results[..], self.run_if(operands[0], then, otherwise)),
                _ => (&[id][..], vec![self.get(id)]),
            };
            results
                .iter()
                .zip(values)
                .for_each(|(&result, value)| self.bind(result, value));
        }
    }

    /// Tests all lanes at once. Only if one fails are the values for the message computed.
    fn run_check(&mut self, operands: &[NodeId]) {
        let (emitter, count) = (self.codegen.emitter, self.lanes.count);
        let ok = self.get(operands[0]).real();
        let failed = if ok.is_scalar() {
            Some(!ok)
        } else {
            self.lanes.and(!ok).mask
        };
        let failed = failed.expect("it was just masked");
        emitter.when(failed.any(), || {
            let details = self
                .clone()
                .get_all(&operands[1..])
                .into_iter()
                .map(|value| {
                    let value = value.parts(count)[0];
                    if value.is_scalar() {
                        value
                    } else {
                        value.first_where(failed.splat(count))
                    }
                });
            let details: Vec<_> = details.collect();
            emitter.require(emitter.flag(false), [details[0], details[1], details[2]]);
        });
    }

    pub(super) fn zeros(&self, types: &[Ty], lanes: u32) -> Vec<Value<'e>> {
        let zero = |ty: &Ty| self.codegen.emitter.zero(ty.computed_as()).splat(lanes);
        (types
            .iter()
            .flat_map(|ty| vec![zero(ty); ty.parts() as usize]))
        .collect()
    }

    pub(super) fn types(&self, ids: &[NodeId]) -> Vec<Ty> {
        ids.iter().map(|&id| self.nest.graph[id].ty).collect()
    }

    pub(super) fn flat(&mut self, ids: &[NodeId]) -> Vec<Value<'e>> {
        Datum::flatten(&self.get_all(ids), self.lanes.count)
    }

    /// A frame inside `block`, after its nodes have run with `arguments`.
    pub(super) fn enter(&self, block: &Block, arguments: &[Datum<'e>], lanes: Lanes<'e>) -> Self {
        let mut frame = self.with_lanes(lanes);
        block
            .parameters
            .iter()
            .zip(arguments)
            .for_each(|(&parameter, &value)| frame.bind(parameter, value));
        frame.run(&block.nodes);
        frame
    }

    /// Whether a scalar loop would spend much of its time in going round.
    fn is_tiny(&self, body: &Block) -> bool {
        let graph = &self.nest.graph;
        let is_flat = body
            .nodes
            .iter()
            .all(|&id| graph[id].kind.blocks().is_empty());
        is_flat && graph.runs_along_array(body) && body.nodes.len() <= TINY_OPERATIONS
    }

    fn run_for(&mut self, id: NodeId, operands: &[NodeId], body: &Block) -> Vec<Datum<'e>> {
        let values = self.get_all(operands);
        let (bounds, initial) = values.split_at(3);
        if !bounds.iter().all(|bound| bound.is_uniform()) {
            return self.run_ragged_for(bounds, initial, body);
        }
        let [start, end, step] = [0, 1, 2].map(|at| bounds[at].real());
        let types = self.types(&body.yields);
        let step_once = |counter, lanes, carried: &[Value<'e>]| {
            let arguments = [vec![counter], Datum::unflatten(&types, carried)].concat();
            self.enter(body, &arguments, lanes).flat(&body.yields)
        };
        let Some(&(_, width)) = self.inner.iter().find(|inner| inner.0 == id) else {
            let (emitter, mut start) = (self.codegen.emitter, start);
            let mut carried = Datum::flatten(initial, self.lanes.count);
            let once =
                |counter, carried: &[_]| step_once(Datum::Real(counter), self.lanes, carried);
            if self.lanes.count == 1 && step.known() == Some(1) && self.is_tiny(body) {
                let split = end - ((end.max(start) - start) & (TINY_UNROLL - 1));
                carried = emitter.fold((start, split), TINY_UNROLL, &carried, |first, carried| {
                    (0..TINY_UNROLL)
                        .fold(carried.to_vec(), |carried, at| once(first + at, &carried))
                });
                start = split;
            }
            return Datum::unflatten(&types, &emitter.fold((start, end), step, &carried, once));
        };
        let combiners = self.nest.graph.carried_combiners(body);
        let combiners = combiners.expect("only a reorderable loop is vectorized");
        // From zero, so that no step past the end wraps around.
        let span = (start.same(0), end.max(start) - start);
        if initial.is_empty() {
            width.aligned(span, &|| self.first_store_in(body, start), &|span| {
                width.each(span, &|at, lanes| {
                    drop(step_once(lanes.counting_from(start + at), lanes, &[]))
                })
            });
            return Vec::new();
        }
        let state = width.fold(
            span,
            &self.empty_sums(&combiners, width),
            &|at, lanes, carried| step_once(Datum::counting_from(start + at), lanes, carried),
        );
        let sums = self.in_one_register(&combiners, width, &state);
        (combiners.iter().zip(initial).zip(sums))
            .map(|((combiner, &first), sum)| {
                let total = self.total(combiner, sum, width.tail);
                round(self.combine(combiner, first, total), combiner.ty)
            })
            .collect()
    }

    /// A loop whose bounds differ between lanes.
    fn run_ragged_for(
        &self,
        bounds: &[Datum<'e>],
        initial: &[Datum<'e>],
        body: &Block,
    ) -> Vec<Datum<'e>> {
        let count = self.lanes.count;
        // The counter stays uniform if only the end differs.
        let counter_lanes = if bounds[0].is_uniform() && bounds[2].is_uniform() {
            1
        } else {
            count
        };
        let bounds: Vec<_> = bounds.iter().map(|bound| bound.parts(count)[0]).collect();
        let types = self.types(&body.parameters);
        let first = [
            vec![bounds[0].splat(counter_lanes)],
            Datum::flatten(initial, count),
        ]
        .concat();
        let active = |state: &[Value<'e>]| self.lanes.and(state[0].lt(bounds[1]));
        let before = |state: &[Value<'e>]| {
            (
                active(state).mask.expect("it was just masked").any(),
                state.to_vec(),
            )
        };
        let last = self.codegen.emitter.repeat(&first, before, |state| {
            let lanes = active(state);
            let next = self
                .enter(body, &Datum::unflatten(&types, state), lanes)
                .flat(&body.yields);
            let counter = state[0] + bounds[2];
            let counter = if counter.is_scalar() {
                vec![counter]
            } else {
                lanes.merge(&[counter], state)
            };
            [counter, lanes.merge(&next, &state[1..])].concat()
        });
        Datum::unflatten(&types[1..], &last[1..])
    }

    /// Whether running `block` in lanes that do not take it is harmless, and cheaper than a branch.
    fn is_cheap(&self, block: &Block) -> bool {
        let is_light = |&id: &NodeId| match &self.nest.graph[id].kind {
            Kind::Apply(Operation { opcode, .. }, _) => !opcode.is_slow(),
            Kind::Read(_) => false,
            kind => kind.is_expression(),
        };
        let mut new = self
            .nest
            .graph
            .needed(block.nodes.iter().chain(&block.yields).copied());
        new.retain(|&id| self.values[id].is_none());
        new.len() <= MOST_UNBRANCHED && new.iter().all(is_light)
    }

    fn run_if(&mut self, condition: NodeId, then: &Block, otherwise: &Block) -> Vec<Datum<'e>> {
        let emitter = self.codegen.emitter;
        let condition = self.get(condition).real();
        let types = self.types(&then.yields);
        let side = |block: &Block, lanes| self.enter(block, &[], lanes).flat(&block.yields);
        let results = if condition.is_scalar() {
            emitter.choose(
                condition,
                || side(then, self.lanes),
                || side(otherwise, self.lanes),
            )
        } else {
            // A side runs only if some lane takes it, which makes its uniform loads safe.
            let masked = |block: &Block, taken| {
                let lanes = self.lanes.and(taken);
                if self.is_cheap(block) {
                    return side(block, lanes);
                }
                emitter.choose(
                    lanes.mask.expect("it was just masked").any(),
                    || side(block, lanes),
                    || self.zeros(&types, lanes.count),
                )
            };
            let (taken, not_taken) = (masked(then, condition), masked(otherwise, !condition));
            taken
                .into_iter()
                .zip(not_taken)
                .map(|(a, b)| condition.select(a, b))
                .collect()
        };
        Datum::unflatten(&types, &results)
    }
}
