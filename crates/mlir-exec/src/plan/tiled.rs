//! Products whose sums stay in registers from the first step to the last.

use super::{Choice, Formula, Planner, Schedule, Width};
use crate::model::{Access, Kind, Nest, Operand, Role, TileNeeds, TileShape};

/// A product in generated loops alone, in which a tile runs down one whole panel of the right factor.
#[derive(Clone, Debug)]
pub(crate) struct Tiled {
    /// The left factor is read in place.
    pub left: Operand,
    pub right: Operand,
    /// The other parallel loops that the right factor depends on, and the one across the lanes.
    pub batch: Vec<usize>,
    pub column: usize,
    /// The parallel loops that remain. A tile runs down the last, if there is one.
    pub rows: Vec<usize>,
    pub steps: Vec<usize>,
    pub tile: TileShape,
    pub lanes: u32,
    /// Whether the right factor is in panels already. If not, a task packs each that it takes.
    pub is_packed: bool,
    /// Whether each lane takes four bytes in a step.
    pub multiplies_bytes: bool,
    /// Whether all the panels fit the cache, so that each few rows meet them all in turn.
    pub keeps_panels: bool,
    /// The lanes with which a tile's sums go through the epilogue to the output.
    pub finish: Width,
    /// Roughly the cycles of one tile.
    pub cycles: Formula,
}

impl Tiled {
    pub fn width(&self) -> i64 {
        self.tile.vectors * i64::from(self.lanes)
    }
}

fn read<'n>(nest: &'n Nest, factor: &Operand) -> Option<&'n Access> {
    match &nest.graph[factor.narrow].kind {
        Kind::Read(access) => Some(access),
        _ => None,
    }
}

impl Planner<'_> {
    /// The only schedule for a product whose right factor is in panels.
    pub(super) fn with_panels(&self, nest: &Nest) -> Option<Choice> {
        let ([mut left, mut right], buffers) = (nest.factors()?, &self.kernel.operands.buffers);
        let panels = |factor: &Operand| {
            read(nest, factor).filter(|access| buffers[access.buffer].role == Role::Panels)
        };
        if panels(&left).is_some() {
            std::mem::swap(&mut left, &mut right);
        }
        let access = panels(&right)?;
        let mut loops: Vec<_> = access
            .indices
            .iter()
            .flat_map(|index| index.as_loop())
            .collect();
        let (column, width) = (loops.pop()?, buffers[access.buffer].shape.last()?.known()?);
        let bytes =
            self.kernel.elements(access.buffer).known()? * self.kernel.element_bytes(access.buffer);
        let tiled = self.tiled(nest, [left, right], (loops, column), Some(width));
        let keeps_panels = bytes <= self.target.level2_bytes / 4;
        Some(self.choice(
            true.into(),
            "",
            Schedule::Tiled(Tiled {
                keeps_panels,
                ..tiled
            }),
        ))
    }

    /// `loops` are those of the right factor, outermost first, apart from `column`.
    fn tiled(
        &self,
        nest: &Nest,
        [left, right]: [Operand; 2],
        (loops, column): (Vec<usize>, usize),
        packed_width: Option<i64>,
    ) -> Tiled {
        let (steps, batch): (Vec<_>, Vec<_>) =
            loops.into_iter().partition(|&level| nest.reduces(level));
        let rows = nest.row_loops(&right, &self.kernel.operands);
        let (lanes, multiplies_bytes) = (
            self.target.lanes(nest.graph[right.node].ty),
            nest.multiplies_bytes([&left, &right]),
        );
        let depth = self.total(nest, steps.iter().copied()) / if multiplies_bytes { 4 } else { 1 };
        let needs = TileNeeds {
            rows: rows
                .last()
                .map_or(Some(1), |&level| self.extent(nest, level).known()),
            vectors: self.extent(nest, column).div_ceil(i64::from(lanes)).known(),
            packed_vectors: packed_width.map(|width| width / i64::from(lanes)),
            steps: depth.known(),
            multiplies_bytes,
        };
        let tile = TileShape::choose(&needs, self.target);
        let (most, nodes) = (nest.epilogue.as_ref()).map_or((4 * lanes, 0), |next| {
            (self.width(next, &next.live(), 0).main, next.live().len())
        });
        Tiled {
            finish: Width {
                main: most.clamp(lanes, lanes << tile.vectors.trailing_zeros()),
                tail: lanes,
            },
            cycles: (depth + 4 + nodes as i64) * (tile.rows * tile.vectors).max(8) / 2,
            is_packed: packed_width.is_some(),
            keeps_panels: false,
            left,
            right,
            batch,
            column,
            rows,
            steps,
            tile,
            lanes,
            multiplies_bytes,
        }
    }
}
