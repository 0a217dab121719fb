//! The parts of types, attributes and their kin, as the tuples that their Python classes read.

use mlir_core::{
    AffineConstraint, AffineExprKind, Attribute, AttributeKind, BigInt, Context, ContractionLoops,
    DenseArray, Location, LocationKind, Quantization, Quantized, Result, Signedness, Type,
    TypeKind, sys,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::classes::wrap;
use crate::context::Ctx;
use crate::context::entity::Entity;
use crate::gil;

/// Data read during a turn, to become Python objects after it.
pub enum Part {
    None,
    Bool(bool),
    Integer(i64),
    BigInteger(BigInt),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Entity(Entity),
    List(Vec<Part>),
    Tuple(Vec<Part>),
}

macro_rules! convert {
    ($($value:ident: $from:ty => $part:expr;)*) => {$(
        impl From<$from> for Part {
            fn from($value: $from) -> Self {
                $part
            }
        }
    )*};
}
convert! {
    value: bool => Self::Bool(value);
    value: i8 => Self::Integer(value.into());
    value: i16 => Self::Integer(value.into());
    value: i32 => Self::Integer(value.into());
    value: i64 => Self::Integer(value);
    value: u32 => Self::Integer(value.into());
    value: u64 => BigInt::from(value).into();
    value: usize => Self::Integer(value as i64);
    value: BigInt => i64::try_from(&value).map_or(Self::BigInteger(value), Self::Integer);
    value: f32 => Self::Float(value.into());
    value: f64 => Self::Float(value);
    value: &str => Self::Text(value.to_owned());
    value: String => Self::Text(value);
    value: &[u8] => Self::Bytes(value.to_vec());
}

impl<T: Into<Entity>> From<T> for Part {
    fn from(inner: T) -> Self {
        Self::Entity(inner.into())
    }
}

impl<T: Into<Part>> From<Option<T>> for Part {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl<T: Into<Part>> From<Vec<T>> for Part {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! tuple {
    ($($item:expr),*) => {
        $crate::uniqued::Part::Tuple(vec![$($item.into()),*])
    };
}
pub(crate) use tuple;

impl Part {
    pub fn into_python<'py>(self, context: &Ctx<'py>) -> PyResult<Bound<'py, PyAny>> {
        let py = context.py();
        let all = |items: Vec<Part>| -> PyResult<gil::Few<_>> {
            items
                .into_iter()
                .map(|item| item.into_python(context))
                .collect()
        };
        match self {
            Self::None => Ok(py.None().into_bound(py)),
            Self::Bool(value) => value.into_bound_py_any(py),
            Self::Integer(value) => value.into_bound_py_any(py),
            Self::BigInteger(value) => value.into_bound_py_any(py),
            Self::Float(value) => value.into_bound_py_any(py),
            Self::Text(value) => value.into_bound_py_any(py),
            Self::Bytes(value) => crate::text::bytes(py, &value),
            Self::Entity(entity) => wrap(context, entity),
            Self::List(items) => Ok(PyList::new(py, all(items)?)?.into_any()),
            Self::Tuple(items) => Ok(PyTuple::new(py, all(items)?)?.into_any()),
        }
    }
}

pub fn of(ctx: &Context, entity: Entity) -> Result<Part> {
    Ok(match entity {
        Entity::Type(ty) => of_type(ctx, ty)?,
        Entity::Attribute(attribute) => of_attribute(ctx, attribute)?,
        Entity::Location(location) => of_location(ctx, location)?,
        Entity::AffineExpr(expr) => match expr.kind(ctx)? {
            AffineExprKind::Dim(position) | AffineExprKind::Symbol(position) => tuple!(position),
            AffineExprKind::Constant(value) => tuple!(value),
            AffineExprKind::Binary(_, lhs, rhs) => tuple!(lhs, rhs),
            _ => tuple!(),
        },
        Entity::AffineMap(map) => tuple!(
            map.dim_count(ctx)?,
            map.symbol_count(ctx)?,
            map.results(ctx)?
        ),
        Entity::IntegerSet(set) => {
            let split =
                |one: AffineConstraint| (one.expr(), matches!(one, AffineConstraint::Zero(_)));
            let (exprs, flags): (Vec<_>, Vec<_>) =
                set.constraints(ctx)?.into_iter().map(split).unzip();
            tuple!(set.dim_count(ctx)?, set.symbol_count(ctx)?, exprs, flags)
        }
    })
}

/// Every shaped type starts with its element type, and its shape or `None`.
fn of_type(ctx: &Context, ty: Type) -> Result<Part> {
    Ok(match ty.kind(ctx)? {
        TypeKind::Integer {
            width, signedness, ..
        } => {
            let signedness = match signedness {
                Signedness::Signed => 1,
                Signedness::Unsigned => 2,
                _ => 0,
            };
            tuple!(width, signedness)
        }
        TypeKind::Float(kind) => tuple!(kind.width()),
        TypeKind::Complex(element) => tuple!(element),
        TypeKind::Vector {
            shape,
            scalable,
            element,
            ..
        } => tuple!(element, shape, scalable),
        TypeKind::Tensor {
            shape,
            element,
            encoding,
            ..
        } => tuple!(element, shape, encoding),
        TypeKind::MemRef {
            shape,
            element,
            layout,
            memory_space,
            ..
        } => tuple!(element, shape, memory_space, layout),
        TypeKind::UnrankedMemRef {
            element,
            memory_space,
            ..
        } => tuple!(element, Part::None, memory_space),
        TypeKind::Tuple(elements) => tuple!(elements),
        TypeKind::Function {
            inputs, results, ..
        } => tuple!(inputs, results),
        TypeKind::Opaque { dialect, data, .. } => tuple!(dialect, data),
        _ => tuple!(ty.element(ctx)?, ty.shape(ctx)?),
    })
}

fn of_attribute(ctx: &Context, attribute: Attribute) -> Result<Part> {
    Ok(match attribute.kind(ctx)? {
        // As an `IntegerAttr`, a true `i1` is -1 like any other integer whose bits are all set.
        AttributeKind::Bool(value) => tuple!(-i64::from(value)),
        AttributeKind::Integer(value) => tuple!(value),
        AttributeKind::Float(value) => tuple!(value),
        AttributeKind::String(bytes) => tuple!(bytes),
        AttributeKind::Type(ty) => tuple!(ty),
        AttributeKind::Array(items) => tuple!(items),
        AttributeKind::Dictionary(entries) => {
            let (names, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
            tuple!(names, values)
        }
        AttributeKind::SymbolRef(names) => tuple!(names),
        AttributeKind::AffineMap(map) => tuple!(map),
        AttributeKind::IntegerSet(set) => tuple!(set),
        AttributeKind::StridedLayout {
            offset, strides, ..
        } => tuple!(offset, strides),
        AttributeKind::DenseArray(array) => tuple!(Part::List(numbers(array))),
        AttributeKind::DenseElements(elements) => tuple!(elements.is_splat()),
        AttributeKind::Location(location) => tuple!(location),
        AttributeKind::Opaque { dialect, data, .. } => tuple!(dialect, data),
        _ => tuple!(),
    })
}

pub fn of_quantized(ty: Quantized) -> Part {
    let scheme = match ty.scheme {
        Quantization::Uniform(scale, zero) => tuple!(scale, zero),
        Quantization::PerAxis(dimension, pairs) => {
            let (scales, zeros): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            tuple!(scales, zeros, dimension)
        }
        Quantization::SubChannel(blocks, scales, zeros) => {
            let (dimensions, sizes): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
            tuple!(scales, zeros, dimensions, sizes)
        }
        Quantization::Calibrated(least, greatest) => tuple!(least, greatest),
        _ => tuple!(),
    };
    tuple!(
        ty.signed,
        ty.storage,
        ty.expressed,
        ty.range.0,
        ty.range.1,
        scheme
    )
}

pub fn of_contraction(loops: ContractionLoops) -> Part {
    tuple!(loops.batch, loops.m, loops.n, loops.k)
}

fn numbers(array: DenseArray) -> Vec<Part> {
    fn all<T: Into<Part>>(values: Vec<T>) -> Vec<Part> {
        values.into_iter().map(Into::into).collect()
    }
    match array {
        DenseArray::Bool(values) => all(values),
        DenseArray::I8(values) => all(values),
        DenseArray::I16(values) => all(values),
        DenseArray::I32(values) => all(values),
        DenseArray::I64(values) => all(values),
        DenseArray::F32(values) => all(values),
        DenseArray::F64(values) => all(values),
        _ => Vec::new(),
    }
}

fn of_location(ctx: &Context, location: Location) -> Result<Part> {
    Ok(match location.kind(ctx)? {
        LocationKind::File {
            name, start, end, ..
        } => tuple!("file", name, start.0, start.1, end.0, end.1),
        LocationKind::Name { name, child, .. } => tuple!("name", name, child),
        LocationKind::CallSite { callee, caller, .. } => tuple!("callsite", callee, caller),
        LocationKind::Fused { locations, .. } => tuple!("fused", locations),
        _ => tuple!("other"),
    })
}

/// The handle of an array attribute, whose items can then be read without decoding them all.
fn raw_array(ctx: &Context, attribute: Attribute) -> Result<Option<sys::MlirAttribute>> {
    // SAFETY: the attribute is live.
    Ok(Some(attribute.as_raw(ctx)?).filter(|&raw| unsafe { sys::mlirAttributeIsAArray(raw) }))
}

pub fn length(ctx: &Context, entity: Entity) -> Result<usize> {
    let Entity::Attribute(attribute) = entity else {
        return Ok(0);
    };
    if let Some(raw) = raw_array(ctx, attribute)? {
        // SAFETY: this is a live array.
        return Ok(unsafe { sys::mlirArrayAttrGetNumElements(raw) } as usize);
    }
    Ok(match attribute.kind(ctx)? {
        AttributeKind::DenseElements(elements) => elements.len(),
        _ => 0,
    })
}

pub fn item(ctx: &Context, entity: Entity, index: isize) -> Result<Option<Part>> {
    let (Entity::Attribute(attribute), Some(index)) =
        (entity, gil::position(index, length(ctx, entity)?))
    else {
        return Ok(None);
    };
    if let Some(raw) = raw_array(ctx, attribute)? {
        // SAFETY: this is a live array, and the index is in range.
        let item =
            unsafe { Attribute::from_raw(ctx, sys::mlirArrayAttrGetElement(raw, index as isize))? };
        return Ok(Some(item.into()));
    }
    Ok(match attribute.kind(ctx)? {
        AttributeKind::DenseElements(elements) => Some(elements.get(index)?.into()),
        _ => None,
    })
}
