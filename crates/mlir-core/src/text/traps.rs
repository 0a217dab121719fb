//! Small mistakes in text that crash MLIR's parser, found while the nesting is measured.

use super::cursor::Cursor;
use super::linalg::{self, Aliases};

/// Follows the bare words of a text.
#[derive(Default)]
pub(super) struct Traps<'t> {
    pub aliases: Aliases<'t>,
    /// The depth of a linalg op whose list of axes is still to come.
    axes_due: Option<usize>,
    /// The depth of a linalg op whose operands are still to come, its name, and the text after that.
    operands_due: Option<(usize, &'t [u8], Cursor<'t>)>,
}

impl<'t> Traps<'t> {
    /// What is wrong with a text that starts with a word of this length, if MLIR would crash on it.
    pub fn check(&mut self, text: &'t [u8], length: usize, depth: usize) -> Option<String> {
        let (word, rest) = (&text[..length], Cursor(&text[length..]));
        match word {
            b"ins" | b"outs" => {
                let (_, name, head) = self.operands_due.take_if(|due| due.0 == depth)?;
                return linalg::flaw(
                    str::from_utf8(name).ok()?,
                    head,
                    Cursor(text),
                    &self.aliases,
                );
            }
            b"dimensions" | b"permutation" if self.axes_due == Some(depth) => {
                self.axes_due = None;
                if integer_list(rest.after("=")?).is_none() {
                    return Some("expected a list of integers, such as [1, 0]".to_owned());
                }
            }
            b"array" => {
                rest.after("<")?.after("index")?;
                return Some("a dense array cannot hold index: use array<i64: ...>".to_owned());
            }
            _ => {
                let name = word.strip_prefix(b"linalg.")?;
                let names_attribute = ["=", ",", "}"].iter().any(|end| rest.after(end).is_some());
                if !names_attribute {
                    self.operands_due = Some((depth, name, rest));
                }
                if let b"broadcast" | b"reduce" | b"transpose" = name {
                    self.axes_due = Some(depth);
                }
            }
        }
        None
    }
}

/// `Some` if the text starts with a bracketed list of integers that fit in 64 bits.
fn integer_list(text: Cursor<'_>) -> Option<()> {
    let mut rest = text.after("[")?;
    if rest.after("]").is_some() {
        return Some(());
    }
    loop {
        let (digits, next) = rest
            .after("-")
            .unwrap_or(rest)
            .run(|byte| byte.is_ascii_alphanumeric());
        let digits = str::from_utf8(digits).ok()?;
        let (digits, radix) = digits
            .strip_prefix("0x")
            .map_or((digits, 10), |hex| (hex, 16));
        i64::from_str_radix(digits, radix).ok()?;
        match next.after(",") {
            Some(more) => rest = more,
            None => return next.after("]").map(drop),
        }
    }
}
