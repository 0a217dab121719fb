//! Compiling a source in a user's dialect.

use mlir_core::convert::{Conversion, TypeConverter};
use mlir_core::dialects::arith;
use mlir_core::{Context, OpId, Type};
use mlir_exec::{Compiler, ErrorKind, Result, Source, Stage};

mod tally {
    mlir_core::dialect! {
        name = "tally";

        type Count = "count" {};

        op share(ShareOp) {
            operands(whole: "!tally.count", parts: "!tally.count")
            infers(each: "!tally.count")
        } with { traits: [Pure], syntax: "$whole `among` $parts" };
    }
}

const SOURCE: &str = "func.func @f(%a: !tally.count, %b: !tally.count) -> !tally.count {
  %each = tally.share %a among %b
  return %each : !tally.count
}";

fn lower(ctx: &mut Context, op: OpId, rounds_up: bool) -> mlir_core::Result<()> {
    let mut types = TypeConverter::new();
    types.rule(|ctx, ty, _| Ok(tally::Count::of(ctx, ty).ok().map(|_| vec![Type::i64(ctx)])));
    let mut conversion = Conversion::new(types);
    conversion.convert_signatures().pattern("tally.share", |r| {
        let [whole, parts] = r.operands()?;
        let each = if rounds_up {
            arith::ceildivsi
        } else {
            arith::divsi
        }(r, whole, parts)?;
        r.replace(&[each])
    });
    conversion.apply_partial(ctx, op)
}

fn compiler(rounds_up: bool) -> Compiler {
    let compiler = Compiler::new().checked(true).dialect(tally::dialect());
    compiler.pass("lower-tally", move |ctx, op| lower(ctx, op, rounds_up))
}

fn share(compiler: &Compiler, source: Source<'_>, parts: i64) -> Result<i64> {
    // SAFETY: the kernel is one checked division.
    unsafe { compiler.compile(source) }?
        .kernel("f")?
        .call_as((7_i64, parts))
}

#[test]
fn a_pass_runs_by_itself_or_where_a_pipeline_names_it() -> Result<()> {
    assert_eq!(share(&compiler(false), SOURCE.into(), 2)?, 3);
    assert_eq!(share(&compiler(true), SOURCE.into(), 2)?, 4);
    let nested = compiler(true).pipeline("builtin.module(func.func(cse,lower-tally))");
    assert_eq!(share(&nested.pipeline("cse"), SOURCE.into(), 2)?, 4);

    let mut ctx = Context::new();
    ctx.define_dialect(&tally::dialect())?;
    let module = ctx.parse_module(SOURCE)?;
    assert_eq!(share(&compiler(false), ctx.op(module)?.into(), 7)?, 1);
    assert!(ctx.op(module)?.to_string().contains("tally.share"));
    Ok(())
}

#[test]
fn errors_point_at_the_users_source() {
    let source = Source::named(SOURCE, "mine.tally");
    let error = share(&compiler(false), source, 0).unwrap_err();
    assert!(error.to_string().contains("mine.tally:2:11"), "{error}");

    let unlowered = Compiler::new().dialect(tally::dialect());
    let error = unlowered.emit(source, Stage::Optimized).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Compile);
    assert!(
        error
            .to_string()
            .contains(r#"no pass lowered 'tally.share' at loc("mine.tally":2:11)"#),
        "{error}"
    );
    let error = unlowered
        .pass("bad", |_, _| panic!("oh no"))
        .explain(source)
        .unwrap_err();
    assert!(error.to_string().contains("oh no"), "{error}");
}

#[test]
fn a_programs_source_is_what_the_passes_made() -> Result<()> {
    // SAFETY: the kernel is never called.
    let [down, up] = [false, true].map(|rounds_up| unsafe { compiler(rounds_up).compile(SOURCE) });
    let (down, up) = (down?, up?);
    assert_ne!(down.source(), up.source());
    assert_eq!(share(&Compiler::new(), up.source().into(), 2)?, 4);
    Ok(())
}
