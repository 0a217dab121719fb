//! The benchmark's kernels against plain ndarray code, at ragged and empty sizes.

use half::f16;
use mlir_exec::{Compiler, Element, Kernel};
use ndarray::{
    Array, Array1, Array2, Array4, Axis, Dimension, LinalgScalar, ShapeBuilder, Zip, arr0, s,
};
use num_complex::Complex32;

use crate::support::*;

const LENGTHS: [usize; 5] = [0, 1, 17, 255, 70_001];
const SHAPES: [(usize, usize); 5] = [(0, 3), (3, 0), (1, 1), (7, 33), (259, 131)];

fn load(name: &str) -> Kernel {
    unsafe { Compiler::new().compile(&benchmark_kernel(name)) }
        .unwrap()
        .kernel("kernel")
        .unwrap()
}

/// Small whole numbers, so that sums are exact in any order.
fn numbers<D: Dimension>(shape: impl ShapeBuilder<Dim = D>, seed: u64) -> Array<f32, D> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || random.i8(-4..=4).into())
}

fn complex<D: Dimension>(
    shape: impl ShapeBuilder<Dim = D> + Copy,
    seed: u64,
) -> Array<Complex32, D> {
    Zip::from(&numbers(shape, seed))
        .and(&numbers(shape, seed + 9))
        .map_collect(|&re, &im| Complex32::new(re, im))
}

#[track_caller]
fn assert_close<D: Dimension>(got: Array<f32, D>, expected: Array<f32, D>) {
    assert_eq!(got.shape(), expected.shape());
    Zip::from(&got).and(&expected).for_each(|got, expected| {
        assert!(
            (got - expected).abs() <= 1e-5 * expected.abs().max(0.1),
            "{got} for {expected}"
        )
    });
}

fn check_matmul<In: Element, Out: Element + LinalgScalar + PartialEq + From<In>>(
    name: &str,
    make: fn((usize, usize), u64) -> Array2<In>,
) {
    let matmul = load(name);
    for (m, k, n) in [
        (0, 2, 3),
        (2, 0, 3),
        (2, 3, 0),
        (1, 1, 1),
        (5, 37, 3),
        (67, 45, 83),
    ] {
        let (a, b, mut c) = (
            make((m, k), 1),
            make((k, n), 2),
            Array2::<Out>::ones((m, n)),
        );
        matmul.call((&a, &b, &mut c)).unwrap();
        assert!(
            c == a.mapv(Out::from).dot(&b.mapv(Out::from)),
            "{name} at {m}x{k}x{n}"
        );
    }
}

#[test]
fn matmuls() {
    check_matmul::<f32, f32>("matmul_f32", numbers);
    check_matmul::<f64, f64>("matmul_f64", |shape, seed| {
        numbers(shape, seed).mapv(f64::from)
    });
    check_matmul::<f16, f32>("matmul_f16", |shape, seed| {
        numbers(shape, seed).mapv(f16::from_f32)
    });
    check_matmul::<Complex32, Complex32>("matmul_c64", complex);
}

#[test]
fn kernels_on_vectors() {
    let [saxpy, dot, gate, mul, collatz] =
        ["saxpy_f32", "dot_f32", "gate_f32", "mul_c64", "collatz_i64"].map(load);
    for n in LENGTHS {
        let (x, y, mut out, mut sum) = (
            numbers(n, 1),
            numbers(n, 2),
            Array1::<f32>::ones(n),
            arr0(1f32),
        );
        saxpy.call((1.5f32, &x, &y, &mut out)).unwrap();
        assert_eq!(out, &x * 1.5 + &y);
        dot.call((&x, &y, &mut sum)).unwrap();
        assert_eq!(sum[()], x.dot(&y));
        assert_close(gate.call_as((&x, &y)).unwrap(), x.mapv(f32::tanh) * &y + &x);

        let (a, b, mut out) = (complex(n, 3), complex(n, 4), Array1::<Complex32>::ones(n));
        mul.call((&a, &b, &mut out)).unwrap();
        assert_eq!(out, a * b);

        let (starts, mut steps) = (
            Array1::from_iter(0..n.min(5000) as i64),
            Array1::<i64>::ones(n.min(5000)),
        );
        collatz.call((&starts, &mut steps)).unwrap();
        let path = |start| {
            std::iter::successors(Some(start), |&v: &i64| {
                (v > 1).then_some(if v % 2 == 1 { 3 * v + 1 } else { v / 2 })
            })
        };
        assert_eq!(steps, starts.mapv(|start| path(start).count() as i64 - 1));
    }
}

#[test]
fn kernels_on_matrices() {
    let [add, transpose, softmax, jacobi] =
        ["add_f16", "transpose_f32", "softmax_f32", "jacobi_f64"].map(load);
    for (m, n) in SHAPES {
        let (x, mut transposed) = (numbers((m, n), 1), Array2::<f32>::ones((n, m)));
        transpose.call((&x, &mut transposed)).unwrap();
        assert_eq!(transposed, x.t());
        let exp = x.mapv(|x| f64::from(x).exp());
        assert_close(
            softmax.call_as((&x,)).unwrap(),
            (&exp / &exp.sum_axis(Axis(1)).insert_axis(Axis(1))).mapv(|x| x as f32),
        );

        let (a, b) = (
            x.mapv(f16::from_f32),
            numbers((m, n), 2).mapv(f16::from_f32),
        );
        let mut sum = a.clone();
        add.call((&a, &b, &mut sum)).unwrap();
        assert_eq!(sum, a + b);

        let (grid, mut mean) = (
            numbers((m + 2, n + 2), 3).mapv(f64::from),
            Array2::<f64>::ones((m, n)),
        );
        jacobi.call((&grid, &mut mean)).unwrap();
        let shifted = |i: usize, j: usize| grid.slice(s![i..i + m, j..j + n]);
        assert_eq!(
            mean,
            (&shifted(0, 1) + &shifted(2, 1) + shifted(1, 0) + shifted(1, 2)) / 4.0
        );
    }
}

#[test]
fn convolution() {
    let conv = load("conv2d_f32");
    for (batch, height, width, inputs, outputs) in [
        (0, 2, 2, 2, 2),
        (1, 2, 2, 0, 2),
        (1, 1, 1, 1, 1),
        (2, 5, 9, 3, 19),
    ] {
        let (image, filter) = (
            numbers((batch, height + 2, width + 1, inputs), 1),
            numbers((3, 2, inputs, outputs), 2),
        );
        let mut out = Array4::<f32>::ones((batch, height, width, outputs));
        conv.call((&image, &filter, &mut out)).unwrap();
        let window = |(b, i, j, o): (usize, usize, usize, usize)| {
            (&image.slice(s![b, i..i + 3, j..j + 2, ..]) * &filter.slice(s![.., .., .., o])).sum()
        };
        assert_eq!(out, Array4::from_shape_fn(out.dim(), window));
    }
}
