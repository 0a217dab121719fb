//! Finds the work that depends on constants alone, so that it is done once.

use super::program::{Memory, Program, Step};
use crate::model::Kind;

/// A result of up to this many bytes is kept, however small its inputs are.
const SMALL_BYTES: i64 = 64 << 10;
/// A larger one may take this many times the memory of its inputs, as widened bytes do.
const MOST_GROWTH: i64 = 5;

impl Program {
    /// Whether `step` could run at any time, and cannot fail.
    fn may_fold(&self, step: &Step) -> bool {
        let nest = &step.nest;
        let is_fixed = |id| match nest.graph[id].kind {
            Kind::Apply(operation, _) => !operation.opcode.may_trap(),
            Kind::Scalar(_) | Kind::Size(_) => false,
            _ => true,
        };
        let (read, written) = (nest.buffers_read(), nest.buffers_written());
        let is_static = |&array: &usize| {
            let place = &self.places[array];
            let mut numbers = place
                .strides
                .iter()
                .cloned()
                .chain(self.sizes(array))
                .chain([place.offset.clone()]);
            numbers.all(|number| number.known().is_some())
        };
        let bytes = |arrays: &[usize]| {
            arrays
                .iter()
                .map(|&array| self.likely_bytes(array))
                .fold(0, i64::saturating_add)
        };
        nest.is_straight()
            && nest.epilogue.is_none()
            && step.condition.is_none()
            && nest.live().into_iter().all(is_fixed)
            && nest.extents.iter().all(|extent| extent.known().is_some())
            && read.iter().chain(&written).all(is_static)
            && bytes(&written) <= SMALL_BYTES.max(bytes(&read).saturating_mul(MOST_GROWTH))
    }

    /// For each memory, whether it holds the same in every call.
    pub fn constant_memories(&self) -> Vec<bool> {
        let may_be = |(memory, whole): &(Memory, usize)| match memory {
            Memory::Outside(_) | Memory::Result(_) => false,
            Memory::Temporary => self.sizes(*whole).iter().all(|size| size.known().is_some()),
            _ => true,
        };
        let mut is_constant: Vec<_> = self.memories.iter().map(may_be).collect();
        let origin = |array: usize| self.buffer(array).origin;
        for padding in self
            .paddings
            .iter()
            .filter(|padding| matches!(padding.value, Kind::Scalar(_)) || padding.edges.is_none())
        {
            is_constant[origin(padding.array)] = false;
        }
        let open =
            (self.steps.iter()).filter(|step| *self.memory(step.written()) != Memory::Folded);
        let mut steps: Vec<_> = open.collect();
        // A later part of an array may show that an earlier one must be written in each call.
        loop {
            let count = steps.len();
            steps.retain(|step| {
                let (read, written) = (step.nest.buffers_read(), step.nest.buffers_written());
                let mut arrays = read.iter().chain(&written);
                let folds = arrays.all(|&array| is_constant[origin(array)]) && self.may_fold(step);
                (written.into_iter()).for_each(|array| is_constant[origin(array)] &= folds);
                folds
            });
            if steps.len() == count {
                return is_constant;
            }
        }
    }

    pub fn fold_constants(&mut self, is_constant: &[bool]) {
        for (&is_constant, (memory, _)) in is_constant.iter().zip(&mut self.memories) {
            if is_constant && *memory == Memory::Temporary {
                *memory = Memory::Folded;
            }
        }
    }
}
