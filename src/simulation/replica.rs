//! One process: the real engine and elector, with its clocks and what it waits for.

use std::{collections::VecDeque, time::Duration};

use jiff::SignedDuration;

use super::scenario::{Sabotage, Scenario};
use super::world::Event;
use crate::election::{Draft, Elector, HolderPod, Timings};
use crate::time::{Moment, at};
use crate::{engine::Engine, server_time::ServerTime};

pub struct Replica {
    /// Tells it from the one that crashed in its place.
    pub serial: u64,
    pub born: Duration,
    pub skew: SignedDuration,
    /// Of the `Date` headers that it gets.
    pub proxy_skew: SignedDuration,
    pub paused_until: Duration,
    pub server_time: ServerTime,
    pub elector: Elector,
    pub awaits_lease: bool,
    pub draft: Draft,
    pub engine: Engine,
    /// The term and the stored draft that the engine was last told of. None if it has had an input since.
    pub ticked: Option<Option<(u64, u64)>>,
    /// Of the elector and of the engine.
    pub wakeups: [Duration; 2],
    /// When the last event of its watch arrives. None while the watch is broken.
    pub watched_until: Option<Duration>,
    pub unwatched: VecDeque<Event>,
}

impl Replica {
    pub fn new(scenario: &Scenario, serial: u64, born: Duration, seed: u64) -> Self {
        let time = at(0).plus(born);
        let (mut timings, mut server_time) = (scenario.timings, ServerTime::default());
        if scenario.sabotage == Some(Sabotage::DeadlineOutlastsTheLease) {
            timings = Timings {
                renew_deadline: timings.lease_duration * 3,
                ..timings
            };
        }
        server_time.heard_date(time.whole_seconds(), Duration::ZERO, Duration::ZERO);
        let mut elector = Elector::new(serial.to_string(), timings, seed);
        let [namespace, name, uid] = ["home", "reaper", &serial.to_string()].map(str::to_owned);
        elector.runs_in(
            Some(HolderPod {
                namespace,
                name,
                uid,
                started: time,
            }),
            Duration::ZERO,
        );
        Self {
            serial,
            born,
            skew: SignedDuration::ZERO,
            proxy_skew: SignedDuration::ZERO,
            paused_until: Duration::ZERO,
            server_time,
            elector,
            awaits_lease: false,
            draft: Draft::default(),
            engine: Engine::new(scenario.config.clone()),
            ticked: None,
            wakeups: [Duration::MAX; 2],
            watched_until: None,
            unwatched: VecDeque::new(),
        }
    }
}
