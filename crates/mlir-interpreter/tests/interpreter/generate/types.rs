//! Types that also know the sizes their values will have at run time.

use std::fmt;

use itertools::Itertools;

pub type Element = &'static str;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Scalar,
    Vector,
    Tensor,
    MemRef,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dim {
    pub size: usize,
    pub dynamic: bool,
}

impl Dim {
    pub fn fixed(size: usize) -> Self {
        Self {
            size,
            dynamic: false,
        }
    }

    /// The size, if the type states it.
    pub fn stated(self) -> Option<usize> {
        (!self.dynamic).then_some(self.size)
    }
}

/// What a memref's type states about its strides and offset.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub strides: Vec<Option<usize>>,
    pub offset: Option<usize>,
}

impl Layout {
    pub fn unknown(rank: usize) -> Self {
        Self {
            strides: vec![None; rank],
            offset: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ty {
    pub kind: Kind,
    pub element: Element,
    pub dims: Vec<Dim>,
    pub layout: Option<Layout>,
}

impl Ty {
    pub fn new(kind: Kind, element: Element, dims: Vec<Dim>) -> Self {
        Self {
            kind,
            element,
            dims,
            layout: None,
        }
    }

    pub fn scalar(element: Element) -> Self {
        Self::new(Kind::Scalar, element, Vec::new())
    }

    pub fn fixed(kind: Kind, element: Element, sizes: &[usize]) -> Self {
        Self::new(
            kind,
            element,
            sizes.iter().copied().map(Dim::fixed).collect(),
        )
    }

    pub fn with_element(&self, element: Element) -> Self {
        Self::new(self.kind, element, self.dims.clone())
    }

    pub fn with_dims(&self, dims: Vec<Dim>) -> Self {
        Self::new(self.kind, self.element, dims)
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.dims.iter().map(|dim| dim.size).collect()
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn count(&self) -> usize {
        self.dims.iter().map(|dim| dim.size).product()
    }

    pub fn is_static(&self) -> bool {
        self.dims.iter().all(|dim| !dim.dynamic)
    }

    /// The dialect of the ops on this type.
    pub fn dialect(&self) -> &'static str {
        match self.kind {
            Kind::Scalar => "arith",
            Kind::Vector => "vector",
            Kind::Tensor => "tensor",
            Kind::MemRef => "memref",
        }
    }

    /// The layout, spelled out even where it is row-major.
    pub fn strided(&self) -> Layout {
        let stride = |d: usize| self.dims[d + 1..].iter().map(|dim| dim.stated()).product();
        self.layout.clone().unwrap_or_else(|| Layout {
            strides: (0..self.rank()).map(stride).collect(),
            offset: Some(0),
        })
    }
}

fn or_unknown(number: Option<usize>) -> String {
    number.map_or("?".into(), |number| number.to_string())
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let strides = self.strides.iter().copied().map(or_unknown).join(", ");
        write!(
            f,
            "strided<[{strides}], offset: {}>",
            or_unknown(self.offset)
        )
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind == Kind::Scalar {
            return f.write_str(self.element);
        }
        let sizes = self
            .dims
            .iter()
            .map(|dim| or_unknown(dim.stated()) + "x")
            .join("");
        let layout = self
            .layout
            .iter()
            .map(|layout| format!(", {layout}"))
            .join("");
        write!(f, "{}<{sizes}{}{layout}>", self.dialect(), self.element)
    }
}

/// An SSA value.
#[derive(Clone, Debug)]
pub struct Var {
    pub id: usize,
    pub ty: Ty,
    /// The id of the buffer that a memref is a view of, or else its own.
    pub buffer: usize,
}

/// Stands for the buffer of a memref that control flow chose.
pub const ANY_BUFFER: usize = usize::MAX;

impl Var {
    pub fn may_overlap(&self, other: &Self) -> bool {
        let buffers = [self.buffer, other.buffer];
        self.ty.kind == Kind::MemRef
            && (self.buffer == other.buffer || buffers.contains(&ANY_BUFFER))
    }

    /// As in `%v1 : f32`.
    pub fn typed(&self) -> String {
        format!("{self} : {}", self.ty)
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%v{}", self.id)
    }
}

pub fn is_integer(element: &str) -> bool {
    element.starts_with('i')
}

pub fn is_complex(element: &str) -> bool {
    element.starts_with('c')
}

pub fn is_float(element: &str) -> bool {
    !is_integer(element) && !is_complex(element)
}

pub fn list(items: impl IntoIterator<Item: fmt::Display>) -> String {
    items.into_iter().join(", ")
}

pub fn types(vars: &[Var]) -> String {
    list(vars.iter().map(|var| &var.ty))
}

/// As in `%v1, %v2 : f32, i8`, or nothing.
pub fn typed(vars: &[Var]) -> String {
    match vars {
        [] => String::new(),
        _ => format!("{} : {}", list(vars), types(vars)),
    }
}

pub fn affine_map(dims: usize, results: impl IntoIterator<Item: fmt::Display>) -> String {
    format!(
        "affine_map<({}) -> ({})>",
        list((0..dims).map(|d| format!("d{d}"))),
        list(results)
    )
}

/// The map that picks these of its dimensions.
pub fn projection(dims: usize, picked: &[usize]) -> String {
    affine_map(dims, picked.iter().map(|d| format!("d{d}")))
}

pub fn pick<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&at| items[at].clone()).collect()
}
