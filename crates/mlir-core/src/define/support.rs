//! What the code that [`dialect!`](crate::dialect) writes calls.

use super::Parameter;
use super::op::Side;
use crate::{
    Attribute, BlockId, Builder, Context, Error, ErrorKind, Op, OpId, OpSpec, Result, Type, Value,
    ValueId,
};

/// What a typed builder was given. Each operand and each result is a slice.
pub struct Parts<'a> {
    pub name: &'a str,
    pub operands: &'a [&'a [ValueId]],
    pub results: Option<&'a [&'a [Type]]>,
    pub attributes: &'a [(&'a str, Option<Attribute>)],
    pub successors: &'a [BlockId],
}

pub fn build(b: &mut Builder<'_>, parts: &Parts<'_>) -> Result<OpId> {
    let name = b.registered_name(parts.name);
    let Some(loaded) = name.and_then(|name| b.registry().op(name)) else {
        let message = format!(
            "cannot build '{}': call `define_dialect` with its dialect first",
            parts.name
        );
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    let given = parts.attributes.iter();
    let mut attributes: Vec<_> = given
        .filter_map(|&(key, value)| Some((key, value?)))
        .collect();
    if let Some(key) = loaded.definition.lengths_attribute(Side::Operand) {
        attributes.push((key, crate::dialects::lengths(b, parts.operands)?));
    }
    if let Some(key) = loaded.definition.lengths_attribute(Side::Result) {
        let groups = parts.results.unwrap_or_default();
        attributes.push((key, crate::dialects::lengths(b, groups)?));
    }
    let (operands, results) = (parts.operands.concat(), parts.results.map(<[_]>::concat));
    let spec = OpSpec::new(parts.name)
        .operands(&operands)
        .attributes(&attributes)
        .successors(parts.successors)
        .regions(loaded.definition.regions.len());
    b.create(results.as_ref().map_or(spec, |types| spec.results(types)))
}

pub fn operands<'c>(op: Op<'c>, name: &str) -> Result<Vec<Value<'c>>> {
    op.range_of(name)?.map(|index| op.operand(index)).collect()
}

pub fn results<'c>(op: Op<'c>, name: &str) -> Result<Vec<Value<'c>>> {
    op.range_of(name)?.map(|index| op.result(index)).collect()
}

pub fn only<T>(mut values: Vec<T>) -> Result<T> {
    let missing = || Error::invalid("the op was defined with other parts than its view");
    values.pop().ok_or_else(missing)
}

pub fn position(names: &[&str], name: &str) -> usize {
    names.iter().take_while(|&&other| other != name).count()
}

pub fn attribute<T: Parameter>(op: Op<'_>, name: &str) -> Result<T> {
    T::from_attribute(op.context(), crate::dialects::required(op, name)?)
}

pub fn optional_attribute<T: Parameter>(op: Op<'_>, name: &str) -> Result<Option<T>> {
    let read = |attribute| T::from_attribute(op.context(), attribute);
    op.attribute(name).map(read).transpose()
}

pub fn next_parameter<T: Parameter>(
    ctx: &Context,
    parameters: &mut std::slice::Iter<'_, Attribute>,
) -> Result<T> {
    T::from_attribute(ctx, only(parameters.next().copied().into_iter().collect())?)
}

/// The parameters of what `parts` describes, which must have this name. `text` shows it.
pub fn parameters_of(
    name: &str,
    parts: Option<(&str, Vec<Attribute>)>,
    text: impl FnOnce() -> Result<String>,
) -> Result<Vec<Attribute>> {
    match parts {
        Some((found, parameters)) if found == name => Ok(parameters),
        _ => Err(mismatch(&format!("'{name}'"), &text()?)),
    }
}

pub fn mismatch(wanted: &str, found: &str) -> Error {
    Error::invalid(format!("expected {wanted}, but found {found}"))
}
