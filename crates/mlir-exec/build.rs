//! Compiles the C++ primitives, against the LLVM that `mlir-core` found.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=native");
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
        .include(std::env::var("DEP_MLIR_CORE_NATIVE_INCLUDE")?)
        .file("native/llvm.cpp");
    if std::env::var("DEP_MLIR_CORE_NATIVE_RTTI")? == "false" {
        native.flag("-fno-rtti");
    }
    Ok(native.try_compile("mlir_exec_native")?)
}
