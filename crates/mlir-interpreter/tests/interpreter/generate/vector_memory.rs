//! Steps that move vectors to and from tensors and memrefs.

use itertools::Itertools;
use mlir_interpreter::Number;

use super::Generator;
use super::types::{Kind, Ty, Var, affine_map, is_complex, list};
use crate::case::dense;

/// Vectors cannot hold complex numbers, and memory holds an `i1` differently from them.
fn suits_vectors(array: &Var) -> bool {
    !is_complex(array.ty.element)
        && array.ty.element != "i1"
        && array.ty.rank() > 0
        && array.ty.count() > 0
}

impl Generator {
    /// A read, a write, or a read of one array that is written to the same place in another.
    pub fn transfer(&self, writes: bool) -> Option<()> {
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
    pub fn access(&self) -> Option<()> {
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
                self.define(ty, format!("vector.load {place} : {memory}, {ty}"));
                return Some(());
            }
            "plain" => {
                self.line(format!("vector.store {value}, {place} : {memory}, {ty}"));
                return Some(());
            }
            "indexed" => {
                let offsets = self
                    .permutation(length - first)
                    .into_iter()
                    .take(lanes)
                    .map(|at| Number::Integer(at as i64));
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

    /// A load or a store of several rows at once.
    pub fn access_block(&self) -> Option<()> {
        let base = Some(self.subject(&[Kind::MemRef])).filter(suits_vectors)?;
        base.ty
            .strided()
            .strides
            .pop()?
            .filter(|&stride| stride == 1)?;
        let sizes = base
            .ty
            .dims
            .iter()
            .map(|dim| self.between(1, dim.size.min(4)))
            .collect_vec();
        let start = list(
            base.ty
                .dims
                .iter()
                .zip(&sizes)
                .map(|(dim, size)| self.symbol(self.between(0, dim.size - size))),
        );
        let value = self.vector(&base.ty, &sizes[sizes.len().saturating_sub(2)..]);
        let (op, ty) = (self.word("vector. affine.vector_"), &value.ty);
        if self.chance(0.5) {
            self.define(ty, format!("{op}load {base}[{start}] : {}, {ty}", base.ty));
        } else {
            self.line(format!(
                "{op}store {value}, {base}[{start}] : {}, {ty}",
                base.ty
            ));
        }
        Some(())
    }
}
