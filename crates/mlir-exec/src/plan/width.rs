//! Chooses how many lanes a loop has.

use super::Planner;
use crate::model::{Kind, Nest, NodeId, Operation, Ty};

/// A tail of scalars with more nodes takes longer than slow masks do.
const MOST_SCALAR_NODES: usize = 48;

/// The lanes of a loop's main part, which fill several registers, and of its masked tail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Width {
    pub main: u32,
    pub tail: u32,
    /// Whether a tail that needs a mask runs as scalars instead. Such a loop carries no values.
    pub has_scalar_tail: bool,
}

impl Width {
    pub fn masked(main: u32, tail: u32) -> Self {
        Self {
            main,
            tail,
            has_scalar_tail: false,
        }
    }
}

impl Planner<'_> {
    /// The lanes for computing `nodes`, where each lane carries `carried` values through a loop.
    pub(super) fn width(&self, nest: &Nest, nodes: &[NodeId], mut carried: u32) -> Width {
        let mut widest = 1;
        let mut heavy = 0;
        let outputs = nest.outputs.iter().map(|output| output.value);
        for id in outputs {
            widest = widest.max(nest.graph[id].ty.computed_as().bytes());
        }
        for node in nodes.iter().map(|&id| &nest.graph[id]) {
            let is_data = match &node.kind {
                Kind::Read(_) | Kind::Load(..) | Kind::Store(..) => true,
                Kind::Apply(operation, _) => {
                    heavy += u32::from(operation.opcode.is_costly());
                    node.ty != Ty::I64
                }
                Kind::For { results, .. } | Kind::While { results, .. } => {
                    carried =
                        carried.max(results.iter().map(|&id| nest.graph[id].ty.parts()).sum());
                    false
                }
                _ => false,
            };
            if is_data {
                widest = widest.max(node.ty.computed_as().bytes());
            }
        }
        // Several registers hide the latency of a carried value or of a function, if they all fit.
        let unroll = match carried {
            _ if !self.target.has_masks && nodes.iter().any(|&id| nest.graph.is_gather(id)) => 1,
            _ if heavy > 6 || nodes.len() > 150 => 1,
            0 if heavy == 1 && nodes.len() <= 16 && !self.target.has_masks => 4,
            1.. if heavy > 2 => 1,
            1.. if heavy == 0 && carried * 10 <= self.target.registers => 4,
            _ if carried * 4 <= self.target.registers => 2,
            _ => 1,
        };
        let tail = self.target.vector_bytes / widest as u32;
        let is_quick = |&id: &NodeId| match &nest.graph[id].kind {
            Kind::Apply(Operation { opcode, .. }, _) => !opcode.is_slow() && !opcode.divides(),
            kind => kind.blocks().is_empty(),
        };
        Width {
            main: (tail * unroll).min(tail.max(128)),
            tail,
            has_scalar_tail: !self.target.has_quick_masked_stores()
                && carried == 0
                && nodes.len() <= MOST_SCALAR_NODES
                && nodes.iter().all(is_quick),
        }
    }
}
