use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::sandbox::{Sandbox, fails_saying, succeeds};

/// `--download` keeps any LLVM that this machine has out of the test.
fn download(sandbox: &Sandbox) -> Command {
    sandbox.xtask(&["llvm", "--download"])
}

/// Starts a download that stays halfway until the file `hold` is removed.
fn start_and_hold(sandbox: &Sandbox) -> Child {
    sandbox.write("hold");
    let mut command = download(sandbox);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    while !sandbox.path("unpacking").exists() {
        assert_eq!(child.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(10));
    }
    child
}

/// Starts a second download, sees it wait, and lets both go on.
fn wait_then_finish(sandbox: &Sandbox) {
    let mut command = download(sandbox);
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let first = lines.next().unwrap().unwrap();
    fs::remove_file(sandbox.path("hold")).unwrap();
    let rest: Vec<_> = lines.collect();
    assert!(child.wait().unwrap().success(), "{rest:?}");
    assert!(first.starts_with("Waiting"), "{first}");
}

#[test]
fn the_prefix_is_self_contained_and_fetched_once() {
    let sandbox = Sandbox::new();
    let prefix = PathBuf::from(succeeds(&mut download(&sandbox)));
    assert!(prefix.starts_with(sandbox.path("cache")));
    let read = |path: &str| fs::read_to_string(prefix.join(path)).unwrap();
    assert_eq!(read("share/licenses/llvm/copyright"), "notice\n");
    assert_eq!(read("lib/libicuuc.so"), "--set-rpath $ORIGIN\n");
    assert!(!prefix.join("include/llvm-c").is_symlink());
    assert!(!prefix.join("lib/dangling").is_symlink());
    assert!(!prefix.with_file_name("downloads").exists());
    assert!(!prefix.with_file_name("staging").exists());
    let log = sandbox.take_log();
    assert!(!log.contains("update") && !log.contains("libc6"), "{log}");

    // Another clone needs neither the network nor the lock.
    fs::remove_dir_all(sandbox.path("checkout/.toolchain")).unwrap();
    fs::remove_file(prefix.with_file_name("lock")).unwrap();
    succeeds(sandbox.xtask(&["llvm"]).env("APT", "offline"));
    assert_eq!(sandbox.take_log(), "");
    assert!(!prefix.with_file_name("lock").exists());
    assert_eq!(sandbox.linked("llvm"), Some(prefix));
}

#[test]
fn missing_or_stale_lists_are_fetched_privately() {
    for state in ["no-lists", "stale-lists"] {
        let sandbox = Sandbox::new();
        succeeds(download(&sandbox).env("APT", state));
        let log = sandbox.take_log();
        let update = log.lines().find(|line| line.contains("get update"));
        let private = format!("Dir::State::Lists={}", sandbox.path("cache").display());
        assert!(update.unwrap().contains(&private), "{log}");
    }
}

#[test]
fn no_llvm_in_apt_is_told_from_no_network() {
    let sandbox = Sandbox::new();
    let no_llvm = ["apt has no LLVM 22", "llvm.sh 22", "--prefix"];
    fails_saying(download(&sandbox).env("APT", "no-llvm"), &no_llvm);
    let offline = ["check the network"];
    fails_saying(download(&sandbox).env("APT", "offline"), &offline);
    let no_apt = ["no apt-get", "brew install"];
    fails_saying(download(&sandbox).env("PATH", &sandbox.0), &no_apt);
    assert_eq!(sandbox.linked("llvm"), None);
}

#[test]
fn an_unwritable_cache_names_the_variable() {
    let sandbox = Sandbox::new();
    // A file in the way stops root too, which permissions would not.
    sandbox.write("cache");
    fails_saying(&mut download(&sandbox), &["cannot write", "XDG_CACHE_HOME"]);
}

#[test]
fn two_at_once_download_once() {
    let sandbox = Sandbox::new();
    let mut first = start_and_hold(&sandbox);
    sandbox.take_log();
    wait_then_finish(&sandbox);
    assert!(first.wait().unwrap().success());
    assert_eq!(sandbox.take_log(), "");
}

#[test]
fn a_killed_run_is_finished_once_its_children_have_gone() {
    let sandbox = Sandbox::new();
    let mut first = start_and_hold(&sandbox);
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(sandbox.linked("llvm"), None);
    wait_then_finish(&sandbox);
    assert!(sandbox.linked("clang").is_some());
}

#[test]
fn a_damaged_prefix_and_a_damaged_package_are_replaced() {
    let sandbox = Sandbox::new();
    let prefix = PathBuf::from(succeeds(&mut download(&sandbox)));
    let header = prefix.join("include/mlir-c/IR.h");
    fs::remove_file(&header).unwrap();
    let downloads = prefix.with_file_name("downloads");
    fs::create_dir(&downloads).unwrap();
    fs::write(downloads.join("llvm-22_1.deb"), "junk").unwrap();

    let cause = ["not a Debian format archive", "run this again"];
    fails_saying(&mut download(&sandbox), &cause);
    succeeds(&mut download(&sandbox));
    assert!(header.exists());
}
