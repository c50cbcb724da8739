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
    /// Failures in a row that engage the brake. Zero turns it off.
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
            let (interval, count) = (
                Duration::from_secs(seconds),
                per_namespace.try_into().unwrap(),
            );
            Self {
                interval,
                max_per_run,
                namespace_rate: Rate {
                    count,
                    period: interval,
                },
                max_in_flight,
                max_per_node: None,
                max_stalled: 3,
                pace: PACE,
            }
        }

        /// Checks sorted actions against the limits as the documentation words them, without the ledger's arithmetic.
        pub fn hold_for(&self, actions: &[(Timestamp, &str)]) -> bool {
            let Rate { count, period } = self.namespace_rate;
            actions
                .iter()
                .enumerate()
                .all(|(first, (start, namespace))| {
                    let in_span = actions[first..]
                        .iter()
                        .take_while(|(time, _)| time.after(*start) < self.interval)
                        .count();
                    let mut own = actions[first..]
                        .iter()
                        .filter(|(_, other)| other == namespace)
                        .zip(1u32..);
                    let within_rate = |((time, _), nth): (&(Timestamp, &str), u32)| {
                        period / count.get() * nth.saturating_sub(count.get()) <= time.after(*start)
                    };
                    in_span <= self.max_per_run as usize && own.all(within_rate)
                })
        }
    }
}
