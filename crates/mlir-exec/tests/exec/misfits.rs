//! Sizes, types and names that MLIR's lowering takes on trust.

use mlir_exec::{Buffer, Compiler, ErrorKind};
use ndarray::{Array1, Array2, ArrayView2, Ix1, Ix2, array};

use crate::support::{compile, compile_with, refused};

#[test]
fn pads_joins_insertions_and_unranked_copies_check_their_sizes() {
    let program = compile(
        "!t = tensor<?xf32>
        func.func @pad(%a: !t, %low: index) -> tensor<4xf32> {
          %zero = arith.constant 0.0 : f32
          %r = tensor.pad %a low[%low] high[1] { ^fill(%i: index): tensor.yield %zero : f32 } : !t to tensor<4xf32>
          return %r : tensor<4xf32>
        }
        func.func @join(%a: !t, %b: !t) -> tensor<4xf32> {
          %r = tensor.concat dim(0) %a, %b : (!t, !t) -> tensor<4xf32>
          return %r : tensor<4xf32>
        }
        func.func @set_row(%row: !t, %all: tensor<?x?xf32>) -> tensor<?x?xf32> {
          %c1 = arith.constant 1 : index
          %n = tensor.dim %all, %c1 : tensor<?x?xf32>
          %r = tensor.insert_slice %row into %all[0, 0] [1, %n] [1, 1] : !t into tensor<?x?xf32>
          return %r : tensor<?x?xf32>
        }
        func.func @copy(%a: memref<*xf32>, %b: memref<*xf32>) {
          memref.copy %a, %b : memref<*xf32> to memref<*xf32>
          return
        }",
    );
    let [pad, join, set_row, copy] =
        ["pad", "join", "set_row", "copy"].map(|name| program.kernel(name).unwrap());
    let (two, mut five, square) = (
        array![1f32, 2.0],
        Array1::<f32>::zeros(5),
        Array2::<f32>::zeros((2, 2)),
    );
    let padded: Buffer<f32, Ix1> = pad.call_as((&two, 1usize)).unwrap();
    assert_eq!(padded, array![0.0, 1.0, 2.0, 0.0]);
    refused(pad.call((&five, -2isize)), ErrorKind::Shape, &["-2"]);
    refused(
        pad.call((&five, 1usize)),
        ErrorKind::Shape,
        &["be 4", "be 7"],
    );
    let joined: Buffer<f32, Ix1> = join.call_as((&two, &two)).unwrap();
    assert_eq!(joined, array![1.0, 2.0, 1.0, 2.0]);
    refused(
        join.call((&two, &five)),
        ErrorKind::Shape,
        &["be 4", "be 7"],
    );
    let set: Buffer<f32, Ix2> = set_row.call_as((&two, &square)).unwrap();
    assert_eq!(set, array![[1.0, 2.0], [0.0, 0.0]]);
    refused(
        set_row.call((&five, &square)),
        ErrorKind::Shape,
        &["be 2", "is 5"],
    );
    refused(
        copy.call((&two, &mut five)),
        ErrorKind::Shape,
        &["[2] and [5]"],
    );
    assert_eq!(five, Array1::zeros(5));
}

#[test]
fn reshapes_without_a_rank_check_their_sizes_and_strides() {
    let program = compile(
        "func.func @from(%t: tensor<*xf32>, %sizes: tensor<1xi64>) -> tensor<?xf32> {
          %r = tensor.reshape %t(%sizes) : (tensor<*xf32>, tensor<1xi64>) -> tensor<?xf32>
          return %r : tensor<?xf32>
        }
        func.func @to(%t: tensor<?x?xf32>, %sizes: tensor<?xi64>) -> tensor<?xf32> {
          %u = tensor.reshape %t(%sizes) : (tensor<?x?xf32>, tensor<?xi64>) -> tensor<*xf32>
          %r = tensor.cast %u : tensor<*xf32> to tensor<?xf32>
          return %r : tensor<?xf32>
        }
        func.func @view(%m: memref<*xf32>, %sizes: memref<1xi64>) -> memref<?xf32> {
          %r = memref.reshape %m(%sizes) : (memref<*xf32>, memref<1xi64>) -> memref<?xf32>
          return %r : memref<?xf32>
        }
        func.func @viewed(%m: memref<*xf32>, %sizes: tensor<1xi64>) -> tensor<?xf32> {
          %t = bufferization.to_tensor %m restrict : memref<*xf32> to tensor<*xf32>
          %r = tensor.reshape %t(%sizes) : (tensor<*xf32>, tensor<1xi64>) -> tensor<?xf32>
          return %r : tensor<?xf32>
        }",
    );
    let (mut square, four) = (array![[1f32, 2.0], [3.0, 4.0]], array![4i64]);
    for name in ["from", "to", "view", "viewed"] {
        let kernel = program.kernel(name).unwrap();
        let flat: Buffer<f32, Ix1> = kernel.call_as((&mut square, &four)).unwrap();
        assert_eq!(flat, array![1.0, 2.0, 3.0, 4.0]);
        refused(
            kernel.call((&mut square, &array![1000i64])),
            ErrorKind::Shape,
            &["4 elements into 1000"],
        );
        if name.starts_with("view") {
            let transposed = square.view_mut().reversed_axes();
            refused(
                kernel.call((transposed, &four)),
                ErrorKind::Layout,
                &["reshape needs", "stride"],
            );
        }
    }
}

#[test]
fn checked_covers_affine_divisions_and_masked_transfers() {
    let source = "
        func.func @divide(%a: index, %n: index) -> index {
          %r = affine.apply affine_map<(d)[s] -> (d floordiv s)>(%a)[%n]
          return %r : index
        }
        func.func @sum(%a: memref<?xf32>, %n: index) -> f32 {
          %c0 = arith.constant 0 : index
          %zero = arith.constant 0.0 : f32
          %mask = vector.create_mask %n : vector<8xi1>
          %lanes = vector.mask %mask {
            vector.transfer_read %a[%c0], %zero {in_bounds = [true]} : memref<?xf32>, vector<8xf32>
          } : vector<8xi1> -> vector<8xf32>
          %sum = vector.reduction <add>, %lanes : vector<8xf32> into f32
          return %sum : f32
        }";
    let program = compile_with(Compiler::new().checked(true), source);
    let [divide, sum] = ["divide", "sum"].map(|name| program.kernel(name).unwrap());
    assert_eq!(divide.call_as::<usize>((7usize, 2usize)).unwrap(), 3);
    refused(
        divide.call((7usize, 0usize)),
        ErrorKind::Kernel,
        &["division by zero"],
    );
    let three = Array1::<f32>::ones(3);
    assert_eq!(sum.call_as::<f32>((&three, 3usize)).unwrap(), 3.0);
    refused(sum.call((&three, 4usize)), ErrorKind::Kernel, &["index 3"]);
}

#[test]
fn names_that_llvm_knows_keep_their_own_meaning() {
    let source = "
        func.func private @labs(i64) -> i64
        func.func @abs(%x: i32) -> i32 { return %x : i32 }
        func.func @llvm.own(%x: i64) -> i64 {
          %y = call @labs(%x) : (i64) -> i64
          return %y : i64
        }";
    let program = compile_with(Compiler::new().callback("labs", |x: i64| 2 * x), source);
    let [abs, own] = ["abs", "llvm.own"].map(|name| program.kernel(name).unwrap());
    assert_eq!(abs.call_as::<i32>((-1,)).unwrap(), -1);
    assert_eq!(own.call_as::<i64>((-1i64,)).unwrap(), -2);
}

#[test]
fn a_callback_gets_no_view_that_ndarray_cannot_count() {
    let source = "
        !wide = memref<?x?xf32, strided<[0, 0]>>
        func.func private @count(!wide) -> index
        func.func @f(%x: memref<1xf32>, %n: index) -> index {
          %wide = memref.reinterpret_cast %x to offset: [0], sizes: [%n, %n], strides: [0, 0] : memref<1xf32> to !wide
          %count = call @count(%wide) : (!wide) -> index
          return %count : index
        }";
    let compiler = Compiler::new().callback("count", |x: ArrayView2<f32>| x.len());
    let (kernel, x) = (
        compile_with(compiler, source).kernel("f").unwrap(),
        array![1f32],
    );
    assert_eq!(kernel.call_as::<usize>((&x, 3usize)).unwrap(), 9);
    refused(
        kernel.call((&x, 1usize << 40)),
        ErrorKind::Callback,
        &["impossible shape"],
    );
}
