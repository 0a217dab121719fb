//! Whether lowered code can make an address known outside its call before that returns.

use mlir_core::{Op, Value, ValueOwner};

use super::C_INTERFACE;
use crate::engine::ALLOCATORS;
use crate::ir::callee;

/// Whether a value of the `llvm` dialect is a pointer, or holds one.
fn has_pointer(value: Value<'_>) -> bool {
    (value.ty().to_text(value.context())).map_or(true, |text| text.contains("ptr"))
}

/// Whether it points into the stack, at a place whose own address goes only to the runtime.
fn is_on_stack(pointer: Value<'_>) -> bool {
    pointer.defining_op().is_some_and(|op| match op.name() {
        "llvm.getelementptr" => op.operand(0).is_ok_and(is_on_stack),
        name => name == "llvm.alloca",
    })
}

/// Whether an address that has become a number is only rounded, compared or made a pointer again.
fn stays_an_address(number: Value<'_>, depth: usize) -> bool {
    depth < 8
        && number.uses().all(|usage| match usage.user.name() {
            "llvm.inttoptr" | "llvm.icmp" => true,
            "llvm.add" | "llvm.sub" | "llvm.urem" | "llvm.and" => {
                (usage.user.results()).all(|result| stays_an_address(result, depth + 1))
            }
            _ => false,
        })
}

/// Lowering finds the size of a buffer as an offset from null.
fn is_size(pointer: Value<'_>) -> bool {
    let base = || {
        pointer
            .defining_op()
            .filter(|op| op.name() == "llvm.getelementptr")?
            .operand(0)
            .ok()?
            .defining_op()
    };
    base().is_some_and(|base| base.name() == "llvm.mlir.zero")
}

/// A C interface stores its result as the last thing that a call does, unless the module calls it.
fn delivers_result(module: Op<'_>, store: Op<'_>) -> bool {
    let function = store
        .parent()
        .and_then(Op::symbol_name)
        .filter(|name| name.starts_with(C_INTERFACE));
    store
        .next()
        .is_some_and(|next| next.name() == "llvm.return")
        && matches!(
            store.operand(1).map(Value::owner),
            Ok(ValueOwner::Argument(..))
        )
        && function.is_some_and(|name| module.descendants().all(|op| callee(op) != Some(name)))
}

/// Whether a function keeps none of its arguments, as far as it is not the module's own.
fn is_known(module: Op<'_>, name: &str) -> bool {
    module
        .lookup_symbol(name)
        .is_some_and(|function| function.body().is_ok())
        || ALLOCATORS.iter().any(|allocator| allocator.0 == name)
        || mlir_runtime::only_reads(name)
        || [mlir_runtime::abi::names::COPY, "printString"].contains(&name)
}

pub(super) fn may_hand_out_memory(module: Op<'_>) -> bool {
    let stores_address =
        |op: Op<'_>| op.name() == "llvm.store" && op.operand(0).is_ok_and(has_pointer);
    let copies = |op: Op<'_>| op.name().starts_with("llvm.intr.mem");
    module.descendants().any(|op| match op.name() {
        _ if stores_address(op) => {
            !op.operand(1).is_ok_and(is_on_stack) && !delivers_result(module, op)
        }
        // It may copy a descriptor out of the stack.
        _ if copies(op) => op.operand(1).is_ok_and(is_on_stack),
        "llvm.ptrtoint" => {
            !op.operands().all(is_size) && !op.results().all(|number| stays_an_address(number, 0))
        }
        "llvm.call" => {
            op.operands().any(has_pointer) && !callee(op).is_some_and(|name| is_known(module, name))
        }
        "llvm.atomicrmw" | "llvm.cmpxchg" => op.operands().skip(1).any(has_pointer),
        "llvm.invoke" | "llvm.inline_asm" | "llvm.call_intrinsic" => op.operands().any(has_pointer),
        name => !name.starts_with("llvm.") && !op.is_module() || name.starts_with("llvm.intr.coro"),
    })
}
