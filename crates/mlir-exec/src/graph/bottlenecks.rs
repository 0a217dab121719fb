//! Runs a depthwise convolution or a pooling with the products around it, band by band of rows.
//!
//! What passes between them is the widest data of an inverted bottleneck, and then stays in one core's
//! cache. The product before the window computes the rows that neighbouring bands share twice.

use super::bands::{in_bands, move_to_band};
use super::program::{Memory, Padding, Program, Step, likely};
use crate::Target;
use crate::ir::Expr;
use crate::model::{
    Access, BufferId, Builder, Kind, Nest, NodeId, Opcode, Operation, Role, Size, Ty,
};

/// With fewer bands than this, sharing out each step by itself keeps more threads busy.
const FEWEST_BANDS: i64 = 6;
/// Storing a register and loading it again through the shared cache takes as long as this many multiplications.
const TRIP_COST: i64 = 8;
/// `ult`, as `arith` numbers it.
const BELOW: i64 = 6;

/// An elementwise step that slides a window down the rows of `input`.
struct Window {
    input: BufferId,
    output: BufferId,
    /// The dimension of both that counts rows. Those before it count images, and two follow it.
    dim: usize,
    stride: i64,
    /// How many rows of the input each row of the output needs.
    size: i64,
}

impl Window {
    fn input_rows(&self, output_rows: i64) -> i64 {
        (output_rows - 1) * self.stride + self.size
    }
}

/// The loops of `access` along its dimensions up to `last`.
fn loops_up_to(access: &Access, last: usize) -> Option<Vec<usize>> {
    let along = |dim: usize| {
        access
            .indices
            .get(dim)?
            .as_loop()
            .filter(|&level| access.dim_of(level).is_some())
    };
    (0..=last).map(along).collect()
}

impl Program {
    pub fn fuse_bottlenecks(&mut self, is_constant: &[bool], target: &Target) {
        let (readers, is_lone) = (self.readers(), self.lone_temporaries());
        for at in 1..self.steps.len() {
            let Some(window) = self
                .window(&self.steps[at])
                .filter(|window| self.likely_bytes(window.input) > target.level2_bytes)
            else {
                continue;
            };
            let is_product = |step: &Step| {
                step.is_unconstrained()
                    && self
                        .weighted(&step.nest, is_constant, target)
                        .is_some_and(|product| product.right.loops.len() == product.steps.len() + 1)
            };
            let origin = self.buffer(window.input).origin;
            let is_private =
                (self.operands.buffers.iter().zip(&readers)).all(|(buffer, readers)| {
                    buffer.origin != origin || readers.iter().all(|&reader| reader == at)
                });
            let before = Some(&self.steps[at - 1])
                .filter(|step| is_private && is_product(step))
                .and_then(|step| self.padded_by(step, &window));
            let after = (self.steps.get(at + 1)).filter(|step| {
                is_lone[window.output] && readers[window.output] == [at + 1] && is_product(step)
            });
            let after = after.and_then(|step| {
                let mut reads = step
                    .nest
                    .reads()
                    .chain(step.nest.epilogue.iter().flat_map(|next| next.reads()))
                    .filter(|read| read.1.buffer == window.output);
                loops_up_to(reads.next()?.1, window.dim).filter(|outer| {
                    reads.next().is_none() && !outer.iter().any(|&level| step.nest.reduces(level))
                })
            });
            let steps = |step: &Step| {
                step.nest
                    .loops()
                    .filter(|&level| step.nest.reduces(level))
                    .map(|level| likely(&step.nest.extents[level]))
                    .product::<i64>()
            };
            let before = before
                .zip(self.band_rows(&window, true, target))
                .filter(|(_, rows)| {
                    (window.input_rows(*rows) - rows * window.stride) * steps(&self.steps[at - 1])
                        <= TRIP_COST * rows * window.stride
                });
            let rows = before
                .as_ref()
                .map(|before| before.1)
                .or(after.as_ref().and(self.band_rows(&window, false, target)));
            if let Some(rows) = rows {
                self.fuse_window(at, &window, rows, before.map(|before| before.0), after);
            }
        }
    }

    fn window(&self, step: &Step) -> Option<Window> {
        let output = &step
            .nest
            .outputs
            .first()
            .filter(|_| step.is_elementwise() && step.is_unconstrained())?
            .access;
        let dim = output.indices.len().checked_sub(3)?;
        let outer = loops_up_to(output, dim)?;
        let input = step
            .nest
            .reads()
            .map(|read| read.1.buffer)
            .max_by_key(|&array| self.likely_bytes(array))?;
        let (mut strides, mut size) = (Vec::new(), 0);
        for (_, read) in step.nest.reads().filter(|read| read.1.buffer == input) {
            let rows = read
                .indices
                .get(dim)
                .filter(|_| read.indices.len() == dim + 3)?;
            let &[(level, stride @ 1..)] = &rows.terms[..] else {
                return None;
            };
            let is_own = |dim: usize| read.indices[dim].as_loop() == Some(outer[dim]);
            (level == outer[dim] && rows.constant >= 0 && (0..dim).all(is_own)).then_some(())?;
            strides.push(stride);
            size = size.max(rows.constant + 1);
        }
        let is_static = [input, output.buffer].iter().all(|&array| {
            self.buffer(array).shape[dim..]
                .iter()
                .all(|size| size.known().is_some())
        });
        (size > 1 && is_static && strides.iter().all(|&stride| stride == strides[0])).then(|| {
            Window {
                input,
                output: output.buffer,
                dim,
                stride: strides[0],
                size,
            }
        })
    }

    /// The most rows of the output that a band can have and still fit the cache.
    fn band_rows(&self, window: &Window, holds_input: bool, target: &Target) -> Option<i64> {
        let (shape, dim) = (&self.buffer(window.output).shape, window.dim);
        let (height, images) = (
            likely(&shape[dim]),
            shape[..dim]
                .iter()
                .map(|size| size.known().unwrap_or(1))
                .product::<i64>(),
        );
        let row_bytes = |array: BufferId| {
            self.buffer(array).shape[dim + 1..]
                .iter()
                .map(likely)
                .product::<i64>()
                * self.buffer(array).element.bytes()
        };
        // A few bands must at least be fair to two threads.
        let shares_out = |bands: i64| bands >= FEWEST_BANDS * (1 + bands % 2);
        (1..=height).rev().find(|&rows| {
            let bytes = rows * row_bytes(window.output)
                + i64::from(holds_input) * window.input_rows(rows) * row_bytes(window.input);
            height % rows == 0
                && shares_out(images * height / rows)
                && bytes <= target.level2_bytes * 5 / 8
        })
    }

    /// The padding of the window's input, if `step` writes the rest of it, and could run on over the padding.
    fn padded_by(&self, step: &Step, window: &Window) -> Option<Padding> {
        let (nest, dim, epilogue) = (&step.nest, window.dim, step.nest.epilogue.as_ref()?);
        let padding = self
            .paddings
            .iter()
            .find(|padding| padding.array == window.input)?;
        let (written, edges) = (&epilogue.outputs[0].access, padding.edges.as_ref()?);
        let loops = loops_up_to(written, dim + 2).filter(|_| written.indices.len() == dim + 3)?;
        let moves = |access: &Access| access.uses(loops[dim]) || access.uses(loops[dim + 1]);
        let is_padded = |(at, edges): (usize, &[Expr; 2])| {
            edges.iter().any(|edge| edge.known() != Some(0)) && ![dim, dim + 1].contains(&at)
        };
        let cannot_fail = |nest: &Nest| {
            (nest.graph.nodes.iter()).all(|node| !matches!(node.kind, Kind::Apply(operation, _) if operation.opcode.may_trap()))
        };
        let (sums, inputs) = (
            &nest.outputs[0].access,
            nest.accesses().chain(epilogue.reads().map(|read| read.1)),
        );
        let mut inputs = inputs.filter(|&access| moves(access) && access != sums);
        let suits = self.buffer(written.buffer).origin == self.buffer(window.input).origin
            && *self.memory(window.input) == Memory::Temporary
            && self.places[window.input].fills_memory
            && self.buffer(sums.buffer).role == Role::Scratch
            && !edges.iter().enumerate().any(is_padded)
            && cannot_fail(epilogue)
            && inputs.all(|access| {
                *self.memory(access.buffer) == Memory::Temporary
                    && [dim, dim + 1]
                        .iter()
                        .all(|&at| self.stride(access, loops[at]).is_some())
            });
        suits.then(|| padding.clone())
    }

    /// The elements between the iterations of a loop, if that is known and not negative.
    fn stride(&self, access: &Access, level: usize) -> Option<i64> {
        let dims = access
            .indices
            .iter()
            .zip(&self.buffer(access.buffer).strides);
        let terms = dims.flat_map(|(index, stride)| {
            index
                .terms
                .iter()
                .filter(|term| term.0 == level)
                .map(|term| Some(term.1 * (*stride)?))
        });
        terms.sum::<Option<i64>>().filter(|&stride| stride >= 0)
    }

    fn fuse_window(
        &mut self,
        at: usize,
        window: &Window,
        rows: i64,
        before: Option<Padding>,
        after: Option<Vec<usize>>,
    ) {
        let (dim, nest) = (window.dim, &self.steps[at].nest);
        let (bands, outer) = (
            likely(&self.buffer(window.output).shape[dim]) / rows,
            loops_up_to(&nest.outputs[0].access, dim).expect("it is a window"),
        );
        let (loops, extents) = in_bands(nest, &outer, bands, [0, rows, rows]);
        let (mut nests, mut locals) = (vec![(at, nest.moved(&loops, extents))], Vec::new());
        let mut add_local = |program: &mut Self, array: BufferId, rows: i64| {
            let mut shape = program.buffer(array).shape.clone();
            shape.splice(dim..=dim, [bands, rows].map(Size::Known));
            let local = program.add_array(Memory::Temporary, program.buffer(array).element, shape);
            program.operands.buffers[local].role = Role::Band;
            locals.push((array, local));
            local
        };
        if let Some(padding) = before {
            let local = add_local(self, window.input, window.input_rows(rows));
            nests.insert(
                0,
                (
                    at - 1,
                    self.over_padding(at - 1, window, &padding, local, rows),
                ),
            );
            self.paddings.retain(|other| other.array != window.input);
        }
        if let Some(outer) = after {
            add_local(self, window.output, rows);
            let (loops, extents) =
                in_bands(&self.steps[at + 1].nest, &outer, bands, [0, rows, rows]);
            nests.push((at + 1, self.steps[at + 1].nest.moved(&loops, extents)));
        }
        for (number, (place, mut nest)) in nests.into_iter().enumerate() {
            let localize = |access: &mut Access| {
                if let Some(&(_, local)) = locals.iter().find(|local| local.0 == access.buffer) {
                    move_to_band(access, local, dim);
                }
            };
            nest.edit_accesses(localize);
            self.mark_partial_indices(&mut nest);
            let step = &mut self.steps[place];
            (step.nest, step.shared_loops, step.follows) = (nest, dim + 1, number > 0);
        }
    }

    /// The product at `at`, made to write a whole band of the window's input to `local`. Under the
    /// padding it reads whatever lies beside its inputs, and then drops what it gets.
    fn over_padding(
        &mut self,
        at: usize,
        window: &Window,
        padding: &Padding,
        local: BufferId,
        rows: i64,
    ) -> Nest {
        let (nest, dim) = (self.steps[at].nest.clone(), window.dim);
        let old = nest
            .epilogue
            .as_ref()
            .expect("it was found by its epilogue");
        let own = loops_up_to(&old.outputs[0].access, dim + 2).expect("it writes each dimension");
        let edges = [dim, dim + 1].map(|at| {
            padding
                .edges
                .iter()
                .flatten()
                .nth(at)
                .expect("it has edges")
                .clone()
                .map(|edge| edge.known().unwrap_or(0))
        });
        for access in nest
            .accesses()
            .chain(old.reads().map(|read| read.1))
            .filter(|&access| *access != nest.outputs[0].access)
        {
            let reach = |side: usize| {
                (0..2)
                    .map(|at| edges[at][side] * self.stride(access, own[dim + at]).unwrap_or(0))
                    .sum()
            };
            self.add_margins(access.buffer, [reach(0), reach(1)]);
        }
        let shape = self.buffer(local).shape.clone();
        let (mut loops, mut extents) = in_bands(
            &nest,
            &own[..=dim],
            likely(&shape[dim]),
            [-edges[0][0], rows * window.stride, window.input_rows(rows)],
        );
        let [column, channel] = [dim + 1, dim + 2].map(|at| loops[own[at]].terms[0].0);
        (loops[own[dim + 1]].constant, extents[column]) = (-edges[1][0], shape[dim + 2].clone());
        loops[own[dim + 1]].partial = true;
        let (mut product, mut builder) = (nest.moved(&loops, extents.clone()), Builder::default());
        let inside = |builder: &mut Builder, level: usize| -> NodeId {
            let operands = vec![
                builder.index(&loops[level]),
                builder.push(Ty::I64, Kind::Int(likely(&nest.extents[level]))),
            ];
            builder.push(
                Ty::BOOL,
                Kind::Apply(
                    Operation {
                        predicate: BELOW,
                        ..Opcode::CmpI.into()
                    },
                    operands,
                ),
            )
        };
        let tests = [dim, dim + 1].map(|at| inside(&mut builder, own[at]));
        let (value, is_inside) = (
            builder.import_at(&old.graph, old.outputs[0].value, &loops),
            builder.apply(Opcode::AndI, &tests),
        );
        let filler = builder.push(self.buffer(local).element, padding.value.clone());
        let value = builder.apply(Opcode::Select, &[is_inside, value, filler]);
        product.epilogue = Some(
            builder
                .elementwise(
                    extents,
                    Access::along(local, (0..=dim + 1).chain([column, channel])),
                    value,
                )
                .into(),
        );
        product
    }

    /// Gives the memory of `array` room for this many more of its elements, before and after.
    fn add_margins(&mut self, array: BufferId, margins: [i64; 2]) {
        let (origin, element) = (self.buffer(array).origin, self.buffer(array).element);
        if margins == [0; 2] {
            return;
        }
        // It stays on a cache line.
        let (before, whole) = ((margins[0] + 63) & -64, self.memories[origin].1);
        for (buffer, place) in self.operands.buffers.iter().zip(&mut self.places) {
            if buffer.origin == origin {
                (place.offset, place.fills_memory) = (&place.offset + before, false);
            }
        }
        let size = self.size(&(Expr::product(self.sizes(whole)) + (before + margins[1])));
        self.memories[origin].1 = self.add_view(origin, element, vec![size]);
    }
}
