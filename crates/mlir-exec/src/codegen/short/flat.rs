//! An elementwise nest over packed rows runs as one long row, in whole vectors.
//!
//! What it reads for each column comes from a table that repeats the row. What it reads for each
//! row is moved to that row's lanes.

use super::{Rows, bind_all};
use crate::codegen::emit::Value;
use crate::codegen::vectorize::{Frame, Lanes, Span, permute};
use crate::model::Ty;

impl<'e> Rows<'e> {
    pub(super) fn run_flat(&self, frame: &Frame<'e>, (first, end): Span<'e>) {
        let (emitter, step) = (frame.codegen.emitter, i64::from(self.lanes));
        let tables = self.tables(frame);
        // A division by multiplying, exact for these few elements.
        let reciprocal = (emitter.int(1 << 20) / self.length + 1).resize(Ty::I32);
        let vector = |at: Value<'e>, lanes: Lanes<'e>, place: &[Value<'e>]| {
            let (row, column) = (place[0], place[1]);
            let mut inner = frame.at(self.rows, first).across(self.columns, at, lanes);
            bind_all(&mut inner, &tables, column);
            let by_row = frame.across(self.rows, row, Lanes::first(end - row, self.lanes));
            let columns = emitter.lane_numbers(Ty::I32, self.lanes) + column.resize(Ty::I32);
            let picks = (columns * reciprocal) >> 20;
            let reads = frame.nest.reads();
            for (id, access) in
                reads.filter(|read| read.1.uses(self.rows) && !read.1.uses(self.columns))
            {
                let values = by_row.read_memory(access);
                inner.bind(id, values.map(|part| permute(frame.codegen, part, picks)));
            }
            inner.iterate(&[]);
        };

        let elements = (end - first) * self.length;
        let whole = elements & -step;
        let (rows, columns) = (
            emitter.int(step) / self.length,
            emitter.int(step) % self.length,
        );
        let place = emitter.fold((0, whole), step, &[first, first.same(0)], |at, place| {
            vector(at, Lanes::all(self.lanes), place);
            let (row, column) = (place[0] + rows, place[1] + columns);
            let inside = column.lt(self.length);
            vec![
                inside.select(row, row + 1),
                inside.select(column, column - self.length),
            ]
        });
        emitter.when(whole.lt(elements), || {
            vector(whole, Lanes::first(elements - whole, self.lanes), &place)
        });
    }
}
