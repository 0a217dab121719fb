//! A pipeline, as `mlir.passmanager` describes it.

use mlir_core::{Context, OpId, PassManager};
use pyo3::prelude::*;

use crate::context::plain_error;

/// A step of a pipeline, as `mlir.passmanager` holds it.
#[derive(FromPyObject)]
pub enum Step {
    Text(String),
    /// A name, the name of the ops to nest on, and a function that says whether it succeeded.
    Python(String, Option<String>, Py<PyAny>),
}

#[derive(FromPyObject)]
pub struct Pipeline {
    /// An anchor's name, or a whole pipeline inside its anchor.
    start: String,
    start_is_pipeline: bool,
    pub steps: Vec<Step>,
    /// The functions that the text may name. Each says whether it succeeded.
    defined: Vec<(String, Py<PyAny>)>,
}

impl Pipeline {
    pub fn build<'a>(
        &'a self,
        run: &'a impl Fn(&Py<PyAny>, &mut Context, OpId) -> mlir_core::Result<()>,
    ) -> mlir_core::Result<PassManager<'a>> {
        let (anchor, passes) = match self.start_is_pipeline {
            true => PassManager::split_anchor(&self.start)?,
            false => (&*self.start, ""),
        };
        let mut manager = PassManager::new(anchor);
        for (name, function) in &self.defined {
            manager.define_pass(name, move |ctx, op| run(function, ctx, op));
        }
        manager.add_pipeline(passes)?;
        for step in &self.steps {
            match step {
                Step::Text(text) => manager.add_pipeline(text)?,
                Step::Python(name, None, function) => {
                    manager.add_pass(name, move |ctx, op| run(function, ctx, op))
                }
                Step::Python(name, Some(anchor), function) => {
                    let mut nested = PassManager::new(anchor);
                    nested.add_pass(name, move |ctx, op| run(function, ctx, op));
                    manager.add_nested(nested)?
                }
            };
        }
        Ok(manager)
    }
}

/// The pipeline as MLIR prints it. This also checks it.
#[pyfunction]
pub fn pipeline_text(pipeline: Pipeline) -> PyResult<String> {
    let manager = pipeline
        .build(&|_, _, _| Ok(()))
        .map_err(|error| plain_error(&error))?;
    Ok(manager.to_string())
}
