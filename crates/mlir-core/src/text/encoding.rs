//! Source files as editors save them.

use crate::{Error, ErrorKind, Result};
use std::borrow::Cow;

pub(super) fn is_bytecode(source: &[u8]) -> bool {
    source.starts_with(b"ML\xefR")
}

/// The bytes that the parser sees for a source: bytecode as it is, and text as UTF-8 with no byte order mark.
///
/// The parsing functions do this themselves. It is for showing the line that a diagnostic names.
pub fn decode_source(source: &[u8]) -> Result<Cow<'_, [u8]>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text =
            char::decode_utf16(pairs.iter().map(|&pair| unit(pair))).collect::<Result<String, _>>();
        match text {
            Ok(text) if odd.is_empty() && !text.contains('\0') => Ok(Cow::Owned(text.into_bytes())),
            _ => Err(not_mlir()),
        }
    };
    match source {
        _ if is_bytecode(source) => Ok(Cow::Borrowed(source)),
        [0xef, 0xbb, 0xbf, text @ ..] => Ok(Cow::Borrowed(text)),
        [0xff, 0xfe, text @ ..] => utf16(text, u16::from_le_bytes),
        [0xfe, 0xff, text @ ..] => utf16(text, u16::from_be_bytes),
        [1..=127, 0, ..] => utf16(source, u16::from_le_bytes),
        [0, 1..=127, ..] => utf16(source, u16::from_be_bytes),
        _ if source.iter().take(1024).any(|&byte| byte == 0) => Err(not_mlir()),
        _ => Ok(Cow::Borrowed(source)),
    }
}

fn not_mlir() -> Error {
    Error::new(
        ErrorKind::Parse,
        "the source is neither MLIR bytecode nor text in UTF-8 or UTF-16",
    )
}
