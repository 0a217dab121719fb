//! What the optimizer did, for people to read.

use std::collections::BTreeMap;
use std::fmt;

use mlir_core::{Context, Op};

use crate::ir::{source_label, source_name};

/// What was done to each structured operation and parallel loop of a program, or why nothing was.
///
/// Its `Display` gives a line for each. The wording may change between releases.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Report {
    entries: Vec<Entry>,
    /// The kernels by their fingerprints, if the code times them.
    pub(crate) timed: Option<BTreeMap<u64, Timed>>,
}

/// What a profile says of a kernel, besides its time.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Timed {
    pub loops: String,
    pub origins: Vec<Origin>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
struct Entry {
    origin: Origin,
    outcome: String,
}

/// An operation, as the source has it.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Origin {
    function: String,
    name: String,
    label: Option<String>,
    line_and_column: Option<(u32, u32)>,
}

impl Origin {
    pub(crate) fn of(ctx: &Context, op: Op<'_>) -> Self {
        let position = op.location().position(ctx).ok().flatten();
        Self {
            function: op
                .ancestors()
                .find_map(Op::symbol_name)
                .unwrap_or_default()
                .to_owned(),
            name: source_name(op).to_owned(),
            label: source_label(ctx, op.location()).map(str::to_owned),
            line_and_column: position.map(|position| (position.line, position.column)),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        (self.label.iter()).try_for_each(|label| write!(f, " {label:?}"))?;
        (self.line_and_column.iter())
            .try_for_each(|(line, column)| write!(f, " at {line}:{column}"))
    }
}

impl Report {
    pub(crate) fn add(&mut self, origin: Origin, outcome: impl Into<String>) {
        self.entries.push(Entry {
            origin,
            outcome: outcome.into(),
        });
    }

    /// Adds to what was last said of `origin`.
    pub(crate) fn amend(&mut self, origin: Origin, more: &str) {
        match self
            .entries
            .iter_mut()
            .rfind(|entry| entry.origin == origin)
        {
            Some(entry) => entry.outcome = format!("{}; {more}", entry.outcome),
            None => self.add(origin, more),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.entries.is_empty() {
            return writeln!(f, "nothing was optimized");
        }
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|entry| (&entry.origin.function, entry.origin.line_and_column));
        for Entry { origin, outcome } in entries {
            write!(f, "@{}", origin.function)?;
            if let Some((line, column)) = origin.line_and_column {
                write!(f, " {line}:{column}")?;
            }
            writeln!(f, " {}: {outcome}", origin.name)?;
        }
        Ok(())
    }
}
