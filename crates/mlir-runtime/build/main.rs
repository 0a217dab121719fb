//! With the feature `objects`, compiles this crate to one object file for each target whose standard
//! library is installed. So whoever writes a C library needs no Rust toolchain.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TARGETS: &str = "x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut entries = String::new();
    if cfg!(feature = "objects") && env::var_os("DOCS_RS").is_none() {
        println!("cargo::rerun-if-changed=src");
        println!("cargo::rerun-if-env-changed=MLIR_RUNTIME_TARGETS");
        let (targets, installed) = (env::var("MLIR_RUNTIME_TARGETS"), standard_libraries()?);
        for target in targets.as_deref().unwrap_or(TARGETS).split_whitespace() {
            if !installed.join(target).exists() {
                continue;
            }
            // All else works without it, and writing a library says what is missing.
            match compile(&out, target) {
                Ok(()) => entries += &format!("({target:?}, include_bytes!(\"{target}.o\")),"),
                Err(error) => (format!("C libraries for {target} cannot be written: {error}")
                    .lines())
                .for_each(|line| println!("cargo::warning={line}")),
            }
        }
    }
    Ok(fs::write(out.join("objects.rs"), format!("&[{entries}]"))?)
}

/// The folder that has a standard library for each installed target.
fn standard_libraries() -> Result<PathBuf> {
    let answer = Command::new(env::var("RUSTC")?)
        .arg("--print=sysroot")
        .output()?;
    let folder = Path::new(String::from_utf8(answer.stdout)?.trim_end()).join("lib/rustlib");
    // rustup rewrites this list when it adds a target.
    if folder.join("components").exists() {
        println!("cargo::rerun-if-changed={}/components", folder.display());
    }
    Ok(folder)
}

/// Writes the package that exports this crate's functions. All profiles and commands share one,
/// at the top of cargo's own folder, so that it is compiled once.
fn package(out: &Path) -> Result<PathBuf> {
    let source = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let is_top = |folder: &&Path| folder.join(".rustc_info.json").exists();
    let top = out.ancestors().find(is_top).unwrap_or(out);
    let folder = top.join(format!("mlir-runtime-{:x}", hasher.finish()));
    let root = source.join("build/exports.rs");
    let manifest = format!(
        r#"workspace = {{}}
package = {{ name = "mlir-runtime-object", edition = "2024" }}
lib = {{ path = {root:?}, crate-type = ["staticlib"] }}
dependencies.mlir-runtime.path = {source:?}
profile.release = {{ lto = true, panic = "abort" }}
"#
    );
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    // With the versions that are already here, nothing is downloaded.
    let mut locks =
        (top.ancestors().take(2).chain(source.ancestors())).map(|folder| folder.join("Cargo.lock"));
    if let Some(lock) = locks.find(|lock| lock.exists()) {
        fs::write(folder.join("Cargo.lock"), fs::read(lock)?)?;
    }
    Ok(folder)
}

fn compile(out: &Path, target: &str) -> Result<()> {
    let (folder, name) = (package(out)?, format!("{target}.o"));
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(&folder);
    cargo.args(["rustc", "--quiet", "--release", "--target", target]);
    cargo.args(["--target-dir", "target", "--", "-Ccodegen-units=1"]);
    cargo.arg(format!("--emit=obj={}", folder.join(&name).display()));
    // Neither this build's processor, profile and lints nor its folder's lock suit that one.
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.env("CARGO_BUILD_BUILD_DIR", folder.join("target"));
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("CARGO_PROFILE_") {
            cargo.env_remove(name);
        }
    }
    let outcome = cargo.output()?;
    if !outcome.status.success() {
        return Err(String::from_utf8_lossy(&outcome.stderr).into());
    }
    Ok(fs::copy(folder.join(&name), out.join(name)).map(drop)?)
}
