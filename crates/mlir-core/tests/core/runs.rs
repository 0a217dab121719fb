//! Passes, patterns and scripts that would take MLIR down with them.

use crate::*;
use mlir_core::{GreedyOptions, PassManager, Patterns, TransformOptions};
use std::process::Command;

const TWO_FUNCTIONS: &str = "
  func.func @a() { return }
  func.func @b() { %dead = arith.constant 7 : i32  return }";

#[test]
fn a_pass_cannot_leave_a_use_of_a_sibling_that_is_still_to_be_transformed() {
    for detached in [true, false] {
        let (mut ctx, module) = parsed(TWO_FUNCTIONS);
        let mut functions = PassManager::new("func.func");
        functions.add_pipeline("canonicalize").unwrap();
        functions.add_pass("borrow", |ctx, function| {
            if ctx.op(function)?.symbol_name() == Some("a") {
                let value = [ctx.result(find(ctx, module, "arith.constant"), 0)?];
                let at = match detached {
                    true => InsertionPoint::Detached,
                    false => InsertionPoint::Start(ctx.body(function)?),
                };
                create(ctx, OpSpec::new("t.use").operands(&value), at)?;
            }
            Ok(())
        });
        // Unreachable blocks are erased whoever uses their values.
        let second = ctx.op(module).unwrap().lookup_symbol("b").unwrap();
        let region = second.region(0).unwrap().id();
        let block = InsertionPoint::End(ctx.append_block(region, &[]).unwrap());
        let constant = find(&ctx, module, "arith.constant");
        ctx.move_op(constant, block).unwrap();
        create(&mut ctx, OpSpec::new("func.return"), block).unwrap();

        let mut passes = PassManager::new("builtin.module");
        let ran = passes.add_nested(functions).unwrap().run(&mut ctx, module);
        assert!(ran.is_err());
        let value = ctx.result(find(&ctx, module, "arith.constant"), 0).unwrap();
        assert!(ctx.value(value).unwrap().is_used());
    }
}

#[test]
fn a_nested_pipeline_runs_on_ops_whose_dialect_a_closure_first_loads() {
    let (mut ctx, module) = parsed("");
    let mut passes = PassManager::new("builtin.module");
    passes.add_pass("fill", |ctx, module| {
        let function = ctx.parse_op(FUNCTION)?;
        ctx.move_op(function, InsertionPoint::End(ctx.body(module)?))
    });
    passes.add_pipeline("func.func(canonicalize)").unwrap();
    passes.run(&mut ctx, module).unwrap();
    assert!(!text(&ctx, module).contains("constant"));
}

#[test]
fn a_named_pipeline_at_the_wrong_depth_is_refused() {
    let nested = PassManager::parse("builtin.module(cse,func.func(cse,sparsifier{vl=4}))");
    assert_refused(nested, ErrorKind::Pipeline, "'builtin.module'");
    let mut functions = PassManager::new("func.func");
    let added = functions.add_pipeline("tosa-to-linalg-pipeline");
    assert_refused(added, ErrorKind::Pipeline, "'builtin.module'");
    assert!(PassManager::parse("builtin.module(func.func(cse),sparsifier{vl=4})").is_ok());
}

#[test]
fn a_pass_that_would_erase_its_anchor_or_reach_outside_it_is_refused() {
    let (mut ctx, module) = parsed(FUNCTION);
    let (function, before) = (find(&ctx, module, "func.func"), text(&ctx, module));
    for (pipeline, op, words) in [
        ("any(cse,func.func(convert-to-llvm))", module, "a module"),
        ("builtin.module(any(convert-to-llvm))", module, "a module"),
        ("any(convert-func-to-spirv)", function, "a module"),
        ("any(transform-interpreter)", function, "root"),
    ] {
        let ran = PassManager::parse(pipeline).unwrap().run(&mut ctx, op);
        assert_refused(ran, ErrorKind::Pass, words);
    }
    assert!(ctx.is_valid(function));
    assert_eq!(text(&ctx, module), before);
    let mut passes = PassManager::parse("any(convert-to-llvm)").unwrap();
    passes.run(&mut ctx, module).unwrap();
}

#[test]
fn ir_can_be_read_after_a_pass_has_broken_it() {
    // On a function, this pass erases what is returned.
    let (mut ctx, module) = parsed(FUNCTION);
    let mut passes = PassManager::parse("any(func.func(remove-dead-values))").unwrap();
    assert!(passes.run(&mut ctx, module).is_err());
    let ops = ctx.op(module).unwrap().descendants();
    assert!(ops.flat_map(|op| op.operands()).all(|v| v.is_used()));
}

#[test]
fn a_pattern_that_breaks_the_flow_of_control_stops_the_driver() {
    const BRANCHES: &str = "func.func @f(%a: i32) -> i32 {
      cf.br ^define
    ^define:
      %x = arith.muli %a, %a : i32
      cf.br ^use
    ^use:
      return %x : i32
    }";
    type Edit = fn(&mut Context, OpId) -> Result<()>;
    let skip_the_definition: Edit = |ctx, branch| {
        let last = ctx.op(branch)?.successor(0)?.next().unwrap().id();
        ctx.set_successor(branch, 0, last)
    };
    let keep_the_old_terminator: Edit = |ctx, branch| {
        let at = InsertionPoint::After(branch);
        create(ctx, OpSpec::new("t.end"), at).map(drop)
    };
    for (edit, words) in [
        (skip_the_definition, "does not dominate"),
        (keep_the_old_terminator, "must be the last"),
    ] {
        let (mut ctx, module) = parsed(BRANCHES);
        let (mut done, mut patterns) = (false, Patterns::new());
        patterns.add("cf.br", |ctx, branch| {
            let first = ctx.op(branch)?.previous().is_none();
            if !first || std::mem::replace(&mut done, true) {
                return Ok(false);
            }
            edit(ctx, branch).map(|()| true)
        });
        let applied = patterns.apply_greedily(&mut ctx, module, &GreedyOptions::default());
        assert_refused(applied, ErrorKind::Verification, words);
        assert!(text(&ctx, module).contains("arith.muli"));
    }
}

fn script(ctx: &mut Context, declarations: &str, body: &str) -> (OpId, OpId) {
    let source = format!(
        "module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @main(%root: !transform.any_op) {{ {body}\n transform.yield }}
          {declarations}
        }}"
    );
    let module = ctx.parse_module(source).unwrap();
    (module, find(ctx, module, "transform.named_sequence"))
}

#[test]
fn a_script_is_left_as_it_was_by_the_library_that_completes_it() {
    const HELPER: &str =
        "transform.named_sequence @helper(%op: !transform.any_op {transform.readonly})";
    let (mut ctx, payload) = parsed(FUNCTION);
    let include =
        "transform.include @helper failures(propagate) (%root) : (!transform.any_op) -> ()";
    let (module, sequence) = script(&mut ctx, HELPER, include);
    let library = format!(
        "module attributes {{transform.with_named_sequence}} {{
          {HELPER} {{ transform.apply_dce to %op : !transform.any_op  transform.yield }}
        }}"
    );
    let (library, before) = (ctx.parse_module(library).unwrap(), text(&ctx, module));
    ctx.apply_transform(payload, sequence, library, &TransformOptions::default())
        .unwrap();
    assert_eq!(text(&ctx, module), before);
    assert!(!text(&ctx, payload).contains("constant"));
}

#[test]
fn a_script_may_run_a_pass_but_not_replace_the_root() {
    let (mut ctx, payload) = parsed(FUNCTION);
    let mut apply = |body| {
        let (module, sequence) = script(&mut ctx, "", body);
        ctx.apply_transform(payload, sequence, module, &TransformOptions::default())
    };
    for body in [
        "transform.structured.replace %root { builtin.module {} } : (!transform.any_op) -> !transform.any_op",
        "transform.alternatives %root : !transform.any_op { ^bb0(%op: !transform.any_op): transform.yield }",
    ] {
        assert_refused(apply(body), ErrorKind::Pass, "replace the root");
    }
    apply(r#"transform.apply_registered_pass "cse" to %root : (!transform.any_op) -> !transform.any_op"#)
        .unwrap();
    assert!(!text(&ctx, payload).contains("constant"));
}

#[test]
fn a_script_may_add_debug_scopes_around_an_odd_call_site() {
    let inner = r#"module { llvm.func @f() { llvm.return loc(callsite(unknown at "b":2:2)) } }"#;
    let body = r#"
      %f = transform.structured.match ops{["llvm.func"]} in %root : (!transform.any_op) -> !transform.any_op
      %inner = transform.get_parent_op %f : (!transform.any_op) -> !transform.any_op
      transform.apply_registered_pass "ensure-debug-info-scope-on-llvm-func" to %inner
        : (!transform.any_op) -> !transform.any_op"#;
    let has_scope = |ctx: &Context, module| {
        let function = ctx.op(find(ctx, module, "llvm.func")).unwrap();
        let place = function.location().to_text(ctx).unwrap();
        place.contains("di_subprogram")
    };
    for has_threads in [false, true] {
        let (mut ctx, payload) = parsed(&format!("module {{ {inner} }}"));
        ctx.set_multithreading(has_threads);
        let (module, sequence) = script(&mut ctx, "", body);
        ctx.apply_transform(payload, sequence, module, &TransformOptions::default())
            .unwrap();
        assert!(has_scope(&ctx, payload));

        let together = ctx.parse_module(format!(
            "module attributes {{transform.with_named_sequence}} {{
               {inner}
               transform.named_sequence @__transform_main(%root: !transform.any_op) {{
                 {body}
                 transform.yield
               }}
             }}"
        ));
        let together = together.unwrap();
        let mut passes = PassManager::parse("builtin.module(transform-interpreter)").unwrap();
        passes.run(&mut ctx, together).unwrap();
        assert!(has_scope(&ctx, together));
    }
}

const ALONE: &str = "MLIR_CORE_TEST_ALONE";

fn is_alone() -> bool {
    std::env::var_os(ALONE).is_some()
}

/// Runs one test in a process of its own, and gives its stderr.
fn run_alone(test: &str) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let child = command.arg(test).env(ALONE, "1").output().unwrap();
    let stdout = String::from_utf8(child.stdout).unwrap();
    assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    String::from_utf8(child.stderr).unwrap()
}

#[test]
fn llvm_complains_in_the_error_and_not_on_stderr() {
    let option = PassManager::parse("any(canonicalize{max-iterations=many})");
    assert_refused(option, ErrorKind::Pipeline, "'many' value invalid");
    let (ctx, module) =
        parsed("llvm.func @f(%a: i32 {llvm.signext, llvm.zeroext}) { llvm.return }");
    let exported = ctx.op(module).unwrap().to_llvm_ir();
    assert_refused(exported, ErrorKind::Export, "incompatible");

    if is_alone() {
        let (mut ctx, module) = parsed("");
        let mut asked_to_print = PassManager::parse("any(print-ir{label=wanted})").unwrap();
        return asked_to_print.run(&mut ctx, module).unwrap();
    }
    let stderr = run_alone("llvm_complains_in_the_error");
    assert!(stderr.starts_with("// -----// IR Dump wanted"), "{stderr}");
}

#[cfg(unix)]
#[test]
fn a_forked_child_gets_a_thread_pool_of_its_own() {
    unsafe extern "C" {
        fn fork() -> i32;
        safe fn alarm(seconds: u32) -> u32;
        safe fn _exit(status: i32) -> !;
        safe fn waitpid(child: i32, status: &mut i32, options: i32) -> i32;
    }
    // Another test could hold a lock at the moment of the fork.
    if !is_alone() {
        return drop(run_alone("a_forked_child_gets"));
    }
    let (mut ctx, module) = parsed(TWO_FUNCTIONS);
    let mut passes = PassManager::parse("any(func.func(cse))").unwrap();
    passes.run(&mut ctx, module).unwrap();
    // SAFETY: the only other threads are idle.
    let child = unsafe { fork() };
    if child == 0 {
        alarm(30);
        _exit(passes.run(&mut ctx, module).is_err().into());
    }
    let mut status = -1;
    assert_eq!((waitpid(child, &mut status, 0), status), (child, 0));
}

#[test]
fn a_pass_knows_the_dialect_of_an_op_that_a_closure_made_before_it() -> Result<()> {
    let (mut ctx, module) = parsed(FUNCTION);
    let mut passes = PassManager::new("builtin.module");
    passes.add_pass("count-bits", |ctx, module| {
        let add = find(ctx, module, "arith.addi");
        let input = [ctx.op(add)?.operand(0)?.id()];
        let count = create(
            ctx,
            OpSpec::new("math.ctpop").operands(&input),
            InsertionPoint::Before(add),
        )?;
        ctx.replace_op(add, &ctx.results(count)?)
    });
    passes
        .add_pipeline("convert-to-llvm")?
        .run(&mut ctx, module)?;
    assert!(ctx.op(module)?.to_llvm_ir()?.contains("ctpop"));
    Ok(())
}

#[test]
fn what_a_closure_left_malformed_is_printed_generically() {
    let (mut ctx, module) = parsed("func.func @f() { affine.for %i = 0 to 4 {} return }");
    let (mut passes, mut printing) = (
        PassManager::new("builtin.module"),
        mlir_core::IrPrinting::default(),
    );
    printing.after = true;
    passes
        .enable_ir_printing(printing)
        .add_pass("break", |ctx, module| {
            let map = mlir_core::Attribute::parse(ctx, "affine_map<(d0) -> (d0)>")?;
            ctx.set_attribute(find(ctx, module, "affine.for"), "lowerBoundMap", map)
        });
    assert_refused(
        passes.run(&mut ctx, module),
        ErrorKind::Verification,
        "lowerBoundMap",
    );
    assert!(passes.report().ir.contains("\"affine.for\"()"));
}
