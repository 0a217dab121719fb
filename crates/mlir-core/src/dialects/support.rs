//! What the generated and the hand-written builders and views stand on.

use crate::{
    Attribute, BlockId, Builder, Context, Error, ErrorKind, InsertionPoint, Op, OpId, OpSpec,
    Result, Type, TypeKind, ValueId,
};
use smallvec::SmallVec;

pub type Attributes = SmallVec<[(&'static str, Attribute); 4]>;

macro_rules! op_view {
    ($view:ident, $name:literal) => {
        #[doc = concat!("A typed view of `", $name, "`. On an op that does not verify, its methods may give errors.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $view<'c>(crate::Op<'c>);

        impl<'c> $view<'c> {
            /// The op's full name.
            pub const NAME: &'static str = $name;

            /// The typed view, if the op has this name.
            #[inline]
            pub fn new(op: crate::Op<'c>) -> Option<Self> {
                (op.name() == $name).then_some(Self(op))
            }

            /// The untyped view.
            #[inline]
            pub fn op(self) -> crate::Op<'c> {
                self.0
            }
        }
    };
}

/// One declared operand, result, region or successor of an op, among all of its kind.
pub struct Group<'c> {
    pub op: Op<'c>,
    pub index: usize,
    /// Which of the declared groups are optional or variadic.
    pub variable: &'static [bool],
    /// The attribute that holds the groups' lengths. Without one, the variable groups are equally long.
    pub sizes: Option<&'static str>,
}

impl Group<'_> {
    fn malformed(&self) -> Error {
        Error::new(
            ErrorKind::Verification,
            format!(
                "{} does not have the parts that it declares",
                self.op.describe()
            ),
        )
    }

    /// Where the group starts, and how long it is.
    pub fn span(&self, total: usize) -> Option<(usize, usize)> {
        let lengths: SmallVec<[usize; 8]> = match self.sizes {
            Some(key) => self
                .op
                .attribute(key)?
                .to_i64s(self.op.context())
                .ok()?
                .into_iter()
                .map(|n| n.try_into().ok())
                .collect::<Option<_>>()?,
            None => {
                let variable = self.variable.iter().filter(|&&variable| variable).count();
                let each = total
                    .checked_sub(self.variable.len() - variable)?
                    .checked_div(variable)
                    .unwrap_or(0);
                self.variable
                    .iter()
                    .map(|&variable| if variable { each } else { 1 })
                    .collect()
            }
        };
        let matches =
            lengths.len() == self.variable.len() && lengths.iter().sum::<usize>() == total;
        matches.then(|| (lengths[..self.index].iter().sum(), lengths[self.index]))
    }

    pub fn many<T>(self, all: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
        let (start, length) = self.span(all.len()).ok_or_else(|| self.malformed())?;
        Ok(all.skip(start).take(length).collect())
    }

    pub fn optional<T>(&self, mut all: impl ExactSizeIterator<Item = T>) -> Result<Option<T>> {
        match self.span(all.len()) {
            Some((_, 0)) => Ok(None),
            Some((start, 1)) => Ok(all.nth(start)),
            _ => Err(self.malformed()),
        }
    }

    pub fn one<T>(self, all: impl ExactSizeIterator<Item = T>) -> Result<T> {
        self.optional(all)?.ok_or_else(|| self.malformed())
    }
}

pub fn required(op: Op<'_>, name: &str) -> Result<Attribute> {
    op.attribute(name).ok_or_else(|| {
        Error::new(
            ErrorKind::Verification,
            format!("{} lacks the attribute '{name}'", op.describe()),
        )
    })
}

pub fn to_i32s(ctx: &Context, attribute: Attribute) -> Result<Vec<i32>> {
    let narrow = |value: i64| {
        value
            .try_into()
            .map_err(|_| Error::invalid(format!("{value} does not fit in 32 bits")))
    };
    attribute.to_i64s(ctx)?.into_iter().map(narrow).collect()
}

/// The attribute that records how long each group is.
pub fn lengths<T>(ctx: &Context, groups: &[&[T]]) -> Result<Attribute> {
    let lengths = groups
        .iter()
        .map(|group| i32::try_from(group.len()))
        .collect::<Result<Vec<_>, _>>();
    Ok(Attribute::i32_array(
        ctx,
        &lengths.map_err(|_| Error::invalid("a group of operands is too long"))?,
    ))
}

pub fn types_of(ctx: &Context, values: &[ValueId]) -> Result<Vec<Type>> {
    values
        .iter()
        .map(|&value| Ok(ctx.value(value)?.ty()))
        .collect()
}

/// The types of the values that are tensors, which are the results of an op that has them as outputs.
pub fn tensor_types(ctx: &Context, values: &[ValueId]) -> Result<Vec<Type>> {
    let mut types = types_of(ctx, values)?;
    types.retain(|ty| matches!(ty.kind(ctx), Ok(TypeKind::Tensor { .. })));
    Ok(types)
}

pub fn create_named_linalg(
    b: &mut Builder<'_>,
    spec: OpSpec<'_>,
    outputs: &[ValueId],
) -> Result<OpId> {
    let results = tensor_types(b, outputs)?;
    b.create_then(spec.results(&results), |b, op| {
        b.fill_linalg_region(op).map(|()| op)
    })
}

/// Adds a block to one of an op's regions, and lets `fill` build in it from the block's arguments.
pub fn fill_region<T>(
    b: &mut Builder<'_>,
    (op, region): (OpId, usize),
    arguments: &[Type],
    fill: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<T>,
) -> Result<T> {
    let region = b.region_of(op, region)?;
    let block: BlockId = b.append_block(region, arguments)?;
    let arguments = b.arguments(block)?;
    crate::stack::with(256 << 10, || {
        crate::error::guard(|| fill(&mut b.at(InsertionPoint::End(block)), &arguments))
    })
}

/// As `fill_region`, and ends the block with an op of this name that takes the values that `fill` gives.
pub fn fill_and_yield(
    b: &mut Builder<'_>,
    region: (OpId, usize),
    (arguments, terminator): (&[Type], &str),
    fill: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<()> {
    fill_region(b, region, arguments, |b, arguments| {
        let values = fill(b, arguments)?;
        b.create(OpSpec::new(terminator).operands(&values))
            .map(drop)
    })
}

/// Builds a loop whose body takes an induction variable and carried values, and gives the loop's results.
pub fn counted_loop(
    b: &mut Builder<'_>,
    (spec, terminator): (OpSpec<'_>, &str),
    (induction, initial): (Type, &[ValueId]),
    body: impl FnOnce(&mut Builder<'_>, ValueId, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<Vec<ValueId>> {
    let carried = types_of(b, initial)?;
    b.create_then(spec.results(&carried).regions(1), |b, op| {
        let arguments = [&[induction], &carried[..]].concat();
        fill_and_yield(b, (op, 0), (&arguments, terminator), |b, arguments| {
            body(b, arguments[0], &arguments[1..])
        })?;
        b.results(op)
    })
}
