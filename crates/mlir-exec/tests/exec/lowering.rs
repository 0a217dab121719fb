//! Ops that only the plain lowering handles.

use half::{bf16, f16};
use mlir_exec::{Compiler, ErrorKind};
use ndarray::{Array1, Array2, Axis, array, concatenate, s};
use num_complex::Complex64;

use crate::support::*;

#[test]
fn math_functions_agree_with_rust_even_in_kernels_of_the_same_name() {
    type Reference = fn(f64) -> f64;
    let functions: [(&str, Reference); 16] = [
        ("exp", f64::exp),
        ("exp2", f64::exp2),
        ("expm1", f64::exp_m1),
        ("log", f64::ln),
        ("log1p", f64::ln_1p),
        ("log10", f64::log10),
        ("sin", f64::sin),
        ("tan", f64::tan),
        ("tanh", f64::tanh),
        ("asin", f64::asin),
        ("atanh", f64::atanh),
        ("asinh", f64::asinh),
        ("cbrt", f64::cbrt),
        ("rsqrt", |x| 1.0 / x.sqrt()),
        ("cosh", f64::cosh),
        ("round", f64::round),
    ];
    let function = |(name, _)| {
        format!(
            "func.func @{name}(%x: f64, %h: f16) -> (f64, f16, f64) {{
               %y = math.{name} %x : f64
               %g = math.{name} %h : f16
               %v = vector.broadcast %x : f64 to vector<2x2xf64>
               %w = math.{name} %v : vector<2x2xf64>
               %z = vector.extract %w[1, 1] : f64 from vector<2x2xf64>
               return %y, %g, %z : f64, f16, f64
             }}"
        )
    };
    let program = compile_with(
        Compiler::new().optimize(false),
        &functions.map(function).concat(),
    );
    for (name, expected) in functions {
        for x in [1e-12, 0.75] {
            let (y, g, z): (f64, f16, f64) = program
                .kernel(name)
                .unwrap()
                .call_as((x, f16::from_f64(0.75)))
                .unwrap();
            assert!(
                [y, z]
                    .iter()
                    .all(|y| (y - expected(x)).abs() <= 1e-14 * expected(x).abs()),
                "{name}({x}) = {y}, {z}"
            );
            assert!(
                (g.to_f64() - expected(0.75)).abs() < 3e-3,
                "{name} in f16 = {g}"
            );
        }
    }
}

#[test]
fn scalar_ops_of_every_dialect_run() {
    let f = kernel(
        "func.func @f(%n: i32, %x: f64, %z: complex<f64>) -> (i32, i32, f64, f64, index, complex<f64>, f16, bf16) {
           %three = arith.constant 3 : i32
           %power = math.ipowi %n, %three : i32
           %ceiling = arith.ceildivsi %n, %three : i32
           %cube = math.fpowi %x, %n : f64, i32
           %clamped = math.clampf %cube to [%x, %x] : f64
           %i = index.casts %n : i32 to index
           %row, %column = affine.delinearize_index %i into (3, 2) : index, index
           %square = complex.mul %z, %z : complex<f64>
           %half = arith.truncf %x : f64 to f16
           %brain = arith.truncf %x : f64 to bf16
           %unused = ub.poison : i32
           return %power, %ceiling, %cube, %clamped, %row, %square, %half, %brain : i32, i32, f64, f64, index, complex<f64>, f16, bf16
         }",
    );
    // Just above a tie in bf16, which rounding by way of f32 would lose.
    let x = 257.0 + 1e-9;
    let results: (i32, i32, f64, f64, usize, Complex64, f16, bf16) =
        f.call_as((4, x, Complex64::new(1.0, 1.0))).unwrap();
    assert_eq!(
        results,
        (
            64,
            2,
            f64::powf(x, 4.0),
            x,
            2,
            Complex64::new(0.0, 2.0),
            f16::from_f32(257.0),
            bf16::from_f32(258.0)
        )
    );
}

#[test]
fn tensor_ops_run() {
    let program = compile(
        "!m = tensor<?x?xf32>
         func.func @pad(%a: !m, %x: f32) -> !m {
           %padded = tensor.pad %a low[1, 0] high[0, 0] { ^bb0(%i: index, %j: index): tensor.yield %x : f32 } : !m to !m
           %both = tensor.concat dim(0) %padded, %a : (!m, !m) -> !m
           return %both : !m
         }
         func.func @softmax(%a: !m) -> !m {
           %r = linalg.softmax dimension(1) ins(%a : !m) outs(%a : !m) -> !m
           return %r : !m
         }
         func.func @in_place(%a: memref<?x?xf32>, %out: memref<?x?xf32>) {
           linalg.softmax dimension(1) ins(%a : memref<?x?xf32>) outs(%a : memref<?x?xf32>)
           linalg.softmax dimension(0) ins(%a : memref<?x?xf32>) outs(%out : memref<?x?xf32>)
           return
         }
         func.func @reshape(%a: !m, %rows: i32, %columns: i32) -> !m {
           %sizes = tensor.from_elements %rows, %columns : tensor<2xi32>
           %r = tensor.reshape %a(%sizes) : (!m, tensor<2xi32>) -> !m
           return %r : !m
         }
         func.func @repack(%a: tensor<2x4xf32>) -> (tensor<8xf32>, tensor<2x4xf32>) {
           %tiles = tensor.empty() : tensor<1x2x2x2xf32>
           %packed = linalg.pack %a inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %tiles : tensor<2x4xf32> -> tensor<1x2x2x2xf32>
           %flat = tensor.collapse_shape %packed [[0, 1, 2, 3]] : tensor<1x2x2x2xf32> into tensor<8xf32>
           %back = linalg.unpack %packed inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %a : tensor<1x2x2x2xf32> -> tensor<2x4xf32>
           return %flat, %back : tensor<8xf32>, tensor<2x4xf32>
         }
         func.func @rows(%a: tensor<2x4xf32>) -> tensor<2x4xf32> {
           %r = scf.forall (%i) in (2) shared_outs(%out = %a) -> tensor<2x4xf32> {
             %row = tensor.extract_slice %a[%i, 0] [1, 4] [1, 1] : tensor<2x4xf32> to tensor<4xf32>
             %negated = arith.negf %row : tensor<4xf32>
             scf.forall.in_parallel { tensor.parallel_insert_slice %negated into %out[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into tensor<2x4xf32> }
           }
           return %r : tensor<2x4xf32>
         }",
    );
    let (kernel, a) = (
        |name| program.kernel(name).unwrap(),
        array![[0f32, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]],
    );
    assert_eq!(
        kernel("pad").call_as::<Array2<f32>>((&a, 9f32)).unwrap(),
        concatenate![Axis(0), Array2::from_elem((1, 4), 9.0), a, a]
    );
    assert_eq!(
        kernel("softmax")
            .call_as::<Array2<f32>>((&Array2::<f32>::ones((3, 4)),))
            .unwrap(),
        Array2::from_elem((3, 4), 0.25)
    );
    let (mut rows, mut columns) = (Array2::<f32>::ones((2, 4)), Array2::<f32>::ones((2, 4)));
    refused(
        kernel("in_place").call((&mut rows, &mut array![[0f32]])),
        ErrorKind::Shape,
        &["2", "1"],
    );
    assert_eq!(rows.sum(), 8.0);
    kernel("in_place").call((&mut rows, &mut columns)).unwrap();
    assert_eq!(
        [rows, columns],
        [0.25, 0.5].map(|x| Array2::from_elem((2, 4), x))
    );
    assert_eq!(
        kernel("reshape")
            .call_as::<Array2<f32>>((&a, 4, 2))
            .unwrap(),
        a.to_shape((4, 2)).unwrap()
    );
    refused(
        kernel("reshape").call((&a, 4, 3)),
        ErrorKind::Shape,
        &["8 elements into 12"],
    );
    let repacked: (Array1<f32>, Array2<f32>) = kernel("repack").call_as((&a,)).unwrap();
    assert_eq!(
        repacked,
        (array![0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0], a.clone())
    );
    assert_eq!(kernel("rows").call_as::<Array2<f32>>((&a,)).unwrap(), -&a);
}

#[test]
fn vector_and_memref_ops_run() {
    let program = compile(
        "!m = memref<?x?xf32>
         !v = vector<4x4xf32>
         func.func @square(%a: !m, %out: !m) -> f32 {
           %c0 = arith.constant 0 : index
           %zero = arith.constant 0.0 : f32
           %zeros = arith.constant dense<0.0> : !v
           %v = vector.transfer_read %a[%c0, %c0], %zero : !m, !v
           %t = vector.transfer_read %a[%c0, %c0], %zero {permutation_map = affine_map<(i, j) -> (j, i)>} : !m, !v
           %p = vector.contract {iterator_types = [\"parallel\", \"parallel\", \"reduction\"],
             indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]} %v, %t, %zeros : !v, !v into !v
           vector.transfer_write %p, %out[%c0, %c0] : !v, !m
           %sum = vector.multi_reduction <add>, %v, %zero [0, 1] : !v to f32
           return %sum : f32
         }
         func.func @grow(%column: memref<2xf32, strided<[?], offset: ?>>) -> memref<3xf32> {
           %small = memref.alloc() : memref<2xf32>
           memref.copy %column, %small : memref<2xf32, strided<[?], offset: ?>> to memref<2xf32>
           %large = memref.realloc %small : memref<2xf32> to memref<3xf32>
           %one = arith.constant 1.0 : f32
           affine.store %one, %large[2] : memref<3xf32>
           return %large : memref<3xf32>
         }
         func.func @stack(%n: index, %at: index) -> f32 {
           %zero = arith.constant 0.0 : f32
           %one = arith.constant 1.0 : f32
           %sum = affine.for %i = 0 to %n iter_args(%sum = %zero) -> f32 {
             %cells = memref.alloca() : memref<256xf32>
             linalg.fill ins(%one : f32) outs(%cells : memref<256xf32>)
             %x = memref.load %cells[%at] : memref<256xf32>
             %next = arith.addf %sum, %x : f32
             affine.yield %next : f32
           }
           return %sum : f32
         }",
    );
    let (kernel, a, mut out) = (
        |name| program.kernel(name).unwrap(),
        array![[1f32, 2.0, 3.0], [4.0, 5.0, 6.0]],
        Array2::<f32>::zeros((2, 2)),
    );
    assert_eq!(
        kernel("square").call_as::<f32>((&a, &mut out)).unwrap(),
        21.0
    );
    assert_eq!(out, a.dot(&a.t()));
    assert_eq!(
        kernel("grow")
            .call_as::<Array1<f32>>((a.slice(s![..;-1, 1]),))
            .unwrap(),
        array![5.0, 2.0, 1.0]
    );
    assert_eq!(
        kernel("stack")
            .call_as::<f32>((50_000usize, 3usize))
            .unwrap(),
        50_000.0
    );
}
