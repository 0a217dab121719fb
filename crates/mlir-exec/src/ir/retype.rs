//! Replaces types throughout a module, by others that hold the same bits.

use mlir_core::convert::TypeConverter;
use mlir_core::{Attribute, AttributeKind, Context, Op, Type, Value};

use super::Module;
use crate::Result;

/// The attributes that hold a symbol's type or a constant's value.
const TYPED: [&str; 5] = ["function_type", "type", "value", "values", "initial_value"];

/// The results of `op`, and the arguments of its blocks.
pub(crate) fn defined_values(op: Op<'_>) -> impl Iterator<Item = Value<'_>> {
    let blocks = op.regions().flat_map(|region| region.blocks());
    op.results()
        .chain(blocks.flat_map(|block| block.arguments()))
}

impl Module<'_> {
    /// Replaces each type for which `rule` gives another, inside other types too. The ops stay as
    /// they are, so the caller must rewrite those that cannot take the new types.
    pub fn retype(&mut self, rule: impl Fn(&Context, Type) -> Option<Type>) -> Result<()> {
        let mut types = TypeConverter::new();
        types.rule(|ctx, ty, _| Ok(rule(ctx, ty).map(|new| vec![new])));
        let (ctx, mut values, mut attributes) = (&*self.ctx, Vec::new(), Vec::new());
        for op in self.root()?.descendants() {
            for value in defined_values(op) {
                let ty = types.convert_one(ctx, value.ty())?;
                values.extend((ty != value.ty()).then_some((value.id(), ty)));
            }
            for (name, old) in TYPED
                .into_iter()
                .filter_map(|name| Some((name, op.attribute(name)?)))
            {
                let new = convert(ctx, old, &types)?;
                attributes.extend((new != old).then_some((op.id(), name, new)));
            }
        }
        for (value, ty) in values {
            self.ctx.set_type(value, ty)?;
        }
        (attributes.into_iter())
            .try_for_each(|(op, name, new)| Ok(self.ctx.set_attribute(op, name, new)?))
    }
}

fn convert(ctx: &Context, attribute: Attribute, types: &TypeConverter<'_>) -> Result<Attribute> {
    if let Ok(ty) = attribute.to_type(ctx) {
        return Ok(Attribute::of_type(ctx, types.convert_one(ctx, ty)?)?);
    }
    let Some(old) = attribute.ty(ctx)? else {
        return Ok(attribute);
    };
    let new = types.convert_one(ctx, old)?;
    Ok(match attribute.kind(ctx)? {
        _ if new == old => attribute,
        AttributeKind::DenseElements(elements) => {
            Attribute::dense_from_bytes(ctx, new, &elements.bytes()?)?
        }
        AttributeKind::DenseResource {
            bytes: Some(bytes), ..
        } => Attribute::dense_from_bytes(ctx, new, bytes)?,
        AttributeKind::SparseElements {
            indices, values, ..
        } => Attribute::sparse(ctx, new, indices, convert(ctx, values, types)?)?,
        // Only an array gives a number's bits.
        AttributeKind::Integer(_) | AttributeKind::Float(_) => {
            let array =
                Attribute::dense_from_attributes(ctx, Type::tensor(ctx, &[], old)?, &[attribute])?;
            match convert(ctx, array, types)?.kind(ctx)? {
                AttributeKind::DenseElements(elements) => elements.get(0)?,
                _ => attribute,
            }
        }
        _ => attribute,
    })
}
