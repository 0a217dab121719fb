//! Running a conversion.
//!
//! MLIR's driver either defers edits, which ids cannot follow, or aborts where it would roll back. This
//! one edits at once, in rounds that each visit ops before what is inside them, and undoes a failure
//! from a copy.

use super::casts::{CAST, Values, cast, cast_behind, failure, have_types};
use super::conversion::{Legality, PatternFn};
use super::{Conversion, Rewriter, TypeConverter};
use crate::context::destroy_roots;
use crate::error::guard;
use crate::native::{self, Name};
use crate::{
    Context, Error, ErrorKind, InsertionPoint, Op, OpId, Result, Severity, Value, stack, sys,
};
use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;
use std::{iter::once, ptr};

/// A round converts the ops that the one before made, so this many means that patterns go in a circle.
const MAX_ROUNDS: usize = 1000;
/// As for the greedy driver.
const REWRITES_AT_LEAST: usize = 100_000;
const REWRITES_PER_OP: usize = 100;

pub(super) fn run(
    conversion: &mut Conversion<'_>,
    ctx: &mut Context,
    root: OpId,
    is_full: bool,
) -> Result<()> {
    let view = ctx.op(root)?;
    if !view.is_isolated_from_above() {
        let name = view.name();
        let message =
            format!("cannot run a conversion on '{name}', which is not isolated from above");
        return Err(failure(ctx, view.location(), &message));
    }
    ctx.check_can_run_on(view)?;
    view.check_sound_tree()?;
    let (raw, mark) = (view.as_raw(), ctx.diagnostics.mark());
    // SAFETY: the op is live and isolated.
    let snapshot = stack::for_ir(|| unsafe { native::mlirCoreSnapshot(raw) });
    let mut driver = Driver {
        types: &conversion.types,
        target: &conversion.target,
        patterns: &mut conversion.patterns,
        root,
        is_full,
        kinds: HashMap::new(),
        settled: HashSet::new(),
        rewrites: 0,
    };
    // SAFETY: no native code runs on the op, so the ids inside it can be valid meanwhile.
    let outcome = unsafe { ctx.in_scope(root, raw, ptr::null_mut(), |ctx| driver.convert(ctx)) };
    if outcome.result.is_ok() {
        // SAFETY: the snapshot is a root that no id names and nothing uses.
        unsafe { destroy_roots(&[snapshot]) };
    } else {
        // SAFETY: the ids inside the op are stale, and the snapshot is a root that nothing else owns.
        let discarded = unsafe {
            native::mlirCoreRestore(raw, snapshot);
            ctx.adopt_root(snapshot)
        };
        // If a pattern left another tree using it, it stays as a root.
        ctx.erase(discarded).ok();
    }
    ctx.conclude(outcome.result, ctx.diagnostics.take_since(mark))
}

/// What the conversion says of ops of one name.
struct Kind<'r, 'a> {
    legality: Option<&'r Legality<'a>>,
    patterns: SmallVec<[usize; 2]>,
    is_cast: bool,
}

/// What must become of an op.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Nothing,
    /// It is converted if a pattern applies.
    Attempt,
    Conversion,
}

/// What one round found.
#[derive(Default)]
struct Round {
    ops: usize,
    last_converted: Option<(String, crate::Location)>,
    /// Why the first op that had to be converted was not. A later pattern may yet erase it.
    failure: Option<Error>,
}

struct Driver<'r, 'a> {
    types: &'r TypeConverter<'a>,
    target: &'r HashMap<String, Legality<'a>>,
    patterns: &'r mut [(String, Box<PatternFn<'a>>)],
    root: OpId,
    is_full: bool,
    kinds: HashMap<Name, Kind<'r, 'a>>,
    /// Ops that the target does not mention, and that a pattern has changed in place.
    settled: HashSet<OpId>,
    rewrites: usize,
}

impl<'r, 'a> Driver<'r, 'a> {
    fn convert(&mut self, ctx: &mut Context) -> Result<()> {
        let casts = |ctx: &Context, root| -> Result<Vec<OpId>> {
            let all = ctx.op(root)?.descendants();
            Ok(all.filter(|op| op.name() == CAST).map(Op::id).collect())
        };
        let given = casts(ctx, self.root)?.into_iter().collect();
        let mut max_rewrites = None;
        for _ in 0..MAX_ROUNDS {
            let round = self.round(ctx)?;
            let limit =
                *max_rewrites.get_or_insert(REWRITES_AT_LEAST + REWRITES_PER_OP * round.ops);
            match (round.last_converted, round.failure) {
                (None, Some(failure)) => return Err(failure),
                // What a materialization makes may need converting too.
                (None, None)
                    if self
                        .types
                        .remove_casts(ctx, &casts(ctx, self.root)?, &given)? => {}
                (None, None) => return Ok(()),
                (Some((name, location)), _) if self.rewrites > limit => {
                    let message = format!(
                        "the patterns seem to undo one another: '{name}' is still being converted after {limit} rewrites"
                    );
                    return Err(failure(ctx, location, &message));
                }
                (Some(_), _) => {}
            }
        }
        let message = format!("the patterns seem to undo one another, after {MAX_ROUNDS} rounds");
        Err(failure(ctx, ctx.op(self.root)?.location(), &message))
    }

    fn kind(&mut self, op: Op<'_>) -> &Kind<'r, 'a> {
        // SAFETY: the op is live.
        let key = unsafe { native::mlirCoreNameOf(op.as_raw()) };
        self.kinds.entry(key).or_insert_with(|| {
            let (name, patterns) = (op.name(), self.patterns.iter().enumerate());
            let dialect = name.split_once('.').map_or(name, |(dialect, _)| dialect);
            let of_modules = op.is_module().then_some(&Legality::Legal);
            Kind {
                legality: (self.target.get(name).or(self.target.get(dialect))).or(of_modules),
                patterns: (patterns.filter(|(_, (root, _))| root == name))
                    .map(|(index, _)| index)
                    .collect(),
                is_cast: name == CAST,
            }
        })
    }

    fn need(&mut self, op: Op<'_>) -> Result<Need> {
        let (types, is_full, kind) = (self.types, self.is_full, self.kind(op));
        let (legality, is_cast, has_patterns) =
            (kind.legality, kind.is_cast, !kind.patterns.is_empty());
        Ok(match legality {
            _ if is_cast => Need::Nothing,
            Some(Legality::Legal) => Need::Nothing,
            Some(Legality::If(is_legal)) if is_legal(op, types)? => Need::Nothing,
            Some(_) => Need::Conversion,
            None if is_full && op.context().op(self.root)? != op => Need::Conversion,
            None if !has_patterns || self.settled.contains(&op.id()) => Need::Nothing,
            None => Need::Attempt,
        })
    }

    /// Goes function by function, so that what is being converted stays in the cache.
    fn round(&mut self, ctx: &mut Context) -> Result<Round> {
        let (mut round, mut pending) = (Round::default(), Vec::new());
        self.visit(ctx, self.root, &mut round)?;
        let children: Vec<_> = ctx.op(self.root)?.children().map(Op::id).collect();
        for child in children {
            let Ok(child) = ctx.op(child) else { continue };
            for op in once(child).chain(child.descendants()) {
                round.ops += 1;
                if self.need(op)? != Need::Nothing {
                    pending.push(op.id());
                }
            }
            for op in pending.drain(..) {
                self.visit(ctx, op, &mut round)?;
            }
        }
        Ok(round)
    }

    fn visit(&mut self, ctx: &mut Context, op: OpId, round: &mut Round) -> Result<()> {
        let Ok(view) = ctx.op(op) else { return Ok(()) };
        let need = self.need(view)?;
        if need == Need::Nothing {
            return Ok(());
        }
        let (patterns, location) = (self.kind(view).patterns.clone(), view.location());
        let mut reasons = Vec::new();
        for (number, &index) in (1..).zip(&patterns) {
            let error = match self.try_pattern(ctx, op, index) {
                Err(error) => error,
                Ok(()) => {
                    self.rewrites += 1;
                    let name = &self.patterns[index].0;
                    round
                        .last_converted
                        .get_or_insert_with(|| (name.clone(), location));
                    return self.check_converted(ctx, op);
                }
            };
            let name = &self.patterns[index].0;
            if error.kind() != ErrorKind::Declined {
                let message = format!("pattern {number} for '{name}' failed: {}", error.message());
                return Err(error.with_diagnostics(ctx.diagnostic(
                    Severity::Error,
                    location,
                    &message,
                )));
            }
            let message = format!("pattern {number} declined: {}", error.message());
            reasons.push(ctx.diagnostic(Severity::Note, location, &message)?);
        }
        if need == Need::Conversion && round.failure.is_none() {
            let name = ctx.op(op)?.name();
            let message = match patterns.len() {
                0 => format!("'{name}' is not legal, and there is no pattern for it"),
                _ => format!("'{name}' is not legal, and no pattern for it applies"),
            };
            let mut diagnostic = ctx.diagnostic(Severity::Error, location, &message)?;
            diagnostic.notes = reasons;
            let error = Error::new(ErrorKind::Pass, "the conversion failed");
            round.failure = Some(error.with_diagnostics([diagnostic]));
        }
        Ok(())
    }

    fn check_converted(&mut self, ctx: &Context, op: OpId) -> Result<()> {
        if !ctx.is_valid(op) {
            return Ok(());
        }
        let view = ctx.op(op)?;
        self.settled.insert(op);
        if self.need(view)? != Need::Conversion {
            return Ok(());
        }
        let name = view.name();
        let message = format!("a pattern for '{name}' neither replaced it nor made it legal");
        Err(failure(ctx, view.location(), &message))
    }

    fn try_pattern(&mut self, ctx: &mut Context, op: OpId, index: usize) -> Result<()> {
        let view = ctx.op(op)?;
        let before = view.previous().map(Op::as_raw);
        let mut bridges = SmallVec::<[OpId; 4]>::new();
        let mut operands = SmallVec::<[Values; 4]>::new();
        for position in 0..view.operand_count() {
            let view = ctx.op(op)?;
            operands.push(
                match position > 0 && view.operand(position)? == view.operand(position - 1)? {
                    true => operands[position - 1].clone(),
                    false => self.converted_operand(ctx, (op, position), &mut bridges)?,
                },
            );
        }
        let pattern = &mut self.patterns[index].1;
        let result = guard(|| pattern(&mut Rewriter::new(ctx, op, &operands, self.types)?));
        match &result {
            Ok(()) => {
                for bridge in bridges {
                    if ctx
                        .op(bridge)
                        .is_ok_and(|cast| !cast.results().any(Value::is_used))
                    {
                        ctx.erase(bridge)?;
                    }
                }
            }
            Err(error) if error.kind() == ErrorKind::Declined => erase_new_ops(ctx, before, op)?,
            Err(_) => {}
        }
        result
    }

    /// The values that an operand has become. Adds any cast that it looks through to `bridges`.
    fn converted_operand(
        &self,
        ctx: &mut Context,
        (op, position): (OpId, usize),
        bridges: &mut SmallVec<[OpId; 4]>,
    ) -> Result<Values> {
        let value = ctx.op(op)?.operand(position)?;
        let types = self.types.converted(ctx, value.ty())?;
        if types[..] == [value.ty()] {
            return Ok(Values::from_slice(&[value.id()]));
        }
        if let Some(bridge) = cast_behind(once(value))
            && have_types(bridge.operands(), &types)
        {
            bridges.push(bridge.id());
            return Ok(bridge.operands().map(Value::id).collect());
        }
        if types.is_empty() {
            return Ok(Values::new());
        }
        let (place, value) = (
            (InsertionPoint::Before(op), ctx.op(op)?.location()),
            value.id(),
        );
        cast(ctx, place, &[value], &types)
    }
}

/// Erases what a pattern that declined has built between `before`, which is only compared, and its op.
fn erase_new_ops(ctx: &mut Context, before: Option<sys::MlirOperation>, op: OpId) -> Result<()> {
    let changed = || {
        Error::new(
            ErrorKind::Pass,
            "it declined after it had changed existing ops",
        )
    };
    let (mut at, mut new) = (ctx.op(op).map_err(|_| changed())?.previous(), Vec::new());
    while at.map(|at| at.as_raw().ptr) != before.map(|before| before.ptr) {
        let added = at.ok_or_else(changed)?;
        new.push(added.id());
        at = added.previous();
    }
    new.into_iter()
        .try_for_each(|added| ctx.erase(added).map_err(|_| changed()))
}
