//! Reading an operation.

use crate::ffi::{self, string_ref};
use crate::native::{self, Property};
use crate::{Attribute, Block, Context, Error, Location, OpId, Region, Result, Value, sys};
use std::iter::successors;

view! {
    /// An operation, borrowed from its context for reading.
    ///
    /// ```compile_fail,E0597
    /// let op = {
    ///     let mut ctx = mlir_core::Context::new();
    ///     let module = ctx.parse_module("").unwrap();
    ///     ctx.op(module).unwrap()
    /// };
    /// op.name();
    /// ```
    Op, MlirOperation
}

impl<'c> Op<'c> {
    /// # Safety
    /// As for `new`, unless the handle is null.
    #[inline]
    pub(crate) unsafe fn nullable(ctx: &'c Context, raw: sys::MlirOperation) -> Option<Self> {
        (!raw.ptr.is_null()).then_some(Self { ctx, raw })
    }

    /// The id to keep, which is the same however the op was reached.
    pub fn id(self) -> OpId {
        OpId(self.ctx.key_of_op(self))
    }

    /// The full name, such as `arith.addi`.
    #[inline]
    pub fn name(self) -> &'c str {
        // SAFETY: the op is live, and the context keeps its name.
        unsafe { ffi::name(self.context().raw, native::mlirCoreNameText(self.raw)) }
    }

    /// Where the op came from.
    pub fn location(self) -> Location {
        // SAFETY: the op is live, and its location is of its context.
        unsafe { Location::wrap(self.ctx.id, sys::mlirOperationGetLocation(self.raw)) }
    }

    indexed!(
        "operand",
        Value,
        operand_count = mlirOperationGetNumOperands,
        operand = mlirOperationGetOperand,
        operands
    );
    indexed!(
        "result",
        Value,
        result_count = mlirOperationGetNumResults,
        result = mlirOperationGetResult,
        results
    );
    indexed!(
        "region",
        Region,
        region_count = mlirOperationGetNumRegions,
        region = mlirOperationGetRegion,
        regions
    );
    indexed!(
        "successor",
        Block,
        successor_count = mlirOperationGetNumSuccessors,
        successor = mlirOperationGetSuccessor,
        successors
    );

    /// The first block of the first region: a module's or a function's body.
    pub fn body(self) -> Result<Block<'c>> {
        let block = self.regions().next().and_then(Region::first_block);
        block.ok_or_else(|| Error::invalid(format!("'{}' has no body", self.name())))
    }

    /// The attribute of that name, inherent or discardable.
    pub fn attribute(self, name: &str) -> Option<Attribute> {
        // SAFETY: the op is live, and its attributes are of its context.
        unsafe {
            Attribute::nullable(
                self.ctx.id,
                sys::mlirOperationGetAttributeByName(self.raw, string_ref(name)),
            )
        }
    }

    /// All attributes, inherent and discardable, sorted by name.
    pub fn attributes(self) -> Vec<(&'c str, Attribute)> {
        // SAFETY: the op is live, and gives a dictionary of its context.
        unsafe {
            crate::uniqued::attribute_kind::entries(self.ctx, native::mlirCoreAttributes(self.raw))
        }
    }

    /// The block that holds this op, unless it is a root.
    #[inline]
    pub fn block(self) -> Option<Block<'c>> {
        // SAFETY: the op is live, and so is its block.
        unsafe { Block::nullable(self.ctx, sys::mlirOperationGetBlock(self.raw)) }
    }

    /// The op around this one.
    #[inline]
    pub fn parent(self) -> Option<Self> {
        // SAFETY: the op is live, and so is its parent.
        unsafe { Self::nullable(self.ctx, sys::mlirOperationGetParentOperation(self.raw)) }
    }

    /// The ops around this one, from its parent outwards.
    pub fn ancestors(self) -> impl Iterator<Item = Self> + use<'c> {
        successors(self.parent(), |op| op.parent())
    }

    /// The outermost op of this tree, which may be this one.
    pub fn root(self) -> Self {
        self.ancestors().last().unwrap_or(self)
    }

    /// Whether `other` is this op or is inside it.
    pub fn contains(self, other: Op<'_>) -> bool {
        self.raw.ptr == other.raw.ptr
            || other
                .ancestors()
                .any(|ancestor| ancestor.raw.ptr == self.raw.ptr)
    }

    /// The next op in the block.
    #[inline]
    pub fn next(self) -> Option<Self> {
        self.block()?;
        self.next_in_block()
    }

    /// As `next`, of an op that is known to be in a block.
    #[inline]
    pub(super) fn next_in_block(self) -> Option<Self> {
        // SAFETY: the op is live and in a block.
        unsafe { Self::nullable(self.ctx, sys::mlirOperationGetNextInBlock(self.raw)) }
    }

    /// The previous op in the block.
    pub fn previous(self) -> Option<Self> {
        // SAFETY: the op is live.
        unsafe { Self::nullable(self.ctx, native::mlirCorePreviousInBlock(self.raw)) }
    }

    /// Whether this op comes before another of the same block.
    pub fn is_before(self, other: Op<'_>) -> Result<bool> {
        match (self.block(), other.block()) {
            (Some(a), Some(b)) if a == b => {
                // SAFETY: both are live, and in one block.
                Ok(unsafe { sys::mlirOperationIsBeforeInBlock(self.raw, other.raw) })
            }
            _ => Err(Error::invalid(
                "the two operations are not in the same block",
            )),
        }
    }

    /// Every op inside this one, each before its own contents. It does not include this op.
    #[inline]
    pub fn descendants(self) -> impl Iterator<Item = Self> + use<'c> {
        // SAFETY: `op` is live, and is `self` or inside it.
        let next = move |op: &Self| unsafe {
            Self::nullable(self.ctx, native::mlirCoreNextInPreorder(op.raw, self.raw))
        };
        successors(next(&self), next)
    }

    /// The ops directly inside this one.
    pub fn children(self) -> impl Iterator<Item = Self> + use<'c> {
        self.regions().flat_map(Region::blocks).flat_map(Block::ops)
    }

    pub(crate) fn has(self, property: Property) -> bool {
        // SAFETY: the op is live.
        unsafe { native::mlirCoreHasProperty(native::mlirCoreNameOf(self.raw), property) }
    }

    /// Whether a loaded dialect defines this op.
    pub fn is_registered(self) -> bool {
        self.has(Property::Registered)
    }

    /// Whether this is a `builtin.module`.
    pub fn is_module(self) -> bool {
        self.name() == "builtin.module"
    }

    /// Whether ops of this kind end a block.
    pub fn is_terminator(self) -> bool {
        self.has(Property::Terminator)
    }

    /// Whether ops of this kind may not use values from outside. Only these can anchor a pass.
    pub fn is_isolated_from_above(self) -> bool {
        self.has(Property::IsolatedFromAbove)
    }

    /// Whether ops of this kind hold symbols.
    pub fn is_symbol_table(self) -> bool {
        self.has(Property::SymbolTable)
    }

    /// How many blocks are around this op.
    pub(crate) fn depth(self) -> usize {
        self.ancestors().count()
    }

    /// How deep blocks nest inside this op.
    pub(crate) fn height(self) -> usize {
        if self.region_count() == 0 {
            return 0;
        }
        self.regions()
            .flat_map(Region::blocks)
            .map(Block::height)
            .max()
            .unwrap_or(0)
    }

    /// Names the op in a message.
    pub(crate) fn describe(self) -> String {
        match self.location().position(self.ctx) {
            Ok(Some(position)) => format!("'{}' at {position}", self.name()),
            _ => format!("'{}'", self.name()),
        }
    }
}
