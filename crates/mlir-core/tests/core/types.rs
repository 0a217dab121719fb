use crate::*;
use mlir_core::{
    AffineConstraint, AffineExpr, AffineExprKind, AffineMap, AffineOperator, Attribute, FloatKind,
    IntegerSet, LocationKind, Signedness, Type, TypeKind,
};

#[test]
fn types_print_reparse_and_read_back() -> Result<()> {
    let ctx = &context();
    let (f32, dynamic, space) = (
        Type::f32(ctx),
        Type::DYNAMIC,
        Attribute::parse(ctx, "3 : i32")?,
    );
    let layout = Attribute::strided_layout(ctx, dynamic, &[8, 2]);
    let strided = Type::memref_with(ctx, &[2, dynamic], f32, Some(layout), Some(space))?;
    macro_rules! check {
        ($ty:expr, $text:literal, $($kind:tt)+) => {
            assert_eq!(($ty.to_text(ctx)?.as_str(), Type::parse(ctx, $text)?), ($text, $ty));
            assert!(matches!($ty.kind(ctx)?, $($kind)+), $text);
        };
    }
    use TypeKind as K;
    check!(
        Type::integer_with(ctx, 7, Signedness::Signed)?,
        "si7",
        K::Integer {
            width: 7,
            signedness: Signedness::Signed,
            ..
        }
    );
    check!(Type::index(ctx), "index", K::Index);
    check!(Type::none(ctx), "none", K::None);
    check!(
        Type::float(ctx, FloatKind::F80),
        "f80",
        K::Float(FloatKind::F80)
    );
    check!(
        Type::float(ctx, FloatKind::F8E4M3FN),
        "f8E4M3FN",
        K::Float(FloatKind::F8E4M3FN)
    );
    check!(Type::complex(ctx, f32)?, "complex<f32>", K::Complex(part) if part == f32);
    check!(Type::scalable_vector(ctx, &[4], &[true], f32)?, "vector<[4]xf32>",
        K::Vector { shape, scalable, element, .. } if shape == [4] && scalable == [true] && element == f32);
    check!(Type::tensor(ctx, &[dynamic], f32)?, "tensor<?xf32>",
        K::Tensor { shape, element, encoding: None, .. } if shape == [dynamic] && element == f32);
    check!(Type::unranked_tensor(ctx, f32)?, "tensor<*xf32>", K::UnrankedTensor(element) if element == f32);
    check!(strided, "memref<2x?xf32, strided<[8, 2], offset: ?>, 3 : i32>",
        K::MemRef { shape, element, layout: own, memory_space, .. }
            if shape == [2, dynamic] && (element, own, memory_space) == (f32, layout, Some(space)));
    check!(Type::unranked_memref(ctx, f32, None)?, "memref<*xf32>",
        K::UnrankedMemRef { element, memory_space: None, .. } if element == f32);
    check!(Type::tuple(ctx, &[f32])?, "tuple<f32>", K::Tuple(parts) if parts == [f32]);
    check!(Type::function(ctx, &[f32], &[])?, "(f32) -> ()",
        K::Function { inputs, results, .. } if inputs == [f32] && results.is_empty());
    check!(Type::opaque(ctx, "t", "handle")?, "!t.handle",
        K::Opaque { dialect, data, .. } if dialect == "t" && data == "handle");
    check!(Type::parse(ctx, "!llvm.ptr")?, "!llvm.ptr", K::Other);
    assert_eq!(strided.strides_and_offset(ctx)?, (vec![8, 2], dynamic));
    Ok(())
}

#[test]
fn bad_parts_are_refused() -> Result<()> {
    let ctx = &context();
    let (f32, word) = (Type::f32(ctx), Attribute::string(ctx, "rows"));
    let (tensor, function) = (
        Type::tensor(ctx, &[2], f32)?,
        Type::function(ctx, &[], &[])?,
    );
    assert_invalid(Type::integer(ctx, 1 << 24), "bits");
    assert_invalid(Type::complex(ctx, tensor), "integer or float");
    assert_invalid(Type::vector(ctx, &[4], tensor), "elementType");
    assert_invalid(Type::vector(ctx, &[0], f32), "positive");
    assert_invalid(Type::scalable_vector(ctx, &[4], &[], f32), "flags");
    assert_invalid(Type::tensor(ctx, &[-1], f32), "dimension");
    assert_invalid(Type::memref(ctx, &[4], function), "element type");
    assert_invalid(
        Type::memref_with(ctx, &[4], f32, Some(word), None),
        "layout",
    );
    assert_invalid(
        Type::memref_with(
            ctx,
            &[4],
            f32,
            Some(Attribute::strided_layout(ctx, 0, &[1, 1])),
            None,
        ),
        "strides",
    );
    assert_invalid(Type::opaque(ctx, "a.b", ""), "namespace");
    assert_invalid(tensor.strides_and_offset(ctx), "not a ranked memref");
    assert_refused(Type::parse(ctx, "tensor<2x>"), ErrorKind::Parse, ":1:10");
    assert_refused(Type::parse(ctx, "i32 i32"), ErrorKind::Parse, "trailing");
    Ok(())
}

#[test]
fn locations_read_back() -> Result<()> {
    let ctx = &context();
    let (point, span) = (
        Location::file(ctx, "a.src", 3, 4),
        Location::file_range(ctx, "a.src", (5, 1), (6, 9)),
    );
    let named = Location::name(ctx, "total", Some(span))?;
    assert!(matches!(
        span.kind(ctx)?,
        LocationKind::File {
            name: "a.src",
            start: (5, 1),
            end: (6, 9),
            ..
        }
    ));
    assert!(
        matches!(named.kind(ctx)?, LocationKind::Name { name: "total", child, .. } if child == span)
    );
    assert!(matches!(Location::call_site(ctx, named, point)?.kind(ctx)?,
        LocationKind::CallSite { callee, caller, .. } if (callee, caller) == (named, point)));
    assert!(
        matches!(Location::fused(ctx, &[point, named], None)?.kind(ctx)?,
        LocationKind::Fused { locations, metadata: None, .. } if locations == [point, named])
    );
    assert_eq!(
        Location::fused(ctx, &[], None)?.kind(ctx)?,
        LocationKind::Unknown
    );
    assert_eq!(named.position(ctx)?.unwrap().to_string(), "a.src:5:1");
    Ok(())
}

#[test]
fn affine_values_compose_and_check_their_inputs() -> Result<()> {
    let ctx = &context();
    let (d0, d1, s1, two) = (
        AffineExpr::dim(ctx, 0)?,
        AffineExpr::dim(ctx, 1)?,
        AffineExpr::symbol(ctx, 1)?,
        AffineExpr::constant(ctx, 2),
    );
    let sum = AffineExpr::binary(ctx, AffineOperator::Add, d0, s1)?;
    let half = AffineExpr::binary(ctx, AffineOperator::FloorDiv, sum, two)?;
    assert_eq!(
        half.kind(ctx)?,
        AffineExprKind::Binary(AffineOperator::FloorDiv, sum, two)
    );
    assert_eq!(
        half.compose(ctx, AffineMap::permutation(ctx, &[1, 0])?)?
            .to_text(ctx)?,
        "(d1 + s1) floordiv 2"
    );
    assert_eq!(
        sum.shift_dims(ctx, 0..1, 3)?
            .shift_symbols(ctx, 0..2, 1)?
            .to_text(ctx)?,
        "d3 + s2"
    );
    let map = AffineMap::new(ctx, 2, 2, &[half, d1])?;
    assert_eq!(
        AffineMap::compress_unused_symbols(ctx, &[map])?[0].to_text(ctx)?,
        "(d0, d1)[s0] -> ((d0 + s0) floordiv 2, d1)"
    );
    assert_eq!(
        map.replace(ctx, sum, d1, 2, 0)?
            .submap(ctx, &[0])?
            .to_text(ctx)?,
        "(d0, d1) -> (d1 floordiv 2)"
    );
    let set = IntegerSet::new(
        ctx,
        2,
        2,
        &[
            AffineConstraint::NonNegative(sum),
            AffineConstraint::Zero(d1),
        ],
    )?;
    assert_eq!(
        set.substitute(ctx, &[d0, d0], &[two, two], 1, 0)?
            .to_text(ctx)?,
        "(d0) : (d0 + 2 >= 0, d0 == 0)"
    );
    assert_invalid(AffineMap::new(ctx, 1, 2, &[d1]), "d1");
    assert_invalid(half.simplify(ctx, 1, 1), "s1");
    assert_invalid(AffineMap::permutation(ctx, &[0, 0]), "not a permutation");
    assert_invalid(AffineMap::minor_identity(ctx, 1, 2), "results");
    assert_invalid(AffineMap::identity(ctx, usize::MAX), "at most");
    assert_invalid(
        AffineExpr::binary(ctx, AffineOperator::Mod, d0, AffineExpr::constant(ctx, 0)),
        "zero",
    );
    assert_invalid(IntegerSet::new(ctx, 1, 0, &[]), "constraint");
    assert_refused(map.submap(ctx, &[2]), ErrorKind::OutOfRange, "result");
    Ok(())
}
