//! Operations on vectors that MLIR lowers to another value, or not at all.

use mlir_core::{
    AffineExprKind, AffineMap, Attribute, InsertionPoint, OpSpec, Type, TypeKind, ValueId,
};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

/// It is defined to round once, which its own lowering leaves to the processor.
pub(super) fn fma(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let fused = emit.apply("math.fma", &op.operands, emit.ty(op.results[0])?)?;
    emit.replace(op, [fused.into()])
}

fn kind_is(emit: &Emitter<'_>, op: &Subject, name: &str) -> Result<bool> {
    Ok(emit.ctx.op(op.id)?.attribute("kind")
        == Some(emit.attribute(&format!("#vector.kind<{name}>"))?))
}

/// As for [`fma`], if it adds to floats.
pub(super) fn outer_product(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (ty, element) = (emit.ty(op.results[0])?, emit.element(op.results[0])?);
    let is_masked = emit
        .ctx
        .op(op.id)?
        .parent()
        .is_some_and(|parent| parent.name() == "vector.mask");
    let (&[mut left, right, sum], TypeKind::Float(_), false) =
        (&op.operands[..], element.kind(emit.ctx)?, is_masked)
    else {
        return Ok(());
    };
    if !kind_is(emit, op, "add")? {
        return Ok(());
    }
    if let Some(&[rows, _]) = emit.shape(sum)?.as_deref() {
        left = emit.convert(
            "vector.shape_cast",
            left,
            Type::vector(emit.ctx, &[rows, 1], element)?,
        )?;
    }
    let operands = [
        emit.convert("vector.broadcast", left, ty)?,
        emit.convert("vector.broadcast", right, ty)?,
        sum,
    ];
    let fused = emit.apply("math.fma", &operands, ty)?;
    emit.replace(op, [fused.into()])
}

/// Marks the op under a mask, or `cse` would take an equal one that has no mask for it.
pub(super) fn tell_masked_apart(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let first = emit.ctx.op(op.id)?.body()?.first_op();
    let Some(masked) = first.filter(|op| !op.is_terminator()).map(|op| op.id()) else {
        return Ok(());
    };
    Ok(emit
        .ctx
        .set_attribute(masked, "exec.masked", Attribute::unit(emit.ctx))?)
}

/// The lowering would put the least positive number, not an infinity, in the lanes that are masked off.
/// It fails on indices.
pub(super) fn masked_reduction(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let Some(region) = emit
        .ctx
        .op(op.id)?
        .parent()
        .filter(|parent| parent.name() == "vector.mask")
    else {
        return Ok(());
    };
    let region = Subject::of(region);
    let is_index = emit.element(op.operands[0])? == Type::index(emit.ctx);
    let kind = emit.ctx.op(op.id)?.attribute("kind");
    let is = |name: &str| kind == emit.attribute(&format!("#vector.kind<{name}>")).ok();
    let neutral: Expr = match () {
        () if is("maximumf") => f64::NEG_INFINITY.into(),
        () if is("minimumf") => f64::INFINITY.into(),
        () if !is_index => return Ok(()),
        () if is("mul") => 1.into(),
        () if is("and") || is("minui") => (-1).into(),
        () if is("maxsi") => i64::MIN.into(),
        () if is("minsi") => i64::MAX.into(),
        () => 0.into(),
    };
    let lanes = emit.build(Expr::from(region.operands[0]).select(op.operands[0], neutral))?;
    let unmasked = emit
        .ctx
        .clone_op(op.id, InsertionPoint::Before(region.id))?;
    emit.ctx.set_operand(unmasked, 0, lanes)?;
    emit.replace(&region, [emit.ctx.op(unmasked)?.result(0)?.id().into()])
}

/// The lowering would drop the gather's own mask for that of the `vector.mask` around it.
pub(super) fn masked_gather(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let parent = emit.ctx.op(op.id)?.parent();
    let Some(region) = parent
        .filter(|parent| parent.name() == "vector.mask")
        .map(Subject::of)
    else {
        return Ok(());
    };
    let (outer, position) = (Expr::from(region.operands[0]), op.operands.len() - 2);
    let both = emit.build(&outer & op.operands[position])?;
    let unmasked = emit
        .ctx
        .clone_op(op.id, InsertionPoint::Before(region.id))?;
    emit.ctx.set_operand(unmasked, position, both)?;
    let lanes = Expr::from(emit.ctx.result(unmasked, 0)?);
    let otherwise = region.operands.get(1);
    emit.replace(
        &region,
        [otherwise.map_or(lanes.clone(), |&other| outer.select(lanes, other))],
    )
}

/// The op of `arith` that combines two values as the `kind` of `op` says.
fn combiner(emit: &Emitter<'_>, op: &Subject) -> Result<String> {
    let kind = emit.ctx.op(op.id)?.attribute("kind");
    let kind = kind.expect("the op verifies").to_text(emit.ctx)?;
    let kind = kind
        .trim_start_matches("#vector.kind<")
        .trim_end_matches('>');
    let suffix = match (kind, emit.element(op.operands[0])?.kind(emit.ctx)?) {
        ("add" | "mul", TypeKind::Float(_)) => "f",
        ("add" | "mul" | "and" | "or" | "xor", _) => "i",
        _ => "",
    };
    Ok(format!("arith.{kind}{suffix}"))
}

/// One layer of the scanned dimension after another.
pub(super) fn scan(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, source) = (emit.ctx.op(op.id)?, op.operands[0]);
    let required = |name| view.attribute(name).expect("the op verifies");
    let axis = required("reduction_dim").to_i64(emit.ctx)? as usize;
    let is_inclusive = required("inclusive").to_bool(emit.ctx)?;
    let (ty, combiner) = (emit.ty(source)?, combiner(emit, op)?);
    let mut shape = emit.shape(source)?.unwrap_or_default();
    let count = std::mem::replace(&mut shape[axis], 1);
    let layer = Type::vector(emit.ctx, &shape, emit.element(source)?)?;
    let list = |emit: &Emitter<'_>, numbers: &[i64]| emit.attribute(&format!("{numbers:?}"));
    let strides = ("strides", list(emit, &vec![1; shape.len()])?);
    let sizes = ("sizes", list(emit, &shape)?);
    let offsets = |emit: &Emitter<'_>, index| -> Result<_> {
        let mut offsets = vec![0; shape.len()];
        offsets[axis] = index;
        Ok(("offsets", list(emit, &offsets)?))
    };
    let mut total = emit.convert("vector.shape_cast", op.operands[1], layer)?;
    let mut all = source;
    for index in 0..count {
        if is_inclusive || index > 0 {
            let attributes = [
                offsets(emit, index - i64::from(!is_inclusive))?,
                sizes,
                strides,
            ];
            let spec = OpSpec::new("vector.extract_strided_slice").operands(&op.operands[..1]);
            let term = emit.value(spec.attributes(&attributes).results(&[layer]))?;
            total = match index {
                0 => term,
                _ => emit.apply(&combiner, &[total, term], layer)?,
            };
        }
        let (operands, attributes) = ([total, all], [offsets(emit, index)?, strides]);
        let spec = OpSpec::new("vector.insert_strided_slice").operands(&operands);
        all = emit.value(spec.attributes(&attributes).results(&[ty]))?;
    }
    let last = emit.convert("vector.shape_cast", total, emit.ty(op.results[1])?)?;
    emit.replace(op, [all.into(), last.into()])
}

/// A `vector.load` or `vector.store` of several dimensions, as the transfer that MLIR can lower.
pub(super) fn to_transfer(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let is_store = op.results.is_empty();
    let (vector, array) = if is_store {
        (op.operands[0], op.operands[1])
    } else {
        (op.results[0], op.operands[0])
    };
    let [lanes, rank] =
        [emit.shape(vector)?, emit.shape(array)?].map(|shape| shape.map_or(0, |shape| shape.len()));
    if lanes < 2 || lanes > rank || emit.element(array)? != emit.element(vector)? {
        return Ok(());
    }
    let (mut operands, ctx) = (op.operands.clone(), &*emit.ctx);
    let (name, segments) = match is_store {
        true => ("vector.transfer_write", [1, 1, rank as i32, 0]),
        false => ("vector.transfer_read", [1, rank as i32, 1, 0]),
    };
    let attributes = [
        (
            "permutation_map",
            Attribute::affine_map(ctx, AffineMap::minor_identity(ctx, rank, lanes)?)?,
        ),
        (
            "in_bounds",
            Attribute::array(ctx, &vec![Attribute::bool(ctx, true); lanes])?,
        ),
        ("operandSegmentSizes", Attribute::i32_array(ctx, &segments)),
    ];
    let results = if is_store {
        Vec::new()
    } else {
        vec![emit.ty(vector)?]
    };
    if !is_store {
        operands.push(emit.zero(emit.element(array)?)?);
    }
    let moved = emit.values(
        OpSpec::new(name)
            .operands(&operands)
            .attributes(&attributes)
            .results(&results),
    )?;
    emit.replace(op, moved.into_iter().map(Expr::from))
}

/// Runs an elementwise op on vectors of one dimension and on `i64` for `index`, as its lowering needs.
pub(super) fn on_flat_integers(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (index, i64) = (Type::index(emit.ctx), Type::integer(emit.ctx, 64)?);
    let flat = |emit: &Emitter<'_>, value: ValueId| -> Result<[Type; 2]> {
        let own = emit.element(value)?;
        let ty = |element| match emit.shape(value)? {
            Some(shape) if shape.len() != 1 => {
                Ok(Type::vector(emit.ctx, &[shape.iter().product()], element)?)
            }
            _ => emit.with_element(emit.ty(value)?, element),
        };
        Ok([ty(own)?, ty(if own == index { i64 } else { own })?])
    };
    let first = emit.ctx.value(op.operands[0])?;
    if crate::ir::is_tensor(first) || flat(emit, op.operands[0])?[1] == first.ty() {
        return Ok(());
    }
    let through =
        |emit: &mut Emitter<'_>, mut value, steps: [(&str, Type); 2]| -> Result<ValueId> {
            for (name, ty) in steps {
                if emit.ty(value)? != ty {
                    value = emit.convert(name, value, ty)?;
                }
            }
            Ok(value)
        };
    let (mut operands, mut results) = (Vec::new(), Vec::new());
    for &operand in &op.operands {
        let [own, wide] = flat(emit, operand)?;
        operands.push(through(
            emit,
            operand,
            [("vector.shape_cast", own), ("arith.index_cast", wide)],
        )?);
    }
    let types = op
        .results
        .iter()
        .map(|&result| Ok(flat(emit, result)?[1]))
        .collect::<Result<Vec<_>>>()?;
    for (&old, new) in op
        .results
        .iter()
        .zip(emit.values(OpSpec::new(&op.name).operands(&operands).results(&types))?)
    {
        let steps = [
            ("arith.index_cast", flat(emit, old)?[0]),
            ("vector.shape_cast", emit.ty(old)?),
        ];
        results.push(through(emit, new, steps)?.into());
    }
    emit.replace(op, results)
}

/// MLIR lowers a `vector.mask` with a pass-through value only around a gather.
pub(super) fn pass_through(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (&[mask, otherwise], &[result]) = (&op.operands[..], &op.results[..]) else {
        return Ok(());
    };
    let masked = emit.ctx.op(op.id)?.body()?.first_op();
    let map = masked
        .and_then(|op| op.attribute("permutation_map"))
        .map(|map| map.to_affine_map(emit.ctx))
        .transpose()?;
    let Some(shape) = emit.shape(result)? else {
        return Ok(emit.ctx.set_operands(op.id, &[mask])?);
    };
    // A read's mask has the dimensions of its source, in their order.
    let (mut lanes, mut order) = (
        emit.shape(mask)?.unwrap_or_default(),
        Vec::from_iter(0..shape.len() as i64),
    );
    if let Some(map) = map {
        let source = |index: mlir_core::AffineExpr| match index.kind(emit.ctx) {
            Ok(AffineExprKind::Dim(axis)) => Some(axis),
            _ => None,
        };
        let sources: Vec<_> = map.results(emit.ctx)?.into_iter().map(source).collect();
        let mut sorted = Vec::from_iter(0..shape.len());
        sorted.sort_by_key(|&axis| sources[axis]);
        lanes = sorted.iter().map(|&axis| shape[axis]).collect();
        sorted
            .into_iter()
            .zip(0..)
            .for_each(|(axis, place)| order[axis] = place);
    }
    emit.ctx.set_operands(op.id, &[mask])?;
    emit.after(op.id)?.interpose(result, |emit| {
        let bit = emit.element(mask)?;
        let whole = [emit.convert(
            "vector.broadcast",
            mask,
            Type::vector(emit.ctx, &lanes, bit)?,
        )?];
        let (permutation, ty) = (
            [("permutation", Attribute::i64_array(emit.ctx, &order))],
            [Type::vector(emit.ctx, &shape, bit)?],
        );
        let chosen = emit.value(
            OpSpec::new("vector.transpose")
                .operands(&whole)
                .attributes(&permutation)
                .results(&ty),
        )?;
        emit.build(Expr::from(chosen).select(result, otherwise))
    })
}

/// MLIR's fold of a bitcast crashes on indices, which have no width.
pub(super) fn bitcast_indices(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (index, word) = (Type::index(emit.ctx), Type::integer(emit.ctx, 64)?);
    let [from, to] = [emit.element(op.operands[0])?, emit.element(op.results[0])?];
    if from != index && to != index {
        return Ok(());
    }
    let [source, target] = [from, to].map(|element| if element == index { word } else { element });
    let words = emit.build(Expr::from(op.operands[0]).convert("arith.index_cast", source))?;
    let cast = emit.convert(
        "vector.bitcast",
        words,
        emit.with_element(emit.ty(op.results[0])?, target)?,
    )?;
    emit.replace(op, [Expr::from(cast).convert("arith.index_cast", to)])
}
