use std::ffi::OsString;
use std::os::unix::process::CommandExt as _;
use std::process::{self, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use super::Command;
use crate::process::CommandExt;
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "run",
    arguments: "FILE.mlir [--entry NAME] ARG... [-o OUT.npy]...",
    summary: "Compile a kernel and call it, with mlir-run",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    let program = build(&Workspace::set_up()?)?;
    // Becoming mlir-run hands it the caller's directory, signals and exit status.
    let error = process::Command::new(&program).args(args).exec();
    Err(error).with_context(|| format!("cannot run {program}"))
}

/// Builds mlir-run, and returns its path.
fn build(workspace: &Workspace) -> Result<String> {
    let messages = workspace
        .cargo("build")
        .args(["--release", "-p", "mlir-exec", "--features", "cli"])
        .args(["--bin", "mlir-run"])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .read()?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| Some(message["executable"].as_str()?.to_owned()))
        .context("cargo built no mlir-run")
}
