//! A one-to-one conversion of a user's dialect, beside MLIR's `convert-arith-to-llvm` on as many ops.

use crate::OPS_PER_FUNCTION;
use mlir_core::convert::{Conversion, TypeConverter};
use mlir_core::dialects::{arith, func};
use mlir_core::{
    Builder, Context, InsertionPoint, Location, OpId, OpSpec, PassManager, Result, Type,
};

const MAX_RATIO: f64 = 1.5;
/// How much longer an op may take at the larger size.
const MAX_GROWTH: f64 = 1.5;
/// Each workload's name, and the types of its stock ops and of its user's ops.
const WORKLOADS: [(&str, &str, &str); 2] = [
    ("types stay", "i64", "i64"),
    ("types change", "index", "!num.int"),
];

mod num {
    mlir_core::dialect! {
        name = "num";

        type Int = "int" {};

        op add(AddOp) {
            operands(lhs: same("T"), rhs: same("T"))
            infers(sum: same("T"))
        } with { traits: [Pure] };
    }
}

/// Functions that are each a chain of one op, in a module that has not been verified yet.
fn build(ops: usize, name: &str, ty: &str) -> Result<(Box<Context>, OpId)> {
    let mut ctx = Context::new();
    ctx.define_dialect(&num::dialect())?;
    let module = ctx.create_module(Location::unknown(&ctx))?;
    let (ty, at) = (
        [Type::parse(&ctx, ty)?],
        InsertionPoint::End(ctx.body(module)?),
    );
    let b = &mut Builder::new(&mut ctx, at);
    for number in 0..ops / OPS_PER_FUNCTION {
        func::func(b, &format!("f{number}"), &ty, &ty, |b, arguments| {
            let mut last = [arguments[0]; 2];
            for _ in 0..OPS_PER_FUNCTION - 2 {
                last = [
                    last[1],
                    b.create_value(OpSpec::new(name).operands(&last).results(&ty))?,
                ];
            }
            Ok(vec![last[1]])
        })?;
    }
    Ok((ctx, module))
}

fn stock(ctx: &mut Context, module: OpId) -> Result<()> {
    PassManager::parse("builtin.module(convert-arith-to-llvm)")?.run(ctx, module)
}

fn ours(ctx: &mut Context, module: OpId) -> Result<()> {
    let mut types = TypeConverter::new();
    types.rule(|ctx, ty, _| Ok(num::Int::of(ctx, ty).ok().map(|_| vec![Type::i64(ctx)])));
    let mut conversion = Conversion::new(types);
    conversion
        .illegal("num")
        .legal("arith")
        .convert_signatures();
    conversion.pattern("num.add", |r| {
        let [lhs, rhs] = r.operands()?;
        let sum = arith::addi(r, lhs, rhs)?;
        r.replace(&[sum])
    });
    conversion.apply_full(ctx, module)
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live value.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Nanoseconds an op, with the verification before and after.
fn measure(
    ops: usize,
    [from, ty, to]: [&str; 3],
    convert: fn(&mut Context, OpId) -> Result<()>,
) -> Result<f64> {
    let (mut ctx, module) = build(ops, from, ty)?;
    let start = cpu_seconds();
    convert(&mut ctx, module)?;
    let seconds = cpu_seconds() - start;
    let converted = ctx.op(module)?.descendants().filter(|op| op.name() == to);
    assert_eq!(converted.count(), ops - 2 * ops / OPS_PER_FUNCTION);
    Ok(seconds * 1e9 / ops as f64)
}

/// Prints a row for each workload and size, and gives the targets that were missed.
pub fn compare(sizes: [usize; 2]) -> Result<Vec<String>> {
    println!(
        "{:14}{:>10}{:>10}{:>10}{:>10}",
        "convert, ns/op", "ops", "stock", "mlir-core", "ratio"
    );
    let mut missed = Vec::new();
    for (workload, stock_type, own_type) in WORKLOADS {
        let mut smaller = None;
        for ops in sizes {
            let [mut theirs, mut own] = [f64::MAX; 2];
            for _ in 0..3 {
                theirs = theirs.min(measure(ops, ["arith.addi", stock_type, "llvm.add"], stock)?);
                own = own.min(measure(ops, ["num.add", own_type, "arith.addi"], ours)?);
            }
            let (ratio, growth) = (own / theirs, own / *smaller.get_or_insert(own));
            println!("{workload:14}{ops:>10}{theirs:10.1}{own:10.1}{ratio:10.2}");
            if ratio > MAX_RATIO || growth > MAX_GROWTH {
                missed.push(format!(
                    "converting {ops} ops whose {workload} takes {ratio:.2} times the stock pass, and {growth:.2} times as long an op as at the smaller size"
                ));
            }
        }
    }
    Ok(missed)
}
