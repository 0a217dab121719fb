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
    pub fn recognize(codegen: &Codegen<'e>, nest: &Nest, plan: &'a Plan) -> Option<Self> {
        let (rows, columns) = match (&plan.parallel[..], &plan.reduced[..]) {
            (&[.., rows], &[columns]) if plan.combiners.is_some() => (rows, columns),
            (&[.., a, b], []) => {
                let stride = |of| {
                    nest.outputs
                        .first()
                        .map(|output| output.access.likely_stride(of, codegen.operands))
                };
                if stride(a) > stride(b) {
                    (a, b)
                } else {
                    (b, a)
                }
            }
            _ => return None,
        };
        let fits = |access: &Access| match (access.uses(rows), access.uses(columns)) {
            (true, true) => {
                access.runs_on(rows, columns, codegen.operands)
                    && access.likely_stride(columns, codegen.operands) == 1
            }
            (true, false) => access.likely_stride(rows, codegen.operands) == 1,
            _ => true,
        };
        let counts = |id| matches!(nest.graph[id].kind, Kind::Position(_));
        let lanes = plan.width.tail.min(codegen.target.lanes(Ty::I32));
        let length = codegen.size(&nest.extents[columns]);
        let applies = length.gt(0) & length.lt(i64::from(lanes / 2 + 1));
        let possible =
            nest.is_straight() && nest.accesses().all(fits) && !nest.live().into_iter().any(counts);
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
        let (codegen, emitter) = (frame.codegen, frame.codegen.emitter);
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
                .filter(|read| read.1.uses(self.rows) && !read.1.uses(self.columns))
            {
                inner.bind(
                    id,
                    by_row
                        .read_memory(access)
                        .map(|part| permute(codegen, part, row_of_lane)),
                );
            }
            self.step(inner, &by_row, numbers * length);
        });
    }

    /// Runs the rows in the lanes of `elements`, where row `r` starts at lane `starts[r]`.
    fn step(&self, elements: Frame<'e>, by_row: &Frame<'e>, starts: Value<'e>) {
        let combiners = self.plan.combiners.as_deref().unwrap_or_default();
        let empty: Vec<_> = combiners
            .iter()
            .map(|combiner| elements.identity(combiner))
            .collect();
        let terms = elements.iterate(&empty);
        if terms.is_empty() {
            return;
        }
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
