//! Steps that slice, reshape, pad and join tensors, and take the same views of memrefs.

use itertools::{Itertools, izip};

use super::types::{Dim, Kind, Layout, Ty, Var, list, pick, projection, types};
use super::{Generator, Step};

pub const STEPS: &[Step] = &[
    |g| g.slice(&g.array()).map(drop),
    |g| g.insert_slice(&g.subject(&[Kind::Tensor])).map(drop),
    Generator::insert_into_larger,
    Generator::expand,
    Generator::collapse,
    Generator::cast,
    Generator::pad,
    Generator::concat,
    Generator::reshape,
    Generator::generate,
    Generator::gather_scalars,
    Generator::transposed_view,
];

/// The offsets, sizes and strides of a slice.
struct Window {
    offsets: Vec<Dim>,
    sizes: Vec<Dim>,
    strides: Vec<Dim>,
    /// The dimensions that remain in a slice of lower rank.
    kept: Vec<usize>,
}

impl Generator {
    fn window(&self, whole: &Ty) -> Window {
        let (mut offsets, mut sizes, mut strides, mut kept) = (vec![], vec![], vec![], vec![]);
        for (d, dim) in whole.dims.iter().enumerate() {
            let stride = self.one_of(&[1, 1, 1, 1, 2, 3]);
            let most = dim.size.div_ceil(stride);
            let size = self.one_of(&[
                most,
                most,
                most.min(1),
                self.between(0, most),
                self.between(most / 2, most),
            ]);
            let slack = dim.size.saturating_sub(size.saturating_sub(1) * stride + 1);
            // The verifier refuses a static offset of zero into a static size of zero.
            let offset = self.dim(self.one_of(&[0, slack, self.between(0, slack)]));
            offsets.push(Dim {
                dynamic: offset.dynamic || dim.size == 0,
                ..offset
            });
            strides.push(if self.chance(0.7) {
                Dim::fixed(stride)
            } else {
                self.dim(stride)
            });
            if size == 1 && self.chance(0.5) {
                sizes.push(Dim::fixed(1));
            } else {
                sizes.push(self.dim(size));
                kept.push(d);
            }
        }
        Window {
            offsets,
            sizes,
            strides,
            kept,
        }
    }

    fn spell(&self, window: &Window) -> String {
        [&window.offsets, &window.sizes, &window.strides]
            .map(|dims| format!("[{}]", self.mixed(dims)))
            .join(" ")
    }

    /// Defines a tensor made from `x`, or a view of it.
    fn derive(&self, x: &Var, ty: &Ty, text: String) -> Var {
        let var = self.temporary(ty, text);
        self.offer(Var {
            buffer: x.buffer,
            ..var
        })
    }

    pub fn slice(&self, x: &Var) -> Option<Var> {
        self.below(x.ty.rank())?;
        let window = self.window(&x.ty);
        let mut ty = x.ty.with_dims(pick(&window.sizes, &window.kept));
        let mut op = "tensor.extract_slice";
        if x.ty.kind == Kind::MemRef {
            let whole = x.ty.strided();
            let scaled = |dims: &[Dim]| {
                izip!(dims, &whole.strides)
                    .map(|(dim, &stride)| times(dim.stated(), stride))
                    .collect_vec()
            };
            let offset = scaled(&window.offsets)
                .into_iter()
                .chain([whole.offset])
                .sum();
            ty.layout = Some(Layout {
                strides: pick(&scaled(&window.strides), &window.kept),
                offset,
            });
            op = "memref.subview";
            // A stride of zero has no spelling.
            (!whole.strides.contains(&Some(0))).then_some(())?;
        }
        Some(self.derive(
            x,
            &ty,
            format!("{op} {x}{} : {} to {ty}", self.spell(&window), x.ty),
        ))
    }

    pub fn insert_slice(&self, whole: &Var) -> Option<Var> {
        self.below(whole.ty.rank())?;
        let (window, ty) = (self.window(&whole.ty), &whole.ty);
        let (part_type, place) = (
            ty.with_dims(pick(&window.sizes, &window.kept)),
            self.spell(&window),
        );
        let part = if self.chance(0.5) {
            // An update of the same slice, which can be done in place.
            let from = if self.chance(0.7) {
                whole.clone()
            } else {
                self.any(ty)
            };
            self.changed(&self.define(
                &part_type,
                format!("tensor.extract_slice {from}{place} : {ty} to {part_type}"),
            ))
        } else {
            self.any(&part_type)
        };
        Some(self.define(
            ty,
            format!("tensor.insert_slice {part} into {whole}{place} : {part_type} into {ty}"),
        ))
    }

    fn insert_into_larger(&self) -> Option<()> {
        let part = self.subject(&[Kind::Tensor]);
        let mut sizes = part.ty.dims.clone();
        if sizes.is_empty() || self.chance(0.3) {
            sizes.insert(self.between(0, sizes.len()), Dim::fixed(1));
        }
        let some = |choices: &[usize]| {
            sizes
                .iter()
                .map(|_| self.dim(self.one_of(choices)))
                .collect_vec()
        };
        let (offsets, strides) = (some(&[0, 0, 1, 2]), some(&[1, 1, 1, 2]));
        let whole = izip!(&offsets, &sizes, &strides).map(|(offset, dim, stride)| {
            offset.size + dim.size.saturating_sub(1) * stride.size + self.one_of(&[1, 1, 2, 4])
        });
        let ty = self.limited(self.shaped(Kind::Tensor, part.ty.element, &whole.collect_vec()))?;
        let whole = self.destination(&ty, &[], true);
        let place = self.spell(&Window {
            offsets,
            sizes,
            strides,
            kept: Vec::new(),
        });
        self.define(
            &whole.ty,
            format!(
                "tensor.insert_slice {part} into {whole}{place} : {} into {}",
                part.ty, whole.ty
            ),
        );
        Some(())
    }

    /// The type, unless it is too large to interpret quickly.
    pub fn limited(&self, ty: Ty) -> Option<Ty> {
        (ty.count() <= self.most_elements && ty.rank() <= 5).then_some(ty)
    }

    fn expand(&self) -> Option<()> {
        let x = self.array();
        let (mut dims, mut groups, mut strides) = (Vec::new(), Vec::new(), Vec::new());
        for (&dim, stride) in x.ty.dims.iter().zip(x.ty.strided().strides) {
            let mut parts = vec![dim];
            if self.chance(0.6) {
                let factor = self.one_of(
                    &(1..=dim.size.max(1))
                        .filter(|f| dim.size % f == 0)
                        .collect_vec(),
                );
                parts = vec![
                    Dim {
                        size: dim.size / factor,
                        ..dim
                    },
                    Dim {
                        size: factor,
                        dynamic: dim.dynamic && self.chance(0.3),
                    },
                ];
                parts.rotate_left(self.between(0, 1));
                strides.push(times(stride, parts[1].stated()));
            }
            strides.push(stride);
            groups.push(format!("[{}]", list(dims.len()..dims.len() + parts.len())));
            dims.extend(parts);
        }
        self.below(dims.len() - x.ty.rank())?;
        let mut ty = self.limited(x.ty.with_dims(dims))?;
        if let Some(layout) = &x.ty.layout {
            self.below(ty.count())?;
            ty.layout = Some(Layout {
                strides,
                offset: layout.offset,
            });
        }
        let (dialect, groups, sizes) = (ty.dialect(), list(groups), self.mixed(&ty.dims));
        self.derive(
            &x,
            &ty,
            format!(
                "{dialect}.expand_shape {x} [{groups}] output_shape [{sizes}] : {} into {ty}",
                x.ty
            ),
        );
        Some(())
    }

    fn collapse(&self) -> Option<()> {
        let x = self.array();
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for d in 0..x.ty.rank() {
            match groups.last_mut() {
                Some(group) if self.chance(0.6) => group.push(d),
                _ => groups.push(vec![d]),
            }
        }
        if x.ty.is_static() && x.ty.count() == 1 && self.chance(0.5) {
            groups.clear();
        }
        (groups.len() < x.ty.rank() && x.ty.layout.is_none()).then_some(())?;
        let merged = groups
            .iter()
            .map(|group| x.ty.with_dims(pick(&x.ty.dims, group)));
        let ty = x.ty.with_dims(
            merged
                .map(|group| Dim {
                    size: group.count(),
                    dynamic: !group.is_static(),
                })
                .collect(),
        );
        self.derive(
            &x,
            &ty,
            format!(
                "{}.collapse_shape {x} {groups:?} : {} into {ty}",
                ty.dialect(),
                x.ty
            ),
        );
        Some(())
    }

    fn cast(&self) -> Option<()> {
        let mut x = self.array();
        let mut ty = x.ty.with_dims(
            x.ty.dims
                .iter()
                .map(|&dim| Dim {
                    dynamic: self.chance(0.5),
                    ..dim
                })
                .collect(),
        );
        if ty.kind == Kind::MemRef && (x.ty.layout.is_some() || self.chance(0.4)) {
            ty.layout = Some(Layout::unknown(ty.rank()));
        }
        let (dialect, mut from) = (ty.dialect(), x.ty.to_string());
        if self.depth.get() == 0 && self.chance(0.1) {
            let unranked = format!("{dialect}<*x{}>", ty.element);
            x.id = self
                .temporary(&ty, format!("{dialect}.cast {x} : {from} to {unranked}"))
                .id;
            from = unranked;
        }
        self.derive(&x, &ty, format!("{dialect}.cast {x} : {from} to {ty}"));
        Some(())
    }

    fn transposed_view(&self) -> Option<()> {
        let x = Some(self.array())
            .filter(|x| x.ty.kind == Kind::MemRef && x.ty.rank() > 1 && x.ty.count() > 0)?;
        let (order, whole) = (self.permutation(x.ty.rank()), x.ty.strided());
        let mut ty = x.ty.with_dims(pick(&x.ty.dims, &order));
        ty.layout = Some(Layout {
            strides: pick(&whole.strides, &order),
            ..whole
        });
        let map = projection(order.len(), &order);
        self.derive(
            &x,
            &ty,
            format!(
                "memref.transpose {x} {} : {} to {ty}",
                &map["affine_map<".len()..map.len() - 1],
                x.ty
            ),
        );
        Some(())
    }

    /// A region that yields an element for each index of a tensor.
    fn element_region(&self, ty: &Ty, constant: Option<Var>) -> String {
        let index = ty
            .dims
            .iter()
            .map(|_| self.fresh(&Ty::scalar("index")))
            .collect_vec();
        self.block(&index, || {
            let value = constant.unwrap_or_else(|| self.element_from(ty.element, &index));
            self.line(format!("tensor.yield {}", value.typed()));
        })
    }

    fn pad(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor]);
        self.below(x.ty.rank())?;
        let amounts = || {
            x.ty.dims
                .iter()
                .map(|_| Dim {
                    size: self.one_of(&[0, 0, 1, 1, 2, 3]),
                    dynamic: self.chance(self.dynamic_share / 2.0),
                })
                .collect_vec()
        };
        let (low, high) = (amounts(), amounts());
        let dims = izip!(&low, &x.ty.dims, &high).map(|(a, b, c)| Dim {
            size: a.size + b.size + c.size,
            dynamic: a.dynamic || b.dynamic || c.dynamic,
        });
        let ty = self.limited(x.ty.with_dims(dims.collect()))?;
        let constant = self.chance(0.8).then(|| {
            if self.chance(0.5) {
                self.zero(ty.element)
            } else {
                self.scalar(ty.element)
            }
        });
        let (nofold, low, high) = (
            self.maybe(0.1, "nofold"),
            self.mixed(&low),
            self.mixed(&high),
        );
        self.define(
            &ty,
            format!(
                "tensor.pad {x} {nofold} low[{low}] high[{high}] {} : {} to {ty}",
                self.element_region(&ty, constant),
                x.ty
            ),
        );
        Some(())
    }

    fn generate(&self) -> Option<()> {
        let ty = self.random_type(Kind::Tensor);
        self.below(ty.rank())?;
        self.define(
            &ty,
            format!(
                "tensor.generate {} {} : {ty}",
                self.dynamic_sizes(&ty),
                self.element_region(&ty, None)
            ),
        );
        Some(())
    }

    fn gather_scalars(&self) -> Option<()> {
        let ty = Ty::fixed(
            Kind::Tensor,
            self.element(),
            &self.sizes(self.between(0, 2), 6),
        );
        let elements = list((0..ty.count()).map(|_| self.scalar(ty.element)));
        self.define(&ty, format!("tensor.from_elements {elements} : {ty}"));
        Some(())
    }

    fn concat(&self) -> Option<()> {
        let mut parts = vec![self.subject(&[Kind::Tensor])];
        let first = parts[0].ty.clone();
        let (d, mut sizes) = (self.below(first.rank())?, first.sizes());
        for _ in 0..self.between(0, 2) {
            sizes[d] = self.one_of(&[first.dims[d].size, self.between(0, 4)]);
            parts.insert(
                self.between(0, parts.len()),
                self.sized(Kind::Tensor, first.element, &sizes),
            );
        }
        sizes[d] = parts.iter().map(|part| part.ty.dims[d].size).sum();
        let ty = self.limited(self.shaped(Kind::Tensor, first.element, &sizes))?;
        self.define(
            &ty,
            format!(
                "tensor.concat dim({d}) {} : ({}) -> {ty}",
                list(&parts),
                types(&parts)
            ),
        );
        Some(())
    }

    fn reshape(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor]);
        let mut sizes = pick(&x.ty.sizes(), &self.permutation(x.ty.rank()));
        if sizes.is_empty() || self.chance(0.4) {
            sizes = vec![x.ty.count()];
        }
        let (ty, list_type) = (
            self.shaped(Kind::Tensor, x.ty.element, &sizes),
            Ty::fixed(Kind::Tensor, "index", &[sizes.len()]),
        );
        let sizes = list(sizes.iter().map(|&size| self.index(size)));
        let shape = self.temporary(
            &list_type,
            format!("tensor.from_elements {sizes} : {list_type}"),
        );
        self.define(
            &ty,
            format!(
                "tensor.reshape {x}({shape}) : ({}, {list_type}) -> {ty}",
                x.ty
            ),
        );
        Some(())
    }
}

/// A product as MLIR infers it for a layout: zero even if the other factor is unknown.
fn times(a: Option<usize>, b: Option<usize>) -> Option<usize> {
    if a == Some(0) || b == Some(0) {
        Some(0)
    } else {
        Some(a? * b?)
    }
}
