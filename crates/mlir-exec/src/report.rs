//! What the optimizer did, for people to read.

use std::collections::{BTreeMap, HashMap};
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
    file: Option<String>,
}

/// What debuggers and profilers show for generated code.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Label {
    /// It is fit to be a symbol, as `layer.linalg.matmul.line7` is.
    pub name: String,
    pub file: String,
    pub line: u32,
}

impl Label {
    /// Names each numbered kernel after the first of its ops that says most about it.
    pub fn of_kernels<'a>(
        members: impl Iterator<Item = (usize, &'a Origin)>,
    ) -> HashMap<usize, Self> {
        let mut members: Vec<_> = members.collect();
        members.sort_by_key(|(_, origin)| match origin.name.as_str() {
            "linalg.fill" | "linalg.copy" | "linalg.broadcast" => 2,
            name => u8::from(!name.starts_with("linalg.") || name == "linalg.generic"),
        });
        let label = |(kernel, origin): (usize, &Origin)| {
            let line = origin.line_and_column.map_or(0, |(line, _)| line);
            let name = format!("{}.{}.line{line}", origin.function, origin.name);
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
            // LLVM keeps the prefix `llvm.` for itself, and reads a leading digit as a number.
            let is_taken =
                name.starts_with("llvm.") || name.starts_with(|c: char| c.is_ascii_digit());
            let name = if is_taken { format!("_{name}") } else { name };
            let file = origin.file.clone().unwrap_or_default();
            (kernel, Self { name, file, line })
        };
        members.into_iter().rev().map(label).collect()
    }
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
            line_and_column: (position.as_ref()).map(|position| (position.line, position.column)),
            file: position.map(|position| position.file),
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
