//! mlir-core's integration tests, in one binary because each links all of MLIR.

mod attributes;
mod conversion;
mod define;
mod devices;
mod dialect_helpers;
mod dialect_parts;
mod dialects;
mod edits;
mod malformed;
mod model;
mod nesting;
mod ownership;
mod passes;
mod patterns;
mod runs;
mod schedules;
mod text;
mod types;

use mlir_core::{Context, ErrorKind, InsertionPoint, Location, OpId, OpSpec, Result, ValueId};

const FUNCTION: &str = "func.func @f(%a: i32) -> i32 {
  %dead = arith.constant 7 : i32
  %x = arith.addi %a, %a : i32
  return %x : i32
}";

fn context() -> Box<Context> {
    let mut ctx = Context::new();
    ctx.set_allow_unregistered_dialects(true);
    ctx
}

fn parsed(source: &str) -> (Box<Context>, OpId) {
    let mut ctx = context();
    let module = ctx.parse_module(source).unwrap();
    (ctx, module)
}

fn find(ctx: &Context, root: OpId, name: &str) -> OpId {
    ctx.op(root)
        .unwrap()
        .descendants()
        .find(|op| op.name() == name)
        .unwrap()
        .id()
}

fn text(ctx: &Context, op: OpId) -> String {
    ctx.op(op).unwrap().to_string()
}

fn names(ctx: &Context, root: OpId) -> Vec<String> {
    ctx.op(root)
        .unwrap()
        .descendants()
        .map(|op| op.name().to_owned())
        .collect()
}

fn create(ctx: &mut Context, spec: OpSpec<'_>, at: InsertionPoint) -> Result<OpId> {
    let location = Location::unknown(ctx);
    ctx.create_op(spec, location, at)
}

fn detached_user(ctx: &mut Context, value: ValueId) -> OpId {
    create(
        ctx,
        OpSpec::new("t.use").operands(&[value]),
        InsertionPoint::Detached,
    )
    .unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = result else {
        panic!("expected an error about {words:?}")
    };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[track_caller]
fn assert_invalid<T>(result: Result<T>, words: &str) {
    assert_refused(result, ErrorKind::InvalidArgument, words);
}
