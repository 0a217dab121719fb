//! The typed view of each op.

use super::model::{Arity, Group, NamedAttribute, Op};
use super::names::Names;

fn group_accessors(groups: &[&Group], what: &str, item: &str, sizes: Option<&str>) -> String {
    let variable: Vec<_> = groups
        .iter()
        .map(|group| group.arity != Arity::One)
        .collect();
    let accessor = |(index, group): (usize, &&Group)| {
        let (ty, take) = match group.arity {
            Arity::One => (format!("crate::{item}<'c>"), "one"),
            Arity::Optional => (format!("Option<crate::{item}<'c>>"), "optional"),
            Arity::Many => (format!("Vec<crate::{item}<'c>>"), "many"),
        };
        format!(
            "/// The {what} group `{name}`.\n#[inline]\npub fn {name}(self) -> crate::Result<{ty}> {{\
             support::Group {{ op: self.0, index: {index}, variable: &{variable:?}, sizes: {sizes:?} }}.{take}(self.0.{what}s()) }}\n",
            name = group.name
        )
    };
    groups.iter().enumerate().map(accessor).collect()
}

fn attribute_accessor(
    NamedAttribute {
        name,
        key,
        ty,
        required,
    }: &NamedAttribute,
) -> String {
    let decode = format!("|value| {{ let ctx = self.0.context(); {} }}", ty.decode);
    let (returned, body) = match (ty.is_flag, required) {
        (true, _) => (
            "bool".to_owned(),
            format!("self.0.attribute({key:?}).is_some()"),
        ),
        (_, true) => (
            format!("crate::Result<{}>", ty.read),
            format!("support::required(self.0, {key:?}).and_then({decode})"),
        ),
        _ => (
            format!("crate::Result<Option<{}>>", ty.read),
            format!("self.0.attribute({key:?}).map({decode}).transpose()"),
        ),
    };
    format!(
        "/// The attribute `{key}`.\n#[inline]\npub fn {name}(self) -> {returned} {{ {body} }}\n"
    )
}

pub fn source(op: &Op, names: &mut Names) -> String {
    let view = names.camel(&format!("{}_op", op.mnemonic));
    let all = |groups| <[Group]>::iter(groups).collect::<Vec<_>>();
    let methods = [
        group_accessors(
            &op.operands().collect::<Vec<_>>(),
            "operand",
            "Value",
            op.sized_operands.then_some("operandSegmentSizes"),
        ),
        group_accessors(
            &all(&op.results),
            "result",
            "Value",
            op.sized_results.then_some("resultSegmentSizes"),
        ),
        group_accessors(&all(&op.regions), "region", "Region", None),
        group_accessors(&all(&op.successors), "successor", "Block", None),
        op.attributes().map(attribute_accessor).collect(),
    ];
    format!(
        "op_view! {{ {view}, {:?} }}\nimpl<'c> {view}<'c> {{\n{}}}\n",
        op.name,
        methods.concat()
    )
}
