//! The limits, and the ledger that carries them from one leader to the next.

mod format;
mod rate;
mod spending;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use format::LedgerError;
use jiff::Timestamp;
pub use rate::Rate;
use serde::{Deserialize, Serialize};
use spending::{Spending, Ticket};

use crate::{
    decision::{History, Pace, Step, Workload},
    objects::Subject,
    text::fingerprint,
    time::Moment,
};

/// The most that `--max-in-flight` may be, which with this many budgets each keeps the ledger within its bound.
pub const MAX_IN_FLIGHT: u32 = 100;
const MAX_BUDGETS: usize = 4;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub interval: Duration,
    pub max_per_run: u32,
    pub namespace_rate: Rate,
    pub max_in_flight: u32,
    pub pace: Pace,
}

#[derive(Debug, Clone)]
pub struct Ledger {
    limits: Limits,
    spending: Spending,
    workloads: BTreeMap<u64, Entry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// Where to look in order to follow the workload.
    subject: Subject,
    /// Fingerprints of the names of its PodDisruptionBudgets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    budgets: Vec<u64>,
    history: History,
}

/// Actions that are not reserved yet but should be left room for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    pub actions: u32,
    pub slots: u32,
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
        match stored.map_or(Ok(Self::new(limits)), |text| Self::decode(text, limits, now)) {
            Ok(ledger) => (ledger, None),
            Err(error) => (
                Self { spending: Spending::exhausted(now.plus(renew_deadline), &limits), ..Self::new(limits) },
                Some(error),
            ),
        }
    }

    /// From when the run's limit admits `actions` more. `Timestamp::MAX` if time alone is not enough.
    pub fn run_admits_at(&self, actions: u32) -> Timestamp {
        self.spending.run_admits_at(actions, &self.limits)
    }

    pub fn namespace_admits_at(&self, namespace: &str, actions: u32, now: Timestamp) -> Timestamp {
        self.spending.namespace_admits_at(namespace, actions, now, &self.limits)
    }

    /// Whether a slot is left in `namespace` beside those that others are about to take.
    pub fn has_slot(&self, namespace: &str, everywhere: Demand, here: Demand) -> bool {
        let (mut all, mut own) = (everywhere.slots, here.slots);
        for entry in self.flying() {
            all += 1;
            own += u32::from(*entry.subject.namespace == *namespace);
        }
        all < self.limits.max_in_flight && own < self.limits.max_in_flight.div_ceil(2)
    }

    pub fn in_flight(&self) -> usize {
        self.flying().count()
    }

    /// Reserves one action, whose request must not be sent after `window.end`. `others` is what is spoken for,
    /// everywhere and in the subject's namespace.
    pub fn reserve(
        &mut self,
        subject: &Subject,
        workload: &Workload,
        step: Option<&Step>,
        others: (Demand, Demand),
        window: std::ops::Range<Timestamp>,
    ) -> Result<Permit, Denial> {
        let (namespace, id, now) = (&*subject.namespace, workload.id(), window.start);
        let budgets = workload.budgets();
        let budgets: Vec<_> =
            budgets.iter().take(MAX_BUDGETS).map(|budget| fingerprint(&[budget.head.name()])).collect();
        if step.is_some_and(Step::needs_slot) && !self.history(id).holds_slot() {
            let shares = |entry: &Entry| entry.budgets.iter().any(|budget| budgets.contains(budget));
            if self.flying().any(|entry| *entry.subject.namespace == *namespace && shares(entry)) {
                return Err(Denial::SharedBudget);
            }
            if !self.has_slot(namespace, others.0, others.1) {
                return Err(Denial::Limit);
            }
        }
        let admitted_at = self.run_admits_at(others.0.actions + 1).max(self.namespace_admits_at(
            namespace,
            others.1.actions + 1,
            now,
        ));
        if admitted_at > now {
            return Err(Denial::Limit);
        }
        if let Some(step) = step {
            let mut history = self.history(id);
            history.attempt(step.clone(), now, window.end);
            self.workloads.insert(id, Entry { subject: subject.clone(), budgets, history });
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
    pub fn observe(&mut self, subject: &Subject, workload: &Workload, read_at: Timestamp) -> History {
        let new = || Entry { subject: subject.clone(), budgets: Vec::new(), history: History::default() };
        let entry = self.workloads.entry(workload.id()).or_insert_with(new);
        entry.history.observe(workload, read_at, self.limits.pace);
        let history = entry.history.clone();
        if history == History::default() {
            self.workloads.remove(&workload.id());
        }
        history
    }

    /// Closes what was followed through `subject`, except for the workload that it now leads to.
    pub fn abandon(&mut self, subject: &Subject, except: Option<u64>) {
        for (_, entry) in
            self.workloads.iter_mut().filter(|(id, entry)| entry.subject == *subject && Some(**id) != except)
        {
            entry.history.abandon();
        }
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.spending.expire(now, &self.limits);
        self.workloads.retain(|_, entry| {
            entry.history.expire(now, self.limits.pace);
            entry.history != History::default()
        });
    }

    /// The subjects that need further looks, whether or not they have due pods.
    pub fn followed(&self) -> impl Iterator<Item = &Subject> {
        self.workloads.values().filter(|entry| entry.history.is_open()).map(|entry| &entry.subject)
    }

    pub fn holds_slot(&self, subject: &Subject) -> bool {
        self.flying().any(|entry| entry.subject == *subject)
    }

    fn history(&self, id: u64) -> History {
        self.workloads.get(&id).map(|entry| entry.history.clone()).unwrap_or_default()
    }

    fn flying(&self) -> impl Iterator<Item = &Entry> {
        self.workloads.values().filter(|entry| entry.history.holds_slot())
    }
}
