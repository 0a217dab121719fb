//! Steps that read and write single elements, copy buffers, and cross between tensors and memrefs.

use super::types::{ANY_BUFFER, Element, Kind, Layout, Ty, Var, is_float, is_integer};
use super::{Generator, Step};
use crate::case::dense;

pub const STEPS: &[Step] = &[
    |g| g.load(&g.array(), &[]).map(|x| drop(g.offer(x))),
    |g| g.store(&g.array()).map(drop),
    Generator::copy,
    Generator::atomic_update,
    Generator::cross,
    Generator::choose,
    Generator::pass_buffer,
    Generator::pass_buffer,
    Generator::scratch,
    Generator::read_through_buffer,
    Generator::measure,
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

    /// Control flow that gives an old buffer or a new one, so that only the run shows what to free.
    fn pass_buffer(&self) -> Option<()> {
        let x = Some(self.subject(&[Kind::MemRef]))
            .filter(|x| x.ty.layout.is_none() && self.depth.get() < 2)?;
        let (ty, carried) = (
            &x.ty,
            Var {
                buffer: ANY_BUFFER,
                ..self.fresh(&x.ty)
            },
        );
        let arm = |old: &Var| {
            self.region(std::slice::from_ref(old), || {
                self.take_steps(self.between(0, 1));
                let new = match self.between(0, 3) {
                    0 => old.clone(),
                    1 => self.select(&self.flag(), old, &self.update(&self.copy_on_heap(old))),
                    _ => self.combine(old, &self.copy_on_heap(&self.any(ty))),
                };
                self.line(format!("scf.yield {}", new.typed()));
            })
        };
        let text = if self.chance(0.5) {
            format!(
                "scf.if {} -> {ty} {} else {}",
                self.flag(),
                arm(&x),
                arm(&x)
            )
        } else {
            let [start, end, step] = [0, self.between(0, 3), 1].map(|number| self.symbol(number));
            format!(
                "scf.for {} = {start} to {end} step {step} iter_args({carried} = {x}) -> {ty} {}",
                self.fresh(&start.ty),
                arm(&carried)
            )
        };
        self.offer(Var {
            buffer: ANY_BUFFER,
            ..self.temporary(ty, text)
        });
        Some(())
    }

    /// A temporary that the program frees itself.
    fn scratch(&self) -> Option<()> {
        let x = self.subject(&[Kind::MemRef]);
        let copy = self.copy_on_heap(&x);
        // The updates must not leave the temporary in scope.
        let in_scope = self.scope.borrow().len();
        self.combine(&self.update(&copy), &x);
        self.scope.borrow_mut().truncate(in_scope);
        self.line(format!("memref.dealloc {}", copy.typed()));
        Some(())
    }

    fn read_through_buffer(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor]);
        let ty = Ty {
            kind: Kind::MemRef,
            layout: Some(Layout::unknown(x.ty.rank())),
            ..x.ty.clone()
        };
        let view = self.temporary(
            &ty,
            format!("bufferization.to_buffer {x} read_only : {} to {ty}", x.ty),
        );
        self.offer(self.copy_on_heap(&view));
        Some(())
    }

    /// A size as a result, which folds take from the op that made the array.
    fn measure(&self) -> Option<()> {
        let x = self.array();
        let d = self.position(x.ty.rank(), &[])?;
        self.define(&d.ty, format!("{}.dim {x}, {d} : {}", x.ty.dialect(), x.ty));
        Some(())
    }

    fn choose(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor]);
        self.offer(self.select(&self.flag(), &x, &self.any(&x.ty)));
        Some(())
    }
}
