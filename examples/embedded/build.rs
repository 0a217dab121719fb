use std::path::Path;

fn main() -> mlir_exec::Result<()> {
    println!("cargo::rerun-if-changed=src/kernels.mlir");
    mlir_exec::Compiler::new().build_into_crate(Path::new("src/kernels.mlir"), "kernels")
}
