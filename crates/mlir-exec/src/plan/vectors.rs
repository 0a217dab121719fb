//! Chooses the loop of a nest that runs across the lanes, and the order of the others.

use std::cmp::Reverse;

use super::{Formula, Planner};
use crate::model::{Access, Combiner, Kind, Nest, NodeId, Operands, Operation, Output, Search, Ty};

/// The length of a transposed tile along the loop that its source is contiguous in.
pub(crate) const STAGED_ROWS: i64 = 64;
/// Its length along the lanes.
pub(crate) const STAGED_COLUMNS: i64 = 64;
/// The rows that a reduction runs side by side.
pub(crate) const ROWS_ABREAST: i64 = 4;
/// A row of more vectors hides the cost of its own loop and tail.
const MOST_VECTORS_ABREAST: i64 = 32;
/// A body of more nodes takes longer than its accesses and its loops do.
const MOST_LIGHT_NODES: usize = 12;
/// A tail of scalars with more nodes takes longer than slow masks do.
const MOST_SCALAR_NODES: usize = 48;
/// More transposed reads would crowd the first-level cache and the stack.
const MOST_STAGED: usize = 4;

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
    /// Whether the lanes reduce [`ROWS_ABREAST`] rows side by side, each known to fill a register. The
    /// rows share their loop and what they read in common, and a tail is read whole, without a mask.
    pub is_abreast: bool,
    /// The loops inside the body that run across the lanes, if none of the nest's does.
    pub inner: Vec<(NodeId, Width)>,
    /// Present if the reduction may be reordered.
    pub combiners: Option<Vec<Combiner>>,
    /// Present if the reduction picks one of its iterations, and the lanes look for it.
    pub search: Option<Search>,
    /// The reads to transpose, and the loop that they are contiguous in.
    pub staged: Option<(usize, Vec<NodeId>)>,
    /// In a permutation of whole rows, the loop that the writes follow. It runs in short blocks,
    /// inside the loop that the reads follow.
    pub blocked: Option<usize>,
    /// Whether to ask early for the reads that a reduction makes only once.
    pub prefetches: Formula,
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

    fn scalar(&self, nest: &Nest, outer: usize) -> Vectors {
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
            search: Search::recognize(nest),
            staged: None,
            blocked: None,
            prefetches: false.into(),
        }
    }

    /// Runs `nest` with the loop `vector` across the lanes.
    pub(super) fn along(&self, nest: &Nest, vector: usize, outer: usize) -> Vectors {
        let (mut plan, operands) = (self.scalar(nest, outer), &self.kernel.operands);
        plan.vector = Some(vector);
        if nest.reduces(vector) {
            plan.prefetches = self.streams_fit_cache(nest);
            if let Some(search) = &plan.search {
                let tail = self.target.lanes(nest.graph[search.key].ty).min(16);
                let main = tail * (self.target.registers / 8);
                plan.width = Width::masked(main, tail);
            }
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

    /// Prefetching gains a fifth on data in the shared cache, and loses as much on data that overflows it.
    fn streams_fit_cache(&self, nest: &Nest) -> Formula {
        let bytes: i64 = (nest.streams())
            .map(|access| self.kernel.element_bytes(access.buffer))
            .sum();
        (self.target.uncached_bytes()).map_or(false.into(), |uncached| {
            !(self.total(nest, nest.loops()) * bytes).gt(uncached / 2)
        })
    }

    /// `plan` for rows of one vector, with the test for them, if the nest gains by that.
    pub(super) fn one_vector(&self, nest: &Nest, plan: &Vectors) -> Option<(Formula, Vectors)> {
        let gains = nest.extents.len() > 1
            && nest.is_straight()
            && plan.search.is_none()
            && (plan.staged.is_none() || plan.reduced.is_empty());
        let length = self.extent(nest, plan.vector.filter(|_| gains)?);
        let short = Vectors {
            is_one_vector: true,
            ..plan.clone()
        };
        Some((length.is_up_to(i64::from(plan.width.tail)), short))
    }

    /// Scalar loops, with the test for them, if filling and emptying vectors may cost more than it saves.
    pub(super) fn scattered(&self, nest: &Nest, plan: &Vectors) -> Option<(Formula, Vectors)> {
        let vector = plan.vector.filter(|_| !nest.is_reduction())?;
        let stride = self.kernel.stride(nest.writes().next()?, vector);
        // One scalar instruction does not compute the narrow floats.
        let is_native = |id: NodeId| nest.graph[id].ty == nest.graph[id].ty.computed_as();
        let few_operations = nest.live().len() <= 2 * nest.accesses().count();
        (stride.known().is_none()
            && is_light(nest)
            && few_operations
            && nest.live().into_iter().all(is_native))
        .then(|| (!stride.equals(1), self.scalar(nest, 0)))
    }

    /// `plan` for rows side by side in `lanes`, with the test for them, if the nest gains by that.
    pub(super) fn abreast(
        &self,
        nest: &Nest,
        plan: &Vectors,
        lanes: u32,
    ) -> Option<(Formula, Vectors)> {
        let (&[.., rows], &[columns]) = (&plan.parallel[..], &plan.reduced[..]) else {
            return None;
        };
        let parts = |output: &Output| nest.graph[output.value].ty.parts();
        let gains = plan.reduces_lanes()
            && plan.combiners.is_some()
            && plan.staged.is_none()
            && is_light(nest)
            && nest.accumulators().count() == nest.outputs.len()
            && nest.outputs.iter().map(parts).sum::<u32>() <= 2
            && i64::from(lanes) >= ROWS_ABREAST;
        let (length, width) = (self.extent(nest, columns), i64::from(lanes));
        let guard = !self.extent(nest, rows).lt(ROWS_ABREAST)
            & !length.lt(width)
            & (!length.gt(MOST_VECTORS_ABREAST * width) | rows_share_a_read(nest, plan));
        let abreast = Vectors {
            is_abreast: true,
            width: Width::masked(lanes, lanes),
            ..plan.clone()
        };
        gains.then_some((guard, abreast))
    }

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

/// Whether every row of a reduction reads one same row, as in a matrix times a vector.
pub(super) fn rows_share_a_read(nest: &Nest, plan: &Vectors) -> bool {
    let loops = plan.parallel.last().zip(plan.vector);
    loops.is_some_and(|(&rows, columns)| {
        (nest.reads()).any(|read| read.1.uses(columns) && !read.1.uses(rows))
    })
}

fn is_light(nest: &Nest) -> bool {
    let takes_long = |&id: &NodeId| match nest.graph[id].kind {
        Kind::Apply(operation, _) => operation.opcode.is_slow(),
        _ => false,
    };
    let live = nest.live();
    nest.is_straight() && live.len() <= MOST_LIGHT_NODES && !live.iter().any(takes_long)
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
