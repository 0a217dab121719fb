//! Turns a nest's body into code for many iterations at once, one in each lane.
//!
//! A value stays scalar while it is the same in every lane, and stays a base and a step while it
//! is linear in the lane. That is what tells a broadcast from a vector load from a gather.

mod access;
mod clamped;
mod control;
mod datum;
mod lanes;
mod operations;

use std::cell::Cell;
use std::rc::Rc;

pub(super) use access::{PREFETCH_BYTES, Staged, View, load, store};
pub(super) use datum::Datum;
pub(super) use lanes::{Lanes, Span, Width};
pub(super) use operations::{opcode_named, round};

use super::emit::{Emitter, Value};
use super::model::{Kind, Nest, NodeId, Operands, Size, Ty};
use super::target::Target;

/// What all the code of one generated function shares.
pub(super) struct Codegen<'e> {
    pub emitter: &'e Emitter,
    pub target: Target,
    pub strict: bool,
    pub operands: &'e Operands,
    /// By buffer; only those in use are present.
    pub views: Vec<Option<View<'e>>>,
    pub scalars: Vec<Option<Datum<'e>>>,
    /// The rough cost of what has been written, to compare ways of vectorizing.
    pub cost: Cell<f64>,
}

impl<'e> Codegen<'e> {
    pub fn size(&self, size: &Size) -> Value<'e> {
        match size {
            Size::Known(size) => self.emitter.int(*size),
            Size::Scalar(id) => self.scalars[*id]
                .expect("scalars in use are bound")
                .real()
                .resize(Ty::I64),
            Size::Dim(buffer, dim) => {
                self.views[*buffer]
                    .as_ref()
                    .expect("buffers in use are bound")
                    .sizes[*dim]
            }
            Size::Product(factors) => self.product(factors.iter().map(|factor| self.size(factor))),
            Size::Trips(bounds) => (self.size(&bounds[1]) - self.size(&bounds[0]))
                .max(0)
                .div_ceil(self.size(&bounds[2]).max(1)),
        }
    }

    pub fn product(&self, factors: impl IntoIterator<Item = Value<'e>>) -> Value<'e> {
        factors
            .into_iter()
            .fold(self.emitter.int(1), |product, factor| product * factor)
    }

    /// The cost of the code that `write` would produce.
    pub fn cost_of(&self, write: impl FnOnce()) -> f64 {
        let before = self.cost.replace(0.0);
        self.emitter.rehearse(write);
        self.cost.replace(before)
    }
}

/// A place in the generated code, with the values of a nest's nodes that are known there.
#[derive(Clone)]
pub(super) struct Frame<'e> {
    pub codegen: &'e Codegen<'e>,
    pub nest: &'e Nest,
    pub lanes: Lanes<'e>,
    pub views: Vec<Option<View<'e>>>,
    pub staged: Vec<Staged<'e>>,
    positions: Vec<Option<Datum<'e>>>,
    values: Vec<Option<Datum<'e>>>,
    uses: Rc<[u32]>,
    /// Accumulators that keep extra precision until they are stored.
    unrounded: Vec<NodeId>,
    accumulations: Rc<[(NodeId, NodeId)]>,
    /// Whether a read gives the same value until its own iteration writes it.
    may_hoist: bool,
    /// How often this place runs for each iteration of the nest, by a guess.
    frequency: f64,
}

impl<'e> Frame<'e> {
    pub fn new(codegen: &'e Codegen<'e>, nest: &'e Nest) -> Self {
        let reordered = !codegen.strict && nest.combiners().is_some();
        let sums = nest.accumulators().filter(|_| reordered);
        Self {
            codegen,
            nest,
            lanes: Lanes::ONE,
            views: codegen.views.clone(),
            staged: Vec::new(),
            positions: vec![None; nest.extents.len()],
            values: vec![None; nest.graph.nodes.len()],
            uses: nest.graph.uses(nest.roots()).into(),
            unrounded: sums.map(|(output, _)| output.value).collect(),
            accumulations: nest.accumulations().into(),
            may_hoist: true,
            frequency: 1.0,
        }
    }

    /// This frame with a loop at `position`.
    pub fn at(&self, of: usize, position: Value<'e>) -> Self {
        self.at_all(&[of], &[position])
    }

    pub fn at_all(&self, loops: &[usize], positions: &[Value<'e>]) -> Self {
        let mut frame = self.clone();
        for (&of, &position) in loops.iter().zip(positions) {
            frame.positions[of] = Some(Datum::Real(position));
        }
        frame
    }

    /// This frame with a loop running across the lanes from `start`.
    pub fn across(&self, of: usize, start: Value<'e>, lanes: Lanes<'e>) -> Self {
        let mut frame = self.with_lanes(lanes);
        frame.positions[of] = Some(Datum::counting_from(start));
        frame
    }

    pub fn with_lanes(&self, lanes: Lanes<'e>) -> Self {
        Self {
            lanes,
            ..self.clone()
        }
    }

    /// A frame at the same place for `nest`, which has the same loops.
    pub fn for_nest(&self, nest: &'e Nest) -> Self {
        Self {
            positions: self.positions.clone(),
            lanes: self.lanes,
            ..Self::new(self.codegen, nest)
        }
    }

    pub fn without_hoisting(self) -> Self {
        Self {
            may_hoist: false,
            ..self
        }
    }

    pub fn bind(&mut self, id: NodeId, value: Datum<'e>) {
        self.values[id] = Some(value);
    }

    /// Computes now whatever the loops that are still to come cannot change.
    ///
    /// Those loops may be empty, so nothing that could fault is moved.
    pub fn hoisted(mut self) -> Self {
        for (id, node) in self.nest.graph.nodes.iter().enumerate() {
            let known = |of: usize| self.positions[of].is_some();
            let ready = match &node.kind {
                Kind::Bound => false,
                Kind::Position(of) => known(*of),
                Kind::Read(access) => access
                    .indices
                    .iter()
                    .all(|index| !index.partial && index.terms.iter().all(|term| known(term.0))),
                Kind::Apply(opcode, operands) => {
                    !opcode.may_trap()
                        && operands
                            .iter()
                            .all(|&operand| self.values[operand].is_some())
                }
                kind => kind.is_expression(),
            };
            if self.may_hoist && self.uses[id] > 0 && ready {
                self.get(id);
            }
        }
        self
    }

    /// The value of a node, computed here if need be.
    pub fn get(&mut self, id: NodeId) -> Datum<'e> {
        if let Some(value) = self.values[id] {
            return value;
        }
        let node = &self.nest.graph[id];
        let value = match &node.kind {
            Kind::Int(_) | Kind::Float(_) => {
                Datum::constant(self.codegen.emitter, node.ty, &node.kind)
            }
            Kind::Scalar(scalar) => {
                self.codegen.scalars[*scalar].expect("scalars in use are bound")
            }
            Kind::Size(size) => Datum::Real(self.codegen.size(size)),
            Kind::Position(of) => self.position(*of),
            Kind::Read(access) => self.read(id, access),
            Kind::Apply(opcode, operands) => {
                self.spend(1.0);
                let exact = self.fused(id, *opcode, operands).unwrap_or_else(|| {
                    let values: Vec<_> =
                        operands.iter().map(|&operand| self.get(operand)).collect();
                    self.apply(*opcode, &values, self.nest.graph[operands[0]].ty, node.ty)
                });
                if opcode.is_exact() || self.unrounded.contains(&id) {
                    exact
                } else {
                    round(exact, node.ty)
                }
            }
            _ => unreachable!("statements and parameters are bound before they are used"),
        };
        self.bind(id, value);
        value
    }

    fn get_all(&mut self, ids: &[NodeId]) -> Vec<Datum<'e>> {
        ids.iter().map(|&id| self.get(id)).collect()
    }

    fn position(&self, of: usize) -> Datum<'e> {
        self.positions[of].expect("a loop is entered before it is used")
    }

    /// Counts `instructions` for all the lanes together.
    fn spend(&self, instructions: f64) {
        let cost = &self.codegen.cost;
        cost.set(cost.get() + instructions * self.frequency / f64::from(self.lanes.count));
    }

    /// Runs one iteration: stores the plain outputs, and returns the accumulators' next values.
    pub fn iterate(mut self, accumulators: &[Datum<'e>]) -> Vec<Datum<'e>> {
        let nest = self.nest;
        for ((_, accumulator), &value) in nest.accumulators().zip(accumulators) {
            self.bind(accumulator.current, value);
        }
        self.run(&nest.body);
        let values: Vec<_> = nest
            .outputs
            .iter()
            .map(|output| self.get(output.value))
            .collect();
        let mut next = Vec::new();
        for (output, value) in nest.outputs.iter().zip(values) {
            match output.accumulator {
                Some(_) => next.push(value),
                None => self.write(&output.access, value),
            }
        }
        next
    }
}
