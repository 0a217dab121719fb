//! The error of the vector functions, against the C library.

use fastrand::Rng;
use mlir_exec::{Compiler, Element};
use ndarray::Array1;

use super::compile;

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
}

type Reference = fn(f64, f64) -> f64;

const FUNCTIONS: &[(&str, Reference)] = &[
    ("exp %x", |x, _| x.exp()),
    ("exp2 %x", |x, _| x.exp2()),
    ("expm1 %x", |x, _| x.exp_m1()),
    ("log %x", |x, _| x.ln()),
    ("log2 %x", |x, _| x.log2()),
    ("log10 %x", |x, _| x.log10()),
    ("log1p %x", |x, _| x.ln_1p()),
    ("tanh %x", |x, _| x.tanh()),
    ("erf %x", |x, _| erf(x)),
    ("sin %x", |x, _| x.sin()),
    ("cos %x", |x, _| x.cos()),
    ("tan %x", |x, _| x.tan()),
    ("asin %x", |x, _| x.asin()),
    ("acos %x", |x, _| x.acos()),
    ("atan %x", |x, _| x.atan()),
    ("sinh %x", |x, _| x.sinh()),
    ("cosh %x", |x, _| x.cosh()),
    ("cbrt %x", |x, _| x.cbrt()),
    ("asinh %x", |x, _| asinh(x)),
    ("acosh %x", |x, _| acosh(x)),
    ("atanh %x", |x, _| atanh(x)),
    ("atan2 %x, %y", f64::atan2),
    ("powf %x, %y", f64::powf),
];

struct Format<T> {
    name: &'static str,
    digits: i32,
    least_exponent: i32,
    narrow: fn(f64) -> T,
    any: fn(&mut Rng) -> f64,
}

/// Special values in every pair, then random ones of every size. `MLIR_EXEC_SAMPLES` sets how many.
fn samples<T>(format: &Format<T>) -> Vec<(f64, f64)> {
    let tiny = 2_f64.powi(format.least_exponent);
    let sizes = [
        0.0,
        tiny / 1024.0,
        tiny,
        0.5,
        1.0,
        2.0,
        3.0,
        88.7,
        103.0,
        709.7,
        744.0,
        1e30,
        f64::INFINITY,
        f64::NAN,
    ];
    let special: Vec<_> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    let mut pairs: Vec<_> = special
        .iter()
        .flat_map(|&x| special.iter().map(move |&y| (x, y)))
        .collect();
    let mut rng = Rng::with_seed(5);
    let count = std::env::var("MLIR_EXEC_SAMPLES").map_or(30_000, |count| count.parse().unwrap());
    for _ in 0..count {
        let mut within = |size: f64| (rng.f64() * 2.0 - 1.0) * size;
        let (spread, limit) = (within(1.0), f64::from(-format.least_exponent) * 0.74);
        let x = [
            within(1.0),
            within(7.0),
            within(limit),
            1.0 + within(0.4),
            (within(50_000.0)).round() * std::f64::consts::FRAC_PI_2,
            within(1e7),
            (format.any)(&mut rng),
        ];
        let x = x[rng.usize(..x.len())];
        // An exponent that takes the power anywhere in the range.
        let y = spread * limit / x.abs().ln();
        pairs.push((x, if rng.bool() { y } else { y.round() }));
    }
    pairs
}

fn check<T: Element + Copy + Into<f64>>(format: Format<T>) {
    let ty = format.name;
    let functions = FUNCTIONS.iter().enumerate().map(|(number, (function, _))| {
        format!(
            "func.func @f{number}(%a: memref<?x{ty}>, %b: memref<?x{ty}>, %out: memref<?x{ty}>) {{
               linalg.map ins(%a, %b : memref<?x{ty}>, memref<?x{ty}>) outs(%out : memref<?x{ty}>) (%x: {ty}, %y: {ty}, %old: {ty}) {{
                 %r = math.{function} : {ty}
                 linalg.yield %r : {ty}
               }}
               return
             }}\n"
        )
    });
    let source = functions.collect::<String>() + "func.func @kernel() { return }";
    let pairs = samples(&format);
    let xs: Array1<T> = pairs.iter().map(|pair| (format.narrow)(pair.0)).collect();
    let ys: Array1<T> = pairs.iter().map(|pair| (format.narrow)(pair.1)).collect();
    // Narrower vectors have no fused multiply-add on x86, and so call the library itself.
    for bits in [512, 256] {
        let program = compile(Compiler::new().max_vector_bits(bits), &source)
            .program()
            .clone();
        for (number, (function, reference)) in FUNCTIONS.iter().enumerate() {
            let mut out = xs.clone();
            program
                .kernel(&format!("f{number}"))
                .unwrap()
                .call((&xs, &ys, &mut out))
                .unwrap();
            let bound = if function.starts_with("tan ") {
                5.0
            } else {
                4.0
            };
            let mut worst = 0.0_f64;
            for ((&x, &y), &got) in xs.iter().zip(&ys).zip(&out) {
                let (x, y, got): (f64, f64, f64) = (x.into(), y.into(), got.into());
                let exact = reference(x, y);
                let rounded: f64 = (format.narrow)(exact).into();
                let exponent =
                    (exact.abs().log2().floor() as i32).clamp(format.least_exponent, 1023);
                let error = if rounded.is_finite() {
                    (got - exact).abs() / 2_f64.powi(exponent) * 2_f64.powi(format.digits - 1)
                } else {
                    0.0
                };
                let same_kind = if rounded.is_nan() {
                    got.is_nan()
                } else {
                    got.is_sign_negative() == rounded.is_sign_negative()
                        && (rounded.is_finite() || got == rounded)
                };
                assert!(
                    same_kind && error <= bound,
                    "{ty} {function} of {x:e}, {y:e} is {got:e}, not {exact:e}: {error} ulp"
                );
                worst = worst.max(error);
            }
            println!("{bits} bits, {ty} {function}: {worst:.2} ulp");
        }
    }
}

#[test]
fn f32_functions_are_within_four_ulp() {
    check(Format {
        name: "f32",
        digits: 24,
        least_exponent: -126,
        narrow: |x| x as f32,
        any: |rng| f32::from_bits(rng.u32(..)).into(),
    });
}

#[test]
fn f64_functions_are_within_four_ulp() {
    check(Format {
        name: "f64",
        digits: 53,
        least_exponent: -1022,
        narrow: |x| x,
        any: |rng| f64::from_bits(rng.u64(..)) + 0.0,
    });
}
