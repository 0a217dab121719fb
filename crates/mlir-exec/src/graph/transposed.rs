//! Skips the zeros of a transposed convolution.
//!
//! Importers spell one as a convolution of an image that is spread out, with zeros between its
//! pixels. With a step of two, even outputs meet pixels under half of the taps, and odd ones under the others.

use super::program::{Program, Step};
use crate::model::{Index, Kind, Nest, Size};

/// Each phase is a kernel of its own.
const MOST_PHASES: usize = 16;

impl Program {
    pub fn split_phases(&mut self) {
        for step in std::mem::take(&mut self.steps) {
            let (nests, mut origins) = (self.phases(step.nest), step.origins);
            (self.steps).extend(nests.into_iter().map(|nest| Step {
                origins: std::mem::take(&mut origins),
                ..Step::of(nest)
            }));
        }
    }

    fn phases(&self, nest: Nest) -> Vec<Nest> {
        let spread = nest.factors().into_iter().flatten().find_map(|factor| {
            let Kind::Read(read) = &nest.graph[factor.node].kind else {
                return None;
            };
            let padding = self
                .paddings
                .iter()
                .find(|padding| padding.array == read.buffer)?;
            (padding.value == Kind::float(0.0)).then(|| (read.clone(), &padding.grid))
        });
        let mut nests = vec![nest];
        for (index, &[start, step]) in spread
            .iter()
            .flat_map(|(read, grid)| read.indices.iter().zip(*grid))
        {
            if step > 1 && nests.len().saturating_mul(step as usize) <= MOST_PHASES {
                let split = |nest: &Nest| {
                    split(nest, index, start, step).unwrap_or_else(|| vec![nest.clone()])
                };
                nests = nests.iter().flat_map(split).collect();
            }
        }
        nests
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
