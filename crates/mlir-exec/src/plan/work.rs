//! How much one run of a kernel computes and moves, for its profile.

use super::Formula;
use crate::model::{BufferId, Kernel, Kind, Nest, Opcode, Ty};

impl Kernel {
    /// Its arithmetic operations as the source has them, where one on 64 bits counts as two. It is
    /// zero if a body has loops of its own, whose lengths are not known beforehand.
    pub fn operations(&self) -> Formula {
        let mut nodes = self.nests.iter().flat_map(|nest| &nest.graph.nodes);
        if nodes.any(|node| matches!(node.kind, Kind::For { .. } | Kind::While { .. })) {
            return 0.into();
        }
        Formula::sum(self.nests.iter().map(|nest| {
            let finish = (nest.epilogue.iter())
                .map(|last| self.trips(nest, |level| !nest.reduces(level)) * per_iteration(last));
            self.trips(nest, |_| true) * per_iteration(nest) + Formula::sum(finish)
        }))
    }

    /// The bytes of its operands, each counted once. A gather reads only part of its table.
    pub fn traffic(&self) -> Formula {
        let is_local = |id: &BufferId| self.block_local.iter().any(|local| local.0 == *id);
        let buffers = (0..self.operands.buffers.len()).filter(|id| !is_local(id));
        let bytes = |id| self.elements(id).min(self.iterations()) * self.element_bytes(id);
        Formula::sum(buffers.map(bytes))
    }

    fn trips(&self, nest: &Nest, counts: impl Fn(usize) -> bool) -> Formula {
        let loops = nest.loops().filter(|&level| counts(level));
        Formula::product(loops.map(|level| self.size(&nest.extents[level])))
    }
}

fn per_iteration(nest: &Nest) -> i64 {
    let weight = |id| {
        let Kind::Apply(operation, _) = &nest.graph[id].kind else {
            return 0;
        };
        let count = match operation.opcode {
            opcode if opcode.is_cast() => 0,
            Opcode::Fma | Opcode::ComplexAdd | Opcode::ComplexSub => 2,
            Opcode::ComplexMul => 6,
            _ => 1,
        };
        count << i64::from(matches!(nest.graph[id].ty, Ty::F64 | Ty::C64 | Ty::I64))
    };
    let nodes = nest.graph.needed(nest.roots());
    nodes.into_iter().map(weight).sum()
}
