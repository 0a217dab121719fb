//! Formulas over values of the IR, written with Rust's operators. An [`Emitter`] turns them into ops.

use std::collections::HashMap;
use std::ops;
use std::rc::Rc;

use mlir_core::{Attribute, OpSpec, Signedness, Type, TypeKind, Value, ValueId};

use super::Emitter;
use crate::Result;

/// A scalar or vector computation. A number takes the type of the operand beside it, or else is an
/// `index` or an `f64`. Integers are signed, and known ones fold.
#[derive(Clone)]
pub(crate) struct Expr(Rc<Node>);

enum Node {
    Value(ValueId),
    Int(i64),
    Float(f64),
    /// The size of a dimension of a tensor or memref.
    Size(ValueId, usize),
    /// The op's name for integers and for floats.
    Apply([&'static str; 2], Vec<Expr>),
    /// The predicate of `arith.cmpi` and that of `arith.cmpf`.
    Compare([i64; 2], Vec<Expr>),
    Select(Expr, Vec<Expr>),
    /// To this element type.
    Convert(&'static str, Expr, Type),
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Expr {
            fn from(value: $from) -> Self {
                Self(Rc::new(Node::$variant(value)))
            }
        }
    )*};
}
conversions!(ValueId => Value, i64 => Int, f64 => Float);

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl Expr {
    pub fn known(&self) -> Option<i64> {
        match *self.0 {
            Node::Int(value) => Some(value),
            _ => None,
        }
    }

    /// The size of a dimension of `array`, which is known if its type has it.
    pub fn size(array: Value<'_>, axis: usize) -> Self {
        let shape = array.ty().shape(array.context()).ok().flatten();
        match shape.and_then(|shape| shape.get(axis).copied()) {
            Some(size @ 0..) => size.into(),
            _ => Self(Rc::new(Node::Size(array.id(), axis))),
        }
    }

    /// `value`, which is known if it is a constant `index`.
    pub fn of(value: Value<'_>) -> Self {
        let known = super::constant(value).filter(|_| value.ty() == Type::index(value.context()));
        known.map_or(value.id().into(), Self::from)
    }

    /// Whether the two are plainly the same number.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&*self.0, &*other.0) {
            (Node::Int(a), Node::Int(b)) => a == b,
            (Node::Value(a), Node::Value(b)) => a == b,
            _ => false,
        }
    }

    pub fn unary(&self, name: &'static str) -> Self {
        Self(Rc::new(Node::Apply([name; 2], vec![self.clone()])))
    }

    pub fn binary(&self, name: &'static str, other: impl Into<Self>) -> Self {
        self.folded([name; 2], other.into(), |_, _| None)
    }

    fn folded(
        &self,
        names: [&'static str; 2],
        other: Self,
        fold: fn(i64, i64) -> Option<i64>,
    ) -> Self {
        match self
            .known()
            .zip(other.known())
            .and_then(|(a, b)| fold(a, b))
        {
            Some(value) => value.into(),
            None => Self(Rc::new(Node::Apply(names, vec![self.clone(), other]))),
        }
    }

    pub fn convert(&self, name: &'static str, element: Type) -> Self {
        Self(Rc::new(Node::Convert(name, self.clone(), element)))
    }

    pub fn min(&self, other: impl Into<Self>) -> Self {
        self.folded(["arith.minsi", "arith.minimumf"], other.into(), |a, b| {
            Some(a.min(b))
        })
    }

    pub fn max(&self, other: impl Into<Self>) -> Self {
        self.folded(["arith.maxsi", "arith.maximumf"], other.into(), |a, b| {
            Some(a.max(b))
        })
    }

    pub fn min_unsigned(&self, other: impl Into<Self>) -> Self {
        let fold = |a, b| Some((a as u64).min(b as u64) as i64);
        self.folded(["arith.minui"; 2], other.into(), fold)
    }

    pub fn div_unsigned(&self, other: impl Into<Self>) -> Self {
        let fold = |a, b| Some((a as u64).checked_div(b as u64)? as i64);
        match other.into() {
            one if one.known() == Some(1) => self.clone(),
            other => self.folded(["arith.divui"; 2], other, fold),
        }
    }

    /// How often a loop goes round, as an unsigned number.
    pub fn trips(start: &Self, end: &Self, step: &Self) -> Self {
        let span = end.max(start) - start;
        let fold = |span, step| Some((span as u64).div_ceil(step as u64) as i64);
        match step.known() {
            Some(1) => span,
            _ => span.folded(["arith.ceildivui"; 2], step.max(1), fold),
        }
    }

    pub fn abs(&self) -> Self {
        self.unary("math.absf")
    }

    pub fn copy_sign(&self, sign: impl Into<Self>) -> Self {
        self.binary("math.copysign", sign)
    }

    fn compare(&self, predicates: [i64; 2], other: impl Into<Self>) -> Self {
        Self(Rc::new(Node::Compare(
            predicates,
            vec![self.clone(), other.into()],
        )))
    }

    pub fn eq(&self, other: impl Into<Self>) -> Self {
        self.compare([0, 1], other)
    }

    pub fn ne(&self, other: impl Into<Self>) -> Self {
        self.compare([1, 13], other)
    }

    pub fn lt(&self, other: impl Into<Self>) -> Self {
        self.compare([2, 4], other)
    }

    pub fn le(&self, other: impl Into<Self>) -> Self {
        self.compare([3, 5], other)
    }

    pub fn gt(&self, other: impl Into<Self>) -> Self {
        self.compare([4, 2], other)
    }

    pub fn ge(&self, other: impl Into<Self>) -> Self {
        self.compare([5, 3], other)
    }

    /// Whether an integer is from zero up to, but not including, `size`.
    pub fn is_below(&self, size: impl Into<Self>) -> Self {
        self.compare([6; 2], size)
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self(Rc::new(Node::Select(
            self.clone(),
            vec![then.into(), otherwise.into()],
        )))
    }

    /// Whether any of `conditions` holds. Those after one that holds may be poison.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        let never = || Self::from(0).eq(1);
        conditions
            .into_iter()
            .reduce(|a, b| a.select(Self::from(0).eq(0), b))
            .unwrap_or_else(never)
    }

    pub fn product(factors: impl IntoIterator<Item = Self>) -> Self {
        factors
            .into_iter()
            .fold(1.into(), |product, factor| product * factor)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $names:expr, $fold:expr, $neutral:expr, $commutes:expr;)*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for &Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                let other = other.into();
                match [self.known(), other.known()] {
                    [_, Some($neutral)] => self.clone(),
                    [Some($neutral), _] if $commutes => other,
                    known if $names[0] == "arith.muli" && known.contains(&Some(0)) => 0.into(),
                    _ => self.folded($names, other, $fold),
                }
            }
        }

        impl<T: Into<Expr>> ops::$trait<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                ops::$trait::$method(&self, other)
            }
        }
    )*};
}

operators! {
    Add add ["arith.addi", "arith.addf"], i64::checked_add, 0, true;
    Sub sub ["arith.subi", "arith.subf"], i64::checked_sub, 0, false;
    Mul mul ["arith.muli", "arith.mulf"], i64::checked_mul, 1, true;
    Div div ["arith.divsi", "arith.divf"], i64::checked_div, 1, false;
    BitAnd bitand ["arith.andi"; 2], |a, b| Some(a & b), -1, true;
    BitOr bitor ["arith.ori"; 2], |a, b| Some(a | b), 0, true;
    BitXor bitxor ["arith.xori"; 2], |a, b| Some(a ^ b), 0, true;
}

impl ops::Neg for Expr {
    type Output = Self;

    /// Of a float.
    fn neg(self) -> Self {
        self.unary("arith.negf")
    }
}

impl ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}

/// The values of the parts that have been built, since a formula may share them.
type Built = HashMap<*const Node, ValueId>;

impl Emitter<'_> {
    pub fn build(&mut self, expr: impl Into<Expr>) -> Result<ValueId> {
        Ok(self.build_all([expr.into()])?[0])
    }

    pub fn build_all(&mut self, exprs: impl IntoIterator<Item = Expr>) -> Result<Vec<ValueId>> {
        let (exprs, mut built): (Vec<_>, _) = (exprs.into_iter().collect(), Built::new());
        (exprs.iter())
            .map(|expr| self.build_part(expr, None, &mut built))
            .collect()
    }

    pub fn expr(&self, value: ValueId) -> Result<Expr> {
        Ok(Expr::of(self.ctx.value(value)?))
    }

    /// `ty` with other elements, or `element` itself if `ty` is a scalar.
    pub fn with_element(&self, ty: Type, element: Type) -> Result<Type> {
        Ok(match ty.kind(self.ctx)? {
            TypeKind::Vector {
                shape, scalable, ..
            } => Type::scalable_vector(self.ctx, &shape, &scalable, element)?,
            _ => element,
        })
    }

    /// The type of the lanes of `ty`, or `ty` itself if it is not a vector.
    pub fn lane_type(&self, ty: Type) -> Result<Type> {
        Ok(match ty.kind(self.ctx)? {
            TypeKind::Vector { element, .. } => element,
            _ => ty,
        })
    }

    fn number(&mut self, ty: Type, scalar: Attribute) -> Result<ValueId> {
        let value = if ty == self.lane_type(ty)? {
            scalar
        } else {
            Attribute::dense_from_attributes(self.ctx, ty, &[scalar])?
        };
        let (attributes, results) = ([("value", value)], [ty]);
        self.value(
            OpSpec::new("arith.constant")
                .attributes(&attributes)
                .results(&results),
        )
    }

    /// Zero, as a number or a vector of numbers.
    pub fn zero(&mut self, ty: Type) -> Result<ValueId> {
        let zero = match self.lane_type(ty)?.kind(self.ctx)? {
            TypeKind::Float(_) => Expr::from(0.0),
            TypeKind::Complex(part) => {
                let part = self.zero(part)?;
                return self.apply("complex.create", &[part; 2], ty);
            }
            TypeKind::Integer {
                width, signedness, ..
            } if signedness != Signedness::Signless => {
                let signless = self.with_element(ty, Type::integer(self.ctx, width)?)?;
                let zero = self.zero(signless)?;
                return self.convert("builtin.unrealized_conversion_cast", zero, ty);
            }
            _ => Expr::from(0),
        };
        self.constant(zero, ty)
    }

    /// A number as a constant of this type.
    pub fn constant(&mut self, number: Expr, ty: Type) -> Result<ValueId> {
        self.build_part(&number, Some(ty), &mut Built::new())
    }

    /// Builds operands of one type, and gives them with that type.
    fn build_alike(
        &mut self,
        operands: &[Expr],
        built: &mut Built,
    ) -> Result<(Vec<ValueId>, Type)> {
        let is_number = |expr: &&Expr| matches!(*expr.0, Node::Int(_) | Node::Float(_));
        let typed = operands.iter().find(|expr| !is_number(expr));
        let typed = self.build_part(typed.unwrap_or(&operands[0]), None, built)?;
        let ty = self.ty(typed)?;
        let values = operands
            .iter()
            .map(|expr| self.build_part(expr, Some(ty), built));
        Ok((values.collect::<Result<_>>()?, ty))
    }

    fn build_part(&mut self, expr: &Expr, ty: Option<Type>, built: &mut Built) -> Result<ValueId> {
        if let Some(&value) = built.get(&Rc::as_ptr(&expr.0)) {
            return Ok(value);
        }
        let is_float = |emit: &Self, ty| -> Result<usize> {
            Ok(matches!(emit.lane_type(ty)?.kind(emit.ctx)?, TypeKind::Float(_)).into())
        };
        let value = match &*expr.0 {
            Node::Value(value) => *value,
            Node::Int(value) => {
                let ty = ty.unwrap_or(Type::index(self.ctx));
                return self.number(
                    ty,
                    Attribute::integer(self.ctx, self.lane_type(ty)?, (*value).into())?,
                );
            }
            Node::Float(value) => {
                let ty = ty.unwrap_or(Type::f64(self.ctx));
                return self.number(ty, Attribute::float(self.ctx, self.lane_type(ty)?, *value)?);
            }
            Node::Size(array, axis) => {
                let (name, axis) = (self.op_for(*array, "dim")?, self.build(*axis as i64)?);
                self.apply(&name, &[*array, axis], Type::index(self.ctx))?
            }
            Node::Apply(names, operands) => {
                let (operands, ty) = self.build_alike(operands, built)?;
                let name = names[is_float(self, ty)?];
                self.value(OpSpec::new(name).operands(&operands).results(&[ty]))?
            }
            Node::Compare(predicates, operands) => {
                let (operands, ty) = self.build_alike(operands, built)?;
                let (kind, i64) = (is_float(self, ty)?, Type::integer(self.ctx, 64)?);
                let predicate = [(
                    "predicate",
                    Attribute::integer(self.ctx, i64, predicates[kind].into())?,
                )];
                let results = [self.with_element(ty, Type::integer(self.ctx, 1)?)?];
                let spec = OpSpec::new(["arith.cmpi", "arith.cmpf"][kind]).operands(&operands);
                self.value(spec.attributes(&predicate).results(&results))?
            }
            Node::Select(condition, choices) => {
                let (mut operands, ty) = self.build_alike(choices, built)?;
                operands.insert(0, self.build_part(condition, None, built)?);
                self.value(
                    OpSpec::new("arith.select")
                        .operands(&operands)
                        .results(&[ty]),
                )?
            }
            Node::Convert(name, operand, element) => {
                let operand = self.build_part(operand, None, built)?;
                let from = self.ty(operand)?;
                match self.with_element(from, *element)? {
                    same if same == from => operand,
                    to => self.convert(name, operand, to)?,
                }
            }
        };
        built.insert(Rc::as_ptr(&expr.0), value);
        Ok(value)
    }
}
