//! Operands that do not match what their op declares in TableGen. MLIR reads past their end.

use crate::dialects::Group;
use crate::{Op, Type, Value};

struct Declared {
    op: &'static str,
    /// Of the groups of operands, in snake case.
    names: &'static [&'static str],
    /// Which groups of operands are optional or variadic.
    variable: &'static [bool],
    /// Whether `operandSegmentSizes` holds the groups' lengths.
    sized: bool,
    /// Groups that supply the dynamic entries of a list, with that list's attribute.
    lists: &'static [(usize, &'static str)],
}

/// Sorted by name.
static DECLARED: &[Declared] = include!(concat!(env!("OUT_DIR"), "/operands.rs"));

pub(super) const SIZES: &str = "operandSegmentSizes";

pub(super) fn integers(op: Op<'_>, attribute: &str) -> Option<Vec<i64>> {
    op.attribute(attribute)?.to_i64s(op.context()).ok()
}

impl Declared {
    fn of(op: Op<'_>) -> Option<&'static Self> {
        let index = DECLARED.binary_search_by_key(&op.name(), |entry| entry.op);
        DECLARED.get(index.ok()?)
    }

    fn group<'c>(&self, op: Op<'c>, index: usize) -> Group<'c> {
        Group {
            op,
            index,
            variable: self.variable,
            sizes: self.sized.then_some(SIZES),
        }
    }
}

/// The operands of a group, and none if the op has no such group.
pub(super) fn group<'c>(op: Op<'c>, name: &str) -> Vec<Value<'c>> {
    let operands = Declared::of(op).and_then(|declared| {
        let index = declared.names.iter().position(|&known| known == name)?;
        declared.group(op, index).many(op.operands()).ok()
    });
    operands.unwrap_or_default()
}

pub(super) fn flaw_of(op: Op<'_>) -> Option<String> {
    let declared = Declared::of(op)?;
    if declared.sized {
        let sizes = integers(op, SIZES)?;
        let total: i64 = sizes.iter().sum();
        if total != op.operand_count() as i64 {
            // MLIR reports this itself, unless its own sum wraps round.
            return (total > i64::from(i32::MAX))
                .then(|| format!("has '{SIZES}' that are too large"));
        }
        let mut groups = declared.variable.iter().zip(sizes);
        if let Some(group) = groups.position(|(&variable, size)| !variable && size != 1) {
            return Some(format!(
                "needs exactly one operand in group {group} of '{SIZES}'"
            ));
        }
    }
    declared.lists.iter().find_map(|&(index, attribute)| {
        let (_, given) = declared.group(op, index).span(op.operand_count())?;
        let list = integers(op, attribute).unwrap_or_default();
        let dynamic = list.iter().filter(|&&entry| entry == Type::DYNAMIC).count();
        (dynamic > given || (list.is_empty() && given > 0)).then(|| {
            format!("has {dynamic} dynamic entries in '{attribute}', but {given} operands for them")
        })
    })
}
