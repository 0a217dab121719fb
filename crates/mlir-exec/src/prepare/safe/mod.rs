//! Rewrites a source into one that has no undefined behaviour, given the usual checks.
//!
//! The result is an ordinary source, so the later stages, the cache and a saved program need not
//! know where it came from. docs/guarantees.md has the argument that it is safe.

mod buffers;
mod in_order;
mod screen;

use std::collections::HashSet;

use mlir_core::{Attribute, AttributeKind, Op, sys};

use super::steps::{self, Step};
use crate::ir::donations::DONATED;
use crate::ir::{
    Emitter, Expr, Module, SAFE, Subject, is_public_function, run_needed, with_contents,
};
use crate::signatures::ExternalAccess;
use crate::source::{Bytes, symbols_used_by};
use crate::{Result, Source};

/// Runs `steps` on `source`, and refuses or rewrites what they leave. Closures define the functions
/// in `callbacks`, and `access` says what each may do to its arguments.
pub(crate) fn make_safe(
    source: &Bytes,
    steps: &[Step],
    callbacks: &[&str],
    access: ExternalAccess<'_>,
) -> Result<Bytes> {
    let mut loaded = source.load()?;
    let module = &mut loaded.module();
    let embedded = steps::take_embedded(module.ctx, module.id)?;
    (embedded.iter().chain(steps)).try_for_each(|step| step.run(module.ctx, module.id))?;
    super::dialects::lower(module)?;
    drop_promises(module)?;
    screen::screen(module.root()?, callbacks, access)?;

    let to_scf: &[(&[&str], &str)] = &[(&["affine.parallel"], "lower-affine")];
    run_needed(module.ctx, module.id, to_scf)?;
    module.rewrite(in_order::applies, in_order::to_loops)?;
    module.rewrite(is_slice, require_distinct_elements)?;
    buffers::secure(module)?;
    let mark = Attribute::unit(module.ctx);
    module.ctx.set_attribute(module.id, SAFE, mark)?;
    module.root()?.verify()?;
    Source::from(module.root()?).read()
}

/// The attributes that are no part of an op's definition. Lowering hands many of them on to LLVM.
fn discardable_attributes(op: Op<'_>) -> Vec<String> {
    // SAFETY: the op is live, and each position is below its count.
    let name = |position| unsafe {
        let named = sys::mlirOperationGetDiscardableAttribute(op.as_raw(), position);
        let name = sys::mlirIdentifierStr(named.name);
        String::from_utf8_lossy(std::slice::from_raw_parts(name.data.cast(), name.length))
    };
    // SAFETY: the op is live.
    let count = unsafe { sys::mlirOperationGetNumDiscardableAttributes(op.as_raw()) };
    (0..count).map(|position| name(position).into()).collect()
}

/// Removes the attributes that nothing checks. None of them changes what a correct program computes.
fn drop_promises(module: &mut Module<'_>) -> Result<()> {
    const PROMISES: [&str; 5] = [
        "alignment",
        "nontemporal",
        "memory_space",
        "arg_attrs",
        "res_attrs",
    ];
    let called = symbols_used_by(module.root()?)?;
    let called: HashSet<_> = called.into_iter().map(str::to_owned).collect();
    for id in Vec::from_iter(with_contents(module.root()?).map(Op::id)) {
        let op = module.ctx.op(id)?;
        // Only a call from the host checks a layout.
        let is_entry =
            is_public_function(op) && op.symbol_name().is_some_and(|name| !called.contains(name));
        let kept = (op
            .attribute("arg_attrs")
            .filter(|_| op.name() == "func.func"))
        .map(|arguments| only_checked(op, arguments, is_entry))
        .transpose()?;
        let mut names = discardable_attributes(op);
        let promises = PROMISES.iter().filter(|name| op.attribute(name).is_some());
        names.extend(promises.map(|&name| name.to_owned()));
        for name in names {
            module.ctx.remove_attribute(id, &name)?;
        }
        if let Some(kept) = kept {
            module.ctx.set_attribute(id, "arg_attrs", kept)?;
        }
    }
    Ok(())
}

/// Of the attributes of the arguments, donations and an entry's layouts.
fn only_checked(function: Op<'_>, arguments: Attribute, is_entry: bool) -> Result<Attribute> {
    let ctx = function.context();
    let layout = |attributes: Attribute| {
        let mut entries = match attributes.kind(ctx)? {
            AttributeKind::Dictionary(entries) => entries,
            _ => Vec::new(),
        };
        entries.retain(|entry| {
            entry.0 == DONATED || is_entry && entry.0 == "bufferization.buffer_layout"
        });
        Attribute::dictionary(ctx, &entries)
    };
    let layouts: Result<Vec<_>, _> = arguments.to_array(ctx)?.into_iter().map(layout).collect();
    Ok(Attribute::array(ctx, &layouts?)?)
}

fn is_slice(op: Op<'_>) -> bool {
    matches!(
        op.name(),
        "memref.subview" | "tensor.extract_slice" | "tensor.insert_slice"
    )
}

/// Threads write the elements of a slice at once, and a stride of zero would make those one element.
fn require_distinct_elements(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let arrays = 1 + usize::from(op.name == "tensor.insert_slice");
    let [_, sizes, strides] = emit.slice_parts(op, arrays)?;
    let doubtful = |(_, stride): &(Expr, Expr)| stride.known().is_none_or(|stride| stride == 0);
    for (size, stride) in sizes.into_iter().zip(strides).filter(doubtful) {
        let message = format!("{}: a stride is zero", op.name);
        let (ok, message) = (
            [emit.build(stride.ne(0) | size.le(1))?],
            [("msg", Attribute::string(emit.ctx, message))],
        );
        let assertion = mlir_core::OpSpec::new("cf.assert").operands(&ok);
        emit.create(assertion.attributes(&message).results(&[]))?;
    }
    Ok(())
}
