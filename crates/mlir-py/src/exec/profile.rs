//! What `Kernel.profile` gives.

use pyo3::prelude::*;

/// Where the time of a call went. It prints as a table.
#[pyclass(frozen, module = "mlir.jit")]
pub struct Profile(pub mlir_exec::Profile);

#[pymethods]
impl Profile {
    /// The whole time of the call.
    #[getter]
    fn seconds(&self) -> f64 {
        self.0.time.as_secs_f64()
    }

    /// The operations per second that this processor reaches with multiply-adds of `float32`.
    #[getter]
    fn peak(&self) -> f64 {
        self.0.peak
    }

    /// The kernels that ran, with the one that took the most time first.
    #[getter]
    fn kernels(&self) -> Vec<KernelProfile> {
        let copy = |kernel: &mlir_exec::KernelProfile| KernelProfile {
            seconds: kernel.time.as_secs_f64(),
            runs: kernel.runs,
            share_of_peak: kernel.share_of_peak,
            bytes_per_second: kernel.bytes_per_second,
            loops: kernel.loops.clone(),
            ops: kernel.ops.clone(),
        };
        self.0.kernels.iter().map(copy).collect()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// One line of a `Profile`: all the runs of one group of loops.
#[pyclass(frozen, get_all, module = "mlir.jit")]
pub struct KernelProfile {
    seconds: f64,
    runs: u64,
    share_of_peak: Option<f64>,
    bytes_per_second: f64,
    loops: String,
    ops: Vec<String>,
}
