//! The function that builds each op.

use super::model::{Argument, Arity, Group, NamedAttribute, Op};
use super::names::Names;

fn parameter_type(group: &Group, item: &str) -> String {
    match group.arity {
        _ if group.lengths.is_some() => format!("&[&[{item}]]"),
        Arity::One => item.to_owned(),
        Arity::Optional => format!("Option<{item}>"),
        Arity::Many => format!("&[{item}]"),
    }
}

/// An expression for a slice that holds a slice for each group.
fn slices<'g>(groups: impl Iterator<Item = &'g Group>) -> String {
    let slice = |group: &Group| match (&group.name, group.arity) {
        (name, _) if group.lengths.is_some() => format!("&{name}.concat()[..],"),
        (name, Arity::One) => format!("&[{name}][..],"),
        (name, Arity::Optional) => format!("{name}.as_slice(),"),
        (name, Arity::Many) => format!("{name},"),
    };
    format!("[{}]", groups.map(slice).collect::<String>())
}

/// An expression for a slice of all that the groups hold, which allocates only if one is variadic.
fn flat(groups: &[&Group]) -> String {
    if groups.iter().all(|group| group.arity == Arity::One) {
        return format!(
            "&[{}]",
            groups
                .iter()
                .map(|group| format!("{},", group.name))
                .collect::<String>()
        );
    }
    format!("&{}.concat()", slices(groups.iter().copied()))
}

fn push(attribute: &NamedAttribute) -> String {
    let NamedAttribute {
        name,
        key,
        ty,
        required,
    } = attribute;
    let push = format!("attributes__.push(({key:?}, {}));", ty.encode);
    match (required, ty.is_flag) {
        (true, true) => format!("if {name} {{ let ctx = &**builder; {push} }}\n"),
        (true, false) => format!("{{ let (value, ctx) = ({name}, &**builder); {push} }}\n"),
        (false, true) => format!("if options.{name} {{ let ctx = &**builder; {push} }}\n"),
        (false, false) => {
            format!("if let Some(value) = options.{name} {{ let ctx = &**builder; {push} }}\n")
        }
    }
}

/// The parameters, in order: result types unless inferred, operands and required attributes,
/// successors, and the number of variadic regions.
fn parameters(op: &Op, results: &[&Group]) -> Vec<(String, String)> {
    let typed = |group: &Group, item| (group.name.clone(), parameter_type(group, item));
    let arguments = op.arguments.iter().filter_map(|argument| match argument {
        Argument::Operand(group) => Some(typed(group, "crate::ValueId")),
        Argument::Attribute(attribute) => attribute.required.then(|| {
            (
                attribute.name.clone(),
                attribute.ty.given.replace("'a ", ""),
            )
        }),
    });
    let successors = op
        .successors
        .iter()
        .map(|group| typed(group, "crate::BlockId"));
    let regions = op
        .regions
        .iter()
        .filter(|group| group.arity == Arity::Many)
        .map(|group| (group.name.clone(), "usize".to_owned()));
    results
        .iter()
        .map(|group| typed(group, "crate::Type"))
        .chain(arguments)
        .chain(successors)
        .chain(regions)
        .collect()
}

fn body(op: &Op, results: &[&Group], gives_value: bool) -> String {
    let mut body = String::from("let mut attributes__ = support::Attributes::new();\n");
    body.extend(op.attributes().map(push));
    let mut sizes = |key: &str, groups: String| {
        body += &format!("attributes__.push(({key:?}, support::lengths(builder, {groups})?));\n")
    };
    op.operands().for_each(|group| {
        group
            .lengths
            .iter()
            .for_each(|key| sizes(key, group.name.clone()))
    });
    if op.sized_operands {
        sizes("operandSegmentSizes", format!("&{}", slices(op.operands())));
    }
    if op.sized_results && !results.is_empty() {
        sizes(
            "resultSegmentSizes",
            format!("&{}", slices(results.iter().copied())),
        );
    }
    let mut spec = format!(
        "crate::OpSpec::new({:?}).attributes(&attributes__).operands({})",
        op.name,
        flat(&op.operands().collect::<Vec<_>>())
    );
    if !op.infers_results {
        spec += &format!(".results({})", flat(results));
    }
    if !op.successors.is_empty() {
        spec += &format!(
            ".successors({})",
            flat(&op.successors.iter().collect::<Vec<_>>())
        );
    }
    if !op.regions.is_empty() {
        let counts = op.regions.iter().map(|group| {
            if group.arity == Arity::Many {
                format!(".saturating_add({})", group.name)
            } else {
                ".saturating_add(1)".into()
            }
        });
        spec += &format!(".regions(0_usize{})", counts.collect::<String>());
    }
    body + &match (op.implied_body, gives_value) {
        (true, _) => format!("support::create_named_linalg(builder, {spec}, outputs)"),
        (_, true) => format!("builder.create_value({spec})"),
        _ => format!("builder.create({spec})"),
    }
}

fn options_struct(op: &Op, name: &str, function: &str) -> (String, &'static str) {
    let optional = || op.attributes().filter(|attribute| !attribute.required);
    let (mut fields, mut setters) = (String::new(), String::new());
    for NamedAttribute { name, key, ty, .. } in optional() {
        let (held, value) = match ty.is_flag {
            true => ("bool".to_owned(), "value"),
            false => (format!("Option<{}>", ty.given), "Some(value)"),
        };
        fields += &format!("{name}: {held},\n");
        setters += &format!(
            "/// Sets `{key}`.\n#[inline]\npub fn {name}(mut self, value: {}) -> Self {{ self.{name} = {value}; self }}\n",
            ty.given
        );
    }
    let borrows = optional().any(|attribute| attribute.ty.given.contains("'a"));
    let (declared, used) = if borrows { ("<'a>", "<'_>") } else { ("", "") };
    let source = format!(
        "/// The optional attributes of [`{function}`].\n#[derive(Clone, Copy, Debug, Default)]\n#[must_use]\n\
         pub struct {name}{declared} {{\n{fields}}}\nimpl{declared} {name}{declared} {{\n\
         /// None of them.\n#[inline]\npub fn new() -> Self {{ Default::default() }}\n{setters}}}\n"
    );
    (source, used)
}

pub fn source(op: &Op, names: &mut Names) -> String {
    let leaves_regions = !op.regions.is_empty() && !op.implied_body;
    let function = names.snake(&if leaves_regions {
        format!("{}_op", op.mnemonic)
    } else {
        op.mnemonic.clone()
    });
    let results: Vec<_> = op
        .results
        .iter()
        .filter(|_| !op.infers_results && !op.implied_body)
        .collect();
    let gives_value =
        op.regions.is_empty() && matches!(&op.results[..], [only] if only.arity == Arity::One);
    let returned = if gives_value {
        "crate::Result<crate::ValueId>"
    } else {
        "crate::Result<crate::OpId>"
    };
    let parameters = parameters(op, &results);
    let declared: String = parameters
        .iter()
        .map(|(name, ty)| format!(", {name}: {ty}"))
        .collect();
    let empty = if leaves_regions {
        ", with empty regions"
    } else {
        ""
    };
    let head = format!(
        "/// Builds `{}`{empty}. {}\n#[inline]\npub fn {function}(builder: &mut crate::Builder<'_>{declared}) -> {returned}",
        op.name, op.summary
    );
    let body = body(op, &results, gives_value);
    if op.attributes().all(|attribute| attribute.required) {
        return format!("{head} {{\n{body}\n}}\n");
    }
    let (with, options) = (
        names.snake(&format!("{function}_with")),
        names.camel(&format!("{}_options", op.mnemonic)),
    );
    let (definition, lifetime) = options_struct(op, &options, &with);
    let passed: String = parameters
        .iter()
        .map(|(name, _)| format!("{name}, "))
        .collect();
    format!(
        "{head} {{ {with}(builder, {passed}Default::default()) }}\n{definition}\
         /// As [`{function}()`], with optional attributes.\n#[inline]\n\
         pub fn {with}(builder: &mut crate::Builder<'_>{declared}, options: {options}{lifetime}) -> {returned} {{\n{body}\n}}\n"
    )
}
