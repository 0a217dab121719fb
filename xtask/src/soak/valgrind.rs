//! The test suites under valgrind. It hides AVX-512, so kernels are compiled for AVX2.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::runner::{Soak, require, wrap};
use crate::process::CommandExt;
use crate::{python, workspace};

/// Enough that mlir-core seldom switches to a new stack, which is slow under valgrind.
const STACK_BYTES: &str = "67108864";
/// The module of mlir-exec's tests that compiles huge programs, to see that the cost is bounded.
const COMPILE_TIME_TESTS: &str = "large";
/// These check the sign of a zero. Valgrind 3.19 makes `fnmadd(1, 1, 1)` -0, and a processor +0.
const ACCURACY_TESTS: &str = "optimizer::math";

fn under_valgrind(options: &str, command: &Command) -> Result<Command> {
    require("valgrind", "valgrind")?;
    let valgrind = [
        "valgrind",
        "--quiet",
        "--error-exitcode=1",
        "--fair-sched=yes",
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

/// The tests of `listed`, which is what `--list` prints, by the module that holds them.
fn by_module(listed: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut modules = BTreeMap::<_, Vec<_>>::new();
    for test in listed
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
    {
        let module = test.rsplit_once("::").map_or("", |(module, _)| module);
        modules.entry(module).or_default().push(test);
    }
    modules
}

pub fn rust(soak: &Soak) -> Result<()> {
    for name in ["core", "exec"] {
        let folder = soak.workspace.root.join(format!("crates/mlir-{name}"));
        let copy = stripped(soak, &soak.built.executable(name)?)?;
        let listed = soak.test(name)?.arg("--list").read()?;
        let mut modules = by_module(&listed);
        modules.remove(COMPILE_TIME_TESTS);
        modules.remove(ACCURACY_TESTS);
        ensure!(!modules.is_empty(), "mlir-{name} lists no tests");
        // A whole suite would outlast the limit on one program.
        for names in modules.values() {
            let mut tests = workspace::command(&folder, &copy);
            tests.arg("--exact").args(names);
            tests.env("RUST_MIN_STACK", STACK_BYTES);
            // The optimizer's own check is long already, and compiling is what valgrind slows most.
            tests.env("MLIR_EXEC_SEEDS", "0..4");
            soak.run(&under_valgrind("", &tests)?)?;
        }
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
    pytest.args(["--quiet", "-k", "not dask and not test_damaged_state"]);
    pytest.env("PYTHONMALLOC", "malloc");
    pytest.env("OPENBLAS_NUM_THREADS", "1");
    // CPython 3.11 makes the integer 0 look uninitialized.
    let options = "--undef-value-errors=no --suppressions=crates/mlir-py/tests/valgrind.supp";
    soak.run(&under_valgrind(options, &pytest)?)
}
