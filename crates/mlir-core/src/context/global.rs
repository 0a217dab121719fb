//! What all contexts share: the dialect registry, the thread pool and the list of live contexts.

use crate::{ContextId, native, stack, sys};
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};

struct Shared<T>(T);

// SAFETY: this wraps only the registry, which is never changed once filled, and a thread pool,
// which does its own locking.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn registry() -> sys::MlirDialectRegistry {
    // SAFETY: the registry is new, and is never destroyed.
    static REGISTRY: LazyLock<Shared<sys::MlirDialectRegistry>> = LazyLock::new(|| unsafe {
        let registry = sys::mlirDialectRegistryCreate();
        sys::mlirRegisterAllDialects(registry);
        Shared(registry)
    });
    REGISTRY.0
}

pub(crate) fn register_passes() {
    static ONCE: Once = Once::new();
    // SAFETY: this fills MLIR's global pass registry once, before anything reads it.
    ONCE.call_once(|| unsafe {
        sys::mlirRegisterAllPasses();
        crate::native::mlirCoreRegisterCanonicalizeChosen();
    });
}

/// The pool for the cores that this thread may use, which the threads that it starts inherit.
///
/// A forked child has lost its parent's threads, so it gets a new pool.
pub(super) fn thread_pool() -> sys::MlirLlvmThreadPool {
    type Pools = BTreeMap<(u32, u32), Shared<sys::MlirLlvmThreadPool>>;
    static POOLS: Mutex<Pools> = Mutex::new(BTreeMap::new());
    let cores = native::mlirCoreUsableCores();
    let create = || Shared(native::mlirCoreThreadPoolCreate(cores, stack::FOR_A_WORKER));
    lock(&POOLS)
        .entry((std::process::id(), cores))
        .or_insert_with(create)
        .0
}

pub(super) struct LiveContexts {
    issued: u32,
    pub by_address: Vec<(usize, ContextId)>,
}

pub(super) static LIVE: Mutex<LiveContexts> = Mutex::new(LiveContexts {
    issued: 0,
    by_address: Vec::new(),
});

impl LiveContexts {
    pub fn add(&mut self, raw: sys::MlirContext) -> ContextId {
        self.issued = self
            .issued
            .checked_add(1)
            .expect("more than 2^32 contexts were created");
        self.by_address
            .push((raw.ptr.addr(), ContextId(self.issued)));
        ContextId(self.issued)
    }
}
