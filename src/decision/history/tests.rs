//! Replacements from start to end, on a virtual clock. The timeout is 900 seconds, and a fifth of it 180.

use std::time::Duration;

use serde_json::json;

use super::replacement::Replacement;
use super::{Ending, History};
use crate::decision::fixtures::{PACE, Story, starting_pod};
use crate::objects::{CrashLoop, Trouble};
use crate::time::at;

/// A Deployment that was restarted at second 100, and whose pod `new` is starting.
fn restarted(replicas: u32) -> Story {
    let mut web = Story::of("Deployment", replicas);
    web.act(100);
    web.workload.pods.push(starting_pod("new", 100));
    web
}

/// A workload whose pod `p0` was evicted at second 100, and whose pod `new` is starting.
fn evicted(kind: &str, replicas: u32) -> Story {
    let mut story = Story::of(kind, replicas);
    story.act(100);
    story.workload.pods.push(starting_pod("new", 100));
    story
}

fn show_a_cause(story: &mut Story) {
    story.pod("new").trouble = Some(Trouble::new("no image"));
}

fn finish_the_rollout(story: &mut Story) {
    story.workload.pods.retain(|pod| !pod.outdated);
    story.pod("new").ready = true;
    story.pod("new").trouble = None;
}

/// Its container has exited repeatedly after five seconds, and may be running again.
fn crash(story: &mut Story, running_since: Option<u64>) {
    let pod = story.pod("new");
    pod.ready = running_since.is_some();
    pod.crash_loop = Some(CrashLoop {
        running_since: running_since.map(at),
        last_run: Duration::from_secs(5),
    });
}

/// None unless it is a failure, and then whether it counts among those in a row.
fn counted(ending: Option<&Ending>) -> Option<bool> {
    match ending? {
        Ending::Failed {
            counts_in_a_row, ..
        } => Some(*counts_in_a_row),
        _ => None,
    }
}

#[test]
fn a_restart_holds_its_slot_until_the_new_pods_are_ready_and_is_then_watched_for_a_timeout() {
    let mut web = restarted(1);
    assert_eq!(web.verdicts(110), "p0 RolloutInProgress");
    assert!(web.history.holds_slot());
    finish_the_rollout(&mut web);
    assert_eq!(web.read(120), Some(Ending::Succeeded));
    assert!(!web.history.holds_slot() && !web.history.needs_reads());
    assert_eq!(web.history.watched_until(), Some(at(1_020)));
    web.history.expire(at(1_020), PACE);
    assert!(web.history.is_empty());
}

#[test]
fn a_replacement_fails_after_a_fifth_of_the_timeout_only_if_its_pod_shows_why_throughout() {
    let mut web = restarted(1);
    for (now, shows_why) in [(110, true), (200, false), (210, true), (389, true)] {
        web.pod("new").trouble = shows_why.then(|| Trouble::new("no image"));
        assert_eq!(web.read(now), None, "{now}");
    }
    let Some(Ending::Failed { start, cause, .. }) = web.read(390) else {
        panic!("it has not failed");
    };
    assert_eq!((start.at, &*cause), (at(100), "no image"));
    assert_eq!(web.read(2_000), None);
    assert!(!web.history.holds_slot());
    finish_the_rollout(&mut web);
    assert_eq!(web.read(2_100), Some(Ending::Recovered));
}

#[test]
fn a_crash_loop_in_the_teams_next_deploy_is_not_our_failure() {
    let mut web = restarted(1);
    finish_the_rollout(&mut web);
    assert_eq!(web.read(120), Some(Ending::Succeeded));
    web.pod("new").created = at(300);
    crash(&mut web, None);
    assert_eq!(web.read(330), None);
    assert!(!web.history.has_failed());
}

#[test]
fn a_successor_that_is_not_created_yet_is_a_sign_of_failure_only_once_that_lasts() {
    let mut set = evicted("ReplicaSet", 2);
    set.remove("new");
    assert_eq!(set.read(110), None);
    assert!(!set.history.shows_a_cause());
    assert_eq!(counted(set.read(290).as_ref()), Some(true));
}

#[test]
fn only_a_workload_without_a_ready_pod_counts_neither_way() {
    for (replicas, counts) in [(3, true), (1, false)] {
        let mut set = Story::of("ReplicaSet", replicas);
        set.pod("p0").ready = false;
        set.act(100);
        set.workload.pods.push(starting_pod("new", 101));
        assert_eq!(counted(set.read(2_000).as_ref()), Some(counts));
        set.pod("new").ready = true;
        assert_eq!(set.read(2_100) == Some(Ending::Recovered), counts);
    }
}

#[test]
fn a_restart_that_renews_all_that_a_short_workload_had_is_no_failure() {
    let mut web = Story::of("Deployment", 2);
    web.remove("p1");
    web.act(100);
    web.workload.pods = vec![starting_pod("new", 100), starting_pod("unschedulable", 100)];
    web.pod("new").ready = true;
    assert_eq!(web.read(110), None);
    assert_eq!(web.read(1_010), Some(Ending::Succeeded));
}

#[test]
fn after_the_undo_of_a_failed_restart_no_pod_goes_and_each_retry_waits_twice_as_long() {
    let mut web = Story::of("Deployment", 1);
    let mut now = 100;
    for wait in [3_600, 7_200, 14_400, 28_800, 57_600, 86_400, 86_400] {
        web.act(now);
        web.workload.pods.push(starting_pod("new", now));
        now += 900;
        assert_eq!(web.verdicts(now), "p0 RolloutStalled");
        web.undo();
        assert_eq!(web.verdicts(now), "p0 RolloutStalled");
        now += wait;
        assert_eq!(web.verdicts(now - 1), "p0 RolloutStalled");
        assert_eq!(web.verdicts(now), "p0 restart");
    }
}

#[test]
fn an_undo_is_an_operators_only_if_it_comes_at_once_and_no_cause_has_shown() {
    for (shows_why, last_read, undone_at, expected) in [
        (false, 110, 160, "p0 evict"),
        (true, 110, 160, "p0 RolloutStalled"),
        (false, 280, 281, "p0 RolloutStalled"),
    ] {
        let mut web = restarted(1);
        if shows_why {
            show_a_cause(&mut web);
        }
        web.read(last_read);
        web.undo();
        assert_eq!(web.verdicts(undone_at), expected);
    }
}

#[test]
fn a_restart_that_was_undone_while_no_leader_looked_is_sent_again() {
    let mut web = restarted(1);
    web.read(110);
    web.undo();
    assert_eq!(web.verdicts(280), "p0 restart");
    web.act(280);
    web.undo();
    assert_eq!(web.verdicts(290), "p0 evict");
}

#[test]
fn pausing_a_failed_restart_neither_repeats_it_nor_frees_a_pod() {
    for lacks_a_pod in [false, true] {
        let mut web = restarted(4);
        show_a_cause(&mut web);
        if lacks_a_pod {
            web.remove("p3");
        }
        web.read(110);
        assert_eq!(counted(web.read(290).as_ref()), Some(true));
        web.facts().paused = true;
        for now in [300, 310, 2_000, 200_000] {
            let verdicts = web.verdicts(now);
            assert!(
                !verdicts.contains("restart") && !verdicts.contains("evict"),
                "{verdicts}"
            );
        }
    }
}

#[test]
fn a_successor_that_is_no_longer_wanted_is_not_awaited() {
    let mut set = evicted("ReplicaSet", 3);
    set.remove("new");
    set.facts().wanted = 2;
    assert_eq!(set.verdicts(110), "p1 evict, p2 WaitingForReplacement");

    // After a failure, the workload first rests as it would before another restart.
    let mut set = evicted("ReplicaSet", 3);
    assert_eq!(set.verdicts(1_000), "p1 Degraded, p2 Degraded");
    set.remove("new");
    set.facts().wanted = 2;
    assert_eq!(set.verdicts(4_599), "p1 RolloutStalled, p2 RolloutStalled");
    assert_eq!(set.verdicts(4_600), "p1 evict, p2 WaitingForReplacement");
}

#[test]
fn an_unknown_owner_that_scales_down_is_awaited_until_a_successor_shows_or_for_a_day() {
    let mut with_successor = evicted("Database", 3);
    with_successor.remove("p2");
    with_successor.pod("new").ready = true;
    assert_eq!(with_successor.verdicts(110), "p1 evict");

    let mut without = evicted("Database", 3);
    without.remove("new");
    assert_eq!(counted(without.read(1_000).as_ref()), Some(true));
    assert_eq!(without.verdicts(87_399), "p1 Degraded, p2 Degraded");
    assert_eq!(
        without.verdicts(87_400),
        "p1 evict, p2 WaitingForReplacement"
    );
}

#[test]
fn an_unknown_owner_whose_old_pod_is_still_leaving_is_not_degraded() {
    let mut database = evicted("Database", 2);
    let mut leaving = starting_pod("leaving", 0);
    leaving.gone_by = Some(at(130));
    database.workload.pods.push(leaving);
    database.pod("new").ready = true;
    assert!(database.verdicts(110).contains("p1 WaitingForReplacement"));
    assert!(database.verdicts(1_000).contains("p1 Degraded"));
}

#[test]
fn scaling_to_zero_or_leaving_the_scope_ends_a_failure() {
    let retirements: [fn(&mut Story); 2] = [
        |story| story.facts().wanted = 0,
        |story| {
            for pod in &mut story.workload.pods {
                pod.lifetime.in_scope = false;
            }
        },
    ];
    for retire in retirements {
        let mut web = restarted(2);
        web.read(1_000);
        retire(&mut web);
        assert_eq!(web.read(1_010), Some(Ending::Dropped));
        assert!(!web.history.has_failed());
    }
}

#[test]
fn a_pod_that_crashes_after_it_was_ready_fails_its_replacement_and_a_flap_is_no_recovery() {
    let mut web = restarted(1);
    finish_the_rollout(&mut web);
    assert_eq!(web.read(110), Some(Ending::Succeeded));
    web.pod("new").ready = false;
    assert_eq!(web.read(115), None);
    crash(&mut web, None);
    assert_eq!(counted(web.read(121).as_ref()), Some(true));
    crash(&mut web, Some(130));
    assert_eq!([131, 309].map(|now| web.read(now)), [None, None]);
    assert_eq!(web.read(310), Some(Ending::Recovered));
}

#[test]
fn a_crash_after_the_watch_is_not_ours() {
    let mut web = restarted(1);
    finish_the_rollout(&mut web);
    web.read(110);
    web.history.expire(at(1_010), PACE);
    crash(&mut web, None);
    assert_eq!(web.read(1_010), None);
}

#[test]
fn a_successor_that_is_ready_between_two_crashes_frees_no_further_pod() {
    let mut set = evicted("ReplicaSet", 2);
    crash(&mut set, Some(110));
    assert_eq!(set.verdicts(111), "p1 WaitingForReplacement");
}

#[test]
fn a_restart_without_room_is_taken_back_and_a_workload_of_one_tries_again_later() {
    let mut web = restarted(1);
    web.pod("new").trouble = Some(Trouble {
        lacks_room: true,
        ..Trouble::new("no node")
    });
    web.read(110);
    web.act(290);
    web.remove("new");
    assert_eq!(web.verdicts(300), "p0 NoRoom");
    assert_eq!(web.history.replacement, Replacement::TakenBack);
    assert_eq!(web.verdicts(3_889), "p0 NoRoom");
    assert_eq!(web.verdicts(3_890), "p0 restart");
}

#[test]
fn an_attempt_of_unknown_outcome_holds_until_it_shows_or_can_no_longer_land() {
    let mut lost = Story::of("ReplicaSet", 3);
    lost.reserve(100);
    assert!(lost.verdicts(119).starts_with("p0 WaitingForReplacement"));
    assert!(lost.verdicts(120).starts_with("p0 evict"));

    let mut landed = Story::of("ReplicaSet", 3);
    landed.reserve(100);
    landed.remove("p0");
    let waiting = "p1 WaitingForReplacement, p2 WaitingForReplacement";
    assert_eq!(landed.verdicts(500), waiting);
    assert!(landed.history.holds_slot());
    assert_eq!(landed.verdicts(1_000), "p1 Degraded, p2 Degraded");
    assert!(!landed.history.holds_slot());
}

#[test]
fn an_attempt_that_nobody_can_look_into_gives_its_slot_up() {
    let mut web = Story::of("Deployment", 3);
    web.reserve(100);
    web.history.expire(at(1_019), PACE);
    assert!(web.history.holds_slot());
    web.history.expire(at(1_020), PACE);
    assert!(!web.history.holds_slot());
}

#[test]
fn a_pod_that_a_webhook_keeps_is_given_up_after_a_timeout_and_is_no_failure() {
    let mut set = Story::of("ReplicaSet", 2);
    set.reserve(100);
    set.history.confirm();
    set.history.hand_over("p0", at(100));
    assert_eq!(set.verdicts(999), "p0 Denied, p1 WaitingForReplacement");
    assert_eq!(set.read(1_000), None);
    assert_eq!(set.verdicts(1_000), "p0 evict, p1 WaitingForReplacement");
}

/// The histories here are as 89b61b7 writes them.
#[test]
fn each_state_of_the_last_release_opens_as_its_counterpart() {
    let time = at(100);
    let progress = json!({"at": time, "oldPods": 1});
    let restart =
        json!({"covered": at(2), "restarting": true, "progress": progress, "watched": time});
    let eviction = json!({"awaitedReady": 3, "progress": progress, "watched": time});
    let watched_only = json!({"watched": time});
    let nothing = json!({});
    for (base, more, expected) in [
        (
            &restart,
            json!({"slot": true, "trial": true, "troubled": time}),
            "Restarting",
        ),
        (
            &restart,
            json!({"failed": true, "troubled": time}),
            "Failed",
        ),
        (
            &eviction,
            json!({"slot": true, "began": time}),
            "AwaitingSuccessor",
        ),
        (
            &eviction,
            json!({"slot": true, "failed": true, "forced": time}),
            "AwaitingSuccessor",
        ),
        (
            &eviction,
            json!({"slot": true, "handedOver": "5b0c"}),
            "HandedOver",
        ),
        (
            &watched_only,
            json!({"failed": true, "troubled": time}),
            "Failed",
        ),
        (
            &nothing,
            json!({"covered": at(2), "noRoom": time}),
            "TakenBack",
        ),
        (
            &nothing,
            json!({"covered": at(2), "began": time}),
            "Resting",
        ),
    ] {
        let mut stored = base.as_object().unwrap().clone();
        stored.extend(more.as_object().unwrap().clone());
        let history: History = serde_json::from_value(json!(stored)).unwrap();
        let state = format!("{:?}", history.replacement);
        assert!(state.starts_with(expected), "{stored:?} is {state}");
        let rewritten = json!(history);
        for (field, value) in stored {
            assert_eq!(rewritten[&field], value, "{field} of {state}");
        }
    }
}
