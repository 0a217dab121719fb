use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::sandbox::{Sandbox, fails_saying, succeeds};

#[test]
fn a_given_prefix_is_linked_and_remembered() {
    let sandbox = Sandbox::new();
    let prefix = sandbox.use_new_prefix("mine");
    assert_eq!(Path::new(&succeeds(&mut sandbox.xtask(&["llvm"]))), prefix);
    assert_eq!(sandbox.linked("libclang"), Some(prefix.join("lib")));
    assert_eq!(sandbox.linked("clang"), Some(prefix.join("bin/clang")));
    assert_eq!(sandbox.take_log(), "");
}

#[test]
fn the_users_variable_beats_the_last_choice() {
    let sandbox = Sandbox::new();
    sandbox.use_new_prefix("old");
    let new = sandbox.make_prefix("new", "22.1.0");
    succeeds(sandbox.xtask(&["build"]).env("MLIR_SYS_220_PREFIX", &new));
    assert_eq!(sandbox.linked("clang"), Some(new.join("bin/clang")));
    assert_eq!(sandbox.linked("llvm"), Some(new));
}

#[test]
fn a_conda_environment_replaces_a_prefix_that_is_gone() {
    let sandbox = Sandbox::new();
    fs::remove_dir_all(sandbox.use_new_prefix("old")).unwrap();
    let conda = sandbox.make_prefix("conda", "22.1.0");
    succeeds(sandbox.xtask(&["llvm"]).env("CONDA_PREFIX", &conda));
    assert_eq!(sandbox.linked("llvm"), Some(conda));
}

#[test]
fn a_bad_prefix_is_refused_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let good = sandbox.use_new_prefix("good");
    sandbox.make_prefix("old", "19.1.7");
    let plain = sandbox.make_prefix("plain", "22.1.0");
    fs::remove_dir_all(plain.join("include/mlir-c")).unwrap();
    for (name, cause) in [
        ("old", "it is LLVM 19.1.7"),
        ("plain", "it lacks MLIR"),
        ("good/bin", "no bin/llvm-config"),
        ("absent", "No such file"),
    ] {
        let fix = "cargo xtask llvm --download";
        let mut flag = sandbox.xtask(&["llvm", "--prefix", name]);
        fails_saying(&mut flag, &[cause, "from --prefix", fix]);
        let mut variable = sandbox.xtask(&["test"]);
        variable.env("MLIR_SYS_220_PREFIX", name);
        fails_saying(&mut variable, &[cause, "from MLIR_SYS_220_PREFIX", fix]);
    }
    assert_eq!(sandbox.linked("llvm"), Some(good));
}

#[test]
fn a_prefix_without_clang_remembers_the_users() {
    let sandbox = Sandbox::new();
    let other = sandbox.make_prefix("other", "19.1.0");
    let prefix = sandbox.make_prefix("mine", "22.1.0");
    fs::remove_file(prefix.join("bin/clang")).unwrap();
    fs::remove_file(prefix.join("lib/libclang-22.so.1")).unwrap();
    let mut first = sandbox.xtask(&["llvm", "--prefix=mine"]);
    first.env("CLANG_PATH", other.join("bin/clang"));
    succeeds(first.env("LIBCLANG_PATH", other.join("lib")));
    succeeds(&mut sandbox.xtask(&["llvm"]));
    assert_eq!(sandbox.linked("clang"), Some(other.join("bin/clang")));
    assert_eq!(sandbox.linked("libclang"), Some(other.join("lib")));
}

#[test]
fn only_a_switch_or_an_upgrade_discards_the_bindings() {
    let sandbox = Sandbox::new();
    let build = |profile: &str, package: &str| {
        sandbox.write(&format!("checkout/target/{profile}/.cargo-lock"));
        sandbox.write(&format!(
            "checkout/target/{profile}/build/{package}-0/output"
        ))
    };
    let bindings = || ["debug", "some-triple/release"].map(|profile| build(profile, "mlir-sys"));
    let (built, unrelated) = (bindings(), build("debug", "libc"));

    let by_hand = sandbox.make_prefix("by hand", "22.1.0");
    fs::create_dir(sandbox.path("checkout/.toolchain")).unwrap();
    symlink(by_hand, sandbox.path("checkout/.toolchain/llvm")).unwrap();
    for _ in 0..2 {
        succeeds(&mut sandbox.xtask(&["llvm"]));
        assert!(built.iter().all(|path| path.exists()));
    }

    sandbox.use_new_prefix("other");
    assert!(!built.iter().any(|path| path.exists()));

    bindings();
    sandbox.make_prefix("other", "22.1.9");
    succeeds(&mut sandbox.xtask(&["llvm"]));
    assert!(!built.iter().any(|path| path.exists()));
    assert!(unrelated.exists());
}
