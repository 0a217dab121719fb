//! Removes a load in a branch that repeats one before it, as in `if x[i] > most: most = x[i]`.
//!
//! It then needs no check, and the branch may become a `select`.

use mlir_core::{Op, ValueId};

use crate::Result;
use crate::ir::Module;
use crate::read::{Touch, ignores_memory};

/// The search goes back over this many ops.
const FARTHEST: usize = 64;

fn earlier(load: Op<'_>) -> Option<ValueId> {
    let branch = load.parent().filter(|parent| parent.name() == "scf.if")?;
    let own = Touch::of_element(load)?;
    let before = |op| std::iter::successors(Op::previous(op), |op| op.previous());
    let writes_nothing = |op: &Op<'_>| ignores_memory(*op) || op.name() == "memref.load";
    let ops = before(load).chain(before(branch)).take(FARTHEST);
    let mut loads = ops.take_while(writes_nothing).filter_map(Touch::of_element);
    let same = loads.find(|other| other.is_same_element(&own))?;
    Some(same.op.result(0).ok()?.id())
}

pub(super) fn remove(module: &mut Module<'_>) -> Result<()> {
    // Inner branches go first, while the loads that they repeat are still there.
    for load in module
        .find(|op| op.name() == "memref.load")?
        .into_iter()
        .rev()
    {
        if let Some(same) = earlier(module.ctx.op(load)?) {
            module.ctx.replace_op(load, &[same])?;
        }
    }
    Ok(())
}
