use crate::*;
use half::{bf16, f16};
use mlir_core::{Attribute, AttributeKind, BigInt, DenseArray, DenseElement, Type};
use num_complex::Complex;

#[test]
fn attributes_equal_their_parsed_text() -> Result<()> {
    let ctx = &context();
    let (unit, i32) = (Attribute::unit(ctx), Type::i32(ctx));
    let (indices, values) = (
        Attribute::parse(ctx, "dense<[[1]]> : tensor<1x1xi64>")?,
        Attribute::parse(ctx, "dense<5> : tensor<1xi32>")?,
    );
    let cases = [
        (Attribute::bool(ctx, true), "true", "Bool(true)"),
        (
            Attribute::string(ctx, b"a\xff"),
            r#""a\FF""#,
            "String([97, 255])",
        ),
        (
            Attribute::typed_string(ctx, "a", i32)?,
            r#""a" : i32"#,
            "String([97])",
        ),
        (
            Attribute::float(ctx, Type::f16(ctx), 0.5)?,
            "0.5 : f16",
            "Float(0.5)",
        ),
        (Attribute::of_type(ctx, i32)?, "i32", "Type("),
        (Attribute::array(ctx, &[unit])?, "[unit]", "Array(["),
        (
            Attribute::dictionary(ctx, &[("b", unit), ("a", unit)])?,
            "{a, b}",
            "Dictionary([(\"a\"",
        ),
        (
            Attribute::nested_symbol_ref(ctx, "a", &["b c"]),
            r#"@a::@"b c""#,
            r#"SymbolRef(["a", "b c"])"#,
        ),
        (
            Attribute::strided_layout(ctx, 2, &[1]),
            "strided<[1], offset: 2>",
            "StridedLayout { offset: 2, strides: [1] }",
        ),
        (
            Attribute::dense_array(ctx, &DenseArray::Bool(vec![true, false])),
            "array<i1: true, false>",
            "DenseArray(Bool([true, false]))",
        ),
        (
            Attribute::i64_array(ctx, &[]),
            "array<i64>",
            "DenseArray(I64([]))",
        ),
        (
            Attribute::sparse(ctx, Type::tensor(ctx, &[2], i32)?, indices, values)?,
            "sparse<[[1]], [5]> : tensor<2xi32>",
            "SparseElements",
        ),
        (
            Attribute::opaque(ctx, "t", b"tag", Type::none(ctx))?,
            "#t.tag",
            "Opaque { dialect: \"t\"",
        ),
        (
            Location::unknown(ctx).to_attribute(),
            "loc(unknown)",
            "Location(",
        ),
    ];
    for (attribute, text, kind) in cases {
        assert_eq!(attribute, Attribute::parse(ctx, text)?, "{text}");
        assert!(
            format!("{:?}", attribute.kind(ctx)?).starts_with(kind),
            "{text}"
        );
    }
    assert!(
        matches!(Attribute::distinct(ctx, unit)?.kind(ctx)?, AttributeKind::Distinct(referent) if referent == unit)
    );
    assert_invalid(
        Attribute::sparse(ctx, Type::tensor(ctx, &[1], i32)?, indices, values),
        "not contained",
    );
    assert_invalid(unit.to_i64(ctx), "unit");
    Ok(())
}

#[test]
fn integers_of_every_width_take_exactly_their_range() -> Result<()> {
    let ctx = &context();
    for width in [2_u32, 8, 63, 64, 65, 127, 128, 129, 300] {
        let (half, whole): (BigInt, BigInt) =
            (BigInt::from(1) << (width - 1), BigInt::from(1) << width);
        for (prefix, lowest, highest) in [
            ("si", -&half, &half - 1),
            ("ui", 0.into(), &whole - 1),
            ("i", -&half, &whole - 1),
        ] {
            let ty = Type::parse(ctx, &format!("{prefix}{width}"))?;
            for value in [&lowest, &highest] {
                let attribute = Attribute::big_integer(ctx, ty, value)?;
                assert_eq!(
                    attribute,
                    Attribute::parse(ctx, &format!("{value} : {prefix}{width}"))?
                );
                let expected = if prefix == "i" && *value == highest {
                    (-1).into()
                } else {
                    value.clone()
                };
                assert!(
                    matches!(attribute.kind(ctx)?, AttributeKind::Integer(read) if read == expected)
                );
                if let Ok(small) = value.try_into() {
                    assert_eq!(Attribute::integer(ctx, ty, small)?, attribute);
                }
            }
            for value in [lowest - 1, highest + 1] {
                assert_invalid(Attribute::big_integer(ctx, ty, &value), "does not fit");
                i128::try_from(value).into_iter().for_each(|small| {
                    assert_invalid(Attribute::integer(ctx, ty, small), "does not fit")
                });
            }
        }
    }
    assert_invalid(
        Attribute::integer(ctx, Type::f32(ctx), 1),
        "integer or index",
    );
    Ok(())
}

#[test]
fn floats_that_a_format_cannot_hold_are_refused() -> Result<()> {
    let ctx = &context();
    for (ty, value) in [
        ("f16", 1e6),
        ("f32", 1e40),
        ("f4E2M1FN", f64::NAN),
        ("f6E2M3FN", 100.0),
        ("f8E8M0FNU", -1.0),
        ("f8E4M3FN", f64::INFINITY),
    ] {
        assert_invalid(
            Attribute::float(ctx, Type::parse(ctx, ty)?, value),
            "does not fit",
        );
    }
    assert_invalid(Attribute::float(ctx, Type::i32(ctx), 1.0), "float type");
    assert!(
        Attribute::float(ctx, Type::bf16(ctx), f64::NAN)?
            .to_f64(ctx)?
            .is_nan()
    );
    Ok(())
}

fn round_trip<T: DenseElement + PartialEq + std::fmt::Debug>(
    values: &[T],
    element: &str,
    literal: &str,
) -> Result<()> {
    let ctx = &context();
    let ty = format!("tensor<{}x{element}>", values.len());
    let (attribute, parsed) = (
        Attribute::dense(ctx, Type::parse(ctx, &ty)?, values)?,
        Attribute::parse(ctx, &format!("dense<{literal}> : {ty}"))?,
    );
    assert_eq!(attribute, parsed, "{ty}");
    let AttributeKind::DenseElements(dense) = parsed.kind(ctx)? else {
        panic!()
    };
    assert_eq!(dense.to_vec::<T>()?, values);
    let each = (0..dense.len())
        .map(|index| dense.get(index))
        .collect::<Result<Vec<_>>>()?;
    assert_eq!(
        Attribute::dense_from_attributes(ctx, dense.ty(), &each)?,
        parsed
    );
    assert_refused(dense.get(values.len()), ErrorKind::OutOfRange, "element");
    Ok(())
}

#[test]
fn dense_elements_of_every_type_go_in_and_out() -> Result<()> {
    round_trip(
        &[true, false, false, true, true, true, false, true, true],
        "i1",
        "[1, 0, 0, 1, 1, 1, 0, 1, 1]",
    )?;
    round_trip(&[true; 9], "i1", "true")?;
    round_trip(&[false, true], "i1", "[false, true]")?;
    round_trip(&[-1_i8, 2], "i8", "[-1, 2]")?;
    round_trip(&[65535_u16; 3], "ui16", "65535")?;
    round_trip(&[-1_i64, 2], "index", "[-1, 2]")?;
    round_trip(
        &[1_i128 << 100, 2],
        "i128",
        "[1267650600228229401496703205376, 2]",
    )?;
    round_trip(&[f16::ONE, f16::NEG_ONE], "f16", "[1.0, -1.0]")?;
    round_trip(&[bf16::ONE, bf16::ZERO], "bf16", "[1.0, 0.0]")?;
    round_trip(
        &[Complex::new(1_f32, 2.0), Complex::new(3.0, 4.0)],
        "complex<f32>",
        "[(1.0, 2.0), (3.0, 4.0)]",
    )?;
    round_trip(&[Complex::new(1_f64, 2.0); 2], "complex<f64>", "(1.0, 2.0)")?;
    round_trip::<f32>(&[], "f32", "")
}

#[test]
fn dense_elements_must_match_their_type() -> Result<()> {
    let ctx = &context();
    let ty = |text| Type::parse(ctx, text).unwrap();
    assert_eq!(
        Attribute::dense_from_bytes(ctx, ty("tensor<2xi4>"), &[0xff, 3])?,
        Attribute::parse(ctx, "dense<[-1, 3]> : tensor<2xi4>")?
    );
    assert_invalid(
        Attribute::dense_from_bytes(ctx, ty("tensor<2xi4>"), &[0, 16]),
        "element 1 does not fit",
    );
    assert_invalid(
        Attribute::dense_from_bytes(ctx, ty("tensor<2xi32>"), &[0; 7]),
        "whole number",
    );
    assert_invalid(
        Attribute::dense(ctx, ty("tensor<5xf32>"), &[1_f32, 2.0]),
        "5 elements, but 2",
    );
    assert_invalid(
        Attribute::dense(ctx, ty("tensor<2xindex>"), &[3_i32, 4]),
        "does not match",
    );
    assert_invalid(Attribute::dense(ctx, ty("tensor<?xi8>"), &[1_i8]), "static");
    assert_invalid(
        Attribute::dense(ctx, ty("tensor<4294967296x4294967296xi8>"), &[1_i8]),
        "too large",
    );
    assert_invalid(Attribute::dense(ctx, ty("i8"), &[1_i8]), "not a ranked");
    assert_invalid(
        Attribute::dense_from_attributes(
            ctx,
            ty("tensor<1xf32>"),
            &[Attribute::parse(ctx, "1.0 : f64")?],
        ),
        "not an element",
    );
    let words = Attribute::dense_from_attributes(
        ctx,
        ty("tensor<2x!t.word>"),
        &["a", "b"].map(|word| Attribute::string(ctx, word)),
    )?;
    assert_eq!(
        words.to_text(ctx)?,
        r#"dense<["a", "b"]> : tensor<2x!t.word>"#
    );
    Ok(())
}
