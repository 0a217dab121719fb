//! The command line. A command that needs more than a few lines has a module.

mod bench;
mod docs;
mod env;
mod lint;
mod python;
mod run;
mod soak;
mod test;
mod wheel;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, value_parser};

use crate::api::{self, Surface};
use crate::process::CommandExt;
use crate::soak::CHECKS;
use crate::toolchain::Choice;
use crate::workspace::Workspace;

/// Each command gets LLVM first, if it has to.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
pub enum Command {
    /// Find or download LLVM and MLIR, remember the choice, and print its prefix
    Llvm {
        /// Use the LLVM that is installed here
        #[arg(long, value_name = "DIRECTORY")]
        prefix: Option<PathBuf>,
        /// Use a downloaded copy, even if another is installed
        #[arg(long, conflicts_with = "prefix")]
        download: bool,
    },
    /// Build every crate. The arguments go to cargo
    Build(Rest),
    /// Compile a kernel and call it. The arguments go to mlir-run
    #[command(disable_help_flag = true)]
    Run(Rest),
    /// Run all the tests, or with arguments for cargo only Rust's
    Test(Rest),
    /// Check format, lints and the public API
    Lint {
        /// Check the benchmarks and the fuzz targets too
        #[arg(long)]
        benches: bool,
    },
    /// Record the public API in api/, which `lint` compares it with
    Api,
    /// Store what is generated from LLVM in mlir-core, and document the crates without LLVM, as docs.rs does
    Docs,
    /// Run the long checks, or those named
    Soak {
        #[arg(value_name = "CHECK", value_parser = PossibleValuesParser::new(CHECKS.iter().map(|check| check.name)))]
        checks: Vec<String>,
        /// How long each search with no natural end runs
        #[arg(long, default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Run the benchmark that the first argument names, or all of them. The other arguments go to it
    Bench(Rest),
    /// Build the `mlir` package into target/python, with --release if that comes first, and run Python with any other arguments
    Python(Rest),
    /// Build a self-contained wheel into target/wheels. The arguments go to maturin
    Wheel(Rest),
    /// Print the .cargo/config.toml for a crate outside the checkout
    Env {
        /// Print its variables as JSON
        #[arg(long)]
        json: bool,
    },
}

/// Arguments for another program.
#[derive(Args)]
pub struct Rest {
    #[arg(
        value_name = "ARGUMENT",
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    _all: Vec<OsString>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        // clap drops a leading `--`, which the other program must get.
        let rest = Vec::from_iter(std::env::args_os().skip(2));
        match self {
            Self::Llvm { prefix, download } => {
                let unnamed = if download {
                    Choice::Download
                } else {
                    Choice::Automatic
                };
                let workspace = Workspace::set_up_with(&prefix.map_or(unnamed, Choice::Prefix))?;
                println!("{}", workspace.toolchain.prefix.display());
                Ok(())
            }
            Self::Build(_) => Workspace::set_up()?.cargo_on_all("build").args(rest).run(),
            Self::Run(_) => run::run(&rest),
            Self::Test(_) => test::run(&rest),
            Self::Lint { benches } => lint::run(benches),
            Self::Api => (api::list(&Workspace::set_up()?)?.iter()).try_for_each(Surface::record),
            Self::Docs => docs::run(),
            Self::Soak { checks, seconds } => soak::run(&checks, seconds),
            Self::Bench(_) => bench::run(&rest),
            Self::Python(_) => python::run(&rest),
            Self::Wheel(_) => wheel::run(&rest),
            Self::Env { json } => env::run(json),
        }
    }
}
