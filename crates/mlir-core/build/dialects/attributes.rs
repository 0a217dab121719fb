//! The Rust type of each attribute, and the enums among them.

use super::names::Names;
use super::records::Record;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// How one attribute appears in Rust. The conversions are expressions over `ctx` and `value`.
pub struct AttributeType {
    pub given: String,
    pub read: String,
    pub encode: String,
    pub decode: String,
    /// A unit attribute, which is a flag.
    pub is_flag: bool,
}

impl AttributeType {
    fn new(given: &str, read: &str, encode: &str, decode: &str) -> Self {
        Self {
            given: given.into(),
            read: read.into(),
            encode: encode.into(),
            decode: decode.into(),
            is_flag: false,
        }
    }

    pub fn of(constraint: Record<'_>, enums: &mut Enums) -> Self {
        let bases =
            || std::iter::successors(Some(constraint), |attribute| attribute.record("baseAttr"));
        if let Some((path, storage)) = bases().find_map(|base| enums.add(base)) {
            return Self::new(
                &path,
                &path,
                &format!("{storage}.encode(ctx, value)?"),
                &format!("{storage}.decode(ctx, value)"),
            );
        }
        let value_type = bases().find_map(|base| base.record("valueType"));
        match (
            constraint
                .text("storageType")
                .trim()
                .trim_start_matches("::")
                .trim_start_matches("mlir::"),
            value_type.and_then(type_expression),
        ) {
            ("UnitAttr", _) => Self {
                is_flag: true,
                ..Self::new("bool", "bool", "crate::Attribute::unit(ctx)", "")
            },
            ("BoolAttr", _) => Self::new(
                "bool",
                "bool",
                "crate::Attribute::bool(ctx, value)",
                "value.to_bool(ctx)",
            ),
            ("StringAttr", _) => Self::new(
                "&'a str",
                "&'c str",
                "crate::Attribute::string(ctx, value)",
                "value.to_str(ctx)",
            ),
            ("FlatSymbolRefAttr", _) => Self::new(
                "&'a str",
                "&'c str",
                "crate::Attribute::symbol_ref(ctx, value)",
                "value.to_str(ctx)",
            ),
            ("TypeAttr", _) => Self::new(
                "crate::Type",
                "crate::Type",
                "crate::Attribute::of_type(ctx, value)?",
                "value.to_type(ctx)",
            ),
            ("AffineMapAttr", _) => Self::new(
                "crate::AffineMap",
                "crate::AffineMap",
                "crate::Attribute::affine_map(ctx, value)?",
                "value.to_affine_map(ctx)",
            ),
            ("DenseI64ArrayAttr", _) => Self::new(
                "&'a [i64]",
                "Vec<i64>",
                "crate::Attribute::i64_array(ctx, value)",
                "value.to_i64s(ctx)",
            ),
            ("DenseI32ArrayAttr", _) => Self::new(
                "&'a [i32]",
                "Vec<i32>",
                "crate::Attribute::i32_array(ctx, value)",
                "support::to_i32s(ctx, value)",
            ),
            ("IntegerAttr", Some(ty)) => Self::new(
                "i64",
                "i64",
                &format!("crate::Attribute::integer(ctx, {ty}, value.into())?"),
                "value.to_i64(ctx)",
            ),
            ("FloatAttr", Some(ty)) => Self::new(
                "f64",
                "f64",
                &format!("crate::Attribute::float(ctx, {ty}, value)?"),
                "value.to_f64(ctx)",
            ),
            _ => Self::new("crate::Attribute", "crate::Attribute", "value", "Ok(value)"),
        }
    }
}

fn type_expression(ty: Record<'_>) -> Option<String> {
    let width = ty.number("bitwidth");
    let integer = |signedness| {
        format!("crate::Type::integer_with(ctx, {width}, crate::Signedness::{signedness})?")
    };
    match ty.text("!name") {
        "Index" => Some("crate::Type::index(ctx)".into()),
        "F32" | "F64" => Some(format!("crate::Type::f{width}(ctx)")),
        _ => [("I", "Signless"), ("SI", "Signed"), ("UI", "Unsigned")]
            .into_iter()
            .find(|(class, _)| ty.is(class))
            .map(|(_, name)| integer(name)),
    }
}

/// The enums of all dialects. Each is defined once, since dialects share some, and re-exported.
#[derive(Default)]
pub struct Enums {
    /// The source of each enum, by module and name.
    defined: BTreeMap<String, BTreeMap<String, String>>,
    used: BTreeSet<(String, String)>,
}

impl Enums {
    /// Defines the enum that an attribute holds, if any, and gives its path and its storage.
    pub fn add(&mut self, attribute: Record<'_>) -> Option<(String, String)> {
        let (info, storage) = if attribute.is("EnumAttr") {
            (attribute.record("enum")?, text_storage(attribute)?)
        } else if attribute.is("EnumAttrInfo") {
            (
                attribute,
                format!("coded::Storage::Integer({})", attribute.number("bitwidth")),
            )
        } else {
            return None;
        };
        let module = Names::default().snake(info.text("cppNamespace"));
        let name = Names::default().camel(info.text("className"));
        if self
            .used
            .iter()
            .any(|(other_module, other)| *other == name && *other_module != module)
        {
            return None;
        }
        self.defined
            .entry(module.clone())
            .or_default()
            .entry(name.clone())
            .or_insert_with(|| define(info, &name, &storage));
        self.used.insert((module, name.clone()));
        Some((name, storage))
    }

    /// The re-exports of the enums that were met since the last call.
    pub fn take_exports(&mut self) -> String {
        std::mem::take(&mut self.used)
            .iter()
            .map(|(module, name)| format!("pub use super::enums::{module}::{name};\n"))
            .collect()
    }

    pub fn source(&self) -> String {
        let module = |(name, items): (&String, &BTreeMap<_, String>)| {
            format!(
                "pub mod {name} {{\nuse crate::dialects::coded;\n{}}}\n",
                items.values().cloned().collect::<String>()
            )
        };
        self.defined.iter().map(module).collect()
    }
}

/// An enum in a dialect's attribute is made and read through that attribute's text.
fn text_storage(attribute: Record<'_>) -> Option<String> {
    let format: String = attribute
        .text("assemblyFormat")
        .chars()
        .filter(|c| !c.is_whitespace() && *c != '`')
        .collect();
    let (before, after) = format.split_once("$value")?;
    let (dialect, mnemonic) = (
        attribute.record("dialect")?.text("name"),
        attribute.text("mnemonic"),
    );
    Some(format!(
        "coded::Storage::Text({:?}, {:?})",
        format!("#{dialect}<{mnemonic} {before}"),
        format!("{after}>")
    ))
}

fn define(info: Record<'_>, name: &str, storage: &str) -> String {
    let (mut names, mut codes, mut cases) = (Names::default(), BTreeSet::new(), String::new());
    let is_flags = info.is("BitEnumBase");
    for case in info
        .records("enumerants")
        .filter(|case| codes.insert(case.number("value")))
    {
        let variant = if is_flags {
            names.shouty(case.text("symbol"))
        } else {
            names.camel(case.text("symbol"))
        };
        let _ = write!(
            cases,
            "{variant} = {}, {:?};",
            case.number("value") as u64,
            case.text("str")
        );
    }
    let kind = if is_flags {
        format!("flags({:?})", info.text("separator"))
    } else {
        "cases".into()
    };
    format!(
        "dialect_enum! {{ {kind} {name}, {:?}, {storage}; {cases} }}\n",
        format!("The values of `{}`.", info.text("className"))
    )
}
