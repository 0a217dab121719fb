//! The test suites under valgrind. It hides AVX-512, so kernels are compiled for AVX2.

use std::num::NonZero;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use super::runner::{Soak, require, wrap};
use crate::process::CommandExt;
use crate::{python, workspace};

/// Enough that mlir-core seldom switches to a new stack, which is slow under valgrind.
const STACK_BYTES: &str = "67108864";
/// The tests that are left out.
const SKIPPED: [&str; 5] = [
    // These compile huge programs or rewrite without end, to see that the cost is bounded.
    "large::",
    "patterns::patterns_that_undo_one_another",
    // Valgrind slows the child that reads this bytecode so much that it is taken to hang.
    "nesting::deeper_bytecode_is_refused",
    // After a fatal error in LLVM, its context cannot be freed safely.
    "linking::bad_inline_assembly",
    // These check the sign of a zero. Valgrind 3.19 makes `fnmadd(1, 1, 1)` -0, and a processor +0.
    "optimizer::math::",
];
/// Valgrind runs one thread at a time, and each process takes half a minute to translate LLVM.
const MOST_PROCESSES: usize = 4;

fn under_valgrind(options: &str, command: &Command) -> Result<Command> {
    require("valgrind", "valgrind")?;
    let valgrind = [
        "valgrind",
        "--quiet",
        "--error-exitcode=1",
        "--fair-sched=yes",
        // The child that reads foreign bytecode is there to crash on damage.
        "--child-silent-after-fork=yes",
        "--num-callers=30",
        "--leak-check=full",
        "--show-leak-kinds=definite",
        "--errors-for-leak-kinds=definite",
    ];
    let mut wrapped = wrap(valgrind, command);
    wrapped.env("VALGRIND_OPTS", options);
    Ok(wrapped)
}

/// A copy of `binary` without debug information: valgrind 3.19 gives up on LLVM's.
fn stripped(soak: &Soak, binary: &Path) -> Result<PathBuf> {
    require("strip", "binutils")?;
    let name = binary.file_name().context("a binary has no name")?;
    let copy = soak.folder().join(name);
    fs::create_dir_all(soak.folder())?;
    let mut strip = Command::new("strip");
    strip.args(["--strip-debug", "-o"]).arg(&copy).arg(binary);
    strip.run().map(|()| copy)
}

pub fn rust(soak: &Soak) -> Result<()> {
    let processes = thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(MOST_PROCESSES);
    for name in ["core", "exec"] {
        let folder = soak.workspace.root.join(format!("crates/mlir-{name}"));
        let copy = stripped(soak, &soak.built.executable(name)?)?;
        let listed = soak.test(name)?.arg("--list").read()?;
        let tests: Vec<_> = (listed
            .lines()
            .filter_map(|line| line.strip_suffix(": test")))
        .filter(|test| !SKIPPED.iter().any(|module| test.starts_with(module)))
        .collect();
        ensure!(tests.len() >= processes, "mlir-{name} lists too few tests");
        let run = &|first: usize| {
            let mut share = workspace::command(&folder, &copy);
            share
                .args(["--test-threads=1", "--exact"])
                .args(tests[first..].iter().step_by(processes));
            share.env("RUST_MIN_STACK", STACK_BYTES);
            // The searches have checks of their own, and compiling is what valgrind slows most.
            share.envs([("MLIR_EXEC_SEEDS", "0..4"), ("MLIR_JUDGE_SEEDS", "0..4")]);
            soak.run(&under_valgrind("", &share)?)
        };
        thread::scope(|scope| {
            let shares: Vec<_> = (0..processes)
                .map(|first| scope.spawn(move || run(first)))
                .collect();
            (shares.into_iter())
                .try_for_each(|share| share.join().expect("running a program does not panic"))
        })?;
    }
    Ok(())
}

pub fn python(soak: &Soak) -> Result<()> {
    let interpreter = soak.python()?;
    let link = python::native_module(&soak.workspace);
    let copy = stripped(soak, &link)?;
    fs::remove_file(&link)?;
    symlink(copy, link)?;
    // This leaves bytecode behind, which takes minutes to make under valgrind.
    let mut collect = interpreter.module("pytest");
    collect.args(["--quiet", "--collect-only"]).read()?;

    let mut pytest = interpreter.module("pytest");
    // Dask's workers are other processes, and a damaged pickle never reaches native code.
    // Valgrind's long doubles have only 64 bits.
    let chosen = "not dask and not test_damaged_state and not long_double";
    pytest.args(["--quiet", "-k", chosen]);
    pytest.env("PYTHONMALLOC", "malloc");
    pytest.env("OPENBLAS_NUM_THREADS", "1");
    // CPython 3.11 makes the integer 0 look uninitialized.
    let options = "--undef-value-errors=no --suppressions=crates/mlir-py/tests/valgrind.supp";
    soak.run(&under_valgrind(options, &pytest)?)
}
