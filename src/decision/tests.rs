use proptest::prelude::*;

use super::{fixtures::*, *};
use crate::{lifetime::Strategy, time::at};

fn three(kind: &str) -> Workload {
    let pods = (0..3).map(|ordinal| Pod {
        ordinal,
        ..pod(&format!("p{ordinal}"), ordinal.into(), 100)
    });
    workload(kind, "shop", "web", pods.collect())
}

/// Each verdict as `pod action` or `pod Reason`, after the history has seen the workload at `now`.
fn verdicts(workload: &Workload, history: &mut History, now: u64) -> Vec<String> {
    history.observe(workload, at(now), PACE);
    let word = |verdict: Verdict| {
        verdict
            .reason()
            .map_or(Action::name_of(verdict.action()).to_owned(), |it| {
                it.to_string()
            })
    };
    let decisions = situation(workload, history, at(now)).decide();
    decisions
        .iter()
        .map(|decision| format!("{} {}", decision.pod.name, word(decision.verdict)))
        .collect()
}

fn attempt(workload: &Workload, history: &mut History, now: u64) {
    let decisions = situation(workload, history, at(now)).decide();
    let (position, method) = requests(&decisions)[0];
    let step = Step::of(
        method,
        decisions[position].pod,
        workload,
        history.awaited_ready(),
        at(now),
    )
    .unwrap();
    history.attempt(
        step,
        &workload.pods[0],
        at(now)..at(now + 20),
        workload.is_whole(at(now)),
        false,
    );
}

#[test]
fn nothing_is_decided_before_a_pod_is_due() {
    assert_eq!(
        verdicts(&three("Deployment"), &mut History::default(), 99),
        [""; 0]
    );
    assert_eq!(
        verdicts(&three("Deployment"), &mut History::default(), 100),
        ["p0 restart", "p1 restart", "p2 restart"]
    );
}

#[test]
fn unready_pods_go_first_and_in_a_stateful_set_the_lowest() {
    let mut set = three("StatefulSet");
    (set.pods[1].ready, set.pods[2].ready, set.pods[2].created) = (false, false, at(0));
    assert_eq!(
        verdicts(&set, &mut History::default(), 100),
        [
            "p1 evict",
            "p2 WaitingForReplacement",
            "p0 WaitingForReplacement"
        ]
    );
}

#[test]
fn only_a_daemon_set_is_whole_without_a_pod_that_is_stuck_terminating() {
    let with_a_stuck_pod = |mut set: Workload| {
        (set.pods[0].ready, set.pods[0].gone_by) = (false, Some(at(50)));
        verdicts(&set, &mut History::default(), 100).join(", ")
    };
    assert_eq!(
        with_a_stuck_pod(three("DaemonSet")),
        "p0 Terminating, p1 evict, p2 WaitingForReplacement"
    );
    for set in [
        three("StatefulSet"),
        Workload {
            owner: Owner::Unknown,
            ..three("Unknown")
        },
    ] {
        assert_eq!(
            with_a_stuck_pod(set),
            "p0 Terminating, p1 Degraded, p2 Degraded"
        );
    }
}

#[test]
fn a_replacement_fails_after_a_fifth_of_the_timeout_only_if_its_pod_shows_why_throughout() {
    let (mut web, mut history) = (three("Deployment"), History::default());
    attempt(&web, &mut history, 100);
    history.confirm();
    web.pods.iter_mut().for_each(|pod| pod.outdated = true);
    web.pods.push(Pod {
        ready: false,
        ..pod("new", 100, 9_000)
    });
    let endings = [
        (110, true),
        (200, false),
        (210, true),
        (389, true),
        (390, true),
        (2_000, true),
    ]
    .map(|(now, shows)| {
        web.pods[3].trouble = shows.then(|| crate::objects::Trouble::new("no image"));
        history.observe(&web, at(now), PACE)
    });
    let failed = Some(Ending::Failed {
        since: at(100),
        cause: "no image".to_owned(),
    });
    assert_eq!(
        (endings, history.holds_slot()),
        ([None, None, None, None, failed, None], false)
    );
    web.pods = (0..3).map(|_| pod("new", 100, 9_000)).collect();
    assert_eq!(
        history.observe(&web, at(2_100), PACE),
        Some(Ending::Recovered)
    );
}

#[test]
fn a_workload_that_was_broken_already_counts_neither_way() {
    let (mut set, mut history) = (three("ReplicaSet"), History::default());
    set.pods[0].ready = false;
    attempt(&set, &mut history, 100);
    set.pods[0] = Pod {
        ready: false,
        ..pod("new", 101, 9_000)
    };
    assert_eq!(
        [110, 2_000].map(|now| history.observe(&set, at(now), PACE)),
        [None, None]
    );
    set.pods[0].ready = true;
    assert_eq!(history.observe(&set, at(2_100), PACE), None);
}

#[test]
fn an_attempt_of_unknown_outcome_holds_until_it_shows_or_can_no_longer_land() {
    let (mut set, mut history) = (three("ReplicaSet"), History::default());
    attempt(&set, &mut history, 100);
    assert_eq!(
        verdicts(&set, &mut history.clone(), 119)[0],
        "p0 WaitingForReplacement"
    );
    assert_eq!(verdicts(&set, &mut history.clone(), 120)[0], "p0 evict");
    set.pods.remove(0);
    assert_eq!(
        verdicts(&set, &mut history, 500),
        ["p1 WaitingForReplacement", "p2 WaitingForReplacement"]
    );
    assert!(history.holds_slot());
    assert_eq!(
        verdicts(&set, &mut history, 1_000),
        ["p1 Degraded", "p2 Degraded"]
    );
    assert!(!history.holds_slot());
}

#[test]
fn a_rollout_stalls_a_timeout_after_an_old_pod_last_went() {
    let (mut web, mut history) = (three("Deployment"), History::default());
    web.pods.iter_mut().for_each(|pod| pod.outdated = true);
    assert_eq!(verdicts(&web, &mut history, 100)[0], "p0 RolloutInProgress");
    web.pods.pop();
    assert_eq!(verdicts(&web, &mut history, 900)[0], "p0 RolloutInProgress");
    assert_eq!(
        verdicts(&web, &mut history, 1_799)[0],
        "p0 RolloutInProgress"
    );
    assert_eq!(verdicts(&web, &mut history, 1_800)[0], "p0 RolloutStalled");
    web.pods[1].lifetime.timing.as_mut().unwrap().force_at = Some(at(1_900));
    assert_eq!(
        verdicts(&web, &mut history, 1_899),
        ["p0 RolloutStalled", "p1 RolloutStalled"]
    );
    assert_eq!(
        verdicts(&web, &mut history, 1_900),
        ["p0 RolloutStalled", "p1 delete"]
    );
}

#[test]
fn work_that_a_window_left_waits_until_it_would_have_been_due() {
    let (mut web, history) = (three("Deployment"), &mut History::default());
    web.pods.truncate(1);
    web.pods[0].lifetime.timing.as_mut().unwrap().closed_window = Some(at(200)..at(300));
    assert_eq!(
        [199, 200, 299, 300].map(|now| verdicts(&web, history, now).concat()),
        [
            "p0 restart",
            "p0 OutsideWindow",
            "p0 OutsideWindow",
            "p0 restart"
        ]
    );
    let waiting = situation(&web, history, at(250));
    assert_eq!(waiting.changes_at(&waiting.decide()), Some(at(300)));
}

#[test]
fn passing_trouble_is_never_forced() {
    let (mut set, history) = (three("ReplicaSet"), History::default());
    set.pods[0].lifetime.timing.as_mut().unwrap().force_at = Some(at(100));
    let action = |firm| {
        let refusal = Refusal {
            action: Action::Evict,
            reason: Reason::ApiError,
            firm,
            uid: "p0".to_owned(),
            message: String::new(),
        };
        let decisions = Situation {
            refusals: &[refusal],
            ..situation(&set, &history, at(200))
        }
        .decide();
        requests(&decisions)
            .first()
            .map(|(_, method)| method.action())
    };
    assert_eq!((action(false), action(true)), (None, Some(Action::Delete)));
}

prop_compose! {
    fn any_pod()(due in 90..105u64, state in 0..8, outdated in prop::bool::weighted(0.1), strategy in 0..12usize) -> Pod {
        let mut pod = Pod { outdated, ready: state > 2, finished: state == 1, gone_by: (state == 2).then(|| at(110)), ..pod("", 0, due) };
        pod.lifetime.strategy = *[Strategy::Restart, Strategy::Evict, Strategy::Report, Strategy::Invalid].get(strategy).unwrap_or(&Strategy::Auto);
        pod
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_promises_hold_for_any_workload(pods in prop::collection::vec(any_pod(), 1..5), kind in prop::sample::select(&["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"][..])) {
        let (workload, history) = (workload(kind, "shop", "web", pods), History::default());
        let decisions = situation(&workload, &history, at(100)).decide();
        let sent: Vec<_> = requests(&decisions).into_iter().map(|(position, method)| (decisions[position].pod, method)).collect();
        let restarts = sent.iter().any(|(_, method)| *method == Method::Restart);
        prop_assert!(sent.iter().filter(|(pod, _)| !pod.finished).count() <= 1);
        for (pod, method) in &sent {
            prop_assert!(pod.is_due(at(100)) && pod.gone_by.is_none());
            prop_assert!(!pod.lifetime.strategy.only_reports() && method.action() != Action::Delete);
            prop_assert!(*method == Method::Restart || !pod.ready || workload.ready() == workload.pods.len() as u32);
        }
        prop_assert!(!restarts || workload.live().all(|pod| !pod.lifetime.strategy.only_reports()));
        prop_assert_eq!(decisions.len(), workload.pods.iter().filter(|pod| pod.is_due(at(100))).count());
    }
}

#[test]
fn a_refusal_holds_only_its_own_kind_of_action() {
    let (set, history) = (three("ReplicaSet"), History::default());
    let first_reason = |action| {
        let refusal = Refusal {
            action,
            reason: Reason::Forbidden,
            firm: true,
            uid: "p0".to_owned(),
            message: String::new(),
        };
        Situation {
            refusals: &[refusal],
            ..situation(&set, &history, at(200))
        }
        .decide()[0]
            .verdict
            .reason()
    };
    assert_eq!(
        [Action::Restart, Action::Evict, Action::Delete].map(first_reason),
        [None, Some(Reason::Forbidden), None]
    );
}

#[test]
fn an_attempt_that_nobody_can_look_into_gives_its_slot_up() {
    let mut history = History::default();
    attempt(&three("Deployment"), &mut history, 100);
    let held = [1_019, 1_020].map(|now| {
        history.expire(at(now), PACE);
        history.holds_slot()
    });
    assert_eq!(held, [true, false]);
}
