//! Writes [`Tiled`]: a product whose sums stay in registers from the first step to the last.

mod output;
mod panels;
mod sums;

use output::Tile;
use panels::Panel;

use crate::codegen::emit::Value;
use crate::codegen::vectorize::{Frame, Span};
use crate::codegen::walk::{unflatten, walk};
use crate::model::{Access, Kind, Operand, Ty};
use crate::plan::Tiled;

/// What a product's code needs at every level of its loops.
struct Product<'a, 'e> {
    frame: &'a Frame<'e>,
    plan: &'a Tiled,
    /// How many positions the loops over the panels have, and those over the tiles of one panel.
    panels: Vec<Value<'e>>,
    tiles: Vec<Value<'e>>,
    panel_count: Value<'e>,
    tile_count: Value<'e>,
    steps: Value<'e>,
}

pub(in crate::codegen) fn run<'e>(frame: &Frame<'e>, plan: &Tiled) {
    let (product, codegen) = (Product::new(frame, plan), frame.codegen);
    let (units, cycles) = product.units();
    codegen
        .emitter
        .parallel(units, cycles, |start, end| product.run((start, end)));
}

/// The same, on this thread.
pub(in crate::codegen) fn run_alone<'e>(frame: &Frame<'e>, plan: &Tiled) {
    let product = Product::new(frame, plan);
    product.run((frame.codegen.emitter.int(0), product.units().0));
}

impl<'a, 'e> Product<'a, 'e> {
    fn new(frame: &'a Frame<'e>, plan: &'a Tiled) -> Self {
        let (mut panels, mut tiles) = (frame.extents(&plan.batch), frame.extents(&plan.rows));
        panels.push(frame.extent(plan.column).div_ceil(plan.width()));
        if let Some(last) = tiles.last_mut() {
            *last = last.div_ceil(plan.tile.rows);
        }
        let mut steps = frame.extents(&plan.steps);
        if let Some(last) = steps.last_mut().filter(|_| plan.multiplies_bytes) {
            *last = last.div_ceil(4) * 4;
        }
        let [panel_count, tile_count, steps] =
            [&panels, &tiles, &steps].map(|all| frame.codegen.product(all.iter().copied()));
        Self {
            frame,
            plan,
            panels,
            tiles,
            panel_count,
            tile_count,
            steps,
        }
    }

    /// How many units of work there are, and the cycles of each.
    fn units(&self) -> (Value<'e>, Value<'e>) {
        let (codegen, plan) = (self.frame.codegen, self.plan);
        let cycles = codegen.evaluate(&plan.cycles);
        match plan
            .packing
            .as_ref()
            .map(|packing| codegen.evaluate(&packing.parts))
        {
            Some(parts) => (
                self.panel_count * parts,
                cycles * self.tile_count.div_ceil(parts) + 1,
            ),
            None => (self.panel_count * self.tile_count, cycles),
        }
    }

    fn run(&self, units: Span<'e>) {
        let (codegen, emitter) = (self.frame.codegen, self.frame.codegen.emitter);
        let Some(packing) = &self.plan.packing else {
            let (panels, tiles) = (self.panel_count, self.tile_count.max(1));
            return emitter.each(units, 1, |unit| match self.plan.keeps_panels {
                true => self.run_tile(&self.packed_panel(unit % panels), unit / panels),
                false => self.run_tile(&self.packed_panel(unit / tiles), unit % tiles),
            });
        };
        let parts = codegen.evaluate(&packing.parts);
        emitter.with_scratch(
            self.steps * (self.plan.width() * self.packed_type().bytes()),
            |memory| {
                walk(
                    &[self.panel_count, parts],
                    units,
                    |panel, (first, end), _| {
                        let panel = self.fresh_panel(panel[0], memory, &packing.staged);
                        let [first, end] = [first, end].map(|part| self.tile_count * part / parts);
                        emitter.each((first, end), 1, |tile| self.run_tile(&panel, tile));
                    },
                );
            },
        );
    }

    /// The frame inside the batch of a panel, and its first column.
    fn locate(&self, panel: Value<'e>) -> (Frame<'e>, Value<'e>) {
        let coordinates = unflatten(&self.panels, panel);
        (
            self.frame.at_all(&self.plan.batch, &coordinates),
            coordinates[coordinates.len() - 1] * self.plan.width(),
        )
    }

    /// How many columns the panel has that starts at `first`.
    fn columns(&self, first: Value<'e>) -> Value<'e> {
        let (columns, width) = (self.frame.extent(self.plan.column), self.plan.width());
        match columns.known() {
            Some(columns) if columns % width == 0 => first.same(width),
            _ => (columns - first).min(width),
        }
    }

    fn access(&self, factor: &Operand) -> &'e Access {
        match &self.frame.nest.graph[factor.narrow].kind {
            Kind::Read(access) => access,
            _ => unreachable!("the plan chose a factor that is read in place"),
        }
    }

    fn packed_type(&self) -> Ty {
        self.frame.nest.graph[self.plan.right.narrow].ty
    }

    fn steps_per_lane(&self) -> i64 {
        if self.plan.multiplies_bytes { 4 } else { 1 }
    }

    fn run_tile(&self, panel: &Panel<'e>, number: Value<'e>) {
        let (plan, emitter) = (self.plan, number.emitter);
        let (coordinates, height) = (unflatten(&self.tiles, number), plan.tile.rows);
        let (row, outer) = plan
            .rows
            .split_last()
            .map_or((None, &[][..]), |(row, outer)| (Some(*row), outer));
        let frame = panel.frame.at_all(outer, &coordinates);
        let first = coordinates
            .last()
            .map_or(emitter.int(0), |&tile| tile * height);
        let (extent, left) = (
            row.map_or(emitter.int(1), |row| frame.extent(row)),
            self.access(&plan.left),
        );
        let stride = row.map_or(emitter.int(0), |row| frame.stride(left, row));
        // A last tile starts early if it can, and else its rows past the edge repeat the last one.
        let is_whole = extent.known().is_some_and(|extent| extent % height == 0);
        let top = if is_whole || extent.known().is_none() {
            first
        } else {
            first.min(extent - height)
        };
        let corner = frame
            .address(left)
            .offset(frame.element(left.buffer), top * stride);
        let distance = |row: i64| {
            stride
                * if extent.known().is_some() {
                    emitter.int(row)
                } else {
                    (extent - first - 1).min(row)
                }
        };
        let rows: Vec<_> = (0..height).map(distance).collect();
        let sums = self.multiply(&frame, panel, (corner, &rows), number);

        let lines = if is_whole {
            (emitter.int(0), emitter.int(height))
        } else {
            (first - top, (extent - top).min(height))
        };
        let tile = Tile {
            frame,
            top,
            lines,
            first_column: panel.first_column,
            columns: self.columns(panel.first_column),
            sums,
        };
        tile.finish(plan);
    }
}
