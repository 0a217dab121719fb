//! Walks that may edit what they walk.

use crate::error::guard;
use crate::{Context, ErrorKind, OpId, Result, StaleCause};

/// Whether a walk visits an op before or after what is inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WalkOrder {
    /// Before.
    Pre,
    /// After.
    Post,
}

/// How a walk goes on after a visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Walk {
    /// To the next op.
    Advance,
    /// Past what is inside this op, if that is still to come.
    Skip,
    /// Not at all.
    Interrupt,
}

/// A walk that holds only ids, so that the IR can be edited between its steps.
///
/// An op's children are listed when the walk enters it. Those erased since are passed over, and those
/// added since are not visited. If a pass makes the rest stale, the next step is an error.
#[derive(Clone, Debug)]
#[must_use]
pub struct Walker {
    order: WalkOrder,
    pending: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Visit(OpId),
    Enter(OpId),
}

impl Walker {
    /// A walk over an op and all inside it.
    pub fn new(root: OpId, order: WalkOrder) -> Self {
        let mut walker = Self {
            order,
            pending: Vec::new(),
        };
        walker.schedule(root);
        walker
    }

    fn schedule(&mut self, op: OpId) {
        self.pending.extend(match self.order {
            WalkOrder::Pre => [Step::Enter(op), Step::Visit(op)],
            WalkOrder::Post => [Step::Visit(op), Step::Enter(op)],
        });
    }

    /// The next op, or `None` at the end.
    pub fn next(&mut self, ctx: &Context) -> Result<Option<OpId>> {
        while let Some(step) = self.pending.pop() {
            let (Step::Visit(id) | Step::Enter(id)) = step;
            match (ctx.op(id), step) {
                (Ok(_), Step::Visit(_)) => return Ok(Some(id)),
                (Ok(op), Step::Enter(_)) => {
                    let children: Vec<_> = op
                        .children()
                        .map(|child| (child.id(), child.region_count()))
                        .collect();
                    for (child, regions) in children.into_iter().rev() {
                        match regions {
                            0 => self.pending.push(Step::Visit(child)),
                            _ => self.schedule(child),
                        }
                    }
                }
                (Err(error), _) if matches!(error.kind(), ErrorKind::Stale(cause) if cause != StaleCause::Pass) =>
                    {}
                (Err(error), _) => return Err(error),
            }
        }
        Ok(None)
    }

    /// In a pre-order walk, passes over what is inside the op just visited.
    pub fn skip_children(&mut self) {
        if self.order == WalkOrder::Pre {
            self.pending.pop_if(|step| matches!(step, Step::Enter(_)));
        }
    }
}

impl Context {
    /// Visits an op and all inside it, as a [`Walker`] does. To only read, [`Op::descendants`](crate::Op::descendants) is faster.
    pub fn walk(
        &mut self,
        root: OpId,
        order: WalkOrder,
        mut visit: impl FnMut(&mut Context, OpId) -> Result<Walk>,
    ) -> Result<()> {
        self.op(root)?;
        let mut walker = Walker::new(root, order);
        while let Some(op) = walker.next(self)? {
            match guard(|| visit(self, op))? {
                Walk::Advance => {}
                Walk::Skip => walker.skip_children(),
                Walk::Interrupt => break,
            }
        }
        Ok(())
    }
}
