//! What the compiler makes, as data that holds no address: it can be linked, cached or saved.

mod cache;
mod file;
mod saved;

pub use cache::Cache;
pub(crate) use file::write_whole;
use mlir_runtime::Site;
pub(crate) use saved::{Saved, Settings};
use serde::{Deserialize, Serialize};

use crate::codegen::Piece;
use crate::lower::Global;
use crate::{Report, Signature};

/// It is only ever read by the build that wrote it, so it may change freely.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Artifact {
    /// The object file of all but the pieces.
    #[serde(with = "serde_bytes")]
    pub object: Vec<u8>,
    pub pieces: Vec<Piece>,
    pub globals: Vec<Global>,
    pub sites: Vec<Site>,
    pub interface: Interface,
    pub report: Report,
}

/// What a module offers to the host, and needs from it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Interface {
    /// The public functions, each with its signature or the reason why it has none.
    pub functions: Vec<(String, Result<Signature, String>)>,
    pub callbacks: Vec<Signature>,
    /// A descriptor says that it is a global's, but not whether that one is constant.
    pub globals_are_writable: bool,
    /// Whether a global can hold a pointer, so that a buffer may outlive the call that allocated it.
    pub keeps_buffers: bool,
}

/// A hash of this compiler's build and of all else that shapes some code.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Key([u8; 32]);

impl Key {
    pub fn of(inputs: &impl Serialize) -> Self {
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: each number has a place.
        unsafe { llvm_sys::core::LLVMGetVersion(&mut major, &mut minor, &mut patch) };
        let all = (env!("MLIR_EXEC_BUILD"), [major, minor, patch], inputs);
        Self(blake3::hash(&encode(&all)).into())
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every type here has a known length")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}
