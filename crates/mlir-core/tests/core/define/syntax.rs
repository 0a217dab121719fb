//! Custom syntax.

use super::{with_demo, with_op};
use crate::{assert_invalid, text};
use mlir_core::define::constraint::any;
use mlir_core::define::{Arity, AttributeForm, OpDefinition, Parameter};
use mlir_core::{ErrorKind, PrintOptions, Result, Type};

const EVERYTHING: &str = r#"module {
  demo.space @"odd name" {
    demo.global @g = -3 attributes {sym_visibility = "private"}
    %0 = demo.address @g
  }
  func.func @f(%arg0: i32, %arg1: f32, %arg2: !demo.grid<2x?xf32>, %arg3: !demo.grid<!demo.token>) {
    %0 = demo.constant 7 : i32
    %1 = demo.add %arg0, %0 {extra} : i32
    %2 = demo.flip %arg2 : !demo.grid<2x?xf32>
    demo.mix fast %1[]
    %3:3 = demo.mix exact %1 bias %arg1[%2, %0 : !demo.grid<?x2xf32>, i32] scale 2.000000e+00 note "a\0Ab" {tuning = #demo.tuning<fast, [], 1.000000e+00, ">", false>} -> f32, f32 flag i1
    %4 = demo.pack %0, %arg1 : i32, f32
    %5 = demo.first %4 : (!demo.pair<i32, f32>) -> i32
    %6 = demo.scope -> i32 {
      demo.yield %5 : i32
    }
    demo.tune <exact, [1], 2.000000e+00, "", true> : i1
    %7 = "demo.plain"() : () -> !demo.token
    demo.jump ^bb1(%6 : i32)
  ^bb1(%8: i32):  // pred: ^bb0
    demo.halt
  }
}
"#;

#[test]
fn syntax_round_trips_through_text_and_bytecode() -> Result<()> {
    let (mut ctx, module) = with_demo(EVERYTHING);
    assert_eq!(text(&ctx, module), EVERYTHING);
    let mut options = PrintOptions::default();
    options.generic = true;
    let generic = ctx.op(module)?.to_text(&options)?;
    let again = ctx.parse_module(generic)?;
    assert_eq!(text(&ctx, again), EVERYTHING);

    let (mut other, _) = with_demo("");
    let again = other.parse_module(ctx.op(module)?.to_bytecode()?)?;
    assert_eq!(text(&other, again), EVERYTHING);
    Ok(())
}

#[test]
fn a_value_may_be_used_before_it_is_parsed() {
    let (ctx, module) = with_demo(
        "func.func @f(%g: !demo.grid<1x2xf32>) -> !demo.grid<1x2xf32> {
          cf.br ^b
        ^a:
          %y = demo.flip %x : !demo.grid<2x1xf32>
          return %y : !demo.grid<1x2xf32>
        ^b:
          %x = demo.flip %g : !demo.grid<1x2xf32>
          cf.br ^a
        }",
    );
    assert!(text(&ctx, module).contains("%0 = demo.flip %1"));
}

#[test]
fn a_mistake_in_text_has_a_line_and_a_column() {
    let (mut ctx, _) = with_demo("");
    for (op, column, words) in [
        ("demo.add %a %a : i32", 13, "expected ','"),
        ("demo.add %a, 3 : i32", 14, "expected a value"),
        ("demo.add %a, %a : f32", 10, "expects different type"),
        ("demo.mix slow %a []", 10, "expected one of fast, exact"),
        (
            "demo.mix fast %a [] note 3",
            26,
            "integer literal not valid|must be a string",
        ),
        (
            "demo.first %a : (i32, i32) -> i32",
            17,
            "expected 1 types, but found 2",
        ),
        ("demo.first %a : i32", 17, "expected a function type"),
        ("demo.plain", 1, "has no custom syntax"),
        ("demo.flip %a : !demo.grid<2x3>", 30, "expected 'x'"),
        (
            "demo.flip %a : !demo.nope",
            22,
            "no dialect defines !demo.nope",
        ),
    ] {
        let error = ctx
            .parse_module(format!("func.func @f(%a: i32) {{\n{op}\nreturn }}"))
            .unwrap_err();
        let position = error.diagnostics()[0].position.clone().unwrap();
        assert_eq!(
            (error.kind(), position.line, position.column),
            (ErrorKind::Parse, 2, column),
            "{error}"
        );
        assert!(
            words
                .split('|')
                .any(|words| error.to_string().contains(words)),
            "{error}"
        );
    }
}

#[test]
fn damaged_text_never_crashes() {
    let (mut ctx, _) = with_demo("");
    let mut refused = 0;
    for gap in (0..EVERYTHING.len() - 2).step_by(2) {
        match ctx.parse_module([&EVERYTHING[..gap], &EVERYTHING[gap + 2..]].concat()) {
            Ok(module) => drop(ctx.parse_module(text(&ctx, module)).unwrap()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 200);
}

#[test]
fn deep_nesting_fits_a_small_stack() {
    let work = || {
        let (open, close) = ("demo.scope {\n".repeat(500), "demo.yield }\n".repeat(500));
        let (ctx, module) = with_demo(&format!("{open}{close}"));
        assert_eq!(text(&ctx, module).matches("demo.scope {").count(), 500);
        let deep = format!("{}f32{}", "!demo.grid<".repeat(300), ">".repeat(300));
        assert_eq!(
            Type::parse(&ctx, &deep).unwrap().to_text(&ctx).unwrap(),
            deep
        );
    };
    let thread = std::thread::Builder::new().stack_size(64 << 10);
    thread.spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_format_that_would_not_read_back_is_refused() {
    for (format, words) in [
        (
            "$xs `:`\n  typo($xs)",
            "line 2, column 3: expected a `literal`",
        ),
        ("$nope", "line 1, column 1: nothing is named 'nope'"),
        ("$xs `%`", "column 5: a literal is a word"),
        ("$r", "a result is written type($r)"),
        ("(`x` $xs)?", "exactly one part marked with ^"),
        ("`:` type($r)", "lacks $xs"),
        ("$xs `:` type($r)", "lacks type($xs)"),
        ("$xs `:` type($xs)", "lacks type($r)"),
        ("$xs `=` $xs", "has $xs twice"),
        (
            "type($xs) $xs `:` type($r)",
            "must have $xs before its types",
        ),
        ("$xs `,` type($xs) `->` type($r)", "a ',' after $xs"),
        (
            "type($r) ($xs^ `:` type($xs))?",
            "perhaps the next op's result",
        ),
        ("$a `:` $xs `:` functional-type($xs, $r)", "a ':' after $a"),
        (
            "$o $xs `:` functional-type($xs, $r)",
            "must have $o in an optional group",
        ),
        (
            "(`a` $a^)? $xs `:` functional-type($xs, $r)",
            "always there",
        ),
        (
            "(`o` $o^ $xs)? `:` functional-type($xs, $r)",
            "more than literals, one part and its types",
        ),
        (
            "`(` $xs `:` functional-type($xs, $r)",
            "brackets that do not match",
        ),
    ] {
        let op = OpDefinition::new("op")
            .operand("xs", Arity::Variadic, any())
            .attribute("a", AttributeForm::Any)
            .optional_attribute("o", AttributeForm::Integer)
            .result("r", Arity::One, any());
        assert_invalid(with_op(op.syntax(format)), words);
    }
}

/// Each format that is accepted must read back what it printed, whichever parts are present.
#[test]
fn every_accepted_format_round_trips() -> Result<()> {
    const PIECES: [&str; 16] = [
        "$shape",
        "$shape `x`",
        "$n",
        "$t",
        "$a",
        "(`n` $n^)?",
        "attr-dict",
        "`x`",
        "`xs`",
        "`,`",
        "`:`",
        "`?`",
        "`<` `>`",
        "`(` `)`",
        "`{` `}`",
        "`[` `]`",
    ];
    const OPS: &str = r#"
        %0:2 = "t.op"() ({}) {shape = array<i64>, n = 0, t = !demo.token, a = #demo.tuning<fast, [], 1.0, "", true>} : () -> (i1, !demo.token)
        "t.op"(%0#0, %0#1) ({ demo.halt }) {shape = array<i64: 0, 2>, n = 3, t = (i1) -> i1, a = {}, z} : (i1, !demo.token) -> ()"#;
    let (mut state, mut accepted) = (1_usize, 0);
    let mut below = |count: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 33) % count
    };
    for _ in 0..600 {
        let mut pieces = vec!["$xs", "type($xs)"];
        for piece in ["type($rs)", "$body"]
            .into_iter()
            .chain([(); 4].map(|()| PIECES[below(16)]))
        {
            pieces.insert(below(pieces.len() + 1), piece);
        }
        let op = OpDefinition::new("op")
            .operand("xs", Arity::Variadic, any())
            .result("rs", Arity::Variadic, any())
            .region("body")
            .attribute("shape", AttributeForm::Shape)
            .attribute_with_default("n", AttributeForm::Integer, |ctx| 0_i64.to_attribute(ctx))
            .attribute("t", AttributeForm::Type(any()))
            .attribute("a", AttributeForm::Any);
        let Ok(mut ctx) = with_op(op.syntax(&pieces.join(" "))) else {
            continue;
        };
        let module = ctx.parse_module(OPS)?;
        let (printed, bytecode) = (text(&ctx, module), ctx.op(module)?.to_bytecode()?);
        let again = ctx
            .parse_module(&printed)
            .unwrap_or_else(|error| panic!("{pieces:?}\n{printed}{error}"));
        assert_eq!(text(&ctx, again), printed, "{pieces:?}");
        let again = ctx.parse_module(bytecode)?;
        assert_eq!(text(&ctx, again), printed, "{pieces:?}");
        accepted += 1;
    }
    assert!(accepted > 50, "{accepted}");
    Ok(())
}
