//! Reading the encoding of a sparse tensor. It is made from text, which checks it.

use crate::{AffineMap, Attribute, Context, Error, Result, sys};

/// The parts of a `#sparse_tensor.encoding`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SparseEncoding {
    /// The format and the properties of each level, as the bits of a `MlirSparseTensorLevelType`.
    pub levels: Vec<u64>,
    /// From a tensor's indices to those of the levels.
    pub dimensions_to_levels: Option<AffineMap>,
    /// The inverse, if it was given or could be inferred.
    pub levels_to_dimensions: Option<AffineMap>,
    /// The bits of a stored position, or 0 for those of an `index`.
    pub position_width: u32,
    /// The same for a stored coordinate.
    pub coordinate_width: u32,
    /// The value of every stored element, if they all have one.
    pub explicit_value: Option<Attribute>,
    /// The value of the other elements, if it is stated.
    pub implicit_value: Option<Attribute>,
}

impl Attribute {
    /// The parts of a sparse tensor's encoding.
    pub fn sparse_encoding_parts(self, ctx: &Context) -> Result<SparseEncoding> {
        use sys::*;
        let raw = self.as_raw(ctx)?;
        // SAFETY: the attribute is live.
        if !unsafe { mlirAttributeIsASparseTensorEncodingAttr(raw) } {
            let text = self.to_text(ctx)?;
            return Err(Error::invalid(format!("{text} is not a sparse encoding")));
        }
        // SAFETY: it is a live encoding, and each level is in range.
        Ok(unsafe {
            let map = |map| AffineMap::nullable(ctx.id, map);
            let value = |value| Self::nullable(ctx.id, value);
            SparseEncoding {
                levels: (0..mlirSparseTensorEncodingGetLvlRank(raw))
                    .map(|level| mlirSparseTensorEncodingAttrGetLvlType(raw, level))
                    .collect(),
                dimensions_to_levels: map(mlirSparseTensorEncodingAttrGetDimToLvl(raw)),
                levels_to_dimensions: map(mlirSparseTensorEncodingAttrGetLvlToDim(raw)),
                position_width: mlirSparseTensorEncodingAttrGetPosWidth(raw) as u32,
                coordinate_width: mlirSparseTensorEncodingAttrGetCrdWidth(raw) as u32,
                explicit_value: value(mlirSparseTensorEncodingAttrGetExplicitVal(raw)),
                implicit_value: value(mlirSparseTensorEncodingAttrGetImplicitVal(raw)),
            }
        })
    }
}
