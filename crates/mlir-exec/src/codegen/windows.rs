//! Writes [`Windows`]: a vector holds several pixels with all their channels.

use super::emit::Value;
use super::traversal::{fold_loops, initial_values, sum_types, write_sums};
use super::vectorize::{Datum, Frame, Lanes, Span, load, permute};
use crate::model::{Access, Kind, NodeId, Ty};
use crate::plan::{Windows, window_access};

/// Runs the pixels `span`. `frame` is inside all other parallel loops.
pub(super) fn run<'e>(frame: &Frame<'e>, plan: &Windows, span: Span<'e>) {
    let (emitter, row) = (frame.codegen.emitter, Row::new(frame, plan, span.0));
    let mut rest = span.0;
    // Masks cost several times the work itself, so only the end of a run has them.
    if plan.may_overrun {
        let end = row.end_of_interior(span.1).max(span.0);
        let interior = |keeps_phase| {
            let row = Row { keeps_phase, ..row };
            emitter.each((span.0, end), row.pixels, |first| row.vector(first, None))
        };
        let keeps_phase = (plan.repeated.iter()).fold(emitter.flag(true), |all, load| {
            all & (row.pixels % load.1).eq(0)
        });
        emitter.branch(keeps_phase, || interior(true), || interior(false));
        rest = span.0 + (end - span.0).div_ceil(row.pixels) * row.pixels;
    }
    emitter.blocks((rest, span.1), row.pixels, |first, end| {
        row.vector(first, Some(end))
    });
}

#[derive(Clone, Copy)]
struct Row<'a, 'e> {
    frame: &'a Frame<'e>,
    plan: &'a Windows,
    /// The loops over the pixels and over the channels.
    loops: [usize; 2],
    /// The first pixel of the run, and how many a vector holds.
    start: Value<'e>,
    pixels: Value<'e>,
    channels: Value<'e>,
    /// Whether the repeated loads are known to take the same lanes for each vector as for the first.
    keeps_phase: bool,
    /// The pixel and the channel in each lane.
    pixel: Value<'e>,
    channel: Value<'e>,
}

/// What one read or repeated load takes from memory.
struct Source<'e> {
    access: Access,
    /// How many pixels share each that it loads.
    divisor: i64,
    /// Its strides along the pixels and the channels.
    down: Value<'e>,
    across: Value<'e>,
}

impl<'a, 'e> Row<'a, 'e> {
    fn new(frame: &'a Frame<'e>, plan: &'a Windows, start: Value<'e>) -> Self {
        let (emitter, channels) = (frame.codegen.emitter, frame.extent(plan.channels));
        let numbers = emitter.lane_numbers(Ty::I32, plan.lanes);
        // A division by multiplying, exact for these few lanes.
        let pixel = (numbers * (emitter.int(1 << 20) / channels + 1).resize(Ty::I32)) >> 20;
        Self {
            frame,
            plan,
            loops: [plan.shared[plan.shared.len() - 1], plan.channels],
            start,
            pixels: frame.codegen.evaluate(&plan.pixels),
            channels,
            keeps_phase: false,
            pixel,
            channel: numbers - pixel * channels.resize(Ty::I32),
        }
    }

    fn source(&self, id: NodeId) -> Option<Source<'e>> {
        let access = window_access(self.frame.nest, id, self.loops)?;
        let [down, across] = self.loops.map(|level| self.frame.stride(&access, level));
        let repeated = self.plan.repeated.iter().find(|load| load.0 == id);
        Some(Source {
            access,
            divisor: repeated.map_or(1, |load| load.1),
            down,
            across,
        })
    }

    /// How many elements there are from the first channel of a pixel to the last of one `later`.
    fn reach(&self, source: &Source<'e>, later: Value<'e>) -> Value<'e> {
        later * source.down + (self.channels - 1) * source.across + 1
    }

    /// Whether a vector may need more of `source` than one register holds.
    fn needs_two(&self, source: &Source<'e>) -> Value<'e> {
        let later = (self.pixels - 1).div_ceil(source.divisor);
        self.reach(source, later).gt(i64::from(self.plan.lanes))
    }

    /// The first pixel from which whole registers would pass the end of a row that is read, or
    /// `end` in the one that is written.
    fn end_of_interior(&self, end: Value<'e>) -> Value<'e> {
        let (width, last) = (
            end.same(i64::from(self.plan.lanes)),
            self.frame.extent(self.loops[0]) - 1,
        );
        let sources = (self.frame.nest.live().into_iter()).filter_map(|id| self.source(id));
        let moving = sources.filter(|source| source.down.known() != Some(0));
        moving.fold(end - width.div_ceil(self.channels) + 1, |end, source| {
            let loaded = self.needs_two(&source).select(width * 2, width);
            let beyond = (loaded - self.reach(&source, end.same(0))).max(0);
            let kept = beyond.div_ceil(source.down.max(1));
            let own = (last / source.divisor - kept + 1) * source.divisor;
            end.min(source.down.gt(0).select(own, 0))
        })
    }

    /// Runs the pixels from `first`: up to `end`, or else a whole vector in the interior.
    fn vector(&self, first: Value<'e>, end: Option<Value<'e>>) {
        let (frame, nest, count) = (self.frame, self.frame.nest, self.plan.lanes);
        let corner = (frame.at_all(&self.loops, &[first, first.same(0)])).without_hoisting();
        let packed = |corner: &Frame<'e>, needed: Vec<NodeId>| {
            let lanes = end.map_or(Lanes::all(count), |end| {
                Lanes::first((end - first) * self.channels, count)
            });
            let mut frame = corner.across(self.plan.channels, first.same(0), lanes);
            for id in needed {
                let positions = self.loops.map(Kind::Position);
                let value = match &nest.graph[id].kind {
                    kind if *kind == positions[0] => Some(self.pixel.resize(Ty::I64) + first),
                    kind if *kind == positions[1] => Some(self.channel.resize(Ty::I64)),
                    _ => self.pick(corner, id, first, end),
                };
                (value.into_iter()).for_each(|value| frame.bind(id, Datum::Real(value)));
            }
            frame
        };
        let initial = nest.accumulators().map(|sum| sum.1.initial);
        let (outer, types) = (
            packed(&corner, nest.graph.needed(initial)),
            sum_types(frame),
        );
        let start = Datum::flatten(&initial_values(&outer), count);
        let step = |corner: &Frame<'e>, sums: &[Value<'e>]| {
            let inner = packed(corner, nest.graph.needed(nest.roots()));
            Datum::flatten(&inner.iterate(&Datum::unflatten(&types, sums)), count)
        };
        let sums = fold_loops(&corner, &self.plan.reduced, &frame.spans(), &start, &step);
        write_sums(&outer, &Datum::unflatten(&types, &sums));
    }

    /// The lanes of the node `id`, if it takes them from memory.
    fn pick(
        &self,
        corner: &Frame<'e>,
        id: NodeId,
        first: Value<'e>,
        end: Option<Value<'e>>,
    ) -> Option<Value<'e>> {
        let (source, count) = (self.source(id)?, self.plan.lanes);
        let (width, divisor, buffer) = (i64::from(count), source.divisor, source.access.buffer);
        let element = corner.element(buffer);
        let address = match &corner.nest.graph[id].kind {
            Kind::Load(_, at) => {
                let offset = corner.clone().indexed(buffer, at).real();
                corner.view(buffer).base.offset(element, offset)
            }
            _ => corner.address(&source.access),
        };
        let picks = self.picks(&source, first);
        let end = end.or((source.down.known() == Some(0)).then(|| first + 1));
        let half = |start: i64| {
            let lanes = end.map_or(Lanes::all(count), |end| {
                let reach = self.reach(&source, (end - 1) / divisor - first / divisor);
                Lanes::first((reach - start).max(0), count)
            });
            let loaded = load(
                address,
                element,
                Datum::counting_from(first.same(start)),
                lanes,
            );
            permute(corner.codegen, loaded.real(), picks & (width - 1))
        };
        let low = half(0);
        let both = || vec![picks.lt(width).select(low, half(width))];
        Some(
            first
                .emitter
                .choose(self.needs_two(&source), both, || vec![low])[0],
        )
    }

    /// Where each lane's element is, from that of the pixel `first`. Little of it changes in a run.
    fn picks(&self, source: &Source<'e>, first: Value<'e>) -> Value<'e> {
        let (divisor, down) = (source.divisor, source.down.resize(Ty::I32));
        let fixed = self.pixel / divisor * down + self.channel * source.across.resize(Ty::I32);
        if divisor == 1 {
            return fixed;
        }
        let phase = (if self.keeps_phase { self.start } else { first } % divisor).resize(Ty::I32);
        let is_next = (self.pixel % divisor + phase).gt(divisor - 1);
        is_next.select(fixed + down, fixed)
    }
}
