//! From ids to views, and from addresses to ids.

use super::table::{Key, Kind, NO_PARENT};
use crate::error::in_range;
use crate::{
    AnyId, Block, BlockId, Context, Error, Op, OpId, Region, RegionId, Result, StaleCause, Value,
    ValueId, sys,
};
use smallvec::SmallVec;
use std::{ffi::c_void, ptr};

impl Context {
    #[inline]
    fn resolve(&self, key: Key, what: &str) -> Result<*mut c_void> {
        self.table
            .borrow_mut()
            .resolve(key, what)
            .map(ptr::with_exposed_provenance_mut)
    }

    /// A view of an operation, or the reason why its id is no longer valid.
    #[inline]
    pub fn op(&self, id: OpId) -> Result<Op<'_>> {
        let raw = sys::MlirOperation {
            ptr: self.resolve(id.0, "operation")?,
        };
        // SAFETY: a valid id names a live op of this context.
        Ok(unsafe { Op::new(self, raw) })
    }

    /// A view of a block, or the reason why its id is no longer valid.
    #[inline]
    pub fn block(&self, id: BlockId) -> Result<Block<'_>> {
        let raw = sys::MlirBlock {
            ptr: self.resolve(id.0, "block")?,
        };
        // SAFETY: a valid id names a live block of this context.
        Ok(unsafe { Block::new(self, raw) })
    }

    /// A view of a region, or the reason why its id is no longer valid.
    pub fn region(&self, id: RegionId) -> Result<Region<'_>> {
        self.resolve(id.op.0, "region")?;
        self.op(id.op)?.region(id.index as usize)
    }

    /// A view of a value, or the reason why its id is no longer valid.
    #[inline]
    pub fn value(&self, id: ValueId) -> Result<Value<'_>> {
        let ptr = self.resolve(id.key, "value")?;
        // SAFETY: a valid id names a live argument, or a live op that has this result.
        unsafe {
            let raw = match id.result {
                ValueId::ARGUMENT => sys::MlirValue { ptr },
                index => sys::mlirOperationGetResult(sys::MlirOperation { ptr }, index as isize),
            };
            Ok(Value::new(self, raw))
        }
    }

    /// Whether an id still names a live object of this context.
    #[must_use]
    pub fn is_valid(&self, id: impl Into<AnyId>) -> bool {
        self.table.borrow_mut().is_valid(id.into().0)
    }

    /// One result of an operation.
    #[inline]
    pub fn result(&self, op: OpId, index: usize) -> Result<ValueId> {
        in_range("result", index, self.op(op)?.result_count())?;
        Ok(ValueId::result(op, index))
    }

    /// The results of an operation.
    pub fn results(&self, op: OpId) -> Result<Vec<ValueId>> {
        Ok((0..self.op(op)?.result_count())
            .map(|index| ValueId::result(op, index))
            .collect())
    }

    /// The arguments of a block.
    pub fn arguments(&self, block: BlockId) -> Result<Vec<ValueId>> {
        Ok(self.block(block)?.arguments().map(Value::id).collect())
    }

    /// One region of an operation.
    pub fn region_of(&self, op: OpId, index: usize) -> Result<RegionId> {
        self.op(op)?.region(index)?;
        Ok(RegionId {
            op,
            index: index as u32,
        })
    }

    /// The first block of an operation's first region: a module's or a function's body.
    pub fn body(&self, op: OpId) -> Result<BlockId> {
        Ok(self.op(op)?.body()?.id())
    }

    /// The one id of an operation from the C API. If the tree around it is new to this context, the
    /// context takes ownership of that tree.
    ///
    /// # Safety
    /// The op must be null or live, and every block around it must be in an op. The previous owner
    /// of a new tree must not use or destroy it again, and it must keep to [`MAX_NESTING`](crate::MAX_NESTING).
    pub unsafe fn op_from_raw(&self, raw: sys::MlirOperation) -> Result<OpId> {
        // SAFETY: the caller's promise; `owns` looks at the context only of a handle that is not null.
        unsafe {
            self.owns("operation", raw.ptr, || sys::mlirOperationGetContext(raw))?;
            Ok(Op::new(self, raw).id())
        }
    }

    /// The one id of a block from the C API.
    ///
    /// # Safety
    /// As for [`Context::op_from_raw`]. The block must be in an op.
    pub unsafe fn block_from_raw(&self, raw: sys::MlirBlock) -> Result<BlockId> {
        // SAFETY: as in `op_from_raw`.
        unsafe {
            self.owns("block", raw.ptr, || {
                sys::mlirOperationGetContext(sys::mlirBlockGetParentOperation(raw))
            })?;
            Ok(Block::new(self, raw).id())
        }
    }

    /// The one id of a value from the C API.
    ///
    /// # Safety
    /// As for [`Context::op_from_raw`], of the op that holds the value.
    pub unsafe fn value_from_raw(&self, raw: sys::MlirValue) -> Result<ValueId> {
        // SAFETY: as in `op_from_raw`.
        unsafe {
            self.owns("value", raw.ptr, || sys::mlirValueGetContext(raw))?;
            Ok(Value::new(self, raw).id())
        }
    }

    /// Lets native code edit what is inside an operation. As after a pass, every id inside goes stale.
    ///
    /// The closure may erase only inside the op, and must leave no block outside an op.
    pub fn edit_raw<T>(
        &mut self,
        op: OpId,
        edit: impl FnOnce(sys::MlirOperation) -> T,
    ) -> Result<T> {
        let view = self.op(op)?;
        self.check_can_run_on(view)?;
        // A scope finds a use of its tree through the user's id, which is about to go stale.
        if !self.scopes.is_empty() {
            view.check_unshared(view.root())?;
        }
        let raw = view.as_raw();
        self.invalidate_inside(op)?;
        Ok(edit(raw))
    }

    pub(crate) fn owns(
        &self,
        what: &str,
        ptr: *const c_void,
        context: impl FnOnce() -> sys::MlirContext,
    ) -> Result<()> {
        if ptr.is_null() {
            return Err(Error::invalid(format!("the {what} is null")));
        }
        if context().ptr != self.raw.ptr {
            return Err(Error::foreign(what));
        }
        Ok(())
    }

    /// Takes ownership of a tree.
    ///
    /// # Safety
    /// The op must be a live one of this context, in no block, that has no id and no other owner.
    pub(crate) unsafe fn adopt_root(&mut self, root: sys::MlirOperation) -> OpId {
        let address = root.ptr.expose_provenance();
        OpId(self.table.get_mut().insert(Kind::Op, address, NO_PARENT))
    }

    /// Call before native code that may erase inside the op.
    pub(crate) fn invalidate_inside(&mut self, op: OpId) -> Result<()> {
        self.note_edit();
        self.forget_symbols();
        self.record_edit_of(op, false)?;
        self.op(op)?;
        self.table.get_mut().clear(op.0.index, StaleCause::Pass);
        Ok(())
    }

    /// The key of an op, issuing keys for it and its ancestors as needed.
    pub(crate) fn key_of_op(&self, op: Op<'_>) -> Key {
        let mut table = self.table.borrow_mut();
        let mut missing = SmallVec::<[(Kind, usize); 8]>::new();
        let mut at = op;
        let mut known = loop {
            let address = at.as_raw().ptr.expose_provenance();
            if let Some(key) = table.find(Kind::Op, address) {
                break Some(key);
            }
            missing.push((Kind::Op, address));
            let Some(block) = at.block() else { break None };
            let address = block.as_raw().ptr.expose_provenance();
            if let Some(key) = table.find(Kind::Block, address) {
                break Some(key);
            }
            missing.push((Kind::Block, address));
            at = block.owner();
        };
        for (kind, address) in missing.into_iter().rev() {
            let key = table.insert(
                kind,
                address,
                known.map_or(NO_PARENT, |parent| parent.index),
            );
            if known.replace(key).is_none() {
                self.hosting.note_found_root(key);
            }
        }
        known.expect("the op was found or has been inserted")
    }

    pub(crate) fn key_of(
        &self,
        kind: Kind,
        object: *const c_void,
        parent: impl FnOnce() -> Key,
    ) -> Key {
        let address = object.expose_provenance();
        let found = self.table.borrow_mut().find(kind, address);
        found.unwrap_or_else(|| {
            let parent = parent();
            self.table.borrow_mut().insert(kind, address, parent.index)
        })
    }
}
