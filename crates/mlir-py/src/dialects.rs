//! What symbol tables and the helpers of particular dialects need of an op.

use mlir_core::{Op, TransformOptions, sys};
use pyo3::prelude::*;

use crate::calls::Any;
use crate::context::Turns;
use crate::ir::{OpView, OperationBase};
use crate::passes::record_signatures;
use crate::uniqued::{Part, of_contraction, tuple};

fn read<'py>(
    op: &Bound<'py, OperationBase>,
    read: impl FnOnce(Op<'_>) -> mlir_core::Result<Part>,
) -> PyResult<Any<'py>> {
    op.get()
        .read(op.py(), read)?
        .into_python(op.get().handle()?.context(op.py()))
}

/// Refuses an op that is not a symbol table, or that has two symbols of one name.
#[pyfunction]
fn check_symbol_table(py: Python<'_>, op: &OperationBase) -> PyResult<()> {
    op.read(py, |op| op.symbol_table().map(drop))
}

#[pyfunction]
fn is_symbol_table(py: Python<'_>, op: &OperationBase) -> PyResult<bool> {
    op.read(py, |op| Ok(op.is_symbol_table()))
}

#[pyfunction]
fn lookup_symbol<'py>(
    py: Python<'py>,
    table: &OperationBase,
    name: &str,
) -> PyResult<Option<Any<'py>>> {
    let found = table.read(py, |table| Ok(table.lookup_symbol(name).map(Op::id)))?;
    found
        .map(|op| OpView::wrap(table.handle()?.context(py), op))
        .transpose()
}

#[pyfunction]
fn insert_symbol(
    py: Python<'_>,
    table: &OperationBase,
    symbol: &OperationBase,
) -> PyResult<String> {
    let symbol = symbol.handle()?.id;
    table
        .handle()?
        .with(py, |ctx, table| ctx.insert_symbol(table, symbol))
}

#[pyfunction]
fn replace_symbol_uses(
    py: Python<'_>,
    within: &OperationBase,
    old: &str,
    new: &str,
) -> PyResult<()> {
    within
        .handle()?
        .with(py, |ctx, within| ctx.replace_symbol_uses(within, old, new))
}

#[pyfunction]
fn linalg_fill_region(py: Python<'_>, op: &OperationBase) -> PyResult<()> {
    op.handle()?.with(py, |ctx, op| ctx.fill_linalg_region(op))
}

#[pyfunction]
fn linalg_indexing_maps<'py>(op: &Bound<'py, OperationBase>) -> PyResult<Any<'py>> {
    read(op, |op| op.linalg_indexing_maps().map(Part::from))
}

#[pyfunction]
fn linalg_is_contraction(py: Python<'_>, op: &OperationBase) -> PyResult<bool> {
    op.read(py, |op| op.is_linalg_contraction())
}

#[pyfunction]
fn linalg_is_convolution(py: Python<'_>, op: &OperationBase) -> PyResult<bool> {
    op.read(py, |op| op.is_linalg_convolution())
}

#[pyfunction]
fn linalg_contraction_dimensions<'py>(op: &Bound<'py, OperationBase>) -> PyResult<Any<'py>> {
    read(op, |op| {
        Ok(op.contraction_loops()?.map(of_contraction).into())
    })
}

#[pyfunction]
fn linalg_convolution_dimensions<'py>(op: &Bound<'py, OperationBase>) -> PyResult<Any<'py>> {
    read(op, |op| {
        let lists = op.convolution_loops()?.map(|found| {
            tuple!(
                found.batch,
                found.output_image,
                found.output_channel,
                found.filter_loop,
                found.input_channel,
                found.depth,
                found.strides,
                found.dilations
            )
        });
        Ok(lists.into())
    })
}

#[pyfunction]
fn to_llvm_ir(py: Python<'_>, module: &OperationBase) -> PyResult<String> {
    let (handle, id) = (module.handle()?, module.handle()?.id);
    handle
        .context(py)
        .with_detached("Failed to translate to LLVM IR", |ctx| {
            ctx.op(id)?.to_llvm_ir()
        })
}

#[pyfunction]
fn to_smtlib(py: Python<'_>, op: &OperationBase, inline: bool, indent: bool) -> PyResult<String> {
    let id = op.handle()?.id;
    let export = |ctx: &mut mlir_core::Context| ctx.op(id)?.to_smtlib(inline, indent);
    op.handle()?
        .context(py)
        .with_detached("Failed to export smtlib", export)
}

/// Reads LLVM's debug flag, after setting it if a value is given.
#[pyfunction]
#[pyo3(signature = (enable = None))]
fn global_debug(enable: Option<bool>) -> bool {
    // SAFETY: this only touches a flag, under the GIL.
    unsafe {
        enable.inspect(|&enable| sys::mlirEnableGlobalDebug(enable));
        sys::mlirIsGlobalDebugEnabled()
    }
}

#[pyfunction]
fn set_debug_types(types: Vec<std::ffi::CString>) {
    let mut names: Vec<_> = types.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the list has the length given, and LLVM copies the names.
    unsafe { sys::mlirSetGlobalDebugTypes(names.as_mut_ptr(), names.len() as isize) }
}

#[pyfunction]
fn load_irdl_dialects(py: Python<'_>, module: &OperationBase) -> PyResult<()> {
    module
        .handle()?
        .without_garbage(py, |ctx, module| ctx.load_irdl_dialects(module))
}

#[pyfunction]
fn apply_transform(
    py: Python<'_>,
    payload: &OperationBase,
    sequence: &OperationBase,
    library: &OperationBase,
    single_top_level_op: bool,
) -> PyResult<()> {
    let mut options = TransformOptions::default();
    options.single_top_level_op = single_top_level_op;
    let (handle, sequence, library) = (
        payload.handle()?,
        sequence.handle()?.id,
        library.handle()?.id,
    );
    record_signatures(py, handle)?;
    let payload = handle.id;
    handle
        .context(py)
        .with_detached("Failure while applying the transform", |ctx| {
            ctx.collect_all();
            ctx.apply_transform(payload, sequence, library, &options)
        })
}

#[pyfunction]
fn merge_symbols(py: Python<'_>, target: &OperationBase, library: &OperationBase) -> PyResult<()> {
    let library = library.handle()?.id;
    target
        .handle()?
        .without_garbage(py, |ctx, target| ctx.merge_symbols(target, library))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::export!(module: ;
        check_symbol_table, is_symbol_table, lookup_symbol, insert_symbol, replace_symbol_uses,
        linalg_fill_region, linalg_indexing_maps, linalg_is_contraction, linalg_is_convolution,
        linalg_contraction_dimensions, linalg_convolution_dimensions,
        to_llvm_ir, to_smtlib, global_debug, set_debug_types, load_irdl_dialects, apply_transform, merge_symbols)
}
