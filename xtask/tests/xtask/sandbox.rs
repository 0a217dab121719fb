use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, process};

const MOCKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/xtask/mocks");

/// A checkout, a cache and a working directory of one test's own.
pub struct Sandbox(pub PathBuf);

impl Sandbox {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("xtask é {} {count}", process::id());
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(path.join("checkout/target")).unwrap();
        Self(path.canonicalize().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.join(relative)
    }

    pub fn write(&self, relative: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        path
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .env_clear()
            .env("PATH", format!("{MOCKS}:/usr/bin:/bin"))
            .env("MOCKS", MOCKS)
            .env("SANDBOX", &self.0);
        command
    }

    /// xtask, with the variables that `cargo xtask` gives it.
    pub fn xtask(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_xtask"));
        command
            .args(args)
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("CARGO_MANIFEST_DIR", self.path("checkout/xtask"))
            .env("MLIR_SYS_220_PREFIX", self.path("checkout/.toolchain/llvm"))
            .env("LIBCLANG_PATH", self.path("checkout/.toolchain/libclang"))
            .env("CLANG_PATH", self.path("checkout/.toolchain/clang"));
        command
    }

    pub fn make_prefix(&self, name: &str, version: &str) -> PathBuf {
        succeeds(self.command("make-prefix").args([name, version]));
        self.path(name)
    }

    pub fn use_new_prefix(&self, name: &str) -> PathBuf {
        let prefix = self.make_prefix(name, "22.1.8");
        succeeds(&mut self.xtask(&["llvm", "--prefix", name]));
        prefix
    }

    pub fn linked(&self, name: &str) -> Option<PathBuf> {
        let link = self.path("checkout/.toolchain").join(name);
        link.canonicalize().ok()
    }

    /// The calls that the mocks have had since the last look.
    pub fn take_log(&self) -> String {
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        self.write("log");
        log
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

/// Returns standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap().trim_end().to_owned()
}

#[track_caller]
pub fn fails_saying(command: &mut Command, parts: &[&str]) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{stderr}");
    assert!(output.stdout.is_empty());
    for part in parts {
        assert!(stderr.contains(part), "no `{part}` in:\n{stderr}");
    }
}
