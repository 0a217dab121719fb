//! Every op of the dialects that the manual lists has a program with a known result, or a reason
//! why it has none. They are in the text files beside this one, which `notation.rs` describes.

mod notation;

use std::collections::BTreeSet;

use mlir_core::Context;
use mlir_exec::{Compiler, DynValue, Number, Scalar};
use mlir_interpreter::Reductions;

use notation::{Case, Expected};

const DIALECTS: &str = "linalg tensor bufferization memref scf affine vector arith math complex index ub cf func \
    tosa quant shape sparse_tensor async ml_program";

macro_rules! files {
    ($($name:ident),*) => {
        const FILES: &[&str] = &[$(include_str!(concat!(stringify!($name), ".txt"))),*];
        $(#[test]
        fn $name() {
            run_all(include_str!(concat!(stringify!($name), ".txt")));
        })*
    };
}
files!(
    scalars, control, arrays, linalg, vectors, tosa, shapes, sparse, others
);

fn numbers(value: &DynValue) -> Vec<f64> {
    let mut scalars = Vec::new();
    match value {
        DynValue::Scalar(scalar) => scalars.push(*scalar),
        DynValue::Array(array) => {
            macro_rules! read {
                ($($rust:ty),*) => {$(
                    scalars.extend(array.view::<$rust>().iter().flatten().map(|&element| Scalar::from(element)));
                )*};
            }
            match array.element() {
                mlir_exec::ElementType::U8 => {
                    read!(u8);
                }
                _ => {
                    read!(bool, i8, i16, i32, i64, half::f16, half::bf16, f32, f64);
                }
            }
        }
        _ => panic!("{value:?}"),
    }
    let parts = |scalar: Scalar| match scalar.number() {
        Number::Bool(value) => vec![f64::from(value)],
        Number::Integer(value) => vec![value as f64],
        Number::Float(value) => vec![value],
        Number::Complex(value) => vec![value.re, value.im],
        other => panic!("{other:?}"),
    };
    scalars.into_iter().flat_map(parts).collect()
}

fn is_close((&actual, &expected): (&f64, &f64)) -> bool {
    let is_rounded = expected.fract() != 0.0 || actual.fract() != 0.0;
    actual == expected
        || (actual.is_nan() && expected.is_nan())
        || (is_rounded
            && (actual - expected).abs() <= 1e-4 * expected.abs().max(1.0)
            && expected.is_finite())
}

fn run(case: &Case, optimize: bool) -> Result<(), Box<dyn std::error::Error>> {
    let mut ctx = Context::new();
    let source = case.source(&mut ctx)?;
    let outcome = unsafe { Compiler::new().optimize(optimize).compile(&source) }
        .and_then(|program| program.kernel("f")?.call(()));
    let (agrees, actual) = match (&case.expected, outcome) {
        (Expected::Error(words), Err(error)) => {
            (error.to_string().contains(words), error.to_string())
        }
        (_, Err(error)) => return Err(error.into()),
        (expected, Ok(results)) => {
            let actual = numbers(&results[0]);
            let agrees = match expected {
                Expected::Numbers(expected) => {
                    actual.len() == expected.len() && actual.iter().zip(expected).all(is_close)
                }
                Expected::Interpreted => {
                    let module = ctx.parse_module(&source)?;
                    let function = ctx.op(module)?.lookup_symbol("f").ok_or("no function")?;
                    let judged =
                        mlir_interpreter::run(function, &[], Reductions::Reordered)?[0].numbers();
                    let admits = |(judge, &value): (&mlir_interpreter::Number, &f64)| {
                        let is_defined = !matches!(judge, mlir_interpreter::Number::Undefined(_));
                        is_defined
                            && (judge.admits(value.into())
                                || judge.admits(mlir_interpreter::Number::Integer(value as i64)))
                    };
                    judged.len() == actual.len() && judged.iter().zip(&actual).all(admits)
                }
                Expected::Error(_) => false,
            };
            (agrees, format!("{actual:?}"))
        }
    };
    if agrees {
        Ok(())
    } else {
        Err(format!("it gave {actual}").into())
    }
}

fn run_all(file: &str) {
    let failure = |case: &Case| {
        let error = run(case, true).and_then(|()| run(case, false)).err()?;
        Some(format!("{}\n  {error}\n", case.text))
    };
    let failures: String = notation::cases(file).iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn every_op_has_a_program_or_a_reason() {
    let (mut ctx, mut covered) = (Context::new(), BTreeSet::new());
    for file in FILES {
        covered.extend(notation::excused(file).map(str::to_owned));
        for case in notation::cases(file)
            .iter()
            .filter(|case| !matches!(case.expected, Expected::Error(_)))
        {
            let source = case.source(&mut ctx).unwrap();
            let module = ctx.parse_module(&source).unwrap();
            covered.extend(
                ctx.op(module)
                    .unwrap()
                    .descendants()
                    .map(|op| op.name().to_owned()),
            );
        }
    }
    let mut missing = Vec::new();
    for dialect in DIALECTS.split_whitespace() {
        ctx.load_dialect(dialect).unwrap();
        let mut ops = ctx.registered_ops();
        ops.retain(|name| name.split('.').next() == Some(dialect));
        assert!(!ops.is_empty(), "{dialect}");
        missing.extend(
            ops.into_iter()
                .filter(|&name| !covered.contains(name))
                .map(str::to_owned),
        );
    }
    assert!(missing.is_empty(), "{missing:?}");
}
