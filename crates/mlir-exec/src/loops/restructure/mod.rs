//! Rewrites sequential loops into ones that can be [`read`](crate::read) as kernels.
//!
//! Loops are visited from the outside in. Each rewrite keeps every dependence, and gives the loops
//! that are to be visited in its place. A loop that none suits stays, and those inside it are tried.

mod bands;
mod distribute;
mod edit;
mod invariants;
mod overflow;
mod pivots;
mod plain;
mod privatize;
mod products;
mod scan;
mod split;
mod triangles;
mod variables;
mod views;
mod wavefront;

use mlir_core::{Op, OpId};

use crate::ir::{Module, SAFE, SIMPLIFY};
use crate::model::Nest;
use crate::read::{Counted, Dependences, INDEPENDENT, LEFT_PLAIN, Reader, has_loops};
use crate::report::{Origin, Report};
use crate::{Options, Result};

/// What a rewrite did, in words, and the loops that it left.
type Rewritten = Option<(&'static str, Vec<OpId>)>;
type Rewrite = fn(&mut Module<'_>, OpId, &Options) -> Result<Rewritten>;

struct Restructurer<'a, 'm> {
    module: &'a mut Module<'m>,
    options: &'a Options,
    report: &'a mut Report,
    pending: Vec<OpId>,
}

pub(super) fn restructure(
    module: &mut Module<'_>,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    invariants::look_through_views(module)?;
    if variables::promote_small_buffers(module)? {
        module.run(&["cse", &SIMPLIFY])?;
    }
    invariants::hoist(module)?;
    module.run(&["cse"])?;
    if module.root()?.attribute(SAFE).is_some() {
        overflow::rule_out(module)?;
    }
    let mut restructurer = Restructurer {
        pending: vec![module.id],
        module,
        options,
        report,
    };
    while let Some(op) = restructurer.pending.pop() {
        restructurer.visit(op)?;
    }
    plain::spare_polls(module)
}

impl Restructurer<'_, '_> {
    fn op(&self, id: OpId) -> Result<Op<'_>> {
        Ok(self.module.ctx.op(id)?)
    }

    fn read(&self, id: OpId) -> Option<Nest> {
        let mut reader = Reader::new(self.options.checked);
        reader.read(self.module.ctx, self.op(id).ok()?).ok()
    }

    fn enter(&mut self, id: OpId) -> Result<()> {
        let holders = self.op(id)?.children().filter(|op| op.region_count() > 0);
        let holders: Vec<_> = holders.map(Op::id).collect();
        self.pending.extend(holders);
        Ok(())
    }

    fn visit(&mut self, id: OpId) -> Result<()> {
        let op = self.op(id)?;
        match op.name() {
            "scf.for" if Counted::of(op).is_some() && op.attribute(LEFT_PLAIN).is_none() => {
                self.visit_sequential(id)
            }
            "scf.parallel" => match self.read(id) {
                Some(nest) if nest.is_straight() => Ok(()),
                Some(_) => self.free_inner_loops(id),
                None => self.enter(id),
            },
            "linalg.generic" => Ok(()),
            _ => self.enter(id),
        }
    }

    /// Whether one of `rewrites` has replaced the loop.
    fn rewrite(&mut self, id: OpId, rewrites: &[Rewrite]) -> Result<bool> {
        let origin = Origin::of(self.module.ctx, self.op(id)?);
        let first = |module: &mut Module<'_>| {
            let mut tried = rewrites
                .iter()
                .map(|rewrite| rewrite(module, id, self.options));
            tried.find_map(Result::transpose).transpose()
        };
        let rewritten = match self.options.checked {
            true => overflow::with_moderate_bounds(self.module, id, first)?,
            false => first(self.module)?,
        };
        let Some((words, loops)) = rewritten else {
            return Ok(false);
        };
        self.report.add(origin, words);
        self.pending.extend(loops);
        Ok(true)
    }

    fn visit_sequential(&mut self, id: OpId) -> Result<()> {
        if self.op(id)?.attribute(INDEPENDENT).is_none() {
            if self.rewrite(id, &[products::isolate])? {
                return Ok(());
            }
            views::straighten(self.module, id)?;
            if self.read(id).is_some_and(|nest| nest.is_straight()) {
                return plain::leave_short_runs(self.module, id, self.options);
            }
        }
        let id = variables::promote_sums(self.module, id)?;
        let op = self.op(id)?;
        let Some(found) = Counted::of(op).and_then(|counted| Dependences::of(counted).ok()) else {
            return self.enter(id);
        };
        // Other iterations of a parallel loop may be using the same arrays, and the same threads.
        // One that a rewrite has made would also be cut again, without end.
        let is_parallel =
            |op: Op<'_>| op.name() == "scf.parallel" || op.attribute(INDEPENDENT).is_some();
        let is_alone = found.doubts.is_empty() && !op.ancestors().any(is_parallel);
        if !found.carried.is_empty() {
            let rewrites = [
                privatize::in_chunks,
                split::at_outer_counter,
                pivots::in_blocks,
                bands::through_time,
                wavefront::in_tiles,
            ];
            if is_alone && self.rewrite(id, &rewrites)? {
                return Ok(());
            }
            return self.enter(id);
        }
        if is_alone && self.rewrite(id, &[scan::in_two_passes])? {
            return Ok(());
        }
        let op = self.op(id)?;
        let may_be_outlined = is_alone && op.result_count() == 0 && has_loops(op);
        variables::flatten_sums(self.module, id, self.options)?;
        if self.read(id).is_some() {
            self.free_inner_loops(id)?;
            return plain::leave_short_runs(self.module, id, self.options);
        }
        let id = match may_be_outlined {
            true => edit::to_parallel(&mut self.module.before(id)?, id)?,
            false => id,
        };
        self.enter(id)
    }

    /// Removes what would keep the loops inside a kernel from running across the lanes.
    fn free_inner_loops(&mut self, id: OpId) -> Result<()> {
        let inner = self.op(id)?.descendants().filter_map(Counted::of);
        let inner: Vec<_> = inner.map(|inner| inner.op.id()).collect();
        for inner in inner.into_iter().rev() {
            let inner = variables::promote_sums(self.module, inner)?;
            if !has_loops(self.op(inner)?) {
                variables::flatten_sums(self.module, inner, self.options)?;
                split::in_three(self.module, inner)?;
            }
        }
        Ok(())
    }
}
