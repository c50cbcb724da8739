//! A crowd of namespaces, Events or pods does not keep one pod waiting. These check order; the benchmarks have times.

use serde_json::json;
use testbed::{Call, ControlPlane, Scene, manifests::*, wait_for, wait_until};

use crate::{BINARY, evictions_of, scene};

#[test]
fn a_pod_that_fell_due_while_the_api_server_was_away_goes_before_the_namespaces_are_listed_again() {
    let home = Scene::new(&ControlPlane::start(), BINARY, "home");
    let scenes: Vec<_> = (0..80)
        .map(|number| home.neighbour(&number.to_string()))
        .collect();
    for scene in &scenes {
        scene.create(pod("idle"));
    }
    let names: Vec<_> = scenes
        .iter()
        .map(|scene| scene.namespace.as_str())
        .collect();
    let old = scenes[0].run(pod("app"));
    let reaper = home
        .reaper()
        .args("--api-qps 10 --namespaces")
        .arg(names.join(","))
        .start();
    reaper.wait_for_log("became leader");
    assert!(
        home.calls()
            .iter()
            .all(|call| call.resource != "namespaces")
    );

    let due = jiff::Timestamp::now() + std::time::Duration::from_secs(12);
    scenes[0].annotate(&old, "pod-reaper/expires-at", &due.to_string());
    reaper.wait_for_metric("tracked_pods", 1);
    home.cluster.kill_api_server();
    reaper.wait_held("ApiError", 1);
    let restarted = jiff::Timestamp::now();
    home.cluster.restart_api_server();
    let eviction = wait_for("the eviction", || {
        home.calls()
            .into_iter()
            .find(|call| call.action().is_some())
    });
    let is_relist =
        |call: &&Call| call.resource == "pods" && call.verb == "list" && call.received > restarted;
    assert!(
        home.calls()
            .iter()
            .filter(is_relist)
            .filter(|call| call.received < eviction.received)
            .count()
            < 40
    );
    let log = reaper.stop().stderr;
    assert!(!log.contains("ERROR"), "{log}");
}

#[test]
fn a_new_leader_serves_a_pod_that_falls_due_before_it_has_read_a_backlog() {
    let scene = scene("backlog");
    let other = scene.neighbour("other");
    for number in 0..200 {
        scene.create(expired_pod(&format!("held-{number}")).annotated(STRATEGY, "report"));
    }
    let old = other.run(deployment("web", 1));
    let reaper = scene
        .reaper()
        .args("--api-qps 8 --namespaces backlog,backlog-other")
        .start();
    reaper.wait_for_log("became leader");
    other.expire(&old);
    let restart = wait_for("the restart", || {
        scene
            .calls()
            .into_iter()
            .find(|call| call.action().is_some())
    });
    assert!(
        scene
            .calls()
            .iter()
            .filter(|it| it.name.starts_with("held-") && it.received < restart.received)
            .count()
            < 100
    );
}

#[test]
fn one_tenants_invalid_annotations_do_not_delay_anothers_event() {
    let scene = scene("typos");
    let other = scene.neighbour("other");
    for number in 0..300 {
        scene.create(pod(&format!("typo-{number}")).annotated(LIFETIME, "30"));
    }
    let _reaper = scene
        .reaper()
        .args("--api-qps 4 --namespaces typos,typos-other")
        .start();
    scene.wait_for_event("InvalidLifetime", "30");
    other.create(pod("typo").annotated(LIFETIME, "soon"));
    other.wait_for_event("InvalidLifetime", "soon");
    assert!(scene.events("InvalidLifetime").len() < 100);
}

#[test]
fn an_unknown_owners_pods_are_found_by_their_labels_or_names_with_those_that_have_no_deadline() {
    let scene = scene("unknown-owner");
    let reaper = scene.reaper().start();
    for (name, labels) in [("labelled", json!({"db": "one"})), ("bare", json!({}))] {
        let (_, owner) = scene.custom("example.com/v1", "Database", name);
        let member = |number| {
            scene.run(
                pod(&format!("{name}-{number}"))
                    .with(owned_by(&owner))
                    .with(json!({"metadata": {"labels": labels}})),
            )
        };
        let [old, sibling] = [0, 1].map(member);
        scene.set_status(&sibling[0], "Running", false);
        scene.expire(&old);
        reaper.wait_held("Degraded", 1);
        scene.set_status(&sibling[0], "Running", true);
        scene.wait_gone(&old);
        wait_until("the eviction", || {
            scene.actions().ends_with(&evictions_of(&old))
        });
    }
    let lists = scene
        .calls()
        .into_iter()
        .filter(|call| call.resource == "pods" && call.verb == "list");
    let unselective: Vec<_> = lists
        .filter(|call| !call.uri.contains("labelSelector=db%3Done"))
        .collect();
    assert_eq!(
        unselective.len(),
        1,
        "only the watch lists the namespace: {unselective:?}"
    );
}
