//! Inserting, moving and erasing operations.

use crate::context::destroy_roots;
use crate::context::table::{Kind, NO_PARENT};
use crate::native::{self, Change};
use crate::{Block, BlockId, Context, Error, ErrorKind, MAX_NESTING, Op, OpId, Result, stack, sys};
use std::ptr;

/// Where an operation goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InsertionPoint {
    /// At the start of a block.
    Start(BlockId),
    /// At the end of a block.
    End(BlockId),
    /// Just before an op that is in a block.
    Before(OpId),
    /// Just after an op that is in a block.
    After(OpId),
    /// In no block: the op becomes a root, owned by the context.
    Detached,
}

/// A checked insertion point, good until the next edit.
#[derive(Clone, Copy)]
pub(super) struct Place {
    block: sys::MlirBlock,
    /// Null for the end of the block.
    before: sys::MlirOperation,
    slot: u32,
}

const NO_OP: sys::MlirOperation = sys::MlirOperation {
    ptr: ptr::null_mut(),
};

impl Context {
    #[inline]
    pub(super) fn place(&self, at: InsertionPoint) -> Result<(Place, Option<Block<'_>>)> {
        let beside = |id: OpId| {
            let op = self.op(id)?;
            let block = op.block().ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidMove,
                    format!(
                        "nothing can go beside '{}', which is in no block",
                        op.name()
                    ),
                )
            })?;
            Ok::<_, Error>((op, block, self.table.borrow().parent(id.0.index)))
        };
        let (block, before, slot) = match at {
            InsertionPoint::End(id) => (self.block(id)?, None, id.0.index),
            InsertionPoint::Start(id) => self
                .block(id)
                .map(|block| (block, block.first_op(), id.0.index))?,
            InsertionPoint::Before(id) => {
                beside(id).map(|(op, block, slot)| (block, Some(op), slot))?
            }
            InsertionPoint::After(id) => {
                beside(id).map(|(op, block, slot)| (block, op.next(), slot))?
            }
            InsertionPoint::Detached => {
                return Ok((
                    Place {
                        block: sys::MlirBlock {
                            ptr: ptr::null_mut(),
                        },
                        before: NO_OP,
                        slot: NO_PARENT,
                    },
                    None,
                ));
            }
        };
        if !self.scopes.is_empty() {
            self.check_can_edit_inside(block.owner())?;
        }
        Ok((
            Place {
                block: block.as_raw(),
                before: before.map_or(NO_OP, Op::as_raw),
                slot,
            },
            Some(block),
        ))
    }

    /// # Safety
    /// The op must be live and in no block, and the place must still be good and not inside the op.
    #[inline]
    unsafe fn put(&mut self, op: sys::MlirOperation, place: Place) {
        if !place.block.ptr.is_null() {
            // SAFETY: the caller's promise. A null reference appends.
            unsafe { sys::mlirBlockInsertOwnedOperationBefore(place.block, place.before, op) };
        }
    }

    /// Takes ownership of a new op.
    ///
    /// # Safety
    /// As for `put`, and the op must have no id.
    #[inline]
    pub(super) unsafe fn adopt(&mut self, op: sys::MlirOperation, place: Place) -> OpId {
        let id = OpId(self.table.get_mut().insert(
            Kind::Op,
            op.ptr.expose_provenance(),
            place.slot,
        ));
        // SAFETY: the caller's promise.
        unsafe {
            self.put(op, place);
            self.record(Change::Inserted, op);
        }
        id
    }

    /// Moves an operation, with all inside it. Every id stays valid.
    pub fn move_op(&mut self, op: OpId, to: InsertionPoint) -> Result<()> {
        let view = self.op(op)?;
        let (place, block) = self.place(to)?;
        if block.is_some_and(|block| view.contains(block.owner())) {
            return Err(Error::new(
                ErrorKind::InvalidMove,
                format!("cannot move '{}' into itself", view.name()),
            ));
        }
        self.check_can_edit(view)?;
        check_room(block, view.height())?;
        let (raw, attached) = (view.as_raw(), view.block().is_some());
        if place.before.ptr == raw.ptr {
            return Ok(());
        }
        self.record_edit_of(op, true)?;
        self.table.get_mut().set_parent(op.0.index, place.slot);
        // SAFETY: the op is live, and the place is neither inside it nor marked by it.
        unsafe {
            if attached {
                sys::mlirOperationRemoveFromParent(raw);
                self.record(Change::Removed, raw);
            }
            self.put(raw, place);
            self.record(Change::Inserted, raw);
        }
        self.note_symbol(op);
        Ok(())
    }

    /// Takes an operation out of its block, making it a root.
    pub fn detach(&mut self, op: OpId) -> Result<()> {
        self.move_op(op, InsertionPoint::Detached)
    }

    /// Destroys an operation and all inside it, unless something outside still uses any of it.
    #[inline(always)]
    pub fn erase(&mut self, op: OpId) -> Result<()> {
        let address = self.table.get_mut().resolve(op.0, "operation")?;
        let raw = sys::MlirOperation {
            ptr: ptr::with_exposed_provenance_mut(address),
        };
        // SAFETY: the op is live, no view or driver holds it, and its id goes stale next.
        if self.scopes.is_empty() && unsafe { native::mlirCoreDestroyIfUnusedLeaf(raw) } {
            self.note_edit();
            self.table.get_mut().erase_leaf(op.0.index);
            return Ok(());
        }
        self.erase_tree(op.0.index)
    }

    #[inline(never)]
    fn erase_tree(&mut self, valid_slot: u32) -> Result<()> {
        let op = OpId(self.table.get_mut().key(valid_slot));
        let view = self.op(op)?;
        self.check_can_edit(view)?;
        view.check_unused("erase the operation", false)?;
        let (raw, attached) = (view.as_raw(), view.block().is_some());
        self.record_edit_of(op, true)?;
        self.table.get_mut().erase(op.0.index);
        // SAFETY: nothing outside uses the op, and its ids are stale.
        unsafe {
            if attached {
                sys::mlirOperationRemoveFromParent(raw);
            }
            self.record(Change::Removed, raw);
            destroy_roots(&[raw]);
        }
        Ok(())
    }
}

/// Refuses blocks that nest `height` deep inside `block`, if that passes the limit.
pub(crate) fn check_room(block: Option<Block<'_>>, height: usize) -> Result<()> {
    if height > 0 && block.map_or(0, |block| block.owner().depth() + 1) + height > MAX_NESTING {
        return Err(stack::too_deep("blocks"));
    }
    Ok(())
}
