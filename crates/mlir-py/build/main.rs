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
    wrap_symbols()?;
    exports::export_c_api(&out)
}

/// Each of the sources says why its symbols are replaced.
fn wrap_symbols() -> Result<()> {
    const SOURCES: [&str; 2] = ["native/daemon_threads.cpp", "native/older_systems.cpp"];
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=native");
    for object in cc::Build::new()
        .cpp(true)
        .files(SOURCES)
        .try_compile_intermediates()?
    {
        println!("cargo::rustc-link-arg-cdylib={}", object.display());
    }
    for symbol in [
        "rust_eh_personality",
        "arc4random",
        "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE",
    ] {
        println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap={symbol}");
    }
    Ok(())
}
