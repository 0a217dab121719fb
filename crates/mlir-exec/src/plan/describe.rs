//! Plans in words, for `explain`.

use mlir_runtime::abi::{PARALLEL_CYCLES, TILE_ROWS};

use super::{
    Blocked, Choice, Factor, Formula, Link, Pass, Plan, ROWS_ABREAST, SEARCH_PARTS, Schedule,
    ShortRows, Stage, Tiled, Vectors,
};
use crate::model::Kernel;

impl Plan {
    /// What is done to the kernel's nest at `index`: in general, and then in each guarded case.
    pub fn describe(&self, index: usize) -> String {
        let (general, special) = self.choices.split_last().expect("a plan has a choice");
        let cases = (special.iter())
            .map(|choice| format!("\n    if {}: {}", choice.condition, choice.describe(index)));
        [general.describe(index)].into_iter().chain(cases).collect()
    }
}

impl Choice {
    fn describe(&self, index: usize) -> String {
        let (kernel, nest) = (&self.kernel, &self.kernel.nests[index]);
        let total = |loops: &[usize]| {
            Formula::product(loops.iter().map(|&level| kernel.size(&nest.extents[level])))
        };
        let (work, cycles) = match &self.schedule {
            Schedule::Nothing => return "nothing".into(),
            Schedule::Bands(bands) => {
                let work = match &bands.stages[index] {
                    Stage::Vectors(plan) => vectors(plan),
                    Stage::Tiled(plan) => tiled(plan),
                };
                let (count, shared) = (kernel.nests.len(), Vec::from_iter(0..kernel.shared_loops));
                let work = format!("{work}, one of {count} steps run on each band");
                (work, total(&shared) * &bands.cycles)
            }
            Schedule::InOrder => return "plain loops".into(),
            Schedule::Passes(passes) => match &passes[0] {
                Pass::Tasks(plan, tasks) if tasks.split.is_some() => {
                    let threads = threads(kernel, &tasks.cycles * total(&plan.parallel));
                    return format!(
                        "{}, {threads}, in parts when it has few results",
                        vectors(plan)
                    );
                }
                Pass::Tasks(plan, _) if plan.parallel.is_empty() => {
                    let why = if plan.combiners.is_some() {
                        ""
                    } else {
                        " to keep its order"
                    };
                    return format!("{}, on one thread{why}", vectors(plan));
                }
                Pass::Tasks(plan, tasks) => {
                    let counts = (tasks.granules.iter())
                        .map(|(level, granule)| total(&[*level]).div_ceil(granule));
                    (vectors(plan), Formula::product(counts) * &tasks.cycles)
                }
                Pass::LongSearch(plan, cycles) => (
                    format!("{}, in parts", vectors(plan)),
                    cycles * SEARCH_PARTS,
                ),
                Pass::Windows(windows) => (
                    format!("vectorized {} wide across several pixels", windows.lanes),
                    total(&windows.shared) * &windows.cycles,
                ),
                Pass::ShortRows(loops, short) => (short_rows(short), total(loops) * &short.cycles),
                Pass::Squares {
                    batch,
                    side,
                    cycles,
                    ..
                } => (
                    format!("vectorized {side} wide, transposed in registers"),
                    total(batch) * cycles,
                ),
            },
            Schedule::Chain(chain) => {
                let work = match &chain.links[index][0].1 {
                    Link::Vectors(plan) => vectors(plan),
                    Link::ShortRows(short) => short_rows(short),
                };
                let shared: Vec<_> = (0..kernel.shared_loops).collect();
                let count = kernel.nests.len();
                let work = format!("{work}, one of {count} steps run on each block of rows");
                (work, total(&shared) * &chain.cycles)
            }
            Schedule::Tiled(plan) => {
                let outputs = total(&plan.batch) * total(&plan.rows) * total(&[plan.column]);
                (
                    tiled(plan),
                    outputs * &plan.cycles / (plan.tile.rows * plan.width()),
                )
            }
            Schedule::Panels(panels) => {
                let (shape, rows, columns) = (&panels.shape, panels.rows, panels.columns);
                let all_rows =
                    total(&shape.batch) * total(&shape.m) * total(&shape.n[..shape.n.len() - 1]);
                let work = format!("contraction with a {rows}x{columns} register tile");
                (work, all_rows * &panels.cycles)
            }
            Schedule::Blocked(blocked) => (blocks(blocked), blocked.cycles.clone()),
        };
        format!("{work}, {}", threads(kernel, cycles))
    }
}

fn threads(kernel: &Kernel, cycles: Formula) -> &'static str {
    match kernel.standalone || cycles.lt(PARALLEL_CYCLES as i64).is(true) {
        true => "on one thread",
        false => "parallel",
    }
}

fn vectors(plan: &Vectors) -> String {
    let lanes = if plan.is_one_vector {
        plan.width.tail
    } else {
        plan.width.main
    };
    let work = match (plan.vector, plan.inner.first()) {
        (None, None) => "outer loops left scalar".into(),
        (None, Some((_, width))) => {
            format!(
                "outer loops left scalar, an inner loop vectorized {} wide",
                width.main
            )
        }
        _ if !plan.reduces_lanes() => format!("vectorized {lanes} wide"),
        _ if plan.search.is_some() => format!("search vectorized {lanes} wide"),
        _ if plan.is_abreast => {
            format!(
                "reduction vectorized in {lanes} partial results, {ROWS_ABREAST} rows at a time"
            )
        }
        _ => format!("reduction vectorized in {lanes} partial results"),
    };
    let work = work
        + plan
            .pairs
            .map_or("", |_| ", with two products in each step");
    work + plan.staged.as_ref().map_or("", |_| ", transposed in tiles")
}

fn short_rows(short: &ShortRows) -> String {
    format!("vectorized {} wide across several rows", short.lanes)
}

fn blocks(blocked: &Blocked) -> String {
    let widest = i64::from(blocked.lanes * blocked.vectors);
    let tile = match blocked.by_dots {
        true => format!(
            "{} register tile of dot products",
            blocked.vectors.min(blocked.lanes)
        ),
        false => format!(
            "{} register tile",
            blocked.panel_width.known().unwrap_or(widest)
        ),
    };
    let packing = |factor: &Factor| match () {
        () if factor.in_place.is(true) => "read in place",
        () if factor.in_place.is(false) => "packed",
        () => "packed if that pays",
    };
    let (left, right) = (packing(&blocked.left), packing(&blocked.right));
    format!(
        "contraction in cache blocks with a {TILE_ROWS}x{tile}, left factor {left}, right factor {right}"
    )
}

fn tiled(plan: &Tiled) -> String {
    let packing = match plan.packing {
        None => "weights that are packed once",
        Some(_) => "panels that are packed in each call",
    };
    format!(
        "contraction with a {}x{} register tile over {packing}",
        plan.tile.rows,
        plan.width()
    )
}
