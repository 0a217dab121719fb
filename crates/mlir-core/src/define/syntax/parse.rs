//! Parsing by a format.

use super::check::is_open_ended;
use super::format::{Element, Format, ends_in_x, steps};
use super::parser::{Parsed, Parser, Stop, reported};
use crate::define::native::{self, Found, Operand, State};
use crate::define::op::{Field, Side, Slot};
use crate::define::registry::{Class, LoadedOp, LoadedParametric};
use crate::define::verify::Bindings;
use crate::define::{Arity, AttributeForm, OpDefinition, Trait};
use crate::ffi::string_ref;
use crate::{Attribute, AttributeKind, Context, Error, Type, TypeKind, stack};
use std::{ffi::c_void, ptr};

/// Parses what follows the dialect's name, and gives the handle of the type or attribute.
pub(in crate::define) fn parse_parametric(
    ctx: &Context,
    (class, dialect): (Class, &str),
    parser: Parser,
) -> Parsed<*const c_void> {
    let name = parser.keyword().ok_or_else(|| parser.expected("a name"))?;
    let name = format!("{dialect}.{name}");
    let loaded = ctx.registry().required_parametric(class, &name)?;
    Ok(loaded.make(ctx, &parameters(ctx, &loaded, parser)?)?)
}

fn parameters(ctx: &Context, loaded: &LoadedParametric, parser: Parser) -> Parsed<Vec<Attribute>> {
    let (fields, elements) = (&loaded.definition.parameters, &loaded.format.elements);
    let mut parameters = vec![Attribute::unit(ctx); fields.len()];
    for at in steps(fields, elements) {
        match &elements[at] {
            Element::Literal(text) => parser.expect(text)?,
            &Element::Attribute(index) => {
                let ends_in_x = ends_in_x(fields, elements, at);
                parameters[index] = value_of(ctx, &fields[index], parser, ends_in_x)?;
            }
            _ => {}
        }
    }
    Ok(parameters)
}

/// Reads an attribute or a parameter.
fn value_of(ctx: &Context, field: &Field, parser: Parser, ends_in_x: bool) -> Parsed<Attribute> {
    let AttributeForm::Defined(name) = &field.form else {
        return parser.field(ctx, field, ends_in_x);
    };
    let (start, loaded) = (
        parser.position(),
        ctx.registry().required_parametric(Class::Attribute, name)?,
    );
    let parameters = stack::with(128 << 10, || parameters(ctx, &loaded, parser))?;
    Attribute::defined(ctx, name, &parameters)
        .map_err(|error| parser.complain(start, &error.to_string()))
}

/// Parses what follows an op's name into the state.
///
/// # Safety
/// The parser must be that of an op of this definition, and the state that op's.
pub(in crate::define) unsafe fn parse_op(
    ctx: &Context,
    loaded: &LoadedOp,
    parser: Parser,
    state: State,
) -> Parsed<()> {
    let Some(format) = &loaded.format else {
        let name = loaded.name;
        let message =
            format!("has no custom syntax, so write it as \"{name}\"(...) : (...) -> (...)");
        return Err(Error::invalid(message).into());
    };
    let op = &loaded.definition;
    // SAFETY: the caller's promise. A format has each successor outside any optional group.
    unsafe { native::mlirCoreStateReserve(state, op.regions.len(), op.successors.len()) };
    let mut reading = Reading {
        ctx,
        op,
        parser,
        state,
        operands: op.operands.iter().map(|_| Vec::new()).collect(),
        types: [op.operands.len(), op.results.len()].map(|count| vec![Vec::new(); count]),
        attributes: Vec::new(),
    };
    reading.elements(&format.elements, 0)?;
    reading.finish(loaded, format)
}

/// The parts of an op so far. The parser is that op's, and the state has its regions and successors.
struct Reading<'a> {
    ctx: &'a Context,
    op: &'a OpDefinition,
    parser: Parser,
    state: State,
    operands: Vec<Vec<Operand>>,
    /// Of each operand, and of each result.
    types: [Vec<Vec<Type>>; 2],
    attributes: Vec<(&'a str, Attribute)>,
}

impl Reading<'_> {
    fn elements(&mut self, elements: &[Element], first: usize) -> Parsed<()> {
        let (ctx, op, parser) = (self.ctx, self.op, self.parser);
        for at in steps(&op.attributes, elements).skip(first) {
            match &elements[at] {
                Element::Literal(text) => parser.expect(text)?,
                &Element::Operand(index) => self.operand(index)?,
                &Element::Attribute(index) => {
                    let field = &op.attributes[index];
                    let value =
                        value_of(ctx, field, parser, ends_in_x(&op.attributes, elements, at))?;
                    self.attributes.push((&field.name, value));
                }
                &Element::Region(index) => {
                    let [isolated, table] =
                        [Trait::IsolatedFromAbove, Trait::SymbolTable].map(|one| op.has(one));
                    // SAFETY: see `Reading`.
                    reported(unsafe {
                        native::mlirCoreParseRegion(parser.0, self.state, index, isolated, table)
                    })?;
                }
                &Element::Successor(index) => {
                    // SAFETY: see `Reading`.
                    reported(unsafe {
                        native::mlirCoreParseSuccessor(parser.0, self.state, index)
                    })?
                }
                Element::Types(slots) => self.type_list(slots)?,
                Element::FunctionType(inputs, results) => self.function_type(inputs, results)?,
                &Element::Dictionary { keyword } => {
                    let dictionary = parser.dictionary(ctx, keyword)?;
                    if let AttributeKind::Dictionary(entries) = dictionary.kind(ctx)? {
                        self.attributes.extend(entries);
                    }
                }
                Element::Optional(_, inner) => {
                    let is_present = match &inner[0] {
                        Element::Literal(text) => parser.take(text),
                        &Element::Operand(index) => {
                            self.operand(index)?;
                            !self.operands[index].is_empty()
                        }
                        _ => false,
                    };
                    if is_present {
                        self.elements(inner, 1)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn operand(&mut self, index: usize) -> Parsed<()> {
        let (arity, values) = (self.op.operands[index].arity, &mut self.operands[index]);
        loop {
            let mut operand = Operand {
                position: ptr::null(),
                name: string_ref(""),
                number: 0,
            };
            // SAFETY: see `Reading`.
            match unsafe { native::mlirCoreParseOperand(self.parser.0, &mut operand) } {
                Found::One => values.push(operand),
                Found::Nothing if arity != Arity::One && values.is_empty() => return Ok(()),
                Found::Nothing => return Err(self.parser.expected("a value, such as %0")),
                Found::Mistake => return Err(Stop::Reported),
            }
            if arity != Arity::Variadic || !self.parser.take(",") {
                return Ok(());
            }
        }
    }

    /// How many types an operand or result has, unless only its types can say.
    fn count(&self, slot: Slot) -> Option<usize> {
        match (self.op.group(slot).arity, slot.side) {
            (Arity::One, _) => Some(1),
            (_, Side::Operand) => Some(self.operands[slot.index].len()),
            (_, Side::Result) => None,
        }
    }

    fn type_list(&mut self, slots: &[Slot]) -> Parsed<()> {
        let (parser, start, mut types) = (self.parser, self.parser.position(), Vec::new());
        if is_open_ended(self.op, slots) {
            types.extend(parser.ty(self.ctx, true)?);
            while !types.is_empty() && parser.take(",") {
                types.push(parser.required_type(self.ctx)?);
            }
        } else {
            for position in 0..slots.iter().filter_map(|&slot| self.count(slot)).sum() {
                if position > 0 {
                    parser.expect(",")?;
                }
                types.push(parser.required_type(self.ctx)?);
            }
        }
        self.share_out(slots, &types, start)
    }

    fn function_type(&mut self, of_inputs: &[Slot], of_results: &[Slot]) -> Parsed<()> {
        let start = self.parser.position();
        match self.parser.required_type(self.ctx)?.kind(self.ctx)? {
            TypeKind::Function { inputs, results } => {
                self.share_out(of_inputs, &inputs, start)?;
                self.share_out(of_results, &results, start)
            }
            _ => Err(self.parser.complain(start, "expected a function type")),
        }
    }

    fn share_out(
        &mut self,
        slots: &[Slot],
        mut types: &[Type],
        at: native::Position,
    ) -> Parsed<()> {
        let known: usize = slots.iter().filter_map(|&slot| self.count(slot)).sum();
        let spare = (types.len().checked_sub(known))
            .filter(|&spare| spare == 0 || is_open_ended(self.op, slots));
        let Some(spare) = spare else {
            let message = format!("expected {known} types, but found {}", types.len());
            return Err(self.parser.complain(at, &message));
        };
        for &slot in slots {
            let (own, rest) = types.split_at(self.count(slot).unwrap_or(spare));
            self.types[slot.side as usize][slot.index] = own.to_vec();
            types = rest;
        }
        Ok(())
    }

    /// Fills in the types that were not written, as far as they follow from those that were.
    fn imply_types(&mut self, format: &Format) -> Parsed<()> {
        let (ctx, op, mut bindings) = (self.ctx, self.op, Bindings::new());
        for &slot in &format.typed {
            let types = &self.types[slot.side as usize][slot.index];
            op.check_types(ctx, (slot, types), &mut bindings)?;
        }
        for slot in op.slots().filter(|slot| !format.typed.contains(slot)) {
            if let (Some(ty), Some(count)) =
                (op.implied_type(ctx, slot, &bindings)?, self.count(slot))
            {
                self.types[slot.side as usize][slot.index] = vec![ty; count];
            }
        }
        Ok(())
    }

    fn finish(mut self, loaded: &LoadedOp, format: &Format) -> Parsed<()> {
        self.imply_types(format)?;
        let (ctx, op) = (self.ctx, self.op);
        for side in [Side::Operand, Side::Result] {
            if let Some(key) = op.lengths_attribute(side) {
                let groups = self.types[side as usize].iter();
                let lengths: Vec<_> = groups.map(|types| types.len() as i32).collect();
                self.attributes
                    .push((key, Attribute::i32_array(ctx, &lengths)));
            }
        }
        let [operands, mut results] = self.types.map(|groups| groups.concat());
        let dictionary = Attribute::dictionary(ctx, &self.attributes)?.as_raw(ctx)?;
        for (operand, ty) in self.operands.iter().flatten().zip(&operands) {
            let (parser, ty) = (self.parser.0, ty.as_raw(ctx)?);
            // SAFETY: see `Reading`. This parser gave the operand.
            reported(unsafe { native::mlirCoreResolveOperand(parser, self.state, operand, ty) })?;
        }
        if format.infers_results(op) {
            results = loaded.infer(ctx, &operands, &self.attributes)?.into_vec();
        }
        let results = results.iter().map(|ty| ty.as_raw(ctx));
        let results = results.collect::<Result<Vec<_>, _>>()?;
        // SAFETY: see `Reading`. The dictionary and the types are of its context.
        unsafe {
            native::mlirCoreStateFinish(self.state, dictionary, results.as_ptr(), results.len())
        };
        Ok(())
    }
}
