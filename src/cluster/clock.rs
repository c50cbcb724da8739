//! The clocks of this process, shared by its connections.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::{server_time::ServerTime, time::Now};

/// Beyond this, the difference is worth a warning.
pub const TOLERATED_SKEW: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Clock {
    start: Instant,
    server: Arc<Mutex<ServerTime>>,
}

impl Clock {
    pub fn new() -> Self {
        Self { start: Instant::now(), server: Arc::default() }
    }

    pub fn uptime(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn now(&self) -> Now {
        self.server.lock().unwrap_or_else(PoisonError::into_inner).now(Timestamp::now(), self.uptime())
    }

    /// How far the local clock is ahead of the server's.
    pub fn skew(&self) -> SignedDuration {
        let (local, server) = (Timestamp::now(), *self.server.lock().unwrap_or_else(PoisonError::into_inner));
        local.duration_since(server.now(local, self.uptime()).time)
    }

    pub(super) fn heard(&self, date: Timestamp, sent: Duration) {
        self.server.lock().unwrap_or_else(PoisonError::into_inner).heard(date, sent, self.uptime());
    }
}
