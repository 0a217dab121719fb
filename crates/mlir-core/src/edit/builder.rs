//! Creating operations one after another.

use crate::{Context, InsertionPoint, Location, OpId, OpSpec, Result, ValueId};
use std::ops::{Deref, DerefMut};

/// Creates operations one after another at an insertion point. It dereferences to its context.
#[derive(Debug)]
#[must_use]
pub struct Builder<'c> {
    ctx: &'c mut Context,
    at: InsertionPoint,
    location: Location,
}

impl<'c> Builder<'c> {
    /// A builder whose ops have an unknown location.
    pub fn new(ctx: &'c mut Context, at: InsertionPoint) -> Self {
        Self {
            location: Location::unknown(ctx),
            ctx,
            at,
        }
    }

    /// A builder with this one's location, for another place.
    pub fn at(&mut self, at: InsertionPoint) -> Builder<'_> {
        Builder {
            ctx: self.ctx,
            at,
            location: self.location,
        }
    }

    /// Where the next op goes.
    pub fn insertion_point(&self) -> InsertionPoint {
        self.at
    }

    /// Sets where the next op goes.
    pub fn set_insertion_point(&mut self, at: InsertionPoint) {
        self.at = at;
    }

    /// The location that new ops get.
    pub fn location(&self) -> Location {
        self.location
    }

    /// Sets the location that new ops get.
    pub fn set_location(&mut self, location: Location) {
        self.location = location;
    }

    /// Creates an operation. The next one goes after it.
    #[inline]
    pub fn create(&mut self, spec: OpSpec<'_>) -> Result<OpId> {
        let op = self.ctx.create_op(spec, self.location, self.at)?;
        if let InsertionPoint::Start(_) | InsertionPoint::After(_) = self.at {
            self.at = InsertionPoint::After(op);
        }
        Ok(op)
    }

    /// Creates an operation, and gives its first result.
    #[inline]
    pub fn create_value(&mut self, spec: OpSpec<'_>) -> Result<ValueId> {
        self.create_then(spec, |b, op| b.result(op, 0))
    }

    /// Creates an operation and lets `finish` complete it. If that fails, the op is erased again.
    #[inline]
    pub fn create_then<T>(
        &mut self,
        spec: OpSpec<'_>,
        finish: impl FnOnce(&mut Self, OpId) -> Result<T>,
    ) -> Result<T> {
        let before = self.at;
        let op = self.create(spec)?;
        finish(self, op).inspect_err(|_| {
            if self.ctx.erase(op).is_ok() {
                self.at = before;
            }
        })
    }
}

impl Deref for Builder<'_> {
    type Target = Context;

    #[inline]
    fn deref(&self) -> &Context {
        self.ctx
    }
}

impl DerefMut for Builder<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Context {
        self.ctx
    }
}
