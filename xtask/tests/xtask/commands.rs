use serde_json::{Value, json};

use crate::sandbox::{Sandbox, fails_saying, succeeds};

fn ready() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.use_new_prefix("llvm");
    sandbox
}

#[test]
fn run_passes_on_directory_arguments_and_status() {
    let sandbox = ready();
    let args = ["run", "--help", "a b.mlir", "--", "-1", "$HOME"];
    let output = sandbox.xtask(&args).output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    let expected = format!("{}\n{}\n", sandbox.0.display(), args[1..].join("\n"));
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
    assert!(sandbox.take_log().starts_with("cargo build --release"));
}

#[test]
fn build_passes_on_arguments_and_status() {
    let sandbox = ready();
    let mut build = sandbox.xtask(&["build", "--release"]);
    let output = build.env("FAILING", "build").output().unwrap();
    assert_eq!(output.status.code(), Some(101));
    let log = sandbox.take_log();
    assert!(log.ends_with("mlir-exec/cli --release\n"), "{log}");
}

#[test]
fn test_fails_when_cargo_does() {
    let sandbox = ready();
    let output = sandbox.xtask(&["test"]).env("FAILING", "test").output();
    assert_eq!(output.unwrap().status.code(), Some(101));
}

#[test]
fn lint_runs_every_check_and_names_those_that_fail() {
    let sandbox = ready();
    let mut lint = sandbox.xtask(&["lint"]);
    fails_saying(lint.env("FAILING", "fmt"), &["checks failed: rustfmt"]);
    assert!(sandbox.take_log().contains("--all-targets -- -D warnings"));
}

#[test]
fn bench_turns_on_the_feature_of_its_name() {
    let sandbox = ready();
    let expected = "cargo bench -p benches --bench ir --features ir -- --quick\n";
    for args in [
        &["bench", "ir", "--quick"][..],
        &["bench", "ir", "--", "--quick"],
    ] {
        succeeds(&mut sandbox.xtask(args));
        assert_eq!(sandbox.take_log(), expected);
    }
}

#[test]
fn env_prints_paths_that_outlive_the_checkout() {
    let sandbox = Sandbox::new();
    let prefix = sandbox.use_new_prefix("a \"quoted\" name");
    let printed = succeeds(&mut sandbox.xtask(&["env", "--json"]));
    let expected = json!({
        "MLIR_SYS_220_PREFIX": prefix,
        "LIBCLANG_PATH": prefix.join("lib"),
        "CLANG_PATH": prefix.join("bin/clang"),
    });
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), expected);

    let config = succeeds(&mut sandbox.xtask(&["env"]));
    let parent = sandbox.0.display();
    let line = format!(r#"MLIR_SYS_220_PREFIX = "{parent}/a \"quoted\" name""#);
    assert!(config.starts_with("[env]\n") && config.contains(&line));
}

#[test]
fn mistakes_are_named_before_any_download() {
    let sandbox = Sandbox::new();
    for (args, message) in [
        (&["tset"][..], "'test'"),
        (&["bench", "kernel"], "choose from ir, calls, kernels"),
        (&["llvm", "--prefix"], "a value is required"),
        (&["soak", "fuz"], "handles, dialects"),
        (&["soak", "--seconds", "0"], "--seconds"),
        (&["env", "--toml"], "--toml"),
    ] {
        let output = sandbox.xtask(args).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && complaint.contains(message),
            "{complaint}"
        );
    }
    assert!(!sandbox.path("cache").exists());
}
