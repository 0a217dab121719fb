//! Malformed IR that MLIR's own verifier, parser or destructor would crash on.

use crate::*;
use mlir_core::{Attribute, PassManager, Type};

const AFFINE: &str = "func.func @f(%m: memref<8xf32>) {
  affine.for %i = 0 to 4 {
    %j = affine.apply affine_map<(d0) -> (d0 + 1)>(%i)
    %v = affine.load %m[%j] : memref<8xf32>
  }
  return
}";

#[track_caller]
fn assert_unparsed(source: &str, words: &str) {
    assert_refused(context().parse_module(source), ErrorKind::Parse, words);
}

#[test]
fn an_op_that_computes_its_own_operand_does_not_verify() {
    let (mut ctx, module) = parsed(AFFINE);
    let apply = find(&ctx, module, "affine.apply");
    let induction = ctx.op(apply).unwrap().operand(0).unwrap().id();
    let shifted = ctx.result(apply, 0).unwrap();
    ctx.replace_all_uses(induction, shifted).unwrap();
    for op in [module, find(&ctx, module, "affine.load")] {
        let verified = ctx.op(op).unwrap().verify();
        assert_refused(verified, ErrorKind::Verification, "its own result");
    }
    assert!(text(&ctx, module).contains("\"affine.apply\""));
}

#[test]
fn an_op_is_not_verified_inside_a_loop_that_has_lost_its_variable() {
    let (mut ctx, module) = parsed(AFFINE);
    let [affine_for, apply] = ["affine.for", "affine.apply"].map(|name| find(&ctx, module, name));
    let (region, body) = (ctx.region_of(affine_for, 0).unwrap(), ctx.body(affine_for));
    ctx.insert_block(region, body.ok(), &[]).unwrap();
    assert_refused(
        ctx.op(apply).unwrap().verify(),
        ErrorKind::Verification,
        "affine.for",
    );
}

#[test]
fn only_ops_of_unknown_effect_may_form_a_cycle_in_a_module() {
    let folds_for_ever = "%a = arith.addi %a, %z : i32  %z = arith.constant 0 : i32";
    assert_unparsed(folds_for_ever, "its own result");
    let (mut ctx, module) = parsed(
        r#"%next = arith.addi %held, %held : i32  %held = "t.register"(%next) : (i32) -> i32"#,
    );
    let mut passes = PassManager::parse("any(canonicalize)").unwrap();
    passes.run(&mut ctx, module).unwrap();
}

#[test]
fn a_constant_is_checked_before_a_verifier_reads_it() {
    let (mut ctx, module) = parsed(
        "func.func @f() {
          %one = arith.constant 1 : index
          scf.parallel (%i) = (%one) to (%one) step (%one) { scf.reduce }
          return
        }",
    );
    let [constant, user] = ["arith.constant", "scf.parallel"].map(|name| find(&ctx, module, name));
    ctx.remove_attribute(constant, "value").unwrap();
    let verified = ctx.op(user).unwrap().verify();
    assert_refused(verified, ErrorKind::Verification, "attribute 'value'");
    ctx.move_op(constant, InsertionPoint::After(user)).unwrap();
    let verified = ctx.op(module).unwrap().verify();
    assert_refused(verified, ErrorKind::Verification, "attribute 'value'");
}

#[test]
fn what_upstream_verifiers_take_for_granted_is_checked() {
    let cases = [
        (
            r#""vector.transfer_read"(%i, %i) <{operandSegmentSizes = array<i32: 0, 1, 1, 0>,
               in_bounds = [], permutation_map = affine_map<(d0) -> (d0)>}> : (index, index) -> vector<4xf32>"#,
            "exactly one operand",
        ),
        (
            r#""linalg.exp"() ({ ^bb0: linalg.yield }) : () -> ()"#,
            "needs an output",
        ),
        ("arith.extf %u : tensor<*xf32> to tensor<*xf64>", "unranked"),
        (
            "arith.select %v, %i, %i : vector<4xi1>, index",
            "shaped condition",
        ),
        (
            r#""affine.for"() <{lowerBoundMap = affine_map<(d0) -> (d0)>, upperBoundMap = affine_map<() -> (4)>,
               step = 1 : index, operandSegmentSizes = array<i32: 0, 0, 0>}> ({ ^bb0(%k: index): affine.yield }) : () -> ()"#,
            "lowerBoundMap",
        ),
        (
            r#""cf.switch"(%n)[^end, ^end] <{case_operand_segments = array<i32: 0>,
               operandSegmentSizes = array<i32: 1, 0, 0>}> : (i32) -> ()  ^end:"#,
            "case_values",
        ),
        (
            "linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (i, k)>]
               ins(%m, %m : memref<2x2xf32>, memref<2x2xf32>) outs(%m : memref<2x2xf32>)",
            "indexing_maps",
        ),
    ];
    for (op, words) in cases {
        let head = "func.func @f(%i: index, %n: i32, %u: tensor<*xf32>, %v: vector<4xi1>, %m: memref<2x2xf32>)";
        assert_unparsed(&format!("{head} {{ {op}\n return }}"), words);
    }
}

#[test]
fn inference_checks_its_inputs_whatever_else_is_wrong() {
    let (ctx, module) = parsed(FUNCTION);
    let operands = [ctx.result(find(&ctx, module, "arith.addi"), 0).unwrap()];
    let at = Location::unknown(&ctx);
    let spare_region = OpSpec::new("vector.extract").operands(&operands).regions(1);
    assert_invalid(ctx.infer_result_types(spare_region, at), "regions");
    let no_regions = OpSpec::new("tosa.while_loop");
    assert_invalid(ctx.infer_result_shapes(no_regions, at), "regions");
}

#[test]
fn a_detached_user_does_not_upset_a_verifier() {
    let (mut ctx, module) = parsed(
        r#"pdl.pattern : benefit(1) { %x = operand  %op = operation (%x : !pdl.value)  rewrite %op with "f" }"#,
    );
    let value = ctx.result(find(&ctx, module, "pdl.operand"), 0).unwrap();
    let user = detached_user(&mut ctx, value);
    ctx.op(module).unwrap().verify().unwrap();
    assert!(ctx.op(user).unwrap().block().is_none());
}

#[test]
fn an_attribute_is_verified_by_its_dialect_though_nothing_loaded_that() {
    let (mut ctx, module) = parsed("");
    let unit = Attribute::unit(&ctx);
    ctx.set_attribute(module, "llvm.data_layout", unit).unwrap();
    let verified = ctx.op(module).unwrap().verify();
    assert_refused(verified, ErrorKind::Verification, "string attribute");
}

/// Freed memory is written to if this goes wrong, which valgrind shows.
#[test]
fn an_op_whose_regions_use_one_another_can_be_destroyed() {
    for erased in [true, false] {
        let mut ctx = context();
        let spec = OpSpec::new("t.two").regions(2);
        let op = create(&mut ctx, spec, InsertionPoint::Detached).unwrap();
        let types = [Type::i32(&ctx)];
        let blocks = [0, 1].map(|index| {
            let region = ctx.region_of(op, index).unwrap();
            ctx.append_block(region, &types).unwrap()
        });
        let first = ctx.arguments(blocks[0]).unwrap();
        let spec = OpSpec::new("t.use").operands(&first);
        let user = create(&mut ctx, spec, InsertionPoint::End(blocks[1])).unwrap();
        if erased {
            ctx.erase(op).unwrap();
        }
        assert_eq!(ctx.is_valid(user), !erased);
    }
}

#[test]
fn a_dense_array_of_index_is_refused() {
    let ctx = context();
    let array = Attribute::parse(&ctx, "array< index: 1>");
    assert_refused(array, ErrorKind::Parse, "array<i64");
    Attribute::parse(&ctx, r#""array<index: 1>""#).unwrap();
}

#[test]
fn irdl_that_cannot_be_loaded_defines_nothing() {
    let dialect = |constraint| {
        format!(
            "irdl.dialect @d {{ irdl.operation @o {{ %0 = {constraint}  irdl.operands(a: %0) }} }}"
        )
    };
    let mut ctx = context();
    for (constraint, words) in [
        (r#"irdl.c_pred "true""#, "irdl.c_pred"),
        (r#"irdl.base "!no.such""#, "!no.such"),
    ] {
        let module = ctx.parse_module(dialect(constraint)).unwrap();
        assert_invalid(ctx.load_irdl_dialects(module), words);
    }
    let module = ctx.parse_module(dialect(r#"irdl.base "!llvm.ptr""#));
    ctx.load_irdl_dialects(module.unwrap()).unwrap();
    assert!(ctx.is_registered_op("d.o"));
}

#[test]
fn a_typo_in_the_list_of_a_linalg_op_is_an_error() {
    let transpose = |list| {
        format!(
            "func.func @f(%m: memref<2x2xf32>) {{
              linalg.transpose ins(%m : memref<2x2xf32>) outs(%m : memref<2x2xf32>) permutation = {list}
              return
            }}"
        )
    };
    for list in [
        "[1, 0",
        "(1, 0)",
        "[1 0]",
        "[1, 0,]",
        "[1, 99999999999999999999]",
    ] {
        assert_unparsed(&transpose(list), "a list of integers");
    }
    parsed(&transpose("[ 0x1, // rows\n 0 ]"));
}

#[test]
fn affine_divisions_that_mlir_mishandles_have_results() {
    use mlir_core::{AffineExpr, AffineMap, AffineOperator};
    let ctx = context();
    let binary = |op, lhs, rhs| AffineExpr::binary(&ctx, op, lhs, rhs).unwrap();
    let [d0, s0] = [AffineExpr::dim, AffineExpr::symbol].map(|get| get(&ctx, 0).unwrap());
    let [lowest, minus_one] = [i64::MIN, -1].map(|value| AffineExpr::constant(&ctx, value));
    let product = binary(AffineOperator::Mul, d0, lowest);
    assert_eq!(
        binary(AffineOperator::FloorDiv, product, minus_one),
        binary(AffineOperator::Mul, product, minus_one)
    );
    let divide = |lhs, rhs| binary(AffineOperator::CeilDiv, lhs, rhs);
    let nested = [s0, d0, s0].into_iter().fold(s0, divide);
    assert_eq!(nested.simplify(&ctx, 1, 1).unwrap(), nested);
    let map = AffineMap::new(&ctx, 1, 1, &[nested]).unwrap();
    let layout = Attribute::affine_map(&ctx, map).ok();
    let memref = Type::memref_with(&ctx, &[4], Type::f32(&ctx), layout, None).unwrap();
    assert_invalid(memref.strides_and_offset(&ctx), "not strided");
}

#[test]
fn a_linalg_body_is_not_built_for_types_that_it_cannot_compute_on() {
    let fill = |name, input: &str, output: &str| {
        let (mut ctx, module) = parsed(&format!(
            "func.func @f(%a: {input}, %b: {output}) {{ return }}"
        ));
        let body = ctx.body(find(&ctx, module, "func.func"))?;
        let attributes = [
            ("operandSegmentSizes", Attribute::i32_array(&ctx, &[1, 1])),
            (
                "kind",
                Attribute::parse(&ctx, "#linalg.elementwise_kind<exp>")?,
            ),
        ];
        let operands = ctx.arguments(body)?;
        let spec = OpSpec::new(name)
            .operands(&operands)
            .attributes(&attributes)
            .regions(1);
        let op = create(&mut ctx, spec, InsertionPoint::Start(body))?;
        let filled = ctx.fill_linalg_region(op);
        assert_eq!(ctx.body(op).is_ok(), filled.is_ok());
        assert_eq!(ctx.roots(), [module]);
        filled
    };
    let [floats, integers] = ["memref<2xf32>", "memref<2xi32>"];
    fill("linalg.elementwise", floats, floats).unwrap();
    assert_refused(
        fill("linalg.elementwise", integers, integers),
        ErrorKind::Parse,
        "unsupported",
    );
    assert_invalid(
        fill("linalg.copy", floats, "memref<2xcomplex<i32>>"),
        "complex<i32>",
    );
    assert_invalid(
        fill("linalg.copy", "memref<*xf32>", floats),
        "memref<*xf32>",
    );
    assert_invalid(
        fill("linalg.copy", "memref<2xcomplex<f32>>", floats),
        "complex input",
    );
}
