//! Finds out which memref arguments a function may write.
//!
//! It follows an argument through every value that may alias it. A use counts as a write unless it is
//! known to be a read.

use std::collections::{HashMap, HashSet};

use mlir_core::{Op, Use, Value, ValueId};

use super::Access;
use crate::ir::{is_memref, is_tensor};
use crate::read::effects::only_reads;

/// What the external function of a name may do to its argument at an index.
pub(crate) type ExternalAccess<'a> = &'a dyn Fn(&str, usize) -> Access;

/// The values that `op` defines: its results, and the arguments of its blocks.
fn defined_by(op: Op<'_>) -> impl Iterator<Item = Value<'_>> {
    op.results().chain(
        op.regions()
            .flat_map(|region| region.blocks())
            .flat_map(|block| block.arguments()),
    )
}

pub(super) struct Writes<'c, 'a> {
    functions: HashMap<&'c str, Op<'c>>,
    external: ExternalAccess<'a>,
}

impl<'c, 'a> Writes<'c, 'a> {
    pub fn new(module: Op<'c>, external: ExternalAccess<'a>) -> Self {
        Self {
            functions: module
                .children()
                .filter_map(|op| Some((op.symbol_name()?, op)))
                .collect(),
            external,
        }
    }

    pub fn access(&self, argument: Value<'c>) -> Access {
        let (mut pending, mut seen, mut access) =
            (vec![argument], HashSet::<ValueId>::new(), Access::Read);
        while let Some(value) = pending.pop() {
            if (is_memref(value) || is_tensor(value)) && seen.insert(value.id()) {
                access = value
                    .uses()
                    .map(|usage| self.follow(usage, &mut pending))
                    .fold(access, Access::max);
            }
        }
        access
    }

    /// What one use does by itself. It adds the values that become aliases to `aliases`.
    fn follow(
        &self,
        Use {
            user: op,
            operand_index: index,
            ..
        }: Use<'c>,
        aliases: &mut Vec<Value<'c>>,
    ) -> Access {
        match op.name() {
            "func.return" => Access::Read,
            "func.call" => {
                aliases.extend(op.results());
                let callee = op
                    .attribute("callee")
                    .and_then(|callee| callee.to_str(op.context()).ok())
                    .unwrap_or_default();
                match self
                    .functions
                    .get(callee)
                    .and_then(|function| function.body().ok())
                {
                    Some(body) => {
                        aliases.extend(body.argument(index));
                        Access::Read
                    }
                    None if op.operand(index).is_ok_and(is_tensor) => Access::Read,
                    None => (self.external)(callee, index),
                }
            }
            "cf.br" | "cf.cond_br" | "cf.switch" => {
                aliases.extend(op.successors().flat_map(|block| block.arguments()));
                Access::Read
            }
            "scf.yield" | "scf.condition" | "affine.yield" | "memref.alloca_scope.return" => {
                aliases.extend(op.parent().into_iter().flat_map(defined_by));
                Access::Read
            }
            // No op changes a tensor, but folding may lead `to_buffer` back to the memref.
            name if op.operand(index).is_ok_and(is_tensor) => {
                aliases.extend(defined_by(op).filter(|_| !name.starts_with("linalg.")));
                Access::Read
            }
            _ => {
                aliases.extend(defined_by(op));
                if only_reads(op, index) {
                    Access::Read
                } else {
                    Access::Write
                }
            }
        }
    }
}
