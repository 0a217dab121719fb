//! `mlir-run`: compiles an MLIR file and calls one of its functions.

mod arguments;
mod destination;
mod diagnose;
mod output;
mod signals;

use std::ffi::OsString;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use mlir_exec::{Cache, Compiler, DynValue, Foreign, Kernel, Program, Source, Stage};

use arguments::{elements, npy};
use destination::Destination;
use output::{flush_kernel_output, print, remark};

type Result<T> = std::result::Result<T, mlir_exec::BoxError>;

/// Compiles an MLIR file for this machine and calls one of its functions.
#[derive(Parser)]
#[command(version)]
struct Command {
    /// MLIR text, bytecode or a saved program, or - for standard input
    file: PathBuf,

    /// A .npy file, an .npz or .safetensors file with one array, a scalar (3, -0.5, true, 1+2j), or a generated array: rand:4x8, zeros:4x8, ones:4x8, iota:4x8
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<OsString>,

    /// The function to call, if there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,

    /// Where to save the next output: the results, then the memref arguments that the function writes
    #[arg(short, long, value_name = "OUT.npy")]
    output: Vec<PathBuf>,

    /// Show a stage of compilation, or save it with -o, and run nothing
    #[arg(long, value_name = "STAGE")]
    emit: Option<Emit>,

    /// The kind of machine to emit code for: x86_64-linux-gnu or aarch64-linux-gnu
    #[arg(long, value_name = "TRIPLE", requires = "emit")]
    target: Option<String>,

    /// The oldest processor to emit code for, such as x86-64-v3 or neoverse-n1
    #[arg(long, value_name = "NAME", requires = "emit")]
    cpu: Option<String>,

    /// Say what the optimizer did to each operation, or why it did nothing
    #[arg(long)]
    explain: bool,

    /// Say how long each stage of compilation took
    #[arg(long, conflicts_with = "emit")]
    timings: bool,

    /// Say how long each kernel of the call took. With --repeat, the last call is profiled
    #[arg(long, conflicts_with = "emit")]
    profile: bool,

    /// Save the compiled program, which then runs in place of the source
    #[arg(long, value_name = "FILE", conflicts_with = "emit")]
    save: Option<PathBuf>,

    /// Neither read nor write the cache of compiled code
    #[arg(long)]
    no_cache: bool,

    /// Make a bad access, division or use of the stack an error. With --checked=false the source is trusted
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    checked: bool,

    /// Keep floating-point operations in the source's order
    #[arg(long)]
    strict: bool,

    /// Use MLIR's stock lowering
    #[arg(long)]
    no_optimize: bool,

    /// Generate code for vectors of at most this many bits
    #[arg(long, value_name = "BITS")]
    max_vector_bits: Option<usize>,

    /// A transform-dialect schedule to apply first
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,

    /// A pass pipeline to run before the optimizer
    #[arg(long, value_name = "PASSES")]
    pipeline: Option<String>,

    /// A library that defines external functions
    #[arg(long, value_name = "FILE")]
    shared_lib: Vec<PathBuf>,

    /// Call the function this many times, each on the original arguments, and report the fastest
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// MLIR after the optimizer
    Optimized,
    /// LLVM IR after LLVM's optimizer
    Llvm,
    /// Assembly
    Asm,
    /// An object file to link into a program
    Object,
    /// A C library and its header, for -o libNAME.so or -o libNAME.a
    Library,
}

fn main() -> ExitCode {
    let command = Command::parse_from(std::env::args_os().map(arguments::protect_negative_scalar));
    let name = command.file.to_string_lossy();
    let source = read(&command.file);
    let outcome = source
        .as_ref()
        .map_err(|error| error.to_string().into())
        .and_then(|source| command.execute(source, &name))
        // The program's destructors may have printed too.
        .and_then(|()| flush_kernel_output());
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    remark(diagnose::render(&error, &name, &source.unwrap_or_default()));
    ExitCode::FAILURE
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let outcome = if path == Path::new("-") {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    outcome.map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}

impl Command {
    fn compiler(&self) -> Result<Compiler> {
        let mut compiler = Compiler::new()
            .checked(self.checked)
            .strict(self.strict)
            .profile(self.profile)
            .optimize(!self.no_optimize);
        if !self.no_cache {
            compiler = compiler.cache(Cache::user());
        }
        if let Some(bits) = self.max_vector_bits {
            compiler = compiler.max_vector_bits(bits);
        }
        if let Some(path) = &self.schedule {
            compiler = compiler.schedule(String::from_utf8_lossy(
                &mlir_exec::mlir_core::decode_source(&read(path)?)?,
            ));
        }
        compiler = self.target.iter().fold(compiler, Compiler::target);
        compiler = self.cpu.iter().fold(compiler, Compiler::cpu);
        compiler = self.pipeline.iter().fold(compiler, Compiler::pipeline);
        Ok(self.shared_lib.iter().fold(compiler, Compiler::shared_lib))
    }

    /// The files that make up the program.
    fn sources(&self) -> Vec<&Path> {
        let all = [&self.file]
            .into_iter()
            .chain(&self.schedule)
            .chain(&self.shared_lib);
        all.map(|path| {
            if path == Path::new("-") {
                Path::new("/dev/stdin")
            } else {
                path
            }
        })
        .collect()
    }

    /// Whether an option asks for other code than the default.
    fn shapes_code(&self) -> bool {
        let has_steps = self.schedule.is_some() || self.pipeline.is_some();
        !self.checked
            || self.strict
            || self.no_optimize
            || self.max_vector_bits.is_some()
            || has_steps
    }

    fn execute(&self, bytes: &[u8], name: &str) -> Result<()> {
        let (source, is_saved) = (Source::named(bytes, name), Program::is_saved(bytes));
        if is_saved && (self.shapes_code() || self.emit.is_some()) {
            return Err(
                format!("{name} is already compiled: give its source to choose how").into(),
            );
        }
        let saved = Destination::check_all(self.save.as_slice(), &self.sources())?;
        let destinations = Destination::check_all(&self.output, &self.sources())?;
        let compiler = self.compiler()?;
        if let Some(emit) = self.emit {
            if self.explain {
                remark(compiler.explain(source)?);
            }
            return self.emit(&compiler, source, emit, &destinations);
        }
        destinations
            .iter()
            .try_for_each(Destination::check_names_an_array)?;
        let start = Instant::now();
        // SAFETY: running the file is what the user asked for.
        let program = unsafe {
            if is_saved {
                compiler.load_bytes(bytes)
            } else {
                compiler.compile(source)
            }
        }?;
        let compile_time = start.elapsed();
        Destination::save_all(&saved, |_, file| Ok(file.write_all(&program.to_bytes()?)?))?;
        if self.timings {
            remark(program.timings());
        }
        if self.explain {
            print(program.explain().to_string().as_bytes())?;
        }
        if self.explain || self.timings || self.save.is_some() {
            let needs_more = |kernel: Kernel| !kernel.signature().parameters().is_empty();
            if self.arguments.is_empty()
                && self.output.is_empty()
                && self
                    .kernel(&program)
                    .map_or(self.entry.is_none(), needs_more)
            {
                return Ok(());
            }
        }
        let run_time = self.run(&self.kernel(&program)?, &destinations)?;
        remark(format_args!(
            "compiled in {compile_time:.1?}, ran in {run_time:.1?}\n"
        ));
        Ok(())
    }

    fn emit(
        &self,
        compiler: &Compiler,
        source: Source<'_>,
        emit: Emit,
        destinations: &[Destination],
    ) -> Result<()> {
        let stage = match emit {
            Emit::Optimized => Stage::Optimized,
            Emit::Llvm => Stage::Llvm,
            Emit::Asm => Stage::Asm,
            Emit::Object => Stage::Object,
            Emit::Library => match self.output.as_slice() {
                [path] => return Ok(compiler.write_library(source, path)?),
                _ => return Err("name the library with one -o, as libNAME.so or libNAME.a".into()),
            },
        };
        match destinations {
            [] if emit == Emit::Object && std::io::stdout().is_terminal() => {
                Err("an object file is not text: name a file for it with -o".into())
            }
            [] => print(&compiler.emit(source, stage)?),
            [_] => {
                let bytes = compiler.emit(source, stage)?;
                Destination::save_all(destinations, |_, file| Ok(file.write_all(&bytes)?))
            }
            _ => Err("--emit makes one file, but -o names several".into()),
        }
    }

    fn kernel(&self, program: &Program) -> Result<Kernel> {
        match (
            &self.entry,
            program.kernel_names().collect::<Vec<_>>().as_slice(),
        ) {
            (Some(name), _) => Ok(program.kernel(name.strip_prefix('@').unwrap_or(name))?),
            (None, [name]) => Ok(program.kernel(name)?),
            (None, []) if program.source().trim_ascii().is_empty() => {
                Err("the file is empty".into())
            }
            (None, []) => Err("the file has no public function".into()),
            (None, names) => {
                Err(format!("choose a function with --entry: {}", names.join(", ")).into())
            }
        }
    }

    /// Calls the kernel and delivers its outputs. Gives the time of the fastest call.
    fn run(&self, kernel: &Kernel, destinations: &[Destination]) -> Result<Duration> {
        let signature = kernel.signature();
        let written = || {
            (0..signature.parameters().len())
                .filter(|&index| signature.parameters()[index].is_written())
        };
        let output_count = signature.results().len() + written().count();
        if destinations.len() > output_count {
            return Err(format!(
                "-o names {} files, but {signature} has {output_count} outputs",
                destinations.len()
            )
            .into());
        }
        let mut arguments = arguments::load_all(&self.arguments, signature)?;
        diagnose::explain_crashes();
        let mut fastest = Duration::MAX;
        for _ in 1..self.repeat {
            let mut copies = arguments
                .iter()
                .map(elements::row_major_copy)
                .collect::<Result<Vec<_>>>()?;
            fastest = fastest.min(timed_call(kernel, &mut copies)?.1);
        }
        let mut last_call = || timed_call(kernel, &mut arguments);
        let (results, time) = if self.profile {
            let (outcome, profile) = kernel.program().profile(last_call)?;
            remark(profile);
            outcome
        } else {
            last_call()?
        };
        let results = results
            .iter()
            .enumerate()
            .map(|(index, value)| (format!("result {index}"), value));
        let outputs: Vec<_> = results
            .chain(written().map(|index| (format!("argument {index}"), &arguments[index])))
            .collect();
        flush_kernel_output()?;
        Destination::save_all(destinations, |index, file| {
            npy::write(file, outputs[index].1)
        })?;
        for (label, value) in &outputs[destinations.len()..] {
            print(output::describe(label, value).as_bytes())?;
        }
        Ok(fastest.min(time))
    }
}

fn timed_call(kernel: &Kernel, arguments: &mut [DynValue]) -> Result<(Vec<DynValue>, Duration)> {
    let arguments: Vec<_> = arguments.iter_mut().map(Foreign::from).collect();
    let start = Instant::now();
    let results = kernel.call_foreign(&arguments)?;
    Ok((results, start.elapsed()))
}
