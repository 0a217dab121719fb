//! A run of tensor ops as arrays, each written once, and the nests that write them.

use mlir_core::{Attribute, Location, ValueId};

use crate::ir::{Arrangement, Expr};
use crate::model::{
    Access, Buffer, BufferId, Builder, Index, Kind, Nest, NodeId, Operands, Role, ScalarId, Size,
    Ty,
};
use crate::report::Origin;

pub(super) type MemoryId = usize;

/// Where arrays are stored.
#[derive(Clone, PartialEq)]
pub(super) enum Memory {
    /// A tensor that some other op makes.
    Outside(ValueId),
    Constant(Attribute),
    /// A constant whose elements are stored in another order.
    Arranged(Attribute, Arrangement),
    /// It lives during one call.
    Temporary,
    /// It depends on constants alone, and is computed when the program is loaded.
    Folded,
    /// It becomes this tensor for the ops that follow.
    Result(ValueId),
}

/// Where the elements of one of [`Operands::buffers`] are.
#[derive(Clone)]
pub(super) struct Place {
    /// In elements, from the start of the memory that is the buffer's `origin`.
    pub offset: Expr,
    pub strides: Vec<Expr>,
    /// Whether the order of its dimensions is still to be chosen.
    pub is_free: bool,
    /// Whether it is all of its memory.
    pub fills_memory: bool,
    /// Present for a part of a larger array, until that one has its order.
    pub part_of: Option<Part>,
}

#[derive(Clone)]
pub(super) struct Part {
    pub whole: BufferId,
    /// Its first index in each dimension of the whole.
    pub start: Vec<Expr>,
    /// For each of its own dimensions, that of the whole and the step along it.
    pub dims: Vec<(usize, i64)>,
}

/// The value of the elements of an array that none of its parts has.
#[derive(Clone)]
pub(super) struct Padding {
    pub array: BufferId,
    pub value: Kind,
    /// How many elements that is at the start and the end of each dimension. If `None`, any may be.
    pub edges: Option<Vec<[Expr; 2]>>,
    /// In each dimension, the first index of its one part, and the step between that part's elements.
    pub grid: Vec<[i64; 2]>,
}

#[derive(Clone)]
pub(super) enum Scalar {
    Value(Expr),
    /// The site of a division of integers with this many bits.
    Division(Location, u8),
    /// The one element that an array has when the kernel starts.
    Element(BufferId),
}

#[derive(Clone, Default)]
pub(super) struct Step {
    pub nest: Nest,
    /// The ops that it stands for.
    pub origins: Vec<Origin>,
    /// It runs only if this scalar is not zero.
    pub condition: Option<ScalarId>,
    /// How many of its first loops count the bands of a kernel, and whether the step before is in that too.
    pub shared_loops: usize,
    pub follows: bool,
}

#[derive(Default)]
pub(super) struct Program {
    pub steps: Vec<Step>,
    pub operands: Operands,
    /// One for each of the operands' buffers, and one for each of their scalars.
    pub places: Vec<Place>,
    pub scalars: Vec<Scalar>,
    /// Each with the array that fills it.
    pub memories: Vec<(Memory, BufferId)>,
    pub paddings: Vec<Padding>,
    /// The ops that no step stands for any more.
    pub absorbed: Vec<Origin>,
    /// What else the report should say of an op.
    pub notes: Vec<(Origin, String)>,
}

pub(super) fn row_major(sizes: &[Expr]) -> Vec<Expr> {
    (1..=sizes.len())
        .map(|dim| Expr::product(sizes[dim..].iter().cloned()))
        .collect()
}

impl Step {
    pub fn of(nest: Nest) -> Self {
        Self {
            nest,
            ..Self::default()
        }
    }

    /// Whether it always runs, and shares no loops with its neighbours.
    pub fn is_unconstrained(&self) -> bool {
        self.shared_loops == 0 && self.condition.is_none()
    }

    /// The array that it writes, or the first of them.
    pub fn written(&self) -> BufferId {
        self.nest.buffers_written()[0]
    }

    /// Whether it computes one expression, and stores that in each element of one array.
    pub fn is_elementwise(&self) -> bool {
        self.nest.outputs.len() == 1 && self.nest.is_straight() && !self.nest.is_reduction()
    }

    /// The access that it reads, if all that it does is to copy that.
    pub fn copied(&self) -> Option<&Access> {
        match &self.nest.graph[self.nest.outputs[0].value].kind {
            Kind::Read(access) if self.is_elementwise() => Some(access),
            _ => None,
        }
    }
}

/// For each loop of an elementwise nest that writes `written`, its position at the element `read`.
pub(super) fn positions_at(written: &Access, read: &Access) -> Vec<Index> {
    let mut loops = vec![Index::default(); written.indices.len()];
    for (own, other) in written.indices.iter().zip(&read.indices) {
        loops[own.terms[0].0] = other.clone();
    }
    loops
}

impl Program {
    pub fn add_scalar(&mut self, ty: Ty, scalar: Scalar) -> ScalarId {
        self.operands.scalars.push(ty);
        self.scalars.push(scalar);
        self.scalars.len() - 1
    }

    pub fn size(&mut self, expr: &Expr) -> Size {
        match expr.known() {
            Some(size) => Size::Known(size),
            None => Size::Scalar(self.add_scalar(Ty::I64, Scalar::Value(expr.clone()))),
        }
    }

    pub fn expr(&self, size: &Size) -> Expr {
        match size {
            Size::Known(size) => (*size).into(),
            Size::Scalar(id) if let Scalar::Value(expr) = &self.scalars[*id] => expr.clone(),
            Size::Product(sizes) => Expr::product(sizes.iter().map(|size| self.expr(size))),
            _ => unreachable!("no other size is made here"),
        }
    }

    pub fn buffer(&self, array: BufferId) -> &Buffer {
        &self.operands.buffers[array]
    }

    pub fn sizes(&self, array: BufferId) -> Vec<Expr> {
        self.buffer(array)
            .shape
            .iter()
            .map(|size| self.expr(size))
            .collect()
    }

    /// Only for making choices.
    pub fn likely_bytes(&self, array: BufferId) -> i64 {
        let sizes = self.buffer(array).shape.iter().map(likely);
        sizes.fold(self.buffer(array).element.bytes(), i64::saturating_mul)
    }

    pub fn memory(&self, array: BufferId) -> &Memory {
        &self.memories[self.buffer(array).origin].0
    }

    /// A row-major array in the memory `origin`.
    pub fn add_view(&mut self, origin: MemoryId, element: Ty, shape: Vec<Size>) -> BufferId {
        let (array, strides) = (self.places.len(), Vec::new());
        self.operands.buffers.push(Buffer {
            element,
            shape,
            strides,
            dense: true,
            origin,
            distinct: true,
            separate: true,
            role: Role::Plain,
        });
        self.places.push(Place {
            offset: 0.into(),
            strides: Vec::new(),
            is_free: false,
            fills_memory: true,
            part_of: None,
        });
        self.set_strides(array, None);
        array
    }

    /// A row-major array that fills a new memory.
    pub fn add_array(&mut self, memory: Memory, element: Ty, shape: Vec<Size>) -> BufferId {
        self.memories.push((memory, self.places.len()));
        self.add_view(self.memories.len() - 1, element, shape)
    }

    /// A temporary whose order of dimensions is still to be chosen.
    pub fn add_temporary(&mut self, element: Ty, shape: Vec<Size>) -> BufferId {
        let array = self.add_array(Memory::Temporary, element, shape);
        self.places[array].is_free = true;
        array
    }

    /// `None` stands for those of a row-major array.
    pub fn set_strides(&mut self, array: BufferId, strides: Option<Vec<Expr>>) {
        let dense = row_major(&self.sizes(array));
        let is_same = |(a, b): (&Expr, &Expr)| a.known().is_some() && a.known() == b.known();
        let buffer = &mut self.operands.buffers[array];
        buffer.dense =
            (strides.as_ref()).is_none_or(|strides| strides.iter().zip(&dense).all(is_same));
        self.places[array].strides = strides.unwrap_or(dense);
        buffer.strides = self.places[array].strides.iter().map(Expr::known).collect();
    }

    /// For each array, whether it is a temporary that shares its memory with no other.
    pub fn lone_temporaries(&self) -> Vec<bool> {
        let mut counts = vec![0; self.memories.len()];
        (self.operands.buffers.iter()).for_each(|buffer| counts[buffer.origin] += 1);
        (self.paddings.iter()).for_each(|padding| counts[self.buffer(padding.array).origin] += 1);
        let is_lone = |buffer: &Buffer| {
            counts[buffer.origin] == 1 && self.memories[buffer.origin].0 == Memory::Temporary
        };
        self.operands.buffers.iter().map(is_lone).collect()
    }

    /// For each array, the steps that read it.
    pub fn readers(&self) -> Vec<Vec<usize>> {
        let mut readers = vec![Vec::new(); self.places.len()];
        for (at, step) in self.steps.iter().enumerate() {
            for array in step.nest.buffers_read() {
                if readers[array].last() != Some(&at) {
                    readers[array].push(at);
                }
            }
        }
        readers
    }

    /// A nest that copies an array to another of the same shape.
    pub fn copy(&self, from: BufferId, to: BufferId) -> Nest {
        let (mut builder, Buffer { element, shape, .. }) = (Builder::default(), self.buffer(to));
        let value = builder.push(*element, Kind::Read(Access::along(from, 0..shape.len())));
        builder.elementwise(shape.clone(), Access::along(to, 0..shape.len()), value)
    }

    pub fn read(&self, builder: &mut Builder, access: Access) -> NodeId {
        builder.push(self.buffer(access.buffer).element, Kind::Read(access))
    }

    /// Marks the indices that do not run over exactly their dimension.
    pub fn mark_partial_indices(&self, nest: &mut Nest) {
        (nest.epilogue.iter_mut()).for_each(|epilogue| self.mark_partial_indices(epilogue));
        let extents = nest.extents.clone();
        nest.edit_accesses(|access| {
            for (index, size) in access.indices.iter_mut().zip(&self.buffer(access.buffer).shape) {
                index.partial = !matches!(index.terms[..], [(level, 1)] if index.constant == 0 && extents[level] == *size);
            }
        });
    }

    /// Takes out the steps that have no outputs left.
    pub fn remove_idle_steps(&mut self) {
        let idle = self
            .steps
            .extract_if(.., |step| step.nest.outputs.is_empty());
        self.absorbed.extend(idle.flat_map(|step| step.origins));
    }
}

pub(super) fn likely(size: &Size) -> i64 {
    size.known().unwrap_or(100)
}
