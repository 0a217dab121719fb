//! Sandboxes: the contexts that hooks get.
//!
//! MLIR calls a hook at any moment, on ops that may be half built or about to be erased. So a hook gets
//! a second `Context` over the same MLIR context, with a table of ids of its own that is emptied when
//! it returns. The trees that it *borrows* cannot be edited, and those that it makes are destroyed.

use super::registry::Registry;
use crate::context::destroy_roots;
use crate::context::table::Key;
use crate::error::guard;
use crate::{Context, ContextId, Error, ErrorKind, Location, Op, OpId, Result, stack, sys};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

/// How many hooks may run one inside another, as when a type's verifier makes a type.
const MAX_DEPTH: usize = 32;
/// Enough for our own frames between two of MLIR's, and for a hook.
const STACK_FOR_A_HOOK: usize = 256 << 10;

/// A context's part in running hooks.
#[derive(Default)]
pub(crate) struct Hosting {
    pub(super) registry: OnceCell<Rc<Registry>>,
    /// In a sandbox, the roots in its table that it did not make.
    borrowed: Option<RefCell<Vec<Key>>>,
}

impl Hosting {
    /// Call when a root that was reached through a view gets an id.
    pub(crate) fn note_found_root(&self, root: Key) {
        if let Some(borrowed) = &self.borrowed {
            borrowed.borrow_mut().push(root);
        }
    }
}

impl Drop for Hosting {
    fn drop(&mut self) {
        // The sandboxes hold the registry that holds them.
        if let (Some(registry), None) = (self.registry.get(), &self.borrowed) {
            registry.idle_sandboxes.take();
        }
    }
}

/// Contexts are numbered upwards, and sandboxes' tables downwards.
pub(crate) fn is_hook_table(table: ContextId) -> bool {
    table.0 > u32::MAX / 2
}

impl Registry {
    fn lend<T>(self: &Rc<Self>, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        static NEXT_TABLE: AtomicU32 = AtomicU32::new(u32::MAX);
        let idle = self.idle_sandboxes.borrow_mut().pop();
        let mut sandbox = idle.unwrap_or_else(|| {
            let table = ContextId(NEXT_TABLE.fetch_sub(1, Ordering::Relaxed));
            let hosting = Hosting {
                registry: Rc::clone(self).into(),
                borrowed: Some(RefCell::default()),
            };
            Context::assemble(
                self.raw,
                (self.id, table),
                self.diagnostics.share(),
                hosting,
            )
        });
        let result = stack::with(STACK_FOR_A_HOOK, || guard(|| work(&mut sandbox)));
        sandbox.empty_sandbox();
        self.idle_sandboxes.borrow_mut().push(sandbox);
        result
    }

    /// Calls a user's function from a sandbox, unless hooks are already nested too deep.
    pub(super) fn call_hook<T>(&self, hook: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = &self.depth;
        if depth.get() == MAX_DEPTH {
            let message = format!("hooks have called one another {MAX_DEPTH} deep");
            return Err(Error::new(ErrorKind::TooDeep, message));
        }
        depth.set(depth.get() + 1);
        let result = guard(hook);
        depth.set(depth.get() - 1);
        result
    }

    /// Runs work that only reads IR in a sandbox. A panic is an error.
    pub(super) fn read<T>(self: &Rc<Self>, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        self.lend(|ctx| work(ctx))
    }

    /// Runs work in a sandbox, with an empty module to build in. A panic is an error.
    pub(super) fn build<T>(
        self: &Rc<Self>,
        work: impl FnOnce(&mut Context, OpId) -> Result<T>,
    ) -> Result<T> {
        self.lend(|ctx| {
            let holder = ctx.create_module(Location::unknown(ctx))?;
            // Edits are checked against the borrowed trees only while a scope is open.
            ctx.open_scope_in(holder)?;
            work(ctx, holder)
        })
    }
}

impl Context {
    pub(super) fn registry(&self) -> &Rc<Registry> {
        let registry = &self.hosting.registry;
        registry.get_or_init(|| Rc::new(Registry::new(self)))
    }

    /// Whether this is the context of a hook, in which ids from outside the hook do not work.
    #[doc(hidden)]
    #[inline]
    pub fn is_sandbox(&self) -> bool {
        self.hosting.borrowed.is_some()
    }

    /// Lets a host whose every call needs `&mut Context` read this context's IR, and the op if one is
    /// given. The work gets a context as a hook does.
    ///
    /// # Safety
    /// `work` must not use `self` or any view of it, which could then reach what the sandbox destroys.
    #[doc(hidden)]
    pub unsafe fn in_sandbox<T>(
        &self,
        op: Option<Op<'_>>,
        work: impl FnOnce(&mut Context, Option<OpId>) -> Result<T>,
    ) -> Result<T> {
        self.registry().build(|sandbox, _| {
            // SAFETY: the op is live, and a sandbox never takes a tree that it finds for its own.
            let op = op.map(|op| unsafe { sandbox.op_from_raw(op.as_raw()) });
            work(sandbox, op.transpose()?)
        })
    }

    /// In a sandbox, the handle of a value that will outlive it.
    #[doc(hidden)]
    pub fn existing_value(&self, value: crate::ValueId) -> Result<sys::MlirValue> {
        let value = self.value(value)?;
        let is_new = || Error::invalid("a folder cannot give the result of a new op");
        (self.is_borrowed(value.holder()).then(|| value.as_raw())).ok_or_else(is_new)
    }

    /// Whether this is a sandbox, and the op is in a tree that the hook did not make.
    pub(crate) fn is_borrowed(&self, op: Op<'_>) -> bool {
        self.hosting.borrowed.as_ref().is_some_and(|borrowed| {
            let root = op.root().id();
            borrowed.borrow().contains(&root.0)
        })
    }

    /// Refuses to `action` an op that a hook has only borrowed.
    pub(crate) fn check_not_borrowed(&self, action: &str, op: Op<'_>) -> Result<()> {
        if !self.is_borrowed(op) {
            return Ok(());
        }
        let message = format!(
            "cannot {action} '{}' from inside a hook, which may only read existing IR",
            op.name()
        );
        Err(Error::new(ErrorKind::OutsideScope, message))
    }

    pub(super) fn call_hook<T>(&self, hook: impl FnOnce() -> Result<T>) -> Result<T> {
        self.registry().call_hook(hook)
    }

    /// Destroys the trees that the hook made, apart from `kept`.
    ///
    /// # Safety
    /// No tree that stays may use a value or a block of theirs.
    pub(super) unsafe fn destroy_own_trees(&mut self, kept: Option<OpId>) {
        let is_own = |&root: &OpId| {
            let borrowed = self.hosting.borrowed.as_ref();
            Some(root) != kept && borrowed.is_some_and(|all| !all.borrow().contains(&root.0))
        };
        let own: Vec<_> = self.roots().into_iter().filter(is_own).collect();
        let views = own.iter().filter_map(|&root| self.op(root).ok());
        let raw: Vec<sys::MlirOperation> = views.map(Op::as_raw).collect();
        own.iter()
            .for_each(|root| self.table.get_mut().retire(root.0.index));
        // SAFETY: the caller's promise. These are roots, and their ids are stale.
        unsafe { destroy_roots(&raw) };
    }

    fn empty_sandbox(&mut self) {
        self.scopes.clear();
        self.sound_root.set(0);
        self.diagnostics.detach_all();
        let table = self.table.get_mut();
        for root in self.hosting.borrowed.iter_mut().flat_map(RefCell::get_mut) {
            table.retire(root.index);
        }
        self.hosting
            .borrowed
            .iter_mut()
            .for_each(|borrowed| borrowed.get_mut().clear());
        if table.root_count() > 0 {
            // SAFETY: a borrowed tree cannot be edited, so it has not been made to use the others.
            unsafe { self.destroy_own_trees(None) };
        }
    }
}
