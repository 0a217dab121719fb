//! Running other programs, with errors that name them.

use std::fmt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};

const SHOWN_ARGS: usize = 6;
const SHOWN_LINES: usize = 12;

/// A program ended badly after showing its own output. Its status becomes ours.
#[derive(Debug)]
pub struct Failed {
    command: String,
    status: ExitStatus,
}

impl Failed {
    pub fn exit_code(&self) -> u8 {
        let code = self.status.code().and_then(|code| u8::try_from(code).ok());
        code.unwrap_or(1)
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` failed ({})", self.command, self.status)
    }
}

impl std::error::Error for Failed {}

pub trait CommandExt {
    /// Runs to the end, showing the output.
    fn run(&mut self) -> Result<()>;
    /// Runs to the end and returns standard output. Standard error is shown only on failure.
    fn read(&mut self) -> Result<String>;
}

impl CommandExt for Command {
    fn run(&mut self) -> Result<()> {
        let command = describe(self);
        let status = self
            .status()
            .with_context(|| format!("cannot run `{command}`"))?;
        if !status.success() {
            bail!(Failed { command, status });
        }
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let command = describe(self);
        let output = self
            .output()
            .with_context(|| format!("cannot run `{command}`"))?;
        if !output.status.success() {
            let status = output.status;
            let stderr = String::from_utf8_lossy(&output.stderr);
            // On a full disk, tar complains once for every file.
            let start = Vec::from_iter(stderr.lines().take(SHOWN_LINES)).join("\n");
            let message = format!("`{command}` failed ({status})\n{start}");
            bail!("{}", message.trim_end());
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

/// The start of a command line: enough to recognise it.
fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program());
    let mut words = vec![program.file_name().unwrap_or_default().to_string_lossy()];
    let args = command.get_args().take(SHOWN_ARGS);
    let args = args.take_while(|arg| !Path::new(arg).is_absolute());
    words.extend(args.map(|arg| arg.to_string_lossy()));
    if command.get_args().len() >= words.len() {
        words.push("...".into());
    }
    words.join(" ")
}
