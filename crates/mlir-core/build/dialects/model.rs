//! What the generators need to know of an op.

use super::attributes::{AttributeType, Enums};
use super::names::Names;
use super::records::Record;

#[derive(Clone, Copy, PartialEq)]
pub enum Arity {
    One,
    Optional,
    Many,
}

/// An operand, result, region or successor, or a run of them.
pub struct Group {
    pub name: String,
    pub arity: Arity,
    /// For a list of lists, the attribute that holds the inner lengths.
    pub lengths: Option<String>,
}

pub struct NamedAttribute {
    pub name: String,
    pub key: String,
    pub ty: AttributeType,
    pub required: bool,
}

pub enum Argument {
    Operand(Group),
    Attribute(NamedAttribute),
}

pub struct Op {
    pub name: String,
    pub mnemonic: String,
    pub summary: String,
    /// The declarative assembly format, if any.
    pub format: String,
    pub arguments: Vec<Argument>,
    pub results: Vec<Group>,
    pub regions: Vec<Group>,
    pub successors: Vec<Group>,
    pub sized_operands: bool,
    pub sized_results: bool,
    pub infers_results: bool,
    /// Whether it may have a hook that infers its results' types or shapes.
    pub has_inference: bool,
    /// A named linalg op, whose body and results follow from its operands.
    pub implied_body: bool,
}

fn traits<'r>(list: impl Iterator<Item = Record<'r>>) -> Vec<Record<'r>> {
    let expand = |item: Record<'r>| {
        if item.is("TraitList") {
            traits(item.records("traits"))
        } else {
            vec![item]
        }
    };
    list.flat_map(expand).collect()
}

fn arity(constraint: Record<'_>) -> Arity {
    if ["Variadic", "VariadicRegion", "VariadicSuccessor"]
        .iter()
        .any(|class| constraint.is(class))
    {
        Arity::Many
    } else if constraint.is("Optional") {
        Arity::Optional
    } else {
        Arity::One
    }
}

impl Op {
    pub fn read(record: Record<'_>, dialect: &str, enums: &mut Enums) -> Self {
        let traits = traits(record.records("traits"));
        let has = |name| traits.iter().any(|item| item.text("trait") == name);
        let mut names = Names::without(&["builder", "options", "new", "op"]);
        let lengths: Vec<_> = record
            .dag("arguments")
            .map(|(_, operand)| operand.text("segmentAttrName"))
            .collect();
        let mut arguments = Vec::new();
        for (name, constraint) in record.dag("arguments") {
            if constraint.is("TypeConstraint") {
                arguments.push(Argument::Operand(group(
                    &mut names, name, "operand", constraint,
                )));
            } else if constraint.is("Attr") && !lengths.contains(&name) {
                let required = constraint.number("isOptional") == 0
                    && constraint.text("defaultValue").is_empty();
                let ty = AttributeType::of(constraint, enums);
                arguments.push(Argument::Attribute(NamedAttribute {
                    name: names.snake(name),
                    key: name.to_owned(),
                    ty,
                    required,
                }));
            }
        }
        let mut groups = |field, unnamed| {
            record
                .dag(field)
                .map(|(name, item)| group(&mut names, name, unnamed, item))
                .collect::<Vec<_>>()
        };
        let (results, regions, successors) = (
            groups("results", "result"),
            groups("regions", "region"),
            groups("successors", "successor"),
        );
        let implements = |name| (traits.iter()).any(|item| item.text("cppInterfaceName") == name);
        let (declared, follow) = (
            implements("InferTypeOpInterface"),
            results_follow(record, &traits),
        );
        let mnemonic = record.text("opName");
        Self {
            name: format!("{dialect}.{mnemonic}"),
            mnemonic: mnemonic.to_owned(),
            summary: record.summary(),
            format: record.text("assemblyFormat").to_owned(),
            sized_operands: has("AttrSizedOperandSegments"),
            sized_results: has("AttrSizedResultSegments"),
            // A hook may read the op's regions, which are empty when it is created.
            infers_results: if declared {
                regions.is_empty()
            } else {
                // MLIR generates a hook only where the interface is included.
                record.sees("InferTypeOpInterface") && follow
            },
            has_inference: declared || follow || implements("InferShapedTypeOpInterface"),
            implied_body: dialect == "linalg"
                && has("AttrSizedOperandSegments")
                && record
                    .text("extraClassDeclaration")
                    .contains("regionBuilder("),
            arguments,
            results,
            regions,
            successors,
        }
    }

    pub fn operands(&self) -> impl Iterator<Item = &Group> {
        self.arguments.iter().filter_map(|argument| {
            if let Argument::Operand(group) = argument {
                Some(group)
            } else {
                None
            }
        })
    }

    pub fn attributes(&self) -> impl Iterator<Item = &NamedAttribute> {
        self.arguments.iter().filter_map(|argument| {
            if let Argument::Attribute(attribute) = argument {
                Some(attribute)
            } else {
                None
            }
        })
    }
}

fn group(names: &mut Names, name: &str, unnamed: &str, constraint: Record<'_>) -> Group {
    let lengths = constraint
        .is("VariadicOfVariadic")
        .then(|| constraint.text("segmentAttrName").to_owned());
    Group {
        name: names.snake(if name.is_empty() { unnamed } else { name }),
        arity: arity(constraint),
        lengths,
    }
}

/// Whether the op's constraints fix every result's type, in which case MLIR generates an inference hook.
fn results_follow(record: Record<'_>, traits: &[Record<'_>]) -> bool {
    let results: Vec<_> = record.dag("results").collect();
    if results.is_empty()
        || results
            .iter()
            .any(|&(_, result)| arity(result) != Arity::One)
    {
        return false;
    }
    if traits
        .iter()
        .any(|item| item.text("trait") == "SameOperandsAndResultType")
    {
        return record
            .dag("arguments")
            .any(|(_, argument)| argument.is("TypeConstraint") && arity(argument) == Arity::One);
    }
    let arguments = record
        .dag("arguments")
        .filter(|&(_, argument)| arity(argument) == Arity::One);
    let buildable = results
        .iter()
        .copied()
        .filter(|(_, result)| !result.text("builderCall").is_empty());
    let mut known: Vec<_> = arguments.chain(buildable).map(|(name, _)| name).collect();
    for _ in &results {
        for item in traits {
            if item.is("TypesMatchWith") && known.contains(&item.text("lhs")) {
                known.push(item.text("rhs"));
            } else if item.is("ShapedTypeMatchesElementCountAndTypes")
                && known.contains(&item.text("elementsArg"))
            {
                known.push(item.text("shaped"));
            } else if item.is("AllTypesMatch")
                && item.texts("values").iter().any(|name| known.contains(name))
            {
                known.extend(item.texts("values"));
            }
        }
    }
    results.iter().all(|(name, result)| {
        !result.text("builderCall").is_empty() || (!name.is_empty() && known.contains(name))
    })
}
