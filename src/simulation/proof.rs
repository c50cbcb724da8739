//! What `evidence` makes of a few snapshots, against what the model cluster knows of every moment.

use std::{ops::Range, time::Duration};

use jiff::Timestamp;
use serde_json::json;

use super::{SECOND, scenario::Scenario, storm, world::World};
use crate::report::evidence::{Evidence, Span, State, read};
use crate::time::{Moment, at};

fn recorded(scenario: Scenario, seed: u64) -> World {
    let mut world = World::new(scenario, seed);
    world.oldest = Some(Vec::new());
    world.note_oldest();
    world
}

fn spans(world: &World, max_age: Duration, times: impl Iterator<Item = Timestamp>) -> Vec<Span> {
    let (history, mut evidence) = (
        world.oldest.as_ref().unwrap(),
        Evidence::new(max_age, at(0)..world.time()),
    );
    for time in times {
        let created = history[history.partition_point(|(since, _)| *since <= time) - 1].1;
        let oldest =
            created.map(|created| json!({"namespace": "a", "pod": "b", "created": created}));
        let snapshot = json!({
            "time": time, "cluster": {"server": "model"}, "scope": {"namespaces": [], "excludeNamespaces": [], "selector": ""},
            "summary": {"pods": oldest.iter().len(), "oldest": oldest}, "errors": [], "items": [],
        });
        read(
            &mut evidence,
            &time.to_string(),
            snapshot.to_string().as_bytes(),
        )
        .unwrap();
    }
    evidence.conclude().unwrap().spans
}

fn too_old(world: &World, max_age: Duration) -> Vec<Range<Timestamp>> {
    let history = world.oldest.as_ref().unwrap();
    let ends = history
        .iter()
        .skip(1)
        .map(|(since, _)| *since)
        .chain([world.time()]);
    let ranges = history
        .iter()
        .zip(ends)
        .filter_map(|((since, created), end)| Some((*created)?.plus(max_age).max(*since)..end));
    ranges.filter(|range| !range.is_empty()).collect()
}

#[test]
fn no_span_is_proven_in_which_a_pod_was_too_old() {
    let mut seen = Vec::new();
    for seed in 0..24 {
        let mut world = recorded(Scenario::crowded(seed), seed);
        for _ in 0..2 {
            storm(&mut world, 30, false, true);
            world.run_for(150 * SECOND);
        }
        let (max_age, mut random) = (world.random.u32(260..400) * SECOND, world.random.fork());
        let times = (0..world.elapsed.as_secs())
            .step_by(15)
            .filter(|_| random.bool())
            .map(at);
        let truth = too_old(&world, max_age);
        for Span { from, to, state } in spans(&world, max_age, times) {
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
    assert!(
        [State::Proven, State::Violated, State::Unproven]
            .iter()
            .all(|state| seen.contains(state))
    );
}

#[test]
fn daily_snapshots_prove_all_of_a_healthy_clusters_time() {
    let (day, mut scenario) = (86_400, Scenario::fleet(30));
    scenario.lifetimes = day..day * 3 / 2;
    let mut world = recorded(scenario, 1);
    world
        .cluster
        .apps
        .iter_mut()
        .for_each(|app| app.min_available = None);
    world.run_for(3 * day as u32 * SECOND);
    let (max_age, daily) = (
        Duration::from_secs(day * 27 / 10),
        (0..3).map(|number| at(number * day)),
    );
    assert_eq!(
        spans(&world, max_age, daily),
        [Span {
            from: at(0),
            to: world.time(),
            state: State::Proven
        }]
    );
}
