//! Runs the xtask binary against mock apt, cargo and LLVM programs. Nothing uses the network.

mod commands;
mod download;
mod prefix;
mod sandbox;
