//! Namespaces whose requests fail or hang, as behind a broken webhook. A new leader finds them out anew.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;

use super::limits::Limits;
use crate::time::Moment;

#[derive(Debug, Clone, Default)]
pub struct Suspects {
    /// When the last request of each failed.
    failed: BTreeMap<String, Timestamp>,
    /// When requests that were never answered came to count as spent.
    wasted: VecDeque<Timestamp>,
}

impl Suspects {
    pub fn contains(&self, namespace: &str) -> bool {
        self.failed.contains_key(namespace)
    }

    pub fn failed(&mut self, namespace: &str, now: Timestamp) {
        self.failed.insert(namespace.to_owned(), now);
    }

    pub fn hung(&mut self, namespace: &str, now: Timestamp) {
        self.failed(namespace, now);
        self.wasted.push_back(now);
    }

    pub fn answered(&mut self, namespace: &str) {
        self.failed.remove(namespace);
    }

    /// From when their half of the run has room beside `open` unanswered requests.
    pub fn admitted_at(&self, open: usize, limits: &Limits) -> Timestamp {
        let Some(room) = (limits.max_per_run.div_ceil(2) as usize).checked_sub(open + 1) else {
            return Timestamp::MAX;
        };
        self.wasted
            .iter()
            .rev()
            .nth(room)
            .map_or(Timestamp::MIN, |time| time.plus(limits.interval))
    }

    pub fn expire(&mut self, now: Timestamp, limits: &Limits) {
        self.wasted.retain(|time| time.plus(limits.interval) > now);
        self.failed
            .retain(|_, time| time.plus(limits.interval.max(limits.pace.rollout_timeout)) > now);
    }
}
