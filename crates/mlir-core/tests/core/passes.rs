use crate::*;
use mlir_core::ErrorKind::{Callback, InUse, OutsideScope, Pass, Pipeline, Stale, Verification};
use mlir_core::{
    Attribute, Error, IrPrinting, PassManager, Severity, StaleCause, TransformOptions,
};

const TWO: &str = "func.func @a() { return }  func.func @b() { return }";

fn on_each_function<'a>(
    pass: impl FnMut(&mut Context, OpId) -> Result<()> + 'a,
) -> PassManager<'a> {
    let (mut outer, mut inner) = (
        PassManager::new("builtin.module"),
        PassManager::new("func.func"),
    );
    inner.add_pass("custom", pass);
    outer.add_nested(inner).unwrap();
    outer
}

#[test]
fn closures_and_built_in_passes_run_in_order() {
    let ((mut ctx, module), mut sizes) = (parsed(FUNCTION), Vec::new());
    let mut passes = on_each_function(|ctx, function| {
        sizes.push(ctx.op(function)?.descendants().count());
        ctx.set_attribute(function, "t.seen", Attribute::unit(ctx))
    });
    passes.add_pipeline("cse").unwrap();
    assert_eq!(passes.to_string(), "builtin.module(func.func(custom),cse)");
    passes.run(&mut ctx, module).unwrap();
    passes.run(&mut ctx, module).unwrap();
    drop(passes);
    assert_eq!(sizes, [3, 2]);
    assert!(text(&ctx, module).contains("t.seen"));
}

#[test]
fn malformed_pipelines_and_wrong_anchors_are_refused() {
    let (mut ctx, module) = parsed(FUNCTION);
    let add = find(&ctx, module, "arith.addi");
    assert_refused(PassManager::parse("cse"), Pipeline, "anchor");
    assert_refused(
        PassManager::parse("builtin.module(no-such-pass)"),
        Pipeline,
        "no-such-pass",
    );
    assert_refused(
        PassManager::parse("func.func(convert-func-to-llvm)"),
        Pipeline,
        "restricted to 'builtin.module'",
    );
    assert_refused(
        PassManager::parse("func.func(cse)")
            .unwrap()
            .run(&mut ctx, module),
        Pass,
        "can't run 'func.func'",
    );
    assert_refused(
        PassManager::parse("any(cse)").unwrap().run(&mut ctx, add),
        Pass,
        "not isolated",
    );
    assert!(ctx.is_valid(add));
    assert_refused(
        PassManager::parse("builtin.module(func.func(arith.addi(cse)))")
            .unwrap()
            .run(&mut ctx, module),
        Pass,
        "",
    );
}

#[test]
fn passes_get_only_sound_ir() {
    let (mut ctx, module) = parsed(FUNCTION);
    let (add, mut passes) = (
        find(&ctx, module, "arith.addi"),
        PassManager::parse("builtin.module(canonicalize)").unwrap(),
    );
    let sum = ctx.result(add, 0).unwrap();
    let user = detached_user(&mut ctx, sum);
    assert_refused(passes.run(&mut ctx, module), InUse, "t.use");
    ctx.erase(user).unwrap();
    ctx.set_operand(add, 0, sum).unwrap();
    assert_refused(passes.run(&mut ctx, module), Verification, "dominate");
    assert!(ctx.is_valid(add));
}

#[test]
fn a_pass_edits_only_inside_its_anchor_and_its_ids_do_not_escape() {
    let ((mut ctx, module), mut escaped) = (parsed(TWO), Vec::new());
    let template = create(
        &mut ctx,
        OpSpec::new("t.template"),
        InsertionPoint::Detached,
    )
    .unwrap();
    let mut passes = on_each_function(|ctx, function| {
        let body = ctx.body(module)?;
        assert_refused(ctx.erase(function), OutsideScope, "func.func");
        assert_refused(ctx.erase(module), OutsideScope, "builtin.module");
        assert_refused(
            ctx.move_op(template, InsertionPoint::End(body)),
            OutsideScope,
            "only inside",
        );
        assert_refused(
            PassManager::new("any").run(ctx, module),
            OutsideScope,
            "only inside",
        );
        assert!(escaped.iter().all(|&id| !ctx.is_valid(id)));
        PassManager::parse("func.func(cse)")?.run(ctx, function)?;
        escaped.push(ctx.clone_op(template, InsertionPoint::Start(ctx.body(function)?))?);
        Ok(())
    });
    passes.run(&mut ctx, module).unwrap();
    drop(passes);
    assert_refused(ctx.op(escaped[1]), Stale(StaleCause::Pass), "a pass");
    assert_eq!(text(&ctx, module).matches("t.template").count(), 2);
}

#[test]
fn a_closure_that_fails_panics_or_leaves_unsound_ir_stops_the_run() {
    let run = |pass: fn(&mut Context, OpId) -> Result<()>| {
        let (mut ctx, module) = parsed(&format!("{FUNCTION} {TWO}"));
        let mut passes = on_each_function(pass);
        // SAFETY: canonicalization leaves IR that verifies.
        unsafe { passes.disable_verifier() }.add_pipeline("canonicalize")?;
        let result = passes.run(&mut ctx, module);
        assert!(names(&ctx, module).contains(&"arith.constant".into()));
        result
    };
    assert_refused(run(|_, _| panic!("boom")), Callback, "boom");
    let complain = |ctx: &mut Context, op| {
        ctx.emit(Severity::Error, ctx.op(op)?.location(), "details")
            .and(Err(Error::callback("mine")))
    };
    assert_refused(run(complain), Callback, "mine\n-:1:1: error: details");
    assert_refused(
        run(|ctx, function| ctx.set_operands(find(ctx, function, "arith.addi"), &[])),
        Verification,
        "2 operands",
    );
    let leak = |ctx: &mut Context, function| {
        ctx.result(find(ctx, function, "arith.constant"), 0)
            .map(|dead| _ = detached_user(ctx, dead))
    };
    assert_refused(run(leak), InUse, "t.use");
}

#[test]
fn timing_and_ir_dumps_come_back_as_text() {
    let ((mut ctx, module), mut printing) = (parsed(FUNCTION), IrPrinting::default());
    printing.after = true;
    let mut passes = PassManager::parse("builtin.module(func.func(cse))").unwrap();
    passes
        .enable_timing()
        .enable_ir_printing(printing)
        .run(&mut ctx, module)
        .unwrap();
    assert!(
        passes.report().ir.contains("IR Dump After CSE") && passes.report().timing.contains("CSE"),
        "{:?}",
        passes.report()
    );
}

#[test]
fn contexts_on_several_threads_share_the_pool() {
    let source: String = (0..16)
        .map(|i| FUNCTION.replace("@f", &format!("@f{i}")))
        .collect();
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                let (mut ctx, module) = parsed(&source);
                PassManager::parse("builtin.module(func.func(canonicalize))")
                    .unwrap()
                    .run(&mut ctx, module)
                    .unwrap();
                assert!(!text(&ctx, module).contains("constant"));
            });
        }
    });
}

#[test]
fn a_transform_script_tiles_its_payload() {
    let (mut ctx, payload) = parsed(
        "func.func @f(%a: memref<8xf32>) { linalg.abs ins(%a : memref<8xf32>) outs(%a : memref<8xf32>)  return }",
    );
    let mut apply = |target: &str| {
        let script = ctx.parse_module(format!(
            "module attributes {{transform.with_named_sequence}} {{ transform.named_sequence @main(%root: !transform.any_op {{transform.readonly}}) {{
               %op = transform.structured.match ops{{[{target:?}]}} in %root : (!transform.any_op) -> !transform.any_op
               %tiled:2 = transform.structured.tile_using_for %op tile_sizes [4] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
               transform.yield }} }}"
        ))?;
        let library = ctx.parse_module("module attributes {transform.with_named_sequence} {}")?;
        ctx.merge_symbols(library, script)?;
        let (sequence, function) = (
            find(&ctx, library, "transform.named_sequence"),
            find(&ctx, payload, "func.func"),
        );
        assert_invalid(
            ctx.apply_transform(payload, function, library, &TransformOptions::default()),
            "named_sequence",
        );
        ctx.apply_transform(function, sequence, library, &TransformOptions::default())?;
        assert!(!ctx.is_valid(function) && text(&ctx, payload).contains("scf.for"));
        Ok(())
    };
    apply("linalg.abs").unwrap();
    assert_refused(apply("func.return"), Pass, "TilingInterface");
}

#[test]
fn an_irdl_dialect_verifies_its_ops() {
    let (mut ctx, definition) = parsed(
        "irdl.dialect @toy { irdl.operation @make { %t = irdl.is i32  irdl.results(value: %t) } }",
    );
    let early = create(&mut ctx, OpSpec::new("toy.make"), InsertionPoint::Detached).unwrap();
    assert_refused(ctx.load_irdl_dialects(definition), InUse, "toy.make");
    ctx.erase(early).unwrap();
    ctx.load_irdl_dialects(definition).unwrap();
    assert_invalid(ctx.load_irdl_dialects(definition), "already");
    ctx.erase(definition).unwrap();
    ctx.parse_module("\"toy.make\"() : () -> i32").unwrap();
    assert_refused(
        ctx.parse_module("\"toy.make\"() : () -> f32"),
        ErrorKind::Parse,
        "i32",
    );
}

#[test]
fn a_pass_whose_default_option_has_no_name_can_be_printed() {
    for (passes, printed) in [
        ("PASS", ""),
        ("cse, PASS{ } ,PASS", "cse"),
        ("PASS,builtin.module(PASS),cse", "cse"),
        ("PASS{visibility=hidden}", "PASS{visibility=hidden}"),
    ] {
        let spell =
            |text| format!("builtin.module({text})").replace("PASS", "llvm-use-default-visibility");
        assert_eq!(
            PassManager::parse(&spell(passes)).unwrap().to_string(),
            spell(printed)
        );
    }
}

#[test]
fn debug_scopes_are_added_around_any_call_site() {
    let calls = [
        r#"callsite("a":1:1 at "b":2:2)"#,
        r#"callsite(unknown at "b":2:2)"#,
        r#"callsite(callsite("a":1:1 at unknown) at "b":2:2)"#,
        r#"callsite(callsite(unknown at "a":1:1) at "b":2:2)"#,
    ];
    for call in calls {
        let (mut ctx, module) = parsed(&format!(
            "llvm.mlir.global @g(1 : i32) : i32 loc({call})
             llvm.func @f() {{ llvm.return loc({call}) }}"
        ));
        let pipeline = "builtin.module(ensure-debug-info-scope-on-llvm-func)";
        let mut passes = PassManager::parse(pipeline).unwrap();
        passes.run(&mut ctx, module).unwrap();
        let place = |op: mlir_core::Op<'_>| op.location().to_text(&ctx).unwrap();
        let places = Vec::from_iter(ctx.op(module).unwrap().descendants().map(place));
        let holding = |text| places.iter().filter(|place| place.contains(text)).count();
        assert_eq!(holding(r#"at "b":2:2)"#), 2, "{places:?}");
        assert!(holding("di_subprogram") > 0, "{places:?}");
    }
}
