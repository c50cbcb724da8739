//! The API server's time, which creation timestamps are in. The local clock is trusted only while it agrees.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};

use crate::time::Moment;

/// Beyond this, the difference is worth a warning.
pub const TOLERATED_SKEW: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Clock(Arc<Mutex<Option<Bounds>>>);

/// Where the server's time was at one instant. A `Date` header has whole seconds, so each reply narrows it down.
#[derive(Debug, Clone, Copy)]
struct Bounds {
    at: Instant,
    earliest: Timestamp,
    latest: Timestamp,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        let local = Timestamp::now();
        self.bounds().map_or(local, |bounds| bounds.choose(local))
    }

    /// For noting when something was spent. While `now` is an estimate that can still jump ahead, this is not.
    pub fn not_before_now(&self) -> Timestamp {
        let local = Timestamp::now();
        self.bounds().filter(|bounds| !bounds.allow(local)).map_or(local, |bounds| bounds.latest)
    }

    /// How far the local clock is ahead of the server's.
    pub fn skew(&self) -> SignedDuration {
        let local = Timestamp::now();
        local.duration_since(self.bounds().map_or(local, |bounds| bounds.choose(local)))
    }

    pub(super) fn heard(&self, date: Timestamp, sent: Instant) {
        let mut bounds = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *bounds = Some(Bounds::with_reply(*bounds, date, sent, Instant::now()));
    }

    fn bounds(&self) -> Option<Bounds> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).map(|bounds| bounds.at(Instant::now()))
    }
}

impl Bounds {
    fn with_reply(known: Option<Self>, date: Timestamp, sent: Instant, received: Instant) -> Self {
        let reply =
            Self { at: received, earliest: date, latest: date.plus(Duration::from_secs(1) + (received - sent)) };
        let Some(known) = known.map(|known| known.at(received)) else { return reply };
        let both =
            Self { at: received, earliest: known.earliest.max(reply.earliest), latest: known.latest.min(reply.latest) };
        // They disagree after drift, or when the server's clock was set.
        if both.earliest <= both.latest { both } else { reply }
    }

    fn at(self, instant: Instant) -> Self {
        let passed = instant.saturating_duration_since(self.at);
        Self { at: instant, earliest: self.earliest.plus(passed), latest: self.latest.plus(passed) }
    }

    /// When in doubt the earliest, so that nothing happens early.
    fn choose(self, local: Timestamp) -> Timestamp {
        if self.allow(local) { local } else { self.earliest }
    }

    fn allow(self, local: Timestamp) -> bool {
        (self.earliest..=self.latest).contains(&local)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn a_wrong_local_clock_gives_way_and_a_slow_reply_sets_nothing_back() {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let bounds = Bounds::with_reply(None, at(100), start, start);
        let close = at(110).plus(Duration::from_millis(400));
        assert_eq!(bounds.at(after(10)).choose(close), close);
        assert_eq!(bounds.at(after(10)).choose(at(999_999)), at(110));

        let slow = Bounds::with_reply(Some(bounds), at(110), after(10), after(19));
        assert_eq!(slow.choose(at(0)), at(119));
        let server_set_back = Bounds::with_reply(Some(slow), at(50), after(20), after(20));
        assert_eq!(server_set_back.choose(at(120)), at(50));
    }
}
