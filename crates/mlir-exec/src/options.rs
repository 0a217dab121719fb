//! What the stages of the compiler need to know about the request and the machine.

use crate::engine::Host;
use crate::{Error, ErrorKind, Result};

/// The settings that shape generated code.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Out-of-bounds accesses and integer division by zero end the call with an error.
    pub checked: bool,
    /// Floating-point operations keep the source's order.
    pub strict: bool,
    /// Without it, a kernel gets MLIR's stock lowering.
    pub optimize: bool,
    /// The code is for an object file, which has no runtime to call.
    pub standalone: bool,
    pub target: Target,
}

/// The processor that code is generated for: the host, less any features that were capped.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub vector_bits: usize,
    pub vector_registers: usize,
    /// Whether a multiply-add is one instruction.
    pub fma: bool,
    pub triple: String,
    /// In LLVM's form.
    pub data_layout: String,
    pub cpu: String,
    /// In LLVM's form: `+avx2,-avx512f`.
    pub features: String,
}

impl Target {
    pub fn host(max_vector_bits: Option<usize>) -> Result<Self> {
        let Host {
            triple,
            data_layout,
            cpu,
            mut features,
        } = Host::get()?;
        // LLVM also drops every feature that builds on a dropped one.
        let dropped = match max_vector_bits {
            Some(bits @ ..128) => {
                let message = format!("vectors cannot be capped at {bits} bits: the least is 128");
                return Err(Error::new(ErrorKind::InvalidOption, message));
            }
            Some(..256) => [
                "avx",
                "fma",
                "f16c",
                "vaes",
                "vpclmulqdq",
                "xop",
                "amx",
                "sha512",
                "sm3",
                "sm4",
            ]
            .as_slice(),
            Some(..512) => &["avx512", "avx10", "amx"],
            _ => &[],
        };
        // The instructions that make a `bf16` flush subnormal numbers, and LLVM uses them even to move one.
        let dropped = [dropped, &["avx512bf16", "avxneconvert", "avx10"]].concat();
        if cfg!(target_arch = "x86_64") {
            let capped = features
                .split(',')
                .map(|feature| match feature.strip_prefix('+') {
                    Some(name) if dropped.iter().any(|prefix| name.starts_with(prefix)) => {
                        format!("-{name}")
                    }
                    _ => feature.to_owned(),
                });
            features = capped.collect::<Vec<_>>().join(",");
        }
        let mut target = Self {
            vector_bits: 128,
            vector_registers: 16,
            fma: false,
            triple,
            data_layout,
            cpu,
            features,
        };
        if cfg!(target_arch = "aarch64") {
            (target.vector_registers, target.fma) = (32, true);
        } else if target.has("avx512f") {
            (target.vector_bits, target.vector_registers) = (512, 32);
        } else if target.has("avx") {
            target.vector_bits = 256;
        }
        target.fma |= target.has("fma");
        Ok(target)
    }

    /// Whether the processor has the feature that LLVM calls `name`.
    pub fn has(&self, name: &str) -> bool {
        self.features
            .split(',')
            .any(|feature| feature.strip_prefix('+') == Some(name))
    }
}
