//! The clock of `--rollout-timeout`, which starts again whenever an old pod goes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::observation::Movement;
use super::pace::Pace;
use crate::time::Moment;

/// This is stored as it stands.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// When an old pod last went, or the wait began.
    pub at: Timestamp,
    /// How many old pods the last read found.
    pub old_pods: u32,
}

impl Progress {
    /// With no old pods counted yet, the next read cannot pass for progress.
    pub fn starting_at(at: Timestamp) -> Self {
        Self { at, old_pods: 0 }
    }

    pub fn times_out_at(self, pace: Pace) -> Timestamp {
        self.at.plus(pace.rollout_timeout)
    }

    /// What it means that a read finds this many old pods.
    pub fn movement(before: Option<Self>, old_pods: u32, now: Timestamp, pace: Pace) -> Movement {
        match before {
            None => Movement::Progressed,
            Some(before) if old_pods < before.old_pods => Movement::Progressed,
            Some(before) if before.times_out_at(pace) <= now => Movement::TimedOut,
            Some(_) => Movement::Waiting,
        }
    }
}
