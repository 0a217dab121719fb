use std::ffi::OsString;
use std::time::Instant;

use anyhow::{Result, bail};

use super::command::Command;
use crate::soak::{CHECKS, Soak};
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "soak",
    arguments: "[CHECK]... [--seconds N]",
    summary: "Run the long checks, or those named; each open-ended search gets N seconds",
    run,
};

const DEFAULT_SECONDS: u32 = 300;

fn run(args: &[OsString]) -> Result<()> {
    let (mut chosen, mut seconds) = (Vec::new(), DEFAULT_SECONDS);
    let mut rest = args.iter();
    while let Some(arg) = rest.next() {
        if arg == "--seconds" {
            let number = rest.next().and_then(|text| text.to_str()?.parse().ok());
            seconds = number.filter(|&n| n > 0).ok_or(COMMAND.reject(args))?;
        } else if let Some(check) = CHECKS.iter().find(|check| arg == check.name) {
            chosen.push(check);
        } else {
            let all = Vec::from_iter(CHECKS.iter().map(|check| check.name)).join(", ");
            bail!("there is no check `{}`; choose from {all}", arg.display());
        }
    }
    if chosen.is_empty() {
        chosen.extend(CHECKS);
    }
    let soak = Soak::prepare(Workspace::set_up()?, seconds)?;
    // Every check runs, so that one night shows all there is to fix.
    let mut failed = Vec::new();
    for check in chosen {
        let (name, start) = (check.name, Instant::now());
        match (check.run)(&soak) {
            Ok(()) => eprintln!("{name}: passed in {} s", start.elapsed().as_secs()),
            Err(error) => {
                eprintln!("{name}: {error:#}");
                failed.push(name);
            }
        }
    }
    if !failed.is_empty() {
        bail!("these checks failed: {}", failed.join(", "));
    }
    Ok(())
}
