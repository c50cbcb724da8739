//! Whether replacing pods brings a later expiry. It does not once the issuer's own certificate is about to end.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::workload::{Pod, Workload};
use crate::time::Moment;

const MOST_ROUNDS: u8 = 4;
/// A pod that it holds is reconciled far more often than this.
const MEMORY: Duration = Duration::from_secs(3_600);

/// The rounds that were begun for one expiry. It is stored in the ledger.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    expiry: Timestamp,
    rounds: u8,
    first: Timestamp,
    latest: Timestamp,
    /// It is forgotten then, unless a read still finds a pod that it concerns.
    until: Timestamp,
}

impl Renewal {
    /// After an action at `now`, for a pod of this expiry and creation time.
    pub fn after(
        before: Option<Self>,
        expiry: Timestamp,
        created: Timestamp,
        now: Timestamp,
    ) -> Self {
        let now = now.whole_seconds();
        match before.filter(|before| expiry <= before.expiry) {
            Some(before) if created < before.latest => before,
            Some(before) => Self {
                rounds: before.rounds.saturating_add(1),
                latest: now,
                ..before
            },
            None => Self {
                expiry,
                rounds: 1,
                first: now,
                latest: now,
                until: expiry.max(now).plus(MEMORY),
            },
        }
    }

    /// None once every pod is known to have a later expiry.
    pub fn observe(self, workload: &Workload, is_replacing: bool, now: Timestamp) -> Option<Self> {
        let is_concerned = |pod: &Pod| pod.expiry().is_some_and(|expiry| expiry <= self.expiry);
        if workload.live().any(is_concerned) {
            return Some(Self {
                until: self.expiry.max(now).plus(MEMORY),
                ..self
            });
        }
        (is_replacing
            || !workload.is_whole(now)
            || workload.live().any(|pod| pod.expiry().is_none()))
        .then_some(self)
    }

    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.until <= now
    }

    /// The pod's expiry, if that is no later than its predecessor's, or than its own start.
    pub fn failed_for(renewal: Option<Self>, pod: &Pod) -> Option<Timestamp> {
        let is_no_later =
            |expiry| renewal.is_some_and(|it| pod.created >= it.first && expiry <= it.expiry);
        pod.expiry()
            .filter(|expiry| *expiry <= pod.created || is_no_later(*expiry))
    }

    /// Whether another round for this pod would be in vain.
    pub fn is_futile(renewal: Option<Self>, pod: &Pod, now: Timestamp) -> bool {
        let is_spent =
            renewal.is_some_and(|it| it.rounds >= MOST_ROUNDS && pod.created >= it.latest);
        Self::failed_for(renewal, pod).is_some_and(|expiry| is_spent || expiry <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{decision::fixtures::pod, time::at};

    fn expiring(created: u64, expiry: u64) -> Pod {
        let mut pod = pod("web", created, expiry);
        pod.lifetime
            .timing
            .iter_mut()
            .for_each(|timing| timing.expiry = Some(at(expiry)));
        pod
    }

    #[test]
    fn one_expiry_gets_four_rounds_however_many_pods_each_takes() {
        let mut renewal = None;
        for round in 0..4 {
            for sibling in 0..3 {
                let (pod, now) = (
                    expiring(100 * round + sibling, 1_000),
                    at(100 * (round + 1) + sibling),
                );
                assert_eq!(Renewal::failed_for(renewal, &pod).is_some(), round > 0);
                assert!(!Renewal::is_futile(renewal, &pod, now), "round {round}");
                renewal = Some(Renewal::after(renewal, at(1_000), pod.created, now));
            }
        }
        let futile = [1_000, 900, 1_001]
            .map(|expiry| Renewal::is_futile(renewal, &expiring(400, expiry), at(500)));
        assert_eq!(futile, [true, true, false]);
    }

    #[test]
    fn no_second_round_begins_after_the_expiry_and_none_for_a_pod_born_expired() {
        let renewal = Some(Renewal::after(None, at(1_000), at(0), at(900)));
        let futile =
            |renewal, created| Renewal::is_futile(renewal, &expiring(created, 1_000), at(1_100));
        assert_eq!(
            [
                futile(renewal, 0),
                futile(renewal, 900),
                futile(None, 900),
                futile(None, 1_050)
            ],
            [false, true, false, true]
        );
    }
}
