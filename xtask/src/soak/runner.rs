//! Runs a check's programs within limits of time and memory.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use which::which;

use crate::built::Built;
use crate::process::{CommandExt, Failed};
use crate::python::{self, Python};
use crate::workspace::{self, Workspace};

const MEMORY_LIMIT: u64 = 8 << 30;
/// For one program, beyond the time that it is told to search for.
const SECONDS_LIMIT: u64 = 3600;
/// The status that `timeout` gives.
const TIMED_OUT: u8 = 124;

/// A checkout whose tests are built.
pub struct Soak {
    pub(super) workspace: Workspace,
    pub(super) built: Built,
    pub(super) seconds: u32,
}

impl Soak {
    pub fn prepare(workspace: Workspace, seconds: u32) -> Result<Self> {
        require("timeout", "coreutils")?;
        require("prlimit", "util-linux")?;
        Ok(Self {
            built: workspace.build_for_tests()?,
            workspace,
            seconds,
        })
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.workspace.target_directory().join("soak")
    }

    /// Runs `command` within the limits of time and memory.
    pub(super) fn run(&self, command: &Command) -> Result<()> {
        let seconds = SECONDS_LIMIT + u64::from(self.seconds);
        let mut bounded = wrap(
            [
                "timeout",
                "--foreground",
                "--kill-after=10",
                &seconds.to_string(),
                "prlimit",
                &format!("--data={MEMORY_LIMIT}"),
                "--core=0",
            ],
            command,
        );
        let Err(error) = bounded.run() else {
            return Ok(());
        };
        match error.downcast_ref::<Failed>().map(Failed::exit_code) {
            Some(TIMED_OUT) => bail!("it was stopped after {seconds} s"),
            _ => Err(error),
        }
    }

    /// The integration test `name`, of the crate `mlir-NAME`.
    pub(super) fn test(&self, name: &str) -> Result<Command> {
        let folder = self.workspace.root.join(format!("crates/mlir-{name}"));
        Ok(workspace::command(&folder, self.built.executable(name)?))
    }

    /// The tests whose names hold `filter`. A filter that a rename has emptied must not pass.
    pub(super) fn some_tests(&self, name: &str, filter: &str) -> Result<Command> {
        let listed = self.test(name)?.args([filter, "--list"]).read()?;
        ensure!(listed.contains(": test"), "no test is named `{filter}`");
        let mut command = self.test(name)?;
        command.arg(filter);
        Ok(command)
    }

    pub(super) fn python(&self) -> Result<Python<'_>> {
        python::assemble(&self.workspace, &self.built)?;
        Python::set_up(&self.workspace)
    }
}

pub(super) fn require(program: &str, package: &str) -> Result<()> {
    ensure!(
        which(program).is_ok(),
        "`{program}` is not on PATH: install the package {package}"
    );
    Ok(())
}

/// `command`, in its folder and environment, as the last arguments of `wrapper`.
pub(super) fn wrap<const N: usize>(wrapper: [&str; N], command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper[0]);
    wrapped.args(&wrapper[1..]);
    wrapped.arg(command.get_program()).args(command.get_args());
    if let Some(folder) = command.get_current_dir() {
        wrapped.current_dir(folder);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    wrapped
}
