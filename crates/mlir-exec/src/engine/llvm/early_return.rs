//! Makes a failure return through every caller.
//!
//! A failed check becomes "record the failure, and return". Each call that can fail is followed by
//! "if the call has failed, return". Functions that cannot fail are left alone, and nothing unwinds.

use std::collections::{HashMap, HashSet};
use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{
    LLVMAttributeFunctionIndex, LLVMAttributeReturnIndex, LLVMTailCallKind, LLVMTypeKind,
};

use super::{Global, Module, c_name, chain};
use crate::Result;
use crate::runtime::names;

/// The value of LLVM's `memory` attribute for a function that touches nothing that the code can see.
const PRIVATE_MEMORY: u64 = 0b11 << 2;
const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

/// How a call shows that it has failed.
#[derive(Clone, Copy, PartialEq)]
enum Signal {
    /// It is a check, whose first argument is false.
    Condition,
    NullResult,
    CallState,
}

impl Module {
    /// Rewrites every function that can fail. The module must be valid and have no debug information.
    pub fn propagate_failures(&mut self) -> Result<()> {
        let mut signals = HashMap::new();
        for (name, signal) in [
            (names::REQUIRE, Signal::Condition),
            (names::MALLOC, Signal::NullResult),
            (names::ALIGNED_ALLOC, Signal::NullResult),
            (names::FREE, Signal::CallState),
            (names::COPY, Signal::CallState),
            (names::CALLBACK, Signal::CallState),
        ] {
            signals.extend(self.function(name).map(|function| (function.raw, signal)));
        }
        let functions = self.functions();
        let calls: Vec<_> = functions
            .iter()
            .map(|&function| (function, calls_in(function)))
            .collect();
        // A call whose target is unknown, or that is given a function, may reach any whose address is taken.
        let mut pointers_fail = false;
        let parallel: HashSet<_> = functions
            .iter()
            .filter(|function| function.name().starts_with(names::PARALLEL))
            .map(|function| function.raw)
            .collect();
        let signal_of = |call: &Call, signals: &HashMap<_, Signal>, pointers_fail: bool| {
            let through_pointer =
                pointers_fail && (call.uses_pointer || parallel.contains(&call.callee));
            signals
                .get(&call.callee)
                .copied()
                .or(through_pointer.then_some(Signal::CallState))
        };
        loop {
            let known = signals.len();
            for (function, calls) in &calls {
                if !signals.contains_key(&function.raw)
                    && calls
                        .iter()
                        .any(|call| signal_of(call, &signals, pointers_fail).is_some())
                {
                    signals.insert(function.raw, Signal::CallState);
                    pointers_fail |= has_address_taken(*function);
                }
            }
            if signals.len() == known {
                break;
            }
        }
        let rewriter = Rewriter::new(self)?;
        for (function, calls) in &calls {
            let failing: Vec<_> = calls
                .iter()
                .filter_map(|call| Some((call.raw, signal_of(call, &signals, pointers_fail)?)))
                .collect();
            if !failing.is_empty() {
                // SAFETY: these are calls in `function`, and each signal fits its callee's type.
                unsafe { rewriter.rewrite(*function, &failing) };
            }
        }
        // A sweep frees blocks that it is not given, so LLVM must not move their uses past one.
        let blocks_are_private = self.function(names::SWEEP).is_none();
        for name in [
            names::MALLOC,
            names::ALIGNED_ALLOC,
            names::AT,
            names::FAIL,
            names::FAILED,
        ] {
            if let Some(function) = self.function(name) {
                function.add_attribute(LLVMAttributeFunctionIndex, "memory", PRIVATE_MEMORY);
                match name {
                    names::MALLOC | names::ALIGNED_ALLOC if blocks_are_private => {
                        function.add_attribute(LLVMAttributeReturnIndex, "noalias", 0)
                    }
                    names::FAIL => function.add_attribute(LLVMAttributeFunctionIndex, "cold", 0),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

struct Call {
    raw: LLVMValueRef,
    callee: LLVMValueRef,
    /// Whether it is indirect, or has a function among its arguments.
    uses_pointer: bool,
}

fn calls_in(function: Global<'_>) -> Vec<Call> {
    // SAFETY: the instruction is live, and is taken apart only if it is a call.
    let describe = |raw| unsafe {
        (!LLVMIsACallInst(raw).is_null()).then(|| {
            let (callee, is_function) = (LLVMGetCalledValue(raw), |value| {
                !LLVMIsAFunction(value).is_null()
            });
            let passes_function = (0..LLVMGetNumArgOperands(raw))
                .any(|index| is_function(LLVMGetOperand(raw, index)));
            Call {
                raw,
                callee,
                uses_pointer: passes_function || !is_function(callee),
            }
        })
    };
    function
        .instructions()
        .into_iter()
        .filter_map(describe)
        .collect()
}

fn has_address_taken(function: Global<'_>) -> bool {
    // SAFETY: this is the list of a live value's uses, and only a call is asked for its callee.
    unsafe {
        chain(LLVMGetFirstUse(function.raw), LLVMGetNextUse)
            .into_iter()
            .any(|usage| {
                let user = LLVMGetUser(usage);
                LLVMIsACallInst(user).is_null()
                    || LLVMGetOperandUse(user, LLVMGetNumOperands(user) as u32 - 1) != usage
            })
    }
}

struct Rewriter<'m> {
    module: &'m Module,
    builder: LLVMBuilderRef,
    fail: LLVMValueRef,
    failed: LLVMValueRef,
}

impl<'m> Rewriter<'m> {
    fn new(module: &'m Module) -> Result<Self> {
        let (fail, failed) = (c_name(names::FAIL)?, c_name(names::FAILED)?);
        // SAFETY: the module and its context are live.
        unsafe {
            let context = module.context;
            let fail_type = LLVMFunctionType(
                LLVMVoidTypeInContext(context),
                [LLVMInt64TypeInContext(context); 3].as_mut_ptr(),
                3,
                0,
            );
            let failed_type = LLVMFunctionType(LLVMInt8TypeInContext(context), null_mut(), 0, 0);
            let fail = LLVMAddFunction(module.raw, fail.as_ptr(), fail_type);
            let failed = LLVMAddFunction(module.raw, failed.as_ptr(), failed_type);
            Ok(Self {
                module,
                builder: LLVMCreateBuilderInContext(context),
                fail,
                failed,
            })
        }
    }

    /// # Safety
    /// `calls` are in `function`, in order, and each signal fits its callee's type.
    unsafe fn rewrite(&self, function: Global<'_>, calls: &[(LLVMValueRef, Signal)]) {
        // SAFETY: the caller's guarantees are the ones that these need.
        unsafe {
            self.gather_allocas(function);
            let exit = self.add_exit(function);
            // From the start, so that splitting moves each instruction once.
            for &(call, signal) in calls {
                forget_promises(|kind| {
                    LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, kind)
                });
                if LLVMGetTailCallKind(call) != LLVMTailCallKind::LLVMTailCallKindMustTail {
                    self.branch_on_failure(call, signal, exit);
                }
            }
            forget_promises(|kind| {
                LLVMRemoveEnumAttributeAtIndex(function.raw, LLVMAttributeFunctionIndex, kind)
            });
        }
    }

    /// LLVM keeps a variable in registers only if it is in the entry block, which is about to be split.
    ///
    /// # Safety
    /// `function` has a body.
    unsafe fn gather_allocas(&self, function: Global<'_>) {
        // SAFETY: an allocation of constant size depends on nothing, so it may come first.
        unsafe {
            let entry = LLVMGetEntryBasicBlock(function.raw);
            for instruction in chain(LLVMGetFirstInstruction(entry), LLVMGetNextInstruction) {
                if !LLVMIsAAllocaInst(instruction).is_null()
                    && LLVMIsConstant(LLVMGetOperand(instruction, 0)) != 0
                {
                    LLVMInstructionRemoveFromParent(instruction);
                    LLVMPositionBuilderBefore(self.builder, LLVMGetFirstInstruction(entry));
                    LLVMInsertIntoBuilder(self.builder, instruction);
                }
            }
        }
    }

    /// Adds a block that returns zeros.
    ///
    /// # Safety
    /// `function` has a body.
    unsafe fn add_exit(&self, function: Global<'_>) -> LLVMBasicBlockRef {
        // SAFETY: the block is new, and returns the function's own type.
        unsafe {
            let exit = LLVMAppendBasicBlockInContext(
                self.module.context,
                function.raw,
                c"failed".as_ptr(),
            );
            LLVMPositionBuilderAtEnd(self.builder, exit);
            let result = LLVMGetReturnType(LLVMGlobalGetValueType(function.raw));
            match LLVMGetTypeKind(result) {
                LLVMTypeKind::LLVMVoidTypeKind => LLVMBuildRetVoid(self.builder),
                _ => LLVMBuildRet(self.builder, LLVMConstNull(result)),
            };
            exit
        }
    }

    /// Moves `call` and what precedes it into a new block, which has no terminator yet. Gives that
    /// block and the old one, which the phis of its successors still rightly name.
    ///
    /// # Safety
    /// `call` is in a block that has a terminator.
    unsafe fn split_after(&self, call: LLVMValueRef) -> (LLVMBasicBlockRef, LLVMBasicBlockRef) {
        // SAFETY: all these are in one function, and `call` comes before the terminator.
        unsafe {
            let tail = LLVMGetInstructionParent(call);
            let head = LLVMInsertBasicBlockInContext(self.module.context, tail, UNNAMED);
            // Replacing a block would also change its successors' phis, so it has none meanwhile.
            let terminator = LLVMGetBasicBlockTerminator(tail);
            LLVMInstructionRemoveFromParent(terminator);
            LLVMReplaceAllUsesWith(LLVMBasicBlockAsValue(tail), LLVMBasicBlockAsValue(head));
            LLVMPositionBuilderAtEnd(self.builder, tail);
            LLVMInsertIntoBuilder(self.builder, terminator);
            LLVMPositionBuilderAtEnd(self.builder, head);
            while LLVMGetInstructionParent(call) == tail {
                let instruction = LLVMGetFirstInstruction(tail);
                LLVMInstructionRemoveFromParent(instruction);
                LLVMInsertIntoBuilder(self.builder, instruction);
            }
            (head, tail)
        }
    }

    /// # Safety
    /// `signal` fits the type of the callee of `call`, and `exit` is in the same function.
    unsafe fn branch_on_failure(
        &self,
        call: LLVMValueRef,
        signal: Signal,
        mut exit: LLVMBasicBlockRef,
    ) {
        let builder = self.builder;
        // SAFETY: each instruction is built from values that dominate it, with the types it needs.
        unsafe {
            let (head, tail) = self.split_after(call);
            let build_call = |callee, arguments: &mut [LLVMValueRef]| {
                LLVMBuildCall2(
                    builder,
                    LLVMGlobalGetValueType(callee),
                    callee,
                    arguments.as_mut_ptr(),
                    arguments.len() as u32,
                    UNNAMED,
                )
            };
            LLVMPositionBuilderAtEnd(builder, head);
            let ok = match signal {
                Signal::NullResult => LLVMBuildIsNotNull(builder, call, UNNAMED),
                Signal::CallState => {
                    LLVMBuildIsNull(builder, build_call(self.failed, &mut []), UNNAMED)
                }
                Signal::Condition => {
                    let [ok, mut details @ ..] =
                        [0, 1, 2, 3].map(|index| LLVMGetOperand(call, index));
                    LLVMInstructionEraseFromParent(call);
                    let record = LLVMInsertBasicBlockInContext(self.module.context, exit, UNNAMED);
                    LLVMPositionBuilderAtEnd(builder, record);
                    build_call(self.fail, &mut details);
                    LLVMBuildBr(builder, std::mem::replace(&mut exit, record));
                    LLVMPositionBuilderAtEnd(builder, head);
                    ok
                }
            };
            LLVMBuildCondBr(builder, ok, tail, exit);
        }
    }
}

/// Calls `remove` with each attribute that no longer holds once a function can record a failure and return.
fn forget_promises(remove: impl Fn(u32)) {
    for name in ["noreturn", "memory", "speculatable"] {
        // SAFETY: the string's length is given.
        remove(unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) });
    }
}

impl Drop for Rewriter<'_> {
    fn drop(&mut self) {
        // SAFETY: the builder is ours.
        unsafe { LLVMDisposeBuilder(self.builder) }
    }
}
