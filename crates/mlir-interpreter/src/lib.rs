//! Runs MLIR as it is written, without any pass, to judge what the compiler makes of it.
//!
//! Each element of a result says which values a correct compiler may give for it: one, those
//! within a bound, or any. The `fastmath` flags widen nothing, so they are best left out.
//!
//! ```
//! use mlir_core::Context;
//! use mlir_interpreter::{Number, Reductions, Value, run};
//!
//! let mut ctx = Context::new();
//! let source = "func.func @f(%x: f32) -> f32 { %y = math.exp %x : f32  return %y : f32 }";
//! let module = ctx.parse_module(source)?;
//! let function = ctx.op(module)?.lookup_symbol("f").unwrap();
//! let results = run(function, &[Value::Scalar(1.0.into())], Reductions::InOrder)?;
//! assert!(results[0].numbers()[0].admits(Number::from(2.718282)));
//! assert!(!results[0].numbers()[0].admits(Number::from(2.7183)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accumulation;
mod fault;
mod machine;
mod numbers;
mod ops;
mod value;

pub use fault::{Fault, FaultKind};
pub use numbers::{Float, Number, Undefined};
pub use value::{Array, Value};

/// What the compiler may do to sums and products of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reductions {
    /// They keep the source's order, where it has one.
    InOrder,
    /// They may be reordered, and a sum may take in its terms' multiplications unrounded.
    Reordered,
}

/// Calls a `func.func` that verifies. What it writes to a memref shows in that argument.
///
/// # Errors
/// If the function does something that has no defined result, or that is not implemented.
pub fn run(
    function: mlir_core::Op<'_>,
    arguments: &[Value],
    reductions: Reductions,
) -> Result<Vec<Value>, Fault> {
    machine::Machine::new(function.context(), reductions).call(function, arguments)
}
