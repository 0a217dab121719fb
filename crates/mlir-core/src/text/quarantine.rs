//! Reads bytecode that has no checksum in a child process, which writes it out afresh.
//!
//! Damage that MLIR's reader does not notice may corrupt its memory, or keep it busy for ever.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::{Context, Error, ErrorKind, Result};

/// A child that has used no processor time for this long waits for a lock of a thread that it lacks.
const STUCK: Duration = Duration::from_secs(1);
/// Sound bytecode is read tens of times as fast.
const SLOWEST_BYTES_A_SECOND: usize = 100_000;
/// An answer is followed by its length, which shows that it is whole, and by its place among these.
const ANSWERS: [Option<ErrorKind>; 4] = [
    None,
    Some(ErrorKind::Parse),
    Some(ErrorKind::TooDeep),
    Some(ErrorKind::OutOfMemory),
];
const DAMAGED: &str = "the bytecode is damaged, and MLIR's reader cannot get through it";

/// The same IR as our own bytecode, or why it cannot be read. It is `None` if no child can run.
pub(super) fn rewritten(bytecode: &[u8], decoded: usize) -> Option<Result<Vec<u8>>> {
    let (mut reader, mut writer) = UnixStream::pair().ok()?;
    reader.set_read_timeout(Some(STUCK)).ok()?;
    // SAFETY: this is `fork` without other libraries' handlers, and without a signal at the child's end.
    let child = match unsafe { libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) } {
        ..0 => return None,
        0 => answer_and_exit(bytecode, decoded, &mut writer),
        child => Child(child as libc::pid_t),
    };
    drop(writer);
    let limit = Duration::from_secs(1 + (bytecode.len() / SLOWEST_BYTES_A_SECOND) as u64);
    let (mut answer, mut used) = (Vec::new(), Duration::ZERO);
    while reader.read_to_end(&mut answer).is_err() && length(&answer).is_none() {
        match child.processor_time() {
            now if now == used => return None,
            now if now > limit => return Some(Err(Error::new(ErrorKind::Parse, DAMAGED))),
            now => used = now,
        }
    }
    let Some(length) = length(&answer) else {
        return Some(Err(Error::new(ErrorKind::Parse, DAMAGED)));
    };
    let failure = ANSWERS.get(usize::from(answer.pop()?))?;
    answer.truncate(length);
    Some(match *failure {
        Some(kind) => Err(Error::new(kind, String::from_utf8_lossy(&answer))),
        None => Ok(answer),
    })
}

/// That of the bytecode or the message, if all of it has come.
fn length(answer: &[u8]) -> Option<usize> {
    let (body, length) = answer.split_last()?.1.split_last_chunk()?;
    (usize::from_ne_bytes(*length) == body.len()).then_some(body.len())
}

struct Child(libc::pid_t);

impl Child {
    fn processor_time(&self) -> Duration {
        let (mut clock, mut time) = (
            0,
            libc::timespec {
                tv_sec: 0,
                tv_nsec: 0,
            },
        );
        // SAFETY: both only fill in their last argument.
        _ = unsafe {
            libc::clock_getcpuclockid(self.0, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: the process is ours until it has been waited for.
        unsafe {
            libc::kill(self.0, libc::SIGKILL);
            libc::waitpid(self.0, std::ptr::null_mut(), libc::__WALL);
        }
    }
}

fn rewrite(bytecode: &[u8], decoded: usize) -> Result<Vec<u8>> {
    // A context of its own runs none of the user's code.
    let mut ctx = Context::new();
    ctx.set_multithreading(false);
    ctx.set_allow_unregistered_dialects(true);
    let holder = ctx.read_source(bytecode, decoded, "-")?;
    ctx.finish_parsing(holder)?;
    ctx.only_child(holder)?
        .unwrap_or(ctx.op(holder)?)
        .to_bytecode()
}

fn answer_and_exit(bytecode: &[u8], decoded: usize, parent: &mut UnixStream) -> ! {
    // SAFETY: these only make this process die quietly, and no later than the thread that waits for it.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::close(libc::STDERR_FILENO);
        for signal in [
            libc::SIGSEGV,
            libc::SIGBUS,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGABRT,
        ] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::signal(libc::SIGINT, libc::SIG_IGN);
    }
    if let Ok(outcome) = std::panic::catch_unwind(|| rewrite(bytecode, decoded)) {
        let failure = outcome.as_ref().err().map(Error::kind);
        let kind = ANSWERS
            .iter()
            .position(|&kind| kind == failure)
            .unwrap_or(1) as u8;
        let bytes = outcome.unwrap_or_else(|error| error.to_string().into());
        _ = [&bytes[..], &bytes.len().to_ne_bytes(), &[kind]]
            .iter()
            .try_for_each(|part| parent.write_all(part));
    }
    // SAFETY: it ends the child without running the parent's exit handlers.
    unsafe { libc::_exit(0) }
}
