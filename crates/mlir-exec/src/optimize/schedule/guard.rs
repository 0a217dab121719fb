//! Nests whose operands may overlap: the addresses decide at run time.

use super::sweep::{fold_loops, write_sums};
use crate::optimize::emit::Value;
use crate::optimize::model::{BufferId, Doubt, Nest};
use crate::optimize::vectorize::{Codegen, Frame};

/// Whether the iterations of `nest` turn out not to meet in memory.
pub(super) fn is_apart<'e>(codegen: &'e Codegen<'e>, nest: &'e Nest) -> Value<'e> {
    let frame = Frame::new(codegen, nest);
    let settled = nest.doubts.iter().map(|doubt| match *doubt {
        Doubt::Itself(buffer) => has_separate_elements(&frame, buffer),
        Doubt::Pair { buffers, in_step } => {
            let [a, b] = buffers.map(|buffer| addresses(&frame, buffer));
            let disjoint = !(a.0.lt(b.1) & b.0.lt(a.1));
            if in_step {
                disjoint | are_identical(&frame, buffers)
            } else {
                disjoint
            }
        }
    });
    settled.fold(codegen.emitter.flag(true), |all, one| all & one)
}

/// Runs every iteration in the source's order, through memory.
pub(super) fn run_in_order<'e>(codegen: &'e Codegen<'e>, nest: &'e Nest) {
    let loops: Vec<_> = nest.loops().collect();
    let whole = |extent| (codegen.emitter.int(0), codegen.size(extent));
    let spans: Vec<_> = nest.extents.iter().map(whole).collect();
    fold_loops(
        &Frame::new(codegen, nest).without_hoisting(),
        &loops,
        &spans,
        &[],
        &|frame, _| {
            let sums: Vec<_> = nest
                .accumulators()
                .map(|(output, _)| frame.read_memory(&output.access))
                .collect();
            write_sums(frame, &frame.clone().iterate(&sums));
            Vec::new()
        },
    );
}

/// The first byte of a buffer's memory, and the one after its last.
fn addresses<'e>(frame: &Frame<'e>, buffer: BufferId) -> (Value<'e>, Value<'e>) {
    let (view, bytes) = (frame.view(buffer), frame.element(buffer).bytes());
    let first = view.base.as_integer();
    let reaches = view
        .sizes
        .iter()
        .zip(&view.strides)
        .map(|(&size, &stride)| (size - 1).max(0) * stride * bytes);
    reaches.fold((first, first + bytes), |(low, high), reach| {
        (low + reach.min(0), high + reach.max(0))
    })
}

fn are_identical<'e>(frame: &Frame<'e>, buffers: [BufferId; 2]) -> Value<'e> {
    let [a, b] = buffers.map(|buffer| frame.view(buffer));
    let same_start = a.base.as_integer().eq(b.base.as_integer());
    a.strides
        .iter()
        .zip(&b.strides)
        .fold(same_start, |same, (&a, &b)| same & a.eq(b))
}

/// Whether each stride steps past all that the strides no larger than it can reach.
fn has_separate_elements<'e>(frame: &Frame<'e>, buffer: BufferId) -> Value<'e> {
    let (view, emitter) = (frame.view(buffer), frame.codegen.emitter);
    let strides: Vec<_> = view
        .strides
        .iter()
        .map(|&stride| stride.max(-stride))
        .collect();
    let clears = |dim: usize| {
        let reach = |other: usize| {
            (!strides[other].gt(strides[dim])).select(strides[other] * (view.sizes[other] - 1), 0)
        };
        let others = (0..strides.len()).filter(|&other| other != dim);
        view.sizes[dim].lt(2)
            | strides[dim].gt(others.fold(emitter.int(0), |sum, other| sum + reach(other)))
    };
    (0..strides.len()).fold(emitter.flag(true), |all, dim| all & clears(dim))
}
