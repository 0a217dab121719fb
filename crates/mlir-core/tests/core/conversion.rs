//! Dialect conversion.

use crate::define::{demo, with_demo};
use crate::{assert_invalid, assert_refused, find, names, text};
use mlir_core::convert::{Conversion, Rewriter, TypeConverter};
use mlir_core::dialects::arith;
use mlir_core::{Attribute, Context, Error, ErrorKind, OpId, OpSpec, PassManager, Result, Type};

/// A pair becomes its items, a token nothing, a grid a tensor, and `i16` becomes `i32`.
fn types() -> TypeConverter<'static> {
    let mut types = TypeConverter::new();
    types.rule(|ctx, ty, types| {
        let Ok(pair) = demo::Pair::of(ctx, ty) else {
            return Ok(None);
        };
        types.convert_all(ctx, &[pair.first, pair.second]).map(Some)
    });
    types.rule(|ctx, ty, _| Ok(demo::Token::of(ctx, ty).ok().map(|_| vec![])));
    types.rule(|ctx, ty, _| Ok((ty == Type::integer(ctx, 16)?).then(|| vec![Type::i32(ctx)])));
    types
}

fn lower_add(r: &mut Rewriter<'_>) -> Result<()> {
    let [lhs, rhs] = r.operands()?;
    let sum = arith::addi(r, lhs, rhs)?;
    r.replace(&[sum])
}

fn lowering(types: TypeConverter<'static>) -> Conversion<'static> {
    let mut conversion = Conversion::new(types);
    conversion
        .illegal("demo")
        .legal("arith")
        .pattern("demo.add", lower_add);
    conversion.pattern("demo.pack", |r| r.replace(&r.all_operands()));
    conversion.pattern("demo.plain", |r| r.replace(&[]));
    conversion.pattern("demo.first", |r| {
        r.replace(&r.operand(0)?[..r.result_types()?.len()])
    });
    conversion.pattern("demo.twice", |r| {
        let input = r.view()?.operand(0)?.id();
        let sum = demo::add(r, input, input)?;
        r.replace(&[sum])
    });
    conversion
}

#[track_caller]
fn assert_reads_as(ctx: &mut Context, module: OpId, expected: &str) {
    let expected = ctx.parse_module(expected).unwrap();
    assert_eq!(text(ctx, module), text(ctx, expected));
}

/// The conversion must fail, and change nothing.
#[track_caller]
fn assert_fails(conversion: &mut Conversion<'_>, source: &str, kind: ErrorKind, words: &str) {
    let (mut ctx, module) = with_demo(source);
    let before = text(&ctx, module);
    assert_refused(conversion.apply_partial(&mut ctx, module), kind, words);
    assert_eq!((text(&ctx, module), ctx.roots()), (before, vec![module]));
    ctx.op(module).unwrap().verify().unwrap();
}

#[test]
fn types_convert_inside_other_types() -> Result<()> {
    let ((ctx, _), types) = (with_demo(""), types());
    for (from, to) in [
        ("!demo.pair<!demo.pair<i16, f32>, !demo.token>", "i32 f32"),
        (
            "(!demo.pair<i1, i16>) -> tuple<!demo.token, i16>",
            "(i1, i32) -> tuple<i32>",
        ),
        (
            "memref<2xvector<[4]xi16>, strided<[2]>, 1>",
            "memref<2xvector<[4]xi32>, strided<[2]>, 1>",
        ),
        ("tensor<*xcomplex<i16>>", "tensor<*xcomplex<i32>>"),
        ("!demo.grid<2xtensor<?xi16>>", "!demo.grid<2xtensor<?xi32>>"),
    ] {
        let converted = types.convert(&ctx, Type::parse(&ctx, from)?)?;
        let texts: Vec<_> = converted.iter().flat_map(|ty| ty.to_text(&ctx)).collect();
        assert_eq!(texts.join(" "), to);
    }
    let crowded = Type::parse(&ctx, "tensor<2x!demo.pair<i1, i1>>")?;
    assert_invalid(types.convert(&ctx, crowded), "converts to 2 types");
    let mut endless = TypeConverter::new();
    endless.rule(|ctx, ty, types| types.convert(ctx, ty).map(Some));
    assert_refused(
        endless.convert(&ctx, crowded),
        ErrorKind::TooDeep,
        "nest deeper",
    );
    Ok(())
}

#[test]
fn one_call_converts_functions_and_control_flow() -> Result<()> {
    let (mut ctx, module) = with_demo(
        r#"!p = !demo.pair<i16, f32>
        func.func private @outside(!p {t.x}, !demo.token {t.y}, i1 {t.z}) -> (!p {t.r})
        func.func @f(%p: !p, %c: i1, %n: index, %k: i32) -> i16 {
          %t = "demo.plain"() : () -> !demo.token
          %q = call @outside(%p, %t, %c) : (!p, !demo.token, i1) -> !p
          %g = constant @outside : (!p, !demo.token, i1) -> !p
          %i = call_indirect %g(%q, %t, %c) : (!p, !demo.token, i1) -> !p
          %r = scf.for %j = %n to %n step %n iter_args(%s = %i) -> !p {
            %u = scf.if %c -> !p { scf.yield %s : !p } else { scf.yield %p : !p }
            scf.yield %u : !p
          }
          %w = scf.while (%s = %r) : (!p) -> !p { scf.condition(%c) %s : !p } do { ^b(%s: !p): scf.yield %s : !p }
          cf.cond_br %c, ^a(%w, %t : !p, !demo.token), ^b(%p : !p)
        ^a(%x: !p, %unused: !demo.token):
          cf.switch %k : i32, [default: ^b(%x : !p), 1: ^a(%p, %t : !p, !demo.token), 2: ^b(%q : !p)]
        ^b(%y: !p):
          %first = demo.first %y : (!p) -> i16
          %sum = demo.twice %first : i16
          return %sum : i16
        }"#,
    );
    let mut conversion = lowering(types());
    conversion
        .convert_signatures()
        .apply_full(&mut ctx, module)?;
    let expected = "func.func private @outside(i32 {t.x}, f32 {t.x}, i1 {t.z}) -> (i32 {t.r}, f32 {t.r})
        func.func @f(%p0: i32, %p1: f32, %c: i1, %n: index, %k: i32) -> i32 {
          %q:2 = call @outside(%p0, %p1, %c) : (i32, f32, i1) -> (i32, f32)
          %g = constant @outside : (i32, f32, i1) -> (i32, f32)
          %i:2 = call_indirect %g(%q#0, %q#1, %c) : (i32, f32, i1) -> (i32, f32)
          %r:2 = scf.for %j = %n to %n step %n iter_args(%s0 = %i#0, %s1 = %i#1) -> (i32, f32) {
            %u:2 = scf.if %c -> (i32, f32) { scf.yield %s0, %s1 : i32, f32 } else { scf.yield %p0, %p1 : i32, f32 }
            scf.yield %u#0, %u#1 : i32, f32
          }
          %w:2 = scf.while (%s0 = %r#0, %s1 = %r#1) : (i32, f32) -> (i32, f32) {
            scf.condition(%c) %s0, %s1 : i32, f32
          } do { ^b(%s0: i32, %s1: f32): scf.yield %s0, %s1 : i32, f32 }
          cf.cond_br %c, ^a(%w#0, %w#1 : i32, f32), ^b(%p0, %p1 : i32, f32)
        ^a(%x0: i32, %x1: f32):
          cf.switch %k : i32, [default: ^b(%x0, %x1 : i32, f32), 1: ^a(%p0, %p1 : i32, f32), 2: ^b(%q#0, %q#1 : i32, f32)]
        ^b(%y0: i32, %y1: f32):
          %sum = arith.addi %y0, %y0 : i32
          return %sum : i32
        }";
    assert_reads_as(&mut ctx, module, expected);
    Ok(())
}

const NARROW: &str = "func.func @f(%a: i16) -> i16 {
  %x = demo.add %a, %a : i16
  %y = demo.add %x, %x : i16
  return %y : i16
}";

#[test]
fn materializations_join_converted_ops_to_the_rest() -> Result<()> {
    assert_fails(
        &mut lowering(types()),
        NARROW,
        ErrorKind::Pass,
        "-:2:8: error: 'arith.addi' needs (i32) but has (i16)",
    );
    let mut wrong = types();
    wrong.materialization(|_, values, _| Ok(Some(values.to_vec())));
    assert_fails(
        &mut lowering(wrong),
        NARROW,
        ErrorKind::Pass,
        "gave (i16) where (i32) was wanted",
    );

    let mut types = types();
    types.materialization(|b, values, wanted| {
        let name = if wanted == [Type::i32(b)] {
            "arith.extsi"
        } else {
            "arith.trunci"
        };
        Ok(Some(vec![b.create_value(
            OpSpec::new(name).operands(values).results(wanted),
        )?]))
    });
    let (mut ctx, module) = with_demo(NARROW);
    lowering(types).apply_partial(&mut ctx, module)?;
    let expected = "func.func @f(%a: i16) -> i16 {
      %wide = arith.extsi %a : i16 to i32
      %x = arith.addi %wide, %wide : i32
      %y = arith.addi %x, %x : i32
      %narrow = arith.trunci %y : i32 to i16
      return %narrow : i16
    }";
    assert_reads_as(&mut ctx, module, expected);
    let line = |name| ctx.op(find(&ctx, module, name))?.location().position(&ctx);
    assert_eq!(
        (
            line("arith.addi")?.unwrap().line,
            line("arith.trunci")?.unwrap().line
        ),
        (2, 3)
    );
    Ok(())
}

#[test]
fn the_target_decides_what_must_go() -> Result<()> {
    let source = "func.func @f(%a: i32, %b: i64) {
      %x = demo.add %a, %a : i32
      %y = demo.add %b, %b : i64
      %z = demo.twice %a : i32
      %given = builtin.unrealized_conversion_cast %a : i32 to f32
      %w = math.exp %given : f32
      return
    }";
    let (mut ctx, module) = with_demo(source);
    let mut conversion = Conversion::new(TypeConverter::new());
    conversion
        .illegal("demo")
        .legal("demo.twice")
        .pattern("demo.add", lower_add);
    conversion.legal_if("demo.add", |op, _| {
        Ok(op.result(0)?.ty() == Type::i32(op.context()))
    });
    conversion.pattern("math.exp", |_| Err(Error::decline("not today")));
    conversion.apply_partial(&mut ctx, module)?;
    let left = "func.func demo.add arith.addi demo.twice builtin.unrealized_conversion_cast math.exp func.return";
    assert_eq!(names(&ctx, module).join(" "), left);

    conversion.legal("func").legal("arith");
    assert_refused(
        conversion.apply_full(&mut ctx, module),
        ErrorKind::Pass,
        "'math.exp' is not legal",
    );
    conversion.legal("math").apply_full(&mut ctx, module)?;
    conversion.illegal("demo.ad");
    assert_refused(
        conversion.apply_full(&mut ctx, module),
        ErrorKind::NotFound,
        "names 'demo.ad'",
    );
    Ok(())
}

#[test]
fn a_failure_says_why_each_pattern_declined() {
    let source = "func.func @f(%a: i16) {\n%x = demo.add %a, %a : i16\n demo.pinned\n return }";
    let mut conversion = lowering(types());
    conversion.convert_signatures();
    assert_fails(
        &mut conversion,
        source,
        ErrorKind::Pass,
        "-:3:2: error: 'demo.pinned' is not legal, and there is no pattern",
    );
    conversion.pattern("demo.pinned", |r| {
        arith::constant_index(r, 0).and(Err(Error::decline("it is Sunday")))
    });
    conversion.pattern("demo.pinned", |_| Err(Error::decline("it is raining")));
    let words = "no pattern for it applies\n-:3:2: note: pattern 1 declined: it is Sunday\n-:3:2: note: pattern 2 declined: it is raining";
    assert_fails(&mut conversion, source, ErrorKind::Pass, words);

    let (mut ctx, module) = with_demo(source);
    conversion.pattern("demo.pinned", |r| r.replace(&[]));
    conversion.apply_full(&mut ctx, module).unwrap();
    assert_eq!(
        names(&ctx, module),
        ["func.func", "arith.addi", "func.return"]
    );
}

#[test]
fn a_bad_pattern_changes_nothing() {
    type Pattern = fn(&mut Rewriter<'_>) -> Result<()>;
    let cases: [(Pattern, ErrorKind, &str); 7] = [
        (
            |_| panic!("oh no"),
            ErrorKind::Callback,
            "-:2:8: error: pattern 1 for 'demo.add' failed: a callback panicked",
        ),
        (
            |_| Ok(()),
            ErrorKind::Pass,
            "neither replaced it nor made it legal",
        ),
        (
            |r| r.replace(&[]),
            ErrorKind::InvalidArgument,
            "become 1 values, but 0 were given",
        ),
        (
            |r| r.operands::<3>().map(drop),
            ErrorKind::InvalidArgument,
            "2 values, not 3",
        ),
        (
            |r| lower_add(r).and(Err(Error::decline("too late"))),
            ErrorKind::Pass,
            "declined after it had changed",
        ),
        (
            |r| r.create(OpSpec::new("demo.halt")).and(lower_add(r)),
            ErrorKind::Verification,
            "must be the last",
        ),
        (
            |r| {
                let [lhs, rhs] = r.operands()?;
                let again = demo::add(r, lhs, rhs)?;
                r.replace(&[again])
            },
            ErrorKind::Pass,
            "undo one another",
        ),
    ];
    for (pattern, kind, words) in cases {
        let mut conversion = Conversion::new(types());
        conversion
            .illegal("demo.add")
            .convert_signatures()
            .pattern("demo.add", pattern);
        assert_fails(&mut conversion, NARROW, kind, words);
    }
}

#[test]
fn a_conversion_of_a_function_is_fenced_and_undone() -> Result<()> {
    let (mut ctx, module) = with_demo(NARROW);
    let (before, function) = (text(&ctx, module), find(&ctx, module, "func.func"));
    let mut outside = Conversion::new(types());
    outside.convert_signatures().pattern("demo.add", |r| {
        let unit = Attribute::unit(r);
        r.set_attribute(module, "t.mark", unit)
    });
    assert_refused(
        outside.apply_partial(&mut ctx, function),
        ErrorKind::OutsideScope,
        "may edit only inside",
    );
    assert_eq!(text(&ctx, module), before);
    let add = find(&ctx, module, "demo.add");
    assert_refused(
        outside.apply_partial(&mut ctx, add),
        ErrorKind::Pass,
        "not isolated from above",
    );

    let mut passes = PassManager::new("builtin.module");
    passes.define_pass("lower", |ctx, op| {
        lowering(types()).convert_signatures().apply_full(ctx, op)
    });
    passes
        .add_pipeline("func.func(lower,cse)")?
        .run(&mut ctx, module)?;
    assert!(text(&ctx, module).contains("func.func @f(%arg0: i32) -> i32"));
    Ok(())
}

#[test]
fn regions_move_with_their_arguments_converted() -> Result<()> {
    let (mut ctx, module) = with_demo(
        "func.func @f(%a: i16) -> i16 {
          %r = demo.scope -> i16 { %x = demo.add %a, %a : i16  demo.yield %x : i16 }
          demo.jump ^b(%r : i16)
        ^b(%y: i16):
          return %y : i16
        }",
    );
    let mut conversion = lowering(types());
    conversion
        .convert_signatures()
        .convert_types_of("demo.jump");
    conversion.pattern("demo.scope", |r| {
        let results = r.result_types()?;
        let new = r.create(
            OpSpec::new("scf.execute_region")
                .results(&results)
                .regions(1),
        )?;
        r.move_region(0, r.region_of(new, 0)?)?;
        r.replace(&r.results(new)?)
    });
    conversion.pattern("demo.yield", |r| {
        let values = r.all_operands();
        r.create(OpSpec::new("scf.yield").operands(&values))?;
        r.replace(&[])
    });
    conversion.apply_full(&mut ctx, module)?;
    let expected = "func.func @f(%a: i32) -> i32 {
      %r = scf.execute_region -> i32 { %x = arith.addi %a, %a : i32  scf.yield %x : i32 }
      demo.jump ^b(%r : i32)
    ^b(%y: i32):
      return %y : i32
    }";
    assert_reads_as(&mut ctx, module, expected);
    Ok(())
}
