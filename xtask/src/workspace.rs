//! The checkout, and the cargo that builds it.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::built::{Built, JSON_MESSAGES};
use crate::process::CommandExt;
use crate::toolchain::{self, Choice, Toolchain};

/// A checkout whose toolchain is in place.
pub struct Workspace {
    pub root: PathBuf,
    pub toolchain: Toolchain,
    metadata: Value,
}

impl Workspace {
    /// Finds or downloads LLVM, and links the checkout to it.
    pub fn set_up() -> Result<Self> {
        Self::set_up_with(&Choice::Automatic)
    }

    pub fn set_up_with(choice: &Choice) -> Result<Self> {
        // The value at run time stays right when the checkout is moved or copied.
        let package = env::var_os("CARGO_MANIFEST_DIR");
        let package = PathBuf::from(package.unwrap_or(env!("CARGO_MANIFEST_DIR").into()));
        let root = package.parent().context("xtask is outside a workspace")?;
        let toolchain = toolchain::select(root, choice)?;
        let metadata = cargo(root)
            .args(["metadata", "--no-deps", "--format-version=1"])
            .read()?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let build_directory = metadata["build_directory"]
            .as_str()
            .context("cargo names no build directory")?;
        toolchain::link(root, Path::new(build_directory), &toolchain)?;
        toolchain::targets::add_missing(root, Path::new(build_directory));
        Ok(Self {
            root: root.to_owned(),
            toolchain,
            metadata,
        })
    }

    /// `cargo SUBCOMMAND`, at the root of the checkout.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo(&self.root);
        command.arg(subcommand);
        command
    }

    /// `cargo SUBCOMMAND` on every crate. `build`, `test` and `lint` share this one feature set,
    /// so that nothing is built twice.
    pub fn cargo_on_all(&self, subcommand: &str) -> Command {
        let mut command = self.cargo(subcommand);
        command.arg("--workspace");
        if self.has_feature("mlir-exec", "cli") {
            command.args(["--features", "mlir-exec/cli"]);
        }
        command
    }

    pub fn target_directory(&self) -> PathBuf {
        let named = self.metadata["target_directory"].as_str();
        named.map_or_else(|| self.root.join("target"), PathBuf::from)
    }

    /// Builds the libraries, programs and tests, with the features that `cargo xtask test` gives them.
    pub fn build_for_tests(&self) -> Result<Built> {
        let targets = ["--lib", "--bins", "--tests", JSON_MESSAGES];
        Built::by(self.cargo_on_all("build").args(targets))
    }

    fn package(&self, name: &str) -> Option<&Value> {
        let mut packages = self.metadata["packages"].as_array().into_iter().flatten();
        packages.find(|found| found["name"] == name)
    }

    pub fn has_package(&self, package: &str) -> bool {
        self.package(package).is_some()
    }

    pub fn features(&self, package: &str) -> impl Iterator<Item = &String> {
        let table = self.package(package).map(|found| &found["features"]);
        table
            .and_then(Value::as_object)
            .into_iter()
            .flat_map(Map::keys)
    }

    pub fn has_feature(&self, package: &str, feature: &str) -> bool {
        self.features(package).any(|found| found == feature)
    }
}

/// Any program, at the root of the checkout, in the environment that plain cargo would have there.
pub fn command(root: &Path, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root);
    // `.cargo/config.toml` supplies these, by way of the links.
    for link in toolchain::LINKS {
        command.env_remove(link.variable);
    }
    // These describe xtask itself. A build script that watches one would rebuild on each change.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    if let Some(Ok(directory)) = env::var_os("CARGO_TARGET_DIR").map(path::absolute) {
        command.env("CARGO_TARGET_DIR", directory);
    }
    command
}

fn cargo(root: &Path) -> Command {
    command(root, env::var_os("CARGO").unwrap_or("cargo".into()))
}
