//! Where the operands of a step come from: earlier values, constants, or new parameters.

use itertools::Itertools;
use mlir_interpreter::Number;

use super::Generator;
use super::types::{Dim, Element, Kind, Layout, Ty, Var, is_complex, list};
use crate::case::{self, Argument, dense, literal};

pub struct Parameter {
    pub var: Var,
    /// Set for an index on which the program's validity rests.
    number: Option<i64>,
    /// For a tensor too, as an attribute.
    layout: Option<Layout>,
}

impl Parameter {
    pub fn declaration(&self) -> String {
        match (&self.layout, self.var.ty.kind) {
            (Some(layout), Kind::Tensor) => {
                format!(
                    "{} {{bufferization.buffer_layout = {layout}}}",
                    self.var.typed()
                )
            }
            _ => self.var.typed(),
        }
    }
}

impl Generator {
    fn add_parameter(&self, ty: &Ty, number: Option<i64>, layout: Option<Layout>) -> Var {
        let var = self.fresh(ty);
        self.parameters.borrow_mut().push(Parameter {
            var: var.clone(),
            number,
            layout,
        });
        var
    }

    /// A new parameter. A memref may get a layout of its own.
    pub fn parameter(&self, ty: &Ty) -> Var {
        let layout = (ty.rank() > 0 && self.chance(0.3)).then(|| {
            let mut layout = Layout::unknown(ty.rank());
            layout.strides[ty.rank() - 1] = self.chance(0.3).then_some(1);
            layout
        });
        let stated = layout.clone().filter(|_| ty.kind == Kind::MemRef);
        self.offer(self.add_parameter(
            &Ty {
                layout: stated,
                ..ty.clone()
            },
            None,
            layout,
        ))
    }

    pub fn argument_for(&self, parameter: &Parameter) -> Argument {
        let (ty, sizes) = (&parameter.var.ty, parameter.var.ty.sizes());
        let mut numbers = match parameter.number {
            Some(number) => vec![Number::Integer(number)],
            None if ty.kind == Kind::Scalar => vec![self.number(ty.element, 0.5, 0.4)],
            None => self.numbers(ty.element, ty.count()),
        };
        let mut strides = Vec::new();
        if let Some(layout) = &parameter.layout {
            let mut inner_first = self.permutation(ty.rank());
            if layout.strides.contains(&Some(1)) || self.chance(0.5) {
                inner_first = (0..ty.rank()).rev().collect();
            }
            strides = vec![0; ty.rank()];
            let mut span = 1;
            for d in inner_first {
                let repeated = if ty.kind == Kind::Tensor { 0 } else { 3 };
                let step: isize =
                    layout.strides[d].map_or(self.one_of(&[1, 1, 1, 2, -1, -2, repeated]), |_| 1);
                strides[d] = span * step;
                if step == 0 {
                    let inner: usize = sizes[d + 1..].iter().product();
                    (0..numbers.len())
                        .for_each(|at| numbers[at] = numbers[at - at / inner % sizes[d] * inner]);
                }
                span =
                    span * step.abs().max(1) * sizes[d].max(1) as isize + self.one_of(&[0, 0, 1]);
            }
        }
        Argument {
            strides,
            ..case::argument(ty.element, &sizes, &numbers)
        }
    }

    /// Changes one size or index that the caller passes, behind the program's back.
    pub fn spoil_parameter(&self) -> Option<()> {
        let mut parameters = self.parameters.borrow_mut();
        let can_change = |p: &Parameter| p.number.is_some() || !p.var.ty.is_static();
        let candidates = parameters.iter().positions(can_change).collect_vec();
        let parameter = &mut parameters[candidates[self.below(candidates.len())?]];
        if let Some(number) = &mut parameter.number {
            *number = self.one_of(&[*number + 1, *number + 1, *number + 9, -1]);
        } else {
            let dims = &mut parameter.var.ty.dims;
            let d = self.one_of(&dims.iter().positions(|dim| dim.dynamic).collect_vec());
            dims[d].size = self.one_of(&[
                dims[d].size + 1,
                dims[d].size.saturating_sub(1),
                dims[d].size / 2,
            ]);
        }
        Some(())
    }

    /// A value in scope that `fits`, most likely a late one.
    pub fn recent(&self, fits: impl Fn(&Var) -> bool) -> Option<Var> {
        let candidates = self
            .scope
            .borrow()
            .iter()
            .rev()
            .filter(|var| fits(var))
            .cloned()
            .collect_vec();
        let late = candidates.iter().find(|_| self.chance(0.65));
        late.or(candidates.first()).cloned()
    }

    /// What a step works on: a recent value of one of these kinds, or else a new one.
    pub fn subject(&self, kinds: &[Kind]) -> Var {
        let found = self.recent(|var| kinds.contains(&var.ty.kind));
        found
            .filter(|_| self.chance(0.92))
            .unwrap_or_else(|| self.source(&self.random_type(self.one_of(kinds))))
    }

    /// A tensor or a memref to work on.
    pub fn array(&self) -> Var {
        self.subject(self.array_kinds)
    }

    /// A value of exactly this type, apart from a memref's layout.
    pub fn any(&self, ty: &Ty) -> Var {
        let fits = |var: &Var| var.ty.with_element(var.ty.element) == ty.with_element(ty.element);
        self.recent(fits)
            .filter(|_| self.chance(0.7))
            .unwrap_or_else(|| self.source(ty))
    }

    pub fn scalar(&self, element: Element) -> Var {
        self.any(&Ty::scalar(element))
    }

    /// A value with these sizes, whichever of them its type states.
    pub fn sized(&self, kind: Kind, element: Element, sizes: &[usize]) -> Var {
        let fits =
            |var: &Var| (var.ty.kind, var.ty.element) == (kind, element) && var.ty.sizes() == sizes;
        let found = self.recent(fits).filter(|_| self.chance(0.7));
        found.unwrap_or_else(|| self.source(&self.shaped(kind, element, sizes)))
    }

    /// A new value that depends on no array of the program's.
    pub fn source(&self, ty: &Ty) -> Var {
        match (ty.kind, self.between(0, 9)) {
            (Kind::Scalar | Kind::Vector, 0..=2) => self.constant(ty),
            (Kind::Vector, _) => self.new_vector(ty),
            (Kind::Tensor, 0) if ty.is_static() => self.constant(ty),
            (Kind::Tensor | Kind::MemRef, 1) => self.filled(ty, &self.scalar(ty.element)),
            (Kind::Tensor, 2) if self.chance(0.4) => self.splat(ty, &self.scalar(ty.element)),
            (Kind::MemRef, 0) if ty.is_static() => self.global(ty),
            (Kind::MemRef, 2) => self.copy_on_heap(&self.parameter(ty)),
            _ => self.parameter(ty),
        }
    }

    pub fn constant(&self, ty: &Ty) -> Var {
        if ty.kind == Kind::Scalar || !ty.is_static() || self.chance(0.4) {
            return self.constant_of(ty, self.number(ty.element, 0.7, 0.5));
        }
        let numbers = dense(
            ty.element,
            &ty.sizes(),
            &self.numbers(ty.element, ty.count()),
        );
        self.temporary(ty, format!("arith.constant {numbers} : {ty}"))
    }

    /// A value that is `number` throughout.
    pub fn constant_of(&self, ty: &Ty, number: Number) -> Var {
        let text = literal(ty.element, number);
        self.temporary(
            ty,
            match (ty.kind, ty.element) {
                (Kind::Scalar, "i1") => format!("arith.constant {text}"),
                (Kind::Scalar, element) if is_complex(element) => {
                    let part = case::part(element).unwrap();
                    let parts = text
                        .trim_matches(['(', ')'])
                        .split(", ")
                        .map(|x| format!("{x} : {part}"));
                    format!("complex.constant [{}] : {ty}", list(parts))
                }
                (Kind::Scalar, _) => format!("arith.constant {text} : {ty}"),
                _ if ty.is_static() => format!("arith.constant dense<{text}> : {ty}"),
                _ => return self.splat(ty, &self.constant_of(&Ty::scalar(ty.element), number)),
            },
        )
    }

    pub fn integer(&self, ty: &Ty, value: i64) -> Var {
        self.constant_of(ty, Number::Integer(value))
    }

    pub fn zero(&self, element: Element) -> Var {
        self.constant_of(&Ty::scalar(element), case::zero(element))
    }

    fn splat(&self, ty: &Ty, value: &Var) -> Var {
        let sizes = if ty.is_static() {
            String::new()
        } else {
            format!("[{}]", self.dynamic_sizes(ty))
        };
        self.temporary(ty, format!("tensor.splat {value}{sizes} : {ty}"))
    }

    pub fn constant_index(&self, number: usize) -> Var {
        self.integer(&Ty::scalar("index"), number as i64)
    }

    /// A constant or a parameter, so that affine ops take it as a symbol.
    pub fn symbol(&self, number: usize) -> Var {
        if self.chance(0.4) {
            return self.constant_index(number);
        }
        self.add_parameter(&Ty::scalar("index"), Some(number as i64), None)
    }

    /// An index that has this value at run time.
    pub fn index(&self, number: usize) -> Var {
        let wanted = Dim {
            size: number,
            dynamic: true,
        };
        let Some(array) = self
            .recent(|var| var.ty.dims.contains(&wanted))
            .filter(|_| self.chance(0.7))
        else {
            return self.symbol(number);
        };
        let d = self.constant_index(array.ty.dims.iter().position(|&dim| dim == wanted).unwrap());
        self.temporary(
            &d.ty,
            format!("{}.dim {array}, {d} : {}", array.ty.dialect(), array.ty),
        )
    }

    /// Entries of a list that takes both numbers and values.
    pub fn mixed(&self, dims: &[Dim]) -> String {
        let entry = |dim: &Dim| {
            dim.stated()
                .map_or_else(|| self.index(dim.size).to_string(), |size| size.to_string())
        };
        list(dims.iter().map(entry))
    }

    pub fn dynamic_sizes(&self, ty: &Ty) -> String {
        list(
            ty.dims
                .iter()
                .filter(|dim| dim.dynamic)
                .map(|dim| self.index(dim.size)),
        )
    }

    /// An index below `size`, which may be computed from one of `inputs`.
    pub fn position(&self, size: usize, inputs: &[Var]) -> Option<Var> {
        let (at, index) = (self.below(size)?, Ty::scalar("index"));
        if self.is_spoiled && self.chance(0.2) {
            let outside =
                self.one_of(&[size as i64, -1, (1 << 32) + at as i64, i64::MIN + at as i64]);
            return Some(self.add_parameter(&index, Some(outside), None));
        }
        if inputs.is_empty() && self.chance(0.6) {
            return Some(self.index(at));
        }
        let (any, end) = (self.expression(&index, inputs, 0), self.index(size));
        if self.chance(0.7) {
            return Some(self.binary("arith.remui", &any, &end));
        }
        let last = self.binary("arith.subi", &end, &self.constant_index(1));
        Some(self.binary(
            "arith.minsi",
            &self.binary("arith.maxsi", &any, &self.constant_index(0)),
            &last,
        ))
    }

    /// The indices of some element of an array that has any.
    pub fn positions(&self, ty: &Ty, inputs: &[Var]) -> Option<String> {
        let positions: Option<Vec<_>> = ty
            .dims
            .iter()
            .map(|dim| self.position(dim.size, inputs))
            .collect();
        positions.map(list)
    }

    /// A tensor or a memref whose elements are yet to be written.
    pub fn uninitialised(&self, ty: &Ty) -> Var {
        let ty = ty.with_element(ty.element);
        let op = match ty.kind {
            Kind::Tensor if self.chance(0.9) => "tensor.empty",
            Kind::Tensor => "bufferization.alloc_tensor",
            _ if self.chance(0.8) => "memref.alloc",
            _ => "memref.alloca",
        };
        self.temporary(&ty, format!("{op}({}) : {ty}", self.dynamic_sizes(&ty)))
    }

    pub fn filled(&self, ty: &Ty, value: &Var) -> Var {
        self.named("fill", std::slice::from_ref(value), &self.uninitialised(ty))
    }

    /// An array to write to, which shares no memory with `inputs`. If it `is_read`, it is initialised.
    pub fn destination(&self, ty: &Ty, inputs: &[Var], is_read: bool) -> Var {
        if !is_read && self.chance(0.6) {
            return self.uninitialised(ty);
        }
        let found = self.sized(ty.kind, ty.element, &ty.sizes());
        let overlaps = inputs.iter().any(|input| found.may_overlap(input));
        if overlaps || self.chance(0.3) {
            let start = if self.chance(0.7) {
                self.zero(ty.element)
            } else {
                self.scalar(ty.element)
            };
            return self.filled(ty, &start);
        }
        found
    }
}
