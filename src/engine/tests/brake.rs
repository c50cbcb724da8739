//! The brake as a whole, from the reads that show an outage to the requests that are held back.

use crate::decision::Reason;
use crate::engine::harness::{App, Harness, PodState, deployment, stateful_set};

/// Adds overdue StatefulSets of one pod, `db0` the most overdue, each in a namespace of its own.
fn add_single_pods(harness: &mut Harness, count: i64) {
    for number in 0..count {
        harness.add(stateful_set(&format!("team{number}/db{number}")).due_at(number - count));
    }
}

/// Three Deployments in `shop` are restarted, and their new pods crash until the brake holds that namespace.
fn break_three_apps(harness: &mut Harness) {
    for name in ["a", "b", "c"] {
        harness.add(deployment(name).due_at(0));
        harness.run_for(1);
        harness.start_pod(name, PodState::Crashing);
    }
    harness.run_for(200);
    assert_eq!(harness.braked(), ["shop"]);
}

#[test]
fn three_workloads_at_a_time_stop_their_only_pod_and_the_most_overdue_is_next() {
    let mut harness = Harness::new();
    add_single_pods(&mut harness, 6);
    harness.run_for(60);
    assert_eq!(
        harness.sent(),
        ["restart db0", "restart db1", "restart db2"]
    );
    assert_eq!(harness.reasons("db3"), [Reason::RateLimited]);
    harness.finish_replacement("db1");
    harness.run_for(1);
    assert_eq!(harness.sent()[3..], ["restart db3"]);
}

#[test]
fn those_that_wait_for_a_gap_show_the_brake_as_soon_as_the_others_are_down() {
    let mut harness = Harness::new();
    add_single_pods(&mut harness, 4);
    harness.run_for(1);
    for name in ["db0", "db1", "db2"] {
        harness.remove_pod(&format!("{name}-0"));
        harness.start_pod(name, PodState::Crashing);
    }
    harness.run_until(190);
    assert_eq!(harness.gauges().damaged.len(), 3);
    assert_eq!(harness.reasons("db3"), [Reason::Braked]);
}

#[test]
fn workloads_that_are_down_hold_further_gaps_across_failovers_whatever_succeeds() {
    let mut harness = Harness::new();
    add_single_pods(&mut harness, 4);
    harness.add(deployment("web").due_at(100));
    harness.run_for(1);
    for name in ["db0", "db1", "db2"] {
        harness.remove_pod(&format!("{name}-0"));
        harness.start_pod(name, PodState::Crashing);
    }
    harness.run_until(100);
    harness.finish_replacement("web");
    harness.run_until(1_000);
    harness.new_term();
    harness.run_until(100_000);
    assert_eq!(harness.gauges().damaged.len(), 3);
    assert_eq!(harness.reasons("db3"), [Reason::Braked]);

    harness.finish_replacement("db0");
    harness.run_for(1);
    assert_eq!(harness.sent().last().unwrap(), "restart db3");
}

#[test]
fn a_gap_waits_four_timeouts_after_another_replacement_has_failed() {
    let mut harness = Harness::new();
    harness.add(deployment("web").due_at(0));
    harness.add(stateful_set("other/db").due_at(90));
    harness.run_for(1);
    harness.start_pod("web", PodState::Crashing);
    harness.run_until(90);
    assert_eq!(harness.reasons("db"), [Reason::Braked]);
    harness.run_until(3_780);
    assert_eq!(harness.sent(), ["restart web"]);
    harness.run_until(3_790);
    assert_eq!(harness.sent(), ["restart web", "restart db"]);
}

#[test]
fn an_owner_of_an_unknown_kind_that_brings_no_pod_back_is_down_for_a_day() {
    let mut harness = Harness::new();
    harness.add(App::new("Database", "db").due_at(0));
    harness.run_until(900);
    harness.new_term();
    harness.run_until(87_000);
    assert_eq!(harness.gauges().damaged["shop"], 1);
    assert!(
        harness
            .lease
            .damage
            .as_ref()
            .unwrap()
            .contains("Database/db")
    );
    harness.run_until(87_400);
    assert!(harness.gauges().damaged.is_empty());
}

#[test]
fn a_crash_loop_soon_after_a_success_is_damage_also_for_the_next_leader() {
    let mut harness = Harness::new();
    harness.add(deployment("web").due_at(0));
    harness.run_for(1);
    harness.finish_replacement("web");
    harness.run_for(10);
    assert_eq!(harness.gauges().in_flight, 0);
    harness.new_term();
    harness.run_for(600);
    harness.set_pod("web-1", PodState::Crashing);
    harness.run_for(1);
    assert_eq!(harness.gauges().damaged["shop"], 1);
}

#[test]
fn an_old_pod_that_dies_by_itself_beside_a_failing_surge_is_no_damage() {
    let mut harness = Harness::new();
    harness.add(deployment("web").replicas(2).due_at(0));
    harness.run_for(1);
    harness.start_pod("web", PodState::Crashing);
    harness.set_pod("web-0", PodState::Unready);
    harness.run_for(2_000);
    assert_eq!(harness.reasons("web"), [Reason::RolloutStalled; 2]);
    assert!(harness.gauges().damaged.is_empty());
}

#[test]
fn without_a_surging_restart_a_trial_that_keeps_half_opens_the_brake() {
    let mut harness = Harness::new();
    break_three_apps(&mut harness);
    harness.add(stateful_set("single").due_at(-9));
    harness.add(stateful_set("pair").replicas(2).due_at(0));
    harness.run_until(1_900);
    assert_eq!(harness.sent().len(), 3);
    harness.run_until(2_000);
    harness.finish_replacement("pair");
    harness.run_for(1);
    assert_eq!(harness.sent()[3..], ["restart pair", "restart single"]);
}

#[test]
fn scaling_the_failed_workloads_to_zero_opens_the_brake() {
    let mut harness = Harness::new();
    break_three_apps(&mut harness);
    for name in ["a", "b", "c"] {
        harness.edit(name, |app| {
            app.replicas = 0;
            app.pods.clear();
        });
    }
    harness.run_for(1);
    assert!(harness.braked().is_empty());
}

#[test]
fn a_forbidden_read_ends_damage_only_outside_the_scope() {
    let mut harness = Harness::new();
    add_single_pods(&mut harness, 1);
    harness.run_for(1);
    harness.remove_pod("db0-0");
    harness.start_pod("db0", PodState::Crashing);
    harness.run_until(190);

    harness.reads_fail = Some(Reason::Forbidden);
    harness.run_for(600);
    assert_eq!(harness.gauges().damaged.len(), 1);
    harness.rules().scope.namespaces = vec!["shop".to_owned()];
    harness.run_for(600);
    assert!(harness.gauges().damaged.is_empty());
}
