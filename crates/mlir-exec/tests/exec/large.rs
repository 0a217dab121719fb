//! Programs that are long or deep. Each would take minutes to compile if its cost were not bounded.

use mlir_exec::{Compiler, Stage};
use ndarray::{Array1, Array2, array};

use crate::support::*;

const VECTOR: &str = "tensor<?xi64>";

fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|this| line(this, this + 1) + "\n").collect()
}

fn optimized(source: &str) -> String {
    String::from_utf8(Compiler::new().emit(source, Stage::Optimized).unwrap()).unwrap()
}

#[test]
fn a_long_chain_of_updates_keeps_every_one() {
    let updates = lines(100, |this, next| {
        format!(
            "%v{next} = linalg.generic {{indexing_maps = [#same, #same], iterator_types = [\"parallel\"]}}
               ins(%v0 : {VECTOR}) outs(%v{this} : {VECTOR}) {{
             ^bb0(%x: i64, %sum: i64):
               %new = arith.addi %sum, %x : i64
               linalg.yield %new : i64
             }} -> {VECTOR}"
        )
    });
    let source = format!(
        "#same = affine_map<(i) -> (i)>
         func.func @f(%v0: {VECTOR}) -> ({VECTOR}, {VECTOR}) {{ {updates} return %v100, %v32 : {VECTOR}, {VECTOR} }}"
    );
    let sums: (Array1<i64>, Array1<i64>) = kernel(&source).call_as((&array![1i64, -2],)).unwrap();
    assert_eq!(sums, (array![101, -202], array![33, -66]));
}

#[test]
fn equal_layers_share_their_code() {
    const MATRIX: &str = "tensor<2x2xf64>";
    let network = |count| {
        let layers = lines(count, |this, next| {
            format!(
                "%e{this} = tensor.empty() : {MATRIX}
                 %f{this} = linalg.fill ins(%zero : f64) outs(%e{this} : {MATRIX}) -> {MATRIX}
                 %m{this} = linalg.matmul ins(%v{this}, %v0 : {MATRIX}, {MATRIX}) outs(%f{this} : {MATRIX}) -> {MATRIX}
                 %v{next} = linalg.negf ins(%m{this} : {MATRIX}) outs(%e{this} : {MATRIX}) -> {MATRIX}"
            )
        });
        format!(
            "func.func @f(%v0: {MATRIX}) -> {MATRIX} {{
               %zero = arith.constant 0.0 : f64
               {layers} return %v{count} : {MATRIX} }}"
        )
    };
    let shear = array![[1.0, 1.0], [0.0, 1.0]];
    let power: Array2<f64> = kernel(&network(40)).call_as((&shear,)).unwrap();
    assert_eq!(power, array![[1.0, 41.0], [0.0, 1.0]]);
    let functions = |count| optimized(&network(count)).matches("func.func").count();
    assert!(functions(80) <= functions(40));
}

/// `@f0`, in which each of `depth` functions adds one and then calls the next `calls` times.
fn call_tree(depth: usize, calls: usize) -> String {
    let functions = lines(depth, |this, next| {
        let visibility = if this == 0 { "" } else { "private" };
        let body = lines(calls, |from, to| {
            format!("%v{to} = call @f{next}(%v{from}, %one) : ({VECTOR}, {VECTOR}) -> {VECTOR}")
        });
        format!(
            "func.func {visibility} @f{this}(%x: {VECTOR}, %one: {VECTOR}) -> {VECTOR} {{
               %v0 = arith.addi %x, %one : {VECTOR}
               {body} return %v{calls} : {VECTOR} }}"
        )
    });
    format!(
        "{functions} func.func private @f{depth}(%x: {VECTOR}, %one: {VECTOR}) -> {VECTOR} {{ return %x : {VECTOR} }}"
    )
}

#[test]
fn inlining_is_bounded_in_size_and_depth() {
    for (depth, calls, total) in [(14, 2, (1 << 14) - 1), (60, 1, 60)] {
        let source = call_tree(depth, calls);
        assert!(optimized(&source).contains("call @f"));
        let (zero, one) = (array![0i64], array![1i64]);
        let count: Array1<i64> = kernel(&source).call_as((&zero, &one)).unwrap();
        assert_eq!((count, zero), (array![total], array![0]));
    }
    assert!(!optimized(&call_tree(3, 2)).contains("call @f"));
}

#[test]
fn layers_whose_widths_recur_hold_few_buffers_at_once() {
    let ty = |layer: usize| format!("tensor<{}xf32>", 1_000_000 + layer % 20);
    let layers = lines(40, |this, next| {
        let (from, to) = (ty(this), ty(next));
        format!(
            "%s{this} = tensor.extract_slice %v{this}[0] [1] [1] : {from} to tensor<1xf32>
             %e{this} = tensor.empty() : {to}
             %f{this} = linalg.fill ins(%one : f32) outs(%e{this} : {to}) -> {to}
             %v{next} = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>],
                 iterator_types = [\"parallel\", \"reduction\"]}} ins(%s{this} : tensor<1xf32>) outs(%f{this} : {to}) {{
             ^bb0(%x: f32, %sum: f32):
               %new = arith.addf %sum, %x : f32
               linalg.yield %new : f32
             }} -> {to}"
        )
    });
    let (first, last) = (ty(0), ty(40));
    let source = format!(
        "func.func @f(%v0: {first}) -> {last} {{
           %one = arith.constant 1.0 : f32
           {layers} return %v40 : {last} }}"
    );
    in_own_process(&[], || {
        let (f, x) = (kernel(&source), Array1::<f32>::ones(1_000_000));
        let growth = peak_growth(|| {
            let y: Array1<f32> = f.call_as((&x,)).unwrap();
            assert!(y.iter().all(|&value| value == 41.0));
        });
        assert!(growth < 40, "the peak grew by {growth} MB");
    });
}

#[test]
fn globals_may_be_larger_than_code_can_reach() {
    let swap = kernel(
        r#"!large = memref<2200000000xi8>
           memref.global "private" @large : !large = uninitialized
           memref.global "private" constant @sevens : memref<100000xi8> = dense<7>
           memref.global "private" @small : memref<i8> = dense<1>
           func.func @swap(%i: index, %new: i8) -> (i8, i8, i8) {
             %last = arith.constant 99999 : index
             %large = memref.get_global @large : !large
             %sevens = memref.get_global @sevens : memref<100000xi8>
             %small = memref.get_global @small : memref<i8>
             %x = memref.atomic_rmw assign %new, %large[%i] : (i8, !large) -> i8
             %y = memref.load %sevens[%last] : memref<100000xi8>
             %z = memref.atomic_rmw assign %new, %small[] : (i8, memref<i8>) -> i8
             return %x, %y, %z : i8, i8, i8
           }"#,
    );
    let call = |new: i8| {
        swap.call_as::<(i8, i8, i8)>((2_199_999_999_usize, new))
            .unwrap()
    };
    assert_eq!(call(5).2, 1);
    assert_eq!(call(6), (5, 7, 5));
}
