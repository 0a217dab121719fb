//! Reads a linalg op on tensors, whose buffers are then its tensors.

use std::collections::HashSet;
use std::rc::Rc;

use mlir_core::{Attribute, AttributeKind, Context, Op, TypeKind, Value, ValueId};

use super::structured::without_extents;
use super::{DYNAMIC, Read, Reader, Source, element_type, refuse};
use crate::model::{Access, Buffer, BufferId, Kind, Nest, Role, Size, Ty};

pub(crate) struct Structured {
    /// Its extents mean nothing, and it writes its `outs`.
    pub nest: Nest,
    /// The access of each tensor operand, read or not.
    pub accesses: Vec<Access>,
    pub reader: Reader,
}

/// The element type and the shape of a dense tensor that is not known to be empty.
pub(crate) fn tensor_type(ctx: &Context, value: Value<'_>) -> Option<(Ty, Vec<i64>)> {
    match value.ty().kind(ctx).ok()? {
        TypeKind::Tensor {
            shape,
            element,
            encoding: None,
            ..
        } if !shape.contains(&0) => Some((element_type(ctx, element).ok()?, shape)),
        _ => None,
    }
}

/// A number that is not complex.
pub(crate) fn number(ctx: &Context, attribute: Attribute) -> Option<Kind> {
    match attribute.kind(ctx).ok()? {
        AttributeKind::Float(value) => Some(Kind::float(value)),
        other => super::integer(&other).map(Kind::Int),
    }
}

/// The body computes the values `inlined` itself, though they are defined outside it.
pub(crate) fn structured(
    op: Op<'_>,
    checks_divisions: bool,
    inlined: &Rc<HashSet<ValueId>>,
) -> Option<Structured> {
    let mut reader = Reader {
        inlined: Some(inlined.clone()),
        ..Reader::new(checks_divisions)
    };
    let (nest, accesses) = without_extents(&mut reader, op.context(), op).ok()?;
    let stores = (nest.graph.nodes.iter()).any(|node| matches!(node.kind, Kind::Store(..)));
    (!stores && nest.outputs.len() == op.result_count()).then_some(Structured {
        nest,
        accesses,
        reader,
    })
}

impl Reader {
    pub(super) fn inlines(&self, value: Value<'_>) -> bool {
        (self.inlined.as_ref()).is_some_and(|inlined| inlined.contains(&value.id()))
    }

    pub(super) fn tensor(&mut self, ctx: &Context, value: Value<'_>) -> Read<BufferId> {
        let Some((element, shape)) = tensor_type(ctx, value) else {
            return refuse("it works on something other than a dense tensor");
        };
        let id = self.buffers.len();
        let size = |(dim, &size): (usize, &i64)| match size {
            DYNAMIC => Size::Dim(id, dim),
            _ => Size::Known(size),
        };
        self.operands.buffers.push(Buffer {
            element,
            shape: shape.iter().enumerate().map(size).collect(),
            strides: vec![None; shape.len()],
            dense: true,
            origin: id,
            distinct: true,
            separate: true,
            role: Role::Plain,
        });
        self.buffers.push(Source::Value(value.id()));
        self.known.insert(value.id(), id);
        Ok(id)
    }
}
