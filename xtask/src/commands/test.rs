use std::ffi::OsString;

use anyhow::Result;

use super::Command;
use crate::process::CommandExt;
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "test",
    arguments: "[CARGO ARGUMENTS]",
    summary: "Run all the tests",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    let workspace = Workspace::set_up()?;
    workspace.cargo_on_all("test").args(args).run()?;
    Ok(())
}
