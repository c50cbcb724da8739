//! Plain facts about a workload, and the terms that the decision table defines on them.

use std::{ops::Range, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::lifetime::{PodLifetime, Timing};
use crate::objects::{Budget, Reference, Trouble};
use crate::owners::{OwnerFacts, OwnerKey, Trigger};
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
    /// On the owner's own metadata, where it does nothing.
    pub has_stray_lifetime: bool,
    /// The id of the controller above its owner. Workloads that share one are replaced one at a time.
    pub group: Option<u64>,
    /// That controller is known to leave our patch in place.
    pub keeps_our_patch: bool,
    pub operated: Option<Operated>,
    /// What a restart would copy.
    pub revision: Option<String>,
}

/// An operator's resource that can be asked to restart the workload.
#[derive(Debug, Clone)]
pub struct Operated {
    pub resource: Reference,
    pub trigger: Arc<Trigger>,
    /// What the trigger's field holds now.
    pub stamp: Option<String>,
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
    /// Empty until it is scheduled.
    pub node: String,
    pub created: Timestamp,
    pub gone_by: Option<Timestamp>,
    pub mirror: bool,
    pub pending: bool,
    pub finished: bool,
    /// Never true of a terminating or finished pod.
    pub ready: bool,
    /// From when a ready pod has been so for `minReadySeconds`.
    pub available_from: Timestamp,
    pub trouble: Option<Trouble>,
    /// Under an unknown owner: it is not restarted when it ends, as a Job's is not.
    pub runs_once: bool,
    pub restarted_at: Option<String>,
    /// Runs another revision than its owner's latest.
    pub outdated: bool,
    /// Counted from a StatefulSet's first pod, as its partition is. Zero elsewhere.
    pub ordinal: u32,
    pub budgets: Vec<Arc<Budget>>,
    pub lifetime: PodLifetime,
    /// Its certificate may have been renewed in place since it was read.
    pub awaits_lookup: bool,
}

impl Operated {
    pub fn read(&mut self, resource: &serde_json::Value) {
        self.stamp = resource
            .pointer(&self.trigger.path)
            .and_then(|value| value.as_str())
            .map(str::to_owned);
    }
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

    /// Now, or in a preview when it falls due.
    pub fn goes_at(&self, now: Timestamp) -> Timestamp {
        self.timing().map_or(now, |timing| timing.due.max(now))
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        self.timing()?.expiry
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.timing()?.deadline
    }
}

impl Workload {
    /// Without pods, and with nothing known of its owner.
    pub fn new(key: OwnerKey, reference: Reference) -> Self {
        let (
            children,
            pods,
            terminating,
            expiry_in_template,
            group,
            keeps_our_patch,
            operated,
            revision,
        ) = Default::default();
        let owner = Owner::None;
        Self {
            key,
            reference,
            children,
            owner,
            has_stray_lifetime: false,
            pods,
            terminating,
            expiry_in_template,
            group,
            keeps_our_patch,
            operated,
            revision,
        }
    }

    pub fn facts(&self) -> Option<&OwnerFacts> {
        if let Owner::Known(facts) = &self.owner {
            Some(facts)
        } else {
            None
        }
    }

    pub fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.is_live())
    }

    pub fn replaces(&self, pod: &Pod) -> bool {
        !matches!(self.owner, Owner::None) && !pod.runs_once
    }

    pub fn ready(&self) -> u32 {
        self.available(Timestamp::MAX)
    }

    pub fn available(&self, now: Timestamp) -> u32 {
        self.pods
            .iter()
            .filter(|pod| pod.ready && !pod.runs_once && pod.available_from <= now)
            .count() as u32
    }

    /// Pods on dead nodes, where the owner does not miss them.
    fn excused(&self, now: Timestamp) -> u32 {
        let excuses = self.facts().is_some_and(|facts| facts.excuses_stuck_pods);
        self.pods
            .iter()
            .filter(|pod| excuses && pod.is_stuck(now))
            .count() as u32
    }

    /// How many ready pods it can have now, if its kind tells.
    pub fn wanted(&self, now: Timestamp) -> Option<u32> {
        Some(self.facts()?.wanted.saturating_sub(self.excused(now)))
    }

    pub fn is_whole(&self, now: Timestamp) -> bool {
        let enough = self
            .wanted(now)
            .is_none_or(|wanted| self.available(now) >= wanted);
        enough
            && match self.facts() {
                Some(facts) => !facts.in_place || self.live().all(|pod| pod.ready),
                None => self
                    .pods
                    .iter()
                    .all(|pod| pod.ready || pod.finished || pod.runs_once),
            }
    }

    /// A restart of it takes no pod down before another is ready.
    pub fn only_surges(&self) -> bool {
        self.operated.is_none()
            && self
                .facts()
                .is_some_and(|facts| facts.max_unavailable() == 0)
    }

    /// The value of the field that a restart sets.
    pub fn stamp(&self) -> Option<&str> {
        match &self.operated {
            Some(operated) => operated.stamp.as_deref(),
            None => self.facts()?.restarted_at.as_deref(),
        }
    }

    /// The live pods that a rollout, or an operator that was asked to, has yet to replace.
    pub fn old_pods(&self) -> u32 {
        let asked = self
            .operated
            .as_ref()
            .and_then(|it| it.stamp.as_ref()?.parse::<Timestamp>().ok());
        let is_old = |pod: &&Pod| {
            let predates_request =
                asked.is_some_and(|time| pod.created < time.whole_seconds()) && !pod.runs_once;
            predates_request
                || (pod.outdated && self.facts().is_some_and(|facts| facts.rolls(pod.ordinal)))
        };
        self.live().filter(is_old).count() as u32
    }

    pub fn is_rolling(&self, now: Timestamp) -> bool {
        let is_asked = self
            .operated
            .as_ref()
            .is_some_and(|it| it.stamp.is_some() && it.stamp == it.trigger.value);
        let only_dead_nodes_block = self
            .facts()
            .is_some_and(|facts| self.excused(now) >= facts.max_unavailable().max(1))
            && self.is_whole(now);
        is_asked
            || self.facts().is_some_and(|facts| !facts.observed)
            || (self.old_pods() > 0 && !only_dead_nodes_block)
    }

    /// Why a new pod does not start. Room that a pod on its way out still holds is no trouble yet.
    pub fn trouble(&self) -> Option<Trouble> {
        let is_leaving = self.pods.iter().any(|pod| pod.gone_by.is_some());
        let is_missing =
            |facts: &&OwnerFacts| !is_leaving && (self.live().count() as u32) < facts.wanted;
        (self
            .live()
            .filter(|pod| !pod.outdated && !pod.runs_once)
            .find_map(|pod| pod.trouble.clone()))
        .or_else(|| self.facts()?.refused_creation.clone())
        .or_else(|| {
            self.facts()
                .filter(is_missing)
                .map(|_| Trouble::new("no new pod is created; see the workload's Events"))
        })
        .filter(|trouble| !(trouble.lacks_room && is_leaving))
    }

    /// Each PodDisruptionBudget that covers a live pod, once.
    pub fn budgets(&self) -> Vec<&Budget> {
        let mut budgets: Vec<&Budget> = self
            .live()
            .flat_map(|pod| &pod.budgets)
            .map(Arc::as_ref)
            .collect();
        budgets.sort_by_key(|budget| budget.head.name());
        budgets.dedup_by_key(|budget| budget.head.name());
        budgets
    }
}
