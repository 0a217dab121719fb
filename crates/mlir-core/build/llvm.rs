//! Finds LLVM the way `mlir-sys` does.

use crate::Result;
use std::{env, path::PathBuf, process::Command};

const PREFIX: &str = "MLIR_SYS_220_PREFIX";

pub struct Llvm {
    pub bin: PathBuf,
    pub include: PathBuf,
    pub has_rtti: bool,
}

impl Llvm {
    pub fn find() -> Result<Self> {
        println!("cargo:rerun-if-env-changed={PREFIX}");
        let bin = env::var_os(PREFIX).map(|prefix| PathBuf::from(prefix).join("bin"));
        let program = bin.unwrap_or_default().join("llvm-config");
        let ask = |flag: &str| -> Result<String> {
            let output = Command::new(&program).arg(flag).output().map_err(|error| {
                let program = program.display();
                format!("cannot run {program}: {error}. Run `cargo xtask llvm`, or set {PREFIX}")
            })?;
            Ok(String::from_utf8(output.stdout)?.trim().to_owned())
        };
        Ok(Self {
            bin: ask("--bindir")?.into(),
            include: ask("--includedir")?.into(),
            has_rtti: ask("--has-rtti")? == "YES",
        })
    }
}
