//! The whole system on a virtual clock: the real engine and elector, three replicas, a model cluster and a seed.

mod app;
mod cluster;
mod invariants;
mod proof;
mod replica;
mod scenario;
mod world;

use std::{collections::BTreeSet, time::Duration};

use invariants::Violation;
use jiff::SignedDuration;
use scenario::{Sabotage, Scenario};
use world::World;

const SECOND: Duration = Duration::from_secs(1);

fn size(variable: &str, usual: u32) -> u32 {
    std::env::var(variable).map_or(usual, |text| text.parse().expect("a number"))
}

/// If the Lease is deleted and the replica that takes it never saw the ledger, nobody can know what was spent. So a
/// storm has either crashes or deletions.
fn storm(world: &mut World, faults: u32, deletes_the_lease: bool, has_outages: bool) {
    let lease_duration = world.scenario.timings.lease_duration;
    world.stormy = true;
    for _ in 0..faults {
        let (number, span) = (
            world.random.usize(..3),
            lease_duration.mul_f64(2.0 * world.random.f64()),
        );
        let namespace = format!("team-{}", world.random.usize(..world.scenario.namespaces));
        match world.random.u32(..16) {
            0..3 if !deletes_the_lease => world.start(number),
            3..6 => {
                world.replicas[number].paused_until = world.replicas[number]
                    .paused_until
                    .max(world.elapsed + span)
            }
            6 => world.replicas[number].watched_until = None,
            7 | 8 => world.relist(number),
            9 | 10 => {
                let seconds = world.random.choice([-260_000, -3, 0, 3, 260_000]).unwrap();
                let (is_local, replica) = (world.random.bool(), &mut world.replicas[number]);
                *(if is_local {
                    &mut replica.skew
                } else {
                    &mut replica.proxy_skew
                }) = SignedDuration::from_secs(seconds);
            }
            11 if has_outages => _ = world.cluster.broken.insert(namespace),
            12 => _ = world.cluster.broken.remove(&namespace),
            13 => {
                let mut lease = world.lease.clone().filter(|_| !deletes_the_lease);
                lease
                    .iter_mut()
                    .for_each(|lease| lease.spec = Default::default());
                world.witness.ledger_was_lost |= deletes_the_lease;
                world.edited_at = Some(world.elapsed);
                world.store_lease(lease);
            }
            14 => world.delete_holder_pod(),
            _ => {}
        }
        world.run_for(span / 3);
    }
    world.stormy = false;
    world.cluster.broken.clear();
    (0..3).for_each(|number| world.relist(number));
}

/// Once faults stop, all that can be replaced is.
fn calm(world: &mut World, longest: Duration) {
    let (since, end) = (world.time(), world.elapsed + longest);
    while !world.witness.is_done(&world.cluster, since) && world.elapsed < end {
        world.run_for(longest / 100);
    }
    world
        .witness
        .expect(world.elapsed < end, Violation::NeverReplaced);
}

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> BTreeSet<Violation> {
    let mut scenario = Scenario::crowded(seed);
    scenario.sabotage = sabotage;
    let mut world = World::new(scenario, seed);
    world.run_for(3 * SECOND);
    storm(&mut world, 50, seed.is_multiple_of(3), seed % 4 < 2);
    calm(&mut world, 400 * SECOND);
    world.witness.violations
}

#[test]
fn the_invariants_hold_through_storms_of_faults() {
    for seed in 0..size("SIMULATED_SEEDS", 200).into() {
        assert_eq!(simulate(seed, None), BTreeSet::new(), "seed {seed}");
    }
}

#[test]
fn each_rule_of_the_runtime_that_is_broken_on_purpose_is_caught() {
    for (sabotage, expected) in [
        (Sabotage::SendsPastTheDeadline, Violation::DeposedLeaderSent),
        (Sabotage::DeadlineOutlastsTheLease, Violation::TwoLeaders),
        (Sabotage::SendsBeforeStoring, Violation::LimitExceeded),
        (Sabotage::ForgetsTheLedger, Violation::LimitExceeded),
        (Sabotage::ForgetsTheLedger, Violation::TooManyInFlight),
    ] {
        let is_caught = (0..200).any(|seed| simulate(seed, Some(sabotage)).contains(&expected));
        assert!(is_caught, "{sabotage:?} never led to {expected:?}");
    }
}

#[test]
fn an_outage_of_any_length_touches_twelve_workloads_at_most_and_passes_by_itself() {
    let mut most = 0;
    for seed in 4..4 + size("SIMULATED_SEEDS", 200) as u64 / 50 {
        let mut world = World::new(Scenario::outage(seed), seed);
        world.cluster.broken = world
            .cluster
            .apps
            .iter()
            .map(|app| app.namespace.clone())
            .collect();
        for _ in 0..8 {
            let (seconds, crashed) = (world.random.u32(600..1_400), world.random.usize(..3));
            world.run_for(seconds * SECOND);
            world.start(crashed);
        }
        most = most.max(world.witness.harmed.len());
        world.witness.expect(most <= 12, Violation::OutageSpread);
        world.cluster.broken.clear();
        calm(&mut world, 3_600 * SECOND);
        assert_eq!(world.witness.violations, BTreeSet::new(), "seed {seed}");
    }
    assert!(most >= 10, "no outage came near the bound");
}

/// `cargo bench -- simulation` runs this at full size.
#[test]
fn a_fleet_keeps_rotating_with_a_storm_every_day() {
    let (pods, days, day) = (
        size("SIMULATED_PODS", 200),
        size("SIMULATED_DAYS", 2),
        86_400 * SECOND,
    );
    let (start, mut world) = (
        std::time::Instant::now(),
        World::new(Scenario::fleet(pods), 29),
    );
    for number in 1..=days {
        world.run_for(60 * SECOND);
        storm(&mut world, 30, false, true);
        calm(&mut world, day / 4);
        // The teams loosen the budgets that block, which would otherwise be probed every 30 s for months.
        world
            .cluster
            .apps
            .iter_mut()
            .for_each(|app| app.min_available = app.min_available.min(Some(app.replicas - 1)));
        world.run_for(day * number - world.elapsed);
    }
    let actions = world.witness.actions.len();
    assert!(
        world.witness.violations.is_empty() && actions > 0,
        "{:?}",
        world.witness.violations
    );
    println!(
        "Simulated {pods} pods for {days} days, with {actions} actions, in {:.1?}",
        start.elapsed()
    );
}
