//! Whether the API server is away or has just come back, as all connections of this process have found it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// A server that accepts connections again has loaded its roles within this.
const USUAL_START: Duration = Duration::from_secs(10);
/// One that is still not ready has another fault, and its 403s are believed.
const LONGEST_START: Duration = Duration::from_secs(60);
/// How long its word that it is ready is taken.
const READINESS_LASTS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Availability {
    state: Mutex<State>,
    returns: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    is_away: bool,
    unreachable_at: Option<Instant>,
    unready_since: Option<Instant>,
    ready_at: Option<Instant>,
}

impl Availability {
    /// Changes at the first success after the server was away.
    pub fn returns(&self) -> watch::Receiver<()> {
        self.returns.subscribe()
    }

    pub fn was_unreachable(&self) {
        *self.state() = State { is_away: true, unreachable_at: Some(Instant::now()), ..State::default() };
    }

    pub fn served(&self) {
        if std::mem::take(&mut self.state().is_away) {
            self.returns.send_replace(());
        }
    }

    /// For a 403: a server that is starting gives that to everybody, until it has loaded the roles.
    pub async fn is_starting(&self, is_ready: impl Future<Output = bool>) -> bool {
        let within = |time: Option<Instant>, span| time.is_some_and(|time| time.elapsed() < span);
        if within(self.state().ready_at, READINESS_LASTS) {
            return false;
        }
        let was_just_away = within(self.state().unreachable_at, USUAL_START);
        let is_ready = !was_just_away && is_ready.await;
        let mut state = self.state();
        let since = (!is_ready).then(|| state.unready_since.unwrap_or_else(Instant::now));
        let is_starting = within(since, LONGEST_START);
        (state.unready_since, state.ready_at) = (since, (!is_starting).then(Instant::now));
        state.is_away |= is_starting;
        is_starting
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
