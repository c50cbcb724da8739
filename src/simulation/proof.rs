//! What `evidence` makes of a few snapshots, against what the model cluster knows of every moment.

use std::{ops::Range, time::Duration};

use jiff::Timestamp;
use serde_json::json;

use super::scenario::{DAY, Scenario};
use super::storm::{FAILURES_TO_START, Loss, Storm};
use super::timeline::Timeline;
use super::world::{OldestPod, World};
use crate::report::evidence::{Evidence, Span, State, read};
use crate::time::{Moment, at};

fn recorded(scenario: Scenario) -> World {
    let mut world = World::new(scenario, Timeline::Off);
    world.oldest_pods = Some(Vec::new());
    world
}

fn history(world: &World) -> &[OldestPod] {
    world.oldest_pods.as_ref().unwrap()
}

/// What `evidence` concludes from snapshots that were taken at these times.
fn spans(world: &World, max_age: Duration, times: &[Timestamp]) -> Vec<Span> {
    let history = history(world);
    let mut evidence = Evidence::new(max_age, at(0)..world.time());
    for time in times {
        let current = history.partition_point(|oldest| oldest.since <= *time) - 1;
        let oldest = history[current]
            .created
            .map(|created| json!({"namespace": "a", "pod": "b", "created": created}));
        let snapshot = json!({
            "time": time,
            "cluster": {"server": "model"},
            "scope": {"namespaces": [], "excludeNamespaces": [], "selector": ""},
            "summary": {"pods": oldest.iter().len(), "oldest": oldest},
            "errors": [],
            "items": [],
        });
        let text = snapshot.to_string();
        read(&mut evidence, &time.to_string(), text.as_bytes()).unwrap();
    }
    evidence.conclude().unwrap().spans
}

/// The times at which a pod was older than `max_age`.
fn too_old(world: &World, max_age: Duration) -> Vec<Range<Timestamp>> {
    let history = history(world);
    let mut ranges = Vec::new();
    for (index, oldest) in history.iter().enumerate() {
        let Some(created) = oldest.created else {
            continue;
        };
        let start = created.plus(max_age).max(oldest.since);
        let end = history
            .get(index + 1)
            .map_or(world.time(), |next| next.since);
        if start < end {
            ranges.push(start..end);
        }
    }
    ranges
}

#[test]
fn no_span_is_proven_in_which_a_pod_was_too_old() {
    let storm = Storm {
        rounds: 30,
        loss: Loss::ReplicasCrash,
        symptoms: FAILURES_TO_START,
        touches_workloads: false,
    };
    let mut seen = Vec::new();
    for seed in 0..24 {
        let mut world = recorded(Scenario::crowded(seed));
        for _ in 0..2 {
            storm.rage(&mut world);
            world.run_for(Duration::from_secs(150));
        }
        let max_age = Duration::from_secs(world.random.u64(350..550));
        let mut times = Vec::new();
        for second in (0..world.elapsed().as_secs()).step_by(15) {
            if world.random.bool() {
                times.push(at(second));
            }
        }
        let truth = too_old(&world, max_age);
        for Span { from, to, state } in spans(&world, max_age, &times) {
            let overlap: Duration = truth
                .iter()
                .map(|range| range.end.min(to).after(range.start.max(from)))
                .sum();
            let expected = [
                (State::Proven, Duration::ZERO),
                (State::Violated, to.after(from)),
            ];
            assert!(
                state == State::Unproven || expected.contains(&(state, overlap)),
                "seed {seed}: {state:?} from {from}"
            );
            seen.push(state);
        }
    }
    for state in [State::Proven, State::Violated, State::Unproven] {
        assert!(seen.contains(&state), "no span was {state:?}");
    }
}

#[test]
fn daily_snapshots_prove_all_of_a_healthy_clusters_time() {
    let mut scenario = Scenario::fleet(1, 30, DAY..DAY * 3 / 2);
    for app in &mut scenario.apps {
        app.min_available = None;
    }
    let mut world = recorded(scenario);
    world.run_for(Duration::from_secs(3 * DAY));
    let max_age = Duration::from_secs(DAY * 27 / 10);
    assert_eq!(
        spans(&world, max_age, &[at(0), at(DAY), at(2 * DAY)]),
        [Span {
            from: at(0),
            to: world.time(),
            state: State::Proven
        }]
    );
}
