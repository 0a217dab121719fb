//! Copies an operation, with the symbols that it needs, out of its user's context.

use std::collections::HashSet;
use std::ffi::c_void;

use mlir_core::{AttributeKind, Op, sys};

use crate::{Error, Result};

/// The names of the symbols that `op`, or anything inside it, refers to.
pub(crate) fn symbols_used_by<'c>(op: Op<'c>) -> Result<Vec<&'c str>> {
    let mut names = Vec::new();
    let mut pending: Vec<_> = std::iter::once(op)
        .chain(op.descendants())
        .flat_map(Op::attributes)
        .map(|(_, attribute)| attribute)
        .collect();
    while let Some(attribute) = pending.pop() {
        match attribute.kind(op.context())? {
            AttributeKind::SymbolRef(path) => names.extend(path.first()),
            AttributeKind::Array(items) => pending.extend(items),
            AttributeKind::Dictionary(entries) => {
                pending.extend(entries.into_iter().map(|(_, attribute)| attribute))
            }
            _ => {}
        }
    }
    Ok(names)
}

/// `function` first, and then the symbols beside it that it needs, directly or not.
fn with_dependencies(function: Op<'_>) -> Result<Vec<Op<'_>>> {
    let mut needed = vec![function];
    let Some(table) = function.ancestors().find(|op| op.is_symbol_table()) else {
        return Ok(needed);
    };
    let (symbols, mut seen) = (
        table.symbol_table()?,
        HashSet::from([function.symbol_name().unwrap_or_default()]),
    );
    let mut visited = 0;
    while let Some(&op) = needed.get(visited) {
        needed.extend(
            symbols_used_by(op)?
                .into_iter()
                .filter(|name| seen.insert(name))
                .filter_map(|name| symbols.get(name)),
        );
        visited += 1;
    }
    Ok(needed)
}

/// The bytecode of a module that holds `op`, or is `op`.
pub(super) fn self_contained_bytecode(op: Op<'_>) -> Result<Vec<u8>> {
    if op.is_module() {
        return Ok(op.to_bytecode()?);
    }
    if op.symbol_name().is_none() || !op.is_isolated_from_above() {
        return Err(Error::compile(format!(
            "only a module or a function can be compiled, not '{}'",
            op.name()
        )));
    }
    let ops = with_dependencies(op)?;
    for op in &ops {
        op.verify()?;
        if op.operand_count() > 0 || (op.region_count() > 0 && !op.is_isolated_from_above()) {
            return Err(Error::compile(format!(
                "the function refers to a '{}', which cannot be copied alone",
                op.name()
            )));
        }
    }

    unsafe extern "C" fn append(piece: sys::MlirStringRef, bytes: *mut c_void) {
        if piece.length > 0 {
            // SAFETY: MLIR passes a live string, and the vector below.
            unsafe {
                (*bytes.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(
                    piece.data.cast::<u8>(),
                    piece.length,
                ))
            };
        }
    }
    const VISIBILITY: &str = "sym_visibility";
    let mut bytes = Vec::new();
    // A view cannot add to its context, so the copies go in a module that the context never sees.
    // SAFETY: the ops are valid and use no outside value, and the module owns the copies.
    unsafe {
        let module = sys::mlirModuleCreateEmpty(sys::mlirOperationGetLocation(op.as_raw()));
        for &original in &ops {
            let copy = sys::mlirOperationClone(original.as_raw());
            if original == op && op.body().is_ok() {
                sys::mlirOperationRemoveAttributeByName(
                    copy,
                    sys::MlirStringRef {
                        data: VISIBILITY.as_ptr().cast(),
                        length: VISIBILITY.len(),
                    },
                );
            }
            sys::mlirBlockAppendOwnedOperation(sys::mlirModuleGetBody(module), copy);
        }
        sys::mlirOperationWriteBytecode(
            sys::mlirModuleGetOperation(module),
            Some(append),
            (&raw mut bytes).cast(),
        );
        sys::mlirModuleDestroy(module);
    }
    Ok(bytes)
}
