//! Builders, views, verifiers, and mistakes in a definition.

use super::{demo, with_demo, with_op};
use crate::{assert_invalid, assert_refused, find, text};
use mlir_core::define::constraint::{any, named};
use mlir_core::define::{Arity, AttributeForm, Dialect, OpDefinition, ParametricDefinition, Trait};
use mlir_core::dialects::{arith, func};
use mlir_core::{Attribute, Builder, Context, ErrorKind, InsertionPoint, OpSpec, Result, Type};

#[test]
fn builders_and_views_agree() -> Result<()> {
    let (mut ctx, module) = with_demo("");
    let (i32, f32, i1) = (Type::i32(&ctx), Type::f32(&ctx), Type::integer(&ctx, 1)?);
    let grid = demo::Grid::get(&ctx, [2, Type::DYNAMIC], f32)?;
    let at = InsertionPoint::End(ctx.body(module)?);
    func::func(
        &mut Builder::new(&mut ctx, at),
        "f",
        &[i32, grid],
        &[],
        |b, given| {
            let seven = Attribute::integer(b, i32, 7)?;
            let seven = demo::constant(b, seven)?;
            let sum = demo::add(b, given[0], seven)?;
            let (flipped, bias) = (
                demo::flip(b, given[1])?,
                arith::constant_float(b, f32, 0.5)?,
            );
            let note = Some("a \"quoted\"\nline".to_owned());
            demo::mix(
                b,
                &[f32, f32],
                Some(i1),
                sum,
                Some(bias),
                &[flipped, sum],
                demo::Mode::Fast,
                None,
                note,
                None,
            )?;
            Ok(vec![])
        },
    )?;
    ctx.op(module)?.verify()?;

    let mix = demo::MixOp::of(&ctx, find(&ctx, module, "demo.mix"))?;
    assert_eq!(mix.first()?.defining_op().unwrap().name(), "demo.add");
    assert_eq!(
        (mix.bias()?.unwrap().ty(), mix.flag()?.unwrap().ty()),
        (f32, i1)
    );
    assert_eq!((mix.rest()?.len(), mix.outputs()?.len()), (2, 2));
    assert_eq!(
        (mix.mode()?, mix.scale()?, mix.tuning()?),
        (demo::Mode::Fast, 1.0, None)
    );
    assert_eq!(
        *demo::Grid::of(&ctx, mix.rest()?[0].ty())?.shape,
        [Type::DYNAMIC, 2]
    );
    assert_invalid(
        demo::Grid::of(&ctx, f32),
        "expected 'demo.grid', but found f32",
    );
    assert_invalid(demo::AddOp::of(&ctx, module), "expected demo.add");

    let (printed, note) = (text(&ctx, module), mix.note()?);
    let again = ctx.parse_module(printed)?;
    assert_eq!(
        demo::MixOp::of(&ctx, find(&ctx, again, "demo.mix"))?.note()?,
        note
    );
    Ok(())
}

#[test]
fn inference_refuses_what_the_op_does_not_allow() -> Result<()> {
    let (mut ctx, module) = with_demo("func.func @f(%a: i32, %b: i64) { return }");
    let body = ctx.body(find(&ctx, module, "func.func"))?;
    let (before, given) = (text(&ctx, module), ctx.arguments(body)?);
    let b = &mut Builder::new(&mut ctx, InsertionPoint::Start(body));
    assert_invalid(
        demo::add(b, given[0], given[1]),
        "operand 'rhs' must be i32, as 'lhs' is, but is i64",
    );
    assert_invalid(
        demo::flip(b, given[0]),
        "operand 'input' must be a type of the class 'demo.grid'",
    );
    assert_invalid(
        b.create(OpSpec::new("demo.add")),
        "must have 2 operands, but has 0",
    );
    assert_invalid(
        b.create(OpSpec::new("demo.scope").regions(1)),
        "must be given the type of result 'outputs'",
    );
    assert!(b.infers_result_types("demo.flip") && !b.infers_result_types("demo.first"));
    assert_eq!(text(&ctx, module), before);

    let mut other = Context::new();
    let b = &mut Builder::new(&mut other, InsertionPoint::Detached);
    assert_refused(demo::halt(b), ErrorKind::NotFound, "call `define_dialect`");
    assert_refused(
        demo::Token::get(b),
        ErrorKind::NotFound,
        "no dialect defines !demo.token",
    );
    Ok(())
}

#[test]
fn types_and_attributes_are_uniqued_and_verified() -> Result<()> {
    let (ctx, _) = with_demo("");
    let f32 = Type::f32(&ctx);
    assert_eq!(
        demo::Grid::get(&ctx, [2, 3], f32)?,
        Type::parse(&ctx, "!demo.grid<2x3xf32>")?
    );
    assert_invalid(
        demo::Grid::get(&ctx, [1, 1, 1, 1], f32),
        "a grid cannot have 4 axes",
    );
    assert_invalid(
        demo::Grid::get(&ctx, [-1], f32),
        "parameter 'shape' must be",
    );
    assert_invalid(
        Type::defined(&ctx, "demo.pair", &[]),
        "it has 2 parameters, but 0 were given",
    );
    assert_refused(
        Type::parse(&ctx, "!demo.grid<1x1x1x1xf32>"),
        ErrorKind::Parse,
        "4 axes",
    );
    let foreign = Type::f32(&Context::new());
    assert_refused(
        demo::Pair::get(&ctx, f32, foreign),
        ErrorKind::ForeignContext,
        "another context",
    );

    let tuning = demo::Tuning::get(&ctx, demo::Mode::Exact, [1, -2], 0.5, "x", true)?;
    assert_eq!(
        tuning.to_text(&ctx)?,
        r#"#demo.tuning<exact, [1, -2], 5.000000e-01, "x", true>"#
    );
    assert_eq!(demo::Tuning::of(&ctx, tuning)?.steps, [1, -2]);
    Type::memref(&ctx, &[4], demo::Token::get(&ctx)?)?;

    let nested = (0..2000).try_fold(f32, |inner, _| demo::Pair::get(&ctx, inner, f32));
    assert_refused(nested, ErrorKind::TooDeep, "nest deeper");
    Ok(())
}

#[test]
fn ops_are_verified_on_parsing_and_on_request() -> Result<()> {
    let (mut ctx, module) = with_demo("func.func @f(%a: i32) { demo.mix fast %a [] return }");
    for (op, words) in [
        (
            r#""demo.add"(%a) : (i32) -> i32"#,
            "must have 2 operands, but has 1",
        ),
        (
            r#""demo.add"(%a, %a) : (i32, i32) -> i64"#,
            "result 'sum' must be i32, as 'lhs' is",
        ),
        (
            r#""demo.add"(%a, %a) ({}) : (i32, i32) -> i32"#,
            "must have 0 regions",
        ),
        (
            r#""demo.flip"(%g) : (!demo.grid<1x2xf32>) -> !demo.grid<1x2xf32>"#,
            "(!demo.grid<2x1xf32>) were inferred",
        ),
        (
            r#""demo.mix"(%a) {mode = "fast"} : (i32) -> ()"#,
            "needs an attribute 'operandSegmentSizes'",
        ),
        (
            r#""demo.mix"(%a) {operandSegmentSizes = array<i32: 0, 0, 1>} : (i32) -> ()"#,
            "'first' cannot be 0 values",
        ),
        (
            r#""demo.mix"(%a) {operandSegmentSizes = array<i32: 2, -1, 0>} : (i32) -> ()"#,
            "add up to",
        ),
        (
            r#""demo.constant"() : () -> i32"#,
            "requires the attribute 'value'",
        ),
        (
            r#""demo.constant"() {value = 1 : i64} : () -> i32"#,
            "1 : i64 is not of the type i32",
        ),
        (
            r#""demo.plain"() <{x = 1}> : () -> !demo.token"#,
            "not in <{...}>",
        ),
        (
            "demo.mix fast %a [] scale -1.0",
            "'demo.mix' op needs a scale above zero",
        ),
        (
            "demo.mix fast %a [] {tuning = 1}",
            "attribute 'tuning' must be an attribute of the class 'demo.tuning'",
        ),
        ("demo.halt", "must be the last operation"),
        (
            "scf.execute_region { demo.yield }",
            "must be directly inside 'demo.scope'",
        ),
        (
            "demo.scope { demo.jump ^b ^b: demo.yield }",
            "region 'body' must have at most one block",
        ),
        (
            "demo.jump ^b(%a : i32) ^b(%x: i64):",
            "passes (i32) to successor 'target', which takes (i64)",
        ),
        (
            "demo.global @g = 1",
            "must be directly inside a symbol table",
        ),
        (
            "demo.address @missing",
            "refers to @missing, which is not defined",
        ),
    ] {
        let source = format!("func.func @f(%a: i32, %g: !demo.grid<1x2xf32>) {{ {op}\n return }}");
        assert_refused(ctx.parse_module(source), ErrorKind::Parse, words);
    }
    let twice = "demo.space @s { demo.global @g = 1  demo.global @g = 2 }";
    assert_refused(
        ctx.parse_module(twice),
        ErrorKind::Parse,
        "redefinition of symbol",
    );
    let open = r#"%a = demo.constant 1 : i32  "demo.space"() ({ demo.twice %a : i32 }) {sym_name = "s"} : () -> ()"#;
    assert_refused(
        ctx.parse_module(open),
        ErrorKind::Parse,
        "defined outside the region",
    );

    let mix = find(&ctx, module, "demo.mix");
    ctx.set_attribute(mix, "scale", Attribute::float(&ctx, Type::f64(&ctx), 0.0)?)?;
    assert_refused(
        ctx.op(module)?.verify(),
        ErrorKind::Verification,
        "above zero",
    );
    assert!(text(&ctx, module).contains("\"demo.mix\""));
    ctx.remove_attribute(mix, "scale")?;
    ctx.op(module)?.verify()
}

#[test]
fn a_bad_definition_defines_nothing() -> Result<()> {
    let op = || OpDefinition::new("op");
    let one = || op().result("r", Arity::One, any());
    for (definition, words) in [
        (OpDefinition::new("a b"), "\"a b\" is not a valid name"),
        (
            op().region("x").operand("x", Arity::One, any()),
            "the name 'x' is used twice",
        ),
        (op().operand("x", Arity::One, "f33"), "f33"),
        (
            op().operand("x", Arity::One, named("t.nothing")),
            "no dialect defines !t.nothing",
        ),
        (
            op().attribute("x", AttributeForm::Named("builtin.nope".into())),
            "no dialect defines #builtin.nope",
        ),
        (op().reads("x"), "not one of its operands or results"),
        (
            op().traits([Trait::Pure]).writes("*"),
            "a pure op cannot have effects",
        ),
        (
            one().traits([Trait::Constant]),
            "a constant must have one attribute",
        ),
        (op().successor("b", None), "must have the trait Terminator"),
        (
            op().traits([Trait::Terminator]).successor("b", Some("x")),
            "no such operand",
        ),
        (op().traits([Trait::Symbol]), "'sym_name'"),
        (op().traits([Trait::SymbolTable]), "exactly one region"),
        (op().fold(|_, _| Ok(None)), "only an op with results"),
    ] {
        assert_invalid(with_op(definition), words);
    }

    let mut ctx = Context::new();
    let bad = ParametricDefinition::new("x").syntax("`x`");
    assert_invalid(
        ctx.define_dialect(&Dialect::new("t").with_op(op()).with_type(bad)),
        "cannot define '!t.x'",
    );
    assert!(!ctx.is_registered_op("t.op"));
    assert_invalid(
        ctx.define_dialect(&Dialect::new("t").with_op(op()).with_op(op())),
        "used twice",
    );
    assert_invalid(ctx.define_dialect(&Dialect::new("a.b")), "not a valid name");
    assert_invalid(
        ctx.define_dialect(&Dialect::new("arith")),
        "already a dialect",
    );

    let dialect = Dialect::new("t").with_op(op());
    ctx.set_allow_unregistered_dialects(true);
    let early = ctx.parse_module(r#""t.op"() : () -> ()"#)?;
    assert_refused(
        ctx.define_dialect(&dialect),
        ErrorKind::InUse,
        "already exists",
    );
    ctx.erase(early)?;
    ctx.define_dialect(&dialect)?;
    ctx.define_dialect(&dialect.clone())?;
    assert_invalid(ctx.define_dialect(&Dialect::new("t")), "already a dialect");
    Ok(())
}
