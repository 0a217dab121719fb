//! Reading a format string.

use crate::define::dialect::is_word;
use crate::define::op::{Field, Side, Slot};
use crate::define::{AttributeForm, OpDefinition, ParametricDefinition};
use crate::{Error, Result};

const PUNCTUATION: [&str; 16] = [
    "->", ":", ",", "=", "<", ">", "(", ")", "[", "]", "{", "}", "?", "+", "*", "|",
];

/// One step of a syntax. An index is into the definition's list of that kind of part.
#[derive(PartialEq)]
pub(super) enum Element {
    Literal(String),
    Operand(usize),
    Attribute(usize),
    Region(usize),
    Successor(usize),
    Types(Vec<Slot>),
    FunctionType(Vec<Slot>, Vec<Slot>),
    /// The attributes that no other element shows.
    Dictionary {
        keyword: bool,
    },
    /// Elements that are there only if the one at the index has something to show.
    Optional(usize, Vec<Element>),
}

/// A syntax that has been checked against its definition.
pub(in crate::define) struct Format {
    pub(super) elements: Vec<Element>,
    /// The operands and results whose types are written.
    pub(super) typed: Vec<Slot>,
}

/// The elements, with those of each optional group in its place.
pub(super) fn flatten(elements: &[Element]) -> impl Iterator<Item = &Element> {
    elements.iter().flat_map(|element| match element {
        Element::Optional(_, inner) => &inner[..],
        _ => std::slice::from_ref(element),
    })
}

/// Whether the element at a position is a shape with an `x` after it, which the lexer joins to its sizes.
pub(super) fn ends_in_x(fields: &[Field], elements: &[Element], position: usize) -> bool {
    let is_shape = |index: usize| matches!(fields[index].form, AttributeForm::Shape);
    matches!(elements.get(position), Some(&Element::Attribute(index)) if is_shape(index))
        && (elements.get(position + 1)).is_some_and(|next| next.is_literal("x"))
}

/// The positions of the elements, without the `x` of each shape.
pub(super) fn steps(
    fields: &[Field],
    elements: &[Element],
) -> impl DoubleEndedIterator<Item = usize> {
    (0..elements.len()).filter(|&at| at == 0 || !ends_in_x(fields, elements, at - 1))
}

impl Element {
    /// The operands and results whose types this shows.
    pub fn typed(&self) -> Vec<Slot> {
        match self {
            Self::Types(slots) => slots.clone(),
            Self::FunctionType(inputs, results) => [&inputs[..], results].concat(),
            _ => Vec::new(),
        }
    }

    pub fn is_literal(&self, text: &str) -> bool {
        matches!(self, Self::Literal(literal) if literal == text)
    }
}

impl Format {
    pub fn of_op(text: &str, op: &OpDefinition) -> Result<Self> {
        let mut format = Self::read(text, op)?;
        let is_dictionary = |element: &Element| matches!(element, Element::Dictionary { .. });
        if !format.elements.iter().any(is_dictionary) {
            format.elements.push(Element::Dictionary { keyword: true });
        }
        format.check_op(op)?;
        Ok(format)
    }

    pub fn of_parametric(definition: &ParametricDefinition) -> Result<Self> {
        let op = OpDefinition {
            attributes: definition.parameters.clone(),
            ..OpDefinition::default()
        };
        let text = definition.syntax.clone().unwrap_or_else(|| {
            let variables: Vec<_> = (op.attributes.iter())
                .map(|field| format!("${}", field.name))
                .collect();
            match variables.is_empty() {
                true => String::new(),
                false => format!("`<` {} `>`", variables.join(" `,` ")),
            }
        });
        let format = Self::read(&text, &op)?;
        format.check_parametric(&op)?;
        Ok(format)
    }

    fn read(text: &str, op: &OpDefinition) -> Result<Self> {
        let mut reader = Reader { text, at: 0, op };
        let mut elements = Vec::new();
        while !reader.rest().is_empty() {
            elements.push(match reader.take("(") {
                true => reader.optional_group()?,
                false => reader.element()?,
            });
        }
        let typed = flatten(&elements).flat_map(Element::typed).collect();
        Ok(Self { elements, typed })
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    op: &'a OpDefinition,
}

impl<'a> Reader<'a> {
    /// What is left, after any spaces.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn take(&mut self, token: &str) -> bool {
        let present = self.rest().starts_with(token);
        self.at += if present { token.len() } else { 0 };
        present
    }

    fn mistake<T>(&self, at: usize, message: &str) -> Result<T> {
        let before = &self.text[..at];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().map_or(0, str::len) + 1;
        Err(Error::invalid(format!(
            "its syntax has a mistake at line {line}, column {column}: {message}"
        )))
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        match self.take(token) {
            true => Ok(()),
            false => self.mistake(self.at, &format!("expected '{token}'")),
        }
    }

    fn name(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
        let name = &rest[..rest.find(|c| !is_part(c)).unwrap_or(rest.len())];
        self.at += name.len();
        name
    }

    fn element(&mut self) -> Result<Element> {
        let (rest, start) = (self.rest(), self.at);
        Ok(if self.take("`") {
            let Some((literal, _)) = rest[1..].split_once('`') else {
                return self.mistake(start, "the literal is never closed");
            };
            if !is_word(literal) && !PUNCTUATION.contains(&literal) {
                let choices = PUNCTUATION.join(" ");
                return self.mistake(start, &format!("a literal is a word, or one of {choices}"));
            }
            self.at += literal.len() + 1;
            Element::Literal(literal.to_owned())
        } else if self.take("$") {
            self.variable(start)?
        } else if self.take("attr-dict") {
            let keyword = self.take("-with-keyword");
            Element::Dictionary { keyword }
        } else if self.take("type(") {
            let slots = self.slots()?;
            self.expect(")")?;
            Element::Types(slots)
        } else if self.take("functional-type(") {
            let inputs = self.slots()?;
            self.expect(",")?;
            let results = self.slots()?;
            self.expect(")")?;
            Element::FunctionType(inputs, results)
        } else {
            let choices = "a `literal`, a $variable, type(...), functional-type(...) or attr-dict";
            return self.mistake(start, &format!("expected {choices}"));
        })
    }

    fn variable(&mut self, start: usize) -> Result<Element> {
        let (name, op) = (self.name(), self.op);
        if let Some(slot) = op.slot(name) {
            return match slot.side {
                Side::Operand => Ok(Element::Operand(slot.index)),
                Side::Result => self.mistake(start, &format!("a result is written type(${name})")),
            };
        }
        let attribute = op.attributes.iter().position(|field| field.name == name);
        let region = op.regions.iter().position(|region| region == name);
        let successor = op.successors.iter().position(|(block, _)| block == name);
        (attribute.map(Element::Attribute))
            .or(region.map(Element::Region))
            .or(successor.map(Element::Successor))
            .map_or_else(
                || self.mistake(start, &format!("nothing is named '{name}'")),
                Ok,
            )
    }

    fn slots(&mut self) -> Result<Vec<Slot>> {
        for (word, side) in [("operands", Side::Operand), ("results", Side::Result)] {
            if self.take(word) {
                return Ok(self.op.slots_of(side).collect());
            }
        }
        let start = self.at;
        match self.take("$").then(|| self.op.slot(self.name())).flatten() {
            Some(slot) => Ok(vec![slot]),
            None => self.mistake(
                start,
                "expected an $operand, a $result, operands or results",
            ),
        }
    }

    fn optional_group(&mut self) -> Result<Element> {
        let (start, mut elements, mut anchors) = (self.at - 1, Vec::new(), Vec::new());
        while !self.take(")") {
            elements.push(self.element()?);
            if self.take("^") {
                anchors.push(elements.len() - 1);
            }
        }
        self.expect("?")?;
        match anchors[..] {
            [anchor] => Ok(Element::Optional(anchor, elements)),
            _ => self.mistake(
                start,
                "an optional group needs exactly one part marked with ^",
            ),
        }
    }
}
