//! Ids: the handles that a program keeps.

use crate::context::table::Key;

/// Names an operation. Two ids are equal exactly when they name the same one.
///
/// An id is checked whenever it is used, and gives an error once its operation may be gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OpId(pub(crate) Key);

/// Names a block. See [`OpId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub(crate) Key);

/// Names a region, for as long as its operation's id is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionId {
    pub(crate) op: OpId,
    pub(crate) index: u32,
}

/// Names an operation's result or a block's argument. See [`OpId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId {
    /// A result shares its operation's key. An argument has its own, since its position can change.
    pub(crate) key: Key,
    pub(crate) result: u32,
}

impl ValueId {
    pub(crate) const ARGUMENT: u32 = u32::MAX;

    /// The operation whose result this is, unless it is a block's argument. The id is as valid as this one.
    pub fn defining_op(self) -> Option<OpId> {
        (self.result != Self::ARGUMENT).then_some(OpId(self.key))
    }

    pub(crate) fn argument(key: Key) -> Self {
        Self {
            key,
            result: Self::ARGUMENT,
        }
    }

    #[inline]
    pub(crate) fn result(op: OpId, index: usize) -> Self {
        Self {
            key: op.0,
            result: index as u32,
        }
    }
}

/// Any one of the four ids, for what treats them alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AnyId(pub(crate) Key);

impl From<OpId> for AnyId {
    fn from(id: OpId) -> Self {
        Self(id.0)
    }
}

impl From<BlockId> for AnyId {
    fn from(id: BlockId) -> Self {
        Self(id.0)
    }
}

impl From<RegionId> for AnyId {
    fn from(id: RegionId) -> Self {
        Self(id.op.0)
    }
}

impl From<ValueId> for AnyId {
    fn from(id: ValueId) -> Self {
        Self(id.key)
    }
}

/// Names a context. It is never issued twice in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextId(pub(crate) u32);
