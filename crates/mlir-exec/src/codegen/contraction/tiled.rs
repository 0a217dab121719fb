//! Writes [`Tiled`]: a product whose sums stay in registers from the first step to the last.

use super::{bytes, finish};
use crate::codegen::emit::Value;
use crate::codegen::stage;
use crate::codegen::traversal::initial_values;
use crate::codegen::vectorize::{Datum, Frame, Lanes, Span, load, round, store};
use crate::codegen::walk::{unflatten, walk};
use crate::model::{Access, Kind, NodeId, Opcode, Operand, Ty};
use crate::plan::{Tiled, Width};

const LINE_BYTES: i64 = 64;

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

/// The columns of one tile, with all their steps.
#[derive(Clone)]
struct Panel<'e> {
    /// It is inside the batch.
    frame: Frame<'e>,
    first_column: Value<'e>,
    packed: Value<'e>,
    /// Where the next panel's first step is, and the bytes from each step to the next.
    next: Option<[Value<'e>; 2]>,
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
                        let panel = self.pack(panel[0], memory, &packing.staged);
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

    fn pack(&self, number: Value<'e>, packed: Value<'e>, staged: &[NodeId]) -> Panel<'e> {
        let (plan, emitter, ty) = (self.plan, number.emitter, self.packed_type());
        let ((frame, first_column), lanes) = (self.locate(number), Lanes::all(plan.lanes));
        let (columns, zero) = (self.columns(first_column), emitter.int(0));
        // A tile reads whole registers, and stale numbers could be slow to compute with.
        emitter.when(columns.lt(plan.width()), || {
            emitter.each(
                (0, self.steps * plan.width()),
                i64::from(plan.lanes),
                |at| {
                    store(
                        packed,
                        ty,
                        Datum::counting_from(at),
                        Datum::Real(emitter.zero(ty)),
                        lanes,
                    )
                },
            )
        });
        let (&last, outer) = plan.steps.split_last().expect("a product has steps");
        let (depth, extents) = (frame.extent(last), frame.extents(outer));
        emitter.each(
            (0, frame.codegen.product(extents.iter().copied())),
            1,
            |block| {
                let frame = frame.at_all(outer, &unflatten(&extents, block));
                let spans = [(zero, depth), (first_column, first_column + columns)];
                stage::tiles(
                    &frame,
                    staged,
                    [last, plan.column],
                    spans,
                    |frame, steps, (first, end)| {
                        let count = if staged.is_empty() {
                            columns
                        } else {
                            end - first
                        };
                        emitter.each(steps, 1, |step| {
                            let line = (block * depth + step) * plan.width() + first - first_column;
                            let width = Width {
                                main: plan.lanes,
                                tail: plan.lanes,
                            };
                            width.each((zero, count), &|column, active| {
                                let value = frame
                                    .at(last, step)
                                    .across(plan.column, first + column, active)
                                    .get(plan.right.node);
                                store(
                                    packed,
                                    ty,
                                    Datum::counting_from(line + column),
                                    value,
                                    lanes,
                                );
                            });
                        });
                    },
                );
            },
        );
        let next = match &frame.nest.graph[plan.right.node].kind {
            Kind::Read(access)
                if outer.is_empty() && frame.stride(access, plan.column).known() == Some(1) =>
            {
                let (next, column) = self.locate(number + 1);
                // If a row starts inside a cache line, the panel before it has fetched that.
                let start = next
                    .at(plan.column, column)
                    .address(access)
                    .offset(Ty::BYTE, LINE_BYTES - 1);
                Some([start, frame.stride(access, last) * ty.bytes()])
            }
            _ => None,
        };
        Panel {
            frame,
            first_column,
            packed,
            next,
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

    fn packed_panel(&self, number: Value<'e>) -> Panel<'e> {
        let (plan, (frame, first_column)) = (self.plan, self.locate(number));
        let (all, elements) = (
            self.frame.view(self.access(&plan.right).buffer).base,
            self.steps * plan.width(),
        );
        let packed = all.offset(self.packed_type(), number * elements);
        let stride = number.same(plan.width() * self.packed_type().bytes() * self.steps_per_lane());
        Panel {
            frame,
            first_column,
            packed,
            next: (!plan.keeps_panels && !plan.rows.is_empty())
                .then(|| [packed.offset(self.packed_type(), elements), stride]),
        }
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

        let (ty, lanes) = (sums[0].ty, i64::from(plan.lanes));
        let memory = emitter.stack(height * plan.width() * ty.bytes());
        for (index, &sum) in (0..).zip(&sums) {
            store(
                memory,
                ty,
                Datum::counting_from(emitter.int(index * lanes)),
                Datum::Real(sum),
                Lanes::all(plan.lanes),
            );
        }
        let columns = self.columns(panel.first_column);
        let lines = if is_whole {
            (emitter.int(0), emitter.int(height))
        } else {
            (first - top, (extent - top).min(height))
        };
        let combiner = frame.nest.combiners().expect("a product has a combiner")[0];
        plan.finish
            .each((emitter.int(0), columns), &|column, lanes| {
                let frame = frame.across(plan.column, panel.first_column + column, lanes);
                let epilogue =
                    (frame.nest.epilogue.as_ref()).map(|epilogue| frame.for_nest(epilogue));
                let epilogue = epilogue.map(|epilogue| {
                    if row.is_some() {
                        epilogue.hoisted()
                    } else {
                        epilogue
                    }
                });
                emitter.each(lines, 1, |line| {
                    let at_row = |frame: &Frame<'e>| frame.at_all(row.as_slice(), &[top + line]);
                    let (frame, offset) = (
                        at_row(&frame),
                        Datum::counting_from(line * plan.width() + column),
                    );
                    let sum = load(memory, ty, offset, Lanes::all(lanes.count));
                    let total = round(frame.combine(&combiner, initial_values(&frame)[0], sum), ty);
                    finish::conclude(&frame, epilogue.as_ref().map(at_row), total);
                });
            });
    }

    /// The sums of the tile `number` of a panel. Its rows of the left factor start at `rows` from `corner`.
    fn multiply(
        &self,
        frame: &Frame<'e>,
        panel: &Panel<'e>,
        (corner, rows): (Value<'e>, &[Value<'e>]),
        number: Value<'e>,
    ) -> Vec<Value<'e>> {
        let (plan, nest, emitter) = (self.plan, frame.nest, corner.emitter);
        let (ty, lanes, element) = (
            nest.graph[plan.right.node].ty,
            plan.lanes,
            nest.graph[plan.left.narrow].ty,
        );
        let combiner = nest.combiners().expect("a product has a combiner")[0];
        let empty = vec![
            frame.identity(&combiner).real().splat(lanes);
            (plan.tile.rows * plan.tile.vectors) as usize
        ];
        let (per_lane, prefetch) = (self.steps_per_lane(), self.prefetcher(panel, number));
        let is_signed =
            |factor: &Operand| nest.graph.operands_of(factor.node, Opcode::ExtSI).is_some();
        let starts: Vec<_> = rows
            .iter()
            .map(|&row| row.known().is_none().then(|| corner.offset(element, row)))
            .collect();
        self.fold_steps(
            frame,
            &plan.steps,
            [emitter.int(0); 2],
            &empty,
            &|[step, offset], sums| {
                prefetch(step);
                let line = panel
                    .packed
                    .offset(self.packed_type(), step * (plan.width() * per_lane));
                let right = |vector: i64| {
                    let start = vector * i64::from(lanes);
                    if plan.multiplies_bytes {
                        return line.offset(ty, start).load(ty, lanes, None);
                    }
                    let mut frame = frame.with_lanes(Lanes::all(lanes));
                    frame.bind(
                        plan.right.narrow,
                        load(
                            line,
                            self.packed_type(),
                            Datum::counting_from(step.same(start)),
                            frame.lanes,
                        ),
                    );
                    frame.get(plan.right.node).real()
                };
                let (rights, here) = (
                    Vec::from_iter((0..plan.tile.vectors).map(right)),
                    corner.offset(element, offset),
                );
                let mut next = Vec::new();
                for ((&row, start), sums) in rows.iter().zip(&starts).zip(sums.chunks(rights.len()))
                {
                    let address = start.map_or_else(
                        || here.offset(element, row),
                        |start| start.offset(element, offset),
                    );
                    let left = address
                        .load(element, per_lane as u32, None)
                        .reinterpret(ty, 1)
                        .splat(lanes);
                    next.extend(sums.iter().zip(&rights).map(|(&sum, &right)| match () {
                        () if plan.multiplies_bytes => bytes::multiply_add(
                            sum,
                            [
                                (left, is_signed(&plan.left)),
                                (right, is_signed(&plan.right)),
                            ],
                            frame.codegen.target,
                        ),
                        () if ty.is_int() => sum + left * right,
                        () => left.mul_add(right, sum),
                    }));
                }
                next
            },
        )
    }

    /// The loops of the sum. `body` gets the number of the step, and its offset in the left factor.
    fn fold_steps(
        &self,
        frame: &Frame<'e>,
        loops: &[usize],
        [step, offset]: [Value<'e>; 2],
        sums: &[Value<'e>],
        body: &dyn Fn([Value<'e>; 2], &[Value<'e>]) -> Vec<Value<'e>>,
    ) -> Vec<Value<'e>> {
        let Some((&level, inner)) = loops.split_first() else {
            return body([step, offset], sums);
        };
        let per_lane = if inner.is_empty() {
            self.steps_per_lane()
        } else {
            1
        };
        let (count, stride) = (
            frame.extent(level).div_ceil(per_lane),
            frame.stride(self.access(&self.plan.left), level) * per_lane,
        );
        step.emitter.fold_rolled(count, sums, |at, sums| {
            self.fold_steps(
                frame,
                inner,
                [step * count + at, offset + at * stride],
                sums,
                body,
            )
        })
    }

    /// What each step of the tile `number` does to fetch its share of the next panel.
    fn prefetcher(&self, panel: &Panel<'e>, number: Value<'e>) -> impl Fn(Value<'e>) {
        const FRACTION: i64 = 10;
        let bytes = self.plan.width() * self.packed_type().bytes() * self.steps_per_lane();
        let lines = (bytes as u64)
            .div_ceil(LINE_BYTES as u64)
            .next_power_of_two() as i64;
        let rate = number
            .same(lines << FRACTION)
            .div_ceil(self.tile_count.max(1))
            .min(1 << FRACTION);
        let (next, done) = (panel.next, number * (self.steps / self.steps_per_lane()));
        move |step| {
            if let Some([start, stride]) = next {
                let line = ((done + step) * rate) >> FRACTION;
                let offset =
                    (line >> i64::from(lines.ilog2())) * stride + (line & (lines - 1)) * LINE_BYTES;
                start.offset(Ty::BYTE, offset).prefetch_far();
            }
        }
    }
}
