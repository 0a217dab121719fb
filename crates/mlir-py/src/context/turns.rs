//! The ways to work in a context.

use mlir_core::Context;
use pyo3::prelude::*;

use super::base::Ctx;
use super::diagnostics;
use super::errors::Failure;

/// Ways to take a turn in a context. The work may run no Python code, except through `lend`.
pub trait Turns<'py> {
    /// Gives back the error of `mlir-core`, for the caller to translate.
    fn attempt<R>(&self, work: impl FnOnce(&mut Context) -> R) -> PyResult<R>;

    /// As `attempt`, with the GIL released.
    fn attempt_detached<R: Send>(&self, work: impl FnOnce(&mut Context) -> R + Send)
    -> PyResult<R>;

    fn raise(&self, error: mlir_core::Error, failure: Failure) -> PyErr;

    #[inline]
    fn with<R>(&self, work: impl FnOnce(&mut Context) -> mlir_core::Result<R>) -> PyResult<R> {
        self.attempt(work)?
            .map_err(|error| self.raise(error, Failure::default()))
    }

    /// A failure of MLIR's is an `MLIRError` with this summary.
    fn with_detached<R: Send>(
        &self,
        summary: &'static str,
        work: impl FnOnce(&mut Context) -> mlir_core::Result<R> + Send,
    ) -> PyResult<R> {
        self.attempt_detached(work)?
            .map_err(|error| self.raise(error, Failure::titled(summary)))
    }
}

impl<'py> Turns<'py> for Ctx<'py> {
    #[inline]
    fn attempt<R>(&self, work: impl FnOnce(&mut Context) -> R) -> PyResult<R> {
        let result = work(self.get().turn(self.py())?.context());
        deliver_diagnostics(self).map(|()| result)
    }

    fn attempt_detached<R: Send>(
        &self,
        work: impl FnOnce(&mut Context) -> R + Send,
    ) -> PyResult<R> {
        let mut turn = self.get().turn(self.py())?;
        turn.prolong();
        let context = turn.context();
        let result = self.py().detach(|| work(context));
        drop(turn);
        deliver_diagnostics(self).map(|()| result)
    }

    fn raise(&self, error: mlir_core::Error, failure: Failure) -> PyErr {
        diagnostics::translate(self, error, failure).unwrap_or_else(|another| another)
    }
}

#[inline(always)]
fn deliver_diagnostics(context: &Ctx<'_>) -> PyResult<()> {
    match context.get().has_diagnostics() {
        true => diagnostics::report(context),
        false => Ok(()),
    }
}
