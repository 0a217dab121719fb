//! Chooses the loop of a nest that runs across the lanes, and the order of the others.

use std::cmp::Reverse;
use std::fmt;

use super::search::Search;
use super::stage;
use crate::optimize::emit::Value;
use crate::optimize::model::{Combiner, Kind, Nest, NodeId, Ty};
use crate::optimize::vectorize::{Codegen, Frame, Lanes, Width};

pub(super) struct Plan {
    /// Outermost first, each list with the vector loop last if it holds it.
    pub parallel: Vec<usize>,
    pub reduced: Vec<usize>,
    pub vector: Option<usize>,
    pub width: Width,
    /// Present if the reduction may be reordered.
    pub combiners: Option<Vec<Combiner>>,
    /// Present if the reduction picks one of its iterations, and the lanes look for it.
    pub search: Option<Search>,
    /// The reads to transpose, and the loop that they are contiguous in.
    pub staged: Option<(usize, Vec<NodeId>)>,
    /// In a permutation of whole rows, the loop that the writes follow. It runs in short blocks,
    /// inside the loop that the reads follow.
    pub blocked: Option<usize>,
    /// Whether short rows get code of their own.
    pub has_variants: bool,
}

impl Plan {
    /// Plans `nest`, whose first `outer` loops stay outermost and in order.
    pub fn new<'e>(codegen: &'e Codegen<'e>, nest: &'e Nest, outer: usize) -> Self {
        let plan = Self::scalar(codegen, nest, outer);
        let free = nest
            .loops()
            .skip(outer.saturating_sub(1))
            .filter(|&of| plan.combiners.is_some() || plan.search.is_some() || !nest.reduces(of));
        // The last of equally good loops wins, and any of them wins over none.
        let choices = free
            .map(Some)
            .rev()
            .chain([None])
            .map(|vector| (plan.cost(codegen, nest, vector, outer), vector));
        match choices.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, Some(vector))) => plan.vectorized(codegen, nest, vector, outer),
            _ => plan,
        }
    }

    /// Plans `nest` with the parallel loop `vector` across the lanes.
    pub fn along(codegen: &Codegen<'_>, nest: &Nest, vector: usize) -> Self {
        Self::scalar(codegen, nest, 0).vectorized(codegen, nest, vector, 0)
    }

    fn scalar(codegen: &Codegen<'_>, nest: &Nest, outer: usize) -> Self {
        let operands = codegen.operands;
        let exact = |combiners: &Vec<Combiner>| {
            !codegen.strict || combiners.iter().all(|combiner| combiner.ty.is_int())
        };
        let combiners = nest.combiners().filter(exact);
        let (mut reduced, mut parallel): (Vec<_>, Vec<_>) =
            nest.loops().partition(|&of| nest.reduces(of));
        let spread = |of| {
            nest.accesses().fold(0_i64, |sum, access| {
                sum.saturating_add(access.likely_stride(of, operands))
            })
        };
        parallel[outer..].sort_by_key(|&of| {
            Reverse(
                nest.writes()
                    .next()
                    .map(|first| first.likely_stride(of, operands)),
            )
        });
        if combiners.is_some() {
            reduced.sort_by_key(|&of| Reverse(spread(of)));
        }
        let carried = nest
            .accumulators()
            .map(|(output, _)| nest.graph[output.value].ty.parts())
            .sum();
        let width = codegen.width(nest, &nest.live(), carried);
        Self {
            parallel,
            reduced,
            vector: None,
            width,
            combiners,
            search: Search::recognize(nest),
            staged: None,
            blocked: None,
            has_variants: true,
        }
    }

    fn vectorized(
        mut self,
        codegen: &Codegen<'_>,
        nest: &Nest,
        vector: usize,
        outer: usize,
    ) -> Self {
        self.vector = Some(vector);
        if let Some(search) = self.search.as_ref().filter(|_| nest.reduces(vector)) {
            self.width = search.width(codegen, nest);
        }
        self.staged = self.staging(codegen, nest, vector, outer);
        let mut innermost = Vec::new();
        match &self.staged {
            Some((rows, _)) => innermost.extend(Some(*rows).filter(|&rows| !nest.reduces(rows))),
            None if outer == 0 => {
                if let Some(loops) = self.permuted_rows(codegen, nest, vector) {
                    self.blocked = Some(loops[1]);
                    innermost.extend(loops);
                }
            }
            None => {}
        }
        for last in innermost.into_iter().chain([vector]) {
            let loops = if nest.reduces(last) {
                &mut self.reduced
            } else {
                &mut self.parallel
            };
            loops.retain(|&of| of != last);
            loops.push(last);
        }
        self
    }

    /// The loops that lead from one row to the next in a read and in the writes, if they differ.
    fn permuted_rows(
        &self,
        codegen: &Codegen<'_>,
        nest: &Nest,
        vector: usize,
    ) -> Option<[usize; 2]> {
        let others = || self.parallel.iter().copied().filter(|&of| of != vector);
        let written = others().next_back().filter(|_| !nest.is_reduction())?;
        nest.reads().find_map(|(_, access)| {
            let read = others()
                .filter(|&of| access.uses(of))
                .min_by_key(|&of| access.likely_stride(of, codegen.operands))?;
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

    fn staging(
        &self,
        codegen: &Codegen<'_>,
        nest: &Nest,
        vector: usize,
        outer: usize,
    ) -> Option<(usize, Vec<NodeId>)> {
        let rows = match self.reduced[..] {
            [] => &self.parallel[outer.saturating_sub(1)..],
            [only] if only != vector => &self.reduced[..],
            _ => &[],
        };
        let stage = |&rows: &usize| {
            (
                rows,
                stage::candidates(nest.reads(), [rows, vector], codegen.operands),
            )
        };
        let long = |&&rows: &&usize| rows != vector && likely_extent(nest, rows) > 4.0;
        rows.iter()
            .filter(long)
            .map(stage)
            .filter(|staged| !staged.1.is_empty())
            .max_by_key(|staged| staged.1.len())
    }

    /// The rough cost of one iteration if `vector` runs across the lanes.
    fn cost<'e>(
        &self,
        codegen: &'e Codegen<'e>,
        nest: &'e Nest,
        vector: Option<usize>,
        outer: usize,
    ) -> f64 {
        let body = codegen.cost_of(|| {
            let unknown = |ty| codegen.emitter.fresh(ty, 1);
            let positions: Vec<Value<'e>> = nest.loops().map(|_| unknown(Ty::I64)).collect();
            let mut frame =
                Frame::new(codegen, nest).at_all(&nest.loops().collect::<Vec<_>>(), &positions);
            if let Some(vector) = vector {
                frame = frame.across(vector, positions[vector], Lanes::all(self.width.tail));
            }
            let sums: Vec<_> = nest
                .accumulators()
                .map(|(output, _)| frame.read_memory(&output.access))
                .collect();
            frame.iterate(&sums);
        });
        let Some(vector) = vector else {
            // A scalar loop has its own overhead, and waits for each accumulator.
            return body
                + nest.accesses().count() as f64
                + if nest.is_reduction() { 4.0 } else { 1.0 };
        };
        let lanes = f64::from(self.width.tail);
        let staged = self
            .staging(codegen, nest, vector, outer)
            .map(|staged| staged.1)
            .unwrap_or_default();
        let reads =
            nest.reads().map(
                |(id, access)| match access.likely_stride(vector, codegen.operands) {
                    stride @ 0..=4 => stride as f64,
                    _ if staged.contains(&id) => 6.0,
                    _ => 2.0 * lanes,
                },
            );
        let reduced_extent: f64 = self
            .reduced
            .iter()
            .map(|&of| likely_extent(nest, of))
            .product();
        let writes = nest.outputs.iter().map(|output| {
            let cost = match output.access.likely_stride(vector, codegen.operands) {
                // Combining the lanes, once for each result.
                0 => 8.0 * lanes.min(likely_extent(nest, vector)),
                1 => 1.0,
                _ => 4.0 * lanes,
            };
            if output.accumulator.is_some() {
                cost / reduced_extent
            } else {
                cost
            }
        });
        let idle = (lanes / likely_extent(nest, vector)).max(1.0);
        (body + (1.0 + reads.sum::<f64>() + writes.sum::<f64>()) / lanes) * idle
    }

    /// Roughly the cycles of one iteration, times the lanes of one register.
    pub fn cycles_per_vector<'e>(&self, codegen: &'e Codegen<'e>, nest: &'e Nest) -> Value<'e> {
        let lanes = i64::from(self.width.tail);
        let cost = if self.vector.is_some() { 1 } else { lanes };
        let bytes: i64 = nest
            .reads()
            .map(|read| read.1)
            .chain(nest.writes())
            .map(|access| {
                let moves = self.vector.is_some_and(|vector| access.uses(vector));
                if moves {
                    codegen.operands.buffers[access.buffer].element.bytes() * lanes
                } else {
                    0
                }
            })
            .sum();
        let nodes = if nest.is_straight() {
            nest.live()
        } else {
            nest.body.clone()
        };
        cycles(&Frame::new(codegen, nest), &nodes) * cost
            + (1 + bytes / 48 + 4 * i64::from(self.staged.is_some()))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vector {
            None => f.write_str("outer loops left scalar")?,
            Some(_) if self.reduces_lanes() && self.search.is_some() => {
                write!(f, "search vectorized {} wide", self.width.main)?
            }
            Some(_) if self.reduces_lanes() => write!(
                f,
                "reduction vectorized in {} partial results",
                self.width.main
            )?,
            Some(_) => write!(f, "vectorized {} wide", self.width.main)?,
        }
        if self.staged.is_some() {
            f.write_str(", transposed in tiles")?;
        }
        Ok(())
    }
}

/// Whether a loop moves a window over some input.
pub(super) fn slides(nest: &Nest, of: usize) -> bool {
    nest.reads()
        .flat_map(|read| &read.1.indices)
        .any(|index| index.terms.len() > 1 && index.uses(of))
}

fn likely_extent(nest: &Nest, of: usize) -> f64 {
    let guess = if nest.reduces(of) && slides(nest, of) {
        3
    } else {
        256
    };
    nest.extents[of].known().unwrap_or(guess).max(1) as f64
}

/// Roughly the cycles that one register's worth of `nodes` takes.
fn cycles<'e>(frame: &Frame<'e>, nodes: &[NodeId]) -> Value<'e> {
    const UNKNOWN_TRIPS: i64 = 128;
    let graph = &frame.nest.graph;
    let fixed = |id: NodeId| {
        matches!(
            graph[id].kind,
            Kind::Int(_) | Kind::Scalar(_) | Kind::Size(_)
        )
    };
    let (mut halves, mut nested) = (0, frame.codegen.emitter.int(0));
    for kind in nodes.iter().map(|&id| &graph[id].kind) {
        let trips = match kind {
            Kind::For { operands, .. } if operands[..2].iter().all(|&id| fixed(id)) => {
                let [start, end] =
                    [0, 1].map(|at| frame.clone().get(operands[at]).real().resize(nested.ty));
                (end - start).max(0).min(1 << 16)
            }
            Kind::For { .. } | Kind::While { .. } => nested.same(UNKNOWN_TRIPS),
            _ => nested.same(1),
        };
        for block in kind.blocks() {
            nested = (nested + (cycles(frame, &block.nodes) + 1) * trips).min(1 << 24);
        }
        halves += match kind {
            Kind::Apply(opcode, _) if opcode.is_costly() || opcode.may_trap() => 20,
            Kind::Apply(opcode, _) if opcode.divides() => 8,
            Kind::Apply(..) => 1,
            Kind::Load(..) | Kind::Store(..) => 2,
            _ => 0,
        };
    }
    nested + halves / 2
}
