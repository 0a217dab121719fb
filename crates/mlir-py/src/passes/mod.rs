//! Runs the pipelines that `mlir.passmanager` describes.

pub mod native_copy;
mod native_patterns;
mod patterns;
mod pipeline;

use mlir_core::{Context, IrPrinting, OpId, PassManager};
use mlir_exec::Signatures;
use pyo3::prelude::*;

use self::pipeline::Pipeline;
use crate::context::{BaseContext, Failure, Handle, Turns, plain_error};
use crate::ir::{Operation, OperationBase, PrintFlags};

#[derive(FromPyObject)]
struct Printing {
    print_before_all: bool,
    print_after_all: bool,
    print_module_scope: bool,
    print_after_change: bool,
    print_after_failure: bool,
    large_elements_limit: Option<usize>,
    large_resource_limit: Option<usize>,
    enable_debug_info: bool,
    print_generic_op_form: bool,
}

impl From<Printing> for IrPrinting {
    fn from(given: Printing) -> Self {
        let Printing {
            large_elements_limit,
            large_resource_limit,
            enable_debug_info,
            print_generic_op_form,
            ..
        } = given;
        let mut printing = Self::default();
        printing.before = given.print_before_all;
        printing.after = given.print_after_all;
        printing.whole_tree = given.print_module_scope;
        printing.only_on_change = given.print_after_change;
        printing.only_on_failure = given.print_after_failure;
        printing.options = PrintFlags {
            large_elements_limit,
            large_resource_limit,
            enable_debug_info,
            print_generic_op_form,
            ..PrintFlags::default()
        }
        .options();
        printing
    }
}

#[pyfunction]
fn names_pass(pipeline: &str, name: &str) -> bool {
    PassManager::names_pass(pipeline, name)
}

/// Notes what a tree's functions take before something lowers them, for `ExecutionEngine`.
pub fn record_signatures(py: Python<'_>, op: &Handle<OpId>) -> PyResult<()> {
    let state = &op.context(py).get().state;
    op.with(py, |ctx, id| {
        let (root, recorded) = (ctx.op(id)?.root().id(), Signatures::record(ctx.op(id)?));
        if recorded.iter().next().is_some() {
            state.with(py, |state| {
                // Just before the table would grow, so that this takes constant time on average.
                if state.signatures.len() == state.signatures.capacity() {
                    state.signatures.retain(|&root, _| ctx.is_valid(root));
                }
                state.signatures.entry(root).or_default().merge(recorded);
            });
        }
        Ok(())
    })
}

/// Calls `report` with the IR dumps and the timings, whether or not the run succeeds.
#[pyfunction]
fn run_passes(
    pipeline: Pipeline,
    op: &OperationBase,
    timing: bool,
    printing: Option<Printing>,
    report: &Bound<'_, PyAny>,
) -> PyResult<()> {
    const FAILURE: &str = "Failure while executing pass pipeline";
    let (py, handle) = (report.py(), op.handle()?);
    record_signatures(py, handle)?;
    let (context, id) = (handle.context(py), handle.id);
    let owner = context.as_unbound();
    let run_python = |function: &Py<PyAny>, ctx: &mut Context, op| {
        let run = |context: &Bound<'_, _>| {
            function
                .bind(context.py())
                .call1((Operation::wrap(context, op)?,))?
                .is_truthy()
        };
        match BaseContext::lend(owner, ctx, run)? {
            true => Ok(()),
            false => Err(mlir_core::Error::callback(crate::context::Signalled)),
        }
    };
    let (result, written) = context.attempt_detached(|ctx| {
        let mut manager = match pipeline.build(&run_python) {
            Ok(manager) => manager,
            Err(error) => return (Err(error), Ok(Default::default())),
        };
        if timing {
            manager.enable_timing();
        }
        if let Some(printing) = printing {
            manager.enable_ir_printing(printing.into());
        }
        ctx.collect_all();
        let result = manager.run(ctx, id);
        let room = mlir_core::check_memory(manager.report().ir.len());
        (result, room.map(|()| manager.report().clone()))
    })?;
    let written = written.map_err(|error| plain_error(&error))?;
    report.call1((crate::text::Text(written.ir), written.timing))?;
    result.map_err(|error| context.raise(error, Failure::titled(FAILURE)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::export!(module: native_copy::NativeCopy, native_patterns::NativePatterns; pipeline::pipeline_text, names_pass, run_passes, patterns::apply_patterns)
}
