//! The compiler against the interpreter, on random programs.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `MLIR_JUDGE_SEEDS` | One seed, or a range such as `100..200` |
//! | `MLIR_JUDGE_SECONDS` | Stop after so long. Without a range, the seeds start from the clock |
//! | `MLIR_JUDGE_FILE` | Judge a case that a failure printed, in place of any seeds |
//! | `MLIR_JUDGE_WITHOUT` | Pass over programs that hold any of these words, to search beyond a known fault |

mod arm;
mod host;
mod judge;
mod shrink;
mod worker;

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use crate::case::Case;
use crate::generate;
use judge::{Setting, Verdict};
use worker::Worker;

const SEEDS_IN_CI: Range<u64> = 0..75;
const SEEDS_IN_CI_FOR_ARM: Range<u64> = 0..12;

fn seeds(is_timed: bool, usual: Range<u64>) -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("MLIR_JUDGE_SEEDS is N or N..M");
    match env::var("MLIR_JUDGE_SEEDS") {
        Ok(text) => match text.split_once("..") {
            Some((start, end)) => number(start)..number(end),
            None => number(&text)..number(&text) + 1,
        },
        Err(_) if is_timed => {
            SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64..u64::MAX
        }
        Err(_) => usual,
    }
}

/// The first setting that does not pass, or else the last.
fn judge_all(worker: &mut Worker, case: &Case, settings: &[Setting]) -> (Setting, Verdict) {
    let mut last = None;
    for &setting in settings {
        let verdict = worker.judge(case, setting);
        let is_final = !matches!(verdict, Verdict::Agreed | Verdict::BothFailed);
        last = Some((setting, verdict));
        if is_final {
            break;
        }
    }
    last.unwrap()
}

#[test]
fn the_compiler_agrees_with_the_interpreter() {
    judge_seeds(&Setting::native(), SEEDS_IN_CI);
}

#[test]
#[ignore = "needs qemu-aarch64-static and aarch64-linux-gnu-gcc"]
fn arm_libraries_give_the_same_results_under_qemu() {
    judge_seeds(&Setting::ARM, SEEDS_IN_CI_FOR_ARM);
}

fn judge_seeds(settings: &[Setting], usual_seeds: Range<u64>) {
    if worker::serve_if_asked() {
        return;
    }
    let seconds = env::var("MLIR_JUDGE_SECONDS")
        .ok()
        .map(|text| text.parse().unwrap());
    let limit = seconds.map_or(Duration::MAX, Duration::from_secs);
    let cases: Box<dyn Iterator<Item = _>> = match env::var("MLIR_JUDGE_FILE") {
        Ok(path) => Box::new(
            [(
                path.clone(),
                Case::parse(&std::fs::read_to_string(path).unwrap()),
            )]
            .into_iter(),
        ),
        Err(_) => Box::new(
            seeds(seconds.is_some(), usual_seeds)
                .map(|seed| (format!("seed {seed}"), generate::case(seed))),
        ),
    };
    let unwanted = env::var("MLIR_JUDGE_WITHOUT").unwrap_or_default();
    let cases = cases.filter(|(_, case)| {
        !unwanted
            .split_whitespace()
            .any(|word| case.source.contains(word))
    });
    let (start, mut worker) = (Instant::now(), Worker::default());
    let (mut tally, mut failed) = (BTreeMap::<String, usize>::new(), Vec::new());
    for (name, case) in cases.take_while(|_| start.elapsed() < limit) {
        let (setting, verdict) = judge_all(&mut worker, &case, settings);
        let seen = tally.entry(verdict.kind()).or_default();
        *seen += 1;
        let Verdict::Failed(why) = &verdict else {
            continue;
        };
        println!(
            "// {name} fails with {setting:?}: {}",
            why.lines().next().unwrap_or_default()
        );
        // Shrinking is slow, so a repeated error is left. Wrong results all look alike until shrunk.
        if *seen == 1 || why.starts_with(judge::WRONG) {
            let (small, why) = shrink::shrink(&mut worker, case, setting, verdict);
            println!("// Shrunk: {}\n{small}\n", why.replace('\n', "\n// "));
        }
        failed.push(name);
    }
    println!("In {:.0?}: {tally:#?}", start.elapsed());
    assert!(failed.is_empty(), "these fail: {}", failed.join(", "));
    let skipped = tally
        .iter()
        .filter(|(kind, _)| kind.starts_with("skipped"))
        .map(|(_, count)| count);
    let total: usize = tally.values().sum();
    assert!(
        total < 50 || skipped.sum::<usize>() < total / 4,
        "too many programs have no defined result"
    );
}
