//! A perfect nest of loops around one body.

use super::{BufferId, Graph, Kind, NodeId, Opcode, Operands, Size, Ty};

/// A step that is longer than any loop.
const AT_MOST_ONCE: Size = Size::Known(1 << 62);

/// A sum of loop positions times constants, plus a constant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Index {
    /// Each loop with its coefficient.
    pub terms: Vec<(usize, i64)>,
    pub constant: i64,
    /// Whether the dimension may be longer than the loop, as under a sliding window.
    pub partial: bool,
}

impl Index {
    pub fn of(position: usize) -> Self {
        Self {
            terms: vec![(position, 1)],
            ..Self::default()
        }
    }

    /// `id` as a weighted sum of loop positions.
    fn of_node(graph: &Graph, id: NodeId) -> Option<Self> {
        const MOST_TERMS: usize = 64;
        let mut sum = Self {
            partial: true,
            ..Self::default()
        };
        let mut pending = vec![(id, 1_i64)];
        for _ in 0..MOST_TERMS {
            let Some((id, factor)) = pending.pop() else {
                return Some(sum);
            };
            match &graph[id].kind {
                Kind::Position(level) => sum.add_term(*level, factor),
                Kind::Int(value) => {
                    sum.constant = sum.constant.checked_add(value.checked_mul(factor)?)?
                }
                Kind::Apply(operation, operands) => match (operation.opcode, &operands[..]) {
                    (Opcode::AddI, &[a, b]) => pending.extend([(a, factor), (b, factor)]),
                    (Opcode::SubI, &[a, b]) => {
                        pending.extend([(a, factor), (b, factor.checked_neg()?)])
                    }
                    (Opcode::MulI, &[a, b]) if let Kind::Int(value) = graph[b].kind => {
                        pending.push((a, factor.checked_mul(value)?));
                    }
                    _ => return None,
                },
                _ => return None,
            }
        }
        None
    }

    /// The loop that runs over exactly this dimension.
    pub fn as_loop(&self) -> Option<usize> {
        match self.terms[..] {
            [(position, 1)] if !self.partial => Some(position),
            _ => None,
        }
    }

    pub fn add_term(&mut self, position: usize, coefficient: i64) {
        match self.terms.iter_mut().find(|term| term.0 == position) {
            Some(term) => term.1 = term.1.wrapping_add(coefficient),
            None => self.terms.push((position, coefficient)),
        }
        self.terms.retain(|term| term.1 != 0);
    }

    pub fn uses(&self, position: usize) -> bool {
        self.terms.iter().any(|term| term.0 == position)
    }
}

/// The element of a buffer that each iteration touches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub buffer: BufferId,
    pub indices: Vec<Index>,
}

impl Access {
    /// The access of a load or a store, if its `indices` are affine.
    pub fn affine(graph: &Graph, buffer: BufferId, indices: &[NodeId]) -> Option<Self> {
        let indices =
            (indices.iter().map(|&id| Index::of_node(graph, id))).collect::<Option<_>>()?;
        Some(Self { buffer, indices })
    }

    pub fn uses(&self, position: usize) -> bool {
        self.indices.iter().any(|index| index.uses(position))
    }

    /// The dimension that loop `position` runs along, if it indexes just that one, and alone.
    pub fn dim_of(&self, position: usize) -> Option<usize> {
        let mut dims = (0..self.indices.len()).filter(|&dim| self.indices[dim].uses(position));
        dims.next()
            .filter(|&dim| self.indices[dim].as_loop().is_some() && dims.next().is_none())
    }

    /// Whether each step of loop `outer` continues in memory where loop `inner` ended.
    pub fn runs_on(&self, outer: usize, inner: usize, operands: &Operands) -> bool {
        let (Some(high), Some(low)) = (self.dim_of(outer), self.dim_of(inner)) else {
            return false;
        };
        // Dimensions between the two belong to `inner` already, or have size one.
        let buffer = &operands.buffers[self.buffer];
        let follows = |dim: usize| {
            let inner = buffer.strides[dim + 1].zip(buffer.shape[dim + 1].known());
            inner.is_some_and(|(stride, size)| buffer.strides[dim] == stride.checked_mul(size))
        };
        high < low
            && (buffer.dense || (high..low).all(follows))
            && self.indices[high + 1..low]
                .iter()
                .all(|index| *index == Index::default())
    }

    /// The likely distance in elements between iterations of a loop. Only for choosing a schedule.
    pub fn likely_stride(&self, position: usize, operands: &Operands) -> i64 {
        let buffer = &operands.buffers[self.buffer];
        let (mut stride, mut total) = (1_i64, 0_i64);
        for (dim, index) in self.indices.iter().enumerate().rev() {
            stride = buffer.strides[dim].unwrap_or(stride);
            for &(_, coefficient) in index.terms.iter().filter(|term| term.0 == position) {
                total = total.saturating_add(coefficient.saturating_mul(stride).saturating_abs());
            }
            stride = stride.saturating_mul(buffer.shape[dim].known().unwrap_or(100));
        }
        total
    }

    /// Renumbers the loops. One that maps to `None` stays at position zero.
    pub fn renumber(&mut self, new: &[Option<usize>]) {
        for index in &mut self.indices {
            index
                .terms
                .retain_mut(|term| new[term.0].map(|position| term.0 = position).is_some());
        }
    }
}

/// A value that a nest leaves in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    pub access: Access,
    pub value: NodeId,
    /// Present when many iterations update each element.
    pub accumulator: Option<Accumulator>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Accumulator {
    /// The node that stands for the value so far.
    pub current: NodeId,
    pub initial: NodeId,
}

/// An associative and commutative way to merge partial results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Combiner {
    pub opcode: Opcode,
    pub ty: Ty,
    /// What each iteration contributes.
    pub term: NodeId,
}

impl Combiner {
    /// Recognizes `value` as `current` combined with a term. `uses` counts the uses of each node.
    pub fn find(graph: &Graph, uses: &[u32], current: NodeId, value: NodeId) -> Option<Self> {
        let Kind::Apply(operation, operands) = &graph[value].kind else {
            return None;
        };
        let (name, term) = match (operation.opcode, &operands[..]) {
            (Opcode::SubF, &[left, term]) if left == current => (Opcode::AddF, term),
            (Opcode::SubI, &[left, term]) if left == current => (Opcode::AddI, term),
            (Opcode::ComplexSub, &[left, term]) if left == current => (Opcode::ComplexAdd, term),
            (name, &[left, term] | &[term, left]) if left == current => (name, term),
            _ => return None,
        };
        let found = Self {
            opcode: name,
            ty: graph[value].ty,
            term,
        };
        (uses[current] == 1 && uses[value] == 1 && found.identity().is_some()).then_some(found)
    }

    /// The value that changes nothing; for complex numbers, each part of it.
    pub fn identity(&self) -> Option<Kind> {
        let sign_bit = || {
            -1_i64
                << (if let Ty::Int(bits) = self.ty {
                    bits - 1
                } else {
                    0
                })
        };
        Some(match self.opcode {
            Opcode::AddF | Opcode::ComplexAdd => Kind::float(-0.0),
            Opcode::MulF => Kind::float(1.0),
            Opcode::MaximumF => Kind::float(f64::NEG_INFINITY),
            Opcode::MinimumF => Kind::float(f64::INFINITY),
            Opcode::MaxNumF | Opcode::MinNumF => Kind::float(f64::NAN),
            Opcode::AddI | Opcode::OrI | Opcode::XorI | Opcode::MaxUI => Kind::Int(0),
            Opcode::MulI => Kind::Int(1),
            Opcode::AndI | Opcode::MinUI => Kind::Int(-1),
            Opcode::MaxSI => Kind::Int(sign_bit()),
            Opcode::MinSI => Kind::Int(!sign_bit()),
            _ => return None,
        })
    }
}

/// A way in which iterations might meet in memory, which only the addresses can rule out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Doubt {
    /// Different indices of a written buffer may be one element.
    Itself(BufferId),
    /// A written buffer may overlap another. If they are `in_step`, being identical is harmless.
    Pair {
        buffers: [BufferId; 2],
        in_step: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Nest {
    /// The number of iterations of each loop, outermost first.
    pub extents: Vec<Size>,
    pub graph: Graph,
    /// What runs at each iteration before the outputs are computed. Expressions need not be here.
    pub body: Vec<NodeId>,
    pub outputs: Vec<Output>,
    /// For a contraction: an elementwise nest over the same loops, run on each finished tile.
    pub epilogue: Option<Box<Nest>>,
    /// A nest with doubts is never fused.
    pub doubts: Vec<Doubt>,
    /// What to run if a doubt proves true, where that is not this nest's own loops in their order.
    pub in_order: Option<Box<Nest>>,
}

impl Nest {
    pub fn loops(&self) -> std::ops::Range<usize> {
        0..self.extents.len()
    }

    pub fn accumulators(&self) -> impl Iterator<Item = (&Output, Accumulator)> {
        self.outputs
            .iter()
            .filter_map(|output| Some((output, output.accumulator?)))
    }

    /// Whether the iterations of a loop update the same elements.
    pub fn reduces(&self, position: usize) -> bool {
        self.accumulators()
            .any(|(output, _)| !output.access.uses(position))
    }

    /// Makes the loop `kept` empty whenever the loop `reduced` is.
    pub fn skip_if_empty(&mut self, kept: usize, reduced: usize) {
        let bounds = [Size::Known(0), self.extents[reduced].clone(), AT_MOST_ONCE];
        self.extents[kept] =
            Size::Product(vec![self.extents[kept].clone(), Size::Trips(bounds.into())]);
    }

    /// The extent that a loop had before [`Self::skip_if_empty`].
    pub fn full_extent(&self, level: usize) -> &Size {
        let mut extent = &self.extents[level];
        while let Size::Product(factors) = extent
            && let [inner, Size::Trips(bounds)] = &factors[..]
            && bounds[2] == AT_MOST_ONCE
            && self
                .loops()
                .any(|level| self.reduces(level) && self.extents[level] == bounds[1])
        {
            extent = inner;
        }
        extent
    }

    /// Without its unit loops, a reduction may be elementwise.
    pub fn drop_needless_accumulators(&mut self) {
        let loops = self.loops();
        for output in &mut self.outputs {
            let is_elementwise = loops.clone().all(|level| output.access.uses(level));
            if let Some(sum) = output.accumulator.take_if(|_| is_elementwise) {
                self.graph.nodes[sum.current] = self.graph[sum.initial].clone();
            }
        }
    }

    pub fn is_reduction(&self) -> bool {
        self.accumulators().next().is_some()
    }

    /// Whether the body is one expression for each output, with only affine reads.
    pub fn is_straight(&self) -> bool {
        self.graph.statements(&self.body).next().is_none()
    }

    pub fn has_checks(&self) -> bool {
        self.graph
            .nodes
            .iter()
            .any(|node| matches!(node.kind, Kind::Check(_)))
    }

    /// The nodes that every iteration computes.
    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        self.graph
            .statements(&self.body)
            .chain(self.outputs.iter().map(|output| output.value))
    }

    /// Every node in use, those of initial values included.
    pub fn live(&self) -> Vec<NodeId> {
        let initial = self
            .accumulators()
            .map(|(_, accumulator)| accumulator.initial);
        self.graph.needed(self.roots().chain(initial))
    }

    pub fn reads_among(&self, nodes: Vec<NodeId>) -> impl Iterator<Item = (NodeId, &Access)> {
        nodes
            .into_iter()
            .filter_map(|id| match &self.graph[id].kind {
                Kind::Read(access) => Some((id, access)),
                _ => None,
            })
    }

    /// The reads of every iteration.
    pub fn reads(&self) -> impl Iterator<Item = (NodeId, &Access)> {
        self.reads_among(self.graph.needed(self.roots()))
    }

    /// The reads that touch each element once.
    pub fn streams(&self) -> impl Iterator<Item = &Access> {
        let reads = self.reads().map(|read| read.1);
        reads.filter(|access| self.loops().all(|level| access.uses(level)))
    }

    pub fn writes(&self) -> impl Iterator<Item = &Access> {
        self.outputs.iter().map(|output| &output.access)
    }

    /// Every affine read and write.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.reads_among(self.live())
            .map(|read| read.1)
            .chain(self.writes())
    }

    /// The buffers that the nest or its epilogue writes, in any way.
    pub fn buffers_written(&self) -> Vec<BufferId> {
        let stores = self.graph.nodes.iter().filter_map(|node| match node.kind {
            Kind::Store(buffer, _) => Some(buffer),
            _ => None,
        });
        let later = self.epilogue.iter().flat_map(|next| next.buffers_written());
        self.writes()
            .map(|access| access.buffer)
            .chain(stores)
            .chain(later)
            .collect()
    }

    /// The buffers that the nest or its epilogue reads, in any way.
    pub fn buffers_read(&self) -> Vec<BufferId> {
        let loads = self
            .live()
            .into_iter()
            .filter_map(|id| match self.graph[id].kind {
                Kind::Load(buffer, _) | Kind::Read(Access { buffer, .. }) => Some(buffer),
                _ => None,
            });
        let later = self.epilogue.iter().flat_map(|next| next.buffers_read());
        loads.chain(later).collect()
    }

    /// One combiner for each accumulator, if the reduction may be reordered.
    pub fn combiners(&self) -> Option<Vec<Combiner>> {
        let uses = self.graph.uses(self.roots());
        self.accumulators()
            .map(|(output, sum)| Combiner::find(&self.graph, &uses, sum.current, output.value))
            .collect()
    }

    /// Each operation that adds to a sum, here or in an inner loop, with the term that it adds.
    pub fn accumulations(&self) -> Vec<(NodeId, NodeId)> {
        let uses = self.graph.uses(self.roots());
        let mut steps: Vec<_> = self
            .accumulators()
            .map(|(output, sum)| (sum.current, output.value))
            .collect();
        for node in &self.graph.nodes {
            if let Kind::For { body, .. } = &node.kind {
                steps.extend(
                    body.parameters[1..]
                        .iter()
                        .copied()
                        .zip(body.yields.iter().copied()),
                );
            }
        }
        let with_term = |(current, value)| {
            Some((
                value,
                Combiner::find(&self.graph, &uses, current, value)?.term,
            ))
        };
        steps.into_iter().filter_map(with_term).collect()
    }

    /// Whether the arrays that the nest touches bound the length of each of its loops.
    pub fn is_bounded(&self) -> bool {
        let has_loops = self
            .graph
            .nodes
            .iter()
            .any(|node| matches!(node.kind, Kind::For { .. } | Kind::While { .. }));
        let is_straight = self.is_straight();
        (is_straight || !has_loops)
            && self
                .loops()
                .all(|level| self.accesses().any(|access| access.uses(level)))
    }

    pub fn edit_accesses(&mut self, edit: impl Fn(&mut Access)) {
        for node in &mut self.graph.nodes {
            if let Kind::Read(access) = &mut node.kind {
                edit(access);
            }
        }
        self.outputs
            .iter_mut()
            .for_each(|output| edit(&mut output.access));
    }

    /// Moves each loop to its place in `new`, or pins it at position zero.
    pub fn renumber(&mut self, new: &[Option<usize>], extents: Vec<Size>) {
        for node in &mut self.graph.nodes {
            if let Kind::Position(old) = node.kind {
                node.kind = new[old].map_or(Kind::Int(0), Kind::Position);
            }
        }
        self.edit_accesses(|access| access.renumber(new));
        if let Some(epilogue) = &mut self.epilogue {
            epilogue.renumber(new, extents.clone());
        }
        self.extents = extents;
    }

    pub fn remove_loop(&mut self, removed: usize) {
        let shift = |old| (old != removed).then(|| old - usize::from(old > removed));
        let new: Vec<_> = self.loops().map(shift).collect();
        let mut extents = self.extents.clone();
        extents.remove(removed);
        self.renumber(&new, extents);
    }

    /// Joins pairs of loops, from `first` on, that step through memory as one loop would.
    pub fn collapse(&mut self, first: usize, operands: &Operands) {
        loop {
            let candidates = || first..self.extents.len();
            let mut pairs = candidates().flat_map(|a| candidates().map(move |b| (a, b)));
            let Some((outer, inner)) = pairs.find(|&(a, b)| self.can_join(a, b, operands)) else {
                return;
            };
            let factors = vec![self.extents[outer].clone(), self.extents[inner].clone()];
            self.extents[inner] = Size::Product(factors);
            self.remove_loop(outer);
        }
    }

    fn can_join(&self, outer: usize, inner: usize, operands: &Operands) -> bool {
        let adjacent = |access: &Access| {
            access.runs_on(outer, inner, operands) || !(access.uses(outer) || access.uses(inner))
        };
        let counted =
            |id| matches!(self.graph[id].kind, Kind::Position(p) if p == outer || p == inner);
        // Only neighbours keep the order of a reduction.
        let in_order =
            !self.reduces(outer) || (outer < inner && !(outer + 1..inner).any(|p| self.reduces(p)));
        outer != inner
            && self.reduces(outer) == self.reduces(inner)
            && in_order
            && self.accesses().all(adjacent)
            && !self.live().into_iter().any(counted)
            && self
                .epilogue
                .as_ref()
                .is_none_or(|next| next.can_join(outer, inner, operands))
    }
}
