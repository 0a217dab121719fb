//! Makes a failure return through every caller.
//!
//! A failed check becomes "record the failure, and return". Each call that can fail is followed by
//! "if the call has failed, return". Functions that cannot fail are left alone, and nothing unwinds.

use std::collections::HashMap;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMABISizeOfType, LLVMGetModuleDataLayout};
use llvm_sys::{
    LLVMAttributeFunctionIndex, LLVMAttributeReturnIndex, LLVMIntPredicate, LLVMTailCallKind,
    LLVMTypeKind,
};

use super::lines::position_before;
use super::{Global, Module, c_name, chain};
use crate::Result;
use mlir_runtime::abi::{SMALL_STACK_BUFFER, names};

/// The value of LLVM's `memory` attribute for a function that touches nothing that the code can see.
const PRIVATE_MEMORY: u64 = 0b11 << 2;
const READS_PRIVATE_MEMORY: u64 = 0b01 << 2;
const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

/// How a call shows that it has failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    /// It is a check, whose first argument is false.
    Condition,
    NullResult,
    CallState,
    /// It is made only if a tick has passed, and returns whether the call has failed.
    Poll,
}

impl Module {
    /// Rewrites every function that can fail. The module must be valid and have no debug information.
    pub fn propagate_failures(&mut self) -> Result<()> {
        let sources = [
            (names::REQUIRE, Signal::Condition),
            (names::MALLOC, Signal::NullResult),
            (names::ALIGNED_ALLOC, Signal::NullResult),
            (names::FREE, Signal::CallState),
            (names::COPY, Signal::CallState),
            (names::CALLBACK, Signal::CallState),
            // A failure on any thread of the call cancels its pieces, whose results are then missing.
            (names::PARALLEL, Signal::CallState),
        ];
        let files = mlir_runtime::sparse::FALLIBLE.map(|name| (name, Signal::CallState));
        self.return_on_failure(&[&sources[..], &files].concat())?;
        // A sweep frees blocks that it is not given, so LLVM must not move their uses past one.
        let blocks_are_private = self.function(names::SWEEP).is_none();
        for name in [names::MALLOC, names::ALIGNED_ALLOC, names::AT, names::FAIL] {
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
        for (name, memory) in [
            (names::STACK_LIMIT, 0),
            (names::FAILED, READS_PRIVATE_MEMORY),
        ] {
            for (attribute, value) in [("memory", memory), ("willreturn", 0), ("nounwind", 0)] {
                (self.function(name).iter()).for_each(|function| {
                    function.add_attribute(LLVMAttributeFunctionIndex, attribute, value)
                });
            }
        }
        Ok(())
    }

    /// Makes a failure of any of the functions in `sources` return through every caller.
    pub(super) fn return_on_failure(&mut self, sources: &[(&str, Signal)]) -> Result<()> {
        let with_signal = |&(name, signal)| Some((self.function(name)?.raw, signal));
        let mut signals: HashMap<_, _> = sources.iter().filter_map(with_signal).collect();
        let functions = self.functions();
        let calls: Vec<_> = functions
            .iter()
            .map(|&function| (function, calls_in(function)))
            .collect();
        // A call whose target is unknown, or that is given a function, may reach any whose address is taken.
        let mut pointers_fail = false;
        let signal_of = |call: &Call, signals: &HashMap<_, Signal>, pointers_fail: bool| {
            let through_pointer = pointers_fail && call.uses_pointer;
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
                uses_pointer: passes_function
                    || !is_function(callee) && LLVMIsAInlineAsm(callee).is_null(),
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
        Ok(Self {
            module,
            fail: module.runtime_function(names::FAIL, None, 3)?,
            failed: module.runtime_function(names::FAILED, Some(8), 0)?,
            // SAFETY: the context is live.
            builder: unsafe { LLVMCreateBuilderInContext(module.context) },
        })
    }

    /// # Safety
    /// `calls` are in `function`, in order, and each signal fits its callee's type.
    unsafe fn rewrite(&self, function: Global<'_>, calls: &[(LLVMValueRef, Signal)]) {
        // SAFETY: the caller's guarantees are the ones that these need.
        unsafe {
            self.gather_allocas(function);
            let exit = self.add_exit(function);
            let mut last_tick = None;
            // From the start, so that splitting moves each instruction once.
            for &(call, signal) in calls {
                forget_promises(|kind| {
                    LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, kind)
                });
                if signal == Signal::Poll {
                    self.poll_after_tick(
                        call,
                        *last_tick.get_or_insert_with(|| self.add_last_tick(function)),
                        exit,
                    );
                } else if LLVMGetTailCallKind(call) != LLVMTailCallKind::LLVMTailCallKindMustTail {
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
            let limit = self
                .module
                .function(names::STACK_LIMIT)
                .map(|limit| limit.raw);
            let mut is_after_limit = false;
            for instruction in chain(LLVMGetFirstInstruction(entry), LLVMGetNextInstruction) {
                // A large buffer must wait for its check.
                is_after_limit |= !LLVMIsACallInst(instruction).is_null()
                    && Some(LLVMGetCalledValue(instruction)) == limit;
                if !LLVMIsAAllocaInst(instruction).is_null()
                    && !LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)).is_null()
                    && (self.is_small(instruction) || !is_after_limit)
                {
                    LLVMInstructionRemoveFromParent(instruction);
                    position_before(self.builder, LLVMGetFirstInstruction(entry));
                    LLVMInsertIntoBuilder(self.builder, instruction);
                }
            }
        }
    }

    /// # Safety
    /// `alloca` has a constant count.
    unsafe fn is_small(&self, alloca: LLVMValueRef) -> bool {
        // SAFETY: it is an allocation of this module, whose type has a size.
        let (count, size) = unsafe {
            let layout = LLVMGetModuleDataLayout(self.module.raw);
            (
                LLVMConstIntGetZExtValue(LLVMGetOperand(alloca, 0)),
                LLVMABISizeOfType(layout, LLVMGetAllocatedType(alloca)),
            )
        };
        count.saturating_mul(size) <= SMALL_STACK_BUFFER
    }

    /// # Safety
    /// The builder has a place.
    unsafe fn load_word(&self, address: LLVMValueRef) -> LLVMValueRef {
        // SAFETY: the caller's promise is the one that this needs.
        unsafe {
            let word = LLVMBuildLoad2(
                self.builder,
                LLVMInt32TypeInContext(self.module.context),
                address,
                UNNAMED,
            );
            LLVMSetVolatile(word, 1);
            word
        }
    }

    /// Stores the tick in the slot `last`, without the bit that says that it has stopped.
    ///
    /// # Safety
    /// The builder has a place.
    unsafe fn note_tick(&self, [tick, last]: [LLVMValueRef; 2]) {
        // SAFETY: both are addresses of an `i32`.
        unsafe {
            let now = self.load_word(tick);
            let running = LLVMBuildAnd(
                self.builder,
                now,
                LLVMConstInt(LLVMTypeOf(now), !1_u32 as u64, 0),
                UNNAMED,
            );
            LLVMBuildStore(self.builder, running, last);
        }
    }

    /// The runtime's tick, and a slot of `function` for the value that it last saw there.
    ///
    /// # Safety
    /// `function` has a body.
    unsafe fn add_last_tick(&self, function: Global<'_>) -> [LLVMValueRef; 2] {
        let name = c_name(names::TICK).expect("the name is ours");
        // SAFETY: the new instructions come first in the function, and need nothing else.
        unsafe {
            let word = LLVMInt32TypeInContext(self.module.context);
            let mut tick = LLVMGetNamedGlobal(self.module.raw, name.as_ptr());
            if tick.is_null() {
                tick = LLVMAddGlobal(self.module.raw, word, name.as_ptr());
            }
            position_before(
                self.builder,
                LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function.raw)),
            );
            let places = [tick, LLVMBuildAlloca(self.builder, word, UNNAMED)];
            self.note_tick(places);
            places
        }
    }

    /// Moves `poll` out of the way, to where the tick has changed.
    ///
    /// # Safety
    /// `poll` returns an integer, and `places` and `exit` are its function's.
    unsafe fn poll_after_tick(
        &self,
        poll: LLVMValueRef,
        places: [LLVMValueRef; 2],
        exit: LLVMBasicBlockRef,
    ) {
        let (builder, context) = (self.builder, self.module.context);
        // SAFETY: each instruction is built from values that dominate it, with the types it needs.
        unsafe {
            let (head, tail) = self.split_after(poll);
            let ticked = LLVMInsertBasicBlockInContext(context, exit, UNNAMED);
            LLVMInstructionRemoveFromParent(poll);
            LLVMPositionBuilderAtEnd(builder, head);
            let [now, last] = places.map(|place| self.load_word(place));
            let branch = LLVMBuildCondBr(
                builder,
                LLVMBuildICmp(builder, LLVMIntPredicate::LLVMIntEQ, now, last, UNNAMED),
                tail,
                ticked,
            );
            let weight = |weight| LLVMValueAsMetadata(LLVMConstInt(LLVMTypeOf(now), weight, 0));
            let mut weights = [
                LLVMMDStringInContext2(context, c"branch_weights".as_ptr(), 14),
                weight(1 << 20),
                weight(1),
            ];
            let weights = LLVMMetadataAsValue(
                context,
                LLVMMDNodeInContext2(context, weights.as_mut_ptr(), 3),
            );
            LLVMSetMetadata(
                branch,
                LLVMGetMDKindIDInContext(context, c"prof".as_ptr(), 4),
                weights,
            );
            LLVMPositionBuilderAtEnd(builder, ticked);
            LLVMInsertIntoBuilder(builder, poll);
            self.note_tick(places);
            LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, poll, UNNAMED), tail, exit);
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
                Signal::CallState | Signal::Poll => {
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
