//! Floats of 8 bits or fewer, and integers of odd widths.

use mlir_exec::float8::{F8E4M3FN, F8E5M2};
use mlir_exec::{Buffer, Compiler};
use mlir_runtime::FloatFormat;
use ndarray::{Array1, Ix1, array};

use crate::support::*;

const FORMATS: &str = "f8E3M4 f8E4M3 f8E4M3B11FNUZ f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU f6E2M3FN f6E3M2FN f4E2M1FN";

#[track_caller]
fn assert_vectorized(source: &str) {
    let report = Compiler::new().explain(source).unwrap().to_string();
    assert!(
        report.contains("vectorized") && !report.contains("plain loops, because"),
        "{report}"
    );
}

#[test]
fn each_format_rounds_once_to_the_nearest() {
    for name in FORMATS.split(' ') {
        let format = FloatFormat::named(name).unwrap();
        let source = format!(
            "func.func @f(%x: tensor<?xf64>) -> (tensor<?xf64>, tensor<?xf64>) {{
              %a = arith.truncf %x : tensor<?xf64> to tensor<?x{name}>
              %direct = arith.extf %a : tensor<?x{name}> to tensor<?xf64>
              %single = arith.truncf %x : tensor<?xf64> to tensor<?xf32>
              %b = arith.truncf %single : tensor<?xf32> to tensor<?x{name}>
              %twice = arith.extf %b : tensor<?x{name}> to tensor<?xf64>
              return %direct, %twice : tensor<?xf64>, tensor<?xf64>
            }}"
        );
        assert_vectorized(&source);
        let values =
            (0..1 << format.width()).map(|bits| (format.decode(bits), format.decode(bits + 1)));
        let near = values.flat_map(|(a, b)| {
            [
                a,
                a * 0.5,
                a * 1.25,
                a * 1.5,
                a.midpoint(b),
                a.midpoint(b).next_up(),
                a.midpoint(b).next_down(),
            ]
        });
        let inputs: Array1<f64> = near
            .chain([
                f64::INFINITY,
                -f64::INFINITY,
                f64::NAN,
                1e300,
                -1e-300,
                -0.0,
                -1.0,
            ])
            .collect();
        let (direct, twice): (Buffer<f64, Ix1>, Buffer<f64, Ix1>) =
            kernel(&source).call_as((&inputs,)).unwrap();
        for (at, &input) in inputs.iter().enumerate() {
            let rounded = |value: f64| format.decode(format.encode(value)).to_string();
            assert_eq!(direct[at].to_string(), rounded(input), "{name} of {input}");
            assert_eq!(
                twice[at].to_string(),
                rounded((input as f32).into()),
                "{name} of {input} as f32"
            );
        }
    }
}

#[test]
fn floats_of_8_bits_are_arguments_and_results() {
    let f = kernel(
        "func.func @f(%a: tensor<2xf8E4M3FN>, %b: f8E5M2) -> (tensor<f8E4M3FN>, f8E5M2) {
          %one = arith.constant dense<1.0> : tensor<f8E4M3FN>
          %dot = linalg.dot ins(%a, %a : tensor<2xf8E4M3FN>, tensor<2xf8E4M3FN>) outs(%one : tensor<f8E4M3FN>) -> tensor<f8E4M3FN>
          %root = math.sqrt %b : f8E5M2
          return %dot, %root : tensor<f8E4M3FN>, f8E5M2
        }",
    );
    let a = array![1.5, -2.0].mapv(F8E4M3FN::from_f64);
    let (dot, root): (Buffer<F8E4M3FN, ndarray::Ix0>, F8E5M2) =
        f.call_as((&a, F8E5M2::from_f64(2.0))).unwrap();
    // 1 + 2.25 is 3.25, and 7.25 is a tie between 7 and 7.5.
    assert_eq!([f64::from(dot[()]), f64::from(root)], [7.0, 1.5]);
    let other = array![1.0, 2.0].mapv(F8E5M2::from_f64);
    refused(
        f.call((&other, F8E5M2::default())),
        mlir_exec::ErrorKind::Type,
        &["f8E4M3FN", "f8E5M2"],
    );
}

#[test]
fn integers_of_any_width_are_vectorized() {
    for width in [2, 4, 7, 12, 24, 48] {
        let (wide, narrow) = ("tensor<?xi64>", format!("tensor<?xi{width}>"));
        let source = format!(
            "func.func private @narrow(%x: {wide}) -> {narrow} attributes {{no_inline}} {{
              %n = arith.trunci %x : {wide} to {narrow}
              return %n : {narrow}
            }}
            func.func @f(%x: {wide}) -> {wide} {{
              %n = func.call @narrow(%x) : ({wide}) -> {narrow}
              %square = arith.muli %n, %n : {narrow}
              %most = arith.maxsi %square, %n : {narrow}
              %y = arith.extsi %most : {narrow} to {wide}
              return %y : {wide}
            }}"
        );
        assert_vectorized(&source);
        let inputs: Array1<i64> = (-50..51).map(|step: i64| step * 0x0123_4567_89ab).collect();
        let wrap = |value: i64| value << (64 - width) >> (64 - width);
        let results: Buffer<i64, Ix1> = kernel(&source).call_as((&inputs,)).unwrap();
        assert_eq!(
            results,
            inputs.mapv(|x| wrap(x.wrapping_mul(x)).max(wrap(x))),
            "i{width}"
        );
    }
}
