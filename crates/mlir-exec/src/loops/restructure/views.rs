//! Makes a perfect nest count from zero, and index each array by its counters alone.
//!
//! An index such as `i * n + j + offset` becomes `[i, j]` in a view with those strides and that
//! offset. The nest then reads like a `linalg` op.

use mlir_core::{Attribute, InsertionPoint, Op, OpId, Type, ValueId};

use super::edit::{self, Loop};
use crate::Result;
use crate::ir::{Emitter, Expr, Module, constant, is_check, with_contents};
use crate::read::{Counted, SEPARATE, Subscript, Touch, is_separate, touches};

/// A subscript as what each counter is multiplied by, and the rest.
struct Linear {
    slopes: Vec<Subscript>,
    offset: Subscript,
}

impl Linear {
    fn of(index: &Subscript, loops: &[Counted<'_>]) -> Option<Self> {
        let (mut slopes, mut offset) = (Vec::new(), index.clone());
        for around in loops {
            let slope;
            (slope, offset) = offset.divide(around.counter.id());
            slopes.push(slope);
        }
        let is_fixed = slopes
            .iter()
            .chain([&offset])
            .all(|part| part.is_fixed_in(loops[0].op));
        is_fixed.then_some(Self { slopes, offset })
    }

    fn all(touch: &Touch<'_>, loops: &[Counted<'_>]) -> Option<Vec<Self>> {
        (touch.indices.iter())
            .map(|index| Self::of(index.as_ref()?, loops))
            .collect()
    }
}

/// Whether each index of `touch` is linear in the counters of `loops`, which are outermost first.
pub(super) fn is_linear(touch: &Touch<'_>, loops: &[Counted<'_>]) -> bool {
    Linear::all(touch, loops).is_some()
}

/// The loops of `root`, if each holds the next, their bounds are fixed, and they have one store.
fn perfect_nest(root: Op<'_>) -> Option<(Vec<Counted<'_>>, Vec<Touch<'_>>)> {
    let holders = with_contents(root).filter(|op| op.region_count() > 0);
    let loops: Vec<_> = holders.map(Counted::of).collect::<Option<_>>()?;
    let is_plain = |inner: &Counted<'_>| {
        inner.is_fixed_in(root) && constant(inner.step).is_some_and(|step| step > 0)
    };
    let is_nested = |pair: &[Counted<'_>]| pair[1].op.parent() == Some(pair[0].op);
    (loops.len() > 1 && loops.iter().all(is_plain) && loops.windows(2).all(is_nested))
        .then_some(())?;
    let all = touches(root)
        .ok()
        .filter(|_| !root.descendants().any(is_check))?;
    let [written] = Vec::from_iter(all.iter().filter(|touch| touch.writes))[..] else {
        return None;
    };
    let suits = |touch: &Touch<'_>| {
        Touch::of_element(touch.op).is_some_and(|own| own.buffer == touch.buffer)
            && touch.buffer.ty().strides_and_offset(root.context()).is_ok()
            && is_linear(touch, &loops)
            && (touch.buffer != written.buffer || touch.is_same_element(written))
    };
    (root.result_count() == 0 && all.iter().all(suits)).then_some((loops, all))
}

pub(super) fn straighten(module: &mut Module<'_>, id: OpId) -> Result<()> {
    let Some((loops, _)) = perfect_nest(module.ctx.op(id)?) else {
        return Ok(());
    };
    let (loops, emit) = (
        Vec::from_iter(loops.into_iter().map(Loop::of)),
        &mut module.before(id)?,
    );
    let mut extents = Vec::new();
    for around in &loops {
        let bounds = emit.build_all([0.into(), around.trips(), 1.into()])?;
        for (position, &bound) in bounds.iter().enumerate() {
            emit.ctx.set_operand(around.id, position, bound)?;
        }
        let start = InsertionPoint::Start(emit.ctx.body(around.id)?);
        let first = emit.ctx.op(around.id)?.body()?.first_op().map(Op::id);
        emit.at(first.map_or(start, InsertionPoint::Before))
            .interpose(around.counter, |emit| {
                emit.build(Expr::from(around.counter) * &around.step + &around.start)
            })?;
        extents.push(bounds[1]);
    }
    let Some((counted, all)) = perfect_nest(emit.ctx.op(id)?) else {
        return Ok(());
    };
    // The accesses of each element, with its buffer and its indices.
    let mut elements = Vec::new();
    for (number, touch) in all.iter().enumerate() {
        let same = || all.iter().filter(|other| other.is_same_element(touch));
        if !all[..number]
            .iter()
            .any(|other| other.is_same_element(touch))
        {
            let indices = Linear::all(touch, &counted).expect("the nest was just recognized");
            let accesses: Vec<_> = same().map(|touch| touch.op.id()).collect();
            elements.push((accesses, touch.buffer.id(), indices));
        }
    }
    for (accesses, buffer, indices) in elements {
        let parts = || {
            indices
                .iter()
                .flat_map(|index| index.slopes.iter().chain([&index.offset]))
        };
        let (buffer, at) = match parts().all(|part| part.known().is_some()) {
            true => (
                buffer,
                indices
                    .iter()
                    .map(|index| spell(emit, index, &loops))
                    .collect(),
            ),
            false => view(emit, buffer, &indices, (&loops, &extents))?,
        };
        (accesses.into_iter()).try_for_each(|access| edit::redirect(emit, access, buffer, &at))?;
    }
    super::distribute::remove_unused(emit.ctx, id)
}

fn spell(emit: &Emitter<'_>, index: &Linear, loops: &[Loop]) -> Expr {
    let terms = index.slopes.iter().zip(loops);
    let sum = terms.fold(index.offset.clone(), |sum, (slope, around)| {
        sum + slope.clone() * Subscript::atom(around.counter)
    });
    sum.to_expr(Type::index(emit.ctx))
}

/// A view of `buffer` with a dimension for each loop that `indices` use, and the indices into it.
fn view(
    emit: &mut Emitter<'_>,
    buffer: ValueId,
    indices: &[Linear],
    (loops, extents): (&[Loop], &[ValueId]),
) -> Result<(ValueId, Vec<Expr>)> {
    let (index_type, (base, first, strides)) = (Type::index(emit.ctx), emit.layout(buffer)?);
    let in_memory = |part: &dyn Fn(&Linear) -> &Subscript| {
        let terms = indices.iter().zip(&strides);
        terms.fold(Expr::from(0), |sum, (index, stride)| {
            sum + part(index).to_expr(index_type) * stride
        })
    };
    let uses = |index: &Linear, level: usize| index.slopes[level].known() != Some(0);
    // The likely order of the strides, from the longest.
    let rank = |level: usize| {
        let dim = indices.iter().position(|index| uses(index, level))?;
        let terms = indices[dim].slopes[level].terms();
        Some((
            dim,
            std::cmp::Reverse(
                terms
                    .map(|term| (term.0.len(), term.1.unsigned_abs()))
                    .max(),
            ),
        ))
    };
    let mut levels: Vec<_> = (0..loops.len())
        .filter(|&level| rank(level).is_some())
        .collect();
    levels.sort_by_key(|&level| rank(level));
    let mut at: Vec<_> = levels
        .iter()
        .map(|&level| Expr::from(loops[level].counter))
        .collect();
    // Sizes stay out of the type: where a loop is empty, the view's elements need not exist.
    let mut sizes: Vec<_> = levels
        .iter()
        .map(|&level| Expr::from(extents[level]))
        .collect();
    let mut steps: Vec<_> = levels
        .iter()
        .map(|&level| in_memory(&|index| &index.slopes[level]))
        .collect();
    if steps.last().is_none_or(|step| step.known().is_none())
        && strides
            .last()
            .is_some_and(|stride| stride.known().is_some())
    {
        // An unknown last stride would be taken to be one.
        at.push(0.into());
        sizes.push(emit.build(1)?.into());
        steps.push(1.into());
    }
    let layout = Attribute::strided_layout(emit.ctx, Type::DYNAMIC, &Emitter::static_parts(&steps));
    let shape = vec![Type::DYNAMIC; sizes.len()];
    let space = match emit.ty(buffer)?.kind(emit.ctx)? {
        mlir_core::TypeKind::MemRef { memory_space, .. } => memory_space,
        _ => None,
    };
    let ty = Type::memref_with(emit.ctx, &shape, emit.element(buffer)?, Some(layout), space)?;
    let offset = emit.build(first + in_memory(&|index| &index.offset))?;
    let view = emit.slice(
        "memref.reinterpret_cast",
        &[base],
        [vec![offset.into()], sizes, steps],
        &[ty],
    )?[0];
    let has_own_index = |&level: &usize| {
        let is_alone = |index: &&Linear| {
            levels
                .iter()
                .all(|&other| other == level || !uses(index, other))
        };
        (indices.iter().filter(is_alone))
            .any(|index| index.slopes[level].known().is_some_and(|slope| slope != 0))
    };
    if is_separate(emit.ctx.value(buffer)?) && levels.iter().all(has_own_index) {
        let cast = edit::owner(emit.ctx, view)?;
        edit::mark(emit.ctx, cast, SEPARATE)?;
    }
    Ok((view, at))
}
