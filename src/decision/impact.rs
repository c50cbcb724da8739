//! What an action costs its workload if no new pod ever starts. The brake's rules are stated in these terms.

use serde::{Deserialize, Serialize};

use super::pod::Pod;
use super::verdict::Method;
use super::workload::Workload;

/// From the least harmful to the most. The ledger stores these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Impact {
    /// It takes no pod that serves and is meant to be replaced.
    Harmless,
    /// It is a restart that stops no ready pod until a new one is ready.
    Surge,
    /// It stops a ready pod first, and at least half of the ready pods stay.
    KeepsHalf,
    /// It stops most of the ready pods first.
    KeepsSome,
    /// It leaves no ready pod until a new one is ready.
    Gap,
}

impl Impact {
    pub fn of(method: Method, pod: &Pod, workload: &Workload) -> Self {
        match method {
            Method::Restart => Self::of_stopping(workload.stopped_by_restart(), workload.ready()),
            Method::Evict(_) | Method::Delete(_) if pod.ready && workload.replaces(pod) => {
                Self::of_stopping(1, workload.ready())
            }
            Method::Evict(_) | Method::Delete(_) | Method::TakeBack => Self::Harmless,
        }
    }

    /// The impact of stopping some of the ready pods first.
    pub(super) fn of_stopping(stopped: u32, ready: u32) -> Self {
        let kept = ready.saturating_sub(stopped);
        if stopped == 0 {
            Self::Surge
        } else if kept == 0 {
            Self::Gap
        } else if kept >= stopped {
            Self::KeepsHalf
        } else {
            Self::KeepsSome
        }
    }

    pub fn stops_a_ready_pod(self) -> bool {
        self > Self::Surge
    }
}
