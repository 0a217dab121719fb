//! The schedules of reductions that only some sizes reach.

use fastrand::Rng;
use mlir_exec::{Argument, Compiler, ElementType as E, Kernel};
use ndarray::{Array1, Array2, arr0, s};

use super::arrays::{Array, Equality, Layout};
use super::{VECTOR_BITS, assert_same, compile, explain, stock};

fn search(predicate: &str, keep: &str) -> String {
    format!(
        "func.func @kernel(%a: memref<?x?xf32>, %best: memref<?xf32>, %places: memref<?xi64>) {{
           linalg.generic {{
             indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
             iterator_types = [\"parallel\", \"reduction\"]
           }} ins(%a : memref<?x?xf32>) outs(%best, %places : memref<?xf32>, memref<?xi64>) {{
           ^bb0(%x: f32, %most: f32, %place: i64):
             %j = linalg.index 1 : index
             %here = arith.index_cast %j : index to i64
             %better = arith.cmpf {predicate}, %x, %most : f32
             %next = {keep} : f32
             %where = arith.select %better, %here, %place : i64
             linalg.yield %next, %where : f32, i64
           }}
           return
         }}"
    )
}

fn found(kernel: &Kernel, keys: &Array2<f32>, initial: f32) -> (Array1<u32>, Array1<i64>) {
    let mut best = Array1::from_elem(keys.nrows(), initial);
    let mut places = Array1::from_elem(keys.nrows(), -7_i64);
    let arguments = [keys.into(), Argument::from(&mut best), (&mut places).into()];
    kernel.call(arguments).unwrap();
    let bits = |x: f32| if x.is_nan() { u32::MAX } else { x.to_bits() };
    (best.mapv(bits), places)
}

#[test]
fn a_search_in_parts_finds_what_a_plain_loop_does() {
    const LENGTH: usize = 300_007;
    let mut rng = Rng::with_seed(1);
    for (predicate, keep) in [
        ("ogt", "arith.select %better, %x, %most"),
        ("oge", "arith.select %better, %x, %most"),
        ("ogt", "arith.maximumf %x, %most"),
        ("oge", "arith.maximumf %x, %most"),
    ] {
        let source = search(predicate, keep);
        let (optimized, plain) = (compile(Compiler::new(), &source), stock(&source));
        let sized = source.replace("?x?", &format!("2x{LENGTH}"));
        let report = explain(&compile(Compiler::new(), &sized));
        assert!(report.contains("in parts, parallel"), "{report}");
        let peaks: [&[f32]; 5] = [&[], &[3.0], &[3.0; 9], &[0.0, -0.0], &[3.0, f32::NAN, 4.0]];
        for (peaks, ground) in peaks.iter().flat_map(|peaks| [(peaks, -1.0), (peaks, 0.0)]) {
            let mut keys = Array2::from_elem((2, LENGTH), ground);
            for &peak in *peaks {
                keys[[0, rng.usize(..LENGTH)]] = peak;
                keys[[1, LENGTH - 1 - rng.usize(..20)]] = peak;
            }
            for initial in [f32::NEG_INFINITY, 3.0, 9.0, f32::NAN] {
                assert_eq!(
                    found(&optimized, &keys, initial),
                    found(&plain, &keys, initial),
                    "{predicate}, {keep}: {peaks:?} on {ground} from {initial}"
                );
            }
        }
    }
}

#[test]
fn rows_abreast_count_each_element_once() {
    let types = [
        (E::F32, E::F32, "f32", "f32"),
        (E::F64, E::F64, "f64", "f64"),
        (E::I8, E::I32, "i8", "i32"),
        (E::Complex32, E::Complex32, "complex<f32>", "complex<f32>"),
    ];
    let mut rng = Rng::with_seed(2);
    for ((narrow, wide, from, to), bits) in types.into_iter().zip(VECTOR_BITS.into_iter().cycle()) {
        let (a, x, y) = (
            format!("memref<?x?x{from}>"),
            format!("memref<?x{from}>"),
            format!("memref<?x{to}>"),
        );
        let source = format!(
            "func.func @kernel(%a: {a}, %x: {x}, %y: {y}) {{
               linalg.matvec ins(%a, %x : {a}, {x}) outs(%y : {y})
               return
             }}"
        );
        let (optimized, plain) = (
            compile(Compiler::new().max_vector_bits(bits), &source),
            stock(&source),
        );
        let sizes = (3..=34).map(|columns| [4 + columns % 5, columns]);
        for [rows, columns] in sizes.chain([[5, 40_001], [3001, 21]]) {
            let arguments = [
                Array::whole(narrow, &[rows, columns], 1..=4, &mut rng),
                Array::whole(narrow, &[columns], 1..=4, &mut rng),
                Array::whole(wide, &[rows], -9..=9, &mut rng),
            ];
            assert_same(&optimized, &plain, &arguments, Equality::Bits, &source);
        }
    }
}

#[test]
fn rows_abreast_take_any_strides() {
    let (a, y) = (
        "memref<?x?xf32, strided<[?, ?], offset: ?>>",
        "memref<?xf32, strided<[?], offset: ?>>",
    );
    let source = format!(
        "func.func @kernel(%a: {a}, %y: {y}) {{
           linalg.reduce {{ arith.addf }} ins(%a : {a}) outs(%y : {y}) dimensions = [1]
           return
         }}"
    );
    let (optimized, plain) = (compile(Compiler::new(), &source), stock(&source));
    let mut rng = Rng::with_seed(3);
    for columns in 3..=50 {
        let rows = rng.usize(4..14);
        let arguments = [&[rows, columns][..], &[rows]].map(|shape| {
            Array::new(E::F32, shape, Layout::Scattered, &mut rng, |rng| {
                rng.i32(1..9).into()
            })
        });
        assert_same(&optimized, &plain, &arguments, Equality::Bits, &source);
    }
}

#[test]
fn sums_of_narrow_products_wrap_as_plain_loops_do() {
    let mut rng = Rng::with_seed(4);
    for (narrow, from, cast, least) in [
        (E::I8, "i8", "signed", -128),
        (E::I8, "i8", "unsigned", -128),
        (E::I16, "i16", "signed", -32_768),
        (E::I16, "i16", "unsigned", -32_768),
    ] {
        let (a, y) = (format!("memref<?x?x{from}>"), "memref<?x?xi32>");
        let source = format!(
            "func.func @kernel(%a: {a}, %x: {a}, %y: {y}) {{
               linalg.matmul {{cast = #linalg.type_fn<cast_{cast}>}} ins(%a, %x : {a}, {a}) outs(%y : {y})
               return
             }}"
        );
        let plain = stock(&source);
        for bits in VECTOR_BITS {
            let optimized = compile(Compiler::new().max_vector_bits(bits), &source);
            for [rows, steps] in [[1, 300], [2, 67], [9, 16], [6, 47], [5, 64], [7, 1001]] {
                for range in [least..=least, least..=-1 - least] {
                    let arguments = [
                        Array::whole(narrow, &[rows, steps], range.clone(), &mut rng),
                        Array::whole(narrow, &[steps, 1], range, &mut rng),
                        Array::whole(E::I32, &[rows, 1], -9..=9, &mut rng),
                    ];
                    assert_same(&optimized, &plain, &arguments, Equality::Bits, &source);
                }
            }
        }
    }
}

#[test]
fn extrema_keep_nan_and_order_the_zeros() {
    const VALUES: [f64; 6] = [0.0, -0.0, 1.5, -1.5, f64::NEG_INFINITY, f64::NAN];
    let mut rng = Rng::with_seed(5);
    for ((element, ty), op) in [(E::F32, "f32"), (E::F64, "f64")]
        .into_iter()
        .flat_map(|ty| [(ty, "maximumf"), (ty, "minimumf")])
    {
        let (a, y) = (format!("memref<?x?x{ty}>"), format!("memref<?x{ty}>"));
        let source = format!(
            "func.func @kernel(%a: {a}, %b: {a}, %y: {y}) {{
               linalg.reduce {{ arith.{op} }} ins(%a : {a}) outs(%y : {y}) dimensions = [1]
               linalg.map {{ arith.{op} }} ins(%a, %b : {a}, {a}) outs(%b : {a})
               return
             }}"
        );
        let plain = stock(&source);
        for bits in VECTOR_BITS {
            let optimized = compile(Compiler::new().max_vector_bits(bits), &source);
            for (kinds, columns) in [(2, 5), (2, 40), (5, 70), (6, 9), (6, 70)] {
                let arguments = [&[60, columns][..], &[60, columns], &[60]].map(|shape| {
                    Array::new(element, shape, Layout::Dense, &mut rng, |rng| {
                        VALUES[rng.usize(..kinds)]
                    })
                });
                assert_same(&optimized, &plain, &arguments, Equality::Bits, &source);
            }
        }
    }
}

/// A product and a sum along each row, which also stores each product.
fn running_products(from: &str, to: &str, widen: &str, [multiply, add]: [&str; 2]) -> String {
    let (a, products, sums) = (
        format!("memref<?x?x{from}>"),
        format!("memref<?x?x{to}>"),
        format!("memref<?x{to}>"),
    );
    format!(
        "#all = affine_map<(i, j) -> (i, j)>
         func.func @kernel(%a: {a}, %products: {products}, %sums: {sums}) {{
           linalg.generic {{
             indexing_maps = [#all, #all, affine_map<(i, j) -> (i)>],
             iterator_types = [\"parallel\", \"reduction\"]
           }} ins(%a : {a}) outs(%products, %sums : {products}, {sums}) {{
           ^bb0(%x: {from}, %unused: {to}, %sum: {to}):
             %wide = {widen}
             %product = {multiply} %wide, %wide : {to}
             %next = {add} %sum, %product : {to}
             linalg.yield %product, %next : {to}, {to}
           }}
           return
         }}"
    )
}

#[test]
fn long_rows_count_each_element_once_wherever_they_start() {
    let (ints, floats) = (["arith.muli", "arith.addi"], ["arith.mulf", "arith.addf"]);
    let cases = [
        (E::F32, E::F32, "f32", "f32", "arith.negf %x : f32", floats),
        (
            E::F16,
            E::F64,
            "f16",
            "f64",
            "arith.extf %x : f16 to f64",
            floats,
        ),
        (
            E::I8,
            E::I32,
            "i8",
            "i32",
            "arith.extsi %x : i8 to i32",
            ints,
        ),
        (
            E::Bool,
            E::Bool,
            "i1",
            "i1",
            "arith.ori %x, %x : i1",
            ["arith.andi", "arith.xori"],
        ),
        (
            E::Complex32,
            E::Complex32,
            "complex<f32>",
            "complex<f32>",
            "complex.neg %x : complex<f32>",
            ["complex.mul", "complex.add"],
        ),
    ];
    let mut rng = Rng::with_seed(5);
    for (narrow, wide, from, to, widen, operations) in cases {
        let source = running_products(from, to, widen, operations);
        let (optimized, plain) = (compile(Compiler::new(), &source), stock(&source));
        // With an odd length, the rows start at every place in a cache line.
        for shape in [[65, 7001], [2, 100_003], [19, 255], [19, 256]] {
            let arguments = [(narrow, &shape[..]), (wide, &shape), (wide, &shape[..1])]
                .map(|(element, shape)| Array::whole(element, shape, -3..=3, &mut rng));
            assert_same(&optimized, &plain, &arguments, Equality::Bits, from);
        }
    }
}

#[test]
fn the_bits_of_a_sum_do_not_depend_on_its_address() {
    let kernel = compile(
        Compiler::new(),
        "func.func @kernel(%a: memref<?xf32>, %b: memref<?xf32>, %sum: memref<f32>) {
           linalg.dot ins(%a, %b : memref<?xf32>, memref<?xf32>) outs(%sum : memref<f32>)
           return
         }",
    );
    let mut rng = Rng::with_seed(6);
    for length in [3072, 3073, 4096, 5001, 1_000_003] {
        let [a, b] = [(); 2].map(|()| Array1::from_shape_simple_fn(length, || rng.f32() - 0.5));
        let mut memory = Array1::zeros(length + 16);
        let sums = (0..16).map(|start| {
            let mut moved = memory.slice_mut(s![start..start + length]);
            moved.assign(&a);
            let mut sum = arr0(0.0_f32);
            kernel.call((moved.view(), &b, &mut sum)).unwrap();
            sum[()]
        });
        let sums: Vec<_> = sums.collect();
        assert_eq!(sums, [sums[0]; 16], "{length}");
        let exact = a.mapv(f64::from).dot(&b.mapv(f64::from));
        assert!((f64::from(sums[0]) - exact).abs() < 1e-3, "{length}");
    }
}
