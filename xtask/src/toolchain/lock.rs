//! Keeps two downloads from changing the cache at once.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

/// The right to change the cache.
pub struct Lock(File);

impl Lock {
    pub fn take(path: &Path) -> Result<Self> {
        let mut options = File::options();
        let file = options.read(true).append(true).create(true).open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another download of LLVM to finish");
                file.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        Ok(Self(file))
    }

    /// A command that shares the lock, as its empty standard input. If it outlives a killed xtask,
    /// the next run waits for it instead of writing the same files.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new(program);
        command.stdin(self.0.try_clone()?);
        Ok(command)
    }
}
