//! The Python side of a checkout: `target/venv` with the tools, and the `mlir` package in
//! `target/python`, put together from links to the sources and what cargo built.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::built::Built;
use crate::process::CommandExt;
use crate::workspace::{self, Workspace};

pub const PACKAGE: &str = "mlir-py";
pub const CRATE: &str = "crates/mlir-py";

pub struct Python<'a> {
    workspace: &'a Workspace,
    venv: PathBuf,
}

/// The folder to put on `PYTHONPATH`.
pub fn package_folder(workspace: &Workspace) -> PathBuf {
    workspace.target_directory().join("python")
}

/// The link to the native module, in the assembled package.
pub fn native_module(workspace: &Workspace) -> PathBuf {
    package_folder(workspace).join("mlir/_native.abi3.so")
}

impl<'a> Python<'a> {
    /// Makes the venv, unless it already has the tools. `PYTHON` chooses the interpreter.
    pub fn set_up(workspace: &'a Workspace) -> Result<Self> {
        let python = Self {
            workspace,
            venv: workspace.target_directory().join("venv"),
        };
        let base = env::var_os("PYTHON").unwrap_or("python3".into());
        let requirements = workspace.root.join(CRATE).join("requirements-dev.txt");
        let stamp = python.venv.join("installed.txt");
        let wanted = format!(
            "{}\n{}\n{}",
            base.display(),
            python.venv.display(),
            fs::read_to_string(&requirements)?
        );
        if fs::read_to_string(&stamp).is_ok_and(|found| found == wanted) {
            return Ok(python);
        }
        workspace::command(&workspace.root, base)
            .args(["-m", "venv", "--clear"])
            .arg(&python.venv)
            .run()?;
        python
            .module("pip")
            .args(["install", "--quiet", "--disable-pip-version-check"])
            .args(["--no-compile", "--requirement"])
            .arg(requirements)
            .run()?;
        let site = python
            .interpreter()
            .args(["-c", "import site; print(site.getsitepackages()[0])"])
            .read()?;
        let folder = package_folder(workspace);
        fs::write(
            Path::new(&site).join("mlir.pth"),
            folder.as_os_str().as_encoded_bytes(),
        )?;
        fs::write(stamp, wanted)?;
        Ok(python)
    }

    /// The venv's interpreter, at the root of the checkout, with the venv's programs on `PATH`.
    pub fn interpreter(&self) -> Command {
        let programs = self.venv.join("bin");
        let mut command = workspace::command(&self.workspace.root, programs.join("python"));
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = [programs].into_iter().chain(env::split_paths(&inherited));
        if let Ok(path) = env::join_paths(folders) {
            command.env("PATH", path);
        }
        command
    }

    /// One of mypy's programs. It runs beside the package, where it takes that for source, not for
    /// an installed library whose errors it would hide.
    pub fn type_checker(&self, module: &str, config_flag: &str) -> Command {
        let mut command = self.module(module);
        command
            .current_dir(package_folder(self.workspace))
            .arg(config_flag)
            .arg(self.workspace.root.join("pyproject.toml"));
        command
    }

    /// `python -m NAME`.
    pub fn module(&self, name: &str) -> Command {
        let mut command = self.interpreter();
        command.args(["-m", name]);
        command
    }
}

/// Puts the package together from a build that covers `mlir-py`. After a mere check it has no native
/// module, which suits mypy.
pub fn assemble(workspace: &Workspace, built: &Built) -> Result<()> {
    let (mut generated, mut library) = (None, None);
    for message in &built.0 {
        let package = message["package_id"].as_str().unwrap_or_default();
        if !package.contains(&format!("{CRATE}#")) {
            continue;
        }
        generated = generated.or(message["out_dir"].as_str().map(PathBuf::from));
        if message["target"]["kind"][0] == "cdylib" {
            let file = message["filenames"][0].as_str().map(PathBuf::from);
            library = file.filter(|file| file.extension() != Some(OsStr::new("rmeta")));
        }
    }
    let generated = generated.context("cargo did not run mlir-py's build script")?;

    let package = package_folder(workspace).join("mlir");
    let native = native_module(workspace);
    let library = library.or_else(|| fs::read_link(&native).ok());
    if package.exists() {
        fs::remove_dir_all(&package)?;
    }
    link_tree(&workspace.root.join(CRATE).join("python/mlir"), &package)?;
    link_tree(&generated.join("dialects"), &package.join("dialects"))?;
    if let Some(library) = library {
        symlink(library, native)?;
    }
    Ok(())
}

fn link_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        let link = to.join(entry.file_name());
        if !entry.file_type()?.is_dir() {
            symlink(entry.path(), link)?;
        } else if entry.file_name() != "__pycache__" {
            link_tree(&entry.path(), &link)?;
        }
    }
    Ok(())
}
