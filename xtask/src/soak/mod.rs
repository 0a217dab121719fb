//! The checks that are too long for CI.

mod fuzz;
mod runner;
mod valgrind;

use anyhow::Result;
pub use runner::Soak;

pub struct Check {
    pub name: &'static str,
    pub run: fn(&Soak) -> Result<()>,
}

pub const CHECKS: &[Check] = &[
    Check {
        name: "handles",
        run: handles,
    },
    Check {
        name: "dialects",
        run: dialects,
    },
    Check {
        name: "layouts",
        run: layouts,
    },
    Check {
        name: "optimizer",
        run: optimizer,
    },
    Check {
        name: "graphs",
        run: graphs,
    },
    Check {
        name: "loops",
        run: loops,
    },
    Check {
        name: "interpreter",
        run: interpreter,
    },
    Check {
        name: "arm",
        run: arm,
    },
    Check {
        name: "embedded",
        run: embedded,
    },
    Check {
        name: "hypothesis",
        run: hypothesis,
    },
    Check {
        name: "valgrind-rust",
        run: valgrind::rust,
    },
    Check {
        name: "valgrind-python",
        run: valgrind::python,
    },
    Check {
        name: "fuzz",
        run: fuzz::all,
    },
];

fn handles(soak: &Soak) -> Result<()> {
    let mut model = soak.some_tests("core", "model::")?;
    soak.run(model.env("MLIR_MODEL_STEPS", "20000"))?;
    let mut hooks = soak.some_tests("core", "define::machine::")?;
    soak.run(hooks.env("PROPTEST_CASES", "25600"))
}

fn dialects(soak: &Soak) -> Result<()> {
    let mut test = soak.workspace.cargo("test");
    soak.run(test.args([
        "--package",
        "mlir-core",
        "--features",
        "all-dialects",
        "--lib",
    ]))
}

fn layouts(soak: &Soak) -> Result<()> {
    let mut strides = soak.some_tests("exec", "in_any_layout")?;
    soak.run(strides.env("MLIR_LAYOUT_ROUNDS", "100"))
}

fn optimizer(soak: &Soak) -> Result<()> {
    let mut math = soak.some_tests("exec", "four_ulp")?;
    soak.run(math.env("MLIR_EXEC_SAMPLES", "3000000"))?;
    let mut programs = soak.some_tests("exec", "random_programs")?;
    soak.run(programs.env("MLIR_EXEC_SEEDS", "0..4000"))
}

fn graphs(soak: &Soak) -> Result<()> {
    let mut graphs = soak.some_tests("exec", "random_graphs")?;
    soak.run(graphs.env("MLIR_JUDGE_SEEDS", "0..1000"))
}

fn loops(soak: &Soak) -> Result<()> {
    for test in ["random_nests", "reckless_programs"] {
        soak.run(
            soak.some_tests("exec", test)?
                .env("MLIR_EXEC_SEEDS", "0..1000"),
        )?;
    }
    Ok(())
}

fn interpreter(soak: &Soak) -> Result<()> {
    let mut judge = soak.some_tests("interpreter", "agrees_with_the_interpreter")?;
    judge.arg("--nocapture");
    soak.run(judge.env("MLIR_JUDGE_SECONDS", soak.seconds.to_string()))
}

fn arm(soak: &Soak) -> Result<()> {
    let mut judge = soak.some_tests("interpreter", "under_qemu")?;
    judge.args(["--ignored", "--nocapture"]);
    soak.run(judge.env("MLIR_JUDGE_SECONDS", soak.seconds.to_string()))
}

/// The example builds the compiler once more, for its build script.
fn embedded(soak: &Soak) -> Result<()> {
    let mut run = soak.workspace.cargo("run");
    soak.run(run.args(["--manifest-path", "examples/embedded/Cargo.toml"]))
}

fn hypothesis(soak: &Soak) -> Result<()> {
    let mut pytest = soak.python()?.module("pytest");
    pytest.args(["--quiet", "-m", "hypothesis"]);
    soak.run(pytest.env("MLIR_SOAK_SECONDS", soak.seconds.to_string()))
}
