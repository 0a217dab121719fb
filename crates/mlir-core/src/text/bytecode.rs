//! Writing bytecode, and refusing bytecode that is damaged.
//!
//! MLIR's reader trusts much of what it reads. So the name of the producer, which is free text to any
//! reader, ends in a checksum of all the other bytes.

use crate::ffi::string_ref;
use crate::{Error, ErrorKind, Op, Result, memory, native, stack, sys};
use std::ops::Range;

pub(super) const MAGIC: &[u8] = b"ML\xefR";
const PRODUCER: &str = "MLIR22 crc32:00000000";
const CHECKSUM_MARK: &[u8] = b" crc32:";
const CHECKSUM_DIGITS: usize = 8;
/// The newest version of the format whose framing is known here.
const VERSION: u64 = 6;
const RESOURCE_SECTION: u8 = 5;

/// Reads the header and the sections' frames. Each step gives `None` past the end.
struct Frames<'b> {
    bytes: &'b [u8],
    at: usize,
}

impl Frames<'_> {
    fn take(&mut self, count: usize) -> Option<&[u8]> {
        let taken = self.bytes.get(self.at..)?.get(..count)?;
        self.at += count;
        Some(taken)
    }

    /// The trailing zeros of the first byte count the bytes that follow it.
    fn number(&mut self) -> Option<u64> {
        let more = self.bytes.get(self.at)?.trailing_zeros() as usize;
        let mut wide = [0; 16];
        wide[..=more].copy_from_slice(self.take(1 + more)?);
        Some((u128::from_le_bytes(wide) >> (more + 1).min(8)) as u64)
    }

    /// The version, and where the checksum is if there is one.
    fn header(&mut self) -> Option<(u64, Option<Range<usize>>)> {
        self.take(MAGIC.len())?;
        let version = self.number()?;
        let length = self.bytes[self.at..].iter().position(|&byte| byte == 0)?;
        let marked = self.take(length + 1)?[..length.saturating_sub(CHECKSUM_DIGITS)]
            .ends_with(CHECKSUM_MARK);
        Some((
            version,
            marked.then(|| self.at - 1 - CHECKSUM_DIGITS..self.at - 1),
        ))
    }

    /// Gives the length of the resources.
    fn skip_sections(&mut self) -> Option<usize> {
        let mut resources = 0;
        loop {
            let kind = self.take(1)?[0];
            let (aligned, length) = (kind & 0x80 != 0, self.number()?.try_into().ok()?);
            if kind & 0x7f == RESOURCE_SECTION {
                resources = length;
            }
            if aligned {
                let alignment = self.number()?.try_into().ok()?;
                self.at = self.at.checked_next_multiple_of(alignment)?;
            }
            self.take(length)?;
            if self.at == self.bytes.len() {
                return Some(resources);
            }
        }
    }
}

fn checksum(bytes: &[u8], place: &Range<usize>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&bytes[..place.start]);
    hasher.update(&bytes[place.end..]);
    format!("{:08x}", hasher.finalize())
}

fn add_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    if let Some((_, Some(place))) = (Frames {
        bytes: &bytes,
        at: 0,
    })
    .header()
    {
        let digits = checksum(&bytes, &place);
        bytes[place].copy_from_slice(digits.as_bytes());
    }
    bytes
}

/// Refuses bytecode whose sections do not fill it exactly, or whose checksum is wrong.
///
/// Gives the number of bytes that the reader decodes, which leaves resources where they are, and
/// whether it may be trusted with them.
pub(super) fn check_intact(bytes: &[u8]) -> Result<(usize, bool)> {
    let mut frames = Frames { bytes, at: 0 };
    let cause = match frames.header() {
        // MLIR names the version.
        Some((version, _)) if version > VERSION => return Ok((0, true)),
        Some((_, place)) if let Some(resources) = frames.skip_sections() => match place {
            Some(place) if checksum(bytes, &place).as_bytes() != &bytes[place.clone()] => {
                "is damaged: its checksum does not match"
            }
            _ => return Ok((bytes.len() - resources, place.is_some())),
        },
        _ => "is truncated, or was copied as text: its sections do not match its length",
    };
    Err(Error::new(
        ErrorKind::Parse,
        format!("the bytecode {cause}"),
    ))
}

impl Op<'_> {
    /// The bytecode of this op, which must verify and use no value from outside.
    ///
    /// It holds a checksum, which this crate checks and other readers pass over.
    pub fn to_bytecode(self) -> Result<Vec<u8>> {
        self.write_bytecode(None)
    }

    /// As [`Op::to_bytecode`], in an older version of the format.
    pub fn to_bytecode_version(self, version: i64) -> Result<Vec<u8>> {
        self.write_bytecode(Some(version))
    }

    fn write_bytecode(self, version: Option<i64>) -> Result<Vec<u8>> {
        self.check_self_contained()?;
        let summary = format!(
            "cannot write bytecode{}",
            version.map_or(String::new(), |version| format!(" of version {version}"))
        );
        // The writer numbers every use of a value that it writes, so it gets a copy where there are others.
        let copy = self
            .check_unused("", false)
            .is_err()
            .then(|| self.scratch_copy());
        let op = copy.as_ref().map_or(self.as_raw(), |(_, copy)| *copy);
        let mut written = false;
        // SAFETY: the op is live, verifies and stands alone. The configuration is destroyed after its use.
        let write = |write, data| unsafe {
            let config = native::mlirCoreBytecodeConfig(string_ref(PRODUCER));
            version.into_iter().for_each(|version| {
                sys::mlirBytecodeWriterConfigDesiredEmitVersion(config, version)
            });
            written = sys::mlirOperationWriteBytecodeWithConfig(op, config, write, data).value != 0;
            sys::mlirBytecodeWriterConfigDestroy(config);
        };
        let (bytes, diagnostics) = self
            .context()
            .capture(|| stack::for_ir(|| memory::gather(0, write)));
        self.context().conclude(
            if written {
                bytes.map(add_checksum)
            } else {
                Err(Error::new(ErrorKind::Export, summary))
            },
            diagnostics,
        )
    }
}
