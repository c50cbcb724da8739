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
    pub fn after(before: Option<Self>, expiry: Timestamp, created: Timestamp, now: Timestamp) -> Self {
        let now = now.whole_seconds();
        match before.filter(|before| expiry <= before.expiry) {
            Some(before) if created < before.latest => before,
            Some(before) => Self { rounds: before.rounds.saturating_add(1), latest: now, ..before },
            None => Self { expiry, rounds: 1, first: now, latest: now, until: expiry.max(now).plus(MEMORY) },
        }
    }

    /// None once every pod is known to have a later expiry.
    pub fn observe(self, workload: &Workload, is_replacing: bool, now: Timestamp) -> Option<Self> {
        let is_concerned = |pod: &Pod| pod.expiry().is_some_and(|expiry| expiry <= self.expiry);
        if workload.live().any(is_concerned) {
            return Some(Self { until: self.expiry.max(now).plus(MEMORY), ..self });
        }
        (is_replacing || !workload.is_whole(now) || workload.live().any(|pod| pod.expiry().is_none())).then_some(self)
    }

    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.until <= now
    }

    /// The pod's expiry, if that is no later than its predecessor's, or than its own start.
    pub fn failed_for(renewal: Option<Self>, pod: &Pod) -> Option<Timestamp> {
        let is_no_later = |expiry| renewal.is_some_and(|it| pod.created >= it.first && expiry <= it.expiry);
        pod.expiry().filter(|expiry| *expiry <= pod.created || is_no_later(*expiry))
    }

    /// Whether another round for this pod would be in vain.
    pub fn is_futile(renewal: Option<Self>, pod: &Pod, now: Timestamp) -> bool {
        let is_spent = renewal.is_some_and(|it| it.rounds >= MOST_ROUNDS && pod.created >= it.latest);
        Self::failed_for(renewal, pod).is_some_and(|expiry| is_spent || expiry <= now)
    }
}
