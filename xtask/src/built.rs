//! Where a run of cargo put what it built.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::CommandExt;

/// Makes cargo say where it put things, and still show diagnostics.
pub const JSON_MESSAGES: &str = "--message-format=json-render-diagnostics";

/// Cargo's messages.
pub struct Built(pub Vec<Value>);

impl Built {
    /// Runs `cargo`, which must have [`JSON_MESSAGES`].
    pub fn by(cargo: &mut Command) -> Result<Self> {
        let output = cargo.stderr(Stdio::inherit()).read()?;
        let messages = output.lines().map(serde_json::from_str);
        Ok(Self(messages.filter_map(Result::ok).collect()))
    }

    /// The program or integration test of this name.
    pub fn executable(&self, name: &str) -> Result<PathBuf> {
        let is_unit_test = |message: &Value| {
            message["profile"]["test"] == true && message["target"]["kind"][0] != "test"
        };
        self.0
            .iter()
            .filter(|message| message["target"]["name"] == name && !is_unit_test(message))
            .find_map(|message| message["executable"].as_str().map(PathBuf::from))
            .with_context(|| format!("cargo built no {name}"))
    }
}
