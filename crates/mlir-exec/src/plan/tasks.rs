//! Shares one nest among the threads.
//!
//! A reduction with few results is cut into parts by its size alone, so the number of threads
//! never changes the result.

use mlir_runtime::abi::PARALLEL_CYCLES;

use super::variants::{ROWS_ABREAST, rows_share_a_read};
use super::vectors::{STAGED_COLUMNS, STAGED_ROWS, slides};
use super::{Choice, Formula, Planner, Schedule, ShortRows, Vectors, Windows};
use crate::model::{BufferId, Inputs, Nest, NodeId};

/// A reduction is cut until there are this many pieces of work.
const PIECES: i64 = 64;
/// A long search is cut into this many parts.
pub(crate) const SEARCH_PARTS: i64 = 64;
/// More rows than this are shared among the threads as they are.
const MOST_CUT_SEARCHES: i64 = 3;
/// The longest run along the lanes that is handed out for each of many rows.
const LONGEST_RUN: i64 = 4096;
/// How much a permutation of short rows writes in one place before it moves on.
const BLOCK_VECTORS: i64 = 32;
/// The most memory that partial results take, for each output.
const PARTIAL_BYTES: i64 = 1 << 20;
/// The side of a matrix that takes less time to transpose than to cut into tiles.
const SMALL_SIDE: u32 = 8;

/// How one nest runs by itself.
#[derive(Clone, Debug)]
pub(crate) enum Pass {
    Tasks(Box<Vectors>, Tasks),
    /// The loops that are shared out end with that over the rows.
    ShortRows(Vec<usize>, ShortRows),
    Windows(Windows),
    /// A few searches, one after another, each cut into parts that take so many cycles.
    LongSearch(Box<Vectors>, Formula),
    /// A batch of small matrices, each transposed in registers.
    Squares {
        batch: Vec<usize>,
        /// The loops over the rows and the columns, both no longer than `side`.
        loops: [usize; 2],
        side: u32,
        reads: Vec<NodeId>,
        cycles: Formula,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Tasks {
    /// The parallel loops, each with how many of its positions are handed out together.
    pub granules: Vec<(usize, Formula)>,
    /// Roughly the cycles for one granule of every loop.
    pub cycles: Formula,
    pub split: Option<Split>,
    /// The outputs that are written around the cache if the test holds, since they would leave it
    /// before anything read them.
    pub streamed: Option<(Formula, Vec<BufferId>)>,
}

/// A loop of the reduction that is cut into parts, each with its own copy of the outputs.
#[derive(Clone, Debug)]
pub(crate) struct Split {
    pub level: usize,
    /// The iterations of one part.
    pub length: Formula,
    /// The size of each copy, in whole cache lines.
    pub bytes: Vec<Formula>,
}

impl Planner<'_> {
    pub(super) fn passes(&self, nest: &Nest) -> Vec<Choice> {
        let plan = self.vectors(nest, 0);
        let mut passes = Vec::new();
        if let Some((rows, columns)) = plan.searched_rows() {
            // A search pays for finding the best lane, which a short row does not repay.
            let short = self
                .extent(nest, columns)
                .lt(4 * i64::from(plan.width.tail))
                & self.extent(nest, rows).gt(3);
            passes.push((
                short,
                "its rows are short",
                self.pass(nest, self.along(nest, rows, 0)),
            ));
        }
        passes.extend(self.long_search(nest, &plan));
        for (guard, short) in self.short_rows(nest, &plan) {
            let mut loops = plan.parallel.clone();
            loops.retain(|level| ![short.rows, short.columns].contains(level));
            loops.push(short.rows);
            passes.push((guard, "its rows are short", Pass::ShortRows(loops, short)));
        }
        if let Some((guard, scalar)) = self.scattered(nest, &plan) {
            passes.push((guard, "its output has gaps", self.pass(nest, scalar)));
        }
        passes.extend(self.windows(nest, &plan));
        passes.extend(self.squares(nest, &plan));
        if let Some((guard, rows)) = self.abreast(nest, &plan, ROWS_ABREAST as u32) {
            // Where masks are slow, narrow vectors are better than one that is partly filled.
            let is_short = self
                .extent(nest, plan.reduced[0])
                .lt(i64::from(plan.width.tail));
            let guard =
                guard & is_short & (!self.target.has_masks && plan.width.tail > rows.width.tail);
            passes.push((guard, "its rows are short", self.pass(nest, rows)));
        }
        if let Some((guard, short)) = self.one_vector(nest, &plan) {
            passes.push((guard, "a row fits one vector", self.pass(nest, short)));
        }
        // The last is compiled with the program, so it should be the one that most calls take.
        let (other, last) = match self.abreast(nest, &plan, plan.width.tail) {
            Some((guard, rows)) if rows_share_a_read(nest, &plan) => {
                (Some((!guard, "it has few rows", plan)), rows)
            }
            Some((guard, rows)) => (Some((guard, "its rows are of moderate length", rows)), plan),
            None => (None, plan),
        };
        passes.extend(other.map(|(guard, words, plan)| (guard, words, self.pass(nest, plan))));
        passes.push((true.into(), "", self.pass(nest, last)));
        (passes.into_iter())
            .map(|(guard, words, pass)| self.choice(guard, words, Schedule::Passes(vec![pass])))
            .collect()
    }

    fn long_search(&self, nest: &Nest, plan: &Vectors) -> Option<(Formula, &'static str, Pass)> {
        let searches = plan.search.is_some() && plan.reduces_lanes() && !self.kernel.standalone;
        let steps = self.extent(nest, plan.vector.filter(|_| searches)?);
        let cycles = steps / i64::from(plan.width.tail) * self.cycles_per_vector(nest, plan);
        let rows = self.total(nest, plan.parallel.iter().copied());
        let guard = cycles.gt(PARALLEL_CYCLES as i64) & !rows.gt(MOST_CUT_SEARCHES);
        let pass = Pass::LongSearch(plan.clone().into(), cycles / SEARCH_PARTS + 1);
        Some((guard, "it searches a few long rows", pass))
    }

    fn squares(&self, nest: &Nest, plan: &Vectors) -> Option<(Formula, &'static str, Pass)> {
        let (Some((_, reads)), [batch @ .., rows, columns], []) =
            (&plan.staged, &plan.parallel[..], &plan.reduced[..])
        else {
            return None;
        };
        let (side, loops) = (plan.width.tail.min(SMALL_SIDE), [*rows, *columns]);
        let fits = loops.map(|level| self.extent(nest, level).is_up_to(i64::from(side)));
        let pass = Pass::Squares {
            batch: batch.to_vec(),
            loops,
            side,
            reads: reads.clone(),
            cycles: self.cycles_per_vector(nest, plan) * i64::from(side),
        };
        (!batch.is_empty()).then(|| (Formula::all(fits), "its matrices are small", pass))
    }

    /// The pass that suits any sizes.
    pub(super) fn plain_pass(&self, nest: &Nest) -> Pass {
        self.pass(nest, self.vectors(nest, 0))
    }

    pub(super) fn pass(&self, nest: &Nest, plan: Vectors) -> Pass {
        let split = (plan.reduced.first().copied())
            .filter(|&level| plan.combiners.is_some() && !slides(nest, level));
        let order = shared_order(&plan);
        let granule = |level| self.granule(nest, &plan, level, order.last(), split.is_some());
        let granules: Vec<_> = order.iter().map(|&level| (level, granule(level))).collect();
        let lanes = i64::from(plan.width.tail);
        let steps = nest.loops().map(|level| {
            let extent = self.extent(nest, level);
            let granule = granules.iter().find(|granule| granule.0 == level);
            let used = granule.map_or(extent.clone(), |granule| extent.min(&granule.1));
            used.round_up(if plan.vector == Some(level) { lanes } else { 1 })
        });
        let cycles = Formula::product(steps) * self.cycles_per_vector(nest, &plan) / lanes + 1;
        let mut tasks = Tasks {
            granules,
            cycles,
            split: None,
            streamed: self.streamed(nest),
        };
        tasks.split = split.and_then(|level| self.split(nest, &plan, &tasks, level));
        Pass::Tasks(plan.into(), tasks)
    }

    fn granule(
        &self,
        nest: &Nest,
        plan: &Vectors,
        level: usize,
        last: Option<&usize>,
        is_split: bool,
    ) -> Formula {
        let (extent, main) = (self.extent(nest, level), i64::from(plan.width.main));
        if let Some(vector) = plan.vector.filter(|_| plan.blocked == Some(level)) {
            let block = Formula::from(BLOCK_VECTORS * i64::from(plan.width.tail));
            return (block / self.extent(nest, vector).max(1))
                .max(1)
                .min(STAGED_ROWS);
        }
        let least = match &plan.staged {
            Some((rows, _)) if *rows == level => STAGED_ROWS,
            _ if plan.is_abreast && plan.parallel.last() == Some(&level) => ROWS_ABREAST,
            _ if plan.vector != Some(level) => 1,
            Some(_) => main.max(STAGED_COLUMNS),
            // Long runs keep the rows of a column-wise reduction streaming.
            None if nest.is_straight() && is_split => 16 * main,
            None => main,
        };
        if plan.vector != Some(level) || last == Some(&level) || plan.is_one_vector {
            return least.into();
        }
        let all = self.total(nest, plan.parallel.iter().copied());
        let runs = extent.div_ceil((all / PIECES).min(LONGEST_RUN).max(least));
        extent.div_ceil(runs.max(1)).round_up(main).max(1)
    }

    /// How to cut the loop `level`, unless it is known to stay whole.
    fn split(&self, nest: &Nest, plan: &Vectors, tasks: &Tasks, level: usize) -> Option<Split> {
        let step = match () {
            () if plan.vector == Some(level) => i64::from(plan.width.main),
            () if plan.reduces_lanes() || plan.vector.is_none() || plan.reduced.len() > 1 => 1,
            () => 128,
        };
        let size = |buffer| self.kernel.elements(buffer) * self.kernel.element_bytes(buffer);
        let bytes: Vec<_> = (nest.accumulators())
            .map(|(output, _)| size(output.access.buffer).round_up(64))
            .collect();
        let counts = (tasks.granules.iter())
            .map(|(level, granule)| self.extent(nest, *level).div_ceil(granule));
        let wanted = (&tasks.cycles / (PARALLEL_CYCLES as i64 / 4))
            .min(Formula::from(PIECES) / Formula::product(counts).max(1))
            .min(Formula::from(PARTIAL_BYTES) / Formula::sum(bytes.clone()).max(1));
        let extent = self.extent(nest, level);
        let length = extent.div_ceil(wanted.max(1)).round_up(step).max(1);
        (!length.lt(extent).is(false)).then_some(Split {
            level,
            length,
            bytes,
        })
    }

    fn streamed(&self, nest: &Nest) -> Option<(Formula, Vec<BufferId>)> {
        let least = (self.target.uncached_bytes()).filter(|_| !nest.is_reduction())?;
        let (kernel, iterations) = (self.kernel, self.total(nest, nest.loops()));
        let bytes =
            |buffer| kernel.elements(buffer).min(&iterations) * kernel.element_bytes(buffer);
        let is_large = !Formula::sum(Inputs::of([nest]).buffers.into_iter().map(bytes)).lt(least);
        let (read, mut written) = (nest.buffers_read(), nest.buffers_written());
        written.retain(|&buffer| {
            !read
                .iter()
                .any(|&other| kernel.operands.may_overlap(buffer, other))
        });
        (!is_large.is(false) && !written.is_empty()).then_some((is_large, written))
    }
}

/// The parallel loops as they are shared out. Rows come last, so that one loop runs many.
fn shared_order(plan: &Vectors) -> Vec<usize> {
    let mut order = plan.parallel.clone();
    match &mut order[..] {
        [.., rows, blocked, columns] if plan.blocked.is_some() => {
            (*rows, *blocked, *columns) = (*blocked, *columns, *rows)
        }
        [.., rows, columns] if plan.vector == Some(*columns) && plan.staged.is_none() => {
            std::mem::swap(rows, columns)
        }
        _ => {}
    }
    order
}
