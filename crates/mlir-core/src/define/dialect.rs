//! The definition of a dialect, and the mistakes that can be found in one without a context.

use super::op::{ANY_MEMORY, Field, Side};
use super::{Arity, AttributeForm, OpDefinition, ParametricDefinition, Trait};
use crate::{Error, Result};
use std::sync::Arc;

/// A dialect's ops, types and attributes. A clone is cheap, and counts as the same dialect.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dialect(pub(super) Arc<Contents>);

#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    pub name: String,
    pub ops: Vec<OpDefinition>,
    pub types: Vec<ParametricDefinition>,
    pub attributes: Vec<ParametricDefinition>,
}

impl Dialect {
    /// An empty dialect.
    pub fn new(name: &str) -> Self {
        Self(Arc::new(Contents {
            name: name.to_owned(),
            ..Contents::default()
        }))
    }

    /// The name that comes before the dot in its ops' names.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Adds an op.
    pub fn with_op(mut self, op: OpDefinition) -> Self {
        Arc::make_mut(&mut self.0).ops.push(op);
        self
    }

    /// Adds a type.
    pub fn with_type(mut self, ty: ParametricDefinition) -> Self {
        Arc::make_mut(&mut self.0).types.push(ty);
        self
    }

    /// Adds an attribute.
    pub fn with_attribute(mut self, attribute: ParametricDefinition) -> Self {
        Arc::make_mut(&mut self.0).attributes.push(attribute);
        self
    }
}

/// Whether MLIR's lexer reads the text as one keyword.
pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Refuses names that repeat, or that are not words joined by dots.
pub(super) fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = hashbrown::HashSet::new();
    for name in names {
        if !name.split('.').all(is_word) {
            return Err(Error::invalid(format!("{name:?} is not a valid name")));
        }
        if !seen.insert(name) {
            return Err(Error::invalid(format!("the name '{name}' is used twice")));
        }
    }
    Ok(())
}

pub(super) fn check_keywords(fields: &[Field]) -> Result<()> {
    fields.iter().try_for_each(|field| match &field.form {
        AttributeForm::Keyword(cases) => check_names(cases),
        _ => Ok(()),
    })
}

pub(super) fn check_op(op: &OpDefinition) -> Result<()> {
    let groups = op.operands.iter().chain(&op.results);
    let names = (groups.map(|group| &group.name))
        .chain(op.attributes.iter().map(|field| &field.name))
        .chain(&op.regions)
        .chain(op.successors.iter().map(|(name, _)| name));
    check_names(names)?;
    check_keywords(&op.attributes)?;
    for (_, part) in &op.effects {
        if part != ANY_MEMORY && op.slot(part).is_none() {
            return Err(Error::invalid(format!(
                "it has an effect on '{part}', which is not one of its operands or results"
            )));
        }
    }
    for part in op.successors.iter().filter_map(|(_, part)| part.as_ref()) {
        if op.slot(part).is_none_or(|slot| slot.side != Side::Operand) {
            return Err(Error::invalid(format!(
                "it passes '{part}' to a successor, but has no such operand"
            )));
        }
    }
    flaw_of_traits(op).map_or(Ok(()), |flaw| Err(Error::invalid(flaw)))
}

fn flaw_of_traits(op: &OpDefinition) -> Option<&'static str> {
    let is_plain_constant = op.operands.is_empty()
        && op.regions.is_empty()
        && !op.has(Trait::Terminator)
        && matches!(&op.results[..], [result] if result.arity == Arity::One)
        && matches!(&op.attributes[..], [value] if !value.optional);
    let is_pure = op.has(Trait::Pure) || op.has(Trait::Constant);
    let rules = [
        (
            op.has(Trait::Constant) && !is_plain_constant,
            "a constant must have one attribute, one result and no other parts",
        ),
        (
            op.has(Trait::Constant) && op.fold.is_some(),
            "a constant folds to its attribute, so it cannot have a folder",
        ),
        (
            is_pure && !op.effects.is_empty(),
            "a pure op cannot have effects",
        ),
        (
            !op.successors.is_empty() && !op.has(Trait::Terminator),
            "an op with successors must have the trait Terminator",
        ),
        (
            op.fold.is_some() && (op.results.is_empty() || op.has(Trait::Terminator)),
            "only an op with results that is not a terminator can fold; give it a pattern instead",
        ),
        (
            op.has(Trait::Commutative)
                && (op.lengths_attribute(Side::Operand).is_some() || !op.successors.is_empty()),
            "a commutative op cannot have successors, or several optional or variadic operands",
        ),
        (
            op.has(Trait::SymbolTable) && op.regions.len() != 1,
            "a symbol table must have exactly one region",
        ),
        (
            op.has(Trait::Symbol) && !op.attributes.iter().any(|field| field.name == "sym_name"),
            "a symbol must have a string attribute named 'sym_name'",
        ),
        (
            op.infer.is_some() && op.lengths_attribute(Side::Result).is_some(),
            "the types of several optional or variadic results cannot be inferred",
        ),
    ];
    rules
        .into_iter()
        .find_map(|(broken, flaw)| broken.then_some(flaw))
}
