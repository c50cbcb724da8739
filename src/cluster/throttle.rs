//! `--api-qps`.

use std::num::NonZeroU32;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::Mutex;

/// The locks make waiters pass in the order in which they came.
pub struct Throttle {
    all: Mutex<DefaultDirectRateLimiter>,
    background: Mutex<DefaultDirectRateLimiter>,
}

impl Throttle {
    /// Background work gets three quarters of the rate, so that a pod that falls due finds a burst saved up.
    pub fn new(qps: NonZeroU32) -> Self {
        let share = |number: u32| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
        let background = Quota::per_minute(share(qps.get().saturating_mul(45))).allow_burst(share(qps.get() / 4));
        let gate = |quota| Mutex::new(RateLimiter::direct(quota));
        Self { all: gate(Quota::per_second(qps)), background: gate(background) }
    }

    pub async fn pass(&self, background: bool) {
        if background {
            self.background.lock().await.until_ready().await;
        }
        self.all.lock().await.until_ready().await;
    }
}
