//! Verification, with the checks that MLIR's verifier lacks.

use super::boundary::uses_another_tree;
use crate::screen::Extent;
use crate::{Context, Error, ErrorKind, Op, Result, native, stack, sys};
use hashbrown::HashSet;
use std::marker::PhantomData;

/// A module that no id names, destroyed with whatever it still holds.
pub(crate) struct Scratch<'c> {
    pub module: sys::MlirModule,
    ctx: PhantomData<&'c Context>,
}

impl<'c> Scratch<'c> {
    pub fn new(ctx: &'c Context) -> Self {
        // SAFETY: the context is live, and outlives the module.
        let module = unsafe { sys::mlirModuleCreateEmpty(sys::mlirLocationUnknownGet(ctx.raw)) };
        Self {
            module,
            ctx: PhantomData,
        }
    }

    pub fn op(&self) -> sys::MlirOperation {
        // SAFETY: the module is live.
        unsafe { sys::mlirModuleGetOperation(self.module) }
    }

    /// # Safety
    /// The op must be live and in no block. Take it out again unless it may be destroyed.
    pub unsafe fn hold(&self, op: sys::MlirOperation) {
        // SAFETY: the caller's promise.
        unsafe { sys::mlirBlockAppendOwnedOperation(sys::mlirModuleGetBody(self.module), op) }
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        // SAFETY: the module is this value's, and nothing outside uses what it holds.
        stack::for_data(|| unsafe { sys::mlirModuleDestroy(self.module) })
    }
}

impl<'c> Op<'c> {
    /// Checks this op and all inside it, and that nothing inside uses a value of another tree.
    ///
    /// The ops around it must be well formed too, though their bodies may be unfinished.
    pub fn verify(self) -> Result<()> {
        let (verified, diagnostics) = self.context().capture(|| self.verify_in_tree());
        self.context().conclude(verified, diagnostics)
    }

    pub(crate) fn verifies_quietly(self) -> bool {
        self.context().capture(|| self.verify_in_tree()).0.is_ok()
    }

    fn verify_in_tree(self) -> Result<()> {
        let (ctx, root) = (self.context(), self.root());
        ctx.check_not_borrowed("verify", self)?;
        if ctx.sound_root.get() == root.as_raw().ptr.addr() {
            return Ok(());
        }
        let only_tree = ctx.table.borrow().root_count() == 1;
        if !only_tree
            && let Some((owner, user)) =
                self.find_outside_definition(|owner, user, _| user != self && owner.root() != root)
        {
            return Err(uses_another_tree(owner, user));
        }
        if !self.run_verifier() {
            return Err(Error::new(ErrorKind::Verification, "verification failed"));
        }
        if only_tree && self == root {
            ctx.sound_root.set(root.as_raw().ptr.addr());
        }
        Ok(())
    }

    pub(crate) fn run_verifier(self) -> bool {
        let (ctx, root) = (self.context(), self.root());
        let ancestors: Vec<_> = self.ancestors().collect();
        // Verifiers read the parent of their op, and of its users, without checking that there is one.
        let mut orphans = HashSet::new();
        orphans.extend((!root.is_isolated_from_above()).then_some(root));
        if ctx.table.borrow().root_count() > 1 {
            self.visit_outside_users(|_, user| {
                orphans.extend(user.block().is_none().then_some(user));
                true
            });
        }
        let parent = (!orphans.is_empty()).then(|| Scratch::new(ctx));
        // SAFETY: the ops are live, nothing inside `self` uses another tree, and the roots leave the
        // scratch module before anything else can see them there.
        stack::for_ir(|| unsafe {
            if let Some(parent) = &parent {
                orphans.iter().for_each(|op| parent.hold(op.as_raw()));
            }
            let verified = ancestors.iter().rev().all(|op| {
                op.screen(Extent::Own) && native::mlirCoreVerifyOwnInvariants(op.as_raw())
            }) && self.screen(Extent::Nested)
                && ctx.with_threads(true, || sys::mlirOperationVerify(self.as_raw()));
            orphans
                .iter()
                .for_each(|op| sys::mlirOperationRemoveFromParent(op.as_raw()));
            verified
        })
    }

    /// Checks that the whole tree verifies and shares no use with another, as native transforms assume.
    pub(crate) fn check_sound_tree(self) -> Result<()> {
        let (ctx, root) = (self.context(), self.root());
        if ctx.sound_root.get() != root.as_raw().ptr.addr() {
            root.check_unshared(root)?;
            root.verify()?;
            ctx.sound_root.set(root.as_raw().ptr.addr());
        }
        Ok(())
    }

    /// A copy that no id names, and the module that holds it and destroys it.
    pub(crate) fn scratch_copy(self) -> (Scratch<'c>, sys::MlirOperation) {
        let holder = Scratch::new(self.context());
        // SAFETY: the op is live, and its copy is in no block.
        let copy = stack::for_ir(|| unsafe {
            let copy = native::mlirCoreClone(self.as_raw());
            holder.hold(copy);
            copy
        });
        (holder, copy)
    }

    /// Checks that this op verifies and uses nothing from outside, so that it can be written alone.
    pub(crate) fn check_self_contained(self) -> Result<()> {
        if let Some((owner, user)) = self.find_outside_definition(|_, _, _| true) {
            let message = format!(
                "'{}' uses a value or block of {}, which is outside",
                user.name(),
                owner.describe()
            );
            return Err(self.context().error_at(
                ErrorKind::Export,
                "the operation is not self-contained",
                user.location(),
                &message,
            ));
        }
        self.verify()
    }
}
