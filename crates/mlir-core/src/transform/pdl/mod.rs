//! PDL patterns, interpreted over this crate's checked edits.
//!
//! MLIR's own PDL engine ends the process on a missing or failing native function, and lets a pattern
//! erase a value that is still used. Here each of those is an error.

mod matcher;
mod pattern;
mod rewriter;

use crate::{Attribute, Builder, Context, Error, ErrorKind, OpId, Patterns, Result, Type, ValueId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

/// What a PDL pattern passes to, and gets from, a native function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PdlValue {
    /// `!pdl.attribute`
    Attribute(Attribute),
    /// `!pdl.operation`
    Op(OpId),
    /// `!pdl.type`
    Type(Type),
    /// `!pdl.range<type>`
    Types(Vec<Type>),
    /// `!pdl.value`
    Value(ValueId),
    /// `!pdl.range<value>`
    Values(Vec<ValueId>),
}

type ConstraintFn<'a> = dyn FnMut(&mut Context, &[PdlValue]) -> Result<Option<Vec<PdlValue>>> + 'a;
type RewriteFn<'a> = dyn FnMut(&mut Builder<'_>, &[PdlValue]) -> Result<Vec<PdlValue>> + 'a;

/// The native functions that PDL patterns call by name.
#[derive(Default)]
#[must_use]
pub struct PdlFunctions<'a> {
    constraints: HashMap<String, Box<ConstraintFn<'a>>>,
    rewrites: HashMap<String, Box<RewriteFn<'a>>>,
}

impl<'a> PdlFunctions<'a> {
    /// No functions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a function for `pdl.apply_native_constraint`. It gives its results, or `None` if the constraint fails.
    pub fn constraint(
        mut self,
        name: &str,
        function: impl FnMut(&mut Context, &[PdlValue]) -> Result<Option<Vec<PdlValue>>> + 'a,
    ) -> Self {
        self.constraints.insert(name.to_owned(), Box::new(function));
        self
    }

    /// Adds a function for `pdl.apply_native_rewrite` or `pdl.rewrite`. Its builder inserts before the matched op.
    pub fn rewrite(
        mut self,
        name: &str,
        function: impl FnMut(&mut Builder<'_>, &[PdlValue]) -> Result<Vec<PdlValue>> + 'a,
    ) -> Self {
        self.rewrites.insert(name.to_owned(), Box::new(function));
        self
    }
}

impl fmt::Debug for PdlFunctions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(self.constraints.keys().chain(self.rewrites.keys()))
            .finish()
    }
}

fn missing(name: &str) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("a PDL pattern calls the native function '{name}', which was not given"),
    )
}

impl<'a> Patterns<'a> {
    /// Adds the `pdl.pattern` ops of a module, which is not needed afterwards. They apply only in its context.
    pub fn add_pdl(
        &mut self,
        ctx: &Context,
        module: OpId,
        functions: PdlFunctions<'a>,
    ) -> Result<&mut Self> {
        let module = ctx.op(module)?;
        module.check_self_contained()?;
        let definitions = module.descendants().filter(|op| op.name() == "pdl.pattern");
        let patterns = definitions
            .map(|op| pattern::Pattern::read(op, &functions))
            .collect::<Result<Vec<_>>>()?;
        let (functions, home) = (Rc::new(RefCell::new(functions)), ctx.id());
        for pattern in patterns {
            let (functions, root) = (
                Rc::clone(&functions),
                pattern.root_name().map(str::to_owned),
            );
            self.add_with(root.as_deref(), pattern.benefit, move |ctx, op| {
                if ctx.id() != home {
                    return Err(Error::foreign("PDL pattern"));
                }
                let functions = &mut *functions.borrow_mut();
                match matcher::find_match(ctx, &pattern, functions, op)? {
                    Some(found) => rewriter::rewrite(ctx, found, functions, op).map(|()| true),
                    None => Ok(false),
                }
            });
        }
        Ok(self)
    }
}
