//! What schedules need to know about the processor.

use super::model::Ty;

/// A processor's vector unit and cache.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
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
    /// The private cache that packed panels should fit in.
    pub level2_bytes: i64,
    /// The shared cache, if it is known and there are stores that bypass it.
    pub level3_bytes: Option<i64>,
}

impl Target {
    pub fn new(host: &crate::Target) -> Self {
        Self {
            vector_bytes: host.vector_bits as u32 / 8,
            registers: host.vector_registers as u32,
            fused_multiply_add: host.fma,
            permutes_lanes: host.has("avx2") && host.vector_bits > 128,
            has_masks: host.has("avx512bw"),
            has_scale_and_range: host.has("avx512dq"),
            level2_bytes: level2_bytes()
                .unwrap_or(512 << 10)
                .clamp(256 << 10, 1 << 20),
            level3_bytes: level3_bytes(),
        }
    }

    /// How many values of `ty` are computed on in one register.
    pub fn lanes(&self, ty: Ty) -> u32 {
        self.vector_bytes / ty.computed_as().bytes() as u32
    }
}

#[cfg(target_arch = "x86_64")]
fn level2_bytes() -> Option<i64> {
    use std::arch::x86_64::__cpuid;
    const CACHE_LEAF: u32 = 0x8000_0006;
    let known = __cpuid(0x8000_0000).eax >= CACHE_LEAF;
    known
        .then(|| i64::from(__cpuid(CACHE_LEAF).ecx >> 16) << 10)
        .filter(|&bytes| bytes > 0)
}

#[cfg(not(target_arch = "x86_64"))]
fn level2_bytes() -> Option<i64> {
    None
}

#[cfg(target_arch = "x86_64")]
fn level3_bytes() -> Option<i64> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    // Intel and AMD list their caches in one format, under different leaves.
    let leaves = [4, 0x8000_001D].into_iter();
    let cache = leaves
        .filter(|&leaf| __cpuid(leaf & 0x8000_0000).eax >= leaf)
        .map(|leaf| __cpuid_count(leaf, 3))
        .find(|cache| cache.eax >> 5 & 7 == 3)?;
    let [ways, partitions] = [cache.ebx >> 22, cache.ebx >> 12 & 0x3FF];
    let counts = [ways, partitions, cache.ebx & 0xFFF, cache.ecx];
    (counts.into_iter()).try_fold(1, |bytes: i64, count| {
        bytes.checked_mul(i64::from(count) + 1)
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn level3_bytes() -> Option<i64> {
    None
}
