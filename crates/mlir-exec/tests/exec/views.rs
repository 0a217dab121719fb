//! Slices, casts and reshapes whose sizes or strides MLIR's own folds and bufferization get wrong.

use ndarray::{Array1, Array2, Axis, array, s};

use crate::support::*;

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
fn a_slice_drops_the_dimension_that_its_type_says() {
    let memref = "(%x: !any, %n: index) -> !row {
        %c1 = arith.constant 1 : index
        %s = memref.subview %x[1, 0, 0] [%c1, %n, 1] [1, 1, 1] : !any to !row
        return %s : !row
      }"
    .replace("!any", "memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>")
    .replace("!row", "memref<?x?xi32, strided<[?, ?], offset: ?>>");
    let tensor = "(%x: tensor<?x?x?xi32> {bufferization.buffer_layout = strided<[?, ?, ?], offset: ?>}, %n: index) -> tensor<?x?xi32> {
        %c1 = arith.constant 1 : index
        %s = tensor.extract_slice %x[1, 0, 0] [%c1, %n, 1] [1, 1, 1] : tensor<?x?x?xi32> to tensor<?x?xi32>
        return %s : tensor<?x?xi32>
      }";
    let x = array![[[1], [2], [3]], [[4], [5], [6]]];
    for source in [&memref, tensor] {
        assert_eq!(
            both::<Array2<i32>>(source, |f| f.call_as((&x, 3_usize))),
            array![[4, 5, 6]]
        );
    }
}

#[test]
fn bufferization_makes_subviews_that_verify() {
    let source = "(%x: tensor<3x1x1xi32>, %none: tensor<?x1xi32>) -> tensor<1x1xi32> {
        %s = tensor.extract_slice %x[2, 0, 0] [1, 1, 1] [2, 1, 2] : tensor<3x1x1xi32> to tensor<1x1xi32>
        %r = tensor.concat dim(0) %s, %none : (tensor<1x1xi32>, tensor<?x1xi32>) -> tensor<1x1xi32>
        return %r : tensor<1x1xi32>
      }";
    let (x, none) = (array![[[1]], [[2]], [[3]]], Array2::<i32>::zeros((0, 1)));
    assert_eq!(
        both::<Array2<i32>>(source, |f| f.call_as((&x, &none))),
        array![[3]]
    );
}

#[test]
fn slices_that_drop_dimensions_are_joined_at_their_own_sizes() {
    // A module with a sparse tensor is bufferized by another pass.
    let sparse =
        "tensor<1x?xi32, #sparse_tensor.encoding<{map = (i, j) -> (i: dense, j: compressed)}>>";
    let through_sparse = format!(
        "%p = sparse_tensor.convert %both : tensor<1x?xi32> to {sparse}
         %r = sparse_tensor.convert %p : {sparse} to tensor<1x?xi32>
         return %r"
    );
    let x = Array1::from_iter(0..24).into_shape_with_order((2, 3, 2, 2));
    let x = x.unwrap();
    for end in ["return %both", &through_sparse] {
        let source = format!(
            "(%x: tensor<2x3x2x2xi32>, %n: index, %step: index) -> tensor<1x?xi32> {{
              %s = tensor.extract_slice %x[1, 0, 1, 1] [1, %n, 1, 1] [%step, %step, 2, %step] : tensor<2x3x2x2xi32> to tensor<1x?xi32>
              %both = tensor.concat dim(1) %s, %s : (tensor<1x?xi32>, tensor<1x?xi32>) -> tensor<1x?xi32>
              {end} : tensor<1x?xi32>
            }}"
        );
        assert_eq!(
            both::<Array2<i32>>(&source, |f| f.call_as((&x, 2_usize, 2_usize))),
            array![[15, 23, 15, 23]]
        );
    }
}

#[test]
fn the_corner_of_an_array_is_not_taken_to_be_contiguous() {
    let from_memref = "(%m: memref<3x4xi32>, %n: index) -> tensor<?x?xi32> {
        %v = memref.subview %m[0, 0] [%n, %n] [1, 1] : memref<3x4xi32> to memref<?x?xi32, strided<[4, 1]>>
        %t = bufferization.to_tensor %v restrict : memref<?x?xi32, strided<[4, 1]>> to tensor<?x?xi32>";
    let from_update = "(%x: tensor<3x4xi32>, %n: index) -> tensor<?x?xi32> {
        %zero = arith.constant 0 : i32
        %first = arith.constant 0 : index
        %y = tensor.insert %zero into %x[%n, %n] : tensor<3x4xi32>
        %s = tensor.extract_slice %y[0, 0] [%n, %n] [1, 1] : tensor<3x4xi32> to tensor<?x?xi32>
        %t = tensor.insert %zero into %s[%first, %first] : tensor<?x?xi32>";
    let x = array![[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]];
    let sparse =
        "tensor<?x?xi32, #sparse_tensor.encoding<{map = (i, j) -> (i: dense, j: compressed)}>>";
    let unranked = "%u = tensor.cast %t : tensor<?x?xi32> to tensor<*xi32>
        %shape = tensor.from_elements %n, %n : tensor<2xindex>
        %a = tensor.reshape %u(%shape) : (tensor<*xi32>, tensor<2xindex>) -> tensor<?x?xi32>";
    let beside_sparse = format!(
        "{unranked}
        %p = sparse_tensor.convert %t : tensor<?x?xi32> to {sparse}
        %b = sparse_tensor.convert %p : {sparse} to tensor<?x?xi32>"
    );
    let uses = [
        ("", "%t, %t"),
        (unranked, "%a, %a"),
        (&beside_sparse, "%a, %b"),
    ];
    for start in [from_memref, from_update] {
        for (middle, terms) in uses {
            let source = format!(
            "{start}
              {middle}
              %e = tensor.empty(%n, %n) : tensor<?x?xi32>
              %r = linalg.add ins({terms} : tensor<?x?xi32>, tensor<?x?xi32>) outs(%e : tensor<?x?xi32>) -> tensor<?x?xi32>
              return %r : tensor<?x?xi32>
            }}"
        );
            assert_eq!(
                both::<Array2<i32>>(&source, |f| f.call_as((&x, 2_usize))),
                array![[0, 2], [8, 10]]
            );
        }
    }
}

#[test]
fn a_loop_over_the_axes_of_a_scalar_compiles() {
    for kind in ["tensor", "memref"] {
        let source = format!(
            "(%x: {kind}<i32>, %start: index) -> index {{
              %any = {kind}.cast %x : {kind}<i32> to {kind}<*xi32>
              %rank = {kind}.rank %any : {kind}<*xi32>
              %one = arith.constant 1 : index
              %count = scf.for %axis = %start to %rank step %one iter_args(%count = %one) -> index {{
                %size = {kind}.dim %any, %axis : {kind}<*xi32>
                %next = arith.muli %count, %size : index
                scf.yield %next : index
              }}
              return %count : index
            }}"
        );
        let x = ndarray::arr0(7);
        assert_eq!(both::<usize>(&source, |f| f.call_as((&x, 0_usize))), 1);
    }
}

#[test]
fn empty_slices_compile() {
    let source = "(%t: tensor<3x4xi32>, %m: memref<3x4xi32>, %n: index) -> (tensor<3x4xi32>, memref<0xi32, strided<[2], offset: 4>>, memref<?xi32, strided<[1]>>) {
        %c0 = arith.constant 0 : index
        %none = tensor.extract_slice %t[1, 0] [1, 0] [1, 2] : tensor<3x4xi32> to tensor<0xi32>
        %same = tensor.insert_slice %none into %t[2, 0] [1, 0] [1, 2] : tensor<0xi32> into tensor<3x4xi32>
        %view = memref.subview %m[1, 0] [1, 0] [1, 2] : memref<3x4xi32> to memref<0xi32, strided<[2], offset: 4>>
        %empty = memref.alloc(%c0) : memref<?xi32>
        %start = memref.subview %empty[0] [%n] [1] : memref<?xi32> to memref<?xi32, strided<[1]>>
        return %same, %view, %start : tensor<3x4xi32>, memref<0xi32, strided<[2], offset: 4>>, memref<?xi32, strided<[1]>>
      }";
    let x = Array2::from_elem((3, 4), 7);
    let found: (Array2<i32>, Array1<i32>, Array1<i32>) =
        both(source, |f| f.call_as((&x, &x, 0_usize)));
    assert_eq!(found, (x, array![], array![]));
}
