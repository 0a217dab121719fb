//! Matrix products and convolutions.
//!
//! A task packs a block of the right factor into panels that stay in the second-level cache, then
//! runs a register tile over it for each few rows of the left factor. The left factor is read in
//! place, unless it must be converted or its steps lie far apart. So is the right
//! factor, when too few rows use it to repay the packing.

mod dots;
mod light;
mod pack;
mod pairs;
mod shape;
mod tasks;
mod thin;
mod tile;

pub(in crate::optimize) use shape::Contraction;

use super::walk::walk;
use crate::optimize::emit::Value;
use crate::optimize::model::{Access, Kind, Nest, Ty};
use crate::optimize::vectorize::{Codegen, Frame, Span};

/// The rows of a register tile.
const TILE_ROWS: i64 = 6;
/// The rows of the left factor that are prepared together.
const BLOCK_ROWS: i64 = 48;
/// The most steps of the reduction between visits to the output.
const BLOCK_DEPTH: i64 = 768;
/// The steps in a block when a wide right factor is read in place: each is a stream from memory.
const STREAMED_DEPTH: i64 = 32;

/// Everything that the parts of one contraction's code share.
struct Product<'e> {
    codegen: &'e Codegen<'e>,
    nest: &'e Nest,
    shape: &'e Contraction,
    extents: Vec<Value<'e>>,
    /// The lanes of one register, and the most registers in a tile's row.
    lanes: u32,
    vectors: u32,
    /// The left factor's access if it can be read in place, and whether it is.
    left_access: Option<&'e Access>,
    left_in_place: Value<'e>,
    /// The right factor's access if it can be read in place, and whether it is.
    right_access: Option<&'e Access>,
    right_in_place: Value<'e>,
    /// Whether the lanes run along the reduction, and the right factor's access if it does too.
    by_dots: Value<'e>,
    right_columns: Option<&'e Access>,
    /// The types in which the factors are packed.
    left_type: Ty,
    right_type: Ty,
    /// The steps of the reduction that one lane holds.
    steps_per_lane: i64,
    /// The columns of a panel.
    panel_width: Value<'e>,
    /// The steps of the reduction in one block.
    depth: Value<'e>,
}

/// One block of the reduction, for one block of panels.
struct Block<'e> {
    frame: Frame<'e>,
    steps: Span<'e>,
    panels: Span<'e>,
    packed_right: Value<'e>,
    packed_left: Value<'e>,
}

/// Writes the code for `nest`, and says what was done.
pub(super) fn generate<'e>(
    codegen: &'e Codegen<'e>,
    nest: &'e Nest,
    shape: &'e Contraction,
) -> String {
    let product = Product::new(codegen, nest, shape);
    let emitter = codegen.emitter;
    let is_matrix = shape.batch.is_empty() && shape.m.len() == 1 && shape.n.len() == 1;
    let unless_unit = |of: usize, general: &dyn Fn()| {
        let is_unit = emitter.flag(is_matrix).select(product.extents[of].eq(1), 0);
        emitter.branch(
            is_unit,
            || thin::generate(codegen, nest, shape, of),
            general,
        );
    };
    let general = || unless_unit(shape.n[0], &|| unless_unit(shape.m[0], &|| product.run()));
    emitter.branch(
        product.is_interleaved(),
        || thin::run_plainly(codegen, nest, shape, None),
        || emitter.branch(product.is_light(), || product.run_light(), general),
    );
    let columns = product.lanes * product.vectors;
    let packed = if product
        .left_in_place
        .known()
        .is_some_and(|known| known != 0)
    {
        "one factor"
    } else {
        "both factors"
    };
    format!(
        "contraction in cache blocks with a {TILE_ROWS}x{columns} register tile, {packed} packed, parallel"
    )
}

/// Whether steps that lie `stride` apart are about as close as packing would bring them.
fn is_compact(stride: Value<'_>, ty: Ty) -> Value<'_> {
    !(stride * ty.bytes()).gt(512)
}

impl<'e> Product<'e> {
    fn new(codegen: &'e Codegen<'e>, nest: &'e Nest, shape: &'e Contraction) -> Self {
        let (target, emitter) = (&codegen.target, codegen.emitter);
        let packed = |id| match nest.graph[id].ty {
            Ty::F16 | Ty::BF16 => Ty::F32,
            ty => ty,
        };
        let as_stored = |id| match &nest.graph[id].kind {
            Kind::Read(access) if nest.graph[id].ty == packed(id) => Some(access),
            _ => None,
        };
        let (right_type, sum) = (packed(shape.right), shape.combiner.ty);
        let lanes = target.lanes(sum).min(target.lanes(right_type));
        let vectors = (target.registers / 8 / sum.parts()).max(1);
        let is_near = |access: &Access, of| access.likely_stride(of, codegen.operands) <= 1;
        let extents: Vec<_> = nest.extents.iter().map(|size| codegen.size(size)).collect();
        let widest = i64::from(lanes * vectors);
        let columns = codegen.product(shape.n.iter().map(|&of| extents[of]));
        // AVX without AVX2 has no wide integer instructions.
        let paired = pairs::suits(nest, shape) && (target.permutes_lanes || lanes == 4);
        let (left_access, left_in_place) = match (as_stored(shape.left), &shape.k[..]) {
            (Some(access), k) if k.iter().any(|&of| is_near(access, of)) => {
                (Some(access), emitter.flag(true))
            }
            (Some(access), &[k]) => {
                let stride = Frame::new(codegen, nest).stride(access, k);
                (Some(access), is_compact(stride, packed(shape.left)))
            }
            _ => (None, emitter.flag(false)),
        };
        let mut product = Self {
            codegen,
            nest,
            shape,
            extents,
            lanes,
            vectors,
            left_access,
            left_in_place,
            right_access: None,
            right_in_place: emitter.flag(false),
            by_dots: emitter.flag(false),
            right_columns: None,
            left_type: if paired {
                pairs::HALF
            } else {
                packed(shape.left)
            },
            steps_per_lane: 1 + i64::from(paired),
            right_type,
            panel_width: columns.max(1).round_up(i64::from(lanes)).min(widest),
            depth: emitter
                .int(BLOCK_DEPTH.min(target.level2_bytes / 2 / (widest * right_type.bytes()))),
        };
        let simple = shape.k.len() == 1 && shape.n.len() == 1 && !right_type.is_complex();
        if let Some(access) =
            as_stored(shape.right).filter(|access| simple && is_near(access, product.column_loop()))
        {
            product.consider_in_place(access);
        }
        if simple && !paired && !sum.is_complex() && lanes <= 16 {
            product
                .consider_dots(as_stored(shape.right).filter(|access| is_near(access, shape.k[0])));
        }
        // Blocks of equal depth, so that none is too short to repay its visit to the output.
        let steps = product.total(&shape.k).max(1);
        product.depth = steps.div_ceil(steps.div_ceil(product.depth));
        product
    }

    /// Reads the right factor in place if it is as compact as a panel, or is used by very few rows.
    fn consider_in_place(&mut self, access: &'e Access) {
        let frame = Frame::new(self.codegen, self.nest);
        let rows = self.total(&self.shape.m);
        let mut possible = frame.stride(access, self.column_loop()).eq(1);
        if !self.codegen.target.has_masks {
            possible = possible & (self.extents[self.column_loop()] % i64::from(self.lanes)).eq(0);
        }
        let compact = is_compact(frame.stride(access, self.shape.k[0]), self.right_type);
        let most_rows = compact.select(rows.same(2 * BLOCK_ROWS), 4 * TILE_ROWS);
        self.right_access = Some(access);
        self.right_in_place = possible & !rows.gt(most_rows);
        self.depth = (self.right_in_place & !compact).select(rows.same(STREAMED_DEPTH), self.depth);
    }

    /// Whether small products lie side by side in memory, so that each is best given a lane.
    fn is_interleaved(&self) -> Value<'e> {
        let (shape, operands) = (self.shape, self.codegen.operands);
        let is_unit = |of: &&usize| {
            let mut accesses = self
                .nest
                .reads()
                .map(|read| read.1)
                .chain(self.nest.writes());
            accesses.all(|access| access.likely_stride(**of, operands) == 1)
        };
        let Some(&batch) = shape.batch.iter().find(is_unit) else {
            return self.codegen.emitter.flag(false);
        };
        let [m, n, k] = [&shape.m, &shape.n, &shape.k].map(|loops| self.total(loops));
        !self.extents[batch].lt(i64::from(self.lanes / 2)) & !m.min(n).min(k).gt(BLOCK_ROWS)
    }

    fn extents_of(&self, loops: &[usize]) -> Vec<Value<'e>> {
        loops.iter().map(|&of| self.extents[of]).collect()
    }

    fn total(&self, loops: &[usize]) -> Value<'e> {
        self.codegen.product(self.extents_of(loops))
    }

    /// The loop that runs across the lanes.
    fn column_loop(&self) -> usize {
        self.shape.n[self.shape.n.len() - 1]
    }

    fn panel_bytes(&self) -> Value<'e> {
        (self.depth.div_ceil(self.steps_per_lane) * self.panel_width * self.right_type.bytes())
            .round_up(64)
    }

    /// Runs `body` for each panel of a block, with its columns and its packed data.
    fn each_panel(&self, block: &Block<'e>, body: impl FnOnce(Span<'e>, Value<'e>)) {
        let (width, bytes) = (self.panel_width, self.panel_bytes());
        self.codegen.emitter.each(block.panels, 1, |panel| {
            let end = (panel * width + width).min(self.total(&self.shape.n));
            let packed = block
                .packed_right
                .offset(Ty::BYTE, (panel - block.panels.0) * bytes);
            body((panel * width, end), packed);
        });
    }

    /// Whether the columns count through several loops, so that a panel may hold several runs.
    fn has_runs(&self) -> bool {
        self.shape.n.len() > 1
    }

    /// Runs `body` for each run of a panel's `columns` along the last loop of `n`.
    ///
    /// It gets a frame inside the other loops, the run, and what takes a position to its place in
    /// the panel when added.
    fn each_run(
        &self,
        block: &Block<'e>,
        columns: Span<'e>,
        body: impl FnOnce(&Frame<'e>, Span<'e>, Value<'e>),
    ) {
        walk(
            &self.extents_of(&self.shape.n),
            columns,
            |outer, run, flat| {
                body(
                    &block.frame.at_all(&self.shape.n, outer),
                    run,
                    flat - run.0 - columns.0,
                )
            },
        );
    }

    fn multiply(&self, block: &Block<'e>, rows: Span<'e>) {
        let emitter = self.codegen.emitter;
        emitter.when(!self.right_in_place, || {
            emitter.branch(
                self.by_dots,
                || self.pack_columns(block),
                || self.pack_right(block),
            )
        });
        let step_offsets = self.step_offsets(block);
        emitter.blocks(rows, BLOCK_ROWS, |start, end| {
            let table = &self.prepare_rows(block, (start, end));
            emitter.blocks((0, end - start), TILE_ROWS, |first, end| {
                self.each_panel(block, |columns, panel| {
                    let rows = (first, end);
                    self.run_tile(
                        block,
                        &tile::Tile {
                            table,
                            rows,
                            columns,
                            panel,
                            step_offsets,
                        },
                    );
                });
            });
        });
    }
}
