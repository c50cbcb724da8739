//! Liveness and readiness. Neither fails for the API server's trouble, since a restart would not help.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Health {
    /// By when each loop has promised to come round again.
    loops: Mutex<HashMap<&'static str, Instant>>,
    ready: AtomicBool,
}

impl Health {
    pub fn beat(&self, name: &'static str, tolerance: Duration) {
        self.loops
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(name, Instant::now() + tolerance);
    }

    pub fn stuck_loop(&self, now: Instant) -> Option<&'static str> {
        let loops = self.loops.lock().unwrap_or_else(PoisonError::into_inner);
        loops
            .iter()
            .find_map(|(name, promised)| (*promised < now).then_some(*name))
    }

    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_that_stops_coming_round_is_named() {
        let health = Health::default();
        health.beat("election", Duration::from_mins(10));
        assert_eq!(health.stuck_loop(Instant::now()), None);
        assert_eq!(
            health.stuck_loop(Instant::now() + Duration::from_secs(601)),
            Some("election")
        );
    }
}
