//! The limits and the stored ledger. Both limits of `Limits::of` are per its third argument, in seconds.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::format::{self, MAX_BYTES};
use super::{Claim, Demand, Denial, Ledger, LedgerError, Limits, MAX_IN_FLIGHT, Permit, Refund};
use crate::decision::fixtures::{pod, workload};
use crate::decision::{Method, Obstacle, Workload};
use crate::election::StoredState;
use crate::time::{Moment, at};

const VERSION_1: &str = include_str!("../../../tests/data/ledger-v1.json");
const RENEW_DEADLINE: Duration = Duration::from_secs(20);
/// The first takes a slot, and the second does not.
const RESTART: Method = Method::Restart;
const TIME_LIMIT: Method = Method::Evict(Obstacle::NoWorkload);

fn new_ledger(limits: Limits) -> Ledger {
    Ledger::inherit(&StoredState::default(), limits, RENEW_DEADLINE, at(0)).0
}

fn inherit(text: &str, limits: Limits, now: Timestamp) -> (Ledger, Option<LedgerError>) {
    let stored = StoredState {
        ledger: Some(text.to_owned()),
        ..StoredState::default()
    };
    Ledger::inherit(&stored, limits, RENEW_DEADLINE, now)
}

fn open(text: &str, limits: Limits, now: Timestamp) -> Ledger {
    let (ledger, error) = inherit(text, limits, now);
    assert!(error.is_none(), "{error:?}");
    ledger
}

fn successor(ledger: &Ledger, now: Timestamp) -> Ledger {
    open(&ledger.stored_state().ledger.unwrap(), ledger.limits, now)
}

fn web(namespace: &str, name: &str) -> Workload {
    workload("Deployment", namespace, name, vec![pod("p", 0, 0)])
}

fn under_budgets(mut workload: Workload, names: &[String]) -> Workload {
    for name in names {
        let budget = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        workload.pods[0].budgets.push(Arc::new(budget));
    }
    workload
}

fn reserve(
    ledger: &mut Ledger,
    workload: &Workload,
    method: Method,
    now: Timestamp,
) -> Result<Permit, Denial> {
    ledger.expire(now);
    ledger.reserve(&Claim {
        workload,
        pod: &workload.pods[0],
        method,
        others: Demand::default(),
        now,
        until: now.plus(RENEW_DEADLINE),
    })
}

/// How many actions the namespace gets at this moment.
fn spend(ledger: &mut Ledger, namespace: &str, now: u64) -> usize {
    let mut actions = 0;
    while let Ok(permit) = reserve(ledger, &web(namespace, "web"), TIME_LIMIT, at(now)) {
        ledger.settle(permit, at(now));
        actions += 1;
    }
    actions
}

#[test]
fn a_namespace_gets_its_burst_and_then_the_rate() {
    let mut ledger = new_ledger(Limits::of(30, 10, 60, 10));
    let over_time = [0, 5, 6, 18].map(|now| spend(&mut ledger, "shop", now));
    assert_eq!(over_time, [10, 0, 1, 2]);
    assert_eq!(ledger.namespace_admits_at("shop", 1, at(18)), at(24));
    let others = ["a", "b", "c"].map(|namespace| spend(&mut ledger, namespace, 18));
    assert_eq!(others, [10, 7, 0]);
    assert_eq!(ledger.run_admits_at(1), at(60));
}

#[test]
fn a_refusal_is_refunded_and_an_unknown_outcome_counts_from_its_deadline() {
    let mut ledger = new_ledger(Limits::of(1, 10, 60, 10));
    let refused = reserve(&mut ledger, &web("shop", "web"), RESTART, at(0)).unwrap();
    ledger.refund(refused, Refund::Declined, at(0));
    assert_eq!(ledger.slots_in_use(), 0);
    reserve(&mut ledger, &web("shop", "web"), TIME_LIMIT, at(0)).unwrap();
    assert_eq!([79, 80].map(|now| spend(&mut ledger, "shop", now)), [0, 1]);
}

#[test]
fn one_namespace_holds_half_the_slots_rounded_up() {
    let mut ledger = new_ledger(Limits::of(30, 10, 60, 3));
    let workloads = [("a", "1"), ("a", "2"), ("a", "3"), ("b", "1"), ("c", "1")];
    let granted = workloads.map(|(namespace, name)| {
        reserve(&mut ledger, &web(namespace, name), RESTART, at(0)).is_ok()
    });
    assert_eq!(granted, [true, true, false, true, false]);
    assert!(reserve(&mut ledger, &web("c", "bare"), TIME_LIMIT, at(0)).is_ok());
}

#[test]
fn one_workload_at_a_time_is_in_flight_per_budget() {
    let mut ledger = new_ledger(Limits::of(30, 10, 60, 10));
    let mut denial = |namespace, name| {
        let workload = under_budgets(web(namespace, name), &["shared".to_owned()]);
        reserve(&mut ledger, &workload, RESTART, at(0)).err()
    };
    assert_eq!(denial("a", "one"), None);
    assert_eq!(denial("a", "two"), Some(Denial::SharedBudget));
    assert_eq!(denial("b", "one"), None);
}

#[test]
fn three_workloads_at_a_time_stop_their_only_pod_and_two_in_one_namespace() {
    let mut ledger = new_ledger(Limits::of(30, 10, 60, 10));
    let mut denial = |namespace, name| {
        let single = workload("StatefulSet", namespace, name, vec![pod("p", 0, 0)]);
        let denial = reserve(&mut ledger, &single, RESTART, at(0)).err();
        ledger = successor(&ledger, at(0));
        denial
    };
    assert_eq!([denial("a", "1"), denial("a", "2")], [None, None]);
    assert_eq!(denial("a", "3"), Some(Denial::TooManyGaps));
    assert_eq!(denial("b", "1"), None);
    assert_eq!(denial("c", "1"), Some(Denial::TooManyGaps));
}

#[test]
fn namespaces_whose_requests_hang_get_half_of_the_run_between_them() {
    let mut ledger = new_ledger(Limits::of(6, 10, 60, 10));
    let hanging = [("a", 0), ("b", 0), ("a", 0), ("b", 0), ("a", 79)];
    let granted = hanging.map(|(namespace, now)| {
        reserve(&mut ledger, &web(namespace, "web"), TIME_LIMIT, at(now)).is_ok()
    });
    assert_eq!(granted, [true, true, true, false, false]);
    assert_eq!(spend(&mut ledger, "c", 79), 3);
}

#[test]
fn a_lost_ledger_leaves_nothing_not_even_a_burst() {
    let limits = Limits {
        interval: Duration::from_secs(10),
        ..Limits::of(30, 10, 60, 10)
    };
    let (mut ledger, _) = inherit("lost", limits, at(0));
    let granted = [29, 32].map(|now| spend(&mut ledger, "never-seen", now));
    assert_eq!(granted, [0, 2]);
}

#[test]
fn version_1_opens_whole() {
    let ledger = open(VERSION_1, Limits::of(3, 10, 60, 10), at(10));
    assert_eq!(ledger.slots_in_use(), 3);
    assert_eq!(ledger.followed().count(), 4);
    assert_eq!(ledger.run_admits_at(1), at(61));
    assert_eq!(ledger.namespace_admits_at("shop", 9, at(10)), at(13));
    let stored: Value = serde_json::from_str(VERSION_1).unwrap();
    let rewritten: Value = serde_json::from_str(&ledger.stored_state().ledger.unwrap()).unwrap();
    assert_eq!(rewritten["workloads"], stored["workloads"]);
}

#[test]
fn a_kind_that_the_first_release_refuses_is_kept_in_a_field_that_it_skips() {
    let text = VERSION_1.replace(r#""Unknown""#, r#""Unknown", "laterKind": "Job""#);
    let ledger = successor(&open(&text, Limits::of(3, 10, 60, 10), at(10)), at(10));
    assert_eq!(ledger.followed().last().unwrap().kind.name, "Job");
}

#[test]
fn what_is_no_ledger_of_ours_is_refused() {
    let error = |text: &str| format::decode(text, &Limits::of(3, 10, 60, 10), at(0)).err();
    assert!(matches!(
        error(r#"{"version": 2}"#),
        Some(LedgerError::Version(2))
    ));
    assert!(matches!(
        error(&" ".repeat(MAX_BYTES + 1)),
        Some(LedgerError::Oversized)
    ));
    let climbing = VERSION_1.replace("\"db\"", "\"../db\"");
    for text in ["", "lost", "[]", r#"{"version": 1}"#, &climbing] {
        assert!(
            matches!(error(text), Some(LedgerError::Unreadable)),
            "{text}"
        );
    }
}

#[test]
fn times_far_ahead_do_not_stall_a_successor_for_good() {
    let text = VERSION_1.replace("2027", "9000");
    let mut ledger = open(&text, Limits::of(3, 10, 60, 10), at(0));
    assert_eq!(spend(&mut ledger, "shop", 3_660), 3);
}

#[test]
fn a_ledger_with_absurd_debts_overflows_nothing() {
    let reserved = vec![json!({"namespace": "a", "until": at(0)}); 1_000];
    let text = json!({"version": 1, "spending": {"reserved": reserved}, "workloads": {}});
    let mut ledger = open(&text.to_string(), Limits::of(1, 1, 365 * 86_400, 1), at(0));
    assert_eq!(ledger.namespace_admits_at("a", 1, at(0)), Timestamp::MAX);
    assert_eq!(spend(&mut ledger, "a", 9), 0);
}

#[test]
fn the_largest_ledger_fits_its_bound_and_keeps_what_is_in_flight() {
    let mut ledger = new_ledger(Limits::of(1_000_000, 1, 86_400, MAX_IN_FLIGHT));
    let namespace = |number: u64| format!("{number:063}");
    let with_longest_names = |number: u64| {
        let budgets: Vec<_> = (0..9).map(|budget| format!("{number}-{budget}")).collect();
        under_budgets(web(&namespace(number), &"n".repeat(253)), &budgets)
    };
    let now = at(1).plus(Duration::from_nanos(123_456_789));
    for number in 0..600 {
        let workload = with_longest_names(number);
        let permit = reserve(&mut ledger, &workload, RESTART, now).unwrap();
        ledger.settle(permit, now);
        if number < 500 {
            ledger.observe(&workload, now);
        }
    }
    let mut unanswered = 0;
    for number in 600..700 {
        let reserved = reserve(&mut ledger, &with_longest_names(number), TIME_LIMIT, now);
        unanswered += u32::from(reserved.is_ok());
    }
    assert_eq!(unanswered, 64);

    let successor = successor(&ledger, now);
    assert_eq!(successor.slots_in_use(), 100);
    for number in 0..600 {
        assert!(successor.namespace_admits_at(&namespace(number), 1, now) >= at(86_400));
    }
}

#[test]
fn only_the_latest_workloads_are_watched() {
    let mut ledger = new_ledger(Limits::of(1_000, 1_000, 60, 10));
    for number in 0..300 {
        let mut workload = web("shop", &number.to_string());
        let permit = reserve(&mut ledger, &workload, RESTART, at(number + 1)).unwrap();
        ledger.settle(permit, at(number + 1));
        workload.pods = vec![pod("new", number + 1, 9_000)];
        ledger.observe(&workload, at(number + 1));
    }
    let watched = successor(&ledger, at(300));
    let mut numbers: Vec<u64> = watched
        .watched()
        .map(|key| key.name.parse().unwrap())
        .collect();
    numbers.sort_unstable();
    assert_eq!(numbers, (44..300).collect::<Vec<_>>());
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 100, ..crate::seeded() })]

    #[test]
    fn the_limits_hold_through_handovers_and_compaction(
        max_per_run in 1..300u32,
        per_namespace in 1..200u32,
        steps in prop::collection::vec((0..400u64, 0..3usize, 0..50), 0..400),
    ) {
        let limits = Limits::of(max_per_run, per_namespace, 60, 10);
        let mut ledger = new_ledger(limits);
        let mut now = at(0);
        let mut actions = Vec::new();
        for (pause, namespace, fate) in steps {
            now = now.plus(Duration::from_millis(pause));
            let namespace = ["a", "b", "c"][namespace];
            let Ok(permit) = reserve(&mut ledger, &web(namespace, "web"), TIME_LIMIT, now) else {
                continue;
            };
            if fate == 0 {
                // The leader dies, and its request lands late.
                actions.push((now.plus(Duration::from_millis(pause * 50)), namespace));
                ledger = successor(&ledger, now);
            } else {
                actions.push((now, namespace));
                ledger.settle(permit, now);
            }
        }
        actions.sort();
        prop_assert!(limits.hold_for(&actions));
    }
}
