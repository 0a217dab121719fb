//! Writes [`Windows`]: a vector holds several pixels with all their channels.

use super::emit::Value;
use super::traversal::{fold_loops, initial_values, sum_types, write_sums};
use super::vectorize::{Datum, Frame, Lanes, Span, load, permute};
use crate::model::{Kind, NodeId, Ty};
use crate::plan::{Windows, window_access};

/// Runs the pixels `span`. `frame` is inside all other parallel loops.
pub(super) fn run<'e>(frame: &Frame<'e>, plan: &Windows, span: Span<'e>) {
    let (codegen, nest, count) = (frame.codegen, frame.nest, plan.lanes);
    let (emitter, width) = (codegen.emitter, i64::from(count));
    let (pixels, length) = (
        plan.shared[plan.shared.len() - 1],
        frame.extent(plan.channels),
    );
    let numbers = emitter.lane_numbers(Ty::I32, count);
    // A division by multiplying, exact for these few lanes.
    let pixel = (numbers * (emitter.int(1 << 20) / length + 1).resize(Ty::I32)) >> 20;
    let channel = numbers - pixel * length.resize(Ty::I32);
    let (types, zero) = (sum_types(frame), emitter.int(0));

    emitter.blocks(span, codegen.evaluate(&plan.pixels), |first, end| {
        let corner = frame
            .at_all(&[pixels, plan.channels], &[first, zero])
            .without_hoisting();
        let packed = |corner: &Frame<'e>, needed: Vec<NodeId>| {
            let mut frame = corner.across(
                plan.channels,
                zero,
                Lanes::first((end - first) * length, count),
            );
            for id in needed {
                let (kind, loops) = (&nest.graph[id].kind, [pixels, plan.channels]);
                if let Some(place) = loops.map(Kind::Position).iter().position(|own| own == kind) {
                    let positions = [pixel.resize(Ty::I64) + first, channel.resize(Ty::I64)];
                    frame.bind(id, Datum::Real(positions[place]));
                }
                let Some(access) = window_access(nest, id, loops) else {
                    continue;
                };
                let (element, repeated) = (
                    corner.element(access.buffer),
                    plan.repeated.iter().find(|load| load.0 == id),
                );
                let (address, divisor) = match repeated {
                    Some(&(_, divisor)) => {
                        let offset = corner
                            .clone()
                            .indexed(access.buffer, kind.operands())
                            .real();
                        (
                            corner.view(access.buffer).base.offset(element, offset),
                            divisor,
                        )
                    }
                    None => (corner.address(&access), 1),
                };
                let [down, across] = loops.map(|level| corner.stride(&access, level));
                let reach =
                    ((end - 1) / divisor - first / divisor) * down + (length - 1) * across + 1;
                let source = (pixel + (first % divisor).resize(Ty::I32)) / divisor;
                let picks = source * down.resize(Ty::I32) + channel * across.resize(Ty::I32);
                let [low, high] = [0, width].map(|start| {
                    let at = Datum::counting_from(zero.same(start));
                    let loaded = load(
                        address,
                        element,
                        at,
                        Lanes::first((reach - start).max(0), count),
                    );
                    permute(codegen, loaded.real(), picks & (width - 1))
                });
                frame.bind(id, Datum::Real(picks.lt(width).select(low, high)));
            }
            frame
        };
        let outer = packed(
            &corner,
            nest.graph
                .needed(nest.accumulators().map(|sum| sum.1.initial)),
        );
        let start = Datum::flatten(&initial_values(&outer), count);
        let step = |corner: &Frame<'e>, sums: &[Value<'e>]| {
            let inner = packed(corner, nest.graph.needed(nest.roots()));
            Datum::flatten(&inner.iterate(&Datum::unflatten(&types, sums)), count)
        };
        let sums = fold_loops(&corner, &plan.reduced, &frame.spans(), &start, &step);
        write_sums(&outer, &Datum::unflatten(&types, &sums));
    });
}
