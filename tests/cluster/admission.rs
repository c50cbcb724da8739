//! Admission policies and webhooks that deny, act by themselves, hang or cannot be called.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use testbed::{
    Fault, Link, Scene,
    admission::{self, Admit},
    manifests::*,
    wait_until,
};

use crate::{evictions_of, scene, sorted};

/// Answers real evictions with this code, lets dry runs through, and returns the UIDs that the real ones were for.
fn moves_pods_itself(scene: &Scene, code: u16) -> Arc<Mutex<Vec<Value>>> {
    let moves = Arc::<Mutex<Vec<Value>>>::default();
    let started = moves.clone();
    admission::webhook(scene, &[scene], "pods/eviction", move |request| {
        if request["dryRun"] == true {
            return Admit::Allow;
        }
        started
            .lock()
            .unwrap()
            .push(request["object"]["deleteOptions"]["preconditions"]["uid"].clone());
        Admit::Deny(code, "it is being moved")
    });
    moves
}

#[test]
fn moves_that_a_webhook_starts_count_against_the_limits() {
    let scene = scene("webhook-moves");
    for number in 0..12 {
        scene.run(expired_pod(&format!("vm-{number}")));
    }
    let moves = moves_pods_itself(&scene, 429);
    scene
        .reaper()
        .args("--once --max-per-run 2 --interval 1h --leader-elect-resource-name first")
        .finish()
        .expect(0);
    assert_eq!(moves.lock().unwrap().len(), 2);
    scene.wait_for_event("LifetimeBlocked", "it is being moved");
}

#[test]
fn a_move_holds_the_slot_until_the_pod_is_gone_or_is_asked_for_again_after_the_timeout() {
    let scene = scene("webhook-slot");
    let old = scene.run(stateful_set("app", 2).annotated(STRATEGY, "evict"));
    let moves = moves_pods_itself(&scene, 500);
    scene.expire(&old);
    let reaper = scene
        .reaper()
        .args("--rollout-timeout 5s --max-stalled 1")
        .start();
    reaper.wait_held("Denied", 1);
    reaper.wait_for_metric("in_flight", 1);
    wait_until("a second request", || moves.lock().unwrap().len() >= 2);
    scene.delete("Pod", "app-0");
    wait_until("the next pod's turn", || {
        moves.lock().unwrap().contains(&json!(old[1].uid))
    });
    assert_eq!(
        moves.lock().unwrap()[..2],
        [json!(old[0].uid), json!(old[0].uid)]
    );
    assert_eq!(
        (
            scene.fewest_ready("app"),
            scene.events("BrakeEngaged").len()
        ),
        (1, 0)
    );
}

#[test]
fn a_refused_eviction_is_sent_for_real_again_and_for_the_pod_that_has_the_name_now() {
    let scene = scene("webhook-rolls");
    let first = scene.run(stateful_set("app", 1).annotated(STRATEGY, "evict"));
    scene.guard(budget("app", 1));
    // Not through the template: no budget would guard a replacement that fell due while it was still pending.
    scene.expire(&first);
    let asked = Arc::<Mutex<Vec<Value>>>::default();
    let real = asked.clone();
    admission::webhook(&scene, &[&scene], "pods/eviction", move |request| {
        let uid = &request["object"]["deleteOptions"]["preconditions"]["uid"];
        real.lock()
            .unwrap()
            .extend((request["dryRun"] != true).then(|| uid.clone()));
        Admit::Allow
    });
    let _reaper = scene.reaper().args("--rollout-timeout 3s").start();
    wait_until("a second real eviction", || {
        asked.lock().unwrap().len() >= 2
    });
    scene.delete("Pod", "app-0");
    scene.wait_replaced("app", &first);
    let second = scene.pods("app");
    scene.expire(&second);
    wait_until("one for the new pod", || {
        asked.lock().unwrap().contains(&json!(second[0].uid))
    });
    assert!(scene.calls().iter().any(testbed::Call::is_dry_run) && scene.actions().is_empty());
}

#[test]
fn a_denied_restart_falls_back_to_evictions_where_that_leaves_a_ready_pod() {
    let scene = scene("policy-restart");
    let (several, single) = (
        scene.run(deployment("several", 3)),
        scene.run(deployment("single", 1)),
    );
    admission::policy(&scene, "deployments", "true", "only Git may change this");
    scene.expire(&[&several[..], &single].concat());
    let reaper = scene.reaper().start();
    scene.wait_replaced("several", &several);
    reaper.wait_held("Denied", 1);
    let held = |event: &Value| {
        event["involvedObject"]["name"] == "single"
            && event["message"].to_string().contains("only Git may change")
    };
    wait_until("the message", || {
        scene.events("LifetimeBlocked").iter().any(held)
    });
    assert_eq!(
        (
            sorted(scene.actions()),
            scene.fewest_ready("several"),
            scene.survivors(&single)
        ),
        (evictions_of(&several), 2, 1)
    );
}

#[test]
fn a_denied_eviction_holds_only_its_own_pod_and_becomes_no_delete() {
    let scene = scene("webhook-denies");
    let old = scene.run(stateful_set("app", 3).annotated(STRATEGY, "evict"));
    admission::webhook(&scene, &[&scene], "pods/eviction", |request| {
        if request["name"] == "app-0" {
            Admit::Deny(409, "it is the primary")
        } else {
            Admit::Allow
        }
    });
    scene.expire(&old);
    let reaper = scene.reaper().start();
    scene.wait_gone(&old[1..]);
    reaper.wait_held("Denied", 1);
    assert_eq!(
        (sorted(scene.actions()), scene.survivors(&old)),
        (evictions_of(&old[1..]), 1)
    );
}

#[test]
fn a_404_or_409_that_is_not_about_the_pod_is_a_failure() {
    for code in [404, 409] {
        let scene = scene(&format!("proxy-{code}"));
        scene.run(expired_pod("app"));
        let link = Link::to(&scene.cluster);
        link.always("eviction", Fault::Answer(code));
        let output = scene
            .reaper()
            .through(&link)
            .args("--once")
            .finish()
            .expect(1);
        assert!(
            output.stderr.contains(r#""result":"refused""#),
            "{output:?}"
        );
    }
}

/// Two namespaces with five Deployments each meet the trouble, and then a third has a pod that is due.
fn beside_troubled_tenants(
    name: &str,
    flags: &str,
    trouble: impl Fn(&Scene, &[&Scene]),
) -> (Scene, testbed::Call) {
    let healthy = scene(name);
    let troubled = [healthy.neighbour("a"), healthy.neighbour("b")];
    let five = |scene: &Scene| {
        (0..5)
            .flat_map(|number| scene.run(deployment(&format!("web-{number}"), 1)))
            .collect::<Vec<_>>()
    };
    for scene in &troubled {
        scene.expire(&five(scene));
    }
    let old = healthy.run(deployment("healthy", 1));
    trouble(&healthy, &troubled.each_ref());
    let reaper = healthy
        .reaper()
        .args(&format!("--namespaces {name},{name}-a,{name}-b {flags}"))
        .start();
    wait_until("both to be read", || {
        reaper.metric("blocked_pods") == 10
            && reaper.metric("in_flight") + reaper.metric("actions_total") >= 5
    });
    healthy.expire(&old);
    healthy.wait_replaced("healthy", &old);
    reaper.kill();
    let restart = healthy
        .calls()
        .into_iter()
        .filter(|call| call.action().is_some())
        .min_by_key(|call| call.completed)
        .unwrap();
    (healthy, restart)
}

#[test]
fn tenants_whose_requests_hang_leave_slots_to_the_others() {
    let hung = Arc::<Mutex<HashSet<String>>>::default();
    let flags = "--leader-elect-lease-duration 10m --leader-elect-renew-deadline 5m";
    let (healthy, restart) = beside_troubled_tenants("webhook-hangs", flags, |home, places| {
        let hung = hung.clone();
        admission::webhook(home, places, "deployments", move |request| {
            hung.lock()
                .unwrap()
                .insert(format!("{}{}", request["namespace"], request["name"]));
            Admit::After(Duration::from_secs(28))
        });
    });
    // The healthy restart was over before any of the others had an answer.
    assert_eq!(
        (restart.name.as_str(), hung.lock().unwrap().len() <= 6),
        ("healthy", true),
        "{:?}",
        healthy.actions()
    );
}

#[test]
fn a_request_that_timed_out_frees_its_slot_once_it_can_no_longer_land() {
    let scene = scene("webhook-timeout");
    scene.expire(&scene.run(deployment("app", 1)));
    admission::webhook(&scene, &[&scene], "deployments", |_| {
        Admit::After(Duration::from_secs(28))
    });
    let reaper = scene.reaper().args(crate::fleet::SHORT_LEASE).start();
    reaper.wait_held("ApiError", 1);
    reaper.wait_for_metric("in_flight", 0);
    assert_eq!(scene.actions(), [""; 0]);
}

#[test]
fn requests_to_a_webhook_that_cannot_be_called_use_up_nothing() {
    let flags = "--max-per-run 3 --interval 1h";
    let (healthy, _) = beside_troubled_tenants("webhook-dead", flags, |home, places| {
        admission::dead_webhook(home, places, "deployments");
    });
    assert_eq!(healthy.actions(), ["restart healthy"]);
}
