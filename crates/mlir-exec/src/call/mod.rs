//! Links compiled code, and makes the calls between it and the host.

mod callback;
mod closure;
mod code;
mod descriptor;
mod globals;
mod kernel;
mod library;
mod pieces;
mod program;
mod sealed;

pub(crate) use callback::Callback;
pub use closure::{CallbackParameter, CallbackResult, CallbackResults, IntoCallback};
pub(crate) use code::Code;
pub use descriptor::{Descriptor, UnrankedDescriptor};
pub(crate) use globals::Memory;
pub use kernel::Kernel;
pub(crate) use library::Libraries;
pub use mlir_runtime::{
    Argument, Arguments, AsArgument, Buffer, DynBuffer, DynValue, Foreign, ForeignArray,
    FromResult, Number, Results, Scalar,
};
pub(crate) use pieces::{Part, compile_all, compile_beside};
pub use program::Program;
pub(crate) use program::{Compiled, Host};
