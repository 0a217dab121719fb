//! Starts the threads for callers that are in no pool: as many as the system has room for.

use std::sync::mpsc::{Sender, channel};
use std::thread;

use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

pub(crate) enum Workers {
    Global,
    /// After `fork`, rayon's global pool has lost its threads and cannot be made again.
    Own(ThreadPool),
}

/// How many threads the process should work on. It is `None` if it may use only one core for now.
pub fn wanted_threads() -> Option<usize> {
    let asked = std::env::var("RAYON_NUM_THREADS").ok();
    match asked.and_then(|text| text.parse().ok()) {
        Some(count @ 1..) => Some(rayon::max_num_threads().min(count)),
        // The caller may be pinned only for the moment.
        _ => Cores::of_process().usable().filter(|&count| count > 1),
    }
}

impl Workers {
    /// `None` if only the calling thread can work for now.
    ///
    /// rayon gives up for good if one thread fails to start. So the threads start first, and wait.
    pub fn start(is_forked: bool) -> Option<Self> {
        let cores = Cores::of_process();
        let wanted = wanted_threads()?;
        let mut waiting: Vec<_> = (0..wanted).map_while(|_| waiting_thread(cores)).collect();
        if waiting.len() < wanted {
            // Memory is short, and the kernel will need some too.
            for (seat, thread) in waiting.split_off(waiting.len() / 4) {
                drop(seat);
                drop(thread.join());
            }
        }
        let builder =
            ThreadPoolBuilder::new().num_threads(Some(waiting.len()).filter(|&count| count > 0)?);
        let builder = builder.spawn_handler(|worker| {
            let (seat, _) = waiting.pop().expect("a thread waits for each worker");
            seat.send(worker)
                .map_err(|_| std::io::ErrorKind::BrokenPipe.into())
        });
        if is_forked {
            return builder.build().ok().map(Self::Own);
        }
        // This fails if the application has made the global pool, which then serves.
        drop(builder.build_global());
        Some(Self::Global)
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Global => rayon::current_num_threads(),
            Self::Own(pool) => pool.current_num_threads(),
        }
    }

    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        match self {
            Self::Global => rayon::spawn(work),
            Self::Own(pool) => pool.spawn(work),
        }
    }
}

/// A thread that runs the worker that it is sent, or ends if none comes.
fn waiting_thread(cores: Cores) -> Option<(Sender<ThreadBuilder>, thread::JoinHandle<()>)> {
    let (seat, worker) = channel::<ThreadBuilder>();
    let run = move || {
        cores.adopt();
        if let Ok(worker) = worker.recv() {
            worker.run();
        }
    };
    Some((seat, thread::Builder::new().spawn(run).ok()?))
}

/// The cores on which the calling thread or the process's first may run. A new thread would
/// inherit only the caller's.
#[derive(Clone, Copy)]
struct Cores(#[cfg(target_os = "linux")] libc::cpu_set_t);

#[cfg(target_os = "linux")]
impl Cores {
    fn of_thread(id: libc::pid_t) -> Self {
        // SAFETY: a set is plain bits, and the call is told its size. If it fails, the set is empty.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(id, size_of_val(&set), &mut set);
            Self(set)
        }
    }

    fn of_process() -> Self {
        let (Self(mut set), Self(first)) = (
            Self::of_thread(0),
            Self::of_thread(std::process::id() as libc::pid_t),
        );
        for core in 0..8 * size_of_val(&set) {
            // SAFETY: the number is within the sets.
            unsafe {
                if libc::CPU_ISSET(core, &first) {
                    libc::CPU_SET(core, &mut set);
                }
            }
        }
        Self(set)
    }

    fn adopt(self) {
        // SAFETY: the call is told the set's size. If it fails, the thread stays where it is.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }

    /// How many threads can run at once on these cores, within the process's quota.
    fn usable(self) -> Option<usize> {
        // SAFETY: the set is initialized.
        if unsafe { libc::CPU_COUNT(&self.0) } == 1 {
            return Some(1);
        }
        let own = Self::of_thread(0);
        self.adopt();
        let count = thread::available_parallelism();
        own.adopt();
        count.ok().map(usize::from)
    }
}

/// The core that a thread was on.
#[derive(Clone, Copy, PartialEq)]
pub struct Core(Option<usize>);

impl Core {
    pub fn current() -> Self {
        #[cfg(target_os = "linux")]
        // SAFETY: it only asks for a number.
        return Self(unsafe { libc::sched_getcpu() }.try_into().ok());
        #[cfg(not(target_os = "linux"))]
        Self(None)
    }

    /// Moves a helper off this core, which the thread that it helps is using. A system that saves
    /// power may otherwise leave both there for longer than a short job takes.
    pub fn leave(self) {
        #[cfg(target_os = "linux")]
        if let Some(core) = self
            .0
            .filter(|&core| self == Self::current() && core < 8 * size_of::<Cores>())
        {
            let own = Cores::of_thread(0);
            let mut others = own;
            // SAFETY: the number is within the set.
            unsafe { libc::CPU_CLR(core, &mut others.0) };
            others.adopt();
            own.adopt();
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Cores {
    fn of_process() -> Self {
        Self()
    }

    fn adopt(self) {}

    fn usable(self) -> Option<usize> {
        thread::available_parallelism().ok().map(usize::from)
    }
}
