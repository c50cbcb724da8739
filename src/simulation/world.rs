//! Replicas of the real engine and elector, wired to the model cluster through a network that loses and delays.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use jiff::Timestamp;

use super::cluster::Cluster;
use super::invariants::{Violation, Witness};
use super::replica::Replica;
use super::scenario::{Sabotage, Scenario};
use crate::decision::Reason;
use crate::election::{HolderPod, Next, Record, Tenure};
use crate::engine::{Effect, Facts, Input, Outcome, Read, Reading, ReservedAction, Source};
use crate::time::{Moment, Now, at};

const EVERYWHERE: Source = Source {
    namespace: None,
    failed_only: false,
};

pub type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub scenario: Scenario,
    pub cluster: Cluster,
    pub witness: Witness,
    pub random: fastrand::Rng,
    pub stormy: bool,
    pub elapsed: Duration,
    events: BTreeMap<(Duration, u64), Event>,
    serials: u64,
    pub replicas: Vec<Replica>,
    pub lease: Option<Record>,
    /// An edit by hand can depose a leader without its knowing, and so can the deletion of its pod.
    pub edited_at: Option<Duration>,
    deleted_pods: Vec<HolderPod>,
    /// If it is kept: from each of these times on, when the oldest pod was created.
    pub oldest: Option<Vec<(Timestamp, Option<Timestamp>)>>,
}

impl World {
    pub fn new(scenario: Scenario, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let cluster = Cluster::new(scenario.apps(&mut random), random.fork(), at(0));
        let witness = Witness::new(scenario.config.clone());
        let (elapsed, events, serials, replicas, lease, edited_at) = Default::default();
        let mut world = Self {
            scenario,
            cluster,
            witness,
            random,
            stormy: false,
            elapsed,
            events,
            serials,
            replicas,
            lease,
            edited_at,
            deleted_pods: Vec::new(),
            oldest: None,
        };
        (0..3).for_each(|number| world.start(number));
        world
    }

    pub fn time(&self) -> Timestamp {
        at(0).plus(self.elapsed)
    }

    pub fn run_for(&mut self, span: Duration) {
        let end = self.elapsed + span;
        loop {
            let timer = self
                .cluster
                .next_timer()
                .map_or(Duration::MAX, |time| time.after(at(0)));
            let event = self
                .events
                .first_key_value()
                .map_or(Duration::MAX, |((time, _), _)| *time);
            self.elapsed = timer.min(event).min(end);
            if self.elapsed == end {
                return;
            } else if timer <= event {
                self.cluster.fire_timer();
                self.publish();
            } else if let Some((_, event)) = self.events.pop_first() {
                event(self);
            }
        }
    }

    /// In place of a replica that has crashed, if there is one.
    pub fn start(&mut self, number: usize) {
        self.serials += 1;
        let replica = Replica::new(
            &self.scenario,
            self.serials,
            self.elapsed,
            self.random.u64(..),
        );
        match self.replicas.get_mut(number) {
            Some(crashed) => *crashed = replica,
            None => self.replicas.push(replica),
        }
        self.relist(number);
    }

    /// The others hear that the holder's pod is gone. Its process may live on, as after a forced delete.
    pub fn delete_holder_pod(&mut self) {
        let Some(pod) = self.lease.as_ref().and_then(Record::holder_pod) else {
            return;
        };
        self.deleted_pods.push(pod.clone());
        for number in 0..self.replicas.len() {
            let (pod, delay) = (pod.clone(), self.delay());
            self.deliver(number, delay, move |world| {
                let (uptime, replica) = (world.now(number).uptime, &mut world.replicas[number]);
                match replica.serial.to_string() == pod.uid {
                    true => replica.elector.runs_in(None, uptime),
                    false => replica.elector.holder_ended(pod),
                }
            });
        }
    }

    pub fn relist(&mut self, number: usize) {
        let pods = self.cluster.pods();
        self.replicas[number]
            .watched_until
            .get_or_insert(self.elapsed);
        self.watch(number, move |world| {
            world.handle(number, Input::Listing(EVERYWHERE));
            pods.iter()
                .for_each(|pod| world.handle(number, Input::Pod(pod)));
            world.handle(number, Input::Listed(EVERYWHERE));
        });
    }

    pub fn store_lease(&mut self, lease: Option<Record>) {
        self.serials += 1;
        let uid = self
            .lease
            .take()
            .map_or(self.serials.to_string(), |old| old.metadata.uid);
        self.lease = lease;
        if let Some(lease) = &mut self.lease {
            (lease.metadata.resource_version, lease.metadata.uid) = (self.serials.to_string(), uid);
        }
        for number in 0..self.replicas.len() {
            if !self.replicas[number].awaits_lease && !self.happens(4) {
                let lease = self.lease.clone();
                self.deliver(number, Duration::from_millis(1), move |world| {
                    let uptime = world.now(number).uptime;
                    world.replicas[number].elector.watched(lease, uptime);
                });
            }
        }
    }

    fn happens(&mut self, one_in: u32) -> bool {
        self.stormy && self.random.u32(..one_in) == 0
    }

    fn delay(&mut self) -> Duration {
        let longest = if self.happens(12) {
            self.scenario.timings.lease_duration
        } else {
            Duration::from_millis(20)
        };
        Duration::from_millis(2) + longest.mul_f64(self.random.f64())
    }

    fn now(&self, number: usize) -> Now {
        let replica = &self.replicas[number];
        replica
            .server_time
            .now(self.time() + replica.skew, self.elapsed - replica.born)
    }

    fn schedule(&mut self, delay: Duration, event: impl FnOnce(&mut Self) + 'static) {
        self.serials += 1;
        self.events
            .insert((self.elapsed + delay, self.serials), Box::new(event));
    }

    /// To a replica, unless it has crashed by then, and not while it is paused.
    fn deliver(&mut self, number: usize, delay: Duration, event: impl FnOnce(&mut Self) + 'static) {
        self.deliver_to(number, self.replicas[number].serial, delay, Box::new(event));
    }

    fn deliver_to(&mut self, number: usize, serial: u64, delay: Duration, event: Event) {
        self.schedule(delay, move |world| {
            match world.replicas[number]
                .paused_until
                .checked_sub(world.elapsed)
            {
                _ if world.replicas[number].serial != serial => {}
                Some(pause) if !pause.is_zero() => world.deliver_to(number, serial, pause, event),
                _ => {
                    event(world);
                    world.step(number);
                }
            }
        });
    }

    /// `serve` runs when the request arrives, if it does, and `answer` gets its result if that is back in time.
    fn request<T: 'static>(
        &mut self,
        number: usize,
        timeout: Duration,
        serve: impl FnOnce(&mut Self) -> Option<T> + 'static,
        answer: impl FnOnce(&mut Self, Option<T>) + 'static,
    ) {
        let (there, back, sent, serial) = (
            self.delay(),
            self.delay(),
            self.now(number).uptime,
            self.replicas[number].serial,
        );
        let (arrives, returns) = (
            !self.happens(15),
            !self.happens(15) && there + back < timeout,
        );
        let reply = Rc::new(std::cell::Cell::new(None));
        let slot = reply.clone();
        if arrives {
            self.schedule(there, move |world| {
                slot.set(serve(world).map(|it| (world.time().whole_seconds(), it)))
            });
        }
        let waited = if arrives && returns {
            there + back
        } else {
            timeout
        };
        let finish = move |world: &mut Self| {
            let (reply, received) = (reply.take().filter(|_| returns), world.now(number).uptime);
            let Replica {
                server_time,
                proxy_skew,
                ..
            } = &mut world.replicas[number];
            reply
                .iter()
                .for_each(|(date, _)| server_time.heard_date(*date + *proxy_skew, sent, received));
            answer(world, reply.map(|(_, reply)| reply));
        };
        self.deliver_to(number, serial, waited, Box::new(finish));
    }

    /// The events of a watch keep their order.
    fn watch(&mut self, number: usize, event: impl FnOnce(&mut Self) + 'static) {
        let (arrival, replica) = (self.elapsed + self.delay(), &mut self.replicas[number]);
        let Some(until) = &mut replica.watched_until else {
            return;
        };
        *until = arrival
            .max(*until)
            .max(replica.paused_until + Duration::from_millis(1));
        replica.unwatched.push_back(Box::new(event));
        let delay = *until - self.elapsed;
        self.deliver(number, delay, move |world| {
            world.replicas[number]
                .unwatched
                .pop_front()
                .into_iter()
                .for_each(|first| first(world));
        });
    }

    fn publish(&mut self) {
        self.witness.changed(&self.cluster);
        self.note_oldest();
        for (pod, gone) in std::mem::take(&mut self.cluster.changes) {
            for number in 0..self.replicas.len() {
                let pod = pod.clone();
                self.watch(number, move |world| {
                    world.handle(
                        number,
                        if gone {
                            Input::PodGone(&pod)
                        } else {
                            Input::Pod(&pod)
                        },
                    )
                });
            }
        }
    }

    pub fn note_oldest(&mut self) {
        let (now, Some(history)) = (self.time(), &mut self.oldest) else {
            return;
        };
        history.push((
            now,
            self.cluster
                .apps
                .iter()
                .flat_map(|app| &app.pods)
                .map(|pod| pod.created)
                .min(),
        ));
    }

    fn handle(&mut self, number: usize, input: Input) {
        let (now, replica) = (self.now(number), &mut self.replicas[number]);
        replica.engine.handle(now, input);
        replica.ticked = None;
    }

    fn wake_in(&mut self, number: usize, which: usize, delay: Duration) {
        let (time, wakeup) = (
            self.elapsed.saturating_add(delay),
            &mut self.replicas[number].wakeups[which],
        );
        if time < *wakeup || *wakeup <= self.elapsed {
            *wakeup = time;
            if time < Duration::MAX {
                self.deliver(number, delay, |_| ());
            }
        }
    }

    fn tenure(&self, number: usize) -> Option<Tenure> {
        let mut tenure = self.replicas[number]
            .elector
            .tenure(self.now(number).uptime)?
            .clone();
        match self.scenario.sabotage {
            Some(Sabotage::SendsBeforeStoring) => tenure.stored = u64::MAX,
            Some(Sabotage::ForgetsTheLedger) => tenure.inherited = Default::default(),
            _ => {}
        }
        Some(tenure)
    }

    fn may_lead(&self, number: usize) -> bool {
        let holds = self.lease.as_ref().and_then(Record::holder)
            == Some(&self.replicas[number].serial.to_string());
        holds
            || self
                .edited_at
                .is_some_and(|time| self.elapsed < time + self.scenario.timings.renew_deadline)
    }

    /// Unlike the runtime, it ticks only when the engine has asked for that, so a missing wake-up shows.
    fn step(&mut self, number: usize) {
        let (now, tenure) = (self.now(number), self.tenure(number));
        self.witness.expect(
            tenure.is_none() || self.may_lead(number),
            Violation::TwoLeaders,
        );
        let replica = &mut self.replicas[number];
        let standing = Some(tenure.as_ref().map(|tenure| (tenure.term, tenure.stored)));
        if replica.ticked != standing || replica.wakeups[1] <= self.elapsed {
            replica.ticked = standing;
            replica.engine.handle(
                now,
                Input::Tick {
                    tenure: tenure.as_ref(),
                    event_room: usize::MAX,
                },
            );
            if tenure.is_some() && replica.watched_until.is_some() && replica.unwatched.is_empty() {
                self.witness
                    .reported(&replica.engine.backlog(now.time), &self.cluster, now.time);
            }
            let wakeup = replica
                .engine
                .next_wakeup(now.time)
                .filter(|time| *time < Timestamp::MAX);
            assert!(
                wakeup.is_none_or(|time| time > now.time),
                "the engine would spin"
            );
            self.wake_in(
                number,
                1,
                wakeup.map_or(Duration::MAX, |time| time.after(now.time)),
            );
            while let Some(effect) = self.replicas[number].engine.poll_effect() {
                match effect {
                    Effect::Read(read) => self.read(number, read),
                    Effect::Store(draft) => self.replicas[number].draft = draft,
                    Effect::Send(action) => {
                        let own = self.lease.as_ref().filter(|it| {
                            it.holder() == Some(&self.replicas[number].serial.to_string())
                        });
                        self.witness.started(
                            &action.change,
                            own.and_then(|lease| lease.stored_state().brake),
                            &self.cluster,
                            self.time(),
                        );
                        let throttled = self.delay();
                        self.deliver(number, throttled, move |world| world.send(number, action));
                    }
                    Effect::Notice(_) | Effect::Judged(..) | Effect::LookUp(_) => {}
                }
            }
        }
        if !self.replicas[number].awaits_lease {
            self.elect(number, now);
        }
    }

    fn elect(&mut self, number: usize, now: Now) {
        let replica = &mut self.replicas[number];
        let write = match replica
            .elector
            .next(now.uptime, now.time, true, &replica.draft)
        {
            Next::WaitUntil(time) => return self.wake_in(number, 0, time - now.uptime),
            Next::Read => None,
            Next::Write(write) => Some(write),
        };
        replica.awaits_lease = true;
        let (timeout, record) = (
            replica.elector.timeout(now.uptime),
            write.as_ref().map(|write| write.record.clone()),
        );
        let serve = move |world: &mut Self| {
            let Some(record) = record else {
                return Some(world.lease.clone());
            };
            let current = world
                .lease
                .as_ref()
                .map_or("", |lease| &lease.metadata.resource_version);
            if record.metadata.resource_version != current {
                return Some(None);
            }
            let deposed = world
                .lease
                .as_ref()
                .filter(|lease| lease.holder() != record.holder());
            if deposed
                .and_then(Record::holder_pod)
                .is_some_and(|pod| world.deleted_pods.contains(&pod))
            {
                world.edited_at = Some(world.elapsed);
            }
            world.store_lease(Some(record));
            Some(world.lease.clone())
        };
        let serve = move |world: &mut Self| Some((serve(world)?, world.time().whole_seconds()));
        self.request(number, timeout, serve, move |world, reply| {
            let (uptime, replica) = (world.now(number).uptime, &mut world.replicas[number]);
            replica.awaits_lease = false;
            match (write, reply) {
                (_, None) => replica.elector.failed(uptime, Duration::ZERO),
                (None, Some((record, _))) => replica.elector.read(record, uptime),
                (Some(write), Some((Some(record), stamp))) => {
                    replica.server_time.heard_stamp(stamp, now.uptime, uptime);
                    replica.elector.written(&write, record);
                }
                (Some(_), Some((None, _))) => replica.elector.conflicted(uptime),
            }
        });
    }

    fn read(&mut self, number: usize, read: Read) {
        let (key, probe, wants_facts) = (read.key.clone(), read.probe.clone(), read.wants_facts);
        let serve = move |world: &mut Self| {
            let refusal = probe.and_then(|change| world.cluster.probe(&change).refusal().cloned());
            let asked = wants_facts || refusal.is_none();
            let facts = if asked {
                world.cluster.read(&key, &world.scenario.config.rules)
            } else {
                Facts::NotAsked
            };
            Some(Reading { refusal, facts })
        };
        self.request(
            number,
            Duration::from_secs(12),
            serve,
            move |world, reading| {
                let failed = Reading {
                    refusal: None,
                    facts: Facts::Unreadable(Reason::ApiError, String::new()),
                };
                world.handle(
                    number,
                    Input::Read(read, Box::new(reading.unwrap_or(failed))),
                );
            },
        );
    }

    fn send(&mut self, number: usize, action: Box<ReservedAction>) {
        let careless = self.scenario.sabotage == Some(Sabotage::SendsPastTheDeadline);
        let timeout = action.timeout(self.now(number).uptime, self.tenure(number).as_ref());
        let Some(timeout) = timeout.or(careless.then_some(Duration::from_secs(1))) else {
            return self.handle(number, Input::Replied(action, None));
        };
        self.witness
            .expect(self.may_lead(number), Violation::DeposedLeaderSent);

        let (change, given_up_at) = (action.change.clone(), self.elapsed + timeout);
        let serve = move |world: &mut Self| {
            let outcome =
                Some(world.cluster.answer(&change)).filter(|_| world.elapsed < given_up_at)?;
            if matches!(outcome, Outcome::Accepted) {
                world
                    .witness
                    .accepted(&change, &world.cluster, world.time());
                world.cluster.apply(&change, world.time());
                world.publish();
            }
            Some(outcome)
        };
        self.request(number, timeout, serve, move |world, outcome| {
            let lost = action
                .change
                .refusal(Reason::ApiError, false, String::new());
            world.handle(
                number,
                Input::Replied(action, outcome.or(Some(Outcome::Unknown(lost)))),
            );
        });
    }
}
