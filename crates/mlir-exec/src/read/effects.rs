//! Which ops view, read or write the memrefs that they are given.

use mlir_core::Op;

/// Whether the op's memref result is a view of its first operand, and lives no longer than it.
pub(crate) fn is_view(name: &str) -> bool {
    matches!(
        name,
        "memref.assume_alignment"
            | "memref.cast"
            | "memref.collapse_shape"
            | "memref.expand_shape"
            | "memref.extract_strided_metadata"
            | "memref.reinterpret_cast"
            | "memref.reshape"
            | "memref.subview"
            | "memref.transpose"
            | "memref.view"
            | "vector.type_cast"
    )
}

/// The other ops that write none of their memref operands, though their results may alias them.
const READERS: &[&str] = &[
    "affine.for",
    "affine.load",
    "affine.prefetch",
    "affine.vector_load",
    "arith.select",
    "bufferization.clone",
    "memref.dealloc",
    "memref.dim",
    "memref.distinct_objects",
    "memref.load",
    "memref.memory_space_cast",
    "memref.prefetch",
    "memref.rank",
    "scf.for",
    "scf.while",
    "vector.expandload",
    "vector.gather",
    "vector.load",
    "vector.maskedload",
    "vector.transfer_read",
];

/// Whether `op` is known not to write its memref operand at `index`.
pub(crate) fn only_reads(op: Op<'_>, index: usize) -> bool {
    match op.name() {
        "memref.copy" => index == 0,
        "bufferization.to_tensor" => op.attribute("writable").is_none(),
        name if name.starts_with("linalg.") => index < linalg_input_count(op),
        name => is_view(name) || READERS.contains(&name),
    }
}

/// How many of a linalg op's operands are inputs.
pub(crate) fn linalg_input_count(op: Op<'_>) -> usize {
    let segments = op
        .attribute("operandSegmentSizes")
        .and_then(|sizes| sizes.to_i64s(op.context()).ok());
    match (op.name(), segments.as_deref()) {
        ("linalg.reduce", _) => op.operand_count() / 2,
        ("linalg.map" | "linalg.transpose" | "linalg.broadcast" | "linalg.softmax", _) => {
            op.operand_count().saturating_sub(1)
        }
        (_, Some(&[inputs, _])) => inputs as usize,
        _ => 0,
    }
}
