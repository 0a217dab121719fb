//! The rules that make a syntax read back as what was printed.

use super::format::{Element, Format, ends_in_x, flatten, steps};
use crate::define::op::{Side, Slot};
use crate::define::{Arity, AttributeForm, OpDefinition, Trait};
use crate::{Error, Result};

/// A kind of token that an element may start with.
#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Literal(&'a str),
    Value,
    Type,
    Number,
}

fn refuse(message: impl std::fmt::Display) -> Result<()> {
    Err(Error::invalid(format!("its syntax {message}")))
}

fn is_variable(op: &OpDefinition, slot: Slot) -> bool {
    op.group(slot).arity != Arity::One
}

fn operand(index: usize) -> Slot {
    let side = Side::Operand;
    Slot { side, index }
}

/// Whether the number of these types is known only by reading them.
pub(super) fn is_open_ended(op: &OpDefinition, slots: &[Slot]) -> bool {
    (slots.iter()).any(|&slot| slot.side == Side::Result && is_variable(op, slot))
}

/// The tokens that an element may start with, and whether it may show nothing.
fn starts<'a>(op: &'a OpDefinition, element: &'a Element) -> (Vec<Token<'a>>, bool) {
    use Token::{Literal, Number, Type, Value};
    match element {
        Element::Literal(text) => (vec![Literal(text)], false),
        Element::Operand(index) => (vec![Value], is_variable(op, operand(*index))),
        Element::Attribute(index) => match &op.attributes[*index].form {
            AttributeForm::Keyword(all) => (all.iter().map(|case| Literal(case)).collect(), false),
            AttributeForm::Bool => (vec![Literal("true"), Literal("false")], false),
            AttributeForm::Integer | AttributeForm::Float => (vec![Number], false),
            AttributeForm::Shape => (vec![Number, Literal("?")], true),
            AttributeForm::Defined(_) => (vec![Literal("<")], true),
            AttributeForm::Integers => (vec![Literal("[")], false),
            AttributeForm::Type(_) => (vec![Type, Literal("(")], false),
            AttributeForm::String | AttributeForm::Symbol => (Vec::new(), false),
            _ => {
                let brackets = ["{", "[", "("].map(Literal);
                ([&brackets[..], &[Type, Number]].concat(), false)
            }
        },
        Element::Region(_) => (vec![Literal("{")], false),
        Element::Successor(_) => (Vec::new(), false),
        Element::Types(slots) => (vec![Type], slots.iter().all(|&slot| is_variable(op, slot))),
        Element::FunctionType(..) => (vec![Type, Literal("(")], false),
        Element::Dictionary { keyword: true } => (vec![Literal("attributes")], true),
        Element::Dictionary { keyword: false } => (vec![Literal("{")], true),
        Element::Optional(_, inner) => (starts(op, &inner[0]).0, true),
    }
}

/// The tokens that an element would take as its own if they came next.
fn swallows<'a>(op: &'a OpDefinition, element: &'a Element) -> Vec<Token<'a>> {
    use AttributeForm::{Any, Named, Satisfying, Shape};
    use Token::{Literal, Type, Value};
    match element {
        Element::Operand(index) => match op.operands[*index].arity {
            Arity::One => Vec::new(),
            Arity::Optional => vec![Value],
            Arity::Variadic => vec![Value, Literal(",")],
        },
        Element::Attribute(index) => match op.attributes[*index].form {
            Any | Named(_) | Satisfying(..) => vec![Literal(":"), Literal("<")],
            AttributeForm::Type(_) => vec![Literal("<")],
            Shape => starts(op, element).0,
            _ => Vec::new(),
        },
        Element::Types(slots) if is_open_ended(op, slots) => {
            vec![Type, Literal("("), Literal(","), Literal("<")]
        }
        Element::Types(_) | Element::FunctionType(..) => vec![Literal("<")],
        Element::Dictionary { .. } | Element::Optional(..) => starts(op, element).0,
        _ => Vec::new(),
    }
}

/// Checks that no element takes a token of the next. `after` is what may come after them all.
fn check_unambiguous<'a>(
    op: &'a OpDefinition,
    elements: &'a [Element],
    mut after: Vec<Token<'a>>,
) -> Result<()> {
    for at in steps(&op.attributes, elements).rev() {
        let element = &elements[at];
        if let Element::Optional(_, inner) = element {
            check_unambiguous(op, inner, after.clone())?;
        }
        let taken = swallows(op, element);
        // A shape goes on at any word that starts with an x.
        let is_open_shape =
            taken.contains(&Token::Number) && !ends_in_x(&op.attributes, elements, at);
        let is_taken = |token: &&Token<'_>| match token {
            Token::Literal(word) if is_open_shape && word.starts_with('x') => true,
            _ => taken.contains(token),
        };
        if let Some(token) = after.iter().find(is_taken) {
            let token = match token {
                Token::Literal(text) => &format!("a '{text}'"),
                Token::Value => "a value, perhaps the next op's result,",
                Token::Type => "a type",
                Token::Number => "a number",
            };
            let part = match element {
                Element::Operand(index) => &format!("${}", op.operands[*index].name),
                Element::Attribute(index) => &format!("${}", op.attributes[*index].name),
                Element::Dictionary { .. } => "attr-dict",
                Element::Optional(..) => "an optional group",
                _ => "a list of types",
            };
            return refuse(format!(
                "is ambiguous: {token} after {part} would be read as part of it"
            ));
        }
        let (first, may_be_empty) = starts(op, element);
        after.retain(|_| may_be_empty);
        after.extend(first);
    }
    Ok(())
}

/// Whether the first bracket is closed by the last element, or `None` if the brackets do not match.
fn is_one_bracket(elements: &[Element]) -> Option<bool> {
    let (mut open, mut closings) = (Vec::new(), 0);
    for element in elements {
        match element {
            Element::Literal(text) if text.len() == 1 => {
                if let Some(kind) = "<([{".find(text) {
                    open.push(kind);
                } else if let Some(kind) = ">)]}".find(text) {
                    open.pop().filter(|&opened| opened == kind)?;
                }
            }
            Element::Optional(_, inner) => drop(is_one_bracket(inner)?),
            _ => {}
        }
        closings += usize::from(open.is_empty());
    }
    open.is_empty().then_some(closings == 1)
}

fn check_group(op: &OpDefinition, anchor: usize, elements: &[Element]) -> Result<()> {
    let slot = match &elements[anchor] {
        Element::Operand(index) => Some(operand(*index)),
        Element::Types(slots) if slots.len() == 1 && slots[0].side == Side::Result => {
            Some(slots[0])
        }
        _ => None,
    };
    let may_be_absent = match &elements[anchor] {
        Element::Attribute(index) => {
            op.attributes[*index].optional || op.attributes[*index].default.is_some()
        }
        Element::Region(_) => !op.has(Trait::SymbolTable),
        _ => slot.is_some_and(|slot| is_variable(op, slot)),
    };
    if !may_be_absent {
        return refuse("marks a part with ^ that is always there");
    }
    if !matches!(elements[0], Element::Literal(_) | Element::Operand(_)) {
        return refuse("has an optional group that starts with neither a literal nor an operand");
    }
    let belongs = |(index, element): (usize, &Element)| match element {
        Element::Literal(_) => true,
        Element::Types(slots) => slots[..] == *slot.as_slice(),
        _ => index == anchor,
    };
    if !elements.iter().enumerate().all(belongs) {
        return refuse("has an optional group with more than literals, one part and its types");
    }
    Ok(())
}

impl Format {
    /// Checks that each part is shown once, or not at all if it is an op's attribute.
    fn check_parts(&self, op: &OpDefinition, attributes_may_be_hidden: bool) -> Result<()> {
        let check = |name: &str, wanted: Element, may_be_hidden: bool| {
            let shown = flatten(&self.elements).filter(|&element| *element == wanted);
            match shown.count() {
                0 if !may_be_hidden => refuse(format!("lacks ${name}")),
                0 | 1 => Ok(()),
                _ => refuse(format!("has ${name} twice")),
            }
        };
        for (index, group) in op.operands.iter().enumerate() {
            check(&group.name, Element::Operand(index), false)?;
        }
        for (index, field) in op.attributes.iter().enumerate() {
            let (name, element) = (&field.name, Element::Attribute(index));
            if field.optional && self.elements.contains(&element) {
                return refuse(format!("must have ${name} in an optional group"));
            }
            check(name, element, attributes_may_be_hidden)?;
        }
        for (index, name) in op.regions.iter().enumerate() {
            check(name, Element::Region(index), false)?;
        }
        for (index, (name, _)) in op.successors.iter().enumerate() {
            check(name, Element::Successor(index), false)?;
        }
        match is_one_bracket(&self.elements) {
            Some(_) => Ok(()),
            None => refuse("has brackets that do not match"),
        }
    }

    /// Whether the results' types come from inference, and not one by one from other types.
    pub(super) fn infers_results(&self, op: &OpDefinition) -> bool {
        let follows = |slot| {
            self.typed.contains(&slot)
                || (!is_variable(op, slot) && op.type_follows(slot, &self.typed))
        };
        !op.slots_of(Side::Result).all(follows)
    }

    fn check_types(&self, op: &OpDefinition) -> Result<()> {
        let mut counted = Vec::new();
        for element in flatten(&self.elements) {
            if let Element::Operand(index) = element {
                counted.push(operand(*index));
            }
            let lists = match element {
                Element::Types(slots) => vec![slots],
                Element::FunctionType(inputs, results) => vec![inputs, results],
                _ => Vec::new(),
            };
            for slots in lists {
                let uncounted = |&&slot: &&Slot| is_variable(op, slot) && !counted.contains(&slot);
                match slots.iter().filter(uncounted).collect::<Vec<_>>()[..] {
                    [&slot, ..] if slot.side == Side::Operand => {
                        let name = &op.group(slot).name;
                        return refuse(format!("must have ${name} before its types"));
                    }
                    [_, _, ..] => {
                        return refuse("lists the types of several variadic results together");
                    }
                    _ => {}
                }
            }
        }
        let shows_a_result = self.typed.iter().any(|slot| slot.side == Side::Result);
        for slot in op.slots() {
            let name = &op.group(slot).name;
            let follows = match slot.side {
                Side::Operand => op.type_follows(slot, &self.typed),
                Side::Result => {
                    (!is_variable(op, slot) && op.type_follows(slot, &self.typed))
                        || (op.infers_results() && !shows_a_result)
                }
            };
            match self.typed.iter().filter(|&&typed| typed == slot).count() {
                0 if !follows => {
                    return refuse(format!("lacks type(${name}), which nothing implies"));
                }
                0 | 1 => {}
                _ => return refuse(format!("has type(${name}) twice")),
            }
        }
        Ok(())
    }

    pub(super) fn check_op(&self, op: &OpDefinition) -> Result<()> {
        let mut dictionaries = 0;
        for element in &self.elements {
            match element {
                Element::Optional(anchor, inner) => check_group(op, *anchor, inner)?,
                Element::Dictionary { .. } => dictionaries += 1,
                _ => {}
            }
        }
        if dictionaries > 1 {
            return refuse("has attr-dict twice");
        }
        self.check_parts(op, true)?;
        self.check_types(op)?;
        let next_op = (!op.has(Trait::Terminator)).then_some(Token::Value);
        check_unambiguous(op, &self.elements, next_op.into_iter().collect())
    }

    /// `op` holds the parameters as its attributes.
    pub(super) fn check_parametric(&self, op: &OpDefinition) -> Result<()> {
        let is_plain = |element| matches!(element, &Element::Literal(_) | &Element::Attribute(_));
        if !self.elements.iter().all(is_plain) {
            return refuse("may hold only literals and parameters");
        }
        self.check_parts(op, false)?;
        let is_enclosed =
            |first: &Element| first.is_literal("<") && is_one_bracket(&self.elements) == Some(true);
        if !self.elements.first().is_none_or(is_enclosed) {
            return refuse("must be inside one pair of `<` and `>`");
        }
        check_unambiguous(op, &self.elements, Vec::new())
    }
}
