//! Writes functions as LLVM IR, from values that compute like numbers.
//!
//! Only numbers and fixed names reach the text.

mod control;
mod instructions;
mod memory;
mod value;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use mlir_runtime::abi::{PARALLEL_CYCLES, names};
use value::Name;
pub(super) use value::{Operand, Value};

use crate::model::Ty;

/// Functions in LLVM IR. It displays as a module.
#[derive(Clone, Default)]
pub(crate) struct Functions {
    definitions: String,
    declarations: BTreeSet<String>,
}

impl Functions {
    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.definitions += &other.definitions;
        self.declarations.extend(other.declarations);
    }
}

impl Display for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.declarations.iter()).try_for_each(|line| writeln!(f, "{line}"))?;
        write!(f, "{}{}", self.definitions, control::LOOP_HINTS)
    }
}

/// A function being written.
#[derive(Default)]
struct Function {
    /// Its stack slots, which go before all else.
    prologue: String,
    text: String,
    /// The label of the block being written.
    block: u32,
}

/// Writes one entry function, and the tasks that it starts.
pub(super) struct Emitter {
    name: String,
    /// The type and the lanes of each numbered value.
    types: RefCell<Vec<(Ty, u32)>>,
    labels: Cell<u32>,
    /// The text of each constant that is not one number.
    constants: RefCell<Vec<String>>,
    function: RefCell<Function>,
    finished: RefCell<Functions>,
    /// Whether arrays bound the length of every loop, so that the innermost ones end soon.
    is_bounded: Cell<bool>,
    /// How deep the loops nest that were written since the loop around them began.
    height: Cell<u32>,
    can_fail: Cell<bool>,
    /// Whether the processor has mask registers.
    pub has_masks: bool,
    /// Whether its registers are two halves of 16 bytes, between which shuffles are slow.
    pub has_halves: bool,
}

fn type_text(ty: Ty, lanes: u32) -> impl Display {
    fmt::from_fn(move |f| match ty {
        _ if lanes > 1 => write!(f, "<{lanes} x {}>", type_text(ty, 1)),
        Ty::I64 => f.write_str("i64"),
        Ty::Int(bits) => write!(f, "i{bits}"),
        Ty::F16 => f.write_str("half"),
        Ty::BF16 => f.write_str("bfloat"),
        Ty::F32 => f.write_str("float"),
        Ty::F64 => f.write_str("double"),
        Ty::C32 => f.write_str("{ float, float }"),
        Ty::C64 => f.write_str("{ double, double }"),
        Ty::Pointer => f.write_str("ptr"),
    })
}

/// Values, each after its type.
fn typed<'e>(values: impl AsRef<[Value<'e>]>) -> impl Display {
    fmt::from_fn(move |f| {
        let mut values = values.as_ref().iter();
        values.next().map_or(Ok(()), |first| first.typed().fmt(f))?;
        values.try_for_each(|value| write!(f, ", {}", value.typed()))
    })
}

fn join<T>(items: impl IntoIterator<Item = T>, text: impl Fn(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

impl Emitter {
    /// Begins the function `name`.
    pub fn new(name: &str, is_bounded: bool, target: &crate::Target) -> Self {
        Self {
            name: name.to_owned(),
            types: RefCell::default(),
            labels: Cell::new(0),
            constants: RefCell::default(),
            function: RefCell::default(),
            finished: RefCell::default(),
            is_bounded: is_bounded.into(),
            height: Cell::new(0),
            can_fail: Cell::new(false),
            has_masks: target.has_masks,
            has_halves: target.vector_bytes == 32,
        }
    }

    /// All the functions. `parameters` are the entry's.
    pub fn finish(&self, parameters: &[Value<'_>], may_inline: bool) -> Functions {
        let inlining = if may_inline { "" } else { "noinline" };
        let head = format!(
            "void @{}({}) nounwind {inlining}",
            self.name,
            typed(parameters)
        );
        self.close(&head, self.function.take());
        self.finished.take()
    }

    fn close(&self, head: &str, Function { prologue, text, .. }: Function) {
        let definitions = &mut self.finished.borrow_mut().definitions;
        _ = writeln!(
            definitions,
            "define {head} {{\nb0:\n{prologue}{text}ret void\n}}"
        );
    }

    /// Whether the code may end its call with an error.
    pub fn can_fail(&self) -> bool {
        self.can_fail.get()
    }

    /// A parameter, or another value whose definition the caller writes.
    pub fn fresh(&self, ty: Ty, lanes: u32) -> Value<'_> {
        let mut types = self.types.borrow_mut();
        types.push((ty, lanes));
        self.value(Name::Numbered(types.len() as u32 - 1), ty, lanes)
    }

    fn value(&self, name: Name, ty: Ty, lanes: u32) -> Value<'_> {
        Value {
            emitter: self,
            name,
            ty,
            lanes,
        }
    }

    fn line(&self, text: fmt::Arguments<'_>) {
        _ = writeln!(self.function.borrow_mut().text, "{text}");
    }

    /// Writes an instruction with a result.
    fn define(&self, ty: Ty, lanes: u32, text: fmt::Arguments<'_>) -> Value<'_> {
        let result = self.fresh(ty, lanes);
        self.line(format_args!("{result} = {text}"));
        result
    }

    fn declare(&self, declaration: String) {
        self.finished.borrow_mut().declarations.insert(declaration);
    }

    /// The symbol `name`, of data that another object defines.
    pub fn external(&self, name: &str) -> Value<'_> {
        self.declare(format!("@{name} = external global i8"));
        self.constant(format!("@{name}"), Ty::Pointer, 1)
    }

    /// The symbol `name`, of a function with these parameters. LLVM declares its intrinsics itself.
    fn callee(&self, name: &str, arguments: &[Value<'_>], result: impl Display) -> impl Display {
        if !name.starts_with("llvm.") {
            let types = join(arguments, |argument| argument.type_text().to_string());
            self.declare(format!("declare {result} @{name}({types})"));
        }
        fmt::from_fn(move |f| write!(f, "{result} @{name}({})", typed(arguments)))
    }

    pub fn call<'e>(
        &'e self,
        name: &str,
        arguments: &[Value<'e>],
        ty: Ty,
        lanes: u32,
    ) -> Value<'e> {
        let callee = self.callee(name, arguments, type_text(ty, lanes));
        self.define(ty, lanes, format_args!("call {callee}"))
    }

    /// Calls a function that returns nothing.
    pub fn perform(&self, name: &str, arguments: &[Value<'_>]) {
        self.line(format_args!(
            "call {}",
            self.callee(name, arguments, "void")
        ));
    }

    pub fn perform_indirectly(&self, function: Value<'_>, arguments: &[Value<'_>]) {
        self.line(format_args!("call void {function}({})", typed(arguments)));
    }

    /// Ends the call unless `ok`. The `details` are the site and the two values for its message.
    pub fn require<'e>(&'e self, ok: Value<'e>, details: [Value<'e>; 3]) {
        self.can_fail.set(true);
        self.perform(names::REQUIRE, &[&[ok], &details[..]].concat());
    }

    pub fn int(&self, value: i64) -> Value<'_> {
        self.int_of(Ty::I64, value)
    }

    pub fn flag(&self, value: bool) -> Value<'_> {
        self.int_of(Ty::BOOL, value.into())
    }

    pub fn int_of(&self, ty: Ty, value: i64) -> Value<'_> {
        let unused = if let Ty::Int(bits) = ty { 64 - bits } else { 0 };
        self.value(Name::Int(value << unused >> unused), ty, 1)
    }

    pub fn float(&self, ty: Ty, value: f64) -> Value<'_> {
        self.value(Name::Float(value), ty, 1)
    }

    pub fn zero(&self, ty: Ty) -> Value<'_> {
        match ty {
            Ty::Int(_) | Ty::Pointer => self.int_of(ty, 0),
            _ => self.float(ty, 0.0),
        }
    }

    /// A vector of the given integers.
    pub fn ints(&self, ty: Ty, values: impl ExactSizeIterator<Item = i64>) -> Value<'_> {
        let (lanes, element) = (values.len() as u32, type_text(ty, 1));
        let list = join(values, |value| format!("{element} {value}"));
        self.constant(format!("<{list}>"), ty, lanes)
    }

    /// 0, 1, 2 and so on.
    pub fn lane_numbers(&self, ty: Ty, lanes: u32) -> Value<'_> {
        self.ints(ty, (0..lanes).map(i64::from))
    }

    fn constant(&self, text: String, ty: Ty, lanes: u32) -> Value<'_> {
        let mut constants = self.constants.borrow_mut();
        constants.push(text);
        self.value(Name::Constant(constants.len() - 1), ty, lanes)
    }

    /// Memory in the current function's frame, aligned to a cache line.
    pub fn stack(&self, bytes: i64) -> Value<'_> {
        self.stack_aligned(bytes, 64)
    }

    fn stack_aligned(&self, bytes: i64, alignment: i64) -> Value<'_> {
        let (slot, prologue) = (
            self.fresh(Ty::Pointer, 1),
            &mut self.function.borrow_mut().prologue,
        );
        _ = writeln!(
            prologue,
            "{slot} = alloca [{bytes} x i8], align {alignment}"
        );
        slot
    }

    /// Stores scalars on the stack, one in each 64-bit word.
    pub fn record<'e>(&'e self, words: &[Value<'e>]) -> Value<'e> {
        let record = self.stack_aligned(8 * words.len().max(1) as i64, 8);
        for (index, &word) in (0_i64..).zip(words) {
            record.offset(Ty::I64, index).store(word, None);
        }
        record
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
        let is_small = (count * cycles).lt(PARALLEL_CYCLES as i64) | count.lt(2);
        if is_small.known().is_some_and(|small| small != 0) {
            return self.when(count.gt(0), || task(self.int(0), count));
        }
        self.can_fail.set(true);
        let first = self.types.borrow().len();
        let [record, start, end] = [Ty::Pointer, Ty::I64, Ty::I64].map(|ty| self.fresh(ty, 1));
        let outer = self.function.take();
        task(start, end);
        let mut function = self.function.take();
        let captured = self.values_before(first, &function.text);
        for (index, value) in (0_i64..).zip(&captured) {
            let word = record.offset(Ty::I64, index);
            self.line(format_args!(
                "{value} = load {}, ptr {word}",
                value.type_text()
            ));
        }
        function.prologue += &self.function.replace(outer).text;
        let name = format!("@{}.task{first}", self.name);
        let parameters = typed([record, start, end]);
        self.close(
            &format!("internal void {name}({parameters}) nounwind noinline"),
            function,
        );

        let (task, record) = (self.constant(name, Ty::Pointer, 1), self.record(&captured));
        self.branch(
            is_small & count.gt(0),
            || self.perform_indirectly(task, &[record, self.int(0), count]),
            || self.perform(names::PARALLEL, &[task, record, count, cycles]),
        );
    }

    /// The values in `text` whose numbers are below `first`.
    fn values_before(&self, first: usize, text: &str) -> Vec<Value<'_>> {
        let number = |rest: &str| {
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        let numbers = text.split("%v").skip(1).filter_map(number);
        let numbers: BTreeSet<usize> = numbers.filter(|&number| number < first).collect();
        let value = |number: usize| {
            let (ty, lanes) = self.types.borrow()[number];
            debug_assert_eq!(lanes, 1, "a task captures only scalars");
            self.value(Name::Numbered(number as u32), ty, lanes)
        };
        numbers.into_iter().map(value).collect()
    }
}
