//! From due to the request, as the audit log has it.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use serde_json::json;
use testbed::{
    ControlPlane, Scene,
    manifests::{deployment, pod},
    wait_until,
};

use crate::{
    BINARY,
    measure::{in_parallel, millis, percentile},
    pods::{self, Shape},
};

const SAMPLES: usize = 100;
const BALLAST: usize = 2_000;

pub fn run() {
    println!(
        "\nFrom due to the request, {SAMPLES} pods, half of them restarted and half evicted\n"
    );
    println!("| Pod updates a second | Median | p99 | Worst |\n|---|---|---|---|");
    let cluster = ControlPlane::start_with(&[], "deployment,replicaset,disruption");
    let busy = [Scene::new(&cluster, BINARY, "busy")];
    pods::fill(&busy, 0..BALLAST, Shape::Production);
    for rate in [0, 100] {
        let scene = busy[0].neighbour(&rate.to_string());
        let name = |number| format!("app-{number}");
        in_parallel(0..SAMPLES, |number| {
            if number % 2 == 0 {
                scene.run(deployment(&name(number), 1));
            } else {
                scene.run(pod(&name(number)));
            }
        });
        let reaper = scene
            .replica_with_defaults("reaper")
            .args("--max-per-run 1000 --namespace-rate 1000/1m")
            .start();
        let first = jiff::Timestamp::now() + Duration::from_secs(8);
        let due = |number: usize| first + Duration::from_millis(1_013 * number as u64);
        for number in 0..SAMPLES {
            scene.annotate(
                &scene.pods(&name(number)),
                "pod-reaper/expires-at",
                &due(number).to_string(),
            );
        }

        let done = AtomicBool::new(false);
        let updates = AtomicUsize::new(0);
        let start = Instant::now();
        std::thread::scope(|scope| {
            for _ in 0..rate / 25 {
                scope.spawn(|| {
                    while !done.load(Ordering::Relaxed) {
                        let number = updates.fetch_add(1, Ordering::Relaxed);
                        std::thread::sleep(
                            (Duration::from_secs(number as u64) / rate)
                                .saturating_sub(start.elapsed()),
                        );
                        busy[0].patch(
                            "Pod",
                            &pods::name(number % BALLAST),
                            json!({"metadata": {"annotations": {"update": number.to_string()}}}),
                        );
                    }
                });
            }
            std::thread::sleep(
                due(SAMPLES)
                    .duration_since(jiff::Timestamp::now())
                    .unsigned_abs(),
            );
            done.store(true, Ordering::Relaxed);
        });
        let updates = u32::try_from(updates.into_inner()).unwrap();
        let achieved = f64::from(updates) / start.elapsed().as_secs_f64();
        wait_until("every action", || scene.actions().len() == SAMPLES);
        reaper.stop();
        let actions = scene
            .calls()
            .into_iter()
            .filter(|call| call.action().is_some());
        let delays: Vec<_> = actions
            .map(|call| millis(due(call.name[4..].parse().unwrap()), call.received))
            .collect();
        assert!(
            delays.iter().all(|delay| *delay >= 0.0),
            "an action came early"
        );
        let [median, p99, worst] = [50, 99, 100].map(|percent| percentile(&delays, percent));
        println!("| {achieved:.0} | {median:.0} ms | {p99:.0} ms | {worst:.0} ms |");
    }
}
