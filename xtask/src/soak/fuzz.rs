//! `cargo fuzz` on the targets in `fuzz/`. A corpus grows from run to run, under `target/soak`.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::runner::Soak;
use crate::process::CommandExt;
use crate::workspace;

pub fn all(soak: &Soak) -> Result<()> {
    let tools = soak.folder().join("tools");
    let program = tools.join("bin/cargo-fuzz");
    if !program.exists() {
        let mut install = soak.workspace.cargo("install");
        install.args(["cargo-fuzz@^0.13", "--debug", "--locked", "--root"]);
        install.arg(&tools).run()?;
    }
    let cargo_fuzz = |subcommand: &str| -> Command {
        let mut command = workspace::command(&soak.workspace.root, &program);
        command.arg(subcommand);
        if subcommand != "list" {
            // The sanitizers need a nightly compiler, and could not see into MLIR.
            command.args([
                "--sanitizer=none",
                "--features=targets",
                "--codegen-units=16",
            ]);
        }
        command
    };
    cargo_fuzz("build").run()?;
    for target in cargo_fuzz("list").read()?.lines() {
        let corpus = soak.folder().join("corpus").join(target);
        fs::create_dir_all(&corpus)?;
        let mut run = cargo_fuzz("run");
        run.arg(target)
            .arg(corpus)
            .args(["--", "-timeout=30", "-rss_limit_mb=4096"]);
        run.args(["-verbosity=0", "-print_final_stats=1"]);
        soak.run(run.arg(format!("-max_total_time={}", soak.seconds)))?;
    }
    Ok(())
}
