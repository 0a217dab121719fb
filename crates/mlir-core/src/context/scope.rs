//! Scopes: the only way in which user code runs inside a call to MLIR.
//!
//! A pass or pattern gets the context that started the run. MLIR holds pointers into the tree under
//! way, so a scope refuses edits to that tree outside the fence. On leaving, it checks that MLIR is
//! handed back sound IR, and makes every id inside stale, since MLIR may erase next.

use crate::error::guard;
use crate::native::{self, Change};
use crate::screen::Extent;
use crate::{Context, Error, ErrorKind, Op, OpId, Result, stack, sys};
use hashbrown::HashSet;
use std::ffi::c_void;

pub(crate) struct Scope {
    root: sys::MlirOperation,
    fence: sys::MlirOperation,
    /// The greedy driver's listener, or null in a pass.
    listener: *mut c_void,
    /// What a pattern changed, or a pass changed in other trees, so that only that needs checking.
    touched: Vec<(OpId, Change)>,
    pub edited: bool,
}

/// What a callback did.
pub(crate) struct Outcome<T> {
    pub result: Result<T>,
    pub edited: bool,
}

impl Context {
    fn bounds(&self, scope: &Scope) -> (Op<'_>, Op<'_>) {
        // SAFETY: while a scope is open, nothing may erase its root or its fence.
        unsafe { (Op::new(self, scope.root), Op::new(self, scope.fence)) }
    }

    /// Runs a callback for a run on `subject`, letting it edit inside `fence`.
    ///
    /// # Safety
    /// `fence` must be `subject` or a live op inside it, ids inside `subject` must all be stale if
    /// MLIR is running on it, and `listener` must be null or that of a greedy driver running on `fence`.
    pub(crate) unsafe fn in_scope<T>(
        &mut self,
        subject: OpId,
        fence: sys::MlirOperation,
        listener: *mut c_void,
        callback: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Outcome<T> {
        // SAFETY: the caller's promise.
        let root = unsafe { Op::new(self, fence) }.root().as_raw();
        self.scopes.push(Scope {
            root,
            fence,
            listener,
            touched: Vec::new(),
            edited: false,
        });
        let result = guard(|| callback(self));
        let scope = self.scopes.last().expect("scopes nest");
        let edited = scope.edited;
        let result = result.and_then(|value| guard(|| self.check_scope(scope)).map(|()| value));
        self.scopes.pop();
        let invalidated = self.invalidate_inside(subject);
        Outcome {
            result: invalidated.and(result),
            edited,
        }
    }

    /// Opens a scope, which a sandbox ends itself, on a root that must stay until then.
    pub(crate) fn open_scope_in(&mut self, root: OpId) -> Result<()> {
        let root = self.op(root)?.as_raw();
        self.scopes.push(Scope {
            root,
            fence: root,
            listener: std::ptr::null_mut(),
            touched: Vec::new(),
            edited: false,
        });
        Ok(())
    }

    fn check_scope(&self, scope: &Scope) -> Result<()> {
        let (root, fence) = self.bounds(scope);
        let touched = scope
            .touched
            .iter()
            .filter_map(|&(id, change)| Some((self.op(id).ok()?, change)));
        if scope.listener.is_null() {
            let others: HashSet<_> = touched.map(|(op, _)| op).collect();
            for op in others.into_iter().filter(|op| op.root() != root) {
                op.check_uses_nothing_of(root)?;
            }
            if !scope.edited {
                return Ok(());
            }
            fence.check_unshared(root)?;
            return fence.verify();
        }
        let (inside, outside): (Vec<_>, Vec<_>) = touched.partition(|&(op, _)| fence.contains(op));
        for &(op, _) in inside
            .iter()
            .chain(&outside)
            .filter(|&&(op, _)| op != fence)
        {
            op.check_stays_on_its_side_of(fence)?;
        }
        self.require(
            ErrorKind::Verification,
            "a rewrite pattern left IR that does not verify",
            || {
                // SAFETY: the ops are live, and use and are used only inside the fence. Each step reads
                // only what the steps before it have checked: parents first, then ops, then regions.
                stack::for_ir(|| unsafe {
                    let mut ops = inside.clone();
                    ops.sort_by_cached_key(|(op, _)| op.depth());
                    ops.iter().all(|&(op, change)| match change {
                        Change::Inserted => {
                            op.screen(Extent::Nested) && sys::mlirOperationVerify(op.as_raw())
                        }
                        _ => {
                            op.screen(Extent::Own)
                                && native::mlirCoreVerifyOwnInvariants(op.as_raw())
                        }
                    }) && ops.iter().rev().all(|&(op, _)| {
                        (op == fence || native::mlirCoreVerifyDominance(op.as_raw()))
                            && native::mlirCoreVerifyBlockEnds(op.as_raw())
                    })
                })
            },
        )
    }

    pub(crate) fn is_being_transformed(&self, root: Op<'_>) -> bool {
        self.is_borrowed(root) || self.scopes.iter().any(|scope| self.bounds(scope).0 == root)
    }

    fn check_scopes(&self, op: Op<'_>, allowed: impl Fn(&Scope, Op<'_>) -> bool) -> Result<()> {
        self.check_not_borrowed("change", op)?;
        for scope in &self.scopes {
            let (root, fence) = self.bounds(scope);
            if !allowed(scope, fence) && op.root() == root {
                let message = format!(
                    "cannot change '{}' now: a pass or pattern is running on '{}', and may edit only inside it",
                    op.name(),
                    fence.name()
                );
                return Err(Error::new(ErrorKind::OutsideScope, message));
            }
        }
        Ok(())
    }

    /// Call before changing an op's attributes or what its regions hold.
    #[inline]
    pub(crate) fn check_can_edit_inside(&self, op: Op<'_>) -> Result<()> {
        if self.scopes.is_empty() {
            return Ok(());
        }
        self.check_scopes(op, |_, fence| fence.contains(op))
    }

    /// Call before erasing or moving an op, or changing its operands or results.
    #[inline]
    pub(crate) fn check_can_edit(&self, op: Op<'_>) -> Result<()> {
        if self.scopes.is_empty() {
            return Ok(());
        }
        self.check_scopes(op, |_, fence| fence != op && fence.contains(op))
    }

    /// Call before native code edits inside an op, which a greedy driver would not hear of.
    pub(crate) fn check_can_run_on(&self, op: Op<'_>) -> Result<()> {
        self.check_scopes(op, |scope, fence| {
            scope.listener.is_null() && fence.contains(op)
        })
    }

    /// Records an edit. A removed op must be out of its block, or in a block that is out of its region.
    ///
    /// # Safety
    /// The op must be live. Unless it was removed, every block around it must be in an op.
    #[inline]
    pub(crate) unsafe fn record(&mut self, change: Change, op: sys::MlirOperation) {
        self.note_edit();
        if !self.scopes.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.record_in_scopes(change, op) }
        }
    }

    /// # Safety
    /// As for `record`.
    unsafe fn record_in_scopes(&mut self, change: Change, raw: sys::MlirOperation) {
        for index in 0..self.scopes.len() {
            let listener = self.scopes[index].listener;
            if change == Change::Removed {
                if !listener.is_null() {
                    // SAFETY: the driver is running, and the op is out of its region.
                    stack::for_data(|| unsafe { native::mlirCoreNotify(listener, change, raw) });
                }
                continue;
            }
            // SAFETY: the caller's promise.
            let op = unsafe { Op::new(self, raw) };
            let fence = self.bounds(&self.scopes[index]).1;
            let inside = fence.contains(op);
            let mut touched = Vec::new();
            if !listener.is_null() || !inside {
                touched.push((op.id(), change));
            }
            if !listener.is_null() && inside && op != fence {
                // SAFETY: the driver is running, and the op is in its region.
                stack::for_data(|| unsafe { native::mlirCoreNotify(listener, change, raw) });
                let around = if change == Change::Inserted && op.successor_count() > 0 {
                    Some(Change::Inserted)
                } else {
                    op.next().is_none().then_some(Change::Modified)
                };
                touched.extend(around.and_then(|change| Some((op.parent()?.id(), change))));
            }
            self.scopes[index].touched.append(&mut touched);
            self.scopes[index].edited |= inside;
        }
    }

    /// Call when the blocks of an op are linked or ordered anew, which can break any use inside it.
    pub(crate) fn record_new_flow(&mut self, owner: OpId) {
        let patterns = self.scopes.iter_mut();
        for scope in patterns.filter(|scope| !scope.listener.is_null()) {
            scope.touched.push((owner, Change::Inserted));
        }
    }

    /// Call before an op changes in a way that `record` does not cover, or is `leaving` its block.
    pub(crate) fn record_edit_of(&mut self, id: OpId, leaving: bool) -> Result<()> {
        for index in 0..self.scopes.len() {
            let (op, fence) = (self.op(id)?, self.bounds(&self.scopes[index]).1);
            if fence.contains(op) {
                let parent = op
                    .parent()
                    .filter(|_| leaving && op.next().is_none())
                    .map(|op| (op.id(), Change::Modified));
                self.scopes[index].touched.extend(parent);
                self.scopes[index].edited = true;
            }
        }
        Ok(())
    }
}
