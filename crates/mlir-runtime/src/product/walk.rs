//! Several loops that count as one.

use std::cell::Cell;
use std::ops::Range;

use crate::abi::Loop;

/// The position of each loop of a product.
pub(super) type Corner = [Cell<i64>];

#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub loops: &'a [Loop],
    /// The place of its first loop in a [`Corner`].
    first: usize,
    pub total: i64,
}

/// Neighbouring positions along the last loop of a group.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    /// Its first position, counted through all the loops.
    pub start: i64,
    pub count: i64,
    /// The bytes from position zero to there, in each array.
    pub left: i64,
    pub right: i64,
    pub out: i64,
}

impl<'a> Group<'a> {
    pub fn new(loops: &'a [Loop], first: usize) -> Self {
        let total = loops
            .iter()
            .fold(1, |total, one| one.extent.wrapping_mul(total));
        Self {
            loops,
            first,
            total,
        }
    }

    pub fn last(&self) -> &Loop {
        &self.loops[self.loops.len() - 1]
    }

    /// Moves `corner` to the position `start`, and gives the longest run from there.
    #[inline(always)]
    pub fn seek(&self, corner: &Corner, start: i64) -> Run {
        let (mut run, mut rest) = (Run::default(), start);
        for (level, one) in self.loops.iter().enumerate().rev() {
            let position;
            (position, rest) = match level {
                0 => (rest, 0),
                _ => (rest % one.extent, rest / one.extent),
            };
            corner[self.first + level].set(position);
            if level + 1 == self.loops.len() {
                run.count = one.extent - position;
            }
            run.advance(one, position);
        }
        Run { start, ..run }
    }

    /// Visits the positions `span` in runs, with `corner` at the start of each.
    #[inline(always)]
    pub fn walk(&self, corner: &Corner, span: Range<i64>, mut visit: impl FnMut(Run)) {
        if span.is_empty() {
            return;
        }
        let mut run = self.seek(corner, span.start);
        loop {
            let count = run.count.min(span.end - run.start);
            visit(Run { count, ..run });
            if run.start + count == span.end {
                return;
            }
            self.carry(corner, &mut run);
        }
    }

    /// Moves on to the run after `run`, without dividing.
    fn carry(&self, corner: &Corner, run: &mut Run) {
        (run.start, run.count) = (run.start + run.count, self.last().extent);
        for (level, one) in self.loops.iter().enumerate().rev() {
            let position = &corner[self.first + level];
            let wraps = level + 1 == self.loops.len() || position.get() + 1 == one.extent;
            let step = if wraps { -position.get() } else { 1 };
            position.set(position.get() + step);
            run.advance(one, step);
            if !wraps {
                return;
            }
        }
    }
}

impl Run {
    #[inline(always)]
    fn advance(&mut self, along: &Loop, steps: i64) {
        self.left += steps * along.left;
        self.right += steps * along.right;
        self.out += steps * along.out;
    }
}

/// `span` in pieces of `size`.
#[inline(always)]
pub(super) fn blocks(mut span: Range<i64>, size: i64) -> impl Iterator<Item = Range<i64>> {
    std::iter::from_fn(move || {
        let block = span.start..span.end.min(span.start + size);
        span.start = block.end;
        (!block.is_empty()).then_some(block)
    })
}
