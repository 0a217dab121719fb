//! Finds the `linalg.generic` that a nest of explicit loops spells out.
//!
//! Its loops can then be tiled and reordered, which products, reductions and transposes need.

use super::structured::settle;
use crate::model::{Access, Accumulator, Block, Kind, Nest, NodeId, Operands, Output, Size, Ty};

/// `nest` with its inner loops as loops of its own, if it has one store.
pub(super) fn raise(nest: &Nest, operands: &Operands) -> Option<Nest> {
    let mut raised = Nest {
        extents: nest.extents.clone(),
        graph: nest.graph.clone(),
        ..Nest::default()
    };
    let output = raised.descend(&nest.body)?;
    raised.outputs.push(output);
    let raised = settle(raised, operands).ok()?;
    (!raised.is_reduction() || raised.combiners().is_some()).then_some(raised)
}

/// `nest` with reads for its loads, if it has no other statement and their indices are affine.
pub(super) fn straighten(nest: &Nest) -> Option<Nest> {
    let mut straight = nest.clone();
    straight
        .read_loads(&nest.body)?
        .is_empty()
        .then_some(straight)
}

impl Nest {
    /// Turns the loads among `nodes` into reads, and returns the other statements.
    fn read_loads(&mut self, nodes: &[NodeId]) -> Option<Vec<Kind>> {
        let mut others = Vec::new();
        for id in self.graph.statements(nodes).collect::<Vec<_>>() {
            match &self.graph[id].kind {
                // What a load sees after a store depends on their order.
                Kind::Load(..) if !others.is_empty() => return None,
                Kind::Load(buffer, indices) => {
                    self.graph.nodes[id].kind =
                        Kind::Read(Access::affine(&self.graph, *buffer, indices)?);
                }
                other => others.push(other.clone()),
            }
        }
        Some(others)
    }

    /// Makes an inner loop one of the nest's, if it counts from zero to a fixed end.
    fn adopt(&mut self, bounds: &[NodeId], body: &Block) -> Option<()> {
        let [start, end, step] = [0, 1, 2].map(|at| &self.graph[bounds[at]]);
        (end.ty == Ty::I64 && start.kind == Kind::Int(0) && step.kind == Kind::Int(1))
            .then_some(())?;
        self.extents.push(match &end.kind {
            Kind::Int(end) => Size::Known(*end.max(&0)),
            Kind::Size(size) => size.clone(),
            Kind::Scalar(end) => Size::Trips(Box::new([
                Size::Known(0),
                Size::Scalar(*end),
                Size::Known(1),
            ])),
            _ => return None,
        });
        self.graph.nodes[body.parameters[0]].kind = Kind::Position(self.extents.len() - 1);
        Some(())
    }

    /// Goes down through the loops in `nodes` to their store.
    fn descend(&mut self, nodes: &[NodeId]) -> Option<Output> {
        match &self.read_loads(nodes)?[..] {
            [
                Kind::For {
                    operands,
                    body,
                    results,
                    ..
                },
            ] if results.is_empty() => {
                self.adopt(operands, body)?;
                self.descend(&body.nodes)
            }
            [Kind::Store(buffer, stored)] => {
                let access = Access::affine(&self.graph, *buffer, &stored[1..])?;
                self.updated_in_memory(access, stored[0], nodes)
            }
            [
                sum @ Kind::For {
                    operands, results, ..
                },
                Kind::Store(buffer, stored),
            ] if results[..] == stored[..1] => {
                let (access, initial) = (
                    Access::affine(&self.graph, *buffer, &stored[1..])?,
                    operands[3],
                );
                // Nothing looks for overlaps in what an initial value reads.
                let mut reads = self.reads_among(self.graph.needed([initial]));
                let is_own = reads.all(|read| *read.1 == access);
                drop(reads);
                (is_own && self.loops().all(|level| access.uses(level))).then_some(())?;
                let (current, value) = self.carried(sum)?;
                let accumulator = Some(Accumulator { current, initial });
                Some(Output {
                    access,
                    value,
                    accumulator,
                })
            }
            _ => None,
        }
    }

    /// The one value that nested loops carry, before and after an innermost iteration.
    fn carried(&mut self, outer: &Kind) -> Option<(NodeId, NodeId)> {
        let Kind::For { operands, body, .. } = outer else {
            return None;
        };
        self.adopt(operands, body)?;
        let (&[_, current], &[value]) = (&body.parameters[..], &body.yields[..]) else {
            return None;
        };
        let is_passed_on = self.graph.uses(
            [value]
                .into_iter()
                .chain(self.graph.statements(&body.nodes)),
        )[current]
            == 1;
        match &self.read_loads(&body.nodes)?[..] {
            [] => Some((current, value)),
            [
                inner @ Kind::For {
                    operands, results, ..
                },
            ] if is_passed_on && operands[3..] == [current] && results[..] == [value] => {
                self.carried(inner)
            }
            _ => None,
        }
    }

    /// The output of a store among `nodes`, which accumulates if some loop leaves it in one place.
    fn updated_in_memory(
        &mut self,
        access: Access,
        value: NodeId,
        nodes: &[NodeId],
    ) -> Option<Output> {
        let (kept, reduced): (Vec<_>, Vec<_>) = self.loops().partition(|&level| access.uses(level));
        if reduced.is_empty() {
            return Some(Output {
                access,
                value,
                accumulator: None,
            });
        }
        let read = Kind::Read(access.clone());
        let current = *nodes.iter().find(|&&id| self.graph[id].kind == read)?;
        self.graph.nodes[current].kind = Kind::Bound;
        let initial = self.graph.push(self.graph[current].ty, read);

        // An empty reduction would still write its initial values, where these loops touch nothing.
        for level in reduced {
            if self.extents[level].known().is_none_or(|known| known == 0) {
                self.skip_if_empty(*kept.first()?, level);
            }
        }
        let accumulator = Some(Accumulator { current, initial });
        Some(Output {
            access,
            value,
            accumulator,
        })
    }
}
