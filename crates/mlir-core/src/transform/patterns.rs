//! Rewrite patterns, and the driver that tries them once on each op.

use crate::{Context, OpId, Result, Walk, WalkOrder};
use std::fmt;

type PatternFn<'a> = dyn FnMut(&mut Context, OpId) -> Result<bool> + 'a;

struct Pattern<'a> {
    /// `None` for every op.
    root: Option<String>,
    benefit: u32,
    rewrite: Box<PatternFn<'a>>,
}

/// A set of rewrite patterns. It is not tied to a context.
///
/// A pattern edits through the context as any code does, and the driver hears of each edit.
#[derive(Default)]
#[must_use]
pub struct Patterns<'a>(Vec<Pattern<'a>>);

impl<'a> Patterns<'a> {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a pattern for ops of one name. It answers whether it rewrote the op. An error or a panic
    /// stops the driver, which returns it.
    pub fn add(
        &mut self,
        root: &str,
        rewrite: impl FnMut(&mut Context, OpId) -> Result<bool> + 'a,
    ) -> &mut Self {
        self.add_with(Some(root), 1, rewrite)
    }

    /// Adds a pattern for ops of one name or of any. Patterns are tried by falling benefit, then in the order added.
    pub fn add_with(
        &mut self,
        root: Option<&str>,
        benefit: u32,
        rewrite: impl FnMut(&mut Context, OpId) -> Result<bool> + 'a,
    ) -> &mut Self {
        let position = self.0.partition_point(|other| other.benefit >= benefit);
        self.0.insert(
            position,
            Pattern {
                root: root.map(str::to_owned),
                benefit,
                rewrite: Box::new(rewrite),
            },
        );
        self
    }

    pub(super) fn has_any_for(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_for(name))
    }

    /// Tries the patterns on an op until one rewrites it, or it is gone.
    pub(super) fn apply(&mut self, ctx: &mut Context, op: OpId) -> Result<bool> {
        for pattern in &mut self.0 {
            let Ok(view) = ctx.op(op) else {
                return Ok(true);
            };
            if pattern.is_for(view.name()) && (pattern.rewrite)(ctx, op)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tries the patterns once on each op inside `root`, innermost first, without folding.
    ///
    /// The tree must verify before, and `root` after. Ids stay valid, since no native code edits.
    pub fn apply_in_walk(&mut self, ctx: &mut Context, root: OpId) -> Result<()> {
        ctx.op(root)?.check_sound_tree()?;
        ctx.walk(root, WalkOrder::Post, |ctx, op| {
            if op != root {
                self.apply(ctx, op)?;
            }
            Ok(Walk::Advance)
        })?;
        ctx.op(root)?.verify()
    }
}

impl Pattern<'_> {
    fn is_for(&self, name: &str) -> bool {
        self.root.as_deref().is_none_or(|root| root == name)
    }
}

impl fmt::Debug for Patterns<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(
                self.0
                    .iter()
                    .map(|pattern| pattern.root.as_deref().unwrap_or("any")),
            )
            .finish()
    }
}
