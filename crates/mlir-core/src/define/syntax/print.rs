//! Printing by a format.

use super::format::{Element, ends_in_x, flatten, steps};
use crate::define::native::{self, RawPrinter};
use crate::define::op::{Field, Side, Slot};
use crate::define::registry::{Class, LoadedOp, LoadedParametric};
use crate::define::verify::{Spans, Types, types_of};
use crate::define::{AttributeForm, OpDefinition};
use crate::ffi::string_ref;
use crate::{Attribute, AttributeKind, Context, DenseArray, Op, Result, Type, stack};

/// What was printed last, which decides whether a space comes next.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    Opening,
    Punctuation,
    Other,
}

/// A printer in the middle of a call to a hook.
pub(in crate::define) struct Printer {
    raw: RawPrinter,
    last: Last,
}

impl Printer {
    /// # Safety
    /// The printer must be live for as long as the result is used.
    pub unsafe fn new(raw: RawPrinter) -> Self {
        let last = Last::Other;
        Self { raw, last }
    }

    fn text(&self, text: &str) {
        // SAFETY: the printer is live.
        unsafe { native::mlirCorePrintText(self.raw, string_ref(text)) }
    }

    fn start_item(&mut self) {
        if std::mem::replace(&mut self.last, Last::Other) != Last::Opening {
            self.text(" ");
        }
    }

    /// Spaces are as in the syntax that TableGen generates.
    fn literal(&mut self, text: &str) {
        let is_one_of = |marks: &str| text.len() == 1 && marks.contains(text);
        let is_joined = match self.last {
            Last::Opening => true,
            Last::Punctuation => is_one_of(">)]},"),
            Last::Other => is_one_of("<([>)]},"),
        };
        self.text(if is_joined { "" } else { " " });
        self.text(text);
        self.last = match text {
            _ if is_one_of("<([{") => Last::Opening,
            _ if text.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_') => Last::Other,
            _ => Last::Punctuation,
        };
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(RawPrinter, T) -> Result<()>,
    ) -> Result<()> {
        for (position, item) in items.into_iter().enumerate() {
            match position {
                0 => self.start_item(),
                _ => self.text(", "),
            }
            print(self.raw, item)?;
        }
        Ok(())
    }

    fn types(&mut self, ctx: &Context, types: &[Type]) -> Result<()> {
        self.list(types, |raw, ty| {
            // SAFETY: the printer and the type are live.
            ty.as_raw(ctx)
                .map(|ty| unsafe { native::mlirCorePrintType(raw, ty) })
        })
    }

    fn parameters(
        &mut self,
        ctx: &Context,
        loaded: &LoadedParametric,
        parameters: &[Attribute],
    ) -> Result<()> {
        let (fields, elements) = (&loaded.definition.parameters, &loaded.format.elements);
        for at in steps(fields, elements) {
            match &elements[at] {
                Element::Literal(text) => self.literal(text),
                &Element::Attribute(index) => {
                    let ends_in_x = ends_in_x(fields, elements, at);
                    self.field(ctx, &fields[index], parameters[index], ends_in_x)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn field(
        &mut self,
        ctx: &Context,
        field: &Field,
        value: Attribute,
        ends_in_x: bool,
    ) -> Result<()> {
        use {AttributeForm as Form, AttributeKind as Kind};
        if let Form::Defined(name) = &field.form
            && let Some((_, parameters)) = value.defined_parts(ctx)?.filter(|(own, _)| own == name)
        {
            let loaded = ctx.registry().required_parametric(Class::Attribute, name)?;
            // A space comes before the bracket, as before any other attribute.
            self.last = if self.last == Last::Opening {
                Last::Opening
            } else {
                Last::Punctuation
            };
            return stack::with(128 << 10, || self.parameters(ctx, &loaded, &parameters));
        }
        let (raw, kind) = (value.as_raw(ctx)?, value.kind(ctx)?);
        let join = |numbers: &[i64], show: fn(&i64) -> String, mark| {
            numbers.iter().map(show).collect::<Vec<_>>().join(mark)
        };
        self.start_item();
        match (&field.form, kind) {
            (Form::Keyword(_), Kind::String(word)) => self.text(&String::from_utf8_lossy(word)),
            (Form::Integers, Kind::DenseArray(DenseArray::I64(numbers))) => {
                self.text(&format!("[{}]", join(&numbers, i64::to_string, ", ")));
            }
            (Form::Shape, Kind::DenseArray(DenseArray::I64(sizes))) => {
                let show = |&size: &i64| match size {
                    Type::DYNAMIC => "?".to_owned(),
                    size => size.to_string(),
                };
                self.text(&join(&sizes, show, "x"));
                if ends_in_x {
                    self.text(if sizes.is_empty() { "" } else { "x" });
                    self.last = Last::Opening;
                }
            }
            // SAFETY: the printer is live.
            (Form::String, Kind::String(name)) if field.name == "sym_name" => unsafe {
                native::mlirCorePrintSymbolName(self.raw, string_ref(name))
            },
            // SAFETY: the printer and the attribute are live.
            (form, _) => unsafe {
                let with_type = !matches!(form, Form::Integer | Form::Float | Form::String);
                native::mlirCorePrintAttribute(self.raw, raw, with_type)
            },
        }
        Ok(())
    }
}

/// Prints what follows the dialect's name.
pub(in crate::define) fn print_parametric(
    ctx: &Context,
    loaded: &LoadedParametric,
    mut printer: Printer,
    parameters: &[Attribute],
) -> Result<()> {
    printer.text(&loaded.definition.name);
    printer.parameters(ctx, loaded, parameters)
}

/// Prints an op with its name. Prints nothing and gives false if it must have the generic form.
///
/// # Safety
/// The printer must be that of an op.
pub(in crate::define) unsafe fn print_op(
    loaded: &LoadedOp,
    printer: Printer,
    op: Op<'_>,
) -> Result<bool> {
    let (definition, ctx) = (&loaded.definition, op.context());
    let Some(format) = &loaded.format else {
        return Ok(false);
    };
    let mut hidden: Vec<_> = [Side::Operand, Side::Result]
        .into_iter()
        .filter_map(|side| definition.lengths_attribute(side))
        .collect();
    let mut attributes = Vec::new();
    for (index, field) in definition.attributes.iter().enumerate() {
        let value = op.attribute(&field.name);
        let is_absent = value.is_none() || value == loaded.default_of(ctx, index)?;
        if is_absent || flatten(&format.elements).any(|shown| *shown == Element::Attribute(index)) {
            hidden.push(&field.name);
        }
        if value.is_none() && !field.optional {
            return Ok(false);
        }
        attributes.push((value, is_absent));
    }
    let spans = [
        definition.spans(op, Side::Operand)?,
        definition.spans(op, Side::Result)?,
    ];
    let is_whole = op.region_count() == definition.regions.len()
        && op.successor_count() == definition.successors.len();
    if is_whole {
        printer.text(loaded.name);
        let mut writing = Writing {
            definition,
            op,
            printer,
            spans,
            attributes,
            hidden,
        };
        writing.elements(&format.elements)?;
    }
    Ok(is_whole)
}

/// An op that has the parts that it declares, and the printer of an op.
struct Writing<'a> {
    definition: &'a OpDefinition,
    op: Op<'a>,
    printer: Printer,
    /// Of the operands, and of the results.
    spans: [Spans; 2],
    /// Each declared attribute, and whether it is absent or has its default value.
    attributes: Vec<(Option<Attribute>, bool)>,
    /// The attributes that the dictionary leaves out.
    hidden: Vec<&'a str>,
}

impl Writing<'_> {
    fn types(&self, slots: &[Slot]) -> Types {
        let own = |slot: &Slot| {
            let span = self.spans[slot.side as usize][slot.index].clone();
            Types::from_slice(&types_of(self.op, slot.side)[span])
        };
        slots.iter().flat_map(own).collect()
    }

    fn is_present(&self, anchor: &Element) -> Result<bool> {
        Ok(match *anchor {
            Element::Operand(index) => !self.spans[Side::Operand as usize][index].is_empty(),
            Element::Attribute(index) => !self.attributes[index].1,
            Element::Region(index) => self.op.region(index)?.first_block().is_some(),
            _ => !self.types(&anchor.typed()).is_empty(),
        })
    }

    fn elements(&mut self, elements: &[Element]) -> Result<()> {
        let (op, ctx, fields) = (self.op, self.op.context(), &self.definition.attributes);
        for at in steps(fields, elements) {
            match &elements[at] {
                Element::Literal(text) => self.printer.literal(text),
                &Element::Operand(index) => {
                    let span = self.spans[Side::Operand as usize][index].clone();
                    self.printer.list(span, |raw, position| {
                        let value = op.operand(position)?.as_raw();
                        // SAFETY: the printer is an op's, and the value is live.
                        unsafe { native::mlirCorePrintOperand(raw, value) };
                        Ok(())
                    })?;
                }
                &Element::Attribute(index) => {
                    if let (Some(value), _) = self.attributes[index] {
                        let ends_in_x = ends_in_x(fields, elements, at);
                        self.printer.field(ctx, &fields[index], value, ends_in_x)?;
                    }
                }
                &Element::Region(index) => {
                    self.printer.start_item();
                    // SAFETY: the printer is an op's, and the region is live.
                    unsafe {
                        native::mlirCorePrintRegion(self.printer.raw, op.region(index)?.as_raw())
                    };
                }
                &Element::Successor(index) => {
                    let block = op.successor(index)?.as_raw();
                    self.printer.start_item();
                    // SAFETY: the printer is an op's, and the block is live.
                    unsafe { native::mlirCorePrintSuccessor(self.printer.raw, block) };
                }
                Element::Types(slots) => self.printer.types(ctx, &self.types(slots))?,
                Element::FunctionType(inputs, results) => {
                    let ty = Type::function(ctx, &self.types(inputs), &self.types(results))?;
                    self.printer.types(ctx, &[ty])?;
                }
                &Element::Dictionary { keyword } => {
                    let hidden: Vec<_> = self.hidden.iter().map(string_ref).collect();
                    let (raw, op, count) = (self.printer.raw, op.as_raw(), hidden.len());
                    // SAFETY: the printer is an op's, and the op and the names are live.
                    unsafe {
                        native::mlirCorePrintDictionary(raw, op, hidden.as_ptr(), count, keyword)
                    };
                }
                Element::Optional(anchor, inner) => {
                    if self.is_present(&inner[*anchor])? {
                        self.elements(inner)?;
                    }
                }
            }
        }
        Ok(())
    }
}
