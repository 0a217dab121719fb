//! The only code that inspects this machine.

use std::sync::LazyLock;

use llvm_sys::target_machine::{
    LLVMGetDefaultTargetTriple, LLVMGetHostCPUFeatures, LLVMGetHostCPUName,
};

use super::{Target, take_message};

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
            let level2 = cache_bytes(2).map_or(512 << 10, |bytes| bytes.clamp(256 << 10, 1 << 20));
            let level3 = cache_bytes(3).unwrap_or(0);
            // The instructions that make a `bf16` flush subnormal numbers, and LLVM uses them even to move one.
            Target::new([&triple, &cpu, &features], level2, level3).without(&[
                "avx512bf16",
                "avxneconvert",
                "avx10",
            ])
        });
        HOST.clone()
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
