use std::sync::{Arc, Mutex};

use half::f16;
use mlir_exec::{Compiler, DynValue, ErrorKind, Foreign};
use ndarray::{
    Array1, Array2, ArrayView1, ArrayView2, ArrayViewD, ArrayViewMut1, ArrayViewMut2, array,
};
use num_complex::Complex32;

use crate::support::*;

#[test]
fn closures_get_ranked_strided_and_unranked_views() {
    let source = "
        !window = memref<2x2xf32, strided<[8, 2], offset: 5>>
        func.func private @ranked(memref<4x4xf32>) attributes {llvm.emit_c_interface}
        func.func private @strided(!window)
        func.func private @unranked(memref<*xf32>)
        func.func @f(%m: memref<4x4xf32>) {
          call @ranked(%m) : (memref<4x4xf32>) -> ()
          %w = memref.subview %m[1, 1] [2, 2] [2, 2] : memref<4x4xf32> to !window
          call @strided(%w) : (!window) -> ()
          %u = memref.cast %w : !window to memref<*xf32>
          call @unranked(%u) : (memref<*xf32>) -> ()
          return
        }";
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (first, second) = (seen.clone(), seen.clone());
    let compiler = Compiler::new()
        .callback("ranked", move |m: ArrayView2<f32>| {
            first.lock().unwrap().push(m.to_owned().into_dyn())
        })
        .callback("strided", |mut m: ArrayViewMut2<f32>| m *= -1.0)
        .callback("unranked", move |m: ArrayViewD<f32>| {
            second.lock().unwrap().push(m.to_owned())
        });
    let f = compile_with(compiler, source).kernel("f").unwrap();
    let mut grid = Array2::from_shape_fn((4, 4), |(i, j)| (4 * i + j) as f32);
    let before = grid.clone();
    refused(f.call((&grid,)), ErrorKind::ReadOnly, &[]);
    f.call((&mut grid,)).unwrap();
    assert_eq!(
        *seen.lock().unwrap(),
        [
            before.into_dyn(),
            array![[-5.0, -7.0], [-13.0, -15.0]].into_dyn()
        ]
    );
    assert_eq!(grid.row(1), array![4.0, -5.0, 6.0, -7.0]);
    // The kernel owns the closures, and drops them with its code.
    assert_eq!(Arc::strong_count(&seen), 3);
    drop(f);
    assert_eq!(Arc::strong_count(&seen), 1);
}

#[test]
fn closures_take_and_return_scalars_and_arrays() {
    let source = "
        func.func private @log(i1, i8, f16, complex<f32>, tensor<?xf64>) -> (complex<f32>, i1, f16)
        func.func private @make(index) -> (memref<?xi32>, memref<*xi32>)
        func.func @scalars(%a: i1, %b: i8, %c: f16, %d: complex<f32>, %t: tensor<?xf64>) -> (complex<f32>, i1, f16) {
          %r:3 = call @log(%a, %b, %c, %d, %t) : (i1, i8, f16, complex<f32>, tensor<?xf64>) -> (complex<f32>, i1, f16)
          return %r#0, %r#1, %r#2 : complex<f32>, i1, f16
        }
        func.func @arrays(%n: index) -> (memref<?xi32>, memref<*xi32>) {
          %r:2 = call @make(%n) : (index) -> (memref<?xi32>, memref<*xi32>)
          return %r#0, %r#1 : memref<?xi32>, memref<*xi32>
        }";
    let compiler = Compiler::new()
        .callback(
            "log",
            |a: bool, b: i8, c: f16, d: Complex32, t: ArrayView1<f64>| {
                (d * f32::from(b) + t.sum() as f32, !a, c + c)
            },
        )
        .callback("make", |n: usize| {
            (
                Array1::from_iter(0..n as i32),
                array![[1, 2], [3, 4]].reversed_axes(),
            )
        });
    let program = compile_with(compiler, source);
    let arguments = (
        false,
        -2i8,
        f16::ONE,
        Complex32::new(1.0, 2.0),
        &array![10.0, 20.0],
    );
    let results: (Complex32, bool, f16) = program
        .kernel("scalars")
        .unwrap()
        .call_as(arguments)
        .unwrap();
    assert_eq!(
        results,
        (Complex32::new(28.0, -4.0), true, f16::from_f32(2.0))
    );
    let results: (Array1<i32>, Array2<i32>) = program
        .kernel("arrays")
        .unwrap()
        .call_as((3usize,))
        .unwrap();
    assert_eq!(results, (array![0, 1, 2], array![[1, 3], [2, 4]]));
}

const EACH: &str = r#"
    func.func private @visit(index) -> i32
    func.func @f(%out: memref<?xi32>) {
      %c0 = arith.constant 0 : index
      %n = memref.dim %out, %c0 : memref<?xi32>
      scf.forall (%i) in (%n) {
        %v = func.call @visit(%i) : (index) -> i32 loc("visit.src":2:3)
        memref.store %v, %out[%i] : memref<?xi32>
      }
      return
    }"#;

#[test]
fn an_error_or_a_panic_ends_the_call_from_a_parallel_loop() {
    let failing = Compiler::new().callback("visit", |i: usize| i16::try_from(i).map(i32::from));
    let f = compile_with(failing, EACH).kernel("f").unwrap();
    let error = refused(
        f.call((&mut Array1::<i32>::zeros(50_000),)),
        ErrorKind::Callback,
        &["@visit", "out of range", "visit.src:2:3"],
    );
    assert!(
        error
            .into_callback_error()
            .unwrap()
            .is::<std::num::TryFromIntError>()
    );
    let mut out = Array1::<i32>::zeros(30_000);
    f.call((&mut out,)).unwrap();
    assert_eq!(out, Array1::from_iter(0..30_000));

    let panicking = Compiler::new().callback("visit", |i: usize| {
        if i < 20_000 {
            1
        } else {
            std::panic::resume_unwind(Box::new("too far"))
        }
    });
    let f = compile_with(panicking, EACH).kernel("f").unwrap();
    refused(
        f.call((&mut out,)),
        ErrorKind::Callback,
        &["panicked: too far", "visit.src:2:3"],
    );
    f.call((&mut array![0, 0],)).unwrap();
}

#[test]
fn a_closure_must_match_its_declaration() {
    let attempt = |compiler: Compiler| unsafe { compiler.compile(EACH) };
    refused(attempt(Compiler::new()), ErrorKind::Link, &["`visit`"]);
    refused(
        attempt(Compiler::new().callback("visit", || 1)),
        ErrorKind::Type,
        &["@visit(index) -> i32", "0 parameters"],
    );
    refused(
        attempt(Compiler::new().callback("visit", |_: f32| 1)),
        ErrorKind::Type,
        &["`f32`", "index"],
    );
    refused(
        attempt(Compiler::new().callback("visit", |_: usize| 1.0)),
        ErrorKind::Type,
        &["returns `f64`"],
    );
    refused(
        attempt(Compiler::new().callback("f", || ())),
        ErrorKind::Link,
        &["@f cannot be a callback"],
    );
    let silent = compile_with(
        Compiler::new().dynamic_callback("visit", |_, _| Ok(Vec::new())),
        EACH,
    );
    refused(
        silent.kernel("f").unwrap().call((&mut array![0],)),
        ErrorKind::Type,
        &["@visit", "expected 1 result"],
    );
}

#[test]
fn no_closure_gets_two_views_of_what_it_may_write() {
    let source = "
        func.func private @both(memref<2xi32>, memref<2xi32>)
        func.func @f(%a: memref<2xi32>) {
          call @both(%a, %a) : (memref<2xi32>, memref<2xi32>) -> ()
          return
        }";
    let compiler = Compiler::new()
        .callback("both", |mut a: ArrayViewMut1<i32>, b: ArrayView1<i32>| {
            a += &b
        });
    refused(
        compile_with(compiler, source)
            .kernel("f")
            .unwrap()
            .call((&mut array![1, 2],)),
        ErrorKind::Callback,
        &["overlaps"],
    );
}

#[test]
fn a_dynamic_callback_may_write_only_what_the_caller_allows_and_may_call_kernels() {
    let inner = kernel("func.func @g(%ok: i1) { cf.assert %ok, \"inner\"\n return }");
    let source = "
        func.func private @probe(memref<2xi32>) -> f32
        func.func @f(%a: memref<2xi32>) -> f32 {
          %r = call @probe(%a) : (memref<2xi32>) -> f32
          return %r : f32
        }";
    let compiler = Compiler::new().dynamic_callback("probe", move |arguments, _| {
        // Its failure is its own, and not the outer call's.
        assert!(inner.call((false,)).is_err());
        Ok(vec![DynValue::Scalar(
            matches!(arguments, [Foreign::Array(a)] if a.is_writable()).into(),
        )])
    });
    let (f, mut a) = (
        compile_with(compiler, source).kernel("f").unwrap(),
        array![1, 2],
    );
    assert_eq!(
        [
            f.call_as::<f32>((&a,)).unwrap(),
            f.call_as((&mut a,)).unwrap()
        ],
        [0.0, 1.0]
    );
}
