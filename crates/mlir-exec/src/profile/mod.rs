//! Where the time of a call goes.

mod peak;

use std::cmp::Reverse;
use std::fmt;
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Program, Result};

/// What [`Program::profile`] measured. Its `Display` is a table, whose form may change between releases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The whole time, within the kernels and between them.
    pub time: Duration,
    /// The operations per second that this processor reaches on all threads, with multiply-adds of `f32`.
    pub peak: f64,
    /// The kernels that ran, with the one that took the most time first.
    pub kernels: Vec<KernelProfile>,
}

/// The runs of one group of loops that the optimizer made. Equal layers of a model share one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The time of all its runs.
    pub time: Duration,
    /// How many times it ran.
    pub runs: u64,
    /// The source's operations per second, as a fraction of [`Profile::peak`]. An operation on 64 bits
    /// counts as two. It is `None` if the kernel only moves data, or its inner loops' lengths are not known.
    pub share_of_peak: Option<f64>,
    /// The size of its operands, over the time of a run.
    pub bytes_per_second: f64,
    /// The lengths of its loops, as in `128x?x64`.
    pub loops: String,
    /// The source's operations that it computes, each with its place, as in `linalg.matmul at 12:8`.
    pub ops: Vec<String>,
}

impl Program {
    /// Runs `calls`, and times each kernel of this program that it launches on this thread.
    ///
    /// The program must have been compiled with [`Compiler::profile`](crate::Compiler::profile). A
    /// first call is slower than the rest, so make one beforehand.
    ///
    /// # Errors
    /// If it was not compiled so, or `calls` fails.
    pub fn profile<T, E: From<Error>>(
        &self,
        calls: impl FnOnce() -> Result<T, E>,
    ) -> Result<(T, Profile), E> {
        let Some(listed) = &self.explain().timed else {
            let message = "the program has no timers; compile it with the option `profile`";
            return Err(Error::new(ErrorKind::InvalidOption, message).into());
        };
        let start = Instant::now();
        let (outcome, tallies) = mlir_runtime::profile::record(calls);
        let (time, results) = (start.elapsed(), outcome?);
        let peak = peak::measure()?;
        let mut kernels: Vec<_> = (listed.iter())
            .filter_map(|(fingerprint, kernel)| {
                let tally = tallies.get(fingerprint)?;
                let seconds = tally.time.max(Duration::from_nanos(1)).as_secs_f64();
                Some(KernelProfile {
                    time: tally.time,
                    runs: tally.runs,
                    share_of_peak: (tally.operations > 0.0)
                        .then(|| tally.operations / seconds / peak),
                    bytes_per_second: tally.bytes / seconds,
                    loops: kernel.loops.clone(),
                    ops: kernel.origins.iter().map(ToString::to_string).collect(),
                })
            })
            .collect();
        kernels.sort_by_key(|kernel| Reverse(kernel.time));
        let profile = Profile {
            time,
            peak,
            kernels,
        };
        Ok((results, profile))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OPS_SHOWN: usize = 3;
        let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
        let timing = |time: Duration| {
            let percent = 100.0 * time.div_duration_f64(self.time.max(Duration::from_nanos(1)));
            format!("{:9.3} {percent:5.1}%", milliseconds(time))
        };
        let (total, peak) = (milliseconds(self.time), self.peak / 1e9);
        writeln!(f, "{total:.3} ms in all; the peak is {peak:.0} GFLOP/s")?;
        let loops = self.kernels.iter().map(|kernel| kernel.loops.len());
        let width = loops.fold("loops".len(), usize::max);
        let titles = "       ms   time  runs of peak   GB/s";
        writeln!(f, "{titles}  {:width$}  ops", "loops")?;
        for kernel in &self.kernels {
            let share = (kernel.share_of_peak).map(|share| format!("{:.0}%", 100.0 * share));
            let (shown, rest) = kernel.ops.split_at(kernel.ops.len().min(OPS_SHOWN));
            write!(
                f,
                "{} {:5} {:>7} {:6.1}  {:width$}  {}",
                timing(kernel.time),
                kernel.runs,
                share.unwrap_or_default(),
                kernel.bytes_per_second / 1e9,
                kernel.loops,
                shown.join(", ")
            )?;
            match rest.len() {
                0 => writeln!(f)?,
                count => writeln!(f, " and {count} more")?,
            }
        }
        let inside = self.kernels.iter().map(|kernel| kernel.time).sum();
        let outside = timing(self.time.saturating_sub(inside));
        writeln!(f, "{outside}  outside the kernels")
    }
}
