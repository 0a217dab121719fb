//! Short rows, such as points in space: a vector takes elements of several.

mod flat;
mod regroup;

use super::plan::Plan;
use crate::optimize::emit::Value;
use crate::optimize::model::{Access, Kind, Nest, NodeId, Ty};
use crate::optimize::vectorize::{Codegen, Datum, Frame, Lanes, Span, load, store};

/// A nest's two innermost loops, if the rows of `columns` may be too short to fill vectors.
pub(super) struct ShortRows<'a, 'e> {
    rows: usize,
    columns: usize,
    /// Whether the rows turn out to be short.
    pub applies: Value<'e>,
    length: Value<'e>,
    lanes: u32,
    /// Whether the nest is elementwise and transposes nothing.
    flat: bool,
    plan: &'a Plan,
}

impl<'a, 'e> ShortRows<'a, 'e> {
    /// Each way in which the nest may have short rows.
    pub fn recognize(codegen: &Codegen<'e>, nest: &Nest, plan: &'a Plan) -> Vec<Self> {
        let pairs = match (&plan.parallel[..], &plan.reduced[..]) {
            _ if !plan.has_variants => Vec::new(),
            (&[.., rows], &[columns]) if plan.combiners.is_some() => vec![[rows, columns]],
            (&[.., a, b], []) => vec![[a, b], [b, a]],
            _ => Vec::new(),
        };
        pairs
            .into_iter()
            .filter_map(|loops| Self::new(codegen, nest, plan, loops))
            .collect()
    }

    fn new(
        codegen: &Codegen<'e>,
        nest: &Nest,
        plan: &'a Plan,
        [rows, columns]: [usize; 2],
    ) -> Option<Self> {
        let is_unit = |access: &Access, of| access.likely_stride(of, codegen.operands) == 1;
        let is_packed = |access: &Access| {
            access.runs_on(rows, columns, codegen.operands) && is_unit(access, columns)
        };
        let fits = |access: &Access| {
            let by_rows = is_unit(access, rows) && !(access.uses(columns) && nest.is_reduction());
            is_packed(access) || by_rows || !access.uses(rows)
        };
        let counts = |id| matches!(nest.graph[id].kind, Kind::Position(_));
        let length = codegen.size(&nest.extents[columns]);
        let transposes = nest
            .accesses()
            .any(|access| access.uses(rows) && access.uses(columns) && !is_packed(access));
        let flat = !(transposes || nest.is_reduction());
        let (lanes, applies) = if flat {
            let lanes = plan.width.tail.min(codegen.target.lanes(Ty::I32));
            (lanes, flat::applies(codegen, nest, [rows, columns], lanes))
        } else {
            (
                plan.width.tail,
                !length.gt(i64::from(regroup::MOST_COLUMNS)),
            )
        };
        let applies = applies & length.gt(0);
        let possible = nest.is_straight()
            && nest.accesses().all(fits)
            && nest.accesses().any(is_packed)
            && !nest.live().into_iter().any(counts);
        (possible && applies.known() != Some(0)).then_some(Self {
            rows,
            columns,
            applies,
            length,
            lanes,
            flat,
            plan,
        })
    }

    pub fn loops(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// Roughly the cycles of one row.
    pub fn cycles(&self, frame: &Frame<'e>) -> Value<'e> {
        let vector = self.plan.cycles_per_vector(frame.codegen, frame.nest);
        (vector * self.length).div_ceil(i64::from(self.lanes))
    }

    /// Runs the rows `span`. `frame` is inside all other loops.
    pub fn run(&self, frame: &Frame<'e>, span: Span<'e>) {
        let frame = frame.clone().hoisted();
        if self.flat {
            self.run_flat(&frame, span)
        } else {
            self.run_regrouped(&frame, span)
        }
    }

    /// For each read that is the same in every row: that row, repeated until a whole vector
    /// follows each of its columns.
    fn tables(&self, frame: &Frame<'e>) -> Vec<(NodeId, Value<'e>)> {
        let (emitter, lanes) = (frame.codegen.emitter, i64::from(self.lanes));
        let table = |(id, access): (NodeId, &Access)| {
            let ty = frame.element(access.buffer).in_registers();
            let longest = flat::MOST_VECTORS * lanes;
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
