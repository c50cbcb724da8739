//! Liveness and readiness. Neither fails for the API server's trouble, since a restart would not help.

use std::{
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Health {
    loops: Mutex<Vec<Weak<Pulse>>>,
    ready: AtomicBool,
}

/// A loop's promise to come round again.
pub struct Pulse {
    name: &'static str,
    tolerance: Duration,
    last: Mutex<Instant>,
}

impl Pulse {
    pub fn beat(&self) {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }
}

impl Health {
    pub fn pulse(&self, name: &'static str, tolerance: Duration) -> Arc<Pulse> {
        let pulse = Arc::new(Pulse { name, tolerance, last: Mutex::new(Instant::now()) });
        self.loops.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&pulse));
        pulse
    }

    pub fn stuck_loop(&self, now: Instant) -> Option<&'static str> {
        let overdue =
            |pulse: &Arc<Pulse>| *pulse.last.lock().unwrap_or_else(PoisonError::into_inner) + pulse.tolerance < now;
        let loops = self.loops.lock().unwrap_or_else(PoisonError::into_inner);
        loops.iter().filter_map(Weak::upgrade).find(overdue).map(|pulse| pulse.name)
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
        let _pulse = health.pulse("election", Duration::from_secs(600));
        assert_eq!(health.stuck_loop(Instant::now()), None);
        assert_eq!(health.stuck_loop(Instant::now() + Duration::from_secs(601)), Some("election"));
    }
}
