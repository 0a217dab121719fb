use std::ffi::OsString;
use std::os::unix::process::CommandExt as _;
use std::process;

use anyhow::{Context, Result};

use crate::built::{Built, JSON_MESSAGES};
use crate::workspace::Workspace;

pub fn run(args: &[OsString]) -> Result<()> {
    let mut build = Workspace::set_up()?.cargo("build");
    build.args(["--release", "-p", "mlir-exec", "--features", "cli"]);
    build.args(["--bin", "mlir-run", JSON_MESSAGES]);
    let program = Built::by(&mut build)?.executable("mlir-run")?;
    // Becoming mlir-run hands it the caller's directory, signals and exit status.
    let error = process::Command::new(&program).args(args).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}
