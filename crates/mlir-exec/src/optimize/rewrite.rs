//! Finds series of operations that can be read, and puts calls to generated code in their place.

use std::collections::HashMap;

use mlir_core::{
    Attribute, BlockId, Builder, Context, InsertionPoint, Op, OpId, OpSpec, Type, ValueId,
};

use super::fuse::fuse;
use super::model::{BufferId, Nest};
use super::read::{self, Reader, Refusal, Source};
use super::report::{Report, Subject};
use super::target::Target;
use super::{schedule, symbols};
use crate::{Options, Result};

/// Fusion compares each pair of a series, so a longer one is cut.
const LONGEST_SERIES: usize = 48;

/// Operations of one block with nothing between them that touches memory.
#[derive(Default)]
struct Series {
    reader: Reader,
    ops: Vec<OpId>,
    nests: Vec<Nest>,
}

struct Rewriter<'a> {
    ctx: &'a mut Context,
    options: &'a Options,
    report: &'a mut Report,
    refused: Vec<(Subject, String)>,
    /// The text of the functions generated so far.
    functions: String,
    /// The name of each of them, by its text without the name. Equal ops share their code.
    known: HashMap<String, String>,
    names: FreshNames,
}

/// Rewrites every function of `module`. Returns the operations that stay, each with the reason.
pub(super) fn module(
    ctx: &mut Context,
    module: OpId,
    options: &Options,
    report: &mut Report,
) -> Result<Vec<(Subject, String)>> {
    let is_source = |op: &Op<'_>| {
        op.name() == "func.func"
            && !op
                .symbol_name()
                .is_some_and(|name| name.starts_with(PREFIX))
    };
    let mut pending: Vec<_> = ctx
        .op(module)?
        .children()
        .filter(is_source)
        .flat_map(blocks_of)
        .collect();
    let mut rewriter = Rewriter {
        names: FreshNames::new(ctx.op(module)?, "kernel"),
        ctx,
        options,
        report,
        refused: Vec::new(),
        functions: String::new(),
        known: HashMap::new(),
    };
    while let Some(block) = pending.pop() {
        rewriter.block(block, &mut pending)?;
    }
    if !rewriter.functions.is_empty() {
        add_functions(rewriter.ctx, module, &rewriter.functions)?;
    }
    Ok(rewriter.refused)
}

const PREFIX: &str = "mlir_exec.";

/// Names of one kind that no symbol of a module starts with.
pub(crate) struct FreshNames {
    stem: String,
    count: usize,
}

impl FreshNames {
    pub fn new(module: Op<'_>, kind: &str) -> Self {
        let mut stem = format!("{PREFIX}{kind}");
        let names = || module.children().filter_map(Op::symbol_name);
        while names().any(|taken| taken.starts_with(&stem)) {
            stem.push('_');
        }
        Self { stem, count: 0 }
    }

    pub fn take(&mut self) -> String {
        self.count += 1;
        format!("{}{}", self.stem, self.count - 1)
    }
}

/// Parses functions that may call the thread pool, and moves them into `module`.
pub(crate) fn add_functions(ctx: &mut Context, module: OpId, text: &str) -> Result<()> {
    let (parallel, threads) = (symbols::PARALLEL, symbols::THREADS);
    let require = crate::runtime::names::REQUIRE;
    let text = format!(
        "func.func private @{require}(i1, i64, i64, i64)\nllvm.func @{parallel}(!llvm.ptr, !llvm.ptr, i64, i64)\nllvm.func @{threads}() -> i64\n{text}"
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

fn blocks_of(op: Op<'_>) -> impl Iterator<Item = BlockId> {
    op.regions()
        .flat_map(|region| region.blocks())
        .map(|block| block.id())
}

impl Rewriter<'_> {
    /// Rewrites the operations of a block, and lists the blocks inside those that stay.
    fn block(&mut self, block: BlockId, inner: &mut Vec<BlockId>) -> Result<()> {
        let mut series = Series::default();
        let ops: Vec<_> = self.ctx.block(block)?.ops().map(Op::id).collect();
        for id in ops {
            let op = self.ctx.op(id)?;
            if read::ignores_memory(op) {
                continue;
            }
            match read::is_candidate(op).then(|| series.reader.read(self.ctx, op)) {
                Some(Ok(nest)) if !nest.doubts.is_empty() => {
                    let reader = series.reader.clone();
                    self.replace(std::mem::replace(
                        &mut series,
                        Series {
                            reader,
                            ops: vec![id],
                            nests: vec![nest],
                        },
                    ))?;
                }
                Some(Ok(nest)) => {
                    series.ops.push(id);
                    series.nests.push(nest);
                    // Whatever follows may need a loop's results.
                    if op.results().next().is_none() && series.ops.len() < LONGEST_SERIES {
                        continue;
                    }
                }
                Some(Err(Refusal(reason))) if op.name() != "scf.for" => {
                    self.refused.push((Subject::of(self.ctx, op), reason));
                    inner.extend(blocks_of(op));
                }
                _ => inner.extend(blocks_of(op)),
            }
            self.replace(std::mem::take(&mut series))?;
        }
        self.replace(series)
    }

    /// The buffers that are allocated beside the series, and whose contents only it uses.
    fn temporaries(&self, series: &Series) -> Result<Vec<BufferId>> {
        let block = |op: Op<'_>| op.block().map(|block| block.id());
        let home = block(self.ctx.op(series.ops[0])?);
        let mut found = Vec::new();
        for (id, source) in series.reader.buffers.iter().enumerate() {
            let Source::Value(value) = *source else {
                continue;
            };
            // An earlier series may have left it unused, and erased it.
            let Ok(value) = self.ctx.value(value) else {
                continue;
            };
            let is_fresh = value
                .defining_op()
                .is_some_and(|op| op.name() == "memref.alloc" && block(op) == home);
            let is_ours = |user: Op<'_>| {
                series.ops.contains(&user.id())
                    || matches!(user.name(), "memref.dealloc" | "memref.dim")
            };
            if is_fresh && value.is_used() && value.uses().all(|used| is_ours(used.user)) {
                found.push(id);
            }
        }
        Ok(found)
    }

    fn replace(&mut self, mut series: Series) -> Result<()> {
        let Some(&last) = series.ops.last() else {
            return Ok(());
        };
        let temporaries = self.temporaries(&series)?;
        let (reader, strict) = (&series.reader, self.options.strict);
        let mut outcomes =
            vec!["folded into the operations that use its result".to_owned(); series.ops.len()];
        for group in fuse(
            std::mem::take(&mut series.nests),
            &reader.operands,
            &temporaries,
            strict,
        ) {
            let name = self.names.take();
            let function = schedule::generate(
                &name,
                &group,
                &reader.operands,
                Target::new(&self.options.target),
                strict,
            );
            let shared = self.known.entry(function.text.replace(&name, ""));
            let name = shared
                .or_insert_with(|| {
                    self.functions += &function.text;
                    name
                })
                .clone();
            let buffers = function.inputs.buffers.iter().map(|&id| reader.buffers[id]);
            let scalars = function
                .inputs
                .scalars
                .iter()
                .map(|&id| Source::Value(reader.scalars[id]));
            self.call(&name, last, buffers.chain(scalars))?;
            for (members, summary) in group.members.iter().zip(function.summaries) {
                let fused = if members.len() > 1 {
                    format!("one of {} fused operations: ", members.len())
                } else {
                    String::new()
                };
                members
                    .iter()
                    .for_each(|&member| outcomes[member] = format!("{fused}{summary}"));
            }
        }
        for (&op, outcome) in series.ops.iter().zip(outcomes) {
            self.report
                .add(Subject::of(self.ctx, self.ctx.op(op)?), outcome);
            self.ctx.erase(op)?;
        }
        for id in temporaries {
            let Source::Value(value) = reader.buffers[id] else {
                continue;
            };
            if let Some(unused) = Some(self.ctx.value(value)?)
                .filter(|value| !value.is_used())
                .and_then(|value| value.defining_op())
            {
                self.ctx.erase(unused.id())?;
            }
        }
        Ok(())
    }

    /// Calls `name` just before `last`, and gives the users of a loop's results their new values.
    fn call(
        &mut self,
        name: &str,
        last: OpId,
        sources: impl Iterator<Item = Source>,
    ) -> Result<()> {
        let anchor = self.ctx.op(last)?;
        // Stack slots go where no loop repeats them, yet each thread has its own.
        let frame = anchor
            .ancestors()
            .find(|op| matches!(op.name(), "func.func" | "scf.parallel"));
        let entry = frame
            .and_then(|frame| blocks_of(frame).next())
            .map_or(InsertionPoint::Before(last), InsertionPoint::Start);
        let (location, callee) = (anchor.location(), Attribute::symbol_ref(self.ctx, name));
        let mut builder = Builder::new(self.ctx, InsertionPoint::Before(last));
        builder.set_location(location);

        let (mut arguments, mut results): (Vec<ValueId>, Vec<_>) = Default::default();
        for source in sources {
            arguments.push(match source {
                Source::Value(value) => value,
                Source::Result(result) => {
                    let ty = builder.value(result)?.ty();
                    let (types, segments) = (
                        [Type::memref(&builder, &[], ty)?],
                        Attribute::i32_array(&builder, &[0, 0]),
                    );
                    let attributes = [("operandSegmentSizes", segments)];
                    let slot = builder.at(entry).create_value(
                        OpSpec::new("memref.alloca")
                            .results(&types)
                            .attributes(&attributes),
                    )?;
                    results.push((result, slot, ty));
                    slot
                }
            });
        }
        builder.create(
            OpSpec::new("func.call")
                .operands(&arguments)
                .results(&[])
                .attributes(&[("callee", callee)]),
        )?;
        for (result, slot, ty) in results {
            let loaded = builder
                .create_value(OpSpec::new("memref.load").operands(&[slot]).results(&[ty]))?;
            builder.replace_all_uses(result, loaded)?;
        }
        Ok(())
    }
}
