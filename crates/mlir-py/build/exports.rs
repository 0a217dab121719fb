//! Exports the MLIR C API from the extension. rustc's own version script hides everything else,
//! so LLVM's C++ symbols cannot clash with those of Numba or JAX.

use crate::Result;
use std::{env, fs, path::Path, process::Command};

/// Every function of the C API, and no mangled C++ name.
const C_API: &str = "mlir[A-Z]*";

/// What a debugger looks for in order to learn of compiled code, even in a stripped library.
const DEBUGGER: &str = "__jit_debug_*";

pub fn export_c_api(out: &Path) -> Result<()> {
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        println!("cargo::warning=the MLIR C API is exported on Linux only");
        return Ok(());
    }
    let script = out.join("c_api.map");
    fs::write(&script, format!("{{ global: {C_API}; {DEBUGGER}; }};\n"))?;
    let link = |argument: &str| println!("cargo::rustc-link-arg-cdylib={argument}");

    // GNU ld refuses a second version script. Rust ships lld, but not every target defaults to it.
    let sysroot = Command::new(env::var("RUSTC")?)
        .args(["--print", "sysroot"])
        .output()?;
    let shipped_lld = Path::new(String::from_utf8(sysroot.stdout)?.trim_end())
        .join("lib/rustlib")
        .join(env::var("HOST")?)
        .join("bin/gcc-ld");
    if shipped_lld.is_dir() {
        link(&format!("-B{}", shipped_lld.display()));
    }
    link("-fuse-ld=lld");
    // Unlike `-Wl,`, this does not split the path at commas.
    link("-Xlinker");
    link(&format!("--version-script={}", script.display()));
    link(&format!("-Wl,--undefined-glob={C_API}"));
    // Our own calls must reach our own copy, whatever else the process has loaded.
    link("-Wl,-Bsymbolic");
    Ok(())
}
