//! Finds or packs the panel that a tile reads.

use super::Product;
use crate::codegen::emit::Value;
use crate::codegen::stage;
use crate::codegen::vectorize::{Datum, Frame, Lanes, Span, store};
use crate::codegen::walk::unflatten;
use crate::model::{Kind, NodeId, Ty};

pub(super) const LINE_BYTES: i64 = 64;
/// A right factor whose rows all lie within this many bytes fits the first-level cache.
const NEAR_BYTES: i64 = 24 << 10;

/// The columns of one tile, with all their steps.
pub(super) struct Panel<'e> {
    /// It is inside the batch.
    pub frame: Frame<'e>,
    pub first_column: Value<'e>,
    pub packed: Value<'e>,
    /// The elements from one step to the next.
    pub stride: Value<'e>,
    pub next: Next<'e>,
}

/// Where the next panel is. The tiles of this one each fetch a share of it.
#[derive(Clone, Copy)]
pub(super) enum Next<'e> {
    NotWanted,
    Packed(Value<'e>),
    /// Its first row, and the bytes from each row to the next.
    Rows(Value<'e>, Value<'e>),
}

impl<'e> Product<'_, 'e> {
    /// The panel `number`, packed into `memory` unless it is as good as packed where it is.
    pub(super) fn fresh_panel(
        &self,
        number: Value<'e>,
        memory: Value<'e>,
        staged: &[NodeId],
    ) -> Panel<'e> {
        let (plan, (frame, first_column)) = (self.plan, self.locate(number));
        let (mut is_near, mut next, width) = (
            number.emitter.flag(false),
            Next::NotWanted,
            number.same(plan.width()),
        );
        let (mut packed, mut stride) = (memory, width);
        if let (Kind::Read(access), &[step]) =
            (&frame.nest.graph[plan.right.node].kind, &plan.steps[..])
            && frame.stride(access, plan.column).known() == Some(1)
        {
            let (rows, bytes) = (frame.stride(access, step), self.packed_type().bytes());
            let span = self.steps * rows * bytes;
            is_near = span.gt(0) & span.lt(NEAR_BYTES + 1) & self.columns(first_column).eq(width);
            packed = is_near.select(frame.at(plan.column, first_column).address(access), memory);
            stride = is_near.select(rows, width);
            let (following, column) = self.locate(number + 1);
            // If a row starts inside a cache line, the panel before it has fetched that.
            let start = following.at(plan.column, column).address(access);
            next = Next::Rows(start.offset(Ty::BYTE, LINE_BYTES - 1), rows * bytes);
        }
        (number.emitter).when(is_near.eq(0), || {
            self.pack(&frame, first_column, memory, staged)
        });
        Panel {
            frame,
            first_column,
            packed,
            stride,
            next,
        }
    }

    /// Lanes past the edge get whatever a masked load gives, so no stale number slows the tile down.
    fn pack(
        &self,
        frame: &Frame<'e>,
        first_column: Value<'e>,
        packed: Value<'e>,
        staged: &[NodeId],
    ) {
        let (plan, emitter, ty) = (self.plan, packed.emitter, self.packed_type());
        let (&last, outer) = plan.steps.split_last().expect("a product has steps");
        let (depth, extents, columns) = (
            frame.extent(last),
            frame.extents(outer),
            self.columns(first_column),
        );
        let copy =
            |frame: &Frame<'e>, steps: Span<'e>, first_line: Value<'e>, columns: Value<'e>| {
                let starts = (0..plan.width()).step_by(plan.lanes as usize);
                let vectors: Vec<_> = starts
                    .map(|start| (start, Lanes::first(columns - start, plan.lanes)))
                    .collect();
                emitter.each(steps, 1, |step| {
                    for &(start, lanes) in &vectors {
                        let value = frame
                            .at(last, step)
                            .across(plan.column, first_column + start, lanes)
                            .get(plan.right.node);
                        let offset =
                            Datum::counting_from((first_line + step) * plan.width() + start);
                        store(packed, ty, offset, value, Lanes::all(plan.lanes));
                    }
                });
            };
        emitter.each(
            (0, frame.codegen.product(extents.iter().copied())),
            1,
            |block| {
                let frame = frame.at_all(outer, &unflatten(&extents, block));
                let spans = [
                    (emitter.int(0), depth),
                    (first_column, first_column + columns),
                ];
                stage::tiles(
                    &frame,
                    staged,
                    [last, plan.column],
                    spans,
                    |frame, steps, _| {
                        let masks_cost = emitter.flag(!frame.codegen.target.has_masks);
                        let width = columns.same(plan.width());
                        emitter.branch(
                            masks_cost & columns.eq(width),
                            || copy(frame, steps, block * depth, width),
                            || copy(frame, steps, block * depth, columns),
                        );
                    },
                );
            },
        );
    }

    pub(super) fn packed_panel(&self, number: Value<'e>) -> Panel<'e> {
        let (plan, (frame, first_column)) = (self.plan, self.locate(number));
        let (all, elements) = (
            self.frame.view(self.access(&plan.right).buffer).base,
            self.steps * plan.width(),
        );
        let packed = all.offset(self.packed_type(), number * elements);
        Panel {
            frame,
            first_column,
            packed,
            stride: number.same(plan.width()),
            next: match plan.keeps_panels || plan.rows.is_empty() {
                true => Next::NotWanted,
                false => Next::Packed(packed.offset(self.packed_type(), elements)),
            },
        }
    }
}
