//! Checks for what the processor would trap on: divisions, and the end of the stack.
//!
//! They are added in the LLVM dialect, where every division and every use of the stack has one form.

use std::collections::HashMap;

use mlir_core::{BigInt, Op, OpSpec, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{
    DIVISION_BY_ZERO, Emitter, Module, Subject, callee, constant, division_overflow, is_generated,
};
use mlir_runtime::abi::{SMALL_STACK_BUFFER, names};

/// The predicates of `llvm.icmp`.
#[derive(Clone, Copy)]
enum Compare {
    NotEqual = 1,
    AtMost = 3,
}

fn compare(
    emit: &mut Emitter<'_>,
    left: ValueId,
    predicate: Compare,
    right: ValueId,
) -> Result<ValueId> {
    let predicate = [(
        "predicate",
        emit.attribute(&format!("{} : i64", predicate as u8))?,
    )];
    let results = [emit.with_element(emit.ty(left)?, Type::integer(emit.ctx, 1)?)?];
    emit.value(
        OpSpec::new("llvm.icmp")
            .operands(&[left, right])
            .attributes(&predicate)
            .results(&results),
    )
}

fn require_all_lanes(emit: &mut Emitter<'_>, mut ok: ValueId, message: &str) -> Result<()> {
    if emit.shape(ok)?.is_some() {
        ok = emit.convert("llvm.intr.vector.reduce.and", ok, emit.element(ok)?)?;
    }
    emit.require_in_llvm(ok, &[message], None)
}

pub(super) fn guard_divisions(module: &mut Module<'_>) -> Result<()> {
    let may_trap = |op: Op<'_>| {
        matches!(
            op.name(),
            "llvm.sdiv" | "llvm.srem" | "llvm.udiv" | "llvm.urem"
        ) && op
            .operand(1)
            .ok()
            .and_then(constant)
            .is_none_or(|divisor| divisor <= 0)
            && !is_generated(op)
    };
    module.rewrite(may_trap, |emit, op| {
        let (dividend, divisor, ty) = (op.operands[0], op.operands[1], emit.ty(op.operands[0])?);
        let differs = |emit: &mut Emitter<'_>, value, from: BigInt| {
            let from = emit.llvm_integer(ty, from)?;
            compare(emit, value, Compare::NotEqual, from)
        };
        let nonzero = differs(emit, divisor, 0.into())?;
        require_all_lanes(emit, nonzero, DIVISION_BY_ZERO)?;
        let TypeKind::Integer {
            width: width @ 2.., ..
        } = emit.element(divisor)?.kind(emit.ctx)?
        else {
            return Ok(());
        };
        if op.name.starts_with("llvm.s") {
            let least = -(BigInt::from(1) << (width - 1));
            let harmless = differs(emit, divisor, (-1).into())?;
            // A select, since a lane that is masked off has a divisor of one and any dividend.
            let choices = [harmless, harmless, differs(emit, dividend, least)?];
            let fits = emit.apply("llvm.select", &choices, emit.ty(harmless)?)?;
            require_all_lanes(emit, fits, &division_overflow(width))?;
        }
        Ok(())
    })
}

pub(super) fn guard_stack(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(
        |op| op.name() == "llvm.alloca" && !is_generated(op),
        guard_allocation,
    )?;
    let first_ops = recursive_functions(module.root()?)
        .into_iter()
        .filter_map(|function| function.body().ok()?.first_op());
    for first in first_ops.map(Op::id).collect::<Vec<_>>() {
        let location = module.ctx.op(first)?.parent().map(Op::location);
        module
            .ctx
            .set_op_location(first, location.expect("it is in a function"))?;
        let emit = &mut module.before(first)?;
        let i8 = Type::integer(emit.ctx, 8)?;
        let (has_room, zero) = (
            emit.call_runtime(names::DESCEND, &[], &[i8])?[0],
            emit.llvm_integer(i8, 0)?,
        );
        let ok = compare(emit, has_room, Compare::NotEqual, zero)?;
        emit.require_in_llvm(
            ok,
            &["the calls nest too deeply for the thread's stack"],
            None,
        )?;
    }
    Ok(())
}

fn guard_allocation(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let view = emit.ctx.op(op.id)?;
    let runs_once = view
        .block()
        .is_some_and(|block| block.region().first_block() == Some(block));
    let element = view.attribute("elem_type").expect("an alloca has a type");
    let (pointer, i64) = (
        Type::parse(emit.ctx, "!llvm.ptr")?,
        Type::integer(emit.ctx, 64)?,
    );
    let operands = [emit.apply("llvm.mlir.zero", &[], pointer)?, op.operands[0]];
    let one_dynamic_index = mlir_core::Attribute::i32_array(emit.ctx, &[i32::MIN]);
    let attributes = [
        ("elem_type", element),
        ("rawConstantIndices", one_dynamic_index),
    ];
    let end = emit.value(
        OpSpec::new("llvm.getelementptr")
            .operands(&operands)
            .attributes(&attributes)
            .results(&[pointer]),
    )?;
    let bytes = emit.convert("llvm.ptrtoint", end, i64)?;

    let top = emit.apply("llvm.intr.stacksave", &[], pointer)?;
    let ends = [
        emit.convert("llvm.ptrtoint", top, i64)?,
        emit.call_runtime(names::STACK_LIMIT, &[], &[i64])?[0],
    ];
    let room = emit.apply("llvm.sub", &ends, i64)?;
    let mut ok = compare(emit, bytes, Compare::AtMost, room)?;
    if runs_once {
        let small = emit.llvm_integer(i64, SMALL_STACK_BUFFER)?;
        let either = [ok, compare(emit, bytes, Compare::AtMost, small)?];
        ok = emit.apply("llvm.or", &either, emit.ty(ok)?)?;
    }
    emit.require_in_llvm(
        ok,
        &["the thread's stack has no room for ", " more bytes"],
        Some(bytes),
    )
}

/// The functions from which calls may nest without end: in a cycle, or through a pointer.
fn recursive_functions(module: Op<'_>) -> Vec<Op<'_>> {
    let functions: Vec<_> = module
        .children()
        .filter(|op| op.name() == "llvm.func")
        .collect();
    let indices: HashMap<_, usize> = functions
        .iter()
        .map(|function| function.symbol_name())
        .zip(0..)
        .collect();
    // For each function, the caller of each call to it, and how many of its own calls may not end.
    let (mut callers, mut open) = (vec![Vec::new(); functions.len()], vec![0; functions.len()]);
    for (index, function) in functions.iter().enumerate() {
        for call in function.descendants().filter(|op| op.name() == "llvm.call") {
            open[index] += 1;
            if let Some(&called) = indices.get(&callee(call)) {
                callers[called].push(index);
            }
        }
    }
    let mut finite: Vec<_> = (0..functions.len())
        .filter(|&index| open[index] == 0)
        .collect();
    while let Some(index) = finite.pop() {
        for &caller in &callers[index] {
            open[caller] -= 1;
            finite.extend((open[caller] == 0).then_some(caller));
        }
    }
    functions
        .into_iter()
        .zip(open)
        .filter_map(|(function, open)| (open > 0).then_some(function))
        .collect()
}
