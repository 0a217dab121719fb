//! A rewrite pass: multiplication by a power of two becomes a shift.

use mlir_core::dialects::arith;
use mlir_core::{
    Builder, Context, GreedyOptions, InsertionPoint, OpId, PassManager, Patterns, Result,
};

const SOURCE: &str = "
func.func @scale(%x: i32) -> i32 {
  %eight = arith.constant 8 : i32
  %y = arith.muli %x, %eight : i32
  return %y : i32
}";

fn multiply_to_shift(ctx: &mut Context, op: OpId) -> Result<bool> {
    let view = ctx.op(op)?;
    let Some(multiply) = arith::MuliOp::new(view) else {
        return Ok(false);
    };
    let Some(constant) = multiply
        .rhs()?
        .defining_op()
        .and_then(arith::ConstantOp::new)
    else {
        return Ok(false);
    };
    let Ok(factor @ 1..) = constant.value()?.to_i64(ctx) else {
        return Ok(false);
    };
    if factor.count_ones() != 1 {
        return Ok(false);
    }
    // Views borrow the context, so take what is needed from them before editing.
    let (x, ty, location) = (
        multiply.lhs()?.id(),
        multiply.result()?.ty(),
        view.location(),
    );

    let mut b = Builder::new(ctx, InsertionPoint::Before(op));
    b.set_location(location);
    let amount = arith::constant_int(&mut b, ty, factor.trailing_zeros().into())?;
    let shifted = arith::shli(&mut b, x, amount)?;
    b.replace_op(op, &[shifted])?;
    Ok(true)
}

fn main() -> Result<()> {
    let mut ctx = Context::new();
    let module = ctx.parse_module(SOURCE)?;

    let mut patterns = Patterns::new();
    patterns.add(arith::MuliOp::NAME, multiply_to_shift);
    let mut passes = PassManager::new("builtin.module");
    passes.add_pass("strength-reduce", |ctx, op| {
        patterns
            .apply_greedily(ctx, op, &GreedyOptions::default())
            .map(drop)
    });
    passes.add_pipeline("cse")?.run(&mut ctx, module)?;

    print!("{}", ctx.op(module)?);
    Ok(())
}

#[test]
fn the_multiplication_becomes_a_shift() -> Result<()> {
    let mut ctx = Context::new();
    let module = ctx.parse_module(SOURCE)?;
    Patterns::new()
        .add(arith::MuliOp::NAME, multiply_to_shift)
        .apply_in_walk(&mut ctx, module)?;
    assert!(
        ctx.op(module)?
            .to_string()
            .contains("arith.shli %arg0, %c3_i32")
    );
    main()
}
