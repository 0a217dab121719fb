//! The interpreter, on programs whose results are worked out from the ops' definitions.

use itertools::Itertools;
use mlir_core::Context;
use mlir_interpreter::{Fault, FaultKind, Number, Reductions, Value, run};

/// Runs ops in a function, and gives the value named `%r`, whose type is `ty`.
fn evaluate(ops: &str, ty: &str, reductions: Reductions) -> Result<Value, Fault> {
    let constants = (0..5)
        .map(|n| format!("%c{n} = arith.constant {n} : index"))
        .join("\n");
    let source = format!("func.func @f() -> {ty} {{\n{constants}\n{ops}\nreturn %r : {ty}\n}}");
    let mut ctx = Context::new();
    let module = ctx
        .parse_module(&source)
        .unwrap_or_else(|error| panic!("{error}\n{source}"));
    let function = ctx.op(module).unwrap().lookup_symbol("f").unwrap();
    Ok(run(function, &[], reductions)?.remove(0))
}

#[track_caller]
fn check(ops: &str, ty: &str, expected: &str) {
    let value = evaluate(ops, ty, Reductions::InOrder).unwrap();
    assert_eq!(value.numbers().iter().join(" "), expected, "{ops}");
}

#[track_caller]
fn check_fault(ops: &str, ty: &str, expected: FaultKind) {
    assert_eq!(
        evaluate(ops, ty, Reductions::InOrder).unwrap_err().kind,
        expected,
        "{ops}"
    );
}

fn binary(op: &str, a: &str, b: &str, ty: &str) -> String {
    format!(
        "%a = arith.constant {a} : {ty}\n%b = arith.constant {b} : {ty}\n%r = {op} %a, %b : {ty}"
    )
}

const MATRIX: &str = "%m = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>\n%nine = arith.constant 9 : i32\n";

#[test]
fn integers_wrap_round_and_turn_to_poison() {
    for (op, a, b, expected) in [
        ("arith.addi", "127", "1", "-128"),
        ("arith.divsi", "-7", "2", "-3"),
        ("arith.divui", "-1", "2", "127"),
        ("arith.ceildivsi", "7", "-2", "-3"),
        ("arith.floordivsi", "5", "-2", "-3"),
        ("arith.ceildivui", "-1", "2", "-128"),
        ("arith.remsi", "-7", "2", "-1"),
        ("arith.shrui", "-128", "7", "1"),
        ("arith.shli", "1", "8", "Poison"),
        ("arith.minui", "-1", "3", "3"),
        ("math.ipowi", "3", "5", "-13"),
    ] {
        check(&binary(op, a, b, "i8"), "i8", expected);
    }
    check(
        "%a = arith.constant 127 : i8\n%r = arith.addi %a, %a overflow<nsw> : i8",
        "i8",
        "Poison",
    );
    check("%r = index.cmp ule(%c2, %c2)", "i1", "-1");
    check(
        "%a = arith.constant 4294967295 : index\n%b = arith.index_cast %a : index to i32\n%r = arith.index_cast %b : i32 to index",
        "index",
        "-1",
    );
}

#[test]
fn floats_round_once_in_their_own_format() {
    for (op, a, b, ty, expected) in [
        ("arith.addf", "2048.0", "1.0", "f16", "2048.0"),
        ("arith.addf", "2048.0", "3.0", "f16", "2052.0"),
        ("arith.addf", "65504.0", "16.0", "f16", "inf"),
        ("arith.addf", "256.0", "1.0", "bf16", "256.0"),
        ("arith.minimumf", "0.0", "-0.0", "f32", "-0.0"),
        ("arith.maximumf", "0x7FC00000", "1.0", "f32", "NaN"),
        ("arith.maxnumf", "0x7FC00000", "1.0", "f32", "1.0"),
        ("arith.remf", "-7.0", "2.0", "f64", "-1.0"),
    ] {
        check(&binary(op, a, b, ty), ty, expected);
    }
    let cast = |value, op| format!("%a = arith.constant {value}\n%r = arith.{op}");
    check(
        &cast("1.0e6 : f32", "truncf %a toward_zero : f32 to f16"),
        "f16",
        "65504.0",
    );
    check(
        &cast("2048.5 : f32", "truncf %a upward : f32 to f16"),
        "f16",
        "2050.0",
    );
    check(
        &cast("128.0 : f32", "fptosi %a : f32 to i8"),
        "i8",
        "Poison",
    );
    // One above a tie, which rounding through `f64` would lose.
    check(
        &cast("1152921573326323713 : i64", "sitofp %a : i64 to f32"),
        "f32",
        "1.1529216420458004e18",
    );
}

#[test]
fn a_comparison_inside_an_error_bound_is_unspecified() {
    let compare = |bound| {
        format!(
            "%a = arith.constant 1.0 : f32\n%e = math.exp %a : f32\n%b = arith.constant {bound} : f32\n%r = arith.cmpf olt, %e, %b : f32"
        )
    };
    check(&compare("2.7182818"), "i1", "Unspecified");
    check(&compare("2.72"), "i1", "-1");
}

#[test]
fn a_reordered_sum_admits_every_order_and_little_else() {
    let sum = |terms: &str, reductions| {
        let ops = format!(
            "%x = arith.constant dense<[{terms}]> : tensor<3xf32>
             %zero = arith.constant dense<0.0> : tensor<f32>
             %r = linalg.reduce {{ arith.addf }} ins(%x : tensor<3xf32>) outs(%zero : tensor<f32>) dimensions = [0]"
        );
        evaluate(&ops, "tensor<f32>", reductions).unwrap().numbers()[0]
    };
    let admitted = |sum: Number| [0.0, 1.0, 100.0].map(|value| sum.admits(value.into()));
    let cancelling = "16777216.0, 1.0, -16777216.0";
    assert_eq!(
        admitted(sum(cancelling, Reductions::InOrder)),
        [true, false, false]
    );
    assert_eq!(
        admitted(sum(cancelling, Reductions::Reordered)),
        [true, true, false]
    );
    assert_eq!(
        sum("1.0, 2.5, -7.0", Reductions::Reordered).to_string(),
        "-3.5"
    );
}

#[test]
fn a_multiply_and_add_outside_a_reduction_round_twice() {
    let ops = "%a = arith.constant 4097.0 : f32\n%p = arith.mulf %a, %a : f32\n%r = arith.subf %p, %p : f32";
    assert_eq!(
        evaluate(ops, "f32", Reductions::Reordered)
            .unwrap()
            .numbers()[0]
            .to_string(),
        "0.0"
    );
}

#[test]
fn complex_numbers_multiply_and_take_the_principal_logarithm() {
    let z = "%z = complex.constant [1.0, 10.0] : complex<f64>\n";
    check(
        &format!("{z}%r = complex.mul %z, %z : complex<f64>"),
        "complex<f64>",
        "(-99.0, 20.0)",
    );
    let ops = format!("{z}%l = complex.log %z : complex<f64>\n%r = complex.im %l : complex<f64>");
    let angle = evaluate(&ops, "f64", Reductions::InOrder)
        .unwrap()
        .numbers()[0];
    assert!(angle.admits(1.4711276743037347.into()) && !angle.admits(1.47112767430.into()));
}

#[test]
fn tensors_are_sliced_padded_and_packed() {
    for (ops, ty, expected) in [
        ("%r = tensor.extract_slice %m[1, 0] [1, 2] [1, 2] : tensor<2x3xi32> to tensor<2xi32>", "tensor<2xi32>", "4 6"),
        ("%r = tensor.concat dim(1) %m, %m : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x6xi32>", "tensor<2x6xi32>", "1 2 3 1 2 3 4 5 6 4 5 6"),
        ("%r = tensor.pad %m low[0, 1] high[0, 0] { ^b(%i: index, %j: index): tensor.yield %nine : i32 } : tensor<2x3xi32> to tensor<2x4xi32>", "tensor<2x4xi32>", "9 1 2 3 9 4 5 6"),
        ("%e = tensor.empty() : tensor<2xi32>\n%r = tensor.insert %nine into %e[%c1] : tensor<2xi32>", "tensor<2xi32>", "Uninitialised 9"),
        ("%at = arith.constant dense<[[2], [0]]> : tensor<2x1xindex>
          %r = tensor.gather %m[%at] gather_dims([1]) : (tensor<2x3xi32>, tensor<2x1xindex>) -> tensor<2x2xi32>", "tensor<2x2xi32>", "3 6 1 4"),
        ("%e = tensor.empty() : tensor<2x2x2xi32>
          %r = linalg.pack %m padding_value(%nine : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2]
            into %e : tensor<2x3xi32> -> tensor<2x2x2xi32>", "tensor<2x2x2xi32>", "1 2 4 5 3 9 6 9"),
        ("%v = arith.constant dense<[1, 10, 100]> : tensor<3xi32>\n%start = arith.constant dense<1000> : tensor<2xi32>
          %r = linalg.matvec ins(%m, %v : tensor<2x3xi32>, tensor<3xi32>) outs(%start : tensor<2xi32>) -> tensor<2xi32>", "tensor<2xi32>", "1321 1654"),
    ] {
        check(&format!("{MATRIX}{ops}"), ty, expected);
    }
}

#[test]
fn vectors_are_padded_masked_and_regrouped() {
    for (ops, ty, expected) in [
        ("%r = vector.transfer_read %m[%c1, %c1], %nine : tensor<2x3xi32>, vector<3xi32>", "vector<3xi32>", "5 6 9"),
        ("%mask = vector.create_mask %c1, %c2 : vector<2x3xi1>
          %r = vector.transfer_read %m[%c0, %c0], %nine, %mask {permutation_map = affine_map<(i, j) -> (j, i)>}
            : tensor<2x3xi32>, vector<3x2xi32>", "vector<3x2xi32>", "1 9 2 9 9 9"),
        ("%v = arith.constant dense<[1, 2]> : vector<2xi8>\n%r = vector.bitcast %v : vector<2xi8> to vector<1xi16>", "vector<1xi16>", "513"),
        ("%v = arith.constant dense<[1, 2]> : vector<2xi8>\n%r = vector.shuffle %v, %v [3, -1, 0] : vector<2xi8>, vector<2xi8>", "vector<3xi8>", "2 Poison 1"),
    ] {
        check(&format!("{MATRIX}{ops}"), ty, expected);
    }
}

#[test]
fn a_view_shares_its_memref_and_loops_run_in_order() {
    let ops = "%r = memref.alloc() : memref<5xindex>
        linalg.fill ins(%c1 : index) outs(%r : memref<5xindex>)
        %odd = memref.subview %r[1] [2] [2] : memref<5xindex> to memref<2xindex, strided<[2], offset: 1>>
        memref.store %c4, %odd[%c1] : memref<2xindex, strided<[2], offset: 1>>
        affine.for %i = 1 to 5 {
          %a = affine.load %r[%i - 1] : memref<5xindex>
          %b = affine.load %r[%i] : memref<5xindex>
          %sum = index.add %a, %b
          affine.store %sum, %r[%i] : memref<5xindex>
        }";
    check(ops, "memref<5xindex>", "1 2 3 7 8");
    check(
        "%r = affine.apply affine_map<(i) -> ((i - 8) floordiv 2 + (i - 8) mod 4 * 100)>(%c1)",
        "index",
        "96",
    );
}

#[test]
fn branches_follow_all_bits_of_their_flag() {
    let ops = "%big = arith.constant 4294967297 : index
        %r = scf.index_switch %big -> index case 1 { scf.yield %c1 : index } default { scf.yield %c2 : index }";
    check(ops, "index", "2");
    let ops = "%k = arith.constant 7 : i32
        cf.switch %k : i32, [default: ^end(%c0 : index), 5: ^end(%c1 : index), 7: ^end(%c3 : index)]
        ^end(%r: index):";
    check(ops, "index", "3");
}

#[test]
fn faults_are_reported_by_kind() {
    check_fault(
        &binary("arith.divsi", "-128", "-1", "i8"),
        "i8",
        FaultKind::Division,
    );
    check_fault(
        &binary("arith.remui", "1", "0", "i8"),
        "i8",
        FaultKind::Division,
    );
    check_fault(
        &format!("{MATRIX}%r = tensor.extract %m[%c0, %c3] : tensor<2x3xi32>"),
        "i32",
        FaultKind::OutOfBounds,
    );
    let ops = "%a = tensor.empty(%c2) : tensor<?xf32>\n%b = tensor.empty(%c3) : tensor<?xf32>
        %r = linalg.copy ins(%a : tensor<?xf32>) outs(%b : tensor<?xf32>) -> tensor<?xf32>";
    check_fault(ops, "tensor<?xf32>", FaultKind::SizeMismatch);
    check_fault(
        "%r = ub.poison : i1\nscf.if %r {}",
        "i1",
        FaultKind::Undefined,
    );
    check_fault(
        "%r = arith.constant false\ncf.assert %r, \"no\"",
        "i1",
        FaultKind::Assertion,
    );
}

#[test]
fn one_condition_chooses_between_tensors_of_different_sizes() {
    let ops = "%yes = arith.constant true
        %a = tensor.splat %c3[%c2] : tensor<?xindex>
        %b = tensor.splat %c4[%c1] : tensor<?xindex>
        %r = arith.select %yes, %a, %b : tensor<?xindex>";
    check(ops, "tensor<?xindex>", "3 3");
}
