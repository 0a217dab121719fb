//! Reading a block.

use crate::context::table::Kind;
use crate::{BlockId, Context, Op, Region, Value, ffi, native, sys};
use std::ffi::c_void;
use std::iter::successors;

view! {
    /// A block, borrowed from its context for reading.
    Block, MlirBlock
}

impl<'c> Block<'c> {
    /// # Safety
    /// As for `new`, unless the handle is null.
    #[inline]
    pub(crate) unsafe fn nullable(ctx: &'c Context, raw: sys::MlirBlock) -> Option<Self> {
        (!raw.ptr.is_null()).then_some(Self { ctx, raw })
    }

    /// The id to keep, which is the same however the block was reached.
    pub fn id(self) -> BlockId {
        BlockId(
            self.ctx
                .key_of(Kind::Block, self.raw.ptr, || self.owner().id().0),
        )
    }

    indexed!(
        "argument",
        Value,
        argument_count = mlirBlockGetNumArguments,
        argument = mlirBlockGetArgument,
        arguments
    );

    /// The op that holds this block.
    #[inline]
    pub fn owner(self) -> Op<'c> {
        // SAFETY: the block is live, and every block is in an op.
        unsafe { Op::new(self.ctx, sys::mlirBlockGetParentOperation(self.raw)) }
    }

    /// The region that holds this block.
    pub fn region(self) -> Region<'c> {
        // SAFETY: the block is live, and every block is in an op's region.
        unsafe { Region::new(self.ctx, sys::mlirBlockGetParentRegion(self.raw)) }
    }

    /// The next block in the region.
    pub fn next(self) -> Option<Self> {
        // SAFETY: the block is live and in a region.
        unsafe { Self::nullable(self.ctx, sys::mlirBlockGetNextInRegion(self.raw)) }
    }

    /// The first op.
    #[inline]
    pub fn first_op(self) -> Option<Op<'c>> {
        // SAFETY: the block is live.
        unsafe { Op::nullable(self.ctx, sys::mlirBlockGetFirstOperation(self.raw)) }
    }

    /// The last op.
    pub fn last_op(self) -> Option<Op<'c>> {
        // SAFETY: the block is live.
        unsafe { Op::nullable(self.ctx, native::mlirCoreLastInBlock(self.raw)) }
    }

    /// The last op, if it is a terminator.
    pub fn terminator(self) -> Option<Op<'c>> {
        self.last_op().filter(|op| op.is_terminator())
    }

    /// The ops, in order.
    #[inline]
    pub fn ops(self) -> impl Iterator<Item = Op<'c>> + Clone + use<'c> {
        successors(self.first_op(), |op| op.next_in_block())
    }

    /// The blocks that the last op may branch to.
    pub fn successors(self) -> impl Iterator<Item = Self> + use<'c> {
        self.last_op().into_iter().flat_map(Op::successors)
    }

    /// The blocks that may branch here, once for each branch.
    pub fn predecessors(self) -> impl Iterator<Item = Self> + use<'c> {
        unsafe extern "C" fn push(block: sys::MlirBlock, found: *mut c_void) {
            // SAFETY: `found` is what was passed below.
            unsafe { (*found.cast::<Vec<sys::MlirBlock>>()).push(block) }
        }
        let mut found = Vec::<sys::MlirBlock>::new();
        // SAFETY: the block is live, and the callback gets the data that it expects.
        unsafe { native::mlirCoreVisitPredecessors(self.raw, push, ffi::data(&mut found)) };
        // SAFETY: each is null, or a live block of this context.
        found
            .into_iter()
            .filter_map(move |raw| unsafe { Self::nullable(self.ctx, raw) })
    }

    /// Whether any op, in a block or not, has this block as a successor.
    pub(crate) fn is_branched_to(self) -> bool {
        // SAFETY: the block is live.
        unsafe { sys::mlirBlockGetNumPredecessors(self.raw) > 0 }
    }

    /// Whether an op is in this block, at any depth.
    pub fn contains(self, op: Op<'_>) -> bool {
        successors(op.block(), |block| block.owner().block())
            .any(|block| block.raw.ptr == self.raw.ptr)
    }

    /// How deep blocks nest here, counting this one.
    pub(crate) fn height(self) -> usize {
        let (mut pending, mut height) = (vec![(self, 1)], 0);
        while let Some((block, level)) = pending.pop() {
            height = height.max(level);
            pending.extend(
                block
                    .ops()
                    .flat_map(Op::regions)
                    .flat_map(Region::blocks)
                    .map(|inner| (inner, level + 1)),
            );
        }
        height
    }
}
