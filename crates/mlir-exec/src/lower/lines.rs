//! Keeps the source's lines through the translation to LLVM.

use mlir_core::{Attribute, Location, LocationKind, Op};

use crate::Result;
use crate::ir::{GENERATED, Module};

/// Gives each op of a lowered module one plain line: its own, or else that of the op before it.
/// LLVM refuses a call that has none.
pub(crate) fn keep_lines(module: &mut Module<'_>) -> Result<()> {
    let (root, mut places) = (module.root()?, Vec::new());
    let ctx = root.context();
    let place = |op: Op<'_>| {
        let position = op
            .location()
            .position(ctx)
            .ok()?
            .filter(|position| position.file != GENERATED)?;
        Some(Location::file(
            ctx,
            &position.file,
            position.line,
            position.column,
        ))
    };
    // A frontend may have given a function debug information already.
    let subprogram = Attribute::parse(ctx, "#llvm.di_subprogram<name = \"\">")?.type_id(ctx)?;
    let is_described = |function: Op<'_>| match function.location().kind(ctx) {
        Ok(LocationKind::Fused {
            metadata: Some(metadata),
            ..
        }) => metadata.type_id(ctx).is_ok_and(|id| id == subprogram),
        _ => false,
    };
    for function in root
        .children()
        .filter(|&op| op.name() == "llvm.func" && !is_described(op))
    {
        let ops = || std::iter::once(function).chain(function.descendants());
        let mut last = ops()
            .find_map(place)
            .unwrap_or_else(|| Location::file(ctx, GENERATED, 0, 0));
        for op in ops() {
            last = place(op).unwrap_or(last);
            places.push((op.id(), last));
        }
    }
    for (op, place) in places {
        module.ctx.set_op_location(op, place)?;
    }
    module.run(&["ensure-debug-info-scope-on-llvm-func{emission-kind=Full}"])
}
