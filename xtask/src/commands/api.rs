use std::ffi::OsString;

use anyhow::Result;

use super::command::Command;
use crate::api::{self, Surface};
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "api",
    arguments: "",
    summary: "Record the public API in api/, which `lint` compares it with",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    if !args.is_empty() {
        return Err(COMMAND.reject(args));
    }
    api::list(&Workspace::set_up()?)?
        .iter()
        .try_for_each(Surface::record)
}
