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

    /// From when these namespaces, which share half of a run, may send a request beside those that are unanswered.
    pub fn admitted_at(&self, unanswered: usize, limits: &Limits) -> Timestamp {
        let half_a_run = limits.max_per_run.div_ceil(2) as usize;
        let Some(room_for_wasted) = half_a_run.checked_sub(unanswered + 1) else {
            return Timestamp::MAX;
        };
        let mut latest_first = self.wasted.iter().rev();
        match latest_first.nth(room_for_wasted) {
            Some(one_too_many) => one_too_many.plus(limits.interval),
            None => Timestamp::MIN,
        }
    }

    pub fn expire(&mut self, now: Timestamp, limits: &Limits) {
        self.wasted.retain(|time| time.plus(limits.interval) > now);
        let remembered_for = limits.interval.max(limits.pace.rollout_timeout);
        self.failed
            .retain(|_, time| time.plus(remembered_for) > now);
    }
}
