//! The limits, judged by the audit log.

use std::time::Duration;

use serde_json::json;
use testbed::{Call, Scene, manifests::*, wait_until};

use crate::scene;

/// At most `per_run` actions in any span of `interval`, and in each namespace a burst of `per_namespace` that
/// refills over the same span.
#[track_caller]
pub fn assert_limits_hold(scene: &Scene, per_run: usize, per_namespace: u32, interval: Duration) {
    let actions: Vec<Call> = scene
        .calls()
        .into_iter()
        .filter(|call| call.action().is_some())
        .collect();
    for (position, first) in actions.iter().enumerate() {
        let after = |call: &Call| call.received.duration_since(first.received).unsigned_abs();
        let in_span = actions[position..]
            .iter()
            .filter(|call| after(call) < interval)
            .count();
        assert!(
            in_span <= per_run,
            "{in_span} actions in the span from {first:?}"
        );
        for (call, nth) in actions[position..]
            .iter()
            .filter(|call| call.namespace == first.namespace)
            .zip(1u32..)
        {
            assert!(
                after(call) >= interval / per_namespace * nth.saturating_sub(per_namespace),
                "{call:?} is action {nth} since {first:?}"
            );
        }
    }
}

fn expired_pods(scene: &Scene, count: usize) {
    for number in 0..count {
        scene.create(expired_pod(&format!("pod-{number}")));
    }
}

#[test]
fn both_limits_hold_and_the_rest_waits_with_a_reason() {
    let scene = scene("limits");
    let other = scene.neighbour("other");
    expired_pods(&scene, 8);
    expired_pods(&other, 4);
    let reaper = scene
        .reaper()
        .args(
            "--namespaces limits,limits-other --interval 3s --max-per-run 3 --namespace-rate 2/3s",
        )
        .start();
    wait_until("a pod to wait", || {
        reaper.metric("overdue_pods RateLimited") > 0
    });
    wait_until("all evictions", || scene.actions().len() == 12);
    assert_limits_hold(&scene, 3, 2, Duration::from_secs(3));
}

#[test]
fn neither_a_large_namespace_nor_blocked_pods_starve_the_rest() {
    let large = scene("fair");
    let (small, blocked) = (large.neighbour("small"), large.neighbour("blocked"));
    for name in ["held-0", "held-1", "held-2"] {
        blocked.run(expired_pod(name));
    }
    blocked.guard(
        budget("all", 3)
            .spec(json!({"selector": null}))
            .spec(json!({"selector": {}})),
    );
    let oldest = large.run(expired_pod("z-oldest"));
    wait_until("the next second", || {
        jiff::Timestamp::now().as_second() > oldest[0].created.as_second()
    });
    expired_pods(&large, 20);
    expired_pods(&small, 2);
    let reaper = large
        .reaper()
        .args("--namespaces fair,fair-small,fair-blocked --interval 1h --max-per-run 6")
        .start();
    wait_until("the run's six actions", || large.actions().len() == 6);
    reaper.wait_for_metric("blocked_pods fair RateLimited", 17);
    let in_small = large
        .calls()
        .iter()
        .filter(|call| call.action().is_some() && call.namespace == "fair-small")
        .count();
    assert_eq!(
        (large.actions().len(), in_small, large.survivors(&oldest)),
        (6, 2, 0)
    );
    let reads = large
        .calls()
        .into_iter()
        .filter(|call| call.verb == "get" && call.resource == "pods" && call.namespace == "fair");
    let read = reads
        .map(|call| call.name)
        .collect::<std::collections::HashSet<_>>()
        .len();
    assert_eq!(read, 4, "only the pods that could be acted on are read");
}

#[test]
fn slots_are_shared_between_namespaces_and_a_stall_frees_one() {
    let first = scene("slots");
    let scenes = [first.neighbour("b"), first.neighbour("c"), first];
    for scene in &scenes {
        for name in ["one", "two"] {
            scene.expire(&scene.run(deployment(name, 1)));
        }
        scene.new_pods_become_ready(false);
    }
    let home = &scenes[2];
    let reaper = home
        .reaper()
        .args("--namespaces slots,slots-b,slots-c --max-in-flight 2 --rollout-timeout 3s")
        .start();
    reaper.wait_held("RolloutStalled", 6);

    // The timeout counts from the reservation, which comes a moment before the request.
    let restarts: Vec<_> = home
        .calls()
        .into_iter()
        .filter(|call| call.action().is_some())
        .collect();
    let began = |call: &Call| {
        let scene = scenes
            .iter()
            .find(|scene| scene.namespace == call.namespace)
            .unwrap();
        let stamp = &scene.get("Deployment", &call.name)["spec"]["template"]["metadata"]["annotations"]
            ["kubectl.kubernetes.io/restartedAt"];
        stamp.as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    assert_eq!(restarts.len(), 6);
    for restart in &restarts {
        let flying = restarts.iter().filter(|other| {
            (0..2_990).contains(&began(restart).duration_since(began(other)).as_millis())
        });
        let namespaces: Vec<_> = flying.map(|other| &other.namespace).collect();
        assert!(
            namespaces.len() == 1 || (namespaces.len() == 2 && namespaces[0] != namespaces[1]),
            "{namespaces:?}"
        );
    }
}

#[test]
fn two_workloads_under_one_budget_are_replaced_one_after_the_other() {
    let scene = scene("shared-budget");
    let in_team = json!({
        "template": {"metadata": {"labels": {"app": "team"}}},
        "selector": {"matchLabels": {"app": "team"}},
    });
    for name in ["one", "two"] {
        let own = json!({
            "template": {"metadata": {"labels": {"set": name}}},
            "selector": {"matchLabels": {"set": name}},
        });
        scene.create(stateful_set(name, 2).spec(in_team.clone()).spec(own));
    }
    scene.wait_ready("team", 4);
    scene.guard(budget("team", 3));
    let old = scene.pods("team");
    scene.expire(&old);
    let _reaper = scene.reaper().start();
    scene.wait_replaced("team", &old);
    assert_eq!(scene.fewest_ready("team"), 3);
}

#[test]
fn requests_stay_under_the_api_limit() {
    let scene = scene("api-qps");
    expired_pods(&scene, 10);
    let launch = scene.reaper().args("--api-qps 8");
    let start = jiff::Timestamp::now();
    let _reaper = launch.start();
    wait_until("all evictions", || scene.actions().len() == 10);
    let calls: Vec<_> = scene
        .calls()
        .into_iter()
        .filter(|call| call.resource != "leases")
        .collect();
    let seconds = calls
        .last()
        .unwrap()
        .received
        .duration_since(start)
        .as_secs_f64();
    let count = u32::try_from(calls.len()).unwrap();
    assert!(
        count >= 30 && f64::from(count) <= 8.0 * (seconds + 1.0),
        "{count} in {seconds} s"
    );
}
