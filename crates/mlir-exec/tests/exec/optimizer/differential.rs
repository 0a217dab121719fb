//! Random programs. `MLIR_EXEC_SEEDS=START..END` runs others, or more.

use fastrand::Rng;
use mlir_exec::Compiler;
use rayon::prelude::*;

use super::arrays::Equality;
use super::programs::Program;
use super::{VECTOR_BITS, assert_same, compile, explain};

const SEEDS: &str = "0..40";

/// Checks one program, and returns its report.
fn check(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let (strict, bits) = (
        seed % 5 == 4,
        VECTOR_BITS[seed as usize % VECTOR_BITS.len()],
    );
    let program = Program::draw(&mut rng, strict);
    let optimized = compile(
        Compiler::new().strict(strict).max_vector_bits(bits),
        &program.source,
    );
    let plain = compile(
        Compiler::new().optimize(false).max_vector_bits(bits),
        &program.source,
    );
    let equality = if strict {
        Equality::Bits
    } else {
        Equality::Within(0.0)
    };
    for round in 0..4 {
        let context = format!("seed {seed}, round {round}\n{}", program.source);
        assert_same(
            &optimized,
            &plain,
            &program.arguments(&mut rng, round == 0),
            equality,
            &context,
        );
    }
    explain(&optimized)
}

#[test]
fn random_programs_match_the_stock_lowering() {
    let chosen = std::env::var("MLIR_EXEC_SEEDS").ok();
    let (start, end) = chosen
        .as_deref()
        .unwrap_or(SEEDS)
        .split_once("..")
        .expect("a range, such as 0..1000");
    let reports: String = (start.parse::<u64>().unwrap()..end.parse().unwrap())
        .into_par_iter()
        .map(check)
        .collect();
    if chosen.is_none() {
        for schedule in [
            "contraction",
            "transposed",
            "partial results",
            "block of rows",
            "fused",
            "folded",
        ] {
            assert!(
                reports.contains(schedule),
                "no program's report mentions `{schedule}`"
            );
        }
    }
}
