//! Rows much shorter than a vector, such as points in space: each vector takes several.

use super::plan::Plan;
use super::sweep::{initial_values, write_sums};
use crate::optimize::emit::Value;
use crate::optimize::model::{Access, Kind, Nest, Ty};
use crate::optimize::vectorize::{Codegen, Datum, Frame, Lanes, Span};

/// A nest's two innermost loops, if several rows of `columns` fit in a vector.
pub(super) struct ShortRows<'a, 'e> {
    rows: usize,
    columns: usize,
    /// Whether the rows turn out to be short.
    pub applies: Value<'e>,
    length: Value<'e>,
    lanes: u32,
    plan: &'a Plan,
}

impl<'a, 'e> ShortRows<'a, 'e> {
    /// Each way in which the nest may have short rows.
    pub fn recognize(codegen: &Codegen<'e>, nest: &Nest, plan: &'a Plan) -> Vec<Self> {
        let pairs = match (&plan.parallel[..], &plan.reduced[..]) {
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
        let lanes = plan.width.tail.min(codegen.target.lanes(Ty::I32));
        let length = codegen.size(&nest.extents[columns]);
        // A transposed operand costs a step for each column.
        let transposes = nest
            .accesses()
            .any(|access| access.uses(rows) && access.uses(columns) && !is_packed(access));
        let longest = lanes / if transposes { 4 } else { 2 };
        let applies = length.gt(0) & !length.gt(i64::from(longest));
        let possible = nest.is_straight()
            && nest.accesses().all(fits)
            && nest.accesses().any(is_packed)
            && !nest.live().into_iter().any(counts);
        (possible && codegen.target.permutes_lanes && applies.known() != Some(0)).then_some(Self {
            rows,
            columns,
            applies,
            length,
            lanes,
            plan,
        })
    }

    pub fn loops(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// Runs the rows `span`. `frame` is inside all other loops.
    pub fn run(&self, frame: &Frame<'e>, span: Span<'e>) {
        let emitter = frame.codegen.emitter;
        let together = emitter.int(self.lanes.into()) / self.length;
        let (numbers, length) = (
            emitter.lane_numbers(Ty::I32, self.lanes),
            self.length.resize(Ty::I32),
        );
        // A division by multiplying, exact for these few lanes.
        let row_of_lane = (numbers * (length.same(1 << 16) / length + 1)) >> 16;
        let column_of_lane = (numbers - row_of_lane * length).resize(Ty::I64);

        let mut outer = frame.clone().hoisted().with_lanes(Lanes::all(self.lanes));
        for (id, access) in frame.nest.reads().filter(|read| !read.1.uses(self.rows)) {
            outer.bind(
                id,
                outer.at(self.columns, column_of_lane).read_memory(access),
            );
        }
        let outer = outer.hoisted();
        emitter.blocks(span, together, |first, end| {
            let by_row = frame.across(self.rows, first, Lanes::first(end - first, self.lanes));
            let elements = Lanes::first((end - first) * self.length, self.lanes);
            let mut inner =
                outer
                    .at(self.rows, first)
                    .across(self.columns, emitter.int(0), elements);
            for (id, access) in frame
                .nest
                .reads()
                .filter(|read| self.is_by_rows(frame, read.1))
            {
                inner.bind(
                    id,
                    self.spread(&by_row, access, row_of_lane, column_of_lane),
                );
            }
            if frame.nest.is_reduction() {
                self.reduce(inner, &by_row, numbers * length);
            } else {
                self.write(inner, &by_row, numbers * length);
            }
        });
    }

    /// Whether neighbouring elements of an access are in different rows.
    fn is_by_rows(&self, frame: &Frame<'e>, access: &Access) -> bool {
        let operands = frame.codegen.operands;
        access.uses(self.rows)
            && !(access.runs_on(self.rows, self.columns, operands)
                && access.likely_stride(self.columns, operands) == 1)
    }

    /// Reads along the rows, and moves each value to the lanes of its row and column.
    fn spread(
        &self,
        by_row: &Frame<'e>,
        access: &Access,
        rows: Value<'e>,
        columns: Value<'e>,
    ) -> Datum<'e> {
        let read = |column| {
            let values = by_row.at(self.columns, column).read_memory(access);
            values
                .map(|part| permute(by_row.codegen, part, rows))
                .parts(self.lanes)
        };
        let end = if access.uses(self.columns) {
            self.length
        } else {
            self.length.same(1)
        };
        let parts = rows
            .emitter
            .fold((1, end), 1, &read(end.same(0)), |column, parts| {
                let here =
                    Lanes::all(self.lanes).and(columns.resize(Ty::I32).eq(column.resize(Ty::I32)));
                here.merge(&read(column), parts)
            });
        Datum::unflatten(&[by_row.element(access.buffer)], &parts)[0]
    }

    /// Computes and stores the outputs of an elementwise nest.
    fn write(&self, mut elements: Frame<'e>, by_row: &Frame<'e>, starts: Value<'e>) {
        let outputs = &by_row.nest.outputs;
        let values: Vec<_> = outputs
            .iter()
            .map(|output| elements.get(output.value))
            .collect();
        for (output, value) in outputs.iter().zip(values) {
            if !self.is_by_rows(by_row, &output.access) {
                elements.write(&output.access, value);
                continue;
            }
            starts.emitter.each((0, self.length), 1, |column| {
                let picks = starts + column.resize(Ty::I32);
                let values = value.map(|part| permute(by_row.codegen, part, picks));
                by_row
                    .at(self.columns, column)
                    .write(&output.access, values);
            });
        }
    }

    /// Runs the rows in the lanes of `elements`, where row `r` starts at lane `starts[r]`.
    fn reduce(&self, elements: Frame<'e>, by_row: &Frame<'e>, starts: Value<'e>) {
        let combiners = self.plan.combiners.as_deref().unwrap_or_default();
        let empty: Vec<_> = combiners
            .iter()
            .map(|combiner| elements.identity(combiner))
            .collect();
        let terms = elements.iterate(&empty);
        let types: Vec<_> = combiners.iter().map(|combiner| combiner.ty).collect();
        let first = Datum::flatten(&initial_values(by_row), self.lanes);
        let sums = starts.emitter.fold(
            (0, self.length.resize(Ty::I32)),
            1,
            &first,
            |column, sums| {
                let add = |((combiner, term), sum): ((_, &Datum<'e>), _)| {
                    by_row.combine(
                        combiner,
                        sum,
                        term.map(|part| permute(by_row.codegen, part, starts + column)),
                    )
                };
                let next: Vec<_> = combiners
                    .iter()
                    .zip(&terms)
                    .zip(Datum::unflatten(&types, sums))
                    .map(add)
                    .collect();
                Datum::flatten(&next, self.lanes)
            },
        );
        write_sums(by_row, &Datum::unflatten(&types, &sums));
    }
}

/// Lane `i` of the result is lane `picks[i]` of `value`, which fits one x86 register.
fn permute<'e>(codegen: &Codegen<'e>, value: Value<'e>, picks: Value<'e>) -> Value<'e> {
    let (emitter, lanes, words) = (codegen.emitter, picks.lanes, codegen.target.lanes(Ty::I32));
    let bits = if value.ty.is_int() {
        value.ty
    } else {
        value.ty.as_bits()
    };
    let (wide, picks) = if lanes == words {
        (Ty::I32, picks)
    } else {
        let halves = emitter.ints(Ty::I32, (0..words).map(|word| i64::from(word % 2)));
        (
            Ty::I64,
            picks.shuffle(picks, (0..words).map(|word| word / 2)) * 2 + halves,
        )
    };
    let source = value
        .splat(lanes)
        .bitcast(bits)
        .resize(wide)
        .reinterpret(Ty::I32, words);
    let name = if words == 16 {
        "llvm.x86.avx512.permvar.si.512"
    } else {
        "llvm.x86.avx2.permd"
    };
    let moved = emitter.intrinsic(name, &[source, picks], Ty::I32, words);
    moved
        .reinterpret(wide, lanes)
        .resize(bits)
        .bitcast(value.ty)
}
