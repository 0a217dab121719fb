//! Chooses the check of sizes that each op gets.

use mlir_core::Op;

use super::linalg::structured;
use super::reshape::reshape;
use super::sizes::{
    cast, collapse_memref, collapse_sizes, concat, expand_shape, insert_slice, new_array, pad,
    same_shapes,
};
use crate::Result;
use crate::ir::{Emitter, Subject};

type Guard = fn(&mut Emitter<'_>, &Subject) -> Result<()>;

fn guard_for(name: &str) -> Option<Guard> {
    Some(match name {
        "linalg.softmax" | "memref.copy" | "bufferization.materialize_in_destination" => {
            |emit, op| same_shapes(emit, op, None)
        }
        "tensor.concat" => concat,
        "tensor.pad" => pad,
        "memref.cast" | "tensor.cast" => cast,
        "tensor.insert_slice" | "tensor.parallel_insert_slice" => insert_slice,
        "memref.expand_shape" | "tensor.expand_shape" => expand_shape,
        "memref.collapse_shape" => collapse_memref,
        "tensor.collapse_shape" => collapse_sizes,
        "tensor.empty"
        | "tensor.splat"
        | "tensor.generate"
        | "bufferization.alloc_tensor"
        | "memref.alloc"
        | "memref.alloca" => new_array,
        "memref.reshape" | "tensor.reshape" => reshape,
        "linalg.yield" | "linalg.index" | "linalg.pack" | "linalg.unpack" => return None,
        name if name.starts_with("linalg.") => structured,
        _ => return None,
    })
}

pub(super) fn applies(op: Op<'_>) -> bool {
    guard_for(op.name()).is_some()
}

pub(super) fn guard(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    guard_for(&op.name).map_or(Ok(()), |guard| guard(emit, op))
}
