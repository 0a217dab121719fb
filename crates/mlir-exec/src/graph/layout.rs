//! Chooses the order of each temporary's dimensions, and stores results where they would be copied to.
//!
//! A product puts the loops of its weights innermost, and every other step follows its input. So
//! connected convolutions all have their channels last, whatever the source says.

use std::cmp::Reverse;

use super::program::{Memory, Part, Program, Scalar, Step, likely};
use crate::Target;
use crate::ir::{Arrangement, Expr, MovedBlock};
use crate::model::{Access, BufferId, Builder, Index, Kind, Nest, Operand, Size, Ty};

fn permuted<T: Clone>(list: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&old| list[old].clone()).collect()
}

impl Program {
    pub fn choose_layouts(&mut self, is_constant: &[bool], target: &Target) {
        // For each array, the dimension of the source that each of its own is.
        let mut orders: Vec<Vec<usize>> = (self.operands.buffers.iter())
            .map(|buffer| (0..buffer.shape.len()).collect())
            .collect();
        let readers = self.readers();
        for at in 0..self.steps.len() {
            let mut nest = std::mem::take(&mut self.steps[at].nest);
            for node in &mut nest.graph.nodes {
                match &mut node.kind {
                    Kind::Read(Access { buffer, indices }) => {
                        *indices = permuted(indices, &orders[*buffer])
                    }
                    Kind::Load(buffer, indices) => *indices = permuted(indices, &orders[*buffer]),
                    _ => {}
                }
            }
            let loops = self.loop_order(&nest, is_constant, target);
            for Access { buffer, indices } in
                nest.outputs.iter_mut().map(|output| &mut output.access)
            {
                let mut wanted: Vec<_> = (0..indices.len()).collect();
                wanted.sort_by_key(|&dim| loops.iter().position(|&level| indices[dim].uses(level)));
                match self.places[*buffer].part_of.take() {
                    Some(part) => self.order_part(*buffer, &part, &wanted, &mut orders),
                    None => self.order(*buffer, wanted, &mut orders),
                }
                *indices = permuted(indices, &orders[*buffer]);
            }
            if let Some(&lanes) = loops.last().filter(|_| !nest.is_reduction()) {
                let is_private = |array: BufferId, origin: usize| {
                    readers[array].len() == 1 && is_constant[origin]
                };
                self.arrange_constants(&mut nest, lanes, is_private);
            }
            self.mark_partial_indices(&mut nest);
            self.steps[at].nest = nest;
        }
        for padding in &mut self.paddings {
            padding.grid = permuted(&padding.grid, &orders[padding.array]);
            padding.edges =
                (padding.edges.as_ref()).map(|edges| permuted(edges, &orders[padding.array]));
        }
    }

    /// Lays each constant that `nest` reads again and again, and alone, out along the loop `lanes`.
    fn arrange_constants(
        &mut self,
        nest: &mut Nest,
        lanes: usize,
        is_private: impl Fn(BufferId, usize) -> bool,
    ) {
        let is_loaded = |array| {
            (nest.graph.nodes.iter())
                .any(|node| matches!(node.kind, Kind::Load(buffer, _) if buffer == array))
        };
        let across = nest.reads().filter_map(|(_, access)| {
            Some((
                access.buffer,
                access.indices.iter().rposition(|index| index.uses(lanes))?,
            ))
        });
        let across: Vec<_> = across
            .filter(|&(array, _)| is_private(array, self.buffer(array).origin) && !is_loaded(array))
            .collect();
        for (array, dim) in across {
            let (Memory::Constant(elements), rank) =
                (self.memory(array).clone(), self.buffer(array).shape.len())
            else {
                continue;
            };
            if dim + 1 == rank || !self.places[array].fills_memory {
                continue;
            }
            let order: Vec<_> = (0..rank)
                .filter(|&other| other != dim)
                .chain([dim])
                .collect();
            let strides = |program: &Self| {
                Vec::from_iter(program.buffer(array).strides.iter().flatten().copied())
            };
            let from = (0, permuted(&strides(self), &order));
            self.operands.buffers[array].shape = permuted(&self.buffer(array).shape, &order);
            self.set_strides(array, None);
            let sizes: Vec<_> = self.buffer(array).shape.iter().map(likely).collect();
            let arrangement = Arrangement {
                element_bytes: self.buffer(array).element.bytes(),
                elements: sizes.iter().product(),
                blocks: vec![MovedBlock {
                    sizes,
                    from,
                    to: (0, strides(self)),
                }],
            };
            self.memories[self.operands.buffers[array].origin].0 =
                Memory::Arranged(elements, arrangement);
            nest.edit_accesses(|access| {
                if access.buffer == array {
                    access.indices = permuted(&access.indices, &order);
                }
            });
        }
    }

    /// Gives `array` the order `wanted`, unless it has one.
    fn order(&mut self, array: BufferId, wanted: Vec<usize>, orders: &mut [Vec<usize>]) {
        if std::mem::take(&mut self.places[array].is_free) {
            self.operands.buffers[array].shape = permuted(&self.buffer(array).shape, &wanted);
            self.set_strides(array, None);
            orders[array] = wanted;
        }
    }

    /// The first part to be written chooses for the whole.
    fn order_part(
        &mut self,
        array: BufferId,
        part: &Part,
        wanted: &[usize],
        orders: &mut [Vec<usize>],
    ) {
        let mut outer: Vec<_> = (0..part.start.len()).collect();
        for (own, &dim) in part.dims.iter().zip(wanted) {
            outer[own.0] = part.dims[dim].0;
        }
        self.order(part.whole, outer, orders);
        let (outer, strides) = (
            orders[part.whole].clone(),
            self.places[part.whole].strides.clone(),
        );
        let (mut own, mut own_strides, mut offset) = (Vec::new(), Vec::new(), Expr::from(0));
        for (&dim, stride) in outer.iter().zip(&strides) {
            offset = offset + &part.start[dim] * stride;
            if let Some(place) = part.dims.iter().position(|own| own.0 == dim) {
                own.push(place);
                own_strides.push(stride * part.dims[place].1);
            }
        }
        self.order(array, own, orders);
        self.set_strides(array, Some(own_strides));
        self.places[array].offset = offset;
    }

    /// Whether all that `factor` reads is constant.
    pub fn is_weights(&self, nest: &Nest, factor: &Operand, is_constant: &[bool]) -> bool {
        let nodes = nest.graph.needed([factor.node]);
        let is_fixed = |&id: &usize| match &nest.graph[id].kind {
            Kind::Read(access) => {
                is_constant[self.buffer(access.buffer).origin]
                    && self.places[access.buffer].offset.known().is_some()
            }
            kind => !matches!(kind, Kind::Scalar(_) | Kind::Size(_)),
        };
        nodes.iter().all(is_fixed)
            && factor
                .loops
                .iter()
                .all(|&level| nest.extents[level].known().is_some())
    }

    /// The likely distance between the elements of `factor` along a loop.
    pub fn stride_in(&self, nest: &Nest, factor: &Operand, level: usize) -> i64 {
        let reads = nest.reads_among(nest.graph.needed([factor.node]));
        reads
            .map(|read| read.1.likely_stride(level, &self.operands))
            .max()
            .unwrap_or(0)
    }

    /// The parallel loops, in the order that the outputs should have.
    fn loop_order(&self, nest: &Nest, is_constant: &[bool], target: &Target) -> Vec<usize> {
        let written = &nest.outputs[0].access;
        let mut loops: Vec<_> = written
            .indices
            .iter()
            .map(|index| index.terms[0].0)
            .collect();
        if let Some([left, right]) = self.sides(nest, is_constant, target) {
            let columns = nest.own_loops(&right, &left);
            loops.sort_by_key(|level| match columns.contains(level) {
                true => (true, Reverse(self.stride_in(nest, &right, *level))),
                false => (false, Reverse(self.stride_in(nest, &left, *level))),
            });
            return loops;
        }
        // A load is taken to move along each loop that its index depends on.
        let follows = |&index: &usize| Index {
            terms: nest
                .loops_of(index)
                .into_iter()
                .map(|level| (level, 1))
                .collect(),
            ..Index::default()
        };
        let access = |id: usize| match &nest.graph[id].kind {
            Kind::Read(access) => Some(access.clone()),
            Kind::Load(buffer, indices) => Some(Access {
                buffer: *buffer,
                indices: indices.iter().map(follows).collect(),
            }),
            _ => None,
        };
        let inputs = nest
            .live()
            .into_iter()
            .filter_map(access)
            .filter(|access| loops.iter().all(|&level| access.uses(level)));
        let weight = |access: &Access| {
            (
                *self.memory(access.buffer) == Memory::Temporary,
                self.likely_bytes(access.buffer),
            )
        };
        if let Some(input) = inputs.max_by_key(weight) {
            loops.sort_by_key(|&level| Reverse(input.likely_stride(level, &self.operands)));
        }
        loops
    }

    /// The factors of a product, with last the one whose own loops should run across the lanes.
    fn sides(&self, nest: &Nest, is_constant: &[bool], target: &Target) -> Option<[Operand; 2]> {
        let [a, b] = nest.factors()?;
        let last = nest.outputs[0].access.indices.last()?;
        let merit = |[left, right]: &[Operand; 2]| {
            let columns = nest.own_loops(right, left);
            let count = columns
                .iter()
                .map(|&level| likely(&nest.extents[level]))
                .fold(1, i64::saturating_mul);
            let fills_lanes =
                count.saturating_mul(2) >= i64::from(target.lanes(nest.graph[right.node].ty));
            let is_packed = Self::repays_packing(count, nest.graph[right.node].ty, target)
                && self.is_weights(nest, right, is_constant);
            let is_near = fills_lanes
                && columns
                    .iter()
                    .any(|&level| self.stride_in(nest, right, level) == 1);
            let is_last = fills_lanes && columns.iter().any(|&level| last.uses(level));
            (is_packed, is_near, is_last)
        };
        let orders = [[a.clone(), b.clone()], [b, a]].into_iter();
        orders
            .filter(|order| merit(order) != (false, false, false))
            .max_by_key(merit)
    }

    /// Lets whatever writes a temporary write it where it would be copied to.
    pub fn elide_copies(&mut self) {
        let mut arrays_in = vec![Vec::new(); self.memories.len()];
        for (array, buffer) in self.operands.buffers.iter().enumerate() {
            arrays_in[buffer.origin].push(array);
        }
        let is_lone = self.lone_temporaries();
        for at in (0..self.steps.len()).rev() {
            let (step, to) = (&self.steps[at], &self.steps[at].nest.outputs[0].access);
            let Some(from) = step.copied().filter(|from| from.indices == to.indices) else {
                continue;
            };
            let (from, to) = (from.buffer, to.buffer);
            let (old, new, place) = (
                self.buffer(from).origin,
                self.buffer(to).origin,
                self.places[to].clone(),
            );
            let is_dense = self.buffer(to).dense;
            if *self.memory(from) != Memory::Temporary
                || !self.places[from].fills_memory
                || !(is_dense || is_lone[from])
            {
                continue;
            }
            for array in std::mem::take(&mut arrays_in[old]) {
                self.operands.buffers[array].origin = new;
                self.places[array].offset = &self.places[array].offset + &place.offset;
                self.places[array].fills_memory = false;
            }
            if !is_dense {
                self.set_strides(from, Some(place.strides));
            }
            self.steps[at].nest.outputs.clear();
        }
        self.remove_idle_steps();
    }

    /// Adds the steps that write the padding, before the first that writes the rest of its memory.
    pub fn fill_paddings(&mut self) {
        let mut fills = vec![Vec::new(); self.memories.len()];
        for padding in std::mem::take(&mut self.paddings) {
            let (array, mut strips) = (padding.array, Vec::new());
            let (sizes, strides) = (self.sizes(array), self.places[array].strides.clone());
            for (dim, [low, high]) in padding.edges.iter().flatten().enumerate() {
                let (count, period) = (
                    Expr::product(sizes[..dim].iter().cloned()),
                    &sizes[dim] * &strides[dim],
                );
                let ends = [(0.into(), low), (&period - high * &strides[dim], high)]
                    .into_iter()
                    .filter(|end| end.1.known() != Some(0));
                strips.extend(ends.map(|(start, width)| {
                    [start, count.clone(), period.clone(), width * &strides[dim]]
                }));
            }
            if padding.edges.is_none() {
                strips.push([0.into(), 1.into(), 0.into(), Expr::product(sizes)]);
            }
            let origin = self.buffer(array).origin;
            fills[origin].extend(
                strips
                    .into_iter()
                    .map(|strip| Step::of(self.fill(array, strip, &padding.value))),
            );
        }
        let mut kernel_start = 0;
        for step in std::mem::take(&mut self.steps) {
            if !step.follows {
                kernel_start = self.steps.len();
            }
            for array in step.nest.buffers_written() {
                let own = std::mem::take(&mut fills[self.operands.buffers[array].origin]);
                self.steps.splice(kernel_start..kernel_start, own);
            }
            self.steps.push(step);
        }
    }

    /// Fills `count` runs of `length` elements. Its sizes are arguments, so that one kernel serves all.
    fn fill(
        &mut self,
        array: BufferId,
        [start, count, period, length]: [Expr; 4],
        value: &Kind,
    ) -> Nest {
        let shape = [count, length]
            .map(|size| Size::Scalar(self.add_scalar(Ty::I64, Scalar::Value(size))))
            .to_vec();
        let (element, mut builder) = (self.buffer(array).element, Builder::default());
        let runs = self.add_view(self.buffer(array).origin, element, shape.clone());
        self.set_strides(runs, Some(vec![period, 1.into()]));
        self.places[runs].offset = &self.places[array].offset + start;
        (
            self.operands.buffers[runs].strides[0],
            self.operands.buffers[runs].dense,
        ) = (None, false);
        let value = builder.push(element, value.clone());
        builder.elementwise(shape, Access::along(runs, 0..2), value)
    }
}
