//! Creating, moving and erasing blocks. A block is always in a region.

use super::placement::check_room;
use crate::context::table::Kind;
use crate::native::{self, Change};
use crate::{
    Block, BlockId, Context, Error, ErrorKind, InsertionPoint, Location, Op, RegionId, Result,
    Type, ValueId, ValueOwner, stack, sys,
};
use std::ptr;

impl Context {
    /// Adds a block at the end of a region. Its arguments get the location of the region's op.
    pub fn append_block(&mut self, region: RegionId, arguments: &[Type]) -> Result<BlockId> {
        let location = self.region(region)?.owner().location();
        self.insert_block(
            region,
            None,
            &arguments
                .iter()
                .map(|&ty| (ty, location))
                .collect::<Vec<_>>(),
        )
    }

    /// Adds a block to a region, before one of its blocks or else at its end.
    pub fn insert_block(
        &mut self,
        region: RegionId,
        before: Option<BlockId>,
        arguments: &[(Type, Location)],
    ) -> Result<BlockId> {
        let (owner, raw_region, before) = self.block_place(region, before, 1)?;
        let raw = arguments
            .iter()
            .map(|(ty, location)| Ok((ty.as_raw(self)?, location.as_raw(self)?)));
        let (types, locations): (Vec<_>, Vec<_>) = raw.collect::<Result<_>>()?;
        let owner = owner.as_raw();
        // SAFETY: the lists are equally long and of this context, and `before` is null or in the region.
        unsafe {
            let block =
                sys::mlirBlockCreate(types.len() as isize, types.as_ptr(), locations.as_ptr());
            sys::mlirRegionInsertOwnedBlockBefore(raw_region, before, block);
            let id = BlockId(self.table.get_mut().insert(
                Kind::Block,
                block.ptr.expose_provenance(),
                region.op.0.index,
            ));
            self.record(Change::Modified, owner);
            Ok(id)
        }
    }

    fn block_place(
        &self,
        region: RegionId,
        before: Option<BlockId>,
        height: usize,
    ) -> Result<(Op<'_>, sys::MlirRegion, sys::MlirBlock)> {
        let region = self.region(region)?;
        let before = before.map(|block| self.block(block)).transpose()?;
        if before.is_some_and(|block| block.region() != region) {
            return Err(Error::new(
                ErrorKind::InvalidMove,
                "the block to insert before is in another region",
            ));
        }
        self.check_can_edit_inside(region.owner())?;
        check_room(region.owner().block(), height)?;
        Ok((
            region.owner(),
            region.as_raw(),
            before.map_or(
                sys::MlirBlock {
                    ptr: ptr::null_mut(),
                },
                Block::as_raw,
            ),
        ))
    }

    /// Moves a block to a region, before one of its blocks or else to its end. Every id stays valid.
    pub fn move_block(
        &mut self,
        block: BlockId,
        region: RegionId,
        before: Option<BlockId>,
    ) -> Result<()> {
        let view = self.block(block)?;
        let (owner, raw_region, before) = self.block_place(region, before, view.height())?;
        if view.contains(owner) {
            return Err(Error::new(
                ErrorKind::InvalidMove,
                "cannot move a block into itself",
            ));
        }
        self.check_can_edit_inside(view.owner())?;
        if before.ptr == view.as_raw().ptr {
            return Ok(());
        }
        // A driver checks a pattern's work op by op, so those that refer to the block count as changed.
        let branches = view.predecessors().filter_map(Block::last_op);
        let users = view
            .arguments()
            .flat_map(|argument| argument.uses())
            .map(|used| used.user);
        let changed: Vec<_> = branches
            .chain(users)
            .chain([view.owner(), owner])
            .map(Op::as_raw)
            .collect();
        let (raw, ops): (_, Vec<_>) = (view.as_raw(), view.ops().map(Op::as_raw).collect());
        self.record_new_flow(view.owner().id());
        self.record_new_flow(region.op);
        self.table
            .get_mut()
            .set_parent(block.0.index, region.op.0.index);
        // SAFETY: all are live, the region is not inside the block, and `before` is null or in the region.
        unsafe {
            sys::mlirBlockDetach(raw);
            ops.iter().for_each(|&op| self.record(Change::Removed, op));
            sys::mlirRegionInsertOwnedBlockBefore(raw_region, before, raw);
            ops.iter().for_each(|&op| self.record(Change::Inserted, op));
            changed
                .iter()
                .for_each(|&op| self.record(Change::Modified, op));
        }
        Ok(())
    }

    /// Moves all blocks of one region to the end of another.
    pub fn move_blocks(&mut self, from: RegionId, to: RegionId) -> Result<()> {
        let source = self.region(from)?;
        let (owner, ..) = self.block_place(
            to,
            None,
            source.blocks().map(Block::height).max().unwrap_or(0),
        )?;
        if source.blocks().any(|block| block.contains(owner)) {
            return Err(Error::new(
                ErrorKind::InvalidMove,
                "cannot move a region's blocks into one of them",
            ));
        }
        let blocks: Vec<_> = source.blocks().map(Block::id).collect();
        blocks
            .into_iter()
            .try_for_each(|block| self.move_block(block, to, None))
    }

    /// Destroys a block and all inside it, unless something outside still uses any of it.
    pub fn erase_block(&mut self, block: BlockId) -> Result<()> {
        let view = self.block(block)?;
        self.check_can_edit_inside(view.owner())?;
        view.check_unused("erase the block")?;
        let (raw, owner, ops): (_, _, Vec<_>) = (
            view.as_raw(),
            view.owner().as_raw(),
            view.ops().map(Op::as_raw).collect(),
        );
        if view.region().first_block() == Some(view) {
            self.record_new_flow(view.owner().id());
        }
        self.table.get_mut().erase(block.0.index);
        // SAFETY: nothing outside uses the block, and its ids are stale.
        unsafe {
            sys::mlirBlockDetach(raw);
            ops.iter().for_each(|&op| self.record(Change::Removed, op));
            stack::for_data(|| {
                native::mlirCoreDropBlockReferences(raw);
                sys::mlirBlockDestroy(raw);
            });
            self.record(Change::Modified, owner);
        }
        Ok(())
    }

    /// Moves a block's ops to an insertion point, with `arguments` in place of its own, and erases it.
    pub fn inline_block(
        &mut self,
        block: BlockId,
        at: InsertionPoint,
        arguments: &[ValueId],
    ) -> Result<()> {
        let (view, (_, target)) = (self.block(block)?, self.place(at)?);
        let target = target.filter(|&target| target != view && !view.contains(target.owner()));
        let target = target.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidMove,
                "a block must be inlined into a block outside it",
            )
        })?;
        if arguments.len() != view.argument_count() {
            return Err(Error::invalid(format!(
                "the block has {} arguments, but {} were given",
                view.argument_count(),
                arguments.len()
            )));
        }
        for &argument in arguments {
            if matches!(self.value(argument)?.owner(), ValueOwner::Argument(owner, _) if owner == view)
            {
                return Err(Error::invalid(
                    "a block's argument cannot replace one of that block's",
                ));
            }
        }
        if view.is_branched_to() {
            return Err(Error::new(
                ErrorKind::InUse,
                "cannot inline a block that is still branched to",
            ));
        }
        self.check_can_edit_inside(view.owner())?;
        check_room(Some(target), view.height() - 1)?;
        let mut ops: Vec<_> = view.ops().map(Op::id).collect();
        if let InsertionPoint::Start(_) | InsertionPoint::After(_) = at {
            ops.reverse();
        }
        let pairs: Vec<_> = self
            .arguments(block)?
            .into_iter()
            .zip(arguments.iter().copied())
            .collect();
        self.replace_uses(&pairs, |_| true)?;
        ops.into_iter().try_for_each(|op| self.move_op(op, at))?;
        self.erase_block(block)
    }
}
