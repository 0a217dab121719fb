//! Freeing trees that nothing holds, for hosts with a garbage collector.

use super::table::{Key, NO_PARENT, Table};
use crate::{AnyId, Context, OpId, Result, stack, sys};
use hashbrown::HashMap;

/// Up to this many trees that are still used are looked at again by every collection.
const ALWAYS_RETRIED: usize = 32;

#[derive(Clone, Copy, Default)]
struct Count {
    direct: u32,
    pinned_children: u32,
}

impl Count {
    #[inline]
    fn pinned(self) -> bool {
        self.direct > 0 || self.pinned_children > 0
    }
}

/// Beside the slots, so that a program that never pins pays nothing.
#[derive(Default)]
pub(crate) struct Pins {
    counts: Vec<Count>,
    /// Roots that have lost their last pin.
    orphans: Vec<Key>,
    /// Orphans that another tree still used when they were last looked at.
    still_used: Vec<Key>,
    /// How many more orphans to wait for before looking at `still_used` again.
    retry_in: usize,
}

impl Pins {
    #[inline]
    fn count(&self, index: u32) -> Count {
        self.counts.get(index as usize).copied().unwrap_or_default()
    }

    pub fn forget(&mut self, index: u32) {
        if let Some(count) = self.counts.get_mut(index as usize) {
            *count = Count::default();
        }
    }
}

impl Table {
    /// Changes a slot's count, and its ancestors' as far as they are affected.
    #[inline(never)]
    fn recount(&mut self, mut index: u32, change: impl FnOnce(&mut Count)) {
        let mut count = self.pins.count(index);
        change(&mut count);
        loop {
            if self.pins.counts.len() <= index as usize {
                self.pins
                    .counts
                    .resize(index as usize + 1, Count::default());
            }
            let pinned = count.pinned();
            if std::mem::replace(&mut self.pins.counts[index as usize], count).pinned() == pinned {
                return;
            }
            let parent = self.parent(index);
            if parent == NO_PARENT {
                if !pinned {
                    self.pins.orphans.push(self.key(index));
                }
                return;
            }
            (index, count) = (parent, self.pins.count(parent));
            count.pinned_children = if pinned {
                count.pinned_children + 1
            } else {
                count.pinned_children - 1
            };
        }
    }

    #[inline]
    pub(super) fn drop_pins(&mut self, index: u32) {
        if self.pins.count(index).pinned() {
            self.recount(index, |count| *count = Count::default());
        }
    }

    pub(super) fn drop_pins_inside(&mut self, index: u32) {
        if self.pins.count(index).pinned_children > 0 {
            self.recount(index, |count| count.pinned_children = 0);
        }
    }

    pub(super) fn move_pins(&mut self, index: u32, old: u32, new: u32) {
        if self.pins.count(index).pinned() {
            if new != NO_PARENT {
                self.recount(new, |count| count.pinned_children += 1);
            }
            if old != NO_PARENT {
                self.recount(old, |count| count.pinned_children -= 1);
            }
        }
    }
}

impl Context {
    /// Marks an object as held, which keeps [`Context::collect`] from freeing the tree around it.
    ///
    /// Pins are counted, follow an object when it moves, and end when its id goes stale. A program
    /// that never pins has no need of them: its trees live until erased or until the context drops.
    pub fn pin(&self, id: impl Into<AnyId>) -> Result<()> {
        let (key, mut table) = (id.into().0, self.table.borrow_mut());
        table.resolve(key, "handle")?;
        table.recount(key.index, |count| {
            count.direct = count.direct.saturating_add(1)
        });
        Ok(())
    }

    /// Undoes one [`Context::pin`]. Does nothing for an id that is stale or has no pin.
    pub fn unpin(&self, id: impl Into<AnyId>) {
        let (key, mut table) = (id.into().0, self.table.borrow_mut());
        if table.is_valid(key) && table.pins.count(key.index).direct > 0 {
            table.recount(key.index, |count| count.direct -= 1);
        }
    }

    /// Erases the trees that have lost their last pin, unless a tree that stays uses their values.
    ///
    /// It returns at once when no tree has lost a pin since the last call. Where many trees were kept
    /// for their uses it looks at them only now and then; [`Context::collect_all`] always does.
    #[inline]
    pub fn collect(&mut self) {
        let pins = &mut self.table.get_mut().pins;
        if !pins.orphans.is_empty() {
            pins.retry_in = pins.retry_in.saturating_sub(pins.orphans.len());
            let retry = pins.retry_in == 0 || pins.still_used.len() <= ALWAYS_RETRIED;
            self.collect_orphans(retry);
        }
    }

    /// As [`Context::collect`], and looks again at every tree that was kept for its uses.
    pub fn collect_all(&mut self) {
        self.collect_orphans(true);
    }

    fn collect_orphans(&mut self, retry: bool) {
        let pins = &mut self.table.get_mut().pins;
        let mut keys = std::mem::take(&mut pins.orphans);
        if retry {
            keys.append(&mut pins.still_used);
        }
        let (unused, used) = self.split_unused(keys);
        let roots: Vec<_> = unused.iter().map(|&(_, raw)| raw).collect();
        let table = self.table.get_mut();
        for (key, _) in unused {
            table.erase(key.index);
        }
        table.pins.still_used.extend(used);
        if retry {
            table.pins.retry_in = table.pins.still_used.len();
        }
        if roots
            .iter()
            .any(|root| root.ptr.addr() == self.sound_root.get())
        {
            self.sound_root.set(0);
        }
        // SAFETY: these are roots, their ids are stale, and only they use one another.
        unsafe { destroy_roots(&roots) };
    }

    /// Splits the keys that still name unpinned roots into those that can go and those that cannot.
    fn split_unused(&self, keys: Vec<Key>) -> (Vec<(Key, sys::MlirOperation)>, Vec<Key>) {
        let mut candidates = HashMap::new();
        for key in keys {
            if let Ok(op) = self.op(OpId(key))
                && op.block().is_none()
                && !self.table.borrow().pins.count(key.index).pinned()
            {
                candidates.insert(op, key);
            }
        }
        let mut kept = Vec::new();
        let mut used_by = HashMap::<_, Vec<_>>::new();
        for &root in candidates.keys() {
            let unused = !self.is_being_transformed(root)
                && root.visit_outside_users(|_, user| {
                    let user = user.root();
                    used_by.entry(user).or_default().push(root);
                    candidates.contains_key(&user)
                });
            if !unused {
                kept.push(root);
            }
        }
        let mut used = Vec::new();
        while let Some(root) = kept.pop() {
            used.extend(candidates.remove(&root));
            kept.extend(used_by.remove(&root).unwrap_or_default());
        }
        (
            candidates
                .into_iter()
                .map(|(op, key)| (key, op.as_raw()))
                .collect(),
            used,
        )
    }
}

/// Destroys trees that may use one another's values, in any pattern.
///
/// # Safety
/// Each must be a distinct live op with no parent, that no other op uses and no valid id names.
pub(crate) unsafe fn destroy_roots(roots: &[sys::MlirOperation]) {
    stack::for_data(|| {
        // MLIR destroys an op's regions one by one, whatever the later ones use of the earlier.
        // SAFETY: the root is live.
        let several_regions = |&root| unsafe { sys::mlirOperationGetNumRegions(root) } > 1;
        if roots.len() > 1 || roots.iter().any(several_regions) {
            // SAFETY: the roots are live, and are destroyed next.
            roots
                .iter()
                .for_each(|&root| unsafe { crate::native::mlirCoreDropReferences(root) });
        }
        // SAFETY: no use of anything inside remains.
        roots
            .iter()
            .for_each(|&root| unsafe { sys::mlirOperationDestroy(root) });
    });
}
