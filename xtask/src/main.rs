//! The workspace's commands: `cargo xtask help` lists them.

mod api;
mod built;
mod commands;
mod process;
mod python;
mod soak;
mod toolchain;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    match commands::Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            let child = error.downcast_ref::<process::Failed>();
            ExitCode::from(child.map_or(1, process::Failed::exit_code))
        }
    }
}
