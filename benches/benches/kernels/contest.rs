//! Times a kernel and its peers on the same data and threads, and checks that they agree.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use mlir_exec::num_complex::Complex64;
use mlir_exec::{Compiler, Kernel};
use ndarray::{Array, Dimension, ShapeBuilder};
use rayon::{ThreadPool, ThreadPoolBuilder};

pub const OURS: &str = "mlir";

/// An element that can be drawn and compared.
pub trait Number: Copy + Send + Sync {
    fn from_f64(value: f64) -> Self;
    fn to_complex(self) -> Complex64;
}

macro_rules! numbers {
    ($($ty:ty: $from:expr, $to:expr;)*) => {$(
        impl Number for $ty {
            fn from_f64(value: f64) -> Self {
                $from(value)
            }

            fn to_complex(self) -> Complex64 {
                $to(self)
            }
        }
    )*};
}

numbers! {
    f32: |value| value as f32, |value| f64::from(value).into();
    f64: |value| value, Complex64::from;
    i64: |value| value as i64, |value| (value as f64).into();
    mlir_exec::half::f16: Self::from_f64, |value| f64::from(value).into();
    mlir_exec::num_complex::Complex32:
        |value: f64| Self::new(value as f32, (value * value) as f32),
        |value: Self| Complex64::new(value.re.into(), value.im.into());
}

/// Values between -1 and 1, in no simple pattern.
pub fn values<T: Number, D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<T, D> {
    let mut value = 0.3_f64;
    Array::from_shape_simple_fn(shape, || {
        value = (value * 7.31 + 0.17).fract();
        T::from_f64(2.0 * value - 1.0)
    })
}

/// Compiles `benches/kernels/NAME.mlir`.
pub fn kernel(name: &str) -> Kernel {
    let path =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("kernels/{name}.mlir"));
    // SAFETY: the benchmarks give each kernel arguments that it stays inside.
    let program = unsafe { Compiler::new().compile(path.as_path()) }.expect("the kernel compiles");
    program.kernel("kernel").expect("it is named `kernel`")
}

/// A name, and a way to fill the output.
pub type Entrant<'a, Out> = (&'static str, &'a (dyn Fn(&mut Out) + Sync));

struct Timing {
    case: String,
    entrant: &'static str,
    threads: usize,
    /// The lower quartile.
    time: Duration,
}

pub struct Bench {
    criterion: Criterion,
    pools: Vec<ThreadPool>,
    timings: Vec<Timing>,
}

impl Bench {
    pub fn new(criterion: Criterion) -> Self {
        let mut counts = vec![1, rayon::current_num_threads()];
        counts.dedup();
        let pool = |threads| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .expect("threads start")
        };
        Self {
            criterion,
            pools: counts.into_iter().map(pool).collect(),
            timings: Vec::new(),
        }
    }

    /// Times each entrant, after checking its result against the first's.
    pub fn contest<T: Number, D: Dimension>(
        &mut self,
        case: String,
        mut out: Array<T, D>,
        entrants: &[Entrant<'_, Array<T, D>>],
    ) {
        let mut group = self.criterion.benchmark_group(&case);
        group.sampling_mode(SamplingMode::Flat);
        let mut expected = None;
        for pool in &self.pools {
            for &(entrant, fill) in entrants {
                let (threads, times) = (pool.current_num_threads(), Mutex::new(Vec::new()));
                group.bench_function(format!("{entrant}/{threads} threads"), |bencher| {
                    bencher.iter_custom(|runs| {
                        let time = pool.install(|| {
                            let start = Instant::now();
                            (0..runs).for_each(|_| fill(&mut out));
                            start.elapsed()
                        });
                        times
                            .lock()
                            .expect("no run panicked")
                            .push(time.div_f64(runs as f64));
                        time
                    });
                });
                let mut times = times.into_inner().expect("no run panicked");
                times.sort();
                // A filter may have skipped this entrant.
                let Some(&time) = times.get(times.len() / 4) else {
                    continue;
                };
                assert_agree(
                    &out,
                    expected.get_or_insert_with(|| out.clone()),
                    &case,
                    entrant,
                );
                out.fill(T::from_f64(0.0));
                self.timings.push(Timing {
                    case: case.clone(),
                    entrant,
                    threads,
                    time,
                });
            }
        }
    }

    pub fn print_summary(&self) {
        println!(
            "\n{:24} {:>7} {:>12} {:>14}  each peer's time / ours",
            "", "threads", "ours, µs", "over 1 thread"
        );
        for ours in self.timings.iter().filter(|timing| timing.entrant == OURS) {
            let same_case = self
                .timings
                .iter()
                .filter(|timing| timing.case == ours.case);
            let ratio = |timing: &Timing| timing.time.div_duration_f64(ours.time);
            let alone = same_case
                .clone()
                .find(|timing| timing.entrant == OURS && timing.threads < ours.threads);
            let peers =
                same_case.filter(|timing| timing.entrant != OURS && timing.threads == ours.threads);
            println!(
                "{:24} {:>7} {:>12.1} {:>14}  {}",
                ours.case,
                ours.threads,
                ours.time.as_secs_f64() * 1e6,
                alone.map_or(String::new(), |alone| format!("{:.2}x", ratio(alone))),
                peers
                    .map(|peer| format!("{} {:.2}", peer.entrant, ratio(peer)))
                    .collect::<Vec<_>>()
                    .join(", "),
            );
        }
    }
}

fn assert_agree<T: Number, D: Dimension>(
    got: &Array<T, D>,
    expected: &Array<T, D>,
    case: &str,
    entrant: &str,
) {
    let largest = expected
        .iter()
        .map(|value| value.to_complex().norm())
        .fold(0.0, f64::max);
    let is_close = |(got, expected): (&T, &T)| {
        (got.to_complex() - expected.to_complex()).norm() <= 2e-3 * largest
    };
    assert!(
        got.iter().zip(expected).all(is_close),
        "{case}: {entrant} disagrees with the others"
    );
}
