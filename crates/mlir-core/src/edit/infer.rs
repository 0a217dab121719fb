//! Inferring result types.
//!
//! An op's inference hook casts its operands' types without looking, so it runs only on inputs that
//! meet the op's declared constraints. MLIR checks those only as part of verifying an op, so they are
//! tried on a probe op with stand-in results.

use super::create::{Parts, RawTypes};
use super::op_kinds::Inference;
use crate::native::{self, Property};
use crate::screen::inputs::Inputs;
use crate::view::Scratch;
use crate::{Attribute, Context, Error, Location, Op, OpSpec, Result, Type, ffi, stack, sys};
use hashbrown::HashSet;
use smallvec::SmallVec;
use std::ffi::c_void;

/// What is known of one result's shaped type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InferredShape {
    /// The sizes, where the rank is known.
    pub shape: Option<Vec<i64>>,
    /// The element type, where known.
    pub element: Option<Type>,
    /// The encoding or other attribute, if any.
    pub attribute: Option<Attribute>,
}

/// Combinations of op name, operand types and attributes that have passed the probe.
#[derive(Default)]
pub(crate) struct CheckedInputs(HashSet<SmallVec<[usize; 8]>>);

const REMEMBERED_INPUTS: usize = 4096;

impl Context {
    /// Whether ops of this name can infer their result types.
    pub fn infers_result_types(&self, name: &str) -> bool {
        self.registered_name(name).is_some_and(|name| {
            // SAFETY: the name is live.
            let stock = || unsafe { native::mlirCoreHasProperty(name, Property::InfersTypes) };
            self.defined_op_infers(name).unwrap_or_else(stock)
        })
    }

    /// Whether ops of this name can infer their results' shapes.
    pub fn infers_result_shapes(&self, name: &str) -> bool {
        // SAFETY: the name is live.
        self.registered_name(name).is_some_and(|name| unsafe {
            native::mlirCoreHasProperty(name, Property::InfersShapes)
        })
    }

    /// The result types that an op made from this spec would get.
    pub fn infer_result_types(&self, spec: OpSpec<'_>, location: Location) -> Result<Vec<Type>> {
        let (parts, mut types) = (self.parts(&spec, location)?, RawTypes::new());
        if !self.infers_result_types(spec.name) {
            return Err(Error::invalid(format!(
                "'{}' cannot infer its result types",
                spec.name
            )));
        }
        self.infer_with_hook(&spec, &parts, &mut types)?;
        // SAFETY: the hook made the types in this context.
        Ok(types
            .into_iter()
            .map(|ty| unsafe { Type::wrap(self.id, ty) })
            .collect())
    }

    /// The shapes of the results that an op made from this spec would get.
    pub fn infer_result_shapes(
        &self,
        spec: OpSpec<'_>,
        location: Location,
    ) -> Result<Vec<InferredShape>> {
        type Found = (crate::ContextId, Vec<InferredShape>);
        unsafe extern "C" fn push(
            ranked: bool,
            rank: isize,
            sizes: *const i64,
            ty: sys::MlirType,
            attribute: sys::MlirAttribute,
            data: *mut c_void,
        ) {
            // SAFETY: `data` is what was passed below, and the rest describes one shape of its context.
            unsafe {
                let (context, found) = &mut *data.cast::<Found>();
                found.push(InferredShape {
                    shape: ranked.then(|| (0..rank).map(|axis| *sizes.offset(axis)).collect()),
                    element: Type::nullable(*context, ty),
                    attribute: Attribute::nullable(*context, attribute),
                });
            }
        }
        let (parts, mut found): (_, Found) = (self.parts(&spec, location)?, (self.id, Vec::new()));
        if !parts.has(Property::InfersShapes) {
            return Err(Error::invalid(format!(
                "'{}' cannot infer its results' shapes",
                spec.name
            )));
        }
        // SAFETY: the op has the hook, and the callback gets the data that it expects.
        self.run_hook(&spec, &parts, |probe| unsafe {
            native::mlirCoreInferShapes(probe, push, ffi::data(&mut found))
        })?;
        Ok(found.1)
    }

    #[inline]
    pub(super) fn infer_if_able(
        &self,
        spec: &OpSpec<'_>,
        parts: &Parts,
        types: &mut RawTypes,
    ) -> Result<()> {
        match (parts.inference, parts.operands.first()) {
            (Inference::None, _) => {}
            (Inference::SameAsOperands, Some(&first)) => {
                // SAFETY: the operand is live.
                types.push(unsafe { sys::mlirValueGetType(first) })
            }
            _ => self.infer_with_hook(spec, parts, types)?,
        }
        Ok(())
    }

    fn infer_with_hook(
        &self,
        spec: &OpSpec<'_>,
        parts: &Parts,
        types: &mut RawTypes,
    ) -> Result<()> {
        unsafe extern "C" fn push(ty: sys::MlirType, types: *mut c_void) {
            // SAFETY: `types` is what was passed below.
            unsafe { (*types.cast::<RawTypes>()).push(ty) }
        }
        let operands = self.operand_types(parts);
        if let Some(inferred) = self.infer_defined(parts.name, operands, spec.attributes) {
            let push = |ty: Type| ty.as_raw(self).map(|ty| types.push(ty));
            return inferred?.into_iter().try_for_each(push);
        }
        // SAFETY: the op has the hook, and the callback gets the data that it expects.
        self.run_hook(spec, parts, |probe| unsafe {
            native::mlirCoreInferTypes(probe, push, ffi::data(types))
        })?;
        if types.iter().any(|ty| ty.ptr.is_null()) {
            return Err(cannot_infer(spec));
        }
        Ok(())
    }

    fn operand_types(&self, parts: &Parts) -> impl ExactSizeIterator<Item = Type> + Clone {
        // SAFETY: the operands are live, and of this context.
        let type_of = |&operand| unsafe { Type::wrap(self.id, sys::mlirValueGetType(operand)) };
        parts.operands.iter().map(type_of)
    }

    fn run_hook(
        &self,
        spec: &OpSpec<'_>,
        parts: &Parts,
        hook: impl FnOnce(sys::MlirOperation) -> bool,
    ) -> Result<()> {
        self.check_inputs(spec, parts)?;
        // SAFETY: the parts are good, and nothing uses the probe, which has no results.
        let (inferred, diagnostics) = self.capture(|| unsafe {
            let probe = parts.create(&[]);
            let inferred = hook(probe);
            sys::mlirOperationDestroy(probe);
            inferred
        });
        self.conclude(
            if inferred {
                Ok(())
            } else {
                Err(cannot_infer(spec))
            },
            diagnostics,
        )
    }

    fn check_inputs(&self, spec: &OpSpec<'_>, parts: &Parts) -> Result<()> {
        let key = self.inputs_key(spec, parts)?;
        if self.checked_inputs.borrow().0.contains(&key) {
            return Ok(());
        }
        let inputs = Inputs::of(spec.name).ok_or_else(|| cannot_infer(spec))?;
        // No operand has this type, so a complaint about a result is never taken for one about an operand.
        let stand_in =
            Type::tuple(self, &Vec::from_iter(self.operand_types(parts)))?.as_raw(self)?;
        let scratch = Scratch::new(self);
        // SAFETY: the parts are good, and the probe is destroyed with the module that holds it.
        let (is_admitted, mut complaints) = self.capture(|| unsafe {
            let probe = parts.create(&vec![stand_in; inputs.result_groups]);
            scratch.hold(probe);
            stack::for_data(|| inputs.admit(Op::new(self, probe)))
        });
        if !is_admitted {
            // The note would show the probe, which is not the user's op.
            complaints
                .iter_mut()
                .for_each(|complaint| complaint.notes.clear());
            return Err(cannot_infer(spec).with_diagnostics(complaints));
        }
        let checked = &mut self.checked_inputs.borrow_mut().0;
        if checked.len() == REMEMBERED_INPUTS {
            checked.clear();
        }
        checked.insert(key);
        Ok(())
    }

    fn inputs_key(&self, spec: &OpSpec<'_>, parts: &Parts) -> Result<SmallVec<[usize; 8]>> {
        let mut key = SmallVec::from_slice(&[
            parts.name.addr(),
            parts.operands.len(),
            parts.regions,
            parts.successors.len(),
        ]);
        // SAFETY: the operands are live.
        key.extend(
            parts
                .operands
                .iter()
                .map(|&operand| unsafe { sys::mlirValueGetType(operand) }.ptr.addr()),
        );
        for (&(name, attribute), raw) in spec.attributes.iter().zip(&parts.attributes) {
            // Constants differ only in their value, which no hook reads.
            // SAFETY: the attribute is live.
            let constant = name == "value"
                && unsafe {
                    sys::mlirAttributeIsAInteger(raw.attribute)
                        || sys::mlirAttributeIsAFloat(raw.attribute)
                        || sys::mlirAttributeIsADenseElements(raw.attribute)
                };
            let ty = attribute.ty(self)?.filter(|_| constant);
            key.extend([
                raw.name.ptr.addr(),
                ty.map_or(Ok(raw.attribute.ptr), |ty| ty.as_raw(self).map(|ty| ty.ptr))?
                    .addr(),
            ]);
        }
        Ok(key)
    }
}

fn cannot_infer(spec: &OpSpec<'_>) -> Error {
    Error::invalid(format!("cannot infer the result types of '{}'", spec.name))
}
