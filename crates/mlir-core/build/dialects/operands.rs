//! What each op declares of its operands, where MLIR's generated verifier does not check it, and of
//! the inputs that its inference takes for granted.

use super::model::{Arity, Group, NamedAttribute, Op};

/// Whether an attribute is the list of sizes or positions whose dynamic entries an operand group supplies.
fn is_list_of(op: &Op, group: &str, attribute: &NamedAttribute) -> bool {
    let by_name =
        attribute.name.strip_prefix("static_") == Some(group.trim_start_matches("dynamic_"));
    let printed_together = |call: &str| {
        let arguments = call.split(')').next().unwrap_or_default();
        let names: Vec<_> = arguments
            .split(',')
            .map(|name| name.trim().trim_start_matches('$'))
            .collect();
        names.contains(&group) && names.contains(&&*attribute.key)
    };
    attribute.ty.read == "Vec<i64>"
        && (by_name
            || op
                .format
                .split("DynamicIndexList>(")
                .skip(1)
                .any(printed_together))
}

/// How many members these groups may have together.
fn count<'g>(groups: impl IntoIterator<Item = &'g Group>) -> String {
    let (mut least, mut most) = (0, 0_u32);
    for group in groups {
        least += u32::from(group.arity == Arity::One);
        most = match group.arity {
            Arity::Many => u32::MAX,
            _ => most.saturating_add(1),
        };
    }
    format!("{least}..={most}")
}

/// The entry of an op with inference in the table of inputs.
pub fn inputs(op: &Op) -> Option<String> {
    let required = op.attributes().filter(|attribute| attribute.required);
    let attributes: Vec<_> = required.map(|attribute| &attribute.key).collect();
    let sized = op.operands().filter(|_| op.sized_operands);
    let groups: Vec<_> = sized.map(|group| count([group])).collect();
    op.has_inference.then(|| {
        format!(
            "Inputs {{ op: {:?}, operands: {}, sized_groups: &[{}], regions: {}, successors: {}, attributes: &{attributes:?}, result_groups: {} }},\n",
            op.name,
            count(op.operands()),
            groups.join(", "),
            count(&op.regions),
            count(&op.successors),
            op.results.len()
        )
    })
}

/// The op's entry in the table of operands, unless those are fixed.
pub fn source(op: &Op) -> Option<String> {
    let variable: Vec<_> = op
        .operands()
        .map(|group| group.arity != Arity::One)
        .collect();
    let lists: Vec<_> = op
        .operands()
        .enumerate()
        .filter(|(_, group)| group.arity == Arity::Many)
        .filter_map(|(index, group)| {
            let list = op
                .attributes()
                .find(|attribute| is_list_of(op, &group.name, attribute))?;
            Some((index, &list.key))
        })
        .collect();
    let names: Vec<_> = op.operands().map(|group| &group.name).collect();
    (op.sized_operands || variable.contains(&true)).then(|| {
        format!(
            "Declared {{ op: {:?}, names: &{names:?}, variable: &{variable:?}, sized: {}, lists: &{lists:?} }},\n",
            op.name, op.sized_operands
        )
    })
}
