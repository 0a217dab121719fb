//! The checks that are too long for CI.

mod fuzz;
mod valgrind;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use crate::built::Built;
use crate::process::{CommandExt, Failed, which};
use crate::python::{self, Python};
use crate::workspace::{self, Workspace};

const MEMORY_LIMIT: u64 = 8 << 30;
/// For one program, beyond the time that it is told to search for.
const SECONDS_LIMIT: u64 = 3600;
/// The status that `timeout` gives.
const TIMED_OUT: u8 = 124;

pub struct Check {
    pub name: &'static str,
    pub run: fn(&Soak) -> Result<()>,
}

pub const CHECKS: &[Check] = &[
    Check {
        name: "handles",
        run: handles,
    },
    Check {
        name: "dialects",
        run: dialects,
    },
    Check {
        name: "layouts",
        run: layouts,
    },
    Check {
        name: "optimizer",
        run: optimizer,
    },
    Check {
        name: "interpreter",
        run: interpreter,
    },
    Check {
        name: "hypothesis",
        run: hypothesis,
    },
    Check {
        name: "valgrind-rust",
        run: valgrind::rust,
    },
    Check {
        name: "valgrind-python",
        run: valgrind::python,
    },
    Check {
        name: "fuzz",
        run: fuzz::all,
    },
];

/// A checkout whose tests are built.
pub struct Soak {
    workspace: Workspace,
    built: Built,
    seconds: u32,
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

    fn folder(&self) -> PathBuf {
        self.workspace.target_directory().join("soak")
    }

    /// Runs `command` within the limits of time and memory.
    fn run(&self, command: &Command) -> Result<()> {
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
    fn test(&self, name: &str) -> Result<Command> {
        let folder = self.workspace.root.join(format!("crates/mlir-{name}"));
        Ok(workspace::command(&folder, self.built.executable(name)?))
    }

    /// The tests whose names hold `filter`. A filter that a rename has emptied must not pass.
    fn some_tests(&self, name: &str, filter: &str) -> Result<Command> {
        let listed = self.test(name)?.args([filter, "--list"]).read()?;
        ensure!(listed.contains(": test"), "no test is named `{filter}`");
        let mut command = self.test(name)?;
        command.arg(filter);
        Ok(command)
    }

    fn python(&self) -> Result<Python<'_>> {
        python::assemble(&self.workspace, &self.built)?;
        Python::set_up(&self.workspace)
    }
}

fn require(program: &str, package: &str) -> Result<()> {
    ensure!(
        which(program).is_some(),
        "`{program}` is not on PATH: install the package {package}"
    );
    Ok(())
}

/// `command`, in its folder and environment, as the last arguments of `wrapper`.
fn wrap<const N: usize>(wrapper: [&str; N], command: &Command) -> Command {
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

fn handles(soak: &Soak) -> Result<()> {
    let mut model = soak.some_tests("core", "model::")?;
    soak.run(model.env("MLIR_MODEL_STEPS", "20000"))?;
    let mut hooks = soak.some_tests("core", "define::machine::")?;
    soak.run(hooks.env("PROPTEST_CASES", "25600"))
}

fn dialects(soak: &Soak) -> Result<()> {
    let mut test = soak.workspace.cargo("test");
    soak.run(test.args([
        "--package",
        "mlir-core",
        "--features",
        "all-dialects",
        "--lib",
    ]))
}

fn layouts(soak: &Soak) -> Result<()> {
    let mut strides = soak.some_tests("exec", "in_any_layout")?;
    soak.run(strides.env("MLIR_LAYOUT_ROUNDS", "100"))
}

fn optimizer(soak: &Soak) -> Result<()> {
    let mut math = soak.some_tests("exec", "four_ulp")?;
    soak.run(math.env("MLIR_EXEC_SAMPLES", "3000000"))?;
    let mut programs = soak.some_tests("exec", "random_programs")?;
    soak.run(programs.env("MLIR_EXEC_SEEDS", "0..4000"))
}

fn interpreter(soak: &Soak) -> Result<()> {
    let mut judge = soak.some_tests("interpreter", "agrees_with_the_interpreter")?;
    judge.arg("--nocapture");
    soak.run(judge.env("MLIR_JUDGE_SECONDS", soak.seconds.to_string()))
}

fn hypothesis(soak: &Soak) -> Result<()> {
    let mut pytest = soak.python()?.module("pytest");
    pytest.args(["--quiet", "-m", "hypothesis"]);
    soak.run(pytest.env("MLIR_SOAK_SECONDS", soak.seconds.to_string()))
}
