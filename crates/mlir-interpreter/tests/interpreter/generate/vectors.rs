//! Steps that apply the ops of `vector`.

use itertools::Itertools;

use super::types::{Kind, Ty, Var, affine_map, is_complex, is_float, list, pick, projection};
use super::{Generator, Step};
use crate::case::{dense, width};

pub const STEPS: &[Step] = &[
    |g| g.transfer(false),
    |g| g.transfer(true),
    |g| g.transfer(true),
    Generator::access,
    Generator::rearrange,
    Generator::rearrange,
    Generator::rearrange,
    Generator::reduce_vector,
    Generator::multiply_vectors,
    |g| g.elementwise(&g.subject(&[Kind::Vector])).map(drop),
];

/// Vectors cannot hold complex numbers, and memory holds an `i1` differently from them.
fn suits_vectors(array: &Var) -> bool {
    !is_complex(array.ty.element)
        && array.ty.element != "i1"
        && array.ty.rank() > 0
        && array.ty.count() > 0
}

impl Generator {
    fn vector(&self, like: &Ty, sizes: &[usize]) -> Var {
        self.any(&Ty::fixed(Kind::Vector, like.element, sizes))
    }

    fn mask(&self, sizes: &[usize]) -> Var {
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

    /// A read, a write, or a read of one array that is written to the same place in another.
    fn transfer(&self, writes: bool) -> Option<()> {
        let array = Some(self.array()).filter(suits_vectors)?;
        let (rank, whole) = (array.ty.rank(), array.ty.sizes());
        let vector_rank = self.between(1, rank.min(3));
        let dims = if self.chance(0.7) {
            (rank - vector_rank..rank).collect()
        } else {
            self.permutation(rank)[..vector_rank].to_vec()
        };
        let mut sizes = dims
            .iter()
            .map(|&d| self.one_of(&[whole[d].min(16), whole[d].min(16), 1, 2, 4, 8]))
            .collect_vec();
        (sizes.iter().product::<usize>() <= 64).then_some(())?;
        let start = whole
            .iter()
            .map(|&size| self.one_of(&[0, self.between(0, size - 1)]))
            .collect_vec();
        let mut in_bounds = dims
            .iter()
            .zip(&sizes)
            .map(|(&d, size)| start[d] + size <= whole[d] && self.chance(0.7))
            .collect_vec();
        let mask_sizes = dims
            .iter()
            .zip(&sizes)
            .sorted()
            .map(|(_, &size)| size)
            .collect_vec();
        let mask = if self.chance(0.35) {
            format!(", {}", self.mask(&mask_sizes))
        } else {
            String::new()
        };
        let mut results = dims.iter().map(|d| format!("d{d}")).collect_vec();
        if !writes && mask.is_empty() && self.chance(0.2) {
            let at = self.between(0, vector_rank);
            results.insert(at, "0".into());
            sizes.insert(at, self.between(1, 3));
            in_bounds.insert(at, true);
        }
        let (ty, start) = (
            Ty::fixed(Kind::Vector, array.ty.element, &sizes),
            list(start.iter().map(|&at| self.index(at))),
        );
        let attributes = format!(
            "{{in_bounds = {in_bounds:?}, permutation_map = {}}}",
            affine_map(rank, results)
        );
        let read = |from: &Var, mask: &str| {
            self.define(
                &ty,
                format!(
                    "vector.transfer_read {from}[{start}], {}{mask} {attributes} : {}, {ty}",
                    self.scalar(ty.element),
                    from.ty
                ),
            )
        };
        if !writes {
            read(&array, &mask);
            return Some(());
        }
        let some_mask = || if self.chance(0.7) { &mask[..] } else { "" };
        let mut target = array;
        for _ in 0..self.one_of(&[1, 1, 2]) {
            let value = if self.chance(0.4) {
                read(&self.any(&target.ty), some_mask())
            } else {
                self.any(&ty)
            };
            let text = format!(
                "vector.transfer_write {value}, {target}[{start}]{} {attributes} : {ty}, {}",
                some_mask(),
                target.ty
            );
            target = self.updating(&[target], text, false).remove(0);
        }
        if self.chance(0.3) {
            read(&target, some_mask());
        }
        Some(())
    }

    /// The loads and stores along a memref's last dimension, which must be contiguous.
    fn access(&self) -> Option<()> {
        let base = Some(self.subject(&[Kind::MemRef])).filter(suits_vectors)?;
        base.ty
            .strided()
            .strides
            .pop()?
            .filter(|&stride| stride == 1)?;
        let (mut leading, memory) = (base.ty.sizes(), &base.ty);
        let length = leading.pop()?;
        let lanes = self.between(1, length.min(16));
        let first = self.between(0, length - lanes);
        let start: Option<Vec<_>> = leading
            .iter()
            .map(|&size| self.position(size, &[]))
            .collect();
        let place = format!(
            "{base}[{}]",
            list(start?.into_iter().chain([self.index(first)]))
        );
        let value = self.vector(memory, &[lanes]);
        let (ty, mask) = (&value.ty, self.mask(&[lanes]));
        let (operands, types) = match self.word("plain masked masked compressed indexed indexed") {
            "plain" if self.chance(0.5) => {
                return Some(self.define(ty, format!("vector.load {place} : {memory}, {ty}")))
                    .map(drop);
            }
            "plain" => {
                return Some(self.line(format!("vector.store {value}, {place} : {memory}, {ty}")));
            }
            "indexed" => {
                let offsets = self
                    .permutation(length - first)
                    .into_iter()
                    .take(lanes)
                    .map(|at| mlir_interpreter::Number::Integer(at as i64));
                let (index, sorted) = (
                    ty.with_element(self.word("i32 i64 index")),
                    self.chance(0.2),
                );
                let offsets = if sorted {
                    format!("dense<[{}]>", list(0..lanes))
                } else {
                    dense(index.element, &[lanes], &offsets.collect_vec())
                };
                let offsets = self.temporary(&index, format!("arith.constant {offsets} : {index}"));
                (
                    ["gather", "scatter"].map(|op| format!("{op} {place}[{offsets}]")),
                    format!("{memory}, {index}"),
                )
            }
            "masked" => (
                ["maskedload", "maskedstore"].map(|op| format!("{op} {place}")),
                memory.to_string(),
            ),
            _ => (
                ["expandload", "compressstore"].map(|op| format!("{op} {place}")),
                memory.to_string(),
            ),
        };
        let [load, store] =
            operands.map(|op| format!("vector.{op}, {mask}, {value} : {types}, {}, {ty}", mask.ty));
        if self.chance(0.5) {
            self.define(ty, format!("{load} into {ty}"));
        } else {
            self.line(store);
        }
        Some(())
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
                return Some(self.define(
                    &ty,
                    format!("vector.reduction <{kind}>, {} into {ty}", x.typed()),
                ))
                .map(drop);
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
