//! Evictions, the pods that are left alone, refusals, and force.

use serde_json::{Value, json};
use testbed::{ControlPlane, Fault, Link, Pod, Scene, manifests::*, wait_for, wait_until};

use crate::{BINARY, evictions_of, scene, sorted};

#[test]
fn mirror_terminating_and_report_only_pods_are_left_alone_with_a_reason() {
    let scene = scene("untouchable");
    let mirror = pod("mirror")
        .annotated("kubernetes.io/config.mirror", "x")
        .spec(json!({"nodeName": "node-0"}));
    let manifests = [
        mirror,
        pod("stuck"),
        pod("report").annotated(STRATEGY, "report"),
        pod("typo").annotated(STRATEGY, "evcit"),
    ];
    let pods: Vec<_> = manifests
        .into_iter()
        .flat_map(|manifest| scene.run(manifest))
        .collect();
    scene.strand(&pods[1]);
    scene.expire(&pods);
    let reaper = scene.reaper().start();
    for (reason, count) in [("MirrorPod", 1), ("Terminating", 1), ("ReportOnly", 2)] {
        reaper.wait_for_metric(&format!("overdue_pods {reason}"), count);
        scene.wait_for_event("LifetimeBlocked", reason);
    }
    assert!(reaper.seconds("overdue_max_seconds") > 0.0);
    assert_eq!((scene.actions(), scene.survivors(&pods)), (vec![], 4));
}

#[test]
fn a_terminating_namespace_is_left_alone_whether_or_not_namespaces_can_be_read() {
    // Without the namespace controller, the namespace stays terminating and its pods stay.
    let cluster = ControlPlane::start_with(&[], "deployment,replicaset");
    let home = Scene::new(&cluster, BINARY, "home");
    let doomed = home.neighbour("doomed");
    let (bare, replicas) = (doomed.run(pod("bare")), doomed.run(deployment("app", 1)));
    doomed.grant(
        &home,
        "limited",
        &[("*", "pods pods/eviction poddisruptionbudgets")],
    );
    home.delete("Namespace", &doomed.namespace);
    let flags = "--leader-elect=false --namespaces home-doomed";

    doomed.expire(&bare);
    home.launch("limited")
        .args(flags)
        .start()
        .wait_held("Terminating", 1);
    doomed.expire(&replicas);
    home.reaper()
        .args(flags)
        .start()
        .wait_held("Terminating", 2);
    assert_eq!(
        (home.actions(), doomed.survivors(&[bare, replicas].concat())),
        (vec![], 2)
    );
}

#[test]
fn a_finished_pod_is_evicted_under_a_spent_budget_and_its_siblings_stay() {
    let scene = scene("finished");
    let old = scene.run(deployment("app", 2));
    scene.guard(budget("app", 2));
    scene.set_status(&old[0], "Failed", false);
    scene.expire(&old[..1]);
    let _reaper = scene.reaper().start();
    scene.wait_gone(&old[..1]);
    assert_eq!(
        (
            scene.actions(),
            scene.survivors(&old),
            scene.fewest_ready("app")
        ),
        (evictions_of(&old[..1]), 1, 1)
    );
}

#[test]
fn bare_pods_and_a_jobs_pods_are_evicted_without_waiting_for_anything() {
    let scene = scene("time-limit");
    let (old, young) = (
        [scene.run(pod("bare")), scene.run(job("batch", 3))].concat(),
        scene.run(pod("young").annotated(LIFETIME, "29d")),
    );
    scene.new_pods_become_ready(false);
    scene.expire(&old);
    let reaper = scene.reaper().args("--max-in-flight 1").start();
    scene.wait_gone(&old);
    assert_eq!(
        (
            sorted(scene.actions()),
            scene.survivors(&young),
            reaper.metric("in_flight")
        ),
        (evictions_of(&old), 1, 0)
    );
    assert_eq!(scene.fewest_ready("batch"), 0);
    reaper.wait_for_metric("tracked_pods", 1);
}

#[test]
fn pods_whose_owner_is_missing_has_another_uid_or_an_impossible_name_are_evicted() {
    let scene = scene("orphans");
    let other = scene.run(replica_set("namesake", 1));
    // A second owner keeps the garbage collector away.
    let anchor = scene.create(json!({"kind": "ConfigMap", "metadata": {"name": "anchor"}}));
    let mut old = Vec::new();
    for (number, owner) in ["missing", "namesake", "../../secrets?x=\n"]
        .into_iter()
        .enumerate()
    {
        let owners = json!([
            {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "name": owner,
                "uid": format!("gone-{number}"),
                "controller": true,
            },
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "name": "anchor",
                "uid": anchor["metadata"]["uid"],
            },
            {
                "apiVersion": "unknown.example.com/v1",
                "kind": "Keeper",
                "name": "keeper",
                "uid": "keeper",
            },
        ]);
        old.extend(
            scene.run(
                expired_pod(&format!("orphan-{number}"))
                    .with(json!({"metadata": {"ownerReferences": owners}})),
            ),
        );
        assert_eq!(
            scene.get("Pod", &old[number].name)["metadata"]["ownerReferences"][0]["name"],
            owner
        );
    }
    let _reaper = scene.reaper().start();
    scene.wait_gone(&old);
    assert_eq!(
        (sorted(scene.actions()), scene.survivors(&other)),
        (evictions_of(&old), 1)
    );
    assert!(
        scene
            .calls()
            .iter()
            .all(|call| !call.uri.contains("secrets"))
    );
}

#[test]
fn replica_sets_and_replication_controllers_are_evicted_one_at_a_time() {
    let scene = scene("one-at-a-time");
    let controller = replica_set("older", 2)
        .with(json!({"apiVersion": "v1", "kind": "ReplicationController"}))
        .spec(json!({"selector": null}));
    let (set, older) = (scene.run(replica_set("app", 4)), scene.run(controller));
    scene.expire(&[&set[..], &older].concat());
    let _reaper = scene.reaper().start();
    scene.wait_replaced("app", &set);
    scene.wait_replaced("older", &older);
    assert_eq!(
        sorted(scene.actions()),
        evictions_of(&[set, older].concat())
    );
    assert_eq!(
        (scene.fewest_ready("app"), scene.fewest_ready("older")),
        (3, 1)
    );
}

#[test]
fn replacements_that_fail_do_not_drain_a_workload() {
    let scene = scene("failing-replacement");
    let old = scene.run(replica_set("app", 3));
    scene.new_pods_become_ready(false);
    scene.expire(&old);
    let reaper = scene
        .reaper()
        .args("--rollout-timeout 5s --cooldown 1s")
        .start();
    reaper.wait_held("WaitingForReplacement", 2);
    reaper.wait_held("Degraded", 2);
    reaper.wait_for_metric("in_flight", 0);
    assert_eq!(
        (
            scene.actions().len(),
            scene.survivors(&old),
            scene.fewest_ready("app")
        ),
        (1, 2, 2)
    );

    scene.new_pods_become_ready(true);
    scene.set_status(
        &scene
            .pods("app")
            .into_iter()
            .find(|pod| !pod.ready)
            .unwrap(),
        "Running",
        true,
    );
    scene.wait_replaced("app", &old);
    assert_eq!(scene.fewest_ready("app"), 2);
}

#[test]
fn a_replacement_that_is_no_longer_wanted_is_not_waited_for() {
    let scene = scene("scaled-down");
    let old = scene.run(replica_set("app", 3));
    scene.new_pods_become_ready(false);
    scene.expire(&old);
    let reaper = scene.reaper().start();
    reaper.wait_held("WaitingForReplacement", 2);
    wait_until("the replacement", || {
        scene
            .pods("app")
            .iter()
            .any(|pod| pod.running && !pod.ready)
    });
    scene.new_pods_become_ready(true);
    scene.patch("ReplicaSet", "app", json!({"spec": {"replicas": 2}}));
    scene.wait_gone(&old);
    assert_eq!(
        (sorted(scene.actions()), scene.fewest_ready("app")),
        (evictions_of(&old), 1)
    );
}

#[test]
fn an_unknown_kind_gets_its_next_eviction_only_after_a_successor() {
    let scene = scene("unknown-kind");
    let kruise = json!({
        "apiVersion": "apps.kruise.io/v1beta1",
        "kind": "StatefulSet",
        "metadata": {"name": "app", "uid": "kruise"},
    });
    let member = |name: &str| scene.run(pod(name).with(owned_by(&kruise)));
    let old = [member("first"), member("second")].concat();
    scene.expire(&old);
    let reaper = scene.reaper().args("--rollout-timeout 2s").start();
    reaper.wait_held("Degraded", 1);
    assert_eq!(
        (scene.actions(), scene.survivors(&old)),
        (vec!["evict first".to_owned()], 1)
    );

    let successor = member("third");
    scene.wait_gone(&old);
    assert_eq!(
        (scene.actions(), scene.survivors(&successor)),
        (evictions_of(&old), 1)
    );
}

fn staged_on_delete(scene: &Scene) -> Vec<Pod> {
    let old =
        scene.run(stateful_set("app", 2).spec(json!({"updateStrategy": {"type": "OnDelete"}})));
    scene.patch(
        "StatefulSet",
        "app",
        json!({"spec": {"template": {"metadata": {"labels": {"staged": "yes"}}}}}),
    );
    scene.expire(&old);
    old
}

#[test]
fn a_staged_change_is_not_rolled_out_unless_the_strategy_is_evict() {
    let scene = scene("staged");
    let old = staged_on_delete(&scene);
    let reaper = scene.reaper().start();
    reaper.wait_held("StagedChange", 2);
    assert_eq!((scene.actions(), scene.survivors(&old)), (vec![], 2));
    scene.annotate(&old, STRATEGY, "evict");
    scene.wait_replaced("app", &old);
    assert_eq!(
        (sorted(scene.actions()), scene.fewest_ready("app")),
        (evictions_of(&old), 1)
    );
}

fn guarded(scene: &Scene, replicas: u32) -> Vec<Pod> {
    let old = scene.run(replica_set("app", replicas));
    scene.guard(budget("app", replicas));
    scene.expire(&old);
    old
}

#[test]
fn a_refusal_is_refunded_probed_by_dry_run_and_never_becomes_a_delete() {
    let scene = scene("budget");
    let old = guarded(&scene, 2);
    let reaper = scene.reaper().args("--max-per-run 2 --interval 1h").start();
    reaper.wait_held("DisruptionBudget", 2);
    wait_until("two probes", || {
        scene
            .calls()
            .iter()
            .filter(|call| call.is_dry_run() && call.code == 429)
            .count()
            >= 2
    });
    let evictions = scene
        .calls()
        .into_iter()
        .filter(|call| call.resource == "pods/eviction" && call.is_write());
    assert_eq!(
        (
            evictions.map(|call| call.code).collect::<Vec<_>>(),
            scene.survivors(&old)
        ),
        (vec![429], 2)
    );
    let event = scene.wait_for_event("LifetimeBlocked", "AlwaysAllow");
    assert_eq!(
        (&event["involvedObject"]["kind"], &event["type"]),
        (&json!("ReplicaSet"), &json!("Warning"))
    );

    scene.patch(
        "PodDisruptionBudget",
        "app",
        json!({"spec": {"minAvailable": 1}}),
    );
    scene.wait_replaced("app", &old);
    assert_eq!(
        (sorted(scene.actions()), scene.fewest_ready("app")),
        (evictions_of(&old), 1)
    );
}

#[test]
fn two_budgets_on_a_pod_are_reported() {
    let scene = scene("two-budgets");
    let old = scene.run(expired_pod("app"));
    scene.guard(budget("app", 0));
    scene.guard(budget("app", 0).with(json!({"metadata": {"name": "second"}})));
    scene.reaper().start().wait_held("MultipleBudgets", 1);
    assert_eq!((scene.actions(), scene.survivors(&old)), (vec![], 1));
}

#[test]
fn a_forbidden_restart_waits_for_the_permission_and_is_not_worked_around() {
    let scene = scene("forbidden");
    let old = scene.run(deployment("app", 2));
    scene.expire(&old);
    scene.grant(
        &scene,
        "limited",
        &[
            ("*", "leases events pods/eviction"),
            ("get list watch", "*"),
        ],
    );
    let reaper = scene.launch("limited").start();
    reaper.wait_held("Forbidden", 2);
    scene.wait_for_event("LifetimeBlocked", "cannot patch");
    assert_eq!(scene.actions(), [""; 0]);

    scene.grant(&scene, "limited", &[("*", "*")]);
    scene.wait_replaced("app", &old);
    assert_eq!(
        (scene.actions(), scene.fewest_ready("app")),
        (vec!["restart app".to_owned()], 2)
    );
}

#[test]
fn pods_that_the_kubelet_evicted_go_only_with_reap_evicted() {
    let scene = scene("reap-evicted");
    let (evicted, failed) = (scene.run(pod("evicted")), scene.run(pod("failed")));
    scene.set_status(&failed[0], "Failed", false);
    scene.patch(
        "Pod",
        "evicted/status",
        json!({"status": {"phase": "Failed", "reason": "Evicted"}}),
    );
    scene.reaper().args("--once").finish().expect(0);
    assert_eq!(scene.survivors(&evicted), 1);

    let _reaper = scene.reaper().args("--reap-evicted").start();
    scene.wait_gone(&evicted);
    let later = scene.run(pod("later"));
    scene.patch(
        "Pod",
        "later/status",
        json!({"status": {"phase": "Failed", "reason": "Evicted"}}),
    );
    scene.wait_gone(&later);
    assert_eq!(
        (scene.actions(), scene.survivors(&failed)),
        (evictions_of(&[evicted, later].concat()), 1)
    );
}

#[test]
fn force_deletes_a_refused_pod_late_loudly_and_one_per_cooldown() {
    let scene = scene("force-budget");
    let old = guarded(&scene, 2);
    let grace = jiff::Timestamp::now()
        .duration_since(old[0].created)
        .as_secs()
        + 4;
    let reaper = scene
        .reaper()
        .args(&format!("--force-after {grace}s --cooldown 1h"))
        .start();
    let event = scene.wait_for_event("LifetimeForced", "DisruptionBudget");
    wait_until("one replacement", || {
        scene.survivors(&old) == 1 && scene.ready("app") == 2
    });
    let probes = || {
        scene
            .calls()
            .iter()
            .filter(|call| call.resource == "pods/eviction")
            .count()
    };
    let before = probes();
    wait_until("further tries", || probes() >= before + 2);

    let [delete] = &scene
        .calls()
        .into_iter()
        .filter(|call| call.action().is_some())
        .collect::<Vec<_>>()[..]
    else {
        panic!("one action")
    };
    let victim = old.iter().find(|pod| pod.name == delete.name).unwrap();
    assert!(
        delete.verb == "delete"
            && delete.received.duration_since(victim.created).as_secs() >= grace
    );
    assert_eq!(
        (
            &event["type"],
            reaper.metric("actions_total delete accepted"),
            scene.fewest_ready("app")
        ),
        (&json!("Warning"), 1, 1)
    );
}

#[test]
fn force_overrules_a_staged_change_and_a_valid_report_but_not_a_doubtful_one() {
    let scene = scene("force-report");
    let staged = staged_on_delete(&scene);
    let with =
        |name: &str, strategy: &str| -> Value { expired_pod(name).annotated(STRATEGY, strategy) };
    let (valid, doubtful) = (
        scene.run(with("valid", "report")),
        scene.run(with("doubtful", "reprot")),
    );
    let reaper = scene
        .reaper()
        .args("--force-after 1ms --cooldown 1h")
        .start();
    scene.wait_gone(&valid);
    wait_for("one forced replica", || {
        (scene.survivors(&staged) == 1).then_some(())
    });
    reaper.wait_held("StagedChange", 1);
    scene.wait_for_event("LifetimeBlocked", "Pod doubtful");
    assert_eq!(
        (sorted(scene.actions()), scene.survivors(&doubtful)),
        (vec!["delete app-0".to_owned(), "evict valid".to_owned()], 1)
    );
}

#[test]
fn work_that_is_making_progress_is_not_forced() {
    let scene = scene("force-progress");
    let old = scene.run(replica_set("app", 3));
    scene.expire(&old);
    let _reaper = scene.reaper().args("--force-after 1ms").start();
    scene.wait_replaced("app", &old);
    assert_eq!(
        (sorted(scene.actions()), scene.fewest_ready("app")),
        (evictions_of(&old), 2)
    );
}

#[test]
fn an_eviction_does_not_land_on_a_new_pod_of_the_same_name() {
    let scene = scene("same-name");
    let old = scene.run(expired_pod("app"));
    let link = Link::to(&scene.cluster);
    link.once("eviction", Fault::Hold);
    let reaper = scene
        .reaper()
        .args("--leader-elect-lease-duration 2m --leader-elect-renew-deadline 1m")
        .through(&link)
        .start();
    link.wait_for_hits(1);
    scene.delete("Pod", "app");
    scene.wait_gone(&old);
    let new = scene.run(pod("app"));
    link.mend();
    assert_eq!(reaper.wait_for_log("action")["result"], "outdated");
    assert_eq!((scene.actions(), scene.survivors(&new)), (vec![], 1));
}
