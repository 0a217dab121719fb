//! Safe ownership and uniquing over the MLIR C API. Misuse is an [`Error`], never a crash.
//!
//! A [`Context`] owns all IR. A program keeps **ids** ([`OpId`], [`BlockId`], [`RegionId`],
//! [`ValueId`]), which are small, `Copy` and checked on each use. It reads through **views**
//! ([`Op`], [`Block`], [`Region`], [`Value`]), which borrow the context, and edits through
//! `&mut Context`. [`Type`], [`Attribute`], [`Location`] and the affine values are `Copy`, and last as
//! long as their context.
//!
//! ```
//! use mlir_core::{Context, ErrorKind, PassManager, StaleCause};
//!
//! let mut ctx = Context::new();
//! let module = ctx.parse_module("func.func @f() { %unused = arith.constant 1 : i32  return }")?;
//! let constant = ctx.op(module)?.descendants().find(|op| op.name() == "arith.constant").unwrap().id();
//!
//! PassManager::parse("builtin.module(canonicalize)")?.run(&mut ctx, module)?;
//! assert_eq!(ctx.op(constant).unwrap_err().kind(), ErrorKind::Stale(StaleCause::Pass));
//! assert!(!ctx.op(module)?.to_string().contains("constant"));
//! # Ok::<(), mlir_core::Error>(())
//! ```

mod context;
pub mod define;
pub mod dialects;
mod edit;
mod error;
mod ffi;
mod id;
mod memory;
mod native;
mod screen;
mod stack;
mod text;
mod transform;
mod uniqued;
mod view;

pub use half::{bf16, f16};
/// The C API, for use with the `as_raw` and `from_raw` functions.
#[cfg(not(mlir_docs))]
pub use mlir_sys as sys;
/// The C API, for use with the `as_raw` and `from_raw` functions. It is the crate `mlir-sys`.
#[cfg(mlir_docs)]
#[allow(warnings, unsafe_op_in_unsafe_fn)]
pub mod sys {
    include!("../generated/bindings.rs");
}
pub use num_bigint::BigInt;
pub use num_complex::Complex;

pub use context::Context;
pub use context::diagnostics::{Diagnostic, HandlerId, Position, Severity};
pub use context::live::LiveOp;
pub use edit::{Builder, InferredShape, InsertionPoint, OpSpec, ValueMap, Walk, WalkOrder, Walker};
pub use error::{Error, ErrorKind, Result, StaleCause};
pub use id::{AnyId, BlockId, ContextId, OpId, RegionId, ValueId};
pub use memory::check_memory;
pub use stack::MAX_NESTING;
pub use text::{PrintOptions, Printer, decode_source};
pub use transform::convert;
pub use transform::{
    GreedyOptions, IrPrinting, PassManager, PassReport, Patterns, PdlFunctions, PdlValue,
    RegionSimplification, Strictness, TransformOptions,
};
pub use uniqued::{
    AffineConstraint, AffineExpr, AffineExprKind, AffineMap, AffineOperator, Attribute,
    AttributeKind, DenseArray, DenseElement, DenseElements, FloatKind, GpuObject, IntegerSet,
    LlvmStruct, Location, LocationKind, Quantization, Quantized, Signedness, SparseEncoding, Type,
    TypeId, TypeKind,
};
pub use view::{
    Block, ContractionLoops, ConvolutionLoops, Op, Region, SymbolTable, Use, Value, ValueOwner,
};

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
