//! Runs each `async` task where it is made, which is always a legal order. The kernels inside a
//! task still use all threads.
//!
//! So a value is its contents, a token is an `index` that nothing reads, and a group is the count
//! of its members.

use mlir_core::{Context, Type};

use crate::Result;
use crate::ir::{Emitter, Expr, Module, Subject, dialect, function_types};

pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    // Coroutines cannot run in order. They are left whole, to be refused.
    let waits = |name: &str| name.starts_with("async.coro.") || name == "async.runtime.create";
    if !module.find(|op| waits(op.name()))?.is_empty() {
        return Ok(());
    }
    module.retype(finished)?;
    module.rewrite(
        |op| dialect(op) == "async" && op.name() != "async.yield",
        rewrite,
    )
}

fn finished(ctx: &Context, ty: Type) -> Option<Type> {
    match ty.to_text(ctx).ok()?.strip_prefix("!async.")? {
        "token" => Some(Type::index(ctx)),
        "group" => Type::memref(ctx, &[], Type::index(ctx)).ok(),
        value => {
            let contents =
                Type::parse(ctx, value.strip_prefix("value<")?.strip_suffix('>')?).ok()?;
            finished(ctx, contents).or(Some(contents))
        }
    }
}

fn rewrite(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let index = Type::index(emit.ctx);
    let results: Vec<Expr> = match op
        .name
        .trim_start_matches("async.")
        .trim_start_matches("runtime.")
    {
        "execute" => {
            let body = Subject::arguments(emit.ctx.op(op.id)?.body()?);
            for (&argument, &operand) in body.iter().rev().zip(op.operands.iter().rev()) {
                emit.ctx.replace_all_uses(argument, operand)?;
            }
            let values = emit.inline_region((op.id, 0))?.into_iter().map(Expr::from);
            std::iter::once(0.into()).chain(values).collect()
        }
        "func" => return emit.rename(op, "func.func", &[]),
        "call" => return emit.rename(op, "func.call", &op.operands),
        "return" => {
            let function = emit.ctx.op(op.id)?.parent().and_then(function_types);
            let tokens = function.map_or(0, |(_, results)| results.len() - op.operands.len());
            let operands = [vec![emit.build(0)?; tokens], op.operands.clone()].concat();
            return emit.rename(op, "func.return", &operands);
        }
        "await" | "load" => op.results.iter().map(|_| op.operands[0].into()).collect(),
        "create_group" => {
            let group = emit.allocate(emit.ty(op.results[0])?, &[])?;
            let zero = emit.build(0)?;
            emit.perform("memref.store", &[zero, group])?;
            vec![group.into()]
        }
        "add_to_group" => {
            let count = emit.convert("memref.load", op.operands[1], index)?;
            let next = emit.build(Expr::from(count) + 1)?;
            emit.perform("memref.store", &[next, op.operands[1]])?;
            vec![count.into()]
        }
        // A failure ends the whole call.
        "is_error" => vec![Expr::from(0).eq(1)],
        "num_worker_threads" => vec![1.into()],
        "await_all" | "add_ref" | "drop_ref" => Vec::new(),
        _ => return Ok(()),
    };
    emit.replace(op, results)
}
