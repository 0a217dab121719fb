//! Generates the dialects' modules and compiles the C++ primitives, from the LLVM that `mlir-sys` links.

mod dialects;
mod llvm;

use std::error::Error;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Documentation is built without LLVM, and links nothing.
fn use_stored_modules() -> Result<()> {
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=generated");
    for file in ["dialects.rs", "operands.rs", "inputs.rs"] {
        std::fs::copy(format!("generated/{file}"), out.join(file)).map_err(|error| {
            format!("cannot read generated/{file}: {error}. Run `cargo xtask docs`")
        })?;
    }
    Ok(())
}

fn main() -> Result<()> {
    if std::env::var_os("CARGO_CFG_MLIR_DOCS").is_some() {
        return use_stored_modules();
    }
    let llvm = llvm::Llvm::find()?;
    dialects::generate(&llvm)?;
    println!("cargo:rerun-if-changed=native");
    // For the C++ of crates above this one.
    println!("cargo::metadata=include={}", llvm.include.display());
    println!("cargo::metadata=rtti={}", llvm.has_rtti);
    let mut native = cc::Build::new();
    native
        .cpp(true)
        .std("c++17")
        .opt_level(2)
        .debug(false)
        .warnings(false)
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .flag("-fvisibility=hidden")
        .include(&llvm.include)
        .file("native/canonicalize.cpp")
        .file("native/dialect.cpp")
        .file("native/primitives.cpp");
    if !llvm.has_rtti {
        native.flag("-fno-rtti");
    }
    Ok(native.try_compile("mlir_core_native")?)
}
