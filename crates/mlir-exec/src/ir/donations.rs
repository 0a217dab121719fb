//! The tensor arguments that receive one of their function's results.

use mlir_core::{Attribute, AttributeKind, Context, Op, OpId, Type};

use super::{error_at, is_public_function};
use crate::Result;

/// An argument's attribute, whose value is the position of the result.
pub(crate) const DONATED: &str = "exec.donated_to";

#[derive(Clone, Copy)]
pub(crate) struct Donation {
    pub argument: usize,
    pub result: usize,
}

/// The attributes of each argument of `function`. The list is empty if none has any.
fn argument_attributes(function: Op<'_>) -> Result<Vec<Vec<(&str, Attribute)>>> {
    let (ctx, list) = (function.context(), function.attribute("arg_attrs"));
    let entries = |entries: Attribute| match entries.kind(ctx)? {
        AttributeKind::Dictionary(entries) => Ok(entries),
        _ => Ok(Vec::new()),
    };
    let list = list.map_or(Ok(Vec::new()), |list| list.to_array(ctx))?;
    list.into_iter().map(entries).collect()
}

impl Donation {
    /// Those that `function` declares. Fails unless each pairs an argument with a result of its own.
    pub fn all(function: Op<'_>) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        let Some((_, results)) = super::function_types(function) else {
            return Ok(all);
        };
        for (argument, entries) in argument_attributes(function)?.into_iter().enumerate() {
            let Some((_, value)) = entries.into_iter().find(|entry| entry.0 == DONATED) else {
                continue;
            };
            let number = value.to_i64(function.context()).ok();
            let reason = match number.and_then(|number| usize::try_from(number).ok()) {
                _ if !is_public_function(function) => "the function is not public".into(),
                None => format!("`{DONATED}` is not the position of a result"),
                Some(result) if result >= results.len() => format!("there is no result {result}"),
                Some(result) if all.iter().any(|other| other.result == result) => {
                    format!("another argument receives result {result}")
                }
                Some(result) => {
                    all.push(Self { argument, result });
                    continue;
                }
            };
            return Err(refusal(function, argument, &reason));
        }
        Ok(all)
    }

    /// Marks the argument of `function`.
    pub fn declare(self, ctx: &mut Context, function: OpId) -> Result<()> {
        let view = ctx.op(function)?;
        let mut all = argument_attributes(view)?;
        all.resize(view.body()?.argument_count(), Vec::new());
        let Some(entries) = all.get_mut(self.argument) else {
            return Err(refusal(view, self.argument, "there is no such argument"));
        };
        let result = Attribute::integer(ctx, Type::integer(ctx, 64)?, self.result as i128)?;
        entries.retain(|entry| entry.0 != DONATED);
        entries.push((DONATED, result));
        Ok(ctx.set_attribute(function, "arg_attrs", dictionaries(ctx, &all)?)?)
    }

    /// Takes the marks off `function`.
    pub fn clear(ctx: &mut Context, function: OpId) -> Result<()> {
        let mut all = argument_attributes(ctx.op(function)?)?;
        (all.iter_mut()).for_each(|entries| entries.retain(|entry| entry.0 != DONATED));
        Ok(ctx.set_attribute(function, "arg_attrs", dictionaries(ctx, &all)?)?)
    }
}

fn dictionaries(ctx: &Context, all: &[Vec<(&str, Attribute)>]) -> Result<Attribute> {
    let each = (all.iter()).map(|entries| Attribute::dictionary(ctx, entries));
    Ok(Attribute::array(
        ctx,
        &each.collect::<Result<Vec<_>, _>>()?,
    )?)
}

pub(crate) fn refusal(function: Op<'_>, argument: usize, reason: &str) -> crate::Error {
    let name = function.symbol_name().unwrap_or_default();
    let message = format!("argument {argument} of @{name} cannot be donated: {reason}");
    error_at(function, message)
}
