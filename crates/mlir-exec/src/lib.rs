//! Compiles MLIR kernels for this machine, and calls them with ndarray views.
//!
//! ```no_run
//! use mlir_exec::Compiler;
//! use ndarray::{Array2, array};
//!
//! let source = "
//!     func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
//!       linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
//!       return
//!     }";
//! let program = Compiler::new().compile_safe(source)?;
//!
//! let (a, b) = (array![[1.0f32, 2.0]], array![[3.0f32], [4.0]]);
//! let mut c = Array2::<f32>::zeros((1, 1));
//! program.kernel("matmul")?.call((&a, &b, &mut c))?;
//! assert_eq!(c, array![[11.0]]);
//! # Ok::<(), mlir_exec::Error>(())
//! ```
//!
//! A [`Compiler`] makes a [`Program`], whose [`Kernel`]s check every call against their
//! [`Signature`]. An [`Engine`] is the low level, for IR that you have lowered yourself.

#[cfg(not(all(
    unix,
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("mlir-exec runs on Unix systems, on x86-64 and AArch64");

// What every stage may use. Here and below, a module imports only those above it.
mod abandon;

mod timings;

mod target;

mod options;

mod ir;

mod report;

mod model;

mod read;

mod kernels;

// The stages, in the order in which a kernel moves through them.
mod source;

mod signatures;

mod prepare;

mod graph;

mod loops;

mod plan;

mod memory;

mod codegen;

mod lower;

mod engine;

mod artifact;

mod call;

mod library;

// The two ways in.
mod compiler;

mod lowered;

// It runs a program of its own, to measure the processor.
mod profile;

pub use artifact::Cache;
pub use call::{
    Argument, Arguments, AsArgument, Buffer, CallbackParameter, CallbackResult, CallbackResults,
    Descriptor, DynBuffer, DynValue, Foreign, ForeignArray, FromResult, IntoCallback, Kernel,
    Number, Program, Results, Scalar, UnrankedDescriptor,
};
pub use compiler::{Compiler, Stage};
pub use engine::{LoweredKind, LoweredType};
pub use lowered::{Engine, EngineBuilder, Function};
pub use mlir_runtime::float8;
pub use mlir_runtime::{BoxError, Error, ErrorKind, Result};
pub(crate) use options::Options;
pub use profile::{KernelProfile, Profile};
pub use report::Report;
pub use signatures::{Element, ElementType, Layout, Parameter, Signature, Signatures, ValueType};
pub use source::Source;
pub(crate) use target::Target;
pub use timings::Timings;
pub use {half, mlir_core, ndarray, num_complex};

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/getting-started.md")]
#[doc = include_str!("../../../docs/kernels.md")]
#[doc = include_str!("../../../docs/models.md")]
#[doc = include_str!("../../../docs/saving.md")]
#[doc = include_str!("../../../docs/shipping.md")]
struct Manual;
