//! The format of a saved program. Every later release must go on reading each version.
//!
//! Version 1 is the text `MLIRPROG`, the version in four little-endian bytes, a [`Saved`] in
//! [postcard's](https://postcard.jamesmunns.com/wire-format) encoding, and the BLAKE3 hash of all that.

use std::borrow::Cow;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use super::{Key, decode};
use crate::prepare::Step;
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8] = b"MLIRPROG";
const VERSION: u32 = 1;

/// The options that a saved program keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub checked: bool,
    pub strict: bool,
    pub optimize: bool,
    pub max_vector_bits: Option<usize>,
    pub steps: Vec<Step>,
    pub libraries: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved<'a> {
    pub settings: Settings,
    pub source_name: String,
    pub allows_unregistered: bool,
    #[serde(borrow, with = "serde_bytes")]
    pub source: Cow<'a, [u8]>,
    /// The value of each global that is not constant. One that is all zeros has no bytes.
    pub variables: Vec<(String, ByteBuf)>,
    /// What the rest was compiled from. With any other key, the rest is not read.
    pub key: Key,
    /// An [`Artifact`](super::Artifact), and the object file of each of its pieces.
    pub artifact: &'a Bytes,
    pub objects: Vec<&'a Bytes>,
}

impl<'a> Saved<'a> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &VERSION.to_le_bytes()].concat();
        bytes.reserve(self.source.len() + self.artifact.len() + (1 << 20));
        let mut bytes = postcard::to_io(self, bytes).expect("every type here has a known length");
        bytes.extend(blake3::hash(&bytes).as_bytes());
        bytes.shrink_to_fit();
        bytes
    }

    pub fn is_start_of(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let refuse = |reason: &str| Error::new(ErrorKind::Io, reason);
        let damaged = || refuse("the saved program is damaged");
        if !Self::is_start_of(bytes) {
            return Err(refuse("this is not a saved program"));
        }
        let (all, checksum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let rest = all
            .get(MAGIC.len()..)
            .filter(|_| blake3::hash(all) == *checksum);
        let (version, rest) = rest
            .and_then(<[u8]>::split_first_chunk)
            .ok_or_else(damaged)?;
        match u32::from_le_bytes(*version) {
            VERSION => decode(rest).ok_or_else(damaged),
            other => Err(refuse(&format!(
                "the program was saved in format {other}, which needs a later release"
            ))),
        }
    }
}
