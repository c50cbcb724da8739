//! An action as the ledger remembers it. The first release knows these three steps and no other.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::verdict::Method;
use super::workload::{Pod, Workload};
use crate::time::Moment;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Step {
    Restart {
        /// Empty to remove it.
        stamp: String,
        covered: Timestamp,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        takes_back: bool,
    },
    Evict {
        uid: String,
        created: Timestamp,
        awaited_ready: u32,
    },
    Force {
        uid: String,
        /// Set if the workload was whole, so that a replacement is to be expected.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        awaited_ready: Option<u32>,
    },
}

impl Step {
    /// None if nothing about the action needs remembering. `owed` is the ready count that is awaited already.
    pub fn of(
        method: Method,
        pod: &Pod,
        workload: &Workload,
        owed: Option<u32>,
        now: Timestamp,
    ) -> Option<Self> {
        // The server's own creation times tell old pods from their replacements better than our clock does.
        let newest = workload
            .live()
            .map(|pod| pod.created)
            .max()
            .unwrap_or_default();
        let covered = newest.min(now.whole_seconds().minus(Duration::from_secs(1)));
        let awaited_ready = (workload.ready() + u32::from(!pod.ready)).max(owed.unwrap_or(0));
        Some(match method {
            Method::Restart => {
                let fixed = workload
                    .operated
                    .as_ref()
                    .and_then(|operated| operated.trigger.value.clone());
                Self::Restart {
                    stamp: fixed.unwrap_or(format!("{now:.3}")),
                    covered,
                    takes_back: false,
                }
            }
            Method::TakeBack => {
                let before = workload
                    .live()
                    .find(|pod| pod.outdated)
                    .and_then(|pod| pod.restarted_at.clone());
                Self::Restart {
                    stamp: before.unwrap_or_default(),
                    covered,
                    takes_back: true,
                }
            }
            Method::Evict(_) if !method.awaits_replacement() => return None,
            Method::Evict(_) => Self::Evict {
                uid: pod.uid.clone(),
                created: pod.created,
                awaited_ready,
            },
            Method::Delete(_) => {
                let is_replaced = workload.replaces(pod) && !pod.finished && workload.is_whole(now);
                Self::Force {
                    uid: pod.uid.clone(),
                    awaited_ready: is_replaced.then_some(awaited_ready),
                }
            }
        })
    }

    pub fn needs_slot(&self) -> bool {
        !matches!(
            self,
            Self::Force {
                awaited_ready: None,
                ..
            } | Self::Restart {
                takes_back: true,
                ..
            }
        )
    }

    pub fn shows_in(&self, workload: &Workload) -> bool {
        match self {
            // An operator removes a fixed value when it is done.
            Self::Restart { stamp, covered, .. } => {
                let is_done = workload.operated.is_some()
                    && workload.live().all(|pod| pod.created > *covered);
                is_done || workload.stamp().unwrap_or_default() == stamp
            }
            Self::Evict { uid, .. } | Self::Force { uid, .. } => {
                workload.live().all(|pod| pod.uid != *uid)
            }
        }
    }
}
