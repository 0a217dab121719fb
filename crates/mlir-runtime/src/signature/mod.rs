//! What a function takes and returns.

mod element;

use std::fmt;

pub use element::{Element, ElementType};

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

impl Layout {
    #[doc(hidden)]
    pub fn strided(strides: Vec<Option<isize>>, offset: Option<isize>) -> Self {
        Self::Strided { strides, offset }
    }
}

/// Whether a value is one element or many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[doc(hidden)]
pub enum Container {
    Scalar,
    MemRef,
    Tensor,
}

/// The type of a parameter or a result. It displays as MLIR writes it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ValueType {
    #[doc(hidden)]
    pub container: Container,
    #[doc(hidden)]
    pub element: ElementType,
    /// The set of element types that may stand for `element`.
    #[doc(hidden)]
    pub accepted: u32,
    /// Empty for a scalar, and `None` for an unranked array.
    #[doc(hidden)]
    pub shape: Option<Vec<Option<usize>>>,
    #[doc(hidden)]
    pub layout: Layout,
    #[doc(hidden)]
    pub text: String,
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

    /// Whether this is a tensor, which a kernel overwrites only if it is donated.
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
    #[doc(hidden)]
    pub fn static_offset(&self) -> isize {
        match self.layout {
            Layout::Strided {
                offset: Some(offset),
                ..
            } => offset,
            _ => 0,
        }
    }

    /// How many 8-byte words the lowered value fills.
    #[doc(hidden)]
    pub fn words(&self) -> usize {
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
#[doc(hidden)]
pub enum Access {
    Read,
    /// It reaches a dynamic callback, which may write it only if the caller allowed that.
    Lend,
    Write,
}

/// One parameter of a function.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Parameter {
    #[doc(hidden)]
    pub ty: ValueType,
    #[doc(hidden)]
    pub access: Access,
    #[doc(hidden)]
    pub alignment: usize,
    #[doc(hidden)]
    pub donated_to: Option<usize>,
}

impl Parameter {
    #[doc(hidden)]
    pub fn reading(ty: ValueType) -> Self {
        Self {
            access: Access::Read,
            alignment: ty.element.alignment(),
            donated_to: None,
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

    /// If the argument is donated, the position in the source of the result that it receives. That
    /// result is not among the signature's.
    pub fn donated_to(&self) -> Option<usize> {
        self.donated_to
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
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub parameters: Vec<Parameter>,
    #[doc(hidden)]
    pub results: Vec<ValueType>,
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

#[doc(hidden)]
pub fn comma_separated<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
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
