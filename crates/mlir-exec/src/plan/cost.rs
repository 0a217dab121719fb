//! Estimates: of instructions, to compare ways of vectorizing, and of cycles, to share out work.

use super::vectors::likely_extent;
use super::{Formula, Planner, Term, Vectors, Width};
use crate::model::{Block, BufferId, Kind, Nest, NodeId, Opcode, Ty};

/// How often an inner loop is taken to run when ways of vectorizing are compared.
const LIKELY_TRIPS: f64 = 32.0;
/// The same, when work is shared out.
const UNKNOWN_TRIPS: i64 = 128;

/// How a value differs between the lanes. That tells a broadcast from a vector load from a gather.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    /// By a step from each lane to the next, if that is known. It is zero for a uniform value.
    Linear(Option<i64>),
    /// By one or not at all, as at the edges of a stencil or in upsampling.
    Clamped,
    Any,
}

const UNIFORM: Spread = Spread::Linear(Some(0));
const COUNTING: Spread = Spread::Linear(Some(1));

/// A dry run of a nest's body.
#[derive(Clone)]
struct Trial<'a> {
    planner: Planner<'a>,
    nest: &'a Nest,
    vector: Option<usize>,
    lanes: u32,
    spreads: Vec<Option<Spread>>,
    /// How often this place runs for each iteration of the nest.
    frequency: f64,
    /// Instructions for each iteration of the nest.
    cost: f64,
    inner: Vec<(NodeId, Width)>,
}

impl<'a> Trial<'a> {
    fn of(planner: Planner<'a>, nest: &'a Nest, vector: Option<usize>, lanes: u32) -> Self {
        let mut trial = Self {
            planner,
            nest,
            vector,
            lanes,
            spreads: vec![None; nest.graph.nodes.len()],
            frequency: 1.0,
            cost: 0.0,
            inner: Vec::new(),
        };
        nest.roots().for_each(|id| _ = trial.get(id));
        trial
    }

    fn spend(&mut self, instructions: f64) {
        self.cost += instructions * self.frequency / f64::from(self.lanes);
    }

    fn varying(&self) -> Spread {
        if self.lanes == 1 {
            UNIFORM
        } else {
            Spread::Any
        }
    }

    fn get(&mut self, id: NodeId) -> Spread {
        if let Some(spread) = self.spreads[id] {
            return spread;
        }
        let node = &self.nest.graph[id];
        let operands: Vec<_> = node
            .kind
            .operands()
            .iter()
            .map(|&id| self.get(id))
            .collect();
        let is_uniform = operands.iter().all(|&spread| spread == UNIFORM);
        let result = if is_uniform { UNIFORM } else { Spread::Any };
        let spread = match &node.kind {
            Kind::Position(level) if self.vector == Some(*level) => COUNTING,
            Kind::Read(access) if self.vector.is_some_and(|level| access.uses(level)) => {
                Spread::Any
            }
            Kind::Bound => self.varying(),
            Kind::Apply(operation, ids) => {
                self.spend(if operation.opcode.is_costly() {
                    21.0
                } else {
                    1.0
                });
                let is_index = node.ty == Ty::I64 && !is_uniform;
                let index = || match self.nest.graph.quotient(id) {
                    Some(_) if operands[0] == COUNTING => Some(Spread::Clamped),
                    _ => self.index(operation.opcode, ids, &operands),
                };
                is_index.then(index).flatten().unwrap_or(result)
            }
            Kind::Load(buffer, _) => (self.access(*buffer, &operands), result).1,
            Kind::Store(buffer, _) => (self.access(*buffer, &operands[1..]), result).1,
            Kind::For {
                operands: ids,
                body,
                parallel,
                ..
            } => {
                match operands[..3] == [UNIFORM; 3] {
                    true => self.for_loop(id, ids, body, *parallel),
                    false => self.block(body, Some(operands[0]), 2.0 * LIKELY_TRIPS),
                }
                result
            }
            kind => {
                let trips = if matches!(kind, Kind::While { .. }) {
                    LIKELY_TRIPS
                } else {
                    1.0
                };
                (kind.blocks().into_iter()).for_each(|block| self.block(block, None, trips));
                result
            }
        };
        self.spreads[id] = Some(spread);
        spread
    }

    fn constant(&self, id: NodeId) -> Option<i64> {
        match self.nest.graph[id].kind {
            Kind::Int(value) => Some(value),
            _ => None,
        }
    }

    /// The spread of an integer operation, if it keeps some order.
    fn index(&self, opcode: Opcode, ids: &[NodeId], operands: &[Spread]) -> Option<Spread> {
        use Opcode::*;
        use Spread::{Clamped, Linear};
        let both = |a: Option<i64>, b: Option<i64>, fold: fn(i64, i64) -> Option<i64>| {
            Linear(a.zip(b).and_then(|(a, b)| fold(a, b)))
        };
        let shift = |step: i64, bits: i64| step.checked_shl(bits.try_into().ok()?);
        Some(match (opcode, operands) {
            (IndexCast | IndexCastUI, &[same @ Linear(_)]) => same,
            (AddI, &[Linear(a), Linear(b)]) => both(a, b, i64::checked_add),
            (SubI, &[Linear(a), Linear(b)]) => both(a, b, i64::checked_sub),
            (MulI, &[Linear(a), UNIFORM]) => both(a, self.constant(ids[1]), i64::checked_mul),
            (MulI, &[UNIFORM, Linear(b)]) => both(b, self.constant(ids[0]), i64::checked_mul),
            (ShlI, &[Linear(a), UNIFORM]) => both(a, self.constant(ids[1]), shift),
            (AddI | SubI | MinSI | MaxSI | RemSI | RemUI, &[COUNTING | Clamped, UNIFORM])
            | (AddI | MinSI | MaxSI, &[UNIFORM, COUNTING | Clamped]) => Clamped,
            _ => return None,
        })
    }

    fn access(&mut self, buffer: BufferId, indices: &[Spread]) {
        let strides = &self.planner.kernel.operands.buffers[buffer].strides;
        let mut step = Some(0_i64);
        for (dim, (&index, &stride)) in indices.iter().zip(strides).enumerate() {
            // An unknown last stride is most likely one.
            let is_last = dim + 1 == indices.len();
            let own = match (index, stride.or(is_last.then_some(1))) {
                (UNIFORM, _) => Some(0),
                (Spread::Linear(Some(step)), Some(stride)) => step.checked_mul(stride),
                (Spread::Clamped, stride) if is_last => {
                    self.spend(f64::from(self.lanes) / 2.0);
                    stride
                }
                _ => None,
            };
            step = step.zip(own).and_then(|(sum, own)| sum.checked_add(own));
        }
        self.spend(match step {
            Some(step @ -1..=4) => step.max(1) as f64,
            _ => 4.0 * f64::from(self.lanes),
        });
    }

    fn block(&mut self, block: &Block, counter: Option<Spread>, trips: f64) {
        if counter.is_some() {
            self.spreads[block.parameters[0]] = counter;
        }
        let frequency = self.frequency;
        self.frequency *= trips;
        let statements = self.nest.graph.statements(&block.nodes);
        (statements.chain(block.yields.iter().copied())).for_each(|id| _ = self.get(id));
        self.frequency = frequency;
    }

    /// A loop whose bounds are the same in every lane. It takes the lanes if they are free and that pays.
    fn for_loop(&mut self, id: NodeId, operands: &[NodeId], body: &Block, parallel: bool) {
        let (graph, planner) = (&self.nest.graph, self.planner);
        let bounds = self.constant(operands[0]).zip(self.constant(operands[1]));
        let trips = bounds.map_or(LIKELY_TRIPS, |(start, end)| end as f64 - start as f64);
        let may_vectorize = self.lanes == 1
            && self.constant(operands[2]) == Some(1)
            && graph[operands[2]].ty == Ty::I64
            && parallel
            && (graph.carried_combiners(body)).is_some_and(|all| planner.may_reorder(&all));
        let mut vectorized = may_vectorize.then(|| self.clone());
        self.block(body, Some(UNIFORM), trips.max(1.0));
        if let Some(trial) = &mut vectorized {
            let carried = body.yields.iter().map(|&id| graph[id].ty.parts()).sum();
            let width = planner.width(
                self.nest,
                &graph.needed(body.nodes.iter().copied()),
                carried,
            );
            trial.lanes = width.tail;
            trial.block(body, Some(COUNTING), trips.max(width.tail.into()));
            trial.lanes = 1;
            trial.spend(8.0);
            if trial.cost < self.cost {
                (self.cost, self.inner) = (trial.cost, [&trial.inner[..], &[(id, width)]].concat());
            }
        }
    }
}

impl Planner<'_> {
    /// The cost of one iteration if the nest's loops stay scalar, and the inner loops to vectorize.
    pub(super) fn scalar_cost(&self, nest: &Nest) -> (f64, Vec<(NodeId, Width)>) {
        let Trial { cost, inner, .. } = Trial::of(*self, nest, None, 1);
        // A scalar loop has its own overhead, and waits for each accumulator.
        let overhead = if nest.is_reduction() { 4.0 } else { 1.0 };
        (cost + nest.accesses().count() as f64 + overhead, inner)
    }

    /// The cost of one iteration if `vector` runs across the lanes.
    pub(super) fn vector_cost(
        &self,
        nest: &Nest,
        plan: &Vectors,
        vector: usize,
        outer: usize,
    ) -> f64 {
        let (lanes, operands) = (f64::from(plan.width.tail), &self.kernel.operands);
        let body = Trial::of(*self, nest, Some(vector), plan.width.tail).cost;
        let staged = plan
            .staging(operands, nest, vector, outer)
            .unwrap_or_default()
            .1;
        let reads =
            (nest.reads()).map(
                |(id, access)| match access.likely_stride(vector, operands) {
                    stride @ 0..=4 => stride as f64,
                    _ if staged.contains(&id) => 6.0,
                    _ => 2.0 * lanes,
                },
            );
        let steps: f64 = (plan.reduced.iter())
            .map(|&level| likely_extent(nest, level))
            .product();
        let writes = nest.outputs.iter().map(|output| {
            let cost = match output.access.likely_stride(vector, operands) {
                // Combining the lanes, once for each result.
                0 => 8.0 * lanes.min(likely_extent(nest, vector)),
                1 => 1.0,
                _ => 4.0 * lanes,
            };
            cost / output.accumulator.map_or(1.0, |_| steps)
        });
        let idle = (lanes / likely_extent(nest, vector)).max(1.0);
        (body + (1.0 + reads.sum::<f64>() + writes.sum::<f64>()) / lanes) * idle
    }

    /// Roughly the cycles of one iteration, times the lanes of one register.
    pub(super) fn cycles_per_vector(&self, nest: &Nest, plan: &Vectors) -> Formula {
        let lanes = i64::from(plan.width.tail);
        let bytes: i64 = (nest.reads().map(|read| read.1).chain(nest.writes()))
            .filter(|access| plan.vector.is_some_and(|vector| access.uses(vector)))
            .map(|access| self.kernel.element_bytes(access.buffer) * lanes)
            .sum();
        let nodes = if nest.is_straight() {
            nest.live()
        } else {
            nest.body.clone()
        };
        self.cycles(nest, &nodes, &plan.inner) * plan.vector.map_or(lanes, |_| 1)
            + (1 + bytes / 48 + 4 * i64::from(plan.staged.is_some()))
    }

    /// Roughly the cycles that one register's worth of `nodes` takes.
    fn cycles(&self, nest: &Nest, nodes: &[NodeId], inner: &[(NodeId, Width)]) -> Formula {
        let fixed = |id: NodeId| match &nest.graph[id].kind {
            Kind::Int(value) => Some((*value).into()),
            Kind::Scalar(scalar) => Some(Term::Scalar(*scalar).into()),
            Kind::Size(size) => Some(self.kernel.size(size)),
            _ => None,
        };
        let (mut halves, mut nested) = (0, Formula::from(0));
        for (id, kind) in nodes.iter().map(|&id| (id, &nest.graph[id].kind)) {
            let trips = match kind {
                Kind::For { operands, .. } => (fixed(operands[0]).zip(fixed(operands[1])))
                    .map_or(UNKNOWN_TRIPS.into(), |(start, end)| {
                        (end - start).max(0).min(1 << 16)
                    }),
                Kind::While { .. } => UNKNOWN_TRIPS.into(),
                _ => 1.into(),
            };
            let lanes = inner.iter().find(|inner| inner.0 == id);
            let trips = lanes.map_or(trips.clone(), |(_, width)| {
                trips / i64::from(width.tail) + 4
            });
            for block in kind.blocks() {
                nested =
                    (nested + (self.cycles(nest, &block.nodes, inner) + 1) * &trips).min(1 << 24);
            }
            halves += match kind {
                Kind::Apply(operation, _) => match operation.opcode {
                    opcode if opcode.is_slow() => 20,
                    opcode if opcode.divides() => 8,
                    _ => 1,
                },
                Kind::Load(..) | Kind::Store(..) => 2,
                _ => 0,
            };
        }
        nested + halves / 2
    }
}
