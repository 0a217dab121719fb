//! Dialects that users define.

mod declarations;
mod hooks;
mod machine;
mod passes;
mod syntax;

use mlir_core::define::{Dialect, OpDefinition};
use mlir_core::{Context, OpId, PassManager, Result};

/// A dialect with one of everything.
pub mod demo {
    use mlir_core::define::{Shape, Symbol};
    use mlir_core::{Attribute, Error, Type};

    mlir_core::dialect! {
        name = "demo";

        enum Mode { Fast = "fast", Exact = "exact" };

        type Grid = "grid" { shape: Shape, element: Type } with {
            syntax: "`<` $shape `x` $element `>`",
            verify: |_, grid| match grid.shape.len() {
                0..=3 => Ok(()),
                rank => Err(Error::callback(format!("a grid cannot have {rank} axes"))),
            },
        };
        type Pair = "pair" { first: Type, second: Type };
        type Token = "token" {};
        attribute Tuning = "tuning" { mode: Mode, steps: Vec<i64>, gain: f64, label: String, on: bool };

        op constant(ConstantOp) {
            attributes(value: Attribute)
            infers(result: integer())
        } with { traits: [Constant], syntax: "$value" };

        op add(AddOp) {
            operands(lhs: integer().bind("T"), rhs: same("T"))
            infers(sum: same("T"))
        } with {
            traits: [Pure, Commutative],
            syntax: "$lhs `,` $rhs attr-dict `:` type($sum)",
            fold: |op, constants| {
                let ctx = op.op().context();
                let number = |index: usize| constants[index].and_then(|value| value.to_i64(ctx).ok());
                Ok(match (number(0), number(1)) {
                    (Some(a), Some(b)) => Some(vec![Attribute::integer(ctx, op.sum()?.ty(), (a + b).into())?.into()]),
                    (_, Some(0)) => Some(vec![op.lhs()?.into()]),
                    _ => None,
                })
            },
        };

        op twice(TwiceOp) {
            operands(input: integer().bind("T"))
            infers(output: same("T"))
        } with {
            traits: [Pure],
            syntax: "$input `:` type($input)",
            canonicalize: |b, op| {
                let input = TwiceOp::of(b, op)?.input()?.id();
                Ok(Some(vec![add(b, input, input)?]))
            },
        };

        op flip(FlipOp) {
            operands(input: Grid::constraint())
            infers(output: Grid::constraint())
        } with {
            traits: [Pure],
            syntax: "$input `:` type($input)",
            infer: |op| {
                let ctx = op.op().context();
                let Grid { mut shape, element } = Grid::of(ctx, op.input()?.ty())?;
                shape.0.reverse();
                Ok(vec![Grid::get(ctx, shape, element)?])
            },
        };

        op mix(MixOp) {
            operands(first: "i32", bias[?]: "f32", rest[*]: any())
            attributes(mode: Mode, scale: f64 = 1.0, note[?]: String, tuning[?]: Tuning)
            results(outputs[*]: any(), flag[?]: "i1")
        } with {
            syntax: "$mode $first (`bias` $bias^)? `[` ($rest^ `:` type($rest))? `]` (`scale` $scale^)?
                     (`note` $note^)? attr-dict (`->` type($outputs)^)? (`flag` type($flag)^)?",
            verify: |op| match op.scale()? > 0.0 {
                true => Ok(()),
                false => Err(Error::callback("needs a scale above zero")),
            },
        };

        op pack(PackOp) {
            operands(first: any(), second: any())
            infers(pair: Pair::constraint())
        } with {
            traits: [Pure],
            syntax: "$first `,` $second `:` type(operands)",
            infer: |op| Ok(vec![Pair::get(op.op().context(), op.first()?.ty(), op.second()?.ty())?]),
        };
        op first(FirstOp) {
            operands(pair: Pair::constraint())
            results(item: any())
        } with { traits: [Pure], syntax: "$pair `:` functional-type(operands, results)" };

        op scope(ScopeOp) {
            results(outputs[*]: any())
            regions(body)
        } with { traits: [RecursiveEffects, SingleBlock], syntax: "(`->` type($outputs)^)? $body" };
        op yield_(YieldOp) = "yield" {
            operands(values[*]: any())
        } with { traits: [Pure, Terminator], parent: "demo.scope", syntax: "($values^ `:` type($values))?" };

        op jump(JumpOp) {
            operands(arguments[*]: any())
            successors(target(arguments))
        } with { traits: [Terminator], syntax: "$target (`(` $arguments^ `:` type($arguments) `)`)?" };
        op halt(HaltOp) {} with { traits: [Terminator], syntax: "" };
        op pinned(PinnedOp) {} with { traits: [NoInline], syntax: "" };

        op space(SpaceOp) {
            attributes(sym_name: String)
            regions(body)
        } with { traits: [Symbol, SymbolTable, IsolatedFromAbove, NoTerminator], syntax: "$sym_name $body" };
        op global(GlobalOp) {
            attributes(sym_name: String, size: i64)
        } with { traits: [Symbol], syntax: "$sym_name `=` $size" };
        op address(AddressOp) {
            attributes(global: Symbol)
            infers(address: "index")
        } with { traits: [Pure], syntax: "$global" };

        op new(NewOp) { infers(cell: "memref<i32>") } with { allocates: "cell", syntax: "" };
        op get(GetOp) { operands(cell: "memref<i32>") infers(value: "i32") } with { reads: "cell", syntax: "$cell" };
        op set(SetOp) { operands(cell: "memref<i32>", value: "i32") } with { writes: "cell", syntax: "$cell `,` $value" };
        op tune(TuneOp) { attributes(tuning: Tuning, ty: Type) } with { syntax: "$tuning `:` $ty" };
        op plain(PlainOp) { infers(token: "!demo.token") };
    }
}

pub fn with_demo(source: &str) -> (Box<Context>, OpId) {
    let mut ctx = Context::new();
    ctx.define_dialect(&demo::dialect()).unwrap();
    let module = ctx.parse_module(source).unwrap();
    (ctx, module)
}

/// A context with a dialect `t` of one op, and with `demo`.
fn with_op(op: OpDefinition) -> Result<Box<Context>> {
    let mut ctx = Context::new();
    ctx.define_dialect(&demo::dialect())?;
    ctx.define_dialect(&Dialect::new("t").with_op(op))?;
    Ok(ctx)
}

fn run(ctx: &mut Context, module: OpId, passes: &str) -> Result<()> {
    PassManager::parse(&format!("builtin.module({passes})"))?.run(ctx, module)
}
