//! One module a command.

mod api;
mod bench;
mod build;
mod command;
mod env;
mod lint;
mod llvm;
mod python;
mod run;
mod soak;
mod test;
mod wheel;

use std::ffi::OsString;

use anyhow::{Result, bail};
use command::Command;

const COMMANDS: &[Command] = &[
    llvm::COMMAND,
    build::COMMAND,
    run::COMMAND,
    test::COMMAND,
    lint::COMMAND,
    api::COMMAND,
    soak::COMMAND,
    bench::COMMAND,
    python::COMMAND,
    wheel::COMMAND,
    env::COMMAND,
];

pub fn dispatch(args: &[OsString]) -> Result<()> {
    let is_help = |arg: &OsString| arg == "--help" || arg == "-h";
    let (name, args) = match args.split_first() {
        Some((name, args)) if name != "help" && !is_help(name) => (name, args),
        _ => {
            println!("{}", overview());
            return Ok(());
        }
    };
    let Some(command) = COMMANDS.iter().find(|command| name == command.name) else {
        bail!("there is no command `{}`\n\n{}", name.display(), overview());
    };
    // `run` leaves help to mlir-run, which knows its own arguments.
    if args.first().is_some_and(is_help) && command.name != run::COMMAND.name {
        println!("{}\n\nusage: {}", command.summary, command.usage());
        return Ok(());
    }
    (command.run)(args)
}

fn overview() -> String {
    let mut text = String::from("Each command gets LLVM first, if it has to.\n");
    for command in COMMANDS {
        text += &format!("\n{}\n    {}", command.usage(), command.summary);
    }
    text
}
