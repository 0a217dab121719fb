//! The machine code of generated pieces, which programs share: in this process, and through the cache.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use mlir_runtime::abi::Deferred;

use super::Libraries;
use crate::abandon::STACK_BYTES;
use crate::artifact::Key;
use crate::codegen::Piece;
use crate::engine::{Linked, Unit};
use crate::{Cache, Error, Result, Target};

/// How many pieces outlive their programs.
const MOST_RECENT: usize = 256;

struct Object {
    bytes: Vec<u8>,
    /// Code for another kind of machine is only written to files.
    linked: Option<Linked>,
}

/// By key, oldest first.
static RECENT: Mutex<VecDeque<(String, Arc<Object>)>> = Mutex::new(VecDeque::new());

/// Makes `object`, or else the one that has `key`, the newest.
fn remember(key: &str, object: Option<&Arc<Object>>) -> Option<Arc<Object>> {
    // It is not waited for without end, since a `fork` may have lost the thread that holds it.
    let mut recent = (0..100).find_map(|_| {
        RECENT
            .try_lock()
            .inspect_err(|_| std::thread::yield_now())
            .ok()
    })?;
    let known = recent.iter().position(|entry| entry.0 == key);
    let entry = known
        .and_then(|place| recent.remove(place))
        .or_else(|| Some((key.into(), object?.clone())))?;
    if recent.len() == MOST_RECENT {
        recent.pop_front();
    }
    recent.push_back(entry.clone());
    Some(entry.1)
}

/// A piece of one program, which gets its code when that is first asked for.
pub(crate) struct Part {
    pub piece: Piece,
    target: Arc<Target>,
    cache: Option<Cache>,
    /// Its object file, if it came with a saved program.
    saved: Option<Vec<u8>>,
    object: OnceLock<Arc<Object>>,
}

impl Part {
    pub fn new(
        piece: Piece,
        target: &Arc<Target>,
        cache: Option<&Cache>,
        saved: Option<Vec<u8>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            piece,
            target: target.clone(),
            cache: cache.cloned(),
            saved,
            object: OnceLock::new(),
        })
    }

    fn read_or_compile(&self) -> Result<Vec<u8>> {
        let (key, cache) = (Key::of(&self.piece.key), self.cache.as_ref());
        if let Some(bytes) = self.saved.clone().or_else(|| cache?.get(key)) {
            return Ok(bytes);
        }
        // A call may come from a thread with little stack.
        let compile = || Unit::of_piece(&self.piece, &self.target)?.into_object();
        let bytes = stacker::maybe_grow(STACK_BYTES / 8, STACK_BYTES, compile)?;
        cache.map(|cache| cache.put(key, &bytes));
        Ok(bytes)
    }

    /// Its code, if this process has that already.
    fn known(&self) -> Option<&Arc<Object>> {
        self.object.get().or_else(|| {
            let object = remember(&self.piece.key, None)?;
            Some(self.object.get_or_init(|| object))
        })
    }

    /// No lock is held meanwhile, so two threads may both do the work.
    fn get(&self) -> Result<&Object> {
        if let Some(object) = self.known() {
            return Ok(object);
        }
        let bytes = self.read_or_compile()?;
        let link = || Linked::new(&bytes, &|name| Libraries::default().lookup(name));
        let linked = self.target.runs_here().then(link).transpose()?;
        let object = Arc::new(Object { bytes, linked });
        let object = remember(&self.piece.key, Some(&object)).unwrap_or(object);
        Ok(self.object.get_or_init(|| object))
    }

    pub fn object(&self) -> Result<&[u8]> {
        Ok(&self.get()?.bytes)
    }

    pub fn address(&self) -> Result<NonNull<c_void>> {
        let linked = self.get()?.linked.as_ref();
        (linked.expect("only the host's code is run")).lookup(&self.piece.symbol())
    }

    pub fn deferred(self: &Arc<Self>) -> Deferred {
        let part = self.clone();
        Deferred::new(Box::new(move || part.address().map_err(Error::into_fault)))
    }
}

/// The parts that no thread has taken, and how many helpers are looking for more.
#[derive(Default)]
struct Backlog {
    parts: Vec<Arc<Part>>,
    helpers: usize,
}

/// Runs `work`, while other threads give their code to the parts that it hands over, and then helps
/// them. They stop early if `go_on` fails.
pub(crate) fn compile_beside<T>(
    go_on: impl Fn() -> Result<()> + Sync,
    work: impl FnOnce(&dyn Fn(&Arc<Part>)) -> Result<T>,
) -> Result<T> {
    let backlog = Mutex::new(Backlog::default());
    let lock = || backlog.lock().unwrap_or_else(PoisonError::into_inner);
    let take_longest = |is_helper: bool| {
        let Backlog { parts, helpers } = &mut *lock();
        let longest = (0..parts.len()).max_by_key(|&at| parts[at].piece.text.len());
        *helpers -= usize::from(is_helper && longest.is_none());
        longest.map(|at| parts.swap_remove(at))
    };
    let help = |is_helper| -> Result<()> {
        while let Some(part) = take_longest(is_helper) {
            go_on()?;
            part.get()?;
        }
        Ok(())
    };
    let threads = LazyCell::new(|| mlir_runtime::wanted_threads().unwrap_or(1));
    std::thread::scope(|scope| {
        let hand_over = |part: &Arc<Part>| {
            if part.known().is_some() {
                return;
            }
            let mut backlog = lock();
            backlog.parts.push(part.clone());
            if backlog.helpers + 1 < *threads {
                backlog.helpers += 1;
                drop(backlog);
                let core = mlir_runtime::Core::current();
                // What a helper fails at, or is not there for, is left to this thread.
                _ = std::thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, move || (core.leave(), help(true)));
                std::thread::yield_now();
            }
        };
        let outcome = work(&hand_over).and_then(|outcome| help(false).map(|()| outcome));
        lock().parts.clear();
        outcome
    })
}

/// Gives each of `parts` its code.
pub(crate) fn compile_all(
    parts: &[Arc<Part>],
    go_on: impl Fn() -> Result<()> + Sync,
) -> Result<()> {
    compile_beside(go_on, |hand_over| {
        parts.iter().for_each(hand_over);
        Ok(())
    })
}
