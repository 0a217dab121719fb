//! The integration tests, in one binary because each links all of LLVM.

// The tests' one kind of `unsafe` is vouching for their own kernels.
#![allow(clippy::undocumented_unsafe_blocks)]

mod arguments;
mod cache;
mod callbacks;
mod checked;
#[cfg(feature = "cli")]
mod command_line;
#[cfg(feature = "cli")]
mod debuggers;
mod dialects;
mod donations;
mod engine;
mod failures;
mod foreign;
mod interrupts;
mod intervals;
mod kernels;
mod large;
mod layers;
#[cfg(feature = "c-libraries")]
mod libraries;
mod linking;
mod long_calls;
mod lowering;
mod misfits;
mod narrow;
mod networks;
mod ops;
mod optimizer;
mod own_dialects;
mod profiles;
mod results;
mod safe;
mod saved;
mod sources;
mod strides;
mod support;
mod threads;
mod values;
mod views;
