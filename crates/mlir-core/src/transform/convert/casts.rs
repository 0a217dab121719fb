//! The casts that join converted values to unconverted ones, and their removal.

use super::TypeConverter;
use super::types::Types;
use crate::{
    BlockId, Builder, Context, Error, ErrorKind, InsertionPoint, Location, Op, OpId, OpSpec,
    Result, Type, Value, ValueId,
};
use hashbrown::HashSet;
use smallvec::SmallVec;

pub(super) const CAST: &str = "builtin.unrealized_conversion_cast";
/// How many casts in a row are looked through. In a graph region they may form a cycle.
const LONGEST_CHAIN: usize = 64;

pub(super) type Values = SmallVec<[ValueId; 2]>;

pub(super) fn have_types<'c>(values: impl Iterator<Item = Value<'c>>, types: &[Type]) -> bool {
    values.map(Value::ty).eq(types.iter().copied())
}

/// The cast whose results are exactly these values.
pub(super) fn cast_behind<'c>(
    mut values: impl Iterator<Item = Value<'c>> + Clone,
) -> Option<Op<'c>> {
    let all = values.clone();
    let cast = values.next()?.defining_op()?;
    (cast.name() == CAST && cast.results().eq(all)).then_some(cast)
}

pub(super) fn cast(
    ctx: &mut Context,
    (at, location): (InsertionPoint, Location),
    inputs: &[ValueId],
    types: &[Type],
) -> Result<Values> {
    let spec = OpSpec::new(CAST).operands(inputs).results(types);
    let cast = ctx.create_op(spec, location, at)?;
    let results = (0..types.len()).map(|index| ValueId::result(cast, index));
    Ok(results.collect())
}

impl TypeConverter<'_> {
    /// Gives a block arguments of the converted types. Their users see them through casts until they are
    /// converted in turn.
    pub(super) fn convert_arguments(&self, ctx: &mut Context, block: BlockId) -> Result<()> {
        let convert = |value: Value<'_>| Ok((value.id(), self.converted(ctx, value.ty())?));
        let arguments = ctx.block(block)?.arguments().map(convert);
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        for (index, (old, types)) in arguments.into_iter().enumerate().rev() {
            let (ty, location) = (ctx.value(old)?.ty(), ctx.value(old)?.location());
            if types[..] == [ty] {
                continue;
            }
            let insert = |(new, at)| ctx.insert_argument(block, at, new, location);
            let new = types.into_iter().zip(index + 1..).map(insert);
            let new = new.collect::<Result<Values>>()?;
            let bridge = cast(ctx, (InsertionPoint::Start(block), location), &new, &[ty])?;
            ctx.replace_all_uses(old, bridge[0])?;
            ctx.erase_argument(block, index)?;
        }
        Ok(())
    }

    /// Cancels casts against each other, and materializes the rest. Those in `given` may stay as they are.
    /// Says whether any op was made.
    pub(super) fn remove_casts(
        &self,
        ctx: &mut Context,
        casts: &[OpId],
        given: &HashSet<OpId>,
    ) -> Result<bool> {
        for &cast in casts {
            shorten(ctx, cast, given)?;
        }
        let mut pending = casts.to_vec();
        while let Some(cast) = pending.pop() {
            if let Ok(view) = ctx.op(cast)
                && !view.results().any(Value::is_used)
            {
                let inputs = view.operands().filter_map(Value::defining_op);
                pending.extend(inputs.filter(|input| input.name() == CAST).map(Op::id));
                ctx.erase(cast)?;
            }
        }
        let mut made = false;
        for &cast in casts {
            if ctx.is_valid(cast) && !given.contains(&cast) {
                self.materialize(ctx, cast)?;
                made = true;
            }
        }
        Ok(made)
    }

    fn materialize(&self, ctx: &mut Context, cast: OpId) -> Result<()> {
        let view = ctx.op(cast)?;
        let (inputs, location): (Values, _) =
            (view.operands().map(Value::id).collect(), view.location());
        let wanted: Types = view.results().map(Value::ty).collect();
        for build in &self.materializations {
            let mut builder = Builder::new(ctx, InsertionPoint::Before(cast));
            builder.set_location(location);
            let Some(values) = build(&mut builder, &inputs, &wanted)? else {
                continue;
            };
            let types = values.iter().map(|&value| Ok(ctx.value(value)?.ty()));
            let types = types.collect::<Result<Types>>()?;
            if types != wanted {
                let (made, wanted) = (show(ctx, types), show(ctx, wanted));
                let message = format!("a materialization gave {made} where {wanted} was wanted");
                return Err(failure(ctx, location, &message));
            }
            return ctx.replace_op(cast, &values);
        }
        let view = ctx.op(cast)?;
        let user = view.results().flat_map(Value::uses).next();
        let user = user.map_or(view, |used| used.user);
        let message = format!(
            "'{}' needs {} but has {}, and no materialization makes one from the other",
            user.name(),
            show(ctx, wanted),
            show(ctx, view.operands().map(Value::ty)),
        );
        Err(failure(ctx, user.location(), &message))
    }
}

/// Makes a cast start from the earliest values that it stands for, or removes it if those have its types.
fn shorten(ctx: &mut Context, cast: OpId, given: &HashSet<OpId>) -> Result<()> {
    let view = ctx.op(cast)?;
    let wanted: Types = view.results().map(Value::ty).collect();
    let earlier = |at: &Op<'_>| -> Option<OpId> { Some(cast_behind(at.operands())?.id()) };
    let chain = std::iter::successors(Some(view), |at| ctx.op(earlier(at)?).ok());
    let chain: SmallVec<[Op<'_>; 2]> = chain.take(LONGEST_CHAIN).collect();
    let inputs = |at: &Op<'_>| at.operands().map(Value::id).collect::<Values>();
    if let Some(origin) = chain.iter().find(|at| have_types(at.operands(), &wanted)) {
        let values = inputs(origin);
        drop(chain);
        return ctx.replace_op(cast, &values);
    }
    let earliest = chain
        .iter()
        .take_while(|at| !given.contains(&at.id()))
        .skip(1)
        .last();
    let values = earliest.map(inputs);
    drop(chain);
    values.map_or(Ok(()), |values| ctx.set_operands(cast, &values))
}

fn show(ctx: &Context, types: impl IntoIterator<Item = Type>) -> String {
    let texts: Vec<_> = types.into_iter().flat_map(|ty| ty.to_text(ctx)).collect();
    format!("({})", texts.join(", "))
}

pub(super) fn failure(ctx: &Context, location: Location, message: &str) -> Error {
    ctx.error_at(ErrorKind::Pass, "the conversion failed", location, message)
}
