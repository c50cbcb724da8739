//! `pause`, `resume` and `status`.

use serde_json::{Value, json};
use testbed::{Scene, manifests::*, wait_until};

use crate::scene;

fn say(scene: &Scene, words: &str) -> String {
    scene
        .replica("person")
        .args(words)
        .finish()
        .expect(0)
        .stdout
}

fn reserved(scene: &Scene) -> u64 {
    let ledger: Value = serde_json::from_str(
        scene.lease()["metadata"]["annotations"]["pod-reaper/ledger"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    let list = |name: &str| ledger["spending"][name].as_array().unwrap().clone();
    list("spent")
        .iter()
        .map(|entry| entry[1].as_u64().unwrap())
        .sum::<u64>()
        + list("reserved").len() as u64
}

#[test]
fn nothing_is_reserved_after_pause_has_returned_in_a_backlog_and_across_a_failover() {
    let scene = scene("pause-backlog");
    let flags = "--max-per-run 1000 --interval 1h --namespace-rate 5/1s --force-after 1ms";
    for number in 0..60 {
        scene.create(expired_pod(&format!("pod-{number}")));
    }
    let person = scene.replica("person").args("pause --reason INC-42");
    let first = scene.replica("first").args(flags).start();
    wait_until("the backlog to move", || scene.actions().len() >= 3);
    assert!(
        person
            .finish()
            .expect(0)
            .stdout
            .starts_with("Paused the cluster until pod-reaper resume")
    );
    let allowed = reserved(&scene);

    let is_paused = |reaper: &testbed::Reaper| {
        let held = reaper.metric("blocked_pods Paused");
        reaper.metric("paused") == 1 && held > 0 && held == reaper.metric("blocked_pods")
    };
    wait_until("the pause", || is_paused(&first));
    first.stop();
    scene
        .replica("once")
        .args(flags)
        .args("--once")
        .finish()
        .expect(0);
    let second = scene.replica("second").args(flags).start();
    wait_until("the pause to be inherited", || is_paused(&second));
    scene.wait_for_event("LifetimeBlocked", "held back by Paused");
    let status = say(&scene, "status");
    assert!(
        status.starts_with("Paused for the cluster.") && status.contains("until resumed: INC-42"),
        "{status}"
    );
    assert!(
        status.lines().count() <= 24
            && status.contains("Leader  second")
            && status.contains("-o wide shows"),
        "{status}"
    );
    assert!(scene.actions().len() as u64 <= allowed && reserved(&scene) <= allowed && allowed < 60);
    assert!(
        scene
            .calls()
            .iter()
            .all(|call| call.action().is_none() || call.account == "first")
    );

    assert_eq!(say(&scene, "resume"), "Ended the pause of the cluster.\n");
    wait_until("the backlog to end", || scene.all_pods().is_empty());
}

#[test]
fn a_timed_pause_of_one_namespace_holds_only_that_and_ends_by_itself() {
    let scene = scene("pause-timed");
    let other = scene.neighbour("other");
    let (own, others) = (scene.run(deployment("web", 1)), other.run(pod("other")));
    let reaper = scene
        .reaper()
        .args("--namespaces pause-timed,pause-timed-other")
        .start();
    reaper.wait_for_log("became leader");
    say(&scene, "pause -n pause-timed --for 8s");
    let status: Value = serde_json::from_str(&say(&scene, "status -o json")).unwrap();
    let until: jiff::Timestamp = status["pauses"][0]["until"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    scene.expire(&own);
    other.expire(&others);
    scene.wait_replaced("web", &own);
    let restart = scene
        .calls()
        .into_iter()
        .rfind(|call| call.action().is_some())
        .unwrap();
    assert!(
        restart.name == "web" && restart.received >= until && other.survivors(&others) == 0,
        "{restart:?}"
    );
    reaper.wait_for_metric("paused", 0);
}

#[test]
fn resume_opens_the_brake_and_says_what_is_still_paused() {
    let scene = scene("pause-brake");
    let old = scene.run(deployment("web", 1));
    let reaper = scene.reaper().start();
    reaper.wait_for_log("became leader");
    scene.patch(
        "Lease",
        "pod-reaper",
        json!({"metadata": {"annotations": {"pod-reaper/brake": "odd"}}}),
    );
    scene.expire(&old);
    reaper.wait_held("Braked", 1);
    assert!(say(&scene, "status").starts_with("The brake holds the cluster. 1 pod overdue"));
    say(&scene, "pause -n default");
    let said = "There was no pause of the cluster.\nOpened the brake of the cluster.\nStill paused: namespace default.\n";
    assert_eq!(say(&scene, "resume"), said);
    scene.wait_replaced("web", &old);
}

#[test]
fn without_a_lease_or_the_permission_pause_says_so_and_exits_2() {
    let scene = scene("pause-refused");
    let fails = |launch: testbed::Launch, words: &str| {
        let output = launch.finish().expect(2);
        assert!(
            output.stdout.is_empty() && output.stderr.contains(words),
            "{output:?}"
        );
    };
    fails(
        scene.reaper().args("pause"),
        "nothing was paused: there is no Lease pause-refused/pod-reaper",
    );
    assert!(say(&scene, "status").starts_with("Unknown: there is no Lease"));
    scene.create(lease(json!({})));
    fails(
        scene.reaper().args("pause -n no-such-place"),
        "namespace no-such-place does not exist",
    );
    let reader = scene.launch("reader");
    scene.grant(&scene, "reader", &[("get", "leases")]);
    fails(reader.args("pause"), "that needs get and update on it");
    assert_eq!(scene.lease()["metadata"]["annotations"], Value::Null);
}
