//! Whether replacing pods brings a later expiry. It does not once the issuer's own certificate is about to end.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::decision::pod::Pod;
use crate::decision::workload::Workload;
use crate::time::Moment;

const MOST_ROUNDS: u8 = 4;
/// How long the record outlasts the last read that needed it. A pod that it holds is read far more often.
const MEMORY: Duration = Duration::from_hours(1);

/// A pod that goes because of its expiry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Expiring {
    pub expiry: Timestamp,
    pub created: Timestamp,
}

/// The rounds that were begun for one expiry. This is stored as it stands.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    expiry: Timestamp,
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
        match before.filter(|before| pod.expiry <= before.expiry) {
            // A pod from before the latest round belongs to that round.
            Some(before) if pod.created < before.latest => before,
            Some(before) => Self {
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

    /// Whether another round for this pod would be in vain.
    pub fn is_futile(renewal: Option<Self>, pod: &Pod, now: Timestamp) -> bool {
        let Some(expiry) = Self::unrenewed_expiry(renewal, pod) else {
            return false;
        };
        let rounds_are_spent = renewal
            .is_some_and(|renewal| renewal.rounds >= MOST_ROUNDS && pod.created >= renewal.latest);
        rounds_are_spent || expiry <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::fixtures::pod;
    use crate::time::at;

    fn expiring(created: u64, expiry: u64) -> Pod {
        let mut pod = pod("web", created, expiry);
        pod.lifetime.timing.as_mut().unwrap().expiry = Some(at(expiry));
        pod
    }

    fn after(before: Option<Renewal>, created: Timestamp, now: Timestamp) -> Renewal {
        let expiry = at(1_000);
        Renewal::after(before, Expiring { expiry, created }, now)
    }

    #[test]
    fn one_expiry_gets_four_rounds_however_many_pods_each_takes() {
        let mut renewal = None;
        for round in 0..4 {
            for sibling in 0..3 {
                let pod = expiring(100 * round + sibling, 1_000);
                let now = at(100 * (round + 1) + sibling);
                assert_eq!(
                    Renewal::unrenewed_expiry(renewal, &pod).is_some(),
                    round > 0
                );
                assert!(!Renewal::is_futile(renewal, &pod, now), "round {round}");
                renewal = Some(after(renewal, pod.created, now));
            }
        }
        let is_futile = |expiry| Renewal::is_futile(renewal, &expiring(400, expiry), at(500));
        assert_eq!([1_000, 900, 1_001].map(is_futile), [true, true, false]);
    }

    #[test]
    fn no_second_round_begins_after_the_expiry_and_none_for_a_pod_born_expired() {
        let renewal = Some(after(None, at(0), at(900)));
        let is_futile =
            |renewal, created| Renewal::is_futile(renewal, &expiring(created, 1_000), at(1_100));
        assert!(!is_futile(renewal, 0));
        assert!(is_futile(renewal, 900));
        assert!(!is_futile(None, 900));
        assert!(is_futile(None, 1_050));
    }
}
