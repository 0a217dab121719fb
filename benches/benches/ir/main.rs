//! Whole IR workloads through the raw C API, melior and mlir-core. `--check` fails on a missed target.
//!
//! The three take turns within one process, on one thread, and each keeps its best round.

mod conversion;
mod memory;
mod ours;
mod peer;
mod raw;

use ours::Core;
use peer::Melior;
use raw::Raw;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const SIZES: [usize; 2] = [100_000, 1_000_000];
const WORKLOADS: [&str; 4] = ["build", "traverse", "erase", "pipeline"];
const OPS_PER_FUNCTION: usize = 1000;
const PIPELINE: &str = "builtin.module(func.func(canonicalize,cse))";

const MAX_RATIO: f64 = 1.3;
const MAX_DRIFT: f64 = 0.2;
const MAX_BYTES_PER_HANDLE: f64 = 64.0;
const MAX_CONTEXT_SHARE: f64 = 0.1;

/// What the op at each position of a function's body is. A binary op takes the two values before it.
enum Step {
    Constant(i64),
    Add,
    Multiply,
}

fn body() -> impl Iterator<Item = Step> {
    (0..OPS_PER_FUNCTION - 2).map(|position| match position % 8 {
        0 => Step::Constant(position as i64 + 2),
        3 | 6 => Step::Multiply,
        _ => Step::Add,
    })
}

/// One way of working with a module of functions, each an arithmetic chain.
trait Binding {
    fn new() -> Self;
    /// Builds the module, keeping a handle to each op in the functions' bodies.
    fn build(&mut self, functions: usize);
    /// Reads each op's name, its operands' definitions and its results' types, and sums what it saw.
    fn traverse(&self) -> usize;
    /// Erases the ops through their handles, last first.
    fn erase(&mut self);
    fn run_pipeline(&mut self);
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The time of each workload, and what the IR read as after each.
type Round = (Vec<Duration>, Vec<usize>);

fn edit_round<B: Binding>(ops: usize) -> Round {
    let (mut binding, mut built) = (B::new(), 0);
    let build = timed(|| binding.build(ops / OPS_PER_FUNCTION));
    let traverse = timed(|| built = binding.traverse());
    let erase = timed(|| binding.erase());
    (
        vec![build, traverse, erase],
        vec![built, binding.traverse()],
    )
}

fn pipeline_round<B: Binding>(ops: usize) -> Round {
    let mut binding = B::new();
    binding.build(ops / OPS_PER_FUNCTION);
    (
        vec![timed(|| binding.run_pipeline())],
        vec![binding.traverse()],
    )
}

/// The best time of each workload, for each binding.
fn take_turns(bindings: [fn(usize) -> Round; 3], ops: usize, rounds: usize) -> Vec<[Duration; 3]> {
    let (mut best, mut seen) = (Vec::new(), None);
    for _ in 0..rounds {
        for (turn, binding) in bindings.iter().enumerate() {
            let (times, sums) = binding(ops);
            assert_eq!(
                *seen.get_or_insert_with(|| sums.clone()),
                sums,
                "the bindings did different work"
            );
            best.resize(times.len(), [Duration::MAX; 3]);
            best.iter_mut()
                .zip(times)
                .for_each(|(best, time)| best[turn] = time.min(best[turn]));
        }
    }
    best
}

/// Prints a row for each workload, and gives our cost over the C API's.
fn compare(ops: usize) -> Vec<f64> {
    let scale = (SIZES[1] / ops).min(3);
    let edits = take_turns(
        [edit_round::<Raw>, edit_round::<Melior>, edit_round::<Core>],
        ops,
        15 * scale,
    );
    let pipeline = take_turns(
        [
            pipeline_round::<Raw>,
            pipeline_round::<Melior>,
            pipeline_round::<Core>,
        ],
        ops,
        3 * scale,
    );
    let row = |(workload, best): (&str, [Duration; 3])| {
        let [raw, melior, core] = best.map(|time| time.as_secs_f64() * 1e9 / ops as f64);
        println!(
            "{workload:9}{ops:>10}{raw:10.1}{melior:10.1}{core:10.1}{:10.2}",
            core / raw
        );
        core / raw
    };
    WORKLOADS
        .into_iter()
        .zip(edits.into_iter().chain(pipeline))
        .map(row)
        .collect()
}

fn context_share() -> f64 {
    let best = |make: fn() -> Box<mlir_core::Context>| {
        (0..50)
            .map(|_| timed(|| drop(make())))
            .min()
            .unwrap_or_default()
    };
    let lazy = best(mlir_core::Context::new);
    let eager = best(|| {
        let ctx = mlir_core::Context::new();
        ctx.load_all_dialects();
        ctx
    });
    println!("a new context: {lazy:.0?}; with every dialect loaded: {eager:.1?}");
    lazy.as_secs_f64() / eager.as_secs_f64()
}

fn main() -> ExitCode {
    println!(
        "{:9}{:>10}{:>10}{:>10}{:>10}{:>10}",
        "ns/op", "ops", "C API", "melior", "mlir-core", "ratio"
    );
    let ([small, large], mut missed) = (SIZES.map(compare), Vec::new());
    for (workload, (small, large)) in WORKLOADS.iter().zip(small.into_iter().zip(large)) {
        if small.max(large) > MAX_RATIO {
            missed.push(format!(
                "{workload} costs {:.2} times the C API",
                small.max(large)
            ));
        }
        if (large / small - 1.0).abs() > MAX_DRIFT {
            missed.push(format!(
                "{workload}'s ratio goes from {small:.2} to {large:.2} with size"
            ));
        }
    }
    for ops in SIZES {
        let bytes = memory::bytes_per_handle(ops);
        println!("{bytes:.1} bytes a handle, with {ops} held");
        missed.extend(
            (bytes > MAX_BYTES_PER_HANDLE).then(|| format!("a handle takes {bytes:.1} bytes")),
        );
    }
    missed.extend(conversion::compare(SIZES).expect("the conversions succeed"));
    let share = context_share();
    missed.extend(
        (share > MAX_CONTEXT_SHARE)
            .then(|| format!("a new context takes {share:.2} of a full one's time")),
    );
    missed.iter().for_each(|miss| println!("missed: {miss}"));
    ExitCode::from(u8::from(
        !missed.is_empty() && std::env::args().any(|argument| argument == "--check"),
    ))
}
