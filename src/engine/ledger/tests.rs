use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::format::{LedgerError, MAX_BYTES};
use super::*;
use crate::decision::fixtures::{pod, workload};
use crate::decision::{Ending, Method};
use crate::time::{Moment, at};

fn web(namespace: &str, name: &str) -> Workload {
    workload("Deployment", namespace, name, vec![pod("p", 0, 0)])
}

fn reserve(
    ledger: &mut Ledger,
    workload: &Workload,
    slot: bool,
    now: Timestamp,
) -> Result<Permit, Denial> {
    ledger.expire(now);
    let step = Step::of(Method::Restart, &workload.pods[0], workload, None, now).filter(|_| slot);
    ledger.reserve(
        workload,
        (&workload.pods[0], step.as_ref()),
        Demand::default(),
        now..now.plus(Duration::from_secs(20)),
    )
}

/// How many actions the namespace gets at this moment.
fn spend(ledger: &mut Ledger, namespace: &str, now: u64) -> usize {
    let once = || {
        reserve(ledger, &web(namespace, "web"), false, at(now))
            .map(|permit| ledger.settle(permit, at(now)))
            .ok()
    };
    std::iter::from_fn(once).count()
}

#[test]
fn a_namespace_gets_its_burst_and_then_the_rate() {
    let mut ledger = Ledger::new(Limits::of(30, 10, 60, 10));
    assert_eq!(
        [0, 5, 6, 18].map(|now| spend(&mut ledger, "shop", now)),
        [10, 0, 1, 2]
    );
    assert_eq!(ledger.namespace_admits_at("shop", 1, at(18)), at(24));
    assert_eq!(
        ["a", "b", "c"].map(|namespace| spend(&mut ledger, namespace, 18)),
        [10, 7, 0]
    );
    assert_eq!(ledger.run_admits_at(1), at(60));
}

#[test]
fn a_refusal_is_refunded_and_an_unknown_outcome_counts_from_its_deadline() {
    let mut ledger = Ledger::new(Limits::of(1, 10, 60, 10));
    let refused = reserve(&mut ledger, &web("shop", "web"), true, at(0)).unwrap();
    ledger.refund(refused, false, at(0));
    assert_eq!(ledger.in_flight(), 0);
    reserve(&mut ledger, &web("shop", "web"), false, at(0)).unwrap();
    assert_eq!([79, 80].map(|now| spend(&mut ledger, "shop", now)), [0, 1]);
}

#[test]
fn one_namespace_holds_half_the_slots_rounded_up() {
    let mut ledger = Ledger::new(Limits::of(30, 10, 60, 3));
    let granted = ["a/1", "a/2", "a/3", "b/1", "c/1"]
        .map(|name| reserve(&mut ledger, &web(&name[..1], &name[2..]), true, at(0)).is_ok());
    assert_eq!(granted, [true, true, false, true, false]);
    assert!(reserve(&mut ledger, &web("c", "bare"), false, at(0)).is_ok());
}

fn under_budgets(mut workload: Workload, names: impl Iterator<Item = String>) -> Workload {
    workload.pods[0].budgets = names
        .map(|name| Arc::new(serde_json::from_value(json!({"metadata": {"name": name}})).unwrap()))
        .collect();
    workload
}

#[test]
fn one_workload_at_a_time_is_in_flight_per_budget() {
    let mut ledger = Ledger::new(Limits::of(30, 10, 60, 10));
    let mut start = |namespace, name| {
        reserve(
            &mut ledger,
            &under_budgets(web(namespace, name), ["shared".to_owned()].into_iter()),
            true,
            at(0),
        )
        .err()
    };
    assert_eq!(
        [start("a", "one"), start("a", "two"), start("b", "one")],
        [None, Some(Denial::SharedBudget), None]
    );
}

#[test]
fn a_lost_ledger_leaves_nothing_not_even_a_burst() {
    let limits = Limits {
        interval: Duration::from_secs(10),
        ..Limits::of(30, 10, 60, 10)
    };
    let (mut ledger, _) = Ledger::inherit(
        &StoredState {
            ledger: Some("lost".to_owned()),
            ..StoredState::default()
        },
        limits,
        Duration::from_secs(20),
        at(0),
    );
    assert_eq!(
        [29, 32].map(|now| spend(&mut ledger, "never-seen", now)),
        [0, 2]
    );
}

#[test]
fn version_1_opens_whole() {
    let (text, limits) = (
        include_str!("../../../tests/data/ledger-v1.json"),
        Limits::of(3, 10, 60, 10),
    );
    let ledger = Ledger::decode(text, limits, at(10)).unwrap();
    assert_eq!(
        (
            ledger.in_flight(),
            ledger.followed().count(),
            ledger.run_admits_at(1)
        ),
        (3, 4, at(61))
    );
    assert_eq!(ledger.namespace_admits_at("shop", 9, at(10)), at(13));
    let [stored, rewritten]: [Value; 2] = [text, &ledger.stored_state().ledger.unwrap()]
        .map(|text| serde_json::from_str(text).unwrap());
    assert_eq!(rewritten["workloads"], stored["workloads"]);
}

#[test]
fn what_is_no_ledger_of_ours_is_refused() {
    let decode = |text: &str| Ledger::decode(text, Limits::of(3, 10, 60, 10), at(0)).unwrap_err();
    assert!(matches!(
        decode(r#"{"version": 2}"#),
        LedgerError::Version(2)
    ));
    assert!(matches!(
        decode(&" ".repeat(MAX_BYTES + 1)),
        LedgerError::Oversized
    ));
    let climbing =
        include_str!("../../../tests/data/ledger-v1.json").replace("\"db\"", "\"../db\"");
    for text in ["", "lost", "[]", r#"{"version": 1}"#, &climbing] {
        assert!(matches!(decode(text), LedgerError::Unreadable), "{text}");
    }
}

#[test]
fn times_far_ahead_do_not_stall_a_successor_for_good() {
    let text = include_str!("../../../tests/data/ledger-v1.json").replace("2027", "9000");
    assert_eq!(
        spend(
            &mut Ledger::decode(&text, Limits::of(3, 10, 60, 10), at(0)).unwrap(),
            "shop",
            3_660
        ),
        3
    );
}

#[test]
fn the_largest_ledger_fits_its_bound_and_keeps_what_is_in_flight() {
    let limits = Limits::of(1_000_000, 1, 86_400, MAX_IN_FLIGHT);
    let mut ledger = Ledger::new(limits);
    let longest = |number: u64| {
        under_budgets(
            web(&format!("{number:063}"), &"n".repeat(253)),
            (0..9).map(|budget| format!("{number}-{budget}")),
        )
    };
    let now = at(1).plus(Duration::from_nanos(123_456_789));
    for number in 0..600 {
        let workload = longest(number);
        let permit = reserve(&mut ledger, &workload, true, now).unwrap();
        ledger.settle(permit, now);
        if number < 500 {
            ledger.observe(&workload, now);
        }
    }
    assert_eq!(
        (600..700)
            .filter(|number| reserve(&mut ledger, &longest(*number), false, now).is_ok())
            .count(),
        64
    );
    let successor = Ledger::decode(&ledger.stored_state().ledger.unwrap(), limits, now).unwrap();
    assert_eq!(successor.in_flight(), 100);
    assert!((0..600).all(
        |number| successor.namespace_admits_at(&format!("{number:063}"), 1, now) >= at(86_400)
    ));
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
        let (mut ledger, mut now, mut actions) = (Ledger::new(limits), at(0), Vec::new());
        for (pause, namespace, fate) in steps {
            now = now.plus(Duration::from_millis(pause));
            let namespace = ["a", "b", "c"][namespace];
            let Ok(permit) = reserve(&mut ledger, &web(namespace, "web"), false, now) else { continue };
            if fate == 0 {
                actions.push((now.plus(Duration::from_millis(pause * 50)), namespace));
                ledger = Ledger::decode(&ledger.stored_state().ledger.unwrap(), limits, now).unwrap();
            } else {
                actions.push((now, namespace));
                ledger.settle(permit, now);
            }
        }
        actions.sort();
        prop_assert!(limits.hold_for(&actions));
    }
}

#[test]
fn a_ledger_with_absurd_debts_overflows_nothing() {
    let reserved = vec![json!({"namespace": "a", "until": at(0)}); 1_000];
    let text =
        json!({"version": 1, "spending": {"reserved": reserved}, "workloads": {}}).to_string();
    let mut ledger = Ledger::decode(&text, Limits::of(1, 1, 365 * 86_400, 1), at(0)).unwrap();
    assert_eq!(
        (
            ledger.namespace_admits_at("a", 1, at(0)),
            spend(&mut ledger, "a", 9)
        ),
        (Timestamp::MAX, 0)
    );
}

/// `a` fails in namespace a, `+a` succeeds there and `!a` recovers. Returns the scopes that are held.
fn braked_after(endings: &str) -> String {
    let (limits, mut brake) = (Limits::of(30, 10, 60, 10), Brake::default());
    for (number, word) in endings.split(' ').enumerate() {
        let ending = match &word[..1] {
            "+" => Ending::Succeeded,
            "!" => Ending::Recovered,
            _ => Ending::Failed {
                since: at(0),
                cause: String::new(),
            },
        };
        brake.note(
            &web(word.trim_start_matches(['+', '!']), &number.to_string()),
            ending,
            &limits,
            at(0),
        );
        brake = Brake::inherit(brake.encode().as_deref(), &limits, at(0));
    }
    brake
        .scopes()
        .map(|scope| if scope == CLUSTER { "*" } else { scope })
        .collect()
}

#[test]
fn failures_in_a_row_brake_their_namespace_or_the_cluster() {
    for (endings, held) in [
        ("a a", ""),
        ("a a a", "a"),
        ("a a b", "*"),
        ("a a a b", "*a"),
        ("a b +c a", ""),
        ("a +b a +b a", "a"),
        ("a a +a a", ""),
        ("a b c +d", "*"),
        ("a a a b !b", "a"),
        ("a a a !a a", ""),
    ] {
        assert_eq!(braked_after(endings), held, "{endings}");
    }
}

#[test]
fn the_stored_brake_opens_whole_and_has_its_failures_followed_without_a_ledger() {
    let text = include_str!("../../../tests/data/brake-v1.json");
    let stored = StoredState {
        brake: Some(text.to_owned()),
        ..StoredState::default()
    };
    let (ledger, _) = Ledger::inherit(&stored, Limits::of(30, 10, 60, 10), Duration::ZERO, at(0));
    assert_eq!(
        (
            ledger.brake.next_trial("shop"),
            ledger.brake.next_trial("edge"),
            ledger.followed().count()
        ),
        (Some(at(900)), None, 1)
    );
    let [stored, rewritten]: [Value; 2] =
        [text, &ledger.stored_state().brake.unwrap()].map(|it| serde_json::from_str(it).unwrap());
    assert_eq!(rewritten, stored);
}

#[test]
fn namespaces_whose_requests_hang_get_half_of_the_run_between_them() {
    let mut ledger = Ledger::new(Limits::of(6, 10, 60, 10));
    let mut hang =
        |namespace, now| reserve(&mut ledger, &web(namespace, "web"), false, at(now)).is_ok();
    assert_eq!(
        [("a", 0), ("b", 0), ("a", 0), ("b", 0), ("a", 79)].map(|(it, now)| hang(it, now)),
        [true, true, true, false, false]
    );
    assert_eq!(spend(&mut ledger, "c", 79), 3);
}
