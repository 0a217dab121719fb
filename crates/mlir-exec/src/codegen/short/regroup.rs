//! A reduction or a transpose of rows with very few columns, such as pixels.
//!
//! The body runs on vectors of packed rows. Whatever lies the other way, with a vector for each
//! column, is shuffled on its way to or from the stack. Each number of columns has its own shuffles.

use super::{Rows, bind_all};
use crate::codegen::emit::Value;
use crate::codegen::traversal::{initial_values, write_sums};
use crate::codegen::vectorize::{Datum, Frame, Lanes, Span, load, store};
use crate::model::{Access, Ty};
use crate::plan::MOST_COLUMNS;

impl<'e> Rows<'e> {
    pub(super) fn run_regrouped(&self, frame: &Frame<'e>, span: Span<'e>) {
        let (emitter, nest, step) = (frame.codegen.emitter, frame.nest, i64::from(self.lanes));
        let memory = |id: usize| {
            emitter.stack(i64::from(MOST_COLUMNS) * step * nest.graph[id].ty.in_registers().bytes())
        };
        let tables = self.tables(frame);
        let (reads, accesses): (Vec<_>, Vec<_>) = nest
            .reads()
            .filter(|read| self.is_by_rows(frame, read.1))
            .map(|(id, access)| ((id, memory(id)), access))
            .unzip();
        let results: Vec<_> = (nest.outputs.iter())
            .map(|output| {
                self.is_by_rows(frame, &output.access)
                    .then(|| memory(output.value))
            })
            .collect();
        let advance = emitter.int(step) % self.length;

        emitter.blocks(span, step, |first, end| {
            let by_row = frame.across(self.rows, first, Lanes::first(end - first, self.lanes));
            self.for_count(MOST_COLUMNS, &|count| {
                for (&(_, memory), access) in reads.iter().zip(&accesses) {
                    self.pack(&by_row, access, count, memory);
                }
            });
            let elements = (end - first) * self.length;
            emitter.fold((0, elements), step, &[emitter.int(0)], |at, column| {
                let lanes = Lanes::first(elements - at, self.lanes);
                let mut inner = frame.at(self.rows, first).across(self.columns, at, lanes);
                bind_all(&mut inner, &tables, column[0]);
                bind_all(&mut inner, &reads, at);
                self.compute(inner, &results, at);
                let next = column[0] + advance;
                vec![next.lt(self.length).select(next, next - self.length)]
            });
            self.for_count(MOST_COLUMNS, &|count| self.finish(&by_row, &results, count));
        });
    }

    /// Whether neighbouring elements of an access are in different rows.
    fn is_by_rows(&self, frame: &Frame<'e>, access: &Access) -> bool {
        let operands = &frame.codegen.kernel.operands;
        access.uses(self.rows)
            && !(access.runs_on(self.rows, self.columns, operands)
                && access.likely_stride(self.columns, operands) == 1)
    }

    /// Runs `body` with the number of columns, which is at most `most`.
    fn for_count(&self, most: u32, body: &dyn Fn(u32)) {
        if most == 1 {
            return body(1);
        }
        let is_most = self.length.eq(i64::from(most));
        is_most
            .emitter
            .branch(is_most, || body(most), || self.for_count(most - 1, body));
    }

    /// Reads a vector for each of `count` columns, and leaves them in `memory` as packed rows.
    fn pack(&self, by_row: &Frame<'e>, access: &Access, count: u32, memory: Value<'e>) {
        let (emitter, ty) = (memory.emitter, by_row.element(access.buffer).in_registers());
        let read = |column: u32| {
            by_row
                .at(self.columns, emitter.int(column.into()))
                .read_memory(access)
        };
        let columns: Vec<_> = (0..count).map(read).collect();
        for start in (0..count).map(|vector| vector * self.lanes) {
            let values = self.picked(ty, &columns, |lane| {
                (start + lane) % count * self.lanes + (start + lane) / count
            });
            store(
                memory,
                ty,
                Datum::counting_from(emitter.int(start.into())),
                values,
                Lanes::all(self.lanes),
            );
        }
    }

    /// The reverse of [`Self::pack`].
    fn unpack(&self, ty: Ty, count: u32, memory: Value<'e>) -> Vec<Datum<'e>> {
        let ty = ty.in_registers();
        let start =
            |vector: u32| Datum::counting_from(memory.emitter.int((vector * self.lanes).into()));
        let packed: Vec<_> = (0..count)
            .map(|vector| load(memory, ty, start(vector), Lanes::all(self.lanes)))
            .collect();
        (0..count)
            .map(|column| self.picked(ty, &packed, |lane| lane * count + column))
            .collect()
    }

    /// Each lane of the result is the one that `source` names, among up to four `vectors` in a row.
    fn picked(&self, ty: Ty, vectors: &[Datum<'e>], source: impl Fn(u32) -> u32) -> Datum<'e> {
        let mut parts = 0..;
        Datum::from_parts(ty, || {
            let part = parts.next().unwrap_or_default();
            let vector = |at: usize| {
                vectors[at.min(vectors.len() - 1)].parts(self.lanes)[part].splat(self.lanes)
            };
            let [low, high] =
                [0, 2].map(|at| vector(at).shuffle(vector(at + 1), 0..2 * self.lanes));
            low.shuffle(high, (0..self.lanes).map(&source))
        })
    }

    /// Runs the body on packed rows. An output's values or terms go to its memory in `results`, if any.
    fn compute(&self, mut frame: Frame<'e>, results: &[Option<Value<'e>>], at: Value<'e>) {
        let nest = frame.nest;
        for ((_, sum), combiner) in nest.accumulators().zip(&self.combiners) {
            frame.bind(sum.current, frame.identity(combiner));
        }
        let values: Vec<_> = nest
            .outputs
            .iter()
            .map(|output| frame.get(output.value))
            .collect();
        for ((output, memory), value) in nest.outputs.iter().zip(results).zip(values) {
            let ty = nest.graph[output.value].ty.in_registers();
            match *memory {
                Some(memory) => store(
                    memory,
                    ty,
                    Datum::counting_from(at),
                    value,
                    Lanes::all(self.lanes),
                ),
                None => frame.write(&output.access, value),
            }
        }
    }

    /// Writes the outputs that wait in `results`.
    fn finish(&self, by_row: &Frame<'e>, results: &[Option<Value<'e>>], count: u32) {
        let nest = by_row.nest;
        let mut reductions = self.combiners.iter().zip(initial_values(by_row));
        let mut sums = Vec::new();
        for (output, memory) in nest.outputs.iter().zip(results) {
            let Some(memory) = *memory else { continue };
            let columns = self
                .unpack(nest.graph[output.value].ty, count, memory)
                .into_iter();
            match output.accumulator.and_then(|_| reductions.next()) {
                Some((combiner, initial)) => sums
                    .push(columns.fold(initial, |sum, term| by_row.combine(combiner, sum, term))),
                None => (0..).zip(columns).for_each(|(column, values)| {
                    by_row
                        .at(self.columns, memory.emitter.int(column))
                        .write(&output.access, values)
                }),
            }
        }
        write_sums(by_row, &sums);
    }
}
