//! Counts of what is alive, and the leak report.

use super::{global, table::Kind};
use crate::{Context, OpId};
use std::fmt;

/// One line of [`Context::leak_report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LiveOp {
    /// The operation.
    pub id: OpId,
    /// Its name, such as `func.func`.
    pub name: String,
    /// Its location, as MLIR prints it.
    pub location: String,
    /// Whether it has no parent, so that only erasing it or dropping the context frees it.
    pub is_root: bool,
}

impl fmt::Display for LiveOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} at {}{}",
            self.name,
            self.location,
            if self.is_root { " (root)" } else { "" }
        )
    }
}

impl Context {
    /// How many contexts are alive in this process.
    pub fn live_count() -> usize {
        global::lock(&global::LIVE).by_address.len()
    }

    /// The operations that have no parent. The context owns these, and each owns all inside it.
    pub fn roots(&self) -> Vec<OpId> {
        self.table
            .borrow()
            .roots()
            .map(|(key, _)| OpId(key))
            .collect()
    }

    /// How many of the [roots](Context::roots) are modules.
    pub fn live_module_count(&self) -> usize {
        self.roots()
            .into_iter()
            .filter(|&root| self.op(root).is_ok_and(|op| op.is_module()))
            .count()
    }

    /// How many operations have a valid id.
    pub fn live_op_count(&self) -> usize {
        self.table.borrow_mut().live(Kind::Op).len()
    }

    /// Every operation that has a valid id, with its name and location.
    pub fn leak_report(&self) -> Vec<LiveOp> {
        let live = self.table.borrow_mut().live(Kind::Op);
        let describe = |id| {
            let op = self.op(id).ok()?;
            let location = op.location().to_text(self).ok()?;
            Some(LiveOp {
                id,
                name: op.name().to_owned(),
                location,
                is_root: op.block().is_none(),
            })
        };
        live.into_iter()
            .filter_map(|(key, _)| describe(OpId(key)))
            .collect()
    }
}
