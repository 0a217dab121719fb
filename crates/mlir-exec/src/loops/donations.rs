//! Leaves results in the arguments that were donated to them, and stops returning those.

use mlir_core::{Attribute, OpId, Type, ValueId};

use crate::ir::donations::Donation;
use crate::ir::{Emitter, Module, Subject, function_types, is_memref};
use crate::prepare::contiguous_copy;
use crate::read::effects::is_view;
use crate::{Error, Result};

/// It follows bufferization, which has updated in place what it could.
pub(crate) fn settle_donations(module: &mut Module<'_>) -> Result<()> {
    let functions: Vec<_> = module.root()?.children().map(|op| op.id()).collect();
    for id in functions {
        let function = module.ctx.op(id)?;
        let donations = Donation::all(function)?;
        if donations.is_empty() {
            continue;
        }
        let (inputs, results) = function_types(function).unwrap_or_default();
        // For each result, the argument that receives it.
        let mut homes = vec![None; results.len()];
        for donation in donations {
            homes[donation.result] = Some(function.body()?.argument(donation.argument)?.id());
        }
        let returns = function.children().filter(|op| op.name() == "func.return");
        for end in returns.map(Subject::of).collect::<Vec<_>>() {
            deliver(&mut module.before(end.id)?, end.id, end.operands, &homes)?;
        }
        let kept = results.into_iter().zip(&homes);
        let kept: Vec<_> = (kept.filter_map(|(ty, home)| home.is_none().then_some(ty))).collect();
        let ty = Attribute::of_type(module.ctx, Type::function(module.ctx, &inputs, &kept)?)?;
        module.ctx.set_attribute(id, "function_type", ty)?;
        module.ctx.remove_attribute(id, "res_attrs")?;
        Donation::clear(module.ctx, id)?;
    }
    Ok(())
}

fn deliver(
    emit: &mut Emitter<'_>,
    end: OpId,
    mut results: Vec<ValueId>,
    homes: &[Option<ValueId>],
) -> Result<()> {
    let is_away = |(result, home): (&ValueId, &Option<_>)| home.is_some_and(|home| home != *result);
    if results.iter().zip(homes).any(is_away) {
        // Any other result may view an argument that is about to be overwritten.
        for (result, home) in results.iter_mut().zip(homes) {
            if *home != Some(*result) {
                *result = apart_from_arguments(emit, *result)?;
            }
        }
    }
    let mut returned = Vec::new();
    for (result, home) in results.into_iter().zip(homes) {
        match *home {
            None => returned.push(result),
            Some(home) if home != result => emit.perform("memref.copy", &[result, home])?,
            Some(_) => {}
        }
    }
    emit.perform("func.return", &returned)?;
    Ok(emit.ctx.erase(end)?)
}

/// `value` itself, unless it may view an argument. Then it is a copy.
fn apart_from_arguments(emit: &mut Emitter<'_>, value: ValueId) -> Result<ValueId> {
    let mut base = emit.ctx.value(value)?;
    if !is_memref(base) {
        return Ok(value);
    }
    while let Some(op) = base.defining_op() {
        match op.name() {
            "memref.alloc" | "memref.get_global" => return Ok(value),
            name if is_view(name) => base = op.operand(0)?,
            _ => break,
        }
    }
    let ty = emit.ty(value)?;
    if emit.shape(value)?.is_none() {
        if let Some(cast) = emit
            .ctx
            .value(value)?
            .defining_op()
            .filter(|op| op.name() == "memref.cast")
        {
            let copy = apart_from_arguments(emit, cast.operand(0)?.id())?;
            return emit.convert("memref.cast", copy, ty);
        }
        let message = "a function with donated arguments cannot return this unranked array";
        return Err(Error::compile(message));
    }
    contiguous_copy(emit, value, ty)
}
