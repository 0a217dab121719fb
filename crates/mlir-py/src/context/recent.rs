//! The objects of the types and attributes that were met last. Programs use the same few over and over.
//!
//! An object keeps its context alive, so they are kept only while a `with` block does that anyway.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use hashbrown::DefaultHashBuilder;
use pyo3::prelude::*;

use super::entity::{Entity, Uniqued};
use crate::calls::Any;
use crate::gil::GilCell;

const SETS: usize = 512;

/// The flag tells the broadest class of an entity from its most specific one.
pub type Key = (Entity, bool);
type Entry = Option<(Key, Py<PyAny>)>;

#[derive(Default)]
struct Recent {
    hasher: DefaultHashBuilder,
    /// Empty, or two entries for each hash, the newer first.
    sets: Vec<[Entry; 2]>,
}

static RECENT: LazyLock<GilCell<Recent>> = LazyLock::new(GilCell::default);

#[inline]
pub fn find(py: Python<'_>, key: Key) -> Option<Any<'_>> {
    RECENT.with(py, |recent| {
        let set = recent
            .sets
            .get(recent.hasher.hash_one(key) as usize % SETS)?;
        let (_, object) = set.iter().flatten().find(|(held, _)| *held == key)?;
        Some(object.bind(py).clone())
    })
}

pub fn holds(object: &Any<'_>) -> bool {
    let entity = object
        .cast::<Uniqued>()
        .ok()
        .and_then(|object| Some(object.get().0.get()?.1));
    let is_held = |key| find(object.py(), key).is_some_and(|held| held.is(object));
    entity.is_some_and(|entity| is_held((entity, false)) || is_held((entity, true)))
}

pub fn keep(key: Key, object: &Any<'_>) {
    let oldest = RECENT.with(object.py(), |recent| {
        recent.sets.resize_with(SETS, Default::default);
        let set = &mut recent.sets[recent.hasher.hash_one(key) as usize % SETS];
        set.swap(0, 1);
        set[0].replace((key, object.clone().unbind()))
    });
    drop(oldest);
}

/// Call when a context's `with` block ends, or when an entity may get another class.
pub fn forget(py: Python<'_>) {
    super::remembered::forget(py);
    drop(RECENT.with(py, |recent| std::mem::take(&mut recent.sets)));
}
