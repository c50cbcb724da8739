use jiff::civil::{Weekday, time};
use jiff::tz::TimeZone;
use proptest::{prelude::*, strategy::Strategy};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{annotations::*, *};
use crate::objects::NO_LABELS;
use crate::time::{Moment, at};

const HOUR: u64 = 3_600;
const DAY: u64 = 24 * HOUR;

fn span(seconds: u64) -> Option<Duration> {
    Some(Duration::from_secs(seconds))
}

fn pod(created: u64, annotations: Value) -> Object {
    let metadata =
        json!({"name": "web", "namespace": "shop", "creationTimestamp": at(created), "annotations": annotations});
    Object::deserialize(json!({"metadata": metadata})).unwrap()
}

fn under(policy: Policy) -> Rules {
    Rules { policies: vec![policy], ..Rules::default() }
}

/// Due and deadline in seconds after creation, and the number of problems.
fn outcome(rules: &Rules, annotations: Value) -> (Option<(u64, u64)>, usize) {
    let terms = rules.lifetime_of(&pod(0, annotations), &NO_LABELS, false);
    let age = |time: Timestamp| time.after(at(0)).as_secs();
    (terms.timing.map(|timing| (age(timing.due), age(timing.deadline.unwrap()))), terms.problems.len())
}

#[test]
fn the_earliest_valid_source_gives_the_deadline() {
    let rules = under(Policy { lifetime: span(20), max_lifetime: span(30), ..Policy::default() });
    assert_eq!(outcome(&Rules::default(), json!({})), (None, 0));
    assert_eq!(outcome(&rules, json!({})), (Some((20, 20)), 0));
    assert_eq!(outcome(&rules, json!({LIFETIME: "25s"})), (Some((25, 25)), 0));
    assert_eq!(outcome(&rules, json!({LIFETIME: "1h"})), (Some((30, 30)), 0));
    assert_eq!(outcome(&rules, json!({LIFETIME: "25s", EXPIRES_AT: at(9)})), (Some((9, 9)), 0));
}

#[test]
fn a_certificate_makes_a_pod_due_a_tenth_before_its_expiry_unless_a_lead_time_is_set() {
    let (usual, leading) = (Rules::default(), Rules { lead_time: Duration::from_secs(3), ..Rules::default() });
    assert_eq!(outcome(&usual, json!({LIFETIME: "29d", CERTIFICATE_EXPIRY: at(100)})), (Some((90, 100)), 0));
    assert_eq!(outcome(&usual, json!({LIFETIME: "95s", CERTIFICATE_EXPIRY: at(100)})), (Some((90, 95)), 0));
    assert_eq!(outcome(&usual, json!({LIFETIME: "80s", CERTIFICATE_EXPIRY: at(100)})), (Some((80, 80)), 0));
    assert_eq!(outcome(&usual, json!({LEAD_TIME: "0s", CERTIFICATE_EXPIRY: at(100)})), (Some((100, 100)), 0));
    assert_eq!(outcome(&leading, json!({CERTIFICATE_EXPIRY: at(100)})), (Some((97, 100)), 0));
    assert_eq!(outcome(&usual, json!({CERTIFICATE: "https", CERTIFICATE_EXPIRY: "soon"})), (None, 2));
}

#[test]
fn an_invalid_value_gives_no_deadline_and_leaves_the_cap() {
    let rules = under(Policy { lifetime: span(20), max_lifetime: span(30), ..Policy::default() });
    assert_eq!(outcome(&Rules::default(), json!({LIFETIME: "30"})), (None, 1));
    assert_eq!(outcome(&rules, json!({LIFETIME: "30"})), (Some((30, 30)), 1));
    assert_eq!(outcome(&Rules::default(), json!({EXPIRES_AT: at(0)})), (None, 1));
    assert_eq!(Rules::default().lifetime_of(&pod(0, json!({EXPIRES_AT: at(9)})), &NO_LABELS, true).timing, None);
}

#[test]
fn the_pods_lead_time_beats_the_policys_which_beats_the_flag() {
    let flag = Rules { lead_time: Duration::from_secs(10), ..Rules::default() };
    let policy = Rules { policies: vec![Policy { lead_time: span(20), ..Policy::default() }], ..flag.clone() };
    assert_eq!(outcome(&flag, json!({LIFETIME: "100s"})), (Some((90, 100)), 0));
    assert_eq!(outcome(&policy, json!({LIFETIME: "100s"})), (Some((80, 100)), 0));
    assert_eq!(outcome(&policy, json!({LIFETIME: "100s", LEAD_TIME: "0s"})), (Some((100, 100)), 0));
    assert_eq!(outcome(&policy, json!({LIFETIME: "100s", LEAD_TIME: "1h"})), (Some((50, 100)), 0));
    assert_eq!(outcome(&policy, json!({LIFETIME: "100s", LEAD_TIME: "-5s"})), (Some((80, 100)), 1));
}

#[test]
fn the_first_policy_that_matches_applies() {
    let policy = |seconds, namespaces: &[&str], labels| Policy {
        lifetime: span(seconds),
        namespaces: namespaces.iter().map(|name| (*name).to_owned()).collect(),
        namespace_selector: selector::parse(labels).unwrap(),
        ..Policy::default()
    };
    let policies =
        vec![policy(1, &["other"], ""), policy(2, &[], "mesh=on"), policy(3, &["shop"], ""), policy(4, &[], "")];
    let rules = Rules { policies, ..Rules::default() };
    let deadline = |labels: Labels| rules.lifetime_of(&pod(0, json!({})), &labels, false).timing.unwrap().deadline;
    assert_eq!(deadline(Labels::new()), Some(at(3)));
    assert_eq!(deadline([("mesh".to_owned(), "on".to_owned())].into()), Some(at(2)));
}

#[test]
fn a_window_moves_due_to_its_start_unless_that_is_in_the_first_half_of_life() {
    // `at(0)` is a Friday, 08:00 UTC.
    let window =
        Window { days: vec![Weekday::Monday], start: time(2, 0, 0, 0), end: time(5, 0, 0, 0), zone: TimeZone::UTC };
    let rules = under(Policy { windows: vec![window], ..Policy::default() });
    let monday = 2 * DAY + 18 * HOUR;
    let timing = rules.lifetime_of(&pod(0, json!({LIFETIME: "4d"})), &NO_LABELS, false).timing.unwrap();
    assert_eq!((timing.due, timing.closed_window), (at(monday), Some(at(monday + 3 * HOUR)..at(4 * DAY))));
    assert_eq!(outcome(&rules, json!({LIFETIME: "67h"})).0, Some((monday + HOUR, monday + HOUR)));
    assert_eq!(outcome(&rules, json!({LIFETIME: "6d"})).0, Some((6 * DAY, 6 * DAY)));
}

#[test]
fn jitter_is_one_share_for_all_revisions_of_a_deployment() {
    let share = |deployment: &str, hash: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{deployment}-{hash}"), "uid": hash, "controller": true});
        let metadata = json!({"name": hash, "labels": {"pod-template-hash": hash}, "ownerReferences": [owner]});
        timing::share_of(Duration::from_secs(6 * HOUR), &Object::deserialize(json!({"metadata": metadata})).unwrap())
    };
    assert_eq!(share("web", "aaa"), share("web", "bbb"));
    // Every replica and release has to come to this same figure.
    assert_eq!(share("web", "aaa"), Duration::from_millis(10_545_941));
    let hours: std::collections::BTreeSet<_> =
        (0..60).map(|n| share(&format!("web{n}"), "aaa").as_secs() / HOUR).collect();
    assert_eq!(hours.len(), 6);
}

fn any_rules() -> impl Strategy<Value = Rules> {
    let zones = prop::sample::select(vec!["UTC", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"]);
    let window = (1..=7i8, 0..24i8, 0..24i8, zones).prop_map(|(day, start, end, zone)| Window {
        days: vec![Weekday::from_monday_one_offset(day).unwrap()],
        start: time(start, 0, 0, 0),
        end: time(end, 0, 0, 0),
        zone: TimeZone::get(zone).unwrap(),
    });
    let some_span = || prop::option::of((1..60 * DAY).prop_map(Duration::from_secs));
    (some_span(), some_span(), some_span(), prop::collection::vec(window, 0..3)).prop_map(
        |(max_lifetime, lead_time, jitter, windows)| {
            under(Policy { max_lifetime, lead_time, jitter, windows, ..Policy::default() })
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn due_is_in_the_second_half_of_life(rules in any_rules(), created in 0..400 * DAY, lifetime in 1..90 * DAY) {
        let pod = pod(created, json!({LIFETIME: format!("{lifetime}s")}));
        let timing = rules.lifetime_of(&pod, &NO_LABELS, false).timing.unwrap();
        let deadline = timing.deadline.unwrap();
        prop_assert!(deadline <= at(created + lifetime) && timing.due <= deadline);
        prop_assert!(timing.due.after(at(created)) * 2 >= deadline.after(at(created)));
        prop_assert!(timing.closed_window.iter().all(|closed_window| timing.due < closed_window.start && closed_window.end <= deadline));
    }

    #[test]
    fn no_setting_makes_replacements_loop(rules in any_rules(), lifetime in 2..90 * DAY) {
        let effective = rules.policies[0].max_lifetime.map_or(lifetime, |cap| cap.as_secs().min(lifetime));
        let mut created = 0;
        for _ in 0..4 {
            let replacement = pod(created, json!({LIFETIME: format!("{lifetime}s")}));
            created = rules.lifetime_of(&replacement, &NO_LABELS, false).timing.unwrap().due.after(at(0)).as_secs();
        }
        prop_assert!(created >= 4 * (effective / 2));
    }
}
