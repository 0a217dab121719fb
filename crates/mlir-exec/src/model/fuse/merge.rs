//! Makes one body out of two.

use super::{Series, covers};
use crate::model::{Access, Accumulator, Graph, Kind, Nest, NodeId, Output};

/// A larger body would not fit the registers, and would take long to compile.
const MOST_NODES: usize = 400;
/// The most operations that are repeated for each use, to save a temporary.
const CHEAP_OPERATIONS: usize = 2;

fn is_elementwise(nest: &Nest) -> bool {
    nest.is_straight() && !nest.is_reduction() && !nest.outputs.is_empty()
}

/// Copies the outputs of a straight nest into `graph`, taking each read from `replace` if it can.
fn import(
    graph: &mut Graph,
    nest: &Nest,
    replace: &dyn Fn(NodeId) -> Option<NodeId>,
) -> Vec<Output> {
    let mut copied: Vec<_> = (0..nest.graph.nodes.len()).map(replace).collect();
    let mut copy = |id| graph.import(&nest.graph, id, &mut copied, &|_| {});
    let output = |output: &Output| Output {
        access: output.access.clone(),
        value: copy(output.value),
        accumulator: output.accumulator.map(|sum| Accumulator {
            current: copy(sum.current),
            initial: copy(sum.initial),
        }),
    };
    nest.outputs.iter().map(output).collect()
}

/// For each loop of `from`, the loop of `to` that indexes the same dimension of their buffer.
fn matching_loops(from: &Access, to: &Access, loops: usize) -> Option<Vec<Option<usize>>> {
    let matched = |level| to.indices[from.dim_of(level)?].as_loop().map(Some);
    (from.buffer == to.buffer && covers(from) && covers(to))
        .then(|| (0..loops).map(matched).collect())?
}

impl Series<'_> {
    /// Computes fills, casts, broadcasts and transposes where they are read, and any elementwise
    /// result where a reduction starts from it.
    pub(super) fn inline_producers(&mut self) {
        for at in 0..self.steps.len() {
            while let Some(nest) = self.inline_one(at) {
                self.steps[at].nest = nest;
            }
        }
    }

    fn inline_one(&self, at: usize) -> Option<Nest> {
        let nest = Some(&self.steps[at].nest).filter(|nest| nest.is_straight())?;
        nest.reads_among(nest.live()).find_map(|(id, access)| {
            let writes =
                |step: &super::Step| self.overlap(&step.nest.buffers_written(), &[access.buffer]);
            let source = self.steps[..at].iter().rposition(writes)?;
            let producer = &self.steps[source].nest;
            let [output] = &producer.outputs[..] else {
                return None;
            };
            let kinds: Vec<_> = producer
                .live()
                .into_iter()
                .map(|id| &producer.graph[id].kind)
                .collect();
            let inputs = producer.buffers_read();
            let operations = kinds.iter().filter_map(|kind| {
                if let Kind::Apply(operation, _) = kind {
                    Some(operation.opcode)
                } else {
                    None
                }
            });
            let cheap = operations.clone().count() <= CHEAP_OPERATIONS
                && !operations
                    .clone()
                    .any(|opcode| opcode.is_slow() || opcode.divides());
            let pays = nest.accumulators().any(|(_, sum)| sum.initial == id)
                || (cheap
                    && (inputs.is_empty()
                        || (inputs.len() == 1 && self.temporaries.contains(&access.buffer))));
            let possible = is_elementwise(producer)
                && output.access.buffer == access.buffer
                && covers(&output.access)
                && !kinds.iter().any(|kind| matches!(kind, Kind::Position(_)))
                && self.steps[source..=at]
                    .iter()
                    .all(|step| !self.overlap(&step.nest.buffers_written(), &inputs));
            (pays && possible).then(|| {
                let index_of = |level| {
                    &access.indices[output
                        .access
                        .dim_of(level)
                        .expect("the output covers its buffer")]
                };
                let mut graph = Graph::default();
                let mut copied = vec![None; producer.graph.nodes.len()];
                let value = graph.import(&producer.graph, output.value, &mut copied, &|access| {
                    access
                        .indices
                        .iter_mut()
                        .for_each(|index| *index = index.substituted(&index_of));
                });
                let outputs = import(&mut graph, nest, &|old| (old == id).then_some(value));
                Nest {
                    extents: nest.extents.clone(),
                    graph,
                    outputs,
                    ..Nest::default()
                }
            })
        })
    }

    /// A sum in memory that starts from the values that `first` would store, in just its elements.
    pub(super) fn with_first_values(&self, first: &Nest, second: &Nest) -> Option<Nest> {
        let ([from], [to]) = (&first.outputs[..], &second.outputs[..]) else {
            return None;
        };
        let (initial, mut extents) = (to.accumulator?.initial, second.extents.clone());
        let mut loops = vec![None; first.extents.len()];
        for (own, other) in from.access.indices.iter().zip(&to.access.indices) {
            let (&[(old, 1)], &[(new, 1)]) = (&own.terms[..], &other.terms[..]) else {
                return None;
            };
            (loops[old].replace(new).is_none() && second.full_extent(new) == &first.extents[old])
                .then_some(())?;
            extents[new] = first.extents[old].clone();
        }
        let kept = second.loops().filter(|&level| !second.reduces(level));
        (is_elementwise(first)
            && second.is_straight()
            && !loops.contains(&None)
            && kept.count() == loops.len())
        .then_some(())?;
        let mut first = first.clone();
        first.renumber(&loops, extents.clone());
        let factors = Vec::from_iter(second.reads().map(|read| read.1.buffer));
        let is_safe = first.outputs[0].access == to.access
            && second.graph[initial].kind == Kind::Read(to.access.clone())
            && self.meet_in_step(&first, second)
            && !self.overlap(&factors, &[to.access.buffer]);
        is_safe.then(|| {
            let mut graph = Graph::default();
            let value = import(&mut graph, &first, &|_| None)[0].value;
            let outputs = import(&mut graph, second, &|id| (id == initial).then_some(value));
            Nest {
                extents,
                graph,
                outputs,
                ..Nest::default()
            }
        })
    }

    /// Whether two nests over the same loops meet only at the element of each iteration.
    fn meet_in_step(&self, first: &Nest, second: &Nest) -> bool {
        let in_step = |writer: &Nest, other: &Nest| {
            let mut pairs = writer
                .writes()
                .flat_map(|a| other.accesses().map(move |b| (a, b)));
            pairs.all(|(a, b)| a == b || !self.operands.may_overlap(a.buffer, b.buffer))
        };
        in_step(first, second) && in_step(second, first)
    }

    /// An elementwise nest and a nest over the same iterations, as one.
    pub(super) fn merged(&self, first: &Nest, second: &Nest) -> Option<Nest> {
        let fits = first.extents.len() == second.extents.len()
            && is_elementwise(first)
            && second.is_straight();
        if !fits || first.live().len() + second.live().len() > MOST_NODES {
            return None;
        }
        let mut pairs = first
            .writes()
            .flat_map(|from| second.accesses().map(move |to| (from, to)));
        let loops = pairs.find_map(|(from, to)| matching_loops(from, to, first.extents.len()))?;
        let mut first = first.clone();
        first.renumber(&loops, second.extents.clone());
        let sums: Vec<_> = second
            .accumulators()
            .map(|(output, _)| output.access.buffer)
            .collect();
        if !self.meet_in_step(&first, second) || self.overlap(&sums, &super::touched(&first)) {
            return None;
        }

        let mut graph = Graph::default();
        let mut outputs = import(&mut graph, &first, &|_| None);
        let later = import(&mut graph, second, &|id| match &second.graph[id].kind {
            Kind::Read(access) => outputs
                .iter()
                .find(|output| output.access == *access)
                .map(|output| output.value),
            _ => None,
        });
        outputs.retain(|output| later.iter().all(|other| other.access != output.access));
        outputs.extend(later);
        Some(Nest {
            extents: second.extents.clone(),
            graph,
            outputs,
            ..Nest::default()
        })
    }

    /// A contraction that runs the elementwise nest `second` on each tile of its result.
    pub(super) fn with_epilogue(&self, first: &Nest, second: &Nest) -> Option<Nest> {
        if !(is_elementwise(second) && first.epilogue.is_none() && self.is_contraction(first)) {
            return None;
        }
        let result = &first.outputs[0].access;
        let loops = second
            .reads()
            .find_map(|(_, from)| matching_loops(from, result, second.extents.len()))?;
        let mut epilogue = second.clone();
        epilogue.renumber(&loops, first.extents.clone());
        // Other tiles still read the factors.
        let factors: Vec<_> = first.reads().map(|(_, access)| access.buffer).collect();
        let safe = self.meet_in_step(first, &epilogue)
            && !self.overlap(&second.buffers_written(), &factors);
        safe.then(|| Nest {
            epilogue: Some(Box::new(epilogue)),
            ..first.clone()
        })
    }
}
