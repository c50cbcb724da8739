//! From the kill of the leader's container to the next holder, on the real node.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::Signal;
use testbed::node::{Node, isolate};

use crate::installation::{IMAGE, Installation, slow_lease};
use crate::measure::{millis, percentile};

const TRIALS: usize = 15;

pub fn run() {
    let node = Node::start(isolate());
    node.import(IMAGE, crate::BINARY.as_ref(), &[]);
    println!(
        "\nTakeover after SIGKILL, {TRIALS} trials\n\n| Replicas | Counted from | Median | Worst |\n|---|---|---|---|"
    );
    let installation = Installation::new(&node, "takeover", slow_lease());
    for (replicas, origin) in [
        (2, "The kill"),
        (1, "The start of the next container's process"),
    ] {
        let trial = |number: usize| {
            // New pods each time, since the kubelet waits before it restarts a container again.
            installation
                .upgrade(json!({"replicas": replicas, "podLabels": {"trial": number.to_string()}}));
            let (identity, pod) = installation.leader("");
            let killed = Timestamp::now();
            node.signal(&installation.home, &pod, Signal::SIGKILL);
            installation.leader(&identity);
            let (lease, time) = (installation.home.lease(), |value: &Value| {
                value.as_str().unwrap().parse().unwrap()
            });
            let recorded = lease["metadata"]["annotations"]["pod-reaper/holder-pod"]
                .as_str()
                .unwrap();
            let started = time(&serde_json::from_str::<Value>(recorded).unwrap()["pod"]["started"]);
            millis(
                if replicas == 1 { started } else { killed },
                time(&lease["spec"]["acquireTime"]),
            )
        };
        let delays: Vec<_> = (0..TRIALS).map(trial).collect();
        println!(
            "| {replicas} | {origin} | {:.0} ms | {:.0} ms |",
            percentile(&delays, 50),
            percentile(&delays, 100)
        );
    }
}
