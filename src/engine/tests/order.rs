//! When something ends that held several workloads back, the most overdue goes first.

use crate::decision::Reason;
use crate::engine::harness::{App, Harness, PodState, deployment, stateful_set};

const CROWD: i64 = 20;

/// Only one replacement may be in flight, so the order of the requests is that of the turns.
fn one_at_a_time() -> Harness {
    let mut harness = Harness::new();
    harness.limits().max_in_flight = 1;
    harness
}

/// Adds overdue workloads, of which `app0` is the most overdue.
fn add_crowd(harness: &mut Harness, make: impl Fn(&str) -> App) {
    for number in 0..CROWD {
        harness.add(make(&format!("app{number}")).due_at(number - 1_000));
    }
}

/// Lets each replacement succeed, and checks that each time the most overdue workload, and no other, has begun.
fn assert_crowd_goes_in_order(harness: &mut Harness, sent_before: usize) {
    for (position, number) in (sent_before..).zip(0..CROWD) {
        harness.run_for(15);
        let name = format!("app{number}");
        let latest = &harness.sent()[position..];
        let is_its = |request: &String| {
            [format!("restart {name}"), format!("evict {name}-0")].contains(request)
        };
        assert!(
            latest.len() == 1 && is_its(&latest[0]),
            "{name}: {:?}",
            harness.sent()
        );
        harness.finish_replacement(&name);
    }
}

/// The brake holds the namespace, since the restart of `broken` has failed.
fn braked_with_crowd() -> Harness {
    let mut harness = one_at_a_time();
    harness.limits().max_stalled = 1;
    harness.add(deployment("broken").due_at(0));
    harness.run_for(1);
    harness.start_pod("broken", PodState::Crashing);
    harness.run_for(300);
    add_crowd(&mut harness, |name| stateful_set(name).replicas(2));
    harness.run_for(100);
    assert_eq!(harness.braked(), ["shop"]);
    assert_eq!(harness.reasons("app19"), [Reason::Braked; 2]);
    harness
}

#[test]
fn when_the_brake_opens_by_itself() {
    let mut harness = braked_with_crowd();
    harness.finish_replacement("broken");
    harness.run_for(1);
    assert_eq!(harness.reasons("app19"), [Reason::RateLimited; 2]);
    assert_crowd_goes_in_order(&mut harness, 1);
}

#[test]
fn when_the_failed_workload_is_deleted() {
    let mut harness = braked_with_crowd();
    harness.delete("broken");
    assert_crowd_goes_in_order(&mut harness, 1);
}

#[test]
fn when_resume_opens_the_brake() {
    let mut harness = braked_with_crowd();
    harness.lease.brake = None;
    harness.new_term();
    assert_crowd_goes_in_order(&mut harness, 1);
}

#[test]
fn when_a_pause_runs_out() {
    let mut harness = one_at_a_time();
    harness.lease.pause = Some(format!(r#"[{{"until": "{}"}}]"#, crate::time::at(100)));
    add_crowd(&mut harness, deployment);
    harness.run_until(99);
    assert!(harness.sent().is_empty());
    assert_crowd_goes_in_order(&mut harness, 0);
}

#[test]
fn when_a_pause_is_resumed() {
    let mut harness = one_at_a_time();
    harness.lease.pause = Some("[{}]".to_owned());
    add_crowd(&mut harness, deployment);
    harness.run_for(100);
    harness.lease.pause = None;
    harness.new_term();
    assert_crowd_goes_in_order(&mut harness, 0);
}

/// The limits would admit several at once, and their reads return out of order.
fn assert_lock_passes_in_order(make: impl Fn(&str) -> App) {
    let mut harness = Harness::new();
    harness.reverses_reads = true;
    harness.add(make("first").due_at(0));
    harness.run_for(1);
    add_crowd(&mut harness, make);
    harness.run_for(100);
    assert_eq!(harness.sent().len(), 1);
    harness.finish_replacement("first");
    assert_crowd_goes_in_order(&mut harness, 1);
}

#[test]
fn when_a_group_is_free() {
    assert_lock_passes_in_order(|name| stateful_set(name).in_group("db"));
}

#[test]
fn when_a_shared_budget_is_free() {
    assert_lock_passes_in_order(|name| stateful_set(name).under_budget("all"));
}

#[test]
fn one_that_cannot_go_does_not_keep_its_group_waiting() {
    let mut harness = Harness::new();
    harness.add(stateful_set("first").in_group("db").due_at(0));
    harness.run_for(1);
    let held_until = crate::time::at(9_000).to_string();
    harness.add(
        stateful_set("held")
            .in_group("db")
            .due_at(-20)
            .annotated("pod-reaper/hold-until", &held_until),
    );
    harness.add(stateful_set("free").in_group("db").due_at(-10));
    harness.run_for(100);
    harness.finish_replacement("first");
    harness.run_for(1);
    assert_eq!(harness.sent(), ["evict first-0", "evict free-0"]);
}
