//! Places the temporaries of a run in one block of memory, so that a call allocates once.

use std::collections::HashMap;

use mlir_core::{Context, Type};

use super::groups::Launch;
use super::program::{Memory, MemoryId, Program, Scalar};
use crate::ir::Expr;
use crate::model::{Inputs, Role};

/// More than any system can give, yet thousands of these do not overflow.
const TOO_MANY_BYTES: i64 = 1 << 50;
/// Slots start on cache lines, and not a whole number of pages apart, which would confuse their
/// loads and stores.
const STAGGER: i64 = 5 * 64;
/// A product of bytes reads four at a time.
const OVERRUN: i64 = 3;
const PAGE: i64 = 4 << 10;

pub(super) struct Arena {
    /// The byte at which each slot starts, and then the end of the last.
    pub edges: Vec<Expr>,
    pub slots: HashMap<MemoryId, usize>,
}

/// Room for one temporary at a time.
struct Slot {
    bytes: Expr,
    likely_bytes: i64,
    /// The last launch that needs what it holds.
    busy_until: usize,
    tenants: Vec<MemoryId>,
}

impl Program {
    /// It does not overflow.
    fn bytes(&self, memory: MemoryId, ctx: &Context) -> Expr {
        let whole = self.memories[memory].1;
        if self.buffer(whole).role == Role::Band {
            return 0.into();
        }
        let mut factors = self.sizes(whole);
        factors.push(self.buffer(whole).element.bytes().into());
        if let Some(known) = factors.iter().map(Expr::known).collect::<Option<Vec<_>>>() {
            return known
                .into_iter()
                .fold(1, i64::saturating_mul)
                .min(TOO_MANY_BYTES)
                .into();
        }
        let as_float = |factor: &Expr| {
            let wide = Type::integer(ctx, 64).expect("it is a valid width");
            factor
                .convert("arith.index_cast", wide)
                .convert("arith.uitofp", Type::f64(ctx))
        };
        let roughly = factors
            .iter()
            .map(as_float)
            .reduce(|a, b| a * b)
            .expect("there is a factor");
        roughly
            .lt(TOO_MANY_BYTES as f64)
            .select(Expr::product(factors), TOO_MANY_BYTES)
    }

    /// The places of the memories of one `kind`. Only temporaries take turns in them.
    pub fn arena(&self, launches: &[Launch], kind: &Memory, ctx: &Context) -> Arena {
        let (mut lives, mut in_order) = (HashMap::new(), Vec::new());
        for (at, launch) in launches.iter().enumerate() {
            let flag = launch.condition.and_then(|id| match self.scalars[id] {
                Scalar::Element(array) => Some(array),
                _ => None,
            });
            for array in Inputs::of(&launch.group.nests)
                .buffers
                .into_iter()
                .chain(flag)
            {
                let memory = self.buffer(array).origin;
                if self.memory(array) == kind && lives.insert(memory, at).is_none() {
                    in_order.push((at, memory));
                }
            }
        }
        let mut slots: Vec<Slot> = Vec::new();
        for (first, memory) in in_order {
            let bytes = self.bytes(memory, ctx);
            let likely_bytes = bytes
                .known()
                .unwrap_or_else(|| self.likely_bytes(self.memories[memory].1));
            // The closest fit, and of those the one that is most likely still in cache.
            let misfit = |slot: &&mut Slot| {
                (
                    slot.likely_bytes < likely_bytes,
                    slot.likely_bytes.abs_diff(likely_bytes),
                    first - slot.busy_until,
                )
            };
            let free = slots
                .iter_mut()
                .filter(|slot| slot.busy_until < first && *kind == Memory::Temporary);
            let busy_until = lives[&memory];
            match free.min_by_key(misfit) {
                Some(slot) => {
                    (slot.bytes, slot.likely_bytes) =
                        (slot.bytes.max(bytes), slot.likely_bytes.max(likely_bytes));
                    slot.busy_until = busy_until;
                    slot.tenants.push(memory);
                }
                None => slots.push(Slot {
                    bytes,
                    likely_bytes,
                    busy_until,
                    tenants: vec![memory],
                }),
            }
        }
        let mut arena = Arena {
            edges: vec![0.into()],
            slots: HashMap::new(),
        };
        for (number, slot) in slots.into_iter().enumerate() {
            (arena.slots).extend(slot.tenants.into_iter().map(|memory| (memory, number)));
            let gap = if slot.likely_bytes >= PAGE {
                STAGGER
            } else {
                OVERRUN
            };
            let end = &arena.edges[number] + ((slot.bytes + (63 + gap)) & -64);
            arena.edges.push(end.min(TOO_MANY_BYTES));
        }
        arena
    }
}
