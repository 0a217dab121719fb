//! What each function takes and returns, recorded before lowering erases it.

mod element;
mod record;
mod writes;

use std::collections::BTreeMap;
use std::fmt;

pub(crate) use element::for_all_elements;
pub use element::{Element, ElementType};
pub(crate) use record::{Recorder, element_type, is_contiguous};

/// How an array's elements must lie in memory.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Layout {
    /// Row-major, without gaps.
    Contiguous,
    /// With these strides, in elements. `None` takes any stride, negative and zero too.
    #[non_exhaustive]
    Strided {
        /// The stride of each dimension.
        strides: Vec<Option<isize>>,
        /// The offset in the type. Any array fits it.
        offset: Option<isize>,
    },
    /// Any strides, as an unranked memref takes.
    Any,
}

/// Whether a value is one element or many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Container {
    Scalar,
    MemRef,
    Tensor,
}

/// The type of a parameter or a result. It displays as MLIR writes it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ValueType {
    pub(crate) container: Container,
    pub(crate) element: ElementType,
    /// The set of element types that may stand for `element`.
    pub(crate) accepted: u32,
    /// Empty for a scalar, and `None` for an unranked array.
    pub(crate) shape: Option<Vec<Option<usize>>>,
    pub(crate) layout: Layout,
    pub(crate) text: String,
}

impl ValueType {
    /// The type of the scalar, or of the array's elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// Whether data of type `element` may be given for this type. A signless integer takes signed
    /// and unsigned data of its width.
    #[inline]
    pub fn accepts(&self, element: ElementType) -> bool {
        self.accepted & element.bit() != 0
    }

    /// Whether this is a memref or a tensor, of any rank from 0.
    #[inline]
    pub fn is_array(&self) -> bool {
        self.container != Container::Scalar
    }

    /// Whether this is a tensor, which a kernel never overwrites.
    pub fn is_tensor(&self) -> bool {
        self.container == Container::Tensor
    }

    /// The sizes, with `None` for a dynamic one. It is `None` for an unranked array, and empty for
    /// a scalar.
    pub fn shape(&self) -> Option<&[Option<usize>]> {
        self.shape.as_deref()
    }

    /// The strides that an array must have.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The offset that lowered code adds to the base pointer without reading the descriptor's.
    pub(crate) fn static_offset(&self) -> isize {
        match self.layout {
            Layout::Strided {
                offset: Some(offset),
                ..
            } => offset,
            _ => 0,
        }
    }

    /// How many 8-byte words the lowered value fills.
    pub(crate) fn words(&self) -> usize {
        match (self.container, &self.shape) {
            (Container::Scalar, _) => self.element.size().div_ceil(8),
            (_, Some(shape)) => 3 + 2 * shape.len(),
            (_, None) => 2,
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// What a function may do to an array argument.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) enum Access {
    Read,
    /// It reaches a dynamic callback, which may write it only if the caller allowed that.
    Lend,
    Write,
}

/// One parameter of a function.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Parameter {
    pub(crate) ty: ValueType,
    pub(crate) access: Access,
    pub(crate) alignment: usize,
}

impl Parameter {
    pub(crate) fn reading(ty: ValueType) -> Self {
        Self {
            access: Access::Read,
            alignment: ty.element.alignment(),
            ty,
        }
    }

    /// Its type.
    pub fn ty(&self) -> &ValueType {
        &self.ty
    }

    /// Whether the function may write the array, which must then be passed mutably.
    #[inline]
    pub fn is_written(&self) -> bool {
        self.access == Access::Write
    }

    /// The alignment in bytes that the array's first element needs: its type's, unless the function
    /// assumes more with `memref.assume_alignment`.
    pub fn alignment(&self) -> usize {
        self.alignment
    }
}

/// The name, parameters and results of a function.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Signature {
    pub(crate) name: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) results: Vec<ValueType>,
}

impl Signature {
    /// The function's name, without `@`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The types of the results, in order.
    pub fn results(&self) -> &[ValueType] {
        &self.results
    }
}

pub(crate) fn comma_separated<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "@{}({})",
            self.name,
            comma_separated(self.parameters.iter().map(Parameter::ty))
        )?;
        match self.results.as_slice() {
            [] => Ok(()),
            [result] => write!(f, " -> {result}"),
            results => write!(f, " -> ({})", comma_separated(results)),
        }
    }
}

/// The signatures of a module's functions, by name.
///
/// Lowering erases a memref's element type, shape and layout. [`record`](Self::record) them before
/// you lower a module yourself, and give them to [`EngineBuilder::signatures`](crate::EngineBuilder::signatures).
#[derive(Clone, Debug, Default)]
pub struct Signatures(BTreeMap<String, Signature>);

impl Signatures {
    /// The signature of the function `name`.
    pub fn get(&self, name: &str) -> Option<&Signature> {
        self.0.get(name)
    }

    /// All signatures, ordered by name.
    pub fn iter(&self) -> impl Iterator<Item = &Signature> {
        self.0.values()
    }

    /// Adds the signatures in `newer`, which replace those of the same name.
    pub fn merge(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }
}
