//! What a conversion pattern works with.

use super::TypeConverter;
use super::casts::{Values, cast};
use super::types::Types;
use crate::error::in_range;
use crate::{
    Block, BlockId, Builder, Context, Error, InsertionPoint, Op, OpId, RegionId, Result, Type,
    ValueId,
};
use smallvec::SmallVec;
use std::ops::{Deref, DerefMut};

/// An op that is being converted, with its converted operands.
///
/// It dereferences to a [`Builder`] that puts new ops before that op, and gives them its location.
#[derive(Debug)]
pub struct Rewriter<'r> {
    builder: Builder<'r>,
    op: OpId,
    /// For each of the op's operands, the values that it has become.
    pub(super) converted: &'r [Values],
    types: &'r TypeConverter<'r>,
}

impl<'r> Rewriter<'r> {
    pub(super) fn new(
        ctx: &'r mut Context,
        op: OpId,
        converted: &'r [Values],
        types: &'r TypeConverter<'r>,
    ) -> Result<Self> {
        let location = ctx.op(op)?.location();
        let mut builder = Builder::new(ctx, InsertionPoint::Before(op));
        builder.set_location(location);
        Ok(Self {
            builder,
            op,
            converted,
            types,
        })
    }

    /// The id of the op to convert. Its own operands still have their old types.
    pub fn matched(&self) -> OpId {
        self.op
    }

    /// A view of the op to convert.
    pub fn view(&self) -> Result<Op<'_>> {
        self.builder.op(self.op)
    }

    /// The conversion's type converter.
    pub fn types(&self) -> &'r TypeConverter<'r> {
        self.types
    }

    /// The values that the op's operands have become, one after another.
    pub fn all_operands(&self) -> Vec<ValueId> {
        self.converted.iter().flatten().copied().collect()
    }

    /// As [`Rewriter::all_operands`], as an array to take apart. Any other number of values is an error.
    pub fn operands<const N: usize>(&self) -> Result<[ValueId; N]> {
        let all: SmallVec<[ValueId; 4]> = self.converted.iter().flatten().copied().collect();
        all[..].try_into().map_err(|_| {
            let count = all.len();
            Error::invalid(format!("the operands have become {count} values, not {N}"))
        })
    }

    /// The values that one of the op's operands has become.
    pub fn operand(&self, index: usize) -> Result<&'r [ValueId]> {
        in_range("operand", index, self.converted.len())?;
        Ok(&self.converted[index])
    }

    /// The types that the op's results become, one after another.
    pub fn result_types(&self) -> Result<Vec<Type>> {
        let types: Types = self.view()?.results().map(|result| result.ty()).collect();
        self.types.convert_all(self, &types)
    }

    /// Replaces the op's results, and erases it. There is one value for each of [`Rewriter::result_types`].
    pub fn replace(&mut self, values: &[ValueId]) -> Result<()> {
        self.types.replace_op(&mut self.builder, self.op, values)
    }

    /// Moves the blocks of one of the op's regions to another region, in place of any that it has, and
    /// converts their arguments. The ops inside see the new arguments through casts until they are converted.
    pub fn move_region(&mut self, index: usize, to: RegionId) -> Result<()> {
        let from = self.region_of(self.op, index)?;
        self.types.move_region(&mut self.builder, from, to)
    }
}

impl TypeConverter<'_> {
    /// Moves any region as [`Rewriter::move_region`] does. Call it from a pattern. To convert a region
    /// where it is, give it as both.
    pub fn move_region(&self, ctx: &mut Context, from: RegionId, to: RegionId) -> Result<()> {
        let blocks = |ctx: &Context, region| -> Result<Vec<BlockId>> {
            Ok(ctx.region(region)?.blocks().map(Block::id).collect())
        };
        let (moved, old) = (blocks(ctx, from)?, blocks(ctx, to)?);
        if from != to {
            ctx.move_blocks(from, to)?;
            old.into_iter()
                .rev()
                .try_for_each(|block| ctx.erase_block(block))?;
        }
        (moved.into_iter()).try_for_each(|block| self.convert_arguments(ctx, block))
    }

    /// Replaces any op as [`Rewriter::replace`] does. Call it from a pattern.
    pub fn replace_op(&self, ctx: &mut Context, op: OpId, values: &[ValueId]) -> Result<()> {
        let view = ctx.op(op)?;
        let mut results = SmallVec::<[(Type, usize); 2]>::new();
        for result in view.results() {
            let count = self.converted(ctx, result.ty())?.len();
            results.push((result.ty(), count));
        }
        let wanted: usize = results.iter().map(|&(_, count)| count).sum();
        if wanted != values.len() {
            return Err(Error::invalid(format!(
                "the results of '{}' become {wanted} values, but {} were given",
                view.name(),
                values.len()
            )));
        }
        for &value in values {
            if view.contains(ctx.value(value)?.holder()) {
                let name = view.name();
                return Err(Error::invalid(format!(
                    "'{name}' cannot be replaced by a value that it defines"
                )));
            }
        }
        let place = (InsertionPoint::Before(op), view.location());
        let (mut rest, mut replacements) = (values, Values::new());
        for (ty, count) in results {
            let (own, others) = rest.split_at(count);
            rest = others;
            replacements.push(match *own {
                [value] if ctx.value(value)?.ty() == ty => value,
                _ => cast(ctx, place, own, &[ty])?[0],
            });
        }
        ctx.replace_op(op, &replacements)
    }
}

impl<'r> Deref for Rewriter<'r> {
    type Target = Builder<'r>;

    #[inline]
    fn deref(&self) -> &Builder<'r> {
        &self.builder
    }
}

impl DerefMut for Rewriter<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}
