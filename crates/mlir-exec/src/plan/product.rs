//! Matrix products and convolutions.

use mlir_runtime::abi::{BLOCK_ROWS, MOST_DEPTH, STACK_SCRATCH, TILE_ROWS};

use super::vectors::worth_staging;
use super::{Choice, Formula, Planner, Schedule, Width};
use crate::model::{Access, Contraction, Kernel, Kind, Nest, NodeId, Size, Ty};

/// The steps in a block when a wide right factor is read in place: each is a stream from memory.
const STREAMED_DEPTH: i64 = 64;
/// The same if the steps are pages apart and a tile takes one line of each. More would evict one another.
const FAR_DEPTH: i64 = 24;
/// With at most this many steps and one vector of columns, setting up blocks takes longer than the sums.
const FEW_STEPS: i64 = 16;
/// A product of at most this many multiplications takes less time than the driver needs to start.
const FEW_MULTIPLICATIONS: i64 = 32 * 32 * 32;
/// Shorter sums do not repay combining the lanes of dot products.
const FEWEST_DOT_VECTORS: i64 = 4;
/// Fewer rows do not repay gathering the right factor's columns for dot products.
const FEWEST_DOT_ROWS: i64 = 128;

/// A product in generated loops alone. A panel of the right factor is packed on the stack, and a
/// register tile runs down the rows.
#[derive(Clone, Debug)]
pub(crate) struct Panels {
    pub shape: Contraction,
    /// The size of the tile.
    pub rows: i64,
    pub columns: u32,
    /// The steps in a panel.
    pub depth: i64,
    /// Whether the right factor is known to fit one panel.
    pub is_one_panel: bool,
    /// Whether the rows of that one panel are stored element by element, in place of under a mask.
    pub stores_scalars: bool,
    /// Roughly the cycles of one row.
    pub cycles: Formula,
}

/// A product in cache blocks, which the runtime drives.
#[derive(Clone, Debug)]
pub(crate) struct Blocked {
    pub shape: Contraction,
    /// The lanes of one register, and the most registers in a tile's row.
    pub lanes: u32,
    pub vectors: u32,
    /// Whether the lanes run along the reduction, so that each sum is a dot product. That fills
    /// them when there are few columns, and saves transposing the right factor for few rows.
    pub by_dots: bool,
    /// The steps of the reduction that one lane holds. x86 multiplies narrow integers two at a time.
    pub steps_per_lane: i64,
    pub left: Factor,
    pub right: Factor,
    /// Whether packing the left factor only copies each tile's rows, which are neighbours in memory.
    pub copies_left: bool,
    /// Whether packing the right factor only copies its rows.
    pub copies_right: bool,
    pub panel_width: Formula,
    /// The steps of the reduction in one block.
    pub depth: Formula,
    /// The bytes that a task's panels may take.
    pub cache_bytes: i64,
    /// The lanes with which a tile's sums go through the epilogue to the output.
    pub finish: Width,
    pub cycles: Formula,
}

#[derive(Clone, Debug)]
pub(crate) struct Factor {
    /// The type in which the tile reads it.
    pub ty: Ty,
    /// Its access, if memory holds it in that type.
    pub stored: Option<Access>,
    /// Whether it is read without packing.
    pub in_place: Formula,
    /// The reads that packing transposes.
    pub staged: Vec<NodeId>,
}

struct Product<'a> {
    planner: Planner<'a>,
    nest: &'a Nest,
    shape: &'a Contraction,
    /// The iterations of each group of loops.
    rows: Formula,
    columns: Formula,
    steps: Formula,
    lanes: u32,
    vectors: u32,
}

impl Planner<'_> {
    pub(super) fn products(&self, nest: &Nest, shape: &Contraction) -> Vec<Choice> {
        let [rows, columns, steps] =
            [&shape.m, &shape.n, &shape.k].map(|loops| self.total(nest, loops.iter().copied()));
        let (sum, right) = (shape.combiner.ty, nest.graph[shape.right].ty);
        let product = Product {
            planner: *self,
            nest,
            shape,
            rows,
            columns,
            steps,
            lanes: self.target.lanes(sum).min(self.target.lanes(right)),
            vectors: (self.target.registers / 8 / sum.parts()).max(1),
        };
        let mut choices = product.reductions();
        choices.extend(product.in_panels());
        if !self.kernel.standalone {
            choices.extend(product.in_blocks());
            if let Some(tiled) = self.packing_panels(nest, shape) {
                let blocked = choices.last_mut().expect("a product can be in blocks");
                (blocked.guard, blocked.condition) = (
                    !self.is_moderate(nest, shape, &tiled),
                    "it is very large or thin",
                );
                choices.push(self.choice(true.into(), "", Schedule::Tiled(tiled)));
            }
        }
        choices
    }
}

impl Product<'_> {
    fn is_near(&self, access: &Access, level: usize) -> bool {
        access.likely_stride(level, &self.planner.kernel.operands) <= 1
    }

    /// The cases in which a product is a plain reduction, bound by memory.
    fn reductions(&self) -> Vec<Choice> {
        let (planner, nest, shape) = (self.planner, self.nest, self.shape);
        let is_unit = |level: &&usize| {
            let mut accesses = nest.reads().map(|read| read.1).chain(nest.writes());
            accesses.all(|access| access.likely_stride(**level, &planner.kernel.operands) == 1)
        };
        let (mut choices, mut cases) = (Vec::new(), Vec::new());
        if let Some(&batch) = shape.batch.iter().find(is_unit) {
            // Each lane computes a different small product.
            let fills_lanes = !planner.extent(nest, batch).lt(i64::from(self.lanes / 2));
            let is_small = !self.rows.min(&self.columns).min(&self.steps).gt(BLOCK_ROWS);
            cases.push((fills_lanes & is_small, "its batch is innermost", None));
        }
        if let ([], &[row], &[column]) = (&shape.batch[..], &shape.m[..], &shape.n[..]) {
            cases.push((self.columns.equals(1), "it has one column", Some(column)));
            cases.push((self.rows.equals(1), "it has one row", Some(row)));
        }
        if planner.kernel.standalone {
            cases.push((self.steps.equals(0), "its sums are empty", None));
        }
        cases.retain(|case| !case.0.is(false));
        for (mut guard, words, unit) in cases {
            let kernel = self.as_reduction(unit);
            let planner = Planner {
                kernel: &kernel,
                ..planner
            };
            let (sums, epilogue) = (&kernel.nests[0], &kernel.nests[1..]);
            let choice = |guard, words, plan| {
                let rest = epilogue.iter().map(|nest| planner.plain_pass(nest));
                let passes = [planner.pass(sums, plan)].into_iter().chain(rest);
                planner.choice(guard, words, Schedule::Passes(passes.collect()))
            };
            let plan = planner.vectors(sums, 0);
            if unit == Some(shape.column_loop())
                && let Some((suits, rows)) = planner.abreast(sums, &plan, plan.width.tail)
            {
                choices.push(choice(
                    &guard & suits,
                    "it has one column and several rows",
                    rows,
                ));
            }
            if unit.is_some() {
                guard = guard & !self.has_few_steps();
            }
            choices.extend((!guard.is(false)).then(|| choice(guard, words, plan)));
        }
        choices
    }

    /// The reduction followed by its epilogue, both without the loop `unit` of one iteration.
    fn as_reduction(&self, unit: Option<usize>) -> Kernel {
        let mut sums = self.nest.clone();
        let mut epilogue = sums.epilogue.take().map(|epilogue| *epilogue);
        for level in self.nest.loops().rev() {
            if unit == Some(level) {
                sums.remove_loop(level);
            }
            if unit == Some(level) || self.shape.k.contains(&level) {
                epilogue.iter_mut().for_each(|nest| nest.remove_loop(level));
            }
        }
        let mut kernel =
            (self.planner.kernel).with_nests([sums].into_iter().chain(epilogue).collect());
        for access in self.nest.accesses() {
            let buffer = &mut kernel.operands.buffers[access.buffer];
            if let Some(dim) = unit.and_then(|level| access.dim_of(level)) {
                buffer.shape[dim] = Size::Known(1);
                if buffer.dense && dim > 0 && buffer.strides[dim].is_some() {
                    buffer.strides[dim - 1] = buffer.strides[dim];
                }
            }
        }
        kernel
    }

    /// Whether the right factor is tiny, as a rotation of points is.
    fn has_few_steps(&self) -> Formula {
        // Few rows do not repay gathering many steps of the right factor.
        let repays = self.rows.gt(4 * FEW_STEPS) | self.right_factor().staged.is_empty();
        self.columns.is_up_to(i64::from(self.lanes))
            & self.steps.is_up_to(repays.select(FEW_STEPS, FEW_STEPS / 2))
            & (self.shape.n.len() == 1 && self.shape.k.len() == 1)
    }

    fn in_panels(&self) -> Vec<Choice> {
        let (planner, shape) = (self.planner, self.shape);
        let panels = |rows, most_columns: u32, most_depth: i64, is_one_panel| {
            let most = i64::from(most_columns);
            let wanted = planner.extent(self.nest, shape.column_loop()).known();
            let columns = (wanted.unwrap_or(most).clamp(2, most) as u32).next_power_of_two();
            let line = i64::from(columns) * self.nest.graph[shape.right].ty.in_registers().bytes();
            let vectors = planner
                .extent(self.nest, shape.column_loop())
                .div_ceil(i64::from(self.lanes));
            let depth = self.steps.known().unwrap_or(most_depth).min(most_depth);
            Schedule::Panels(Panels {
                shape: shape.clone(),
                rows: self.rows.known().unwrap_or(rows).clamp(1, rows),
                columns,
                depth: depth.clamp(1, STACK_SCRATCH as i64 / line),
                is_one_panel,
                stores_scalars: is_one_panel && !planner.target.has_quick_masked_stores(),
                cycles: &self.steps * vectors + 4,
            })
        };
        let mut choices = Vec::new();
        let mut few_steps = |guard: Formula, rows, columns| {
            let schedule = panels(rows, columns, FEW_STEPS, true);
            choices.push(planner.choice(
                guard & self.has_few_steps(),
                "its right factor is tiny",
                schedule,
            ));
        };
        if self.columns.known().is_none()
            && self.lanes >= 4
            && !planner.target.has_quick_masked_stores()
        {
            // A step on half a register is so short that four sums would not hide its latency.
            few_steps(
                !self.columns.gt(i64::from(self.lanes / 2)),
                8,
                self.lanes / 2,
            );
        }
        few_steps(true.into(), 4, self.lanes);
        let work = &self.rows * &self.columns * &self.steps;
        let is_small = work.is_up_to(FEW_MULTIPLICATIONS).is(true)
            && shape.n.len() + shape.k.len() == 2
            && self.right_factor().staged.is_empty()
            && !self.is_paired();
        if is_small || planner.kernel.standalone {
            let rows = match self.rows.known() {
                Some(rows) if rows % TILE_ROWS != 0 && rows % 4 == 0 && rows < BLOCK_ROWS => 4,
                _ => TILE_ROWS,
            };
            choices.push(planner.choice(
                true.into(),
                "",
                panels(rows, self.lanes * self.vectors, MOST_DEPTH, false),
            ));
        }
        choices
    }

    fn is_paired(&self) -> bool {
        let (shape, factors) = (self.shape, self.planner.paired_factors(self.nest));
        factors.is_some_and(|factors| {
            [shape.left, shape.right]
                .iter()
                .all(|id| factors.contains(id))
        })
    }

    /// A factor that is packed in patches along `loops`.
    fn factor(&self, id: NodeId, loops: [usize; 2]) -> Factor {
        let (node, operands) = (&self.nest.graph[id], &self.planner.kernel.operands);
        let ty = node.ty.in_registers();
        let reads = self.nest.reads_among(self.nest.graph.needed([id]));
        Factor {
            ty,
            stored: match &node.kind {
                Kind::Read(access) if node.ty == ty => Some(access.clone()),
                _ => None,
            },
            in_place: false.into(),
            staged: worth_staging(reads, loops, operands),
        }
    }

    fn right_factor(&self) -> Factor {
        self.factor(
            self.shape.right,
            [self.shape.step_loop(), self.shape.column_loop()],
        )
    }

    /// The left factor is read in place, unless it must be converted or its steps lie far apart.
    fn left_factor(&self) -> Factor {
        let (kernel, shape) = (self.planner.kernel, self.shape);
        let mut left = self.factor(shape.left, [shape.row_loop(), shape.step_loop()]);
        left.in_place = match (&left.stored, &shape.k[..]) {
            (Some(access), k) if k.iter().any(|&level| self.is_near(access, level)) => true.into(),
            (Some(access), &[k]) => is_compact(kernel.stride(access, k), left.ty),
            _ => false.into(),
        };
        if self.is_paired() {
            left.ty = Ty::Int(16);
        }
        left
    }

    /// `most` steps or fewer, in blocks of equal depth, so that none is too short to repay its
    /// visit to the output.
    fn even_depth(&self, most: impl Into<Formula>) -> Formula {
        let steps = self.steps.max(1);
        steps.div_ceil(steps.div_ceil(most))
    }

    fn in_blocks(&self) -> Vec<Choice> {
        let (planner, shape, lanes) = (self.planner, self.shape, i64::from(self.lanes));
        let (right, widest) = (self.right_factor(), self.lanes * self.vectors);
        let cache_bytes = planner.target.level2_bytes / 2;
        let depth = MOST_DEPTH.min(cache_bytes / (i64::from(widest) * right.ty.bytes()));
        let panel_width = self.columns.max(1).round_up(lanes).min(i64::from(widest));
        let parts = i64::from(shape.combiner.ty.parts());
        let tiles = planner.total(self.nest, shape.batch.iter().copied())
            * self.columns.div_ceil(&panel_width)
            * (self.rows.div_ceil(TILE_ROWS) + 1);
        let epilogue = self.nest.epilogue.as_ref();
        let main = epilogue.map_or(widest, |nest| planner.width(nest, &nest.live(), 0).main);
        let packed = Blocked {
            shape: shape.clone(),
            lanes: self.lanes,
            vectors: self.vectors,
            by_dots: false,
            steps_per_lane: 1 + i64::from(self.is_paired()),
            left: self.left_factor(),
            right,
            copies_left: false,
            copies_right: false,
            cycles: tiles
                * (&self.steps + 16)
                * (&panel_width / lanes)
                * (TILE_ROWS / 2 * parts * parts),
            panel_width,
            depth: self.even_depth(depth),
            cache_bytes,
            finish: Width::masked(main.clamp(self.lanes, widest), self.lanes),
        };
        let is_simple = shape.k.len() == 1 && shape.n.len() == 1 && !packed.right.ty.is_complex();
        let mut choices = Vec::new();
        if is_simple && !self.is_paired() && parts == 1 && lanes <= 16 {
            choices.push(self.by_dots(packed.clone()));
        }
        let mut general = self.with_right_in_place(packed, is_simple, depth);
        general.copies_left = self.can_copy(&general.left);
        choices.push(planner.choice(true.into(), "", Schedule::Blocked(general)));
        choices
    }

    /// Whether the rows of a tile of the left factor lie side by side, in elements that the driver can copy.
    fn can_copy(&self, left: &Factor) -> bool {
        let (Some(access), &[row], [_]) = (&left.stored, &self.shape.m[..], &self.shape.k[..])
        else {
            return false;
        };
        self.planner.kernel.stride(access, row).known() == Some(1)
            && matches!(left.ty.bytes(), 4 | 8)
            && !self.is_paired()
    }

    /// Reads the right factor in place if it is as compact as a panel, or is used by very few rows.
    fn with_right_in_place(&self, mut blocked: Blocked, is_simple: bool, depth: i64) -> Blocked {
        let (kernel, shape, right) = (self.planner.kernel, self.shape, &mut blocked.right);
        let Some(access) = &right.stored else {
            return blocked;
        };
        let is_unit = kernel.stride(access, shape.column_loop()).equals(1);
        blocked.copies_right = is_unit.is(true) && !right.ty.is_complex();
        if is_simple && self.is_near(access, shape.column_loop()) {
            let is_whole = (&self.columns % i64::from(self.lanes)).equals(0);
            let compact = is_compact(kernel.stride(access, shape.k[0]), right.ty);
            let has_few_rows = !self.rows.gt(compact.select(2 * BLOCK_ROWS, 4 * TILE_ROWS));
            right.in_place = is_unit & (is_whole | self.planner.target.has_masks) & has_few_rows;
            let is_far = (kernel.stride(access, shape.k[0]) * right.ty.bytes()).gt(4096)
                & (self.vectors * self.planner.target.vector_bytes <= 64);
            let streamed = is_far.select(FAR_DEPTH, STREAMED_DEPTH);
            blocked.depth = self.even_depth((&right.in_place & !compact).select(streamed, depth));
        }
        blocked
    }

    fn by_dots(&self, mut blocked: Blocked) -> Choice {
        let (step, lanes) = (self.shape.k[0], i64::from(self.lanes));
        let runs_along = |factor: &Factor| {
            let stored = factor
                .stored
                .as_ref()
                .filter(|access| self.is_near(access, step));
            stored.map_or(false.into(), |access| {
                self.planner.kernel.stride(access, step).equals(1)
            })
        };
        let (left, in_place) = (&blocked.left, runs_along(&blocked.right));
        let narrow = !self.columns.gt(lanes * 3 / 4);
        let short = !self.rows.gt(BLOCK_ROWS) & !self.steps.lt(4 * FEWEST_DOT_VECTORS * lanes);
        let pays = in_place.select(&narrow | short, &narrow & !self.rows.lt(FEWEST_DOT_ROWS));
        let possible = (!left.in_place.clone() | runs_along(left))
            & !self.steps.lt(FEWEST_DOT_VECTORS * lanes);
        (blocked.by_dots, blocked.right.in_place) = (true, in_place);
        let words = "its sums are long, and it has few rows or columns";
        self.planner
            .choice(possible & pays, words, Schedule::Blocked(blocked))
    }
}

/// Whether steps that lie `stride` apart are about as close as packing would bring them.
fn is_compact(stride: Formula, ty: Ty) -> Formula {
    !(stride * ty.bytes()).gt(512)
}
