//! Looking up an op's name, and remembering what creating such an op needs to know.

use crate::ffi::string_ref;
use crate::native::{self, Name, Property};
use crate::{Context, Error, ErrorKind, Result};
use hashbrown::HashMap;

/// How an op's result types follow from its other parts.
#[derive(Clone, Copy)]
pub(super) enum Inference {
    None,
    SameAsOperands,
    Hook,
}

#[derive(Clone, Copy)]
pub(super) struct OpKind {
    pub name: Name,
    pub inference: Inference,
}

/// The registered ops met so far. MLIR finds a trait by a linear search, which would cost more than the rest of a creation's checks.
#[derive(Default)]
pub(crate) struct OpKinds(HashMap<Box<str>, OpKind>);

impl Context {
    /// Whether a dialect defines an op of this name. It loads that dialect.
    pub fn is_registered_op(&self, name: &str) -> bool {
        self.registered_name(name).is_some()
    }

    /// The names of the ops of all loaded dialects, in order.
    pub fn registered_ops(&self) -> Vec<&str> {
        // SAFETY: the context is live, and keeps the names.
        let name = |index| unsafe {
            crate::ffi::name(self.raw, native::mlirCoreRegisteredNameAt(self.raw, index))
        };
        (0..)
            .map(name)
            .take_while(|name| !name.is_empty())
            .collect()
    }

    pub(crate) fn registered_name(&self, name: &str) -> Option<Name> {
        let lookup = || {
            // SAFETY: the context is live.
            Some(unsafe { native::mlirCoreRegisteredName(self.raw, string_ref(name)) })
                .filter(|name| !name.is_null())
        };
        lookup().or_else(|| {
            self.load_dialect(name.split_once('.')?.0)
                .ok()
                .and_then(|()| lookup())
        })
    }

    #[inline]
    pub(super) fn op_kind(&self, name: &str) -> Result<OpKind> {
        let known = self.op_kinds.borrow().0.get(name).copied();
        known.map_or_else(|| self.new_op_kind(name), Ok)
    }

    #[cold]
    fn new_op_kind(&self, text: &str) -> Result<OpKind> {
        let Some(name) = self.registered_name(text) else {
            return Ok(OpKind {
                name: self.unregistered_name(text)?,
                inference: Inference::None,
            });
        };
        // SAFETY: the name is live.
        let has = |property| unsafe { native::mlirCoreHasProperty(name, property) };
        let inference = match has(Property::InfersTypes) {
            true if has(Property::SameOperandsAndResultType) && has(Property::OneResult) => {
                Inference::SameAsOperands
            }
            true => Inference::Hook,
            false if self.defined_op_infers(name).is_some() => Inference::Hook,
            false => Inference::None,
        };
        self.op_kinds
            .borrow_mut()
            .0
            .insert(text.into(), OpKind { name, inference });
        Ok(OpKind { name, inference })
    }

    fn unregistered_name(&self, name: &str) -> Result<Name> {
        if name.is_empty() || name.contains('\0') {
            return Err(Error::invalid(
                "an operation's name cannot be empty or hold a null character",
            ));
        }
        // SAFETY: the context is live.
        let raw = unsafe { native::mlirCoreUnregisteredName(self.raw, string_ref(name)) };
        if !raw.is_null() {
            return Ok(raw);
        }
        let message = match name.split_once('.') {
            Some((dialect, _)) if self.load_dialect(dialect).is_ok() => {
                format!("the '{dialect}' dialect has no operation '{name}'")
            }
            _ => format!(
                "'{name}' is of an unregistered dialect, and the context does not allow those"
            ),
        };
        Err(Error::new(ErrorKind::NotFound, message))
    }
}
