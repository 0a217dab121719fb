//! Writes [`Panels`]: a product in generated loops alone.

use crate::codegen::emit::Value;
use crate::codegen::tasks::share;
use crate::codegen::traversal::{initial_values, write_sums};
use crate::codegen::vectorize::{Datum, Frame, Lanes, PREFETCH_BYTES, Span, load, store};
use crate::codegen::walk::walk;
use crate::model::{Kind, Ty};
use crate::plan::Panels;

/// Some steps of the right factor, for one tile's columns.
#[derive(Clone, Copy)]
struct Panel<'e> {
    packed: Value<'e>,
    steps: Span<'e>,
    /// Whether these steps start the sums, and whether they end them.
    is_first: Value<'e>,
    is_last: Value<'e>,
}

pub(in crate::codegen) fn run<'e>(frame: &Frame<'e>, panels: &Panels) {
    let (emitter, shape) = (frame.codegen.emitter, &panels.shape);
    let loops = [&shape.batch, &shape.n[..shape.n.len() - 1], &shape.m].concat();
    let (ty, width) = (
        frame.nest.graph[shape.right].ty.in_registers(),
        i64::from(panels.columns),
    );
    share(frame, &loops, &panels.cycles, |frame, rows| {
        let packed = emitter.stack(panels.depth * width * ty.bytes());
        let (columns, extents) = (frame.extent(shape.column_loop()), frame.extents(&shape.k));
        let all_steps = frame.codegen.product(extents.iter().copied());
        let multiply = |frame: &Frame<'e>, steps: Span<'e>, is_first, is_last| {
            emitter.each(steps, 1, |step| {
                let right = frame.at(shape.step_loop(), step).get(shape.right);
                let line = Datum::counting_from((step - steps.0) * width);
                store(packed, ty, line, right, Lanes::all(panels.columns));
            });
            let panel = Panel {
                packed,
                steps,
                is_first,
                is_last,
            };
            emitter.blocks(rows, panels.rows, |first, end| {
                tile(frame, panels, panel, (first, end))
            });
        };
        let across = |column, active| {
            frame.across(
                shape.column_loop(),
                column,
                Lanes::first(active, panels.columns),
            )
        };
        let (zero, yes) = (emitter.int(0), emitter.flag(true));
        if panels.is_one_panel {
            return multiply(&across(zero, columns), (zero, all_steps), yes, yes);
        }
        emitter.each((0, columns), width, |column| {
            let is_whole = columns.known().is_some_and(|columns| columns % width == 0);
            let frame = across(
                column,
                if is_whole {
                    emitter.int(width)
                } else {
                    columns - column
                },
            );
            walk(&extents, (zero, all_steps), |outer, run, flat| {
                let frame = frame.at_all(&shape.k, outer);
                emitter.blocks(run, panels.depth, |start, end| {
                    multiply(
                        &frame,
                        (start, end),
                        (flat + start).eq(0),
                        (flat + end).eq(all_steps),
                    )
                });
            });
        });
    });
}

fn tile<'e>(frame: &Frame<'e>, panels: &Panels, panel: Panel<'e>, (first, end): Span<'e>) {
    let (emitter, nest, shape, lanes) = (
        frame.codegen.emitter,
        frame.nest,
        &panels.shape,
        panels.columns,
    );
    let at_row = |row| frame.at(shape.row_loop(), row);
    // Rows past the edge repeat the last one, and write the same values again.
    let rows: Vec<_> = (0..panels.rows)
        .map(|row| at_row((first + row).min(end - 1)))
        .collect();
    // The processor does not see one stream in rows that are read in turns.
    if let (Kind::Read(access), None) = (&nest.graph[shape.left].kind, (end - first).known()) {
        for row in &rows {
            row.address(access)
                .offset(Ty::BYTE, 2 * PREFETCH_BYTES)
                .prefetch();
        }
    }
    let types = vec![shape.combiner.ty; rows.len()];
    let gather = |each: &dyn Fn(&Frame<'e>) -> Datum<'e>| {
        Datum::flatten(&rows.iter().map(each).collect::<Vec<_>>(), lanes)
    };
    let initial = emitter.choose(
        panel.is_first,
        || gather(&|row| initial_values(row)[0]),
        || gather(&|row| row.read_memory(&nest.outputs[0].access)),
    );
    let sums = emitter.fold(panel.steps, 1, &initial, |step, sums| {
        let line = Datum::counting_from((step - panel.steps.0) * i64::from(lanes));
        let right = load(
            panel.packed,
            nest.graph[shape.right].ty.in_registers(),
            line,
            Lanes::all(lanes),
        );
        let add = |(row, sum): (&Frame<'e>, Datum<'e>)| {
            let mut frame = row.at(shape.step_loop(), step);
            frame.bind(shape.right, right);
            frame.iterate(&[sum])
        };
        let next = rows
            .iter()
            .zip(Datum::unflatten(&types, sums))
            .flat_map(add);
        Datum::flatten(&next.collect::<Vec<_>>(), lanes)
    });
    let sums = Datum::unflatten(&types, &sums);
    if panels.stores_scalars && frame.lanes.mask.is_some() {
        write_scalars(&rows, &sums, panels);
    } else {
        (rows.iter().zip(sums)).for_each(|(row, sum)| write_sums(row, &[sum]));
    }
    if let Some(epilogue) = &nest.epilogue {
        emitter.when(panel.is_last, || {
            emitter.each((first, end), 1, |row| {
                drop(at_row(row).for_nest(epilogue).iterate(&[]))
            })
        });
    }
}

/// Writes the `sums` of whole `rows` by way of the stack.
fn write_scalars<'e>(rows: &[Frame<'e>], sums: &[Datum<'e>], panels: &Panels) {
    let (emitter, level) = (rows[0].codegen.emitter, panels.shape.column_loop());
    let (ty, lanes) = (
        panels.shape.combiner.ty.in_registers(),
        Lanes::all(panels.columns),
    );
    let set_aside = |&sum| {
        let line = emitter.stack(i64::from(lanes.count) * ty.bytes());
        store(line, ty, Datum::counting_from(emitter.int(0)), sum, lanes);
        line
    };
    let lines: Vec<_> = sums.iter().map(set_aside).collect();
    emitter.each((0, rows[0].extent(level)), 1, |column| {
        for (row, &line) in rows.iter().zip(&lines) {
            let sum = load(line, ty, Datum::Real(column), Lanes::ONE);
            write_sums(&row.across(level, column, Lanes::ONE), &[sum]);
        }
    });
}
