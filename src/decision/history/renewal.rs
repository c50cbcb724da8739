//! Whether replacing pods brings a later expiry. It does not once the issuer's own certificate is about to end, or while
//! a shared certificate has not been renewed.
//!
//! A round is in vain if its new pod expires no later than the one that it replaced. Such rounds come ever more rarely,
//! and never stop: only a new pod can show that the issuer works again.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pace::Pace;
use crate::decision::pod::Pod;
use crate::decision::workload::Workload;
use crate::time::Moment;

const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// How long the record outlasts the last read that needed it. A pod that it holds is read far more often.
const MEMORY: Duration = Duration::from_hours(1);

/// A pod that goes because of its expiry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Expiring {
    pub expiry: Timestamp,
    pub created: Timestamp,
}

/// The latest round for an expiry, and the vain ones before it. This is stored as it stands.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    /// Of the pod that the latest round began with.
    expiry: Timestamp,
    /// Only an earlier release goes by this count, after a rollback.
    rounds: u8,
    /// When the first round began.
    first: Timestamp,
    /// When the latest round began.
    latest: Timestamp,
    /// The record is dropped then, unless a read still finds a pod that it concerns.
    until: Timestamp,
}

impl Renewal {
    /// The record after a request for this pod has landed.
    pub fn after(before: Option<Self>, pod: Expiring, now: Timestamp) -> Self {
        let now = now.whole_seconds();
        match before.filter(|before| pod.expiry <= before.expiry.max(pod.created)) {
            // A pod from before the latest round belongs to that round.
            Some(before) if pod.created < before.latest => before,
            Some(before) => Self {
                expiry: pod.expiry,
                rounds: before.rounds.saturating_add(1),
                latest: now,
                ..before
            },
            None => Self {
                expiry: pod.expiry,
                rounds: 1,
                first: now,
                latest: now,
                until: pod.expiry.max(now).plus(MEMORY),
            },
        }
    }

    /// Keeps the record for as long as a pod is left that expires no later.
    pub fn observe(&mut self, workload: &Workload, now: Timestamp) {
        let is_concerned = |pod: &Pod| pod.expiry().is_some_and(|expiry| expiry <= self.expiry);
        if workload.live().any(is_concerned) {
            self.until = self.expiry.max(now).plus(MEMORY);
        }
    }

    /// Whether the workload is whole, and every pod is known to have a later expiry.
    pub fn has_worked(&self, workload: &Workload, now: Timestamp) -> bool {
        let is_renewed = |pod: &Pod| pod.expiry().is_some_and(|expiry| expiry > self.expiry);
        workload.is_whole(now) && workload.live().all(is_renewed)
    }

    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.until <= now
    }

    /// The pod's expiry, if that is no later than its predecessor's, or than its own creation.
    pub fn unrenewed_expiry(renewal: Option<Self>, pod: &Pod) -> Option<Timestamp> {
        let expiry = pod.expiry()?;
        let was_born_expired = expiry <= pod.created;
        let gained_nothing =
            renewal.is_some_and(|renewal| pod.created >= renewal.first && expiry <= renewal.expiry);
        (was_born_expired || gained_nothing).then_some(expiry)
    }

    /// When the round after a vain one may begin. None if the pod does not come from a vain round.
    pub fn next_round_at(renewal: Option<Self>, pod: &Pod, pace: Pace) -> Option<Timestamp> {
        let expiry = Self::unrenewed_expiry(renewal, pod)?;
        let Some(Self { first, latest, .. }) = renewal else {
            return Some(pod.created.plus(pace.cooldown));
        };
        if pod.created < latest {
            return None;
        }
        if latest < expiry {
            let time_left = expiry.after(latest);
            return Some(latest.plus(time_left / 2));
        }
        // One cooldown more than all the waits before it makes each wait twice the last.
        let waited = latest.after(first.max(expiry));
        let wait = waited.saturating_add(pace.cooldown).min(LONGEST_WAIT);
        Some(latest.plus(wait))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::fixtures::pod;
    use crate::time::at;

    const PACE: Pace = Pace {
        rollout_timeout: Duration::from_mins(15),
        cooldown: Duration::from_mins(5),
    };

    fn expiring(created: u64, expiry: u64) -> Pod {
        let mut pod = pod("web", created, expiry);
        pod.lifetime.timing.as_mut().unwrap().expiry = Some(at(expiry));
        pod
    }

    fn replaced(before: Option<Renewal>, pod: &Pod, now: u64) -> Renewal {
        let expiring = Expiring {
            expiry: pod.expiry().unwrap(),
            created: pod.created,
        };
        Renewal::after(before, expiring, at(now))
    }

    /// The seconds between the rounds from `start` on, if every new pod has this expiry.
    fn waits(expiry: u64, start: u64, rounds: usize) -> Vec<u64> {
        let mut renewal = replaced(None, &expiring(0, expiry), start);
        let mut now = start;
        let mut waits = Vec::new();
        for _ in 0..rounds {
            let pod = expiring(now, expiry);
            let next = Renewal::next_round_at(Some(renewal), &pod, PACE).unwrap();
            let wait = next.after(at(now)).as_secs();
            waits.push(wait);
            now += wait;
            renewal = replaced(Some(renewal), &pod, now);
        }
        waits
    }

    #[test]
    fn before_the_expiry_a_vain_round_waits_half_the_time_that_is_left() {
        assert_eq!(waits(9_000, 1_000, 3), [4_000, 2_000, 1_000]);
    }

    #[test]
    fn after_the_expiry_the_wait_doubles_from_the_cooldown_to_an_hour() {
        assert_eq!(
            waits(500, 90_000, 6),
            [300, 600, 1_200, 2_400, 3_600, 3_600]
        );
    }

    #[test]
    fn a_pod_from_before_the_round_does_not_wait() {
        let renewal = Some(replaced(None, &expiring(50, 10), 900));
        assert_eq!(
            Renewal::next_round_at(renewal, &expiring(60, 10), PACE),
            None
        );
    }

    #[test]
    fn a_pod_that_is_born_expired_waits_a_cooldown() {
        let next = Renewal::next_round_at(None, &expiring(1_050, 1_000), PACE);
        assert_eq!(next, Some(at(1_350)));
    }

    #[test]
    fn a_round_is_judged_by_the_pod_that_it_replaced_and_not_by_the_first() {
        let first = replaced(None, &expiring(0, 130), 65);
        let short = expiring(65, 77);
        assert!(Renewal::unrenewed_expiry(Some(first), &short).is_some());
        let second = replaced(Some(first), &short, 71);
        assert_eq!(
            Renewal::unrenewed_expiry(Some(second), &expiring(71, 83)),
            None
        );
    }
}
