//! Takes a tile's sums from the registers to the output.

use crate::codegen::contraction::finish::conclude;
use crate::codegen::emit::Value;
use crate::codegen::traversal::initial_values;
use crate::codegen::vectorize::{Datum, Frame, Lanes, PREFETCH_BYTES, Span, load, round, store};
use crate::model::Ty;
use crate::plan::Tiled;

pub(super) struct Tile<'e> {
    /// It is inside all the loops but those down and across the tile.
    pub frame: Frame<'e>,
    /// The row of the first line, and the lines that no other tile has.
    pub top: Value<'e>,
    pub lines: Span<'e>,
    pub first_column: Value<'e>,
    pub columns: Value<'e>,
    pub sums: Vec<Value<'e>>,
}

impl<'e> Tile<'e> {
    pub fn finish(&self, plan: &Tiled) {
        // A copy of an epilogue for each register would take long to compile.
        if self.frame.nest.epilogue.is_some() {
            return self.through_stack(plan);
        }
        let (start, end) = self.lines;
        let is_full = (end - start).eq(plan.tile.rows) & self.columns.eq(plan.width());
        (self.top.emitter).branch(
            is_full,
            || self.store_registers(plan),
            || self.through_stack(plan),
        );
    }

    fn at_line(&self, plan: &Tiled, frame: &Frame<'e>, line: Value<'e>) -> Frame<'e> {
        frame.at_all(plan.rows.last().copied().as_slice(), &[self.top + line])
    }

    fn store_registers(&self, plan: &Tiled) {
        for (index, &sum) in (0..).zip(&self.sums) {
            let (line, vector) = (index / plan.tile.vectors, index % plan.tile.vectors);
            let column = self.first_column + vector * i64::from(plan.lanes);
            let frame = self.at_line(plan, &self.frame, column.same(line));
            // A later panel writes the next lines of this row, and the processor does not foresee that.
            let output = (frame.at(plan.column, column)).address(&frame.nest.outputs[0].access);
            output.offset(Ty::BYTE, PREFETCH_BYTES).prefetch();
            let frame = frame.across(plan.column, column, Lanes::all(plan.lanes));
            conclude(&frame, None, total(&frame, Datum::Real(sum)));
        }
    }

    fn through_stack(&self, plan: &Tiled) {
        let (emitter, ty, lanes) = (self.top.emitter, self.sums[0].ty, i64::from(plan.lanes));
        let memory = emitter.stack(plan.tile.rows * plan.width() * ty.bytes());
        for (index, &sum) in (0..).zip(&self.sums) {
            let offset = Datum::counting_from(emitter.int(index * lanes));
            store(memory, ty, offset, Datum::Real(sum), Lanes::all(plan.lanes));
        }
        let finish = |column: Value<'e>, lanes: Lanes<'e>| {
            let frame = (self.frame).across(plan.column, self.first_column + column, lanes);
            let epilogue = (frame.nest.epilogue.as_ref()).map(|epilogue| match plan.rows[..] {
                [] => frame.for_nest(epilogue),
                _ => frame.for_nest(epilogue).hoisted(),
            });
            emitter.each(self.lines, 1, |line| {
                let at_line = |frame: &Frame<'e>| self.at_line(plan, frame, line);
                let offset = Datum::counting_from(line * plan.width() + column);
                let sum = load(memory, ty, offset, Lanes::all(lanes.count));
                let frame = at_line(&frame);
                conclude(&frame, epilogue.as_ref().map(at_line), total(&frame, sum));
            });
        };
        let (span, frame) = ((emitter.int(0), self.columns), &self.frame);
        match frame.codegen.target.has_masks && frame.extent(plan.column).known().is_none() {
            // One copy of the epilogue compiles sooner.
            true => emitter.each(span, lanes, |at| {
                finish(at, Lanes::first(self.columns - at, plan.lanes))
            }),
            false => plan.finish.each(span, &finish),
        }
    }
}

/// `sum` combined with the value that the output starts from.
fn total<'e>(frame: &Frame<'e>, sum: Datum<'e>) -> Datum<'e> {
    let combiner = frame.nest.combiners().expect("a product has a combiner")[0];
    let before = initial_values(frame)[0];
    round(frame.combine(&combiner, before, sum), sum.real().ty)
}
