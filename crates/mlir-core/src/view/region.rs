//! Reading a region.

use crate::{Block, Op, RegionId, native, sys};

view! {
    /// A region, borrowed from its context for reading.
    Region, MlirRegion
}

impl<'c> Region<'c> {
    /// The id to keep.
    pub fn id(self) -> RegionId {
        RegionId {
            op: self.owner().id(),
            index: self.index() as u32,
        }
    }

    /// The op that holds this region.
    pub fn owner(self) -> Op<'c> {
        // SAFETY: the region is live and in an op.
        unsafe { Op::new(self.ctx, native::mlirCoreRegionOwner(self.raw)) }
    }

    /// The position of this region in its op.
    pub fn index(self) -> usize {
        self.owner()
            .regions()
            .take_while(|&region| region != self)
            .count()
    }

    /// The entry block.
    #[inline]
    pub fn first_block(self) -> Option<Block<'c>> {
        // SAFETY: the region is live.
        unsafe { Block::nullable(self.ctx, sys::mlirRegionGetFirstBlock(self.raw)) }
    }

    /// The blocks, in order.
    #[inline]
    pub fn blocks(self) -> impl Iterator<Item = Block<'c>> + Clone + use<'c> {
        std::iter::successors(self.first_block(), |block| block.next())
    }
}
