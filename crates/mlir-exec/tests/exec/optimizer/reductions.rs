//! The schedules of reductions that only some sizes reach.

use fastrand::Rng;
use mlir_exec::{Argument, Compiler, ElementType as E, Kernel};
use ndarray::{Array1, Array2};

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
