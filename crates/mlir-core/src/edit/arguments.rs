//! Adding and erasing the arguments of blocks.

use crate::context::table::Kind;
use crate::error::in_range;
use crate::native::Change;
use crate::{Block, BlockId, Context, Error, ErrorKind, Location, Op, Result, Type, ValueId, sys};

impl Context {
    /// Adds an argument at the end of a block's.
    pub fn append_argument(
        &mut self,
        block: BlockId,
        ty: Type,
        location: Location,
    ) -> Result<ValueId> {
        self.insert_argument(block, self.block(block)?.argument_count(), ty, location)
    }

    /// Adds an argument at a position. The other arguments keep their ids.
    pub fn insert_argument(
        &mut self,
        block: BlockId,
        index: usize,
        ty: Type,
        location: Location,
    ) -> Result<ValueId> {
        let (view, ty, location) = (self.block(block)?, ty.as_raw(self)?, location.as_raw(self)?);
        let index = in_range("argument", index, view.argument_count() + 1)?;
        self.check_can_edit_inside(view.owner())?;
        // SAFETY: all are live and of this context, and the index is at most the count.
        let argument = unsafe { sys::mlirBlockInsertArgument(view.as_raw(), index, ty, location) };
        let key = self.table.get_mut().insert(
            Kind::Argument,
            argument.ptr.expose_provenance(),
            block.0.index,
        );
        self.record_new_signature(block)?;
        Ok(ValueId::argument(key))
    }

    /// Removes an argument that nothing uses. The other arguments keep their ids.
    pub fn erase_argument(&mut self, block: BlockId, index: usize) -> Result<()> {
        let view = self.block(block)?;
        let argument = view.argument(index)?;
        self.check_can_edit_inside(view.owner())?;
        if let Some(used) = argument.uses().next() {
            return Err(Error::new(
                ErrorKind::InUse,
                format!(
                    "cannot erase argument {index}: it is still used by {}",
                    used.user.describe()
                ),
            ));
        }
        let (raw, id) = (view.as_raw(), argument.id());
        self.table.get_mut().erase_leaf(id.key.index);
        // SAFETY: the index is in range, nothing uses the argument, and its id is stale.
        unsafe { sys::mlirBlockEraseArgument(raw, index as u32) };
        self.record_new_signature(block)
    }

    fn record_new_signature(&mut self, block: BlockId) -> Result<()> {
        if self.scopes.is_empty() {
            self.note_edit();
            return Ok(());
        }
        let view = self.block(block)?;
        let affected: Vec<_> = view
            .predecessors()
            .filter_map(Block::last_op)
            .chain([view.owner()])
            .map(Op::as_raw)
            .collect();
        // SAFETY: the ops are live.
        affected
            .into_iter()
            .for_each(|op| unsafe { self.record(Change::Modified, op) });
        Ok(())
    }

    /// Sets the location of a block's argument. A result has its op's location.
    pub fn set_argument_location(&mut self, argument: ValueId, location: Location) -> Result<()> {
        let view = self.value(argument)?;
        if view.defining_op().is_some() {
            return Err(Error::invalid(
                "the value is a result, not a block's argument",
            ));
        }
        self.check_can_edit_inside(view.holder())?;
        // SAFETY: the value is a live argument, and the location is of this context.
        unsafe { sys::mlirBlockArgumentSetLocation(view.as_raw(), location.as_raw(self)?) };
        Ok(())
    }
}
