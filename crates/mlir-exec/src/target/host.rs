//! The only code that inspects this machine.

use std::sync::LazyLock;

use llvm_sys::target_machine::{
    LLVMGetDefaultTargetTriple, LLVMGetHostCPUFeatures, LLVMGetHostCPUName,
};

use super::{Target, USUAL_LEVEL2, take_message};

impl Target {
    pub fn host() -> Self {
        static HOST: LazyLock<Target> = LazyLock::new(|| {
            let questions = [
                LLVMGetDefaultTargetTriple,
                LLVMGetHostCPUName,
                LLVMGetHostCPUFeatures,
            ];
            // SAFETY: the strings are ours to dispose of.
            let [triple, cpu, features] = questions.map(|ask| unsafe { take_message(ask()) });
            let level2 =
                cache_bytes(2).map_or(USUAL_LEVEL2, |bytes| bytes.clamp(256 << 10, 1 << 20));
            let level3 = cache_bytes(3).unwrap_or(0);
            Target::new([&triple, &cpu, &features], level2, level3).without_flushing()
        });
        HOST.clone()
    }

    /// Whether it has this machine's architecture and system, though perhaps not its processor.
    pub fn runs_here(&self) -> bool {
        self.triple == Self::host().triple
    }
}

#[cfg(target_arch = "x86_64")]
fn cache_bytes(level: u8) -> Option<i64> {
    let mut caches = raw_cpuid::CpuId::new().get_cache_parameters()?;
    let cache = caches.find(|cache| cache.level() == level)?;
    let lines = cache.associativity() * cache.physical_line_partitions() * cache.sets();
    lines
        .checked_mul(cache.coherency_line_size())?
        .try_into()
        .ok()
}

#[cfg(not(target_arch = "x86_64"))]
fn cache_bytes(_: u8) -> Option<i64> {
    None
}
