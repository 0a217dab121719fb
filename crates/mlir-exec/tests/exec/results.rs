use mlir_exec::{Buffer, ErrorKind};
use ndarray::{Array1, Array2, ArrayD, Ix1, Ix2, array, s};

use crate::support::*;

const SOURCE: &str = r#"
!v = memref<?xf64>
!any = memref<?xf64, strided<[?], offset: ?>>
memref.global "private" constant @table : memref<3xi32> = dense<[7, 8, 9]>
func.func private @iota(%n: index) -> !v {
  %buffer = memref.alloc(%n) : !v
  affine.for %i = 0 to %n {
    %integer = arith.index_cast %i : index to i64
    %float = arith.sitofp %integer : i64 to f64
    affine.store %float, %buffer[%i] : !v
  }
  return %buffer : !v
}
func.func @twice(%n: index) -> (!v, index, !v) {
  %unused = call @iota(%n) : (index) -> !v
  %buffer = call @iota(%n) : (index) -> !v
  return %buffer, %n, %buffer : !v, index, !v
}
func.func @view(%start: index, %count: index, %step: index) -> !any {
  %n = arith.constant 10 : index
  %buffer = call @iota(%n) : (index) -> !v
  %view = memref.reinterpret_cast %buffer to offset: [%start], sizes: [%count], strides: [%step] : !v to !any
  return %view : !any
}
func.func @unranked(%n: index) -> memref<*xf64> {
  %buffer = call @iota(%n) : (index) -> !v
  %any = memref.cast %buffer : !v to memref<*xf64>
  return %any : memref<*xf64>
}
func.func @constant() -> (memref<3xi32>, tensor<2xi32>) {
  %table = memref.get_global @table : memref<3xi32>
  %pair = arith.constant dense<[1, 2]> : tensor<2xi32>
  return %table, %pair : memref<3xi32>, tensor<2xi32>
}
func.func @same(%a: memref<*xf64>) -> memref<*xf64> { return %a : memref<*xf64> }
func.func @negate(%a: tensor<?xf64>) -> (tensor<?xf64>, tensor<?xf64>) {
  %r = linalg.negf ins(%a : tensor<?xf64>) outs(%a : tensor<?xf64>) -> tensor<?xf64>
  return %r, %a : tensor<?xf64>, tensor<?xf64>
}
func.func @poke(%a: tensor<?xf64>, %x: f64) -> tensor<?xf64> {
  %i = arith.constant 0 : index
  %r = tensor.insert %x into %a[%i] : tensor<?xf64>
  return %r : tensor<?xf64>
}
func.func @every_other(%a: tensor<4xf64>) -> tensor<2xf64> {
  %r = tensor.extract_slice %a[1] [2] [2] : tensor<4xf64> to tensor<2xf64>
  return %r : tensor<2xf64>
}"#;

type Line = Buffer<f64, Ix1>;

#[test]
fn every_kind_of_returned_buffer_becomes_an_owning_array() {
    let program = compile(SOURCE);
    let kernel = |name| program.kernel(name).unwrap();
    let (mut first, n, second): (Line, usize, Line) = kernel("twice").call_as((3usize,)).unwrap();
    let views = [(2, 3, 2), (9, 3, -4), (5, 3, 0), (0, 0, 1)]
        .map(|cut: (i64, i64, i64)| kernel("view").call_as::<Line>(cut).unwrap());
    let (mut table, pair): (Buffer<i32, Ix1>, Array1<i32>) =
        kernel("constant").call_as(()).unwrap();
    table[0] = 0;
    assert_eq!(
        kernel("constant")
            .call_as::<(Array1<i32>, Array1<i32>)>(())
            .unwrap()
            .0,
        array![7, 8, 9]
    );
    let unranked: Line = kernel("unranked").call_as((2usize,)).unwrap();
    refused(
        kernel("unranked").call_as::<Buffer<f64, Ix2>>((2usize,)),
        ErrorKind::Shape,
        &["rank 2"],
    );
    refused(
        kernel("view").call((0i64, -1i64, 1i64)),
        ErrorKind::Kernel,
        &["-1 is negative"],
    );
    let mut grid = Array2::from_shape_fn((2, 3), |(i, j)| (3 * i + j) as f64);
    let same: ArrayD<f64> = kernel("same")
        .call_as((grid.slice(s![.., ..;-2]),))
        .unwrap();
    grid.fill(0.0);
    drop(program);

    first[0] = 5.0;
    assert_eq!(
        (first.to_vec(), n, second.to_vec()),
        (vec![5.0, 1.0, 2.0], 3, vec![0.0, 1.0, 2.0])
    );
    assert_eq!(
        views.map(|view| view.to_vec()),
        [
            vec![2.0, 4.0, 6.0],
            vec![9.0, 5.0, 1.0],
            vec![5.0; 3],
            vec![]
        ]
    );
    assert_eq!((table.to_vec(), pair), (vec![0, 8, 9], array![1, 2]));
    assert_eq!(unranked, array![0.0, 1.0]);
    assert_eq!(same, array![[2.0, 0.0], [5.0, 3.0]].into_dyn());
}

#[test]
fn tensor_arguments_are_never_overwritten() {
    let program = compile(SOURCE);
    let mut x = array![1.0, 2.0, 3.0, 4.0];
    let (negated, same): (Line, Line) = program
        .kernel("negate")
        .unwrap()
        .call_as((&mut x,))
        .unwrap();
    let poked: Line = program
        .kernel("poke")
        .unwrap()
        .call_as((&negated, 9.0))
        .unwrap();
    assert_eq!(poked, array![9.0, -2.0, -3.0, -4.0]);
    assert_eq!(negated, -&x);
    assert_eq!(same, array![1.0, 2.0, 3.0, 4.0]);
    assert_eq!(
        program
            .kernel("every_other")
            .unwrap()
            .call_as::<Line>((&x,))
            .unwrap(),
        array![2.0, 4.0]
    );
}

#[test]
fn results_and_temporaries_are_freed() {
    in_own_process(&[], || {
        let twice = compile(SOURCE).kernel("twice").unwrap();
        let loops = compile(
            "!t = tensor<?xf64>
             func.func @carried(%a: !t, %n: index) -> !t {
               %c0 = arith.constant 0 : index
               %c1 = arith.constant 1 : index
               %r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %a) -> !t {
                 %size = tensor.dim %old, %c0 : !t
                 %new = tensor.generate %size {
                 ^bb0(%j: index):
                   %first = tensor.extract %old[%c0] : !t
                   %x = tensor.extract %a[%j] : !t
                   %sum = arith.addf %x, %first : f64
                   tensor.yield %sum : f64
                 } : !t
                 scf.yield %new : !t
               }
               return %r : !t
             }
             func.func @local(%a: memref<?xf64>, %n: index) {
               %c0 = arith.constant 0 : index
               %size = memref.dim %a, %c0 : memref<?xf64>
               affine.for %i = 0 to %n {
                 %scratch = memref.alloc(%size) : memref<?xf64>
                 memref.copy %a, %scratch : memref<?xf64> to memref<?xf64>
                 linalg.negf ins(%scratch : memref<?xf64>) outs(%a : memref<?xf64>)
               }
               return
             }
             func.func @fails(%a: memref<?xf64>, %ok: i1) -> memref<?xf64> {
               %copy = bufferization.clone %a : memref<?xf64> to memref<?xf64>
               cf.assert %ok, \"no\"
               return %copy : memref<?xf64>
             }",
        );
        // Each of these would leak 200 MB or more.
        let mut megabyte = Array1::<f64>::ones(1 << 17);
        let growth = peak_growth(|| {
            for _ in 0..200 {
                twice.call((megabyte.len(),)).unwrap();
                loops
                    .kernel("fails")
                    .unwrap()
                    .call((&megabyte, false))
                    .unwrap_err();
            }
            assert_eq!(
                loops
                    .kernel("carried")
                    .unwrap()
                    .call_as::<Line>((&megabyte, 200usize))
                    .unwrap()[7],
                201.0
            );
            loops
                .kernel("local")
                .unwrap()
                .call((&mut megabyte, 201usize))
                .unwrap();
        });
        assert_eq!(megabyte[7], -1.0);
        assert!(growth < 50, "grew by {growth} MB");
    });
}

#[test]
fn a_buffer_kept_in_a_global_outlives_its_call() {
    let program = compile(
        r#"memref.global "private" @slot : memref<memref<2xi32>> = uninitialized
           func.func @keep(%x: i32) {
             %buffer = memref.alloc() : memref<2xi32>
             affine.store %x, %buffer[1] : memref<2xi32>
             %slot = memref.get_global @slot : memref<memref<2xi32>>
             memref.store %buffer, %slot[] : memref<memref<2xi32>>
             return
           }
           func.func @take() -> i32 {
             %slot = memref.get_global @slot : memref<memref<2xi32>>
             %buffer = memref.load %slot[] : memref<memref<2xi32>>
             %x = affine.load %buffer[1] : memref<2xi32>
             memref.dealloc %buffer : memref<2xi32>
             return %x : i32
           }"#,
    );
    program.kernel("keep").unwrap().call((42,)).unwrap();
    assert_eq!(
        program.kernel("take").unwrap().call_as::<i32>(()).unwrap(),
        42
    );
}
