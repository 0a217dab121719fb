use std::ffi::OsString;

use anyhow::Result;

use super::command::Command;
use crate::process::CommandExt;
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "build",
    arguments: "[CARGO ARGUMENTS]",
    summary: "Build every crate",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    Workspace::set_up()?.cargo_on_all("build").args(args).run()
}
