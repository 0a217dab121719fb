//! Targets that the user names.

use std::ffi::{CString, c_char};

use super::machine::register_backends;
use super::{Target, USUAL_LEVEL2, take_message};
use crate::{Error, ErrorKind, Result};

unsafe extern "C" {
    /// The features of a processor, in LLVM's form, to be disposed of. It is null for an unknown one.
    fn mlirExecProcessorFeatures(triple: *const c_char, cpu: *const c_char) -> *mut c_char;
}

/// Rust's spelling of a triple for Linux, if it is one.
fn linux_triple(triple: &str) -> Option<String> {
    let (processor, library) = match triple.split('-').collect::<Vec<_>>()[..] {
        [processor] | [processor, "linux"] | [processor, _, "linux"] => (processor, "gnu"),
        [processor, .., "linux", library @ ("gnu" | "musl")] => (processor, library),
        _ => return None,
    };
    let processor = match processor {
        "x86_64" | "amd64" => "x86_64",
        "aarch64" | "arm64" => "aarch64",
        _ => return None,
    };
    Some(format!("{processor}-unknown-linux-{library}"))
}

impl Target {
    /// Without a `triple`, it is this machine's. Without a `cpu`, it is this machine's if there is no
    /// `triple` either, and otherwise the oldest of its kind.
    pub fn named(triple: Option<&str>, cpu: Option<&str>) -> Result<Self> {
        let host = Self::host();
        if triple.is_none() && cpu.is_none() {
            return Ok(host);
        }
        let refuse = |message| Err(Error::new(ErrorKind::InvalidOption, message));
        let triple = match triple
            .map(|given| linux_triple(given).ok_or(given))
            .transpose()
        {
            Ok(Some(triple)) if triple != host.rust_triple() => triple,
            Ok(_) => host.triple.clone(),
            Err(given) => {
                return refuse(format!(
                    "the target {given:?} is not supported: use x86_64-linux-gnu or aarch64-linux-gnu"
                ));
            }
        };
        let (oldest, examples) = match triple.starts_with("x86_64") {
            true => ("x86-64", "x86-64-v3, skylake-avx512 or znver4"),
            false => ("generic", "cortex-a72, neoverse-n1 or neoverse-v2"),
        };
        let cpu = cpu.unwrap_or(oldest);
        if cpu == "native" && triple == host.triple {
            return Ok(host);
        }
        register_backends();
        let names = [&*triple, cpu].map(|name| CString::new(name).unwrap_or_default());
        // SAFETY: both are strings, and the answer is ours.
        let features = unsafe {
            take_message(mlirExecProcessorFeatures(
                names[0].as_ptr(),
                names[1].as_ptr(),
            ))
        };
        let target = Self::new([&triple, cpu, &features], USUAL_LEVEL2, 0);
        if !target.has(if target.is_x86() { "sse2" } else { "neon" })
            || target.is_x86() && !target.has("64bit")
        {
            return refuse(format!(
                "{cpu:?} is no processor of {triple}: try {oldest}, {examples}"
            ));
        }
        Ok(target.without_flushing())
    }

    /// The oldest processor of this kind.
    pub fn oldest(&self) -> Result<Self> {
        Self::named(Some(&self.triple), None)
    }

    pub fn rust_triple(&self) -> String {
        linux_triple(&self.triple).unwrap_or_else(|| self.triple.clone())
    }
}
