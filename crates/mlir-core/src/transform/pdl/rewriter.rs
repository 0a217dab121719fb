//! Carrying out a matched PDL pattern's rewrite.

use super::matcher::{Match, types, values};
use super::pattern::{Action, Slot};
use super::{PdlFunctions, PdlValue, missing};
use crate::{Builder, Context, Error, InsertionPoint, Location, OpId, OpSpec, Result, Type};

pub(super) fn rewrite(
    ctx: &mut Context,
    mut found: Match<'_>,
    functions: &mut PdlFunctions<'_>,
    root: OpId,
) -> Result<()> {
    let pattern = found.pattern;
    let locations = pattern
        .ops
        .iter()
        .rev()
        .map(|&slot| Ok(ctx.op(found.op(slot)?)?.location()))
        .collect::<Result<Vec<_>>>()?;
    let location = Location::fused(ctx, &locations, None)?;
    let mut b = Builder::new(ctx, InsertionPoint::Before(root));
    b.set_location(location);
    for action in &pattern.actions {
        match action {
            &Action::Create(slot) => {
                found.bound[slot] = Some(PdlValue::Op(found.create(&mut b, slot)?))
            }
            Action::Call(call) => {
                let arguments = found.require(&b, &call.arguments)?;
                let results = functions
                    .rewrites
                    .get_mut(&call.name)
                    .ok_or_else(|| missing(&call.name))?(
                    &mut b, &arguments
                )?;
                found.bind_results(&b, call, results)?;
            }
            &Action::Erase(slot) => {
                step_past(&mut b, found.op(slot)?)?;
                b.erase(found.op(slot)?)?;
            }
            Action::Replace(slot, with) => {
                let replacements = match found.require(&b, with)?.as_slice() {
                    &[PdlValue::Op(op)] => b.results(op)?,
                    parts => parts.iter().cloned().flat_map(values).collect(),
                };
                step_past(&mut b, found.op(*slot)?)?;
                b.replace_op(found.op(*slot)?, &replacements)?;
            }
        }
    }
    Ok(())
}

/// Keeps the insertion point where it is, though the op that marks it is about to go.
fn step_past(b: &mut Builder<'_>, doomed: OpId) -> Result<()> {
    let op = b.op(doomed)?;
    if let Some(block) = op
        .block()
        .filter(|_| b.insertion_point() == InsertionPoint::Before(doomed))
    {
        let next = op.next().map_or_else(
            || InsertionPoint::End(block.id()),
            |next| InsertionPoint::Before(next.id()),
        );
        b.set_insertion_point(next);
    }
    Ok(())
}

impl Match<'_> {
    fn op(&self, slot: Slot) -> Result<OpId> {
        match self.bound[slot] {
            Some(PdlValue::Op(op)) => Ok(op),
            _ => Err(unbound()),
        }
    }

    fn require(&self, ctx: &Context, slots: &[Slot]) -> Result<Vec<PdlValue>> {
        self.evaluate_all(ctx, slots)?.ok_or_else(unbound)
    }

    fn create(&self, b: &mut Builder<'_>, slot: Slot) -> Result<OpId> {
        let node = self.pattern.op(slot)?;
        let operands: Vec<_> = self
            .require(b, &node.operands)?
            .into_iter()
            .flat_map(values)
            .collect();
        let attribute = |(name, slot): &'_ (String, Slot)| match self.evaluate(b, *slot)? {
            Some(PdlValue::Attribute(attribute)) => Ok((name.clone(), attribute)),
            _ => Err(unbound()),
        };
        let attributes = node
            .attributes
            .iter()
            .map(attribute)
            .collect::<Result<Vec<_>>>()?;
        let attributes: Vec<_> = attributes
            .iter()
            .map(|(name, attribute)| (name.as_str(), *attribute))
            .collect();
        let results = match self
            .evaluate_all(b, &node.types)?
            .filter(|given| !given.is_empty())
        {
            Some(given) => Some(given.into_iter().flat_map(types).collect()),
            None => self.types_of_op_replaced_by(b, slot)?,
        };
        let spec = OpSpec::new(node.name.as_deref().unwrap_or_default())
            .operands(&operands)
            .attributes(&attributes);
        b.create(
            results
                .as_deref()
                .map_or(spec, |results| spec.results(results)),
        )
    }

    fn types_of_op_replaced_by(&self, ctx: &Context, slot: Slot) -> Result<Option<Vec<Type>>> {
        let replaced = self.pattern.actions.iter().find_map(|action| match action {
            Action::Replace(replaced, with) if *with == [slot] => self.op(*replaced).ok(),
            _ => None,
        });
        replaced
            .map(|op| Ok(ctx.op(op)?.results().map(|result| result.ty()).collect()))
            .transpose()
    }
}

fn unbound() -> Error {
    Error::invalid(
        "a PDL rewrite uses a value that nothing has bound, or a result that its op lacks",
    )
}
