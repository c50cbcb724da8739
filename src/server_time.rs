//! The API server's time, which creation timestamps are in. The local clock may be wrong, and a `Date` header may be a
//! proxy's. Only the time that the server stamps on an object is surely its own.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::time::{Moment, Now};

/// Beyond this, a difference between two clocks is worth a warning.
pub const TOLERATED_SKEW: Duration = Duration::from_secs(5);
/// The monotonic clock carries a stamp forward, and stands still while a machine sleeps.
const STAMP_LASTS: Duration = Duration::from_mins(10);

#[derive(Debug, Clone, Copy, Default)]
pub struct ServerTime {
    dates: Option<Bounds>,
    stamps: Option<Bounds>,
    stamped_at: Duration,
}

/// Where a remote clock was when the process began. It tells whole seconds, so each reply narrows this.
#[derive(Debug, Clone, Copy)]
struct Bounds {
    earliest: Timestamp,
    latest: Timestamp,
}

impl ServerTime {
    /// The request was sent and answered at these uptimes.
    pub fn heard_date(&mut self, date: Timestamp, sent: Duration, received: Duration) {
        self.dates = Some(Bounds::narrow(self.dates, date, sent, received));
    }

    pub fn heard_stamp(&mut self, stamp: Timestamp, sent: Duration, received: Duration) {
        (self.stamps, self.stamped_at) = (
            Some(Bounds::narrow(self.stamps, stamp, sent, received)),
            received,
        );
    }

    /// Without a stamp the earlier clock counts, so that nothing happens early.
    pub fn now(self, local: Timestamp, uptime: Duration) -> Now {
        let (time, latest) = self.remote(local, uptime);
        let (time, latest) = if self.is_stamped(uptime) || time < local {
            (time, latest)
        } else {
            (local, local)
        };
        Now {
            time,
            latest,
            uptime,
        }
    }

    /// How far the local clock is ahead.
    pub fn skew(self, local: Timestamp, uptime: Duration) -> SignedDuration {
        local.duration_since(self.remote(local, uptime).0)
    }

    /// Whether the clocks disagree, with no stamp that would go on deciding for a good while.
    pub fn needs_a_stamp(self, local: Timestamp, uptime: Duration) -> bool {
        let by_dates = Self {
            stamps: None,
            ..self
        }
        .skew(local, uptime);
        by_dates.unsigned_abs() > TOLERATED_SKEW && !self.is_stamped(uptime + STAMP_LASTS / 2)
    }

    fn is_stamped(self, uptime: Duration) -> bool {
        self.stamps.is_some() && uptime < self.stamped_at + STAMP_LASTS
    }

    /// The local time where that fits, since it is finer.
    fn remote(self, local: Timestamp, uptime: Duration) -> (Timestamp, Timestamp) {
        let known = if self.is_stamped(uptime) {
            self.stamps
        } else {
            self.dates
        };
        let bounds = known.map(|it| (it.earliest.plus(uptime), it.latest.plus(uptime)));
        bounds
            .filter(|bounds| local < bounds.0 || bounds.1 < local)
            .unwrap_or((local, local))
    }
}

impl Bounds {
    fn narrow(known: Option<Self>, told: Timestamp, sent: Duration, received: Duration) -> Self {
        let new = Self {
            earliest: told.minus(received),
            latest: told.plus(Duration::from_secs(1)).minus(sent),
        };
        let both = known.map(|it| Self {
            earliest: it.earliest.max(new.earliest),
            latest: it.latest.min(new.latest),
        });
        // They disagree after drift, or when the remote clock was set.
        both.filter(|both| both.earliest <= both.latest)
            .unwrap_or(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    const fn after(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn a_wrong_local_clock_gives_way_and_a_slow_reply_sets_nothing_back() {
        let mut server = ServerTime::default();
        server.heard_stamp(at(100), after(0), after(0));
        let close = at(110).plus(Duration::from_millis(400));
        assert_eq!(server.now(close, after(10)).time, close);
        assert_eq!(server.now(at(999_999), after(10)).time, at(110));

        server.heard_stamp(at(110), after(10), after(19));
        assert_eq!(server.now(at(0), after(19)).time, at(119));
        server.heard_stamp(at(50), after(20), after(20));
        assert_eq!(server.now(at(120), after(20)).time, at(50));
    }

    #[test]
    fn between_a_date_and_the_local_clock_the_earlier_counts_until_a_stamp_decides() {
        for (date, local, stamp) in [
            (9_000, 100, 100),
            (9_000, 100, 9_000),
            (100, 9_000, 100),
            (100, 9_000, 9_000),
        ] {
            let (mut server, zero) = (ServerTime::default(), Duration::ZERO);
            let state = |server: ServerTime, uptime| {
                let local = at(local + uptime);
                (
                    server.now(local, after(uptime)).time,
                    server.needs_a_stamp(local, after(uptime)),
                )
            };
            server.heard_date(at(date), zero, zero);
            assert_eq!(state(server, 0), (at(100), true));
            server.heard_stamp(at(stamp), zero, zero);
            let expected = [(at(stamp), false), (at(stamp + 300), true), (at(700), true)];
            assert_eq!([0, 300, 600].map(|uptime| state(server, uptime)), expected);
        }
    }
}
