use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::toolchain::LINKS;
use crate::workspace::Workspace;

pub fn run(json: bool) -> Result<()> {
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
