//! Turns a nest's body into code for many iterations at once, one in each lane.
//!
//! A value stays scalar while it is the same in every lane, and stays a base and a step while it
//! is linear in the lane. That is what tells a broadcast from a vector load from a gather.

mod access;
mod clamped;
mod control;
mod datum;
mod division;
mod lanes;
mod operations;
mod repeated;
mod while_loop;

use std::rc::Rc;

pub(super) use access::{PREFETCH_BYTES, Staged, View, load, store};
pub(super) use datum::Datum;
pub(super) use lanes::{Lanes, Span};
pub(super) use operations::round;
pub(super) use repeated::permute;

use super::Codegen;
use super::emit::Value;
use crate::model::{Kind, Nest, NodeId};
use crate::plan::Width;

/// A place in the generated code, with the values of a nest's nodes that are known there.
#[derive(Clone)]
pub(super) struct Frame<'e> {
    pub codegen: &'e Codegen<'e>,
    pub nest: &'e Nest,
    pub lanes: Lanes<'e>,
    pub views: Vec<View<'e>>,
    pub staged: Vec<Staged<'e>>,
    positions: Vec<Option<Datum<'e>>>,
    values: Vec<Option<Datum<'e>>>,
    uses: Rc<[u32]>,
    /// Accumulators that keep extra precision until they are stored.
    unrounded: Vec<NodeId>,
    accumulations: Rc<[(NodeId, NodeId)]>,
    /// Whether a read gives the same value until its own iteration writes it.
    may_hoist: bool,
    /// The loops inside the body that run across the lanes.
    pub inner: Rc<[(NodeId, Width)]>,
}

impl<'e> Frame<'e> {
    pub fn new(codegen: &'e Codegen<'e>, nest: &'e Nest) -> Self {
        let reordered = !codegen.kernel.strict && nest.combiners().is_some();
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
            inner: Rc::default(),
        }
    }

    /// The iterations of a loop.
    pub fn extent(&self, level: usize) -> Value<'e> {
        self.codegen.size(&self.nest.extents[level])
    }

    pub fn extents(&self, loops: &[usize]) -> Vec<Value<'e>> {
        loops.iter().map(|&level| self.extent(level)).collect()
    }

    /// The whole of each loop.
    pub fn spans(&self) -> Vec<Span<'e>> {
        let whole = |level| (self.codegen.emitter.int(0), self.extent(level));
        self.nest.loops().map(whole).collect()
    }

    /// This frame with a loop at `position`.
    pub fn at(&self, level: usize, position: Value<'e>) -> Self {
        self.at_all(&[level], &[position])
    }

    pub fn at_all(&self, loops: &[usize], positions: &[Value<'e>]) -> Self {
        let mut frame = self.clone();
        for (&level, &position) in loops.iter().zip(positions) {
            frame.positions[level] = Some(Datum::Real(position));
        }
        frame
    }

    /// This frame with a loop running across the lanes from `start`.
    pub fn across(&self, level: usize, start: Value<'e>, lanes: Lanes<'e>) -> Self {
        let mut frame = self.with_lanes(lanes);
        frame.positions[level] = Some(lanes.counting_from(start));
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
            views: self.views.clone(),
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
            let known = |level: usize| self.positions[level].is_some();
            let ready = match &node.kind {
                Kind::Bound => false,
                Kind::Position(level) => known(*level),
                Kind::Read(access) => access
                    .indices
                    .iter()
                    .all(|index| !index.partial && index.terms.iter().all(|term| known(term.0))),
                Kind::Apply(operation, operands) => {
                    !operation.opcode.may_trap()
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
            Kind::Scalar(scalar) => self.codegen.scalars[*scalar],
            Kind::Size(size) => Datum::Real(self.codegen.size(size)),
            Kind::Position(level) => self.position(*level),
            Kind::Read(access) => self.read(id, access),
            Kind::Apply(operation, operands) => {
                let exact = self.fused(id, *operation, operands).unwrap_or_else(|| {
                    let values: Vec<_> =
                        operands.iter().map(|&operand| self.get(operand)).collect();
                    self.apply(
                        *operation,
                        &values,
                        self.nest.graph[operands[0]].ty,
                        node.ty,
                    )
                });
                if operation.opcode.is_exact() || self.unrounded.contains(&id) {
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

    fn position(&self, level: usize) -> Datum<'e> {
        self.positions[level].expect("a loop is entered before it is used")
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
