//! Explicit loops, and operations that stay on the plain path.

use fastrand::Rng;
use mlir_exec::{Compiler, ElementType as E};

use super::arrays::{Array, Equality};
use super::{VECTOR_BITS, assert_same, compile, explain, stock};

const OVERLAP: &str = "if its operands overlap: plain loops";

/// Checks `body`, which sees two square matrices `%a` and `%b` and a vector `%v`, all `%n` long.
fn check_sizes(compiler: Compiler, body: &str, phrase: &str, sizes: &[usize]) {
    let source = format!(
        "!m = memref<?x?xi64>
         !v = memref<?xi64>
         func.func private @twice(%x: i64) -> i64 attributes {{no_inline}} {{
           %y = arith.addi %x, %x : i64
           return %y : i64
         }}
         func.func @kernel(%a: !m, %b: !m, %v: !v) {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %c3 = arith.constant 3 : index
           %zero = arith.constant 0 : i64
           %one = arith.constant 1 : i64
           %n = memref.dim %v, %c0 : !v
           {body}
           return
         }}"
    );
    let (optimized, plain) = (compile(compiler, &source), stock(&source));
    assert!(
        explain(&optimized).contains(phrase),
        "{}",
        explain(&optimized)
    );
    let mut rng = Rng::with_seed(4);
    for &n in sizes {
        let arguments =
            [&[n, n][..], &[n, n], &[n]].map(|shape| Array::whole(E::I64, shape, -9..=9, &mut rng));
        assert_same(&optimized, &plain, &arguments, Equality::Bits, body);
    }
}

fn check_with(compiler: Compiler, body: &str, phrase: &str) {
    check_sizes(compiler, body, phrase, &[1, 2, 9, 37, 300]);
}

fn check(body: &str, phrase: &str) {
    check_with(Compiler::new(), body, phrase);
}

#[test]
fn branches_guard_loads_stores_and_divisions() {
    let body = "scf.forall (%i, %j) in (%n, %n) {
        %x = memref.load %a[%i, %j] : !m
        %usable = arith.cmpi ne, %x, %zero : i64
        %y = scf.if %usable -> i64 {
          %w = memref.load %v[%j] : !v
          %q = arith.divsi %w, %x : i64
          scf.yield %q : i64
        } else {
          scf.yield %one : i64
        }
        %inside = arith.cmpi sgt, %j, %c0 : index
        scf.if %inside {
          %left = arith.subi %j, %c1 : index
          memref.store %y, %b[%i, %left] : !m
        }
      }";
    for bits in VECTOR_BITS {
        check_with(Compiler::new().max_vector_bits(bits), body, "vectorized");
    }
}

#[test]
fn loops_with_starts_steps_and_gathers() {
    check(
        "scf.parallel (%i, %j) = (%c1, %c3) to (%n, %n) step (%c1, %c3) {
           %product = arith.muli %j, %j : index
           %k = arith.remui %product, %n : index
           %x = memref.load %a[%k, %i] : !m
           memref.store %x, %b[%i, %j] : !m
           scf.reduce
         }",
        "parallel",
    );
}

#[test]
fn inner_loops_whose_length_differs_between_lanes() {
    check(
        "scf.forall (%i) in (%n) {
           %last = scf.for %k = %c0 to %i step %c1 iter_args(%hash = %one) -> i64 {
             %x = memref.load %a[%k, %i] : !m
             %doubled = arith.addi %hash, %hash : i64
             %next = arith.xori %doubled, %x : i64
             scf.yield %next : i64
           }
           memref.store %last, %v[%i] : !v
         }",
        "vectorized",
    );
}

#[test]
fn inner_loops_along_rows_take_the_lanes() {
    check(
        "scf.forall (%i) in (%n) {
           %sum = scf.parallel (%k) = (%c0) to (%n) step (%c1) init (%one) -> i64 {
             %x = memref.load %a[%i, %k] : !m
             scf.reduce(%x : i64) { ^bb0(%p: i64, %q: i64): %r = arith.addi %p, %q : i64  scf.reduce.return %r : i64 }
           }
           scf.for %k = %c0 to %n step %c1 {
             %x = memref.load %b[%i, %k] : !m
             %y = arith.muli %x, %sum : i64
             memref.store %y, %b[%i, %k] : !m
           }
         }",
        "outer loops left scalar",
    );
}

#[test]
fn a_dependence_between_iterations_keeps_its_order() {
    check(
        "scf.for %i = %c0 to %n step %c1 {
           scf.for %j = %c1 to %n step %c1 {
             %left = arith.subi %j, %c1 : index
             %x = memref.load %a[%i, %left] : !m
             %y = memref.load %a[%i, %j] : !m
             %sum = arith.addi %x, %y : i64
             memref.store %sum, %a[%i, %j] : !m
           }
         }
         scf.for %i = %c1 to %n step %c1 {
           %above = arith.subi %i, %c1 : index
           %x = memref.load %v[%above] : !v
           %y = arith.addi %x, %one : i64
           memref.store %y, %v[%i] : !v
         }",
        "scf.for",
    );
}

fn reductions(term: &str, combine: &str) -> String {
    format!(
        "%r:2 = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %n) step (%c1, %c1) init (%one, %zero) -> (i64, i64) {{
           %x = memref.load %a[%i, %j] : !m
           %y = {term}
           memref.store %y, %b[%j, %i] : !m
           scf.reduce(%x, %y : i64, i64)
             {{ ^bb0(%p: i64, %q: i64): %r = arith.addi %p, %q : i64  scf.reduce.return %r : i64 }},
             {{ ^bb0(%p: i64, %q: i64): {combine}  scf.reduce.return %r : i64 }}
         }}
         memref.store %r#0, %v[%c0] : !v
         memref.store %r#1, %a[%c0, %c0] : !m"
    )
}

#[test]
fn parallel_reductions() {
    check(
        &reductions("arith.muli %x, %x : i64", "%r = arith.maxsi %p, %q : i64"),
        "in parts",
    );
}

#[test]
fn a_loop_with_a_call_is_outlined() {
    let body = reductions(
        "func.call @twice(%x) : (i64) -> i64",
        "%r = arith.maxsi %p, %q : i64",
    );
    check(&body, "because its body holds `func.call`; parallel");
    check_with(Compiler::new().strict(true), &body, "on one thread");
}

#[test]
fn an_unknown_reduction_is_outlined() {
    let combine = "%s = arith.addi %p, %q : i64  %r = arith.addi %s, %one : i64";
    check(
        &reductions("arith.muli %x, %x : i64", combine),
        "identity; parallel",
    );
}

#[test]
fn structured_operations_inside_an_outlined_loop() {
    check(
        "scf.forall (%i) in (%n) {
           %row = memref.subview %a[%i, 0] [1, %n] [1, 1] : !m to memref<?xi64, strided<[1], offset: ?>>
           %column = memref.subview %b[0, %i] [%n, 1] [1, 1] : !m to memref<?xi64, strided<[?], offset: ?>>
           %sum = memref.alloc(%n) : !v
           linalg.add ins(%row, %v : memref<?xi64, strided<[1], offset: ?>>, !v) outs(%sum : !v)
           memref.copy %sum, %column : !v to memref<?xi64, strided<[?], offset: ?>>
         }",
        "linalg.add: one of 2 fused",
    );
}

#[test]
fn overlapping_views_run_in_order() {
    check(
        "%m = arith.subi %n, %c1 : index
         %head = memref.subview %v[0] [%m] [1] : !v to memref<?xi64, strided<[1]>>
         %tail = memref.subview %v[1] [%m] [1] : !v to memref<?xi64, strided<[1], offset: 1>>
         linalg.add ins(%head, %tail : memref<?xi64, strided<[1]>>, memref<?xi64, strided<[1], offset: 1>>)
             outs(%tail : memref<?xi64, strided<[1], offset: 1>>)",
        OVERLAP,
    );
}

/// The row's best value in `%b`'s first column, and its place in `%v`.
fn search(predicate: &str, keep: &str) -> String {
    format!(
        "%best = memref.subview %b[0, 0] [%n, 1] [1, 1] : !m to memref<?xi64, strided<[?]>>
         linalg.generic {{
           indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
           iterator_types = [\"parallel\", \"reduction\"]
         }} ins(%a : !m) outs(%best, %v : memref<?xi64, strided<[?]>>, !v) {{
         ^bb0(%x: i64, %most: i64, %place: i64):
           %j = linalg.index 1 : index
           %here = arith.index_cast %j : index to i64
           %better = arith.cmpi {predicate} : i64
           %next = {keep} : i64
           %where = arith.select %better, %here, %place : i64
           linalg.yield %next, %where : i64, i64
         }}"
    )
}

#[test]
fn a_search_breaks_ties_as_its_source_does() {
    for predicate in ["sgt, %x, %most", "sle, %x, %most", "ult, %most, %x"] {
        check(
            &search(predicate, "arith.select %better, %x, %most"),
            "search",
        );
    }
    check(&search("sge, %x, %most", "arith.maxsi %most, %x"), "search");
    check(
        &search("sge, %x, %most", "arith.minsi %most, %x"),
        "transposed",
    );
}

#[test]
fn a_buffer_of_unknown_origin_may_be_any_other() {
    for operation in [
        "linalg.transpose ins(%either : !m) outs(%a : !m) permutation = [1, 0]",
        "linalg.add ins(%either, %b : !m, !m) outs(%a : !m)",
        "linalg.matmul ins(%either, %b : !m, !m) outs(%a : !m)",
    ] {
        let body = format!(
            "%odd = arith.index_cast %n : index to i1  %either = arith.select %odd, %a, %b : !m  {operation}"
        );
        check(&body, OVERLAP);
    }
}

#[test]
fn buffers_that_a_loop_swaps_may_become_one() {
    check(
        "%last:2 = scf.for %step = %c0 to %c3 step %c1 iter_args(%from = %a, %to = %b) -> (!m, !m) {
           linalg.transpose ins(%from : !m) outs(%to : !m) permutation = [1, 0]
           scf.yield %to, %a : !m, !m
         }",
        OVERLAP,
    );
}

#[test]
fn an_output_that_overlaps_itself_runs_in_order() {
    for strides in ["1, 1", "%n, 1", "0, 1"] {
        let ty = format!("memref<?x?xi64, strided<[{}]>>", strides.replace("%n", "?"));
        let body = format!(
            "%view = memref.reinterpret_cast %b to offset: [0], sizes: [%n, %n], strides: [{strides}] : !m to {ty}
             linalg.add ins(%a, %view : !m, {ty}) outs(%view : {ty})"
        );
        check(&body, OVERLAP);
    }
}

#[test]
fn a_transpose_in_place_stays_on_the_plain_path() {
    check(
        "linalg.transpose ins(%a : !m) outs(%a : !m) permutation = [1, 0]",
        "linalg.transpose: plain loops, because an output is also",
    );
}

#[test]
fn indices_that_count_down() {
    let body = "%last = arith.subi %n, %c1 : index
      scf.forall (%i, %j) in (%n, %n) {
        %k = arith.subi %last, %j : index
        %x = memref.load %a[%i, %k] : !m
        %y = memref.load %v[%j] : !v
        %z = arith.subi %x, %y : i64
        memref.store %z, %b[%i, %k] : !m
      }";
    for bits in VECTOR_BITS {
        check_with(Compiler::new().max_vector_bits(bits), body, "vectorized");
    }
}

#[test]
fn clamped_and_wrapped_indices() {
    for index in [
        "%k = arith.maxsi %left, %c0 : index",
        "%up = arith.minsi %n, %right : index  %k = arith.subi %up, %c1 : index",
        "%k = arith.remui %right, %n : index",
        "%k = arith.divui %j, %c3 : index",
        "%k = arith.shrsi %j, %c1 : index",
        "%up = arith.addi %j, %c1 : index  %k = arith.divsi %up, %c3 : index",
        "%up = arith.minsi %right, %n : index  %k = arith.remsi %up, %n : index",
        "%down = arith.subi %n, %right : index  %k = arith.maxsi %down, %c0 : index",
    ] {
        let body = format!(
            "scf.forall (%i, %j) in (%n, %n) {{
               %left = arith.subi %j, %c3 : index
               %right = arith.addi %j, %c3 : index
               {index}
               %x = memref.load %a[%i, %k] : !m
               %place = arith.index_cast %k : index to i64
               %y = arith.muli %x, %place : i64
               memref.store %y, %b[%i, %j] : !m
             }}"
        );
        check(&body, "vectorized");
    }
}

/// A product in `i`, `k`, `j` order, with one statement before the innermost loop.
fn product(before: &str, current: &str) -> String {
    format!(
        "%m = arith.minsi %n, %c3 : index
         scf.for %i = %c0 to %n step %c1 {{ scf.for %k = %c0 to %m step %c1 {{
           {before}
           scf.for %j = %c0 to %n step %c1 {{
             %y = memref.load %a[%k, %j] : !m
             %term = arith.muli %x, %y : i64
             %old = memref.load {current} : !m
             %new = arith.addi %old, %term : i64
             memref.store %new, %b[%i, %j] : !m
           }}
         }} }}"
    )
}

#[test]
fn loops_that_spell_a_product_or_a_transpose_are_scheduled_as_one() {
    check(
        &product("%x = memref.load %a[%i, %k] : !m", "%b[%i, %j]"),
        "scf.for: contraction",
    );
    check(
        "scf.forall (%i, %j) in (%n, %n) {
           %x = memref.load %a[%i, %j] : !m
           memref.store %x, %b[%j, %i] : !m
         }",
        "transposed",
    );
}

#[test]
fn loops_that_only_resemble_a_product_keep_their_order() {
    check(
        &product("%x = memref.load %b[%i, %k] : !m", "%b[%i, %j]"),
        "scf.for",
    );
    check(
        &product("%x = memref.load %a[%i, %k] : !m", "%b[%i, %k]"),
        "scf.for",
    );
}

#[test]
fn outputs_larger_than_the_cache() {
    check_sizes(
        Compiler::new(),
        "%side = arith.constant 3601 : index
         %from = memref.alloc(%side, %side) : !m
         %to = memref.alloc(%side, %side) : !m
         scf.forall (%i, %j) in (%side, %side) {
           %row = arith.muli %i, %side : index
           %place = arith.addi %row, %j : index
           %x = arith.index_cast %place : index to i64
           memref.store %x, %from[%i, %j] : !m
         }
         memref.store %zero, %from[%c1, %c0] : !m
         linalg.transpose ins(%from : !m) outs(%to : !m) permutation = [1, 0]
         %hash = scf.for %i = %c0 to %side step %c1 iter_args(%outer = %zero) -> i64 {
           %next = scf.for %j = %c0 to %side step %c1 iter_args(%inner = %outer) -> i64 {
             %x = memref.load %to[%i, %j] : !m
             %three = arith.constant 3 : i64
             %scaled = arith.muli %inner, %three : i64
             %sum = arith.addi %scaled, %x : i64
             scf.yield %sum : i64
           }
           scf.yield %next : i64
         }
         memref.store %hash, %v[%c0] : !v",
        "transposed",
        &[1],
    );
}

#[test]
fn a_search_may_be_spelled_with_variables_and_a_branch() {
    check(
        "%most = memref.alloca() : memref<i64>
         %best = memref.alloca() : memref<index>
         memref.store %zero, %most[] : memref<i64>
         memref.store %c0, %best[] : memref<index>
         scf.for %i = %c0 to %n step %c1 {
           %x = memref.load %v[%i] : !v
           %old = memref.load %most[] : memref<i64>
           %wins = arith.cmpi sgt, %x, %old : i64
           scf.if %wins {
             %again = memref.load %v[%i] : !v
             memref.store %again, %most[] : memref<i64>
             memref.store %i, %best[] : memref<index>
           }
         }
         %place = memref.load %best[] : memref<index>
         memref.store %one, %a[%place, %c0] : !m",
        "search vectorized",
    );
}

#[test]
fn inputs_whose_maps_divide_are_vectorized() {
    for map in [
        "i floordiv 2, j floordiv 3",
        "(i + j) ceildiv 3, j mod 4",
        "(i - 5) mod 1, (j * 2 + 1) floordiv 2",
    ] {
        let body = format!(
            "linalg.generic {{indexing_maps = [affine_map<(i, j) -> ({map})>, affine_map<(i, j) -> (i, j)>],
               iterator_types = [\"parallel\", \"parallel\"]}} ins(%a : !m) outs(%b : !m) {{
             ^bb0(%x: i64, %old: i64): linalg.yield %x : i64 }}"
        );
        check(&body, "vectorized");
    }
}

#[test]
fn pixels_with_few_channels_are_upsampled() {
    let rng = &mut Rng::with_seed(5);
    for (element, name, factor) in [(E::I32, "i32", 3), (E::I8, "i8", 2), (E::I64, "i64", 2)] {
        let source = &format!(
            "!m = memref<?x?x?x{name}>
             func.func @kernel(%a: !m, %b: !m) {{
               linalg.generic {{indexing_maps = [affine_map<(i, j, c) -> (i floordiv 2, j floordiv {factor}, c)>, affine_map<(i, j, c) -> (i, j, c)>],
                 iterator_types = [\"parallel\", \"parallel\", \"parallel\"]}} ins(%a : !m) outs(%b : !m) {{
               ^bb0(%x: {name}, %old: {name}):
                 %j = linalg.index 1 : index  %column = arith.index_cast %j : index to {name}
                 %y = arith.addi %x, %column : {name}  linalg.yield %y : {name} }}
               return }}"
        );
        let plain = stock(source);
        for bits in VECTOR_BITS {
            let optimized = compile(Compiler::new().max_vector_bits(bits), source);
            for (channels, width) in
                (1..10).flat_map(|count| [1, 3, 40, 2001].map(|width| (count, width)))
            {
                let shapes = [[3, width, channels], [5, factor * width - 1, channels]];
                let arguments = shapes.map(|shape| Array::whole(element, &shape, -99..=99, rng));
                assert_same(&optimized, &plain, &arguments, Equality::Bits, source);
            }
        }
    }
}

#[test]
fn the_columns_outside_a_block_of_pivots_form_a_product() {
    let update = |there: &str, combine: &str| {
        format!(
            "{there}
             %onward = memref.load %a[%k, %j] : !m
             %old = memref.load %a[%i, %j] : !m
             %term = arith.muli %there, %onward : i64
             %new = arith.{combine} %old, %term : i64
             memref.store %new, %a[%i, %j] : !m"
        )
    };
    let there = "%there = memref.load %a[%i, %k] : !m";
    let factorize = format!(
        "scf.for %k = %c0 to %n step %c1 {{
           %next = arith.addi %k, %c1 : index
           scf.for %i = %next to %n step %c1 {{
             %pivot = memref.load %a[%k, %k] : !m
             %below = memref.load %a[%i, %k] : !m
             %there = arith.xori %below, %pivot : i64
             memref.store %there, %a[%i, %k] : !m
             scf.for %j = %next to %n step %c1 {{ {} }}
           }}
         }}",
        update("", "subi")
    );
    // The pivot column changes halfway along each row.
    let relax = format!(
        "scf.for %k = %c0 to %n step %c1 {{ scf.for %i = %c0 to %n step %c1 {{
           scf.for %j = %c0 to %n step %c1 {{ {} }}
         }} }}",
        update(there, "xori")
    );
    for body in [factorize, relax] {
        check_sizes(Compiler::new(), &body, "contraction", &[1, 16, 17, 49, 130]);
    }
}

#[test]
fn while_loops_end_in_each_lane_at_its_own_time() {
    for counter in ["i32", "index"] {
        let cast = if counter == "i32" {
            "extsi"
        } else {
            "index_cast"
        };
        let body = format!(
            "%none = arith.constant 0 : {counter}
             %once = arith.constant 1 : {counter}
             scf.forall (%i, %j) in (%n, %n) {{
               %first = memref.load %a[%i, %j] : !m
               %last:2 = scf.while (%x = %first, %count = %none) : (i64, {counter}) -> (i64, {counter}) {{
                 %more = arith.cmpi sgt, %x, %zero : i64
                 scf.condition(%more) %x, %count : i64, {counter}
               }} do {{
               ^bb0(%x: i64, %count: {counter}):
                 %own = memref.load %v[%j] : !v
                 %odd = arith.andi %own, %one : i64
                 %step = arith.addi %odd, %one : i64
                 %less = arith.subi %x, %step : i64
                 %more = arith.addi %count, %once : {counter}
                 scf.yield %less, %more : i64, {counter}
               }}
               %steps = arith.{cast} %last#1 : {counter} to i64
               %both = arith.xori %steps, %last#0 : i64
               memref.store %both, %b[%i, %j] : !m
             }}"
        );
        for bits in VECTOR_BITS {
            check_with(Compiler::new().max_vector_bits(bits), &body, "vectorized");
        }
    }
}

#[test]
fn integers_on_both_sides_of_32_bits_convert_to_floats_and_back() {
    for (float, bits) in [("f32", 256), ("f64", 256), ("f32", 128)] {
        let body = format!(
            "%edge = arith.constant 2147483640 : i64
             scf.forall (%i, %j) in (%n, %n) {{
               %x = memref.load %a[%i, %j] : !m
               %row = memref.load %v[%i] : !v
               %raised = arith.minsi %row, %one : i64
               %base = arith.muli %raised, %edge : i64
               %near = arith.addi %base, %x : i64
               %real = arith.sitofp %near : i64 to {float}
               %half = arith.constant 0.5 : {float}
               %between = arith.addf %real, %half : {float}
               %back = arith.fptosi %between : {float} to i64
               memref.store %back, %b[%i, %j] : !m
             }}"
        );
        check_with(Compiler::new().max_vector_bits(bits), &body, "vectorized");
    }
}

#[test]
fn a_histogram_with_a_sum_is_cut_once_if_it_is_no_kernel() {
    let body = "%total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> i64 {
          scf.for %j = %c0 to %n step %c1 {
            %x = memref.load %a[%i, %j] : !m
            %both = arith.addi %i, %j : index
            %bin = arith.remui %both, %n : index
            %old = memref.load %v[%bin] : !v
            %new = arith.addi %old, %x : i64
            memref.store %new, %v[%bin] : !v
          }
          %x = memref.load %a[%i, %i] : !m
          %wide = arith.extsi %x : i64 to i128
          %square = arith.muli %wide, %wide : i128
          %real = arith.sitofp %square : i128 to f64
          %term = arith.fptosi %real : f64 to i64
          %next = arith.addi %sum, %term : i64
          scf.yield %next : i64
        }
        memref.store %total, %b[%c0, %c0] : !m";
    check(body, "copy of their own");
}
