//! Steps that make vectors and compute with them.

use itertools::Itertools;

use super::types::{Kind, Ty, Var, is_float, list, pick, projection};
use super::{Generator, Step};
use crate::case::width;

pub const STEPS: &[Step] = &[
    |g| g.transfer(false),
    |g| g.transfer(true),
    |g| g.transfer(true),
    Generator::access,
    Generator::access_block,
    Generator::rearrange,
    Generator::rearrange,
    Generator::rearrange,
    Generator::reduce_vector,
    Generator::multiply_vectors,
    |g| g.elementwise(&g.subject(&[Kind::Vector])).map(drop),
];

impl Generator {
    pub fn vector(&self, like: &Ty, sizes: &[usize]) -> Var {
        self.any(&Ty::fixed(Kind::Vector, like.element, sizes))
    }

    pub fn mask(&self, sizes: &[usize]) -> Var {
        let ty = Ty::fixed(Kind::Vector, "i1", sizes);
        let bound = |&size: &usize| {
            if self.chance(0.2) {
                self.scalar("index")
            } else {
                self.index(self.between(0, size + 1))
            }
        };
        match self.between(0, 5) {
            0 => self.constant(&ty),
            1 => self.condition(&ty, &[], 0),
            2 => self.temporary(
                &ty,
                format!(
                    "vector.constant_mask [{}] : {ty}",
                    list(sizes.iter().map(|&size| self.between(1, size)))
                ),
            ),
            _ => self.temporary(
                &ty,
                format!(
                    "vector.create_mask {} : {ty}",
                    list(sizes.iter().map(bound))
                ),
            ),
        }
    }

    /// The indices of an array's first element, and the attribute that says a transfer is in bounds.
    fn whole_transfer(&self, rank: usize) -> (String, String) {
        (
            list(vec![self.constant_index(0); rank]),
            format!("{{in_bounds = {:?}}}", vec![true; rank]),
        )
    }

    pub fn new_vector(&self, ty: &Ty) -> Var {
        match self.between(0, 9) {
            0 => self.temporary(
                ty,
                format!(
                    "vector.broadcast {} to {ty}",
                    self.scalar(ty.element).typed()
                ),
            ),
            1 if ty.count() < 9 => self.temporary(
                ty,
                format!(
                    "vector.from_elements {} : {ty}",
                    list((0..ty.count()).map(|_| self.scalar(ty.element)))
                ),
            ),
            2 if ty.rank() == 1 => self.convert(
                &self.temporary(
                    &ty.with_element("index"),
                    format!("vector.step : {}", ty.with_element("index")),
                ),
                ty.element,
            ),
            _ if ty.element == "i1" && self.chance(0.5) => self.mask(&ty.sizes()),
            _ if ty.element == "i1" || !width(ty.element).is_multiple_of(8) => {
                self.convert(&self.new_vector(&ty.with_element("i8")), ty.element)
            }
            _ => {
                let array = self.sized(self.one_of(self.array_kinds), ty.element, &ty.sizes());
                let ((start, in_bounds), padding) =
                    (self.whole_transfer(ty.rank()), self.zero(ty.element));
                self.define(
                    ty,
                    format!(
                        "vector.transfer_read {array}[{start}], {padding} {in_bounds} : {}, {ty}",
                        array.ty
                    ),
                )
            }
        }
    }

    pub fn vector_to_tensor(&self, x: Var) -> Var {
        let x = if x.ty.element == "i1" {
            self.convert(&x, "i8")
        } else {
            x
        };
        let (ty, (start, in_bounds)) = (
            Ty {
                kind: Kind::Tensor,
                ..x.ty.clone()
            },
            self.whole_transfer(x.ty.rank()),
        );
        self.temporary(
            &ty,
            format!(
                "vector.transfer_write {x}, {}[{start}] {in_bounds} : {}, {ty}",
                self.uninitialised(&ty),
                x.ty
            ),
        )
    }

    fn rearrange(&self) -> Option<()> {
        let x = self.subject(&[Kind::Vector]);
        let (from, mut sizes, rank) = (&x.ty, x.ty.sizes(), x.ty.rank());
        let mut element = from.element;
        let leading = |count: usize| {
            self.mixed(
                &from.dims[..count]
                    .iter()
                    .map(|dim| self.dim(self.between(0, dim.size - 1)))
                    .collect_vec(),
            )
        };
        let part_sizes = || {
            from.dims
                .iter()
                .map(|dim| self.between(1, dim.size))
                .collect_vec()
        };
        let offsets = |part: &[usize]| {
            from.dims
                .iter()
                .zip(part)
                .map(|(dim, size)| self.between(0, dim.size - size))
                .collect_vec()
        };
        // `$` stands for the result's type.
        let text = match self.between(0, 10) {
            0 => {
                sizes = pick(&sizes, &self.permutation(rank));
                sizes = self.one_of(&[
                    vec![from.count()],
                    [&[1], &sizes[..]].concat(),
                    [&sizes[..], &[1]].concat(),
                    sizes.clone(),
                ]);
                format!("shape_cast {x} : {from} to $")
            }
            1 => {
                let order = self.permutation(rank);
                sizes = pick(&sizes, &order);
                format!("transpose {x}, {order:?} : {from} to $")
            }
            2 => {
                sizes = self
                    .chance(0.6)
                    .then(|| self.between(1, 3))
                    .into_iter()
                    .chain(
                        sizes
                            .iter()
                            .map(|&size| if size == 1 { self.between(1, 4) } else { size }),
                    )
                    .collect();
                format!("broadcast {x} : {from} to $")
            }
            3 | 4 => {
                let count = self.between(1, rank);
                sizes.drain(..count);
                format!("extract {x}[{}] : $ from {from}", leading(count))
            }
            5 => {
                let count = self.between(1, rank);
                let part = if count == rank {
                    self.scalar(element)
                } else {
                    self.vector(from, &sizes[count..])
                };
                format!(
                    "insert {part}, {x}[{}] : {} into $",
                    leading(count),
                    part.ty
                )
            }
            6 => {
                sizes = part_sizes();
                format!(
                    "extract_strided_slice {x} {{offsets = {:?}, sizes = {sizes:?}, strides = {:?}}} : {from} to $",
                    offsets(&sizes),
                    vec![1; rank]
                )
            }
            7 => {
                let part = self.vector(from, &part_sizes());
                format!(
                    "insert_strided_slice {part}, {x} {{offsets = {:?}, strides = {:?}}} : {} into $",
                    offsets(&part.ty.sizes()),
                    vec![1; rank],
                    part.ty
                )
            }
            8 => {
                let (other, rows) = (self.any(from), 2 * sizes[0]);
                sizes[0] = self.between(1, rows);
                format!(
                    "shuffle {x}, {other} [{}] : {from}, {from}",
                    list((0..sizes[0]).map(|_| self.between(0, rows - 1)))
                )
            }
            9 => {
                sizes[rank - 1] *= 2;
                format!("interleave {x}, {} : {from} -> $", self.any(from))
            }
            _ => {
                element = self.word("i8 i16 i32 i64 f32");
                let bits = sizes[rank - 1] * width(from.element) as usize;
                (from.element != "index" && bits.is_multiple_of(width(element) as usize))
                    .then_some(())?;
                sizes[rank - 1] = bits / width(element) as usize;
                format!("bitcast {x} : {from} to $")
            }
        };
        let ty = Ty::fixed(
            if sizes.is_empty() {
                Kind::Scalar
            } else {
                Kind::Vector
            },
            element,
            &sizes,
        );
        (ty.count() <= 128 && ty.rank() <= 4).then_some(())?;
        self.define(
            &ty,
            format!("vector.{}", text.replace('$', &ty.to_string())),
        );
        Some(())
    }

    fn reduce_vector(&self) -> Option<()> {
        let x = self.subject(&[Kind::Vector]);
        let kind = self.word(if is_float(x.ty.element) {
            "add add mul minnumf maxnumf minimumf maximumf"
        } else {
            "add mul minsi minui maxsi maxui and or xor"
        });
        let (reduced, kept): (Vec<_>, Vec<_>) = (0..x.ty.rank()).partition(|_| self.chance(0.7));
        let ty = Ty::new(
            if kept.is_empty() {
                Kind::Scalar
            } else {
                Kind::Vector
            },
            x.ty.element,
            pick(&x.ty.dims, &kept),
        );
        let start = self.any(&ty);
        let text = match (x.ty.rank(), &reduced[..]) {
            (_, []) => return None,
            (2.., &[along]) if self.chance(0.2) => {
                let attributes = format!(
                    "{{inclusive = {}, reduction_dim = {along} : i64}}",
                    self.chance(0.5)
                );
                self.define_all(
                    &[x.ty.clone(), ty.clone()],
                    format!(
                        "vector.scan <{kind}>, {x}, {start} {attributes} : {}, {ty}",
                        x.ty
                    ),
                );
                return Some(());
            }
            (1, _) if self.chance(0.3) => {
                self.define(
                    &ty,
                    format!("vector.reduction <{kind}>, {} into {ty}", x.typed()),
                );
                return Some(());
            }
            (1, _) if self.chance(0.6) => format!(
                "vector.reduction <{kind}>, {x}, {start} : {} into {ty}",
                x.ty
            ),
            _ => format!(
                "vector.multi_reduction <{kind}>, {x}, {start} {reduced:?} : {} to {ty}",
                x.ty
            ),
        };
        let mask = self.chance(0.2).then(|| self.mask(&x.ty.sizes()));
        self.define(
            &ty,
            mask.map_or(text.clone(), |mask| {
                format!("vector.mask {mask} {{ {text} }} : {} -> {ty}", mask.ty)
            }),
        );
        Some(())
    }

    fn multiply_vectors(&self) -> Option<()> {
        let x = Some(self.subject(&[Kind::Vector])).filter(|x| x.ty.element != "index")?;
        let (from, n) = (&x.ty, self.between(1, 4));
        let (total, text) = match from.sizes()[..] {
            _ if is_float(from.element) && self.chance(0.3) => {
                let total = self.any(from);
                (
                    total.clone(),
                    format!("fma {x}, {}, {total} : {from}", self.any(from)),
                )
            }
            [m] => {
                let (y, total) = (self.vector(from, &[n]), self.vector(from, &[m, n]));
                (
                    total.clone(),
                    format!(
                        "outerproduct {x}, {y}{} : {from}, {}",
                        self.maybe(0.6, &format!(", {total}")),
                        y.ty
                    ),
                )
            }
            [m, k] => {
                let (right, result) = (
                    self.one_of(&[[2, 1], [1, 2]]),
                    self.one_of(&[[0, 1], [1, 0]]),
                );
                let [y, total] =
                    [right, result].map(|dims| self.vector(from, &pick(&[m, n, k], &dims)));
                let maps = list([[0, 2], right, result].map(|dims| projection(3, &dims)));
                let attributes = format!(
                    "{{indexing_maps = [{maps}], iterator_types = [\"parallel\", \"parallel\", \"reduction\"]}}"
                );
                (
                    total.clone(),
                    format!(
                        "contract {attributes} {x}, {y}, {total} : {from}, {} into {}",
                        y.ty, total.ty
                    ),
                )
            }
            _ => return None,
        };
        self.define(&total.ty, format!("vector.{text}"));
        Some(())
    }
}
