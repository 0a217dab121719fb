//! Integer sets.

use crate::{AffineExpr, Context, Error, Result, sys};

uniqued! {
    /// The points that meet a list of affine constraints.
    IntegerSet, "integer set", MlirIntegerSet, mlirIntegerSetGetContext, mlirIntegerSetPrint
}

/// One constraint of an [`IntegerSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AffineConstraint {
    /// `expr == 0`
    Zero(AffineExpr),
    /// `expr >= 0`
    NonNegative(AffineExpr),
}

impl AffineConstraint {
    /// The expression that is constrained.
    pub fn expr(self) -> AffineExpr {
        let (Self::Zero(expr) | Self::NonNegative(expr)) = self;
        expr
    }
}

impl IntegerSet {
    /// A set with at least one constraint, which may name only that many dimensions and symbols.
    pub fn new(
        ctx: &Context,
        dims: usize,
        symbols: usize,
        constraints: &[AffineConstraint],
    ) -> Result<Self> {
        if constraints.is_empty() {
            return Err(Error::invalid(
                "an integer set needs at least one constraint",
            ));
        }
        let (exprs, equalities): (Vec<_>, Vec<_>) = constraints
            .iter()
            .map(|c| (c.expr(), matches!(c, AffineConstraint::Zero(_))))
            .unzip();
        let raw = AffineExpr::check_inputs(ctx, &exprs, dims, symbols)?;
        let (dims, symbols, count) = (dims as isize, symbols as isize, raw.len() as isize);
        // SAFETY: the expressions are live and within the counts, and both lists have the length given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirIntegerSetGet(
                    ctx.raw,
                    dims,
                    symbols,
                    count,
                    raw.as_ptr(),
                    equalities.as_ptr(),
                ),
            )
        })
    }

    /// The set with no points: `1 == 0`.
    pub fn empty(ctx: &Context, dims: usize, symbols: usize) -> Result<Self> {
        Self::new(
            ctx,
            dims,
            symbols,
            &[AffineConstraint::Zero(AffineExpr::constant(ctx, 1))],
        )
    }

    /// The number of dimensions.
    pub fn dim_count(self, ctx: &Context) -> Result<usize> {
        // SAFETY: the set is live.
        Ok(unsafe { sys::mlirIntegerSetGetNumDims(self.as_raw(ctx)?) } as usize)
    }

    /// The number of symbols.
    pub fn symbol_count(self, ctx: &Context) -> Result<usize> {
        // SAFETY: the set is live.
        Ok(unsafe { sys::mlirIntegerSetGetNumSymbols(self.as_raw(ctx)?) } as usize)
    }

    /// The constraints.
    pub fn constraints(self, ctx: &Context) -> Result<Vec<AffineConstraint>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the set is live, the indices are in range, and its expressions are of its context.
        unsafe {
            let constraint = |index| {
                let expr = AffineExpr::wrap(ctx.id, sys::mlirIntegerSetGetConstraint(raw, index));
                if sys::mlirIntegerSetIsConstraintEq(raw, index) {
                    AffineConstraint::Zero(expr)
                } else {
                    AffineConstraint::NonNegative(expr)
                }
            };
            Ok((0..sys::mlirIntegerSetGetNumConstraints(raw))
                .map(constraint)
                .collect())
        }
    }

    /// The set, over new counts of inputs, with an expression in place of each dimension and symbol.
    pub fn substitute(
        self,
        ctx: &Context,
        dims: &[AffineExpr],
        symbols: &[AffineExpr],
        dim_count: usize,
        symbol_count: usize,
    ) -> Result<Self> {
        let own = (self.dim_count(ctx)?, self.symbol_count(ctx)?);
        if (dims.len(), symbols.len()) != own {
            let (given_dims, given_symbols) = (dims.len(), symbols.len());
            return Err(Error::invalid(format!(
                "the set has {} dimensions and {} symbols, but {given_dims} and {given_symbols} were given",
                own.0, own.1
            )));
        }
        let substituted = self.constraints(ctx)?.into_iter().map(|constraint| {
            let expr = constraint.expr().substitute(ctx, dims, symbols)?;
            Ok(if let AffineConstraint::Zero(_) = constraint {
                AffineConstraint::Zero(expr)
            } else {
                AffineConstraint::NonNegative(expr)
            })
        });
        Self::new(
            ctx,
            dim_count,
            symbol_count,
            &substituted.collect::<Result<Vec<_>>>()?,
        )
    }
}
