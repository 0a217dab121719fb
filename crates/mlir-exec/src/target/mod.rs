//! The processor that code is generated for.

mod host;
mod machine;
mod named;
mod watchers;

use std::fmt;
use std::str::FromStr;

pub(crate) use machine::{TargetMachine, take_message};
pub(crate) use watchers::Watchers;

use crate::{Error, ErrorKind, Result};

/// What a second-level cache of unknown size is taken to hold.
const USUAL_LEVEL2: i64 = 512 << 10;

/// Its text, as in `x86_64-unknown-linux-gnu znver3 +avx2,+fma 524288 33554432`, has the triple, the
/// processor, its features and the sizes of its two caches.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub triple: String,
    pub cpu: String,
    /// In LLVM's form: `+avx2,-avx512f`.
    pub features: String,
    /// The private cache that packed panels should fit in.
    pub level2_bytes: i64,
    /// The shared cache, if it is known and there are stores that bypass it.
    level3_bytes: Option<i64>,

    // The rest follows from the above.
    pub vector_bytes: u32,
    pub registers: u32,
    /// Without it the vector math is not accurate enough, and libm is called instead.
    pub fused_multiply_add: bool,
    /// Whether a masked load costs no more than a plain one.
    pub has_masks: bool,
    /// Whether AVX-512's instructions for `x * 2^n` and for signed minima and maxima are there.
    pub has_scale_and_range: bool,
    /// Whether one instruction reorders lanes by a vector of indices.
    pub permutes_lanes: bool,
}

/// The signs of the factors that an instruction for sums of products of bytes takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ByteSigns {
    Mixed,
    Same,
}

fn has(features: &str, name: &str) -> bool {
    (features.split(',')).any(|feature| feature.strip_prefix('+') == Some(name))
}

impl Target {
    fn new([triple, cpu, features]: [&str; 3], level2_bytes: i64, level3_bytes: i64) -> Self {
        let (has, is_x86) = (|name| has(features, name), triple.starts_with("x86_64"));
        let (vector_bytes, registers) = match () {
            () if !is_x86 => (16, 32),
            () if has("avx512f") => (64, 32),
            () if has("avx") => (32, 16),
            () => (16, 16),
        };
        Self {
            triple: triple.to_owned(),
            cpu: cpu.to_owned(),
            features: features.to_owned(),
            level2_bytes,
            level3_bytes: (level3_bytes > 0 && is_x86).then_some(level3_bytes),
            vector_bytes,
            registers,
            fused_multiply_add: !is_x86 || has("fma"),
            has_masks: has("avx512bw"),
            has_scale_and_range: has("avx512dq"),
            permutes_lanes: has("avx2"),
        }
    }

    /// Whether the processor has the feature that LLVM calls `name`.
    pub fn has(&self, name: &str) -> bool {
        has(&self.features, name)
    }

    pub fn enabled_features(&self) -> impl Iterator<Item = &str> {
        (self.features.split(',')).filter_map(|feature| feature.strip_prefix('+'))
    }

    pub fn is_x86(&self) -> bool {
        self.triple.starts_with("x86_64")
    }

    /// Whether a masked store takes about as long as a plain one. On the first three generations of
    /// Zen it is microcode, and without AVX it is a branch for each lane.
    pub fn has_quick_masked_stores(&self) -> bool {
        self.has("avx") && !matches!(&*self.cpu, "znver1" | "znver2" | "znver3")
    }

    /// It is `None` if there is no such instruction that does not saturate.
    pub fn byte_signs(&self) -> Option<ByteSigns> {
        match self.vector_bytes {
            _ if !self.is_x86() => self.has("dotprod").then_some(ByteSigns::Same),
            64 => self.has("avx512vnni").then_some(ByteSigns::Mixed),
            _ => self.has("avxvnni").then_some(ByteSigns::Mixed),
        }
    }

    /// Whether one instruction multiplies pairs of 16-bit integers and adds each pair. AVX without
    /// AVX2 has no wide integer instructions.
    pub fn multiplies_pairs(&self) -> bool {
        self.is_x86() && (self.permutes_lanes || self.vector_bytes == 16)
    }

    /// Whether vectors of 64-bit integers convert to and from floats.
    pub fn converts_long_lanes(&self) -> bool {
        !self.is_x86() || self.has("avx512dq")
    }

    /// This target without the features whose names start with one of `prefixes`. LLVM also drops
    /// every feature that builds on those.
    fn without(&self, prefixes: &[&str]) -> Self {
        let drop = |feature: &str| match feature.strip_prefix('+') {
            Some(name) if prefixes.iter().any(|prefix| name.starts_with(prefix)) => {
                format!("-{name}")
            }
            _ => feature.to_owned(),
        };
        let features: Vec<_> = self.features.split(',').map(drop).collect();
        let names = [&*self.triple, &self.cpu, &features.join(",")];
        Self::new(names, self.level2_bytes, self.level3_bytes.unwrap_or(0))
    }

    /// From how many bytes on a loop does better to treat its data as outside the shared cache.
    ///
    /// A cache keeps much of what is a little too large. Giving that up pays sooner when each
    /// vector fills a cache line, since a store around the cache is then never a partial one.
    pub fn uncached_bytes(&self) -> Option<i64> {
        let caches = if self.vector_bytes < 64 { 2 } else { 1 };
        self.level3_bytes.map(|bytes| caches * bytes)
    }

    /// The instructions that make a `bf16` flush subnormal numbers, and LLVM uses them even to move one.
    fn without_flushing(&self) -> Self {
        self.without(&["avx512bf16", "avxneconvert", "avx10"])
    }

    /// This target, as if its vectors had at most `bits`.
    pub fn capped(self, bits: Option<usize>) -> Result<Self> {
        const WIDE: &[&str] = &[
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
        ];
        match bits {
            Some(bits @ ..128) => Err(Error::new(
                ErrorKind::InvalidOption,
                format!("vectors cannot be capped at {bits} bits: the least is 128"),
            )),
            Some(..256) if self.is_x86() => Ok(self.without(WIDE)),
            Some(..512) if self.is_x86() => Ok(self.without(&["avx512", "avx10", "amx"])),
            _ => Ok(self),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (level2, level3) = (self.level2_bytes, self.level3_bytes.unwrap_or(0));
        let (triple, cpu, features) = (&self.triple, &self.cpu, &self.features);
        write!(f, "{triple} {cpu} {features} {level2} {level3}")
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let [triple, cpu, features, level2, level3] = text.split(' ').collect::<Vec<_>>()[..]
            && let (Ok(level2 @ 1..), Ok(level3)) = (level2.parse(), level3.parse())
        {
            return Ok(Self::new([triple, cpu, features], level2, level3));
        }
        let message = format!("{text:?} does not describe a processor");
        Err(Error::new(ErrorKind::InvalidOption, message))
    }
}
