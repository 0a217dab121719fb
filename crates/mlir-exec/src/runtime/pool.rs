//! Runs parallel loops.

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    Vec::new()
}
