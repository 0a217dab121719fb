//! The loop in which a tile's sums are in registers.

use super::Product;
use super::panels::{LINE_BYTES, Next, Panel};
use crate::codegen::contraction::{accumulate, bytes};
use crate::codegen::emit::Value;
use crate::codegen::vectorize::{Datum, Frame, Lanes, load};
use crate::model::{Opcode, Operand, Ty};

const STEPS_AHEAD: i64 = 16;

/// From the number of a step, its offset in the left factor and the sums, to the next sums.
type Step<'a, 'e> = dyn Fn([Value<'e>; 2], &[Value<'e>]) -> Vec<Value<'e>> + 'a;

impl<'e> Product<'_, 'e> {
    /// The sums of the tile `number` of a panel. Its rows of the left factor start at `rows` from `corner`.
    pub(super) fn multiply(
        &self,
        frame: &Frame<'e>,
        panel: &Panel<'e>,
        (corner, rows): (Value<'e>, &[Value<'e>]),
        number: Value<'e>,
    ) -> Vec<Value<'e>> {
        let (plan, nest) = (self.plan, frame.nest);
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
        let per_lane = self.steps_per_lane();
        let is_signed =
            |factor: &Operand| nest.graph.operands_of(factor.node, Opcode::ExtSI).is_some();
        // LLVM would otherwise compute each of these again at every step.
        let start = |row| {
            corner
                .offset(element, row)
                .as_integer()
                .opaque()
                .as_pointer()
        };
        let starts: Vec<_> = (rows
            .iter()
            .map(|&row| row.known().is_none().then(|| start(row))))
        .collect();
        let stride = |level| frame.stride(self.access(&plan.left), level);
        // Each step of a transposed left factor is in another cache line.
        let ahead = match (plan.rows.last(), &plan.steps[..]) {
            (Some(&row), &[step]) if stride(row).known() == Some(1) => {
                Some(stride(step) * STEPS_AHEAD + (plan.tile.rows - 1))
            }
            _ => None,
        };
        self.fold_and_fetch(
            frame,
            panel.next,
            number,
            &empty,
            &|[step, offset], sums| {
                let line = panel
                    .packed
                    .offset(self.packed_type(), step * (panel.stride * per_lane));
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
                if let Some(ahead) = ahead {
                    here.offset(element, ahead).prefetch();
                }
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
                        () => {
                            let lanes = Lanes::all(lanes);
                            let factors = [(plan.left.node, left), (plan.right.node, right)];
                            let factors = factors.map(|(id, factor)| (id, Datum::Real(factor)));
                            accumulate(frame.with_lanes(lanes), factors, Datum::Real(sum)).real()
                        }
                    }));
                }
                next
            },
        )
    }

    /// The loops of the sum.
    fn fold_steps(
        &self,
        frame: &Frame<'e>,
        loops: &[usize],
        [step, offset]: [Value<'e>; 2],
        sums: &[Value<'e>],
        body: &Step<'_, 'e>,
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
        step.emitter
            .fold_rolled((step.same(0), count), sums, |at, sums| {
                self.fold_steps(
                    frame,
                    inner,
                    [step * count + at, offset + at * stride],
                    sums,
                    body,
                )
            })
    }

    /// The loops of the sum for the tile `number`, which also fetch its share of the next panel.
    fn fold_and_fetch(
        &self,
        frame: &Frame<'e>,
        next: Next<'e>,
        number: Value<'e>,
        sums: &[Value<'e>],
        body: &Step<'_, 'e>,
    ) -> Vec<Value<'e>> {
        let (emitter, loops, tiles) = (number.emitter, &self.plan.steps, self.tile_count.max(1));
        let (start, steps) = ([emitter.int(0); 2], self.steps / self.steps_per_lane());
        let row_bytes = self.plan.width() * self.packed_type().bytes() * self.steps_per_lane();
        match next {
            Next::NotWanted => self.fold_steps(frame, loops, start, sums, body),
            Next::Packed(panel) => {
                let rate = number.same(row_bytes).div_ceil(tiles).min(LINE_BYTES);
                let share = panel.offset(Ty::BYTE, number * steps * rate);
                self.fold_steps(frame, loops, start, sums, &|at, sums| {
                    share.offset(Ty::BYTE, at[0] * rate).prefetch_far();
                    body(at, sums)
                })
            }
            // Finding a row takes too long to do at every step, so the steps run in blocks.
            Next::Rows(first, stride) => {
                const SHORTEST: i64 = 4;
                // The end of a longer one would not be predicted.
                const LONGEST: i64 = 32;
                let is_near = (steps * stride).lt(frame.codegen.target.level2_bytes / 8);
                let length = is_near
                    .select(steps, tiles.max(SHORTEST).min(LONGEST))
                    .max(1);
                let (blocks, left_stride) = (
                    steps.div_ceil(length),
                    frame.stride(self.access(&self.plan.left), loops[0]),
                );
                emitter.fold_rolled((start[0], blocks), sums, |block, sums| {
                    let row =
                        first.offset(Ty::BYTE, (number * blocks + block).min(steps - 1) * stride);
                    for line in (0..row_bytes).step_by(LINE_BYTES as usize) {
                        row.offset(Ty::BYTE, line).prefetch_far();
                    }
                    let first = (block * length).opaque();
                    emitter.fold_rolled((first, (first + length).min(steps)), sums, |step, sums| {
                        body([step, step * left_stride], sums)
                    })
                })
            }
        }
    }
}
