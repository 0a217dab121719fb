//! Measures how fast this processor can compute.

use std::sync::OnceLock;
use std::time::Instant;

use ndarray::Array1;

use crate::{Compiler, Kernel, Result, Target};

/// Enough independent sums to keep every unit busy, and few enough to stay in registers.
const SUMS: usize = 12;
const STEPS: usize = 10_000;
const TASKS_PER_THREAD: usize = 16;
const TRIALS: usize = 10;

/// Operations per second on all threads, where a multiply-add of `f32` counts as two.
pub(super) fn measure() -> Result<f64> {
    static KERNEL: OnceLock<Kernel> = OnceLock::new();
    let target = Target::host();
    let lanes = target.vector_bytes as usize / size_of::<f32>();
    let width = SUMS * lanes;
    let kernel = match KERNEL.get() {
        Some(kernel) => kernel,
        None => {
            let source = source(lanes, target.fused_multiply_add);
            // SAFETY: each task reads and writes only its own element, under the default checks.
            let kernel = unsafe { Compiler::new().compile(&source) }?.kernel("peak")?;
            KERNEL.get_or_init(|| kernel)
        }
    };
    let threads = mlir_runtime::wanted_threads().unwrap_or(1);
    let seeds = Array1::from_shape_fn(width, |lane| lane as f32);
    let mut totals = Array1::<f32>::zeros(TASKS_PER_THREAD * threads);
    let mut least = f64::INFINITY;
    for _ in 0..TRIALS {
        let start = Instant::now();
        kernel.call((STEPS, &seeds, &mut totals))?;
        least = least.min(start.elapsed().as_secs_f64());
    }
    Ok((2 * width * STEPS * totals.len()) as f64 / least)
}

fn source(lanes: usize, is_fused: bool) -> String {
    let width = SUMS * lanes;
    let step = match is_fused {
        true => "%next = vector.fma %sums, %half, %half : !v",
        false => "%less = arith.mulf %sums, %half : !v  %next = arith.addf %less, %half : !v",
    };
    format!(
        "!v = vector<{SUMS}x{lanes}xf32>
        !flat = vector<{width}xf32>
        func.func @peak(%steps: index, %seeds: memref<{width}xf32>, %totals: memref<?xf32>) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %half = arith.constant dense<0.5> : !v
          %tasks = memref.dim %totals, %c0 : memref<?xf32>
          scf.forall (%task) in (%tasks) {{
            %old = memref.load %totals[%task] : memref<?xf32>
            %own = vector.broadcast %old : f32 to !v
            %flat = vector.load %seeds[%c0] : memref<{width}xf32>, !flat
            %shared = vector.shape_cast %flat : !flat to !v
            %first = arith.addf %own, %shared : !v
            %last = scf.for %step = %c0 to %steps step %c1 iter_args(%sums = %first) -> !v {{
              {step}
              scf.yield %next : !v
            }}
            %all = vector.shape_cast %last : !v to !flat
            %total = vector.reduction <add>, %all fastmath<reassoc> : !flat into f32
            memref.store %total, %totals[%task] : memref<?xf32>
          }}
          return
        }}"
    )
}
