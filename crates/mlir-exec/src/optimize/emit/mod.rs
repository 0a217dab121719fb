//! Writes functions as MLIR text, from values that compute like numbers.
//!
//! Only numbers, fixed names and printed builtin types reach the text.

mod control;
mod memory;
mod value;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::Write;

use value::Name;
pub(super) use value::{Operand, Value};

use super::model::Ty;
use super::symbols;
use crate::runtime::names::REQUIRE;

/// A function being written.
#[derive(Default)]
struct Function {
    /// The first SSA number that it defines; smaller ones belong to the enclosing function.
    first: u32,
    /// Constants, stack slots and captured values, which go before all else.
    prologue: String,
    /// The open regions, innermost last.
    regions: Vec<String>,
    constants: HashMap<String, u32>,
    captured: Vec<(u32, Ty)>,
}

/// Writes one entry function, and the tasks that it starts.
pub(super) struct Emitter {
    name: String,
    next: Cell<u32>,
    open: RefCell<Vec<Function>>,
    finished: RefCell<String>,
    /// Whether arrays bound the length of every loop, so that the innermost ones end soon.
    is_bounded: bool,
    /// How deep the loops nest that were written since the loop around them began.
    height: Cell<u32>,
}

fn type_text(ty: Ty, lanes: u32) -> String {
    if lanes == 1 {
        ty.to_string()
    } else {
        format!("vector<{lanes}x{ty}>")
    }
}

fn join<T>(items: impl IntoIterator<Item = T>, text: impl Fn(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

fn names(values: &[Value<'_>]) -> String {
    join(values, |value| value.to_string())
}

fn types(values: &[Value<'_>]) -> String {
    join(values, |value| value.type_text())
}

impl Emitter {
    /// Begins the function `name`.
    pub fn new(name: &str, is_bounded: bool) -> Self {
        let entry = Function {
            regions: vec![String::new()],
            ..Function::default()
        };
        Self {
            name: name.to_owned(),
            next: Cell::new(0),
            open: RefCell::new(vec![entry]),
            finished: RefCell::default(),
            is_bounded,
            height: Cell::new(0),
        }
    }

    /// The text of all the functions. `parameters` are the entry's, each as `%name: type`.
    pub fn finish(&self, parameters: &[String]) -> String {
        let Function {
            prologue, regions, ..
        } = self.open.borrow_mut().pop().expect("the entry is open");
        let (tasks, name, parameters) = (self.finished.borrow(), &self.name, parameters.join(", "));
        format!(
            "{tasks}func.func private @{name}({parameters}) {{\n{prologue}{}return\n}}\n",
            regions[0]
        )
    }

    fn current<T>(&self, edit: impl FnOnce(&mut Function) -> T) -> T {
        edit(
            self.open
                .borrow_mut()
                .last_mut()
                .expect("a function is open"),
        )
    }

    fn number(&self) -> u32 {
        self.next.replace(self.next.get() + 1)
    }

    /// A value whose definition the caller writes.
    pub fn fresh(&self, ty: Ty, lanes: u32) -> Value<'_> {
        Value {
            emitter: self,
            name: Name::Ssa(self.number()),
            ty,
            lanes,
        }
    }

    pub fn line(&self, text: &str) {
        self.current(|function| {
            let region = function.regions.last_mut().expect("a region is open");
            region.push_str(text);
            region.push('\n');
        });
    }

    /// Writes an operation with one result.
    pub fn define(&self, ty: Ty, lanes: u32, text: &str) -> Value<'_> {
        let result = self.fresh(ty, lanes);
        self.line(&format!("{result} = {text}"));
        result
    }

    /// Writes an operation in generic form. Scalar operands are repeated across the lanes.
    pub fn apply<'e>(
        &'e self,
        name: &str,
        properties: &str,
        operands: &[Value<'e>],
        ty: Ty,
    ) -> Value<'e> {
        let lanes = operands
            .iter()
            .map(|operand| operand.lanes)
            .max()
            .unwrap_or(1);
        let operands: Vec<_> = operands
            .iter()
            .map(|operand| operand.splat(lanes))
            .collect();
        let (names, types, result) = (names(&operands), types(&operands), type_text(ty, lanes));
        let properties = if properties.is_empty() {
            String::new()
        } else {
            format!("<{{{properties}}}>")
        };
        self.define(
            ty,
            lanes,
            &format!("\"{name}\"({names}) {properties} : ({types}) -> {result}"),
        )
    }

    /// Calls an LLVM intrinsic that has no operation of its own.
    pub fn intrinsic<'e>(
        &'e self,
        name: &str,
        operands: &[Value<'e>],
        ty: Ty,
        lanes: u32,
    ) -> Value<'e> {
        let (names, types, result) = (names(operands), types(operands), type_text(ty, lanes));
        self.define(
            ty,
            lanes,
            &format!("llvm.call_intrinsic \"{name}\"({names}) : ({types}) -> {result}"),
        )
    }

    /// Calls a function of the runtime that takes nothing.
    pub fn ask_runtime(&self, symbol: &str, ty: Ty) -> Value<'_> {
        self.define(ty, 1, &format!("llvm.call @{symbol}() : () -> {ty}"))
    }

    /// Ends the call. The `details` are the site and the two values for its message.
    pub fn fail<'e>(&'e self, details: &[Value<'e>]) {
        let (never, details) = (self.flag(false), names(details));
        self.line(&format!(
            "func.call @{REQUIRE}({never}, {details}) : (i1, i64, i64, i64) -> ()"
        ));
    }

    pub fn int(&self, value: i64) -> Value<'_> {
        self.int_of(Ty::I64, value)
    }

    pub fn flag(&self, value: bool) -> Value<'_> {
        self.int_of(Ty::BOOL, value.into())
    }

    pub fn int_of(&self, ty: Ty, value: i64) -> Value<'_> {
        let unused = if let Ty::Int(bits) = ty { 64 - bits } else { 0 };
        Value {
            emitter: self,
            name: Name::Int(value << unused >> unused),
            ty,
            lanes: 1,
        }
    }

    pub fn float(&self, ty: Ty, value: f64) -> Value<'_> {
        Value {
            emitter: self,
            name: Name::Float(value),
            ty,
            lanes: 1,
        }
    }

    pub fn zero(&self, ty: Ty) -> Value<'_> {
        if ty.is_int() {
            self.int_of(ty, 0)
        } else {
            self.float(ty, 0.0)
        }
    }

    /// A vector of the given integers.
    pub fn ints(&self, ty: Ty, values: impl ExactSizeIterator<Item = i64>) -> Value<'_> {
        let lanes = values.len() as u32;
        let list = join(values, |value| value.to_string());
        let number = self.constant(format!("dense<[{list}]> : {}", type_text(ty, lanes)));
        Value {
            emitter: self,
            name: Name::Ssa(number),
            ty,
            lanes,
        }
    }

    /// 0, 1, 2 and so on.
    pub fn lane_numbers(&self, ty: Ty, lanes: u32) -> Value<'_> {
        self.ints(ty, (0..lanes).map(i64::from))
    }

    fn constant(&self, attribute: String) -> u32 {
        self.current(|function| {
            *function
                .constants
                .entry(attribute)
                .or_insert_with_key(|attribute| {
                    let number = self.number();
                    _ = writeln!(function.prologue, "%v{number} = arith.constant {attribute}");
                    number
                })
        })
    }

    /// Notes a use, so that a task captures what it takes from the function that starts it.
    fn mention(&self, number: u32, ty: Ty) {
        self.current(|function| {
            if number < function.first && !function.captured.contains(&(number, ty)) {
                function.captured.push((number, ty));
            }
        });
    }

    /// Memory in the current function's frame, aligned to a cache line.
    pub fn stack(&self, bytes: i64) -> Value<'_> {
        let slot = self.fresh(Ty::Pointer, 1);
        let size = self.int(bytes);
        let line = format!(
            "{slot} = llvm.alloca {size} x i8 {{alignment = 64 : i64}} : (i64) -> !llvm.ptr\n"
        );
        self.current(|function| function.prologue.push_str(&line));
        slot
    }

    /// Writes the body of another function.
    fn function<T>(&self, write: impl FnOnce() -> T) -> (Function, T) {
        self.open.borrow_mut().push(Function {
            first: self.next.get(),
            regions: vec![String::new()],
            ..Function::default()
        });
        let result = write();
        (
            self.open.borrow_mut().pop().expect("the function is open"),
            result,
        )
    }

    /// Runs `body` in a function of its own, where no other code competes for the registers.
    ///
    /// It may use scalars from outside, but not vectors.
    pub fn apart(&self, body: impl FnOnce()) {
        let Function {
            prologue,
            regions,
            captured,
            ..
        } = self.function(body).0;
        let name = format!("{}.part{}", self.name, self.number());
        let value = |&(number, ty): &(u32, Ty)| Value {
            emitter: self,
            name: Name::Ssa(number),
            ty,
            lanes: 1,
        };
        let arguments: Vec<_> = captured.iter().map(value).collect();
        let parameters = join(&arguments, |value| format!("{value}: {}", value.ty));
        _ = writeln!(
            self.finished.borrow_mut(),
            "llvm.func internal @{name}({parameters}) attributes {{no_inline}} {{\n{prologue}{}llvm.return\n}}",
            regions[0]
        );
        self.line(&format!(
            "llvm.call @{name}({}) : ({}) -> ()",
            names(&arguments),
            types(&arguments)
        ));
    }

    /// Runs `task` on the thread pool, over pieces of `0..count`. One item takes about `cycles`.
    ///
    /// The task may use scalars from outside, but not vectors.
    pub fn parallel<'e>(
        &'e self,
        count: Value<'e>,
        cycles: Value<'e>,
        task: impl FnOnce(Value<'e>, Value<'e>),
    ) {
        let (function, [start, end]) = self.function(|| {
            let range = [(); 2].map(|()| self.fresh(Ty::I64, 1));
            task(range[0], range[1]);
            range
        });
        let Function {
            first,
            prologue,
            regions,
            captured,
            ..
        } = function;

        let name = format!("{}.task{first}", self.name);
        let mut text = format!(
            "llvm.func internal @{name}(%captures: !llvm.ptr, {start}: i64, {end}: i64) {{\n"
        );
        let captures = self.stack(8 * captured.len().max(1) as i64);
        for (slot, &(number, ty)) in captured.iter().enumerate() {
            _ = writeln!(
                text,
                "%slot{slot} = llvm.getelementptr %captures[{slot}] : (!llvm.ptr) -> !llvm.ptr, i64"
            );
            _ = writeln!(
                text,
                "%v{number} = llvm.load %slot{slot} : !llvm.ptr -> {ty}"
            );
            let value = Value {
                emitter: self,
                name: Name::Ssa(number),
                ty,
                lanes: 1,
            };
            captures.offset(Ty::I64, slot as i64).store(value, None);
        }
        _ = writeln!(
            self.finished.borrow_mut(),
            "{text}{prologue}{}llvm.return\n}}",
            regions[0]
        );

        let address = self.define(
            Ty::Pointer,
            1,
            &format!("llvm.mlir.addressof @{name} : !llvm.ptr"),
        );
        let arguments = [address, captures, count, cycles];
        self.line(&format!(
            "llvm.call @{}({}) : ({}) -> ()",
            symbols::PARALLEL,
            names(&arguments),
            types(&arguments)
        ));
    }
}
