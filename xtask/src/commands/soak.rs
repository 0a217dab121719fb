use std::time::Instant;

use anyhow::{Result, bail};

use crate::soak::{CHECKS, Soak};
use crate::workspace::Workspace;

pub fn run(names: &[String], seconds: u32) -> Result<()> {
    let chosen = (CHECKS.iter())
        .filter(|check| names.is_empty() || names.iter().any(|name| name == check.name));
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
