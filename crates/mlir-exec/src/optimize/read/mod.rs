//! Reads operations into nests, or says why it cannot.

mod body;
mod loops;
mod raise;
mod structured;

use std::collections::HashMap;

use mlir_core::{
    Attribute, AttributeKind, Context, FloatKind, Op, Type, TypeKind, Value, ValueId, ValueOwner,
};

use super::model::{Buffer, BufferId, Nest, Operands, Scalar, ScalarId, Size, Ty};
use crate::ir::{ENTRY, is_check};

/// How MLIR marks a size or stride that is not in the type.
const DYNAMIC: i64 = i64::MIN;
/// Operations whose result is a view of their first operand.
const VIEWS: &[&str] = &[
    "memref.subview",
    "memref.cast",
    "memref.reinterpret_cast",
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.transpose",
    "memref.view",
    "memref.reshape",
    "memref.assume_alignment",
    "memref.extract_strided_metadata",
];

/// Why an operation stays on the plain path.
#[derive(Debug)]
pub(super) struct Refusal(pub String);

impl From<mlir_core::Error> for Refusal {
    fn from(error: mlir_core::Error) -> Self {
        Self(error.message().to_owned())
    }
}

type Read<T> = Result<T, Refusal>;

fn refuse<T>(reason: impl Into<String>) -> Read<T> {
    Err(Refusal(reason.into()))
}

/// Where the memory of a buffer comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Value(ValueId),
    /// A slot, still to be made, for this result of a loop.
    Result(ValueId),
}

#[derive(Clone, PartialEq)]
enum Origin {
    Value(ValueId),
    Global(Option<Attribute>),
}

/// The values that a series of nests take from outside.
#[derive(Clone, Default)]
pub(super) struct Reader {
    pub operands: Operands,
    pub buffers: Vec<Source>,
    pub scalars: Vec<ValueId>,
    origins: Vec<Origin>,
    known: HashMap<ValueId, usize>,
}

/// Whether `op` is of a kind that the optimizer handles.
pub(super) fn is_candidate(op: Op<'_>) -> bool {
    match op.name() {
        "linalg.yield" | "linalg.index" => false,
        "memref.copy" | "scf.parallel" | "scf.forall" | "scf.for" => true,
        name => name.starts_with("linalg."),
    }
}

/// Whether `op` neither reads nor writes the contents of a buffer.
pub(super) fn ignores_memory(op: Op<'_>) -> bool {
    let name = op.name();
    (VIEWS.contains(&name) && name != "memref.reshape")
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
        .ok_or_else(|| Refusal(format!("`{}` lacks an operand", op.name())))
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

fn element_type(ctx: &Context, ty: Type) -> Read<Ty> {
    Ok(match ty.kind(ctx)? {
        TypeKind::Index => Ty::I64,
        TypeKind::Integer {
            width: bits @ (1 | 8 | 16 | 32 | 64),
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

/// Whether `value` only selects and rearranges the elements of an argument or of a dense buffer.
fn is_part_of_array(ctx: &Context, value: Value<'_>) -> bool {
    let is_dense = match value.ty().kind(ctx) {
        Ok(TypeKind::MemRef { layout, .. }) => {
            matches!(layout.kind(ctx), Ok(AttributeKind::AffineMap(map)) if map.is_identity(ctx).unwrap_or(false))
        }
        _ => false,
    };
    let keeps_elements =
        |op: Op<'_>| VIEWS.contains(&op.name()) && op.name() != "memref.reinterpret_cast";
    is_dense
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

impl Reader {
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
        let (ty, is_index) = (
            element_type(ctx, value.ty())?,
            value.ty() == Type::index(ctx),
        );
        if let Some(&id) = self.known.get(&value.id()) {
            return Ok(id);
        }
        if !is_index && value.ty().to_text(ctx)? != ty.to_string() {
            return refuse("it takes an integer with a sign in its type");
        }
        self.operands.scalars.push(Scalar { ty, is_index });
        self.scalars.push(value.id());
        self.known.insert(value.id(), self.scalars.len() - 1);
        Ok(self.scalars.len() - 1)
    }

    fn size(&mut self, ctx: &Context, value: Value<'_>) -> Read<Size> {
        constant_integer(ctx, value).map_or_else(
            || self.scalar(ctx, value).map(Size::Scalar),
            |size| Ok(Size::Known(size)),
        )
    }

    fn buffer(&mut self, ctx: &Context, value: Value<'_>) -> Read<BufferId> {
        let type_text = value.ty().to_text(ctx)?;
        let TypeKind::MemRef {
            shape,
            element,
            layout,
            memory_space: None,
            ..
        } = value.ty().kind(ctx)?
        else {
            return refuse(format!("it works on `{type_text}`"));
        };
        if let Some(&id) = self.known.get(&value.id()) {
            return Ok(id);
        }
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
            _ => return refuse(format!("the layout of `{type_text}` is not strided")),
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
        let separate = dense || (!strides.contains(&Some(0)) && is_part_of_array(ctx, value));
        let (element_text, element) = (element.to_text(ctx)?, element_type(ctx, element)?);
        self.operands.buffers.push(Buffer {
            element,
            shape,
            strides,
            dense,
            origin,
            distinct,
            separate,
            type_text,
            element_text,
        });
        self.buffers.push(Source::Value(value.id()));
        self.known.insert(value.id(), id);
        Ok(id)
    }

    /// A buffer of one element, for a loop's result.
    fn slot(&mut self, ctx: &Context, result: Value<'_>) -> Read<BufferId> {
        let (element, element_text) = (element_type(ctx, result.ty())?, result.ty().to_text(ctx)?);
        let (origin, type_text) = (self.origin(result).0, format!("memref<{element_text}>"));
        let (shape, strides) = (Vec::new(), Vec::new());
        self.operands.buffers.push(Buffer {
            element,
            shape,
            strides,
            dense: true,
            origin,
            distinct: true,
            separate: true,
            type_text,
            element_text,
        });
        self.buffers.push(Source::Result(result.id()));
        Ok(self.buffers.len() - 1)
    }

    /// The number of the memory that `value` views, and whether nothing else can be that memory.
    fn origin(&mut self, mut value: Value<'_>) -> (usize, bool) {
        while let Some(source) = value
            .defining_op()
            .filter(|op| VIEWS.contains(&op.name()))
            .and_then(|op| op.operands().next())
        {
            value = source;
        }
        let (origin, distinct) = match value.owner() {
            ValueOwner::Result(op, _) if op.name() == "memref.get_global" => {
                (Origin::Global(op.attribute("name")), true)
            }
            ValueOwner::Result(op, _) => (
                Origin::Value(value.id()),
                matches!(op.name(), "memref.alloc" | "memref.alloca"),
            ),
            ValueOwner::Argument(block, _) => (Origin::Value(value.id()), is_entry(block)),
        };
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
