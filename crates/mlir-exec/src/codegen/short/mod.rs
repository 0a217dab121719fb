//! Writes [`ShortRows`]: a vector takes elements of several rows.

mod flat;
mod regroup;

use crate::codegen::emit::Value;
use crate::codegen::vectorize::{Datum, Frame, Lanes, Span, load, store};
use crate::model::{Access, Combiner, NodeId};
use crate::plan::{MOST_VECTORS, ShortRows};

struct Rows<'e> {
    rows: usize,
    columns: usize,
    length: Value<'e>,
    lanes: u32,
    combiners: Vec<Combiner>,
}

/// Runs the rows `span`. `frame` is inside all other loops.
pub(super) fn run<'e>(frame: &Frame<'e>, short: &ShortRows, span: Span<'e>) {
    let rows = Rows {
        rows: short.rows,
        columns: short.columns,
        length: frame.extent(short.columns),
        lanes: short.lanes,
        combiners: frame.nest.combiners().unwrap_or_default(),
    };
    let frame = frame.clone().hoisted();
    if short.flat {
        rows.run_flat(&frame, span)
    } else {
        rows.run_regrouped(&frame, span)
    }
}

impl<'e> Rows<'e> {
    /// For each read that is the same in every row: that row, repeated until a whole vector
    /// follows each of its columns.
    fn tables(&self, frame: &Frame<'e>) -> Vec<(NodeId, Value<'e>)> {
        let (emitter, lanes) = (frame.codegen.emitter, i64::from(self.lanes));
        let table = |(id, access): (NodeId, &Access)| {
            let ty = frame.element(access.buffer).in_registers();
            let longest = MOST_VECTORS * lanes;
            let table = emitter.stack((2 * longest + lanes) * ty.bytes());
            emitter.each((0, self.length + lanes), self.length, |start| {
                emitter.each((0, self.length), lanes, |column| {
                    let lanes = Lanes::first(self.length - column, self.lanes);
                    let values = frame
                        .across(self.columns, column, lanes)
                        .read_memory(access);
                    store(
                        table,
                        ty,
                        Datum::counting_from(start + column),
                        values,
                        lanes,
                    );
                });
            });
            (id, table)
        };
        let reads = frame.nest.reads();
        reads
            .filter(|read| read.1.uses(self.columns) && !read.1.uses(self.rows))
            .map(table)
            .collect()
    }
}

/// Gives each read its values from `at` on in its memory.
fn bind_all<'e>(frame: &mut Frame<'e>, reads: &[(NodeId, Value<'e>)], at: Value<'e>) {
    for &(id, memory) in reads {
        let ty = frame.nest.graph[id].ty.in_registers();
        frame.bind(
            id,
            load(
                memory,
                ty,
                Datum::counting_from(at),
                Lanes::all(frame.lanes.count),
            ),
        );
    }
}
