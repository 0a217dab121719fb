//! Affine maps, and the ops of `affine`.

use itertools::Itertools;
use mlir_core::{
    AffineConstraint, AffineExpr, AffineExprKind, AffineOperator, Attribute, AttributeKind,
    Context, Op,
};

use super::control::points;
use super::elementwise::atomic_kind;
use super::{attribute, groups, integer, list, mixed_list, positions, split};
use crate::fault::{FaultKind, Result, unsupported};
use crate::machine::Machine;
use crate::numbers::Operation;
use crate::numbers::integer::{floor_divide, wrap};
use crate::value::{Array, integers, sizes};
use crate::{Number, Value};

pub(crate) enum Expr {
    /// A dimension, or a symbol numbered after the dimensions.
    Input(usize),
    Constant(i64),
    Binary(AffineOperator, Box<[Expr; 2]>),
}

impl Expr {
    fn read(ctx: &Context, expr: AffineExpr, dims: usize) -> Result<Self> {
        Ok(match expr.kind(ctx)? {
            AffineExprKind::Dim(position) => Self::Input(position),
            AffineExprKind::Symbol(position) => Self::Input(dims + position),
            AffineExprKind::Constant(value) => Self::Constant(value),
            AffineExprKind::Binary(operator, a, b) => Self::Binary(
                operator,
                Box::new([Self::read(ctx, a, dims)?, Self::read(ctx, b, dims)?]),
            ),
            _ => return unsupported("this kind of affine expression"),
        })
    }

    fn evaluate(&self, inputs: &[i64]) -> Result<i64> {
        let (operator, [a, b]) = match self {
            Self::Input(position) => return Ok(inputs[*position]),
            Self::Constant(value) => return Ok(*value),
            Self::Binary(operator, operands) => (operator, &**operands),
        };
        let (a, b) = (
            i128::from(a.evaluate(inputs)?),
            i128::from(b.evaluate(inputs)?),
        );
        without_overflow(match operator {
            AffineOperator::Add => a + b,
            AffineOperator::Mul => a * b,
            _ if b == 0 => return Err(FaultKind::Division.because(format!("{a} by 0"))),
            _ if b < 0 => return Err(FaultKind::Undefined.because("a divisor is negative")),
            AffineOperator::Mod => a.rem_euclid(b),
            AffineOperator::FloorDiv => floor_divide(a, b),
            AffineOperator::CeilDiv => -floor_divide(-a, b),
            _ => return unsupported("this affine operator"),
        })
    }
}

/// Affine expressions are simplified as if over all integers, so none may come near overflowing.
fn without_overflow(value: i128) -> Result<i64> {
    match value.abs() < 1 << 60 {
        true => Ok(value as i64),
        false => Err(FaultKind::Undefined.because("an affine expression overflows")),
    }
}

pub(crate) struct Map {
    pub dims: usize,
    pub results: Vec<Expr>,
}

impl Map {
    pub fn read(ctx: &Context, attribute: Attribute) -> Result<Self> {
        let map = attribute.to_affine_map(ctx)?;
        let dims = map.dim_count(ctx)?;
        let results = map
            .results(ctx)?
            .into_iter()
            .map(|expr| Expr::read(ctx, expr, dims));
        Ok(Self {
            dims,
            results: results.try_collect()?,
        })
    }

    pub fn evaluate(&self, inputs: &[i64]) -> Result<Vec<i64>> {
        self.results
            .iter()
            .map(|expr| expr.evaluate(inputs))
            .collect()
    }

    /// For each result, the dimension that it is, if it is just one.
    pub fn plain_dims(&self) -> impl Iterator<Item = Option<usize>> {
        self.results.iter().map(|expr| match expr {
            Expr::Input(position) => Some(*position),
            _ => None,
        })
    }
}

fn apply(m: &mut Machine, op: Op, name: &str, inputs: &[Value]) -> Result<Vec<i64>> {
    m.map(attribute(op, name)?)?.evaluate(&integers(inputs)?)
}

fn least(values: &[i64]) -> i64 {
    values.iter().copied().fold(i64::MAX, i64::min)
}

fn greatest(values: &[i64]) -> i64 {
    values.iter().copied().fold(i64::MIN, i64::max)
}

pub(crate) fn run<'c>(
    m: &mut Machine<'c>,
    op: Op<'c>,
    name: &str,
    x: &[Value],
) -> Result<Vec<Value>> {
    Ok(match name {
        "apply" | "min" => vec![Value::index(least(&apply(m, op, "map", x)?))],
        "max" => vec![Value::index(greatest(&apply(m, op, "map", x)?))],
        "load" => vec![x[0].array()?.get(&apply(m, op, "map", &x[1..])?)?.into()],
        "store" => {
            x[1].array()?
                .set(&apply(m, op, "map", &x[2..])?, x[0].scalar())?;
            Vec::new()
        }
        "vector_load" => {
            let shape = sizes(&m.shape(op.result(0)?)?.unwrap_or_default())?;
            vec![
                vector_at(x[0].array()?, &apply(m, op, "map", &x[1..])?, &shape)?
                    .copy()
                    .into(),
            ]
        }
        "vector_store" => {
            vector_at(x[1].array()?, &apply(m, op, "map", &x[2..])?, x[0].shape())?
                .assign(x[0].array()?)?;
            Vec::new()
        }
        "for" => {
            let x = groups(op, x)?;
            let start = greatest(&apply(m, op, "lowerBoundMap", x[0])?);
            let end = least(&apply(m, op, "upperBoundMap", x[1])?);
            let mut carried = x[2].to_vec();
            for point in points(&[start], &[end], &[integer(op, "step")?])? {
                carried = m.body(op, &[point, carried].concat())?;
            }
            carried
        }
        "parallel" => parallel(m, op, x)?,
        "if" => {
            let AttributeKind::IntegerSet(set) = attribute(op, "condition")?.kind(m.ctx)? else {
                return unsupported("a condition that is not a set");
            };
            let (dims, inputs, mut holds) = (set.dim_count(m.ctx)?, integers(x)?, true);
            for constraint in set.constraints(m.ctx)? {
                let value = Expr::read(m.ctx, constraint.expr(), dims)?.evaluate(&inputs)?;
                holds &= value == 0
                    || (value > 0 && matches!(constraint, AffineConstraint::NonNegative(_)));
            }
            m.region(op.region(usize::from(!holds))?, &[])?
        }
        "delinearize_index" => {
            let mut rest = x[0].integer()?;
            let mut digits = Vec::new();
            for base in inner_basis(op, op.result_count(), &x[1..])?
                .into_iter()
                .rev()
            {
                digits.insert(0, Value::index(rest.rem_euclid(base)));
                rest = rest.div_euclid(base);
            }
            digits.insert(0, Value::index(rest));
            digits
        }
        "linearize_index" => {
            let x = groups(op, x)?;
            let digits = integers(x[0])?;
            let mut total = digits[0];
            for (base, &digit) in inner_basis(op, digits.len(), x[1])?
                .into_iter()
                .zip(&digits[1..])
            {
                total = without_overflow(i128::from(total) * i128::from(base) + i128::from(digit))?;
            }
            vec![Value::index(total)]
        }
        _ => return unsupported(name),
    })
}

/// A view of the elements that a vector covers, in an array's last dimensions.
pub(super) fn vector_at(array: &Array, start: &[i64], shape: &[usize]) -> Result<Array> {
    let mut full = vec![1; start.len().saturating_sub(shape.len())];
    full.extend(shape);
    array.window(start, &full)?.reshaped(shape)
}

/// The basis for a number of digits, without the bound on the first.
fn inner_basis(op: Op, digits: usize, mut operands: &[Value]) -> Result<Vec<i64>> {
    let mut basis = mixed_list(op, "static_basis", &mut operands)?;
    if basis.iter().any(|&base| base <= 0) {
        return Err(FaultKind::Undefined.because("a basis is not positive"));
    }
    Ok(basis.split_off(basis.len() + 1 - digits))
}

fn parallel<'c>(m: &mut Machine<'c>, op: Op<'c>, x: &[Value]) -> Result<Vec<Value>> {
    let lower_inputs = {
        let map = attribute(op, "lowerBoundsMap")?.to_affine_map(m.ctx)?;
        map.dim_count(m.ctx)? + map.symbol_count(m.ctx)?
    };
    let mut bounds = |side: &str, inputs, choose: fn(&[i64]) -> i64| -> Result<Vec<i64>> {
        let values = apply(m, op, &format!("{side}BoundsMap"), inputs)?;
        let lengths = positions(op, &format!("{side}BoundsGroups"))?;
        Ok(split(&values, &lengths).into_iter().map(choose).collect())
    };
    let starts = bounds("lower", &x[..lower_inputs], greatest)?;
    let ends = bounds("upper", &x[lower_inputs..], least)?;
    let mut totals = Vec::new();
    for (kind, result) in list(op, "reductions")?.into_iter().zip(op.results()) {
        let step = Operation::reducing(atomic_kind(kind), m.element(result)?);
        totals.push((step, identity(step)?));
    }
    for point in points(&starts, &ends, &list(op, "steps")?)? {
        for ((step, total), term) in totals.iter_mut().zip(m.body(op, &point)?) {
            *total = step.apply(&[*total, term.scalar()])?;
        }
    }
    Ok(totals.into_iter().map(|(_, total)| total.into()).collect())
}

fn identity(step: Operation) -> Result<Number> {
    let width = step.to.width();
    Ok(match step.name {
        "addf" => 0.0.into(),
        "mulf" => 1.0.into(),
        "maximumf" => f64::NEG_INFINITY.into(),
        "minimumf" => f64::INFINITY.into(),
        "maxnumf" | "minnumf" => f64::NAN.into(),
        "addi" | "ori" | "xori" | "maxui" => wrap(0, width),
        "muli" => wrap(1, width),
        "andi" | "minui" => wrap(-1, width),
        "maxsi" => wrap(1 << (width - 1), width),
        "minsi" => wrap((1 << (width - 1)) - 1, width),
        name => return unsupported(name),
    })
}
