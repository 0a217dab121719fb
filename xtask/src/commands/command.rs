//! What each command says of itself.

use std::ffi::OsString;

use anyhow::{Result, anyhow};

pub struct Command {
    pub name: &'static str,
    pub arguments: &'static str,
    pub summary: &'static str,
    pub run: fn(&[OsString]) -> Result<()>,
}

impl Command {
    pub fn usage(&self) -> String {
        let usage = format!("cargo xtask {} {}", self.name, self.arguments);
        usage.trim_end().to_owned()
    }

    /// The error for arguments that the command does not take.
    pub fn reject(&self, args: &[OsString]) -> anyhow::Error {
        let given = args.join(" ".as_ref());
        anyhow!("cannot use `{}`\nusage: {}", given.display(), self.usage())
    }
}
