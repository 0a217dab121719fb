//! Compiles the C++ primitives, against the LLVM that `mlir-core` found, and names this build.

/// Code that one build has saved is reused only by a build of the same sources.
fn hash_of_sources() -> std::io::Result<blake3::Hash> {
    // A published crate has no such neighbours. It depends on one version of each.
    let neighbours = [
        "../mlir-core/src",
        "../mlir-core/native",
        "../mlir-runtime/src",
    ];
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for folder in ["src", "native"].into_iter().chain(neighbours) {
        if !std::fs::exists(folder)? {
            continue;
        }
        println!("cargo::rerun-if-changed={folder}");
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hasher.update(blake3::hash(&std::fs::read(entry.path())?).as_bytes());
            }
        }
    }
    Ok(hasher.finalize())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rustc-env=MLIR_EXEC_BUILD={}", hash_of_sources()?);
    println!("cargo::rerun-if-env-changed=DOCS_RS");
    if std::env::var_os("DOCS_RS").is_some() {
        return Ok(());
    }
    let include = std::env::var("DEP_MLIR_CORE_NATIVE_INCLUDE")?;
    (cc::Build::new().include(&include).file("native/targets.c"))
        .try_compile("mlir_exec_targets")?;
    let mut native = cc::Build::new();
    native
        .cpp(true)
        .std("c++17")
        .opt_level(1)
        .debug(false)
        .warnings(false)
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .flag("-fvisibility=hidden")
        .include(include)
        .file("native/llvm.cpp");
    if std::env::var("DEP_MLIR_CORE_NATIVE_RTTI")? == "false" {
        native.flag("-fno-rtti");
    }
    Ok(native.try_compile("mlir_exec_native")?)
}
