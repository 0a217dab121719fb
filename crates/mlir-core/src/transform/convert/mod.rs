//! Dialect conversion: rewriting the ops that a target does not allow, and the types that they use.
//!
//! While a conversion runs, `builtin.unrealized_conversion_cast` ops join converted values to the
//! users that have not been converted yet. None is left at the end.
//!
//! ```
//! use mlir_core::convert::{Conversion, TypeConverter};
//! use mlir_core::{Context, Type, dialects::arith};
//!
//! let mut ctx = Context::new();
//! let module = ctx.parse_module("func.func @f(%a: index) -> index { %x = index.add %a, %a  return %x : index }")?;
//!
//! let mut types = TypeConverter::new();
//! types.rule(|ctx, ty, _| Ok((ty == Type::index(ctx)).then(|| vec![Type::i64(ctx)])));
//! let mut conversion = Conversion::new(types);
//! conversion.illegal("index").legal("arith").convert_signatures();
//! conversion.pattern("index.add", |r| {
//!     let [lhs, rhs] = r.operands()?;
//!     let sum = arith::addi(r, lhs, rhs)?;
//!     r.replace(&[sum])
//! });
//! conversion.apply_full(&mut ctx, module)?;
//! assert!(ctx.op(module)?.to_string().contains("arith.addi %arg0, %arg0 : i64"));
//! # Ok::<(), mlir_core::Error>(())
//! ```

mod casts;
mod conversion;
mod driver;
mod rewriter;
mod signatures;
mod types;

pub use conversion::Conversion;
pub use rewriter::Rewriter;
pub use types::TypeConverter;
