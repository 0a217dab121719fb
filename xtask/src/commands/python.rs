use std::ffi::OsString;

use anyhow::Result;

use crate::built::{Built, JSON_MESSAGES};
use crate::process::CommandExt;
use crate::python::{self, Python};
use crate::workspace::Workspace;

pub fn run(args: &[OsString]) -> Result<()> {
    let release = args.first().is_some_and(|first| first == "--release");
    let args = &args[usize::from(release)..];
    let workspace = Workspace::set_up()?;
    let mut build = workspace.cargo("build");
    build.args(["--package", python::PACKAGE, JSON_MESSAGES]);
    build.args(release.then_some("--release"));
    python::assemble(&workspace, &Built::by(&mut build)?)?;
    if args.is_empty() {
        let folder = python::package_folder(&workspace);
        println!("PYTHONPATH={}", folder.display());
        return Ok(());
    }
    Python::set_up(&workspace)?
        .interpreter()
        .current_dir(std::env::current_dir()?)
        .args(args)
        .run()
}
