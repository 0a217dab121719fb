//! Records what a module offers and needs, before any pass changes it.

use std::collections::BTreeMap;

use mlir_core::Op;

use crate::artifact::Interface;
use crate::call::Callback;
use crate::ir::donations::Donation;
use crate::ir::is_public_function;
use crate::memory::deallocate::{allocates_by_hand, keeps_buffers};
use crate::signatures::{Access, Recorder};
use crate::{Error, ErrorKind, Result, Signature};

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
                .and_then(|signature| with_donations(signature, function))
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

/// A donated argument is written, and its result is not returned.
fn with_donations(mut signature: Signature, function: Op<'_>) -> Result<Signature> {
    let mut donations = Donation::all(function)?;
    donations.sort_by_key(|donation| donation.result);
    for Donation { argument, result } in donations.into_iter().rev() {
        let parameter = &mut signature.parameters[argument];
        (parameter.access, parameter.donated_to) = (Access::Write, Some(result));
        signature.results.remove(result);
    }
    Ok(signature)
}
