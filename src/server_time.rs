//! The API server's time, which creation timestamps are in. The local clock is trusted only while it agrees.

use std::time::Duration;

use jiff::Timestamp;

use crate::time::{Moment, Now};

/// Where the server's time was when the process began. A `Date` header has whole seconds, so each reply narrows it.
#[derive(Debug, Clone, Copy, Default)]
pub struct ServerTime(Option<(Timestamp, Timestamp)>);

impl ServerTime {
    /// The request was sent and answered at these uptimes.
    pub fn heard(&mut self, date: Timestamp, sent: Duration, received: Duration) {
        let reply = (date.minus(received), date.plus(Duration::from_secs(1)).minus(sent));
        let both = self.0.map(|(earliest, latest)| (earliest.max(reply.0), latest.min(reply.1)));
        // They disagree after drift, or when the server's clock was set.
        self.0 = both.filter(|(earliest, latest)| earliest <= latest).or(Some(reply));
    }

    pub fn now(self, local: Timestamp, uptime: Duration) -> Now {
        let bounds = self.0.map(|(earliest, latest)| (earliest.plus(uptime), latest.plus(uptime)));
        let (time, latest) = bounds.filter(|bounds| local < bounds.0 || bounds.1 < local).unwrap_or((local, local));
        Now { time, latest, uptime }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn a_wrong_local_clock_gives_way_and_a_slow_reply_sets_nothing_back() {
        let (mut server, after) = (ServerTime::default(), Duration::from_secs);
        server.heard(at(100), after(0), after(0));
        let close = at(110).plus(Duration::from_millis(400));
        assert_eq!(server.now(close, after(10)).time, close);
        assert_eq!(server.now(at(999_999), after(10)).time, at(110));

        server.heard(at(110), after(10), after(19));
        assert_eq!(server.now(at(0), after(19)).time, at(119));
        server.heard(at(50), after(20), after(20));
        assert_eq!(server.now(at(120), after(20)).time, at(50));
    }
}
