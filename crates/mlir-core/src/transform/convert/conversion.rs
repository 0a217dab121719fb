//! A conversion's target and patterns.

use super::signatures::STRUCTURAL_OPS;
use super::{Rewriter, TypeConverter};
use crate::{Context, Error, ErrorKind, Op, OpId, Result};
use hashbrown::HashMap;
use std::fmt;

type Condition<'a> = dyn Fn(Op<'_>, &TypeConverter<'_>) -> Result<bool> + 'a;
pub(super) type PatternFn<'a> = dyn FnMut(&mut Rewriter<'_>) -> Result<()> + 'a;

pub(super) enum Legality<'a> {
    Legal,
    Illegal,
    If(Box<Condition<'a>>),
}

/// A target, a type converter and patterns. It is not tied to a context.
///
/// In the target, a name with a dot is an op's, and any other is a dialect's. What is said of an op wins
/// over what is said of its dialect, and a later call wins over an earlier one.
#[must_use]
pub struct Conversion<'a> {
    pub(super) types: TypeConverter<'a>,
    pub(super) target: HashMap<String, Legality<'a>>,
    pub(super) patterns: Vec<(String, Box<PatternFn<'a>>)>,
}

impl<'a> Conversion<'a> {
    /// A conversion with no patterns, whose target says nothing.
    pub fn new(types: TypeConverter<'a>) -> Self {
        Self {
            types,
            target: HashMap::new(),
            patterns: Vec::new(),
        }
    }

    /// Lets an op, or all ops of a dialect, stay as they are.
    pub fn legal(&mut self, name: &str) -> &mut Self {
        self.target.insert(name.to_owned(), Legality::Legal);
        self
    }

    /// Requires an op, or all ops of a dialect, to be converted.
    pub fn illegal(&mut self, name: &str) -> &mut Self {
        self.target.insert(name.to_owned(), Legality::Illegal);
        self
    }

    /// Makes an op, or each op of a dialect, legal if the function says so and illegal otherwise.
    pub fn legal_if(
        &mut self,
        name: &str,
        condition: impl Fn(Op<'_>, &TypeConverter<'_>) -> Result<bool> + 'a,
    ) -> &mut Self {
        let legality = Legality::If(Box::new(condition));
        self.target.insert(name.to_owned(), legality);
        self
    }

    /// Adds a pattern for ops of one name. Patterns are tried in the order added.
    ///
    /// A pattern replaces its op, erases it, or makes it legal in place. The ops that it makes are
    /// converted in turn. If it does not apply, it returns [`Error::decline`] before it changes any
    /// existing op; what it has built before its op is then erased. Any other error ends the conversion.
    pub fn pattern(
        &mut self,
        op: &str,
        rewrite: impl FnMut(&mut Rewriter<'_>) -> Result<()> + 'a,
    ) -> &mut Self {
        self.patterns.push((op.to_owned(), Box::new(rewrite)));
        self
    }

    /// Makes an op legal once its types are, and converts it with [`Rewriter::retype`].
    pub fn convert_types_of(&mut self, op: &str) -> &mut Self {
        self.legal_if(op, |op, types| types.is_legal(op))
            .pattern(op, |rewriter| rewriter.retype())
    }

    /// Converts the types of functions, calls and returns, and of the control flow of `scf` and `cf`.
    pub fn convert_signatures(&mut self) -> &mut Self {
        STRUCTURAL_OPS
            .into_iter()
            .fold(self, Self::convert_types_of)
    }

    /// Converts an isolated op and all inside it, until no op is illegal. Ops that the target does not
    /// mention are converted if a pattern applies, and otherwise stay.
    ///
    /// The tree must verify. If the conversion fails, the op is as it was. Either way, the ids inside it
    /// go stale. Patterns may edit only inside it.
    pub fn apply_partial(&mut self, ctx: &mut Context, root: OpId) -> Result<()> {
        self.check_names(ctx)?;
        super::driver::run(self, ctx, root, false)
    }

    /// As [`Conversion::apply_partial`], until every op is legal. Modules are, unless the target says not.
    pub fn apply_full(&mut self, ctx: &mut Context, root: OpId) -> Result<()> {
        self.check_names(ctx)?;
        super::driver::run(self, ctx, root, true)
    }

    /// A misspelt name would otherwise be passed over.
    fn check_names(&self, ctx: &Context) -> Result<()> {
        let is_known = |name: &str| match name.split_once('.') {
            // These exist, and loading their dialects would take longer than a small conversion.
            _ if STRUCTURAL_OPS.contains(&name) => true,
            Some((dialect, _)) if ctx.load_dialect(dialect).is_ok() => ctx.is_registered_op(name),
            None if ctx.load_dialect(name).is_ok() => true,
            _ => ctx.allows_unregistered_dialects(),
        };
        let of_patterns = self.patterns.iter().map(|(name, _)| name);
        let unknown = (self.target.keys().find(|name| !is_known(name))).or_else(|| {
            of_patterns
                .into_iter()
                .find(|name| !name.contains('.') || !is_known(name))
        });
        unknown.map_or(Ok(()), |name| {
            let message =
                format!("the conversion names '{name}', but there is no such op or dialect");
            Err(Error::new(ErrorKind::NotFound, message))
        })
    }
}

impl fmt::Debug for Conversion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.patterns.iter().map(|(name, _)| name);
        f.debug_list().entries(names).finish()
    }
}
