//! Turning Debian's packages into one prefix that works wherever it is put.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{cmp::Reverse, fs, thread};

use anyhow::{Context, Result, ensure};

use super::found::{MAJOR, entries, file_name};
use super::lock::Lock;
use crate::process::CommandExt;

/// Deeper than any real chain of links or tree of headers.
const MAX_DEPTH: u32 = 32;

/// Unpacks `packages` under `staging`, and returns the prefix made from them.
pub fn unpack(lock: &Lock, packages: &[PathBuf], staging: &Path) -> Result<PathBuf> {
    let (root, prefix) = (staging.join("root"), staging.join("prefix"));
    fs::create_dir(&root)?;
    extract(lock, packages, &root)?;

    for part in ["bin", "include", "lib"] {
        let source = root.join(format!("usr/lib/llvm-{MAJOR}/{part}"));
        place(&root, &source, &prefix.join(part), MAX_DEPTH)?;
    }
    add_libraries(lock, &root, &prefix.join("lib"))?;
    let notices = prefix.join("share/licenses/llvm");
    fs::create_dir_all(&notices)?;
    let notice = root.join(format!("usr/share/doc/libllvm{MAJOR}/copyright"));
    fs::copy(notice, notices.join("copyright")).context("LLVM's licence notice is missing")?;

    for tool in ["clang", "llvm-tblgen", "mlir-tblgen"] {
        let mut command = lock.command(prefix.join("bin").join(tool))?;
        command.arg("--version").read()?;
    }
    Ok(prefix)
}

fn extract(lock: &Lock, packages: &[PathBuf], root: &Path) -> Result<()> {
    let mut packages = packages.to_vec();
    packages.sort_by_key(|file| Reverse(file.metadata().map_or(0, |data| data.len())));
    let next = AtomicUsize::new(0);
    let work = || -> Result<()> {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(file) = packages.get(index) else {
                return Ok(());
            };
            let name = file_name(file).split('_').next().unwrap_or_default();
            eprintln!("Unpacking {}/{}: {name}", index + 1, packages.len());
            let mut command = lock.command("dpkg-deb")?;
            if let Err(error) = command.arg("--extract").arg(file).arg(root).read() {
                next.store(packages.len(), Ordering::Relaxed);
                // apt would take a damaged file of the right size as already downloaded.
                fs::remove_file(file).ok();
                return Err(error);
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, |count| count.get().min(8));
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let mut outcomes = workers.into_iter().map(|worker| worker.join());
        outcomes.try_for_each(|outcome| outcome.expect("unpacking does not panic"))
    })
}

/// Adds the shared libraries that Debian keeps outside LLVM's own directory.
fn add_libraries(lock: &Lock, root: &Path, lib: &Path) -> Result<()> {
    let directories = [entries(&root.join("usr/lib")), entries(&root.join("lib"))].concat();
    let for_architecture = |directory: &&PathBuf| file_name(directory).contains("-linux-");
    let directories = directories.iter().filter(for_architecture);
    for source in directories.flat_map(|directory| entries(directory)) {
        let name = file_name(&source);
        let Some((stem, _)) = name.split_once(".so") else {
            continue;
        };
        let is_llvm = ["libLLVM", "libMLIR", "libclang", "libmlir"]
            .iter()
            .any(|start| name.starts_with(start));
        // A search path is not inherited, so libxml2, say, needs its own to find ICU beside it.
        if !is_llvm && source.is_file() && !source.is_symlink() {
            let mut patchelf = lock.command(root.join("usr/bin/patchelf"))?;
            patchelf
                .args(["--set-rpath", "$ORIGIN"])
                .arg(&source)
                .read()?;
        }
        place(root, &source, &lib.join(name), MAX_DEPTH)?;
        // The linker wants `libz3.so` and its kin, which only the -dev packages have.
        let stem = stem.trim_end_matches(&format!("-{MAJOR}"));
        let unversioned = lib.join(format!("{stem}.so"));
        if lib.join(name).exists() && !unversioned.exists() {
            symlink(name, unversioned)?;
        }
    }
    Ok(())
}

/// Puts what `source` names at `target`, with no symbolic link left to point outside the prefix.
fn place(root: &Path, source: &Path, target: &Path, depth: u32) -> Result<()> {
    ensure!(depth > 0, "{} is a loop of links", source.display());
    if let Ok(link) = source.read_link() {
        let next = match link.strip_prefix("/") {
            Ok(from_root) => root.join(from_root),
            Err(_) => source.with_file_name(link),
        };
        return place(root, &next, target, depth - 1);
    }
    if source.is_dir() {
        fs::create_dir_all(target)?;
        for entry in fs::read_dir(source)? {
            let name = entry?.file_name();
            place(root, &source.join(&name), &target.join(&name), depth - 1)?;
        }
        return Ok(());
    }
    // Links into packages that we do not fetch dangle, and are left out.
    if source.exists() && !target.exists() && fs::hard_link(source, target).is_err() {
        fs::copy(source, target).with_context(|| format!("cannot write {}", target.display()))?;
    }
    Ok(())
}
