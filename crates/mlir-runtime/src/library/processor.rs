//! Turns an illegal instruction into an error, before any kernel runs.

/// The features that a library needs and this processor lacks. Each is listed under Rust's name
/// for it, and then under LLVM's if that differs.
macro_rules! missing {
    ($detect:ident, $needed:expr, $($name:tt $(as $llvm:literal)?),*) => {
        [$(([$($llvm,)? $name][0], std::arch::$detect!($name))),*]
            .into_iter()
            .filter(|&(name, is_there)| !is_there && $needed.iter().any(|needed| needed == name))
            .map(|(name, _)| name)
            .collect::<Vec<_>>()
    };
}

pub(super) fn check(needed: &[String]) -> Result<(), String> {
    #[cfg(target_arch = "x86_64")]
    let missing = missing! {
        is_x86_feature_detected, needed,
        "sse3", "ssse3", "sse4.1", "sse4.2", "sse4a", "popcnt", "lzcnt", "movbe", "bmi1" as "bmi",
        "bmi2", "tbm", "gfni", "avx", "avx2", "fma", "f16c", "avxifma", "avxvnni", "avxvnniint8",
        "avxvnniint16", "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vnni",
        "avx512vbmi", "avx512vbmi2", "avx512ifma", "avx512bitalg", "avx512vpopcntdq", "avx512fp16"
    };
    #[cfg(target_arch = "aarch64")]
    let missing = missing! {
        is_aarch64_feature_detected, needed,
        "lse", "rdm", "rcpc", "rcpc2" as "rcpc-immo", "dotprod", "fp16" as "fullfp16",
        "fhm" as "fp16fml", "fcma" as "complxnum", "frintts" as "fptoint", "bf16", "i8mm", "sha3",
        "sve", "sve2"
    };
    match missing.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "the library needs {}, which this processor lacks; compile it for an older `cpu`",
            missing.join(", ")
        )),
    }
}
