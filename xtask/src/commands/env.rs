use std::ffi::OsString;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::command::Command;
use crate::toolchain::LINKS;
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "env",
    arguments: "[--json]",
    summary: "Print the .cargo/config.toml for a crate outside the checkout, or its variables as JSON",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    let json = match args {
        [] => false,
        [flag] if flag == "--json" => true,
        _ => return Err(COMMAND.reject(args)),
    };
    let workspace = Workspace::set_up()?;
    let mut variables = Map::new();
    // The links' targets, which outlive the checkout.
    for link in LINKS {
        let path = (link.target)(&workspace.toolchain);
        let text = path
            .to_str()
            .with_context(|| format!("cargo needs a UTF-8 path, not {}", path.display()))?;
        variables.insert(link.variable.to_owned(), text.into());
    }
    if json {
        println!("{}", Value::Object(variables));
    } else {
        println!("[env]");
        for (name, value) in variables {
            // A JSON string is also a TOML string.
            println!("{name} = {value}");
        }
    }
    Ok(())
}
