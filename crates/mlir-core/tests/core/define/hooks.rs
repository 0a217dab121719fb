//! Hooks that fail, re-enter or outlive their context.

use super::{demo, run, with_op};
use crate::{assert_refused, find, names, text};
use mlir_core::define::constraint::any;
use mlir_core::define::{
    Arity, AttributeForm, Dialect, Folded, OpDefinition, ParametricDefinition, Trait,
};
use mlir_core::dialects::{arith, cf};
use mlir_core::{
    Attribute, Builder, Context, Error, ErrorKind, GreedyOptions, InsertionPoint, Op, OpId, OpSpec,
    PassManager, Patterns, Result, Type, ValueId,
};
use std::sync::{Arc, Mutex};

const SOURCE: &str = "func.func @f(%a: i32, %wide: i64) -> (i32, i32) {
  %x = t.op %a
  %later = arith.muli %a, %a : i32
  return %x, %later : i32, i32
}";

fn unary() -> OpDefinition {
    let op = OpDefinition::new("op").syntax("$x");
    op.operand("x", Arity::One, "i32")
        .result("y", Arity::One, "i32")
}

/// Runs `canonicalize`, which must fail and leave the IR as it was.
#[track_caller]
fn assert_fails(op: OpDefinition, kind: ErrorKind, words: &str) {
    let mut ctx = with_op(op).unwrap();
    let module = ctx.parse_module(SOURCE).unwrap();
    let before = text(&ctx, module);
    assert_refused(run(&mut ctx, module, "canonicalize"), kind, words);
    assert_eq!((text(&ctx, module), ctx.roots()), (before, vec![module]));
    run(&mut ctx, module, "cse").unwrap();
}

#[test]
fn a_panic_in_any_hook_is_an_error() -> Result<()> {
    for op in [
        unary().verify(|_| panic!("oh no")),
        unary().infer(|_| panic!("oh no")),
        unary().attribute_with_default("a", AttributeForm::Any, |_| panic!("oh no")),
    ] {
        assert_refused(
            with_op(op)?.parse_module(SOURCE),
            ErrorKind::Parse,
            "panicked: oh no",
        );
    }
    let words = "-:2:8: error: the folder of 't.op' failed: a callback panicked: oh no";
    assert_fails(
        unary().fold(|_, _| panic!("oh no")),
        ErrorKind::Callback,
        words,
    );
    assert_fails(
        unary().canonicalize(|_, _| panic!("oh no")),
        ErrorKind::Callback,
        "a pattern of 't.op' failed",
    );

    let mut ctx = Context::new();
    let ty = ParametricDefinition::new("ty").verify(|_, _| panic!("oh no"));
    ctx.define_dialect(&Dialect::new("t").with_type(ty))?;
    assert_refused(
        Type::parse(&ctx, "!t.ty"),
        ErrorKind::Parse,
        "panicked: oh no",
    );
    Ok(())
}

#[test]
fn a_bad_fold_is_an_error() {
    type Fold = fn(Op<'_>) -> Result<Vec<Folded>>;
    let cases: [(Fold, &str); 6] = [
        (
            |op| Ok(vec![op.block().unwrap().argument(1)?.into()]),
            "a value of the type i64 for a result of the type i32",
        ),
        (
            |op| Ok(vec![Attribute::bool(op.context(), true).into()]),
            "the constant true is not of the type i32",
        ),
        (
            |op| {
                Ok(vec![
                    Attribute::typed_string(op.context(), "", op.result(0)?.ty())?.into(),
                ])
            },
            "is not of the type",
        ),
        (
            |op| Ok(vec![op.result(0)?.into()]),
            "not defined before the op",
        ),
        (
            |op| Ok(vec![op.next().unwrap().result(0)?.into()]),
            "not defined before the op",
        ),
        (|_| Ok(vec![]), "0 replacements for 1 results"),
    ];
    for (fold, words) in cases {
        assert_fails(
            unary().fold(move |op, _| fold(op).map(Some)),
            ErrorKind::InvalidArgument,
            words,
        );
    }
    let foreign = |_: Op<'_>, _: &[_]| Ok(Some(vec![Attribute::unit(&Context::new()).into()]));
    assert_fails(
        unary().fold(foreign),
        ErrorKind::ForeignContext,
        "another context",
    );
}

#[test]
fn a_constant_needs_an_op_that_can_hold_it() -> Result<()> {
    let seven = |op: Op<'_>, _: &[_]| {
        Ok(Some(vec![
            Attribute::integer(op.context(), Type::i32(op.context()), 7)?.into(),
        ]))
    };
    let mut ctx = with_op(
        OpDefinition::new("op")
            .result("y", Arity::One, any())
            .fold(seven),
    )?;
    let source = |ty| {
        format!(r#"func.func @f() -> {ty} {{ %x = "t.op"() : () -> {ty}  return %x : {ty} }}"#)
    };
    let module = ctx.parse_module(source("i32"))?;
    run(&mut ctx, module, "canonicalize")?;
    assert!(text(&ctx, module).contains("arith.constant 7 : i32"));
    let module = ctx.parse_module(source("!demo.token"))?;
    let words = "no constant op can hold 7 : i32 as !demo.token";
    assert_refused(
        run(&mut ctx, module, "canonicalize"),
        ErrorKind::InvalidArgument,
        words,
    );
    Ok(())
}

#[test]
fn a_bad_pattern_changes_nothing() {
    use ErrorKind::{InvalidArgument, OutsideScope, Verification};
    type Pattern = fn(&mut Builder<'_>, OpId, ValueId) -> Result<ValueId>;
    fn root(ctx: &Context, op: OpId) -> Result<OpId> {
        Ok(ctx.op(op)?.root().id())
    }
    let cases: [(Pattern, ErrorKind, &str); 10] = [
        (
            |b, op, x| b.replace_op(op, &[x]).map(|()| x),
            OutsideScope,
            "from inside a hook",
        ),
        (
            |b, op, x| root(b, op).and_then(|root| b.erase(root)).map(|()| x),
            OutsideScope,
            "from inside a hook",
        ),
        (
            |b, op, x| arith::addi(&mut b.at(InsertionPoint::Before(op)), x, x),
            OutsideScope,
            "from inside a hook",
        ),
        (
            |b, op, x| root(b, op).and_then(|root| run(b, root, "cse")).map(|()| x),
            OutsideScope,
            "hook",
        ),
        (
            |b, _, x| b.define_dialect(&Dialect::new("u")).map(|()| x),
            OutsideScope,
            "cannot define dialects",
        ),
        (
            |b, op, x| b.result(op, 0).and_then(|own| arith::addi(b, x, own)),
            InvalidArgument,
            "not defined before the op",
        ),
        (
            |b, _, x| arith::addi(&mut b.at(InsertionPoint::Detached), x, x),
            InvalidArgument,
            "not defined before",
        ),
        (
            |b, _, x| demo::halt(b).map(|_| x),
            InvalidArgument,
            "must be a terminator if, and only if",
        ),
        (
            |b, _, x| {
                b.create_value(
                    OpSpec::new("arith.addi")
                        .operands(&[x])
                        .results(&[Type::i32(b)]),
                )
            },
            Verification,
            "2 operands",
        ),
        (
            |b, _, x| arith::addi(b, x, x).and(Err(Error::callback("gave up"))),
            ErrorKind::Callback,
            "gave up",
        ),
    ];
    for (pattern, kind, words) in cases {
        let op = unary().canonicalize(move |b, op| {
            let x = b.op(op)?.operand(0)?.id();
            Ok(Some(vec![pattern(b, op, x)?]))
        });
        assert_fails(op, kind, words);
    }
}

#[test]
fn patterns_may_decline_erase_and_replace_terminators() -> Result<()> {
    let declines = unary().canonicalize(|b, op| {
        let x = b.op(op)?.operand(0)?.id();
        arith::subi(b, x, x).map(|_| None)
    });
    let mut ctx = with_op(declines)?;
    let module = ctx.parse_module(SOURCE)?;
    run(&mut ctx, module, "canonicalize")?;
    assert_eq!(
        names(&ctx, module),
        ["func.func", "t.op", "arith.muli", "func.return"]
    );

    let erased = OpDefinition::new("nothing")
        .syntax("")
        .canonicalize(|_, _| Ok(Some(vec![])));
    let branch = OpDefinition::new("goto")
        .traits([Trait::Terminator])
        .successor("to", None);
    let branch = branch.syntax("$to").canonicalize(|b, op| {
        let to = b.op(op)?.successor(0)?.id();
        cf::br(b, &[], to).map(|_| Some(vec![]))
    });
    ctx.define_dialect(&Dialect::new("u").with_op(erased).with_op(branch))?;
    ctx.load_dialect("cf")?;
    let module = ctx.parse_module("func.func @f() { u.nothing  u.goto ^b  ^b: return }")?;
    run(&mut ctx, module, "canonicalize")?;
    assert_eq!(names(&ctx, module), ["func.func", "func.return"]);
    Ok(())
}

#[test]
fn a_pattern_that_never_settles_is_an_error() -> Result<()> {
    let mut ctx = with_op(
        OpDefinition::new("op")
            .syntax("")
            .canonicalize(|b, _| b.create(OpSpec::new("t.op")).map(|_| Some(vec![]))),
    )?;
    let module = ctx.parse_module("t.op")?;
    assert_refused(
        run(&mut ctx, module, "canonicalize"),
        ErrorKind::Pass,
        "undo one another",
    );
    Ok(())
}

#[test]
fn a_failed_fold_stops_later_closures_and_the_greedy_driver() -> Result<()> {
    let mut ctx = with_op(unary().fold(|_, _| Err(Error::callback("no luck"))))?;
    let module = ctx.parse_module(SOURCE)?;
    let mut passes = PassManager::parse("builtin.module(canonicalize)")?;
    passes.add_pass("never", |_, _| unreachable!());
    assert_refused(passes.run(&mut ctx, module), ErrorKind::Callback, "no luck");
    let greedy = Patterns::new().apply_greedily(&mut ctx, module, &GreedyOptions::default());
    assert_refused(greedy, ErrorKind::Callback, "no luck");
    Ok(())
}

#[test]
fn a_folder_does_not_see_the_blocks_that_a_stock_conversion_has_unlinked() -> Result<()> {
    let mut ctx = with_op(unary().fold(|op, _| {
        let inner = op
            .operand(0)?
            .defining_op()
            .filter(|inner| inner.name() == op.name());
        Ok(inner
            .map(|inner| inner.operand(0))
            .transpose()?
            .map(|value| vec![Folded::Value(value.id())]))
    }))?;
    let source =
        "func.func @f(%a: i32, %i: index) -> i32 { %x = t.op %a  %y = t.op %x  return %y : i32 }";
    let module = ctx.parse_module(source)?;
    run(&mut ctx, module, "convert-func-to-llvm")?;
    assert_eq!(text(&ctx, module).matches("t.op").count(), 2);
    run(&mut ctx, module, "canonicalize")?;
    assert!(text(&ctx, module).contains("llvm.return %arg0"));
    Ok(())
}

#[test]
fn a_hook_may_print_but_not_verify_or_recurse_for_ever() -> Result<()> {
    let prints = unary().verify(|op| Err(Error::callback(format!("saw {op}"))));
    assert_refused(
        with_op(prints)?.parse_module(SOURCE),
        ErrorKind::Parse,
        "saw %0 = \"t.op\"(%arg0)",
    );
    let verifies = unary().verify(|op| op.root().to_bytecode().map(drop));
    assert_refused(
        with_op(verifies)?.parse_module(SOURCE),
        ErrorKind::Parse,
        "from inside a hook",
    );

    let mut ctx = Context::new();
    let ty = ParametricDefinition::new("ty").verify(|ctx, _| Type::parse(ctx, "!t.ty").map(drop));
    ctx.define_dialect(&Dialect::new("t").with_type(ty))?;
    assert_refused(
        Type::defined(&ctx, "t.ty", &[]),
        ErrorKind::InvalidArgument,
        "called one another 32 deep",
    );
    Ok(())
}

#[test]
fn a_pattern_that_runs_itself_is_an_error() {
    let op = unary().canonicalize(|b, _| {
        let module = b.parse_module(SOURCE)?;
        run(b, module, "canonicalize").map(|()| None)
    });
    assert_fails(op, ErrorKind::TooDeep, "called one another 32 deep");
}

#[test]
fn ids_neither_leave_a_hook_nor_enter_one() -> Result<()> {
    let kept = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&kept);
    let mut ctx = with_op(unary().verify(move |op| {
        let earlier = slot.lock().unwrap().replace(op.id());
        earlier.map_or(Ok(()), |earlier| op.context().op(earlier).map(drop))
    }))?;
    let module = ctx.parse_module(SOURCE)?;
    let escaped = kept.lock().unwrap().unwrap();
    assert_refused(
        ctx.op(escaped),
        ErrorKind::ForeignContext,
        "into or out of a hook",
    );

    let op = find(&ctx, module, "t.op");
    ctx.set_attribute(op, "edited", Attribute::unit(&ctx))?;
    assert_refused(
        ctx.op(module)?.verify(),
        ErrorKind::Verification,
        "has been invalidated",
    );
    *kept.lock().unwrap() = Some(op);
    assert_refused(
        ctx.op(module)?.verify(),
        ErrorKind::Verification,
        "into or out of a hook",
    );
    Ok(())
}

#[test]
fn a_dialect_serves_many_contexts_and_goes_with_the_last() -> Result<()> {
    let witness = Arc::new(());
    let held = Arc::clone(&witness);
    let dialect = Dialect::new("t").with_op(unary().fold(move |op, _| {
        let _ = &held;
        Ok(Some(vec![op.operand(0)?.into()]))
    }));
    let mut contexts = [Context::new(), Context::new()];
    contexts
        .iter_mut()
        .try_for_each(|ctx| ctx.define_dialect(&dialect))?;
    drop(dialect);
    let fold = |mut ctx: Box<Context>| {
        let module = ctx.parse_module(SOURCE).unwrap();
        run(&mut ctx, module, "func.func(canonicalize)").unwrap();
        assert!(!text(&ctx, module).contains("t.op"));
    };
    let threads = contexts.map(|ctx| std::thread::spawn(move || fold(ctx)));
    threads
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}
