//! Small mistakes in text that crash MLIR's parser, found while the nesting is measured.

/// Follows the bare words of a text.
#[derive(Default)]
pub(super) struct Traps {
    /// The depth of a linalg op whose list of axes is still to come.
    axes_due: Option<usize>,
}

impl Traps {
    /// What is wrong with the text after a word, if MLIR would crash on it.
    pub fn check(&mut self, word: &[u8], rest: &[u8], depth: usize) -> Option<&'static str> {
        match word {
            b"linalg.broadcast" | b"linalg.reduce" | b"linalg.transpose" => {
                self.axes_due = Some(depth)
            }
            b"dimensions" | b"permutation" if self.axes_due == Some(depth) => {
                self.axes_due = None;
                if after(rest, "=").is_some_and(|list| integer_list(list).is_none()) {
                    return Some("expected a list of integers, such as [1, 0]");
                }
            }
            b"array"
                if after(rest, "<")
                    .and_then(|rest| after(rest, "index"))
                    .is_some() =>
            {
                return Some("a dense array cannot hold index: use array<i64: ...>");
            }
            _ => {}
        }
        None
    }
}

/// What follows a token, if the text starts with it, blanks and comments aside.
fn after<'t>(mut text: &'t [u8], token: &str) -> Option<&'t [u8]> {
    while let Some(comment) = text.trim_ascii_start().strip_prefix(b"//") {
        text = &comment[comment.iter().position(|byte| b"\r\n".contains(byte))?..];
    }
    text.trim_ascii_start().strip_prefix(token.as_bytes())
}

/// `Some` if the text starts with a bracketed list of integers that fit in 64 bits.
fn integer_list(text: &[u8]) -> Option<()> {
    let mut rest = after(text, "[")?;
    if after(rest, "]").is_some() {
        return Some(());
    }
    loop {
        let number = after(after(rest, "-").unwrap_or(rest), "")?;
        let length = number
            .iter()
            .position(|byte| !byte.is_ascii_alphanumeric())?;
        let digits = str::from_utf8(&number[..length]).ok()?;
        let (digits, radix) = digits
            .strip_prefix("0x")
            .map_or((digits, 10), |hex| (hex, 16));
        i64::from_str_radix(digits, radix).ok()?;
        match after(&number[length..], ",") {
            Some(more) => rest = more,
            None => return after(&number[length..], "]").map(drop),
        }
    }
}
