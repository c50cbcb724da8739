//! From the signal to the next holder, and to its first action.

use std::{sync::Barrier, time::Duration};

use testbed::{ControlPlane, Fault, Link, Scene, Signal, manifests::expired_pod, wait_for};

use crate::{
    BINARY,
    measure::{millis, percentile},
};

const TRIALS: u32 = 15;

pub fn run() {
    println!("\nHandover, {TRIALS} trials spread evenly over one retry period\n");
    println!(
        "| Signal | Lease | Standby | New holder, median | Worst | First action, median |\n|---|---|---|---|---|---|"
    );
    let home = Scene::new(&ControlPlane::start(), BINARY, "handover");
    let cases = [
        (Signal::SIGTERM, [30, 20, 4]),
        (Signal::SIGTERM, [137, 107, 26]),
        (Signal::SIGKILL, [30, 20, 4]),
    ];
    for (case, (signal, timings)) in cases.into_iter().enumerate() {
        for (standby, lease_verbs) in [("watches", "*"), ("polls", "get update")] {
            let ready = Barrier::new(TRIALS as usize);
            let (holder, action): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
                let start = |number: u32| {
                    let (scene, ready) = (
                        home.neighbour(&format!("{case}-{standby}-{number}")),
                        &ready,
                    );
                    scope.spawn(move || {
                        trial(
                            &scene,
                            signal,
                            timings,
                            lease_verbs,
                            ready,
                            Duration::from_secs(timings[2]) * number / TRIALS,
                        )
                    })
                };
                (0..TRIALS)
                    .map(start)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .map(|trial| trial.join().unwrap())
                    .unzip()
            });
            let [duration, deadline, period] = timings;
            let [median, worst, first] = [
                percentile(&holder, 50),
                percentile(&holder, 100),
                percentile(&action, 50),
            ];
            println!(
                "| {signal} | {duration}s/{deadline}s/{period}s | {standby} | {median:.0} ms | {worst:.0} ms | {first:.0} ms |"
            );
        }
    }
}

/// The baseline is the same binary without permission to watch the Lease, so that it polls as client-go does.
fn trial(
    scene: &Scene,
    signal: Signal,
    timings: [u64; 3],
    lease_verbs: &str,
    ready: &Barrier,
    phase: Duration,
) -> (f64, f64) {
    let [duration, deadline, period] = timings;
    let flags = format!(
        "--leader-elect-lease-duration {duration}s --leader-elect-renew-deadline {deadline}s --leader-elect-retry-period {period}s"
    );
    scene.run(expired_pod("due"));
    // The leader does not see the pod, so that its successor has work waiting.
    let leader = scene
        .replica("leader")
        .args(&flags)
        .args("--selector none")
        .start();
    leader.wait_for_log("became leader");
    scene.grant(
        scene,
        "standby",
        &[(lease_verbs, "leases"), ("*", "pods pods/eviction events")],
    );
    let standby = scene.launch("standby").args(&flags).start();
    standby.wait_for_log("standing by");
    ready.wait();

    std::thread::sleep(Duration::from_secs(1) + phase);
    let signalled = jiff::Timestamp::now();
    leader.process.signal(signal);
    std::thread::sleep(Duration::from_secs(period));
    standby.wait_for_log("action");
    let by_standby = |test: &dyn Fn(&testbed::Call) -> bool| {
        wait_for("the call", || {
            scene
                .calls()
                .into_iter()
                .find(|call| call.account == "standby" && test(call))
        })
    };
    let claim =
        by_standby(&|call| call.resource == "leases" && call.is_write() && call.code == 200);
    (
        millis(signalled, claim.completed),
        millis(
            signalled,
            by_standby(&|call| call.action().is_some()).received,
        ),
    )
}

pub fn shutdown() {
    let scene = Scene::new(&ControlPlane::start(), BINARY, "shutdown");
    let link = Link::to(&scene.cluster);
    let leader = scene.reaper().through(&link).start();
    leader.wait_for_log("became leader");
    link.always("", Fault::LoseRequest);
    let signalled = jiff::Timestamp::now();
    leader.stop();
    println!(
        "\nFrom SIGTERM to the exit, with the API server away: {:.0} ms",
        millis(signalled, jiff::Timestamp::now())
    );
}
