//! The places in the source at which a call can fail, and the marks that locations carry.

use mlir_core::{Context, Location, LocationKind, Op};

use crate::{Error, ErrorKind, Result};
use mlir_runtime::Site;

/// The places at which a call of one program can fail.
#[derive(Default)]
pub(crate) struct Sites(Vec<Site>);

impl Sites {
    pub fn next_id(&self) -> i64 {
        self.0.len() as i64
    }

    pub fn add(&mut self, site: Site) -> i64 {
        self.0.push(site);
        self.next_id() - 1
    }

    pub fn kind(&self, id: i64) -> Option<ErrorKind> {
        Some(self.0.get(usize::try_from(id).ok()?)?.kind)
    }

    pub fn as_slice(&self) -> &[Site] {
        &self.0
    }

    pub fn into_vec(self) -> Vec<Site> {
        self.0
    }
}

pub(crate) const DIVISION_BY_ZERO: &str = "integer division by zero";

/// The message for the one other signed division of integers of `bits` that traps.
pub(crate) fn division_overflow(bits: u32) -> String {
    let least = -(mlir_core::BigInt::from(1) << (bits - 1));
    format!("dividing {least} by -1 overflows")
}

const MARK: &str = "was ";

/// The location of `op`, marked with the op's name.
///
/// Passes hand a location on to the ops that they make. So the mark tells, after any pass, which op
/// of the source another stands for, and that the op has been checked as a whole.
pub(crate) fn marked(op: Op<'_>) -> Result<Location> {
    if is_marked(op) {
        return Ok(op.location());
    }
    let name = format!("{MARK}{}", op.name());
    Ok(Location::name(op.context(), &name, Some(op.location()))?)
}

fn mark_of(ctx: &Context, location: Location) -> Option<(&str, Location)> {
    match location.kind(ctx).ok()? {
        LocationKind::Name { name, child, .. } => Some((name.strip_prefix(MARK)?, child)),
        // Inlining wraps a location.
        LocationKind::CallSite { callee, .. } => mark_of(ctx, callee),
        _ => None,
    }
}

/// The location of `op` without its mark, for an op whose lowering needs checks of its own.
pub(crate) fn unmarked(op: Op<'_>) -> Location {
    mark_of(op.context(), op.location()).map_or(op.location(), |(_, original)| original)
}

pub(crate) fn is_marked(op: Op<'_>) -> bool {
    mark_of(op.context(), op.location()).is_some()
}

/// The name of the op that `op` stands for.
pub(crate) fn source_name(op: Op<'_>) -> &str {
    mark_of(op.context(), op.location()).map_or(op.name(), |(name, _)| name)
}

/// The name that the source gives `location`, as a model's importer gives that of a layer.
pub(crate) fn source_label(ctx: &Context, location: Location) -> Option<&str> {
    match location.kind(ctx).ok()? {
        LocationKind::Name { name, child, .. } if name.starts_with(MARK) => {
            source_label(ctx, child)
        }
        LocationKind::Name { name, .. } => Some(name),
        LocationKind::CallSite { callee, caller, .. } => {
            source_label(ctx, callee).or_else(|| source_label(ctx, caller))
        }
        _ => None,
    }
}

/// A location as a person would write it, unless it is unknown.
pub(crate) fn describe_location(ctx: &Context, location: Location) -> Result<Option<String>> {
    let location = mark_of(ctx, location).map_or(location, |(_, original)| original);
    let position = location.position(ctx)?.map(|position| position.to_string());
    Ok(match (location.kind(ctx)?, position) {
        (LocationKind::Name { name, .. }, Some(position)) => Some(format!("{name}, {position}")),
        (LocationKind::Name { name, .. }, None) => Some(name.to_owned()),
        (_, position) => position,
    })
}

/// The error that `op` cannot be compiled.
pub(crate) fn error_at(op: Op<'_>, message: impl Into<String>) -> Error {
    let location = describe_location(op.context(), op.location());
    Error::compile(message).at(location.ok().flatten())
}
