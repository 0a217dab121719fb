//! Makes each buffer start as zeros, and live for as long as anything can reach it.

use mlir_core::{Op, OpSpec, Use};

use crate::Result;
use crate::ir::{Emitter, Module, Subject, indexing_maps, is_memref, is_tensor};

/// What a linalg op does with the elements that one of its output tensors had.
#[derive(PartialEq)]
pub(super) enum Output {
    Read,
    Replaced,
    /// It reads none, and may not reach all.
    PartlySet,
}

impl Output {
    /// One for each result.
    pub fn all(op: Op<'_>) -> Vec<Self> {
        let ctx = op.context();
        let (Some(maps), Ok(body)) = (indexing_maps(op), op.body()) else {
            return Vec::new();
        };
        let maps = maps.to_array(ctx).unwrap_or_default();
        let output = |operand: usize| {
            let covers = |map: &mlir_core::Attribute| map.to_affine_map(ctx)?.is_permutation(ctx);
            match maps.get(operand).map(covers) {
                _ if body.argument(operand).is_ok_and(|old| old.is_used()) => Self::Read,
                Some(Ok(true)) => Self::Replaced,
                _ => Self::PartlySet,
            }
        };
        let count = op.operand_count();
        (count - op.result_count()..count).map(output).collect()
    }
}

pub(super) fn secure(module: &mut Module<'_>) -> Result<()> {
    for dealloc in module.find(|op| op.name() == "memref.dealloc")? {
        module.ctx.erase(dealloc)?;
    }
    module.rewrite(may_outlive_its_frame, move_to_heap)?;
    module.rewrite(
        |op| matches!(op.name(), "memref.alloc" | "memref.alloca"),
        |emit, op| emit.after(op.id)?.clear(op.results[0]).map(drop),
    )?;
    module.rewrite(is_unset_tensor, clear_tensor)
}

fn may_outlive_its_frame(op: Op<'_>) -> bool {
    let hands_on = |Use { user, .. }: Use<'_>| {
        user.is_terminator() || user.results().any(is_memref) || user.name().starts_with("scf.")
    };
    op.name() == "memref.alloca" && op.results().flat_map(|array| array.uses()).any(hands_on)
}

fn move_to_heap(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let sizes = emit.attribute(&format!("array<i32: {}, 0>", op.operands.len()))?;
    let (attributes, ty) = ([("operandSegmentSizes", sizes)], emit.types(&op.results)?);
    let alloc = OpSpec::new("memref.alloc").operands(&op.operands);
    let buffer = emit.value(alloc.attributes(&attributes).results(&ty))?;
    emit.replace(op, [buffer.into()])
}

fn sees_elements(usage: Use<'_>) -> bool {
    let (outputs, operands) = (Output::all(usage.user), usage.user.operand_count());
    let output = (usage.operand_index + outputs.len()).checked_sub(operands);
    output.is_none_or(|output| outputs[output] != Output::Replaced)
}

fn is_unset_tensor(op: Op<'_>) -> bool {
    let is_unset = match op.name() {
        "tensor.empty" => true,
        "bufferization.alloc_tensor" => !op.operands().any(is_tensor),
        "ub.poison" => op.results().any(is_tensor),
        _ => false,
    };
    is_unset && op.results().flat_map(|new| new.uses()).any(sees_elements)
}

fn clear_tensor(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let unset = op.results[0];
    let uses = emit.ctx.value(unset)?.uses();
    let readers: Vec<_> = (uses.filter(|&usage| sees_elements(usage)))
        .map(|usage| (usage.user.id(), usage.operand_index))
        .collect();
    let zeros = emit.after(op.id)?.clear(unset)?;
    for (user, position) in readers {
        emit.ctx.set_operand(user, position, zeros)?;
    }
    Ok(())
}

impl Emitter<'_> {
    /// Sets each element of `array` to zero, and gives the array that holds them.
    fn clear(&mut self, array: mlir_core::ValueId) -> Result<mlir_core::ValueId> {
        let zero = self.zero(self.element(array)?)?;
        let shape = self.shape(array)?.unwrap_or_default();
        // A store leaves a variable fit for a register.
        if is_memref(self.ctx.value(array)?) && shape.iter().all(|&size| size == 1) {
            let indices = vec![self.build(0)?; shape.len()];
            self.perform("memref.store", &[vec![zero, array], indices].concat())?;
            return Ok(array);
        }
        self.fill(zero, array)
    }
}
