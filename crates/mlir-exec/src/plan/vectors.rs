//! Chooses the loop of a nest that runs across the lanes, and the order of the others.

use std::cmp::Reverse;

use super::{Planner, Prefetch, Width};
use crate::model::{Access, Combiner, Nest, NodeId, Opcode, Operands, Search, Ty};

/// The length of a transposed tile along the loop that its source is contiguous in.
pub(crate) const STAGED_ROWS: i64 = 64;
/// Its length along the lanes.
pub(crate) const STAGED_COLUMNS: i64 = 64;
/// More transposed reads would crowd the first-level cache and the stack.
const MOST_STAGED: usize = 4;

/// How one thread runs a box of a nest's iterations.
#[derive(Clone, Debug)]
pub(crate) struct Vectors {
    /// Outermost first, each list with the vector loop last if it holds it.
    pub parallel: Vec<usize>,
    pub reduced: Vec<usize>,
    pub vector: Option<usize>,
    pub width: Width,
    /// Whether the vector loop is known to fit one register. Setting up a loop for each such row
    /// would take longer than the row does.
    pub is_one_vector: bool,
    /// Whether the lanes reduce a few rows side by side, each known to fill a register. The
    /// rows share their loop and what they read in common, and a tail is read whole, without a mask.
    pub is_abreast: bool,
    /// The loops inside the body that run across the lanes, if none of the nest's does.
    pub inner: Vec<(NodeId, Width)>,
    /// Present if the reduction may be reordered.
    pub combiners: Option<Vec<Combiner>>,
    /// The factors of a sum of narrow products, if the lanes run along it and add two in one step.
    pub pairs: Option<[NodeId; 2]>,
    /// Present if the reduction picks one of its iterations, and the lanes look for it.
    pub search: Option<Search>,
    /// The reads to transpose, and the loop that they are contiguous in.
    pub staged: Option<(usize, Vec<NodeId>)>,
    /// In a permutation of whole rows, the loop that the writes follow. It runs in short blocks,
    /// inside the loop that the reads follow.
    pub blocked: Option<usize>,
    /// The memory that each step of the lanes asks for early.
    pub prefetches: Vec<Prefetch>,
    /// The read that a long reduction takes in whole cache lines.
    pub aligned_read: Option<Access>,
}

impl Planner<'_> {
    /// The cheapest way to run `nest`, whose first `outer` loops stay outermost and in order.
    pub(super) fn vectors(&self, nest: &Nest, outer: usize) -> Vectors {
        let scalar = self.scalar(nest, outer);
        let reorders = scalar.combiners.is_some() || scalar.search.is_some();
        let free = nest.loops().skip(outer.saturating_sub(1));
        let free = free.filter(|&level| reorders || !nest.reduces(level));
        let (scalar_cost, inner) = self.scalar_cost(nest);
        // The last of equally good loops wins, and any of them wins over none.
        let choices = (free.rev())
            .map(|level| (self.vector_cost(nest, &scalar, level, outer), Some(level)))
            .chain([(scalar_cost, None)]);
        match choices.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, Some(level))) => self.along(nest, level, outer),
            _ => Vectors { inner, ..scalar },
        }
    }

    /// Whether partial results may be combined in any order.
    pub(super) fn may_reorder(&self, combiners: &[Combiner]) -> bool {
        !self.kernel.strict || combiners.iter().all(|combiner| combiner.ty.is_int())
    }

    pub(super) fn scalar(&self, nest: &Nest, outer: usize) -> Vectors {
        let operands = &self.kernel.operands;
        let combiners = nest.combiners().filter(|all| self.may_reorder(all));
        let (mut reduced, mut parallel): (Vec<_>, Vec<_>) =
            nest.loops().partition(|&level| nest.reduces(level));
        let spread = |level| {
            let strides = nest
                .accesses()
                .map(|access| access.likely_stride(level, operands));
            strides.fold(0, i64::saturating_add)
        };
        let written = nest.writes().next();
        parallel[outer..].sort_by_key(|&level| {
            Reverse(written.map(|first| first.likely_stride(level, operands)))
        });
        if combiners.is_some() {
            reduced.sort_by_key(|&level| Reverse(spread(level)));
        }
        let carried = nest
            .accumulators()
            .map(|(output, _)| nest.graph[output.value].ty.parts())
            .sum();
        Vectors {
            parallel,
            reduced,
            vector: None,
            width: self.width(nest, &nest.live(), carried),
            is_one_vector: false,
            is_abreast: false,
            inner: Vec::new(),
            combiners,
            pairs: None,
            search: Search::recognize(nest),
            staged: None,
            blocked: None,
            prefetches: Vec::new(),
            aligned_read: None,
        }
    }

    /// Runs `nest` with the loop `vector` across the lanes.
    pub(super) fn along(&self, nest: &Nest, vector: usize, outer: usize) -> Vectors {
        let (mut plan, operands) = (self.scalar(nest, outer), &self.kernel.operands);
        plan.vector = Some(vector);
        if nest.reduces(vector) {
            plan.prefetches = self.stream_prefetches(nest);
            plan.aligned_read = self.aligned_read(nest, vector);
            plan.pairs = self.paired_factors(nest);
            if let Some(search) = &plan.search {
                let tail = self.target.lanes(nest.graph[search.key].ty).min(16);
                let main = tail * (self.target.registers / 8);
                plan.width = Width::masked(main, tail);
            }
        } else if !nest.is_reduction() {
            plan.prefetches = self.stencil_prefetches(nest);
        }
        plan.staged = plan.staging(operands, nest, vector, outer);
        let mut innermost = Vec::new();
        match &plan.staged {
            Some((rows, _)) => innermost.extend(Some(*rows).filter(|&rows| !nest.reduces(rows))),
            None if outer == 0 => {
                if let Some(loops) = plan.permuted_rows(operands, nest, vector) {
                    plan.blocked = Some(loops[1]);
                    innermost.extend(loops);
                }
            }
            None => {}
        }
        for last in innermost.into_iter().chain([vector]) {
            let loops = match nest.reduces(last) {
                true => &mut plan.reduced,
                false => &mut plan.parallel,
            };
            loops.retain(|&level| level != last);
            loops.push(last);
        }
        plan
    }

    /// The two factors, if `nest` only adds products of numbers that fit 16 bits into 32, and the
    /// processor does that for two steps at once.
    pub(super) fn paired_factors(&self, nest: &Nest) -> Option<[NodeId; 2]> {
        let (graph, [output]) = (&nest.graph, &nest.outputs[..]) else {
            return None;
        };
        let is_sum = graph[output.value].ty == Ty::I32
            && graph.operands_of(output.value, Opcode::AddI).is_some();
        (is_sum && nest.is_straight() && self.target.multiplies_pairs()).then_some(())?;
        let is_narrow = |id: NodeId| {
            let widens = |name, most| {
                (graph.operands_of(id, name)).is_some_and(|from| graph[from[0]].ty.bytes() <= most)
            };
            widens(Opcode::ExtSI, 2) || widens(Opcode::ExtUI, 1)
        };
        let factors = graph.operands_of(nest.combiners()?.first()?.term, Opcode::MulI)?;
        Some([factors[0], factors[1]]).filter(|factors| factors.iter().copied().all(is_narrow))
    }
}

impl Vectors {
    /// The loops that lead from one row to the next in a read and in the writes, if they differ.
    fn permuted_rows(&self, operands: &Operands, nest: &Nest, vector: usize) -> Option<[usize; 2]> {
        let others = || {
            self.parallel
                .iter()
                .copied()
                .filter(|&level| level != vector)
        };
        let written = others().next_back().filter(|_| !nest.is_reduction())?;
        nest.reads().find_map(|(_, access)| {
            let read = others()
                .filter(|&level| access.uses(level))
                .min_by_key(|&level| access.likely_stride(level, operands))?;
            (read != written && access.uses(written)).then_some([read, written])
        })
    }

    /// The loop over rows and the loop along them, if the lanes search each of several rows.
    pub fn searched_rows(&self) -> Option<(usize, usize)> {
        let searches = self.search.is_some() && self.reduces_lanes();
        self.parallel
            .last()
            .copied()
            .zip(self.vector)
            .filter(|_| searches)
    }

    /// Whether the lanes hold partial results of one element.
    pub fn reduces_lanes(&self) -> bool {
        self.vector.is_some() && self.vector == self.reduced.last().copied()
    }

    pub(super) fn staging(
        &self,
        operands: &Operands,
        nest: &Nest,
        vector: usize,
        outer: usize,
    ) -> Option<(usize, Vec<NodeId>)> {
        let rows = match self.reduced[..] {
            [] => &self.parallel[outer.saturating_sub(1)..],
            [only] if only != vector => &self.reduced[..],
            _ => &[],
        };
        (rows.iter().copied())
            .filter(|&rows| rows != vector && likely_extent(nest, rows) > 4.0)
            .map(|rows| (rows, worth_staging(nest.reads(), [rows, vector], operands)))
            .filter(|staged| !staged.1.is_empty())
            .max_by_key(|staged| staged.1.len())
    }
}

/// Those of `reads` that are better transposed, when `columns` runs across the lanes.
pub(super) fn worth_staging<'a>(
    reads: impl Iterator<Item = (NodeId, &'a Access)>,
    [rows, columns]: [usize; 2],
    operands: &Operands,
) -> Vec<NodeId> {
    let suits = |access: &Access| {
        let buffer = &operands.buffers[access.buffer];
        let mut dims = access
            .indices
            .iter()
            .zip(&buffer.strides)
            .filter(|(index, _)| index.uses(rows));
        let unit = dims
            .next()
            .is_some_and(|(index, stride)| index.terms.contains(&(rows, 1)) && *stride == Some(1));
        unit && dims.next().is_none()
            && buffer.element != Ty::C64
            && access.likely_stride(columns, operands) > 4
    };
    reads
        .filter(|read| suits(read.1))
        .map(|read| read.0)
        .take(MOST_STAGED)
        .collect()
}

/// Whether a loop moves a window over some input.
pub(crate) fn slides(nest: &Nest, level: usize) -> bool {
    nest.reads()
        .flat_map(|read| &read.1.indices)
        .any(|index| index.terms.len() > 1 && index.uses(level))
}

pub(super) fn likely_extent(nest: &Nest, level: usize) -> f64 {
    let guess = if nest.reduces(level) && slides(nest, level) {
        3
    } else {
        256
    };
    nest.extents[level].known().unwrap_or(guess).max(1) as f64
}
