//! Where a compilation spent its time.

use std::fmt;
use std::time::{Duration, Instant};

/// How long each stage of a compilation took. Its `Display` gives a line for each.
///
/// The names and the number of the stages may change between releases.
#[derive(Clone, Debug)]
pub struct Timings {
    stages: Vec<(&'static str, Duration)>,
    last: Instant,
}

impl Timings {
    pub(crate) fn start() -> Self {
        Self {
            stages: Vec::new(),
            last: Instant::now(),
        }
    }

    /// Gives `stage` the time since the last one ended.
    pub(crate) fn end(&mut self, stage: &'static str) {
        let now = Instant::now();
        let time = now - std::mem::replace(&mut self.last, now);
        match self.stages.iter_mut().find(|known| known.0 == stage) {
            Some(known) => known.1 += time,
            None => self.stages.push((stage, time)),
        }
    }

    /// Each stage's name and time, in order.
    pub fn stages(&self) -> &[(&'static str, Duration)] {
        &self.stages
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = ("total", self.stages.iter().map(|stage| stage.1).sum());
        (self.stages.iter().chain([&total])).try_for_each(|(name, time)| {
            writeln!(f, "{name:<10}{:>9.2} ms", time.as_secs_f64() * 1e3)
        })
    }
}
