//! MLIR's parser, one token, type or attribute at a time.

use crate::define::AttributeForm;
use crate::define::native::{self, Found, Position, RawParser};
use crate::define::op::Field;
use crate::ffi::{self, string_ref};
use crate::{Attribute, Context, Error, Result, Type, sys};
use std::ptr;

/// Why parsing stops.
pub(in crate::define) enum Stop {
    /// The parser has been told of the mistake.
    Reported,
    /// The mistake is to be reported at the name of what is being parsed.
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Parsed<T> = Result<T, Stop>;

pub(super) fn reported(succeeded: bool) -> Parsed<()> {
    succeeded.then_some(()).ok_or(Stop::Reported)
}

/// A parser in the middle of a call to a hook. The methods take that hook's context.
#[derive(Clone, Copy)]
pub(in crate::define) struct Parser(pub(super) RawParser);

impl Parser {
    /// # Safety
    /// The parser must be live for as long as the result is used.
    pub unsafe fn new(raw: RawParser) -> Self {
        Self(raw)
    }

    /// Reports any mistake that has not been.
    pub fn conclude<T>(self, outcome: Result<Parsed<T>>) -> Option<T> {
        match outcome {
            Ok(Ok(value)) => Some(value),
            Ok(Err(Stop::Reported)) => None,
            Ok(Err(Stop::Failed(error))) | Err(error) => {
                self.complain(ptr::null(), &error.to_string());
                None
            }
        }
    }

    pub(super) fn position(self) -> Position {
        // SAFETY: the parser is live.
        unsafe { native::mlirCoreParserPosition(self.0) }
    }

    pub(super) fn complain(self, at: Position, message: &str) -> Stop {
        // SAFETY: the parser is live, and the position is null or one that it gave.
        unsafe { native::mlirCoreParserComplain(self.0, at, string_ref(message)) };
        Stop::Reported
    }

    pub(super) fn expected(self, what: &str) -> Stop {
        self.complain(self.position(), &format!("expected {what}"))
    }

    pub(super) fn take(self, token: &str) -> bool {
        // SAFETY: the parser is live.
        unsafe { native::mlirCoreParseToken(self.0, string_ref(token)) }
    }

    pub(super) fn expect(self, token: &str) -> Parsed<()> {
        let missing = || self.expected(&format!("'{token}'"));
        self.take(token).then_some(()).ok_or_else(missing)
    }

    pub(super) fn keyword(self) -> Option<String> {
        let mut keyword = string_ref("");
        // SAFETY: the parser is live, and so is the text that the keyword lies in.
        unsafe {
            native::mlirCoreParseKeyword(self.0, &mut keyword)
                .then(|| String::from_utf8_lossy(ffi::bytes(keyword)).into_owned())
        }
    }

    pub(super) fn ty(self, ctx: &Context, optional: bool) -> Parsed<Option<Type>> {
        let mut raw = sys::MlirType { ptr: ptr::null() };
        // SAFETY: the parser is live, and makes types in this context.
        unsafe {
            match native::mlirCoreParseType(self.0, optional, &mut raw) {
                Found::Nothing => Ok(None),
                Found::One => Ok(Type::nullable(ctx.id, raw)),
                Found::Mistake => Err(Stop::Reported),
            }
        }
    }

    pub(super) fn required_type(self, ctx: &Context) -> Parsed<Type> {
        self.ty(ctx, false)?.ok_or(Stop::Reported)
    }

    pub(super) fn dictionary(self, ctx: &Context, keyword: bool) -> Parsed<Attribute> {
        // SAFETY: the parser is live, and makes attributes in this context.
        unsafe { Attribute::nullable(ctx.id, native::mlirCoreParseDictionary(self.0, keyword)) }
            .ok_or(Stop::Reported)
    }

    /// Reads an attribute of any form but `Defined`. A shape that `ends_in_x` takes the `x` that follows it.
    pub(super) fn field(self, ctx: &Context, field: &Field, ends_in_x: bool) -> Parsed<Attribute> {
        let start = self.position();
        // With a type, MLIR does not look for one after a colon.
        let ty = match &field.form {
            AttributeForm::Keyword(cases) => {
                let keyword = self.keyword().filter(|keyword| cases.contains(keyword));
                let missing = || self.complain(start, &format!("expected {}", field.form));
                return Ok(Attribute::string(ctx, keyword.ok_or_else(missing)?));
            }
            AttributeForm::Type(_) => {
                return Ok(Attribute::of_type(ctx, self.required_type(ctx)?)?);
            }
            AttributeForm::Integer => Type::i64(ctx).as_raw(ctx)?,
            AttributeForm::Float => Type::f64(ctx).as_raw(ctx)?,
            AttributeForm::String => Type::none(ctx).as_raw(ctx)?,
            _ => sys::MlirType { ptr: ptr::null() },
        };
        // SAFETY: the parser is live, and makes attributes in this context.
        let attribute = unsafe {
            let raw = match field.form {
                AttributeForm::Shape => native::mlirCoreParseIntegers(self.0, true, ends_in_x),
                AttributeForm::Integers => native::mlirCoreParseIntegers(self.0, false, false),
                AttributeForm::String if field.name == "sym_name" => {
                    native::mlirCoreParseSymbolName(self.0)
                }
                _ => native::mlirCoreParseAttribute(self.0, ty),
            };
            Attribute::nullable(ctx.id, raw).ok_or(Stop::Reported)?
        };
        let checked = field
            .form
            .check(ctx, ("the value of", &field.name), attribute);
        checked.map_err(|error| self.complain(start, &error.to_string()))?;
        Ok(attribute)
    }
}
