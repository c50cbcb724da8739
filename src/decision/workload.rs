//! Plain facts about a workload, and the terms that the decision table defines on them.

use std::{ops::Range, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::lifetime::{PodLifetime, Timing};
use crate::objects::{Budget, Reference};
use crate::owners::{OwnerFacts, OwnerKey};
use crate::time::Moment;

/// A healthy kubelet reports the end of a pod a moment after the grace period.
const KUBELET_LAG: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Workload {
    pub key: OwnerKey,
    /// The topmost owner that we know, or the bare pod.
    pub reference: Reference,
    /// The owners that it runs its pods through, each with its UID. The last is the likeliest to stay.
    pub children: Vec<(OwnerKey, String)>,
    pub owner: Owner,
    pub pods: Vec<Pod>,
    /// Its namespace or the owner itself is being deleted.
    pub terminating: bool,
    pub expiry_in_template: bool,
}

#[derive(Debug, Clone)]
pub enum Owner {
    /// A bare pod, a Job, or an owner that is gone: the lifetime is a time limit.
    None,
    Unknown,
    Known(OwnerFacts),
}

#[derive(Debug, Clone, Default)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub gone_by: Option<Timestamp>,
    pub mirror: bool,
    pub pending: bool,
    pub finished: bool,
    /// Never true of a terminating or finished pod.
    pub ready: bool,
    /// Runs another revision than its owner's latest.
    pub outdated: bool,
    /// Counted from a StatefulSet's first pod, as its partition is. Zero elsewhere.
    pub ordinal: u32,
    pub budgets: Vec<Arc<Budget>>,
    pub lifetime: PodLifetime,
}

impl Pod {
    pub fn is_live(&self) -> bool {
        self.gone_by.is_none() && !self.finished
    }

    /// From when a terminating pod is taken to be on a dead node.
    pub fn stuck_from(&self) -> Option<Timestamp> {
        self.gone_by.map(|time| time.plus(KUBELET_LAG))
    }

    pub fn is_stuck(&self, now: Timestamp) -> bool {
        self.stuck_from().is_some_and(|time| time <= now)
    }

    pub fn timing(&self) -> Option<&Timing> {
        self.lifetime.timing.as_ref()
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.timing().is_some_and(|timing| timing.due <= now)
    }

    pub fn closed_window(&self) -> Option<&Range<Timestamp>> {
        self.timing()?.closed_window.as_ref()
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.timing()?.deadline
    }
}

impl Workload {
    /// Without pods, and with nothing known of its owner.
    pub fn new(key: OwnerKey, reference: Reference) -> Self {
        let (children, pods) = Default::default();
        Self { key, reference, children, owner: Owner::None, pods, terminating: false, expiry_in_template: false }
    }

    pub fn facts(&self) -> Option<&OwnerFacts> {
        if let Owner::Known(facts) = &self.owner { Some(facts) } else { None }
    }

    pub fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.is_live())
    }

    pub fn ready(&self) -> u32 {
        self.pods.iter().filter(|pod| pod.ready).count() as u32
    }

    fn stuck(&self, now: Timestamp) -> u32 {
        self.pods.iter().filter(|pod| pod.is_stuck(now)).count() as u32
    }

    /// How many ready pods it can have now, if its kind tells.
    pub fn wanted(&self, now: Timestamp) -> Option<u32> {
        let facts = self.facts()?;
        Some(facts.wanted.saturating_sub(if facts.in_place { self.stuck(now) } else { 0 }))
    }

    pub fn is_whole(&self, now: Timestamp) -> bool {
        let enough = self.wanted(now).is_none_or(|wanted| self.ready() >= wanted);
        let interchangeable = self.facts().is_some_and(|facts| !facts.in_place);
        enough && (interchangeable || self.live().all(|pod| pod.ready))
    }

    /// The live pods that a rollout has yet to replace.
    pub fn old_pods(&self) -> u32 {
        let Some(facts) = self.facts() else { return 0 };
        self.live().filter(|pod| pod.outdated && facts.rolls(pod.ordinal)).count() as u32
    }

    pub fn is_rolling(&self, now: Timestamp) -> bool {
        let Some(facts) = self.facts() else { return false };
        let only_dead_nodes_block =
            facts.in_place && self.stuck(now) >= facts.max_unavailable().max(1) && self.is_whole(now);
        !facts.observed || (self.old_pods() > 0 && !only_dead_nodes_block)
    }

    /// Each PodDisruptionBudget that covers a live pod, once.
    pub fn budgets(&self) -> Vec<&Budget> {
        let mut budgets: Vec<&Budget> = self.live().flat_map(|pod| &pod.budgets).map(Arc::as_ref).collect();
        budgets.sort_by_key(|budget| budget.head.name());
        budgets.dedup_by_key(|budget| budget.head.name());
        budgets
    }
}
