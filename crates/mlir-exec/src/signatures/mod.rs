//! What each function takes and returns, recorded before lowering erases it.

mod record;
mod writes;

use std::collections::BTreeMap;

pub(crate) use mlir_runtime::{Access, Container, comma_separated};
pub use mlir_runtime::{Element, ElementType, Layout, Parameter, Signature, ValueType};
pub(crate) use record::{Recorder, element_type, is_contiguous, storage_type};
pub(crate) use writes::ExternalAccess;

/// The signatures of a module's functions, by name.
///
/// Lowering erases a memref's element type, shape and layout. [`record`](Self::record) them before
/// you lower a module yourself, and give them to [`EngineBuilder::signatures`](crate::EngineBuilder::signatures).
#[derive(Clone, Debug, Default)]
pub struct Signatures(BTreeMap<String, Signature>);

impl Signatures {
    /// The signature of the function `name`.
    pub fn get(&self, name: &str) -> Option<&Signature> {
        self.0.get(name)
    }

    /// All signatures, ordered by name.
    pub fn iter(&self) -> impl Iterator<Item = &Signature> {
        self.0.values()
    }

    /// Adds the signatures in `newer`, which replace those of the same name.
    pub fn merge(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }
}
