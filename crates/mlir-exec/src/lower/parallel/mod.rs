//! Runs the parallel loops that the optimizer left on the thread pool.
//!
//! The body and each reduction become functions. Generated text supplies the rest: a task that
//! calls the body over a range, and a launcher that passes it the values it needs.

mod driver;

use mlir_core::{
    Attribute, Block, BlockId, Builder, Context, InsertionPoint, Op, OpId, OpSpec, Type, TypeKind,
    ValueId, ValueMap,
};
use mlir_runtime::abi::PARALLEL_CYCLES;

use crate::ir::{FreshNames, is_check};
use crate::read::LEFT_PLAIN;
use crate::report::{Origin, Report};
use crate::{Options, Result};

/// What an inner loop or a call is taken to cost, in cycles.
const UNKNOWN_CYCLES: usize = 2000;

/// Outlines each outermost `scf.parallel` of `module`.
pub(crate) fn outline_parallel_loops(
    ctx: &mut Context,
    module: OpId,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    let is_parallel = |op: Op<'_>| op.name() == "scf.parallel";
    let functions = ctx
        .op(module)?
        .children()
        .filter(|op| op.name() == "func.func");
    let outermost = functions
        .flat_map(Op::descendants)
        .filter(|&op| is_parallel(op) && !op.ancestors().any(is_parallel));
    let mut names = FreshNames::new(ctx.op(module)?, "loop");
    for id in outermost.map(Op::id).collect::<Vec<_>>() {
        let op = ctx.op(id)?;
        let origin = Origin::of(ctx, op);
        let name = names.take();
        match Loop::read(ctx, op, name, options)? {
            Ok(found) => {
                found.outline(ctx, module, id)?;
                report.amend(origin, "parallel");
            }
            Err(reason) => report.amend(origin, &format!("on one thread, {reason}")),
        }
    }
    Ok(())
}

/// Parses functions that may call the thread pool, and moves them into `module`.
fn add_functions(ctx: &mut Context, module: OpId, text: &str) -> Result<()> {
    let parallel = mlir_runtime::abi::names::PARALLEL;
    let text = format!(
        "llvm.func @{parallel}(!llvm.ptr, !llvm.ptr, i64, i64)
{text}"
    );
    let parsed = ctx.parse_module_named(text, crate::ir::GENERATED)?;
    let target = ctx.op(module)?;
    let (table, end) = (
        target.symbol_table()?,
        InsertionPoint::End(target.body()?.id()),
    );
    let is_new = |op: &Op<'_>| {
        op.symbol_name()
            .is_some_and(|name| table.get(name).is_none())
    };
    let functions: Vec<_> = ctx
        .op(parsed)?
        .children()
        .filter(is_new)
        .map(Op::id)
        .collect();
    drop(table);
    for function in functions {
        ctx.move_op(function, end)?;
    }
    Ok(ctx.erase(parsed)?)
}

struct Loop {
    name: String,
    rank: usize,
    cycles: usize,
    /// The values from outside that the body uses, apart from constants, which are copied.
    captured: Vec<ValueId>,
    constants: Vec<OpId>,
    captured_types: Vec<String>,
    result_types: Vec<String>,
}

impl Loop {
    fn read(
        ctx: &Context,
        op: Op<'_>,
        name: String,
        options: &Options,
    ) -> Result<Result<Self, &'static str>> {
        if options.strict && op.results().next().is_some() {
            return Ok(Err("to keep its order"));
        }
        let (mut captured, mut constants) = (Vec::new(), Vec::new());
        let mut cycles = op
            .attribute(LEFT_PLAIN)
            .map_or(1, |_| PARALLEL_CYCLES as usize);
        for inner in op.descendants() {
            let open_ended = matches!(
                inner.name(),
                "scf.for"
                    | "scf.while"
                    | "scf.parallel"
                    | "func.call"
                    | "llvm.call"
                    | "linalg.generic"
            );
            cycles += if open_ended && !is_check(inner) {
                UNKNOWN_CYCLES
            } else {
                1
            };
            for value in inner.operands() {
                let owner = match value.owner() {
                    mlir_core::ValueOwner::Argument(block, _) => block.owner(),
                    mlir_core::ValueOwner::Result(owner, _) => owner,
                };
                match value.defining_op() {
                    _ if op.contains(owner) => {}
                    Some(source) if source.name() == "arith.constant" => {
                        constants.extend(Some(source.id()).filter(|id| !constants.contains(id)))
                    }
                    _ => captured.extend(Some(value.id()).filter(|id| !captured.contains(id))),
                }
            }
        }
        let captured_types: Vec<_> = captured
            .iter()
            .map(|&value| Ok(ctx.value(value)?.ty()))
            .collect::<Result<_>>()?;
        let result_types: Vec<_> = op.results().map(|result| result.ty()).collect();
        let fits_memory = |ty: &Type| {
            !matches!(ty.kind(ctx), Ok(TypeKind::Other)) && Type::memref(ctx, &[], *ty).is_ok()
        };
        if !captured_types.iter().chain(&result_types).all(fits_memory) {
            return Ok(Err(
                "because it uses a value that cannot be stored in a memref",
            ));
        }
        let texts = |types: Vec<Type>| {
            types
                .into_iter()
                .map(|ty| ty.to_text(ctx))
                .collect::<mlir_core::Result<_>>()
        };
        let (captured_types, result_types) = (texts(captured_types)?, texts(result_types)?);
        let rank = op.body()?.arguments().count();
        Ok(Ok(Self {
            name,
            rank,
            cycles,
            captured,
            constants,
            captured_types,
            result_types,
        }))
    }

    fn outline(&self, ctx: &mut Context, module: OpId, id: OpId) -> Result<()> {
        add_functions(
            ctx,
            module,
            &[self.declarations(), self.task(), self.launcher()].concat(),
        )?;
        let op = ctx.op(id)?;
        let body = op.body()?;
        let reductions = body
            .terminator()
            .into_iter()
            .flat_map(Op::regions)
            .filter_map(|region| region.first_block());
        let mut blocks: Vec<_> = reductions
            .enumerate()
            .map(|(index, block)| (format!("combine{index}"), block.id()))
            .collect();
        blocks.push(("body".to_owned(), body.id()));
        let arguments: Vec<_> = op
            .operands()
            .map(|value| value.id())
            .chain(self.captured.iter().copied())
            .collect();
        let (types, location): (Vec<_>, _) = (
            op.results().map(|result| result.ty()).collect(),
            op.location(),
        );
        for (part, block) in blocks {
            let function = ctx
                .op(module)?
                .symbol_table()?
                .get(&format!("{}.{part}", self.name))
                .map(Op::id);
            self.fill(
                ctx,
                function.expect("the function was just declared"),
                block,
            )?;
        }

        let callee = [("callee", Attribute::symbol_ref(ctx, &self.name))];
        let mut builder = Builder::new(ctx, InsertionPoint::Before(id));
        builder.set_location(location);
        let call = builder.create(
            OpSpec::new("func.call")
                .operands(&arguments)
                .results(&types)
                .attributes(&callee),
        )?;
        let results: Vec<_> = ctx.op(call)?.results().map(|result| result.id()).collect();
        Ok(ctx.replace_op(id, &results)?)
    }

    /// Gives the declared `function` a copy of `source` for its body.
    fn fill(&self, ctx: &mut Context, function: OpId, source: BlockId) -> Result<()> {
        let values = |block: Block<'_>| {
            block
                .arguments()
                .map(|value| value.id())
                .collect::<Vec<_>>()
        };
        let inputs = [values(ctx.block(source)?), self.captured.clone()].concat();
        let types: Vec<_> = inputs
            .iter()
            .map(|&value| Ok(ctx.value(value)?.ty()))
            .collect::<Result<_>>()?;
        let region = ctx
            .op(function)?
            .regions()
            .next()
            .expect("a function has a region")
            .id();
        let block = ctx.append_block(region, &types)?;
        let mut map: ValueMap = inputs.into_iter().zip(values(ctx.block(block)?)).collect();

        let mut ops: Vec<_> = self
            .constants
            .iter()
            .copied()
            .chain(ctx.block(source)?.ops().map(Op::id))
            .collect();
        let terminator = ops.pop().expect("a block has a terminator");
        for op in ops {
            ctx.clone_op_mapped(op, InsertionPoint::End(block), &mut map)?;
        }
        let returned: Vec<_> = ctx
            .op(terminator)?
            .operands()
            .map(|value| map[&value.id()])
            .collect();
        Builder::new(ctx, InsertionPoint::End(block))
            .create(OpSpec::new("func.return").operands(&returned).results(&[]))?;
        Ok(())
    }
}
