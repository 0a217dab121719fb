//! Finds out whether a debugger or a profiler is watching this process.

use std::sync::LazyLock;
use std::{env, fs};

#[derive(Clone, Copy, Default)]
pub(crate) struct Watchers {
    pub debugger: bool,
    pub perf: bool,
}

impl Watchers {
    /// Those that started the process, unless `MLIR_DEBUG_INFO` says that all or none are there.
    pub fn current() -> Self {
        static CURRENT: LazyLock<Watchers> = LazyLock::new(|| {
            let asked = env::var_os("MLIR_DEBUG_INFO").filter(|value| !value.is_empty());
            let asked = asked.map(|value| value != "0");
            Watchers {
                debugger: asked.unwrap_or_else(|| related_process("self", "TracerPid:").is_some()),
                perf: asked.unwrap_or_else(is_recorded),
            }
        });
        *CURRENT
    }

    pub fn any(self) -> bool {
        self.debugger || self.perf
    }
}

/// The process that a field of the status of `process` names.
fn related_process(process: &str, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let id = status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .trim();
    (id != "0").then(|| id.to_owned())
}

fn is_recorded() -> bool {
    let parent = |process: &String| related_process(process, "PPid:");
    let records = |process: String| {
        let command = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        command
            .split(|&byte| byte == 0)
            .any(|word| word == b"record")
    };
    // Every command of perf sets the variable, but `perf stat` has no use for names.
    env::var_os("PERF_BUILDID_DIR").is_some()
        && std::iter::successors(parent(&"self".into()), parent).any(records)
}
