//! Source files as editors save them.

use crate::{Error, ErrorKind, Result};
use std::borrow::Cow;

/// How the files start that are most often given by mistake.
const OTHER_FORMATS: [(&[u8], &str); 13] = [
    (b"\x93NUMPY", "a NumPy array (.npy)"),
    (b"BC\xc0\xde", "LLVM bitcode"),
    (b"\xde\xc0\x17\x0b", "LLVM bitcode"),
    (b"; ModuleID", "LLVM IR"),
    (b"\x7fELF", "an ELF object or program"),
    (b"\xcf\xfa\xed\xfe", "a Mach-O object or program"),
    (b"!<arch>\n", "a static library"),
    (b"PK\x03\x04", "a zip archive"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xff\xfe\0\0", "text in UTF-32"),
    (b"\0\0\xfe\xff", "text in UTF-32"),
    (
        b"ML\xef\xbf\xbdR",
        "bytecode that was converted as if it were text",
    ),
];

pub(super) fn is_bytecode(source: &[u8]) -> bool {
    source.starts_with(super::bytecode::MAGIC)
}

/// The bytes that the parser sees for a source: bytecode as it is, and text as UTF-8 with no byte order mark.
///
/// The parsing functions do this themselves. It is for showing the line that a diagnostic names.
pub fn decode_source(source: &[u8]) -> Result<Cow<'_, [u8]>> {
    if let Some((_, format)) = OTHER_FORMATS
        .iter()
        .find(|(start, _)| source.starts_with(start))
    {
        return Err(not_mlir(&format!("it is {format}")));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text =
            char::decode_utf16(pairs.iter().map(|&pair| unit(pair))).collect::<Result<String, _>>();
        match text {
            Ok(text) if odd.is_empty() && !text.contains('\0') => Ok(Cow::Owned(text.into_bytes())),
            Ok(_) if !odd.is_empty() => {
                Err(not_mlir("it ends in the middle of a UTF-16 character"))
            }
            _ => Err(not_mlir(BINARY)),
        }
    };
    match source {
        _ if is_bytecode(source) => Ok(Cow::Borrowed(source)),
        [0xef, 0xbb, 0xbf, text @ ..] => Ok(Cow::Borrowed(text)),
        [0xff, 0xfe, text @ ..] => utf16(text, u16::from_le_bytes),
        [0xfe, 0xff, text @ ..] => utf16(text, u16::from_be_bytes),
        [1..=127, 0, ..] => utf16(source, u16::from_le_bytes),
        [0, 1..=127, ..] => utf16(source, u16::from_be_bytes),
        _ if source.iter().take(1024).any(|&byte| byte == 0) => Err(not_mlir(BINARY)),
        _ => Ok(Cow::Borrowed(source)),
    }
}

const BINARY: &str = "it holds NUL bytes or other binary data";

fn not_mlir(cause: &str) -> Error {
    Error::new(
        ErrorKind::Parse,
        format!("the source is neither MLIR bytecode nor text in UTF-8 or UTF-16: {cause}"),
    )
}
