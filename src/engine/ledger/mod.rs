//! What was spent and what is in flight, which one leader hands to the next.

mod brake;
mod format;
mod limits;
mod nodes;
mod rate;
mod spending;
mod suspects;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, ops::Range, time::Duration};

pub use brake::{Brake, BrakeNews, CLUSTER, place};
pub use format::LedgerError;
use format::{Entry, Subject};
use jiff::Timestamp;
pub use limits::{Limits, MAX_IN_FLIGHT, MAX_STALLED};
use nodes::NodeTicket;
pub use rate::Rate;
use spending::{Spending, Ticket};
use suspects::Suspects;

use crate::decision::{History, Owner, Pod, Reason, Step, Workload};
use crate::election::{Pauses, StoredState};
use crate::{owners::OwnerKey, text::fingerprint, time::Moment};

/// For each workload, which keeps the ledger within its bound.
const MAX_BUDGETS: usize = 4;

#[derive(Debug, Clone)]
pub struct Ledger {
    limits: Limits,
    spending: Spending,
    workloads: BTreeMap<u64, Entry>,
    suspects: Suspects,
    pub brake: Brake,
    pub pauses: Pauses,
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
    /// The pod's node has had its share, until then.
    Node(Timestamp),
}

/// A reserved action, to be settled or refunded. Dropping it leaves the action spent.
#[derive(Debug)]
pub struct Permit {
    ticket: Ticket,
    node: Option<NodeTicket>,
    workload: u64,
    subject: Subject,
    has_step: bool,
}

impl Ledger {
    fn new(limits: Limits) -> Self {
        Self {
            limits,
            spending: Spending::default(),
            workloads: BTreeMap::new(),
            suspects: Suspects::default(),
            brake: Brake::default(),
            pauses: Pauses::default(),
        }
    }

    /// What a new leader starts from. If the stored ledger cannot be used, whoever wrote it may spend everything
    /// as late as a renew deadline from now, and the error says why.
    pub fn inherit(
        stored: &StoredState,
        limits: Limits,
        renew_deadline: Duration,
        now: Timestamp,
    ) -> (Self, Option<LedgerError>) {
        let spent = || Self {
            spending: Spending::exhausted(now.plus(renew_deadline), &limits),
            ..Self::new(limits)
        };
        let decoded = stored
            .ledger
            .as_ref()
            .map_or(Ok(Self::new(limits)), |text| {
                Self::decode(text, limits, now)
            });
        let (mut ledger, error) =
            decoded.map_or_else(|error| (spent(), Some(error)), |ledger| (ledger, None));
        ledger.pauses = Pauses::read(stored.pause.as_deref());
        ledger.brake = Brake::inherit(stored.brake.as_deref(), &limits, now);
        for failure in ledger.brake.failures() {
            let history = History::failed_since(failure.since);
            ledger.workloads.entry(failure.id).or_insert(Entry {
                history,
                ..Entry::new(failure.subject.clone())
            });
        }
        (ledger, error)
    }

    pub fn decode(text: &str, limits: Limits, now: Timestamp) -> Result<Self, LedgerError> {
        format::decode(text, &limits, now).map(|(spending, workloads)| Self {
            spending,
            workloads,
            ..Self::new(limits)
        })
    }

    pub fn stored_state(&self) -> StoredState {
        StoredState {
            ledger: Some(format::encode(&self.spending, &self.workloads)),
            brake: self.brake.encode(),
            pause: None,
        }
    }

    /// From when the run's limit admits `actions` more. `Timestamp::MAX` if time alone is not enough.
    pub fn run_admits_at(&self, actions: u32) -> Timestamp {
        self.spending.run_admits_at(actions, &self.limits)
    }

    pub fn namespace_admits_at(&self, namespace: &str, actions: u32, now: Timestamp) -> Timestamp {
        let as_suspect = self.is_suspect(namespace).then(|| {
            self.suspects
                .admitted_at(self.spending.open().count(), &self.limits)
        });
        self.spending
            .namespace_admits_at(namespace, actions, now, &self.limits)
            .max(as_suspect.unwrap_or(Timestamp::MIN))
    }

    /// Whether a slot is left in `namespace` beside those that others are about to take.
    pub fn has_slot(&self, namespace: &str, others: Demand) -> bool {
        let held = |test: &dyn Fn(&str) -> bool| {
            self.flying()
                .filter(|entry| test(&entry.subject.namespace))
                .count() as u32
        };
        let half = self.limits.max_in_flight.div_ceil(2);
        others.slots + held(&|_| true) < self.brake.slots(&self.limits)
            && others.own_slots + held(&|other| other == namespace) < half
            && (!self.is_suspect(namespace)
                || others.own_slots + held(&|other| self.is_suspect(other)) < half)
    }

    /// Its last request failed or hung, or one is unanswered and may yet. Together, those get half of everything.
    fn is_suspect(&self, namespace: &str) -> bool {
        self.suspects.contains(namespace) || self.spending.open().any(|other| other == namespace)
    }

    /// Why another workload with the same top owner keeps this one waiting.
    pub fn sibling(&self, workload: &Workload) -> Option<Reason> {
        let (own, group) = (workload.key.id, workload.group.unwrap_or(workload.key.id));
        let siblings = self
            .workloads
            .iter()
            .filter(|(id, entry)| **id != own && entry.group.unwrap_or(**id) == group);
        let reason = |history: &History| match history.holds_slot() {
            true => Some(Reason::WaitingForReplacement),
            false => history.is_unfinished().then_some(Reason::Degraded),
        };
        siblings
            .filter_map(|(_, entry)| reason(&entry.history))
            .max()
    }

    pub fn in_flight(&self) -> usize {
        self.flying().count()
    }

    /// Reserves one action, whose request must not be sent after `window.end`.
    pub fn reserve(
        &mut self,
        workload: &Workload,
        (pod, step): (&Pod, Option<&Step>),
        others: Demand,
        window: Range<Timestamp>,
    ) -> Result<Permit, Denial> {
        let (namespace, id, now) = (&*workload.key.namespace, workload.key.id, window.start);
        let budgets = workload.budgets();
        let budgets: Vec<_> = budgets
            .iter()
            .take(MAX_BUDGETS)
            .map(|budget| fingerprint(&[budget.head.name()]))
            .collect();
        if step.is_some_and(Step::needs_slot) && !self.holds_slot(&workload.key) {
            let shares =
                |entry: &Entry| entry.budgets.iter().any(|budget| budgets.contains(budget));
            if self
                .flying()
                .any(|entry| *entry.subject.namespace == *namespace && shares(entry))
            {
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
        let stops_the_pod = !(matches!(step, Some(Step::Restart { .. })) || pod.node.is_empty());
        let node = self
            .limits
            .max_per_node
            .filter(|_| stops_the_pod)
            .map(|most| {
                let ticket = NodeTicket::new(&pod.node, window.end);
                self.spending
                    .nodes
                    .reserve(ticket, most, &self.limits)
                    .map(|()| ticket)
                    .map_err(Denial::Node)
            });
        let node = node.transpose()?;
        if let Some(step) = step {
            let trial = step.needs_slot() && self.brake.next_trial(namespace).is_some();
            if trial {
                self.brake
                    .set_next_trial(namespace, now.plus(self.limits.pace.rollout_timeout));
            }
            let entry = self
                .workloads
                .entry(id)
                .or_insert_with(|| Entry::new(Subject::of(workload)));
            entry.history.attempt(
                step.clone(),
                pod,
                window.clone(),
                workload.is_whole(now),
                trial,
            );
            (entry.budgets, entry.group) = (budgets, workload.group);
        }
        Ok(Permit {
            ticket: self.spending.reserve(namespace, window.end),
            node,
            workload: id,
            subject: Subject::of(workload),
            has_step: step.is_some(),
        })
    }

    pub fn settle(&mut self, permit: Permit, now: Timestamp) {
        self.spending.settle(permit.ticket, now, &self.limits);
        permit
            .node
            .into_iter()
            .for_each(|ticket| self.spending.nodes.close(ticket, Some(now)));
        self.suspects.answered(&permit.subject.namespace);
        if let Some(entry) = self
            .workloads
            .get_mut(&permit.workload)
            .filter(|_| permit.has_step)
        {
            entry.history.confirm();
        }
    }

    /// A webhook has refused the eviction, but may carry it out in its own way.
    pub fn hand_over(&mut self, permit: Permit, uid: &str, now: Timestamp) {
        let (id, subject) = (permit.workload, permit.subject.clone());
        self.settle(permit, now);
        self.workloads
            .entry(id)
            .or_insert(Entry::new(subject))
            .history
            .hand_over(uid, now);
    }

    /// `failed` is whether the cluster gave no proper answer.
    pub fn refund(&mut self, permit: Permit, failed: bool, now: Timestamp) {
        self.spending.refund(permit.ticket);
        permit
            .node
            .into_iter()
            .for_each(|ticket| self.spending.nodes.close(ticket, None));
        if failed {
            self.suspects.failed(&permit.subject.namespace, now);
        }
        let entry = self
            .workloads
            .get_mut(&permit.workload)
            .filter(|_| permit.has_step);
        if entry.is_some_and(|entry| entry.history.withdraw()) {
            self.brake.set_next_trial(&permit.subject.namespace, now);
        }
    }

    /// Brings the workload's history and the brake up to date, and returns the history.
    pub fn observe(&mut self, workload: &Workload, read_at: Timestamp) -> History {
        let (id, subject) = (workload.key.id, Subject::of(workload));
        let known = self
            .workloads
            .remove(&id)
            .unwrap_or(Entry::new(subject.clone()));
        let mut entry = Entry {
            subject,
            group: workload.group,
            ..known
        };
        let (old_pods, had_slot) = (entry.history.old_pods(), entry.history.holds_slot());
        if let Some(ending) = entry.history.observe(workload, read_at, self.limits.pace) {
            self.brake.note(workload, ending, &self.limits, read_at);
        }
        if workload.terminating || matches!(workload.owner, Owner::None) {
            self.brake.forget(id);
        }
        let history = entry.history.clone();
        let mut passes_slot = had_slot && !history.is_open();
        if workload.operated.is_some()
            && workload.group.is_some()
            && (passes_slot || history.old_pods() < old_pods)
        {
            for sibling in self
                .workloads
                .values_mut()
                .filter(|sibling| sibling.group == workload.group)
            {
                passes_slot &= !sibling.history.follow_sibling(read_at, passes_slot);
            }
        }
        if history != History::default() {
            self.workloads.insert(id, entry);
        }
        history
    }

    /// The workload is gone, or out of reach.
    pub fn abandon(&mut self, key: &OwnerKey) {
        self.workloads
            .entry(key.id)
            .and_modify(|entry| entry.history.abandon());
        self.brake.forget(key.id);
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.spending.expire(now, &self.limits, |namespace, time| {
            self.suspects.hung(namespace, time)
        });
        self.suspects.expire(now, &self.limits);
        self.workloads.retain(|_, entry| {
            entry.history.expire(now, self.limits.pace);
            entry.history != History::default()
        });
    }

    /// When a reservation or a slot next runs out.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        let slots = self
            .flying()
            .filter_map(|entry| entry.history.slot_ends_at(self.limits.pace));
        slots.chain(self.spending.next_lapse()).min()
    }

    /// The workloads that need further reconciles, whether or not they have due pods.
    pub fn followed(&self) -> impl Iterator<Item = OwnerKey> {
        self.workloads
            .iter()
            .filter(|(_, entry)| entry.history.is_open())
            .map(|(id, entry)| entry.subject.key(*id))
    }

    pub fn follows(&self, key: &OwnerKey) -> bool {
        self.workloads
            .get(&key.id)
            .is_some_and(|entry| entry.history.is_open())
            || self
                .brake
                .failures()
                .iter()
                .any(|failure| failure.id == key.id)
    }

    pub fn is_unfinished(&self, key: &OwnerKey) -> bool {
        self.workloads
            .get(&key.id)
            .is_some_and(|entry| entry.history.is_unfinished() || entry.history.holds_slot())
    }

    pub fn holds_slot(&self, key: &OwnerKey) -> bool {
        self.workloads
            .get(&key.id)
            .is_some_and(|entry| entry.history.holds_slot())
    }

    fn flying(&self) -> impl Iterator<Item = &Entry> {
        self.workloads
            .values()
            .filter(|entry| entry.history.holds_slot())
    }
}
