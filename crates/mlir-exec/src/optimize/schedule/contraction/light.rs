//! Products with a tiny right factor, such as points times a rotation.
//!
//! A register tile would take longer to set up than to run. Each row of the output is one vector.

use super::Product;
use crate::optimize::emit::Value;
use crate::optimize::model::Ty;
use crate::optimize::schedule::sweep::{initial_values, write_sums};
use crate::optimize::schedule::walk::walk;
use crate::optimize::vectorize::{Datum, Frame, Lanes, PREFETCH_BYTES, Span, load, store};

const MOST_STEPS: i64 = 16;
/// The rows that run together, to hide the latency of their sums.
const ROWS: i64 = 4;

impl<'e> Product<'e> {
    pub(super) fn is_light(&self) -> Value<'e> {
        let ([columns], [steps]) = (&self.shape.n[..], &self.shape.k[..]) else {
            return self.codegen.emitter.flag(false);
        };
        let at_most = |of: usize, most| self.extents[of].gt(0) & !self.extents[of].gt(most);
        // Few rows do not repay gathering many steps of the right factor.
        let repays = self.codegen.emitter.flag(!self.transposes_right())
            | self.total(&self.shape.m).gt(4 * MOST_STEPS);
        let most_steps = repays.select(self.extents[*steps].same(MOST_STEPS), MOST_STEPS / 2);
        at_most(*columns, most_steps.same(i64::from(self.lanes))) & at_most(*steps, most_steps)
    }

    pub(super) fn run_light(&self) {
        let (emitter, shape) = (self.codegen.emitter, self.shape);
        let loops = [&shape.batch[..], &shape.m].concat();
        let steps = self.extents[shape.k[0]];
        emitter.parallel(self.total(&loops), steps + 4, |first, end| {
            let lanes = Lanes::first(self.extents[self.column_loop()], self.lanes);
            let frame = Frame::new(self.codegen, self.nest).across(
                self.column_loop(),
                first.same(0),
                lanes,
            );
            let (ty, whole) = (self.right_type, Lanes::all(self.lanes));
            let packed = emitter.stack(MOST_STEPS * i64::from(self.lanes) * ty.bytes());
            let line = |step: Value<'e>| Datum::counting_from(step * i64::from(self.lanes));
            walk(&self.extents_of(&loops), (first, end), |outer, rows, _| {
                let frame = frame.at_all(&loops, outer);
                emitter.each((0, steps), 1, |step| {
                    let right = frame.at(shape.k[0], step).get(shape.right);
                    store(packed, ty, line(step), right, whole);
                });
                let right = |step| load(packed, ty, line(step), whole);
                emitter.blocks(rows, ROWS, |first, end| {
                    self.light_rows(&frame, (first, end), right)
                });
            });
        });
    }

    fn light_rows(
        &self,
        frame: &Frame<'e>,
        (first, end): Span<'e>,
        right: impl FnOnce(Value<'e>) -> Datum<'e>,
    ) {
        let (emitter, shape) = (self.codegen.emitter, self.shape);
        let at_row = |row| frame.at(shape.m[shape.m.len() - 1], row);
        // Rows past the edge repeat the last one, and write the same values again.
        let rows: Vec<_> = (0..ROWS)
            .map(|row| at_row((first + row).min(end - 1)))
            .collect();
        // The processor does not see one stream in rows that are read in turns.
        if let Some(access) = self.left_access {
            for row in &rows {
                row.address(access)
                    .offset(Ty::BYTE, 2 * PREFETCH_BYTES)
                    .prefetch();
            }
        }
        let types = vec![shape.combiner.ty; rows.len()];
        let initial: Vec<_> = rows.iter().flat_map(initial_values).collect();
        let steps = (0, self.extents[shape.k[0]]);
        let sums = emitter.fold(
            steps,
            1,
            &Datum::flatten(&initial, self.lanes),
            |step, sums| {
                let right = right(step);
                let add = |(row, sum): (&Frame<'e>, Datum<'e>)| {
                    let mut frame = row.at(shape.k[0], step);
                    frame.bind(shape.right, right);
                    frame.iterate(&[sum])
                };
                let next: Vec<_> = rows
                    .iter()
                    .zip(Datum::unflatten(&types, sums))
                    .flat_map(add)
                    .collect();
                Datum::flatten(&next, self.lanes)
            },
        );
        for (row, sum) in rows.iter().zip(Datum::unflatten(&types, &sums)) {
            write_sums(row, &[sum]);
        }
        if let Some(epilogue) = &self.nest.epilogue {
            emitter.each((first, end), 1, |row| {
                drop(at_row(row).for_nest(epilogue).iterate(&[]))
            });
        }
    }
}
