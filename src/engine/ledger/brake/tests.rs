//! The brake's rules, at the default of three for `--max-stalled`. Each step goes through the stored form.

use std::time::Duration;

use serde_json::Value;

use super::{Brake, CLUSTER, Damaged};
use crate::decision::fixtures::{pod, workload};
use crate::decision::{DamageHolds, Ending, Impact, Start, Trial, Workload};
use crate::election::{DAMAGE, StoredState};
use crate::engine::ledger::{Ledger, Limits};
use crate::time::at;

const BRAKE_V1: &str = include_str!("../../../../tests/data/brake-v1.json");
const DAMAGE_V1: &str = include_str!("../../../../tests/data/damage-v1.json");

fn limits() -> Limits {
    Limits::of(30, 10, 60, 10)
}

fn inherit(stored: &StoredState) -> Brake {
    Brake::inherit(stored, limits(), at(0))
}

fn web(namespace: &str, name: &str) -> Workload {
    workload(
        "Deployment",
        namespace,
        name,
        vec![pod("a", 0, 0), pod("b", 0, 0)],
    )
}

/// The brake after these words. `a` fails in namespace a, `+a` succeeds there and `!a` recovers. `-a` is left with one
/// pod of two, `~a` the same by a surging restart, and `_a` with none.
fn brake_after(words: &str) -> Brake {
    let mut brake = inherit(&StoredState::default());
    for (number, word) in words.split(' ').enumerate() {
        let namespace = word.trim_start_matches(['+', '!', '-', '~', '_']);
        let workload = web(namespace, &number.to_string());
        let start = |impact| Start::new(&workload, impact, at(0));
        let damaged = |impact, good| Damaged::new(&workload, &start(impact), good, "", at(0));
        let failed = Ending::Failed {
            start: start(Impact::Surge),
            cause: String::new(),
            counts_in_a_row: true,
        };
        match &word[..1] {
            "+" => brake.note_ending(&workload, &Ending::Succeeded, at(0)),
            "!" => brake.note_ending(&workload, &Ending::Recovered, at(0)),
            "-" => brake.note_damage(damaged(Impact::KeepsHalf, 1)),
            "~" => brake.note_damage(damaged(Impact::Surge, 1)),
            "_" => brake.note_damage(damaged(Impact::Gap, 0)),
            _ => brake.note_ending(&workload, &failed, at(0)),
        }
        brake = inherit(&brake.stored_state());
    }
    brake
}

/// The cluster is `*`.
fn scopes_after(words: &str) -> String {
    let brake = brake_after(words);
    let scopes = brake.scopes().into_iter();
    scopes
        .map(|scope| if scope == CLUSTER { "*" } else { scope })
        .collect()
}

#[test]
fn failures_in_a_row_brake_their_namespace_or_the_cluster() {
    for (words, held) in [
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
        assert_eq!(scopes_after(words), held, "{words}");
    }
}

#[test]
fn damage_brakes_its_namespace_or_the_cluster_whatever_succeeds() {
    for (words, held) in [
        ("-a -b", ""),
        ("-a +a -a !a _a", "a"),
        ("-a +c -a !c _b", "*"),
        ("-a -a -a -b", "*a"),
    ] {
        assert_eq!(scopes_after(words), held, "{words}");
    }
}

#[test]
fn damage_holds_surging_restarts_only_if_one_of_them_did_some() {
    let holds = |words, namespace| {
        brake_after(words)
            .braking(&web(namespace, "other").key, at(0))
            .damage
    };
    assert_eq!(
        holds("-a -a _b", "c"),
        Some(DamageHolds::WhatStopsAReadyPod)
    );
    assert_eq!(holds("-a ~a _b", "c"), Some(DamageHolds::SurgesToo));
    assert_eq!(holds("-a ~a _a", "c"), None);
}

#[test]
fn damage_in_one_namespace_takes_slots_from_the_others() {
    let slots =
        ["-a -a", "-a -a -a", "-a -a -a -a -a -a -a"].map(|words| brake_after(words).slots());
    assert_eq!(slots, [10, 9, 5]);
}

#[test]
fn gaps_wait_while_enough_workloads_are_down_or_another_is_failing() {
    for (words, namespace, now, forbidden) in [
        ("_a", "a", 0, false),
        ("_a _a", "a", 0, true),
        ("_a _a", "b", 0, false),
        ("_a _a _b +c", "c", 90_000, true),
        ("a", "b", 3_599, true),
        ("a", "b", 3_600, false),
        ("a +c", "b", 0, false),
    ] {
        let braking = brake_after(words).braking(&web(namespace, "other").key, at(now));
        assert_eq!(braking.forbids_gaps, forbidden, "{words} at {now}");
    }
}

#[test]
fn the_longer_no_trial_comes_the_more_may_serve_as_one() {
    let trial = |words, now| {
        brake_after(words)
            .braking(&web("a", "other").key, at(now))
            .failures
    };
    let up_to = |impact| Some(Trial::UpTo(impact));
    assert_eq!(trial("a a a", 899), Some(Trial::NotNow));
    assert_eq!(trial("a a a", 1_799), up_to(Impact::Surge));
    assert_eq!(trial("a a a", 1_800), up_to(Impact::KeepsHalf));
    assert_eq!(trial("a a a", 14_399), up_to(Impact::KeepsHalf));
    assert_eq!(trial("a a a", 14_400), up_to(Impact::Gap));
    assert_eq!(trial("a a a -b", 90_000), up_to(Impact::KeepsHalf));
}

#[test]
fn resume_clears_the_damage_of_its_scope() {
    let mut brake = brake_after("_a -a -b");
    brake.open("a");
    assert_eq!((brake.damaged().len(), brake.scopes().len()), (1, 0));
    brake.open(CLUSTER);
    assert_eq!(brake.stored_state(), StoredState::default());
}

#[test]
fn the_stored_records_open_whole_and_have_their_workloads_followed_without_a_ledger() {
    let stored = StoredState {
        brake: Some(BRAKE_V1.to_owned()),
        damage: Some(DAMAGE_V1.to_owned()),
        ..StoredState::default()
    };
    let (ledger, _) = Ledger::inherit(&stored, limits(), Duration::ZERO, at(0));
    assert_eq!(ledger.brake.trial_at("shop", Impact::Surge), Some(at(900)));
    assert_eq!(ledger.brake.trial_at("edge", Impact::Surge), None);
    assert_eq!(
        (ledger.followed().count(), ledger.brake.down().count()),
        (2, 1)
    );
    let parsed = |text: Option<String>| serde_json::from_str::<Value>(&text.unwrap()).unwrap();
    let rewritten = ledger.stored_state();
    assert_eq!(parsed(rewritten.brake), parsed(stored.brake));
    assert_eq!(parsed(rewritten.damage), parsed(stored.damage));
}

#[test]
fn a_damage_record_that_cannot_be_read_holds_the_cluster_and_is_kept() {
    let climbing = DAMAGE_V1.replace("\"db\"", "\"../db\"");
    for text in [
        "",
        "{",
        r#"{"version": 2, "workloads": [], "symptoms": []}"#,
        &climbing,
    ] {
        let stored = StoredState {
            damage: Some(text.to_owned()),
            ..StoredState::default()
        };
        let brake = inherit(&stored);
        let braking = brake.braking(&web("a", "web").key, at(90_000));
        assert_eq!(braking.failures, Some(Trial::NotNow), "{text}");
        assert_eq!(brake.unreadable().collect::<Vec<_>>(), [DAMAGE]);
        assert_eq!(brake.stored_state(), stored);
    }
}

#[test]
fn the_largest_damage_record_is_under_64_kib_and_keeps_what_is_down() {
    let mut brake = inherit(&StoredState::default());
    let quotes = "\"".repeat(999);
    for number in 0..400 {
        let mut workload = web(&format!("{number:063}"), &"n".repeat(253));
        workload.reference.name.clone_from(&quotes);
        let start = Start::new(&workload, Impact::Gap, at(0));
        let good = u32::from(number >= 40);
        brake.note_damage(Damaged::new(&workload, &start, good, &quotes, at(0)));
        brake.note_symptom(workload.key.id, at(0));
    }
    let stored = brake.stored_state();
    assert!(stored.damage.as_ref().unwrap().len() < 64 << 10);
    assert_eq!(inherit(&stored).down().count(), 40);
}
