//! The greedy rewrite driver.

use crate::native::{self, Change};
use crate::{Context, Error, ErrorKind, Op, OpId, Patterns, Region, Result, ffi, stack, sys};
use std::ffi::c_void;

/// Which ops the greedy driver may rewrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strictness {
    /// All.
    AnyOp,
    /// Those there at the start, and those that patterns create.
    ExistingAndNewOps,
    /// Only those there at the start.
    ExistingOps,
}

/// How far the greedy driver simplifies control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RegionSimplification {
    /// Not at all.
    Disabled,
    /// It removes dead blocks and arguments.
    Normal,
    /// It also merges blocks that are alike.
    Aggressive,
}

/// How the greedy driver works. Set the fields of [`GreedyOptions::default`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GreedyOptions {
    /// How many times to go over the IR before giving up: 10 at first.
    pub max_iterations: Option<u32>,
    /// How many rewrites one iteration may make. With none, as at first, a run fails once the patterns
    /// have made 100,000 rewrites and 100 more for each op, since they must be undoing one another.
    pub max_rewrites: Option<u32>,
    /// Visits ops from the top down. Off at first.
    pub top_down: bool,
    /// Folds ops. On at first.
    pub fold: bool,
    /// Merges equal constants. On at first.
    pub cse_constants: bool,
    /// Any op at first.
    pub strictness: Strictness,
    /// Aggressive at first.
    pub region_simplification: RegionSimplification,
}

impl Default for GreedyOptions {
    fn default() -> Self {
        Self {
            max_iterations: Some(10),
            max_rewrites: None,
            top_down: false,
            fold: true,
            cse_constants: true,
            strictness: Strictness::AnyOp,
            region_simplification: RegionSimplification::Aggressive,
        }
    }
}

const REWRITES_AT_LEAST: u64 = 100_000;
const REWRITES_PER_OP: u64 = 100;

struct Run<'r, 'a> {
    ctx: &'r mut Context,
    patterns: &'r mut Patterns<'a>,
    root: (OpId, sys::MlirOperation),
    error: Option<Error>,
    rewrites: u64,
    max_rewrites: u64,
    /// Each of the root's regions, with the one that holds its blocks while the driver winds down.
    set_aside: Vec<(sys::MlirRegion, sys::MlirRegion)>,
}

impl Run<'_, '_> {
    /// Counts a rewrite of an op of this name, and refuses one too many.
    fn count_rewrite(&mut self, name: &str) -> Result<()> {
        self.rewrites += 1;
        if self.rewrites <= self.max_rewrites {
            return Ok(());
        }
        let message = format!(
            "the patterns seem to undo one another: '{name}' is still being rewritten after {} rewrites. If not, set `max_rewrites`",
            self.max_rewrites
        );
        Err(Error::new(ErrorKind::Pass, message))
    }

    /// The driver cannot be told to stop, and would go on to fold IR that may be broken. So the IR is
    /// taken from under it: it finds its worklist and its regions empty, and returns.
    ///
    /// # Safety
    /// `listener` must be that of the driver running on the root.
    unsafe fn halt(&mut self, listener: *mut c_void) {
        // SAFETY: the root is live. Moving blocks destroys nothing, as the targets are empty; and the
        // ops are out of the driver's region when it is told of them.
        unsafe {
            let root = Op::new(self.ctx, self.root.1);
            let ops: Vec<_> = root.children().map(Op::as_raw).collect();
            self.set_aside = root
                .regions()
                .map(Region::as_raw)
                .map(|region| (region, sys::mlirRegionCreate()))
                .collect();
            self.set_aside
                .iter()
                .for_each(|&(region, holder)| sys::mlirRegionTakeBody(holder, region));
            ops.into_iter()
                .for_each(|op| native::mlirCoreNotify(listener, Change::Removed, op));
        }
    }
}

unsafe extern "C" fn rewrite(
    op: sys::MlirOperation,
    listener: *mut c_void,
    data: *mut c_void,
) -> bool {
    // SAFETY: `data` is the run, which nothing else uses during the call. The op is live, and inside the
    // root, where every id is stale.
    unsafe {
        let run = &mut *data.cast::<Run<'_, '_>>();
        // The context keeps the name, though the op may be erased.
        let name = ffi::name(run.ctx.raw, native::mlirCoreNameText(op));
        if !run.patterns.has_any_for(name) {
            return false;
        }
        let outcome = run.ctx.in_scope(run.root.0, run.root.1, listener, |ctx| {
            let op = ctx.op_from_raw(op)?;
            run.patterns.apply(ctx, op)
        });
        let counted = outcome
            .result
            .and_then(|rewritten| match rewritten || outcome.edited {
                true => run.count_rewrite(name).map(|()| true),
                false => Ok(false),
            });
        match counted {
            Ok(rewritten) => rewritten,
            Err(error) => {
                run.error = Some(error);
                run.halt(listener);
                true
            }
        }
    }
}

impl Patterns<'_> {
    /// Applies the patterns, folds and removes dead code inside an isolated op, until nothing changes.
    /// Says whether that point was reached within the options' limits.
    ///
    /// The tree must verify before, and after each pattern. Ids inside the op go stale, and so do
    /// those that a pattern gets, when it returns. Patterns that undo one another are an error:
    /// see [`GreedyOptions::max_rewrites`].
    pub fn apply_greedily(
        &mut self,
        ctx: &mut Context,
        root: OpId,
        options: &GreedyOptions,
    ) -> Result<bool> {
        if options.max_iterations == Some(0) {
            return Err(Error::invalid(
                "the greedy driver needs at least one iteration",
            ));
        }
        let max_rewrites = match options.max_rewrites {
            Some(_) => u64::MAX,
            None => {
                REWRITES_AT_LEAST + REWRITES_PER_OP * ctx.op(root)?.descendants().count() as u64
            }
        };
        let options = native::GreedyOptions {
            max_iterations: options.max_iterations.map_or(-1, i64::from),
            max_rewrites: options.max_rewrites.map_or(-1, i64::from),
            strictness: options.strictness as _,
            region_simplification: options.region_simplification as _,
            top_down: options.top_down,
            fold: options.fold,
            cse_constants: options.cse_constants,
        };
        let (raw, mark) = (ctx.hand_over(root)?, ctx.diagnostics.mark());
        let mut run = Run {
            ctx,
            patterns: self,
            root: (root, raw),
            error: None,
            rewrites: 0,
            max_rewrites,
            set_aside: Vec::new(),
        };
        // SAFETY: the tree is sound, no id names anything inside the op, and the callback gets the data
        // that it expects. Regions that were set aside are empty until their blocks go back.
        let converged = stack::for_ir(|| unsafe {
            let converged =
                native::mlirCoreRewriteGreedily(raw, &options, rewrite, ffi::data(&mut run));
            for &(region, holder) in &run.set_aside {
                sys::mlirRegionTakeBody(region, holder);
                sys::mlirRegionDestroy(holder);
            }
            converged
        });
        let result = run.error.map_or(Ok(converged), Err);
        let result = ctx.take_hook_failure().and(result);
        ctx.take_back(root)?;
        let converged = ctx.conclude(result, ctx.diagnostics.take_since(mark))?;
        ctx.op(root)?.verify().map(|()| converged)
    }
}
