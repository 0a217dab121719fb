use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;

use mlir_exec::{Compiler, Error, ErrorKind, Kernel, Program};

#[track_caller]
pub fn compile_with(compiler: Compiler, source: &str) -> Program {
    unsafe { compiler.compile(source) }.unwrap()
}

#[track_caller]
pub fn compile(source: &str) -> Program {
    compile_with(Compiler::new(), source)
}

/// The source's first public function.
#[track_caller]
pub fn kernel(source: &str) -> Kernel {
    let program = compile(source);
    program
        .kernel(program.kernel_names().next().unwrap())
        .unwrap()
}

/// Asserts that `outcome` is an error of `kind` whose text has all of `words`.
#[track_caller]
pub fn refused<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no `{word}` in: {error}");
    }
    error
}

pub fn benchmark_kernel(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../benches/kernels/{name}.mlir"))
}

/// Runs the calling test's `body` in a process that does nothing else.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    const CHILD: &str = "MLIR_EXEC_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        return body();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        std::thread::current().name().unwrap(),
        "--nocapture",
    ]);
    let output = command
        .env(CHILD, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && text.contains("1 passed"),
        "{text}"
    );
}

/// By how many megabytes `work` raises the process's peak memory.
pub fn peak_growth(work: impl FnOnce()) -> i64 {
    let peak = || {
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) };
        usage.ru_maxrss
            >> if cfg!(target_vendor = "apple") {
                20
            } else {
                10
            }
    };
    let before = peak();
    work();
    peak() - before
}

/// Runs the C compiler on `source`, with `arguments` after it.
pub fn cc(folder: &Path, source: &str, arguments: &[&str]) {
    std::fs::write(folder.join("source.c"), source).unwrap();
    assert!(
        Command::new("cc")
            .current_dir(folder)
            .arg("source.c")
            .args(arguments)
            .status()
            .unwrap()
            .success()
    );
}

/// Calls `func.func @f` with this signature and body, optimized and not.
#[track_caller]
pub fn both<R: mlir_exec::Results + PartialEq + std::fmt::Debug>(
    text: &str,
    call: impl Fn(&mlir_exec::Kernel) -> mlir_exec::Result<R>,
) -> R {
    let [optimized, plain] = [true, false].map(|optimize| {
        let program = compile_with(
            Compiler::new().optimize(optimize),
            &format!("func.func @f{text}"),
        );
        call(&program.kernel("f").unwrap()).unwrap()
    });
    assert_eq!(optimized, plain);
    optimized
}
