//! Runs one case both ways, and compares the outcomes.

use std::collections::HashMap;
use std::fmt;

use mlir_core::{Context, Op, OpId, TypeKind, ValueOwner};
use mlir_exec::Compiler;
use mlir_interpreter::{Fault, FaultKind, Reductions, Value};

use super::{arm, host};
use crate::case::{Case, ENTRY};

pub const WRONG: &str = "wrong result";
pub const UNNOTICED: &str = "no error for";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Unoptimized,
    VectorBits(usize),
    Strict,
    Safe,
    /// As a library for this AArch64 processor, under an emulator.
    Arm(&'static str),
}

impl Setting {
    pub const ARM: [Self; 2] = [Self::Arm("generic"), Self::Arm("neoverse-n1")];

    pub fn all() -> Vec<Self> {
        [&Self::native()[..], &Self::ARM].concat()
    }

    pub fn native() -> Vec<Self> {
        let mut all = vec![Self::Unoptimized, Self::VectorBits(128)];
        #[cfg(target_arch = "x86_64")]
        {
            all.extend(is_x86_feature_detected!("avx2").then_some(Self::VectorBits(256)));
            all.extend(is_x86_feature_detected!("avx512f").then_some(Self::VectorBits(512)));
        }
        all.extend([Self::Strict, Self::Safe]);
        all
    }

    fn compiler(self) -> Compiler {
        let compiler = Compiler::new().checked(true);
        match self {
            Self::Unoptimized => compiler.optimize(false),
            Self::VectorBits(bits) => compiler.max_vector_bits(bits),
            Self::Strict => compiler.strict(true),
            Self::Safe => compiler,
            Self::Arm(cpu) => compiler.target("aarch64-linux-gnu").cpu(cpu),
        }
    }

    fn reductions(self) -> Reductions {
        if self == Self::Strict {
            Reductions::InOrder
        } else {
            Reductions::Reordered
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Agreed,
    BothFailed,
    /// Nothing says what the program must do.
    Skipped(String),
    Failed(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agreed => write!(f, "agreed"),
            Self::BothFailed => write!(f, "both gave an error"),
            Self::Skipped(why) => write!(f, "skipped, {why}"),
            Self::Failed(why) => write!(f, "failed, {why}"),
        }
    }
}

impl Verdict {
    pub fn parse(text: &str) -> Self {
        match text.split_once(", ") {
            Some(("skipped", why)) => Self::Skipped(why.into()),
            Some((_, why)) => Self::Failed(why.into()),
            None if text == Self::Agreed.to_string() => Self::Agreed,
            None => Self::BothFailed,
        }
    }

    /// What stays the same while a failure shrinks: the first words, without its details.
    pub fn kind(&self) -> String {
        let text = self
            .to_string()
            .lines()
            .take(2)
            .collect::<Vec<_>>()
            .join(" ");
        let words = text.split(';').next().unwrap_or_default().split(' ');
        let plain = words
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit() || "<>[]%".contains(c)));
        plain.take(24).collect::<Vec<_>>().join(" ")
    }
}

/// The results, and then the arguments as the call left them.
type Outcome = Result<Vec<Value>, Fault>;

/// Calls a function on new copies of the case's arguments.
pub fn interpret(function: Op, case: &Case, reductions: Reductions) -> Outcome {
    let ctx = function.context();
    let arguments = case.arguments.iter().zip(function.body()?.arguments()).map(
        |(argument, parameter)| match (argument.value(ctx), parameter.ty().shape(ctx)) {
            (array, Ok(Some(_))) => array,
            (scalar, _) => Value::Scalar(scalar.numbers()[0]),
        },
    );
    let arguments = Vec::from_iter(arguments);
    Ok([
        mlir_interpreter::run(function, &arguments, reductions)?,
        arguments,
    ]
    .concat())
}

pub struct Judge {
    pub case: Case,
    ctx: Box<Context>,
    module: mlir_core::Result<OpId>,
    outcomes: HashMap<bool, Outcome>,
}

impl Judge {
    pub fn new(case: Case) -> Self {
        let mut ctx = Context::new();
        let module = ctx.parse_module(&case.source);
        Self {
            case,
            ctx,
            module,
            outcomes: HashMap::new(),
        }
    }

    pub fn verdict(&mut self, setting: Setting) -> Verdict {
        let function = match &self.module {
            Ok(module) => self.ctx.op(*module).unwrap().lookup_symbol(ENTRY).unwrap(),
            Err(error) => return Verdict::Failed(format!("invalid program: {error}")),
        };
        eprintln!("while interpreting");
        let reductions = setting.reductions();
        let outcome = self.outcomes.entry(reductions == Reductions::InOrder);
        let expected = &*outcome.or_insert_with(|| interpret(function, &self.case, reductions));
        match expected.as_ref().map_err(|fault| (fault.kind, fault)) {
            Err((FaultKind::Unsupported, fault)) => {
                return Verdict::Failed(format!("not interpreted: {fault}"));
            }
            Err((kind @ (FaultKind::Undefined | FaultKind::TooLong), fault)) => {
                return Verdict::Skipped(format!(
                    "{kind:?} in {}",
                    fault.message.replacen(':', ";", 1)
                ));
            }
            _ => {}
        }
        let program_kind = if expected.is_ok() { "sound" } else { "failing" };
        eprintln!("while compiling a {program_kind} program");
        let call_here = || {
            let (compiler, source) = (setting.compiler(), self.case.source.as_str());
            let is_refused = |error: &mlir_exec::Error| error.message().contains("compiled safely");
            let program = match (setting == Setting::Safe).then(|| compiler.compile_safe(source)) {
                Some(program) if !program.as_ref().is_err_and(is_refused) => program,
                // SAFETY: the interpreter met no undefined behaviour, but for what `checked` must catch.
                _ => unsafe { compiler.compile(source) },
            };
            eprintln!("while calling a {program_kind} program");
            match program.and_then(|program| program.kernel(ENTRY)) {
                Ok(kernel) => host::call(&kernel, &self.ctx, &self.case.arguments)
                    .map_err(|error| format!("error from the call: {error}")),
                Err(error) => Err(format!("error from the compiler: {error}")),
            }
        };
        let actual = match setting {
            Setting::Arm(_) => arm::call(&setting.compiler(), function, &self.case),
            _ => call_here(),
        };
        match (expected, actual) {
            (Ok(expected), Ok(actual)) => difference(expected, &actual)
                .map_or(Verdict::Agreed, |why| {
                    Verdict::Failed(format!("{WRONG}; {why}"))
                }),
            (Ok(_), Err(why)) => Verdict::Failed(why),
            (Err(_), Err(_)) => Verdict::BothFailed,
            (Err(fault), Ok(_))
                if fault
                    .op
                    .is_some_and(|op| is_needed(self.ctx.op(op).unwrap())) =>
            {
                Verdict::Failed(format!(
                    "{UNNOTICED} {:?} in {}",
                    fault.kind,
                    fault.message.replacen(':', ";", 1)
                ))
            }
            (Err(_), Ok(_)) => Verdict::Skipped("the failing op may be dead".into()),
        }
    }
}

fn difference(expected: &[Value], actual: &host::Outputs) -> Option<String> {
    if let Some(argument) = actual.strayed {
        return Some(format!(
            "memory between the elements of argument {argument} changed"
        ));
    }
    expected
        .iter()
        .zip(&actual.values)
        .enumerate()
        .find_map(|(at, (expected, value))| {
            let name = at
                .checked_sub(actual.results)
                .map_or(format!("result {at}"), |at| format!("argument {at}"));
            if expected.shape() != value.shape() {
                return Some(format!(
                    "{name} has the shape {:?}, not {:?}",
                    value.shape(),
                    expected.shape()
                ));
            }
            let mut pairs = expected
                .numbers()
                .into_iter()
                .zip(value.numbers())
                .enumerate();
            let (position, (expected, got)) =
                pairs.find(|(_, (expected, got))| !expected.admits(*got))?;
            Some(format!(
                "element {position} of {name} is {got}, not {expected}"
            ))
        })
}

/// Whether the caller surely sees what an op does, so that no optimization may drop it.
fn is_needed(op: Op) -> bool {
    let is_entry = |op: Op| op.symbol_name() == Some(ENTRY);
    let is_parameter = |value: mlir_core::Value| {
        matches!(value.owner(), ValueOwner::Argument(block, _) if is_entry(block.owner()))
            && matches!(value.ty().kind(op.context()), Ok(TypeKind::MemRef { .. }))
    };
    if op.result_count() == 0 {
        let written = match op.name() {
            "memref.store"
            | "affine.store"
            | "vector.store"
            | "vector.transfer_write"
            | "memref.copy" => op.operand(1).ok(),
            name if name.starts_with("linalg.") => op.operands().last(),
            _ => None,
        };
        return written.is_some_and(is_parameter);
    }
    op.results().flat_map(|result| result.uses()).any(|used| {
        let parent = used.user.parent().unwrap();
        match used.user.name() {
            "func.return" => is_entry(parent),
            "linalg.yield" | "tensor.yield" => used.user.operand_count() == 1 && is_needed(parent),
            _ => false,
        }
    })
}
