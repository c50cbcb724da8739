//! A request as the ledger remembers it, from before it is sent until its effect shows.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::renewal::Expiring;
use super::start::Start;
use crate::decision::impact::Impact;
use crate::decision::pod::Pod;
use crate::decision::verdict::Method;
use crate::decision::workload::Workload;
use crate::time::Moment;

/// A request that was reserved, and may or may not have landed.
#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    pub step: Step,
    pub start: Start,
    /// The request is not sent after this, and the API server gives up on it.
    pub until: Timestamp,
    /// It runs under the brake, to find out whether new pods start again.
    pub is_trial: bool,
    /// Set if an expiry has made the pod due.
    pub expiring: Option<Expiring>,
}

/// This is stored as it stands. The first release knows these three steps, and refuses a ledger with any other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Step {
    Restart {
        /// The value that the patch sets. An empty one removes the field.
        stamp: String,
        /// The restart should replace the pods that were created up to this time.
        covered: Timestamp,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        takes_back: bool,
    },
    Evict {
        uid: String,
        created: Timestamp,
        /// How many pods are ready once this one has its successor.
        awaited_ready: u32,
    },
    Force {
        uid: String,
        /// As for an eviction. None if no successor is awaited.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        awaited_ready: Option<u32>,
    },
}

impl Attempt {
    pub fn new(step: Step, pod: &Pod, start: Start, until: Timestamp) -> Self {
        let expiring = match pod.expiry() {
            Some(expiry) if step.needs_slot() => Some(Expiring {
                expiry,
                created: pod.created,
            }),
            _ => None,
        };
        Self {
            step,
            start,
            until,
            is_trial: false,
            expiring,
        }
    }
}

impl Step {
    /// None if nothing about the request needs remembering. `owed` is the number of ready pods that an earlier eviction
    /// still awaits.
    pub fn of(
        method: Method,
        pod: &Pod,
        workload: &Workload,
        owed: Option<u32>,
        now: Timestamp,
    ) -> Option<Self> {
        let with_successor = workload.ready() + u32::from(!pod.ready);
        let awaited_ready = with_successor.max(owed.unwrap_or(0));
        match method {
            Method::Restart => Some(Self::Restart {
                stamp: stamp_of_restart(workload, now),
                covered: covered_by_restart(workload, now),
                takes_back: false,
            }),
            Method::TakeBack => Some(Self::Restart {
                stamp: stamp_before_restart(workload),
                covered: covered_by_restart(workload, now),
                takes_back: true,
            }),
            Method::Evict(_) if !method.is_replacement() => None,
            Method::Evict(_) => Some(Self::Evict {
                uid: pod.uid.clone(),
                created: pod.created,
                awaited_ready,
            }),
            Method::Delete(_) => {
                // The loss of a ready pod is followed like any replacement, so that the brake hears of the damage.
                let is_followed = Impact::of(method, pod, workload).stops_a_ready_pod();
                Some(Self::Force {
                    uid: pod.uid.clone(),
                    awaited_ready: is_followed.then_some(awaited_ready),
                })
            }
        }
    }

    /// Whether new pods are awaited after it, which takes one of the `--max-in-flight` slots.
    pub fn needs_slot(&self) -> bool {
        match self {
            Self::Restart { takes_back, .. } => !takes_back,
            Self::Evict { .. } => true,
            Self::Force { awaited_ready, .. } => awaited_ready.is_some(),
        }
    }

    /// Whether a read proves that the request has landed.
    pub fn shows_in(&self, workload: &Workload) -> bool {
        match self {
            Self::Restart { stamp, covered, .. } => {
                // An operator removes a fixed value when it is done, and then only its new pods tell.
                let all_pods_are_new = workload.live().all(|pod| pod.created > *covered);
                let operator_is_done = workload.operated.is_some() && all_pods_are_new;
                operator_is_done || workload.stamp().unwrap_or_default() == stamp
            }
            Self::Evict { uid, .. } | Self::Force { uid, .. } => {
                workload.live().all(|pod| pod.uid != *uid)
            }
        }
    }
}

/// The time of the restart, unless an operator's trigger takes a fixed value.
pub fn stamp_of_restart(workload: &Workload, time: Timestamp) -> String {
    let operated = workload.operated.as_ref();
    let fixed = operated.and_then(|operated| operated.trigger.value.clone());
    fixed.unwrap_or_else(|| format!("{time:.3}"))
}

/// The old pods still carry what the template had before our patch.
fn stamp_before_restart(workload: &Workload) -> String {
    let old_pod = workload.live().find(|pod| pod.outdated);
    let stamp = old_pod.and_then(|pod| pod.restarted_at.clone());
    stamp.unwrap_or_default()
}

/// Creation times are whole seconds, so the current second is left out: a new pod may share it.
fn covered_by_restart(workload: &Workload, now: Timestamp) -> Timestamp {
    let last_second = now.whole_seconds().minus(Duration::from_secs(1));
    workload.newest_creation().min(last_second)
}
