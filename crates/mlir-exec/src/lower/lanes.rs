//! Vector loads and stores that must go one lane at a time. MLIR's lowering takes an array's
//! elements to lie as a vector's do, which fails for a last stride other than one, and for
//! elements such as `i1` or `i24`, which a vector packs and an array pads. It also mixes up the
//! dimensions of a transposed mask, and has no masked access of several dimensions.

use mlir_core::{AffineExprKind, AffineMap, Op, OpSpec, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, is_memref};

pub(super) fn applies(op: Op<'_>) -> bool {
    let ctx = op.context();
    let moves_lanes = [
        "load",
        "store",
        "gather",
        "scatter",
        "transfer_read",
        "transfer_write",
    ];
    let is_unlike_vector = |array: mlir_core::Value<'_>| {
        let width = match array
            .ty()
            .element(ctx)
            .ok()
            .flatten()
            .map(|element| element.kind(ctx))
        {
            Some(Ok(TypeKind::Integer { width, .. })) => width,
            Some(Ok(TypeKind::Float(kind))) => kind.width().max(8),
            Some(Ok(TypeKind::Index)) => 64,
            _ => return false,
        };
        let last = array
            .ty()
            .strides_and_offset(ctx)
            .ok()
            .and_then(|(strides, _)| strides.last().copied());
        width < 8 || !width.is_power_of_two() || last.is_some_and(|stride| stride != 1)
    };
    let has_confusing_mask = |array: mlir_core::Value<'_>| {
        let is_bool = |value: &mlir_core::Value<'_>| {
            value.ty().element(ctx).ok().flatten() == Type::integer(ctx, 1).ok()
        };
        let Some(mask) = op
            .operands()
            .skip_while(|&value| value != array)
            .skip(1)
            .find(is_bool)
        else {
            return false;
        };
        let map = op
            .attribute("permutation_map")
            .and_then(|map| map.to_affine_map(ctx).ok());
        let rank = |value: mlir_core::Value<'_>| {
            value
                .ty()
                .shape(ctx)
                .ok()
                .flatten()
                .map_or(0, |shape| shape.len())
        };
        match map {
            Some(map) => AffineMap::minor_identity(ctx, rank(array), rank(mask)).ok() != Some(map),
            None => rank(mask) > 1 && !op.name().ends_with("gather"),
        }
    };
    op.name().starts_with("vector.")
        && moves_lanes.iter().any(|end| op.name().ends_with(end))
        && op
            .operands()
            .find(|&value| is_memref(value))
            .is_some_and(|array| is_unlike_vector(array) || has_confusing_mask(array))
}

/// The operands of an access, by their roles.
struct Access<'a> {
    array: ValueId,
    indices: &'a [ValueId],
    offsets: Option<ValueId>,
    mask: Option<ValueId>,
    /// What is stored, or what a load leaves in the lanes that it skips.
    lanes: ValueId,
}

fn read<'a>(emit: &mut Emitter<'_>, op: &'a Subject) -> Result<Access<'a>> {
    let name = op.name.trim_start_matches("vector.");
    let position = usize::from(matches!(name, "store" | "transfer_write"));
    let array = op.operands[position];
    let (indices, rest) =
        op.operands[position + 1..].split_at(emit.shape(array)?.map_or(0, |shape| shape.len()));
    let (offsets, mask, lanes) = match name {
        "load" => (None, None, emit.zero(emit.ty(op.results[0])?)?),
        "store" | "transfer_write" => (None, rest.first(), op.operands[0]),
        "transfer_read" => (
            None,
            rest.get(1),
            emit.convert("vector.broadcast", rest[0], emit.ty(op.results[0])?)?,
        ),
        "gather" | "scatter" => (Some(rest[0]), rest.get(1), rest[2]),
        _ => (None, rest.first(), rest[1]),
    };
    Ok(Access {
        array,
        indices,
        offsets,
        mask: mask.copied(),
        lanes,
    })
}

/// For each dimension of the vector, the dimension of the array that it runs along.
fn axes(
    emit: &Emitter<'_>,
    op: &Subject,
    array: usize,
    vector: usize,
) -> Result<Vec<Option<usize>>> {
    let Some(map) = emit.ctx.op(op.id)?.attribute("permutation_map") else {
        return Ok((0..vector)
            .map(|axis| (array + axis).checked_sub(vector))
            .collect());
    };
    let axis = |index: mlir_core::AffineExpr| match index.kind(emit.ctx) {
        Ok(AffineExprKind::Dim(axis)) => Some(axis),
        _ => None,
    };
    Ok(map
        .to_affine_map(emit.ctx)?
        .results(emit.ctx)?
        .into_iter()
        .map(axis)
        .collect())
}

fn flatten(emit: &mut Emitter<'_>, vector: ValueId) -> Result<ValueId> {
    let count = emit.shape(vector)?.unwrap_or_default().iter().product();
    emit.convert(
        "vector.shape_cast",
        vector,
        Type::vector(emit.ctx, &[count], emit.element(vector)?)?,
    )
}

/// `vector.extract` or `vector.insert` at the position that is its last operand.
fn at_lane(emit: &mut Emitter<'_>, name: &str, operands: &[ValueId], ty: Type) -> Result<ValueId> {
    let position = [(
        "static_position",
        mlir_core::Attribute::i64_array(emit.ctx, &[Type::DYNAMIC]),
    )];
    emit.value(
        OpSpec::new(name)
            .operands(operands)
            .attributes(&position)
            .results(&[ty]),
    )
}

pub(super) fn to_loop(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let access = read(emit, op)?;
    let (shape, element) = (
        emit.shape(access.lanes)?.unwrap_or_default(),
        emit.element(access.array)?,
    );
    let (axes, sizes) = (
        axes(emit, op, access.indices.len(), shape.len())?,
        emit.sizes(access.array)?,
    );
    let mut flat = |vector: Option<ValueId>| vector.map(|vector| flatten(emit, vector)).transpose();
    let (offsets, mask) = (flat(access.offsets)?, flat(access.mask)?);
    // The state is the lanes, and how many have been moved.
    let initial = [flatten(emit, access.lanes)?, emit.build(0)?];
    let (count, is_transfer) = (
        shape.iter().product::<i64>(),
        op.name.starts_with("vector.transfer"),
    );
    let last = emit.repeat(count.into(), &initial, &mut |emit, lane, state| {
        let take = |emit: &mut Emitter<'_>, vector| {
            at_lane(
                emit,
                "vector.extract",
                &[vector, lane],
                emit.element(vector)?,
            )
        };
        let mut indices: Vec<_> = access
            .indices
            .iter()
            .map(|&index| Expr::from(index))
            .collect();
        let mut active = Expr::from(0).eq(0);
        let position = |dim: usize| {
            Expr::from(lane)
                .div_unsigned(shape[dim + 1..].iter().product::<i64>())
                .binary("arith.remui", shape[dim])
        };
        if let Some(mask) = mask {
            // A transfer's mask has the array's order of dimensions, and none for a broadcast.
            let mut dims: Vec<_> = (0..shape.len())
                .filter(|&dim| axes[dim].is_some() || !is_transfer)
                .collect();
            dims.sort_by_key(|&dim| axes[dim]);
            let place = emit.build(
                dims.into_iter()
                    .fold(Expr::from(0), |flat, dim| flat * shape[dim] + position(dim)),
            )?;
            active = at_lane(emit, "vector.extract", &[mask, place], emit.element(mask)?)?.into();
        }
        match (indices.last_mut(), offsets) {
            (Some(index), Some(offsets)) => {
                *index = &*index
                    + Expr::from(take(emit, offsets)?)
                        .convert("arith.index_cast", Type::index(emit.ctx))
            }
            (Some(index), _)
                if matches!(
                    op.name.as_str(),
                    "vector.expandload" | "vector.compressstore"
                ) =>
            {
                *index = &*index + state[1]
            }
            _ => {
                for (dim, axis) in axes
                    .iter()
                    .enumerate()
                    .filter_map(|(dim, axis)| Some((dim, (*axis)?)))
                {
                    indices[axis] = &indices[axis] + position(dim);
                    if is_transfer {
                        active = active & indices[axis].lt(&sizes[axis]);
                    }
                }
            }
        }
        emit.when(active, state, |emit| {
            let (place, moved) = (
                [vec![access.array], emit.build_all(indices)?].concat(),
                emit.build(Expr::from(state[1]) + 1)?,
            );
            if op.results.is_empty() {
                let value = take(emit, state[0])?;
                return emit
                    .perform("memref.store", &[vec![value], place].concat())
                    .map(|()| vec![state[0], moved]);
            }
            let operands = [emit.apply("memref.load", &place, element)?, state[0], lane];
            Ok(vec![
                at_lane(emit, "vector.insert", &operands, emit.ty(state[0])?)?,
                moved,
            ])
        })
    })?;
    let loaded = op
        .results
        .first()
        .map(|&result| emit.convert("vector.shape_cast", last[0], emit.ty(result)?));
    let loaded = loaded.transpose()?;
    emit.replace(op, loaded.map(Expr::from))
}
