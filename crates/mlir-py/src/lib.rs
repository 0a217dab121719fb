//! `mlir._native`: translates between Python and `mlir-core` and `mlir-exec`.
//!
//! What a program touches once an op is here. The long tail of classes is Python, over the
//! primitives in [`uniqued`]. `python/mlir/_native.pyi` describes all of it.

mod adopt;
mod argument;
mod calls;
mod context;
mod define;
mod dialects;
mod exec;
mod gil;
mod ir;
mod passes;
mod stack;
mod text;
mod uniqued;

use pyo3::prelude::*;

// The lock of each context relies on the GIL.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    adopt::register(module)?;
    context::register(module)?;
    define::register(module)?;
    dialects::register(module)?;
    exec::register(module)?;
    ir::register(module)?;
    passes::register(module)?;
    uniqued::register(module)?;
    // PyO3 lists every name there, but nothing here is public.
    module.delattr("__all__")
}

/// Adds classes, and then functions, to a module.
macro_rules! export {
    ($module:ident: $($class:ty),*; $($function:path),*) => {{
        $($module.add_class::<$class>()?;)*
        $($module.add_function(wrap_pyfunction!($function, $module)?)?;)*
        Ok(())
    }};
}
use export;
