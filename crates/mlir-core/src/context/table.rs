//! The table that decides whether an id is valid. It never reads through an address.
//!
//! A slot is valid while its parent is, and the parent has not been cleared since the slot was last
//! checked. Clearing is one write and a tick of the clock; slots inside find out when next used.

use super::pins::Pins;
use crate::{ContextId, Error, Result, StaleCause};
use hashbrown::HashTable;
use smallvec::SmallVec;

pub(crate) const NO_PARENT: u32 = u32::MAX;
const FIRST_SWEEP: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    context: ContextId,
    pub index: u32,
    generation: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Op,
    Block,
    Argument,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unindexed,
    Indexed,
    /// Vacant, but slots that have not been checked yet may still name it as their parent.
    Retired,
    Free,
}

struct Slot {
    address: usize,
    generation: u32,
    parent: u32,
    checked: u32,
    cleared: u32,
    /// Why each of the last 16 occupants went stale, two bits each, the latest lowest.
    history: u32,
    cleared_by: StaleCause,
    kind: Kind,
    state: State,
    /// Which of the lists of unindexed slots hold this one, a bit each.
    queued: u8,
}

impl Kind {
    fn queue(self) -> usize {
        usize::from(self == Self::Op)
    }
}

impl Slot {
    /// Puts this slot at the head of the free list, and gives the new head.
    #[inline(always)]
    fn release(&mut self, index: u32, free: u32) -> u32 {
        // A slot whose generations have run out is never used again.
        if self.generation == u32::MAX {
            return free;
        }
        (self.state, self.parent) = (State::Free, free);
        index
    }

    fn occupied(&self) -> bool {
        matches!(self.state, State::Unindexed | State::Indexed)
    }
}

pub(crate) struct Table {
    context: ContextId,
    slots: Vec<Slot>,
    /// The first free slot. Each names the next in its `parent`, so that erasing never allocates.
    free: u32,
    by_address: HashTable<u32>,
    /// Slots to add to `by_address` before the next lookup, so that building never hashes an op.
    /// Ops wait in the second list, since building does look up blocks and arguments.
    unindexed: [Vec<u32>; 2],
    clock: u32,
    sweep_at: usize,
    /// The clock at the last sweep. Until it ticks, there is nothing to reclaim.
    swept: u32,
    roots: usize,
    pub(super) pins: Pins,
}

fn hash(address: usize) -> u64 {
    let product = u128::from(address as u64) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

impl Table {
    pub fn new(context: ContextId) -> Self {
        Self {
            context,
            slots: Vec::new(),
            free: NO_PARENT,
            by_address: HashTable::new(),
            unindexed: Default::default(),
            clock: 0,
            sweep_at: FIRST_SWEEP,
            swept: 0,
            roots: 0,
            pins: Pins::default(),
        }
    }

    /// The address of a valid key's object.
    #[inline]
    pub fn resolve(&mut self, key: Key, what: &str) -> Result<usize> {
        match self.slots.get(key.index as usize) {
            Some(slot)
                if key.context == self.context
                    && slot.generation == key.generation
                    && slot.checked == self.clock =>
            {
                Ok(slot.address)
            }
            // A key passed whole would go through memory, and stall the quick path.
            _ => self.resolve_slowly(key.context, key.index, key.generation, what),
        }
    }

    #[cold]
    #[inline(never)]
    fn resolve_slowly(
        &mut self,
        context: ContextId,
        index: u32,
        generation: u32,
        what: &str,
    ) -> Result<usize> {
        let key = Key {
            context,
            index,
            generation,
        };
        if key.context != self.context {
            let of_hook = [key.context, self.context].map(crate::define::is_hook_table);
            return Err(match of_hook {
                [false, false] => Error::foreign(what),
                _ => Error::foreign(what).because("handles cannot pass into or out of a hook"),
            });
        }
        if self.is_valid(key) {
            return Ok(self.slot(key.index).address);
        }
        let slot = self.slot(key.index);
        let age = slot.generation - key.generation - 1;
        let cause = match slot
            .history
            .checked_shr(age.saturating_mul(2))
            .map(|bits| bits & 3)
        {
            Some(0) => StaleCause::Erased,
            Some(1) => StaleCause::ParentErased,
            Some(2) => StaleCause::Pass,
            _ => StaleCause::Forgotten,
        };
        Err(Error::stale(what, cause))
    }

    pub fn is_valid(&mut self, key: Key) -> bool {
        key.context == self.context
            && self.slot(key.index).generation == key.generation
            && self.check(key.index)
    }

    #[inline]
    fn slot(&self, index: u32) -> &Slot {
        &self.slots[index as usize]
    }

    pub fn key(&self, index: u32) -> Key {
        Key {
            context: self.context,
            index,
            generation: self.slot(index).generation,
        }
    }

    pub fn parent(&self, index: u32) -> u32 {
        self.slot(index).parent
    }

    pub fn root_count(&self) -> usize {
        self.roots
    }

    /// Brings a slot and its ancestors up to the clock, and says whether it is still occupied.
    fn check(&mut self, index: u32) -> bool {
        let mut chain = SmallVec::<[u32; 16]>::new();
        let mut at = index;
        while at != NO_PARENT && self.slot(at).occupied() && self.slot(at).checked != self.clock {
            chain.push(at);
            at = self.parent(at);
        }
        for &at in chain.iter().rev() {
            let slot = self.slot(at);
            match self.slots.get(slot.parent as usize) {
                Some(parent) if parent.cleared > slot.checked => {
                    let cause = parent.cleared_by;
                    self.pins.forget(at);
                    self.vacate(at, cause);
                    let slot = &mut self.slots[at as usize];
                    (slot.cleared, slot.cleared_by) = (self.clock, cause);
                }
                _ => self.slots[at as usize].checked = self.clock,
            }
        }
        self.slot(index).occupied()
    }

    /// Issues a key for an object that has none, under a parent that was just resolved.
    #[inline]
    pub fn insert(&mut self, kind: Kind, address: usize, parent: u32) -> Key {
        if self.free == NO_PARENT && self.slots.len() >= self.sweep_at && self.swept != self.clock {
            self.sweep();
        }
        self.roots += usize::from(parent == NO_PARENT);
        let fresh = Slot {
            address,
            generation: 0,
            parent,
            checked: self.clock,
            cleared: 0,
            history: 0,
            cleared_by: StaleCause::Forgotten,
            kind,
            state: State::Unindexed,
            queued: 1 << kind.queue(),
        };
        let index = self.free;
        let Some(slot) = self.slots.get_mut(index as usize) else {
            let index = self.slots.len() as u32;
            assert!(index != NO_PARENT, "more than 2^32 handles are live");
            if self.slots.len() == self.slots.capacity() {
                // Doubling would leave up to half the table unused.
                self.slots.reserve_exact(self.slots.len() / 4 + 64);
            }
            self.slots.push(fresh);
            self.unindexed[kind.queue()].push(index);
            return Key {
                context: self.context,
                index,
                generation: 0,
            };
        };
        self.free = slot.parent;
        if slot.queued & fresh.queued == 0 {
            self.unindexed[kind.queue()].push(index);
        }
        *slot = Slot {
            generation: slot.generation,
            history: slot.history,
            queued: slot.queued | fresh.queued,
            ..fresh
        };
        self.key(index)
    }

    /// The key of the object at an address, if it has one. A stale slot at that address is no hit.
    pub fn find(&mut self, kind: Kind, address: usize) -> Option<Key> {
        if !self.unindexed[kind.queue()].is_empty() {
            self.index_new_slots(kind.queue());
        }
        loop {
            let index = *self
                .by_address
                .find(hash(address), |&index| self.slot(index).address == address)?;
            if self.slot(index).checked == self.clock || self.check(index) {
                return Some(self.key(index));
            }
        }
    }

    fn index_new_slots(&mut self, queue: usize) {
        for index in std::mem::take(&mut self.unindexed[queue]) {
            let slot = &mut self.slots[index as usize];
            slot.queued &= !(1 << queue);
            if slot.state == State::Unindexed {
                slot.state = State::Indexed;
                let (address, slots) = (slot.address, &self.slots);
                self.by_address
                    .insert_unique(hash(address), index, |&other| {
                        hash(slots[other as usize].address)
                    });
            }
        }
    }

    #[inline(never)]
    fn unindex(&mut self, index: u32) {
        if let Ok(entry) = self
            .by_address
            .find_entry(hash(self.slot(index).address), |&other| other == index)
        {
            entry.remove();
        }
    }

    /// Ends a slot's occupancy, and gives the slot.
    #[inline(always)]
    fn vacate(&mut self, index: u32, cause: StaleCause) -> &mut Slot {
        if self.slot(index).state == State::Indexed {
            self.unindex(index);
        }
        let slot = &mut self.slots[index as usize];
        slot.state = State::Retired;
        slot.generation += 1;
        slot.history = slot.history << 2 | cause as u32;
        if slot.parent == NO_PARENT {
            self.roots -= 1;
        }
        slot
    }

    /// Records the erasure of a valid slot that can have no children.
    #[inline(always)]
    pub fn erase_leaf(&mut self, index: u32) {
        self.drop_pins(index);
        let free = self.free;
        self.free = self.vacate(index, StaleCause::Erased).release(index, free);
    }

    /// Records the erasure of a valid slot and all inside it.
    pub fn erase(&mut self, index: u32) {
        self.drop_pins(index);
        self.clear(index, StaleCause::ParentErased);
        self.vacate(index, StaleCause::Erased);
    }

    /// Makes a valid slot and all inside it stale, as a pass would.
    pub fn retire(&mut self, index: u32) {
        self.drop_pins(index);
        self.clear(index, StaleCause::Pass);
        self.vacate(index, StaleCause::Pass);
    }

    /// Makes everything inside a valid slot stale.
    pub fn clear(&mut self, index: u32, cause: StaleCause) {
        self.drop_pins_inside(index);
        if self.clock == u32::MAX {
            self.sweep();
            self.slots
                .iter_mut()
                .for_each(|slot| (slot.checked, slot.cleared) = (0, 0));
            (self.clock, self.swept) = (0, 0);
        }
        self.clock += 1;
        let slot = &mut self.slots[index as usize];
        (slot.cleared, slot.cleared_by) = (self.clock, cause);
    }

    /// Records a move. Both slots must have been resolved since the clock last ticked.
    pub fn set_parent(&mut self, index: u32, parent: u32) {
        let old = std::mem::replace(&mut self.slots[index as usize].parent, parent);
        self.roots = self.roots + usize::from(parent == NO_PARENT) - usize::from(old == NO_PARENT);
        self.move_pins(index, old, parent);
    }

    /// Reclaims stale slots. It runs only once the table has doubled, so its cost per slot is constant.
    #[cold]
    fn sweep(&mut self) {
        let live = (0..self.slots.len() as u32)
            .filter(|&index| self.check(index))
            .count();
        for index in (0..self.slots.len() as u32).rev() {
            if self.slot(index).state == State::Retired {
                self.free = self.slots[index as usize].release(index, self.free);
            }
        }
        (self.sweep_at, self.swept) = (FIRST_SWEEP.max(2 * live), self.clock);
    }

    /// The valid slots of a kind, with their addresses.
    pub fn live(&mut self, kind: Kind) -> Vec<(Key, usize)> {
        let mut live = Vec::new();
        for index in 0..self.slots.len() as u32 {
            if self.slot(index).kind == kind && self.check(index) {
                live.push((self.key(index), self.slot(index).address));
            }
        }
        live
    }

    /// The ops that have no parent, with their addresses.
    pub fn roots(&self) -> impl Iterator<Item = (Key, usize)> {
        let roots = self
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| slot.occupied() && slot.parent == NO_PARENT);
        roots
            .take(self.roots)
            .map(|(index, slot)| (self.key(index as u32), slot.address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn validity_survives_the_clock_wrapping() {
        let mut table = Table::new(ContextId(1));
        table.clock = u32::MAX - 1;
        let [kept, cleared] = [8, 16].map(|address| table.insert(Kind::Op, address, NO_PARENT));
        let survivor = table.insert(Kind::Block, 24, kept.index);
        for address in [32, 40, 48] {
            assert!(table.is_valid(cleared));
            let child = table.insert(Kind::Block, address, cleared.index);
            table.clear(cleared.index, StaleCause::Pass);
            assert_eq!(
                table.resolve(child, "block").unwrap_err().kind(),
                ErrorKind::Stale(StaleCause::Pass)
            );
        }
        assert!(table.clock < 8);
        assert_eq!(table.resolve(survivor, "block").unwrap(), 24);
    }

    #[test]
    fn stale_slots_are_reclaimed() {
        let mut table = Table::new(ContextId(1));
        let root = table.insert(Kind::Op, 8, NO_PARENT);
        for _ in 0..20 * FIRST_SWEEP {
            assert!(table.is_valid(root));
            table.insert(Kind::Block, 16, root.index);
            table.clear(root.index, StaleCause::Pass);
        }
        assert!(table.slots.len() <= FIRST_SWEEP);
    }
}
