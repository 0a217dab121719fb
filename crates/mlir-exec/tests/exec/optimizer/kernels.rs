//! The benchmarks' kernels: that each is optimized as meant, and right at ragged and empty sizes.

use fastrand::Rng;
use mlir_exec::{Compiler, ElementType as E};
use rayon::prelude::*;

use super::arrays::{self, Array, Equality, Layout};
use super::{VECTOR_BITS, assert_same, compile, explain, stock};

type Shapes = fn([usize; 3]) -> Vec<(E, Vec<usize>)>;

fn source(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/../../benches/kernels/{name}.mlir",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn all(element: E, shapes: &[&[usize]]) -> Vec<(E, Vec<usize>)> {
    shapes
        .iter()
        .map(|shape| (element, shape.to_vec()))
        .collect()
}

fn product(factors: E, result: E, [m, n, k]: [usize; 3]) -> Vec<(E, Vec<usize>)> {
    vec![
        (factors, vec![m, k]),
        (factors, vec![k, n]),
        (result, vec![m, n]),
    ]
}

/// Each kernel, a phrase of its report, and its arguments for three sizes.
const KERNELS: &[(&str, &str, Shapes)] = &[
    ("matmul_f32", "left factor read in place", |sizes| {
        product(E::F32, E::F32, sizes)
    }),
    (
        "matmul_f16",
        "left factor packed, right factor packed",
        |sizes| product(E::F16, E::F32, sizes),
    ),
    ("matmul_c64", "contraction", |sizes| {
        product(E::Complex32, E::Complex32, sizes)
    }),
    ("matmul_i8", "contraction", |sizes| {
        product(E::I8, E::I32, sizes)
    }),
    ("min_plus_f32", "contraction", |sizes| {
        product(E::F32, E::F32, sizes)
    }),
    ("matmul_bt_f32", "contraction", |[m, n, k]| {
        all(E::F32, &[&[m, k], &[n, k], &[m, n]])
    }),
    ("matmul_at_f64", "contraction", |[m, n, k]| {
        all(E::F64, &[&[k, m], &[k, n], &[m, n]])
    }),
    ("batch_matmul_f32", "contraction", |[m, n, k]| {
        all(E::F32, &[&[3, m, k], &[3, k, n], &[3, m, n]])
    }),
    (
        "dense_relu_f32",
        "fused operations: contraction",
        |[m, n, k]| all(E::F32, &[&[m, k], &[k, n], &[n]]),
    ),
    ("conv2d_f32", "contraction", |[m, n, k]| {
        all(
            E::F32,
            &[
                &[2, 4, m / 9 + 2, k / 5],
                &[2, 3, k / 5, n],
                &[2, 3, m / 9, n],
            ],
        )
    }),
    ("conv2d_nchw_f32", "contraction", |[m, n, k]| {
        all(
            E::F32,
            &[
                &[2, k / 5, 4, n + 2],
                &[m / 9, k / 5, 2, 3],
                &[2, m / 9, 3, n],
            ],
        )
    }),
    ("depthwise_f32", "vectorized", |[m, n, _]| {
        all(E::F32, &[&[2, 5, m + 2, n], &[3, 3, n], &[2, 3, m, n]])
    }),
    ("blur_f32", "vectorized", |[m, n, _]| {
        all(E::F32, &[&[m + 2, n + 4], &[3, 5], &[m, n]])
    }),
    ("max_pool_f32", "vectorized", |[m, n, _]| {
        all(E::F32, &[&[2, 7, 2 * m + 1, n], &[2, 3, m, n]])
    }),
    ("upsample_f32", "several pixels", |[m, n, _]| {
        all(E::F32, &[&[2, 2, m, n], &[2, 3, 2 * m, n]])
    }),
    ("gemv_f32", "partial results", |[m, _, k]| {
        all(E::F32, &[&[m, k], &[k], &[m]])
    }),
    ("dot_f32", "partial results", |[m, n, k]| {
        all(E::F32, &[&[m * n * k / 64], &[m * n * k / 64], &[]])
    }),
    ("column_sum_f32", "vectorized", |[m, n, k]| {
        all(E::F32, &[&[m * k / 9, n], &[n]])
    }),
    ("argmax_f32", "vectorized", |[m, _, k]| {
        vec![(E::F32, vec![m, k]), (E::I64, vec![m])]
    }),
    ("softmax_f32", "block of rows", |[m, _, k]| {
        all(E::F32, &[&[m, k]])
    }),
    ("layer_norm_f32", "block of rows", |[m, _, k]| {
        all(E::F32, &[&[m, k], &[k], &[k]])
    }),
    ("gate_f32", "one of 3 fused", |[m, n, _]| {
        all(E::F32, &[&[m * n], &[m * n]])
    }),
    ("add_f16", "vectorized", |[m, n, _]| {
        all(E::F16, &[&[m, n], &[m, n], &[m, n]])
    }),
    ("bias_bf16", "vectorized", |[m, n, _]| {
        all(E::BF16, &[&[m, n], &[n], &[m, n]])
    }),
    ("transpose_f32", "transposed", |[m, _, k]| {
        all(E::F32, &[&[m, k], &[k, m]])
    }),
    ("permute_f32", "transposed", |[m, n, _]| {
        all(E::F32, &[&[2, 3, m, n], &[2, n, 3, m]])
    }),
    ("jacobi_f64", "vectorized", |[m, _, k]| {
        all(E::F64, &[&[m + 2, k + 2], &[m, k]])
    }),
    ("stencil3d_f32", "vectorized", |[m, n, _]| {
        all(E::F32, &[&[5, m + 2, n + 2], &[3, m, n]])
    }),
    ("nbody_f32", "vectorized", |[m, _, _]| {
        all(E::F32, &[&[m, 3], &[m, 3]])
    }),
    ("collatz_i64", "vectorized", |[m, n, _]| {
        all(E::I64, &[&[m * n], &[m * n]])
    }),
];

fn arguments(shapes: Shapes, sizes: [usize; 3], rng: &mut Rng) -> Vec<Array> {
    let array = |(element, shape): (E, Vec<usize>)| {
        let scale = if matches!(element, E::I8 | E::I32 | E::I64) {
            250.0
        } else {
            4.0
        };
        Array::new(element, &shape, Layout::Dense, rng, |rng| {
            (rng.f64() - 0.5) * scale
        })
    };
    shapes(sizes).into_iter().map(array).collect()
}

#[test]
fn kernels_are_optimized_and_right() {
    KERNELS.par_iter().for_each(|&(name, phrase, shapes)| {
        let source = source(name);
        let (optimized, plain) = (compile(Compiler::new(), &source), stock(&source));
        let report = explain(&optimized);
        assert!(
            report.contains(phrase) && !report.contains("plain"),
            "{name}: {report}"
        );
        let mut rng = Rng::with_seed(1);
        for sizes in [
            [1, 1, 1],
            [0, 3, 5],
            [9, 0, 5],
            [9, 3, 0],
            [19, 17, 33],
            [2, 300, 70],
            [70, 2, 300],
            [70, 1, 3],
            [3, 2, 71],
            [1, 70, 40],
            [131, 7, 70],
            [37, 5, 7],
            [101, 81, 790],
            [7, 3, 9000],
        ] {
            assert_same(
                &optimized,
                &plain,
                &arguments(shapes, sizes, &mut rng),
                Equality::Within(1e-4),
                name,
            );
        }
    });
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let pools = [1, 2, 7].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    });
    for &(name, _, shapes) in KERNELS.iter().filter(|kernel| {
        ["matmul_f32", "dot_f32", "column_sum_f32", "softmax_f32"].contains(&kernel.0)
    }) {
        let kernel = compile(Compiler::new(), &source(name));
        for sizes in [[203, 81, 790], [5, 700, 900], [15, 16, 9000]] {
            let arguments = arguments(shapes, sizes, &mut Rng::with_seed(2));
            let [alone, others @ ..] = pools
                .each_ref()
                .map(|pool| pool.install(|| arrays::call(&kernel, &arguments)));
            for (got, expected) in others.iter().flat_map(|arrays| arrays.iter().zip(&alone)) {
                assert_eq!(got.difference(expected, Equality::Bits), None, "{name}");
            }
        }
    }
}

#[test]
fn strict_gives_the_bits_of_the_stock_lowering() {
    for &(name, _, shapes) in KERNELS
        .iter()
        .filter(|kernel| ["matmul_f32", "dot_f32", "softmax_f32", "gate_f32"].contains(&kernel.0))
    {
        let source = source(name);
        let arguments = arguments(shapes, [45, 81, 130], &mut Rng::with_seed(3));
        assert_same(
            &compile(Compiler::new().strict(true), &source),
            &stock(&source),
            &arguments,
            Equality::Bits,
            name,
        );
    }
}

#[test]
fn narrow_integer_products_at_each_vector_width() {
    let source = source("matmul_i8");
    let plain = stock(&source);
    let arguments = arguments(
        |sizes| product(E::I8, E::I32, sizes),
        [13, 75, 801],
        &mut Rng::with_seed(6),
    );
    for bits in VECTOR_BITS {
        let optimized = compile(Compiler::new().max_vector_bits(bits), &source);
        assert_same(&optimized, &plain, &arguments, Equality::Bits, "matmul_i8");
    }
}
