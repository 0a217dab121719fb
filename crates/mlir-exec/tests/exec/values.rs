//! Programs whose values MLIR's own folds or lowerings change. The interpreter finds more of these.

use std::f32::consts::FRAC_PI_2;

use mlir_exec::Compiler;
use ndarray::{Array1, Array2, array, s};
use num_complex::{Complex32, Complex64};

use crate::support::*;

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
    type Points = &'static [(f32, f32)];
    type Function = fn(Complex64) -> Complex64;
    let functions: [(&str, Function, Points); 9] = [
        ("exp", Complex64::exp, &[(88.9, 0.8), (-80.0, 3.0)]),
        ("expm1", |z| z.exp() - 1.0, &[(88.9, 0.8), (1e-6, 1e-6)]),
        (
            "log1p",
            |z| (z + 1.0).ln(),
            &[(-1.0, 1e-20), (-1.0, 1e-5), (1e-6, 1e-6)],
        ),
        ("sign", |z| z / z.norm(), &[(4e-45, -4e-45), (3e38, 3e38)]),
        (
            "sin",
            Complex64::sin,
            &[(1.0, 89.0), (1.0, -89.0), (0.0, 3.0)],
        ),
        ("cos", Complex64::cos, &[(1.0, 89.0), (-2.0, 1e-6)]),
        (
            "tanh",
            |z| z.sinh() / z.cosh(),
            &[(1e-6, FRAC_PI_2), (30.0, 1.0)],
        ),
        (
            "tan",
            |z| z.sin() / z.cos(),
            &[(FRAC_PI_2, 1e-6), (1.0, -30.0)],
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
    let write = "vector.transfer_write %v, %to[%c0], %mask {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>";
    let in_region = format!(
        "vector.mask %mask {{ {} }} : vector<4xi1> -> tensor<4xi32>",
        write.replace(", %mask", "")
    );
    for source in [masked, &masked.replace(write, &in_region)] {
        let found: Array1<i32> = both(source, |f| {
            f.call_as((&array![1, 2, 3, 4], &array![-1, -1, -1, -1], 3_usize))
        });
        assert_eq!(found, array![1, 2, 3, -1]);
    }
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

#[test]
fn complex_powers_keep_their_limits() {
    let source = "(%z: complex<f32>, %w: complex<f32>) -> complex<f32> {
        %r = complex.pow %z, %w : complex<f32>
        return %r : complex<f32>
      }";
    let (pow, z) = (kernel(&format!("func.func @f{source}")), Complex32::new);
    let pow = |z, w| pow.call_as::<Complex32>((z, w)).unwrap();
    assert_eq!(pow(z(0.0, 0.0), z(2.0, 1.0)), z(0.0, 0.0));
    assert_eq!(pow(z(0.0, 0.0), z(0.0, 0.0)), z(1.0, 0.0));
    assert_eq!(pow(z(2.0, 0.0), z(3.0, 0.0)), z(8.0, 0.0));
    let ratio = pow(z(3e38, 3e38), z(-0.5, 0.0)) * 1e19 / z(3.0, 3.0).powf(-0.5);
    assert!((ratio - 1.0).norm() < 1e-5, "{ratio}");
}

#[test]
fn a_while_loop_does_not_overwrite_the_tensor_that_it_feeds_back() {
    let source =
        "(%a: tensor<2xi32>, %b: tensor<2xi32>, %n: index) -> (tensor<2xi32>, tensor<2xi32>) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %nine = arith.constant 9 : i32
        %r:2 = scf.while (%i = %c0, %t = %a) : (index, tensor<2xi32>) -> (index, tensor<2xi32>) {
          %more = arith.cmpi slt, %i, %n : index
          %u = tensor.insert %nine into %t[%c1] : tensor<2xi32>
          scf.condition(%more) %i, %u : index, tensor<2xi32>
        } do {
        ^bb0(%i: index, %t: tensor<2xi32>):
          %j = arith.addi %i, %c1 : index
          scf.yield %j, %b : index, tensor<2xi32>
        }
        return %r#1, %b : tensor<2xi32>, tensor<2xi32>
      }";
    let found: (Array1<i32>, Array1<i32>) = both(source, |f| {
        f.call_as((&array![1, 2], &array![3, 4], 1_usize))
    });
    assert_eq!(found, (array![3, 9], array![3, 4]));
}

#[test]
fn a_vector_that_was_read_takes_insertions_and_scans() {
    let source = "(%x: tensor<2x3xi32>, %row: index) -> tensor<2x3xi32> {
        %c0 = arith.constant 0 : index
        %pad = arith.constant 0 : i32
        %new = arith.constant dense<[7, 8, 9]> : vector<3xi32>
        %start = arith.constant dense<[100, 200]> : vector<2xi32>
        %v = vector.transfer_read %x[%c0, %c0], %pad : tensor<2x3xi32>, vector<2x3xi32>
        %w = vector.insert %new, %v[%row] : vector<3xi32> into vector<2x3xi32>
        %sums:2 = vector.scan <add>, %w, %start {inclusive = false, reduction_dim = 1} : vector<2x3xi32>, vector<2xi32>
        %r = vector.transfer_write %sums#0, %x[%c0, %c0] : vector<2x3xi32>, tensor<2x3xi32>
        return %r : tensor<2x3xi32>
      }";
    let found: Array2<i32> = both(source, |f| {
        f.call_as((&array![[1, 2, 3], [4, 5, 6]], 1_usize))
    });
    assert_eq!(found, array![[100, 101, 103], [200, 207, 215]]);
}

#[test]
fn a_masked_op_is_not_merged_with_an_unmasked_one() {
    let source = "(%x: i32, %n: index) -> (i32, i32) {
        %v = vector.broadcast %x : i32 to vector<8xi32>
        %mask = vector.create_mask %n : vector<8xi1>
        %all = vector.reduction <add>, %v : vector<8xi32> into i32
        %some = vector.mask %mask { vector.reduction <add>, %v : vector<8xi32> into i32 } : vector<8xi1> -> i32
        return %all, %some : i32, i32
      }";
    assert_eq!(
        both::<(i32, i32)>(source, |f| f.call_as((1, 3_usize))),
        (8, 3)
    );
}

#[test]
fn indices_are_reduced_under_a_mask() {
    for (kind, expected) in [
        ("add", 18),
        ("mul", 216),
        ("and", 6),
        ("minsi", 6),
        ("minui", 6),
        ("maxsi", 6),
    ] {
        let source = format!(
            "(%x: index, %n: index) -> index {{
               %v = vector.broadcast %x : index to vector<8xindex>
               %mask = vector.create_mask %n : vector<8xi1>
               %some = vector.mask %mask {{ vector.reduction <{kind}>, %v, %x : vector<8xindex> into index }} : vector<8xi1> -> index
               return %some : index
             }}"
        );
        assert_eq!(
            both::<usize>(&source, |f| f.call_as((6_usize, 2_usize))),
            expected,
            "{kind}"
        );
    }
}

#[test]
fn a_masked_load_stays_ahead_of_a_store() {
    let vectors = "
        %k = vector.load %keys[%c0] : memref<64xi32>, vector<64xi32>
        %zeros = arith.constant dense<0> : vector<64xi32>
        %mask = arith.cmpi sgt, %k, %zeros : vector<64xi32>
        %x = vector.maskedload %a[%c0], %mask, %zeros : memref<64xi32>, vector<64xi1>, vector<64xi32> into vector<64xi32>
        vector.store %zeros, %a[%c0] : memref<64xi32>, vector<64xi32>
        %r = arith.select %mask, %x, %k : vector<64xi1>, vector<64xi32>
        vector.store %r, %keys[%c0] : memref<64xi32>, vector<64xi32>";
    let branches = "
        affine.for %i = 0 to 64 {
          %k = memref.load %keys[%i] : memref<64xi32>
          %zero = arith.constant 0 : i32
          %is_set = arith.cmpi sgt, %k, %zero : i32
          %r = scf.if %is_set -> i32 {
            %x = memref.load %a[%i] : memref<64xi32>
            memref.store %zero, %a[%i] : memref<64xi32>
            scf.yield %x : i32
          } else { scf.yield %k : i32 }
          memref.store %r, %keys[%i] : memref<64xi32>
        }";
    for body in [vectors, branches] {
        let source = format!(
            "(%keys: memref<64xi32>, %a: memref<64xi32>) {{
               %c0 = arith.constant 0 : index
               {body}
               return
             }}"
        );
        let found = both(&source, |f| {
            let mut keys = Array1::from_shape_fn(64, |i| i as i32 % 2);
            f.call((&mut keys, &mut Array1::from_elem(64, 5)))
                .map(|_| keys)
        });
        assert_eq!(found, Array1::from_shape_fn(64, |i| i as i32 % 2 * 5));
    }
}

#[test]
fn atomic_updates_multiply_and_work_on_floats() {
    let source = "(%x: f32, %n: i32) -> (f32, f32, f32, i32) {
        %float = memref.alloca() : memref<f32>
        %integer = memref.alloca() : memref<i32>
        memref.store %x, %float[] : memref<f32>
        memref.store %n, %integer[] : memref<i32>
        %first = memref.atomic_rmw mulf %x, %float[] : (f32, memref<f32>) -> f32
        %second = memref.generic_atomic_rmw %float[] : memref<f32> {
        ^bb0(%old: f32):
          %new = arith.subf %old, %x : f32
          memref.atomic_yield %new : f32
        }
        %unused = memref.atomic_rmw muli %n, %integer[] : (i32, memref<i32>) -> i32
        %third = memref.load %float[] : memref<f32>
        %square = memref.load %integer[] : memref<i32>
        return %first, %second, %third, %square : f32, f32, f32, i32
      }";
    let found: (f32, f32, f32, i32) = both(source, |f| f.call_as((3.0_f32, 5)));
    assert_eq!(found, (3.0, 9.0, 6.0, 25));
}

#[test]
fn a_switch_does_not_expose_an_argument_to_updates() {
    let source =
        "(%a: tensor<2xi32>, %b: tensor<2xi32>, %i: index) -> (tensor<2xi32>, tensor<2xi32>) {
        %c0 = arith.constant 0 : index
        %nine = arith.constant 9 : i32
        %t = scf.index_switch %i -> tensor<2xi32>
        case 7 { scf.yield %a : tensor<2xi32> }
        case 2 { scf.yield %b : tensor<2xi32> }
        default { scf.yield %a : tensor<2xi32> }
        %u = tensor.insert %nine into %t[%c0] : tensor<2xi32>
        return %u, %b : tensor<2xi32>, tensor<2xi32>
      }";
    for (i, last) in [(7_usize, 2), (2, 4), (0, 2)] {
        let found: (Array1<i32>, Array1<i32>) =
            both(source, |f| f.call_as((&array![1, 2], &array![3, 4], i)));
        assert_eq!(found, (array![9, last], array![3, 4]));
    }
}

#[test]
fn a_stack_scope_may_hold_loops() {
    let source = "(%n: index, %x: i32) -> i32 {
        %c0 = arith.constant 0 : index
        %r = memref.alloca_scope -> i32 {
          %buffer = memref.alloca(%n) : memref<?xi32>
          linalg.fill ins(%x : i32) outs(%buffer : memref<?xi32>)
          %first = memref.load %buffer[%c0] : memref<?xi32>
          memref.alloca_scope.return %first : i32
        }
        return %r : i32
      }";
    assert_eq!(both::<i32>(source, |f| f.call_as((5_usize, 7))), 7);
}

#[test]
fn scalars_at_any_address_may_be_viewed_as_a_vector() {
    let source = "(%a: memref<8xi32>) -> i32 {
        %whole = vector.type_cast %a : memref<8xi32> to memref<vector<8xi32>>
        %v = memref.load %whole[] : memref<vector<8xi32>>
        %sum = vector.reduction <add>, %v : vector<8xi32> into i32
        return %sum : i32
      }";
    let a = Array1::from_iter(0..9);
    let sums =
        [a.slice(s![..8]), a.slice(s![1..])].map(|a| both::<i32>(source, |f| f.call_as((a,))));
    assert_eq!(sums, [28, 36]);
}

#[test]
fn a_product_may_have_a_static_size_of_zero() {
    for ty in ["f32", "i64"] {
        for [m, n, k] in [[0, 40, 9], [40, 0, 9], [14, 2, 0]] {
            let [a, b, c] = [[m, k], [k, n], [m, n]].map(|[r, c]| format!("memref<{r}x{c}x{ty}>"));
            let source = format!(
                "(%a: {a}, %b: {b}, %c: {c}) {{ linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})  return }}"
            );
            let ones = |shape| Array2::<i64>::ones(shape);
            let floats = |shape| Array2::<f32>::ones(shape);
            let is_unchanged = both(&source, |f| {
                let (mut c, mut real) = (ones([m, n]), floats([m, n]));
                match ty {
                    "f32" => f.call((&floats([m, k]), &floats([k, n]), &mut real))?,
                    _ => f.call((&ones([m, k]), &ones([k, n]), &mut c))?,
                };
                Ok(c == ones([m, n]) && real == floats([m, n]))
            });
            assert!(is_unchanged, "{source}");
        }
    }
}
