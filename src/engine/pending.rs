//! Reserved actions wait here until the Lease holds their reservation.
//!
//! Each version of the ledger that is to be stored is a numbered draft. An action may be sent once a draft that was
//! made after its reservation is on the Lease. Sending it sooner would let a crash hide it from the next leader.

use std::time::Duration;

use super::action::ReservedAction;
use super::ledger::Ledger;
use crate::election::Draft;

pub struct PendingActions {
    waiting: Vec<Pending>,
    last_draft: Draft,
    /// Spares encoding the ledger on each tick, only to find it unchanged.
    ledger_may_have_changed: bool,
}

struct Pending {
    /// The number of the first draft that has its reservation.
    draft: u64,
    action: ReservedAction,
}

impl PendingActions {
    pub fn new(term: u64) -> Self {
        Self {
            waiting: Vec::new(),
            last_draft: Draft {
                term,
                ..Draft::default()
            },
            ledger_may_have_changed: true,
        }
    }

    pub fn term(&self) -> u64 {
        self.last_draft.term
    }

    pub fn add(&mut self, action: ReservedAction) {
        let draft = self.last_draft.number + 1;
        self.waiting.push(Pending { draft, action });
        // That draft has to be made even if the ledger reads as before, or the action would wait for it in vain.
        self.last_draft.state.ledger = None;
        self.ledger_changed();
    }

    pub fn ledger_changed(&mut self) {
        self.ledger_may_have_changed = true;
    }

    /// A new draft, if the ledger differs from the last.
    pub fn next_draft(&mut self, ledger: &Ledger) -> Option<Draft> {
        if !self.ledger_may_have_changed {
            return None;
        }
        self.ledger_may_have_changed = false;
        let state = ledger.stored_state();
        if state == self.last_draft.state {
            return None;
        }
        self.last_draft.number += 1;
        self.last_draft.state = state;
        Some(self.last_draft.clone())
    }

    /// The actions that may be sent, now that the draft of this number is on the Lease.
    pub fn take_stored(&mut self, stored: u64) -> Vec<ReservedAction> {
        self.take(|pending| pending.draft <= stored)
    }

    /// The actions whose decision is too old to be sent.
    pub fn take_stale(&mut self, uptime: Duration) -> Vec<ReservedAction> {
        self.take(|pending| pending.action.is_stale(uptime))
    }

    pub fn take_all(&mut self) -> Vec<ReservedAction> {
        self.take(|_| true)
    }

    fn take(&mut self, test: impl Fn(&Pending) -> bool) -> Vec<ReservedAction> {
        self.waiting
            .extract_if(.., |pending| test(pending))
            .map(|pending| pending.action)
            .collect()
    }
}
