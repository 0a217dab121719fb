//! Tensor ops as they were read, and their translation into a [`Program`] once the axes are split.

use std::collections::HashMap;

use mlir_core::ValueId;

use super::axes::{Axes, AxisId};
use super::program::{Memory, Padding, Part, Program, Step, row_major};
use crate::ir::Expr;
use crate::model::{Access, BufferId, Builder, Index, Kind, Nest, Node, Size, Ty};
use crate::report::Origin;

pub(super) type TensorId = usize;

/// Elements that exist before the run starts.
#[derive(Clone)]
pub(super) struct View {
    pub memory: Memory,
    pub offset: Expr,
    /// `None` stands for those of a row-major array.
    pub strides: Option<Vec<Expr>>,
}

pub(super) enum Source {
    /// Nests write it, or its parts.
    Written,
    View(View),
    /// The row-major tensor that takes the place of this value.
    Result(ValueId),
    /// A part of another, with a first index and a step in each of its dimensions.
    Part(TensorId, Vec<(Expr, i64)>),
    /// Another's elements. In each pair of groups of axes, both have the same number.
    Reshaped(TensorId, Vec<[Vec<AxisId>; 2]>),
}

pub(super) struct Tensor {
    pub element: Ty,
    pub axes: Vec<AxisId>,
    pub source: Source,
}

/// A nest whose buffers are tensors.
pub(super) struct Statement {
    pub nest: Nest,
    pub loops: Vec<AxisId>,
    pub origin: Option<Origin>,
    /// How many tensors there were when it was read.
    pub after: usize,
}

#[derive(Default)]
pub(super) struct Draft {
    pub axes: Axes,
    pub tensors: Vec<Tensor>,
    pub statements: Vec<Statement>,
    /// Their arrays and edges are those of tensors.
    pub paddings: Vec<Padding>,
    /// It has only scalars so far.
    pub program: Program,
}

impl Draft {
    pub fn add(&mut self, element: Ty, sizes: &[Expr], source: Source) -> TensorId {
        let axes = sizes
            .iter()
            .map(|size| self.axes.add(size.clone()))
            .collect();
        self.add_with_axes(element, axes, source)
    }

    pub fn add_with_axes(&mut self, element: Ty, axes: Vec<AxisId>, source: Source) -> TensorId {
        self.tensors.push(Tensor {
            element,
            axes,
            source,
        });
        self.tensors.len() - 1
    }

    /// Adds a nest, and notes what its accesses say of the axes.
    pub fn state(&mut self, nest: Nest, loops: Vec<AxisId>, origin: Option<Origin>) {
        for access in nest.accesses() {
            for (index, &axis) in access.indices.iter().zip(&self.tensors[access.buffer].axes) {
                if let Some(level) = index.as_loop() {
                    self.axes.join(loops[level], axis);
                    continue;
                }
                self.axes.pin(axis);
                for &(level, _) in &index.terms {
                    if self.axes.size(loops[level]).known().is_none() {
                        self.axes.pin(loops[level]);
                    }
                }
            }
        }
        for id in nest.live() {
            match nest.graph[id].kind {
                Kind::Load(tensor, _) => {
                    (self.tensors[tensor].axes.iter()).for_each(|&axis| self.axes.pin(axis))
                }
                Kind::Position(level) if self.axes.size(loops[level]).known().is_none() => {
                    self.axes.pin(loops[level])
                }
                _ => {}
            }
        }
        let after = self.tensors.len();
        self.statements.push(Statement {
            nest,
            loops,
            origin,
            after,
        });
    }

    /// States that `to` has the elements of `from`.
    pub fn copy(&mut self, from: Access, to: TensorId, origin: Option<Origin>) {
        let (mut builder, Tensor { element, axes, .. }) = (Builder::default(), &self.tensors[to]);
        let value = builder.push(*element, Kind::Read(from));
        let nest = builder.elementwise(vec![Size::Known(0); axes.len()], self.whole(to), value);
        self.state(nest, axes.clone(), origin);
    }

    pub fn whole(&self, tensor: TensorId) -> Access {
        Access::along(tensor, 0..self.tensors[tensor].axes.len())
    }

    fn align_reshapes(&mut self) {
        let groups = self.tensors.iter().flat_map(|tensor| match &tensor.source {
            Source::Reshaped(_, groups) => &groups[..],
            _ => &[],
        });
        let mut pending: Vec<_> = groups.collect();
        // One may tell a size that an earlier one needs.
        loop {
            let count = pending.len();
            pending.retain(|[from, to]| !self.axes.align(from, to));
            if pending.len() == count {
                return;
            }
        }
    }

    /// It is `None` if no call can get past the checks of sizes.
    pub fn into_program(mut self) -> Option<Program> {
        self.align_reshapes();
        if self.axes.contradict {
            return None;
        }
        let mut lowering = Lowering {
            program: std::mem::take(&mut self.program),
            draft: &self,
            arrays: Vec::new(),
            sizes: HashMap::new(),
        };
        for statement in &self.statements {
            (lowering.arrays.len()..statement.after).for_each(|tensor| lowering.add_array(tensor));
            lowering.add_step(statement);
        }
        for padding in &self.paddings {
            let axes = &self.tensors[padding.array].axes;
            let edges = padding
                .edges
                .as_ref()
                .map(|edges| lowering.for_leaves(axes, edges));
            let (array, grid) = (
                lowering.arrays[padding.array],
                lowering.for_leaves(axes, &padding.grid),
            );
            (lowering.program.paddings).push(Padding {
                array,
                edges,
                grid,
                ..padding.clone()
            });
        }
        Some(lowering.program)
    }
}

struct Lowering<'d> {
    draft: &'d Draft,
    program: Program,
    /// The array of each tensor, which has a dimension for each leaf.
    arrays: Vec<BufferId>,
    sizes: HashMap<AxisId, Size>,
}

impl Lowering<'_> {
    fn shape(&mut self, axes: &[AxisId]) -> Vec<Size> {
        let (all, program) = (&self.draft.axes, &mut self.program);
        let size = |leaf| {
            self.sizes
                .entry(leaf)
                .or_insert_with(|| program.size(all.size(leaf)))
                .clone()
        };
        all.leaves(axes).into_iter().map(size).collect()
    }

    /// Repeats the entry of each axis for each of its leaves.
    fn for_leaves<T: Clone>(&self, axes: &[AxisId], entries: &[T]) -> Vec<T> {
        let repeat = |(&axis, entry): (&AxisId, &T)| {
            vec![entry.clone(); self.draft.axes.leaves(&[axis]).len()]
        };
        axes.iter().zip(entries).flat_map(repeat).collect()
    }

    /// For each leaf of `axis`, how far one step along it moves along `axis`.
    fn multipliers(&self, axis: AxisId) -> Vec<Expr> {
        let all = &self.draft.axes;
        row_major(&Vec::from_iter(
            all.leaves(&[axis])
                .into_iter()
                .map(|leaf| all.size(leaf).clone()),
        ))
    }

    fn add_array(&mut self, tensor: TensorId) {
        let (
            draft,
            Tensor {
                element,
                axes,
                source,
            },
        ) = (self.draft, &self.draft.tensors[tensor]);
        let (shape, leaves) = (self.shape(axes), |axes: &[AxisId]| draft.axes.leaves(axes));
        let array = match source {
            Source::Written => self.program.add_temporary(*element, shape),
            Source::Result(value) => {
                self.program
                    .add_array(Memory::Result(*value), *element, shape)
            }
            Source::View(view) => {
                let array = self.program.add_array(view.memory.clone(), *element, shape);
                let split = |(&axis, stride): (&AxisId, &Expr)| {
                    Vec::from_iter(self.multipliers(axis).into_iter().map(|each| each * stride))
                };
                let strides = (view.strides.as_ref())
                    .map(|strides| axes.iter().zip(strides).flat_map(split).collect());
                self.program.set_strides(array, strides);
                self.program.places[array].offset = view.offset.clone();
                self.program.places[array].fills_memory = view.strides.is_none();
                array
            }
            Source::Part(whole, ranges) => {
                let (outer, whole) = (&draft.tensors[*whole].axes, self.arrays[*whole]);
                let mut dims = Vec::new();
                for (dim, (&axis, (_, step))) in axes.iter().zip(ranges).enumerate() {
                    let first = leaves(&outer[..dim]).len();
                    dims.extend(
                        (first..)
                            .take(leaves(&[axis]).len())
                            .map(|dim| (dim, *step)),
                    );
                }
                let start = self
                    .for_leaves(outer, ranges)
                    .into_iter()
                    .map(|range| range.0)
                    .collect();
                let array =
                    self.program
                        .add_view(self.program.buffer(whole).origin, *element, shape);
                self.program.places[array].part_of = Some(Part { whole, start, dims });
                self.program.places[array].is_free = true;
                self.program.places[array].fills_memory = false;
                array
            }
            Source::Reshaped(from, _) if leaves(axes) == leaves(&draft.tensors[*from].axes) => {
                self.arrays[*from]
            }
            Source::Reshaped(from, _) => {
                let (from, program) = (self.arrays[*from], &mut self.program);
                let flat = program.add_array(
                    Memory::Temporary,
                    *element,
                    program.buffer(from).shape.clone(),
                );
                program.steps.push(Step::of(program.copy(from, flat)));
                program.add_view(program.buffer(flat).origin, *element, shape)
            }
        };
        self.arrays.push(array);
    }

    fn add_step(
        &mut self,
        Statement {
            nest,
            loops,
            origin,
            ..
        }: &Statement,
    ) {
        let (extents, all) = (self.shape(loops), &self.draft.axes);
        let first = |level: usize| all.leaves(&loops[..level]).len();
        // A loop whose position is needed has only static leaves after its first.
        let position = |level: usize| Index {
            terms: (first(level)..)
                .zip(
                    self.multipliers(loops[level])
                        .iter()
                        .map(|each| each.known().unwrap_or(0)),
                )
                .collect(),
            ..Index::default()
        };
        let positions: Vec<_> = nest.loops().map(position).collect();
        let access = |old: &Access| {
            let mut indices = Vec::new();
            for (index, &axis) in old.indices.iter().zip(&self.draft.tensors[old.buffer].axes) {
                let count = all.leaves(&[axis]).len();
                match index.as_loop() {
                    Some(level) => indices.extend((first(level)..).take(count).map(Index::of)),
                    None if count == 0 => {}
                    None => indices.push(index.substituted(&|level| &positions[level])),
                }
            }
            Access {
                buffer: self.arrays[old.buffer],
                indices,
            }
        };
        let mut nest = nest.rebuilt(&mut |builder, Node { ty, kind }| match kind {
            Kind::Position(level) => Some(builder.index(&positions[*level])),
            Kind::Read(old) => Some(builder.push(*ty, Kind::Read(access(old)))),
            Kind::Load(tensor, indices) => {
                let indices = self.for_leaves(&self.draft.tensors[*tensor].axes, indices);
                Some(builder.push(*ty, Kind::Load(self.arrays[*tensor], indices)))
            }
            _ => None,
        });
        (nest.outputs.iter_mut()).for_each(|output| output.access = access(&output.access));
        nest.extents = extents;
        nest.drop_needless_accumulators();
        self.program.steps.push(Step {
            origins: origin.iter().cloned().collect(),
            ..Step::of(nest)
        });
    }
}
