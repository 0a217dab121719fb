//! One compilation: the stages in their order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mlir_core::{Op, PrintOptions};
use serde_bytes::ByteBuf;

use super::{Compiler, Stage, interface};
use crate::abandon::Waiter;
use crate::artifact::{Artifact, Interface, Key, Saved, Settings, decode, encode};
use crate::call::{Compiled, Part, compile_beside};
use crate::codegen::{Generated, Piece};
use crate::engine::{Effort, Unit};
use crate::ir::{ENTRY, callee};
use crate::kernels::Kernels;
use crate::model::Kernel;
use crate::plan::Plan;
use crate::prepare::{Step, adopt_functions, linked_name, make_safe, may_embed_schedule, prepare};
use crate::report::Label;
use crate::signatures::Access;
use crate::source::{Bytes, Loaded};
use crate::target::Watchers;
use crate::{Options, Report, Result, Target, Timings, graph, loops, lower, memory, plan};

pub(super) struct Job<'a> {
    compiler: &'a Compiler,
    waiter: &'a Waiter,
    /// Without the steps that the user's own passes have run.
    settings: Settings,
    source: Bytes,
    pub options: Options,
    /// Tests force a schedule with another.
    pub planner: &'a dyn Fn(&Kernel, &Target) -> Plan,
    timings: Timings,
}

/// A module on its way through the stages.
struct Work {
    loaded: Loaded,
    interface: Interface,
    report: Report,
}

impl Work {
    fn callback_names(&self) -> Vec<String> {
        self.interface
            .callbacks
            .iter()
            .map(|callback| callback.name.clone())
            .collect()
    }
}

impl<'a> Job<'a> {
    /// Runs the user's own passes, whose result is the source of all that follows.
    pub fn start(compiler: &'a Compiler, source: Bytes, waiter: &'a Waiter) -> Result<Self> {
        let (timings, mut settings, frontend) = (
            Timings::start(),
            compiler.settings.clone(),
            &compiler.frontend,
        );
        let options = Options {
            checked: settings.checked,
            strict: settings.strict,
            optimize: settings.optimize,
            polls: compiler.host.interrupt.is_some(),
            profile: compiler.profile,
            standalone: false,
            debug_info: Watchers::current().any(),
            target: compiler.chosen_target()?,
        };
        let pipelines: Vec<_> = settings.steps.iter().filter_map(Step::pipeline).collect();
        let source = frontend.lower(source, &pipelines)?;
        (settings.steps).retain(|step| !step.pipeline().is_some_and(|text| frontend.runs(text)));
        Ok(Self {
            compiler,
            waiter,
            settings,
            source,
            options,
            planner: &plan::plan,
            timings,
        })
    }

    /// Runs the user's other steps too, and makes what they leave safe to run, or refuses it.
    pub fn made_safe(mut self) -> Result<Self> {
        let (callbacks, steps) = (&self.compiler.host.callbacks, &mut self.settings.steps);
        let names: Vec<_> = callbacks.keys().map(String::as_str).collect();
        let access = |name: &str, index| {
            (callbacks.get(name)).map_or(Access::Write, |callback| callback.access(index))
        };
        self.source = make_safe(&self.source, &std::mem::take(steps), &names, &access)?;
        self.end("source")?;
        Ok(self)
    }

    fn end(&mut self, stage: &'static str) -> Result<()> {
        self.timings.end(stage);
        self.waiter.is_there()
    }

    fn key(&self) -> Key {
        let (host, source, options) = (&self.compiler.host, &self.source, &self.options);
        let callbacks: Vec<_> = host
            .callbacks
            .iter()
            .map(|(name, callback)| (name, callback.accesses()))
            .collect();
        let settings = Settings {
            libraries: Vec::new(),
            ..self.settings.clone()
        };
        Key::of(&(
            (
                source.hash().as_bytes(),
                &source.name,
                source.allows_unregistered,
            ),
            (settings, options.target.to_string(), options.polls),
            (options.profile, options.debug_info),
            (
                callbacks,
                host.symbols.keys().collect::<Vec<_>>(),
                self.settings.libraries.is_empty(),
            ),
        ))
    }

    /// Whether the cache knows the program by its source. The user's steps may read files or print,
    /// so they always run, and what they make is the key.
    fn is_keyed_by_source(&self) -> bool {
        self.settings.steps.is_empty() && !may_embed_schedule(&self.source.bytes)
    }

    fn cached(&self, entry: Key) -> Option<Artifact> {
        decode(&self.compiler.cache.as_ref()?.get(entry)?)
    }

    /// The program in the cache, if finding it is too quick to need a thread that can be abandoned.
    pub fn recall(compiler: &Compiler, source: &Bytes) -> Option<Compiled> {
        const MOST_BYTES: usize = 64 << 10;
        let is_small = source.bytes.len() <= MOST_BYTES && source.literals.is_empty();
        (is_small && compiler.cache.is_some() && compiler.frontend.is_empty()).then_some(())?;
        let waiter = Waiter::default();
        let job = Job::start(compiler, source.clone(), &waiter);
        let mut job = job.ok().filter(Job::is_keyed_by_source)?;
        let key = job.key();
        let artifact = job.cached(key)?;
        job.timings.end("cache");
        Some(job.finish(key, artifact, |_| None))
    }

    /// Takes the program from the cache, or else compiles it.
    pub fn compile(mut self) -> Result<Compiled> {
        let (key, cache) = (self.key(), self.compiler.cache.as_ref());
        let (mut entry, mut prepared) = (key, None);
        if cache.is_some() && !self.is_keyed_by_source() {
            let work = prepared.insert(self.prepare()?);
            let module = work.loaded.context.op(work.loaded.module)?.to_bytecode()?;
            entry = Key::of(&(
                key,
                blake3::hash(&module).as_bytes(),
                work.loaded.sites.as_slice(),
            ));
        }
        let cached = self.cached(entry);
        self.end("cache")?;
        if let Some(artifact) = cached {
            return Ok(self.finish(key, artifact, |_| None));
        }
        let work = prepared.map_or_else(|| self.prepare(), Ok)?;
        let (waiter, target) = (self.waiter, Arc::new(self.options.target.clone()));
        let mut started = HashMap::new();
        let artifact = compile_beside(
            || waiter.is_there(),
            |hand_over| {
                self.build(work, &mut |piece| {
                    let part = Part::new(piece.clone(), &target, cache, None);
                    hand_over(started.entry(piece.key.clone()).or_insert(part))
                })
            },
        )?;
        self.end("pieces")?;
        cache.map(|cache| cache.put(entry, &encode(&artifact)));
        self.end("cache")?;
        Ok(self.finish(key, artifact, |piece| started.remove(&piece.key)))
    }

    /// Runs the stages that follow `prepare`. `start` gets each likely piece as soon as it is written.
    fn build(&mut self, mut work: Work, start: &mut dyn FnMut(&Piece)) -> Result<Artifact> {
        let generated = self.optimize(&mut work, start)?;
        let globals = lower::take_globals(&mut work.loaded.module(), &self.source)?;
        let mut unit = self.translate(&mut work, &generated)?;
        let sites = work.loaded.into_sites()?.into_vec();
        self.connect(&mut unit, &work.interface)?;
        let object = unit.into_object()?;
        self.end("engine")?;
        Ok(Artifact {
            object,
            pieces: generated.pieces.into_values().collect(),
            globals,
            sites,
            interface: work.interface,
            report: work.report,
        })
    }

    /// `known` gives the part of each piece that has one already. It is asked in their order.
    fn finish(
        self,
        key: Key,
        artifact: Artifact,
        mut known: impl FnMut(&Piece) -> Option<Arc<Part>>,
    ) -> Compiled {
        let (target, cache) = (Arc::new(self.options.target), self.compiler.cache.as_ref());
        let part = |piece: &Piece| {
            known(piece).unwrap_or_else(|| Part::new(piece.clone(), &target, cache, None))
        };
        Compiled {
            settings: self.settings,
            source: self.source,
            key,
            pieces: artifact.pieces.iter().map(part).collect(),
            artifact,
            variables: Vec::new(),
            timings: self.timings,
        }
    }

    pub fn explain(mut self) -> Result<Report> {
        let mut work = self.prepare()?;
        self.optimize(&mut work, &mut |_| {})?;
        Ok(work.report)
    }

    pub fn emit(mut self, stage: Stage) -> Result<Vec<u8>> {
        self.options.standalone = stage == Stage::Object;
        let mut work = self.prepare()?;
        let generated = self.optimize(&mut work, &mut |_| {})?;
        if stage == Stage::Optimized {
            return Ok(work
                .loaded
                .module()
                .root()?
                .to_text(&PrintOptions::default())?
                .into_bytes());
        }
        let mut unit = self.translate(&mut work, &generated)?;
        if stage == Stage::Object {
            let exports: HashSet<_> = work
                .interface
                .functions
                .iter()
                .map(|(name, _)| linked_name(name))
                .collect();
            unit.export_only(|name| {
                exports.contains(name.strip_prefix("_mlir_ciface_").unwrap_or(name))
            });
            return unit.into_standalone_object(work.loaded.sites.as_slice());
        }
        self.connect(&mut unit, &work.interface)?;
        let mut pieces =
            (generated.pieces.values()).map(|piece| Unit::of_piece(piece, &self.options.target));
        if stage == Stage::Llvm {
            pieces.try_for_each(|piece| unit.module.append(piece?.module.to_bitcode()))?;
            return Ok(unit.to_llvm_ir().into_bytes());
        }
        let listings = [Ok(unit)]
            .into_iter()
            .chain(pieces)
            .map(|unit| unit?.into_assembly());
        Ok(listings.collect::<Result<Vec<_>>>()?.concat())
    }

    fn prepare(&mut self) -> Result<Work> {
        let mut loaded = match self.settings.steps.is_empty() {
            true => self.source.load_for_default_passes()?,
            false => self.source.load()?,
        };
        adopt_functions(&mut loaded.module())?;
        self.end("source")?;
        let interface = interface::record(
            loaded.context.op(loaded.module)?,
            &self.compiler.host.callbacks,
        )?;
        let mut work = Work {
            loaded,
            interface,
            report: Report::default(),
        };
        let callbacks = work.callback_names();
        self.end("signatures")?;
        prepare(
            &mut work.loaded.module(),
            &self.options,
            &self.settings.steps,
            &callbacks,
        )?;
        self.end("prepare")?;
        Ok(work)
    }

    /// Leaves a module of buffers in which kernels are calls, and gives their code.
    fn optimize(&mut self, work: &mut Work, start: &mut dyn FnMut(&Piece)) -> Result<Generated> {
        let (module, report) = (&mut work.loaded.module(), &mut work.report);
        let mut kernels = Kernels::new(module)?;
        if self.options.optimize {
            graph::form_kernels(module, &self.options, &mut kernels, report)?;
        }
        self.end("graph")?;
        let mut plans = self.plan(&kernels.all);
        self.end("plan")?;
        // Only a label could still change the code of a long kernel, so its pieces can start now.
        let is_early = Vec::from_iter(
            plans
                .iter()
                .map(|plan| plan.is_long && !self.options.debug_info),
        );
        let mut generated = Generated::default();
        for index in (0..plans.len()).filter(|&index| is_early[index]) {
            let (name, kernel) = &kernels.all[index];
            generated.add(name, None, kernel, &plans[index], &self.options, start);
        }
        self.end("codegen")?;
        loops::bufferize(module)?;
        loops::settle_donations(module)?;
        self.end("loops")?;
        let unsettled = memory::place_buffers(module, &self.options)?;
        if self.options.optimize {
            loops::form_kernels(module, &self.options, &mut kernels, report)?;
        }
        self.end("loops")?;
        plans.extend(self.plan(&kernels.all[plans.len()..]));
        report.timed = self.options.profile.then(|| kernels.listing());
        if lower::only_launches(module.root()?) {
            plan::keep_apart(&mut plans);
        }
        let origins = kernels
            .members
            .iter()
            .map(|member| (member.kernel, &member.origin));
        let labels = Label::of_kernels(origins.filter(|_| self.options.debug_info));
        for member in kernels.members {
            let work = plans[member.kernel].describe(member.nest);
            match member.fused {
                1 => report.add(member.origin, work),
                count => report.add(
                    member.origin,
                    format!("one of {count} fused operations: {work}"),
                ),
            }
        }
        self.end("plan")?;
        memory::free_buffers(module, &self.options, &unsettled)?;
        if self.options.optimize {
            lower::outline_parallel_loops(module, &self.options, report)?;
        }
        self.end("memory")?;
        for (index, ((name, kernel), plan)) in kernels.all.iter().zip(&plans).enumerate() {
            if is_early.get(index) != Some(&true) {
                generated.add(name, labels.get(&index), kernel, plan, &self.options, start);
            }
        }
        self.end("codegen")?;
        Ok(generated)
    }

    fn plan(&self, kernels: &[(String, Kernel)]) -> Vec<Plan> {
        let plan = |(_, kernel): &(_, Kernel)| (self.planner)(kernel, &self.options.target);
        kernels.iter().map(plan).collect()
    }

    /// How much LLVM can gain on the code between the kernels.
    fn effort(&self, module: Op<'_>, generated: &Generated) -> Effort {
        if generated.launchers.is_empty()
            || self.options.standalone
            || !lower::only_launches(module)
        {
            return Effort::Level(3);
        }
        let calls = |function: Op<'_>, kernels: &[String]| {
            let mut callees = function.descendants().filter_map(callee);
            callees.any(|name| kernels.iter().any(|kernel| kernel == name))
        };
        let mut functions = module.children().filter(|op| op.body().is_ok());
        match functions.all(|function| {
            calls(function, &generated.long) && !calls(function, &generated.inlined)
        }) {
            true => Effort::LongLaunches,
            false if generated.inlined.is_empty() => Effort::Launches,
            false => Effort::InlinedKernels,
        }
    }

    /// Lowers to LLVM IR, and notes in the interface the functions that did not survive that.
    fn translate(&mut self, work: &mut Work, generated: &Generated) -> Result<Unit> {
        let callbacks = work.callback_names();
        let module = &mut work.loaded.module();
        let effort = self.effort(module.root()?, generated);
        lower::to_llvm(module, &self.options, &callbacks)?;
        if self.options.debug_info {
            lower::keep_lines(module)?;
        }
        self.end("lower")?;
        let mut unit = Unit::translate(module.root()?, &self.options.target, effort)?;
        unit.add_launchers(&generated.launchers)?;
        let symbols = module.root()?.symbol_table()?;
        for (name, signature) in &mut work.interface.functions {
            let symbol = linked_name(name);
            // The host may reach an argument's memory from inside a callback, by a way of its own.
            let is_entry = symbols
                .get(&symbol)
                .is_some_and(|function| function.attribute(ENTRY).is_some());
            let added = (signature.as_ref()).map(|signature| {
                unit.add_entry(&symbol, signature, is_entry && callbacks.is_empty())
            });
            if let Ok(Err(reason)) = added {
                *signature = Err(reason);
            }
        }
        Ok(unit)
    }

    /// Ties `unit` to the runtime and to the callbacks, and optimizes it.
    fn connect(&self, unit: &mut Unit, interface: &Interface) -> Result<()> {
        // The code must not depend on what a library holds, so any function may be one of its own.
        let has_libraries = !self.settings.libraries.is_empty();
        unit.forget_builtins(|name| {
            self.compiler.host.symbols.contains_key(name)
                || has_libraries && !name.starts_with("llvm.")
        });
        (interface.callbacks.iter())
            .try_for_each(|callback| unit.add_callback(&linked_name(&callback.name), callback))?;
        unit.refuse_coroutines()?;
        unit.track_allocations();
        unit.finish(true, self.options.debug_info)?;
        if self.options.polls {
            unit.add_polls()?;
        }
        let host = &self.compiler.host;
        let calls_out = has_libraries || !host.symbols.is_empty() || !host.callbacks.is_empty();
        if !calls_out && !self.options.debug_info {
            unit.drop_unwind_tables();
        }
        self.waiter.is_there()
    }
}

/// What a saved program holds, apart from its settings.
pub(super) struct Restored {
    source: Bytes,
    variables: Vec<(String, ByteBuf)>,
    key: Key,
    artifact: Vec<u8>,
    objects: Vec<Vec<u8>>,
}

impl Restored {
    pub fn of(saved: Saved<'_>) -> Result<Self> {
        Ok(Self {
            source: Bytes::read(
                &*saved.source,
                &saved.source_name,
                saved.allows_unregistered,
            )?,
            variables: saved.variables,
            key: saved.key,
            artifact: saved.artifact.to_vec(),
            objects: saved.objects.iter().map(|object| object.to_vec()).collect(),
        })
    }

    /// Takes the saved code if this compiler would make the same, and else compiles the source.
    pub fn compile(self, compiler: &Compiler, waiter: &Waiter) -> Result<Compiled> {
        let mut job = Job::start(compiler, self.source, waiter)?;
        let compiled = match (job.key() == self.key)
            .then(|| decode::<Artifact>(&self.artifact))
            .flatten()
        {
            Some(artifact) => {
                job.end("load")?;
                let target = Arc::new(job.options.target.clone());
                let mut objects = self.objects.into_iter();
                job.finish(self.key, artifact, |piece| {
                    Some(Part::new(
                        piece.clone(),
                        &target,
                        None,
                        Some(objects.next()?),
                    ))
                })
            }
            None => job.compile()?,
        };
        Ok(Compiled {
            variables: self.variables,
            ..compiled
        })
    }
}
