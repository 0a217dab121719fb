//! The scalar computation inside a nest.

use std::ops::Index;

use super::{Access, BufferId, Opcode, Operation, ScalarId, Size, Ty};

pub(crate) type NodeId = usize;

/// Nodes that run in order, between the values they are given and those they give back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub parameters: Vec<NodeId>,
    pub nodes: Vec<NodeId>,
    pub yields: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
    Scalar(ScalarId),
    Size(Size),
    /// The iteration number of one of the nest's loops.
    Position(usize),
    /// Given its value from outside: a block's parameter, a result, or an accumulator.
    Bound,
    Apply(Operation, Vec<NodeId>),
    /// A load at an affine function of the positions.
    Read(Access),
    Load(BufferId, Vec<NodeId>),
    /// The value, then the indices.
    Store(BufferId, Vec<NodeId>),
    /// Ends the call unless the first holds. The site and the two values for its message follow.
    Check(Vec<NodeId>),
    /// `operands` are the start, end, step and initial values; `body` takes the counter first.
    For {
        operands: Vec<NodeId>,
        body: Block,
        results: Vec<NodeId>,
        parallel: bool,
    },
    /// `before` yields the condition first.
    While {
        operands: Vec<NodeId>,
        before: Block,
        after: Block,
        results: Vec<NodeId>,
    },
    If {
        operands: Vec<NodeId>,
        then: Block,
        otherwise: Block,
        results: Vec<NodeId>,
    },
}

impl Kind {
    pub fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }

    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Apply(_, operands)
            | Self::Load(_, operands)
            | Self::Store(_, operands)
            | Self::Check(operands)
            | Self::For { operands, .. }
            | Self::While { operands, .. }
            | Self::If { operands, .. } => operands,
            _ => &[],
        }
    }

    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Self::For { body, .. } => vec![body],
            Self::While { before, after, .. } => vec![before, after],
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            _ => Vec::new(),
        }
    }

    /// Whether the value depends on nothing but the operands and the positions.
    pub fn is_expression(&self) -> bool {
        !matches!(self, Self::Load(..) | Self::Store(..) | Self::Check(_))
            && self.blocks().is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub ty: Ty,
    pub kind: Kind,
}

/// Nodes, each after its operands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    pub fn push(&mut self, ty: Ty, kind: Kind) -> NodeId {
        self.nodes.push(Node { ty, kind });
        self.nodes.len() - 1
    }

    /// The operands of `id`, if it applies `opcode`.
    pub fn operands_of(&self, id: NodeId, opcode: Opcode) -> Option<&[NodeId]> {
        match &self[id].kind {
            Kind::Apply(operation, operands) if operation.opcode == opcode => Some(operands),
            _ => None,
        }
    }

    /// How often each node is used by `roots` and by what they need.
    pub fn uses(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<u32> {
        let mut uses = vec![0; self.nodes.len()];
        let mut pending: Vec<_> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            uses[id] += 1;
            if uses[id] == 1 {
                pending.extend(self[id].kind.operands());
                for block in self[id].kind.blocks() {
                    pending.extend(&block.yields);
                    pending.extend(self.statements(&block.nodes));
                }
            }
        }
        uses
    }

    /// Those of `nodes` that must run where they stand.
    pub fn statements(&self, nodes: &[NodeId]) -> impl Iterator<Item = NodeId> {
        nodes
            .iter()
            .copied()
            .filter(|&id| !self[id].kind.is_expression())
    }

    /// `roots` and all that they need, in order.
    pub fn needed(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let uses = self.uses(roots);
        (0..uses.len()).filter(|&id| uses[id] > 0).collect()
    }

    /// Copies the expression `id` of `source` here, but for the nodes that `copied` already holds.
    pub fn import(
        &mut self,
        source: &Graph,
        id: NodeId,
        copied: &mut [Option<NodeId>],
        edit: &dyn Fn(&mut Access),
    ) -> NodeId {
        for id in source.needed([id]) {
            if copied[id].is_some() {
                continue;
            }
            let Node { ty, mut kind } = source[id].clone();
            match &mut kind {
                Kind::Apply(_, operands) => operands
                    .iter_mut()
                    .for_each(|operand| *operand = copied[*operand].expect("operands come first")),
                Kind::Read(access) => edit(access),
                _ => {}
            }
            copied[id] = Some(self.intern(ty, kind));
        }
        copied[id].expect("a root is needed")
    }

    /// Like [`Self::push`], but equal reads share a node.
    fn intern(&mut self, ty: Ty, kind: Kind) -> NodeId {
        let same = |node: &Node| matches!(kind, Kind::Read(_)) && node.kind == kind;
        self.nodes
            .iter()
            .position(same)
            .unwrap_or_else(|| self.push(ty, kind))
    }
}
