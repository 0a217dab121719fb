//! Lays the factors out for the register tile.

use super::{BLOCK_DEPTH, BLOCK_ROWS, Block, Product, pairs};
use crate::optimize::emit::Value;
use crate::optimize::model::{NodeId, Ty};
use crate::optimize::schedule::stage;
use crate::optimize::schedule::walk::walk;
use crate::optimize::vectorize::{Datum, Frame, Lanes, Span, Width, store};

/// The steps of the right factor that are packed side by side, each streaming from memory.
const STREAMS: i64 = 8;

/// For each row of a block: where its left factor starts, then its position in each loop of `m`.
pub(super) struct RowTable<'e> {
    memory: Value<'e>,
    loops: i64,
}

impl<'e> RowTable<'e> {
    fn slot(&self, row: Value<'e>, field: i64) -> Value<'e> {
        self.memory.offset(Ty::I64, row * (self.loops + 1) + field)
    }

    pub fn left(&self, row: Value<'e>) -> Value<'e> {
        self.slot(row, 0).load(Ty::Pointer, 1, None)
    }

    pub fn positions(&self, row: Value<'e>) -> Vec<Value<'e>> {
        (1..=self.loops)
            .map(|field| self.slot(row, field).load(Ty::I64, 1, None))
            .collect()
    }
}

impl<'e> Product<'e> {
    /// The elements between packed rows: an odd number of cache lines, so they share no cache set.
    pub(super) fn left_stride(&self) -> Value<'e> {
        let line = 64 / self.left_type.bytes();
        ((self.depth.div_ceil(line) + 1) | 1) * line
    }

    /// The elements between the left factor's steps, unless they need a table of offsets.
    pub(super) fn left_step(&self) -> Value<'e> {
        self.left_access
            .map_or(self.codegen.emitter.int(1), |access| {
                let stride = Frame::new(self.codegen, self.nest).stride(access, self.shape.k[0]);
                self.left_in_place.select(stride, 1)
            })
    }

    fn to_stage(&self, factor: NodeId, loops: [usize; 2]) -> Vec<NodeId> {
        stage::candidates(
            self.nest.reads_among(self.nest.graph.needed([factor])),
            loops,
            self.codegen.operands,
        )
    }

    pub(super) fn transposes_right(&self) -> bool {
        let loops = [self.shape.k[self.shape.k.len() - 1], self.column_loop()];
        !self.to_stage(self.shape.right, loops).is_empty()
    }

    /// Fills each panel with one row for each step, the parts of complex numbers apart.
    pub(super) fn pack_right(&self, block: &Block<'e>) {
        let (emitter, k) = (self.codegen.emitter, &self.shape.k);
        let loops = [k[k.len() - 1], self.column_loop()];
        let staged = self.to_stage(self.shape.right, loops);
        let row_length = self.panel_width * i64::from(self.right_type.parts());
        let (vectors, together) = if staged.is_empty() && !self.has_runs() {
            (self.vectors, STREAMS)
        } else {
            (1, BLOCK_DEPTH)
        };
        let width = Width {
            main: self.lanes * vectors,
            tail: self.lanes,
        };
        let pack = |frame: &Frame<'e>, steps: Span<'e>, columns: Span<'e>, shift, panel| {
            walk(&self.extents_of(k), steps, |coordinates, run, flat| {
                let frame = frame.at_all(k, coordinates);
                stage::tiles(
                    &frame,
                    &staged,
                    loops,
                    [run, columns],
                    |frame, steps, part| {
                        emitter.each(steps, 1, |step| {
                            let number = flat - block.steps.0 + step - run.0;
                            let row = number / self.steps_per_lane * row_length + shift;
                            let frame = frame.at(loops[0], step);
                            width.each(part, &|column, lanes| {
                                self.pack_vector(
                                    frame.across(loops[1], column, lanes),
                                    panel,
                                    row + column,
                                    number,
                                );
                            });
                        });
                    },
                );
            });
        };
        emitter.blocks(block.steps, together, |first, end| {
            self.each_panel(block, |columns, panel| {
                if self.has_runs() {
                    let is_ragged = (columns.1 - columns.0).lt(self.panel_width);
                    emitter.when(is_ragged, || self.clear(panel));
                }
                self.each_run(block, columns, |frame, run, shift: Value<'e>| {
                    pack(frame, (first, end), run, shift, panel)
                });
            });
        });
    }

    /// The lanes of a panel or tile that may be touched along with `lanes`.
    pub(super) fn panel_lanes(&self, lanes: Lanes<'e>) -> Lanes<'e> {
        if self.has_runs() {
            lanes
        } else {
            Lanes::all(lanes.count)
        }
    }

    fn clear(&self, panel: Value<'e>) {
        let emitter = self.codegen.emitter;
        emitter.each((0, self.panel_bytes()), 64, |at| {
            panel
                .offset(Ty::BYTE, at)
                .store(emitter.int(0).splat(8), None)
        });
    }

    /// Stores whole vectors, so that a tile never meets stale values, unless other runs lie beside.
    fn pack_vector(
        &self,
        mut frame: Frame<'e>,
        panel: Value<'e>,
        offset: Value<'e>,
        step: Value<'e>,
    ) {
        let lanes = self.panel_lanes(frame.lanes);
        if self.steps_per_lane > 1 {
            return pairs::store(
                panel.offset(Ty::I32, offset),
                step,
                frame.get(self.shape.right).real(),
                lanes.mask,
            );
        }
        for (index, part) in (0_i64..).zip(frame.get(self.shape.right).parts(lanes.count)) {
            let offset = Datum::counting_from(offset + self.panel_width * index);
            store(panel, part.ty, offset, Datum::Real(part), lanes);
        }
    }

    /// The offset of each step in the left factor, if it is read in place through several loops.
    pub(super) fn step_offsets(&self, block: &Block<'e>) -> Option<Value<'e>> {
        let (emitter, k) = (self.codegen.emitter, &self.shape.k);
        let access = self.left_access.filter(|_| k.len() > 1)?;
        let table = emitter.stack(8 * BLOCK_DEPTH);
        let strides: Vec<_> = k.iter().map(|&of| block.frame.stride(access, of)).collect();
        walk(
            &self.extents_of(k),
            block.steps,
            |coordinates, run, flat| {
                let start = coordinates
                    .iter()
                    .zip(&strides)
                    .fold(emitter.int(0), |sum, (&at, &stride)| sum + at * stride);
                emitter.each(run, 1, |step| {
                    table
                        .offset(Ty::I64, flat - block.steps.0 + step - run.0)
                        .store(start + step * strides[k.len() - 1], None);
                });
            },
        );
        Some(table)
    }

    /// Lists a block of rows, and packs their left factor unless it is read in place.
    pub(super) fn prepare_rows(&self, block: &Block<'e>, rows: Span<'e>) -> RowTable<'e> {
        let (emitter, m) = (self.codegen.emitter, &self.shape.m);
        let table = RowTable {
            memory: emitter.stack(8 * BLOCK_ROWS * (m.len() as i64 + 1)),
            loops: m.len() as i64,
        };
        let stride = self.left_stride();
        walk(&self.extents_of(m), rows, |coordinates, run, flat| {
            let frame = block.frame.at_all(m, coordinates);
            let number = |position: Value<'e>| flat - rows.0 + position - run.0;
            let packed = |position| {
                block
                    .packed_left
                    .offset(self.left_type, number(position) * stride)
            };
            emitter.each(run, 1, |position| {
                let start = self.left_access.map_or_else(
                    || packed(position),
                    |access| {
                        let mut frame = frame.at(m[m.len() - 1], position);
                        if let [k] = self.shape.k[..] {
                            frame = frame.at(k, block.steps.0);
                        }
                        self.left_in_place
                            .select(frame.address(access), packed(position))
                    },
                );
                for (field, &value) in
                    (0..).zip([start].iter().chain(coordinates).chain([&position]))
                {
                    table.slot(number(position), field).store(value, None);
                }
            });
            emitter.when(!self.left_in_place, || {
                self.pack_left(block, &frame, run, &packed)
            });
        });
        table
    }

    fn pack_left(
        &self,
        block: &Block<'e>,
        frame: &Frame<'e>,
        rows: Span<'e>,
        packed: &dyn Fn(Value<'e>) -> Value<'e>,
    ) {
        let (m, k) = (&self.shape.m, &self.shape.k);
        let loops = [m[m.len() - 1], k[k.len() - 1]];
        let staged = self.to_stage(self.shape.left, loops);
        let lanes = self
            .codegen
            .target
            .lanes(self.nest.graph[self.shape.left].ty);
        let narrow = |part: Value<'e>| {
            if part.ty.is_int() {
                part.resize(self.left_type)
            } else {
                part
            }
        };
        walk(
            &self.extents_of(k),
            block.steps,
            |coordinates, run, flat| {
                stage::tiles(
                    &frame.at_all(k, coordinates),
                    &staged,
                    loops,
                    [rows, run],
                    |frame, rows, steps| {
                        self.codegen.emitter.each(rows, 1, |row| {
                            let (frame, start) = (frame.at(loops[0], row), packed(row));
                            Width {
                                main: lanes,
                                tail: lanes,
                            }
                            .each(steps, &|step, lanes| {
                                let value = frame
                                    .across(loops[1], step, lanes)
                                    .get(self.shape.left)
                                    .map(narrow);
                                store(
                                    start,
                                    self.left_type,
                                    Datum::counting_from(flat - block.steps.0 - run.0 + step),
                                    value,
                                    lanes,
                                );
                            });
                        });
                    },
                );
            },
        );
    }
}
