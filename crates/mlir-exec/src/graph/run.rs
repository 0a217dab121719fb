//! Reads a run of tensor ops, with nothing but scalar arithmetic and checks between them.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use mlir_core::{Attribute, AttributeKind, Context, Op, OpId, Value, ValueId, ValueOwner};

use super::draft::{Draft, Source, TensorId, View};
use super::program::{Memory, Scalar};
use crate::ir::{Expr, constant};
use crate::model::{Access, Builder, Kind, Nest, Node, Opcode, ScalarId, Size, Ty};
use crate::read;
use crate::read::tensors::{Structured, number, structured, tensor_type};
use crate::report::Origin;

/// A body computes again the scalars that come from the run's own tensors, up to this many.
const MOST_INLINED: usize = 400;

/// What is known of a tensor value.
#[derive(Clone)]
pub(super) struct Known {
    pub element: Ty,
    pub sizes: Vec<Expr>,
    pub elements: Elements,
}

/// Only a computed tensor has axes. Each use of another gets its own, so it does not tie its users together.
#[derive(Clone)]
pub(super) enum Elements {
    /// One number everywhere.
    Splat(Kind),
    View(View),
    Computed(TensorId),
}

#[derive(Default)]
pub(super) struct Run {
    pub draft: Draft,
    /// It outlasts the run, for the values that are not computed.
    pub known: HashMap<ValueId, Known>,
    /// The ops that the run stands for, and the scalar ops that need their results.
    pub ops: Vec<OpId>,
    /// The results of those scalar ops.
    pub inlined: Rc<HashSet<ValueId>>,
    scalars: HashMap<ValueId, ScalarId>,
}

/// Whether bufferization might let an op update `tensor` in place.
fn may_be_updated(tensor: Value<'_>) -> bool {
    let ValueOwner::Argument(block, index) = tensor.owner() else {
        return true;
    };
    let (ctx, function) = (tensor.context(), block.owner());
    let marks = function
        .attribute("arg_attrs")
        .and_then(|all| all.to_array(ctx).ok()?.get(index)?.to_text(ctx).ok());
    marks.is_none_or(|marks| !marks.contains("bufferization.writable = false"))
}

pub(super) fn zero(ty: Ty) -> Kind {
    if ty.is_int() {
        Kind::Int(0)
    } else {
        Kind::float(0.0)
    }
}

impl Run {
    /// A run that follows this one.
    pub fn next(&mut self) -> Self {
        let mut known = std::mem::take(&mut self.known);
        self.known = known
            .extract_if(|_, known| matches!(known.elements, Elements::Computed(_)))
            .collect();
        Self {
            known,
            ..Self::default()
        }
    }

    /// Whether `value` exists only once the run has ended.
    pub fn makes(&self, value: Value<'_>) -> bool {
        let known = self.known.get(&value.id());
        known.is_some_and(|known| matches!(known.elements, Elements::Computed(_)))
            || self.inlined.contains(&value.id())
    }

    pub fn lookup(&self, value: Value<'_>) -> Option<Known> {
        if let Some(known) = self.known.get(&value.id()) {
            return Some(known.clone());
        }
        let (ctx, (element, shape)) = (value.context(), tensor_type(value.context(), value)?);
        let literal = (value
            .defining_op()
            .filter(|op| op.name() == "arith.constant"))
        .and_then(|op| op.attribute("value"));
        let view = |memory| {
            Elements::View(View {
                memory,
                offset: 0.into(),
                strides: None,
            })
        };
        let elements = match literal.map(|literal| (literal, literal.kind(ctx))) {
            Some((_, Ok(AttributeKind::DenseElements(all)))) if all.is_splat() => {
                let first = all
                    .get(0)
                    .ok()
                    .and_then(|first: Attribute| number(ctx, first));
                first.map_or_else(|| view(Memory::Outside(value.id())), Elements::Splat)
            }
            Some((
                literal,
                Ok(
                    AttributeKind::DenseElements(_)
                    | AttributeKind::DenseResource { bytes: Some(_), .. },
                ),
            )) => view(Memory::Constant(literal)),
            _ => view(Memory::Outside(value.id())),
        };
        let sizes = (0..shape.len()).map(|dim| Expr::size(value, dim)).collect();
        Some(Known {
            element,
            sizes,
            elements,
        })
    }

    /// The tensor for one use of a value.
    pub fn tensor(&mut self, known: &Known) -> TensorId {
        let (draft, element) = (&mut self.draft, known.element);
        match &known.elements {
            Elements::Computed(tensor) => *tensor,
            Elements::View(view) => draft.add(element, &known.sizes, Source::View(view.clone())),
            Elements::Splat(number) => {
                let (tensor, mut builder) = (
                    draft.add(element, &known.sizes, Source::Written),
                    Builder::default(),
                );
                let value = builder.push(element, number.clone());
                let nest = builder.elementwise(
                    vec![Size::Known(0); known.sizes.len()],
                    draft.whole(tensor),
                    value,
                );
                draft.state(nest, draft.tensors[tensor].axes.clone(), None);
                tensor
            }
        }
    }

    /// Notes what the only result of `op` is.
    pub fn define(&mut self, op: Op<'_>, mut known: Known) -> Option<()> {
        let result = op.result(0).ok()?;
        for (dim, size) in known.sizes.iter_mut().enumerate() {
            let stated = Expr::size(result, dim);
            if stated.known().is_some() {
                *size = stated;
            }
        }
        if let Elements::Computed(tensor) = known.elements {
            for (&axis, size) in self.draft.tensors[tensor].axes.iter().zip(&known.sizes) {
                let stated = self.draft.axes.add(size.clone());
                self.draft.axes.join(axis, stated);
            }
            self.ops.push(op.id());
        }
        self.known.insert(result.id(), known);
        Some(())
    }

    /// Takes a scalar op that needs a result of the run, if bodies can compute it for themselves.
    pub fn inline(&mut self, op: Op<'_>) -> Option<()> {
        let (ctx, result) = (op.context(), op.result(0).ok()?);
        let is_pure = match op.name() {
            "tensor.extract" => op.operand_count() == 1,
            name => Opcode::named(name).is_some_and(|opcode| !opcode.may_trap()),
        };
        let fits = is_pure
            && self.inlined.len() < MOST_INLINED
            && read::element_type(ctx, result.ty()).is_ok();
        (fits && op.operands().any(|operand| self.makes(operand))).then(|| {
            Rc::make_mut(&mut self.inlined).insert(result.id());
            self.ops.push(op.id());
        })
    }

    /// The node for a scalar from outside.
    pub fn scalar(&mut self, value: Value<'_>) -> Option<Kind> {
        let (ctx, ty) = (
            value.context(),
            read::element_type(value.context(), value.ty()).ok()?,
        );
        let literal = value
            .defining_op()
            .filter(|op| op.name() == "arith.constant");
        let number = literal.and_then(|op| number(ctx, op.attribute("value")?));
        number
            .or_else(|| (!self.makes(value)).then(|| Kind::Scalar(self.scalar_id(ty, value.id()))))
    }

    fn scalar_id(&mut self, ty: Ty, value: ValueId) -> ScalarId {
        let add = || {
            self.draft
                .program
                .add_scalar(ty, Scalar::Value(value.into()))
        };
        *self.scalars.entry(value).or_insert_with(add)
    }

    pub fn read_linalg(&mut self, op: Op<'_>, checked: bool) -> Option<()> {
        let ctx = op.context();
        let read = structured(op, checked, &self.inlined)?;
        let outs: Vec<_> = op
            .operands()
            .skip(op.operand_count() - op.result_count())
            .collect();
        let outs = outs
            .into_iter()
            .map(|out| self.lookup(out))
            .collect::<Option<Vec<_>>>()?;
        let is_fresh = |known: &Known| match &known.elements {
            Elements::View(View {
                memory: Memory::Outside(value),
                ..
            }) => !ctx.value(*value).is_ok_and(may_be_updated),
            _ => true,
        };
        if !outs.iter().all(is_fresh) || !writes_each_element(&read) {
            return None;
        }
        let first = &read.nest.graph[read.nest.outputs[0].value].kind;
        if let ([out], Kind::Int(_) | Kind::Float(_)) = (&outs[..], first)
            && read.nest.is_straight()
            && !read.nest.is_reduction()
            && !op.operands().any(|operand| self.makes(operand))
        {
            return self.define(
                op,
                Known {
                    elements: Elements::Splat(first.clone()),
                    ..out.clone()
                },
            );
        }
        let value = |source: &read::Source| match source {
            read::Source::Value(value) => self.lookup(ctx.value(*value).ok()?),
            _ => None,
        };
        let operands = read
            .reader
            .buffers
            .iter()
            .map(value)
            .collect::<Option<Vec<_>>>()?;
        let mut loops = Vec::new();
        for level in read.nest.loops() {
            let sizes = read
                .accesses
                .iter()
                .flat_map(|access| access.indices.iter().zip(&operands[access.buffer].sizes));
            let sizes = sizes
                .filter(|(index, _)| index.as_loop() == Some(level))
                .map(|(_, size)| size);
            loops.push(
                self.draft
                    .axes
                    .add(sizes.min_by_key(|size| size.known().is_none())?.clone()),
            );
        }
        let mut nest = self.adopt(&read, &operands);
        for ((output, out), result) in nest.outputs.iter_mut().zip(outs).zip(op.results()) {
            let tensor = self.draft.add(out.element, &out.sizes, Source::Written);
            output.access.buffer = tensor;
            self.known.insert(
                result.id(),
                Known {
                    elements: Elements::Computed(tensor),
                    ..out
                },
            );
        }
        self.draft.state(nest, loops, Some(Origin::of(ctx, op)));
        self.ops.push(op.id());
        Some(())
    }

    /// The nest of `read`, with the draft's numbers for what it reads.
    fn adopt(&mut self, read: &Structured, operands: &[Known]) -> Nest {
        let sources = read
            .reader
            .scalars
            .iter()
            .zip(&read.reader.operands.scalars);
        let scalars: Vec<_> = (sources.map(|(source, &ty)| match *source {
            read::Source::Site(site) => {
                (self.draft.program).add_scalar(ty, Scalar::Value(site.into()))
            }
            read::Source::Division(location, bits) => self
                .draft
                .program
                .add_scalar(ty, Scalar::Division(location, bits)),
            read::Source::Value(value) | read::Source::Result(value) => self.scalar_id(ty, value),
        }))
        .collect();
        read.nest.rebuilt(&mut |builder, Node { ty, kind }| {
            let kind = match kind.clone() {
                Kind::Scalar(id) => Kind::Scalar(scalars[id]),
                Kind::Apply(mut operation, arguments) => {
                    operation.site = operation.site.map(|site| scalars[site]);
                    Kind::Apply(operation, arguments)
                }
                Kind::Size(Size::Dim(buffer, dim)) => {
                    Kind::Size(self.draft.program.size(&operands[buffer].sizes[dim]))
                }
                Kind::Read(Access { buffer, .. }) | Kind::Load(buffer, _)
                    if let Elements::Splat(number) = &operands[buffer].elements =>
                {
                    number.clone()
                }
                Kind::Read(Access { buffer, indices }) => Kind::Read(Access {
                    buffer: self.tensor(&operands[buffer]),
                    indices,
                }),
                Kind::Load(buffer, indices) => Kind::Load(self.tensor(&operands[buffer]), indices),
                _ => return None,
            };
            Some(builder.push(*ty, kind))
        })
    }

    /// The size that a `tensor.dim` gives, if its tensor may never be stored.
    pub fn dimension(&self, op: Op<'_>) -> Option<Expr> {
        let (tensor, dim) = (op.operand(0).ok()?, constant(op.operand(1).ok()?)?);
        self.known
            .get(&tensor.id())?
            .sizes
            .get(dim as usize)
            .cloned()
    }

    /// States that `value`, which ops outside the run use, is stored in a tensor of its own.
    pub fn store(&mut self, ctx: &Context, value: ValueId) {
        if let Some(Known {
            elements: Elements::Computed(tensor),
            element,
            ..
        }) = ctx.value(value).ok().and_then(|value| self.lookup(value))
        {
            let axes = self.draft.tensors[tensor].axes.clone();
            let result = self
                .draft
                .add_with_axes(element, axes, Source::Result(value));
            self.draft.copy(self.draft.whole(tensor), result, None);
        }
    }
}

/// Whether the same loops run over all of each output, each over one dimension.
fn writes_each_element(
    Structured {
        nest,
        reader,
        accesses,
    }: &Structured,
) -> bool {
    let shape = |access: &Access| &reader.operands.buffers[access.buffer].shape;
    let is_unit = |level| {
        let mut dims = accesses
            .iter()
            .flat_map(|access| access.indices.iter().zip(shape(access)));
        dims.any(|(index, size)| index.as_loop() == Some(level) && size.known() == Some(1))
    };
    let Some(first) = nest.writes().next() else {
        return false;
    };
    nest.writes().all(|access| {
        let mut dims = access.indices.iter().zip(shape(access)).enumerate();
        nest.loops()
            .all(|level| is_unit(level) || access.uses(level) == first.uses(level))
            && dims.all(|(dim, (index, size))| match index.as_loop() {
                Some(level) => access.dim_of(level) == Some(dim),
                None => index.terms.is_empty() && size.known() == Some(1),
            })
    })
}
