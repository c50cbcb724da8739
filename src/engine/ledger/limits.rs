//! The limits, as they are set.

use std::time::Duration;

use super::rate::Rate;
use crate::decision::Pace;

/// The brake has to remember this many failures.
pub const MAX_STALLED: u32 = 40;
/// The most that `--max-in-flight` may be, which keeps the ledger within its bound.
pub const MAX_IN_FLIGHT: u32 = 100;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub interval: Duration,
    pub max_per_run: u32,
    pub namespace_rate: Rate,
    pub max_per_node: Option<u32>,
    pub max_in_flight: u32,
    /// How many failures in a row, or damaged workloads, engage the brake. Zero turns it off.
    pub max_stalled: u32,
    pub pace: Pace,
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{decision::fixtures::PACE, time::Moment};

    impl Limits {
        /// Both limits are per `seconds`.
        pub fn of(max_per_run: u32, per_namespace: u32, seconds: u64, max_in_flight: u32) -> Self {
            let interval = Duration::from_secs(seconds);
            Self {
                interval,
                max_per_run,
                namespace_rate: Rate {
                    count: per_namespace.try_into().unwrap(),
                    period: interval,
                },
                max_in_flight,
                max_per_node: None,
                max_stalled: 3,
                pace: PACE,
            }
        }

        /// Checks actions against the limits as the manual words them, without the ledger's arithmetic. Each action is a
        /// time and a namespace, and the earliest comes first.
        pub fn hold_for(&self, actions: &[(Timestamp, &str)]) -> bool {
            (0..actions.len()).all(|first| self.hold_from_the_first(&actions[first..]))
        }

        fn hold_from_the_first(&self, actions: &[(Timestamp, &str)]) -> bool {
            let (start, first_namespace) = actions[0];
            let burst = self.namespace_rate.count.get();
            let spacing = self.namespace_rate.period / burst;
            let mut in_run = 0;
            let mut in_namespace: u32 = 0;
            for (time, namespace) in actions {
                let elapsed = time.after(start);
                if elapsed < self.interval {
                    in_run += 1;
                }
                if *namespace == first_namespace {
                    in_namespace += 1;
                    if elapsed < spacing * in_namespace.saturating_sub(burst) {
                        return false;
                    }
                }
            }
            in_run <= self.max_per_run
        }
    }
}
