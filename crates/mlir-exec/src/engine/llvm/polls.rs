//! Makes loops look for an interrupt. This follows LLVM's optimizer, which would not vectorize them.

use std::collections::HashMap;
use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::early_return::Signal;
use super::lines::position_before;
use super::{Global, Module};
use crate::Result;
use mlir_runtime::abi::names;

/// The hint with which the optimizer marks a loop that ends soon.
const ENDS_SOON: &[u8] = b"llvm.loop.licm_versioning.disable";

impl Module {
    pub fn add_polls(&mut self) -> Result<()> {
        let functions = self
            .functions()
            .into_iter()
            .filter(|function| !function.is_declaration());
        let latches: Vec<_> = functions
            .flat_map(back_edges)
            .filter(|&branch| !self.ends_soon(branch))
            .collect();
        if latches.is_empty() {
            return Ok(());
        }
        let poll = self.runtime_function(names::POLL, Some(8), 0)?;
        // SAFETY: each branch ends a block of this module, and the function takes nothing.
        unsafe {
            let builder = LLVMCreateBuilderInContext(self.context);
            for branch in latches {
                position_before(builder, branch);
                LLVMBuildCall2(
                    builder,
                    LLVMGlobalGetValueType(poll),
                    poll,
                    null_mut(),
                    0,
                    c"".as_ptr(),
                );
            }
            LLVMDisposeBuilder(builder);
        }
        self.return_on_failure(&[(names::POLL, Signal::Poll)])
    }

    fn ends_soon(&self, branch: LLVMValueRef) -> bool {
        // SAFETY: the branch is live, and only a node of metadata is asked for its operands.
        let operands = |node: LLVMValueRef| unsafe {
            if node.is_null() || LLVMIsAMDNode(node).is_null() {
                return Vec::new();
            }
            let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(node) as usize];
            LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
            operands
        };
        // SAFETY: the value is live, and its text, if it has any, has the length that LLVM reports.
        let is_hint = |value: LLVMValueRef| unsafe {
            let mut length = 0;
            let text = if value.is_null() {
                std::ptr::null()
            } else {
                LLVMGetMDString(value, &mut length)
            };
            !text.is_null()
                && std::slice::from_raw_parts(text.cast::<u8>(), length as usize) == ENDS_SOON
        };
        // SAFETY: the branch is an instruction, and the name has that length.
        let hints = unsafe {
            LLVMGetMetadata(
                branch,
                LLVMGetMDKindIDInContext(self.context, c"llvm.loop".as_ptr(), 9),
            )
        };
        operands(hints).into_iter().flat_map(operands).any(is_hint)
    }
}

/// The branches that lead back to a block on the way to them. Every cycle has one.
fn back_edges(function: Global<'_>) -> Vec<LLVMValueRef> {
    // SAFETY: the function has a body, whose every block has a terminator with that many successors.
    unsafe {
        let entry = LLVMGetEntryBasicBlock(function.raw);
        let (mut path, mut is_on_path, mut found) =
            (vec![(entry, 0)], HashMap::from([(entry, true)]), Vec::new());
        while let Some((block, next)) = path.pop() {
            let branch = LLVMGetBasicBlockTerminator(block);
            if next == LLVMGetNumSuccessors(branch) {
                is_on_path.insert(block, false);
                continue;
            }
            path.push((block, next + 1));
            let successor = LLVMGetSuccessor(branch, next);
            match is_on_path.get(&successor) {
                Some(true) if found.last() != Some(&branch) => found.push(branch),
                Some(_) => {}
                None => {
                    is_on_path.insert(successor, true);
                    path.push((successor, 0));
                }
            }
        }
        found
    }
}
