//! What the optimizer did, for people to read.

use std::fmt;

use mlir_core::{Context, Op};

use crate::ir::source_name;

/// What was done to each structured operation and parallel loop of a program, or why nothing was.
///
/// Its `Display` gives a line for each. The wording may change between releases.
#[derive(Clone, Debug, Default)]
pub struct Report {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    subject: Subject,
    outcome: String,
}

/// An operation, as the source has it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subject {
    function: String,
    name: String,
    line_and_column: Option<(u32, u32)>,
}

impl Subject {
    pub(crate) fn of(ctx: &Context, op: Op<'_>) -> Self {
        let position = op.location().position(ctx).ok().flatten();
        Self {
            function: op
                .ancestors()
                .find_map(Op::symbol_name)
                .unwrap_or_default()
                .to_owned(),
            name: source_name(op).to_owned(),
            line_and_column: position.map(|position| (position.line, position.column)),
        }
    }
}

impl Report {
    pub(crate) fn add(&mut self, subject: Subject, outcome: impl Into<String>) {
        self.entries.push(Entry {
            subject,
            outcome: outcome.into(),
        });
    }

    /// Adds to what was last said of `subject`.
    pub(crate) fn amend(&mut self, subject: Subject, more: &str) {
        match self
            .entries
            .iter_mut()
            .rfind(|entry| entry.subject == subject)
        {
            Some(entry) => entry.outcome = format!("{}; {more}", entry.outcome),
            None => self.add(subject, more),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.entries.is_empty() {
            return writeln!(f, "nothing was optimized");
        }
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|entry| (&entry.subject.function, entry.subject.line_and_column));
        for Entry { subject, outcome } in entries {
            write!(f, "@{}", subject.function)?;
            if let Some((line, column)) = subject.line_and_column {
                write!(f, " {line}:{column}")?;
            }
            writeln!(f, " {}: {outcome}", subject.name)?;
        }
        Ok(())
    }
}
