//! Keeps what `bufferization.to_buffer` gives from being overwritten while it is in use.
//!
//! Bufferization takes that op to read its tensor at once, and hands the buffer to a later op.

use mlir_core::{Attribute, Op, OpSpec, Value};

use crate::Result;
use crate::ir::donations::Donation;
use crate::ir::{Module, is_public_function};

pub(super) fn detach(module: &mut Module<'_>) -> Result<()> {
    let is_at_risk = |op: Op<'_>| {
        op.name() == "bufferization.to_buffer" && !op.operands().any(is_never_overwritten)
    };
    module.rewrite(is_at_risk, |emit, op| {
        if emit.shape(op.operands[0])?.is_none() {
            return Ok(());
        }
        let segments = Attribute::i32_array(emit.ctx, &[0, 1, 0]);
        let copy = emit.value(
            OpSpec::new("bufferization.alloc_tensor")
                .operands(&op.operands)
                .attributes(&[("operandSegmentSizes", segments)])
                .results(&emit.types(&op.operands)?),
        )?;
        Ok(emit.ctx.set_operand(op.id, 0, copy)?)
    })
}

fn is_never_overwritten(tensor: Value<'_>) -> bool {
    if let Some(op) = tensor.defining_op() {
        return match op.name() {
            "arith.constant" => true,
            "bufferization.alloc_tensor" | "bufferization.to_tensor" => tensor.uses().count() == 1,
            _ => false,
        };
    }
    let mut outer = tensor.uses().flat_map(|usage| usage.user.ancestors());
    outer
        .find(|&op| is_public_function(op))
        .is_some_and(|function| {
            let mut arguments = function
                .body()
                .into_iter()
                .flat_map(|body| body.arguments());
            arguments.any(|argument| argument == tensor)
                && Donation::all(function).is_ok_and(|all| all.is_empty())
        })
}
