//! Which ops the later stages can compile, and what to say of the others.

use mlir_core::Op;

use crate::Result;
use crate::ir::{Module, dialect, error_at};

/// The dialects that the later stages lower, or that MLIR translates for a processor.
const KNOWN: &str = "builtin func llvm arith math complex index ub cf scf affine linalg tensor bufferization memref vector \
    omp ptr mpi x86vector amx arm_neon arm_sve arm_sme";

/// Why `op` cannot be compiled, and what to do instead.
fn obstacle(op: Op<'_>) -> Option<String> {
    let advice = match dialect(op) {
        _ if op.name().contains(".dma_") => {
            "a CPU has no DMA engine; use 'memref.copy' between subviews"
        }
        known if KNOWN.split_whitespace().any(|name| name == known) => return None,
        "async" => {
            "tasks run in order, without coroutines; use 'async.execute' or 'async.func', and leave out the passes that lower them"
        }
        "gpu" | "nvgpu" | "nvvm" | "amdgpu" | "rocdl" | "spirv" | "xegpu" | "xevm" => {
            "it is for a GPU, and kernels run on the CPU; compile the program as it was before it was mapped to a device"
        }
        "tosa" | "quant" | "shape" | "sparse_tensor" | "ml_program" => {
            "there is no lowering for it with these types and attributes; give it static shapes, or write it with other ops"
        }
        other => {
            return Some(format!(
                "the {other} dialect has no built-in lowering; give a `pipeline` or a `pass` that lowers it"
            ));
        }
    };
    Some(advice.to_owned())
}

/// Refuses the first op that would otherwise make a later pass fail, perhaps on another op.
pub(in crate::prepare) fn refuse_others(module: &Module<'_>) -> Result<()> {
    let found = module
        .root()?
        .descendants()
        .find_map(|op| Some((op, obstacle(op)?)));
    found.map_or(Ok(()), |(op, obstacle)| {
        Err(error_at(
            op,
            format!("'{}' was not lowered: {obstacle}", op.name()),
        ))
    })
}
