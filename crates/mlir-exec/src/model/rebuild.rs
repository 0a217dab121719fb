//! Makes new bodies out of old ones.

use std::collections::HashMap;

use super::graph::Node;
use super::{
    Access, Accumulator, Block, Graph, Index, Kind, Nest, NodeId, Opcode, Operation, Output, Size,
    Ty,
};

/// A graph in the making, in which equal expressions share a node.
#[derive(Default)]
pub(crate) struct Builder {
    pub graph: Graph,
    known: HashMap<Node, NodeId>,
}

/// Gives the node that stands for an old one, or `None` to have it copied.
pub(crate) type Replace<'a> = dyn FnMut(&mut Builder, &Node) -> Option<NodeId> + 'a;

impl Builder {
    pub fn push(&mut self, ty: Ty, kind: Kind) -> NodeId {
        // A division must stay under the conditions that guard it.
        let traps = matches!(kind, Kind::Apply(operation, _) if operation.opcode.may_trap());
        if kind == Kind::Bound || traps || !kind.is_expression() {
            return self.graph.push(ty, kind);
        }
        let known = self.known.entry(Node { ty, kind });
        *known.or_insert_with_key(|node| self.graph.push(ty, node.kind.clone()))
    }

    /// An operation whose result has the type of its last operand.
    pub fn apply(&mut self, opcode: Opcode, operands: &[NodeId]) -> NodeId {
        let ty = self.graph[operands[operands.len() - 1]].ty;
        self.push(ty, Kind::Apply(opcode.into(), operands.to_vec()))
    }

    pub fn cast(&mut self, opcode: Opcode, value: NodeId, ty: Ty) -> NodeId {
        match self.graph[value].ty == ty {
            true => value,
            false => self.push(ty, Kind::Apply(opcode.into(), vec![value])),
        }
    }

    pub fn float(&mut self, value: f64) -> NodeId {
        self.push(Ty::F32, Kind::float(value))
    }

    pub fn compare(&mut self, opcode: Opcode, predicate: i64, operands: [NodeId; 2]) -> NodeId {
        let operation = Operation {
            predicate,
            ..opcode.into()
        };
        self.push(Ty::BOOL, Kind::Apply(operation, operands.to_vec()))
    }

    pub fn is_not_finite(&mut self, value: NodeId) -> NodeId {
        let nothing = self.apply(Opcode::SubF, &[value, value]);
        self.push(Ty::BOOL, Kind::Apply(Opcode::IsNan.into(), vec![nothing]))
    }

    /// Combines `values` from left to right.
    pub fn fold(&mut self, opcode: Opcode, values: &[NodeId]) -> NodeId {
        (values[1..].iter()).fold(values[0], |all, &one| self.apply(opcode, &[all, one]))
    }

    /// The value of `index`.
    pub fn index(&mut self, index: &Index) -> NodeId {
        let constant = index.constant != 0 || index.terms.is_empty();
        let mut sum = constant.then(|| self.push(Ty::I64, Kind::Int(index.constant)));
        for &(level, coefficient) in &index.terms {
            let mut term = self.push(Ty::I64, Kind::Position(level));
            if coefficient != 1 {
                let factor = self.push(Ty::I64, Kind::Int(coefficient));
                term = self.apply(Opcode::MulI, &[term, factor]);
            }
            sum = Some(sum.map_or(term, |sum| self.apply(Opcode::AddI, &[term, sum])));
        }
        sum.expect("an index has a constant or a term")
    }

    /// Copies `nodes` of `source`, which are in order, and gives the new node for each old one.
    /// `replace` sees each with its new operands.
    fn copy(
        &mut self,
        source: &Graph,
        nodes: &[NodeId],
        replace: &mut Replace<'_>,
    ) -> Vec<Option<NodeId>> {
        let mut new = vec![None; source.nodes.len()];
        for &id in nodes {
            let mut node = source[id].clone();
            for list in node.kind.lists_mut() {
                *list = list.iter().filter_map(|&id| new[id]).collect();
            }
            new[id] = Some(replace(self, &node).unwrap_or_else(|| self.push(node.ty, node.kind)));
        }
        new
    }

    /// Copies the expression `root` of `source`.
    pub fn import(&mut self, source: &Graph, root: NodeId, replace: &mut Replace<'_>) -> NodeId {
        self.copy(source, &source.needed([root]), replace)[root].expect("a root is needed")
    }

    /// Copies the expression `root` of `source`, with each of its loops at the index in `loops`.
    pub fn import_at(&mut self, source: &Graph, root: NodeId, loops: &[Index]) -> NodeId {
        self.import(source, root, &mut |builder, node| {
            builder.moved(node, loops)
        })
    }

    /// `node` with each loop at the index in `loops`, if it refers to any.
    pub fn moved(&mut self, node: &Node, loops: &[Index]) -> Option<NodeId> {
        match &node.kind {
            Kind::Position(level) => Some(self.index(&loops[*level])),
            Kind::Read(access) => Some(self.push(node.ty, Kind::Read(access.at(loops)))),
            _ => None,
        }
    }

    /// The nest that writes `value` at each iteration.
    pub fn elementwise(self, extents: Vec<Size>, access: Access, value: NodeId) -> Nest {
        let accumulator = None;
        self.finish(
            extents,
            vec![Output {
                access,
                value,
                accumulator,
            }],
        )
    }

    /// The nest that adds up `term`.
    pub fn sum(self, extents: Vec<Size>, access: Access, term: NodeId) -> Nest {
        let add = if self.graph[term].ty.is_int() {
            Opcode::AddI
        } else {
            Opcode::AddF
        };
        self.reduce(add, extents, access, term)
    }

    /// The nest that combines zero with each `term`.
    pub fn reduce(
        mut self,
        combiner: Opcode,
        extents: Vec<Size>,
        access: Access,
        term: NodeId,
    ) -> Nest {
        let ty = self.graph[term].ty;
        let zero = if ty.is_int() {
            Kind::Int(0)
        } else {
            Kind::float(0.0)
        };
        let (current, initial) = (self.push(ty, Kind::Bound), self.push(ty, zero));
        let value = self.apply(combiner, &[current, term]);
        let accumulator = Some(Accumulator { current, initial });
        let mut nest = self.finish(
            extents,
            vec![Output {
                access,
                value,
                accumulator,
            }],
        );
        nest.drop_needless_accumulators();
        nest
    }

    pub fn finish(self, extents: Vec<Size>, outputs: Vec<Output>) -> Nest {
        Nest {
            extents,
            graph: self.graph,
            outputs,
            ..Nest::default()
        }
    }
}

impl Kind {
    /// Every list of nodes that it holds.
    fn lists_mut(&mut self) -> Vec<&mut Vec<NodeId>> {
        let (mut lists, blocks) = match self {
            Self::Apply(_, operands)
            | Self::Load(_, operands)
            | Self::Store(_, operands)
            | Self::Check(operands) => (vec![operands], vec![]),
            Self::For {
                operands,
                body,
                results,
                ..
            } => (vec![operands, results], vec![body]),
            Self::While {
                operands,
                before: first,
                after: second,
                results,
            }
            | Self::If {
                operands,
                then: first,
                otherwise: second,
                results,
            } => (vec![operands, results], vec![first, second]),
            _ => (vec![], vec![]),
        };
        for Block {
            parameters,
            nodes,
            yields,
        } in blocks
        {
            lists.extend([parameters, nodes, yields]);
        }
        lists
    }
}

impl Index {
    pub fn constant(constant: i64) -> Self {
        Self {
            terms: Vec::new(),
            constant,
            partial: true,
        }
    }

    /// This index, with each loop replaced by an index over other loops.
    pub fn substituted<'a>(&self, index_of: &dyn Fn(usize) -> &'a Self) -> Self {
        let mut result = Self {
            terms: Vec::new(),
            ..*self
        };
        for &(level, coefficient) in &self.terms {
            let inner = index_of(level);
            result.partial |= inner.partial;
            result.constant = result
                .constant
                .wrapping_add(coefficient.wrapping_mul(inner.constant));
            for &(level, factor) in &inner.terms {
                result.add_term(level, coefficient.wrapping_mul(factor));
            }
        }
        result
    }
}

impl Access {
    /// The element whose index in each dimension is one of `loops`.
    pub fn along(buffer: usize, loops: impl IntoIterator<Item = usize>) -> Self {
        Self {
            buffer,
            indices: loops.into_iter().map(Index::of).collect(),
        }
    }

    /// This access with each loop at the index in `loops`.
    pub fn at(&self, loops: &[Index]) -> Self {
        let indices = (self.indices.iter()).map(|index| index.substituted(&|level| &loops[level]));
        Self {
            buffer: self.buffer,
            indices: indices.collect(),
        }
    }
}

impl Nest {
    /// This nest with the nodes that `replace` gives, and without the dead ones.
    pub fn rebuilt(&self, replace: &mut Replace<'_>) -> Self {
        let mut kept = self.live();
        kept.extend((0..self.graph.nodes.len()).filter(|&id| self.graph[id].kind == Kind::Bound));
        kept.sort_unstable();
        kept.dedup();
        let mut builder = Builder::default();
        let new = builder.copy(&self.graph, &kept, replace);
        let node = |id: NodeId| new[id].expect("it is live");
        let output = |output: &Output| Output {
            access: output.access.clone(),
            value: node(output.value),
            accumulator: output.accumulator.map(|sum| Accumulator {
                current: node(sum.current),
                initial: node(sum.initial),
            }),
        };
        let body = self.body.iter().filter(|_| !self.is_straight());
        Self {
            body: body.filter_map(|&id| new[id]).collect(),
            epilogue: self.epilogue.clone(),
            ..builder.finish(
                self.extents.clone(),
                self.outputs.iter().map(output).collect(),
            )
        }
    }

    /// This nest over new loops, with each of its own at the index in `loops`.
    pub fn moved(&self, loops: &[Index], extents: Vec<Size>) -> Self {
        let mut nest = self.rebuilt(&mut |builder, node| builder.moved(node, loops));
        (nest.outputs.iter_mut()).for_each(|output| output.access = output.access.at(loops));
        nest.epilogue =
            (self.epilogue.as_ref()).map(|next| next.moved(loops, extents.clone()).into());
        nest.extents = extents;
        nest
    }
}
