//! Reserved actions wait here until the Lease holds their reservation.

use std::time::Duration;

use super::{action::ReservedAction, ledger::Ledger};
use crate::election::Draft;

pub struct PendingActions {
    /// Each with the number of the first draft that has its reservation.
    waiting: Vec<(u64, ReservedAction)>,
    last: Draft,
    ledger_changed: bool,
}

impl PendingActions {
    pub fn new(term: u64) -> Self {
        Self {
            waiting: Vec::new(),
            last: Draft {
                term,
                ..Draft::default()
            },
            ledger_changed: true,
        }
    }

    pub fn term(&self) -> u64 {
        self.last.term
    }

    pub fn add(&mut self, action: ReservedAction) {
        self.waiting.push((self.last.number + 1, action));
        self.last.state.ledger = None;
        self.ledger_changed();
    }

    pub fn ledger_changed(&mut self) {
        self.ledger_changed = true;
    }

    /// The ledger, if it differs from the last draft.
    pub fn next_draft(&mut self, ledger: &Ledger) -> Option<Draft> {
        let state = std::mem::take(&mut self.ledger_changed).then(|| ledger.stored_state())?;
        (state != self.last.state).then(|| {
            self.last = Draft {
                term: self.last.term,
                number: self.last.number + 1,
                state,
            };
            self.last.clone()
        })
    }

    /// Those whose draft is on the Lease.
    pub fn take_stored(&mut self, stored: u64) -> Vec<ReservedAction> {
        self.waiting
            .extract_if(.., |(draft, _)| *draft <= stored)
            .map(|(_, action)| action)
            .collect()
    }

    pub fn take_stale(&mut self, uptime: Duration) -> Vec<ReservedAction> {
        self.waiting
            .extract_if(.., |(_, action)| action.is_stale(uptime))
            .map(|(_, action)| action)
            .collect()
    }
}
