//! The per-namespace rate, as governor computes it, on a state that we can store.

use std::{cell::Cell, num::NonZeroU32, time::Duration};

use governor::state::{NotKeyed, StateStore};
use governor::{Quota, RateLimiter, clock::Clock, middleware::NoOpMiddleware, nanos::Nanos};
use jiff::Timestamp;

use crate::time::Moment;

/// A burst of `count`, refilled evenly over `period`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rate {
    pub count: NonZeroU32,
    pub period: Duration,
}

impl Rate {
    /// Takes `actions` from a bucket that is full again at `full_at`. Returns its new such time, or else when
    /// they would fit.
    pub fn take(
        self,
        full_at: Timestamp,
        actions: u32,
        now: Timestamp,
    ) -> Result<Timestamp, Timestamp> {
        let Some(actions) = NonZeroU32::new(actions) else {
            return Ok(full_at);
        };
        // Governor counts nanoseconds in 64 bits, and a stored ledger could make it overflow.
        let would_overflow = full_at.after(now) > Duration::from_nanos(u64::MAX / 2);
        if actions > self.count || would_overflow {
            return Err(Timestamp::MAX);
        }
        let Some(quota) = Quota::with_period(self.spacing()) else {
            return Err(Timestamp::MAX);
        };
        let quota = quota.allow_burst(self.count);
        let debt = Debt(Cell::new(full_at.after(now).into()));
        let limiter = RateLimiter::<_, _, _, NoOpMiddleware<Duration>>::new(quota, debt, Now);
        match limiter.check_n(actions) {
            Ok(Ok(())) => {
                let Debt(new_debt) = limiter.into_state_store();
                Ok(now.plus(new_debt.get().into()))
            }
            Ok(Err(refused)) => Err(now.plus(refused.earliest_possible())),
            Err(_more_than_a_burst) => Err(Timestamp::MAX),
        }
    }

    /// Records an action that happened, whether or not it fit.
    pub fn charge(self, full_at: Timestamp, now: Timestamp) -> Timestamp {
        self.take(full_at, 1, now)
            .unwrap_or_else(|_| full_at.plus(self.spacing()))
    }

    fn spacing(self) -> Duration {
        self.period / self.count.get()
    }
}

/// All of governor's state: how long the bucket takes to be full again.
struct Debt(Cell<Nanos>);

impl StateStore for Debt {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _: &NotKeyed, measure: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (outcome, debt) = measure(Some(self.0.get()))?;
        self.0.set(debt);
        Ok(outcome)
    }
}

/// A clock that stands at zero, so that governor's times are counted from the moment of the question.
struct Now;

impl Clock for Now {
    type Instant = Duration;

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}
