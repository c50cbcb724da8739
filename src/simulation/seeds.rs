//! Runs many seeds and reports what they found. Variables choose how many, or the one whose timeline is wanted.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use super::model::app_named;
use super::timeline::Timeline;
use super::witness::{Finding, Violation};

pub fn variable<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    let Ok(value) = text.parse() else {
        panic!("{name} must be a number");
    };
    Some(value)
}

pub fn seed_count() -> u64 {
    variable("SIMULATED_SEEDS").unwrap_or(200)
}

pub fn timeline() -> Timeline {
    if variable::<u64>("SIMULATED_SEED").is_none() {
        return Timeline::Off;
    }
    match std::env::var("SIMULATED_APP") {
        Ok(name) => Timeline::OneApp(app_named(&name)),
        Err(_) => Timeline::Everything,
    }
}

/// Runs the seeds below `count` on all cores, or only the one in `SIMULATED_SEED`.
pub fn run_seeds(
    count: u64,
    run: impl Fn(u64) -> Vec<Finding> + Sync,
) -> BTreeMap<u64, Vec<Finding>> {
    if let Some(seed) = variable("SIMULATED_SEED") {
        return BTreeMap::from([(seed, run(seed))]);
    }
    let next = AtomicU64::new(0);
    let work = || {
        let mut results = Vec::new();
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= count {
                return results;
            }
            let Ok(findings) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed)))
            else {
                panic!("seed {seed} has panicked");
            };
            results.push((seed, findings));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        let results = workers.into_iter().map(|worker| worker.join().unwrap());
        results.flatten().collect()
    })
}

/// Prints how many seeds showed each violation, and fails with every finding.
pub fn judge(results: &BTreeMap<u64, Vec<Finding>>) {
    let mut seeds_of: BTreeMap<Violation, Vec<u64>> = BTreeMap::new();
    let mut report = String::new();
    for (seed, findings) in results {
        for finding in findings {
            seeds_of.entry(finding.violation).or_default().push(*seed);
            writeln!(report, "seed {seed}: {finding}").unwrap();
        }
    }
    for (violation, mut seeds) in seeds_of {
        seeds.dedup();
        let first = &seeds[..seeds.len().min(5)];
        let total = results.len();
        println!(
            "{violation:?}: {} of {total} seeds, first {first:?}",
            seeds.len()
        );
    }
    assert!(
        report.is_empty(),
        "\n{report}Set SIMULATED_SEED, and perhaps SIMULATED_APP, for a timeline."
    );
}
