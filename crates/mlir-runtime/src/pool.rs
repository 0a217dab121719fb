//! Runs a loop over a range on rayon's threads.
//!
//! The caller works too, and waits only for pieces that another thread has begun. So a loop
//! finishes even if no helper ever arrives, which is why nested and pooled calls cannot deadlock.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::abi::{PARALLEL_CYCLES, names};
use crate::float_mode::FloatMode;
use crate::workers::{Core, Workers};
use crate::{CallHandle, interrupt};

/// The least work worth claiming at once.
const PIECE_CYCLES: u64 = 4_000;
/// The most work to claim at once, so that a failure or an interrupt is soon seen.
const LONGEST_PIECE_CYCLES: u64 = 200_000_000;
/// A shorter loop inside another stays on its thread while the outer one has work left for the others.
const NESTED_CYCLES: u64 = 4_000_000;
/// How long a thread spins for more work before it sleeps. Waking one takes tens of microseconds.
const SPIN: Duration = Duration::from_micros(200);

/// Does part of a loop, and returns false to cancel what has not begun.
type Task<'a> = dyn Fn(Range<usize>) -> bool + Sync + 'a;

/// A generated loop, which takes its captures and the start and end of a piece.
type Body = unsafe extern "C" fn(*mut u8, i64, i64);

/// The functions that generated code calls, by name.
pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    watch_for_fork();
    crate::symbols![names::PARALLEL => parallel_for]
}

/// # Safety
///
/// `body` must be safe to call with `captures` on disjoint pieces of `0..count`, from any thread.
unsafe extern "C" fn parallel_for(body: Body, captures: *mut u8, count: i64, cycles: u64) {
    if count <= 0 {
        return;
    }
    if is_small(count as usize, cycles) {
        // SAFETY: the caller vouches for `body`.
        return unsafe { body(captures, 0, count) };
    }
    // SAFETY: the caller's promise is passed on.
    unsafe { share(body, captures, count as usize, cycles) }
}

/// Apart from [`parallel_for`], so that a small loop pays for no stack frame.
///
/// # Safety
///
/// As for [`parallel_for`].
#[inline(never)]
unsafe extern "C" fn share(body: Body, captures: *mut u8, count: usize, cycles: u64) {
    let captures = AtomicPtr::new(captures);
    // SAFETY: the caller vouches for `body`.
    run_in_call(count, cycles, &|piece| unsafe {
        body(captures.load(Relaxed), piece.start as i64, piece.end as i64)
    });
}

/// Runs `task` on pieces that cover `0..count`, each as a part of the current call.
pub(crate) fn run_in_call(count: usize, cycles: u64, task: &(impl Fn(Range<usize>) + Sync)) {
    let (call, mode) = (CallHandle::current(), FloatMode::current());
    run(count, cycles, &|piece| {
        let work = || {
            // SAFETY: the mode is that of the calling thread, which runs the same task.
            unsafe { mode.during(|| task(piece)) };
            interrupt::poll() == 0
        };
        // SAFETY: the call lasts until `run` returns.
        unsafe { call.enter(work) }
    });
}

fn is_small(count: usize, cycles: u64) -> bool {
    count < 2 || cycles.saturating_mul(count as u64) < PARALLEL_CYCLES
}

/// How many of `count` items to do at once at most, if one takes `cycles`.
fn longest_piece(count: usize, cycles: u64) -> usize {
    const MOST_PIECES: usize = 1 << 20;
    ((LONGEST_PIECE_CYCLES / cycles.max(1)) as usize).max(count / MOST_PIECES + 1)
}

/// Runs `task` on pieces that cover `0..count`, where one item takes about `cycles`.
///
/// The task must not unwind.
fn run(count: usize, cycles: u64, task: &Task<'_>) {
    let total = cycles.saturating_mul(count as u64);
    let threads = if is_small(count, cycles) || total < NESTED_CYCLES && others_are_busy() {
        1
    } else {
        threads()
            .min(count)
            .min((total / (PARALLEL_CYCLES / 2)) as usize)
    };
    if threads == 1 {
        let longest = longest_piece(count, cycles);
        _ = (0..count)
            .step_by(longest)
            .all(|start| task(start..count.min(start.saturating_add(longest))));
        return;
    }
    // SAFETY: only the lifetime changes. The task is called only for a claimed piece, and this
    // function returns only after every piece is finished.
    let task = unsafe { std::mem::transmute::<&Task<'_>, *const Task<'static>>(task) };
    let job = Arc::new(Job::new(task, count, cycles, threads));
    if is_in_pool() {
        invite(&job, threads - 1);
    } else {
        Board::get().post(&job, threads - 1);
    }
    job.work(0);
    job.wait();
}

thread_local! {
    /// The job that this thread is doing a piece of, if any.
    static ENCLOSING: Cell<*const Job> = const { Cell::new(ptr::null()) };
}

fn others_are_busy() -> bool {
    // SAFETY: `Job::work` sets it only while it borrows the job.
    let job = unsafe { ENCLOSING.get().as_ref() };
    job.is_some_and(|job| job.shares.iter().any(|share| !share.is_empty()))
}

/// Queues helpers on the pool that the caller is in.
fn invite(job: &Arc<Job>, helpers: usize) {
    // In a busy pool nobody takes them, and repeated calls must not pile them up.
    const MOST_UNANSWERED: usize = 16;
    thread_local!(static QUEUED: Arc<()> = Arc::new(()));
    let has_room = |queued: &Arc<()>| Arc::strong_count(queued) <= MOST_UNANSWERED * helpers;
    let Some(queued) = QUEUED.try_with(Arc::clone).ok().filter(has_room) else {
        return;
    };
    for _ in 0..helpers {
        let (job, queued) = (Arc::clone(job), Arc::clone(&queued));
        rayon::spawn(move || {
            drop(queued);
            job.help();
        });
    }
}

fn is_in_pool() -> bool {
    rayon::current_thread_index().is_some() && !FORKED.load(Relaxed)
}

/// The number of threads that a loop started here may use.
pub(crate) fn threads() -> usize {
    if is_in_pool() {
        return rayon::current_num_threads();
    }
    Board::get().workers().map_or(1, Workers::count)
}

/// The items that one thread starts on. Repeated calls give it the same ones, still in its cache.
#[repr(align(128))]
struct Share {
    /// The first grain that is left in the high half, and the end of those left in the low half.
    left: AtomicU64,
}

impl Share {
    fn new(start: u64, end: u64) -> Self {
        let left = (start << 32 | end).into();
        Self { left }
    }

    fn is_empty(&self) -> bool {
        let left = self.left.load(Relaxed);
        left >> 32 == left & u64::from(u32::MAX)
    }

    /// Takes a quarter of what is left, so that pieces shrink and the threads finish together.
    ///
    /// Other threads take from the end. That leaves the owner's stream through memory whole, and
    /// moves the same few items between caches on each call.
    fn claim(&self, is_owner: bool, most: u64) -> Option<Range<usize>> {
        let split = |left: u64| {
            let (start, end) = (left >> 32, left & u64::from(u32::MAX));
            let taken = (end - start).div_ceil(4).min(most);
            match is_owner {
                true => (start..start + taken, left + (taken << 32)),
                false => (end - taken..end, left - taken),
            }
        };
        let rest = |left| {
            Some(split(left))
                .filter(|(piece, _)| !piece.is_empty())
                .map(|(_, rest)| rest)
        };
        let piece = split(self.left.fetch_update(Relaxed, Relaxed, rest).ok()?).0;
        Some(piece.start as usize..piece.end as usize)
    }
}

struct Job {
    task: *const Task<'static>,
    shares: Box<[Share]>,
    count: usize,
    /// The items that are claimed together. There are fewer than 2³² such grains.
    grain: usize,
    most_grains: u64,
    next_seat: AtomicUsize,
    unfinished: AtomicUsize,
    cancelled: AtomicBool,
    caller: Thread,
    core: Core,
}

// SAFETY: the task is `Sync`, and the other fields are thread-safe.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    fn new(task: *const Task<'static>, count: usize, cycles: u64, threads: usize) -> Self {
        let grain = ((PIECE_CYCLES / cycles) as usize).max(count.div_ceil(u32::MAX as usize));
        let edge = |seat: usize| count.div_ceil(grain) as u64 * seat as u64 / threads as u64;
        let share = |seat| Share::new(edge(seat), edge(seat + 1));
        Self {
            task,
            shares: (0..threads).map(share).collect(),
            count,
            grain,
            most_grains: longest_piece(count, cycles).div_ceil(grain) as u64,
            next_seat: 1.into(),
            unfinished: count.into(),
            cancelled: false.into(),
            caller: thread::current(),
            core: Core::current(),
        }
    }

    /// Empties the share at `seat`, then the others. Returns whether that finished the job.
    fn work(&self, seat: usize) -> bool {
        let (before, after) = self.shares.split_at(seat);
        let most = |job: &Self| {
            if job.cancelled.load(Relaxed) {
                u64::MAX
            } else {
                job.most_grains
            }
        };
        let (mut done, outer) = (0, ENCLOSING.replace(self));
        for (turn, share) in after.iter().chain(before).enumerate() {
            while let Some(grains) = share.claim(turn == 0, most(self)) {
                let piece = grains.start * self.grain..(grains.end * self.grain).min(self.count);
                done += piece.len();
                // SAFETY: this piece is still counted in `unfinished`, so `run` has not returned.
                if !self.cancelled.load(Relaxed) && !unsafe { &*self.task }(piece) {
                    self.cancelled.store(true, Relaxed);
                }
            }
        }
        ENCLOSING.set(outer);
        done > 0 && self.unfinished.fetch_sub(done, AcqRel) == done
    }

    fn help(&self) {
        let seat = self.next_seat.fetch_add(1, Relaxed);
        if seat < self.shares.len() && self.work(seat) {
            self.caller.unpark();
        }
    }

    fn wait(&self) {
        let finished = || self.unfinished.load(Acquire) == 0;
        if !spin_until(finished) {
            while !finished() {
                thread::park_timeout(interrupt::PERIOD);
                interrupt::poll();
            }
        }
    }
}

fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..128 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
        }
        // The thread that we wait for may need this core.
        thread::yield_now();
    }
}

/// Where callers outside any pool leave their job for helpers that are still spinning.
struct Board {
    workers: OnceLock<Workers>,
    /// When starting them last came to nothing.
    attempt: Mutex<Option<Instant>>,
    latest: Mutex<Option<Arc<Job>>>,
    posts: AtomicU64,
    /// Helpers that are queued, working or spinning.
    helpers: AtomicUsize,
}

static BOARD: AtomicPtr<Board> = AtomicPtr::new(ptr::null_mut());
static FORKED: AtomicBool = AtomicBool::new(false);

/// Makes a later child of this process start its own threads.
fn watch_for_fork() {
    #[cfg(unix)]
    {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn in_child() {
            FORKED.store(true, Relaxed);
            BOARD.store(ptr::null_mut(), Release);
            interrupt::stop_ticking();
        }
        if !WATCHING.swap(true, Relaxed) {
            // SAFETY: the handler only stores to atomics, which is allowed after `fork`.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    }
}

impl Board {
    fn get() -> &'static Self {
        loop {
            // SAFETY: a published board is never freed.
            if let Some(board) = unsafe { BOARD.load(Acquire).as_ref() } {
                return board;
            }
            let board = Box::into_raw(Box::new(Self {
                workers: OnceLock::new(),
                attempt: Mutex::new(None),
                latest: Mutex::new(None),
                posts: 0.into(),
                helpers: 0.into(),
            }));
            if BOARD
                .compare_exchange(ptr::null_mut(), board, AcqRel, Acquire)
                .is_err()
            {
                // SAFETY: it came from `Box::into_raw` and was not published.
                drop(unsafe { Box::from_raw(board) });
            }
        }
    }

    fn workers(&self) -> Option<&Workers> {
        const PAUSE: Duration = Duration::from_millis(10);
        if self.workers.get().is_none() {
            let mut attempt = self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
            if self.workers.get().is_none() && attempt.is_none_or(|last| last.elapsed() > PAUSE) {
                match Workers::start(FORKED.load(Relaxed)) {
                    Some(workers) => _ = self.workers.set(workers),
                    None => *attempt = Some(Instant::now()),
                }
            }
        }
        self.workers.get()
    }

    fn latest(&self) -> MutexGuard<'_, Option<Arc<Job>>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post(&'static self, job: &Arc<Job>, wanted: usize) {
        *self.latest() = Some(Arc::clone(job));
        self.posts.fetch_add(1, SeqCst);
        let Some(workers) = self.workers.get() else {
            return;
        };
        // Idle helpers leave meanwhile, so their number may never reach `wanted`.
        for _ in (0..wanted).take_while(|_| self.enlist(wanted)) {
            workers.spawn(move || self.serve(wanted));
            // It may have been woken on this core, and must run in order to leave.
            thread::yield_now();
        }
    }

    fn enlist(&self, wanted: usize) -> bool {
        let add = |helpers| (helpers < wanted).then_some(helpers + 1);
        self.helpers.fetch_update(SeqCst, SeqCst, add).is_ok()
    }

    /// Helps with each posted job, until none comes for a while.
    fn serve(&self, wanted: usize) {
        loop {
            let seen = self.posts.load(SeqCst);
            let job = self.latest().clone();
            if let Some(job) = job {
                job.core.leave();
                job.help();
            }
            let posted = || self.posts.load(SeqCst) != seen;
            if spin_until(posted) {
                continue;
            }
            self.helpers.fetch_sub(1, SeqCst);
            // A job posted just now may have counted on this helper.
            if !(posted() && self.enlist(wanted)) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rayon::prelude::*;

    use super::*;

    fn visits(count: usize, cycles: u64) -> Vec<usize> {
        let seen: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
        run(count, cycles, &|piece| {
            seen[piece]
                .iter()
                .for_each(|item| _ = item.fetch_add(1, Relaxed));
            true
        });
        seen.into_iter().map(AtomicUsize::into_inner).collect()
    }

    fn pool(threads: usize) -> rayon::ThreadPool {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    }

    #[test]
    fn every_item_runs_once() {
        let five = pool(5);
        for count in [0, 1, 2, 3, 17, 1000, 65_537] {
            for cycles in [0, 1, 100, u64::MAX] {
                assert_eq!(visits(count, cycles), vec![1; count]);
                assert_eq!(five.install(|| visits(count, cycles)), vec![1; count]);
            }
        }
    }

    #[test]
    fn more_items_than_a_share_can_count() {
        let (count, done) = (isize::MAX as usize, AtomicUsize::new(0));
        pool(3).install(|| {
            run(count, 1, &|piece| {
                (done.fetch_add(piece.len(), Relaxed), true).1
            })
        });
        assert_eq!(done.into_inner(), count);
    }

    #[test]
    fn small_work_stays_on_the_caller() {
        let caller = thread::current().id();
        let pieces = Mutex::new(Vec::new());
        run(100, 10, &|piece| {
            pieces.lock().unwrap().push((thread::current().id(), piece));
            true
        });
        assert_eq!(pieces.into_inner().unwrap(), [(caller, 0..100)]);
    }

    #[test]
    fn a_callers_pool_supplies_every_thread() {
        let three = pool(3);
        let members: HashSet<_> = three
            .broadcast(|_| thread::current().id())
            .into_iter()
            .collect();
        let used = Mutex::new(HashSet::new());
        three.install(|| {
            (0..16).into_par_iter().for_each(|_| {
                run(8, 1 << 20, &|_| {
                    used.lock().unwrap().insert(thread::current().id());
                    visits(100, 1 << 20) == [1; 100]
                });
            });
        });
        assert!(used.into_inner().unwrap().is_subset(&members));
    }

    #[test]
    fn a_helper_joins_while_the_caller_is_busy() {
        let meeting = std::sync::Barrier::new(2);
        pool(2).install(|| run(2, 1 << 20, &|_| (meeting.wait(), true).1));
    }

    #[test]
    fn a_failure_cancels_the_rest() {
        let begun = AtomicUsize::new(0);
        pool(2).install(|| run(1000, 1 << 20, &|_| (begun.fetch_add(1, Relaxed), false).1));
        assert!((1..=2).contains(&begun.into_inner()));
    }
}
