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
    assert_invalid(
        AffineExpr::binary(&ctx, AffineOperator::CeilDiv, lowest, minus_one),
        "does not fit",
    );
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

#[test]
fn ops_of_every_dialect_are_screened_whatever_the_features() {
    let any = "!transform.any_op";
    let sparse = "tensor<4xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>";
    let dynamic = "array<i64: -9223372036854775808>";
    let cases = [
(r#""gpu.launch"() <{operandSegmentSizes = array<i32: 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0>}> ({}) : () -> ()"#.into(), "exactly one operand"),
(format!(r#""vector.insert"(%x, %v) <{{static_position = {dynamic}}}> : (f32, vector<4xf32>) -> vector<4xf32>"#), "1 dynamic entries"),
(format!(r#""transform.structured.vectorize"(%h, %h) : ({any}, {any}) -> ()"#), "1 operands for them"),
(format!(r#""transform.structured.tile_using_for"(%h) : ({any}) -> {any}"#), "static_sizes"),
(format!(r#""math.cos"(%v) : (vector<4xf32>) -> {sparse}"#), "same encoding"),
(r#""tensor.concat"(%t) <{dim = -1}> : (tensor<4xf32>) -> tensor<4xf32>"#.into(), "negative"),
(r#""linalg.matmul"(%v) <{operandSegmentSizes = array<i32: 0, 1>, indexing_maps = [affine_map<(i) -> (i)>]}>
               ({ ^bb0: linalg.yield }) : (vector<4xf32>) -> ()"#.into(), "two inputs"),
(r#""linalg.reduce"() <{dimensions = array<i64: 0>}> ({ ^bb0: linalg.yield }) : () -> ()"#.into(), "as many inits"),
(r#""linalg.copy"(%m, %t) <{operandSegmentSizes = array<i32: 0, 2>}> ({ ^bb0: linalg.yield })
               : (memref<4xf32>, tensor<4xf32>) -> tensor<4xf32>"#.into(), "tensor outputs before"),
(r#""llvm.call"() <{op_bundle_sizes = array<i32>, operandSegmentSizes = array<i32: 0, 0>}> : () -> ()"#.into(), "a pointer to call"),
(r#""llvm.indirectbr"(%p)[^end] <{indbr_operand_segments = array<i32>}> : (!llvm.ptr) -> ()  ^end:"#.into(), "for each successor"),
(r#""llvm.switch"(%n)[^end, ^end] <{case_operand_segments = array<i32>,
               operandSegmentSizes = array<i32: 1, 0, 0>}> : (i32) -> ()  ^end:"#.into(), "for each case"),
(r#""llvm.atomicrmw"(%p, %t) <{bin_op = 0, ordering = 2}> : (!llvm.ptr, tensor<4xf32>) -> tensor<4xf32>"#.into(), "works only on"),
(r#""llvm.intr.vector.interleave2"(%v, %v) : (vector<4xf32>, vector<4xf32>) -> i1"#.into(), "only on vectors"),
(r#""sparse_tensor.select"(%x) ({ ^bb0(%y: f32): }) : (f32) -> f32"#.into(), "no terminator"),
(r#""vector.transfer_read"(%m, %x, %k) <{operandSegmentSizes = array<i32: 1, 0, 1, 1>, in_bounds = [],
               permutation_map = affine_map<(d0) -> (d0)>}> : (memref<4xf32>, f32, vector<4xi1>) -> vector<f32>"#.into(), "has a mask"),
];
    let head =
        "func.func @f(%n: i32, %x: f32, %v: vector<4xf32>, %k: vector<4xi1>, %t: tensor<4xf32>,
        %m: memref<4xf32>, %p: !llvm.ptr, %h: !transform.any_op)";
    for (op, words) in cases {
        assert_unparsed(&format!("{head} {{ {op}\n return }}"), words);
    }
}

#[test]
fn tosa_does_not_infer_from_an_axis_that_is_not_there() -> Result<()> {
    let (ctx, module) = parsed("func.func @f(%t: tensor<*xf32>, %r: tensor<4xf32>) { return }");
    let inputs = ctx.arguments(ctx.body(find(&ctx, module, "func.func"))?)?;
    let (at, ones) = (Location::unknown(&ctx), |count| {
        Attribute::i64_array(&ctx, &vec![1; count])
    });
    let window = [("kernel", ones(2)), ("stride", ones(2)), ("pad", ones(4))];
    let pool = OpSpec::new("tosa.max_pool2d")
        .operands(&inputs[..1])
        .attributes(&window);
    assert_invalid(ctx.infer_result_shapes(pool, at), "ranked input");
    let axis = [("axis", Attribute::parse(&ctx, "-1 : i32")?)];
    let concat = OpSpec::new("tosa.concat")
        .operands(&inputs[1..])
        .attributes(&axis);
    assert_invalid(ctx.infer_result_types(concat, at), "'axis'");
    Ok(())
}

#[test]
fn the_text_of_a_linalg_op_is_refused_for_types_that_it_cannot_compute_on() {
    let source = |op: &str, inputs: usize, input: &str, output: &str| {
        let (names, types) = (
            vec!["%a"; inputs].join(", "),
            vec!["!in"; inputs].join(", "),
        );
        format!(
            "!element = {input}  !in = memref<2x2x?x!element, strided<[?, ?, 1]>>
             #exp = #linalg.elementwise_kind<exp>
             func.func @f(%a: !in, %b: memref<{output}>) {{
               linalg.{op} ins({names} : {types}) // the output:
                 outs(%b : memref<{output}>)
               return
             }}"
        )
    };
    let cases = [
        ("elementwise kind = #exp", 1, "f16", "i32"),
        (
            "elementwise kind=#linalg.elementwise_kind<sub>",
            2,
            "i8",
            "i1",
        ),
        (
            "elementwise kind=#linalg<elementwise_kind<max_unsigned>>",
            2,
            "i32",
            "f32",
        ),
        ("batch_matmul", 2, "complex<f32>", "index"),
        ("copy", 1, "bf16", "complex<i32>"),
    ];
    for (op, inputs, good, bad) in cases {
        parsed(&source(op, inputs, good, &format!("2x2x2x{good}")));
        let input = if op == "copy" { good } else { bad };
        assert_unparsed(
            &source(op, inputs, input, &format!("2x2x2x{bad}")),
            "unsupported types",
        );
    }
    assert_unparsed(
        &source("batch_reduce_matmul", 2, "index", "2x2xf32"),
        "line 4",
    );
    assert_unparsed(
        &source("elementwise kind=#exp", 1, "f32", "*xf32"),
        "of kind 'exp'",
    );
}

#[test]
fn an_op_with_operands_that_it_may_not_have_can_be_cloned() -> Result<()> {
    let (mut ctx, module) =
        parsed("func.func @f(%a: i32, %b: i32) { scf.execute_region { scf.yield } return }");
    let outer = find(&ctx, module, "scf.execute_region");
    let (inputs, body) = (
        ctx.arguments(ctx.body(find(&ctx, module, "func.func"))?)?,
        ctx.body(outer)?,
    );
    let spec = OpSpec::new("arith.constant")
        .operands(&inputs[..1])
        .results(&[]);
    create(&mut ctx, spec, InsertionPoint::Start(body))?;
    let copy = ctx.clone_op_mapped(
        outer,
        InsertionPoint::After(outer),
        &mut [(inputs[0], inputs[1])].into(),
    )?;
    assert_eq!(names(&ctx, copy), names(&ctx, outer));
    Ok(())
}

#[test]
fn an_affine_loop_needs_a_positive_step() -> Result<()> {
    for step in [0, -1] {
        let (mut ctx, module) = parsed(AFFINE);
        let step = Attribute::integer(&ctx, Type::index(&ctx), step)?;
        ctx.set_attribute(find(&ctx, module, "affine.for"), "step", step)?;
        assert_refused(
            ctx.op(module)?.verify(),
            ErrorKind::Verification,
            "positive step",
        );
    }
    assert_unparsed(
        "affine.parallel (%i) = (0) to (4) step (0) {}",
        "positive steps",
    );
    Ok(())
}

#[test]
fn an_affine_division_that_would_trap_is_refused() {
    let map = |result| {
        Attribute::parse(
            &context(),
            &format!("affine_map<(d0, d1) -> (d0 * 99, {result})>"),
        )
        .map(drop)
    };
    map("d0 * 4611686018427387904 * -2 + d1 floordiv -1").unwrap();
    map("(d0 * 4611686018427387904 + 7) ceildiv -1").unwrap();
    for result in [
        "(d0 * 4611686018427387904 * -2 + d1) floordiv -1",
        "d0 * 0x4000000000000000 * -2 ceildiv (1 - 2)",
        "(d0 * -9223372036854775807 - d0) floordiv -1",
    ] {
        assert_refused(map(result), ErrorKind::Parse, "overflows");
    }
}

#[test]
fn what_the_translation_to_llvm_cannot_read_is_refused() {
    for key in ["llvm.target_triple", "llvm.dependent_libraries"] {
        assert_unparsed(&format!("module attributes {{{key} = [1]}} {{}}"), key);
    }
    for source in [
        r#"llvm.mlir.global external @g() : !llvm.struct<"s", (array<2 x index>)>"#,
        "llvm.func @f(!llvm.ptr {llvm.byval = index})",
        "llvm.func @f(%n: i64) { %a = llvm.alloca %n x index : (i64) -> !llvm.ptr\n llvm.return }",
    ] {
        let (ctx, module) = parsed(source);
        assert_refused(
            ctx.op(module).unwrap().to_llvm_ir(),
            ErrorKind::Export,
            "index",
        );
    }
}
