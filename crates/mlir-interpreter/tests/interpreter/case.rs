//! A program with its arguments, as one text that can be saved and run again.

use std::fmt;

use itertools::Itertools;
use mlir_core::{Attribute, Context};
use mlir_interpreter::{Number, Value};

/// The function that is called.
pub const ENTRY: &str = "main";
const ARGUMENT: &str = "// argument: ";
const STRIDES: &str = " strides ";

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub source: String,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// Dense elements. Those of a scalar have rank zero.
    pub literal: String,
    /// In elements. There are none for a row-major array.
    pub strides: Vec<isize>,
}

impl Argument {
    pub fn value(&self, ctx: &Context) -> Value {
        Value::from_attribute(ctx, Attribute::parse(ctx, &self.literal).unwrap()).unwrap()
    }
}

impl Case {
    pub fn parse(text: &str) -> Self {
        let arguments = text.lines().filter_map(|line| {
            let line = line.strip_prefix(ARGUMENT)?;
            let (literal, strides) = line.split_once(STRIDES).unwrap_or((line, ""));
            Some(Argument {
                literal: literal.into(),
                strides: strides
                    .split_whitespace()
                    .map(|x| x.parse().unwrap())
                    .collect(),
            })
        });
        Self {
            arguments: arguments.collect(),
            source: text
                .lines()
                .filter(|line| !line.starts_with("//"))
                .join("\n"),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Argument { literal, strides } in &self.arguments {
            let label = if strides.is_empty() { "" } else { STRIDES };
            writeln!(f, "{ARGUMENT}{literal}{label}{}", strides.iter().join(" "))?;
        }
        write!(f, "{}", self.source.trim_end())
    }
}

/// The type of the parts of a complex type.
pub fn part(element: &str) -> Option<&str> {
    element.strip_prefix("complex<")?.strip_suffix('>')
}

pub fn width(element: &str) -> u32 {
    let digits = element.trim_start_matches(char::is_alphabetic);
    part(element).map_or_else(|| digits.parse().unwrap_or(64), |part| 2 * width(part))
}

/// The bits of a float of this type.
pub fn float_bits(element: &str, value: f64) -> u64 {
    match element {
        "f16" => half::f16::from_f64(value).to_bits().into(),
        "bf16" => half::bf16::from_f64(value).to_bits().into(),
        "f32" => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

pub fn zero(element: &str) -> Number {
    match part(element) {
        Some(_) => Number::Complex(0.0.into(), 0.0.into()),
        None if element.starts_with('i') => Number::Integer(0),
        None => 0.0.into(),
    }
}

/// A number as MLIR spells it. An undefined one is zero.
pub fn literal(element: &str, number: Number) -> String {
    let float = |element, value: f64| match format!("{value:e}") {
        _ if !value.is_finite() => format!("{:#X}", float_bits(element, value)),
        _ if (1e-4..1e9).contains(&value.abs()) || value == 0.0 => format!("{value:?}"),
        text if text.contains('.') => text,
        text => text.replace('e', ".0e"),
    };
    match (number, part(element)) {
        (Number::Integer(value), _) if element == "i1" => (value != 0).to_string(),
        (Number::Integer(value), _) => value.to_string(),
        (Number::Float(x), _) => float(element, x.value()),
        (Number::Complex(re, im), Some(part)) => {
            format!("({}, {})", float(part, re.value()), float(part, im.value()))
        }
        _ => literal(element, zero(element)),
    }
}

/// `dense<...>`, without its type.
pub fn dense(element: &str, shape: &[usize], numbers: &[Number]) -> String {
    let mut items = numbers.iter().map(|&x| literal(element, x)).collect_vec();
    if !items.iter().all_equal() {
        for &size in shape.iter().rev() {
            items = items
                .chunks(size)
                .map(|row| format!("[{}]", row.join(", ")))
                .collect();
        }
    }
    format!("dense<{}>", items.first().map_or("", String::as_str))
}

pub fn argument(element: &str, shape: &[usize], numbers: &[Number]) -> Argument {
    let sizes = shape.iter().map(|size| format!("{size}x")).join("");
    Argument {
        literal: format!(
            "{} : tensor<{sizes}{element}>",
            dense(element, shape, numbers)
        ),
        strides: Vec::new(),
    }
}
