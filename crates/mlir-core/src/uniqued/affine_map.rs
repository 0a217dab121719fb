//! Affine maps.

use super::affine_expr::input_count;
use crate::error::in_range;
use crate::{AffineExpr, AffineExprKind, Context, Error, Result, sys};
use std::collections::BTreeSet;

uniqued! {
    /// A function from dimensions and symbols to a list of affine expressions.
    AffineMap, "affine map", MlirAffineMap, mlirAffineMapGetContext, mlirAffineMapPrint
}

impl AffineMap {
    /// A map with these results, which may name only that many dimensions and symbols.
    pub fn new(ctx: &Context, dims: usize, symbols: usize, results: &[AffineExpr]) -> Result<Self> {
        let mut raw = AffineExpr::check_inputs(ctx, results, dims, symbols)?;
        // SAFETY: the expressions are live and within the counts, and the list has the length given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirAffineMapGet(
                    ctx.raw,
                    dims as isize,
                    symbols as isize,
                    raw.len() as isize,
                    raw.as_mut_ptr(),
                ),
            )
        })
    }

    /// A map whose results are the dimensions at these positions: `(d0, d1, d2) -> (d2, d0)`.
    pub fn projection(ctx: &Context, dims: usize, positions: &[usize]) -> Result<Self> {
        Self::new(
            ctx,
            dims,
            0,
            &positions
                .iter()
                .map(|&at| AffineExpr::dim(ctx, at))
                .collect::<Result<Vec<_>>>()?,
        )
    }

    /// The map that gives its dimensions back.
    pub fn identity(ctx: &Context, dims: usize) -> Result<Self> {
        Self::minor_identity(ctx, dims, dims)
    }

    /// The map that gives its last `results` dimensions back.
    pub fn minor_identity(ctx: &Context, dims: usize, results: usize) -> Result<Self> {
        input_count(dims)?;
        let first = dims.checked_sub(results).ok_or_else(|| {
            Error::invalid(format!("{dims} dimensions cannot give {results} results"))
        })?;
        Self::projection(ctx, dims, &(first..dims).collect::<Vec<_>>())
    }

    /// The map that reorders its dimensions. Each position must occur once.
    pub fn permutation(ctx: &Context, positions: &[usize]) -> Result<Self> {
        let map = Self::projection(ctx, positions.len(), positions)?;
        if !map.is_permutation(ctx)? {
            return Err(Error::invalid(format!(
                "{positions:?} is not a permutation"
            )));
        }
        Ok(map)
    }

    /// The number of dimensions.
    pub fn dim_count(self, ctx: &Context) -> Result<usize> {
        // SAFETY: the map is live.
        Ok(unsafe { sys::mlirAffineMapGetNumDims(self.as_raw(ctx)?) } as usize)
    }

    /// The number of symbols.
    pub fn symbol_count(self, ctx: &Context) -> Result<usize> {
        // SAFETY: the map is live.
        Ok(unsafe { sys::mlirAffineMapGetNumSymbols(self.as_raw(ctx)?) } as usize)
    }

    /// The results.
    pub fn results(self, ctx: &Context) -> Result<Vec<AffineExpr>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the map is live, the indices are in range, and its results are of its context.
        Ok(unsafe {
            (0..sys::mlirAffineMapGetNumResults(raw))
                .map(|index| AffineExpr::wrap(ctx.id, sys::mlirAffineMapGetResult(raw, index)))
                .collect()
        })
    }

    /// Whether the map gives its dimensions back.
    pub fn is_identity(self, ctx: &Context) -> Result<bool> {
        // SAFETY: the map is live.
        Ok(unsafe { sys::mlirAffineMapIsIdentity(self.as_raw(ctx)?) })
    }

    /// Whether the results are all the dimensions, each once.
    pub fn is_permutation(self, ctx: &Context) -> Result<bool> {
        // SAFETY: the map is live.
        Ok(unsafe { sys::mlirAffineMapIsPermutation(self.as_raw(ctx)?) })
    }

    /// Whether the results are some of the dimensions, none twice.
    pub fn is_projected_permutation(self, ctx: &Context) -> Result<bool> {
        // SAFETY: the map is live.
        Ok(unsafe { sys::mlirAffineMapIsProjectedPermutation(self.as_raw(ctx)?) })
    }

    /// The map with only the results at these positions.
    pub fn submap(self, ctx: &Context, positions: &[usize]) -> Result<Self> {
        let results = self.results(ctx)?;
        let chosen = positions
            .iter()
            .map(|&at| in_range("result", at, results.len()).map(|_| results[at]));
        Self::new(
            ctx,
            self.dim_count(ctx)?,
            self.symbol_count(ctx)?,
            &chosen.collect::<Result<Vec<_>>>()?,
        )
    }

    /// The map, over new counts of inputs, with `to` wherever it had `from`.
    pub fn replace(
        self,
        ctx: &Context,
        from: AffineExpr,
        to: AffineExpr,
        dims: usize,
        symbols: usize,
    ) -> Result<Self> {
        from.as_raw(ctx)?;
        let results = self
            .results(ctx)?
            .into_iter()
            .map(|result| result.replace(ctx, |part, _| Ok((part == from).then_some(to))));
        Self::new(ctx, dims, symbols, &results.collect::<Result<Vec<_>>>()?)
    }

    /// The maps without the symbols that none of them uses, and with the rest renumbered alike.
    pub fn compress_unused_symbols(ctx: &Context, maps: &[Self]) -> Result<Vec<Self>> {
        let mut used = BTreeSet::new();
        for map in maps {
            for result in map.results(ctx)? {
                result.replace(ctx, |_, kind| {
                    used.extend(if let AffineExprKind::Symbol(at) = kind {
                        Some(at)
                    } else {
                        None
                    });
                    Ok(None)
                })?;
            }
        }
        let renumber = |_, kind| match kind {
            AffineExprKind::Symbol(at) => {
                AffineExpr::symbol(ctx, used.range(..at).count()).map(Some)
            }
            _ => Ok(None),
        };
        let compress = |map: &Self| {
            let results = map
                .results(ctx)?
                .into_iter()
                .map(|result| result.replace(ctx, renumber))
                .collect::<Result<Vec<_>>>()?;
            Self::new(ctx, map.dim_count(ctx)?, used.len(), &results)
        };
        maps.iter().map(compress).collect()
    }
}
