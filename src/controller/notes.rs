//! What the leader remembers of a subject between two looks.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    cluster::act::Change,
    decision::{Reason, Refusal},
    schedule::{Lane, Place, PodId},
    time::Moment,
};

/// For what only a change to a pod can alter, which the watch reports anyway.
const QUIET_REST: Duration = Duration::from_secs(300);
/// Every so many probes the workload is read again, since a change to its owner may open another way.
const PROBES_PER_LOOK: u32 = 6;

#[derive(Default)]
pub struct Notes {
    /// Why each due pod was still there at the last look.
    pub reasons: BTreeMap<PodId, Reason>,
    pub refused: Option<(Change, Refusal)>,
    /// A pod of it changed since the last look began.
    pub nudged: bool,
    /// Its template is yet to be read.
    pub unchecked: bool,
    pub open_orders: usize,
    /// Set if the limits left an action undone.
    pub denied: Option<Place>,
    /// When time alone changes a verdict.
    pub changes_at: Option<Timestamp>,
    /// The earliest that an action could start without anybody's help, which `--once` waits for.
    pub can_start_at: Timestamp,
    /// What was last said about it, and when.
    pub announced: Option<(Reason, Timestamp)>,
    pub logged: Vec<u64>,
    not_before: Timestamp,
    rests: u32,
    probes: u32,
}

impl Notes {
    /// Pod events come in bursts, and a look at a large workload is a large read.
    pub fn looked(&mut self, now: Timestamp, pods: usize) {
        self.not_before = now.plus(Duration::from_millis(200 + 10 * pods as u64));
    }

    pub fn nudge(&mut self) -> Timestamp {
        self.nudged = true;
        if self.refused.is_none() {
            self.rests = 0;
        }
        self.not_before
    }

    /// Whether to read the workload even if a probe shows that the refusal stands.
    pub fn wants_facts(&mut self, now: Timestamp) -> bool {
        self.probes += 1;
        let is_news = std::mem::take(&mut self.nudged) || self.changes_at.is_some_and(|time| time <= now);
        is_news || self.refused.is_none() || self.probes.is_multiple_of(PROBES_PER_LOOK)
    }

    pub fn refuse(&mut self, change: Change, refusal: Refusal) {
        let passing = |reason: &Reason| {
            reason.is_routine() || self.refused.as_ref().is_some_and(|(_, last)| last.reason == *reason)
        };
        let affected: Vec<_> = self.reasons.iter().filter(|(_, reason)| passing(reason)).map(|(id, _)| *id).collect();
        self.reasons.extend(affected.into_iter().map(|id| (id, refusal.reason)));
        if self.refused.is_none() {
            self.probes = 0;
        }
        self.can_start_at = Timestamp::MAX;
        self.refused = Some((change, refusal));
    }

    pub fn succeed(&mut self) {
        self.rests = 0;
    }

    /// When to look next.
    pub fn rest(&mut self, now: Timestamp, lane: Lane, quiet: bool) -> Timestamp {
        let longest = Duration::from_secs(if lane == Lane::Follow { 10 } else { 30 });
        let backoff = (Duration::from_millis(500) * 2u32.pow(self.rests.min(6))).min(longest);
        self.rests += 1;
        let wake = if self.nudged { self.not_before } else { now.plus(if quiet { QUIET_REST } else { backoff }) };
        self.changes_at.filter(|time| *time > now).map_or(wake, |time| time.min(wake))
    }
}
