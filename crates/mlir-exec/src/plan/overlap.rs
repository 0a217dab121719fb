//! Nests whose operands may overlap: the addresses decide at run time.

use super::{Formula, Planner, Term};
use crate::model::{BufferId, Doubt, Nest};

impl Planner<'_> {
    /// Whether the iterations of `nest` turn out not to meet in memory.
    pub(super) fn is_apart(&self, nest: &Nest) -> Formula {
        Formula::all(nest.doubts.iter().map(|doubt| match *doubt {
            Doubt::Itself(buffer) => self.has_separate_elements(buffer),
            Doubt::Pair { buffers, in_step } => {
                let [a, b] = buffers.map(|buffer| self.addresses(buffer));
                !(a.0.lt(b.1) & b.0.lt(a.1)) | (self.are_identical(buffers) & in_step)
            }
        }))
    }

    /// The first byte of a buffer's memory, and the one after its last.
    fn addresses(&self, buffer: BufferId) -> (Formula, Formula) {
        let (first, bytes) = (
            Formula::from(Term::Address(buffer)),
            self.kernel.element_bytes(buffer),
        );
        let dimensions = self.kernel.dimensions(buffer).into_iter();
        let reaches = dimensions.map(|(size, stride)| (size - 1).max(0) * stride * bytes);
        reaches.fold((first.clone(), first + bytes), |(low, high), reach| {
            (low + reach.min(0), high + reach.max(0))
        })
    }

    fn are_identical(&self, buffers: [BufferId; 2]) -> Formula {
        let [a, b] = buffers.map(|buffer| self.kernel.dimensions(buffer));
        let same_strides = Formula::all(a.iter().zip(b).map(|(a, b)| a.1.equals(b.1)));
        Formula::from(Term::Address(buffers[0])).equals(Term::Address(buffers[1])) & same_strides
    }

    /// Whether each stride steps past all that the strides no larger than it can reach.
    fn has_separate_elements(&self, buffer: BufferId) -> Formula {
        let (sizes, strides): (Vec<_>, Vec<_>) = (self.kernel.dimensions(buffer).into_iter())
            .map(|(size, stride)| (size, stride.max(&stride * -1)))
            .unzip();
        let clears = |dim: usize| {
            let reach = |other: usize| {
                (strides[other].gt(&strides[dim])).select(0, &strides[other] * (&sizes[other] - 1))
            };
            let others = (0..strides.len()).filter(|&other| other != dim);
            sizes[dim].lt(2) | strides[dim].gt(Formula::sum(others.map(reach)))
        };
        Formula::all((0..strides.len()).map(clears))
    }
}
