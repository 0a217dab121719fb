use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;

use super::command::Command;
use crate::toolchain::Choice;
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "llvm",
    arguments: "[--prefix DIRECTORY | --download]",
    summary: "Find or download LLVM and MLIR, remember the choice, and print its prefix",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    let choice = match args {
        [] => Choice::Automatic,
        [flag] if flag == "--download" => Choice::Download,
        [flag, prefix] if flag == "--prefix" && !prefix.is_empty() => Choice::Prefix(prefix.into()),
        [arg] => match arg.as_bytes().strip_prefix(b"--prefix=") {
            Some(prefix) if !prefix.is_empty() => Choice::Prefix(OsStr::from_bytes(prefix).into()),
            _ => return Err(COMMAND.reject(args)),
        },
        _ => return Err(COMMAND.reject(args)),
    };
    let workspace = Workspace::set_up_with(&choice)?;
    println!("{}", workspace.toolchain.prefix.display());
    Ok(())
}
