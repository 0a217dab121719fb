//! The `shape` dialect as arithmetic: a shape is a tensor of indices, and a witness is an `i1`.
//! Where the dialect would give an error value, the call fails.

use mlir_core::{Attribute, OpSpec, Type, Value, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Module, Subject, dialect};

pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    // These only describe how other ops' shapes are inferred.
    for library in module.find(|op| op.name() == "shape.function_library")? {
        module.ctx.erase(library)?;
    }
    module.ctx.remove_attribute(module.id, "shape.lib")?;
    module.retype(
        |ctx, ty| match ty.to_text(ctx).ok()?.strip_prefix("!shape.")? {
            "shape" => Type::tensor(ctx, &[Type::DYNAMIC], Type::index(ctx)).ok(),
            "size" => Some(Type::index(ctx)),
            "witness" => Type::integer(ctx, 1).ok(),
            _ => None,
        },
    )?;
    module.rewrite(|op| dialect(op) == "shape" && !op.is_terminator(), rewrite)
}

/// A tensor of extents.
#[derive(Clone)]
struct Shape {
    tensor: ValueId,
    rank: Expr,
}

impl Shape {
    /// Looks through casts, since a known rank needs no loops.
    fn of(emit: &Emitter<'_>, tensor: ValueId) -> Result<Self> {
        let view = emit.ctx.value(tensor)?;
        let source = view
            .defining_op()
            .filter(|op| op.name() == "tensor.cast")
            .and_then(|cast| cast.operand(0).ok());
        let known = source
            .filter(|&source| Expr::size(source, 0).known().is_some())
            .unwrap_or(view);
        Ok(Self {
            tensor: known.id(),
            rank: Expr::size(known, 0),
        })
    }

    fn at(&self, emit: &mut Emitter<'_>, axis: Expr) -> Result<Expr> {
        let (operands, index) = ([self.tensor, emit.build(axis)?], Type::index(emit.ctx));
        let extent = emit.apply("tensor.extract", &operands, emit.element(self.tensor)?)?;
        Ok(Expr::from(extent).convert("arith.index_cast", index))
    }

    /// The extent at `axis`, or `otherwise` if there is none.
    fn at_or(&self, emit: &mut Emitter<'_>, axis: Expr, otherwise: Expr) -> Result<Expr> {
        match axis.known().zip(self.rank.known()) {
            Some((known, rank)) if (0..rank).contains(&known) => self.at(emit, axis),
            Some(_) => Ok(otherwise),
            None => {
                let otherwise = [emit.build(otherwise)?];
                let found = emit.when(axis.is_below(&self.rank), &otherwise, |emit| {
                    let extent = self.at(emit, axis.clone())?;
                    emit.build_all([extent])
                })?;
                Ok(found[0].into())
            }
        }
    }
}

/// The shape of `rank` whose extents `extent` gives.
fn tabulate(
    emit: &mut Emitter<'_>,
    rank: &Expr,
    extent: impl Fn(&mut Emitter<'_>, Expr) -> Result<Expr>,
) -> Result<Expr> {
    let known = rank.known().filter(|&rank| rank >= 0);
    let ty = Type::tensor(
        emit.ctx,
        &[known.unwrap_or(Type::DYNAMIC)],
        Type::index(emit.ctx),
    )?;
    let Some(known) = known else {
        let tensor = emit.generate(ty, std::slice::from_ref(rank), |emit, at| {
            let extent = extent(emit, at[0].into())?;
            emit.build(extent)
        });
        return Ok(tensor?.into());
    };
    let extents = (0..known)
        .map(|axis| extent(emit, axis.into()))
        .collect::<Result<Vec<_>>>()?;
    let extents = emit.build_all(extents)?;
    Ok(emit.apply("tensor.from_elements", &extents, ty)?.into())
}

/// Applies `step` to `first` and each axis below `rank` in turn.
fn fold(
    emit: &mut Emitter<'_>,
    rank: &Expr,
    first: Expr,
    step: impl Fn(&mut Emitter<'_>, Expr, Expr) -> Result<Expr>,
) -> Result<Expr> {
    if let Some(rank) = rank.known() {
        return (0..rank).try_fold(first, |sum, axis| step(emit, sum, axis.into()));
    }
    let first = [emit.build(first)?];
    let last = emit.repeat(rank.clone(), &first, &mut |emit, axis, sum| {
        let next = step(emit, sum[0].into(), axis.into())?;
        emit.build_all([next])
    })?;
    Ok(last[0].into())
}

fn truth() -> Expr {
    Expr::from(0).eq(0)
}

fn longest(shapes: &[Shape]) -> Expr {
    shapes
        .iter()
        .fold(0.into(), |rank, shape| shape.rank.max(rank))
}

/// The extent that `shapes` broadcast to at `axis`, and whether they agree on it.
fn broadcast_at(emit: &mut Emitter<'_>, shapes: &[Shape], axis: &Expr) -> Result<(Expr, Expr)> {
    let (mut common, mut agree) = (Expr::from(1), truth());
    for shape in shapes {
        let extent = shape.at_or(emit, axis + &shape.rank - longest(shapes), 1.into())?;
        agree = agree & (extent.eq(1) | common.eq(1) | extent.eq(&common));
        common = extent.eq(1).select(common, extent);
    }
    Ok((common, agree))
}

fn are_broadcastable(emit: &mut Emitter<'_>, shapes: &[Shape]) -> Result<Expr> {
    fold(emit, &longest(shapes), truth(), |emit, all, axis| {
        Ok(all & broadcast_at(emit, shapes, &axis)?.1)
    })
}

fn are_equal(emit: &mut Emitter<'_>, shapes: &[Shape]) -> Result<Expr> {
    shapes.windows(2).try_fold(truth(), |all, pair| {
        let (a, b) = (&pair[0], &pair[1]);
        fold(
            emit,
            &a.rank.min(&b.rank),
            all & a.rank.eq(&b.rank),
            |emit, all, axis| Ok(all & a.at(emit, axis.clone())?.eq(b.at(emit, axis)?)),
        )
    })
}

/// Ends the call unless `ok`, with the op's own message if it has one.
fn require(emit: &mut Emitter<'_>, op: &Subject, ok: Expr, need: &str) -> Result<Expr> {
    let view = emit.ctx.op(op.id)?;
    let own = view.attribute("error").or(view.attribute("msg"));
    let message = match own.and_then(|text| text.to_str(emit.ctx).ok()) {
        Some(text) => text.to_owned(),
        None => format!("{} needs {need}", op.name),
    };
    let (ok, message) = (
        [emit.build(ok)?],
        [("msg", Attribute::string(emit.ctx, message))],
    );
    emit.create(
        OpSpec::new("cf.assert")
            .operands(&ok)
            .attributes(&message)
            .results(&[]),
    )?;
    Ok(truth())
}

/// The value inside a `!shape.value_shape`, or else `value`.
fn plain(emit: &Emitter<'_>, value: ValueId) -> Result<ValueId> {
    let maker = emit
        .ctx
        .value(value)?
        .defining_op()
        .filter(|op| op.name() == "shape.with_shape");
    Ok(maker
        .and_then(|op| op.operand(0).ok())
        .map_or(value, Value::id))
}

fn rewrite(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    const BROADCASTABLE: &str = "shapes that broadcast together";
    let is_shape = |&&value: &&ValueId| {
        emit.shape(value)
            .is_ok_and(|shape| shape.is_some_and(|shape| shape.len() == 1))
    };
    let shapes = op
        .operands
        .iter()
        .filter(is_shape)
        .map(|&value| Shape::of(emit, value));
    let shapes = shapes.collect::<Result<Vec<_>>>()?;
    let values = op
        .operands
        .iter()
        .map(|&value| emit.expr(value))
        .collect::<Result<Vec<_>>>()?;
    let (index, name) = (Type::index(emit.ctx), op.name.trim_start_matches("shape."));
    let attribute = |emit: &Emitter<'_>, name| -> Result<Attribute> {
        Ok(emit
            .ctx
            .op(op.id)?
            .attribute(name)
            .expect("the op verifies"))
    };
    let extreme = |a: Expr, b: Expr| if name == "max" { a.max(b) } else { a.min(b) };
    let result = match (name, &values[..], &shapes[..]) {
        ("add", [a, b], _) => a + b,
        ("mul", [a, b], _) => a * b,
        ("div", [a, b], _) => a.binary("arith.floordivsi", b),
        ("max" | "min", [a, b], []) => extreme(a.clone(), b.clone()),
        ("max" | "min", _, [a, b]) => {
            require(emit, op, a.rank.eq(&b.rank), "shapes of one rank")?;
            tabulate(emit, &a.rank, |emit, axis| {
                Ok(extreme(a.at(emit, axis.clone())?, b.at(emit, axis)?))
            })?
        }
        ("meet", [a, b], _) => {
            let same = if shapes.is_empty() {
                a.eq(b)
            } else {
                are_equal(emit, &shapes)?
            };
            require(emit, op, same, "equal operands")?;
            a.clone()
        }
        (
            "any" | "debug_print" | "from_extent_tensor" | "index_to_size" | "size_to_index"
            | "to_extent_tensor",
            [first, ..],
            _,
        ) => first.clone(),
        ("const_size", ..) => attribute(emit, "value")?.to_i64(emit.ctx)?.into(),
        ("const_witness", ..) => {
            Expr::from(i64::from(attribute(emit, "passing")?.to_bool(emit.ctx)?)).eq(1)
        }
        ("const_shape", ..) => {
            let value = [("value", attribute(emit, "shape")?)];
            emit.value(OpSpec::new("arith.constant").attributes(&value))?
                .into()
        }
        ("from_extents", ..) => {
            let ty = Type::tensor(emit.ctx, &[values.len() as i64], index)?;
            emit.apply("tensor.from_elements", &op.operands, ty)?.into()
        }
        ("shape_of" | "dim", ..) => {
            let array = plain(emit, op.operands[0])?;
            let size = |emit: &mut Emitter<'_>, axis: Expr| {
                let operands = [array, emit.build(axis)?];
                Ok(emit
                    .apply(&emit.op_for(array, "dim")?, &operands, index)?
                    .into())
            };
            match values.get(1) {
                Some(axis) => size(emit, axis.clone())?,
                None => emit
                    .rank(array)
                    .and_then(|rank| tabulate(emit, &rank, size))?,
            }
        }
        ("value_of", ..) => plain(emit, op.operands[0])?.into(),
        ("value_as_shape", _, [shape]) => {
            tabulate(emit, &shape.rank, |emit, axis| shape.at(emit, axis))?
        }
        ("rank", _, [shape]) => shape.rank.clone(),
        ("get_extent", [_, axis], [shape]) => shape.at(emit, axis.clone())?,
        ("num_elements", _, [shape]) => fold(emit, &shape.rank, 1.into(), |emit, count, axis| {
            Ok(count * shape.at(emit, axis)?)
        })?,
        ("concat", _, [a, b]) => tabulate(emit, &(&a.rank + &b.rank), |emit, axis| {
            let later = b.at_or(emit, &axis - &a.rank, 0.into())?;
            a.at_or(emit, axis, later)
        })?,
        ("split_at", [_, at], [shape]) => {
            let cut = match at.known() {
                Some(0..) => at.clone(),
                Some(_) => at + &shape.rank,
                None => at.lt(0).select(at + &shape.rank, at),
            };
            require(
                emit,
                op,
                cut.is_below(&shape.rank + 1),
                "an index within the rank",
            )?;
            let head = tabulate(emit, &cut, |emit, axis| shape.at(emit, axis))?;
            let tail = tabulate(emit, &(&shape.rank - &cut), |emit, axis| {
                shape.at(emit, axis + &cut)
            })?;
            return finish(emit, op, vec![head, tail]);
        }
        ("broadcast", ..) => {
            are_broadcastable(emit, &shapes).and_then(|ok| require(emit, op, ok, BROADCASTABLE))?;
            tabulate(emit, &longest(&shapes), |emit, axis| {
                Ok(broadcast_at(emit, &shapes, &axis)?.0)
            })?
        }
        ("is_broadcastable", ..) => are_broadcastable(emit, &shapes)?,
        ("shape_eq", ..) => are_equal(emit, &shapes)?,
        ("cstr_broadcastable", ..) => {
            are_broadcastable(emit, &shapes).and_then(|ok| require(emit, op, ok, BROADCASTABLE))?
        }
        ("cstr_eq", ..) => {
            are_equal(emit, &shapes).and_then(|ok| require(emit, op, ok, "equal shapes"))?
        }
        ("cstr_require", [ok], _) => require(emit, op, ok.clone(), "")?,
        ("assuming_all", ..) => values.iter().fold(truth(), |all, witness| all & witness),
        ("assuming", [witness], _) => {
            require(emit, op, witness.clone(), "a witness that holds")?;
            let results = emit.inline_region((op.id, 0))?;
            return emit.replace(op, results.into_iter().map(Expr::from));
        }
        ("reduce", _, [shape, ..]) => return reduce(emit, op, shape),
        // This includes `with_shape`, which is dead once its users are gone.
        _ => return Ok(()),
    };
    finish(emit, op, vec![result])
}

/// Replaces `op`, casting each tensor to the type that its users expect.
fn finish(emit: &mut Emitter<'_>, op: &Subject, results: Vec<Expr>) -> Result<()> {
    let mut values = emit.build_all(results)?;
    for (value, ty) in values.iter_mut().zip(emit.types(&op.results)?) {
        if emit.ty(*value)? != ty {
            *value = emit.convert("tensor.cast", *value, ty)?;
        }
    }
    emit.ctx.replace_op(op.id, &values)?;
    for &operand in &op.operands {
        let maker = emit
            .ctx
            .value(operand)
            .ok()
            .filter(|value| !value.is_used())
            .and_then(Value::defining_op);
        if let Some(unused) = maker
            .filter(|op| op.name() == "shape.with_shape")
            .map(|op| op.id())
        {
            emit.ctx.erase(unused)?;
        }
    }
    Ok(())
}

fn reduce(emit: &mut Emitter<'_>, op: &Subject, shape: &Shape) -> Result<()> {
    let arguments = Subject::arguments(emit.ctx.op(op.id)?.body()?);
    let results = emit.repeat(
        shape.rank.clone(),
        &op.operands[1..],
        &mut |emit, axis, carried| {
            let extent = shape.at(emit, axis.into())?;
            let values = [&[axis, emit.build(extent)?], carried].concat();
            for (&argument, value) in arguments.iter().zip(values) {
                emit.ctx.replace_all_uses(argument, value)?;
            }
            emit.inline_region((op.id, 0))
        },
    )?;
    emit.replace(op, results.into_iter().map(Expr::from))
}
