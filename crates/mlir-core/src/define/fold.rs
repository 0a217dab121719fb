//! Folding a user's op, and making the constants that it folds to.

use super::registry::{LoadedDialect, LoadedOp};
use super::replace::{check_available, check_result_count, check_same_type};
use super::verify::check_constant;
use super::{Trait, native};
use crate::{
    Attribute, Context, Error, InsertionPoint, Location, Op, OpId, OpSpec, Result, Type, ValueId,
    sys,
};
use std::ptr;

/// What one result of an op folds to. Make it with `into`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folded {
    /// A value that is already defined where the op is, such as an operand.
    Value(ValueId),
    /// A constant. It becomes the first of the dialect's ops with the trait [`Trait::Constant`] that
    /// verifies with it, or else an `arith.constant`.
    Constant(Attribute),
}

impl From<ValueId> for Folded {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

impl From<crate::Value<'_>> for Folded {
    fn from(value: crate::Value<'_>) -> Self {
        Self::Value(value.id())
    }
}

impl From<Attribute> for Folded {
    fn from(constant: Attribute) -> Self {
        Self::Constant(constant)
    }
}

impl LoadedOp {
    /// Gives a checked replacement for each result, or `None`.
    pub(super) fn fold(
        &self,
        op: Op<'_>,
        constants: &[Option<Attribute>],
    ) -> Result<Option<Vec<native::Folded>>> {
        let ctx = op.context();
        let folder = self.definition.fold.as_ref();
        let folded = folder.map(|fold| ctx.call_hook(|| fold(op, constants)));
        // To MLIR, a fold with no results means that the op was changed in place.
        let Some(folded) = folded
            .transpose()?
            .flatten()
            .filter(|_| op.result_count() > 0)
        else {
            return Ok(None);
        };
        check_result_count(op, folded.len())?;
        let check = |(folded, result): (Folded, crate::Value<'_>)| {
            let mut raw = native::Folded {
                value: sys::MlirValue { ptr: ptr::null() },
                constant: sys::MlirAttribute { ptr: ptr::null() },
            };
            match folded {
                Folded::Value(id) => {
                    let value = ctx.value(id)?;
                    check_same_type(value, result)?;
                    check_available(value, op)?;
                    raw.value = value.as_raw();
                }
                Folded::Constant(constant) => {
                    check_constant(ctx, constant, result.ty())?;
                    raw.constant = constant.as_raw(ctx)?;
                }
            }
            Ok(raw)
        };
        let checked = folded.into_iter().zip(op.results()).map(check);
        checked.collect::<Result<_>>().map(Some)
    }
}

impl LoadedDialect {
    /// Builds, in the holder, a verified op whose result is the constant.
    pub(super) fn materialize(
        &self,
        ctx: &mut Context,
        holder: OpId,
        (value, ty, location): (Attribute, Type, Location),
    ) -> Result<OpId> {
        let (dialect, at) = (&self.definition, InsertionPoint::End(ctx.body(holder)?));
        let own = (dialect.0.ops.iter())
            .filter(|op| op.has(Trait::Constant))
            .map(|op| (dialect.name(), &*op.name, &*op.attributes[0].name));
        let mut refusals = String::new();
        for (dialect, name, key) in own.chain([("arith", "constant", "value")]) {
            let (name, attributes, types) = (format!("{dialect}.{name}"), [(key, value)], [ty]);
            let spec = OpSpec::new(&name).attributes(&attributes).results(&types);
            let made = ctx.create_op(spec, location, at);
            match made.and_then(|op| ctx.op(op)?.verify().map(|()| op)) {
                Ok(op) => return Ok(op),
                Err(error) => {
                    let first = error.diagnostics().first();
                    refusals += "\n";
                    refusals += first.map_or(error.message(), |first| &first.message);
                }
            }
        }
        Err(Error::invalid(format!(
            "no constant op can hold {} as {}{refusals}",
            value.to_text(ctx)?,
            ty.to_text(ctx)?
        )))
    }
}
