//! Affine expressions.
//!
//! Substitutions are done here rather than by MLIR, so that every step is checked like any other.

use crate::{AffineMap, Context, Error, MAX_NESTING, Result, stack, sys};
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

uniqued! {
    /// An expression over dimensions and symbols. [`AffineExpr::kind`] reads its parts.
    AffineExpr, "affine expression", MlirAffineExpr, mlirAffineExprGetContext, mlirAffineExprPrint
}

/// An operator of affine expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AffineOperator {
    /// `+`
    Add,
    /// `*`
    Mul,
    /// `mod`
    Mod,
    /// `floordiv`
    FloorDiv,
    /// `ceildiv`
    CeilDiv,
}

/// An affine expression's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AffineExprKind {
    /// `d0`, with its position.
    Dim(usize),
    /// `s0`, with its position.
    Symbol(usize),
    /// An integer.
    Constant(i64),
    /// An operator, with its left and right operands.
    Binary(AffineOperator, AffineExpr, AffineExpr),
}

/// MLIR allocates by the number of dimensions and symbols, so those are bounded.
const MAX_INPUTS: usize = 1 << 20;

pub(super) fn input_count(count: usize) -> Result<isize> {
    if count > MAX_INPUTS {
        return Err(Error::invalid(format!(
            "an affine map has at most {MAX_INPUTS} dimensions or symbols, not {count}"
        )));
    }
    Ok(count as isize)
}

impl AffineExpr {
    /// The dimension at a position.
    pub fn dim(ctx: &Context, position: usize) -> Result<Self> {
        // SAFETY: the context is live.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirAffineDimExprGet(ctx.raw, input_count(position)?),
            )
        })
    }

    /// The symbol at a position.
    pub fn symbol(ctx: &Context, position: usize) -> Result<Self> {
        // SAFETY: the context is live.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirAffineSymbolExprGet(ctx.raw, input_count(position)?),
            )
        })
    }

    /// An integer.
    pub fn constant(ctx: &Context, value: i64) -> Self {
        // SAFETY: the context is live.
        unsafe { Self::wrap(ctx.id, sys::mlirAffineConstantExprGet(ctx.raw, value)) }
    }

    /// `lhs op rhs`, simplified where that is easy. A divisor of zero, or a quotient that overflows, is refused.
    pub fn binary(ctx: &Context, op: AffineOperator, lhs: Self, rhs: Self) -> Result<Self> {
        let (left, right) = (lhs.as_raw(ctx)?, rhs.as_raw(ctx)?);
        if lhs.depth(ctx)?.max(rhs.depth(ctx)?) >= MAX_NESTING {
            return Err(stack::too_deep("an affine expression"));
        }
        if !matches!(op, AffineOperator::Add | AffineOperator::Mul)
            && rhs.kind(ctx)? == AffineExprKind::Constant(0)
        {
            return Err(Error::invalid("an affine expression cannot divide by zero"));
        }
        // MLIR divides the parts of the left side by the right, which traps for `i64::MIN` and -1.
        let by_minus_one = matches!(op, AffineOperator::FloorDiv | AffineOperator::CeilDiv)
            && rhs.kind(ctx)? == AffineExprKind::Constant(-1);
        if by_minus_one && lhs.kind(ctx)? == AffineExprKind::Constant(i64::MIN) {
            return Err(Error::invalid(format!(
                "{} divided by -1 does not fit in 64 bits",
                i64::MIN
            )));
        }
        let negates = by_minus_one && matches!(lhs.kind(ctx)?, AffineExprKind::Binary(..));
        let get = match op {
            _ if negates => sys::mlirAffineMulExprGet,
            AffineOperator::Add => sys::mlirAffineAddExprGet,
            AffineOperator::Mul => sys::mlirAffineMulExprGet,
            AffineOperator::Mod => sys::mlirAffineModExprGet,
            AffineOperator::FloorDiv => sys::mlirAffineFloorDivExprGet,
            AffineOperator::CeilDiv => sys::mlirAffineCeilDivExprGet,
        };
        // SAFETY: both are live, and of this context.
        Ok(stack::with(512 << 10, || unsafe {
            Self::wrap(ctx.id, get(left, right))
        }))
    }

    /// The parts of this expression.
    pub fn kind(self, ctx: &Context) -> Result<AffineExprKind> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the expression is live, and each getter is used on its own kind of expression.
        unsafe {
            let op = match () {
                () if sys::mlirAffineExprIsADim(raw) => {
                    return Ok(AffineExprKind::Dim(
                        sys::mlirAffineDimExprGetPosition(raw) as usize
                    ));
                }
                () if sys::mlirAffineExprIsASymbol(raw) => {
                    return Ok(AffineExprKind::Symbol(
                        sys::mlirAffineSymbolExprGetPosition(raw) as usize,
                    ));
                }
                () if sys::mlirAffineExprIsAConstant(raw) => {
                    return Ok(AffineExprKind::Constant(
                        sys::mlirAffineConstantExprGetValue(raw),
                    ));
                }
                () if sys::mlirAffineExprIsAAdd(raw) => AffineOperator::Add,
                () if sys::mlirAffineExprIsAMul(raw) => AffineOperator::Mul,
                () if sys::mlirAffineExprIsAMod(raw) => AffineOperator::Mod,
                () if sys::mlirAffineExprIsAFloorDiv(raw) => AffineOperator::FloorDiv,
                () => AffineOperator::CeilDiv,
            };
            let (lhs, rhs) = (
                sys::mlirAffineBinaryOpExprGetLHS(raw),
                sys::mlirAffineBinaryOpExprGetRHS(raw),
            );
            Ok(AffineExprKind::Binary(
                op,
                Self::wrap(ctx.id, lhs),
                Self::wrap(ctx.id, rhs),
            ))
        }
    }

    fn depth(self, ctx: &Context) -> Result<usize> {
        let AffineExprKind::Binary(_, lhs, rhs) = self.kind(ctx)? else {
            return Ok(0);
        };
        if let Some(&known) = ctx.depths.borrow().0.get(&self.address) {
            return Ok(known.into());
        }
        let depth = 1 + stack::with(64 << 10, || {
            Ok::<_, Error>(lhs.depth(ctx)?.max(rhs.depth(ctx)?))
        })?;
        ctx.depths
            .borrow_mut()
            .0
            .insert(self.address, u16::try_from(depth).unwrap_or(u16::MAX));
        Ok(depth)
    }

    /// Refuses expressions that name a dimension or symbol past these counts.
    pub(super) fn check_inputs(
        ctx: &Context,
        exprs: &[Self],
        dims: usize,
        symbols: usize,
    ) -> Result<SmallVec<[sys::MlirAffineExpr; 8]>> {
        input_count(dims.max(symbols))?;
        let (mut pending, mut seen) = (SmallVec::<[_; 8]>::from_slice(exprs), HashSet::new());
        // Parts can be shared, but it pays to notice that only in a large expression.
        let mut steps = 0..32;
        while let Some(expr) = pending.pop() {
            match expr.kind(ctx)? {
                AffineExprKind::Dim(at) if at >= dims => {
                    return Err(Error::invalid(format!(
                        "d{at} is used, but there are {dims} dimensions"
                    )));
                }
                AffineExprKind::Symbol(at) if at >= symbols => {
                    return Err(Error::invalid(format!(
                        "s{at} is used, but there are {symbols} symbols"
                    )));
                }
                AffineExprKind::Binary(_, lhs, rhs)
                    if steps.next().is_some() || seen.insert(expr) =>
                {
                    pending.extend([lhs, rhs])
                }
                _ => {}
            }
        }
        exprs.iter().map(|expr| expr.as_raw(ctx)).collect()
    }

    /// Rebuilds this expression, with each part for which `replacement` gives something replaced by that.
    pub fn replace(
        self,
        ctx: &Context,
        mut replacement: impl FnMut(Self, AffineExprKind) -> Result<Option<Self>>,
    ) -> Result<Self> {
        type Replacement<'a> =
            dyn FnMut(AffineExpr, AffineExprKind) -> Result<Option<AffineExpr>> + 'a;
        fn rebuild(
            ctx: &Context,
            expr: AffineExpr,
            replacement: &mut Replacement<'_>,
            done: &mut HashMap<AffineExpr, AffineExpr>,
        ) -> Result<AffineExpr> {
            if let Some(&known) = done.get(&expr) {
                return Ok(known);
            }
            let kind = expr.kind(ctx)?;
            let rebuilt = match (replacement(expr, kind)?, kind) {
                (Some(other), _) => other.as_raw(ctx).map(|_| other)?,
                (None, AffineExprKind::Binary(op, lhs, rhs)) => stack::with(64 << 10, || {
                    let parts = (
                        rebuild(ctx, lhs, replacement, done)?,
                        rebuild(ctx, rhs, replacement, done)?,
                    );
                    if parts == (lhs, rhs) {
                        Ok(expr)
                    } else {
                        AffineExpr::binary(ctx, op, parts.0, parts.1)
                    }
                })?,
                (None, _) => expr,
            };
            done.insert(expr, rebuilt);
            Ok(rebuilt)
        }
        crate::error::guard(|| rebuild(ctx, self, &mut replacement, &mut HashMap::new()))
    }

    /// Replaces each dimension and symbol by the expression at its position. Those past a list's end stay.
    pub fn substitute(self, ctx: &Context, dims: &[Self], symbols: &[Self]) -> Result<Self> {
        self.replace(ctx, |_, kind| match kind {
            AffineExprKind::Dim(at) => Ok(dims.get(at).copied()),
            AffineExprKind::Symbol(at) => Ok(symbols.get(at).copied()),
            _ => Ok(None),
        })
    }

    /// Replaces each dimension by the map's result at its position.
    pub fn compose(self, ctx: &Context, map: AffineMap) -> Result<Self> {
        self.substitute(ctx, &map.results(ctx)?, &[])
    }

    /// Adds `shift` to the position of each dimension in a range.
    pub fn shift_dims(
        self,
        ctx: &Context,
        positions: std::ops::Range<usize>,
        shift: usize,
    ) -> Result<Self> {
        self.replace(ctx, |_, kind| match kind {
            AffineExprKind::Dim(at) if positions.contains(&at) => {
                Self::dim(ctx, at.saturating_add(shift)).map(Some)
            }
            _ => Ok(None),
        })
    }

    /// Adds `shift` to the position of each symbol in a range.
    pub fn shift_symbols(
        self,
        ctx: &Context,
        positions: std::ops::Range<usize>,
        shift: usize,
    ) -> Result<Self> {
        self.replace(ctx, |_, kind| match kind {
            AffineExprKind::Symbol(at) if positions.contains(&at) => {
                Self::symbol(ctx, at.saturating_add(shift)).map(Some)
            }
            _ => Ok(None),
        })
    }

    /// MLIR's simplifier can crash where one division by a variable is inside another.
    pub(super) fn can_be_simplified(self, ctx: &Context) -> Result<bool> {
        let mut variable_divisors = 0;
        self.replace(ctx, |_, kind| {
            if let AffineExprKind::Binary(op, _, divisor) = kind
                && !matches!(op, AffineOperator::Add | AffineOperator::Mul)
                && !matches!(divisor.kind(ctx)?, AffineExprKind::Constant(1..))
            {
                variable_divisors += 1;
            }
            Ok(None)
        })?;
        Ok(variable_divisors <= 1)
    }

    /// Simplifies an expression over this many dimensions and symbols.
    ///
    /// One with several divisors that are not positive constants is left as it is.
    pub fn simplify(self, ctx: &Context, dims: usize, symbols: usize) -> Result<Self> {
        let raw = Self::check_inputs(ctx, &[self], dims, symbols)?[0];
        if !self.can_be_simplified(ctx)? {
            return Ok(self);
        }
        // SAFETY: the expression is live, and names only inputs below the counts.
        Ok(stack::for_ir(|| unsafe {
            Self::nullable(
                ctx.id,
                sys::mlirSimplifyAffineExpr(raw, dims as u32, symbols as u32),
            )
        })
        .unwrap_or(self))
    }
}
