//! Whether the iterations of a sequential loop may run together.

use super::{Block, BufferId, Combiner, Graph, Kind, NodeId, Opcode, Operands};

impl Graph {
    /// Every node of `block` and of the blocks inside it.
    fn inside(&self, block: &Block) -> Vec<NodeId> {
        let nested = block
            .nodes
            .iter()
            .flat_map(|&id| self[id].kind.blocks())
            .flat_map(|inner| self.inside(inner));
        block.nodes.iter().copied().chain(nested).collect()
    }

    /// Whether no iteration of a `for` body touches memory that another writes.
    ///
    /// That holds if each written buffer is always indexed by the counter in one same dimension.
    pub fn independent(&self, body: &Block, operands: &Operands) -> bool {
        let counter = body.parameters[0];
        let counts = |index: NodeId| {
            let shifted = |terms: &[NodeId]| {
                terms[0] == counter && matches!(self[terms[1]].kind, Kind::Int(_))
            };
            index == counter || self.operands_of(index, Opcode::AddI).is_some_and(shifted)
        };
        let touched = |id: NodeId| -> Option<(BufferId, &[NodeId], bool)> {
            match &self[id].kind {
                Kind::Load(buffer, indices) => Some((*buffer, indices, false)),
                Kind::Store(buffer, rest) => Some((*buffer, &rest[1..], true)),
                _ => None,
            }
        };
        let accesses: Vec<_> = self.inside(body).into_iter().filter_map(touched).collect();
        accesses
            .iter()
            .filter(|access| access.2)
            .all(|&(written, indices, _)| {
                let buffer = &operands.buffers[written];
                let separates = |dim: usize| {
                    let mut rivals = accesses
                        .iter()
                        .filter(|other| operands.may_overlap(other.0, written));
                    counts(indices[dim])
                        && rivals.all(|other| other.0 == written && other.1[dim] == indices[dim])
                };
                buffer.separate && (0..indices.len()).any(separates)
            })
    }

    /// A combiner for each value that a `for` body carries, if each is a plain reduction.
    pub fn carried_combiners(&self, body: &Block) -> Option<Vec<Combiner>> {
        let uses = self.uses(
            self.statements(&body.nodes)
                .chain(body.yields.iter().copied()),
        );
        let carried = body.parameters[1..].iter().zip(&body.yields);
        carried
            .map(|(&current, &value)| Combiner::find(self, &uses, current, value))
            .collect()
    }
}
