//! Kernels beside ndarray with rayon and faer, on one thread and on all.
//!
//! Each runs at three sizes: one that fits the caches, a usual one, and ten times its work.

mod contest;
mod products;
mod streams;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .configure_from_args();
    let mut bench = contest::Bench::new(criterion);
    products::run(&mut bench);
    streams::run(&mut bench);
    bench.print_summary();
}
