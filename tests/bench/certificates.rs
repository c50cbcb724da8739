//! A first leader reads every certificate, while other pods fall due.

use std::time::{Duration, Instant};

use serde_json::json;
use testbed::certificates::{TlsServer, in_seconds, serving_at};
use testbed::{ControlPlane, Scene, manifests::pod, wait_until};

use crate::BINARY;
use crate::measure::{in_parallel, millis, peak_mib, percentile};
use crate::pods::{self, Shape};

const PODS: usize = 5_000;
const SAMPLES: usize = 100;
const QPS: u32 = 200;

pub fn run() {
    println!("\nReading {PODS} certificates by handshake, with --api-qps {QPS}\n");
    let cluster = ControlPlane::start_with(&[], "disruption");
    let (home, server) = (
        Scene::new(&cluster, BINARY, "certificates"),
        TlsServer::start(in_seconds(40 * 86_400)),
    );
    let scenes: Vec<_> = (0..10)
        .map(|number| home.neighbour(&number.to_string()))
        .collect();
    in_parallel(0..PODS, |number| {
        let scene = &scenes[number % scenes.len()];
        scene.create(serving_at(pods::ballast(number, Shape::Lean), server.port));
        let status = json!({
            "status": {"phase": "Running", "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]},
        });
        scene.patch("Pod", &format!("{}/status", pods::name(number)), status);
    });
    let flags = format!("--api-qps {QPS} --max-per-run 1000 --namespace-rate 1000/1m");
    let start = |account, more| {
        home.replica_with_defaults(account)
            .args(&flags)
            .args(more)
            .start()
    };
    let off = start("off", "--read-certificates=false");
    let without = peak_mib(&off.process);
    off.stop();

    let samples: Vec<_> = (0..SAMPLES)
        .map(|number| home.run(pod(&format!("app-{number}"))))
        .collect();
    let first = jiff::Timestamp::now() + Duration::from_secs(8);
    let due = |number: usize| first + Duration::from_millis(503 * number as u64);
    for (number, sample) in samples.iter().enumerate() {
        home.annotate(sample, "pod-reaper/expires-at", &due(number).to_string());
    }
    let (reaper, began) = (start("first", "--read-certificates"), Instant::now());
    reaper.wait_for_log("became leader");
    while reaper.metric("certificates_unread") > 0
        || reaper.seconds("certificate_min_remaining_seconds") == 0.0
    {
        assert!(
            began.elapsed() < Duration::from_mins(10),
            "the reading does not end"
        );
        std::thread::sleep(Duration::from_millis(250));
    }
    let (took, with) = (began.elapsed(), peak_mib(&reaper.process));
    wait_until("every action", || home.actions().len() == SAMPLES);
    reaper.stop();
    let second = start("second", "--read-certificates");
    wait_until("the new leader's gauge", || {
        second.seconds("certificate_min_remaining_seconds") > 0.0
    });
    second.stop();

    let calls = home.calls();
    let lookups = |account| {
        calls
            .iter()
            .filter(|it| it.account == account && it.name.starts_with("service-"))
            .count()
    };
    let actions = calls.iter().filter(|call| call.action().is_some());
    let delays: Vec<_> = actions
        .map(|call| millis(due(call.name[4..].parse().unwrap()), call.received))
        .collect();
    let forced = f64::from(u32::try_from(lookups("first")).unwrap()) / (f64::from(QPS) * 0.75);
    println!(
        "{took:.1?} for {} requests, for which the background share forces {forced:.1} s",
        lookups("first")
    );
    println!("Peak memory: {with:.1} MiB, against {without:.1} MiB without");
    println!(
        "From due to the request: median {:.0} ms, p99 {:.0} ms",
        percentile(&delays, 50),
        percentile(&delays, 99)
    );
    println!(
        "Requests of the next leader for those pods: {}",
        lookups("second")
    );
}
