//! Holds, exceptions, freezes, the notice and the limit per node.

use serde_json::{Value, json};
use testbed::{certificates::in_seconds, manifests::*, wait_until};

use crate::{evictions_of, scene, sorted};

const HOLD_UNTIL: &str = "pod-reaper/hold-until";

#[test]
fn a_held_pod_stays_while_its_siblings_go_and_goes_when_the_hold_ends() {
    let scene = scene("hold");
    let old = scene.run(deployment("web", 3));
    scene.annotate(&old[..1], HOLD_UNTIL, "2099-01-01T00:00:00Z");
    scene.annotate(&old[1..2], HOLD_UNTIL, "tomorrow");
    scene.expire(&old);
    let reaper = scene.reaper().args("--cooldown 1s").start();
    scene.wait_for_event("InvalidLifetime", "hold-until");
    scene.wait_gone(&old[1..]);
    reaper.wait_held("Held", 1);
    assert_eq!(sorted(scene.actions()), evictions_of(&old[1..]));

    let until = in_seconds(3);
    scene.annotate(&old[..1], HOLD_UNTIL, &until.to_string());
    scene.wait_gone(&old);
    assert!(
        scene
            .calls()
            .into_iter()
            .rfind(|call| call.action().is_some())
            .unwrap()
            .received
            >= until
    );
}

#[test]
fn an_exception_outranks_force_and_passes_the_audit_until_it_ends() {
    let scene = scene("exception");
    let (waived, held) = (
        scene.run(expired_pod("ledger")),
        scene.run(expired_pod("held").annotated(HOLD_UNTIL, "2099-01-01T00:00:00Z")),
    );
    let settings = |until| {
        let exception = json!({
            "namespaces": ["exce*"],
            "selector": "app=ledger",
            "until": until,
            "reason": "RISK-12",
            "approver": "security",
        });
        scene
            .reaper()
            .config(&json!({"forceAfter": "1ms", "exceptions": [exception]}).to_string())
    };
    settings(in_seconds(600)).args("--once").finish().expect(0);
    scene.wait_gone(&held);
    assert_eq!(scene.actions(), ["evict held"]);
    let audit: Value = serde_json::from_str(
        &settings(in_seconds(600))
            .args("audit -o json")
            .finish()
            .expect(0)
            .stdout,
    )
    .unwrap();
    let fields = ["pod", "reason", "exceptionReason", "approver"]
        .map(|field| audit["excepted"][0][field].as_str().unwrap());
    assert_eq!(
        (fields, &audit["items"]),
        (["ledger", "Excepted", "RISK-12", "security"], &json!([]))
    );

    let until = in_seconds(4);
    let _reaper = settings(until).start();
    scene.wait_gone(&waived);
    assert!(
        scene
            .calls()
            .into_iter()
            .rfind(|call| call.action().is_some())
            .unwrap()
            .received
            >= until
    );
}

#[test]
fn a_pod_goes_before_a_freeze_and_plan_lists_what_still_happens_inside() {
    let scene = scene("freeze");
    let pulled = scene.run(deployment("pulled", 1));
    scene.run(pod("short").annotated(LIFETIME, "1h"));
    scene.annotate(&pulled, LIFETIME, "1d");
    let (start, end) = (in_seconds(20), in_seconds(86_400 + 2));
    let file = json!({"freezes": [{"name": "sale", "start": start, "end": end, "prepare": "1h"}]})
        .to_string();
    let plan = scene
        .reaper()
        .config(&file)
        .args("plan --no-headers")
        .finish()
        .expect(0)
        .stdout;
    let inside: Vec<_> = plan
        .lines()
        .map(|line| line.contains("inside freeze sale"))
        .collect();
    assert_eq!(inside, [false, true], "{plan}");
    let _reaper = scene.reaper().config(&file).start();
    scene.wait_replaced("pulled", &pulled);
    assert!(
        scene
            .calls()
            .into_iter()
            .find(|call| call.action().is_some())
            .unwrap()
            .received
            < start
    );
}

#[test]
fn a_notice_comes_once_and_warns_of_what_would_go_wrong() {
    let scene = scene("notice");
    scene.run(deployment("fine", 2).annotated(LIFETIME, "1h"));
    scene.run(deployment("later", 1).annotated(LIFETIME, "9h"));
    scene.run(stateful_set("single", 1).annotated(LIFETIME, "2h8s"));
    scene.run(replica_set("guarded", 2).annotated(LIFETIME, "1h"));
    scene.guard(budget("guarded", 2));
    for name in ["first", "second"] {
        let reaper = scene.replica(name).args("--notice 2h").start();
        reaper.wait_for_metric("at_risk_pods DisruptionBudget", 2);
        reaper.wait_for_metric("at_risk_pods GapInService", 1);
        wait_until("the notices", || scene.events("LifetimeDueSoon").len() >= 3);
        reaper.stop();
    }
    let show = |event: &Value| {
        format!("{} {}", event["involvedObject"]["name"], event["type"]).replace('"', "")
    };
    let notices = sorted(scene.events("LifetimeDueSoon").iter().map(show).collect());
    assert_eq!(
        notices,
        ["fine Normal", "guarded Warning", "single Warning"]
    );
    assert_eq!(scene.actions(), [""; 0]);
}

#[test]
fn one_node_loses_no_more_than_its_share_also_across_runs() {
    let scene = scene("per-node");
    let on = |name: &str, node: &str| scene.run(expired_pod(name).spec(json!({"nodeName": node})));
    let crowded = ["a", "b", "c"].map(|name| on(name, "node-1")).concat();
    let alone = on("d", "node-2");
    let evictions_on_the_crowded_node = || {
        let mut calls = scene.calls();
        calls.retain(|call| call.action().is_some() && call.name != "d");
        calls
    };
    for name in ["first", "second"] {
        let reaper = scene
            .replica(name)
            .args("--max-per-node 2 --interval 1h")
            .start();
        scene.wait_gone(&alone);
        scene.wait_for_event("LifetimeBlocked", "RateLimited");
        wait_until("the third to wait", || {
            reaper.metric("blocked_pods") == 1 && scene.survivors(&crowded) == 1
        });
        reaper.stop();
    }
    // The node's share is free again within the hour of this run, so the run waits for it.
    let once = scene
        .replica("once")
        .args("--once --max-per-node 2 --interval 1h")
        .spawn();
    assert_eq!(once.wait_for_log("held back")["reason"], "RateLimited");
    once.stop();
    assert_eq!(scene.survivors(&crowded), 1);

    // However long the runs above took, this interval is still open when the last run starts.
    let last_run = scene.replica("last");
    let first_eviction = evictions_on_the_crowded_node()[0].received;
    let interval = jiff::Timestamp::now()
        .duration_since(first_eviction)
        .as_secs()
        + 6;
    let _reaper = last_run
        .args(&format!("--max-per-node 2 --interval {interval}s"))
        .start();
    wait_until("the third eviction", || {
        evictions_on_the_crowded_node().len() == 3
    });
    let evictions = evictions_on_the_crowded_node();
    let accounts: Vec<_> = evictions.iter().map(|call| &call.account).collect();
    assert_eq!(accounts, ["first", "first", "last"]);
    let waited = evictions[2].received.duration_since(first_eviction);
    assert!(waited.as_secs() >= interval, "{waited:?} of {interval} s");
}

#[test]
fn plan_and_doctor_warn_of_settings_that_are_probably_not_meant() {
    let scene = scene("doubts");
    let file = "namespaces:\nexcludeNamespaces: [no-such-place, 'kube-n*']\npolicies:\n\
                - {name: night, namespaces: [shop], windows: [{start: '02:00', end: '05:00'}]}\n- {name: mtls, maxLifetime: 30d}\n";
    let run = |words| {
        scene
            .replica_with_defaults("person")
            .config(file)
            .args(words)
            .finish()
    };
    for said in [run("plan -n doubts").expect(0).stderr, run("doctor").stdout] {
        for words in [
            "lose the cap of 30d",
            "takes in kube-system",
            "no-such-place does not exist",
            "namespaces has no value",
        ] {
            assert!(said.contains(words), "{words}: {said}");
        }
    }
}
