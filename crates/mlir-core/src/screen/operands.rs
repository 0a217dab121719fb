//! Operands that do not match what their op declares in TableGen. MLIR reads past their end.

use crate::dialects::Group;
use crate::{Op, Type};

struct Declared {
    op: &'static str,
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

pub(super) fn flaw_of(op: Op<'_>) -> Option<String> {
    let name = op.name();
    let declared = &DECLARED[DECLARED
        .binary_search_by_key(&name, |entry| entry.op)
        .ok()?];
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
        let group = Group {
            op,
            index,
            variable: declared.variable,
            sizes: declared.sized.then_some(SIZES),
        };
        let (_, given) = group.span(op.operand_count())?;
        let list = integers(op, attribute).unwrap_or_default();
        let dynamic = list.iter().filter(|&&entry| entry == Type::DYNAMIC).count();
        (dynamic > given || (list.is_empty() && given > 0)).then(|| {
            format!("has {dynamic} dynamic entries in '{attribute}', but {given} operands for them")
        })
    })
}
