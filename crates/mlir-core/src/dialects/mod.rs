//! Typed builders and views for upstream's dialects, each behind the feature of its name.
//!
//! They are generated from MLIR's TableGen files, by these rules:
//!
//! | For `arith.addi` | Is |
//! |---|---|
//! | `arith::addi(&mut b, x, y)` | Its builder. It takes the result types unless MLIR infers them, then the operands and required attributes in their declared order, then the successors. It gives the value if the op has one result and no region, and otherwise the op. |
//! | `arith::addi_with(&mut b, x, y, AddiOptions::new().overflow_flags(..))` | The builder with the optional attributes. |
//! | `arith::AddiOp::new(op)` | A view with a method for each operand, result, region, successor and attribute. |
//!
//! A name that is a Rust keyword ends in an underscore. The builder of an op with regions ends in `_op`
//! and leaves them empty; the common ones also have a builder that takes closures, such as `scf::for_`.
//! Named linalg ops get their bodies and results from their operands.

#[macro_use]
#[allow(
    dead_code,
    unused_macros,
    reason = "what is used depends on the dialects that are on"
)]
mod support;
#[macro_use]
#[allow(dead_code, unused_macros, reason = "as for `support`")]
mod coded;

#[cfg(feature = "affine")]
mod affine_builders;
#[cfg(feature = "arith")]
mod arith_builders;
#[cfg(feature = "func")]
mod func_builders;
#[cfg(feature = "linalg")]
mod linalg_builders;
#[cfg(feature = "scf")]
mod scf_builders;

include!(concat!(env!("OUT_DIR"), "/dialects.rs"));

pub(crate) use support::{Group, lengths, required};

#[cfg(test)]
mod tests {
    #[test]
    fn every_generated_op_exists_and_infers_what_its_builder_leaves_out() {
        let ctx = crate::Context::new();
        let wrong = |&&(name, inferred): &&(&str, bool)| {
            !ctx.is_registered_op(name) || (inferred && !ctx.infers_result_types(name))
        };
        assert_eq!(
            super::OPS.iter().filter(wrong).collect::<Vec<_>>(),
            Vec::<&(&str, bool)>::new()
        );
    }
}
