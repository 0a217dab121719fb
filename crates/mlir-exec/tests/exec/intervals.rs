//! A dialect of interval arithmetic, with a type that becomes two, constants of that type, and a loop.

use mlir_core::convert::{Conversion, TypeConverter};
use mlir_core::dialects::{arith, func, memref, scf};
use mlir_core::{Builder, Context, InsertionPoint, Location, OpId, PassManager, Result, Type};
use mlir_exec::Compiler;
use ndarray::Array1;

mod iv {
    use mlir_core::{Error, Type, TypeKind};

    mlir_core::dialect! {
        name = "iv";

        enum Side { Low = "low", High = "high" };

        type Interval = "interval" { element: Type };

        attribute Bounds = "bounds" { low: f64, high: f64 } with {
            syntax: "`<` $low `to` $high `>`",
            verify: |_, bounds| match bounds.low <= bounds.high {
                true => Ok(()),
                false => Err(Error::callback("the bounds are reversed")),
            },
        };

        op constant(ConstantOp) {
            attributes(value: Bounds)
            results(result: Interval::constraint())
        } with { traits: [Constant], syntax: "$value `:` type($result)" };

        op load(LoadOp) {
            operands(buffer: named("builtin.memref"), index: "index")
            infers(result: Interval::constraint())
        } with {
            reads: "buffer",
            syntax: "$buffer `[` $index `]` `:` type($buffer)",
            infer: |op| {
                let ctx = op.op().context();
                let TypeKind::MemRef { element, .. } = op.buffer()?.ty().kind(ctx)? else { unreachable!() };
                Ok(vec![Interval::get(ctx, element)?])
            },
        };

        op add(AddOp) {
            operands(a: Interval::constraint().bind("T"), b: same("T"))
            infers(sum: same("T"))
        } with {
            traits: [Pure, Commutative],
            syntax: "$a `+` $b `:` type($a)",
            fold: |op, constants| {
                let &[Some(a), Some(b)] = constants else { return Ok(None) };
                let ctx = op.op().context();
                let (a, b) = (Bounds::of(ctx, a)?, Bounds::of(ctx, b)?);
                Ok(Some(vec![Bounds::get(ctx, a.low + b.low, a.high + b.high)?.into()]))
            },
        };

        op end(EndOp) {
            operands(input: Interval::constraint())
            attributes(side: Side)
            infers(number: float())
        } with {
            traits: [Pure],
            syntax: "$side `of` $input `:` type($input)",
            infer: |op| Ok(vec![Interval::of(op.op().context(), op.input()?.ty())?.element]),
        };

        op repeat(RepeatOp) {
            operands(count: "index", start: Interval::constraint().bind("T"))
            infers(last: same("T"))
            regions(body)
        } with { traits: [RecursiveEffects, SingleBlock], syntax: "$count `from` $start `:` type($start) $body" };

        op next(NextOp) {
            operands(value: Interval::constraint())
        } with { traits: [Pure, Terminator], parent: "iv.repeat", syntax: "$value `:` type($value)" };
    }
}

/// A function that adds the first `n` numbers to an error of two halves, and gives both ends.
fn build(ctx: &mut Context) -> Result<OpId> {
    let module = ctx.create_module(Location::unknown(ctx))?;
    let (f32, index, at) = (
        Type::f32(ctx),
        Type::index(ctx),
        InsertionPoint::End(ctx.body(module)?),
    );
    let (interval, buffer) = (
        iv::Interval::get(ctx, f32)?,
        Type::memref(ctx, &[Type::DYNAMIC], f32)?,
    );
    func::func(
        &mut Builder::new(ctx, at),
        "total",
        &[buffer, index],
        &[f32, f32],
        |b, given| {
            let half = iv::constant(
                b,
                interval,
                iv::Bounds {
                    low: -0.5,
                    high: 0.5,
                },
            )?;
            let start = iv::add(b, half, half)?;
            let repeat = iv::repeat(b, given[1], start)?;
            let region = b.region_of(repeat, 0)?;
            let body = b.append_block(region, &[index, interval])?;
            let (carried, inner) = (b.arguments(body)?, &mut b.at(InsertionPoint::End(body)));
            inner.set_location(Location::file(inner, "total.iv", 3, 1));
            let item = iv::load(inner, given[0], carried[0])?;
            let sum = iv::add(inner, carried[1], item)?;
            iv::next(inner, sum)?;
            let last = b.result(repeat, 0)?;
            Ok(vec![
                iv::end(b, last, iv::Side::Low)?,
                iv::end(b, last, iv::Side::High)?,
            ])
        },
    )?;
    Ok(module)
}

fn lower(ctx: &mut Context, module: OpId) -> Result<()> {
    let mut types = TypeConverter::new();
    types.rule(|ctx, ty, _| Ok(iv::Interval::of(ctx, ty).ok().map(|it| vec![it.element; 2])));
    let mut conversion = Conversion::new(types);
    conversion
        .legal("arith")
        .legal("memref")
        .convert_signatures();
    conversion.pattern("iv.constant", |r| {
        let (bounds, ty) = (
            iv::ConstantOp::of(r, r.matched())?.value()?,
            r.result_types()?[0],
        );
        let ends = [
            arith::constant_float(r, ty, bounds.low)?,
            arith::constant_float(r, ty, bounds.high)?,
        ];
        r.replace(&ends)
    });
    conversion.pattern("iv.load", |r| {
        let [buffer, index] = r.operands()?;
        let number = memref::load(r, buffer, &[index])?;
        r.replace(&[number; 2])
    });
    conversion.pattern("iv.add", |r| {
        let [a_low, a_high, b_low, b_high] = r.operands()?;
        let ends = [
            arith::addf(r, a_low, b_low)?,
            arith::addf(r, a_high, b_high)?,
        ];
        r.replace(&ends)
    });
    conversion.pattern("iv.end", |r| {
        let side = iv::EndOp::of(r, r.matched())?.side()?;
        r.replace(&[r.operand(0)?[side as usize]])
    });
    conversion.pattern("iv.repeat", |r| {
        let ([count, low, high], types) = (r.operands()?, r.result_types()?);
        let (zero, one) = (arith::constant_index(r, 0)?, arith::constant_index(r, 1)?);
        let new = scf::for_op(r, &types, zero, count, one, &[low, high])?;
        r.move_region(0, r.region_of(new, 0)?)?;
        r.replace(&r.results(new)?)
    });
    conversion.pattern("iv.next", |r| {
        let values = r.all_operands();
        scf::yield_(r, &values)?;
        r.replace(&[])
    });
    conversion.apply_full(ctx, module)
}

#[test]
fn built_ir_folds_converts_and_runs() -> mlir_exec::Result<()> {
    let mut ctx = Context::new();
    ctx.define_dialect(&iv::dialect())?;
    let module = build(&mut ctx)?;
    PassManager::parse("builtin.module(canonicalize)")?.run(&mut ctx, module)?;
    let text = ctx.op(module)?.to_string();
    assert!(
        text.contains("iv.constant <-1.000000e+00 to 1.000000e+00> : !iv.interval<f32>"),
        "{text}"
    );

    let compiler = Compiler::new()
        .checked(true)
        .dialect(iv::dialect())
        .pass("lower", lower);
    // SAFETY: the kernel's only access to memory is a checked load.
    let total = unsafe { compiler.compile(ctx.op(module)?) }?.kernel("total")?;
    let ones = Array1::<f32>::ones(4);
    assert_eq!(total.call_as::<(f32, f32)>((&ones, 4_usize))?, (3.0, 5.0));
    let error = total.call((&ones, 5_usize)).unwrap_err();
    assert!(error.to_string().contains("total.iv:3:1"), "{error}");
    Ok(())
}
