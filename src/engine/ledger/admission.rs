//! Whether the limits admit a request, and its way from the reservation to the answer.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::format::Entry;
use super::nodes::NodeTicket;
use super::spending::Ticket;
use super::state::Ledger;
use super::subject::Subject;
use crate::decision::{Action, Attempt, History, Impact, Method, Pod, Start, Step, Workload};
use crate::owners::OwnerKey;
use crate::text::fingerprint;

/// At most this many budgets of a workload are remembered, which keeps the ledger within its bound.
const MAX_BUDGETS: usize = 4;

/// A request that a decision calls for.
pub struct Claim<'a> {
    pub workload: &'a Workload,
    pub pod: &'a Pod,
    pub method: Method,
    pub others: Demand,
    pub now: Timestamp,
    /// The request must not be sent after this.
    pub until: Timestamp,
}

/// What the workloads that have their turn, and are still being read, are about to reserve.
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
    /// The run or the namespace has had its share of actions, or no slot is free.
    Limit,
    /// Another workload under the same PodDisruptionBudget is in flight.
    SharedBudget,
    /// The request would leave no ready pod, and enough workloads are without one already.
    TooManyGaps,
    /// The pod's node has had its share, until then.
    Node(Timestamp),
}

/// A reserved request, to be settled or refunded. Dropping it leaves the action spent.
#[derive(Debug)]
pub struct Permit {
    /// None for a request that needs no remembering.
    pub step: Option<Step>,
    ticket: Ticket,
    node: Option<NodeTicket>,
    workload: u64,
    subject: Subject,
    /// For a trial: when that had been due.
    trial_was_due: Option<Timestamp>,
}

/// Why a request had no effect.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refund {
    /// It was not sent, or the cluster gave a proper answer.
    Declined,
    /// It met an error, so the next request in its namespace may too.
    Failed,
}

/// The limits.
impl Ledger {
    /// From when the run's limit admits `actions` more. `Timestamp::MAX` if time alone is not enough.
    pub fn run_admits_at(&self, actions: u32) -> Timestamp {
        self.spending.run_admits_at(actions, &self.limits)
    }

    pub fn namespace_admits_at(&self, namespace: &str, actions: u32, now: Timestamp) -> Timestamp {
        let limits = &self.limits;
        let by_rate = self
            .spending
            .namespace_admits_at(namespace, actions, now, limits);
        if !self.is_suspect(namespace) {
            return by_rate;
        }
        let unanswered = self.spending.unanswered().count();
        by_rate.max(self.suspects.admitted_at(unanswered, limits))
    }

    /// Whether a slot is left in `namespace`, beside those that others are about to take. One namespace gets half of
    /// the slots, and so do all suspect ones together.
    pub fn has_slot(&self, namespace: &str, others: Demand) -> bool {
        let is_suspect = self.is_suspect(namespace);
        let mut in_cluster = others.slots;
        let mut in_its_half = others.own_slots;
        for entry in self.slot_holders() {
            let other = &*entry.subject.namespace;
            in_cluster += 1;
            if other == namespace || (is_suspect && self.is_suspect(other)) {
                in_its_half += 1;
            }
        }
        in_cluster < self.brake.slots() && in_its_half < self.limits.max_in_flight.div_ceil(2)
    }

    pub fn holds_slot(&self, key: &OwnerKey) -> bool {
        self.history(key.id).is_some_and(History::holds_slot)
    }

    /// The namespace of each workload that has no ready pod by our doing, in flight or down.
    pub fn gaps(&self) -> Vec<&str> {
        let mut gaps = BTreeMap::new();
        for damaged in self.brake.down() {
            gaps.insert(damaged.id, &*damaged.subject.namespace);
        }
        for (id, entry) in &self.workloads {
            if entry.history.makes_a_gap() {
                gaps.insert(*id, &*entry.subject.namespace);
            }
        }
        gaps.into_values().collect()
    }

    /// Whether the request would take a slot that its workload does not hold yet.
    pub fn needs_another_slot(&self, claim: &Claim) -> bool {
        let needs_slot = self.step_of(claim).is_some_and(|step| step.needs_slot());
        needs_slot && !self.holds_slot(&claim.workload.key)
    }

    fn step_of(&self, claim: &Claim) -> Option<Step> {
        let history = self.history(claim.workload.key.id);
        let owed = history.and_then(History::awaited_ready);
        Step::of(claim.method, claim.pod, claim.workload, owed, claim.now)
    }

    /// Whether its last request failed or hung, or one is unanswered and may yet.
    fn is_suspect(&self, namespace: &str) -> bool {
        let mut unanswered = self.spending.unanswered();
        self.suspects.contains(namespace) || unanswered.any(|other| other == namespace)
    }

    fn admits(&self, claim: &Claim, impact: Impact) -> Result<(), Denial> {
        let key = &claim.workload.key;
        let others = claim.others;
        if impact == Impact::Gap && !self.brake.admits_a_gap(&key.namespace, &self.gaps()) {
            return Err(Denial::TooManyGaps);
        }
        if self.needs_another_slot(claim) {
            if self.shares_a_budget_in_flight(claim.workload) {
                return Err(Denial::SharedBudget);
            }
            if !self.has_slot(&key.namespace, others) {
                return Err(Denial::Limit);
            }
        }
        let in_run = self.run_admits_at(others.actions + 1);
        let in_namespace =
            self.namespace_admits_at(&key.namespace, others.own_actions + 1, claim.now);
        if in_run.max(in_namespace) > claim.now {
            return Err(Denial::Limit);
        }
        Ok(())
    }

    /// Rollouts ignore budgets, so two at once could break one that each alone would keep.
    fn shares_a_budget_in_flight(&self, workload: &Workload) -> bool {
        let budgets = budget_fingerprints(workload);
        self.slot_holders().any(|entry| {
            let shares_one = entry.budgets.iter().any(|budget| budgets.contains(budget));
            shares_one && entry.subject.namespace == workload.key.namespace
        })
    }
}

/// One request.
impl Ledger {
    pub fn reserve(&mut self, claim: &Claim) -> Result<Permit, Denial> {
        let Claim {
            workload,
            pod,
            method,
            now,
            until,
            ..
        } = *claim;
        let key = &workload.key;
        let step = self.step_of(claim);
        let impact = Impact::of(method, pod, workload);
        self.admits(claim, impact)?;

        let node = self.reserve_node(claim)?;
        let mut trial_was_due = None;
        if let Some(step) = &step {
            // Under the brake, the checks let no other replacement through than a trial.
            if step.needs_slot() {
                trial_was_due = self.brake.begin_trial(&key.namespace, now);
            }
            let start = Start::new(workload, impact, now);
            let mut attempt = Attempt::new(step.clone(), pod, start, until);
            attempt.is_trial = trial_was_due.is_some();
            let entry = self.entry_of(workload);
            entry.budgets = budget_fingerprints(workload);
            entry.history.reserve(attempt);
        }
        Ok(Permit {
            step,
            ticket: self.spending.reserve(&key.namespace, until),
            node,
            workload: key.id,
            subject: Subject::of(workload),
            trial_was_due,
        })
    }

    /// A restart does not count against `--max-per-node`, since its controller chooses the pods.
    fn reserve_node(&mut self, claim: &Claim) -> Result<Option<NodeTicket>, Denial> {
        let Some(most) = self.limits.max_per_node else {
            return Ok(None);
        };
        if claim.method.action() == Action::Restart || claim.pod.node.is_empty() {
            return Ok(None);
        }
        let ticket = NodeTicket::new(&claim.pod.node, claim.until);
        let reserved = self.spending.nodes.reserve(ticket, most, &self.limits);
        reserved.map_err(Denial::Node)?;
        Ok(Some(ticket))
    }

    /// The request has landed by `now`.
    pub fn settle(&mut self, permit: Permit, now: Timestamp) {
        self.spending.settle(permit.ticket, now, &self.limits);
        if let Some(ticket) = permit.node {
            self.spending.nodes.settle(ticket, now);
        }
        self.suspects.answered(&permit.subject.namespace);
        if let Some(history) = self.history_of(permit) {
            history.confirm();
        }
    }

    /// A webhook has refused to evict the pod with this UID, but may move it in its own way.
    pub fn hand_over(&mut self, permit: Permit, uid: &str, now: Timestamp) {
        let id = permit.workload;
        let new_entry = Entry::new(permit.subject.clone());
        self.settle(permit, now);
        let entry = self.workloads.entry(id).or_insert(new_entry);
        entry.history.hand_over(uid, now);
    }

    pub fn refund(&mut self, permit: Permit, why: Refund, now: Timestamp) {
        let namespace = &permit.subject.namespace;
        self.spending.refund(permit.ticket);
        if let Some(ticket) = permit.node {
            self.spending.nodes.refund(ticket);
        }
        if why == Refund::Failed {
            self.suspects.failed(namespace, now);
        }
        if let Some(was_due) = permit.trial_was_due {
            self.brake.cancel_trial(namespace, was_due);
        }
        if let Some(history) = self.history_of(permit) {
            history.withdraw();
        }
    }

    /// The history in which this permit's request is the open attempt.
    fn history_of(&mut self, permit: Permit) -> Option<&mut History> {
        permit.step?;
        Some(&mut self.workloads.get_mut(&permit.workload)?.history)
    }
}

fn budget_fingerprints(workload: &Workload) -> Vec<u64> {
    let budgets = workload.budgets().into_iter().take(MAX_BUDGETS);
    budgets
        .map(|budget| fingerprint(&[budget.head.name()]))
        .collect()
}
