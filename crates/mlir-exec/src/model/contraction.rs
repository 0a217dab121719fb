//! Recognizes a nest as a generalized matrix product.

use std::cmp::Reverse;

use super::{Access, Combiner, Kind, Nest, NodeId, Operands};

/// `out[batch, m, n]` combines, over `k`, a term of `left[batch, m, k]` and `right[batch, k, n]`.
///
/// Each of the four is a group of loops, outermost first. A convolution fits too: its window's
/// loops are in `k`. The last loop of `n` runs across the lanes.
#[derive(Clone, Debug)]
pub(crate) struct Contraction {
    pub batch: Vec<usize>,
    pub m: Vec<usize>,
    pub n: Vec<usize>,
    pub k: Vec<usize>,
    /// The factors, after whatever is computed from one side alone, such as a cast.
    pub left: NodeId,
    pub right: NodeId,
    pub combiner: Combiner,
}

const LEFT: u8 = 1;
const RIGHT: u8 = 2;
const BOTH: u8 = LEFT | RIGHT;

impl Contraction {
    /// The loop that runs across the lanes.
    pub fn column_loop(&self) -> usize {
        self.n[self.n.len() - 1]
    }

    /// The innermost loop over the rows.
    pub fn row_loop(&self) -> usize {
        self.m[self.m.len() - 1]
    }

    /// The innermost loop of the reduction.
    pub fn step_loop(&self) -> usize {
        self.k[self.k.len() - 1]
    }

    pub fn recognize(nest: &Nest, operands: &Operands) -> Option<Self> {
        let ([output], &[combiner]) = (&nest.outputs[..], &nest.combiners()?[..]) else {
            return None;
        };
        let nodes = nest.graph.needed([combiner.term]);
        let suits = |id: &NodeId| match &nest.graph[*id].kind {
            Kind::Position(_) => false,
            // Padding lanes would divide by zero.
            Kind::Apply(operation, _) => !operation.opcode.may_trap(),
            _ => true,
        };
        if !nest.is_straight() || !nodes.iter().all(suits) {
            return None;
        }
        let (mut k, mut parallel): (Vec<_>, Vec<_>) =
            nest.loops().partition(|&level| nest.reduces(level));
        parallel.sort_by_key(|&level| Reverse(output.access.likely_stride(level, operands)));
        let reads: Vec<_> = nest.reads().collect();
        let splits = |level: &usize| {
            reads.iter().any(|read| read.1.uses(*level))
                && reads.iter().any(|read| !read.1.uses(*level))
        };
        let lanes = parallel.iter().copied().rfind(splits)?;

        let (right_reads, left_reads): (Vec<_>, Vec<_>) =
            reads.iter().copied().partition(|read| read.1.uses(lanes));
        let used = |reads: &[(NodeId, &Access)], level| reads.iter().any(|read| read.1.uses(level));
        let group = |left, right| -> Vec<_> {
            let fits = |level: &usize| {
                used(&left_reads, *level) == left && used(&right_reads, *level) == right
            };
            parallel.iter().copied().filter(fits).collect()
        };
        let (mut m, n) = (group(true, false), group(false, true));
        if m.is_empty() || k.is_empty() {
            return None;
        }
        let batch = parallel
            .iter()
            .copied()
            .filter(|level| !m.contains(level) && !n.contains(level))
            .collect();
        k.sort_by_key(|&level| Reverse(left_reads[0].1.likely_stride(level, operands)));

        // A factor is transposed fast only along the last loop of a group.
        let end_with_unit = |loops: &mut Vec<usize>, access: &Access| {
            loops.sort_by_key(|&level| access.likely_stride(level, operands) == 1);
        };
        end_with_unit(&mut m, left_reads[0].1);
        if right_reads[0].1.likely_stride(lanes, operands) > 1 {
            end_with_unit(&mut k, right_reads[0].1);
        }

        let mut sides = vec![0; nest.graph.nodes.len()];
        for &id in &nodes {
            sides[id] = match &nest.graph[id].kind {
                Kind::Read(access) => {
                    if access.uses(lanes) {
                        RIGHT
                    } else {
                        LEFT
                    }
                }
                kind => kind
                    .operands()
                    .iter()
                    .fold(0, |side, &operand| side | sides[operand]),
            };
        }
        let factor = |side, reads: &[(NodeId, &Access)]| {
            let mixed = nodes.iter().filter(|&&id| sides[id] == BOTH);
            let mut met = mixed
                .flat_map(|&id| nest.graph[id].kind.operands())
                .filter(|&&id| sides[id] == side);
            let first = *met.next()?;
            if met.all(|&id| id == first) {
                Some(first)
            } else {
                (reads.len() == 1).then(|| reads[0].0)
            }
        };
        let (left, right) = (factor(LEFT, &left_reads)?, factor(RIGHT, &right_reads)?);
        Some(Self {
            batch,
            m,
            n,
            k,
            left,
            right,
            combiner,
        })
    }
}
