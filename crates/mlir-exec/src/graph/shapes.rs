//! Reads the `tensor` ops that only move elements: reshapes, slices, pads and concatenations.

use mlir_core::{Op, Value};

use super::draft::{Source, TensorId, View};
use super::program::{Padding, row_major};
use super::run::{Elements, Known, Run, zero};
use crate::ir::{Emitter, Expr, Subject};
use crate::model::{Access, Index, Kind};
use crate::read::tensors::tensor_type;
use crate::report::Origin;

fn is_empty(sizes: &[Expr]) -> bool {
    sizes
        .iter()
        .any(|size| size.known().is_some_and(|size| size < 1))
}

/// For each of the sizes of a slice, whether the `small` tensor has that dimension.
fn kept_dimensions(emit: &Emitter<'_>, op: &Subject, small: Value<'_>) -> Option<Vec<bool>> {
    let mut shape = emit.shape(small.id()).ok()??.into_iter().peekable();
    let sizes = emit.numbers(op, "static_sizes").ok()?;
    Some(
        sizes
            .into_iter()
            .map(|size| shape.next_if_eq(&size).is_some())
            .collect(),
    )
}

fn keep<T>(all: impl IntoIterator<Item = T>, kept: &[bool]) -> Vec<T> {
    all.into_iter()
        .zip(kept)
        .filter(|pair| *pair.1)
        .map(|pair| pair.0)
        .collect()
}

impl Run {
    pub fn read_tensor_op(&mut self, emit: &Emitter<'_>, subject: &Subject) -> Option<()> {
        let op = emit.ctx.op(subject.id).ok()?;
        let (element, shape) = tensor_type(emit.ctx, op.result(0).ok()?)?;
        if op
            .operands()
            .any(|operand| self.inlined.contains(&operand.id()))
        {
            return None;
        }
        let stated = |dynamic: &mut dyn Iterator<Item = Expr>| {
            let size = |&size: &i64| {
                if size < 0 {
                    dynamic.next()
                } else {
                    Some(size.into())
                }
            };
            shape
                .iter()
                .map(size)
                .collect::<Option<Vec<_>>>()
                .filter(|sizes| !is_empty(sizes))
        };
        let source = op.operand(0).ok().and_then(|source| self.lookup(source));
        let known = match op.name() {
            // It may hold anything.
            "tensor.empty" => Known {
                element,
                sizes: stated(&mut op.operands().map(Expr::of))?,
                elements: Elements::Splat(zero(element)),
            },
            "tensor.cast" => source?,
            "tensor.collapse_shape" => {
                let (source, groups) = (source?, emit.groups(subject).ok()?);
                let size = |group: &Vec<usize>| {
                    Expr::product(group.iter().map(|&dim| source.sizes[dim].clone()))
                };
                let sizes = groups.iter().map(size).collect();
                self.reshape(
                    source,
                    sizes,
                    (0..).zip(groups).map(|(dim, group)| [group, vec![dim]]),
                )
            }
            "tensor.expand_shape" => {
                let [sizes] = emit
                    .mixed_lists(subject, ["static_output_shape"], 1)
                    .ok()
                    .filter(|[sizes]| !is_empty(sizes))?;
                let groups = (0..).zip(emit.groups(subject).ok()?);
                self.reshape(
                    source?,
                    sizes,
                    groups.map(|(dim, group)| [vec![dim], group]),
                )
            }
            "tensor.reshape" => {
                let list = op
                    .operand(1)
                    .ok()?
                    .defining_op()
                    .filter(|list| list.name() == "tensor.from_elements");
                let given = list
                    .into_iter()
                    .flat_map(Op::operands)
                    .zip(&shape)
                    .filter(|given| *given.1 < 0);
                let index = mlir_core::Type::index(emit.ctx);
                let given = given.filter(|given| !self.makes(given.0));
                let sizes = stated(
                    &mut given.map(|(size, _)| Expr::of(size).convert("arith.index_cast", index)),
                )?;
                let source = source?;
                let all = [source.sizes.len(), sizes.len()].map(|rank| (0..rank).collect());
                self.reshape(source, sizes, [all].into_iter())
            }
            "tensor.extract_slice" => self.slice(emit, subject, source?)?,
            "tensor.insert_slice" => self.insert(emit, subject, source?)?,
            "tensor.pad" => self.pad(emit, subject, source?)?,
            "tensor.concat" => self.concatenate(op)?,
            _ => return None,
        };
        self.define(op, known)
    }

    fn reshape(
        &mut self,
        source: Known,
        sizes: Vec<Expr>,
        groups: impl Iterator<Item = [Vec<usize>; 2]>,
    ) -> Known {
        let from = match source.elements {
            Elements::Splat(_) | Elements::View(View { strides: None, .. }) => {
                return Known { sizes, ..source };
            }
            Elements::View(_) => {
                let view = self.tensor(&source);
                let copy = self
                    .draft
                    .add(source.element, &source.sizes, Source::Written);
                self.draft.copy(self.draft.whole(view), copy, None);
                copy
            }
            Elements::Computed(tensor) => tensor,
        };
        let (draft, to) = (&mut self.draft, sizes.iter());
        let axes = [
            draft.tensors[from].axes.clone(),
            to.map(|size| draft.axes.add(size.clone())).collect(),
        ];
        let group = |dims: [Vec<usize>; 2]| {
            [0, 1].map(|side| Vec::from_iter(dims[side].iter().map(|&dim| axes[side][dim])))
        };
        let reshaped = Source::Reshaped(from, groups.map(group).collect());
        let tensor = draft.add_with_axes(source.element, axes[1].clone(), reshaped);
        Known {
            sizes,
            elements: Elements::Computed(tensor),
            ..source
        }
    }

    fn slice(&mut self, emit: &Emitter<'_>, op: &Subject, source: Known) -> Option<Known> {
        let [starts, sizes, steps] = emit.slice_parts(op, 1).ok()?;
        let kept = kept_dimensions(emit, op, emit.ctx.value(op.results[0]).ok()?)?;
        let steps: Vec<_> = steps
            .iter()
            .map(|step| step.known().filter(|&step| step > 0))
            .collect::<Option<_>>()?;
        let (element, small) = (source.element, keep(sizes.iter().cloned(), &kept));
        let elements = match source.elements {
            _ if is_empty(&sizes) => return None,
            Elements::Splat(number) => Elements::Splat(number),
            Elements::View(View {
                memory,
                offset,
                strides,
            }) => {
                let strides = strides.unwrap_or_else(|| row_major(&source.sizes));
                let offset = (starts.iter().zip(&strides))
                    .fold(offset, |sum, (start, stride)| sum + start * stride);
                let strides = keep(
                    strides
                        .iter()
                        .zip(steps)
                        .map(|(stride, step)| stride * step),
                    &kept,
                );
                Elements::View(View {
                    memory,
                    offset,
                    strides: Some(strides),
                })
            }
            Elements::Computed(buffer) => {
                let (mut indices, mut loops) = (Vec::new(), 0..);
                for (dim, (start, step)) in starts.iter().zip(steps).enumerate() {
                    let mut index = Index::constant(start.known()?);
                    index.terms.extend(
                        kept[dim]
                            .then(|| loops.next())
                            .flatten()
                            .map(|level| (level, step)),
                    );
                    index.partial = !(kept[dim]
                        && index.constant == 0
                        && step == 1
                        && sizes[dim].is_same(&source.sizes[dim]));
                    indices.push(index);
                }
                let tensor = self.draft.add(element, &small, Source::Written);
                self.draft.copy(Access { buffer, indices }, tensor, None);
                Elements::Computed(tensor)
            }
        };
        Some(Known {
            element,
            sizes: small,
            elements,
        })
    }

    /// States that `part` is in `whole` at these starts and steps. `None` is for a whole dimension.
    fn place(
        &mut self,
        op: Op<'_>,
        part: &Known,
        whole: TensorId,
        ranges: Vec<Option<(Expr, i64)>>,
    ) {
        let (from, draft) = (self.tensor(part), &mut self.draft);
        let axes = draft.tensors[from].axes.clone();
        for ((&own, &outer), range) in axes.iter().zip(&draft.tensors[whole].axes).zip(&ranges) {
            match range {
                None => draft.axes.join(own, outer),
                Some(_) => [own, outer]
                    .into_iter()
                    .for_each(|axis| draft.axes.pin(axis)),
            }
        }
        let ranges = ranges
            .into_iter()
            .map(|range| range.unwrap_or((0.into(), 1)))
            .collect();
        let to = draft.add_with_axes(part.element, axes, Source::Part(whole, ranges));
        draft.copy(draft.whole(from), to, Some(Origin::of(op.context(), op)));
    }

    fn padded(
        &mut self,
        op: Op<'_>,
        part: &Known,
        sizes: Vec<Expr>,
        ranges: Vec<Option<(Expr, i64)>>,
        (value, edges): (Kind, Option<Vec<[Expr; 2]>>),
    ) -> Known {
        let array = self.draft.add(part.element, &sizes, Source::Written);
        let spacing = |range: &Option<(Expr, i64)>| {
            (range.as_ref())
                .and_then(|(start, step)| Some([start.known()?, *step]))
                .unwrap_or([0, 1])
        };
        self.draft.paddings.push(Padding {
            grid: ranges.iter().map(spacing).collect(),
            array,
            value,
            edges,
        });
        self.place(op, part, array, ranges);
        Known {
            element: part.element,
            sizes,
            elements: Elements::Computed(array),
        }
    }

    fn pad(&mut self, emit: &Emitter<'_>, subject: &Subject, source: Known) -> Option<Known> {
        let op = emit.ctx.op(subject.id).ok()?;
        let [lows, highs] = emit
            .mixed_lists(subject, ["static_low", "static_high"], 1)
            .ok()?;
        let end = op
            .body()
            .ok()?
            .ops()
            .next()
            .filter(|first| first.is_terminator())?;
        let value = end.operand(0).ok().filter(|value| {
            !op.body()
                .is_ok_and(|body| body.arguments().any(|argument| argument == *value))
        })?;
        let edges: Vec<_> = lows.into_iter().zip(highs).map(<[Expr; 2]>::from).collect();
        if edges
            .iter()
            .flatten()
            .any(|edge| edge.known().is_none_or(|edge| edge < 0))
        {
            return None;
        }
        let is_padded = |edges: &[Expr; 2]| edges.iter().any(|edge| edge.known() != Some(0));
        let sizes = (source.sizes.iter().zip(&edges))
            .map(|(size, [low, high])| size + (low + high))
            .collect();
        let ranges = edges
            .iter()
            .map(|edges| is_padded(edges).then(|| (edges[0].clone(), 1)))
            .collect();
        let value = self.scalar(value)?;
        Some(self.padded(op, &source, sizes, ranges, (value, Some(edges))))
    }

    /// Only into a splat. Any other tensor is better updated in place.
    fn insert(&mut self, emit: &Emitter<'_>, subject: &Subject, source: Known) -> Option<Known> {
        let op = emit.ctx.op(subject.id).ok()?;
        let Known {
            sizes: outer,
            elements: Elements::Splat(value),
            ..
        } = self.lookup(op.operand(1).ok()?)?
        else {
            return None;
        };
        let [starts, sizes, steps] = emit.slice_parts(subject, 2).ok()?;
        let is_updated = op
            .result(0)
            .ok()?
            .uses()
            .any(|usage| !usage.user.name().starts_with("linalg."));
        if is_updated || sizes.len() != source.sizes.len() || is_empty(&sizes) {
            return None;
        }
        let mut ranges = Vec::new();
        for (dim, (start, step)) in starts.into_iter().zip(steps).enumerate() {
            let step = step.known().filter(|&step| step > 0)?;
            let is_whole = start.known() == Some(0) && step == 1 && sizes[dim].is_same(&outer[dim]);
            ranges.push((!is_whole).then_some((start, step)));
        }
        Some(self.padded(op, &source, outer, ranges, (value, None)))
    }

    fn concatenate(&mut self, op: Op<'_>) -> Option<Known> {
        let joined = op.attribute("dim")?.to_i64(op.context()).ok()? as usize;
        let parts = op
            .operands()
            .map(|part| self.lookup(part))
            .collect::<Option<Vec<_>>>()?;
        let (element, mut sizes) = (parts[0].element, parts[0].sizes.clone());
        sizes[joined] = parts
            .iter()
            .fold(0.into(), |sum: Expr, part| sum + &part.sizes[joined]);
        let (whole, mut start) = (
            self.draft.add(element, &sizes, Source::Written),
            Expr::from(0),
        );
        for part in &parts {
            let ranges = (0..sizes.len()).map(|dim| (dim == joined).then(|| (start.clone(), 1)));
            self.place(op, part, whole, ranges.collect());
            start = start + &part.sizes[joined];
        }
        Some(Known {
            element,
            sizes,
            elements: Elements::Computed(whole),
        })
    }
}
