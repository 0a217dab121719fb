//! Records what a module offers and needs, before any pass changes it.

use std::collections::BTreeMap;

use mlir_core::Op;

use crate::artifact::Interface;
use crate::call::Callback;
use crate::ir::is_public_function;
use crate::memory::deallocate::{allocates_by_hand, keeps_buffers};
use crate::signatures::{Access, Recorder};
use crate::{Error, ErrorKind, Result};

pub(super) fn record(module: Op<'_>, given: &BTreeMap<String, Callback>) -> Result<Interface> {
    let external = |name: &str, index| match given.get(name) {
        Some(callback) => callback.access(index),
        None if mlir_runtime::only_reads(name) => Access::Read,
        None => Access::Write,
    };
    let recorder = Recorder::new(module, &external);
    let describe = |function| {
        (
            Op::symbol_name(function).unwrap_or_default().to_owned(),
            recorder
                .signature(function)
                .map_err(|error| error.to_string()),
        )
    };
    let functions = module
        .children()
        .filter(|&op| is_public_function(op))
        .map(describe)
        .collect();
    // Bufferization makes a constant global of each constant tensor.
    let is_constant =
        |op: Op<'_>| op.attribute("constant").is_some() || op.name() == "bufferization.to_buffer";
    let (globals_are_writable, mut callbacks) =
        (!module.descendants().any(is_constant), Vec::new());
    for (name, callback) in given {
        match module.lookup_symbol(name) {
            None => {}
            Some(op) if op.name() == "func.func" && op.body().is_err() => callbacks.push(
                callback
                    .bind(recorder.signature(op)?, globals_are_writable)?
                    .signature,
            ),
            Some(_) => {
                return Err(Error::new(
                    ErrorKind::Link,
                    format!("@{name} cannot be a callback: it is not a `func.func` without a body"),
                ));
            }
        }
    }
    Ok(Interface {
        functions,
        callbacks,
        globals_are_writable,
        keeps_buffers: allocates_by_hand(module) || keeps_buffers(module),
    })
}
