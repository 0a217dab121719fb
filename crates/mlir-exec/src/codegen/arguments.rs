//! What generated code knows of a kernel's operands, and how one function hands that to another.

use super::emit::{Emitter, Value};
use super::vectorize::{Datum, View};
use crate::Target;
use crate::model::{Inputs, Kernel, Opcode, Size, Ty};
use crate::plan::{Formula, Operator, Term};

/// Which of the sizes and strides that a kernel knows are constants in a piece.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sizes {
    Particular,
    /// Only the strides of one, so that the code suits other sizes too.
    General,
}

/// What all the code of one generated function shares.
pub(super) struct Codegen<'e> {
    pub emitter: &'e Emitter,
    pub target: &'e Target,
    pub kernel: &'e Kernel,
    pub views: Vec<View<'e>>,
    pub scalars: Vec<Datum<'e>>,
}

impl<'e> Codegen<'e> {
    /// Binds the operands to new parameters, in MLIR's calling convention, and gives those too.
    pub fn of_parameters(
        emitter: &'e Emitter,
        target: &'e Target,
        kernel: &'e Kernel,
    ) -> (Self, Vec<Value<'e>>) {
        let mut parameters = Vec::new();
        let mut next = |ty| {
            parameters.push(emitter.fresh(ty, 1));
            parameters[parameters.len() - 1]
        };
        let mut views = Vec::new();
        for buffer in &kernel.operands.buffers {
            let [_, aligned, offset] = [Ty::Pointer, Ty::Pointer, Ty::I64].map(&mut next);
            let [sizes, strides] =
                [(); 2].map(|()| buffer.shape.iter().map(|_| next(Ty::I64)).collect());
            views.push(View {
                base: aligned.offset(buffer.element, offset),
                sizes,
                strides,
                streamed: None,
            });
        }
        let scalar = |&ty: &Ty| match (ty, next(ty)) {
            (Ty::C32 | Ty::C64, value) => Datum::Complex(value.part(0), value.part(1)),
            (Ty::F16 | Ty::BF16, value) => Datum::Real(value.cast(Opcode::ExtF, Ty::F32)),
            (_, value) => Datum::Real(value),
        };
        let scalars = kernel.operands.scalars.iter().map(scalar).collect();
        (
            Self {
                emitter,
                target,
                kernel,
                views,
                scalars,
            },
            parameters,
        )
    }

    /// The same operands, with all that `kernel` knows of them as constants.
    pub fn for_kernel(&self, kernel: &'e Kernel) -> Self {
        let mut views = self.views.clone();
        for (view, buffer) in views.iter_mut().zip(&kernel.operands.buffers) {
            let known = buffer
                .shape
                .iter()
                .map(Size::known)
                .chain(buffer.strides.iter().copied());
            for (value, known) in view.sizes.iter_mut().chain(&mut view.strides).zip(known) {
                *value = known.map_or(*value, |known| self.emitter.int(known));
            }
        }
        Self {
            kernel,
            views,
            scalars: self.scalars.clone(),
            ..*self
        }
    }

    /// Stores the operands in a record on the stack: each view's base, sizes and strides, then the scalars.
    pub fn store_arguments(&self) -> Value<'e> {
        let views = (self.views.iter())
            .flat_map(|view| [&[view.base][..], &view.sizes, &view.strides].concat());
        let scalars = self.scalars.iter().flat_map(|scalar| scalar.parts(1));
        self.emitter
            .record(&views.chain(scalars).collect::<Vec<_>>())
    }

    /// Loads `inputs` from what [`store_arguments`](Self::store_arguments) stored.
    pub fn of_record(
        record: Value<'e>,
        target: &'e Target,
        kernel: &'e Kernel,
        sizes: Sizes,
        inputs: &Inputs,
    ) -> Self {
        let (emitter, mut index) = (record.emitter, -1_i64);
        let mut next = |ty, is_needed: bool, known: Option<i64>| {
            index += 1;
            match known {
                _ if !is_needed => emitter.zero(ty),
                Some(known) => emitter.int(known),
                None => record.offset(Ty::I64, index).load(ty, 1, None),
            }
        };
        let (is_particular, mut views) = (sizes == Sizes::Particular, Vec::new());
        for (id, buffer) in kernel.operands.buffers.iter().enumerate() {
            let is_needed = inputs.buffers.contains(&id);
            let known_sizes = buffer
                .shape
                .iter()
                .map(|size| size.known().filter(|_| is_particular));
            let known_strides = (buffer.strides.iter())
                .map(|stride| stride.filter(|&stride| is_particular || stride == 1));
            views.push(View {
                base: next(Ty::Pointer, is_needed, None),
                sizes: known_sizes
                    .map(|known| next(Ty::I64, is_needed, known))
                    .collect(),
                strides: known_strides
                    .map(|known| next(Ty::I64, is_needed, known))
                    .collect(),
                streamed: None,
            });
        }
        let scalar = |(id, &ty): (usize, &Ty)| {
            Datum::from_parts(ty, || {
                next(ty.computed_as(), inputs.scalars.contains(&id), None)
            })
        };
        let scalars = kernel
            .operands
            .scalars
            .iter()
            .enumerate()
            .map(scalar)
            .collect();
        Self {
            emitter,
            target,
            kernel,
            views,
            scalars,
        }
    }

    pub fn size(&self, size: &Size) -> Value<'e> {
        self.evaluate(&self.kernel.size(size))
    }

    pub fn product(&self, factors: impl IntoIterator<Item = Value<'e>>) -> Value<'e> {
        (factors.into_iter()).fold(self.emitter.int(1), |product, factor| product * factor)
    }

    pub fn evaluate(&self, formula: &Formula) -> Value<'e> {
        self.evaluate_once(formula, &mut Vec::new())
    }

    /// A formula may hold one term many times, and `known` has those that were computed.
    fn evaluate_once(
        &self,
        formula: &Formula,
        known: &mut Vec<(*const Term, Value<'e>)>,
    ) -> Value<'e> {
        let term = &*formula.0;
        if let Some(&(_, value)) = known.iter().find(|known| std::ptr::eq(known.0, term)) {
            return value;
        }
        let value = match term {
            Term::Int(value) => self.emitter.int(*value),
            Term::Flag(value) => self.emitter.flag(*value),
            Term::Scalar(id) => self.scalars[*id].real().resize(Ty::I64),
            Term::Size(buffer, dim) => self.views[*buffer].sizes[*dim],
            Term::Stride(buffer, dim) => self.views[*buffer].strides[*dim],
            Term::Address(buffer) => self.views[*buffer].base.as_integer(),
            Term::Select(test, a, b) => {
                let [test, a, b] = [test, a, b].map(|part| self.evaluate_once(part, known));
                test.select(a, b)
            }
            Term::Binary(operator, a, b) => {
                let [a, b] = [a, b].map(|part| self.evaluate_once(part, known));
                match operator {
                    Operator::Add => a + b,
                    Operator::Sub => a - b,
                    Operator::Mul => a * b,
                    Operator::Div => a / b,
                    Operator::Rem => a % b,
                    Operator::Min => a.min(b),
                    Operator::Max => a.max(b),
                    Operator::Less => a.lt(b),
                    Operator::Equal => a.eq(b),
                    Operator::And => a & b,
                    Operator::Or => a | b,
                }
            }
        };
        known.push((term, value));
        value
    }
}
