//! An index of the symbols in large blocks that are searched often, so that many lookups take linear time.
//!
//! An index holds every symbol of its block, and no two of one name. Edits that can give a block a
//! symbol report it here. Those that take one away need not, since an entry is checked when it is read.

use crate::{Block, BlockId, Context, Op, OpId};
use hashbrown::HashMap;

/// A search that reads more ops than this is long.
const LONG_SEARCH: usize = 256;
/// Making an index costs about as much as this many searches.
const SEARCHES_BEFORE_INDEXING: usize = 8;

type Index = HashMap<Box<[u8]>, OpId>;

#[derive(Default)]
pub(crate) struct SymbolIndexes {
    by_block: HashMap<BlockId, Index>,
    long_searches: usize,
}

fn read<'c>(index: &Index, block: Block<'c>, name: &[u8]) -> Option<Op<'c>> {
    let op = block.context().op(*index.get(name)?).ok()?;
    (op.block() == Some(block) && op.symbol_bytes() == Some(name)).then_some(op)
}

/// `None` if two symbols have one name.
fn index_of(block: Block<'_>) -> Option<Index> {
    let mut index = Index::new();
    for op in block.ops() {
        if let Some(name) = op.symbol_bytes() {
            index.try_insert(name.into(), op.id()).ok()?;
        }
    }
    Some(index)
}

impl<'c> Block<'c> {
    /// The first symbol of that name in this block, other than `except`.
    pub(crate) fn find_symbol(self, name: &str, except: Option<Op<'c>>) -> Option<Op<'c>> {
        let (ctx, name) = (self.context(), name.as_bytes());
        let indexes = &mut *ctx.symbol_indexes.borrow_mut();
        if !indexes.by_block.is_empty()
            && let Some(index) = indexes.by_block.get(&self.id())
        {
            return read(index, self, name).filter(|&op| Some(op) != except);
        }
        let mut length = 0;
        let found = self
            .ops()
            .inspect(|_| length += 1)
            .find(|&op| op.symbol_bytes() == Some(name) && Some(op) != except);
        indexes.long_searches += usize::from(length > LONG_SEARCH);
        if indexes.long_searches == SEARCHES_BEFORE_INDEXING {
            indexes.long_searches = 0;
            indexes.by_block.retain(|&block, _| ctx.is_valid(block));
            indexes
                .by_block
                .extend(index_of(self).map(|index| (self.id(), index)));
        }
        found
    }
}

impl Context {
    /// Call once an op has entered a block or got a name.
    #[inline]
    pub(crate) fn note_symbol(&mut self, op: OpId) {
        if !self.symbol_indexes.get_mut().by_block.is_empty() {
            self.add_to_index(op);
        }
    }

    fn add_to_index(&self, id: OpId) -> Option<()> {
        let op = self.op(id).ok()?;
        let (name, block) = (op.symbol_bytes()?, op.block()?);
        let by_block = &mut self.symbol_indexes.borrow_mut().by_block;
        let index = by_block.get_mut(&block.id())?;
        if read(index, block, name).is_some_and(|other| other != op) {
            by_block.remove(&block.id());
        } else {
            index.insert(name.into(), id);
        }
        Some(())
    }

    /// Call before native code that may add or rename symbols.
    pub(crate) fn forget_symbols(&mut self) {
        self.symbol_indexes.take();
    }
}
