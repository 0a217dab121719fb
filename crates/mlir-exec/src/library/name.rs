//! The name of a library, and the names that follow from it.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result, Signature};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Static,
    Shared,
}

/// It holds only letters, digits, `_`, `-` and `.`, so any file or language can quote it.
pub(crate) struct Name(String);

/// `text`, with `_` for each character that an identifier cannot hold.
pub(super) fn identifier(text: &str) -> String {
    text.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

impl Name {
    pub fn new(name: &str) -> Result<Self> {
        let is_plain =
            |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
        if name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.chars().all(is_plain)
        {
            return Ok(Self(name.to_owned()));
        }
        let message = format!(
            "a library cannot be named {name:?}: start with a letter, and go on with letters, digits and `_`"
        );
        Err(Error::new(ErrorKind::InvalidOption, message))
    }

    /// Reads a path such as `out/libNAME.so`.
    pub fn of_file(path: &Path) -> Result<(Self, Kind)> {
        let kind = match path.extension().and_then(|ending| ending.to_str()) {
            Some("a") => Kind::Static,
            Some("so") => Kind::Shared,
            _ => {
                let message = format!("{} must be named libNAME.so or libNAME.a", path.display());
                return Err(Error::new(ErrorKind::InvalidOption, message));
            }
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        Ok((Self::new(stem.strip_prefix("lib").unwrap_or(&stem))?, kind))
    }

    pub fn header_beside(&self, library: &Path) -> PathBuf {
        library.with_file_name(format!("{self}.h"))
    }

    /// The symbol of something that only the library itself refers to.
    pub(super) fn hidden(&self, symbol: &str) -> String {
        format!("{self}.{symbol}")
    }

    /// The symbol of the library's record.
    pub(super) fn record(&self) -> String {
        self.hidden("mlir_exec_library")
    }

    /// The C name of a function.
    pub(super) fn exported(&self, function: &str) -> String {
        identifier(&format!("{self}_{function}"))
    }

    pub(super) fn last_error(&self) -> String {
        self.exported("last_error")
    }

    pub(super) fn check_functions(&self, functions: &[Signature]) -> Result<()> {
        if functions.is_empty() {
            return Err(Error::compile("the source has no public function"));
        }
        let mut taken = HashMap::from([(self.last_error(), "the last error".to_owned())]);
        for function in functions.iter().map(Signature::name) {
            let symbol = self.exported(function);
            if let Some(other) = taken.insert(symbol.clone(), format!("@{function}")) {
                let message =
                    format!("{other} and @{function} would both be `{symbol}`; rename one");
                return Err(Error::new(ErrorKind::Link, message));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
