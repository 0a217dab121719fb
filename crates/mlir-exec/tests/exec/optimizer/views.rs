//! Ops on either side of a view of a temporary, and views that run backwards.

use fastrand::Rng;
use mlir_exec::{Argument, Compiler, ElementType as E, Stage};
use ndarray::{Array1, s};

use super::arrays::{Array, Equality};
use super::{VECTOR_BITS, assert_same, compile, stock};

const SLICE: &str = "memref<?x2xf32, strided<[?, 3], offset: ?>>";

/// Squares `%a` in two steps, takes `%v` from that by `view`, and adds `%b`. `between` runs before the view.
fn source(view: &str, viewed: &str, result: &str, between: &str) -> String {
    format!(
        "!m = memref<?x?xf32>
         func.func @kernel(%a: !m, %b: {result}, %out: {result}) {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %two = arith.constant 2.0 : f32
           %rows = memref.dim %a, %c0 : !m
           %columns = memref.dim %a, %c1 : !m
           %fewer = arith.subi %rows, %c1 : index
           %half = arith.shrui %columns, %c1 : index
           %s = memref.alloc(%rows, %columns) : !m
           %t = memref.alloc(%rows, %columns) : !m
           linalg.fill ins(%two : f32) outs(%s : !m)
           linalg.mul ins(%a, %s : !m, !m) outs(%s : !m)
           linalg.mul ins(%s, %a : !m, !m) outs(%t : !m)
           memref.dealloc %s : !m
           {between}
           %v = {view} {viewed}
           linalg.add ins(%v, %b : {viewed}, {result}) outs(%out : {result})
           memref.dealloc %t : !m
           return
         }}"
    )
}

fn check(between: &str, fuses: bool) {
    let mut rng = Rng::with_seed(1);
    let cases: [(_, _, _, &[usize]); 4] = [
        (
            "memref.collapse_shape %t [[0, 1]] : !m into",
            "memref<?xf32>",
            "memref<?xf32>",
            &[37 * 6],
        ),
        (
            "memref.expand_shape %t [[0], [1, 2]] output_shape [%rows, %half, 2] : !m into",
            "memref<?x?x2xf32>",
            "memref<?x?x2xf32>",
            &[37, 3, 2],
        ),
        (
            "memref.subview %t[1, 1] [%fewer, 2] [1, 3] : !m to",
            SLICE,
            "memref<?x2xf32>",
            &[36, 2],
        ),
        (
            "memref.transpose %t (i, j) -> (j, i) : !m to",
            "memref<?x?xf32, strided<[1, ?]>>",
            "!m",
            &[6, 37],
        ),
    ];
    for (view, viewed, result, shape) in cases {
        let source = source(view, viewed, result, between);
        let arguments =
            [&[37, 6], shape, shape].map(|shape| Array::whole(E::F32, shape, -9..=9, &mut rng));
        let safe = Compiler::new().compile_safe(&*source).unwrap();
        let optimized = compile(Compiler::new(), &source);
        let text = Compiler::new().emit(&*source, Stage::Optimized).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert_eq!(!text.contains("memref.alloc"), fuses, "{text}");
        for kernel in [optimized, safe.kernel("kernel").unwrap()] {
            assert_same(
                &kernel,
                &stock(&source),
                &arguments,
                Equality::Bits,
                &source,
            );
        }
    }
}

#[test]
fn elementwise_ops_fuse_across_a_view() {
    check("", true);
}

#[test]
fn an_input_that_changes_before_the_view_is_read_in_time() {
    check("memref.store %two, %a[%c1, %c1] : !m", false);
    check("linalg.fill ins(%two : f32) outs(%a : !m)", false);
}

#[test]
fn a_temporary_that_is_used_whole_keeps_all_its_elements() {
    check("linalg.copy ins(%t : !m) outs(%a : !m)", false);
}

#[test]
fn any_operand_may_be_reversed() {
    let v = "memref<?xi32, strided<[?], offset: ?>>";
    let source = format!(
        "func.func @kernel(%a: {v}, %b: {v}, %out: {v}) {{
           linalg.sub ins(%a, %b : {v}, {v}) outs(%out : {v})
           return
         }}"
    );
    for bits in VECTOR_BITS {
        let kernel = compile(Compiler::new().max_vector_bits(bits), &source);
        for (length, signs) in [1, 7, 64, 1003]
            .into_iter()
            .flat_map(|n| (0..8).map(move |s| (n, s)))
        {
            let [a, b, out] =
                [1, 2, 4].map(|bit| s![1..=length;if signs & bit == 0 { 1 } else { -1 }]);
            let x = Array1::from_iter((0..length + 2).map(|at| at * at));
            let y = Array1::from_iter(0..length + 2);
            let (mut got, mut expected) = (&y * 3, &y * 3);
            let (x, y, mut written) = (x.slice(a), y.slice(b), got.slice_mut(out));
            expected.slice_mut(out).assign(&(&x - &y));
            let arguments = [(&x).into(), (&y).into(), Argument::from(&mut written)];
            kernel.call(arguments).unwrap();
            assert_eq!(got, expected, "{length} elements, signs {signs:b}");
        }
    }
}
