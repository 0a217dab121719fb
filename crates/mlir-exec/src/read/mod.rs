//! Reads operations into nests, or says why it cannot.

mod body;
mod dependence;
pub(crate) mod effects;
mod loops;
mod raise;
mod reduction;
mod structured;
pub(crate) mod tensors;
mod touches;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use mlir_core::{
    Attribute, AttributeKind, Context, FloatKind, Location, Op, Signedness, Type, TypeKind, Value,
    ValueId, ValueOwner,
};

use crate::ir::{ENTRY, is_check};
use crate::model::{Buffer, BufferId, Nest, Operands, Role, ScalarId, Size, Ty};
pub(crate) use dependence::{Dependences, INDEPENDENT, Meeting, Side, extremes, may_precede};
use effects::is_view;
pub(crate) use effects::linalg_input_count;
pub(crate) use loops::{LEFT_PLAIN, has_loops};
pub(crate) use reduction::Reduction;
pub(crate) use touches::{Counted, Subscript, Touch, is_inside, subscript, touches};

/// How MLIR marks a size or stride that is not in the type.
const DYNAMIC: i64 = i64::MIN;

/// Marks a view that was made so that different indices are different elements.
pub(crate) const SEPARATE: &str = "exec.separate";

/// Why an operation does not become a kernel.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// Its body holds the op of this name.
    Holds(String),
    Other(String),
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Holds(name) => write!(f, "its body holds `{name}`"),
            Self::Other(reason) => f.write_str(reason),
        }
    }
}

impl From<mlir_core::Error> for Refusal {
    fn from(error: mlir_core::Error) -> Self {
        Self::Other(error.message().to_owned())
    }
}

type Read<T> = Result<T, Refusal>;

fn refuse<T>(reason: impl Into<String>) -> Read<T> {
    Err(Refusal::Other(reason.into()))
}

/// Where a buffer or a scalar comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Value(ValueId),
    /// A slot, still to be made, for this result of a loop.
    Result(ValueId),
    /// The site of a check. Its constant may stand inside the nest, and so is made again.
    Site(i64),
    /// The site, still to be made, of a division of integers with this many bits.
    Division(Location, u8),
}

#[derive(Clone, PartialEq)]
enum Origin {
    Value(ValueId),
    Global(Option<Attribute>),
}

/// The values that a series of nests take from outside.
#[derive(Clone, Default)]
pub(crate) struct Reader {
    pub operands: Operands,
    pub buffers: Vec<Source>,
    pub scalars: Vec<Source>,
    checks_divisions: bool,
    origins: Vec<Origin>,
    known: HashMap<ValueId, usize>,
    /// Present if the buffers are tensors. It has the values from outside that a body computes itself.
    inlined: Option<Rc<HashSet<ValueId>>>,
}

/// Whether `op` is of a kind that the optimizer handles.
pub(crate) fn is_candidate(op: Op<'_>) -> bool {
    match op.name() {
        "linalg.yield" | "linalg.index" => false,
        "memref.copy" | "scf.parallel" | "scf.forall" | "scf.for" => true,
        name => name.starts_with("linalg."),
    }
}

/// Whether `op` neither reads nor writes the contents of a buffer.
pub(crate) fn ignores_memory(op: Op<'_>) -> bool {
    let name = op.name();
    (is_view(name) && name != "memref.reshape")
        || matches!(
            name,
            "memref.dim" | "memref.alloc" | "memref.alloca" | "memref.get_global"
        )
        || ["arith.", "math.", "complex.", "index."]
            .iter()
            .any(|dialect| name.starts_with(dialect))
        || is_check(op)
}

fn operand(op: Op<'_>, index: usize) -> Read<Value<'_>> {
    op.operands()
        .nth(index)
        .ok_or_else(|| Refusal::Other(format!("`{}` lacks an operand", op.name())))
}

fn attribute<'c>(ctx: &'c Context, op: Op<'_>, name: &str) -> Read<AttributeKind<'c>> {
    match op.attribute(name) {
        Some(attribute) => Ok(attribute.kind(ctx)?),
        None => refuse(format!("`{}` lacks `{name}`", op.name())),
    }
}

/// The low 64 bits of an integer attribute.
fn integer(kind: &AttributeKind<'_>) -> Option<i64> {
    match kind {
        AttributeKind::Bool(value) => Some((*value).into()),
        AttributeKind::Integer(value) => i128::try_from(value).ok().map(|value| value as i64),
        _ => None,
    }
}

fn constant_integer(ctx: &Context, value: Value<'_>) -> Option<i64> {
    let op = value
        .defining_op()
        .filter(|op| op.name() == "arith.constant")?;
    integer(&attribute(ctx, op, "value").ok()?)
}

pub(crate) fn element_type(ctx: &Context, ty: Type) -> Read<Ty> {
    Ok(match ty.kind(ctx)? {
        TypeKind::Index => Ty::I64,
        TypeKind::Integer {
            width: bits @ 1..=64,
            ..
        } => Ty::Int(bits as u8),
        TypeKind::Float(FloatKind::F16) => Ty::F16,
        TypeKind::Float(FloatKind::BF16) => Ty::BF16,
        TypeKind::Float(FloatKind::F32) => Ty::F32,
        TypeKind::Float(FloatKind::F64) => Ty::F64,
        TypeKind::Complex(part) if part == Type::f32(ctx) => Ty::C32,
        TypeKind::Complex(part) if part == Type::f64(ctx) => Ty::C64,
        _ => return refuse(format!("it computes with `{}`", ty.to_text(ctx)?)),
    })
}

/// The size of an element of `buffer`, or a guess.
pub(crate) fn element_bytes(buffer: Value<'_>) -> i64 {
    let (ctx, ty) = (buffer.context(), buffer.ty());
    let element = ty.element(ctx).ok().flatten().unwrap_or(ty);
    element_type(ctx, element).map_or(8, Ty::bytes)
}

/// Whether `value` only selects and rearranges the elements of an argument or of a dense buffer.
fn is_part_of_array(ctx: &Context, value: Value<'_>) -> bool {
    let is_dense = match value.ty().kind(ctx) {
        Ok(TypeKind::MemRef { layout, .. }) => {
            matches!(layout.kind(ctx), Ok(AttributeKind::AffineMap(map)) if map.is_identity(ctx).unwrap_or(false))
        }
        _ => false,
    };
    let keeps_elements = |op: Op<'_>| is_view(op.name()) && op.name() != "memref.reinterpret_cast";
    is_dense
        || value
            .defining_op()
            .is_some_and(|op| op.attribute(SEPARATE).is_some())
        || match value.owner() {
            ValueOwner::Result(op, _) => {
                keeps_elements(op)
                    && op
                        .operands()
                        .next()
                        .is_some_and(|source| is_part_of_array(ctx, source))
            }
            ValueOwner::Argument(block, _) => is_entry(block),
        }
}

/// Whether the arguments of `block` come from a checked call.
fn is_entry(block: mlir_core::Block<'_>) -> bool {
    let is_first = block
        .region()
        .first_block()
        .is_some_and(|first| first.id() == block.id());
    is_first && block.owner().attribute(ENTRY).is_some()
}

/// The memory that `value` views, and whether nothing else can be that memory.
fn origin(mut value: Value<'_>) -> (Origin, bool) {
    while let Some(source) = value
        .defining_op()
        .filter(|op| is_view(op.name()))
        .and_then(|op| op.operands().next())
    {
        value = source;
    }
    match value.owner() {
        ValueOwner::Result(op, _) if op.name() == "memref.get_global" => {
            (Origin::Global(op.attribute("name")), true)
        }
        ValueOwner::Result(op, _) => (
            Origin::Value(value.id()),
            matches!(op.name(), "memref.alloc" | "memref.alloca"),
        ),
        ValueOwner::Argument(block, _) => (Origin::Value(value.id()), is_entry(block)),
    }
}

pub(crate) fn may_overlap(a: Value<'_>, b: Value<'_>) -> bool {
    let (a, b) = (origin(a), origin(b));
    a.0 == b.0 || !(a.1 && b.1)
}

/// Whether different indices of a memref are known to be different elements.
pub(crate) fn is_separate(buffer: Value<'_>) -> bool {
    let layout = buffer.ty().strides_and_offset(buffer.context());
    layout.is_ok_and(|layout| !layout.0.contains(&0)) && is_part_of_array(buffer.context(), buffer)
}

impl Reader {
    pub fn new(checks_divisions: bool) -> Self {
        Self {
            checks_divisions,
            ..Self::default()
        }
    }

    fn add_scalar(&mut self, ty: Ty, source: Source) -> ScalarId {
        self.operands.scalars.push(ty);
        self.scalars.push(source);
        self.scalars.len() - 1
    }

    /// Reads an operation for which [`is_candidate`] holds.
    pub fn read(&mut self, ctx: &Context, op: Op<'_>) -> Read<Nest> {
        match op.name() {
            "linalg.generic" => structured::generic(self, ctx, op),
            "memref.copy" => structured::copy(self, ctx, op),
            "scf.parallel" => loops::parallel(self, ctx, op),
            "scf.for" => loops::sequential(self, ctx, op),
            _ => refuse("it is not a loop nest over buffers"),
        }
    }

    fn scalar(&mut self, ctx: &Context, value: Value<'_>) -> Read<ScalarId> {
        let ty = element_type(ctx, value.ty())?;
        if let Some(&id) = self.known.get(&value.id()) {
            return Ok(id);
        }
        if matches!(value.ty().kind(ctx)?, TypeKind::Integer { signedness, .. } if signedness != Signedness::Signless)
        {
            return refuse("it takes an integer with a sign in its type");
        }
        let id = self.add_scalar(ty, Source::Value(value.id()));
        self.known.insert(value.id(), id);
        Ok(id)
    }

    fn size(&mut self, ctx: &Context, value: Value<'_>) -> Read<Size> {
        constant_integer(ctx, value).map_or_else(
            || self.scalar(ctx, value).map(Size::Scalar),
            |size| Ok(Size::Known(size)),
        )
    }

    fn buffer(&mut self, ctx: &Context, value: Value<'_>) -> Read<BufferId> {
        if let Some(&id) = self.known.get(&value.id()) {
            return Ok(id);
        }
        if self.inlined.is_some() {
            return self.tensor(ctx, value);
        }
        let type_text = || value.ty().to_text(ctx);
        let TypeKind::MemRef {
            shape,
            element,
            layout,
            memory_space: None,
            ..
        } = value.ty().kind(ctx)?
        else {
            return refuse(format!("it works on `{}`", type_text()?));
        };
        let mut dense_strides = vec![Some(1); shape.len()];
        for dim in (1..shape.len()).rev() {
            let known = dense_strides[dim].filter(|_| shape[dim] != DYNAMIC);
            dense_strides[dim - 1] = known.and_then(|stride: i64| stride.checked_mul(shape[dim]));
        }
        let (strides, dense) = match layout.kind(ctx)? {
            AttributeKind::AffineMap(map) if map.is_identity(ctx)? => (dense_strides, true),
            AttributeKind::StridedLayout { strides, .. } => {
                let strides: Vec<_> = strides
                    .into_iter()
                    .map(|stride| (stride != DYNAMIC).then_some(stride))
                    .collect();
                let dense = strides == dense_strides && !strides.contains(&None);
                (strides, dense)
            }
            _ => return refuse(format!("the layout of `{}` is not strided", type_text()?)),
        };

        // Taking the sizes from the allocation lets a buffer that fusion leaves unused disappear.
        let mut allocated = value
            .defining_op()
            .filter(|op| op.name() == "memref.alloc")
            .map(Op::operands);
        let id = self.buffers.len();
        let size = |(dim, &size): (usize, &i64)| match (size, &mut allocated) {
            (DYNAMIC, Some(sizes)) => sizes
                .next()
                .map_or(Ok(Size::Dim(id, dim)), |size| self.size(ctx, size)),
            (DYNAMIC, None) => Ok(Size::Dim(id, dim)),
            _ => Ok(Size::Known(size)),
        };
        let shape = shape.iter().enumerate().map(size).collect::<Read<_>>()?;
        let (origin, distinct) = self.origin(value);
        let separate = dense || is_separate(value);
        let element = element_type(ctx, element)?;
        self.operands.buffers.push(Buffer {
            element,
            shape,
            strides,
            dense,
            origin,
            distinct,
            separate,
            role: Role::Plain,
        });
        self.buffers.push(Source::Value(value.id()));
        self.known.insert(value.id(), id);
        Ok(id)
    }

    /// A buffer of one element, for a loop's result.
    fn slot(&mut self, ctx: &Context, result: Value<'_>) -> Read<BufferId> {
        let (element, origin) = (element_type(ctx, result.ty())?, self.origin(result).0);
        let (shape, strides) = (Vec::new(), Vec::new());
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
        self.buffers.push(Source::Result(result.id()));
        Ok(self.buffers.len() - 1)
    }

    /// The number of the memory that `value` views, and whether nothing else can be that memory.
    fn origin(&mut self, value: Value<'_>) -> (usize, bool) {
        let (origin, distinct) = origin(value);
        let number = self
            .origins
            .iter()
            .position(|known| *known == origin)
            .unwrap_or_else(|| {
                self.origins.push(origin);
                self.origins.len() - 1
            });
        (number, distinct)
    }
}
