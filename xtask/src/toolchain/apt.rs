//! Downloading packages with the machine's apt client, without root and without changing the system.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use which::which;

use super::found::{MAJOR, ways_to_install};
use super::lock::Lock;
use crate::process::CommandExt;

/// `@` stands for LLVM's major version.
const PACKAGES: &[&str] = &[
    "clang-@",
    "libclang-common-@-dev",
    "libclang-cpp@",
    "libclang1-@",
    "libmlir-@",
    "libmlir-@-dev",
    "libpolly-@-dev",
    "llvm-@",
    "llvm-@-dev",
    "mlir-@-tools",
    "patchelf",
];

/// These come with the C++ compiler, and must match it.
const SYSTEM_LIBRARIES: &[&str] = &["libc6", "libgcc-s1", "libstdc++6", "libatomic1"];

/// The system's hooks act on the system's lists, not on ours.
const WITHOUT_HOOKS: &str = "#clear APT::Update::Pre-Invoke;\n\
                             #clear APT::Update::Post-Invoke;\n\
                             #clear APT::Update::Post-Invoke-Success;\n";

pub fn require_client() -> Result<()> {
    for program in ["apt-get", "apt-cache", "dpkg-deb"] {
        ensure!(
            which(program).is_ok(),
            "found no LLVM {MAJOR} with MLIR, and no {program} to get one with\n\n{}",
            ways_to_install()
        );
    }
    Ok(())
}

/// Brings every package into `downloads`, and returns their files.
pub fn download(lock: &Lock, downloads: &Path, scratch: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(downloads)?;
    let mut apt = Apt {
        lock,
        scratch,
        options: Vec::new(),
    };
    if let Ok(files) = apt.plan().and_then(|plan| apt.fetch(&plan, downloads)) {
        return Ok(files);
    }

    eprintln!("The system's package lists did not serve; fetching a private copy");
    apt.use_private_lists().with_context(|| {
        let place = scratch.display();
        format!("cannot write to {place}; see that 2 GB are free, and run this again")
    })?;
    // A failure may concern only a source that we do not need.
    let updated = apt.update();
    let plan = match (apt.plan(), updated) {
        (Ok(plan), _) => plan,
        (Err(_), Err(_)) => bail!(
            "cannot fetch apt's package lists: see its messages above, check the network, \
             and run this again\n\n{}",
            ways_to_install()
        ),
        (Err(error), Ok(())) => bail!(
            "this system's apt has no LLVM {MAJOR} with MLIR: {error:#}\n\n\
             Add LLVM's own repository, as https://apt.llvm.org describes, and run this again:\n    \
             wget https://apt.llvm.org/llvm.sh && sudo bash llvm.sh {MAJOR}\n\n{}",
            ways_to_install()
        ),
    };
    apt.fetch(&plan, downloads).with_context(|| {
        let place = downloads.display();
        format!("cannot download LLVM into {place}; check the network and disk, and run this again")
    })
}

struct Apt<'a> {
    lock: &'a Lock,
    scratch: &'a Path,
    options: Vec<OsString>,
}

#[derive(Default)]
struct Plan {
    packages: Vec<String>,
    files: Vec<String>,
    bytes: u64,
}

impl Apt<'_> {
    fn command(&self, program: &str, action: &str) -> Result<Command> {
        let mut command = self.lock.command(program)?;
        command.current_dir(self.scratch).env("LC_ALL", "C");
        command.arg(action).args(&self.options);
        Ok(command)
    }

    fn use_private_lists(&mut self) -> Result<()> {
        let config = self.scratch.join("apt.conf");
        fs::write(&config, WITHOUT_HOOKS)?;
        self.options = vec!["-c".into(), config.into()];
        for (key, name) in [("Dir::State::Lists=", "lists"), ("Dir::Cache=", "cache")] {
            let directory = self.scratch.join(name);
            fs::create_dir_all(directory.join("partial"))?;
            let mut option = OsString::from(key);
            option.push(directory);
            self.options.extend(["-o".into(), option]);
        }
        Ok(())
    }

    fn update(&self) -> Result<()> {
        self.command("apt-get", "update")?
            .args(["-o", "APT::Update::Error-Mode=any"])
            .stdout(io::stderr())
            .run()
    }

    /// libLLVM and the libraries beneath it, whose names differ from one system to the next.
    fn libraries(&self) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::from([format!("libllvm{MAJOR}")]);
        let mut latest = Vec::from_iter(found.clone());
        while !latest.is_empty() {
            let listing = self
                .command("apt-cache", "depends")?
                .arg("--important")
                .args(&latest)
                .read()?;
            latest = listing
                .lines()
                .filter_map(|line| Some(line.split_once("Depends: ")?.1))
                .filter(|name| name.starts_with("lib") || name.starts_with("zlib"))
                .filter(|name| !SYSTEM_LIBRARIES.contains(name))
                .map(str::to_owned)
                .filter(|name| found.insert(name.clone()))
                .collect();
        }
        Ok(found)
    }

    fn plan(&self) -> Result<Plan> {
        let mut plan = Plan::default();
        let versioned = |name: &&str| name.replace('@', &MAJOR.to_string());
        plan.packages.extend(PACKAGES.iter().map(versioned));
        plan.packages.extend(self.libraries()?);
        let listing = self
            .command("apt-get", "download")?
            .arg("--print-uris")
            .args(&plan.packages)
            .read()?;
        for line in listing.lines() {
            if let [_uri, file, size, ..] = line.split(' ').collect::<Vec<_>>()[..]
                && let Ok(size) = size.parse::<u64>()
            {
                plan.files.push(file.to_owned());
                plan.bytes += size;
            }
        }
        Ok(plan)
    }

    fn fetch(&self, plan: &Plan, downloads: &Path) -> Result<Vec<PathBuf>> {
        let (count, megabytes) = (plan.files.len(), plan.bytes / 1_000_000);
        eprintln!("Downloading LLVM {MAJOR} and MLIR: {count} packages, {megabytes} MB");
        self.command("apt-get", "download")?
            .args(["-o", "Acquire::Retries=3"])
            .args(&plan.packages)
            .current_dir(downloads)
            .stdout(io::stderr())
            .run()?;
        Ok(plan.files.iter().map(|file| downloads.join(file)).collect())
    }
}
