//! The long simulation. The crate has no library, so it is one of the binary's own tests, built for release.

use std::process::Command;

use testbed::Output;

pub fn run() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "test",
        "--release",
        "--bin",
        "pod-reaper",
        "--",
        "--nocapture",
        "a_fleet_keeps_rotating",
    ]);
    let output = cargo
        .envs([("SIMULATED_PODS", "1000"), ("SIMULATED_DAYS", "90")])
        .output()
        .unwrap();
    let printed = Output::from(output).expect(0).stdout;
    println!(
        "\n{}",
        printed
            .lines()
            .find(|line| line.contains("Simulated"))
            .unwrap()
    );
}
