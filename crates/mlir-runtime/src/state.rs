//! The state of one call: what it has allocated, and whether it has failed.
//!
//! Generated code finds the state through a thread-local pointer. When something fails it records
//! why and returns, and each caller, seeing the mark, returns in turn.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::abi::{Origin, names};
use crate::interrupt::InterruptCheck;
use crate::{Block, ErrorKind, Fault, symbols};

/// An index into a program's sites.
pub type SiteId = i64;
pub(crate) const NO_SITE: SiteId = -1;

/// A place in the source where a call can fail.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Site {
    pub kind: ErrorKind,
    /// The message, cut where each of the two values that the check reports belongs.
    pub parts: Vec<String>,
    pub location: Option<String>,
}

impl Site {
    pub fn message(&self, values: [impl ToString; 2]) -> String {
        let mut message = self.parts.first().cloned().unwrap_or_default();
        for (value, part) in values.iter().zip(self.parts.iter().skip(1)) {
            message += &value.to_string();
            message += part;
        }
        message
    }
}

/// Why a call ended early.
pub enum Failure {
    /// The site's check did not hold, for these values.
    Check([i64; 2]),
    Other(Fault),
}

#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes
            .iter()
            .for_each(|&byte| self.write_usize(self.0 as usize ^ usize::from(byte)));
    }

    fn write_usize(&mut self, address: usize) {
        let mixed = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = mixed ^ (mixed >> 32);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

struct Entry {
    block: Block,
    /// The thread that allocated it, and how many blocks that thread had allocated before.
    thread: usize,
    serial: u64,
    kept: bool,
}

#[derive(Default)]
struct Ledger {
    blocks: HashMap<usize, Entry, BuildHasherDefault<AddressHasher>>,
    lent: Vec<Lent>,
    /// The first failure only.
    failure: Option<(SiteId, Failure)>,
}

/// A box that generated code holds by its address.
struct Lent(*mut dyn Send);

// SAFETY: it stands for a box of what is `Send`.
unsafe impl Send for Lent {}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: the box was never taken back, and its call has ended.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

/// Gives `value` to generated code. If the call ends before it is taken back, it is dropped.
pub(crate) fn lend<T: Send + 'static>(value: T) -> *mut T {
    let raw = Box::into_raw(Box::new(value));
    CallState::with_current(|call| call.map(|call| call.ledger().lent.push(Lent(raw))));
    raw
}

/// # Safety
/// `raw` came from [`lend`] in this call, and is not used again.
pub(crate) unsafe fn take_back<T>(raw: *mut T) -> Box<T> {
    let forget = |call: &CallState| {
        let is_it = |lent: &mut Lent| lent.0.addr() == raw.addr();
        (call.ledger().lent.extract_if(.., is_it)).for_each(std::mem::forget)
    };
    CallState::with_current(|call| call.map(forget));
    // SAFETY: this function's contract.
    unsafe { Box::from_raw(raw) }
}

/// Dropping it frees every block that the call still holds.
#[derive(Default)]
pub struct CallState {
    failed: AtomicBool,
    /// Blocks then belong to the code alone, as if they came from the C library.
    owns_nothing: bool,
    /// The host's check, and the thread that made the call.
    interrupt: Option<(NonNull<InterruptCheck>, usize)>,
    /// Made on first use: most calls neither allocate nor fail.
    ledger: OnceLock<Box<Mutex<Ledger>>>,
}

thread_local! {
    static CURRENT: Cell<*const CallState> = const { Cell::new(std::ptr::null()) };
    static SITE: Cell<SiteId> = const { Cell::new(NO_SITE) };
    static SERIAL: Cell<u64> = const { Cell::new(0) };
}

/// A number that no other running thread has.
#[inline]
fn this_thread() -> usize {
    SERIAL.with(|serial| serial.as_ptr().addr())
}

impl CallState {
    /// The state of a call that this thread is about to make.
    ///
    /// # Safety
    /// `check` must outlive the state.
    #[inline]
    pub unsafe fn new(check: Option<&InterruptCheck>) -> Self {
        Self {
            interrupt: check.map(|check| (NonNull::from(check), this_thread())),
            ..Self::default()
        }
    }

    pub fn owning_nothing() -> Self {
        Self {
            owns_nothing: true,
            ..Self::default()
        }
    }

    pub fn is_interruptible(&self) -> bool {
        self.interrupt.is_some()
    }

    /// The host's check, if this is the thread that made the call.
    pub fn interrupt_check(&self) -> Option<&InterruptCheck> {
        let (check, _) = self
            .interrupt
            .filter(|&(_, thread)| thread == this_thread())?;
        // SAFETY: the check outlives the state.
        Some(unsafe { check.as_ref() })
    }

    /// Runs `code` as this call.
    #[inline]
    pub fn run<T>(&self, code: impl FnOnce() -> T) -> T {
        // SAFETY: `self` is borrowed for as long as `code` runs.
        unsafe { CallHandle(self).enter(code) }
    }

    /// Runs a program's constructors or destructors, whose memory its globals may keep.
    pub fn run_alone(sites: &[Site], code: impl FnOnce()) -> Result<(), Fault> {
        let call = Self::default();
        call.run(code);
        call.release_blocks();
        match call.failed() {
            true => Err(call.take_fault(sites)),
            false => Ok(()),
        }
    }

    /// Gives `action` the call that this thread is part of, if any.
    pub fn with_current<T>(action: impl FnOnce(Option<&Self>) -> T) -> T {
        // SAFETY: the pointer is only set while its state is alive.
        action(unsafe { CURRENT.get().as_ref() })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger
            .get_or_init(Box::default)
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    pub fn fail(&self, site: SiteId, failure: Failure) {
        let mut ledger = self.ledger();
        if ledger.failure.is_none() {
            ledger.failure = Some((site, failure));
        }
        self.failed.store(true, Ordering::Relaxed);
    }

    /// The site that generated code last announced on this thread.
    pub fn take_site() -> SiteId {
        SITE.replace(NO_SITE)
    }

    /// Why the call failed.
    #[cold]
    pub fn take_fault(&self, sites: &[Site]) -> Fault {
        let failure = self.ledger().failure.take();
        let site = failure
            .as_ref()
            .and_then(|(id, _)| sites.get(usize::try_from(*id).ok()?));
        let error = match (failure, site) {
            (Some((_, Failure::Other(error))), _) => error,
            (Some((_, Failure::Check(values))), Some(site)) => {
                Fault::new(site.kind, site.message(values))
            }
            _ => Fault::new(ErrorKind::Kernel, "an assertion failed"),
        };
        let location = site.and_then(|site| site.location.clone());
        Fault { location, ..error }
    }

    /// Makes the call the owner of `block`.
    pub fn adopt(&self, block: Block) -> *mut u8 {
        let start = block.start();
        let entry = Entry {
            block,
            thread: this_thread(),
            serial: SERIAL.replace(SERIAL.get() + 1),
            kept: false,
        };
        self.ledger().blocks.insert(start.addr(), entry);
        start
    }

    /// Takes the block that starts at `address` away from the call.
    pub(crate) fn claim(&self, address: usize) -> Option<Block> {
        self.ledger.get()?;
        Some(self.ledger().blocks.remove(&address)?.block)
    }

    /// Leaves the remaining blocks allocated, because a global may point to them.
    pub fn release_blocks(&self) {
        if self.ledger.get().is_some() {
            (self.ledger().blocks.drain()).for_each(|(_, entry)| _ = entry.block.release());
        }
    }
}

/// Lets another thread take part in a call.
#[derive(Clone, Copy)]
pub struct CallHandle(*const CallState);

// SAFETY: a `CallState` holds only what is `Sync` or points to such, and the methods that reach it are unsafe.
unsafe impl Send for CallHandle {}
// SAFETY: as for `Send`.
unsafe impl Sync for CallHandle {}

impl CallHandle {
    /// The call that this thread is part of.
    pub fn current() -> Self {
        Self(CURRENT.get())
    }

    /// Runs `code` as part of the call.
    ///
    /// # Safety
    /// The call must not end before `code` does.
    #[inline]
    pub unsafe fn enter<T>(self, code: impl FnOnce() -> T) -> T {
        struct Restore(*const CallState);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(self.0));
        code()
    }

    /// Whether any thread of the call has failed.
    ///
    /// # Safety
    /// The call must not have ended.
    pub unsafe fn failed(self) -> bool {
        // SAFETY: the caller guarantees that the state is alive.
        unsafe { self.0.as_ref() }.is_some_and(CallState::failed)
    }
}

/// Records a failure in the current call.
pub fn report(site: SiteId, failure: Failure) {
    CallState::with_current(|call| match call {
        Some(call) => call.fail(site, failure),
        // Code that was entered through a bare address has nobody to return an error to.
        None => {
            eprintln!("a kernel failed outside `Engine::catch_failures`");
            std::process::abort()
        }
    })
}

extern "C" fn fail(site: SiteId, first: i64, second: i64) {
    report(site, Failure::Check([first, second]));
}

extern "C" fn failed() -> u8 {
    // SAFETY: the current call has not ended.
    u8::from(unsafe { CallHandle::current().failed() })
}

extern "C" fn at(site: SiteId) {
    SITE.set(site);
}

extern "C" fn malloc(size: usize) -> *mut u8 {
    aligned_alloc(1, size)
}

pub(crate) extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut u8 {
    let site = CallState::take_site();
    let Some(block) = Block::new(size, alignment) else {
        let error = Fault::new(ErrorKind::Kernel, format!("cannot allocate {size} bytes"));
        report(site, Failure::Other(error));
        return std::ptr::null_mut();
    };
    CallState::with_current(|call| match call {
        Some(call) if !call.owns_nothing => call.adopt(block),
        _ => block.release(),
    })
}

/// # Safety
/// `start` is null, an [`Origin`], or memory from [`malloc`] or the C library that is not used again.
pub(crate) unsafe extern "C" fn free(start: *mut u8) {
    let site = CallState::take_site();
    let what = match start.addr() {
        Origin::GLOBAL => "a global",
        Origin::READ_ONLY_ARGUMENT | Origin::WRITABLE_ARGUMENT => {
            "an argument, which belongs to its caller"
        }
        address => {
            if CallState::with_current(|call| call?.claim(address)).is_none() {
                // SAFETY: it is not the call's, so by this function's contract it is the C library's.
                unsafe { libc::free(start.cast()) };
            }
            return;
        }
    };
    report(
        site,
        Failure::Other(Fault::new(
            ErrorKind::Kernel,
            format!("the kernel tried to deallocate {what}"),
        )),
    );
}

extern "C" fn mark() -> u64 {
    SERIAL.get()
}

extern "C" fn keep(start: usize) {
    CallState::with_current(|call| {
        call?.ledger().blocks.get_mut(&start)?.kept = true;
        Some(())
    });
}

/// # Safety
/// The blocks that this thread has given the call since `mark` are not used again, unless they were kept.
unsafe extern "C" fn sweep(mark: u64) {
    let thread = this_thread();
    let stays = |_: &usize, entry: &mut Entry| {
        entry.thread != thread || std::mem::take(&mut entry.kept) || entry.serial < mark
    };
    CallState::with_current(|call| call.map(|call| call.ledger().blocks.retain(stays)));
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    symbols![
        names::FAIL => fail,
        names::FAILED => failed,
        names::AT => at,
        names::MALLOC => malloc,
        names::ALIGNED_ALLOC => aligned_alloc,
        names::FREE => free,
        names::MARK => mark,
        names::KEEP => keep,
        names::SWEEP => sweep,
    ]
}
