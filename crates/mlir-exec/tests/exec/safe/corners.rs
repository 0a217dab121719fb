//! Unusual forms of ops, whose checks are easy to get wrong.

use mlir_exec::{Compiler, ErrorKind};
use ndarray::{Array1, Array2, arr0, s};

use super::safe;
use crate::support::refused;

/// `body` sees arrays of 8 as `%m` and `%t`, one of 2 × 4 as `%rows`, and scalars as `%cell` and `%single`.
fn function(body: &str) -> String {
    format!(
        "!m = memref<?xi32>  !t = tensor<?xi32>  !v = vector<4xi32>  #id = affine_map<(i) -> (i)>
         func.func @f(%m: !m, %t: !t, %rows: memref<?x4xi32>, %cell: memref<i32>, %single: tensor<i32>, %n: index) {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %x = arith.constant 7 : i32
           %v = arith.constant dense<7> : !v
           %size = memref.dim %m, %c0 : !m
           %first = vector.create_mask %n : vector<4xi1>
           {body}
           return
         }}"
    )
}

#[test]
fn each_is_refused_just_where_it_leaves_its_array() {
    // Each has the last `%n` that is right, and one that is wrong.
    let cases = [
        (5, 6, "scf.for %i = %c0 to %n step %c1 { %at = arith.remui %i, %size : index  vector.store %v, %m[%at] : !m, !v }"),
        (5, 6, "scf.for %i = %c0 to %n step %c1 {
                  %last = arith.subi %size, %c1 : index  %low = arith.maxsi %i, %c0 : index
                  %at = arith.minsi %low, %last : index  vector.store %v, %m[%at] : !m, !v }"),
        (2, 3, "%mask = vector.create_mask %n, %size : vector<4x4xi1>  %all = arith.constant dense<7> : vector<4x4xi32>
                vector.maskedstore %rows[%c0, %c0], %mask, %all : memref<?x4xi32>, vector<4x4xi1>, vector<4x4xi32>"),
        (1, 2, "vector.maskedstore %cell[], %first, %v : memref<i32>, vector<4xi1>, !v"),
        (2, 3, "%at = arith.constant dense<[0, 1, 1000000, 0]> : !v  %all = vector.constant_mask [4] : vector<4xi1>
                %got = vector.mask %all { vector.gather %m[%c0] [%at], %first, %v : !m, !v, vector<4xi1>, !v into !v } : vector<4xi1> -> !v
                vector.store %got, %m[%c0] : !m, !v"),
        (0, -1, "%e = tensor.empty(%n) : !t  %full = linalg.fill ins(%x : i32) outs(%e : !t) -> !t
                 %p = tensor.pad %full low[9] high[0] { ^bb0(%i: index): tensor.yield %x : i32 } : !t to !t
                 %y = tensor.extract %p[%c0] : !t  memref.store %y, %m[%c0] : !m"),
        (1, 2, "%wide = tensor.expand_shape %single [] output_shape [%n] : tensor<i32> into !t"),
        (1, 0, "%part = tensor.extract_slice %t[0] [%n] [1] : !t to !t  %one = tensor.collapse_shape %part [] : !t into tensor<i32>"),
        (3, 1 << 32, "%e = tensor.empty(%n, %n) : tensor<?x?xi32>  %flat = tensor.collapse_shape %e [[0, 1]] : tensor<?x?xi32> into !t"),
        (4, 5, "%none = memref.alloc(%n, %c0) : memref<?x?xi32>
                linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (2 * i)>],
                  iterator_types = [\"parallel\", \"reduction\"]} ins(%none : memref<?x?xi32>) outs(%m : !m) {
                ^bb0(%a: i32, %sum: i32): %next = arith.addi %sum, %a : i32  linalg.yield %next : i32 }"),
        (0, 8, "%in = memref.alloc(%n) : !m
                linalg.generic {indexing_maps = [#id, affine_map<(i) -> (i + 9223372036854775800)>],
                  iterator_types = [\"parallel\"]} ins(%in : !m) outs(%m : !m) { ^bb0(%a: i32, %b: i32): linalg.yield %a : i32 }"),
        (8, 9, "%long = memref.alloc(%n) : !m  %short = memref.alloc(%c1) : !m
                linalg.generic {indexing_maps = [#id], iterator_types = [\"parallel\"]} outs(%long : !m) { ^bb0(%a: i32):
                  %i = linalg.index 0 : index
                  linalg.generic {indexing_maps = [#id], iterator_types = [\"parallel\"]} outs(%short : !m) {
                  ^bb0(%b: i32): memref.store %b, %m[%i] : !m  linalg.yield %b : i32 }
                  linalg.yield %a : i32 }"),
        (8, -1, "%zero = arith.constant 0 : i128  %one = arith.constant 1 : i128  %end = arith.index_castui %n : index to i128
                 scf.for %i = %zero to %end step %one : i128 { %at = arith.index_cast %i : i128 to index  memref.store %x, %m[%at] : !m }"),
        (0, 1, "scf.for %i = %c0 to %n step %c1 {
                  %none = memref.subview %m[2] [%i] [1] : !m to memref<?xi32, strided<[1], offset: 2>>
                  %a = memref.cast %none : memref<?xi32, strided<[1], offset: 2>> to memref<?xi32, strided<[1], offset: ?>>
                  %b = memref.cast %a : memref<?xi32, strided<[1], offset: ?>> to !m  linalg.fill ins(%x : i32) outs(%b : !m) }"),
    ];
    for (right, wrong, body) in cases {
        let kernel = safe(&function(body));
        let (mut m, t, mut rows) = (
            Array1::<i32>::zeros(8),
            Array1::<i32>::zeros(8),
            Array2::<i32>::zeros((2, 4)),
        );
        let mut call =
            |n: i64| kernel.call((&mut m, &t, &mut rows, &mut arr0(0_i32), &arr0(0_i32), n));
        call(right).unwrap_or_else(|error| panic!("{body}: {error}"));
        let error = call(wrong).expect_err(body);
        assert!(
            [ErrorKind::Kernel, ErrorKind::Shape].contains(&error.kind()),
            "{error}"
        );
    }
}

#[test]
fn a_mask_must_fit_its_vector() {
    let source = function(
        "%mask = vector.create_mask %n, %n : vector<2x1xi1>  %all = arith.constant dense<7> : vector<2x8xi32>
         vector.compressstore %m[%c0], %mask, %all : !m, vector<2x1xi1>, vector<2x8xi32>",
    );
    refused(
        Compiler::new().compile_safe(&source),
        ErrorKind::Compile,
        &["mask", "does not fit"],
    );
}

#[test]
fn the_elements_that_an_op_does_not_write_are_kept() {
    let source = "
        func.func @f(%t: tensor<4x8xi32>, %none: tensor<?x?xi32>, %first: tensor<?xi32>) -> (tensor<4x8xi32>, tensor<?xi32>) {
          %c0 = arith.constant 0 : index
          %v = arith.constant dense<7> : vector<8xi32>
          %row = vector.transfer_write %v, %t[%c0, %c0] {in_bounds = [true]} : vector<8xi32>, tensor<4x8xi32>
          %last = linalg.reduce ins(%none : tensor<?x?xi32>) outs(%first : tensor<?xi32>) dimensions = [1]
            (%x: i32, %old: i32) { %unused = arith.addi %x, %old : i32  linalg.yield %x : i32 }
          return %row, %last : tensor<4x8xi32>, tensor<?xi32>
        }";
    for optimize in [true, false] {
        let program = Compiler::new()
            .optimize(optimize)
            .compile_safe(source)
            .unwrap();
        let (mut t, first) = (Array2::from_elem((4, 8), 5), Array1::from_elem(99, 5));
        let arguments = (&t, &Array2::<i32>::zeros((99, 0)), &first);
        let results: (Array2<i32>, Array1<i32>) =
            program.kernel("f").unwrap().call_as(arguments).unwrap();
        t.slice_mut(s![0, ..]).fill(7);
        assert_eq!(results, (t, first));
    }
}
