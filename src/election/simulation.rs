//! Three replicas run the real election, ledger and decision table on a virtual clock, through seeded schedules of
//! pauses, crashes, lost and late messages, and edits to the Lease.

use std::collections::BTreeSet;

use super::*;
use crate::{
    decision::{Step, Workload, decide, fixtures},
    limits::{Ledger, Limits, Permit},
    objects::Kind,
    time::{Moment, at},
};

const TICK: Duration = Duration::from_millis(250);
const STORMY_TICKS: u32 = 90;
const CALM_TICKS: u32 = 80;
const NAMESPACES: [&str; 2] = ["a", "b"];
const TIMINGS: Timings = Timings {
    lease_duration: Duration::from_secs(3),
    renew_deadline: Duration::from_secs(2),
    retry_period: Duration::from_secs(1),
};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Sabotage {
    SendsPastTheDeadline,
    SendsBeforeStoring,
    ForgetsTheLedger,
    DeadlineOutlastsTheLease,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Violation {
    DeposedLeaderSent,
    LimitExceeded,
    TooManyInFlight,
    RestartedTwice,
    NeverResumed,
}

struct World {
    random: fastrand::Rng,
    sabotage: Option<Sabotage>,
    limits: Limits,
    now: Duration,
    stormy: bool,
    lease: Option<Record>,
    versions: u64,
    /// An edit by hand can depose a leader without its knowing.
    edited_at: Option<Duration>,
    /// With the ledger goes the knowledge of what is in flight.
    was_deleted: bool,
    /// When each Deployment's restart landed, and its stamp.
    restarts: Vec<Option<(Duration, String)>>,
    lease_writes: Vec<(Duration, Record, usize, u64)>,
    patches: Vec<(Duration, usize, String)>,
    violations: BTreeSet<Violation>,
}

struct Replica {
    name: String,
    elector: Elector,
    paused_until: Duration,
    /// The request that it waits for: its number, when it gives up, and the reply so far.
    request: Option<(u64, Duration, Write, Option<Option<Record>>)>,
    draft: Draft,
    ledger: Option<Ledger>,
    reserved: Option<(usize, String, Permit, Duration)>,
}

impl Replica {
    fn new(world: &mut World) -> Self {
        let name = format!("replica-{}", world.random.u32(..));
        let outlasts = world.sabotage == Some(Sabotage::DeadlineOutlastsTheLease);
        let timings = Timings { renew_deadline: TIMINGS.renew_deadline * if outlasts { 3 } else { 1 }, ..TIMINGS };
        let elector = Elector::new(name.clone(), timings, world.random.u64(..));
        Self {
            name,
            elector,
            paused_until: Duration::ZERO,
            request: None,
            draft: Draft::default(),
            ledger: None,
            reserved: None,
        }
    }

    fn elect(&mut self, world: &mut World, own: usize) {
        let now = world.now;
        match self.request.take_if(|(_, limit, _, reply)| reply.is_some() || *limit <= now) {
            Some((_, _, write, Some(Some(record)))) => self.elector.written(&write, record),
            Some((.., Some(None))) => self.elector.conflicted(now),
            Some((.., None)) => self.elector.failed(now),
            None => {}
        }
        while self.request.is_none() {
            match self.elector.next(now, world.wall(), true, &self.draft) {
                Next::Read if world.happens(8) => self.elector.failed(now),
                Next::Read => self.elector.read(world.lease.clone(), now),
                Next::Write(write) => {
                    let (number, delay) = (world.random.u64(..), world.delay(20));
                    if !world.happens(10) {
                        world.lease_writes.push((now + delay, write.record.clone(), own, number));
                    }
                    self.request = Some((number, now + self.elector.patience(now), *write, None));
                }
                Next::WaitUntil(_) => break,
            }
        }
    }

    fn send(&mut self, world: &mut World) {
        let careless = world.sabotage == Some(Sabotage::SendsPastTheDeadline);
        let tenure = if careless { self.elector.tenure.as_ref() } else { self.elector.tenure(world.now) };
        let Some(tenure) = tenure.filter(|tenure| tenure.term == self.draft.term) else { return };
        let stored = tenure.stored == self.draft.number || world.sabotage == Some(Sabotage::SendsBeforeStoring);
        let (Some((target, stamp, permit, until)), Some(ledger)) =
            (self.reserved.take_if(|_| stored), &mut self.ledger)
        else {
            return;
        };
        if until <= world.now && !careless {
            return ledger.refund(permit);
        }
        let holds = world.lease.as_ref().and_then(Record::holder) == Some(&self.name);
        if !holds && world.edited_at.is_none_or(|time| time + TIMINGS.renew_deadline <= world.now) {
            world.violations.insert(Violation::DeposedLeaderSent);
        }
        // Without a reply, it lands at some time before its request times out, or never.
        if !world.happens(4) {
            world.land(world.now, target, stamp);
            ledger.settle(permit, world.wall());
        } else if world.random.bool() {
            let latest = until.min(tenure.deadline).max(world.now);
            world.patches.push((world.now + (latest - world.now).mul_f64(world.random.f64()), target, stamp));
        }
    }

    fn decide(&mut self, world: &mut World) {
        let (wall, limits, deadline) = (world.wall(), world.limits, self.elector.timings.renew_deadline);
        let Some(tenure) = self.elector.tenure(world.now) else { return };
        if tenure.term != self.draft.term {
            let inherited = tenure.inherited.as_deref().filter(|_| world.sabotage != Some(Sabotage::ForgetsTheLedger));
            self.ledger = Some(Ledger::inherit(inherited, limits, deadline, wall).0);
            (self.draft, self.reserved) = (Draft { term: tenure.term, number: 0, text: String::new() }, None);
        }
        let Some(ledger) = self.ledger.as_mut().filter(|_| self.reserved.is_none()) else { return };
        ledger.expire(wall);
        let followed: Vec<usize> = ledger.followed().map(|subject| subject.name.parse().unwrap()).collect();
        let untouched = (0..world.restarts.len())
            .cycle()
            .skip(world.random.usize(..2))
            .step_by(2)
            .take(20)
            .find(|n| world.restarts[*n].is_none() && !followed.contains(n));
        for target in followed.into_iter().chain(untouched.filter(|_| ledger.run_admits_at(1) <= wall)) {
            let workload = world.deployment(target);
            let history = ledger.observe(&workload.subject(), &workload, wall);
            let step =
                decide(fixtures::situation(&workload, &history, wall)).into_iter().find_map(|verdict| verdict.step);
            if let (Some(Step::Restart { stamp, .. }), None) = (&step, &self.reserved)
                && let Ok(permit) = ledger.reserve(
                    &workload.subject(),
                    &workload,
                    step.as_ref(),
                    Default::default(),
                    wall..wall.plus(deadline),
                )
            {
                self.reserved = Some((target, stamp.clone(), permit, world.now + deadline));
            }
        }
        if self.reserved.is_some() || self.draft.number == 0 {
            (self.draft.number, self.draft.text) = (self.draft.number + 1, ledger.encode());
        }
    }
}

impl World {
    fn wall(&self) -> Timestamp {
        at(1_000).plus(self.now)
    }

    fn happens(&mut self, one_in: u32) -> bool {
        self.stormy && self.random.u32(..one_in) == 0
    }

    fn delay(&mut self, most_ticks: u32) -> Duration {
        if self.happens(8) { TICK * self.random.u32(..most_ticks) } else { Duration::ZERO }
    }

    /// A rollout takes two seconds.
    fn is_rolling(&self, target: usize) -> bool {
        self.restarts[target].as_ref().is_some_and(|(landed, _)| self.now < *landed + Duration::from_secs(2))
    }

    fn deployment(&self, target: usize) -> Workload {
        let mut pod = fixtures::pod("old", 0, 10);
        pod.outdated = self.is_rolling(target);
        if self.restarts[target].is_some() && !pod.outdated {
            pod = fixtures::pod("new", 2_000, 9_000);
        }
        let mut workload = fixtures::workload(Kind::Deployment, NAMESPACES[target % 2], &target.to_string(), vec![pod]);
        workload.controller_mut().restarted_at = self.restarts[target].as_ref().map(|(_, stamp)| stamp.clone());
        workload
    }

    fn store(&mut self, lease: Option<Record>, replicas: &mut [Replica]) {
        self.versions += 1;
        self.lease = lease.map(|mut lease| {
            lease.metadata.resource_version = self.versions.to_string();
            lease.metadata.uid = self.lease.as_ref().map_or(self.versions.to_string(), |old| old.metadata.uid.clone());
            lease
        });
        for replica in replicas.iter_mut().filter(|replica| replica.request.is_none()) {
            if replica.paused_until <= self.now && !self.happens(4) {
                replica.elector.watched(self.lease.clone(), self.now);
            }
        }
    }

    fn deliver(&mut self, replicas: &mut [Replica]) {
        let now = self.now;
        for (_, record, sender, number) in
            self.lease_writes.extract_if(.., |(time, ..)| *time <= now).collect::<Vec<_>>()
        {
            let current = self.lease.as_ref().map_or("", |lease| &lease.metadata.resource_version);
            let accepted = record.metadata.resource_version == current;
            if accepted {
                self.store(Some(record), replicas);
            }
            if let Some((_, _, _, reply)) =
                replicas[sender].request.as_mut().filter(|request| request.0 == number && !self.happens(10))
            {
                *reply = Some(self.lease.clone().filter(|_| accepted));
            }
        }
        for (time, target, stamp) in self.patches.extract_if(.., |(time, ..)| *time <= now).collect::<Vec<_>>() {
            self.land(time, target, stamp);
        }
    }

    /// The patches here have no precondition, so only the ledger keeps one from being repeated.
    fn land(&mut self, time: Duration, target: usize, stamp: String) {
        if self.restarts[target].replace((time, stamp)).is_some() {
            self.violations.insert(Violation::RestartedTwice);
        }
        let rolling = (0..self.restarts.len()).filter(|target| self.is_rolling(*target)).count();
        if rolling > self.limits.max_in_flight as usize && !self.was_deleted {
            self.violations.insert(Violation::TooManyInFlight);
        }
    }
}

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> BTreeSet<Violation> {
    let mut world = World {
        random: fastrand::Rng::with_seed(seed),
        sabotage,
        limits: Limits::of(3, 2, 5, 2),
        now: Duration::ZERO,
        stormy: true,
        lease: None,
        versions: 0,
        edited_at: None,
        was_deleted: false,
        restarts: vec![None; 40],
        lease_writes: Vec::new(),
        patches: Vec::new(),
        violations: BTreeSet::new(),
    };
    let mut replicas = [(); 3].map(|()| Replica::new(&mut world));
    // If the Lease is deleted and the replica that takes it never saw the ledger, nobody can know what was spent.
    let may_delete = seed.is_multiple_of(3);
    for tick in 0..STORMY_TICKS + CALM_TICKS {
        (world.now, world.stormy) = (TICK * tick, tick < STORMY_TICKS);
        world.deliver(&mut replicas);
        for (own, replica) in replicas.iter_mut().enumerate().filter(|(_, replica)| replica.paused_until <= TICK * tick)
        {
            replica.send(&mut world);
            replica.elect(&mut world, own);
            if world.happens(25) {
                replica.paused_until = world.now + TICK * world.random.u32(..20);
                continue;
            }
            replica.decide(&mut world);
            if !may_delete && world.happens(60) {
                *replica = Replica::new(&mut world);
            }
        }
        if world.happens(50) {
            let mut emptied = world.lease.clone();
            emptied.iter_mut().for_each(|lease| lease.spec = record::Spec::default());
            let deletes = may_delete && replicas.iter().all(|replica| replica.elector.saw_ledger);
            (world.edited_at, world.was_deleted) = (Some(world.now), world.was_deleted || deletes);
            world.store(emptied.filter(|_| !deletes), &mut replicas);
        }
        world.deliver(&mut replicas);
        if !world.stormy && world.restarts.iter().flatten().any(|(landed, _)| *landed > TICK * (STORMY_TICKS + 8)) {
            break;
        }
        if tick + 1 == STORMY_TICKS + CALM_TICKS {
            world.violations.insert(Violation::NeverResumed);
        }
    }
    let landed = world.restarts.iter().zip(NAMESPACES.iter().cycle());
    let mut actions: Vec<_> =
        landed.filter_map(|(restart, namespace)| Some((at(0).plus(restart.as_ref()?.0), *namespace))).collect();
    actions.sort();
    if !world.limits.hold_for(&actions) {
        world.violations.insert(Violation::LimitExceeded);
    }
    world.violations
}

#[test]
fn the_invariants_hold_in_three_thousand_schedules() {
    for seed in 0..3_000 {
        assert_eq!(simulate(seed, None), BTreeSet::new(), "seed {seed}");
    }
}

#[test]
fn each_deliberately_broken_rule_is_caught() {
    for (sabotage, expected) in [
        (Sabotage::SendsPastTheDeadline, Violation::DeposedLeaderSent),
        (Sabotage::DeadlineOutlastsTheLease, Violation::DeposedLeaderSent),
        (Sabotage::SendsBeforeStoring, Violation::LimitExceeded),
        (Sabotage::ForgetsTheLedger, Violation::LimitExceeded),
        (Sabotage::ForgetsTheLedger, Violation::TooManyInFlight),
        (Sabotage::ForgetsTheLedger, Violation::RestartedTwice),
    ] {
        assert!(
            (0..3_000).any(|seed| simulate(seed, Some(sabotage)).contains(&expected)),
            "{sabotage:?} never led to {expected:?}"
        );
    }
}
