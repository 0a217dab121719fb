//! Pass pipelines.

use super::anchors::{self, ANY};
use super::closure_pass::{Call, PassFn, Run, closure_pass};
use super::pipeline::{self, NativePipeline, add_text};
use crate::ffi::{self, string_ref};
use crate::memory::Sink;
use crate::text::{nesting::with_room_for, print::Flags};
use crate::{Context, Error, ErrorKind, Op, OpId, PrintOptions, Result, native, stack, sys};
use std::cell::{Cell, RefCell};
use std::{fmt, ptr, rc::Rc};

type SharedPass<'a> = Rc<RefCell<Box<PassFn<'a>>>>;

enum Step<'a> {
    Pipeline(String),
    Closure(String, SharedPass<'a>),
    Nested(Box<PassManager<'a>>),
}

/// When to print the IR during a run. Set the fields of [`IrPrinting::default`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IrPrinting {
    /// Before each pass.
    pub before: bool,
    /// After each pass.
    pub after: bool,
    /// Prints after a pass only if it changed the IR.
    pub only_on_change: bool,
    /// Prints after a pass only if it failed.
    pub only_on_failure: bool,
    /// Prints the whole tree, not just the op that the pass ran on.
    pub whole_tree: bool,
    /// How to print.
    pub options: PrintOptions,
}

/// What the last run wrote, whether or not it succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassReport {
    /// The IR that [`PassManager::enable_ir_printing`] asked for.
    pub ir: String,
    /// The table that [`PassManager::enable_timing`] asked for.
    pub timing: String,
}

/// A list of passes for ops of one name. It is not tied to a context.
///
/// A pipeline with a closure in it runs on the calling thread; any other may use the thread pool.
#[must_use]
pub struct PassManager<'a> {
    anchor: String,
    steps: Vec<Step<'a>>,
    /// The closures that pipeline text may name.
    defined: Vec<(String, SharedPass<'a>)>,
    verify_each: bool,
    timing: bool,
    printing: IrPrinting,
    report: PassReport,
}

impl<'a> PassManager<'a> {
    /// An empty pipeline for ops of this name, or for any op if the name is `any`.
    pub fn new(anchor: &str) -> Self {
        Self {
            anchor: anchor.to_owned(),
            steps: Vec::new(),
            defined: Vec::new(),
            verify_each: true,
            timing: false,
            printing: IrPrinting::default(),
            report: PassReport::default(),
        }
    }

    /// Parses a pipeline inside its anchor, such as `builtin.module(func.func(cse),canonicalize)`.
    pub fn parse(text: &str) -> Result<Self> {
        let (anchor, passes) = Self::split_anchor(text)?;
        let mut manager = Self::new(anchor);
        manager.add_pipeline(passes)?;
        Ok(manager)
    }

    /// The anchor of a text that [`PassManager::parse`] takes, and the passes inside it.
    pub fn split_anchor(text: &str) -> Result<(&str, &str)> {
        let parts = text
            .trim()
            .strip_suffix(')')
            .and_then(|text| text.split_once('('));
        let (anchor, passes) = parts.filter(|(anchor, _)| !anchor.is_empty() && !anchor.contains([',', '{'])).ok_or_else(|| {
            let message = "expected the pass pipeline to be wrapped with the anchor operation type, such as 'builtin.module(...)'";
            Error::new(ErrorKind::Pipeline, message)
        })?;
        Ok((anchor.trim(), passes))
    }

    /// Adds passes written as text, such as `cse,func.func(canonicalize)`.
    pub fn add_pipeline(&mut self, text: &str) -> Result<&mut Self> {
        let mut names = self.defined.iter();
        if names.any(|(name, _)| Self::names_pass(text, name)) {
            with_room_for(text.as_bytes(), || self.add_with_defined(text))??;
        } else if !text.trim().is_empty() {
            let trial = NativePipeline::new(&self.anchor);
            with_room_for(text.as_bytes(), || {
                anchors::check_named_pipelines(text, &self.anchor)
            })??;
            // SAFETY: the pipeline is live.
            unsafe { add_text(trial.0, text) }?;
            self.steps.push(Step::Pipeline(text.to_owned()));
        }
        Ok(self)
    }

    /// Gives a closure a name that later calls of [`PassManager::add_pipeline`] can use, at any depth and
    /// any number of times. It hides a built-in pass of that name. See [`PassManager::add_pass`].
    pub fn define_pass(
        &mut self,
        name: &str,
        pass: impl FnMut(&mut Context, OpId) -> Result<()> + 'a,
    ) -> &mut Self {
        let pass: SharedPass<'a> = Rc::new(RefCell::new(Box::new(pass)));
        self.defined.insert(0, (name.to_owned(), pass));
        self
    }

    /// Whether the text of a pipeline has a pass of this name, at any depth.
    #[must_use]
    pub fn names_pass(pipeline: &str, name: &str) -> bool {
        anchors::pass_names(pipeline).any(|pass| pass == name)
    }

    /// MLIR knows only its own passes, so the text is taken apart around the others.
    fn add_with_defined(&mut self, text: &str) -> Result<()> {
        let mut added = Self::new(&self.anchor);
        for element in pipeline::split(text)? {
            let (name, rest) = element.split_at(element.find(['(', '{']).unwrap_or(element.len()));
            let defined = self.defined.iter().find(|(other, _)| other == name.trim());
            let inner = rest
                .strip_prefix('(')
                .and_then(|rest| rest.strip_suffix(')'));
            match (defined, inner) {
                (_, Some(inner)) => {
                    let mut nested = Self::new(name.trim());
                    nested.defined.clone_from(&self.defined);
                    stack::with(64 << 10, || nested.add_pipeline(inner).map(drop))?;
                    added.add_nested(nested)?;
                }
                (Some((name, pass)), _) if rest.is_empty() => {
                    added.steps.push(Step::Closure(name.clone(), pass.clone()));
                }
                (Some((name, _)), _) => {
                    let message = format!("invalid pass pipeline: '{name}' takes no options");
                    return Err(Error::new(ErrorKind::Pipeline, message));
                }
                (None, None) => {
                    let mut stock = Self::new(&self.anchor);
                    added.steps.append(&mut stock.add_pipeline(element)?.steps);
                }
            }
        }
        self.steps.append(&mut added.steps);
        Ok(())
    }

    /// Adds a pass written as a closure. An error or a panic fails the run, which returns it.
    ///
    /// The closure may edit inside the op that it is given, and any other tree. When it returns, that
    /// op must verify, and the ids inside go stale.
    pub fn add_pass(
        &mut self,
        name: &str,
        pass: impl FnMut(&mut Context, OpId) -> Result<()> + 'a,
    ) -> &mut Self {
        let pass: SharedPass<'a> = Rc::new(RefCell::new(Box::new(pass)));
        self.steps.push(Step::Closure(name.to_owned(), pass));
        self
    }

    /// Adds a pipeline that runs on each op of its anchor's name directly inside this one's.
    pub fn add_nested(&mut self, nested: PassManager<'a>) -> Result<&mut Self> {
        if nested.depth() >= crate::MAX_NESTING {
            return Err(stack::too_deep("pass pipelines"));
        }
        self.steps.push(Step::Nested(Box::new(nested)));
        Ok(self)
    }

    /// Saves the time of verifying the IR after each built-in pass. It is still verified before the first.
    ///
    /// # Safety
    /// Every built-in pass of the pipeline must leave IR that verifies, since the next one trusts it.
    pub unsafe fn disable_verifier(&mut self) -> &mut Self {
        self.verify_each = false;
        self
    }

    /// Times each pass, for [`PassManager::report`].
    pub fn enable_timing(&mut self) -> &mut Self {
        self.timing = true;
        self
    }

    /// Prints the IR around each pass, for [`PassManager::report`].
    pub fn enable_ir_printing(&mut self, printing: IrPrinting) -> &mut Self {
        self.printing = printing;
        self
    }

    /// What the last run wrote.
    pub fn report(&self) -> &PassReport {
        &self.report
    }

    fn nested(&self) -> impl Iterator<Item = &Self> {
        self.steps.iter().filter_map(|step| {
            if let Step::Nested(nested) = step {
                Some(&**nested)
            } else {
                None
            }
        })
    }

    fn depth(&self) -> usize {
        1 + stack::with(64 << 10, || {
            self.nested().map(Self::depth).max().unwrap_or(0)
        })
    }

    fn check_reach(&self, anchor: &str, subject: Op<'_>) -> Result<()> {
        subject.context().is_registered_op(anchor);
        self.steps.iter().try_for_each(|step| match step {
            Step::Pipeline(text) => anchors::check_reach(text, anchor, subject),
            Step::Closure(..) => Ok(()),
            Step::Nested(nested) => {
                stack::with(64 << 10, || nested.check_reach(&nested.anchor, subject))
            }
        })
    }

    fn has_pass(&self, name: &str) -> bool {
        self.steps.iter().any(|step| match step {
            Step::Pipeline(text) => anchors::pass_names(text).any(|pass| pass == name),
            Step::Closure(..) => false,
            Step::Nested(nested) => stack::with(64 << 10, || nested.has_pass(name)),
        })
    }

    /// Whether a built-in pass comes after a closure. `seen` says whether one has come so far.
    fn continues_after_closure(&self, seen: &mut bool) -> bool {
        self.steps.iter().any(|step| match step {
            Step::Pipeline(_) => *seen,
            Step::Closure(..) => {
                *seen = true;
                false
            }
            Step::Nested(nested) => stack::with(64 << 10, || nested.continues_after_closure(seen)),
        })
    }

    /// Adds a call for each closure, in the order in which `build` meets them.
    fn calls<'r>(&'r self, run: Option<&'r Run>, calls: &mut Vec<Call<'r, 'a>>) {
        for step in &self.steps {
            match step {
                Step::Pipeline(_) => {}
                Step::Closure(_, pass) => calls.push(Call { run, pass }),
                Step::Nested(nested) => nested.calls(run, calls),
            }
        }
    }

    /// # Safety
    /// The pipeline must be live, and be destroyed before this manager and the calls.
    unsafe fn build(
        &self,
        pipeline: sys::MlirOpPassManager,
        calls: &mut std::slice::Iter<'_, Call<'_, 'a>>,
    ) -> Result<()> {
        // SAFETY: the caller's promise. A nested pipeline lives as long as its parent.
        self.steps.iter().try_for_each(|step| unsafe {
            match step {
                Step::Pipeline(text) => return add_text(pipeline, text),
                Step::Nested(nested) => {
                    return nested.build(
                        sys::mlirOpPassManagerGetNestedUnder(pipeline, string_ref(&nested.anchor)),
                        calls,
                    );
                }
                Step::Closure(name, _) => sys::mlirOpPassManagerAddOwnedPass(
                    pipeline,
                    closure_pass(name, calls.next().expect("one call a closure")),
                ),
            }
            Ok(())
        })
    }

    /// Builds the native pipeline, and lends it with the number of its closures.
    fn with_native<T>(
        &self,
        run: Option<&Run>,
        work: impl FnOnce(sys::MlirOpPassManager, usize) -> T,
    ) -> Result<T> {
        stack::for_ir(|| {
            let mut calls = Vec::new();
            self.calls(run, &mut calls);
            let pipeline = NativePipeline::new(&self.anchor);
            // SAFETY: the pipeline is live, and drops before the calls.
            unsafe { self.build(pipeline.0, &mut calls.iter()) }?;
            Ok(work(pipeline.0, calls.len()))
        })
    }

    /// Runs the passes on an op, whose whole tree must verify. The op's id stays valid, and all inside it go stale.
    ///
    /// A run that is refused changes nothing. One that fails leaves the IR as the failing pass did.
    pub fn run(&mut self, ctx: &mut Context, op: OpId) -> Result<()> {
        self.report = PassReport::default();
        let view = ctx.op(op)?;
        if self.anchor != ANY && self.anchor != view.name() {
            let message = format!(
                "can't run '{}' pass manager on '{}' op",
                self.anchor,
                view.name()
            );
            return Err(ctx.error_at(
                ErrorKind::Pass,
                "the pass pipeline is for another operation",
                view.location(),
                &message,
            ));
        }
        self.check_reach(view.name(), view)?;
        // Passes gather their patterns from the loaded dialects when the run starts, and would
        // overlook the ops of one that a closure goes on to load.
        if self.continues_after_closure(&mut false) {
            ctx.load_all_dialects();
        }
        let printing = &self.printing;
        let headroom =
            (printing.before || printing.after).then(|| printing.options.headroom(view.root()));
        let (mut ir, mut timing) = (Sink::new(headroom.unwrap_or(0))?, Sink::new(0)?);
        let (raw, mark) = (ctx.hand_over(op)?, ctx.diagnostics.mark());
        let flags = Flags::new(&printing.options, None);
        let mut options = native::RunOptions {
            write: Some(Sink::append),
            dumps: ffi::data(&mut ir),
            timing: if self.timing {
                ffi::data(&mut timing)
            } else {
                ptr::null_mut()
            },
            flags: flags.0,
            halted: ptr::null(),
            adds_debug_scopes: self.has_pass("ensure-debug-info-scope-on-llvm-func"),
            verify: self.verify_each,
            print_before: printing.before,
            print_after: printing.after,
            print_whole_tree: printing.whole_tree,
            only_on_change: printing.only_on_change,
            only_on_failure: printing.only_on_failure,
        };
        let run = Run {
            ctx: ptr::from_mut(ctx),
            subject: op,
            error: Cell::new(None),
            halted: Cell::new(false),
        };
        // SAFETY: the tree is sound, and no id names anything inside the op. With closures, the context
        // is reached only through `run` and only on this thread.
        let succeeded = self.with_native(Some(&run), |pipeline, closures| unsafe {
            if closures > 0 {
                options.halted = run.halted.as_ptr();
            }
            let work = || native::mlirCorePipelineRun(pipeline, raw, &options);
            if closures > 0 || printing.before || printing.after {
                work()
            } else {
                (*run.ctx).with_threads(true, work)
            }
        });
        let reported = ir.bytes.and_then(|ir| {
            self.report = PassReport {
                ir: ffi::into_text(ir),
                timing: ffi::into_text(timing.bytes?),
            };
            Ok(())
        });
        let result = match (run.error.take(), succeeded) {
            (Some(error), _) | (_, Err(error)) => Err(error),
            (None, Ok(false)) => Err(Error::new(ErrorKind::Pass, "the pass pipeline failed")),
            (None, Ok(true)) => Ok(()),
        };
        let result = ctx.take_hook_failure().and(result);
        if result.is_err() || !self.verify_each {
            ctx.take_back(op)?;
        } else if ctx.op(op)?.block().is_none() {
            ctx.sound_root.set(raw.ptr.addr());
        }
        ctx.conclude(result.and(reported), ctx.diagnostics.take_since(mark))
    }
}

/// The pipeline as text, which [`PassManager::parse`] reads unless it holds a closure.
impl fmt::Display for PassManager<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.with_native(None, |pipeline, _| {
            // SAFETY: the pipeline is live.
            ffi::gather(|write, data| unsafe { sys::mlirPrintPassPipeline(pipeline, write, data) })
        });
        f.write_str(&text.map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for PassManager<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PassManager({self})")
    }
}
