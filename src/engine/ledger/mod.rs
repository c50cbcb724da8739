//! What was spent and what is in flight, which one leader hands to the next.

mod format;
mod limits;
mod rate;
mod spending;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, ops::Range, time::Duration};

pub use format::LedgerError;
use format::{Entry, Subject};
use jiff::Timestamp;
pub use limits::{Limits, MAX_IN_FLIGHT};
pub use rate::Rate;
use spending::{Spending, Ticket};

use crate::decision::{History, Step, Workload};
use crate::{owners::OwnerKey, text::fingerprint, time::Moment};

/// For each workload, which keeps the ledger within its bound.
const MAX_BUDGETS: usize = 4;

#[derive(Debug, Clone)]
pub struct Ledger {
    limits: Limits,
    spending: Spending,
    workloads: BTreeMap<u64, Entry>,
}

/// Actions that are not reserved yet but should be left room for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    pub actions: u32,
    pub slots: u32,
    /// The parts of these two that are in the namespace in question.
    pub own_actions: u32,
    pub own_slots: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Denial {
    Limit,
    /// Another workload under the same PodDisruptionBudget is in flight.
    SharedBudget,
}

/// A reserved action, to be settled or refunded. Dropping it leaves the action spent.
#[derive(Debug)]
pub struct Permit {
    ticket: Ticket,
    workload: Option<u64>,
}

impl Ledger {
    fn new(limits: Limits) -> Self {
        Self { limits, spending: Spending::default(), workloads: BTreeMap::new() }
    }

    /// What a new leader starts from. If the stored ledger cannot be used, whoever wrote it may spend everything
    /// as late as a renew deadline from now, and the error says why.
    pub fn inherit(
        stored: Option<&str>,
        limits: Limits,
        renew_deadline: Duration,
        now: Timestamp,
    ) -> (Self, Option<LedgerError>) {
        let spent = || Self { spending: Spending::exhausted(now.plus(renew_deadline), &limits), ..Self::new(limits) };
        let decoded = stored.map_or(Ok(Self::new(limits)), |text| Self::decode(text, limits, now));
        decoded.map_or_else(|error| (spent(), Some(error)), |ledger| (ledger, None))
    }

    pub fn decode(text: &str, limits: Limits, now: Timestamp) -> Result<Self, LedgerError> {
        format::decode(text, &limits, now).map(|(spending, workloads)| Self { limits, spending, workloads })
    }

    pub fn encode(&self) -> String {
        format::encode(&self.spending, &self.workloads)
    }

    /// From when the run's limit admits `actions` more. `Timestamp::MAX` if time alone is not enough.
    pub fn run_admits_at(&self, actions: u32) -> Timestamp {
        self.spending.run_admits_at(actions, &self.limits)
    }

    pub fn namespace_admits_at(&self, namespace: &str, actions: u32, now: Timestamp) -> Timestamp {
        self.spending.namespace_admits_at(namespace, actions, now, &self.limits)
    }

    /// Whether a slot is left in `namespace` beside those that others are about to take.
    pub fn has_slot(&self, namespace: &str, others: Demand) -> bool {
        let (mut all, mut own) = (others.slots, others.own_slots);
        for entry in self.flying() {
            all += 1;
            own += u32::from(*entry.subject.namespace == *namespace);
        }
        all < self.limits.max_in_flight && own < self.limits.max_in_flight.div_ceil(2)
    }

    pub fn in_flight(&self) -> usize {
        self.flying().count()
    }

    /// Reserves one action, whose request must not be sent after `window.end`.
    pub fn reserve(
        &mut self,
        workload: &Workload,
        step: Option<&Step>,
        others: Demand,
        window: Range<Timestamp>,
    ) -> Result<Permit, Denial> {
        let (namespace, id, now) = (&*workload.key.namespace, workload.key.id, window.start);
        let budgets = workload.budgets();
        let budgets: Vec<_> =
            budgets.iter().take(MAX_BUDGETS).map(|budget| fingerprint(&[budget.head.name()])).collect();
        if step.is_some_and(Step::needs_slot) && !self.holds_slot(&workload.key) {
            let shares = |entry: &Entry| entry.budgets.iter().any(|budget| budgets.contains(budget));
            if self.flying().any(|entry| *entry.subject.namespace == *namespace && shares(entry)) {
                return Err(Denial::SharedBudget);
            }
            if !self.has_slot(namespace, others) {
                return Err(Denial::Limit);
            }
        }
        let in_namespace = self.namespace_admits_at(namespace, others.own_actions + 1, now);
        if self.run_admits_at(others.actions + 1).max(in_namespace) > now {
            return Err(Denial::Limit);
        }
        if let Some(step) = step {
            let entry = self.workloads.entry(id).or_insert_with(|| Entry::new(workload));
            entry.history.attempt(step.clone(), now, window.end);
            entry.budgets = budgets;
        }
        Ok(Permit { ticket: self.spending.reserve(namespace, window.end), workload: step.map(|_| id) })
    }

    pub fn settle(&mut self, permit: Permit, now: Timestamp) {
        self.spending.settle(permit.ticket, now, &self.limits);
        if let Some(entry) = permit.workload.and_then(|id| self.workloads.get_mut(&id)) {
            entry.history.confirm();
        }
    }

    pub fn refund(&mut self, permit: Permit) {
        self.spending.refund(permit.ticket);
        if let Some(entry) = permit.workload.and_then(|id| self.workloads.get_mut(&id)) {
            entry.history.withdraw();
        }
    }

    /// Brings the workload's history up to date, and returns it.
    pub fn observe(&mut self, workload: &Workload, read_at: Timestamp) -> History {
        let mut entry = self.workloads.remove(&workload.key.id).unwrap_or_else(|| Entry::new(workload));
        entry.subject = Subject::of(workload);
        entry.history.observe(workload, read_at, self.limits.pace);
        let history = entry.history.clone();
        if history != History::default() {
            self.workloads.insert(workload.key.id, entry);
        }
        history
    }

    /// The workload is gone, or out of reach.
    pub fn abandon(&mut self, key: &OwnerKey) {
        self.workloads.entry(key.id).and_modify(|entry| entry.history.abandon());
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.spending.expire(now, &self.limits);
        self.workloads.retain(|_, entry| {
            entry.history.expire(now, self.limits.pace);
            entry.history != History::default()
        });
    }

    /// When a reservation or a slot next runs out.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        let slots = self.flying().filter_map(|entry| entry.history.slot_ends_at(self.limits.pace));
        slots.chain(self.spending.next_lapse()).min()
    }

    /// The workloads that need further reconciles, whether or not they have due pods.
    pub fn followed(&self) -> impl Iterator<Item = OwnerKey> {
        self.workloads.iter().filter(|(_, entry)| entry.history.is_open()).map(|(id, entry)| entry.subject.key(*id))
    }

    pub fn follows(&self, key: &OwnerKey) -> bool {
        self.workloads.get(&key.id).is_some_and(|entry| entry.history.is_open())
    }

    pub fn holds_slot(&self, key: &OwnerKey) -> bool {
        self.workloads.get(&key.id).is_some_and(|entry| entry.history.holds_slot())
    }

    fn flying(&self) -> impl Iterator<Item = &Entry> {
        self.workloads.values().filter(|entry| entry.history.holds_slot())
    }
}
