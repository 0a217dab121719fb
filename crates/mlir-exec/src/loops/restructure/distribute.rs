//! Makes several nests out of one, each with some of its stores and checks.

#![expect(clippy::mutable_key_type, reason = "a handle hashes only its id")]

use std::collections::HashSet;

use mlir_core::{Context, InsertionPoint, Op, OpId, ValueOwner};

use super::edit;
use crate::Result;
use crate::ir::{Subject, constant, is_check};
use crate::read::{ignores_memory, may_precede, touches};

/// Whether `op` does more than give values or hold other ops.
fn has_effect(op: Op<'_>) -> bool {
    is_check(op)
        || !(ignores_memory(op) || op.name() == "memref.load" || op.name().starts_with("scf."))
}

/// `seeds`, and the ops of `root` that they need: for their operands, or to run at all.
///
/// A loop whose terminator is not among them is needed only to count, and not for what it carries.
pub(super) fn needed<'c>(root: Op<'c>, seeds: impl Iterator<Item = Op<'c>>) -> HashSet<Op<'c>> {
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(seeds.chain([root])));
    let ends = |op: Op<'c>| op.children().filter(|inner| inner.is_terminator());
    let carries = |op: Op<'_>| op.name() == "scf.for" && op.result_count() > 0;
    pending.extend(ends(root));
    while let Some(op) = pending.pop() {
        if !root.contains(op) || !found.insert(op) {
            continue;
        }
        let around = op
            .parent()
            .filter(|&parent| op.is_terminator() && carries(parent));
        let own = op.operands().take(if carries(op) { 3 } else { usize::MAX });
        for operand in own.chain(around.into_iter().flat_map(Op::operands)) {
            let (owner, is_counter) = match operand.owner() {
                ValueOwner::Result(owner, _) => (owner, false),
                ValueOwner::Argument(block, index) => (block.owner(), index == 0),
            };
            pending.push(owner);
            pending.extend(ends(owner).filter(|_| !is_counter));
        }
        pending.extend(op.parent());
        pending.extend(ends(op).filter(|_| !carries(op)));
    }
    found
}

/// Erases `surplus`. A loop that loses its terminator no longer carries anything.
fn erase_all(ctx: &mut Context, surplus: &[OpId]) -> Result<()> {
    let mut counting = Vec::new();
    for &id in surplus {
        let op = ctx.op(id)?;
        if let Some(around) = op.parent().filter(|_| op.is_terminator()).map(Subject::of) {
            ctx.set_operands(id, &[])?;
            ctx.set_operands(around.id, &around.operands[..3])?;
            counting.push(around.id);
        }
    }
    for &id in surplus {
        if !ctx.op(id)?.is_terminator() {
            ctx.erase(id)?;
        }
    }
    for id in counting {
        let body = ctx.body(id)?;
        for argument in (1..ctx.block(body)?.argument_count()).rev() {
            ctx.erase_argument(body, argument)?;
        }
        edit::rebuild(ctx, id, &[], &[])?;
        ctx.erase(id)?;
    }
    Ok(())
}

/// The ops of `root` that are not `kept`, each before those that it uses.
fn surplus(root: Op<'_>, kept: &HashSet<Op<'_>>) -> Vec<OpId> {
    let is_outermost = |op: &Op<'_>| {
        !kept.contains(op) && op.parent().is_some_and(|parent| kept.contains(&parent))
    };
    let mut ops: Vec<_> = root
        .descendants()
        .filter(is_outermost)
        .map(Op::id)
        .collect();
    ops.reverse();
    ops
}

pub(super) fn remove_unused(ctx: &mut Context, root: OpId) -> Result<()> {
    keep_only(ctx, root, root)
}

/// Erases what the effects in `inner` do not need of `root`.
pub(super) fn keep_only(ctx: &mut Context, root: OpId, inner: OpId) -> Result<()> {
    let (root, inner) = (ctx.op(root)?, ctx.op(inner)?);
    let kept = needed(root, inner.descendants().filter(|&op| has_effect(op)));
    let surplus = surplus(root, &kept);
    erase_all(ctx, &surplus)
}

/// Whether two copies of `op` could give different values, or would take much longer than one.
fn must_run_once(op: Op<'_>) -> bool {
    let amount = || op.operand(1).ok().and_then(constant);
    match op.name() {
        "arith.fptosi" | "arith.fptoui" | "memref.alloc" | "memref.alloca" => true,
        name if name.contains(".sh") => amount().is_none_or(|amount| !(0..8).contains(&amount)),
        _ => op.is_terminator() && op.operand_count() > 0,
    }
}

/// The ops for each of the nests that replace `root`: its checks, and then its other effects before
/// `pivot`, in it, and after it. With `goes_first`, all count as after it. There are none if that
/// would break a dependence.
fn parts<'c>(root: Op<'c>, pivot: Op<'c>, goes_first: bool) -> Option<[HashSet<Op<'c>>; 4]> {
    let (mut effects, mut part) = ([(); 4].map(|()| Vec::new()), 1);
    for op in root.descendants() {
        part = match () {
            () if pivot.contains(op) => 2,
            () => part + usize::from(part == 2),
        };
        let reads = || {
            needed(root, [op].into_iter())
                .iter()
                .any(|op| op.name() == "memref.load")
        };
        if has_effect(op) {
            let part = match () {
                () if is_check(op) && !reads() => 0,
                () if part == 1 && goes_first && !is_check(op) => 3,
                () => part,
            };
            effects[part].push(op);
        }
    }
    let parts = effects.map(|effects| match effects.is_empty() {
        true => HashSet::new(),
        false => needed(root, effects.into_iter()),
    });
    let all = touches(root).ok()?;
    for (number, earlier) in parts.iter().enumerate() {
        for later in &parts[number + 1..] {
            let [earlier_touches, later_touches] =
                [earlier, later].map(|part| all.iter().filter(|touch| part.contains(&touch.op)));
            let is_reversed = |first: &crate::read::Touch<'_>| {
                let mut seconds = earlier_touches
                    .clone()
                    .filter(|second| first.writes || second.writes);
                seconds.any(|second| may_precede(first, second, root))
            };
            if earlier.intersection(later).any(|&op| must_run_once(op)) || { later_touches }
                .any(is_reversed)
            {
                return None;
            }
        }
    }
    Some(parts)
}

/// The nests that have replaced one.
pub(super) struct Distributed {
    /// Those that do more than check.
    pub nests: Vec<OpId>,
    /// What stands for the pivot.
    pub pivot: OpId,
}

/// Gives the effects in `pivot` a copy of the loop `root` to themselves, if it has others and may be cut.
pub(super) fn around(ctx: &mut Context, root: OpId, pivot: OpId) -> Result<Option<Distributed>> {
    let whole = ctx.op(root)?;
    let parts = [true, false]
        .into_iter()
        .find_map(|goes_first| parts(whole, ctx.op(pivot).ok()?, goes_first));
    let parts = parts.filter(|_| whole.result_count() == 0);
    let Some(parts) =
        parts.filter(|parts| parts.iter().filter(|part| !part.is_empty()).count() > 1)
    else {
        return Ok(None);
    };
    let parts = parts.map(|kept| (!kept.is_empty()).then(|| surplus(whole, &kept)));
    let mut distributed = Distributed {
        nests: Vec::new(),
        pivot,
    };
    for (number, surplus) in parts.into_iter().enumerate() {
        let Some(surplus) = surplus else {
            continue;
        };
        let copies = edit::copy(ctx, root, InsertionPoint::Before(root))?;
        erase_all(ctx, &Vec::from_iter(surplus.iter().map(|op| copies[op])))?;
        match number {
            0 => edit::leave_plain(ctx, copies[&root])?,
            _ => distributed.nests.push(copies[&root]),
        }
        if number == 2 {
            distributed.pivot = copies[&pivot];
        }
    }
    ctx.erase(root)?;
    Ok(Some(distributed))
}
