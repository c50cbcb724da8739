//! The long simulations. The crate has no library, so they are among the binary's own tests, built for release.

use std::process::Command;

use testbed::Output;

pub fn run() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--release", "--bin", "pod-reaper", "--"]);
    cargo.args([
        "--nocapture",
        "--test-threads=1",
        "a_fleet_keeps_rotating",
        "a_healthy_backlog",
    ]);
    cargo.envs([
        ("SIMULATED_PODS", "1000"),
        ("SIMULATED_DAYS", "90"),
        ("SIMULATED_WORKLOADS", "1000"),
    ]);
    let printed = Output::from(cargo.output().unwrap()).expect(0).stdout;
    // The test harness may have begun the line with the test's name.
    let results: Vec<&str> = printed
        .lines()
        .filter_map(|line| line.find("Simulated").map(|start| &line[start..]))
        .collect();
    assert_eq!(results.len(), 2, "{printed}");
    println!("\n{}", results.join("\n"));
}
