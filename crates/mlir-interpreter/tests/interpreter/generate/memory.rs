//! Steps that read and write single elements, copy buffers, and cross between tensors and memrefs.

use super::types::{Element, Kind, Ty, Var, is_float, is_integer};
use super::{Generator, Step};
use crate::case::dense;

pub const STEPS: &[Step] = &[
    |g| g.load(&g.array(), &[]).map(|x| drop(g.offer(x))),
    |g| g.store(&g.array()).map(drop),
    Generator::copy,
    Generator::atomic_update,
    Generator::cross,
    Generator::choose,
];

impl Generator {
    pub fn load_at(&self, x: &Var, index: &str) -> Var {
        let op = if x.ty.kind == Kind::Tensor {
            "tensor.extract"
        } else {
            "memref.load"
        };
        self.temporary(
            &Ty::scalar(x.ty.element),
            format!("{op} {x}[{index}] : {}", x.ty),
        )
    }

    fn load(&self, x: &Var, inputs: &[Var]) -> Option<Var> {
        Some(self.load_at(x, &self.positions(&x.ty, inputs)?))
    }

    /// A scalar computed from `inputs`, and at times from a tensor's element that they select.
    pub fn element_from(&self, element: Element, inputs: &[Var]) -> Var {
        let mut inputs = inputs.to_vec();
        let table = self
            .recent(|var| var.ty.kind == Kind::Tensor)
            .filter(|_| self.chance(0.15));
        inputs.extend(table.and_then(|table| self.load(&table, &inputs)));
        self.expression(&Ty::scalar(element), &inputs, self.between(0, 3))
    }

    /// Gives the array with one element replaced.
    pub fn store(&self, x: &Var) -> Option<Var> {
        let (index, value) = (self.positions(&x.ty, &[])?, self.scalar(x.ty.element));
        if x.ty.kind == Kind::Tensor {
            return Some(self.define(
                &x.ty,
                format!("tensor.insert {value} into {x}[{index}] : {}", x.ty),
            ));
        }
        self.line(format!("memref.store {value}, {x}[{index}] : {}", x.ty));
        Some(x.clone())
    }

    fn atomic_update(&self) -> Option<()> {
        let x = self.subject(&[Kind::MemRef]);
        let kind = self.word(match x.ty.element {
            "i1" | "index" => return None,
            element if is_integer(element) => "addi andi assign maxs maxu mins minu muli ori xori",
            element if is_float(element) => "addf assign maximumf minimumf maxnumf minnumf mulf",
            _ => return None,
        });
        let (index, value) = (self.positions(&x.ty, &[])?, self.scalar(x.ty.element));
        self.define(
            &value.ty,
            format!(
                "memref.atomic_rmw {kind} {value}, {x}[{index}] : ({0}, {1}) -> {0}",
                value.ty, x.ty
            ),
        );
        Some(())
    }

    fn copy(&self) -> Option<()> {
        let x = self.subject(&[Kind::MemRef]);
        let target = self.destination(&x.ty, std::slice::from_ref(&x), false);
        self.line(format!(
            "memref.copy {x}, {target} : {} to {}",
            x.ty, target.ty
        ));
        self.offer(target);
        Some(())
    }

    fn on_heap(&self, ty: &Ty) -> Var {
        let ty = Ty::new(Kind::MemRef, ty.element, ty.dims.clone());
        self.temporary(
            &ty,
            format!("memref.alloc({}) : {ty}", self.dynamic_sizes(&ty)),
        )
    }

    pub fn copy_on_heap(&self, x: &Var) -> Var {
        let copy = self.on_heap(&x.ty);
        self.line(format!("memref.copy {x}, {copy} : {} to {}", x.ty, copy.ty));
        copy
    }

    pub fn global(&self, ty: &Ty) -> Var {
        let (ty, name) = (
            ty.with_element(ty.element),
            format!("@global{}", self.vars.borrow().len()),
        );
        let numbers = dense(
            ty.element,
            &ty.sizes(),
            &self.numbers(ty.element, ty.count()),
        );
        self.symbols.borrow_mut().push(format!(
            "memref.global \"private\" {name} : {ty} = {numbers}\n"
        ));
        self.define(&ty, format!("memref.get_global {name} : {ty}"))
    }

    /// The buffer on the other side is a new one, so that it aliases nothing.
    fn cross(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor, Kind::MemRef]);
        if x.ty.kind == Kind::Tensor {
            let buffer = self.offer(self.on_heap(&x.ty));
            self.line(format!("bufferization.materialize_in_destination {x} in writable {buffer} : ({}, {}) -> ()", x.ty, buffer.ty));
        } else {
            let (copy, ty) = (
                self.copy_on_heap(&x),
                Ty::new(Kind::Tensor, x.ty.element, x.ty.dims.clone()),
            );
            self.define(
                &ty,
                format!(
                    "bufferization.to_tensor {copy} restrict {} : {} to {ty}",
                    self.maybe(0.5, "writable"),
                    copy.ty
                ),
            );
        }
        Some(())
    }

    fn choose(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor]);
        self.offer(self.select(&self.flag(), &x, &self.any(&x.ty)));
        Some(())
    }
}
