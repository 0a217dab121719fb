//! Kernels that arithmetic bounds.

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use mlir_exec::Element;
use mlir_exec::num_complex::Complex32;
use ndarray::linalg::general_mat_mul;
use ndarray::parallel::prelude::*;
use ndarray::{Array1, Array2, Array4, Axis, LinalgScalar, Zip, s};

use crate::contest::{Bench, Number, OURS, kernel, values};

pub fn run(bench: &mut Bench) {
    products::<f32>(bench, "matmul_f32", [64, 1024, 2206]);
    products::<f64>(bench, "matmul_f64", [64, 768, 1655]);
    products::<Complex32>(bench, "matmul_c64", [64, 512, 1103]);
    convolutions(bench);
    collatz(bench);
}

fn products<T: Number + Element + LinalgScalar + ComplexField>(
    bench: &mut Bench,
    name: &str,
    sizes: [usize; 3],
) {
    let kernel = kernel(name);
    for n in sizes {
        let (a, b): (Array2<T>, Array2<T>) = (values((n, n)), values((n, n)));
        let (one, zero) = (T::one(), T::zero());
        let ours =
            |out: &mut Array2<T>| drop(kernel.call((&a, &b, out)).expect("the call succeeds"));
        let with_faer = |out: &mut Array2<T>| {
            let [a, b] = [&a, &b].map(|factor| {
                MatRef::from_row_major_slice(factor.as_slice().expect("it is dense"), n, n)
            });
            let out =
                MatMut::from_row_major_slice_mut(out.as_slice_mut().expect("it is dense"), n, n);
            let threads = if rayon::current_num_threads() == 1 {
                Par::Seq
            } else {
                Par::rayon(0)
            };
            matmul(out, Accum::Replace, a, b, one, threads);
        };
        let with_ndarray = |out: &mut Array2<T>| {
            let rows = n.div_ceil(rayon::current_num_threads());
            let parts = out
                .axis_chunks_iter_mut(Axis(0), rows)
                .into_par_iter()
                .zip(a.axis_chunks_iter(Axis(0), rows));
            parts.for_each(|(mut out, a)| general_mat_mul(one, &a, &b, zero, &mut out));
        };
        bench.contest(
            format!("{name}/{n}"),
            values((n, n)),
            &[
                (OURS, &ours),
                ("faer", &with_faer),
                ("ndarray", &with_ndarray),
            ],
        );
    }
}

fn convolutions(bench: &mut Bench) {
    const CHANNELS: usize = 64;
    let kernel = kernel("conv2d_f32");
    let filter: Array4<f32> = values((3, 3, CHANNELS, CHANNELS));
    for (batch, side) in [(1, 14), (4, 56), (40, 56)] {
        let image: Array4<f32> = values((batch, side + 2, side + 2, CHANNELS));
        let ours = |out: &mut Array4<f32>| {
            drop(
                kernel
                    .call((&image, &filter, out))
                    .expect("the call succeeds"),
            )
        };
        // One product for each row of the output and each tap of the filter.
        let with_ndarray = |out: &mut Array4<f32>| {
            Zip::from(out.outer_iter_mut())
                .and(image.outer_iter())
                .par_for_each(|mut out, image| {
                    out.outer_iter_mut()
                        .into_par_iter()
                        .enumerate()
                        .for_each(|(y, mut row)| {
                            for (i, j) in ndarray::indices((3, 3)) {
                                let kept = if (i, j) == (0, 0) { 0.0 } else { 1.0 };
                                general_mat_mul(
                                    1.0,
                                    &image.slice(s![y + i, j..j + side, ..]),
                                    &filter.slice(s![i, j, .., ..]),
                                    kept,
                                    &mut row,
                                );
                            }
                        });
                });
        };
        let out = values((batch, side, side, CHANNELS));
        bench.contest(
            format!("conv2d_f32/{batch}x{side}x{side}"),
            out,
            &[(OURS, &ours), ("ndarray", &with_ndarray)],
        );
    }
}

fn collatz(bench: &mut Bench) {
    let kernel = kernel("collatz_i64");
    let steps = |mut value: i64| {
        let mut steps = 0;
        while value > 1 {
            value = if value & 1 == 1 {
                3 * value + 1
            } else {
                value >> 1
            };
            steps += 1;
        }
        steps
    };
    for n in [1_000, 50_000, 500_000] {
        let start = Array1::from_iter(1..=n);
        let ours =
            |out: &mut Array1<i64>| drop(kernel.call((&start, out)).expect("the call succeeds"));
        let with_ndarray = |out: &mut Array1<i64>| {
            Zip::from(out)
                .and(&start)
                .par_for_each(|out, &start| *out = steps(start))
        };
        bench.contest(
            format!("collatz_i64/{n}"),
            start.clone(),
            &[(OURS, &ours), ("ndarray", &with_ndarray)],
        );
    }
}
