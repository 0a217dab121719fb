//! Generates the dialect modules and sets what the extension exports.

mod dialects;
mod exports;

use std::{env, error::Error, path::PathBuf};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    let prefix = env::var_os("MLIR_SYS_220_PREFIX")
        .map(PathBuf::from)
        .ok_or("MLIR_SYS_220_PREFIX is not set: build with `pip install .` or `cargo xtask`")?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    dialects::generate(&prefix, &out)?;
    exports::export_c_api(&out)
}
