//! Finds series of operations that can be read, and puts calls to generated code in their place.

use mlir_core::{Attribute, BlockId, InsertionPoint, Op, OpId, OpSpec, Type, ValueId};

use crate::ir::{Emitter, Module};
use crate::kernels::{Kernels, Member, division_sites};
use crate::model::{BufferId, Kernel, Nest, fuse};
use crate::read::{self, Reader, Refusal, Source};
use crate::report::{Origin, Report};
use crate::{Options, Result};

/// Fusion compares each pair of a series, so a longer one is cut.
const LONGEST_SERIES: usize = 48;

/// Operations of one block with nothing between them that touches memory.
struct Series {
    reader: Reader,
    ops: Vec<OpId>,
    nests: Vec<Nest>,
}

struct Rewriter<'a, 'm> {
    module: &'a mut Module<'m>,
    options: &'a Options,
    kernels: &'a mut Kernels,
    report: &'a mut Report,
    refused: Vec<(Origin, Refusal)>,
}

/// Rewrites every function of `module`. Returns the operations that stay, each with the reason.
pub(super) fn rewrite(
    module: &mut Module<'_>,
    options: &Options,
    kernels: &mut Kernels,
    report: &mut Report,
) -> Result<Vec<(Origin, Refusal)>> {
    let functions = module
        .root()?
        .children()
        .filter(|op| op.name() == "func.func");
    let mut pending: Vec<_> = functions.flat_map(blocks_of).collect();
    let mut rewriter = Rewriter {
        module,
        options,
        kernels,
        report,
        refused: Vec::new(),
    };
    while let Some(block) = pending.pop() {
        rewriter.block(block, &mut pending)?;
    }
    Ok(rewriter.refused)
}

fn blocks_of(op: Op<'_>) -> impl Iterator<Item = BlockId> {
    op.regions()
        .flat_map(|region| region.blocks())
        .map(|block| block.id())
}

impl Rewriter<'_, '_> {
    fn new_series(&self) -> Series {
        Series {
            reader: Reader::new(self.options.checked),
            ops: Vec::new(),
            nests: Vec::new(),
        }
    }

    /// Rewrites the operations of a block, and lists the blocks inside those that stay.
    fn block(&mut self, block: BlockId, inner: &mut Vec<BlockId>) -> Result<()> {
        let mut series = self.new_series();
        let ops: Vec<_> = self.module.ctx.block(block)?.ops().map(Op::id).collect();
        for id in ops {
            let op = self.module.ctx.op(id)?;
            if read::ignores_memory(op) {
                continue;
            }
            match read::is_candidate(op).then(|| series.reader.read(self.module.ctx, op)) {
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
                Some(Err(refusal)) if op.attribute(read::LEFT_PLAIN).is_none() => {
                    self.refused
                        .push((Origin::of(self.module.ctx, op), refusal));
                    inner.extend(blocks_of(op));
                }
                _ => inner.extend(blocks_of(op)),
            }
            self.replace(std::mem::replace(&mut series, self.new_series()))?;
        }
        self.replace(series)
    }

    /// The buffers that are allocated beside the series, and whose contents only it uses.
    fn temporaries(&self, series: &Series) -> Result<Vec<BufferId>> {
        let block = |op: Op<'_>| op.block().map(|block| block.id());
        let home = block(self.module.ctx.op(series.ops[0])?);
        let mut found = Vec::new();
        for (id, source) in series.reader.buffers.iter().enumerate() {
            let Source::Value(value) = *source else {
                continue;
            };
            // An earlier series may have left it unused, and erased it.
            let Ok(value) = self.module.ctx.value(value) else {
                continue;
            };
            let is_fresh = value
                .defining_op()
                .is_some_and(|op| op.name() == "memref.alloc" && block(op) == home);
            let is_ours = |user: Op<'_>| {
                ([user].into_iter().chain(user.ancestors())).any(|op| series.ops.contains(&op.id()))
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
        let (reader, nests) = (&series.reader, std::mem::take(&mut series.nests));
        let origin = |&op: &OpId| Ok(Some(Origin::of(self.module.ctx, self.module.ctx.op(op)?)));
        let mut origins = series.ops.iter().map(origin).collect::<Result<Vec<_>>>()?;
        for group in fuse(nests, &reader.operands, &temporaries, self.options.strict) {
            let (kernel, inputs) = Kernel::new(&group, &reader.operands, self.options);
            let buffers = inputs.buffers.iter().map(|&id| reader.buffers[id]);
            let scalars = inputs.scalars.iter().map(|&id| reader.scalars[id]);
            let kernel = self.call(kernel, last, buffers.chain(scalars))?;
            for (nest, members) in group.members.iter().enumerate() {
                let (fused, taken) = (
                    members.len(),
                    members.iter().filter_map(|&op| origins[op].take()),
                );
                (self.kernels.members).extend(taken.map(|origin| Member {
                    origin,
                    kernel,
                    nest,
                    fused,
                }));
            }
        }
        for origin in origins.into_iter().flatten() {
            self.report
                .add(origin, "folded into the operations that use its result");
        }
        series
            .ops
            .iter()
            .try_for_each(|&op| self.module.ctx.erase(op))?;
        for id in temporaries {
            let Source::Value(value) = reader.buffers[id] else {
                continue;
            };
            if let Some(unused) = Some(self.module.ctx.value(value)?)
                .filter(|value| !value.is_used())
                .and_then(|value| value.defining_op())
            {
                self.module.ctx.erase(unused.id())?;
            }
        }
        Ok(())
    }

    /// Calls `kernel` just before `last`, and gives the users of a loop's results their new values.
    /// Returns the kernel's place among the program's.
    fn call(
        &mut self,
        kernel: Kernel,
        last: OpId,
        sources: impl Iterator<Item = Source>,
    ) -> Result<usize> {
        let (mut arguments, mut results) = (Vec::new(), Vec::new());
        for source in sources {
            arguments.push(match source {
                Source::Value(value) => value,
                Source::Site(site) => self.module.before(last)?.build(site)?,
                Source::Division(location, bits) => {
                    let first = division_sites(self.module, location, bits)?;
                    self.module.before(last)?.build(first)?
                }
                Source::Result(result) => {
                    results.push((
                        result,
                        slot_for(&mut self.module.before(last)?, last, result)?,
                    ));
                    results[results.len() - 1].1
                }
            });
        }
        let emit = &mut self.module.before(last)?;
        let place = self.kernels.call(emit, kernel, &arguments)?;
        for (result, slot) in results {
            let loaded = emit.convert("memref.load", slot, emit.ty(result)?)?;
            emit.ctx.replace_all_uses(result, loaded)?;
        }
        Ok(place)
    }
}

/// A buffer on the stack for one result of the loop `op`.
fn slot_for(emit: &mut Emitter<'_>, op: OpId, result: ValueId) -> Result<ValueId> {
    // It goes where no loop repeats it, yet each thread has its own.
    let frame =
        (emit.ctx.op(op)?.ancestors()).find(|op| matches!(op.name(), "func.func" | "scf.parallel"));
    let entry = frame.and_then(|frame| blocks_of(frame).next());
    let types = [Type::memref(emit.ctx, &[], emit.ty(result)?)?];
    let segments = [(
        "operandSegmentSizes",
        Attribute::i32_array(emit.ctx, &[0, 0]),
    )];
    let slot = OpSpec::new("memref.alloca")
        .results(&types)
        .attributes(&segments);
    emit.at(entry.map_or(InsertionPoint::Before(op), InsertionPoint::Start))
        .value(slot)
}
