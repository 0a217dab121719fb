//! Turns tensor ops into kernels, without MLIR's bufferization.
//!
//! A [`Run`] of ops is read into a [`Program`] of nests that each write a new array. The program is
//! simplified as a whole, and calls of its kernels take the place of the ops. An op that cannot be
//! read ends the run, and is left to the next stage.

mod arena;
mod axes;
mod bands;
mod bottlenecks;
mod calls;
mod constants;
mod dequantized;
mod draft;
mod groups;
mod heads;
mod inline;
mod integers;
mod layout;
mod panels;
mod products;
mod program;
mod prune;
mod run;
mod shapes;
mod transposed;
mod windows;
mod winograd;

use std::collections::HashSet;

use calls::Caller;
use mlir_core::{BlockId, Context, InsertionPoint, Op, OpId, Value};
use program::Program;
use run::Run;

use crate::ir::{Module, Subject, is_check, is_memref, is_tensor};
use crate::kernels::Kernels;
use crate::{Options, Report, Result};

/// Replaces what it can of the linalg ops on tensors, and of the ops around them, by calls of kernels.
pub(crate) fn form_kernels(
    module: &mut Module<'_>,
    options: &Options,
    kernels: &mut Kernels,
    report: &mut Report,
) -> Result<()> {
    let is_structured =
        |op: Op<'_>| op.name().starts_with("linalg.") && op.results().any(is_tensor);
    let functions = module
        .root()?
        .children()
        .filter(|op| op.name() == "func.func" && op.descendants().any(is_structured));
    let mut pending: Vec<_> = functions.flat_map(blocks_of).collect();
    if pending.is_empty() {
        return Ok(());
    }
    let mut rewriter = Rewriter {
        caller: Caller::new(module, options, kernels)?,
        run: Run::default(),
        report,
    };
    while let Some(block) = pending.pop() {
        let ops: Vec<_> = rewriter
            .caller
            .module
            .ctx
            .block(block)?
            .ops()
            .map(Op::id)
            .collect();
        for id in ops {
            rewriter.visit(id, &mut pending)?;
        }
    }
    let has_tensor = |op: Op<'_>| {
        op.results().any(is_tensor)
            && (op.name() == "arith.constant"
                || op.name().starts_with("tensor.")
                || op.name() == "linalg.fill")
    };
    for id in module.find(has_tensor)?.into_iter().rev() {
        if !module.ctx.op(id)?.results().any(Value::is_used) {
            module.ctx.erase(id)?;
        }
    }
    Ok(())
}

fn blocks_of(op: Op<'_>) -> impl Iterator<Item = BlockId> {
    (op.regions().flat_map(|region| region.blocks())).map(|block| block.id())
}

struct Rewriter<'a, 'm> {
    caller: Caller<'a, 'm>,
    run: Run,
    report: &'a mut Report,
}

impl Rewriter<'_, '_> {
    fn visit(&mut self, id: OpId, inner: &mut Vec<BlockId>) -> Result<()> {
        if self.take(id)? {
            return Ok(());
        }
        let op = self.caller.module.ctx.op(id)?;
        let needs_run = op
            .descendants()
            .chain([op])
            .flat_map(Op::operands)
            .any(|value| self.run.makes(value));
        // The run's kernels will stand after this op, so it must not change what they read.
        let is_scalar = matches!(
            op.name().split_once('.'),
            Some((
                "arith" | "math" | "complex" | "index" | "affine" | "tensor",
                _
            ))
        );
        let is_harmless = (is_scalar
            && !op.operands().any(is_memref)
            && op.region_count() == 0
            && !op.is_terminator())
            || is_check(op)
            || op.name() == "cf.assert";
        if matches!(op.name(), "scf.for" | "scf.while" | "scf.if") {
            inner.extend(blocks_of(op));
        }
        if needs_run || !is_harmless {
            self.end_run(id)?;
            self.take(id)?;
        }
        Ok(())
    }

    /// Whether the run has taken the op.
    fn take(&mut self, id: OpId) -> Result<bool> {
        let (module, run) = (&mut *self.caller.module, &mut self.run);
        let op = module.ctx.op(id)?;
        let taken = match op.name() {
            "tensor.dim" if let Some(size) = run.dimension(op) => {
                let subject = Subject::of(op);
                Some(module.before(id)?.replace(&subject, [size])?)
            }
            name if name.starts_with("linalg.") && op.result_count() > 0 => {
                run.read_linalg(op, self.caller.options.checked)
            }
            name if name.starts_with("tensor.") && op.results().any(is_tensor) => {
                let subject = Subject::of(op);
                run.read_tensor_op(&module.before(id)?, &subject)
            }
            _ => run.inline(op),
        };
        Ok(taken.is_some())
    }

    /// Puts the run's kernels before the op `next`, and starts a new run.
    fn end_run(&mut self, next: OpId) -> Result<()> {
        if self.run.ops.is_empty() {
            return Ok(());
        }
        let following = self.run.next();
        let (mut run, ctx) = (
            std::mem::replace(&mut self.run, following),
            &*self.caller.module.ctx,
        );
        // The scalar ops that something else uses stay, and the tensors that they or others use are stored.
        let (mut gone, mut stored) = (HashSet::new(), Vec::new());
        for &id in run.ops.iter().rev() {
            let is_gone = |user: Op<'_>| {
                user.ancestors()
                    .chain([user])
                    .any(|op| gone.contains(&op.id()))
            };
            let used: Vec<_> = ctx
                .op(id)?
                .results()
                .filter(|result| !result.uses().all(|usage| is_gone(usage.user)))
                .collect();
            if used.iter().all(|&result| is_tensor(result)) {
                stored.extend(used.into_iter().map(Value::id));
                gone.insert(id);
            }
        }
        stored
            .into_iter()
            .rev()
            .for_each(|value| run.store(ctx, value));
        let Some(mut program) = run.draft.into_program() else {
            return Ok(());
        };
        optimize(&mut program, self.caller.options, ctx);
        let launches = program.take_launches(self.caller.options.strict);
        for origin in std::mem::take(&mut program.absorbed) {
            self.report
                .add(origin, "folded into the operations that use its result");
        }
        for (origin, note) in std::mem::take(&mut program.notes) {
            self.report.add(origin, note);
        }
        let results = self.caller.call(&program, launches, &run.known, next)?;
        let ctx = &mut *self.caller.module.ctx;
        results
            .into_iter()
            .try_for_each(|(old, new)| ctx.replace_all_uses(old, new))?;
        let (gone, kept): (Vec<_>, Vec<_>) = run.ops.into_iter().partition(|id| gone.contains(id));
        gone.into_iter().rev().try_for_each(|id| ctx.erase(id))?;
        Ok(kept
            .into_iter()
            .try_for_each(|id| ctx.move_op(id, InsertionPoint::Before(next)))?)
    }
}

fn optimize(program: &mut Program, options: &Options, ctx: &Context) {
    let target = &options.target;
    // An object file has nothing that would run when it is loaded.
    let constants = |program: &Program| match options.standalone {
        true => vec![false; program.memories.len()],
        false => program.constant_memories(),
    };
    program.drop_unused_steps();
    program.inline_light_steps();
    program.drop_unused_rows();
    if !options.strict && target.byte_signs().is_some() {
        program.multiply_bytes(&constants(program), ctx);
    }
    program.unroll_windows();
    program.inline_single_uses(&constants(program));
    if !options.strict {
        program.extract_zero_points(&constants(program), target);
        program.inline_single_uses(&constants(program));
    }
    program.choose_layouts(&constants(program), target);
    program.elide_copies();
    let fold_constants = |program: &mut Program| program.fold_constants(&constants(program));
    fold_constants(program);
    if !options.strict {
        program.attach_epilogues(&constants(program), target);
        program.split_phases();
        fold_constants(program);
        program.fuse_bottlenecks(&constants(program), target);
    }
    program.fill_paddings();
    if !options.strict && !options.standalone {
        program.run_by_heads(&constants(program), target);
    }
    if !options.strict {
        program.use_winograd(&constants(program), target);
        program.pack_weights(&constants(program), target);
    }
}
