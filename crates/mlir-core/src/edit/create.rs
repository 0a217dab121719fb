//! Creating operations.

use super::op_kinds::{Inference, OpKind};
use crate::ffi::string_ref;
use crate::native::{self, Name, Property};
use crate::{
    Attribute, BlockId, Context, Error, InsertionPoint, Location, OpId, Result, Type, ValueId, sys,
};
use smallvec::SmallVec;
use std::ptr;

/// The parts of an operation to create.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct OpSpec<'a> {
    pub(super) name: &'a str,
    operands: &'a [ValueId],
    results: Option<&'a [Type]>,
    pub(super) attributes: &'a [(&'a str, Attribute)],
    successors: &'a [BlockId],
    regions: usize,
}

impl<'a> OpSpec<'a> {
    /// An op of this name with no parts. Its result types are inferred, if ops of its kind can do that.
    #[inline]
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            operands: &[],
            results: None,
            attributes: &[],
            successors: &[],
            regions: 0,
        }
    }

    /// Sets the operands.
    #[inline]
    pub fn operands(self, operands: &'a [ValueId]) -> Self {
        Self { operands, ..self }
    }

    /// Sets the result types, so that they are not inferred.
    #[inline]
    pub fn results(self, results: &'a [Type]) -> Self {
        Self {
            results: Some(results),
            ..self
        }
    }

    /// Sets the attributes.
    #[inline]
    pub fn attributes(self, attributes: &'a [(&'a str, Attribute)]) -> Self {
        Self { attributes, ..self }
    }

    /// Sets the blocks that the op may branch to.
    #[inline]
    pub fn successors(self, successors: &'a [BlockId]) -> Self {
        Self { successors, ..self }
    }

    /// Sets the number of regions. They start empty: see [`Context::append_block`].
    #[inline]
    pub fn regions(self, regions: usize) -> Self {
        Self { regions, ..self }
    }
}

/// MLIR keeps an op's region count in 23 bits.
const MAX_REGIONS: usize = (1 << 23) - 1;

/// A spec's checked handles, good until the next edit.
pub(super) struct Parts {
    pub name: Name,
    pub inference: Inference,
    location: sys::MlirLocation,
    pub operands: SmallVec<[sys::MlirValue; 4]>,
    pub attributes: SmallVec<[sys::MlirNamedAttribute; 4]>,
    pub successors: SmallVec<[sys::MlirBlock; 2]>,
    pub regions: usize,
}

pub(super) type RawTypes = SmallVec<[sys::MlirType; 2]>;

impl Parts {
    #[inline]
    pub fn has(&self, property: Property) -> bool {
        // SAFETY: the name is live.
        unsafe { native::mlirCoreHasProperty(self.name, property) }
    }

    /// # Safety
    /// The parts must still be good, and the types live and of the same context.
    #[inline]
    pub unsafe fn create(&self, results: &[sys::MlirType]) -> sys::MlirOperation {
        let state = sys::MlirOperationState {
            name: string_ref(""),
            location: self.location,
            nResults: results.len() as isize,
            results: results.as_ptr().cast_mut(),
            nOperands: self.operands.len() as isize,
            operands: self.operands.as_ptr().cast_mut(),
            nRegions: self.regions as isize,
            regions: ptr::null_mut(),
            nSuccessors: self.successors.len() as isize,
            successors: self.successors.as_ptr().cast_mut(),
            nAttributes: self.attributes.len() as isize,
            attributes: self.attributes.as_ptr().cast_mut(),
            enableResultTypeInference: false,
        };
        // SAFETY: the caller's promise. The lists are only read.
        unsafe { native::mlirCoreCreate(self.name, &state) }
    }
}

pub(super) fn check_attribute_name(name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::invalid("an attribute's name cannot be empty"));
    }
    Ok(())
}

impl Context {
    #[inline]
    pub(super) fn parts(&self, spec: &OpSpec<'_>, location: Location) -> Result<Parts> {
        if spec.regions > MAX_REGIONS {
            return Err(Error::invalid(format!(
                "an operation can have at most {MAX_REGIONS} regions"
            )));
        }
        let OpKind { name, inference } = self.op_kind(spec.name)?;
        let mut parts = Parts {
            name,
            inference,
            location: location.as_raw(self)?,
            operands: SmallVec::new(),
            attributes: SmallVec::new(),
            successors: SmallVec::new(),
            regions: spec.regions,
        };
        for &operand in spec.operands {
            parts.operands.push(self.value(operand)?.as_raw());
        }
        for &successor in spec.successors {
            parts.successors.push(self.block(successor)?.as_raw());
        }
        if !spec.attributes.is_empty() {
            parts.attributes = self.named_attributes(spec.attributes)?;
        }
        Ok(parts)
    }

    /// Checks the entries of a dictionary.
    pub(crate) fn named_attributes(
        &self,
        entries: &[(&str, Attribute)],
    ) -> Result<SmallVec<[sys::MlirNamedAttribute; 4]>> {
        if entries.len() > 1 {
            let mut names: SmallVec<[&str; 8]> = entries.iter().map(|&(name, _)| name).collect();
            names.sort_unstable();
            if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::invalid(format!(
                    "the attribute '{}' is given twice",
                    pair[0]
                )));
            }
        }
        let named = entries.iter().map(|&(name, attribute)| {
            check_attribute_name(name)?;
            // SAFETY: the context is live, and copies the name.
            let name = unsafe { sys::mlirIdentifierGet(self.raw, string_ref(name)) };
            Ok(sys::MlirNamedAttribute {
                name,
                attribute: attribute.as_raw(self)?,
            })
        });
        named.collect()
    }

    /// Creates an operation. It is not verified, so it can be finished by later edits.
    pub fn create_op(
        &mut self,
        spec: OpSpec<'_>,
        location: Location,
        at: InsertionPoint,
    ) -> Result<OpId> {
        let (place, _) = self.place(at)?;
        let parts = self.parts(&spec, location)?;
        let mut results = RawTypes::new();
        match spec.results {
            Some(types) => {
                for ty in types {
                    results.push(ty.as_raw(self)?);
                }
            }
            None => self.infer_if_able(&spec, &parts, &mut results)?,
        }
        // SAFETY: every part was just checked. The new op is adopted, or destroyed while nothing uses it.
        unsafe {
            let op = parts.create(&results);
            // MLIR silently drops an inherent attribute of the wrong kind.
            for (&(name, given), raw) in spec.attributes.iter().zip(&parts.attributes) {
                if sys::mlirOperationGetAttributeByName(op, string_ref(name)).ptr
                    != raw.attribute.ptr
                {
                    sys::mlirOperationDestroy(op);
                    return Err(self.wrong_attribute(spec.name, name, given));
                }
            }
            let id = self.adopt(op, place);
            if !spec.attributes.is_empty() {
                self.note_symbol(id);
            }
            Ok(id)
        }
    }

    pub(super) fn wrong_attribute(&self, op: &str, name: &str, given: Attribute) -> Error {
        let given = given.to_text(self).unwrap_or_default();
        Error::invalid(format!(
            "the attribute '{name}' of '{op}' cannot be {given}, which is of the wrong kind"
        ))
    }
}
