//! Matching a PDL pattern: down from its root through operands, then up through users to any other ops.

use super::pattern::{Call, Node, OpNode, Pattern, Slot};
use super::{PdlFunctions, PdlValue, missing};
use crate::{Context, Error, Op, OpId, Result, Value, ValueId, stack};
use std::ops::Range;

/// What each of a pattern's nodes stands for so far.
#[derive(Clone)]
pub(super) struct Match<'p> {
    pub pattern: &'p Pattern,
    pub bound: Vec<Option<PdlValue>>,
}

pub(super) fn find_match<'p>(
    ctx: &mut Context,
    pattern: &'p Pattern,
    functions: &mut PdlFunctions<'_>,
    root: OpId,
) -> Result<Option<Match<'p>>> {
    let mut start = Match {
        pattern,
        bound: vec![None; pattern.nodes.len()],
    };
    let mut pending = Vec::from_iter(
        start
            .bind(ctx, pattern.root, PdlValue::Op(root))?
            .then_some(start),
    );
    while let Some(mut partial) = pending.pop() {
        if pattern.ops.iter().any(|&op| partial.bound[op].is_none()) {
            pending.extend(partial.extensions(ctx)?.into_iter().rev());
        } else if partial.meets_constraints(ctx, functions)? {
            return Ok(Some(partial));
        }
    }
    Ok(None)
}

/// The group sizes that an op records for its operands or results, if it does.
fn recorded_group(op: Op<'_>, attribute: &str, group: usize) -> Option<Range<usize>> {
    let sizes = op.attribute(attribute)?.to_i64s(op.context()).ok()?;
    let start = sizes.get(..group)?.iter().sum::<i64>();
    Some(start as usize..(start + sizes.get(group)?) as usize)
}

impl Match<'_> {
    /// The ways to match one more op, among the users of a value that is already matched.
    fn extensions(&self, ctx: &Context) -> Result<Vec<Self>> {
        for &slot in self
            .pattern
            .ops
            .iter()
            .filter(|&&op| self.bound[op].is_none())
        {
            for &operand in &self.pattern.op(slot)?.operands {
                let Some(&known) = self
                    .evaluate(ctx, operand)?
                    .map(values)
                    .unwrap_or_default()
                    .first()
                else {
                    continue;
                };
                let mut extensions = Vec::new();
                for used in ctx.value(known)?.uses() {
                    let mut extended = self.clone();
                    if extended.bind(ctx, slot, PdlValue::Op(used.user.id()))? {
                        extensions.push(extended);
                    }
                }
                return Ok(extensions);
            }
        }
        Ok(Vec::new())
    }

    fn meets_constraints(
        &mut self,
        ctx: &mut Context,
        functions: &mut PdlFunctions<'_>,
    ) -> Result<bool> {
        for call in &self.pattern.constraints {
            let Some(arguments) = self.evaluate_all(ctx, &call.arguments)? else {
                return Ok(false);
            };
            let function = functions
                .constraints
                .get_mut(&call.name)
                .ok_or_else(|| missing(&call.name))?;
            let holds = match function(ctx, &arguments)? {
                Some(results) => !call.negated && self.bind_results(ctx, call, results)?,
                None => call.negated,
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn bind_results(
        &mut self,
        ctx: &Context,
        call: &Call,
        results: Vec<PdlValue>,
    ) -> Result<bool> {
        let given: Vec<_> = results.iter().map(type_name).collect();
        let expected: Vec<_> = call
            .results
            .iter()
            .map(|&slot| self.pattern.types[slot].as_str())
            .collect();
        if given != expected {
            return Err(Error::invalid(format!(
                "the native function '{}' must give {expected:?}, but gave {given:?}",
                call.name
            )));
        }
        self.bind_all(ctx, call.results.iter().copied().zip(results))
    }

    fn bind_all(
        &mut self,
        ctx: &Context,
        pairs: impl IntoIterator<Item = (Slot, PdlValue)>,
    ) -> Result<bool> {
        for (slot, value) in pairs {
            if !stack::with(64 << 10, || self.bind(ctx, slot, value))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes a node stand for a value, and says whether that agrees with the node and with all bound before.
    fn bind(&mut self, ctx: &Context, slot: Slot, value: PdlValue) -> Result<bool> {
        if let Some(bound) = &self.bound[slot] {
            return Ok(*bound == value);
        }
        let pattern = self.pattern;
        let implied = match (&pattern.nodes[slot], &value) {
            (Node::Type(Some(constant)), _) => (*constant == value).then(Vec::new),
            (
                Node::Attribute {
                    value: Some(constant),
                    ..
                },
                PdlValue::Attribute(attribute),
            ) => (constant == attribute).then(Vec::new),
            (&Node::Attribute { ty: Some(ty), .. }, PdlValue::Attribute(attribute)) => attribute
                .ty(ctx)?
                .map(|own| vec![(ty, PdlValue::Type(own))]),
            (&Node::Operand { ty: Some(ty) }, _) => Some(vec![(ty, types_of(ctx, &value)?)]),
            (Node::Op(node), &PdlValue::Op(op)) => self.parts(node, ctx.op(op)?)?,
            (&(Node::Result { op, .. } | Node::Results { op, .. }), _) => {
                let first = values(value.clone())
                    .first()
                    .map(|&first| ctx.value(first))
                    .transpose()?;
                let Some(owner) = first.and_then(Value::defining_op) else {
                    return Ok(false);
                };
                let agrees = self.bind_all(ctx, [(op, PdlValue::Op(owner.id()))])?
                    && self.evaluate(ctx, slot)?.as_ref() == Some(&value);
                agrees.then(Vec::new)
            }
            _ => Some(Vec::new()),
        };
        self.bound[slot] = Some(value);
        implied.map_or(Ok(false), |implied| self.bind_all(ctx, implied))
    }

    /// What an op's operands, result types and attributes must match, unless it cannot match at all.
    fn parts(&self, node: &OpNode, op: Op<'_>) -> Result<Option<Vec<(Slot, PdlValue)>>> {
        if node.name.as_deref().is_some_and(|name| name != op.name()) {
            return Ok(None);
        }
        let operands = self.share_out(
            &node.operands,
            op.operands().map(Value::id).collect(),
            op,
            "operandSegmentSizes",
        );
        let results = self.share_out(
            &node.types,
            op.results().map(Value::id).collect(),
            op,
            "resultSegmentSizes",
        );
        let attributes = node
            .attributes
            .iter()
            .map(|(name, slot)| Some((*slot, PdlValue::Attribute(op.attribute(name)?))));
        let (Some(mut parts), Some(results), Some(attributes)) =
            (operands, results, attributes.collect::<Option<Vec<_>>>())
        else {
            return Ok(None);
        };
        for (slot, result) in results {
            parts.push((slot, types_of(op.context(), &result)?));
        }
        parts.extend(attributes);
        Ok(Some(parts))
    }

    /// Divides an op's operands or results among nodes, of which ranges take any number.
    fn share_out(
        &self,
        slots: &[Slot],
        all: Vec<ValueId>,
        op: Op<'_>,
        sizes: &str,
    ) -> Option<Vec<(Slot, PdlValue)>> {
        let ranges = slots
            .iter()
            .filter(|&&slot| self.pattern.is_range(slot))
            .count();
        let spare = all
            .len()
            .checked_sub(slots.len() - ranges)
            .filter(|&spare| ranges > 0 || spare == 0)?;
        let mut next = 0;
        let share = |(group, &slot): (usize, &Slot)| {
            let span =
                match recorded_group(op, sizes, group).filter(|_| ranges > 0 && slots.len() > 1) {
                    Some(span) => span,
                    None if ranges > 1 => return None,
                    None => {
                        next..next
                            + if self.pattern.is_range(slot) {
                                spare
                            } else {
                                1
                            }
                    }
                };
            next = span.end;
            Some((slot, self.as_declared(slot, all.get(span)?)?))
        };
        slots.iter().enumerate().map(share).collect()
    }

    fn as_declared(&self, slot: Slot, values: &[ValueId]) -> Option<PdlValue> {
        match values {
            _ if self.pattern.is_range(slot) => Some(PdlValue::Values(values.to_vec())),
            &[only] => Some(PdlValue::Value(only)),
            _ => None,
        }
    }

    /// What a node stands for, if it is bound or follows from what is.
    pub fn evaluate(&self, ctx: &Context, slot: Slot) -> Result<Option<PdlValue>> {
        if let Some(bound) = &self.bound[slot] {
            return Ok(Some(bound.clone()));
        }
        let bound_op = |op: Slot| {
            if let Some(PdlValue::Op(op)) = self.bound[op] {
                Some(op)
            } else {
                None
            }
        };
        Ok(match &self.pattern.nodes[slot] {
            Node::Type(constant) => constant.clone(),
            Node::Attribute { value, .. } => value.map(PdlValue::Attribute),
            &Node::Result { op, index } => bound_op(op)
                .and_then(|op| ctx.result(op, index).ok())
                .map(PdlValue::Value),
            &Node::Results { op, group } => {
                let Some(op) = bound_op(op) else {
                    return Ok(None);
                };
                let (all, view) = (ctx.results(op)?, ctx.op(op)?);
                let span = group.map_or(0..all.len(), |group| {
                    recorded_group(view, "resultSegmentSizes", group).unwrap_or(group..all.len())
                });
                all.get(span)
                    .and_then(|values| self.as_declared(slot, values))
            }
            Node::Range(parts) => self.evaluate_all(ctx, parts)?.map(|parts| {
                match self.pattern.types[slot].as_str() {
                    "!pdl.range<type>" => {
                        PdlValue::Types(parts.into_iter().flat_map(types).collect())
                    }
                    _ => PdlValue::Values(parts.into_iter().flat_map(values).collect()),
                }
            }),
            _ => None,
        })
    }

    pub fn evaluate_all(&self, ctx: &Context, slots: &[Slot]) -> Result<Option<Vec<PdlValue>>> {
        stack::with(64 << 10, || {
            slots.iter().map(|&slot| self.evaluate(ctx, slot)).collect()
        })
    }
}

pub(super) fn values(value: PdlValue) -> Vec<ValueId> {
    match value {
        PdlValue::Value(value) => vec![value],
        PdlValue::Values(values) => values,
        _ => Vec::new(),
    }
}

pub(super) fn types(value: PdlValue) -> Vec<crate::Type> {
    match value {
        PdlValue::Type(ty) => vec![ty],
        PdlValue::Types(types) => types,
        _ => Vec::new(),
    }
}

fn types_of(ctx: &Context, value: &PdlValue) -> Result<PdlValue> {
    Ok(match value {
        &PdlValue::Value(value) => PdlValue::Type(ctx.value(value)?.ty()),
        _ => PdlValue::Types(
            values(value.clone())
                .into_iter()
                .map(|value| Ok(ctx.value(value)?.ty()))
                .collect::<Result<_>>()?,
        ),
    })
}

fn type_name(value: &PdlValue) -> &'static str {
    match value {
        PdlValue::Attribute(_) => "!pdl.attribute",
        PdlValue::Op(_) => "!pdl.operation",
        PdlValue::Type(_) => "!pdl.type",
        PdlValue::Types(_) => "!pdl.range<type>",
        PdlValue::Value(_) => "!pdl.value",
        PdlValue::Values(_) => "!pdl.range<value>",
    }
}
