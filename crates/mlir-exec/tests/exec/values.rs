//! Programs whose values MLIR's own folds or lowerings change. The interpreter finds more of these.

use mlir_exec::{Compiler, Results};
use ndarray::{Array1, Array2, Axis, array, s};
use num_complex::{Complex32, Complex64};

use crate::support::*;

/// Calls `func.func @f` with this signature and body, optimized and not.
#[track_caller]
fn both<R: Results + PartialEq + std::fmt::Debug>(
    text: &str,
    call: impl Fn(&mlir_exec::Kernel) -> mlir_exec::Result<R>,
) -> R {
    let [optimized, plain] = [true, false].map(|optimize| {
        let program = compile_with(
            Compiler::new().optimize(optimize),
            &format!("func.func @f{text}"),
        );
        call(&program.kernel("f").unwrap()).unwrap()
    });
    assert_eq!(optimized, plain);
    optimized
}

#[test]
fn indices_keep_their_widths() {
    let source = "(%i: index) -> (index, i32, i32) {
        %narrow = arith.index_cast %i : index to i8
        %wide = arith.index_cast %narrow : i8 to index
        %mask = vector.create_mask %i : vector<8xi1>
        %ones = arith.extui %mask : vector<8xi1> to vector<8xi32>
        %count = vector.reduction <add>, %ones : vector<8xi32> into i32
        %case = scf.index_switch %i -> i32
        case 456 { scf.yield %count : i32 }
        default { %zero = arith.constant 0 : i32
          scf.yield %zero : i32 }
        return %wide, %count, %case : index, i32, i32
      }";
    let at = |i: i64| both::<(i64, i32, i32)>(source, |f| f.call_as((i,)));
    assert_eq!(
        [at(456), at((1 << 32) + 456), at(1 << 32)],
        [(-56, 8, 8), (-56, 8, 0), (0, 8, 0)]
    );
}

#[test]
fn a_narrow_counter_does_not_wrap() {
    let source = "(%end: i8, %step: i8) -> i32 {
        %start = arith.constant 0 : i8
        %zero = arith.constant 0 : i32
        %sum = scf.for %i = %start to %end step %step iter_args(%sum = %zero) -> i32 : i8 {
          %wide = arith.extsi %i : i8 to i32
          %next = arith.addi %sum, %wide : i32
          scf.yield %next : i32
        }
        return %sum : i32
      }";
    assert_eq!(both::<i32>(source, |f| f.call_as((127_i8, 50_i8))), 150);
}

#[test]
fn a_product_is_fused_only_where_that_is_allowed() {
    let difference = |flags: &str, x: &Array1<f32>| {
        let source = format!(
            "func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {{
               %xx = arith.mulf %x, %x {flags} : tensor<?xf32>
               %yy = arith.mulf %y, %y {flags} : tensor<?xf32>
               %d = arith.subf %xx, %yy {flags} : tensor<?xf32>
               return %d : tensor<?xf32>
             }}"
        );
        let assembly = Compiler::new()
            .emit(&source, mlir_exec::Stage::Llvm)
            .unwrap();
        let found: Array1<f32> = kernel(&source).call_as((x, x)).unwrap();
        (
            String::from_utf8(assembly).unwrap().contains("fmuladd"),
            found,
        )
    };
    let x = Array1::linspace(0.1, 9.9, 100);
    assert_eq!(difference("", &x), (false, Array1::zeros(100)));
    assert!(difference("fastmath<contract>", &x).0);
}

#[test]
fn complex_identities_are_not_assumed() {
    let source = "(%a: complex<f64>, %b: complex<f64>) -> (complex<f64>, complex<f64>) {
        %sum = complex.add %a, %b : complex<f64>
        %back = complex.sub %sum, %b : complex<f64>
        %power = complex.exp %a : complex<f64>
        %log = complex.log %power : complex<f64>
        return %back, %log : complex<f64>, complex<f64>
      }";
    let (a, b) = (Complex64::new(1.0, 10.0), Complex64::new(1e20, 1e20));
    let (back, log) = both::<(Complex64, Complex64)>(source, |f| f.call_as((a, b)));
    assert!(
        back == a + b - b && (log - a.exp().ln()).norm() < 1e-14,
        "{back} {log}"
    );
}

#[test]
fn complex_functions_are_accurate_near_poles_and_overflow() {
    type Function = fn(Complex64) -> Complex64;
    let functions: [(&str, Function, &[(f32, f32)]); 5] = [
        (
            "sin",
            Complex64::sin,
            &[(1.0, 89.0), (1.0, -89.0), (0.0, 3.0)],
        ),
        ("cos", Complex64::cos, &[(1.0, 89.0), (-2.0, 1e-6)]),
        (
            "tanh",
            |z| z.sinh() / z.cosh(),
            &[(1e-6, 1.570_796), (30.0, 1.0)],
        ),
        (
            "tan",
            |z| z.sin() / z.cos(),
            &[(1.570_796, 1e-6), (1.0, -30.0)],
        ),
        (
            "log",
            Complex64::ln,
            &[(1.0001, 1e-4), (3e38, 3e38), (-1e-40, 0.0)],
        ),
    ];
    for (name, exact, points) in functions {
        let f = kernel(&format!(
            "func.func @f(%z: complex<f32>) -> complex<f32> {{
               %r = complex.{name} %z : complex<f32>
               return %r : complex<f32>
             }}"
        ));
        for &(re, im) in [(0.5, -0.25)].iter().chain(points) {
            let found: Complex32 = f.call_as((Complex32::new(re, im),)).unwrap();
            let ratio = Complex64::new(found.re.into(), found.im.into())
                / exact(Complex64::new(re.into(), im.into()));
            assert!((ratio - 1.0).norm() < 2e-6, "{name}({re}, {im}) is {found}");
        }
    }
}

#[test]
fn floats_round_clamp_and_take_powers_as_their_ops_say() {
    let source = "(%x: f64) -> (f32, f32, f32, f32) {
        %down = arith.truncf %x downward : f64 to f32
        %up = arith.truncf %x upward : f64 to f32
        %inward = arith.truncf %x toward_zero : f64 to f32
        %away = arith.truncf %x to_nearest_away : f64 to f32
        return %down, %up, %inward, %away : f32, f32, f32, f32
      }";
    let narrow = |x: f64| both::<(f32, f32, f32, f32)>(source, |f| f.call_as((x,)));
    let (tie, next) = (1.0 + f64::from(f32::EPSILON) / 2.0, 1.0_f32.next_up());
    assert_eq!(
        [narrow(tie), narrow(-tie)],
        [(1.0, next, 1.0, next), (-next, -1.0, -1.0, -next)]
    );
    assert_eq!(
        narrow(1e300),
        (f32::MAX, f32::INFINITY, f32::MAX, f32::INFINITY)
    );
    assert_eq!(narrow(1e-300), (0.0, f32::from_bits(1), 0.0, 0.0));

    let source = "(%x: f32, %n: i32, %low: f32, %high: f32) -> (f32, f32) {
        %power = math.fpowi %x, %n : f32, i32
        %clamped = math.clampf %x to [%low, %high] : f32
        return %power, %clamped : f32, f32
      }";
    let at = |x: f32, n: i32| both::<(f32, f32)>(source, |f| f.call_as((x, n, -1.0_f32, 1.5_f32)));
    assert_eq!(
        [at(2.0, -130), at(-2.0, 3), at(-1.0, i32::MAX)],
        [(f32::from_bits(1 << 19), 1.5), (-8.0, -1.0), (-1.0, -1.0)]
    );
}

#[test]
fn what_an_op_does_not_write_keeps_its_value() {
    let diagonal = r#"(%d: tensor<2xf32>, %m: tensor<2x2xf32>) -> tensor<2x2xf32> {
        %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
            ins(%d : tensor<2xf32>) outs(%m : tensor<2x2xf32>) {
        ^bb0(%v: f32, %o: f32):
          linalg.yield %v : f32
        } -> tensor<2x2xf32>
        return %r : tensor<2x2xf32>
      }"#;
    let found: Array2<f32> = both(diagonal, |f| {
        f.call_as((&array![1.0_f32, 2.0], &array![[5.0_f32, 6.0], [7.0, 8.0]]))
    });
    assert_eq!(found, array![[1.0, 6.0], [7.0, 2.0]]);

    let masked = "(%from: tensor<4xi32>, %to: tensor<4xi32>, %n: index) -> tensor<4xi32> {
        %c0 = arith.constant 0 : index
        %pad = arith.constant 0 : i32
        %mask = vector.create_mask %n : vector<4xi1>
        %v = vector.transfer_read %from[%c0], %pad, %mask {in_bounds = [true]} : tensor<4xi32>, vector<4xi32>
        %r = vector.transfer_write %v, %to[%c0], %mask {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>
        return %r : tensor<4xi32>
      }";
    let found: Array1<i32> = both(masked, |f| {
        f.call_as((&array![1, 2, 3, 4], &array![-1, -1, -1, -1], 3_usize))
    });
    assert_eq!(found, array![1, 2, 3, -1]);
}

#[test]
fn vectors_follow_an_arrays_strides_and_padding() {
    let source = "(%a: memref<?xi32, strided<[?], offset: ?>>, %bits: memref<4xi1>) -> i32 {
        %c0 = arith.constant 0 : index
        %mask = vector.load %bits[%c0] : memref<4xi1>, vector<4xi1>
        %rest = arith.constant dense<100> : vector<4xi32>
        %v = vector.maskedload %a[%c0], %mask, %rest : memref<?xi32, strided<[?], offset: ?>>, vector<4xi1>, vector<4xi32> into vector<4xi32>
        %sum = vector.reduction <add>, %v : vector<4xi32> into i32
        return %sum : i32
      }";
    let (a, bits) = (Array1::from_iter(0..9), array![false, true, true, false]);
    assert_eq!(
        both::<i32>(source, |f| f.call_as((a.slice(s![..;3]), &bits))),
        209
    );
}

#[test]
fn views_with_unit_and_dynamic_sizes_reach_the_right_elements() {
    let source = "(%x: memref<?x?xi32, strided<[?, ?], offset: ?>>, %rows: index, %columns: index) -> (memref<?x?xi32, strided<[?, ?], offset: ?>>) {
        %flat = memref.collapse_shape %x [[0, 1]] : memref<?x?xi32, strided<[?, ?], offset: ?>> into memref<?xi32, strided<[?], offset: ?>>
        %m = memref.expand_shape %flat [[0, 1]] output_shape [%rows, %columns] : memref<?xi32, strided<[?], offset: ?>> into memref<?x?xi32, strided<[?, ?], offset: ?>>
        return %m : memref<?x?xi32, strided<[?, ?], offset: ?>>
      }";
    let x = Array1::from_iter(0..12);
    let column = x.slice(s![..;2]).insert_axis(Axis(1));
    assert_eq!(
        both::<Array2<i32>>(source, |f| f.call_as((column, 2_usize, 3_usize))),
        array![[0, 2, 4], [6, 8, 10]]
    );

    let source = "(%x: tensor<3x4xi32>) -> tensor<1xi32> {
        %s = tensor.extract_slice %x[2, 1] [1, 1] [2, 3] : tensor<3x4xi32> to tensor<1xi32>
        return %s : tensor<1xi32>
      }";
    let x = x.into_shape_with_order((3, 4)).unwrap();
    assert_eq!(both::<Array1<i32>>(source, |f| f.call_as((&x,))), array![9]);
}

#[test]
fn a_global_of_ml_program_lasts_and_a_resource_may_have_rank_0() {
    let add = kernel(
        r#"ml_program.global private mutable @total(dense<0.0> : tensor<f32>) : tensor<f32>
           func.func @add() -> tensor<f32> {
             %step = arith.constant dense_resource<step> : tensor<f32>
             %old = ml_program.global_load @total : tensor<f32>
             %new = arith.addf %old, %step : tensor<f32>
             ml_program.global_store @total = %new : tensor<f32>
             return %old : tensor<f32>
           }
           {-# dialect_resources: { builtin: { step: "0x0400000000002040" } } #-}"#,
    );
    let totals = [(); 3].map(|()| {
        add.call_as::<ndarray::Array0<f32>>(())
            .unwrap()
            .into_scalar()
    });
    assert_eq!(totals, [0.0, 2.5, 5.0]);
}

#[test]
fn an_array_that_is_written_by_way_of_a_tensor_must_be_mutable() {
    let clear = kernel(
        "func.func @clear(%x: memref<4xf32>) {
           %zero = arith.constant 0.0 : f32
           %t = bufferization.to_tensor %x restrict : memref<4xf32> to tensor<4xf32>
           %b = bufferization.to_buffer %t : tensor<4xf32> to memref<4xf32>
           linalg.fill ins(%zero : f32) outs(%b : memref<4xf32>)
           return
         }",
    );
    assert!(clear.signature().parameters()[0].is_written());
}
