//! Reading a value and its uses.

use crate::context::table::Kind;
use crate::{Block, Location, Op, Type, ValueId, sys};

view! {
    /// An op's result or a block's argument, borrowed from its context for reading.
    Value, MlirValue
}

/// What defines a value, and the value's position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueOwner<'c> {
    /// It is this result of an op.
    Result(Op<'c>, usize),
    /// It is this argument of a block.
    Argument(Block<'c>, usize),
}

/// One use of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Use<'c> {
    /// The op that uses the value.
    pub user: Op<'c>,
    /// Which of its operands the value is.
    pub operand_index: usize,
}

impl<'c> Value<'c> {
    /// The id to keep, which is the same however the value was reached.
    pub fn id(self) -> ValueId {
        match self.owner() {
            ValueOwner::Result(op, index) => ValueId::result(op.id(), index),
            ValueOwner::Argument(block, _) => ValueId::argument(self.ctx.key_of(
                Kind::Argument,
                self.raw.ptr,
                || block.id().0,
            )),
        }
    }

    /// The type.
    #[inline]
    pub fn ty(self) -> Type {
        // SAFETY: the value is live, and its type is of its context.
        unsafe { Type::wrap(self.ctx.id, sys::mlirValueGetType(self.raw)) }
    }

    /// Where the value came from.
    pub fn location(self) -> Location {
        // SAFETY: the value is live, and its location is of its context.
        unsafe { Location::wrap(self.ctx.id, sys::mlirValueGetLocation(self.raw)) }
    }

    /// What defines the value.
    #[inline]
    pub fn owner(self) -> ValueOwner<'c> {
        // SAFETY: the value is live, and each getter is used on its own kind of value.
        unsafe {
            if sys::mlirValueIsAOpResult(self.raw) {
                let op = Op::new(self.ctx, sys::mlirOpResultGetOwner(self.raw));
                ValueOwner::Result(op, sys::mlirOpResultGetResultNumber(self.raw) as usize)
            } else {
                let block = Block::new(self.ctx, sys::mlirBlockArgumentGetOwner(self.raw));
                ValueOwner::Argument(block, sys::mlirBlockArgumentGetArgNumber(self.raw) as usize)
            }
        }
    }

    /// The op whose result this is, unless it is a block's argument.
    #[inline]
    pub fn defining_op(self) -> Option<Op<'c>> {
        // SAFETY: the value is live, and so is the op that defines it.
        unsafe { Op::nullable(self.ctx, crate::native::mlirCoreDefiningOp(self.raw)) }
    }

    /// The uses, most recently added first.
    #[inline]
    pub fn uses(self) -> impl Iterator<Item = Use<'c>> + use<'c> {
        let live = |operand: sys::MlirOpOperand| (!operand.ptr.is_null()).then_some(operand);
        // SAFETY: the value is live, and no use can change while the context is borrowed.
        unsafe {
            std::iter::successors(live(sys::mlirValueGetFirstUse(self.raw)), move |&at| {
                live(sys::mlirOpOperandGetNextUse(at))
            })
            .map(move |at| Use {
                user: Op::new(self.ctx, sys::mlirOpOperandGetOwner(at)),
                operand_index: sys::mlirOpOperandGetOperandNumber(at) as usize,
            })
        }
    }

    /// Whether anything uses the value.
    pub fn is_used(self) -> bool {
        self.uses().next().is_some()
    }

    /// The defining op, or the op around the defining block.
    pub(crate) fn holder(self) -> Op<'c> {
        match self.owner() {
            ValueOwner::Result(op, _) => op,
            ValueOwner::Argument(block, _) => block.owner(),
        }
    }
}
