//! Kernels that memory bounds.

use mlir_exec::Element;
use mlir_exec::half::f16;
use mlir_exec::num_complex::Complex32;
use ndarray::parallel::prelude::*;
use ndarray::{Array, Array0, Array1, Array2, Axis, Dimension, Ix1, Ix2, Zip, s};

use crate::contest::{Bench, Number, OURS, kernel, values};

const LENGTHS: [usize; 3] = [1 << 14, 1 << 22, 10 << 22];
const SIDES: [usize; 3] = [128, 2048, 6476];

pub fn run(bench: &mut Bench) {
    saxpy(bench);
    pairwise(bench, "add_f16", SIDES.map(|n| Ix2(n, n)), |a: f16, b| {
        a + b
    });
    pairwise(
        bench,
        "mul_c64",
        LENGTHS.map(|n| Ix1(n / 4)),
        |a: Complex32, b| a * b,
    );
    dot(bench);
    transpose(bench);
    jacobi(bench);
}

fn saxpy(bench: &mut Bench) {
    let kernel = kernel("saxpy_f32");
    for n in LENGTHS {
        let (x, y): (Array1<f32>, Array1<f32>) = (values(n), values(n));
        let ours = |out: &mut Array1<f32>| {
            drop(
                kernel
                    .call((1.5_f32, &x, &y, out))
                    .expect("the call succeeds"),
            )
        };
        let peer = |out: &mut Array1<f32>| {
            Zip::from(out)
                .and(&x)
                .and(&y)
                .par_for_each(|out, x, y| *out = 1.5 * x + y)
        };
        bench.contest(
            format!("saxpy_f32/{n}"),
            values(n),
            &[(OURS, &ours), ("ndarray", &peer)],
        );
    }
}

fn pairwise<T: Number + Element, D: Dimension + Copy>(
    bench: &mut Bench,
    name: &str,
    shapes: [D; 3],
    combine: impl Fn(T, T) -> T + Sync,
) {
    let kernel = kernel(name);
    for shape in shapes {
        let (a, b): (Array<T, D>, Array<T, D>) = (values(shape), values(shape));
        let ours =
            |out: &mut Array<T, D>| drop(kernel.call((&a, &b, out)).expect("the call succeeds"));
        let peer = |out: &mut Array<T, D>| {
            Zip::from(out)
                .and(&a)
                .and(&b)
                .par_for_each(|out, &a, &b| *out = combine(a, b))
        };
        bench.contest(
            format!("{name}/{}", shape.size()),
            values(shape),
            &[(OURS, &ours), ("ndarray", &peer)],
        );
    }
}

fn dot(bench: &mut Bench) {
    const CHUNK: usize = 1 << 16;
    let kernel = kernel("dot_f32");
    for n in LENGTHS {
        let (a, b): (Array1<f32>, Array1<f32>) = (values(n), values(n));
        let ours =
            |out: &mut Array0<f32>| drop(kernel.call((&a, &b, out)).expect("the call succeeds"));
        let peer = |out: &mut Array0<f32>| {
            let chunks = a
                .axis_chunks_iter(Axis(0), CHUNK)
                .into_par_iter()
                .zip(b.axis_chunks_iter(Axis(0), CHUNK));
            out.fill(chunks.map(|(a, b)| a.dot(&b)).sum());
        };
        bench.contest(
            format!("dot_f32/{n}"),
            values(()),
            &[(OURS, &ours), ("ndarray", &peer)],
        );
    }
}

fn transpose(bench: &mut Bench) {
    const BAND: usize = 16;
    let kernel = kernel("transpose_f32");
    for n in SIDES {
        let a: Array2<f32> = values((n, n));
        let ours = |out: &mut Array2<f32>| drop(kernel.call((&a, out)).expect("the call succeeds"));
        // In square blocks, as a careful user would write it.
        let peer = |out: &mut Array2<f32>| {
            let bands = out
                .axis_chunks_iter_mut(Axis(0), BAND)
                .into_par_iter()
                .zip(a.axis_chunks_iter(Axis(1), BAND));
            bands.for_each(|(mut rows, columns)| {
                let blocks = rows
                    .axis_chunks_iter_mut(Axis(1), BAND)
                    .zip(columns.axis_chunks_iter(Axis(0), BAND));
                blocks.for_each(|(mut to, from)| to.assign(&from.t()));
            });
        };
        bench.contest(
            format!("transpose_f32/{n}"),
            values((n, n)),
            &[(OURS, &ours), ("ndarray", &peer)],
        );
    }
}

fn jacobi(bench: &mut Bench) {
    let kernel = kernel("jacobi_f64");
    for n in [64, 1024, 3238] {
        let a: Array2<f64> = values((n + 2, n + 2));
        let ours = |out: &mut Array2<f64>| drop(kernel.call((&a, out)).expect("the call succeeds"));
        let peer = |out: &mut Array2<f64>| {
            let shifted = |i: usize, j: usize| a.slice(s![i..i + n, j..j + n]);
            let neighbours = Zip::from(out)
                .and(shifted(0, 1))
                .and(shifted(2, 1))
                .and(shifted(1, 0))
                .and(shifted(1, 2));
            neighbours.par_for_each(|out, north, south, west, east| {
                *out = 0.25 * (north + south + west + east)
            });
        };
        bench.contest(
            format!("jacobi_f64/{n}"),
            values((n, n)),
            &[(OURS, &ours), ("ndarray", &peer)],
        );
    }
}
