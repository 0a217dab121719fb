//! Products whose sums stay in registers from the first step to the last.

use super::vectors::{STAGED_COLUMNS, worth_staging};
use super::{Formula, Planner, Width};
use crate::model::{
    Access, Contraction, Kind, Nest, NodeId, Operand, Role, TileNeeds, TileShape, Ty,
};

/// With fewer rows than this, the right factor is better read in place.
const FEWEST_ROWS: i64 = 25;
/// A product with no longer side takes less time than cache blocks need to start.
const SMALL_SIDE: i64 = 40;
/// A larger left factor would be read from memory again for each panel.
const MOST_LEFT_BYTES: i64 = 8 << 20;
/// Steps that lie a multiple of this many bytes apart share too few sets of the cache.
const CACHE_PERIOD: i64 = 2048;
/// A packed panel serves at least this many tiles, unless there are fewer.
const FEWEST_TILES: i64 = 16;
/// The tiles of a panel are shared out until there are this many tasks.
const TASKS: i64 = 16;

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
    /// Absent if the right factor is in panels already.
    pub packing: Option<Packing>,
    /// Whether each lane takes four bytes in a step.
    pub multiplies_bytes: bool,
    /// Whether all the panels fit the cache, so that each few rows meet them all in turn.
    pub keeps_panels: bool,
    /// The lanes with which a tile's sums go through the epilogue to the output.
    pub finish: Width,
    /// Roughly the cycles of one tile.
    pub cycles: Formula,
}

/// How each task packs the panel that it takes.
#[derive(Clone, Debug)]
pub(crate) struct Packing {
    /// The reads that it transposes.
    pub staged: Vec<NodeId>,
    /// How many tasks share the tiles of one panel.
    pub parts: Formula,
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
    pub(super) fn with_panels(&self, nest: &Nest) -> Option<Tiled> {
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
        Some(Tiled {
            keeps_panels,
            ..tiled
        })
    }

    /// Whether the sizes of a product suit `tiled`, which packs panels in each call and has no cache blocks.
    pub(super) fn is_moderate(&self, nest: &Nest, shape: &Contraction, tiled: &Tiled) -> Formula {
        let (bytes, operands) = (nest.graph[shape.left].ty.bytes(), &self.kernel.operands);
        let [rows, columns, steps] =
            [&shape.m, &shape.n, &shape.k].map(|loops| self.total(nest, loops.iter().copied()));
        let is_near = |access: &Access| {
            let is_unit = |level| access.likely_stride(level, operands) == 1;
            let distance = self.kernel.stride(access, shape.step_loop()) * bytes;
            // Each step then reads another line, too far on for the processor to fetch it early.
            let is_transposed = !(&distance % CACHE_PERIOD).equals(0)
                & !(&rows * &steps * bytes).gt(4 * self.target.level2_bytes)
                & is_unit(shape.row_loop());
            is_transposed | shape.k.iter().copied().any(is_unit)
        };
        let fills = |size: Formula, unit: i64, least: i64| {
            !(size.round_up(unit) * 7).gt(size.round_up(least) * 8)
        };
        let is_small = !rows.max(&columns).max(&steps).gt(SMALL_SIDE);
        let repays = !rows.lt(FEWEST_ROWS)
            & !(&rows * &steps).gt(MOST_LEFT_BYTES / bytes)
            & !(&steps * (tiled.width() * bytes)).gt(self.target.level2_bytes * 5 / 8)
            & fills(self.extent(nest, shape.row_loop()), tiled.tile.rows, 1)
            & fills(columns, tiled.width(), tiled.lanes.into());
        // A convolution of unknown sizes compiles sooner in parts.
        let is_plain = shape.k.len() == 1 || steps.known().is_some();
        (is_small | repays)
            & is_plain
            & steps.gt(0)
            & read(nest, &tiled.left).map_or(false.into(), is_near)
    }

    /// The schedule that packs each panel as it comes to it, if the product can have that.
    pub(super) fn packing_panels(&self, nest: &Nest, shape: &Contraction) -> Option<Tiled> {
        let ([left, right], operands) = (
            [shape.left, shape.right].map(|factor| nest.operand(factor)),
            &self.kernel.operands,
        );
        let (column, step, ty) = (shape.column_loop(), shape.step_loop(), shape.combiner.ty);
        let is_plain = matches!(ty, Ty::F32 | Ty::F64 | Ty::I32 | Ty::I64)
            && [&left, &right].iter().all(|factor| {
                nest.graph[factor.node].ty == ty
                    && factor.loops.iter().any(|&level| nest.reduces(level))
            });
        if !is_plain || left.narrow != left.node || read(nest, &left).is_none() || shape.n.len() > 1
        {
            return None;
        }
        let staged = worth_staging(
            nest.reads_among(nest.graph.needed([right.node])),
            [step, column],
            operands,
        );
        let loops = shape
            .batch
            .iter()
            .filter(|&&level| level >= self.kernel.shared_loops && right.loops.contains(&level))
            .chain(&shape.k)
            .copied()
            .collect();
        let tiled = self.tiled(
            nest,
            [
                left,
                Operand {
                    narrow: right.node,
                    ..right
                },
            ],
            (loops, column),
            None,
        );
        let panels = self.total(nest, tiled.batch.iter().copied())
            * self.extent(nest, column).div_ceil(tiled.width());
        let tiles = self.total(nest, tiled.rows.iter().copied()) / tiled.tile.rows;
        let parts = Formula::from(TASKS)
            .div_ceil(panels.max(1))
            .min(tiles / FEWEST_TILES)
            .max(1);
        Some(Tiled {
            packing: Some(Packing { staged, parts }),
            ..tiled
        })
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
        let mut rows = nest.row_loops(&right, &self.kernel.operands);
        rows.retain(|&level| level >= self.kernel.shared_loops);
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
            widths: match packed_width.map(|width| width / i64::from(lanes)) {
                Some(vectors) => vectors..=vectors,
                None => 1..=(STAGED_COLUMNS / i64::from(lanes)).min(8),
            },
            steps: depth.known(),
            multiplies_bytes,
        };
        let tile = TileShape::choose(&needs, self.target);
        let (most, nodes) = (nest.epilogue.as_ref()).map_or((4 * lanes, 0), |next| {
            (self.width(next, &next.live(), 0).main, next.live().len())
        });
        Tiled {
            finish: Width::masked(
                most.clamp(lanes, lanes << tile.vectors.trailing_zeros()),
                lanes,
            ),
            cycles: (depth + 4 + nodes as i64) * (tile.rows * tile.vectors).max(8) / 2,
            packing: None,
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
