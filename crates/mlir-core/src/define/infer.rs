//! The types of a user's op that its builder or its syntax leaves out.

use super::op::{Side, Slot};
use super::registry::LoadedOp;
use super::verify::{Bindings, Types};
use super::{Arity, AttributeForm, OpDefinition, Trait};
use crate::native::Name;
use crate::{Attribute, Context, Error, InsertionPoint, Location, OpSpec, Result, Type};

impl OpDefinition {
    /// Whether an operand's or result's type is fixed, or is that of a single one that is `given`.
    pub(super) fn type_follows(&self, slot: Slot, given: &[Slot]) -> bool {
        let constraint = &self.group(slot).constraint;
        let binds_it = |&other: &Slot| {
            let other = self.group(other);
            other.arity == Arity::One && other.constraint.variable == constraint.variable
        };
        constraint.only_type().is_some()
            || (constraint.variable.is_some() && given.iter().any(binds_it))
    }

    /// The type that `type_follows` promises.
    pub(super) fn implied_type(
        &self,
        ctx: &Context,
        slot: Slot,
        bindings: &Bindings<'_>,
    ) -> Result<Option<Type>> {
        let constraint = &self.group(slot).constraint;
        if let Some(text) = constraint.only_type() {
            return ctx.registry().parsed_type(ctx, text).map(Some);
        }
        let variable = constraint.variable.as_deref();
        let bound = bindings.iter().find(|(name, ..)| Some(*name) == variable);
        Ok(bound.map(|&(_, ty, _)| ty))
    }

    /// Whether the op is a constant whose attribute can bring its type.
    fn takes_type_from_value(&self) -> bool {
        use AttributeForm::{Any, Named, Satisfying};
        self.has(Trait::Constant)
            && matches!(self.attributes[0].form, Any | Named(_) | Satisfying(..))
    }

    /// Whether the results' types follow from the operands' and the attributes.
    pub(super) fn infers_results(&self) -> bool {
        let operands: Vec<_> = self.slots_of(Side::Operand).collect();
        let follows =
            |slot| self.group(slot).arity == Arity::One && self.type_follows(slot, &operands);
        self.infer.is_some()
            || self.takes_type_from_value()
            || self.slots_of(Side::Result).all(follows)
    }
}

impl LoadedOp {
    /// The result types of an op with these parts. The context must be a sandbox. The error's text goes
    /// after the op's name.
    pub(super) fn infer(
        &self,
        ctx: &Context,
        operands: &[Type],
        attributes: &[(&str, Attribute)],
    ) -> Result<Types> {
        let (definition, mut bindings) = (&self.definition, Bindings::new());
        let given = |name: &str| {
            let entry = attributes.iter().find(|(key, _)| *key == name);
            entry.map(|&(_, attribute)| attribute).or_else(|| {
                let mut fields = definition.attributes.iter();
                let index = fields.position(|field| field.name == name)?;
                self.default_of(ctx, index).ok()?
            })
        };
        let spans = definition.divide(ctx, (Side::Operand, operands.len()), given)?;
        for (slot, span) in definition.slots_of(Side::Operand).zip(spans) {
            definition.check_types(ctx, (slot, &operands[span]), &mut bindings)?;
        }
        self.check_attributes(ctx, given)?;
        if definition.infer.is_some() {
            return self.infer_with_hook(ctx, operands, attributes);
        }
        let mut types = Types::new();
        for slot in definition.slots_of(Side::Result) {
            let group = definition.group(slot);
            let mut ty = definition.implied_type(ctx, slot, &bindings)?;
            if ty.is_none() && definition.takes_type_from_value() {
                let value = given(&definition.attributes[0].name);
                ty = value.map_or(Ok(None), |value| value.ty(ctx))?;
            }
            types.push(ty.filter(|_| group.arity == Arity::One).ok_or_else(|| {
                Error::invalid(format!("must be given the type of result '{}'", group.name))
            })?);
        }
        Ok(types)
    }

    /// The hook gets a stand-in with the same operand types, since the real operands may be half parsed.
    fn infer_with_hook(
        &self,
        ctx: &Context,
        operands: &[Type],
        attributes: &[(&str, Attribute)],
    ) -> Result<Types> {
        let Some(infer) = &self.definition.infer else {
            return Ok(Types::new());
        };
        ctx.registry().build(|ctx, holder| {
            let (body, location) = (ctx.body(holder)?, Location::unknown(ctx));
            let values = (operands.iter())
                .map(|&ty| ctx.append_argument(body, ty, location))
                .collect::<Result<Vec<_>>>()?;
            let spec = OpSpec::new(self.name)
                .operands(&values)
                .attributes(attributes)
                .results(&[])
                .regions(self.definition.regions.len());
            let probe = ctx.create_op(spec, location, InsertionPoint::End(body))?;
            let types = ctx.call_hook(|| infer(ctx.op(probe)?))?;
            types.iter().try_for_each(|ty| ty.as_raw(ctx).map(drop))?;
            Ok(types.into())
        })
    }
}

impl Context {
    /// For an op of a user's dialect, whether its result types can be inferred.
    pub(crate) fn defined_op_infers(&self, name: Name) -> Option<bool> {
        let loaded = self.hosting.registry.get()?.op(name)?;
        Some(loaded.definition.infers_results())
    }

    /// The result types of an op of a user's dialect, or `None` for any other op.
    pub(crate) fn infer_defined(
        &self,
        name: Name,
        operands: impl Iterator<Item = Type>,
        attributes: &[(&str, Attribute)],
    ) -> Option<Result<Types>> {
        let loaded = self.hosting.registry.get()?.op(name)?;
        if loaded.definition.results.is_empty() {
            return Some(Ok(Types::new()));
        }
        let operands: Types = operands.collect();
        let inferred = (self.registry()).read(|ctx| loaded.infer(ctx, &operands, attributes));
        Some(inferred.map_err(|error| {
            let name = loaded.name;
            Error::invalid(format!(
                "cannot infer the result types of '{name}': {error}"
            ))
        }))
    }
}
