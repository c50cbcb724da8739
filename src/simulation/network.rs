//! Carries calls and messages on the virtual clock. In a storm it loses and delays them.

use std::{collections::BTreeMap, time::Duration};

use super::messages::{Address, Call, Message};

pub enum Delivery {
    ToServer(Box<Arrival>),
    ToReplica(Address, Message),
}

/// A call that has reached the API server.
pub struct Arrival {
    pub call: Call,
    /// Its caller has given up, and has told the server when it would.
    pub is_late: bool,
    /// How long the reply takes. None if it is lost, or would come after the timeout.
    pub way_back: Option<Duration>,
}

pub struct Network {
    pub is_stormy: bool,
    longest_delay: Duration,
    /// By time of arrival, and then in the order of sending.
    queue: BTreeMap<(Duration, u64), Box<Delivery>>,
    sent: u64,
    random: fastrand::Rng,
}

impl Network {
    pub fn new(longest_delay: Duration, random: fastrand::Rng) -> Self {
        Self {
            is_stormy: false,
            longest_delay,
            queue: BTreeMap::new(),
            sent: 0,
            random,
        }
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        self.queue.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn take_next(&mut self) -> Option<Delivery> {
        self.queue.pop_first().map(|(_, delivery)| *delivery)
    }

    /// Whether a mishap strikes that does so once in this many times during a storm.
    pub fn strikes(&mut self, one_in: u32) -> bool {
        self.is_stormy && self.random.u32(..one_in) == 0
    }

    pub fn delay(&mut self) -> Duration {
        if self.strikes(12) {
            return Duration::from_millis(2) + self.longest_delay.mul_f64(self.random.f64());
        }
        Duration::from_micros(self.random.u64(2_000..22_000))
    }

    pub fn deliver_at(&mut self, time: Duration, to: Address, message: Message) {
        self.enqueue(time, Delivery::ToReplica(to, message));
    }

    /// The caller gets exactly one answer: the reply, or news of the timeout.
    pub fn call(&mut self, now: Duration, call: Call) {
        let way_there = self.delay();
        let way_back = self.delay();
        let arrives = !self.strikes(15);
        let returns = arrives && !self.strikes(15) && way_there + way_back < call.timeout;
        if !returns {
            self.deliver_at(now + call.timeout, call.from, Message::Reply(call.id, None));
        }
        if arrives {
            let arrival = Arrival {
                is_late: way_there >= call.timeout,
                way_back: returns.then_some(way_back),
                call,
            };
            self.enqueue(now + way_there, Delivery::ToServer(Box::new(arrival)));
        }
    }

    fn enqueue(&mut self, time: Duration, delivery: Delivery) {
        self.sent += 1;
        self.queue.insert((time, self.sent), Box::new(delivery));
    }
}
