//! The scalar computation inside a nest.

use std::ops::Index;

use super::{Access, BufferId, Combiner, Opcode, Operation, ScalarId, Size, Ty};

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
        /// Whether no iteration touches memory that another writes.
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

    /// The dividend and the divisor, if `id` divides an index by a small constant.
    pub fn quotient(&self, id: NodeId) -> Option<(NodeId, i64)> {
        let Kind::Apply(operation, operands) = &self[id].kind else {
            return None;
        };
        let divisor = match (operation.opcode, &self[*operands.get(1)?].kind) {
            (
                Opcode::DivUI | Opcode::DivSI | Opcode::FloorDivSI,
                &Kind::Int(divisor @ 2..=1024),
            ) => divisor,
            (Opcode::ShrUI | Opcode::ShrSI, &Kind::Int(bits @ 1..=10)) => 1 << bits,
            _ => return None,
        };
        (self[id].ty == Ty::I64).then_some((operands[0], divisor))
    }

    /// Whether `id` loads at an index that was itself loaded.
    pub fn is_gather(&self, id: NodeId) -> bool {
        let Kind::Load(_, indices) = &self[id].kind else {
            return false;
        };
        indices.last().is_some_and(|&index| {
            let casts = [Opcode::IndexCast, Opcode::IndexCastUI].into_iter();
            let cast = casts
                .filter_map(|cast| self.operands_of(index, cast))
                .next();
            matches!(
                self[cast.map_or(index, |from| from[0])].kind,
                Kind::Load(..) | Kind::Read(_)
            )
        })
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

    /// Whether a `for` body holds no loop, and each iteration touches a new element of an array.
    pub fn runs_along_array(&self, body: &Block) -> bool {
        let counts = |&index: &NodeId| {
            let terms = [Opcode::AddI, Opcode::SubI]
                .into_iter()
                .find_map(|sum| self.operands_of(index, sum));
            terms.unwrap_or(&[index]).contains(&body.parameters[0])
        };
        let advances = |&id: &NodeId| match &self[id].kind {
            Kind::Load(_, indices) => indices.iter().any(counts),
            Kind::Store(_, operands) => operands[1..].iter().any(counts),
            _ => false,
        };
        let is_loop = |id: NodeId| matches!(self[id].kind, Kind::For { .. } | Kind::While { .. });
        body.nodes.iter().any(advances)
            && !self
                .needed(self.statements(&body.nodes))
                .into_iter()
                .any(is_loop)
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

    /// Like [`Self::push`], but equal reads share a node.
    fn intern(&mut self, ty: Ty, kind: Kind) -> NodeId {
        let same = |node: &Node| matches!(kind, Kind::Read(_)) && node.kind == kind;
        self.nodes
            .iter()
            .position(same)
            .unwrap_or_else(|| self.push(ty, kind))
    }
}
