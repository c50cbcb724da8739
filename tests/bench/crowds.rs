//! One pod beside 200 named namespaces, and one Event beside 600 of another tenant.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use testbed::{
    ControlPlane, Scene,
    manifests::{LIFETIME, Manifest, deployment, pod},
    wait_for,
};

use crate::BINARY;
use crate::measure::{in_parallel, millis};

pub fn run() {
    println!("\nCrowds, at default settings\n\n| | |\n|---|---|");
    let home = Scene::new(
        &ControlPlane::start_with(&[], "deployment,replicaset"),
        BINARY,
        "home",
    );
    namespaces(&home);
    events(&home);
}

fn namespaces(home: &Scene) {
    let scenes: Vec<_> = (0..200)
        .map(|number| home.neighbour(&number.to_string()))
        .collect();
    in_parallel(0..200, |number| {
        scenes[number].run(deployment("app", 1).annotated(LIFETIME, "29d"));
    });
    let names = scenes
        .iter()
        .map(|scene| &*scene.namespace)
        .collect::<Vec<_>>()
        .join(",");
    let launch = |account| {
        home.replica_with_defaults(account)
            .arg("--namespaces")
            .arg(&names)
    };
    let (plan, start) = (launch("plan").args("plan"), Instant::now());
    plan.finish().expect(0);
    println!(
        "| `plan` of 200 named namespaces | {:.1?}, {} requests |",
        start.elapsed(),
        home.calls().len()
    );

    // One falls due just after the sync, one while the API server is away, and one while all are listed again.
    let (start, seconds) = (Timestamp::now(), Duration::from_secs);
    let dues = [14, 40, 55].map(|after| start + seconds(after));
    for (scene, due) in scenes.iter().zip(dues) {
        scene.annotate(
            &scene.pods("app"),
            "pod-reaper/expires-at",
            &due.to_string(),
        );
    }
    let reaper = launch("reaper").start();
    println!(
        "| Sync | {:.1} s |",
        millis(start, Timestamp::now()) / 1_000.0
    );
    let sleep_until = |time: Timestamp| {
        std::thread::sleep(
            time.duration_since(Timestamp::now())
                .try_into()
                .unwrap_or_default(),
        );
    };
    sleep_until(dues[1] - seconds(2));
    home.cluster.kill_api_server();
    sleep_until(dues[1] + seconds(8));
    home.cluster.restart_api_server();
    let back = Timestamp::now();
    for (scene, (case, since)) in scenes.iter().zip([
        ("A pod due while the watches start", dues[0]),
        (
            "A pod due while the API server was away, from when that is ready",
            back,
        ),
        ("A pod due during the relist", dues[2]),
    ]) {
        let restart = || {
            home.calls()
                .into_iter()
                .find(|it| it.namespace == scene.namespace && it.action().is_some())
        };
        println!(
            "| {case} | {:.0} ms |",
            millis(since, wait_for("the restart", restart).received)
        );
    }
    reaper.stop();
}

fn events(home: &Scene) {
    let [crowd, other] = ["crowd", "other"].map(|name| home.neighbour(name));
    in_parallel(0..600, |number| {
        crowd.create(pod(&format!("typo-{number}")).annotated(LIFETIME, "30"));
    });
    let reaper = home.replica_with_defaults("events").start();
    crowd.wait_for_event("InvalidLifetime", "30");
    let created = Timestamp::now();
    other.create(pod("typo").annotated(LIFETIME, "30"));
    let event = || {
        home.calls()
            .into_iter()
            .find(|call| call.namespace == other.namespace && call.resource == "events")
    };
    println!(
        "| An Event beside 600 of another tenant | {:.0} ms |",
        millis(created, wait_for("the Event", event).received)
    );
    reaper.stop();
}
