//! The user's own dialects and passes, which turn a source into one that needs neither.

use std::fmt;
use std::sync::Arc;

use mlir_core::define::Dialect;
use mlir_core::{Context, OpId, PassManager};

use super::{Bytes, Loaded};
use crate::ir::donations::Donation;
use crate::ir::is_public_function;
use crate::{Error, Result, Source};

const ANCHOR: &str = "builtin.module";

pub(crate) type Pass = Arc<dyn Fn(&mut Context, OpId) -> mlir_core::Result<()> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Frontend {
    pub dialects: Vec<Dialect>,
    pub passes: Vec<(String, Pass)>,
    /// Each with its function's name. They are written into the source, which a saved program keeps.
    pub donations: Vec<(String, Donation)>,
}

impl Frontend {
    pub fn is_empty(&self) -> bool {
        self.dialects.is_empty() && self.passes.is_empty() && self.donations.is_empty()
    }

    /// Whether a pipeline names one of the passes, and so runs here.
    pub fn runs(&self, pipeline: &str) -> bool {
        let mut names = self.passes.iter();
        names.any(|(name, _)| PassManager::names_pass(pipeline, name))
    }

    /// Lowers the source, and gives the result as bytecode. All later stages see only those
    /// bytes, so nothing that is kept from them can be out of date when a dialect or a pass changes.
    pub fn lower(&self, source: Bytes, pipelines: &[&str]) -> Result<Bytes> {
        if self.is_empty() {
            return Ok(source);
        }
        let mut manager = PassManager::new(ANCHOR);
        for (name, pass) in &self.passes {
            manager.define_pass(name, &**pass);
            if !pipelines
                .iter()
                .any(|text| PassManager::names_pass(text, name))
            {
                manager.add_pass(name, &**pass);
            }
        }
        for text in pipelines.iter().filter(|text| self.runs(text)) {
            let is_wrapped = text.trim_start().starts_with("builtin.module(");
            manager.add_pipeline(if is_wrapped {
                PassManager::split_anchor(text)?.1
            } else {
                text
            })?;
        }
        let Loaded {
            mut context,
            module,
            ..
        } = source.load_with(&self.dialects, Context::new(), None)?;
        manager.run(&mut context, module)?;
        for (name, donation) in &self.donations {
            let found = context.op(module)?.lookup_symbol(name);
            let Some(function) =
                found.filter(|&op| op.name() == "func.func" && is_public_function(op))
            else {
                let message = format!("there is no public function @{name} to donate to");
                return Err(Error::compile(message));
            };
            let function = function.id();
            donation.declare(&mut context, function)?;
        }
        let module = context.op(module)?;
        let is_users = |dialect: &str| self.dialects.iter().any(|own| own.name() == dialect);
        let mut ops = module.descendants();
        if let Some(left) = ops.find(|op| op.name().split('.').next().is_some_and(is_users)) {
            let (name, place) = (left.name(), left.location().to_text(&context)?);
            return Err(Error::compile(format!(
                "no pass lowered '{name}' at {place}"
            )));
        }
        Source::from(module).read()
    }
}

impl fmt::Debug for Frontend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dialects = self.dialects.iter().map(Dialect::name);
        let passes = self.passes.iter().map(|(name, _)| &**name);
        f.debug_list().entries(dialects.chain(passes)).finish()
    }
}
