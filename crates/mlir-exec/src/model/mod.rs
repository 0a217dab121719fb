//! A plain description of loop nests over buffers, which knows nothing of MLIR.

mod contraction;
mod factors;
mod fuse;
mod graph;
mod inputs;
mod kernel;
mod nest;
mod opcode;
mod polynomial;
mod rebuild;
mod search;

pub(crate) use contraction::Contraction;
pub(crate) use factors::{Operand, TileNeeds, TileShape};
pub(crate) use fuse::{Group, fuse};
pub(crate) use graph::{Block, Graph, Kind, Node, NodeId};
pub(crate) use inputs::Inputs;
pub(crate) use kernel::Kernel;
pub(crate) use nest::{Access, Accumulator, Combiner, Doubt, Index, Nest, Output};
pub(crate) use opcode::{Opcode, Operation};
pub(crate) use polynomial::{Polynomial, may_all_hold};
pub(crate) use rebuild::Builder;
pub(crate) use search::Search;

/// An element type. `index` is `Int(64)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ty {
    Int(u8),
    F16,
    BF16,
    F32,
    F64,
    C32,
    C64,
    Pointer,
}

impl Ty {
    pub const BOOL: Self = Self::Int(1);
    pub const BYTE: Self = Self::Int(8);
    pub const I32: Self = Self::Int(32);
    pub const I64: Self = Self::Int(64);

    pub fn bytes(self) -> i64 {
        match self {
            Self::Int(bits) => i64::from(bits.div_ceil(8).next_power_of_two()),
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::C32 | Self::Pointer => 8,
            Self::C64 => 16,
        }
    }

    pub fn is_int(self) -> bool {
        matches!(self, Self::Int(_))
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// The type in registers: 16-bit floats are widened, and complex numbers are split in two.
    pub fn computed_as(self) -> Self {
        match self {
            Self::F16 | Self::BF16 | Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            other => other,
        }
    }

    /// The type that holds a value without rounding it, when registers are set aside in memory.
    pub fn in_registers(self) -> Self {
        if self.is_complex() {
            self
        } else {
            self.computed_as()
        }
    }

    /// How many values of [`Self::computed_as`] make one of this type.
    pub fn parts(self) -> u32 {
        1 + u32::from(self.is_complex())
    }

    /// The integer of the same size.
    pub fn as_bits(self) -> Self {
        Self::Int(8 * self.bytes() as u8)
    }
}

impl crate::Target {
    /// How many values of `ty` are computed on in one register.
    pub fn lanes(&self, ty: Ty) -> u32 {
        self.vector_bytes / ty.computed_as().bytes() as u32
    }
}

/// A position in [`Operands::buffers`].
pub(crate) type BufferId = usize;
/// A position in [`Operands::scalars`].
pub(crate) type ScalarId = usize;

/// An integer that is fixed while a nest runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Size {
    Known(i64),
    Scalar(ScalarId),
    Dim(BufferId, usize),
    Product(Vec<Size>),
    /// The iterations of a loop with this start, end and step.
    Trips(Box<[Size; 3]>),
}

impl Size {
    pub fn known(&self) -> Option<i64> {
        match self {
            Self::Known(size) => Some(*size),
            Self::Product(factors) => factors.iter().try_fold(1, |product: i64, factor| {
                product.checked_mul(factor.known()?)
            }),
            _ => None,
        }
    }
}

/// A ranked, strided memref.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Buffer {
    pub element: Ty,
    pub shape: Vec<Size>,
    /// In elements, where the type gives them.
    pub strides: Vec<Option<i64>>,
    /// Row-major without gaps.
    pub dense: bool,
    /// Buffers with one origin are views of the same memory.
    pub origin: usize,
    /// Whether the origin is known to be no other origin's memory.
    pub distinct: bool,
    /// Whether different indices are known to be different elements.
    pub separate: bool,
    pub role: Role,
}

/// What a product may assume of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Plain,
    /// It holds sums that only their own epilogue reads, so they need not be stored.
    Scratch,
    /// It passes between the nests of one kernel, whose shared loops run over its first dimensions.
    Band,
    /// A right factor that is packed already. Its dimensions are those of the outer loops, one that
    /// counts the panels, those of the steps, and the columns of one panel. An access has index zero
    /// for the panels, and runs on over all the columns.
    Panels,
}

/// Everything that nests take from the code around them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Operands {
    pub buffers: Vec<Buffer>,
    /// The type of each value that is computed outside the nests.
    pub scalars: Vec<Ty>,
}

impl Operands {
    pub fn may_overlap(&self, a: BufferId, b: BufferId) -> bool {
        let (a, b) = (&self.buffers[a], &self.buffers[b]);
        a.origin == b.origin || !(a.distinct && b.distinct)
    }
}
