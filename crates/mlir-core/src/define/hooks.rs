//! The functions that MLIR calls. Each enters a sandbox, so no error or panic reaches C++.
//!
//! # Safety
//! Each gets the definition that was registered for it, which the registry keeps, and live handles of
//! that registry's context. Every block around an op is in an op, and the context is on one thread.

use super::native::{self, Definition, Hooks, List, RawParser, RawPrinter, State};
use super::op::{ANY_MEMORY, Side};
use super::registry::{Class, LoadedDialect, LoadedOp, LoadedParametric, Registry};
use super::syntax::{self, Parser, Printer};
use crate::ffi::string_ref;
use crate::native::mlirCoreComplain;
use crate::{Attribute, Error, Location, Op, Result, Severity, Type, sys};
use std::ffi::{c_int, c_void};
use std::ptr;
use std::rc::{Rc, Weak};

pub(super) static ALL: Hooks = Hooks {
    verify,
    fold,
    rewrite,
    effects,
    defaults,
    parse,
    print,
    parse_parametric,
    print_parametric,
    materialize,
};

fn live(registry: &Weak<Registry>) -> Rc<Registry> {
    let registry = registry.upgrade();
    registry.expect("the registry outlives the MLIR context")
}

/// # Safety
/// The definition must be an op's.
unsafe fn of_op<'a>(definition: Definition) -> (&'a LoadedOp, Rc<Registry>) {
    // SAFETY: the caller's promise, and the module's.
    let loaded = unsafe { &*definition.cast::<LoadedOp>() };
    (loaded, live(&loaded.registry))
}

impl Registry {
    /// Runs a folder or a pattern, unless one has failed. Its error is kept for the end of the run.
    fn unless_failed<T>(
        self: &Rc<Self>,
        (what, name): (&str, &str),
        location: Location,
        hook: impl FnOnce() -> Result<Option<T>>,
    ) -> Option<T> {
        if self.failure.borrow().is_some() {
            return None;
        }
        hook().unwrap_or_else(|error| {
            let message = format!("{what} '{name}' failed: {}", error.message());
            let place = self.read(|ctx| ctx.diagnostic(Severity::Error, location, &message));
            self.failure.replace(Some(error.with_diagnostics(place)));
            None
        })
    }

    /// # Safety
    /// The op must be a live one of this registry's context.
    unsafe fn location_of(&self, op: sys::MlirOperation) -> Location {
        // SAFETY: the caller's promise.
        unsafe { Location::wrap(self.id, sys::mlirOperationGetLocation(op)) }
    }
}

unsafe extern "C" fn verify(definition: Definition, op: sys::MlirOperation) -> bool {
    // SAFETY: the module's promise.
    unsafe {
        let (loaded, registry) = of_op(definition);
        let verified = registry.read(|ctx| loaded.verify(Op::new(ctx, op)));
        let complain = |error: &Error| mlirCoreComplain(op, string_ref(&error.to_string()));
        verified.inspect_err(complain).is_ok()
    }
}

unsafe extern "C" fn fold(
    definition: Definition,
    op: sys::MlirOperation,
    constants: *const sys::MlirAttribute,
    results: *mut native::Folded,
) -> bool {
    // SAFETY: the module's promise.
    let (loaded, registry) = unsafe { of_op(definition) };
    let hook = || {
        registry.read(|ctx| {
            // SAFETY: the module's promise.
            let op = unsafe { Op::new(ctx, op) };
            // SAFETY: there is a null or live constant for each operand.
            let constant = |index| unsafe { Attribute::nullable(ctx.id, *constants.add(index)) };
            let constants: Vec<_> = (0..op.operand_count()).map(constant).collect();
            loaded.fold(op, &constants)
        })
    };
    // SAFETY: the module's promise. There is room for each result, and a fold gives exactly that many.
    unsafe {
        let what = ("the folder of", loaded.name);
        let folded = registry.unless_failed(what, registry.location_of(op), hook);
        folded.is_some_and(|folded| {
            results.copy_from_nonoverlapping(folded.as_ptr(), folded.len());
            true
        })
    }
}

unsafe extern "C" fn rewrite(
    definition: Definition,
    op: sys::MlirOperation,
    results: *mut sys::MlirValue,
) -> bool {
    // SAFETY: the module's promise.
    let (loaded, registry) = unsafe { of_op(definition) };
    let try_pattern = |index| {
        registry.build(|ctx, holder| {
            // SAFETY: the module's promise, and a sandbox only borrows the tree.
            let op = unsafe { ctx.op_from_raw(op) }?;
            loaded.try_pattern(ctx, (holder, op), index)
        })
    };
    let mut outcomes = (0..loaded.definition.patterns.len()).map(try_pattern);
    let hook = || outcomes.find_map(Result::transpose).transpose();
    // SAFETY: the module's promise. There is room for each result, and a pattern gives exactly that many.
    unsafe {
        let what = ("a pattern of", loaded.name);
        let values = registry.unless_failed(what, registry.location_of(op), hook);
        values.is_some_and(|values| {
            results.copy_from_nonoverlapping(values.as_ptr(), values.len());
            true
        })
    }
}

unsafe extern "C" fn effects(definition: Definition, op: sys::MlirOperation, list: List) {
    // SAFETY: the module's promise.
    let (loaded, registry) = unsafe { of_op(definition) };
    let definition = &loaded.definition;
    for (effect, part) in &definition.effects {
        // SAFETY: the list is one of effects, and an index comes from the op's own spans.
        let add = |operand, result| unsafe {
            native::mlirCoreAddEffect(list, *effect as c_int, op, operand, result)
        };
        let slot = definition.slot(part).filter(|_| part != ANY_MEMORY);
        let span = slot.and_then(|slot| {
            // SAFETY: the op is live, and only its counts and attributes are read.
            let spans =
                registry.read(|ctx| definition.spans(unsafe { Op::new(ctx, op) }, slot.side));
            Some((slot.side, spans.ok()?[slot.index].clone()))
        });
        match span {
            Some((Side::Operand, span)) => span.for_each(|index| add(index as isize, -1)),
            Some((Side::Result, span)) => span.for_each(|index| add(-1, index as isize)),
            None => add(-1, -1),
        }
    }
}

unsafe extern "C" fn defaults(definition: Definition, list: List) {
    // SAFETY: the module's promise.
    let (loaded, registry) = unsafe { of_op(definition) };
    let fields = loaded.definition.attributes.iter().enumerate();
    for (index, field) in fields.filter(|(_, field)| field.default.is_some()) {
        let default = registry.read(|ctx| {
            let default = loaded.default_of(ctx, index)?;
            default.map(|default| default.as_raw(ctx)).transpose()
        });
        // The verifier reports a default that could not be made.
        if let Ok(Some(default)) = default {
            // SAFETY: the list is one of attributes, and the default is of its context.
            unsafe { native::mlirCoreAddDefault(list, string_ref(&field.name), default) };
        }
    }
}

unsafe extern "C" fn parse(definition: Definition, parser: RawParser, state: State) -> bool {
    // SAFETY: the module's promise. The parser is an op's, and the state is that op's.
    unsafe {
        let (loaded, registry) = of_op(definition);
        let parser = Parser::new(parser);
        let parsed = registry.read(|ctx| Ok(syntax::parse_op(ctx, loaded, parser, state)));
        parser.conclude(parsed).is_some()
    }
}

unsafe extern "C" fn print(
    definition: Definition,
    raw: RawPrinter,
    op: sys::MlirOperation,
) -> bool {
    // SAFETY: the module's promise. The printer is an op's.
    unsafe {
        let (loaded, registry) = of_op(definition);
        let printed =
            registry.read(|ctx| syntax::print_op(loaded, Printer::new(raw), Op::new(ctx, op)));
        printed.unwrap_or(false)
    }
}

unsafe extern "C" fn parse_parametric(
    definition: Definition,
    parser: RawParser,
    is_type: bool,
) -> *const c_void {
    // SAFETY: the module's promise.
    let (loaded, parser) = unsafe { (&*definition.cast::<LoadedDialect>(), Parser::new(parser)) };
    let class = if is_type {
        Class::Type
    } else {
        Class::Attribute
    };
    let dialect = loaded.definition.name();
    let parsed = live(&loaded.registry)
        .read(|ctx| Ok(syntax::parse_parametric(ctx, (class, dialect), parser)));
    parser.conclude(parsed).unwrap_or(ptr::null())
}

unsafe extern "C" fn print_parametric(
    definition: Definition,
    printer: RawPrinter,
    values: sys::MlirAttribute,
) {
    // SAFETY: the module's promise.
    unsafe {
        let (loaded, printer) = (
            &*definition.cast::<LoadedParametric>(),
            Printer::new(printer),
        );
        // Only an attribute of another context could fail, and MLIR gave these.
        let _ = live(&loaded.registry).read(|ctx| {
            let parameters = Attribute::wrap(ctx.id, values).to_array(ctx)?;
            syntax::print_parametric(ctx, loaded, printer, &parameters)
        });
    }
}

unsafe extern "C" fn materialize(
    definition: Definition,
    value: sys::MlirAttribute,
    ty: sys::MlirType,
    location: sys::MlirLocation,
) -> sys::MlirOperation {
    // SAFETY: the module's promise.
    let loaded = unsafe { &*definition.cast::<LoadedDialect>() };
    let (registry, name) = (live(&loaded.registry), loaded.definition.name());
    let id = registry.id;
    // SAFETY: the module's promise.
    let (value, ty, location) = unsafe {
        let location = Location::wrap(id, location);
        (Attribute::wrap(id, value), Type::wrap(id, ty), location)
    };
    let hook = || {
        registry.build(|ctx, holder| {
            let op = loaded.materialize(ctx, holder, (value, ty, location))?;
            let op = ctx.op(op)?.as_raw();
            // SAFETY: the op is in the holder, which is destroyed next with every id inside it.
            unsafe { sys::mlirOperationRemoveFromParent(op) };
            Ok(Some(op))
        })
    };
    let made = registry.unless_failed(("folding in the dialect", name), location, hook);
    made.unwrap_or(sys::MlirOperation {
        ptr: ptr::null_mut(),
    })
}
