//! Skips the zeros of a transposed convolution.
//!
//! Importers spell one as a convolution of an image that is spread out, with zeros between its
//! pixels. With a step of two, even outputs meet pixels under half of the taps, and odd ones under the others.
//! Zero times a weight that is not finite is NaN, so with such a weight the whole convolution runs too.

use super::program::{Memory, Program, Scalar, Step};
use crate::model::{Access, BufferId, Builder, Index, Kind, Nest, Opcode, Operand, Size, Ty};

/// Each phase is a kernel of its own.
const MOST_PHASES: usize = 16;

impl Program {
    pub fn split_phases(&mut self) {
        for mut step in std::mem::take(&mut self.steps) {
            if let Some((nests, weights)) = self.phases(&step.nest) {
                let flag = self.find_not_finite(&step.nest, &weights);
                (self.steps).extend(nests.into_iter().map(|nest| Step {
                    origins: std::mem::take(&mut step.origins),
                    ..Step::of(nest)
                }));
                step.condition = Some(self.add_scalar(Ty::I32, Scalar::Element(flag)));
            }
            self.steps.push(step);
        }
    }

    /// Adds a step that writes whether any value of `factor` is not finite, and gives its array.
    fn find_not_finite(&mut self, nest: &Nest, factor: &Operand) -> BufferId {
        let (mut builder, mut loops) = (
            Builder::default(),
            vec![Index::default(); nest.extents.len()],
        );
        (0..)
            .zip(&factor.loops)
            .for_each(|(new, &old)| loops[old] = Index::of(new));
        let value = builder.import_at(&nest.graph, factor.node, &loops);
        let is_odd = builder.is_not_finite(value);
        let is_odd = builder.cast(Opcode::ExtUI, is_odd, Ty::I32);
        let extents = (factor.loops.iter()).map(|&level| nest.extents[level].clone());
        let flag = self.add_array(Memory::Temporary, Ty::I32, Vec::new());
        let any = builder.reduce(
            Opcode::OrI,
            extents.collect(),
            Access::along(flag, []),
            is_odd,
        );
        self.steps.push(Step::of(any));
        flag
    }

    /// The nests that skip the zeros of one factor, and the other factor.
    fn phases(&self, nest: &Nest) -> Option<(Vec<Nest>, Operand)> {
        let [left, right] = nest.factors()?;
        let (read, grid, weights) =
            [(&left, &right), (&right, &left)]
                .into_iter()
                .find_map(|(factor, other)| {
                    let Kind::Read(read) = &nest.graph[factor.node].kind else {
                        return None;
                    };
                    let padding = self
                        .paddings
                        .iter()
                        .find(|padding| padding.array == read.buffer)?;
                    let is_real = matches!(
                        nest.graph[other.node].ty,
                        Ty::F16 | Ty::BF16 | Ty::F32 | Ty::F64
                    );
                    (is_real && padding.value == Kind::float(0.0)).then_some((
                        read,
                        &padding.grid,
                        other,
                    ))
                })?;
        let mut nests = vec![nest.clone()];
        for (index, &[start, step]) in read.indices.iter().zip(grid) {
            if step > 1 && nests.len().saturating_mul(step as usize) <= MOST_PHASES {
                let split = |nest: &Nest| {
                    split(nest, index, start, step).unwrap_or_else(|| vec![nest.clone()])
                };
                nests = nests.iter().flat_map(split).collect();
            }
        }
        (nests.len() > 1).then(|| (nests, weights.clone()))
    }
}

/// One nest for each phase of the output, with only the taps at which `index` is `start` and a multiple of `step`.
fn split(nest: &Nest, index: &Index, start: i64, step: i64) -> Option<Vec<Nest>> {
    let [(mut pixel, 1), (mut tap, 1)] = index.terms[..] else {
        return None;
    };
    if nest.reduces(pixel) {
        std::mem::swap(&mut pixel, &mut tap);
    }
    let size = |level: usize| nest.extents[level].known().filter(|&size| size >= step);
    let (pixels, taps) = (size(pixel)?, size(tap)?);
    let phase = |phase: i64| {
        let (mut loops, mut extents) = (
            Vec::from_iter(nest.loops().map(Index::of)),
            nest.extents.clone(),
        );
        let first_tap = (start - index.constant - phase).rem_euclid(step);
        for (level, first, size) in [(pixel, phase, pixels), (tap, first_tap, taps)] {
            loops[level] = Index {
                terms: vec![(level, step)],
                ..Index::constant(first)
            };
            extents[level] = Size::Known((size - first + step - 1) / step);
        }
        nest.moved(&loops, extents)
    };
    (nest.reduces(tap) && !nest.reduces(pixel)).then(|| (0..step).map(phase).collect())
}
