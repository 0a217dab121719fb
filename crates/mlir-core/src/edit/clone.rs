//! Cloning operations.

use super::placement::check_room;
use crate::{Context, InsertionPoint, Op, OpId, Region, Result, Value, ValueId, stack, sys};
use std::collections::HashMap;
use std::iter::once;

/// Which value stands for which, in [`Context::clone_op_mapped`].
pub type ValueMap = HashMap<ValueId, ValueId>;

fn with_descendants(op: Op<'_>) -> impl Iterator<Item = Op<'_>> {
    once(op).chain(op.descendants())
}

fn values_defined_in(op: Op<'_>) -> impl Iterator<Item = Value<'_>> {
    with_descendants(op).flat_map(|op| {
        op.results().chain(
            op.regions()
                .flat_map(Region::blocks)
                .flat_map(|block| block.arguments()),
        )
    })
}

impl Context {
    /// Copies an operation and all inside it. The copy uses the same outside values as the original.
    pub fn clone_op(&mut self, op: OpId, at: InsertionPoint) -> Result<OpId> {
        self.clone_with_operands(op, at, &[])
    }

    /// Copies an operation, with each outside value that `map` holds replaced, and adds to `map` each
    /// value of the original with its copy. So ops cloned in turn with one map use one another's copies.
    pub fn clone_op_mapped(
        &mut self,
        op: OpId,
        at: InsertionPoint,
        map: &mut ValueMap,
    ) -> Result<OpId> {
        let original = self.op(op)?;
        let mut replacements = Vec::new();
        for (position, user) in with_descendants(original).enumerate() {
            for (index, operand) in user.operands().enumerate() {
                if let Some(&to) = map.get(&operand.id())
                    && !original.contains(operand.holder())
                {
                    replacements.push((position, index, self.value(to)?.as_raw()));
                }
            }
        }
        // Listed first, since the copy may go inside the original.
        let originals: Vec<_> = values_defined_in(original).map(Value::id).collect();
        let copy = self.clone_with_operands(op, at, &replacements)?;
        map.extend(
            originals
                .into_iter()
                .zip(values_defined_in(self.op(copy)?).map(Value::id)),
        );
        Ok(copy)
    }

    /// Each replacement is (the user's position in pre-order, its operand's index, a live value).
    fn clone_with_operands(
        &mut self,
        op: OpId,
        at: InsertionPoint,
        replacements: &[(usize, usize, sys::MlirValue)],
    ) -> Result<OpId> {
        let (original, (place, block)) = (self.op(op)?, self.place(at)?);
        check_room(block, original.height())?;
        // SAFETY: the original is live. The copy has its structure, so the positions are in range;
        // no id is asked of the copy before it is adopted.
        unsafe {
            let copy = stack::for_ir(|| crate::native::mlirCoreClone(original.as_raw()));
            if !replacements.is_empty() {
                let users: Vec<_> = with_descendants(Op::new(self, copy)).collect();
                for &(position, index, value) in replacements {
                    // The copy of an op that may have no operands has none, whatever the original had.
                    if index < users[position].operand_count() {
                        sys::mlirOperationSetOperand(
                            users[position].as_raw(),
                            index as isize,
                            value,
                        );
                    }
                }
            }
            let id = self.adopt(copy, place);
            self.note_symbol(id);
            Ok(id)
        }
    }
}
