//! Checks that each donated argument can hold its result.

use mlir_core::{Op, TypeKind, ValueId};

use crate::ir::donations::{Donation, refusal};
use crate::ir::{Emitter, Module, Subject, function_types};
use crate::source::symbols_used_by;
use crate::{ErrorKind, Result};

pub(super) fn check(module: &mut Module<'_>) -> Result<()> {
    let mut ends = Vec::new();
    for function in module.root()?.children() {
        for donation in Donation::all(function)? {
            check_types(module.root()?, function, donation)?;
            let argument = function.body()?.argument(donation.argument)?.id();
            let returns = function.children().filter(|op| op.name() == "func.return");
            ends.extend(returns.map(|end| (Subject::of(end), argument, donation)));
        }
    }
    for (end, argument, donation) in ends {
        let (emit, result) = (&mut module.before(end.id)?, end.operands[donation.result]);
        check_sizes(emit, [argument, result], donation)?;
    }
    Ok(())
}

fn check_types(root: Op<'_>, function: Op<'_>, donation: Donation) -> Result<()> {
    let (ctx, (inputs, results)) = (root.context(), function_types(function).unwrap_or_default());
    let (given, made) = (inputs[donation.argument], results[donation.result]);
    let reason = if !matches!(given.kind(ctx)?, TypeKind::Tensor { encoding: None, .. }) {
        format!("{} is not a plain ranked tensor", given.to_text(ctx)?)
    } else if given != made {
        let (given, made, result) = (given.to_text(ctx)?, made.to_text(ctx)?, donation.result);
        format!("it is a {given}, but result {result} is a {made}")
    } else if (symbols_used_by(root)?.iter()).any(|used| function.symbol_name() == Some(used)) {
        "the module itself uses the function".to_owned()
    } else {
        return Ok(());
    };
    Err(refusal(function, donation.argument, &reason))
}

fn check_sizes(
    emit: &mut Emitter<'_>,
    [argument, result]: [ValueId; 2],
    donation: Donation,
) -> Result<()> {
    let pairs = emit.sizes(argument)?.into_iter().zip(emit.sizes(result)?);
    for (axis, (room, size)) in pairs.enumerate() {
        if room.known().is_none() {
            let (index, result) = (donation.argument, donation.result);
            let first = format!("dimension {axis} of the donated argument {index} has size ");
            let parts = [
                &first,
                &format!(", but that of result {result} has size "),
                "",
            ];
            emit.require(room.eq(&size), ErrorKind::Shape, &parts, [&room, &size])?;
        }
    }
    Ok(())
}
