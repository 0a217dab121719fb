use mlir_exec::{Compiler, ErrorKind};
use ndarray::{Array1, array};

use crate::support::*;

#[test]
fn an_assertion_ends_the_call_from_any_depth() {
    let source = r#"
        func.func private @depth(%n: i32, %limit: i32) -> i32 {
          %one = arith.constant 1 : i32
          %ok = arith.cmpi slt, %n, %limit : i32
          cf.assert %ok, "too deep: {0} \"%s\"" loc("depth.src":4:2)
          %done = arith.cmpi eq, %n, %one : i32
          cf.cond_br %done, ^end(%one : i32), ^again
        ^again:
          %next = arith.addi %n, %one : i32
          %below = call @depth(%next, %limit) : (i32, i32) -> i32
          %sum = arith.addi %below, %one : i32
          cf.br ^end(%sum : i32)
        ^end(%result: i32):
          return %result : i32
        }
        func.func @f(%n: i32, %limit: i32, %out: memref<1xi32>) {
          %f = constant @depth : (i32, i32) -> i32
          %r = call_indirect %f(%n, %limit) : (i32, i32) -> i32
          affine.store %r, %out[0] : memref<1xi32>
          return
        }"#;
    let (f, mut out) = (kernel(source), array![7]);
    let error = refused(
        f.call((2, 9, &mut out)),
        ErrorKind::Kernel,
        &["too deep: {0} \"%s\""],
    );
    assert_eq!((error.location(), out[0]), (Some("depth.src:4:2"), 7));
    f.call((-3, 9, &mut out)).unwrap();
    assert_eq!(out[0], 5);
}

#[test]
fn an_assertion_in_a_parallel_loop_stops_what_follows() {
    let source = r#"
        func.func @f(%a: memref<?xf32>, %done: memref<1xi1>) {
          %c0 = arith.constant 0 : index
          %zero = arith.constant 0.0 : f32
          %true = arith.constant true
          %n = memref.dim %a, %c0 : memref<?xf32>
          scf.forall (%i) in (%n) {
            %v = memref.load %a[%i] : memref<?xf32>
            %ok = arith.cmpf ogt, %v, %zero : f32
            cf.assert %ok, "not positive" loc("check")
          }
          affine.store %true, %done[0] : memref<1xi1>
          return
        }"#;
    for optimize in [true, false] {
        let f = compile_with(Compiler::new().optimize(optimize), source)
            .kernel("f")
            .unwrap();
        let (mut data, mut done) = (Array1::<f32>::ones(1 << 20), array![false]);
        for bad in [0, 1 << 19, (1 << 20) - 1] {
            data[bad] = 0.0;
            refused(
                f.call((&data, &mut done)),
                ErrorKind::Kernel,
                &["not positive", "at check"],
            );
            data[bad] = 1.0;
        }
        assert!(!done[0]);
        f.call((&data, &mut done)).unwrap();
        assert!(done[0]);
    }
}

#[test]
fn a_failed_allocation_is_an_error() {
    let f = kernel(
        r#"func.func @f(%m: index, %n: index) -> memref<?x?xf64> {
             %one = arith.constant 1.0 : f64
             %buffer = memref.alloc(%m, %n) : memref<?x?xf64> loc("big.src":1:1)
             linalg.fill ins(%one : f64) outs(%buffer : memref<?x?xf64>)
             return %buffer : memref<?x?xf64>
           }"#,
    );
    for sizes in [
        (1i64 << 25, 1i64 << 25),
        (1 << 61, 1),
        (1 << 32, 1 << 32),
        (-1, 4),
        (-1, 0),
    ] {
        refused(
            f.call(sizes),
            ErrorKind::Kernel,
            &["cannot allocate", "big.src:1:1"],
        );
    }
    assert_eq!(
        f.call_as::<ndarray::Array2<f64>>((2i64, 3i64))
            .unwrap()
            .sum(),
        6.0
    );
}

#[test]
fn a_kernel_cannot_free_its_argument() {
    let f =
        kernel("func.func @f(%a: memref<2xi32>) {\n memref.dealloc %a : memref<2xi32>\n return }");
    let mut a = array![1, 2];
    refused(
        f.call((&mut a,)),
        ErrorKind::Kernel,
        &["deallocate an argument", ":2:2"],
    );
    assert_eq!(a, array![1, 2]);
}
