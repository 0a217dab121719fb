use crate::*;
use mlir_core::ErrorKind::{Callback, InUse, NotFound, OutsideScope, Verification};
use mlir_core::{Attribute, GreedyOptions, PassManager, Patterns, PdlFunctions, PdlValue, Type};

fn operands(ctx: &Context, op: OpId) -> Vec<ValueId> {
    ctx.op(op)
        .unwrap()
        .operands()
        .map(|operand| operand.id())
        .collect()
}

fn renaming(to: &'static str) -> impl FnMut(&mut Context, OpId) -> Result<bool> {
    move |ctx, op| {
        let operands = operands(ctx, op);
        let new = create(
            ctx,
            OpSpec::new(to).operands(&operands),
            InsertionPoint::Before(op),
        )?;
        ctx.replace_op(op, &ctx.results(new)?).map(|()| true)
    }
}

fn greedily(source: &str, patterns: &mut Patterns<'_>) -> (Result<bool>, String) {
    let (mut ctx, module) = parsed(source);
    (
        patterns.apply_greedily(&mut ctx, module, &GreedyOptions::default()),
        text(&ctx, module),
    )
}

#[test]
fn the_greedy_driver_revisits_new_ops_and_the_walk_driver_does_not() {
    let mut patterns = Patterns::new();
    patterns
        .add("arith.addi", renaming("arith.xori"))
        .add("arith.muli", renaming("arith.shli"));
    patterns.add_with(Some("arith.addi"), 2, renaming("arith.muli"));
    let (converged, after) = greedily(FUNCTION, &mut patterns);
    assert!(
        converged.unwrap() && after.contains("arith.shli") && !after.contains("constant"),
        "{after}"
    );
    let (mut ctx, module) = parsed(FUNCTION);
    patterns.apply_in_walk(&mut ctx, module).unwrap();
    assert_eq!(
        names(&ctx, module),
        ["func.func", "arith.constant", "arith.muli", "func.return"]
    );
}

#[test]
fn a_pattern_may_erase_and_move_ops_that_the_driver_has_yet_to_visit() {
    let source = r#"func.func @f() { "t.holder"() ({ %a = "t.def"() : () -> i32  "t.use"(%a) : (i32) -> () }) : () -> ()
        "t.moved"() : () -> ()  "t.trigger"() : () -> ()  return }"#;
    let mut patterns = Patterns::new();
    patterns.add("t.trigger", |ctx, op| {
        let function = ctx.op(op)?.parent().unwrap().id();
        let (holder, moved) = (
            find(ctx, function, "t.holder"),
            find(ctx, function, "t.moved"),
        );
        ctx.detach(moved)?;
        [moved, holder, op]
            .into_iter()
            .try_for_each(|op| ctx.erase(op))?;
        Ok(false)
    });
    let (converged, after) = greedily(source, &mut patterns);
    assert!(converged.unwrap() && !after.contains("\"t."), "{after}");
}

#[test]
fn a_pattern_that_goes_wrong_stops_the_driver() {
    let run = |pattern: fn(&mut Context, OpId) -> Result<bool>| {
        let (result, after) = greedily(
            &format!("{FUNCTION} {}", FUNCTION.replace("@f", "@g")),
            Patterns::new().add("arith.addi", pattern),
        );
        assert!(after.contains("arith.addi"), "{after}");
        result
    };
    assert_refused(run(|_, _| panic!("boom")), Callback, "boom");
    assert_refused(
        run(|ctx, op| ctx.erase(op).map(|()| true)),
        InUse,
        "func.return",
    );
    assert_refused(
        run(|ctx, op| ctx.set_operands(op, &[]).map(|()| false)),
        Verification,
        "2 operands",
    );
    assert_refused(
        run(|ctx, op| ctx.set_operand(op, 0, ctx.result(op, 0)?).map(|()| true)),
        Verification,
        "dominate",
    );
    assert_refused(
        run(|ctx, op| ctx.erase(ctx.op(op)?.next().unwrap().id()).map(|()| true)),
        Verification,
        "terminator",
    );
    assert_refused(
        run(|ctx, op| {
            ctx.set_type(operands(ctx, op)[0], Type::f32(ctx))
                .map(|()| true)
        }),
        Verification,
        "f32",
    );
    assert_refused(
        run(|ctx, op| ctx.result(op, 0).map(|sum| detached_user(ctx, sum) == op)),
        InUse,
        "t.use",
    );
    assert_refused(
        run(|ctx, op| ctx.erase(ctx.op(op)?.root().id()).map(|()| true)),
        OutsideScope,
        "builtin.module",
    );
    let passing = |ctx: &mut Context, op| {
        PassManager::new("any")
            .run(ctx, ctx.op(op)?.parent().unwrap().id())
            .map(|()| true)
    };
    assert_refused(run(passing), OutsideScope, "only inside");
}

#[test]
fn a_pattern_that_never_settles_is_reported() {
    assert!(
        !greedily(FUNCTION, Patterns::new().add("arith.addi", |_, _| Ok(true)))
            .0
            .unwrap()
    );
}

fn with_pdl(source: &str, pattern: &str, functions: PdlFunctions<'_>) -> Result<String> {
    let (mut ctx, module) = parsed(source);
    let definition = ctx.parse_module(format!("pdl.pattern : benefit(1) {{ {pattern} }}"))?;
    Patterns::new()
        .add_pdl(&ctx, definition, functions)?
        .apply_greedily(&mut ctx, module, &GreedyOptions::default())?;
    Ok(text(&ctx, module))
}

const DOUBLING: &str = r#"%t = type : i32  %x = operand : %t
    %root = operation "arith.addi"(%x, %x : !pdl.value, !pdl.value) -> (%t : !pdl.type)
    apply_native_constraint "wanted"(%x : !pdl.value)
    rewrite %root {
      %one = apply_native_rewrite "one_of"(%t : !pdl.type) : !pdl.attribute
      %amount = operation "arith.constant" {"value" = %one}
      %value = result 0 of %amount
      %shift = operation "arith.shli"(%x, %value : !pdl.value, !pdl.value)
      replace %root with %shift }"#;

#[test]
fn pdl_matches_calls_native_functions_and_rewrites() {
    let functions = |wanted: bool| {
        PdlFunctions::new()
            .constraint("wanted", move |_, _| Ok(wanted.then(Vec::new)))
            .rewrite("one_of", |b, arguments| {
                let &[PdlValue::Type(ty)] = arguments else {
                    panic!()
                };
                Ok(vec![PdlValue::Attribute(Attribute::integer(b, ty, 1)?)])
            })
    };
    assert!(
        with_pdl(FUNCTION, DOUBLING, functions(true))
            .unwrap()
            .contains("arith.shli %arg0, %c1_i32")
    );
    assert!(
        with_pdl(FUNCTION, DOUBLING, functions(false))
            .unwrap()
            .contains("arith.addi")
    );
    assert!(
        with_pdl(
            &FUNCTION.replace("%a, %a", "%a, %dead"),
            DOUBLING,
            functions(true)
        )
        .unwrap()
        .contains("arith.addi")
    );
    assert!(
        with_pdl(&FUNCTION.replace("i32", "i8"), DOUBLING, functions(true))
            .unwrap()
            .contains("arith.addi")
    );
    assert_refused(
        with_pdl(FUNCTION, DOUBLING, PdlFunctions::new()),
        NotFound,
        "wanted",
    );
    assert_invalid(
        with_pdl(
            FUNCTION,
            DOUBLING,
            functions(true).rewrite("one_of", |_, _| Ok(vec![])),
        ),
        "must give",
    );
}

#[test]
fn pdl_matches_ranges_and_several_roots() {
    let source = r#"%a = "t.def"() {tag = 1} : () -> i32  "t.other"(%a) : (i32) -> ()  "t.first"(%a, %a, %a) : (i32, i32, i32) -> ()  "t.second"(%a) : (i32) -> ()"#;
    let pattern = r#"%t = type  %tag = attribute  %def = operation "t.def" {"tag" = %tag} -> (%t : !pdl.type)  %a = result 0 of %def  %rest = operands
        %first = operation "t.first"(%a, %rest : !pdl.value, !pdl.range<value>)
        %second = operation "t.second"(%a : !pdl.value)
        rewrite %first { erase %first  %both = operation "t.both"(%rest : !pdl.range<value>) {"tag" = %tag}  erase %second }"#;
    let after = with_pdl(source, pattern, PdlFunctions::new()).unwrap();
    assert!(
        after.contains("\"t.both\"(%0, %0) {tag = 1 : i64}")
            && after.contains("t.other")
            && !after.contains("t.second"),
        "{after}"
    );
    let erasing = r#"%t = type  %root = operation "t.def" -> (%t : !pdl.type)  rewrite %root { erase %root }"#;
    assert_refused(
        with_pdl(source, erasing, PdlFunctions::new()),
        InUse,
        "t.def",
    );
}

#[test]
fn patterns_that_undo_one_another_are_an_error() {
    let mut patterns = Patterns::new();
    patterns.add("arith.addi", |ctx, op| {
        ctx.set_operands(op, &operands(ctx, op)).map(|()| true)
    });
    let (result, text) = greedily(FUNCTION, &mut patterns);
    assert_refused(result, ErrorKind::Pass, "undo one another: 'arith.addi'");
    assert!(text.contains("arith.addi"));
}

/// New ops are numbered by this crate, so that MLIR need not number their whole block again.
#[test]
fn ops_keep_their_order_while_many_are_added_and_verified() -> Result<()> {
    let (mut ctx, module) = parsed(FUNCTION);
    let add = find(&ctx, module, "arith.addi");
    let (inputs, mut ops) = (operands(&ctx, add), vec![add]);
    for step in 0..600 {
        let (near, spec) = (
            ops[if step % 2 == 0 { step } else { step / 7 }],
            OpSpec::new("arith.muli").operands(&inputs),
        );
        ops.push(create(&mut ctx, spec, InsertionPoint::Before(near))?);
        if step % 3 == 0 {
            ctx.op(ops[step + 1])?.verify()?;
            let all: Vec<_> = ctx.op(add)?.block().unwrap().ops().collect();
            for pair in all.windows(2) {
                assert!(pair[0].is_before(pair[1])? && !pair[1].is_before(pair[0])?);
            }
        }
    }
    Ok(())
}
