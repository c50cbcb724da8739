//! When the brake opens, a pause ends or a budget is free, the most overdue workload goes first.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::manifests::{LIFETIME, Manifest, budget, deployment, replica_set};
use testbed::{Pod, Scene, wait_until};

use crate::scene;

/// The workloads by how overdue they are, which is neither the order of their names nor that of their creation.
const MOST_OVERDUE_FIRST: [usize; 6] = [4, 1, 5, 0, 3, 2];

/// Runs workloads of one pod, and returns the pods in the order in which they are to go.
fn run_crowd(scene: &Scene, template: &Value) -> Vec<Pod> {
    for number in 0..MOST_OVERDUE_FIRST.len() {
        scene.create(replica_set(&format!("app{number}"), 1).spec(json!({"template": template})));
    }
    let mut pods = Vec::new();
    for number in MOST_OVERDUE_FIRST {
        let name = format!("app{number}");
        scene.wait_ready(&name, 1);
        pods.extend(scene.pods(&name));
    }
    pods
}

/// Gives the pods deadlines that have passed, ten milliseconds apart.
fn expire_in_order(scene: &Scene, pods: &[Pod]) {
    let youngest = pods.iter().map(|pod| pod.created).max().unwrap();
    wait_until("the next second", || {
        Timestamp::now() > youngest + Duration::from_secs(1)
    });
    let mut deadline = youngest;
    for pod in pods {
        deadline += Duration::from_millis(10);
        let lifetime = deadline.duration_since(pod.created).as_millis();
        scene.annotate(
            std::slice::from_ref(pod),
            LIFETIME,
            &format!("{lifetime}ms"),
        );
    }
}

#[track_caller]
fn assert_evicted_in_order(scene: &Scene, pods: &[Pod]) {
    scene.wait_gone(pods);
    let mut evictions = scene.actions();
    evictions.retain(|action| action.starts_with("evict app"));
    let expected: Vec<_> = pods
        .iter()
        .map(|pod| format!("evict {}", pod.name))
        .collect();
    assert_eq!(evictions, expected);
}

#[test]
fn when_the_brake_opens() {
    let scene = scene("order-brake");
    let crowd = run_crowd(&scene, &json!({}));
    let broken = scene.run(deployment("broken", 1));
    scene.new_pods_become_ready(false);
    scene.expire(&broken);
    let reaper = scene
        .reaper()
        .args("--max-in-flight 1 --max-stalled 1 --rollout-timeout 6s")
        .start();
    scene.wait_for_event("BrakeEngaged", "broken");
    expire_in_order(&scene, &crowd);
    reaper.wait_held("Braked", crowd.len());

    scene.new_pods_become_ready(true);
    scene.delete("Deployment", "broken");
    assert_evicted_in_order(&scene, &crowd);
}

#[test]
fn when_a_pause_runs_out_or_is_resumed() {
    for (namespace, pause) in [
        ("order-timed", "pause --for 8s"),
        ("order-resumed", "pause"),
    ] {
        let scene = scene(namespace);
        let crowd = run_crowd(&scene, &json!({}));
        let reaper = scene.reaper().args("--max-in-flight 1").start();
        reaper.wait_for_log("became leader");
        scene.replica("person").args(pause).finish().expect(0);
        expire_in_order(&scene, &crowd);
        reaper.wait_held("Paused", crowd.len());

        if pause == "pause" {
            scene.replica("person").args("resume").finish().expect(0);
        }
        assert_evicted_in_order(&scene, &crowd);
    }
}

#[test]
fn when_a_shared_budget_is_free() {
    let scene = scene("order-budget");
    let template = json!({"metadata": {"labels": {"team": "shop"}}});
    let crowd = run_crowd(&scene, &template);
    let first = scene.run(replica_set("first", 1).spec(json!({"template": template})));
    let mut shared = budget("shared", 1);
    shared["spec"]["selector"] = json!({"matchLabels": {"team": "shop"}});
    scene.guard(shared);
    let reaper = scene.reaper().start();
    scene.new_pods_become_ready(false);
    scene.expire(&first);
    scene.wait_gone(&first);
    expire_in_order(&scene, &crowd);
    reaper.wait_held("RateLimited", crowd.len());
    wait_until("each to have found the budget taken", || {
        scene.events("LifetimeBlocked").len() >= crowd.len()
    });

    wait_until("the replacement", || {
        scene.pods("first").iter().any(|pod| pod.running)
    });
    scene.new_pods_become_ready(true);
    scene.set_status(&scene.pods("first")[0], "Running", true);
    assert_evicted_in_order(&scene, &crowd);
}
