//! One workload's way from falling due to being replaced.

use crate::decision::Reason;
use crate::engine::Outcome;
use crate::engine::harness::{App, Harness, PodState, deployment};

#[test]
fn nothing_is_sent_before_a_pod_is_due_and_one_restart_serves_all_its_pods() {
    let mut harness = Harness::new();
    harness.add(deployment("web").replicas(2).due_at(100));
    harness.run_until(99);
    assert!(harness.sent().is_empty());
    harness.run_until(100);
    assert_eq!(harness.reasons("web"), [Reason::RolloutInProgress; 2]);
    harness.finish_replacement("web");
    harness.run_for(3_600);
    assert_eq!(harness.sent(), ["restart web"]);
    assert_eq!(harness.gauges().in_flight, 0);
}

#[test]
fn a_request_is_sent_only_once_the_lease_holds_its_reservation() {
    let mut harness = Harness::new();
    harness.lease_is_writable = false;
    harness.add(deployment("web").due_at(0));
    harness.run_for(60);
    assert!(harness.sent().is_empty());
    harness.lease_is_writable = true;
    harness.run_for(15);
    assert_eq!(harness.sent(), ["restart web"]);
}

#[test]
fn a_pause_holds_its_namespace_until_it_is_resumed() {
    let mut harness = Harness::new();
    harness.lease.pause = Some(r#"[{"namespace": "shop"}]"#.to_owned());
    harness.add(deployment("shop/web").due_at(0));
    harness.add(deployment("other/api").due_at(0));
    harness.run_for(600);
    assert_eq!(harness.sent(), ["restart api"]);
    assert_eq!(harness.reasons("web"), [Reason::Paused]);
    harness.lease.pause = None;
    harness.new_term();
    harness.run_for(1);
    assert_eq!(harness.sent(), ["restart api", "restart web"]);
}

#[test]
fn a_refused_eviction_is_only_probed_until_it_would_go_through() {
    let mut harness = Harness::new();
    harness.reply_with(|change| {
        Outcome::Refused(change.refusal(Reason::DisruptionBudget, true, String::new()))
    });
    harness.add(App::new("ReplicaSet", "web").due_at(0));
    harness.run_for(600);
    assert_eq!(harness.sent(), ["evict web-0"]);
    assert_eq!(harness.reasons("web"), [Reason::DisruptionBudget]);
    harness.reply_with(|_| Outcome::Accepted);
    harness.run_for(30);
    assert_eq!(harness.sent(), ["evict web-0"; 2]);
}

#[test]
fn no_ready_pod_is_evicted_while_a_sibling_is_unready() {
    let mut harness = Harness::new();
    harness.add(App::new("Database", "db").due_at(0));
    harness.start_pod("db", PodState::Unready);
    harness.run_for(600);
    assert_eq!(harness.reasons("db"), [Reason::Degraded]);
    harness.set_pod("db-1", PodState::Ready);
    harness.run_for(1);
    assert_eq!(harness.sent(), ["evict db-0"]);
}
