//! Writes the schedules that [`plan`](crate::plan) chose, as LLVM IR.
//!
//! A kernel becomes a *launcher*, which joins the program's own code and tests the guards, and the
//! *pieces* that the launcher calls. Each piece is compiled by itself, and is named after its text.

mod arguments;
mod bands;
mod chain;
mod contraction;
mod emit;
mod math;
mod pairs;
mod search;
mod short;
mod stage;
mod tasks;
mod timing;
mod traversal;
mod vectorize;
mod walk;
mod windows;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arguments::{Codegen, Sizes};
pub(crate) use emit::Functions;
use emit::{Emitter, Value};
use mlir_runtime::abi::names;
use traversal::{fold_loops, write_sums};
use vectorize::Frame;

use crate::Options;
use crate::model::{Inputs, Kernel, Nest, Ty};
use crate::plan::{Choice, Plan, Schedule};
use crate::report::Label;

/// One function with its tasks, as a module of its own. It refers only to the runtime and to libm.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Piece {
    /// A hash of all that shapes its machine code.
    pub key: String,
    /// LLVM IR that defines [`Piece::ENTRY`].
    pub text: Arc<String>,
    /// Whether its loops look for an interrupt.
    pub polls: bool,
    /// Whether it is compiled with the program. Others wait for the first call that needs them.
    pub is_likely: bool,
    /// With one, it has debug information, and only its own kernel uses it.
    pub label: Option<Label>,
}

impl Piece {
    /// The function in its text. Its object file has that as [`symbol`](Self::symbol).
    pub const ENTRY: &str = "kernel";

    /// The name of its function in the program.
    pub fn symbol(&self) -> String {
        match &self.label {
            Some(label) => format!("{}.{}", label.name, &self.key[..16]),
            None => format!("mlir_exec.piece.{}", self.key),
        }
    }

    /// The name of the [`Deferred`](mlir_runtime::abi::Deferred) that stands for it.
    pub fn deferred_symbol(&self) -> String {
        format!("mlir_exec.deferred.{}", self.key)
    }
}

/// The code of a program's kernels.
#[derive(Default)]
pub(crate) struct Generated {
    pub launchers: Functions,
    /// By key.
    pub pieces: BTreeMap<String, Piece>,
    /// The launchers of kernels that are known to run long, and of those that are inlined.
    pub long: Vec<String>,
    pub inlined: Vec<String>,
}

struct Pieces<'a> {
    options: &'a Options,
    label: Option<&'a Label>,
    written: &'a mut BTreeMap<String, Piece>,
    start: &'a mut dyn FnMut(&Piece),
    /// Whether any of them can end its call with an error.
    can_fail: bool,
    /// Whether any of them waits for a call to compile it, which can fail too.
    has_unlikely: bool,
}

type Body<'a> = dyn for<'e> Fn(&'e Codegen<'e>, [Value<'e>; 2]) + 'a;

impl Pieces<'_> {
    /// Writes a piece that takes the record of the kernel's arguments, and one more address. `body` gets both.
    fn write(
        &mut self,
        kernel: &Kernel,
        sizes: Sizes,
        inputs: &Inputs,
        is_likely: bool,
        body: &Body<'_>,
    ) -> &Piece {
        let target = &self.options.target;
        let emitter = emitter_for(Piece::ENTRY, kernel, target);
        let parameters = [(); 2].map(|()| emitter.fresh(Ty::Pointer, 1));
        body(
            &Codegen::of_record(parameters[0], target, kernel, sizes, inputs),
            parameters,
        );
        let text = emitter.finish(&parameters, false).to_string();
        // The driver of a product polls between its parts.
        let polls = self.options.polls && sizes == Sizes::Particular;
        self.can_fail |= emitter.can_fail() || polls || sizes == Sizes::General;
        self.has_unlikely |= !is_likely;
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(format!("{target} {polls} {:?}\n", self.label).as_bytes())
            .update(text.as_bytes());
        let key = hasher.finalize().to_hex()[..32].to_owned();
        let piece = (self.written.entry(key.clone())).or_insert(Piece {
            key,
            text: text.into(),
            polls,
            is_likely: false,
            label: self.label.cloned(),
        });
        if is_likely && !piece.is_likely {
            piece.is_likely = true;
            (self.start)(piece);
        }
        piece
    }
}

fn emitter_for(name: &str, kernel: &Kernel, target: &crate::Target) -> Emitter {
    Emitter::new(name, kernel.nests.iter().all(Nest::is_bounded), target)
}

impl Generated {
    /// Adds the launcher `name`, which takes the kernel's buffers and then its scalars.
    /// `start` gets each new piece that is likely.
    pub fn add(
        &mut self,
        name: &str,
        label: Option<&Label>,
        kernel: &Kernel,
        plan: &Plan,
        options: &Options,
        start: &mut dyn FnMut(&Piece),
    ) {
        let emitter = emitter_for(name, kernel, &options.target);
        let (launcher, parameters) = Codegen::of_parameters(&emitter, &options.target, kernel);
        let launcher = launcher.for_kernel(kernel);
        let pieces = RefCell::new(Pieces {
            options,
            label,
            written: &mut self.pieces,
            start,
            can_fail: false,
            has_unlikely: false,
        });
        let arguments = (!plan.is_inlined).then(|| launcher.store_arguments());
        timing::timed(&launcher, options, || {
            let left = first_that_holds(&launcher, &plan.choices, &|choice| {
                launch(&launcher, arguments, choice, &mut pieces.borrow_mut())
            });
            if pieces.borrow().has_unlikely {
                call_deferred(&launcher, arguments, left);
            }
        });
        if pieces.borrow().can_fail || pieces.borrow().has_unlikely {
            // The failure is on record, so this only returns through the callers.
            let failed = emitter.call(names::FAILED, &[], Ty::BYTE, 1);
            emitter.require(failed.eq(0), [emitter.int(-1); 3]);
        }
        self.long.extend(plan.is_long.then(|| name.to_owned()));
        self.inlined
            .extend(plan.is_inlined.then(|| name.to_owned()));
        self.launchers
            .extend(emitter.finish(&parameters, !plan.is_long));
    }
}

/// A deferred piece that is still to be called, or null, and its second argument.
type Left<'e> = [Value<'e>; 2];

/// The last choice is the likely one. It is written first, so that its pieces can be started.
fn first_that_holds<'c, 'e>(
    launcher: &Codegen<'e>,
    choices: &'c [Choice],
    take: &dyn Fn(&'c Choice) -> Left<'e>,
) -> Left<'e> {
    let left = launcher.emitter.choose(
        !launcher.evaluate(&choices[0].guard),
        || first_that_holds(launcher, &choices[1..], take).into(),
        || take(&choices[0]).into(),
    );
    [left[0], left[1]]
}

/// All the choices share this, since calls and branches are what takes LLVM's time.
fn call_deferred<'e>(
    launcher: &Codegen<'e>,
    arguments: Option<Value<'e>>,
    [piece, parts]: Left<'e>,
) {
    let emitter = launcher.emitter;
    emitter.when(!piece.as_integer().eq(0), || {
        let arguments = [
            arguments.unwrap_or_else(|| launcher.store_arguments()),
            parts,
        ];
        let function = emitter.call(names::RESOLVE, &[piece], Ty::Pointer, 1);
        emitter.when(!function.as_integer().eq(0), || {
            emitter.perform_indirectly(function, &arguments)
        });
    });
}

/// Takes one choice. `arguments` is the record of the operands, unless the kernel is inlined.
fn launch<'e>(
    launcher: &Codegen<'e>,
    arguments: Option<Value<'e>>,
    choice: &'e Choice,
    pieces: &mut Pieces<'_>,
) -> Left<'e> {
    let (emitter, kernel, is_likely) = (launcher.emitter, &choice.kernel, choice.guard.is(true));
    let (caller, nothing) = (launcher.for_kernel(kernel), [emitter.zero(Ty::Pointer); 2]);
    let everything = Inputs {
        buffers: (0..caller.views.len()).collect(),
        scalars: (0..caller.scalars.len()).collect(),
    };
    let (piece, parts) = match &choice.schedule {
        Schedule::Blocked(blocked) => {
            let arguments = arguments.unwrap_or_else(|| caller.store_arguments());
            let parts =
                contraction::write_parts(kernel, blocked, pieces, is_likely).map(|symbol| {
                    symbol.map_or(emitter.int(0), |symbol| {
                        emitter.external(&symbol).as_integer()
                    })
                });
            // With static sizes the call is only a record of constants, and not worth a piece.
            if blocked.cycles.known().is_some() && is_likely {
                contraction::drive(&caller, blocked, arguments, parts);
                return nothing;
            }
            let drive = pieces.write(
                kernel,
                Sizes::Particular,
                &everything,
                is_likely,
                &|codegen, [arguments, table]| {
                    let parts = std::array::from_fn(|index| {
                        table.offset(Ty::I64, index as i64).load(Ty::I64, 1, None)
                    });
                    contraction::drive(codegen, blocked, arguments, parts)
                },
            );
            (drive, emitter.record(&parts))
        }
        Schedule::Nothing => return nothing,
        schedule if arguments.is_none() => {
            run(&caller, schedule);
            return nothing;
        }
        schedule => {
            let piece = pieces.write(
                kernel,
                Sizes::Particular,
                &everything,
                is_likely,
                &|codegen, _| run(codegen, schedule),
            );
            (piece, emitter.zero(Ty::Pointer))
        }
    };
    if !is_likely {
        return [emitter.external(&piece.deferred_symbol()), parts];
    }
    let arguments = arguments.unwrap_or_else(|| caller.store_arguments());
    emitter.perform(&piece.symbol(), &[arguments, parts]);
    nothing
}

/// Writes a schedule that needs no driver.
fn run<'e>(codegen: &'e Codegen<'e>, schedule: &Schedule) {
    let frame = |index: usize| Frame::new(codegen, &codegen.kernel.nests[index]);
    match schedule {
        Schedule::InOrder => run_in_order(&frame(0).without_hoisting()),
        Schedule::Passes(passes) => {
            (passes.iter().enumerate()).for_each(|(index, pass)| tasks::run(&frame(index), pass))
        }
        Schedule::Nothing => {}
        Schedule::Bands(bands) => bands::run(codegen, bands),
        Schedule::Chain(chain) => chain::run(codegen, chain),
        Schedule::Panels(panels) => contraction::panels::run(&frame(0), panels),
        Schedule::Tiled(tiled) => contraction::tiled::run(&frame(0), tiled),
        Schedule::Blocked(_) => unreachable!("the launcher calls the driver"),
    }
}

fn run_in_order(frame: &Frame<'_>) {
    let loops: Vec<_> = frame.nest.loops().collect();
    fold_loops(frame, &loops, &frame.spans(), &[], &|frame, _| {
        let outputs = frame.nest.accumulators();
        let sums: Vec<_> = outputs
            .map(|(output, _)| frame.read_memory(&output.access))
            .collect();
        write_sums(frame, &frame.clone().iterate(&sums));
        Vec::new()
    });
}
