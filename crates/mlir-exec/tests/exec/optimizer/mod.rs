//! The optimizer, against MLIR's stock lowering of the same source.

mod arrays;
mod differential;
mod kernels;
mod loops;
mod math;
mod nests;
mod programs;
mod reductions;
mod views;

use mlir_exec::{Compiler, Kernel};

use arrays::{Array, Equality};

/// Caps that give each vector width the host can run.
const VECTOR_BITS: [usize; 3] = [512, 256, 128];

fn compile(compiler: Compiler, source: &str) -> Kernel {
    // SAFETY: the tests' kernels stay inside their arguments.
    let program =
        unsafe { compiler.compile(source) }.unwrap_or_else(|error| panic!("{error}\n{source}"));
    program.kernel("kernel").unwrap()
}

fn stock(source: &str) -> Kernel {
    compile(Compiler::new().optimize(false), source)
}

fn explain(kernel: &Kernel) -> String {
    kernel.program().explain().to_string()
}

/// Panics unless both kernels leave the same in their arguments and results.
#[track_caller]
fn assert_same(
    optimized: &Kernel,
    stock: &Kernel,
    arguments: &[Array],
    equality: Equality,
    context: &str,
) {
    let [got, expected] = [optimized, stock].map(|kernel| arrays::call(kernel, arguments));
    for (number, (got, expected)) in got.iter().zip(&expected).enumerate() {
        if let Some(difference) = got.difference(expected, equality) {
            let shapes: Vec<_> = arguments.iter().map(|array| &array.shape).collect();
            panic!(
                "array {number}: {difference}\nshapes {shapes:?}\n{}{context}",
                explain(optimized)
            );
        }
    }
}
