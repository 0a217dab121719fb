//! Which ops are the steps of a reduction, and so may be reordered.

use mlir_core::{Op, Value, ValueOwner};

/// Whether `op` combines a value that a loop carries with a new one, and hands the result on.
pub(crate) fn is_accumulation(op: Op) -> bool {
    family(op).is_some()
        && takes_accumulator(op, op)
        && reaches(op, &|user| {
            user.is_terminator() || written_array(user).is_some()
        })
}

/// Ops of one family can be regrouped.
fn family(op: Op) -> Option<char> {
    match op.name() {
        "arith.addf" | "arith.subf" | "complex.add" | "complex.sub" => Some('+'),
        "arith.mulf" => Some('*'),
        _ => None,
    }
}

fn takes_accumulator(op: Op, last: Op) -> bool {
    op.operands().any(|operand| match operand.owner() {
        ValueOwner::Argument(block, position) => match block.owner().name() {
            "scf.for" | "affine.for" => position > 0,
            "scf.reduce" => true,
            _ => is_reduced_output(block.owner(), position).unwrap_or(false),
        },
        ValueOwner::Result(source, _) => match source.name() {
            "memref.load" | "affine.load" | "tensor.extract" => {
                reaches(last, &|user| written_array(user) == source.operand(0).ok())
            }
            _ => family(source) == family(op) && takes_accumulator(source, last),
        },
    })
}

/// Whether a linalg op visits each element of this operand more than once, and writes it.
fn is_reduced_output(op: Op, position: usize) -> Option<bool> {
    let ctx = op.context();
    let maps = op.linalg_indexing_maps().ok()??.to_array(ctx).ok()?;
    let outputs = op.body().ok()?.terminator()?.operand_count();
    let map = maps[position].to_affine_map(ctx).ok()?;
    Some(
        position + outputs >= maps.len()
            && map.results(ctx).ok()?.len() < map.dim_count(ctx).ok()?,
    )
}

fn written_array(op: Op<'_>) -> Option<Value<'_>> {
    let writes = ["memref.store", "affine.store", "tensor.insert"].contains(&op.name());
    op.operand(1).ok().filter(|_| writes)
}

/// Whether the result gets to such a user, through selects and ops of its own family.
fn reaches<'c>(op: Op<'c>, is_end: &dyn Fn(Op<'c>) -> bool) -> bool {
    op.results().flat_map(Value::uses).any(|used| {
        let passes_on = used.user.name() == "arith.select" || family(used.user) == family(op);
        is_end(used.user) || (passes_on && reaches(used.user, is_end))
    })
}
