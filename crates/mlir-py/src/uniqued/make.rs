//! Every constructor of `mlir-core` that Python's classes call, by name.

use mlir_core::{
    AffineConstraint, AffineExpr, AffineMap, Attribute, AttributeKind, Context, DenseArray,
    FloatKind, IntegerSet, Location, Signedness, Type,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes as Bytes, PyBackedStr as Text};
use pyo3::types::PyTuple;

use super::parts::{self, Part, tuple};
use crate::argument::Argument;
use crate::context::{Ctx, Failure, Turns, defaults};
use crate::gil::Few;

/// Each recipe is `"name"(arguments) => result`. With `["summary"]`, a refusal is an `MLIRError`.
/// With `["summary" at loc]`, its first argument is the location to blame.
macro_rules! recipes {
    ($kind:ident, $context:ident, $args:ident, $ctx:ident; $(
        $name:literal ($($parameter:ident: $ty:ty),*) $([$summary:literal $(at $at:ident)?])? => $result:expr;
    )*) => {
        match $kind {
            $($name => {
                #[allow(unused_mut, unused_variables, reason = "some recipes take nothing")]
                let mut next = { let mut given = 0..; move || $args.get_borrowed_item(given.next().unwrap_or(0)) };
                $($(let $at: Option<Location> = Argument::extract(&*next()?)?;)?)?
                $(let $parameter: $ty = Argument::extract(&*next()?)?;)*
                let made = $context.attempt(|$ctx| -> mlir_core::Result<Part> {
                    let $ctx: &Context = $ctx;
                    Ok($result.into())
                })?;
                made.map_err(|error| {
                    let titled = None $(.or(Some(($summary, None $(.or($at))?))))?;
                    match titled {
                        Some((summary, at)) => refusal(&$context, error, summary, at),
                        None => $context.raise(error, Failure::default()),
                    }
                })?
            })*
            _ => return Err(PyValueError::new_err(format!("there is no recipe '{}'", $kind))),
        }
    };
}

/// An `MLIRError` at the location given, or else at the current one if it is of this context.
#[cold]
pub fn refusal(
    context: &Ctx<'_>,
    error: mlir_core::Error,
    summary: &'static str,
    at: Option<Location>,
) -> PyErr {
    let current = || {
        let current = defaults::current_location(context.py())?;
        let location: Location = Argument::extract(current.as_any()).ok()?;
        (location.context_id() == context.get().id).then_some(location)
    };
    let mut failure = Failure::titled(summary);
    failure.location = at.or_else(current);
    context.raise(error, failure)
}

/// `context` may also be a type or an attribute, which stands for its own.
#[pyfunction]
#[pyo3(signature = (kind, context, /, *args))]
pub fn make<'py>(
    py: Python<'py>,
    kind: &str,
    context: Option<&Bound<'py, PyAny>>,
    args: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    let context = defaults::context(py, context)?;
    let made = recipes! { kind, context, args, ctx;
        "integer_type"(width: u32, sign: u32) => Type::integer_with(ctx, width, signedness(sign))?;
        "builtin.none"() => Type::none(ctx);
        "builtin.f16"() => Type::float(ctx, FloatKind::F16);
        "builtin.bf16"() => Type::float(ctx, FloatKind::BF16);
        "builtin.tf32"() => Type::float(ctx, FloatKind::TF32);
        "builtin.f4E2M1FN"() => Type::float(ctx, FloatKind::F4E2M1FN);
        "builtin.f6E2M3FN"() => Type::float(ctx, FloatKind::F6E2M3FN);
        "builtin.f6E3M2FN"() => Type::float(ctx, FloatKind::F6E3M2FN);
        "builtin.f8E3M4"() => Type::float(ctx, FloatKind::F8E3M4);
        "builtin.f8E4M3"() => Type::float(ctx, FloatKind::F8E4M3);
        "builtin.f8E4M3B11FNUZ"() => Type::float(ctx, FloatKind::F8E4M3B11FNUZ);
        "builtin.f8E4M3FN"() => Type::float(ctx, FloatKind::F8E4M3FN);
        "builtin.f8E4M3FNUZ"() => Type::float(ctx, FloatKind::F8E4M3FNUZ);
        "builtin.f8E5M2"() => Type::float(ctx, FloatKind::F8E5M2);
        "builtin.f8E5M2FNUZ"() => Type::float(ctx, FloatKind::F8E5M2FNUZ);
        "builtin.f8E8M0FNU"() => Type::float(ctx, FloatKind::F8E8M0FNU);
        "parse_type"(text: Text) ["Unable to parse type"] => Type::parse(ctx, &text)?;
        "complex_type"(element: Type) => Type::complex(ctx, element)?;
        "opaque_type"(dialect: Text, data: Text) => Type::opaque(ctx, &dialect, &data)?;
        "vector_type"(element: Type, shape: Few<i64>, scalable: Few<bool>) ["Invalid type" at loc] =>
            Type::scalable_vector(ctx, &shape, &scalable, element)?;
        "unranked_tensor_type"(element: Type) ["Invalid type" at loc] => Type::unranked_tensor(ctx, element)?;
        "memref_type"(element: Type, shape: Few<i64>, layout: Option<Attribute>, space: Option<Attribute>)
            ["Invalid type" at loc] => Type::memref_with(ctx, &shape, element, layout, space)?;
        "unranked_memref_type"(element: Type, space: Option<Attribute>) ["Invalid type" at loc] =>
            Type::unranked_memref(ctx, element, space)?;
        "memref_map"(memref: Type) => memref.layout_map(ctx)?;
        "memref_strides"(memref: Type) =>
            memref.strides_and_offset(ctx).map(|(strides, offset)| tuple!(strides, offset))?;

        "parse_attribute"(text: Text) ["Unable to parse attribute"] => Attribute::parse(ctx, &text)?;
        "attribute_type"(attribute: Attribute) => attribute.ty(ctx)?.unwrap_or_else(|| Type::none(ctx));
        "typed_string"(ty: Type, value: Bytes) => Attribute::typed_string(ctx, &*value, ty)?;
        "type"(ty: Type) => Attribute::of_type(ctx, ty)?;
        "symbol_ref"(root: Text, nested: Few<Text>) => Attribute::nested_symbol_ref(ctx, &root, &texts(&nested));
        "dictionary"(names: Few<Text>, values: Few<Attribute>) =>
            Attribute::dictionary(ctx, &texts(&names).into_iter().zip(values).collect::<Few<_>>())?;
        "affine_map_attribute"(map: AffineMap) => Attribute::affine_map(ctx, map)?;
        "integer_set_attribute"(set: IntegerSet) => Attribute::integer_set(ctx, set)?;
        "strided_layout"(offset: i64, strides: Few<i64>) => Attribute::strided_layout(ctx, offset, &strides);
        "opaque"(dialect: Text, data: Bytes, ty: Type) => Attribute::opaque(ctx, &dialect, &data, ty)?;
        "#bool_array"(values: Few<bool>) => Attribute::dense_array(ctx, &DenseArray::Bool(values.into_vec()));
        "#i8_array"(values: Few<i8>) => Attribute::dense_array(ctx, &DenseArray::I8(values.into_vec()));
        "#i16_array"(values: Few<i16>) => Attribute::dense_array(ctx, &DenseArray::I16(values.into_vec()));
        "#i32_array"(values: Few<i32>) => Attribute::dense_array(ctx, &DenseArray::I32(values.into_vec()));
        "#i64_array"(values: Few<i64>) => Attribute::dense_array(ctx, &DenseArray::I64(values.into_vec()));
        "#f32_array"(values: Few<f32>) => Attribute::dense_array(ctx, &DenseArray::F32(values.into_vec()));
        "#f64_array"(values: Few<f64>) => Attribute::dense_array(ctx, &DenseArray::F64(values.into_vec()));
        "dense_of_attributes"(ty: Type, items: Few<Attribute>) =>
            Attribute::dense_from_attributes(ctx, ty, &items)?;
        "dense_bytes"(dense: Attribute) => match dense.kind(ctx)? {
            AttributeKind::DenseElements(elements) => {
                let bytes = elements.bytes()?;
                mlir_core::check_memory(bytes.len())?;
                Part::Bytes(bytes.into_owned())
            }
            _ => Part::None,
        };

        "name_location"(name: Text, child: Option<Location>) => Location::name(ctx, &name, child)?;
        "call_site_location"(callee: Location, caller: Location) => Location::call_site(ctx, callee, caller)?;
        "fused_location"(parts: Few<Location>, metadata: Option<Attribute>) =>
            Location::fused(ctx, &parts, metadata)?;
        "location_attribute"(location: Location) => location.as_raw(ctx).map(|_| location.to_attribute())?;

        "compose"(expr: AffineExpr, map: AffineMap) => expr.compose(ctx, map)?;
        "shift_dims"(expr: AffineExpr, end: usize, by: usize, start: usize) => expr.shift_dims(ctx, start..end, by)?;
        "shift_symbols"(expr: AffineExpr, end: usize, by: usize, start: usize) =>
            expr.shift_symbols(ctx, start..end, by)?;
        "simplify"(expr: AffineExpr, dims: usize, symbols: usize) => expr.simplify(ctx, dims, symbols)?;
        "compress_unused_symbols"(maps: Few<AffineMap>) => AffineMap::compress_unused_symbols(ctx, &maps)?;
        "replace_in_map"(map: AffineMap, from: AffineExpr, to: AffineExpr, dims: usize, symbols: usize) =>
            map.replace(ctx, from, to, dims, symbols)?;
        "integer_set"(dims: usize, symbols: usize, exprs: Few<AffineExpr>, flags: Few<bool>) =>
            IntegerSet::new(ctx, dims, symbols, &exprs.into_iter().zip(flags).map(constraint).collect::<Few<_>>())?;
        "replace_in_set"(set: IntegerSet, dims: Few<AffineExpr>, symbols: Few<AffineExpr>, new_dims: usize, new_symbols: usize) =>
            set.substitute(ctx, &dims, &symbols, new_dims, new_symbols)?;

        "llvm_struct"(fields: Few<Type>, packed: bool) ["Invalid type" at loc] =>
            Type::llvm_struct(ctx, &fields, packed)?;
        "llvm_named_struct"(name: Text) => Type::llvm_named_struct(ctx, &name)?;
        "llvm_opaque_struct"(name: Text) => Type::llvm_opaque_struct(ctx, &name)?;
        "llvm_fresh_struct"(name: Text, fields: Few<Type>, packed: bool) =>
            Type::llvm_fresh_struct(ctx, &name, &fields, packed)?;
        "set_llvm_struct_body"(ty: Type, fields: Few<Type>, packed: bool) =>
            ty.set_llvm_struct_body(ctx, &fields, packed).map(|()| Part::None)?;
        "llvm_struct_parts"(ty: Type) =>
            ty.llvm_struct_parts(ctx).map(|parts| tuple!(parts.name, parts.fields, parts.packed))?;
        "quantized_parts"(ty: Type) => parts::of_quantized(ty.quantized_parts(ctx)?);
        "sparse_encoding_parts"(encoding: Attribute) => encoding.sparse_encoding_parts(ctx).map(|it| tuple!(
            it.levels, it.dimensions_to_levels, it.levels_to_dimensions, it.position_width,
            it.coordinate_width, it.explicit_value, it.implicit_value
        ))?;
        "gpu_object_parts"(object: Attribute) => object.gpu_object_parts(ctx).and_then(|it| {
            mlir_core::check_memory(it.object.len())?;
            Ok(tuple!(it.target, it.format, it.object, it.properties, it.kernels))
        })?;
        "contraction_of_maps"(maps: Few<AffineMap>) =>
            mlir_core::ContractionLoops::of_maps(ctx, &maps)?.map(parts::of_contraction);
    };
    made.into_python(&context)
}

fn signedness(code: u32) -> Signedness {
    match code {
        1 => Signedness::Signed,
        2 => Signedness::Unsigned,
        _ => Signedness::Signless,
    }
}

fn texts(items: &[Text]) -> Few<&str> {
    items.iter().map(|text| &**text).collect()
}

fn constraint((expr, is_equality): (AffineExpr, bool)) -> AffineConstraint {
    if is_equality {
        AffineConstraint::Zero(expr)
    } else {
        AffineConstraint::NonNegative(expr)
    }
}
