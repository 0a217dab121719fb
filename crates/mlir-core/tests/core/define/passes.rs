//! What stock passes do with a user's ops, and users' passes in pipeline text.

use super::{run, with_demo};
use crate::{assert_refused, find, names, text};
use mlir_core::{Attribute, ErrorKind, PassManager, Result, Type};
use std::cell::RefCell;

/// The names of the ops inside the first function after the passes, and the module's text.
fn after(passes: &str, source: &str) -> (String, String) {
    let (mut ctx, module) = with_demo(source);
    run(&mut ctx, module, passes).unwrap();
    let function = find(&ctx, module, "func.func");
    (
        names(&ctx, function).join(" ").replace("demo.", ""),
        text(&ctx, module),
    )
}

#[test]
fn pure_ops_are_merged_removed_and_hoisted() {
    let source = "func.func @f(%a: i32, %b: i32) -> (i32, i32) {
      %dead = demo.add %a, %a : i32
      %x = demo.add %a, %b : i32
      %y = demo.add %b, %a : i32
      %unknown = \"demo.plain\"() : () -> !demo.token
      return %x, %y : i32, i32
    }";
    assert_eq!(after("cse", source).0, "add plain func.return");
    assert_eq!(after("canonicalize", source).0, "add add plain func.return");
    let in_loop = "func.func @f(%a: i32, %n: index, %m: memref<i32>) {
      scf.for %i = %n to %n step %n {
        %x = demo.add %a, %a : i32
        %y = demo.get %m
        demo.set %m, %x
      }
      return
    }";
    assert_eq!(
        after("loop-invariant-code-motion", in_loop).0,
        "add scf.for get set scf.yield func.return"
    );
}

#[test]
fn declared_and_recursive_effects_are_honoured() {
    let memory = "func.func @f(%m: memref<i32>) -> (i32, i32, i32) {
      %unused = demo.new
      %x = demo.get %m
      %y = demo.get %m
      demo.set %m, %x
      %z = demo.get %m
      return %x, %y, %z : i32, i32, i32
    }";
    assert_eq!(after("cse", memory).0, "get set get func.return");
    let scopes = "func.func @f(%a: i32, %m: memref<i32>) {
      %x = demo.scope -> i32 { %y = demo.add %a, %a : i32  demo.yield %y : i32 }
      demo.scope { demo.set %m, %a  demo.yield }
      return
    }";
    assert_eq!(
        after("canonicalize", scopes).0,
        "scope set yield func.return"
    );
}

#[test]
fn folders_constants_and_patterns_work_together() {
    let source = "func.func @f(%a: i32) -> (i32, i32, i32) {
      %zero = demo.constant 0 : i32
      %three = arith.constant 3 : i32
      %same = demo.add %zero, %a : i32
      %six = demo.twice %three : i32
      %stock = arith.muli %six, %six : i32
      return %same, %six, %stock : i32, i32, i32
    }";
    let (ops, printed) = after("canonicalize", source);
    assert_eq!(ops.split(' ').count(), 3, "{printed}");
    for line in [
        "demo.constant 6 : i32",
        "arith.constant 36 : i32",
        "return %arg0, ",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    let sum = "func.func @f() -> i8 { %a = demo.constant 2 : i8  %b = demo.add %a, %a : i8  return %b : i8 }";
    assert!(after("sccp", sum).1.contains("demo.constant 4 : i8"));
}

#[test]
fn ops_are_inlined_unless_they_say_otherwise() {
    let caller = |body: &str| {
        let source = format!(
            "func.func @f(%a: i32) -> i32 {{
              %r = demo.scope -> i32 {{ %x = func.call @g(%a) : (i32) -> i32  demo.yield %x : i32 }}
              %s = call @g(%r) : (i32) -> i32
              return %s : i32
            }}
            func.func private @g(%a: i32) -> i32 {{ {body} }}"
        );
        after("inline", &source).0
    };
    assert_eq!(
        caller("%x = demo.add %a, %a : i32  return %x : i32"),
        "scope add yield add func.return"
    );
    let branching = caller("demo.jump ^b(%a : i32) ^b(%x: i32): return %x : i32");
    assert_eq!(branching, "scope func.call yield jump func.return");
    for body in ["demo.pinned  return %a : i32", "demo.halt"] {
        assert_eq!(caller(body), "scope func.call yield func.call func.return");
    }
}

#[test]
fn symbols_are_kept_while_used_and_can_anchor_passes() -> Result<()> {
    let (mut ctx, module) = with_demo(
        r#"demo.space @s {
          demo.global @used = 1 attributes {sym_visibility = "private"}
          demo.global @unused = 2 attributes {sym_visibility = "private"}
          %a = demo.address @used
        }"#,
    );
    run(&mut ctx, module, "symbol-dce")?;
    assert_eq!(
        names(&ctx, module),
        ["demo.space", "demo.global", "demo.address"]
    );
    run(&mut ctx, module, "demo.space(cse),symbol-dce")?;
    assert_eq!(names(&ctx, module), ["demo.space"]);
    Ok(())
}

#[test]
fn the_verifier_runs_between_passes() -> Result<()> {
    let (mut ctx, module) = with_demo("func.func @f(%a: i32) { demo.mix fast %a [] return }");
    let mut passes = PassManager::new("builtin.module");
    passes.add_pass("spoil", |ctx, module| {
        let (mix, zero) = (
            find(ctx, module, "demo.mix"),
            Attribute::float(ctx, Type::f64(ctx), 0.0)?,
        );
        ctx.set_attribute(mix, "scale", zero)
    });
    passes.add_pass("never", |_, _| unreachable!());
    assert_refused(
        passes.run(&mut ctx, module),
        ErrorKind::Verification,
        "above zero",
    );
    Ok(())
}

#[test]
fn a_defined_pass_can_be_named_in_pipeline_text() -> Result<()> {
    let (mut ctx, module) = with_demo("func.func @f() { %dead = demo.constant 1 : i32  return }");
    let seen = RefCell::new(Vec::new());
    let mut passes = PassManager::new("builtin.module");
    passes.define_pass("count-ops", |ctx, op| {
        seen.borrow_mut().push((
            ctx.op(op)?.name().to_owned(),
            ctx.op(op)?.descendants().count(),
        ));
        Ok(())
    });
    for (pipeline, words) in [
        ("count-ops{x=1}", "takes no options"),
        ("count-ops,nonsense", "nonsense"),
        ("func.func(count-ops", "do not match"),
    ] {
        assert_refused(passes.add_pipeline(pipeline), ErrorKind::Pipeline, words);
    }
    passes.add_pipeline(
        "count-ops, func.func(canonicalize{max-iterations=2 top-down=true}, count-ops)",
    )?;
    assert!(
        passes
            .to_string()
            .starts_with("builtin.module(count-ops,func.func(canonicalize{")
    );
    passes.run(&mut ctx, module)?;
    assert_eq!(
        *seen.borrow(),
        [
            ("builtin.module".to_owned(), 3),
            ("func.func".to_owned(), 1)
        ]
    );
    Ok(())
}
