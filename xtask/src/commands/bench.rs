use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::built::{Built, JSON_MESSAGES};
use crate::process::CommandExt;
use crate::python::Python;
use crate::workspace::Workspace;

/// Targets of `benches`. Each has a feature of its name, which keeps its peers out of other builds.
pub const CARGO_BENCHMARKS: &[&str] = &["ir", "calls", "kernels"];

type Runner = fn(&Workspace, &[OsString]) -> Result<()>;

const KERNEL_PEERS: &str = "benches/python/requirements.txt";
const MODEL_PEERS: &str = "benches/python/model_suite/requirements.txt";

/// Benchmarks that cargo does not run.
const OTHER_BENCHMARKS: &[(&str, Runner)] = &[
    ("python", |workspace, args| {
        python(workspace, "run.py", KERNEL_PEERS, args)
    }),
    ("compiling", |workspace, args| {
        python(workspace, "compiling.py", KERNEL_PEERS, args)
    }),
    ("bindings", |workspace, args| {
        python(workspace, "bindings.py", KERNEL_PEERS, args)
    }),
    ("models", |workspace, args| {
        python(workspace, "models.py", MODEL_PEERS, args)
    }),
];

/// Runs a script of `benches/python` beside the `peers` that a file lists, which it installs into the checkout's venv.
fn python(workspace: &Workspace, script: &str, peers: &str, args: &[OsString]) -> Result<()> {
    let mut build = workspace.cargo("build");
    build.args(["--package", "mlir-py", "--release", JSON_MESSAGES]);
    crate::python::assemble(workspace, &Built::by(&mut build)?)?;
    let python = Python::set_up(workspace)?;
    python
        .module("pip")
        .args(["install", "--quiet", "--disable-pip-version-check"])
        .args(["--requirement", peers])
        .run()?;
    python
        .interpreter()
        .args(["-B", &format!("benches/python/{script}")])
        .args(args)
        .run()
}

pub fn run(args: &[OsString]) -> Result<()> {
    let others = OTHER_BENCHMARKS.iter().map(|(name, _)| name);
    let all: Vec<&str> = CARGO_BENCHMARKS.iter().chain(others).copied().collect();
    let (names, args) = match args.split_first() {
        Some((name, args)) if !name.as_encoded_bytes().starts_with(b"-") => {
            let Some(known) = all.iter().find(|known| name == **known) else {
                let (name, all) = (name.display(), all.join(", "));
                bail!("there is no benchmark `{name}`; choose from {all}");
            };
            (vec![*known], args)
        }
        _ => (all, args),
    };
    let args = args.strip_prefix(&["--".into()]).unwrap_or(args);
    let workspace = Workspace::set_up()?;
    for name in names {
        match OTHER_BENCHMARKS.iter().find(|(other, _)| *other == name) {
            Some((_, runner)) => runner(&workspace, args)?,
            None => workspace
                .cargo("bench")
                .args(["-p", "benches", "--bench", name, "--features", name, "--"])
                .args(args)
                .run()?,
        }
    }
    Ok(())
}
