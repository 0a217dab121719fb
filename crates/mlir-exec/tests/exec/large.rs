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
    assert_eq!(functions(40), functions(80));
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
