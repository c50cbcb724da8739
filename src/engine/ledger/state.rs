//! The ledger as a whole: how a new leader inherits it, what it stores, and what time alone ends in it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::brake::Brake;
use super::format::{self, Entry, LedgerError};
use super::limits::Limits;
use super::spending::Spending;
use super::suspects::Suspects;
use crate::decision::History;
use crate::election::{Pauses, StoredState};
use crate::owners::UNKNOWN;
use crate::time::Moment;

#[derive(Debug, Clone)]
pub struct Ledger {
    pub(super) limits: Limits,
    pub(super) spending: Spending,
    /// By the id of the workload. One whose history is empty has no entry.
    pub(super) workloads: BTreeMap<u64, Entry>,
    pub(super) suspects: Suspects,
    pub brake: Brake,
    pub pauses: Pauses,
}

impl Ledger {
    /// What a new leader starts from. If the stored ledger cannot be used, the error says why.
    pub fn inherit(
        stored: &StoredState,
        limits: Limits,
        renew_deadline: Duration,
        now: Timestamp,
    ) -> (Self, Option<LedgerError>) {
        let mut ledger = Self {
            limits,
            spending: Spending::default(),
            workloads: BTreeMap::new(),
            suspects: Suspects::default(),
            brake: Brake::inherit(stored, limits, now),
            pauses: Pauses::read(stored.pause.as_deref()),
        };
        let mut error = None;
        if let Some(text) = &stored.ledger {
            error = ledger.load(text, now).err();
        }
        if error.is_some() {
            // Whoever wrote it may still spend everything, as late as a renew deadline from now.
            ledger.spending = Spending::exhausted(now.plus(renew_deadline), &limits);
        }
        ledger.restore_failures();
        ledger.forget_resumed_owners();
        (ledger, error)
    }

    fn load(&mut self, text: &str, now: Timestamp) -> Result<(), LedgerError> {
        let stored = format::decode(text, &self.limits, now)?;
        self.spending = stored.spending;
        self.workloads = stored.workloads;
        Ok(())
    }

    /// The brake may remember a failure that the ledger has lost, or that an older release has closed too soon.
    fn restore_failures(&mut self) {
        for remembered in self.brake.remembered() {
            let new_entry = || Entry::new(remembered.subject.clone());
            let entry = self
                .workloads
                .entry(remembered.id)
                .or_insert_with(new_entry);
            if !entry.history.has_failed() && !entry.history.is_in_flight() {
                entry.history = History::failed_since(remembered.since);
            }
        }
    }

    /// An owner of an unknown kind that brings no pod back may have scaled down or be gone, and only a person can tell.
    /// If `resume` has cleared its damage, they have.
    fn forget_resumed_owners(&mut self) {
        for (id, entry) in &mut self.workloads {
            let is_cleared = self.brake.damage_of(*id).is_none() && entry.did_damage == Some(true);
            let is_waiting = entry.history.failure().is_some();
            if is_cleared && is_waiting && entry.subject.kind() == UNKNOWN {
                entry.history.abandon();
            }
        }
    }

    pub fn stored_state(&self) -> StoredState {
        StoredState {
            ledger: Some(format::encode(&self.spending, &self.workloads)),
            ..self.brake.stored_state()
        }
    }

    pub fn expire(&mut self, now: Timestamp) {
        for lapsed in self.spending.expire(now, &self.limits) {
            self.suspects.hung(&lapsed.namespace, lapsed.until);
        }
        self.suspects.expire(now, &self.limits);
        self.brake.expire(now);
        for entry in self.workloads.values_mut() {
            entry.history.expire(now, self.limits.pace);
        }
        self.workloads.retain(|_, entry| !entry.history.is_empty());
    }

    /// When a reservation, a slot or a hold of the brake next runs out.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        let pace = self.limits.pace;
        let slots = self
            .slot_holders()
            .filter_map(|entry| entry.history.slot_ends_at(pace));
        let others = [self.spending.next_lapse(), self.brake.next_expiry()];
        slots.chain(others.into_iter().flatten()).min()
    }

    pub fn slots_in_use(&self) -> usize {
        self.slot_holders().count()
    }

    /// The workloads that hold a slot.
    pub(super) fn slot_holders(&self) -> impl Iterator<Item = &Entry> {
        self.workloads
            .values()
            .filter(|entry| entry.history.holds_slot())
    }

    pub(super) fn history(&self, id: u64) -> Option<&History> {
        Some(&self.workloads.get(&id)?.history)
    }
}
