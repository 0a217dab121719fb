//! Source files as editors save them.

use crate::{Error, ErrorKind, Result};
use encoding_rs::{Encoding, UTF_8};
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
    match Encoding::for_bom(source) {
        Some((encoding, mark)) if encoding == UTF_8 => Ok(source[mark..].into()),
        Some((encoding, mark)) => encoding
            .decode_without_bom_handling_and_without_replacement(&source[mark..])
            .map(|text| text.into_owned().into_bytes().into())
            .ok_or_else(|| {
                not_mlir("it is marked as UTF-16, but is cut short or is not valid as such")
            }),
        None if !is_bytecode(source) && source.iter().take(1024).any(|&byte| byte == 0) => {
            Err(not_mlir(
                "it holds NUL bytes, so it is binary data, or UTF-16 without a byte order mark; save text as UTF-8",
            ))
        }
        None => Ok(source.into()),
    }
}

fn not_mlir(cause: &str) -> Error {
    Error::new(
        ErrorKind::Parse,
        format!("the source is neither MLIR bytecode nor text in UTF-8 or UTF-16: {cause}"),
    )
}
